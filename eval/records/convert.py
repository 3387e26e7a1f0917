"""Replayed hands as other files, batch by batch. A conversion keeps the scores, or is refused."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from kafa.configs.errors import BadInput
from kafa.configs.files import atomic_file, user_path
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS
from kafa.envs.engine.table import dealt_hand
from kafa.envs.observation import masks_of, observations_of
from kafa.eval.records.moves import FINISHED_HAND, Moves, count_moves, moves_of
from kafa.eval.records.reading import OPENSPIEL_RULES, RecordedHand, read_rules
from kafa.eval.records.replay import ReplayedHand, replay_alone, states_pass_cycle
from kafa.eval.records.writing import format_labels, format_lines

RESULT_VERSION = 1
ARRAYS_VERSION = 1
MAX_NAME_CHARACTERS = 500
"""In arrays, where every row is as wide as the longest name."""

_IDS = [str(card) for card in range(NUM_CARDS)]
_LABELS = ("agents", "deal_index", "match", "hand", "totals", "dealer")
_NUMBERED_HAND = np.dtype(
    [
        ("hand", FINISHED_HAND),
        ("number", np.int64),
        ("deal", np.int64),
        ("players", np.int64, NUM_SEATS),
    ],
    align=True,
)
_HANDS_AT_ONCE = 32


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
    """The good hands of a batch in OpenSpiel's format, which has no place for their rules."""
    good = [hand for hand in batch if not hand.fault]
    for hand, read_back in zip(good, replay_alone(good, read_rules(OPENSPIEL_RULES)), strict=True):
        if read_back.scores != hand.scores:
            outcome = f"would score {read_back.scores}, not {hand.scores}"
            if read_back.fault:
                outcome = f"would be illegal ({read_back.fault.reason.rstrip('.')})"
            raise BadInput(
                f"Action lines are read under {OPENSPIEL_RULES} rules, where the hand on line "
                f"{hand.line} {outcome}. Nothing was written. Use --to-record to keep the rules, "
                f"or add --rules {OPENSPIEL_RULES} to convert the hands as {OPENSPIEL_RULES} ones."
            )
    return "".join(_action_line(hand.recorded) for hand in good if hand.recorded).encode()


def _action_line(hand: RecordedHand) -> str:
    in_turn = b"".join([hand.deal[place::HAND_SIZE] for place in range(HAND_SIZE)])
    return f"{hand.direction} {' '.join([_IDS[card] for card in in_turn + hand.moves])}\n"


def as_record_lines(batch: list[ReplayedHand]) -> bytes:
    """The good hands of a batch in our format, with the rules and scores of the replay."""
    good = [hand for hand in batch if not hand.fault]
    if not good or good[0].tables is None:
        return b""
    tables = good[0].tables[[hand.row for hand in good]]
    return format_lines(tables, (format_labels(_labels(hand)) for hand in good))


def _labels(hand: ReplayedHand) -> dict[str, Any]:
    labels = {name: getattr(hand.fields, name, None) for name in _LABELS}
    if not hand.is_as_recorded:
        labels["totals"] = None  # They were added up under the other rules.
        if hand.rules and (hand.rules.moon == "choose" or states_pass_cycle(hand.rules)):
            labels["match"] = labels["hand"] = None  # It was replayed as a lone hand.
    return {name: value for name, value in labels.items() if value is not None}


@contextmanager
def move_arrays(path: Path, first_number: int = 1) -> Iterator["MoveArrays"]:
    """Takes hands, numbered from `first_number`, and writes `path` once all have come."""
    with atomic_file(path) as file, TemporaryFile(dir=user_path(path).parent, buffering=0) as spool:
        arrays = MoveArrays(path, spool, first_number)
        yield arrays
        arrays.write(file)


class MoveArrays:
    """NumPy arrays with a row for each move, to learn from.

    It gathers hands on disk, and then writes one array after another. A hand takes 300 times less
    room than its rows do, so each array is made from the hands afresh.
    """

    def __init__(self, path: Path, spool: IO[bytes], first_number: int) -> None:
        self._path, self._spool, self._number, self._rows = path, spool, first_number, 0
        # Each is numbered as it first appears.
        self._deals: defaultdict[bytes, int] = defaultdict(count().__next__)
        self._players: defaultdict[str, int] = defaultdict(count().__next__)

    def add(self, batch: list[ReplayedHand]) -> None:
        good = [(number, hand) for number, hand in enumerate(batch, self._number) if not hand.fault]
        hands = np.zeros(len(good), _NUMBERED_HAND)
        for place, (number, hand) in enumerate(good):
            if max(map(len, hand.names)) > MAX_NAME_CHARACTERS:
                raise BadInput(
                    f"A name on line {hand.line} is too long for arrays: the limit is "
                    f"{MAX_NAME_CHARACTERS} characters. Nothing was written."
                )
            deal = np.array([dealt_hand(hand.table, seat) for seat in range(NUM_SEATS)]).tobytes()
            players = [self._players[name] for name in hand.names]
            hands[place] = hand.finished()[0], number, self._deals[deal], players
        self._number += len(batch)
        self._rows += int(count_moves(hands["hand"]).sum())
        unwritten = hands.tobytes()
        try:
            while unwritten:
                unwritten = unwritten[self._spool.write(unwritten) :]
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None

    def write(self, file: BinaryIO) -> None:
        with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            with archive.open("format_version.npy", "w") as member:
                np.save(member, ARRAYS_VERSION)
            for name, make in _array_makers(np.array(list(self._players), str)).items():
                none = np.zeros(0, _NUMBERED_HAND)
                empty = make(none, moves_of(none["hand"]))
                header = npy.header_data_from_array_1_0(empty)
                header["shape"] = (self._rows, *empty.shape[1:])
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    npy.write_array_header_1_0(member, header)
                    for hands in self._gathered():
                        member.write(make(hands, moves_of(hands["hand"])).tobytes())

    def _gathered(self) -> Iterator[NDArray[Any]]:
        self._spool.seek(0)
        while chunk := self._spool.read(_HANDS_AT_ONCE * _NUMBERED_HAND.itemsize):
            yield np.frombuffer(chunk, _NUMBERED_HAND)


def _for_each_move(hands: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    return np.repeat(values, count_moves(hands["hand"]), axis=0)


def _of_mover(hands: NDArray[Any], by_seat: NDArray[Any], moves: Moves) -> NDArray[Any]:
    rows = _for_each_move(hands, by_seat)
    return np.asarray(rows[np.arange(len(rows)), moves.info_states["turn"]])


def _array_makers(
    names: NDArray[np.str_],
) -> dict[str, Callable[[NDArray[Any], Moves], NDArray[Any]]]:
    return {
        "observation": lambda _, moves: observations_of(moves.info_states),
        "action_mask": lambda _, moves: masks_of(moves.info_states),
        "action": lambda _, moves: moves.cards,
        "seat": lambda _, moves: moves.info_states["turn"].astype(np.int64),
        "player": lambda hands, moves: names[_of_mover(hands, hands["players"], moves)],
        "hand": lambda hands, _: _for_each_move(hands, hands["number"]),
        "deal": lambda hands, _: _for_each_move(hands, hands["deal"]),
        "score": lambda hands, moves: _of_mover(hands, hands["hand"]["table"]["points"], moves),
    }
