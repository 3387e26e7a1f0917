"""Writes finished hands as a record, in JSON Lines or CSV. docs/records.md explains each field.

Every line carries its own version and rules, so that files can be cut, filtered and joined with
ordinary text tools. Lines are filled in from a template, as a benchmark writes millions of them.
"""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kafa.configs.files import atomic_file
from kafa.envs.cards import CARD_NAMES, HAND_SIZE, NUM_SEATS, PASS_SIZE
from kafa.envs.engine.bitboards import list_cards
from kafa.envs.engine.episodes import dealer_of
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.table import DIRECTION_NAMES, HAND_OVER, HOLD, Tables, dealt_hand, rules_of
from kafa.envs.rules import Rules

RECORD_VERSION = 1

_SPACED_NAMES = np.array([f"{name} " for name in CARD_NAMES], "S3")
_DIRECTIONS = [name.encode() for name in DIRECTION_NAMES]
_LINE = (
    b'{"format_version":%d,"rules":%b,%b"pass_direction":"%b","deal":["%b","%b","%b","%b"],'
    b'"passes":["%b","%b","%b","%b"],"plays":"%b","scores":[%d,%d,%d,%d]}\n'
)
_NO_PASSES = [b""] * NUM_SEATS

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_CSV_COLUMNS = (
    *("format_version", "rules", "agents", "deal_index", "match", "hand"),
    *(f"totals_{seat}" for seat in range(NUM_SEATS)),
    *("dealer", "pass_direction", "deal", "passes", "plays"),
    *(f"scores_{seat}" for seat in range(NUM_SEATS)),
)
_PLAIN_NAME = re.compile(r"\w([^|]*[^|\s])?")


@contextmanager
def record_file(path: str | Path) -> Iterator["BinaryIO | _CsvRecord"]:
    """An `atomic_file` for what `format_tables` gives. A `.csv` or `.tsv` path gets that format."""
    delimiter = _DELIMITERS.get(Path(path).suffix.lower())
    with atomic_file(path) as file:
        yield _CsvRecord(file, delimiter) if delimiter else file


def format_tables(
    tables: Tables,
    names: Sequence[str],
    seating: ArrayLike = range(NUM_SEATS),
    numbers: ArrayLike = 0,
) -> bytes:
    """JSON Lines for finished hands under one rule set, to be written to a `record_file`.

    `seating` holds an index into `names` for each seat: one row for all tables, or a row
    for each. `numbers` holds each lone hand's deal index, or each match's own number.
    A match's tables must have been through `close_hand`, so that `totals` include the hand.
    """
    if not len(tables):
        return b""
    lineups = list(map(tuple, np.broadcast_to(seating, (len(tables), NUM_SEATS)).tolist()))
    agents = {
        lineup: format_labels({"agents": [names[index] for index in lineup]})
        for lineup in set(lineups)
    }
    places = _places(tables, np.broadcast_to(numbers, len(tables)).tolist())
    labels = (agents[lineup] + place for lineup, place in zip(lineups, places, strict=True))
    return format_lines(tables, labels)


def format_labels(labels: dict[str, Any]) -> bytes:
    """Fields that say who played a hand and where, as `format_lines` takes them."""
    return _compact(labels)[1:-1] + b"," if labels else b""


def format_lines(tables: Tables, labels: Iterable[bytes]) -> bytes:
    """One line for each finished table, with that table's formatted labels in it."""
    if (tables["phase"] != HAND_OVER).any():
        raise ValueError("Only finished hands can be recorded.")
    rules = _rules_text(rules_of(tables[0]))
    dealt, passed = _dealt_and_passed(tables)
    rows = zip(
        labels,
        tables["direction"].tolist(),
        _as_text(dealt),
        _as_text(passed),
        _as_text(tables["plays"]),
        tables["points"].tolist(),
        strict=True,
    )
    return b"".join(
        _LINE
        % (
            RECORD_VERSION,
            rules,
            label,
            _DIRECTIONS[direction],
            *deal,
            *(_NO_PASSES if direction == HOLD else passes),
            plays,
            *scores,
        )
        for label, direction, deal, passes, plays, scores in rows
    )


def _compact(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _rules_text(rules: Rules) -> bytes:
    """A preset by its name; other rules in full."""
    return _compact(rules.model_dump() if rules.name == "custom" else rules.name)


def _places(tables: Tables, numbers: list[int]) -> list[bytes]:
    """The labels that place each hand in its run."""
    if not tables["is_match"][0]:
        return [b'"deal_index":%d,' % number for number in numbers]
    rows = zip(numbers, tables["hand_number"].tolist(), tables["totals"].tolist(), strict=True)
    places = [
        b'"match":%d,"hand":%d,"totals":[%d,%d,%d,%d],' % (match, hand, *totals)
        for match, hand, totals in rows
    ]
    if not rules_of(tables[0]).has_dealer:
        return places
    dealers = _dealers(tables).tolist()
    return [place + b'"dealer":%d,' % seat for place, seat in zip(places, dealers, strict=True)]


def _as_text(cards: NDArray[np.int8]) -> Any:
    """Nested lists in which each last axis of cards has become one text, such as `b"2C QS"`."""
    letters = _SPACED_NAMES[cards].view(np.uint8)[..., :-1]
    return np.ascontiguousarray(letters).view(f"S{letters.shape[-1]}")[..., 0].tolist()


@kernel
def _dealt_and_passed(tables: Tables) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    dealt = np.zeros((len(tables), NUM_SEATS, HAND_SIZE), np.int8)
    passed = np.zeros((len(tables), NUM_SEATS, PASS_SIZE), np.int8)
    for row in range(len(tables)):
        table = tables[row]
        for seat in range(NUM_SEATS):
            list_cards(dealt_hand(table, seat), dealt[row, seat])
            list_cards(table.passed[seat], passed[row, seat])
    return dealt, passed


@kernel
def _dealers(tables: Tables) -> NDArray[np.int8]:
    dealers = np.empty(len(tables), np.int8)
    for row in range(len(tables)):
        dealers[row] = dealer_of(tables[row])
    return dealers


class _CsvRecord:
    """Takes whole JSON lines, and writes a row for each."""

    def __init__(self, file: BinaryIO, delimiter: str) -> None:
        self._file, self._delimiter = file, delimiter
        file.write(f"{delimiter.join(_CSV_COLUMNS)}\r\n".encode())

    def write(self, lines: bytes) -> None:
        text = io.StringIO()
        rows = (_csv_cells(json.loads(line)) for line in lines.splitlines())
        csv.DictWriter(text, _CSV_COLUMNS, delimiter=self._delimiter).writerows(rows)
        self._file.write(text.getvalue().encode())


def _csv_cells(hand: dict[str, Any]) -> dict[str, Any]:
    for field in ("totals", "scores"):
        hand |= {f"{field}_{seat}": number for seat, number in enumerate(hand.pop(field, ()))}
    for field in ("deal", "passes"):
        hand[field] = "|".join(filter(None, hand[field]))
    if isinstance(hand["rules"], dict):
        hand["rules"] = json.dumps(hand["rules"])
    if names := hand.get("agents"):
        # In a JSON list any name reads back whole, and no spreadsheet takes it for a formula.
        is_plain = all(_PLAIN_NAME.fullmatch(name) and name.isprintable() for name in names)
        hand["agents"] = "|".join(names) if is_plain else json.dumps(names)
    return hand
