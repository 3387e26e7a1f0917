"""A record as CSV: a header that names the record's fields, and then one hand a row."""

import ast
import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json

from kafa.configs.errors import quote
from kafa.envs.cards import NUM_SEATS
from kafa.eval.records.recorded_cards import BadHand, words_of

REQUIRED = ("pass_direction", "plays")
BY_SEAT = ("passes", "deal", "agents", "scores", "totals")
FIELDS = (*REQUIRED, *BY_SEAT, "rules", "deal_index", "match", "hand", "dealer", "format_version")

_DELIMITERS = ",;\t|"
_BETWEEN_SEATS = ("\n", "|", ";", ",", "/", None)
_NAMED_SEATS = ("0", "1", "2", "3", "n", "e", "s", "w", "north", "east", "south", "west")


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


def read_header(line: str) -> Header:
    """The line as a header, split at the delimiter that makes the most of it."""
    headers = [
        Header(delimiter, _columns(next(csv.reader([line], delimiter=delimiter))))
        for delimiter in _DELIMITERS
    ]
    return min(headers, key=lambda header: (len(header.missing), -len(header.columns)))


def read_rows(
    header: Header, lines: Iterable[str], first: int, longest: int
) -> Iterator[tuple[int, Row]]:
    """Each row with the number of the line that it starts on, which for the first is `first`."""
    length = 0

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
