"""Printing lines and tables. Names and labels are the user's text, never markup."""

from typing import Any

from rich.console import Console
from rich.table import Table


def say(*things: Any) -> None:
    Console(markup=False, emoji=False, highlight=False, soft_wrap=isinstance(things[0], str)).print(*things)


def make_table(*headings: str) -> Table:
    table = Table(box=None, header_style="bold", padding=(0, 0, 0, 2))
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="left" if index == 0 or heading in ("kind", "") else "right", overflow="fold")
    return table
