"""The actors that hold a table's bins, one a worker: calling them all at once, and replacing them if one is lost."""

import copy
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from ..kernels.contract import BinnedTable
from .connection import PATIENCE_SECONDS, Connection, Derived, Sealed, WorkerLostError
from .holder import Holder, Machine
from .partitions import filled_batches

CLOSING_SECONDS = 0.2
# These calls make earlier ones needless for a replay: each, those whose names start with one of its prefixes.
_SUPERSEDES = {"start_cache": ("",), "start_round": ("start_round", "shard."), "shard.draw": ("shard.",)}
_ONLY_READING = ("cache.count_digits", "cache.fetch")

Call = tuple[str, Callable[[slice], tuple[Any, ...]]]  # a Holder's method, and its arguments for some rows


class Member:
    """One Holder, as the client sees it."""

    def __init__(self, connection: Connection, machine: Machine, rows: slice, future: Any) -> None:
        self.connection, self.machine, self.rows, self.future = connection, machine, rows, future
        self.waiting: list[tuple[str, tuple[Any, ...]]] = []
        self.trips, self.actor = 0, None

    def later(self, method: str, *arguments: Any) -> None:
        """It goes with the next trip."""
        self.waiting.append((method, arguments))

    def _lost(self) -> WorkerLostError:
        return WorkerLostError(f"the Dask worker {self.machine.address} lost its share of the fit")

    def start_trip(self) -> Any:
        actor = self.actor = self.actor or self.connection.fetch(self.future, self.machine.address)
        calls, self.waiting, self.trips = self.waiting, [], self.trips + 1
        with suppress(RuntimeError):  # Dask's word for a lost actor
            if self.future.status == "finished":
                return actor.run(self.trips, Sealed(calls))
        raise self._lost()

    def end_trip(self, trip: Any) -> Any:
        """The last call's result."""
        while True:
            try:
                reply = trip.result(PATIENCE_SECONDS)
                break
            except TimeoutError:  # Dask would wait for ever for a lost actor
                self.connection.check_worker(self.machine.address)
                if self.future.status != "finished":
                    raise self._lost() from None
            except (OSError, CancelledError, KeyError) as error:  # the last, from a worker that has dropped the actor
                raise self._lost() from error
        if isinstance(reply, Exception):
            raise reply
        return reply.content

    def dismiss(self) -> None:
        """A GPU's memory is given back only when its actor is told. One that is busy or lost is not waited for."""
        self.waiting = [("close", ())]
        with suppress(OSError, RuntimeError, CancelledError, KeyError):
            if self.actor:
                self.start_trip().result(CLOSING_SECONDS)
        with suppress(OSError, RuntimeError):  # releasing would not do: the Actor has a future of its own
            self.future.cancel()


class Team:
    """Members that each have a run of the rows.

    It keeps the calls that have made their state: a booster's finished rounds as their trees and leaf values alone,
    and the levels of the current round or batch. After a loss, the rows are dealt out anew and those calls are
    made again. Results are sums of integers, so the new runs do not show.
    """

    def __init__(self, connection: Connection, hire: Callable[[bool], list[Member]]) -> None:
        """`hire` is told whether the workers may have changed."""
        self.connection, self.hire, self.hired = connection, hire, False
        self.members: list[Member] = []
        self.made: list[Call] = []

    def later_by_rows(self, method: str, arguments: Callable[[slice], tuple[Any, ...]]) -> None:
        if prefixes := _SUPERSEDES.get(method):
            self.made = [call for call in self.made if not call[0].startswith(prefixes)]
        if self.made and self.made[-1][0] in _ONLY_READING:
            self.made.pop()
        self.made.append((method, arguments))
        for member in self.members:
            member.later(method, *arguments(member.rows))

    def later(self, method: str, *arguments: Any) -> None:
        kept = copy.deepcopy(arguments)  # the caller reuses its arrays
        self.later_by_rows(method, lambda _: kept)

    def trip(self) -> list[Any]:
        losses = 0
        while True:
            try:
                if losses or not self.hired:
                    self._replace_members()
                trips = [member.start_trip() for member in self.members]
                return [member.end_trip(trip) for member, trip in zip(self.members, trips, strict=True)]
            except WorkerLostError as error:
                self.connection.recover(error, losses := losses + 1)

    def _replace_members(self) -> None:
        dismiss(self.members)
        anew, self.hired = self.hired, True
        self.members += self.hire(anew)
        for member in self.members:
            for method, arguments in self.made:
                member.later(method, *arguments(member.rows))

    def now(self, method: str, *arguments: Any) -> list[Any]:
        self.later(method, *arguments)
        return self.trip()


def dismiss(members: list[Member]) -> None:
    while members:
        members.pop().dismiss()


class Scattered:
    """The bins of a table, in batches on the workers, and the team that holds them once one is hired."""

    def __init__(self, connection: Connection, table: BinnedTable, sizes: list[int], batches: Derived) -> None:
        """`table` has no bins, and stands for these on the client. The batches are BinnedTables, by row alone."""
        self.connection, self.table, self.sizes, self.batches = (
            connection,
            table._replace(rows=sum(sizes)),
            sizes,
            batches,
        )
        self.ends = filled_batches(sizes, sizes)[1]
        self.team: Team | None = None

    @property
    def futures(self) -> list[Any]:
        """Of the batches that have rows."""
        return filled_batches(self.batches.futures(), self.sizes)[0]

    def hold(self, machine: Machine, rows: slice) -> Member:
        """Dask brings the worker the batches that have these rows."""
        first, last = bisect_right(self.ends, rows.start) - 1, bisect_left(self.ends, rows.stop)
        own = Sealed((machine, self.table, slice(rows.start - self.ends[first], rows.stop - self.ends[first])))
        options = {"actor": True, "workers": [machine.address], "pure": False}
        future = self.connection.start(Holder, own, *self.futures[first:last], **options)
        return Member(self.connection, machine, rows, future)
