"""Tells from a file's first lines how it is laid out, and streams its hands one by one."""

import logging
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO, TypeAlias

from kafa.configs.errors import BadInput, quote
from kafa.configs.files import open_text
from kafa.envs.cards import NUM_CARDS
from kafa.eval.records.spreadsheet import FIELDS, REQUIRED, Header, Row, read_header, read_rows

MAX_LINE_LENGTH = 1 << 16
TELLING_LINES = 100
"""A header or a hand must be among this many lines, from the first that says anything."""

Entry: TypeAlias = str | Row
"""One hand as a file holds it: a line, or a row of CSV."""

_RECORD_LINE = re.compile(r'\{.*(format_version|pass_direction|plays)\s*"', re.IGNORECASE)
_LISTED_HEADINGS = 20
_LAYOUTS = (
    f"A record has one hand on each line: a JSON object, or a row of CSV under a header. It "
    f"needs the columns {', '.join(REQUIRED)} and passes, and deal unless the plays name their "
    f"seats. It may have {', '.join(FIELDS[4:])}. For example:\n"
    "  agents,pass_direction,passes,plays\n"
    "  Ada|Can|Eda|Nur,left,JC QC AH|JD AD AS|AC KD KH|2C 4C TC,0:2C 1:JC 2:7C 3:AC 3:7S ..."
)


def hand_lines(path: str | Path, *, is_quiet: bool = False) -> Iterator[tuple[int, Entry]]:
    """Each hand with the number of its line. Blank lines and `#` comments are left out."""
    with open_text(path) as file:
        lines = _checked_lines(file, path)
        opening = next(((number, line) for number, line in lines if _content(line)), None)
        if opening is None:
            return
        head = [opening, *islice(lines, TELLING_LINES - 1)]
        if (found := _find_header(head, path)) is None:
            numbered = ((number, _content(line)) for number, line in chain(head, lines))
            yield from ((number, text) for number, text in numbered if text)
            return
        start, header = found
        if header.fault:
            raise BadInput(f"{path} line {start}: {header.fault}")
        if header.unread and not is_quiet:
            logging.getLogger("kafa").warning(
                f"{path} has columns that are not read: {_listed(header.unread)}."
            )
        body = (line for number, line in chain(head, lines) if number > start)
        yield from read_rows(header, body, start + 1, MAX_LINE_LENGTH)


def _checked_lines(file: TextIO, path: str | Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH + 2), ""), 1):
        if "\0" in line:
            raise BadInput(
                f"{path} line {number} is not text, so this is not a record. "
                "If it is a workbook, save it as CSV."
            )
        if len(line.rstrip("\n")) > MAX_LINE_LENGTH:
            if number == 1:
                _refuse_whole_json(line, path)
            raise BadInput(
                f"{path} line {number} is too long for one hand: "
                f"the limit is {MAX_LINE_LENGTH:,} characters."
            )
        yield number, line.lstrip("\ufeff")  # Files joined with `cat` keep their byte order marks.


def _content(line: str) -> str:
    text = line.strip().lstrip("\ufeff \t")
    return text if text.strip(",; \t") and not text.startswith("#") else ""


def _find_header(head: list[tuple[int, str]], path: str | Path) -> tuple[int, Header] | None:
    """The header with its line's number, or None for a file of lines. Others are refused."""
    lines = [(number, text) for number, line in head if (text := _content(line))]
    _refuse_whole_json("\n".join(text for _, text in lines[:2]), path)
    headers: list[Header] = []
    for number, text in lines:
        if _RECORD_LINE.match(text) or _is_action_line(text, is_first=not headers):
            return None
        headers.append(read_header(text))
        if not headers[-1].missing:
            return number, headers[-1]
    nearest = min(headers, key=lambda header: len(header.missing))
    headings = [column.heading for column in nearest.columns]
    found = f"It starts with {quote(lines[0][1])}."
    if len(headings) > 1 and not lines[0][1].startswith("{"):
        found = f"It lacks {' and '.join(nearest.missing)}; its columns are {_listed(headings)}."
    raise BadInput(f"{path} is not in a layout that kafa reads. {found}\n{_LAYOUTS}")


def _is_action_line(text: str, *, is_first: bool) -> bool:
    """Under a heading, only a whole one counts: others are more likely rows of someone's table."""
    words = re.findall(r"\w+", text)
    if is_first:
        return 2 * sum(map(str.isdecimal, words[:NUM_CARDS])) > len(words[:NUM_CARDS])
    return len(words) > 2 * NUM_CARDS and all(map(str.isdecimal, words))


def _refuse_whole_json(start: str, path: str | Path) -> None:
    if re.match(r"\s*\[\s*\{", start):
        what, selection = "one JSON array", ".[]"
    elif start.startswith("{\n"):
        what, selection = "JSON spread over many lines", "."
    else:
        return
    raise BadInput(
        f"{path} is {what}, but a record is JSON Lines: one hand on each line. "
        f"Convert it with: jq -c '{selection}' FILE > hands.jsonl"
    )


def _listed(headings: list[str]) -> str:
    more = ", ..." if len(headings) > _LISTED_HEADINGS else ""
    return ", ".join(map(quote, headings[:_LISTED_HEADINGS])) + more
