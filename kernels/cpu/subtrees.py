"""Growing the subtrees that the level loop set aside, each depth first on one thread.

Once a thread is idle, a busy one hands it the largest node that it has not begun.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..contract import Array, Entries, Job, Nodes
from ..threads import PerThread, PoolRun
from .branching import gather
from .expand import NodeTask, Progress, expand_nodes
from .histogram import HistogramPool
from .scratch import ThreadBuffers, with_room


class Part(NamedTuple):
    nodes: Array  # OPEN_NODE
    entries: Entries
    histogram: Array | None = None  # of a lone node, copied from another thread's own


class Subtrees:
    def __init__(
        self,
        job: Job,
        kept: HistogramPool,
        rooms: PerThread[ThreadBuffers],
        least_rows: int,
        deliver: Callable[[Nodes], int],
    ) -> None:
        """least_rows: as in Task."""
        self.job, self.kept, self.rooms, self.least_rows, self.deliver = job, kept, rooms, least_rows, deliver
        self.cells, self.idle, self.lock = kept.cells.reshape(-1, kept.size), np.zeros(1, np.int64), threading.Lock()

    def grow(self, parts: list[Part], threads: int, stop: Array | None) -> None:
        self.idle[0] = threads - len(parts)  # under 0 while parts wait
        crew: PoolRun[Part, None] = PoolRun(threads, stop)
        crew.run(lambda part: self._grow_part(part, crew), parts)

    def _grow_part(self, part: Part, crew: PoolRun[Part, None]) -> None:
        job = self.job
        nodes, entries = gather(part.nodes, part.entries) if job.multiway else part[:2]
        with self.rooms.borrow() as room:
            count, numbers = len(nodes), nodes["number"].copy()
            room.load(nodes)
            room.stack["free"][:count] = first = room.scratch.first_own
            if part.histogram is not None:
                self.cells[first], room.stack["histogram"][0], room.stack["free"][0] = part.histogram, first, first + 1
            while True:
                task = NodeTask(
                    room.stack, np.zeros(count), room.records, True, room.most_branches, self.idle, self.least_rows
                )
                problem = job.table, job.targets, job.rule, job.textbook, job.c45, entries
                start = Progress(count, count, 0, 0, 0, False)
                progress = Progress(*expand_nodes(*problem, room.scratch, self.kept, room.pools, task, start))
                shift = self.deliver(Nodes(numbers, task.gains, *room.output(progress)))
                if not progress.open:
                    break
                # The open nodes went out as blanks. They go on as a new part, under the numbers that they got.
                rest = room.stack[: progress.open].copy()
                rest["number"] = np.append(numbers, np.arange(count, progress.records) + shift)[rest["number"]]
                if progress.offers and self._take_idle_thread():
                    crew.add(Part(rest[:1], entries, self._own_histogram(room, rest[0])))
                    rest = rest[1:]
                count, numbers, entries = len(rest), rest["number"].copy(), with_room(entries, progress.entries)
                room.load(rest)
        with self.lock:
            self.idle[0] += 1

    def _take_idle_thread(self) -> bool:
        with self.lock:
            found = bool(self.idle[0] > 0)
            self.idle[0] -= found
            return found

    def _own_histogram(self, room: ThreadBuffers, node: Array) -> Array | None:
        return self.cells[node["histogram"]].copy() if node["histogram"] >= room.scratch.first_own else None
