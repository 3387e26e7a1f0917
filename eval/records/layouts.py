"""Tells from a file's first lines how it is laid out, and streams its hands one by one.

A file holds JSON lines, OpenSpiel's action lines, or CSV under a header that names the record's
fields. Its name plays no part.
"""

import ast
import csv
import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO, TypeAlias

from pydantic_core import from_json

from kafa.configs.errors import BadInput, quote
from kafa.configs.files import open_text
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS
from kafa.envs.rules import DIRECTION_NAMES
from kafa.eval.records.reading import BadHand, words_of

MAX_LINE_LENGTH = 1 << 16
HEAD_LINES = 100
"""A header or a hand must be among this many lines, from the first that says anything."""

REQUIRED = ("pass_direction", "plays")
BY_SEAT = ("passes", "deal", "agents", "scores", "totals")
FIELDS = (*REQUIRED, *BY_SEAT, "rules", "deal_index", "match", "hand", "dealer", "format_version")

_DELIMITERS = ",;\t|"
_BETWEEN_SEATS = ("\n", "|", ";", ",", "/", None)
_NAMED_SEATS = ("0", "1", "2", "3", "n", "e", "s", "w", "north", "east", "south", "west")

_RECORD_LINE = re.compile(r'\{.*(format_version|pass_direction|plays)\s*"', re.IGNORECASE)
_CARD = re.compile(r"(?:10|[2-9TJQKA])[CDHS♣♦♥♠]|[♣♦♥♠](?:10|[2-9TJQKA])|\b\d\d?\b", re.IGNORECASE)
_LISTED_NAMES = 20
_LAYOUTS = (
    f"A record has one hand on each line: a JSON object, or a row of CSV under a header. It "
    f"needs the columns {', '.join(REQUIRED)} and passes, and deal unless the plays name their "
    f"seats. It may have {', '.join(FIELDS[4:])}. For example:\n"
    "  agents,pass_direction,passes,plays\n"
    "  Ada|Can|Eda|Nur,left,JC QC AH|JD AD AS|AC KD KH|2C 4C TC,0:2C 1:JC 2:7C 3:AC 3:7S ..."
)


class Column(NamedTuple):
    field: str | None
    """None for a column that is not the record's."""
    seat: int | None
    """For a field that is spread over four columns."""
    heading: str


class Header(NamedTuple):
    delimiter: str
    columns: tuple[Column, ...]

    @property
    def missing(self) -> list[str]:
        fields = {column.field for column in self.columns}
        return [field for field in REQUIRED if field not in fields]

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns if column.heading]

    @property
    def unread(self) -> list[str]:
        return [column.heading for column in self.columns if column.heading and not column.field]

    @property
    def fault(self) -> str | None:
        """Why these columns could be read in more than one way, if they could."""
        for field in FIELDS:
            own = [column for column in self.columns if column.field == field]
            seats = sorted(-1 if column.seat is None else column.seat for column in own)
            if seats not in ([], [-1], list(range(NUM_SEATS))):
                spread = f", or four, {field}_0 to {field}_3" if field in BY_SEAT else ""
                headings = ", ".join(quote(column.heading) for column in own)
                return f"{field} takes one column{spread}, but it has {headings}."
        return None


class Row(NamedTuple):
    columns: tuple[Column, ...]
    cells: list[str]
    error: str | None = None

    def values(self) -> dict[str, Any]:
        """The fields as a JSON line would give them. An empty cell gives none."""
        if self.error:
            raise BadHand(f"Not valid CSV: {self.error}.")
        if any(self.cells[len(self.columns) :]):
            raise BadHand(
                f"The row has {len(self.cells)} cells, but the header has {len(self.columns)}. "
                "A cell that holds the delimiter needs quotation marks around it."
            )
        values: dict[str, Any] = {}
        for (field, seat, _), cell in zip(self.columns, self.cells, strict=False):
            if field is None or not cell:
                continue
            if seat is not None:
                by_seat = values.setdefault(field, [""] * NUM_SEATS)
                by_seat[seat] = cell if field == "agents" else _decoded(cell)
            elif isinstance(value := _decoded(cell), str) and field in BY_SEAT:
                values[field] = _split_by_seat(field, value)
            else:
                values[field] = value
        return values


Entry: TypeAlias = str | Row
"""One hand as a file holds it: a line, or a row of CSV."""


def hand_lines(path: str | Path, *, is_quiet: bool = False) -> Iterator[tuple[int, Entry]]:
    """Each hand with the number of its line. Blank lines and `#` comments are left out."""
    with open_text(path) as file:
        lines = _checked_lines(file, path)
        opening = next(((number, line) for number, line in lines if _content(line)), None)
        if opening is None:
            return
        head = [opening, *islice(lines, HEAD_LINES - 1)]
        if (found := _find_header(head, path)) is None:
            numbered = ((number, _content(line)) for number, line in chain(head, lines))
            yield from ((number, text) for number, text in numbered if text)
            return
        start, header = found
        if header.fault:
            raise BadInput(f"{path} line {start}: {header.fault}")
        if header.unread and not is_quiet:
            logging.getLogger("kafa").warning(
                f"{path} has columns that are not read: {quote_names(header.unread)}."
            )
        body = (line for number, line in chain(head, lines) if number > start)
        yield from _read_rows(header, body, start + 1)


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
        headers.append(_read_header(text))
        if not headers[-1].missing:
            return number, headers[-1]
    found = _what_is_there([text for _, text in lines], headers)
    raise BadInput(f"{path} is not in a layout that kafa reads. {found}\n{_LAYOUTS}")


def _what_is_there(lines: list[str], headers: list[Header]) -> str:
    """Why no line is a header. `headers` holds each line, read as if it were one."""
    start = f"It starts with {quote(lines[0])}."
    if lines[0].startswith("{"):
        return start
    first_hand = next((place for place, text in enumerate(lines) if _holds_cards(text)), None)
    candidates = [header for header in headers[:first_hand] if len(header.headings) > 1]
    if candidates and not candidates[0].headings[0].isdecimal():
        nearest = min(candidates, key=lambda header: len(header.missing))
        missing = " and ".join(nearest.missing)
        return f"It lacks {missing}; its columns are {quote_names(nearest.headings)}."
    if any(len(header.headings) > 1 for header in headers):
        return f"The header is missing: the first row must name the columns. {start}"
    return start


def _holds_cards(text: str) -> bool:
    """A header may number its columns, as in `trick 1` to `trick 13`, but not this far."""
    return len(_CARD.findall(text)) >= 3 * HAND_SIZE


def _is_action_line(text: str, *, is_first: bool) -> bool:
    """Under a heading, only a whole one counts: others are more likely rows of someone's table."""
    words = re.findall(r"\w+", text)
    if set(DIRECTION_NAMES).intersection(map(str.lower, words)):
        return False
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


def quote_names(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > _LISTED_NAMES else ""
    return ", ".join(map(quote, names[:_LISTED_NAMES])) + more


# CSV.


def _read_header(line: str) -> Header:
    """The line as a header, split at the delimiter that makes the most of it."""
    headers = [
        Header(delimiter, _columns(next(csv.reader([line], delimiter=delimiter))))
        for delimiter in _DELIMITERS
    ]
    return min(headers, key=lambda header: (len(header.missing), -len(header.columns)))


def _read_rows(header: Header, lines: Iterable[str], first: int) -> Iterator[tuple[int, Row]]:
    """Each row with the number of the line that it starts on, which for the first is `first`."""
    length, longest = 0, MAX_LINE_LENGTH

    def count_length(line: str) -> str:
        nonlocal length
        length += len(line)
        if length > longest + 1:
            raise csv.Error(f"the row is over {longest:,} characters; is a quotation mark open?")
        return line

    columns = header.columns
    reader = csv.reader(map(count_length, lines), delimiter=header.delimiter, skipinitialspace=True)
    while True:
        number, length = first + reader.line_num, 0
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            first += length > longest + 1  # The reader never saw that line.
            yield number, Row(columns, [], str(error))
            continue
        filled = [cell for cell in cells if cell]
        if "plays" in map(str.lower, cells) and not Header("", _columns(cells)).missing:
            columns = _columns(cells)  # Files joined with `cat` keep their headers.
        elif filled and not _is_comment(columns, cells):
            yield number, Row(columns, cells)


def _is_comment(columns: tuple[Column, ...], cells: list[str]) -> bool:
    """A `#` alone does not make one, since a player's name may start with it."""
    given = {column.field for column, cell in zip(columns, cells, strict=False) if cell}
    return cells[0].startswith("#") and not given.issuperset(REQUIRED)


def _columns(headings: list[str]) -> tuple[Column, ...]:
    return tuple(_column(heading.strip()) for heading in headings)


def _column(heading: str) -> Column:
    """`Pass direction`, `scores_0`, `deal[0]` and `agents.north` all name fields."""
    name = "_".join(re.findall(r"[^\W\d_]+|\d+", heading.lower()))
    if name in FIELDS:
        return Column(name, None, heading)
    stem, _, seat = name.rpartition("_")
    for field in BY_SEAT:
        if field in (stem, f"{stem}s", f"{stem}es") and seat in _NAMED_SEATS:
            return Column(field, _NAMED_SEATS.index(seat) % NUM_SEATS, heading)
    return Column(None, None, heading)


def _decoded(cell: str) -> Any:
    """A list or an object, as JSON or pandas writes one into a cell; other cells stay text."""
    if cell.startswith(("[", "{")):
        for decode in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return from_json(json.dumps(decode(cell)))
    return cell


def _split_by_seat(field: str, cell: str) -> list[Any]:
    for separator in _BETWEEN_SEATS:
        if len(parts := cell.split(separator)) == NUM_SEATS:
            return [part.strip() for part in parts]
        if field == "agents" and len(parts) > 1:
            break  # Names hold the later separators: `Ada Ak|Can Er|Eda Su` is not four players.
    if field in ("deal", "passes"):
        size, left_over = divmod(len(words := words_of(cell)), NUM_SEATS)
        if not left_over:
            return [words[seat * size : (seat + 1) * size] for seat in range(NUM_SEATS)]
    raise BadHand(f"{field} holds four parts, one a seat, with | between them; not {quote(cell)}.")
