"""Prints text and tables in which users' names stay whole, whatever the console can show."""

import re
import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Column, Table

_UNLIMITED_WIDTH = 10_000
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def plain_console() -> Console:
    """Standard output, on which users' text is never taken for markup."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    return console


def printable(text: str) -> str:
    """The text on one line, with `\\r` and its like spelt out, and what the console cannot show."""
    text = _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if not "±".encode(encoding, "ignore"):
        text = text.replace("±", "+/-")
    return text.encode(encoding, "backslashreplace").decode(encoding)


def print_table(
    console: Console, headings: list[str], rows: Iterable[list[str]], labels: int = 1
) -> None:
    """Outside a terminal the table is Markdown, ready to be pasted."""

    def cell(text: str) -> str:
        text = printable(text)
        return text if console.is_terminal else re.sub(r"(\\*)\|", r"\1\1\\|", text)

    columns = [
        Column(cell(heading), justify="left" if place < labels else "right", overflow="fold")
        for place, heading in enumerate(headings)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD if console.is_terminal else box.MARKDOWN)
    for row in rows:
        table.add_row(*map(cell, row))
    console.print(table)
