"""Replayed hands as files, a batch at a time: JSON results, records and action lines."""

import json
from typing import Any, BinaryIO

from kafa.eval.records.reading import format_action_line
from kafa.eval.records.replay import ReplayedHand
from kafa.eval.records.writing import format_labels, format_lines

RESULT_VERSION = 1

_LABELS = ("agents", "deal_index", "match", "hand", "totals", "dealer")


class JsonResult:
    """Writes one JSON document piece by piece, so that its size costs no memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._has_begun = False

    def add(self, batch: list[ReplayedHand]) -> None:
        # Nothing is written before the first hand, so an unreadable file prints no half result.
        opening = f'{{"format_version": {RESULT_VERSION}, "hands": [\n'
        rules = next((hand.rules.name for hand in batch if hand.rules), None)
        entries = ",\n".join([_entry(hand, rules) for hand in batch])
        self._file.write(((",\n" if self._has_begun else opening) + entries).encode())
        self._has_begun = True

    def finish(self, good: int, bad: int) -> None:
        self._file.write(f'\n], "good": {good}, "bad": {bad}}}\n'.encode())


def _entry(hand: ReplayedHand, rules: str | None) -> str:
    if hand.fault is None:
        return f'  {{"line": {hand.line}, "rules": "{rules}", "scores": {hand.scores}}}'
    entry = {"line": hand.line, "rules": rules if hand.rules else None, "scores": None}
    return "  " + json.dumps(entry | {"move": hand.fault.move, "error": hand.fault.reason})


def as_action_lines(batch: list[ReplayedHand]) -> bytes:
    """The good hands of a batch in OpenSpiel's format."""
    good = (hand.recorded for hand in batch if hand.recorded and not hand.fault)
    return "".join(map(format_action_line, good)).encode()


def as_record_lines(batch: list[ReplayedHand]) -> bytes:
    """The good hands of a batch in our format, with the rules and scores of the replay."""
    good = [hand for hand in batch if not hand.fault]
    if not good or good[0].tables is None:
        return b""
    tables = good[0].tables[[hand.row for hand in good]]
    return format_lines(tables, (format_labels(_labels(hand)) for hand in good))


def _labels(hand: ReplayedHand) -> dict[str, Any]:
    labels = {name: getattr(hand.fields, name, None) for name in _LABELS}
    if (
        hand.recorded
        and hand.recorded.rules is not hand.rules
        and hand.recorded.rules != hand.rules
    ):
        labels["totals"] = None  # They were added up under the other rules.
    return {name: value for name, value in labels.items() if value is not None}
