"""Replayed hands as NumPy arrays with a row for each move, to learn from."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from kafa.configs.files import atomic_file, user_path
from kafa.envs.observation import masks_of, observations_of
from kafa.eval.records.moves import FINISHED_HAND, Moves, count_moves, moves_of
from kafa.eval.records.replay import ReplayedHand

ARRAYS_VERSION = 1

_NUMBERED_HAND = np.dtype([("hand", FINISHED_HAND), ("number", np.int64)], align=True)
_HANDS_AT_ONCE = 32


@contextmanager
def move_arrays(path: Path, first_number: int = 1) -> Iterator["MoveArrays"]:
    """Takes hands, numbered from `first_number`, and writes `path` once all have come."""
    with atomic_file(path) as file, TemporaryFile(dir=user_path(path).parent, buffering=0) as spool:
        arrays = MoveArrays(path, spool, first_number)
        yield arrays
        arrays.write(file)


class MoveArrays:
    """Gathers hands on disk, and then writes one array after another, in flat memory.

    A hand takes 300 times less room than its rows do, so each array is made from the hands afresh.
    """

    def __init__(self, path: Path, spool: IO[bytes], first_number: int) -> None:
        self._path, self._spool, self._number, self._rows = path, spool, first_number, 0

    def add(self, batch: list[ReplayedHand]) -> None:
        good = [(number, hand) for number, hand in enumerate(batch, self._number) if not hand.fault]
        hands = np.zeros(len(good), _NUMBERED_HAND)
        for place, (number, hand) in enumerate(good):
            hands["hand"][place], hands["number"][place] = hand.finished()[0], number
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
            for name, make in _ARRAYS.items():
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


def _scores(hands: NDArray[Any], moves: Moves) -> NDArray[np.int32]:
    by_seat = _for_each_move(hands, hands["hand"]["table"]["points"])
    return np.asarray(by_seat[np.arange(len(by_seat)), moves.info_states["turn"]])


_ARRAYS: dict[str, Callable[[NDArray[Any], Moves], NDArray[Any]]] = {
    "observation": lambda _, moves: observations_of(moves.info_states),
    "action_mask": lambda _, moves: masks_of(moves.info_states),
    "action": lambda _, moves: moves.cards,
    "seat": lambda _, moves: moves.info_states["turn"].astype(np.int64),
    "hand": lambda hands, _: _for_each_move(hands, hands["number"]),
    "score": _scores,
}
