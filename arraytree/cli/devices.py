"""`arraytree devices`: list the back ends, and check that a GPU gives the CPU's models."""

from typing import Annotated

import typer

from ..devices import list_cards
from ..machine import thread_count
from ..selfcheck import compare_with_cpu
from .console import say


def devices(
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Train many models on each GPU and on the CPU, and check that they are identical."
        ),
    ] = False,
) -> None:
    say(f"cpu     usable: {thread_count(None)} threads")
    cards, problem = list_cards()
    if problem:
        say(f"cuda    unusable: {problem}")
    for name, card in cards.items():
        if card.problem:
            say(f"{name}  unusable: {card.description}: {card.problem}")
        else:
            say(f"{name}  usable: {card.description}")
    if not check:
        return
    if not (usable := [name for name, card in cards.items() if not card.problem]):
        raise ValueError("there is no usable GPU to check")
    differing = set()
    for name in usable:
        say(f"\nComparing {name} with the CPU")
        for case, same in compare_with_cpu(name):
            say(f"  {'same bytes' if same else 'DIFFERENT '}  {case}")
            differing |= set() if same else {name}
    if differing:
        raise ValueError(
            f"{', '.join(sorted(differing))} did not give the CPU's models; train with --device cpu, and report this"
        )
    say("Every model is the same, bit for bit")
