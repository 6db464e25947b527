"""The actors that hold a table's bins, one a worker, and calling them all at once."""

from bisect import bisect_left, bisect_right
from contextlib import suppress
from typing import Any

from ..kernels.contract import BinnedTable
from .holder import Holder, Machine
from .link import Link, Sealed
from .partitions import filled_pieces

CLOSING_SECONDS = 0.2


class Member:
    """One Holder, as the client sees it."""

    def __init__(self, link: Link, machine: Machine, rows: slice, future: Any) -> None:
        self.link, self.machine, self.rows, self.future = link, machine, rows, future
        self.waiting: list[tuple[str, tuple[Any, ...]]] = []
        self.trips, self.actor = 0, None

    def later(self, method: str, *arguments: Any) -> None:
        """It goes with the next trip."""
        self.waiting.append((method, arguments))

    def start_trip(self) -> Any:
        actor = self.actor = self.actor or self.link.fetch(self.future)
        calls, self.waiting, self.trips = self.waiting, [], self.trips + 1
        if self.future.status != "finished":
            raise ConnectionError(f"the Dask worker {self.machine.address} lost its share of the fit; fit again")
        return actor.run(self.trips, Sealed(calls))

    def end_trip(self, trip: Any) -> Any:
        """The last call's result."""
        return self.link.result(trip.result, self.future).content


class Team:
    def __init__(self, members: list[Member]) -> None:
        self.members = members

    def later(self, method: str, *arguments: Any) -> None:
        for member in self.members:
            member.later(method, *arguments)

    def trip(self) -> list[Any]:
        trips = [member.start_trip() for member in self.members]
        return [member.end_trip(trip) for member, trip in zip(self.members, trips, strict=True)]

    def now(self, method: str, *arguments: Any) -> list[Any]:
        self.later(method, *arguments)
        return self.trip()

    def dismiss(self) -> None:
        """A GPU's memory is given back only when its actor is told. One that is busy or lost is not waited for."""
        for member in self.members:
            member.waiting = [("close", ())]
            with suppress(OSError, RuntimeError):
                if member.actor:
                    member.start_trip().result(CLOSING_SECONDS)
            with suppress(OSError, RuntimeError):  # releasing would not do: the Actor has a future of its own
                member.future.cancel()


class Scattered:
    """The bins of a table, in pieces on the workers, and the team that holds them once one is hired."""

    def __init__(self, link: Link, table: BinnedTable, futures: list[Any], sizes: list[int]) -> None:
        """`table` has no bins, and stands for these on the client. The futures are BinnedTables, by row alone."""
        self.link, self.table = link, table._replace(rows=sum(sizes))
        self.futures, self.ends = filled_pieces(futures, sizes)
        self.team: Team | None = None

    def hold(self, machine: Machine, rows: slice) -> Member:
        """Dask brings the worker the pieces that have these rows."""
        first, last = bisect_right(self.ends, rows.start) - 1, bisect_left(self.ends, rows.stop)
        own = Sealed((machine, self.table, slice(rows.start - self.ends[first], rows.stop - self.ends[first])))
        options = {"actor": True, "workers": [machine.address], "pure": False}
        future = self.link.client.submit(Holder, own, *self.futures[first:last], **options)
        return Member(self.link, machine, rows, future)

    def hire(self, shares: list[tuple[Machine, slice]]) -> Team:
        self.team = Team([self.hold(machine, rows) for machine, rows in shares])
        return self.team
