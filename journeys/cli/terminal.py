"""Prints users' names as they are: never as Rich markup, nor as control characters."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def printable(text: str) -> str:
    return "".join(each if each.isprintable() or each == "\n" else "?" for each in text)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def say_notes(notes: Iterable[str]) -> None:
    say(*(f"Note: {note}" for note in notes))


def say_table(titles: Sequence[str], rows: Iterable[Sequence[str]], words: int = 0) -> None:
    """The first column is a label, and the last `words` are text; the others are figures."""
    table = Table(box=box.SIMPLE_HEAD)
    for position, title in enumerate(titles):
        is_figure = 0 < position < len(titles) - words
        table.add_column(
            printable(title), justify="right" if is_figure else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(printable, row))
    Console(markup=False, emoji=False, highlight=False).print(table)
