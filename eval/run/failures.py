"""How a run stops early, and what it can say about the move that stopped it."""

import json
import math
import traceback
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

import numpy as np

import kafa
from kafa.configs.errors import BadInput
from kafa.envs.engine.table import TABLE
from kafa.envs.view import View
from kafa.eval.arena import Room
from kafa.eval.duplicate_deals import seating_name
from kafa.eval.run.jobs import Job

if TYPE_CHECKING:
    from kafa.eval.comparison.results import Comparison
    from kafa.eval.results import Evaluation, Tournament


class RunFailed(BadInput):
    """An agent or a worker failed. `result` holds the deals that finished, if any did."""

    result: "Evaluation | Tournament | Comparison | None" = None


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C or a signal stopped the run. `result` holds the deals that finished, if any did."""

    result: "Evaluation | Tournament | Comparison | None" = None


OUT_OF_MEMORY = "There is not enough memory. Try a smaller --batch, or fewer --workers."

SECONDS_TO_CLOSE = 3.0
"""An agent has at least this long to close, however short the move timeout."""

IDLE, STARTING, MOVING, CLOSING = range(4)
_NOTE = np.dtype(
    [
        ("deadline", np.float64),
        ("activity", np.int64),
        ("entrant", np.int64),
        ("deal", np.int64),
        ("seating", np.int64),
        ("table", TABLE),
    ],
    align=True,
)


class MoveNote:
    """Which agent is being asked what. Kept in a file, it outlives a worker's crash or hang."""

    def __init__(self, job: Job, path: Path | None = None) -> None:
        self._job = job
        if path is not None and not path.exists():
            path.write_bytes(bytes(_NOTE.itemsize))
        notes = np.zeros(1, _NOTE) if path is None else np.memmap(path, _NOTE, "r+", shape=1)
        self._note: Any = np.asarray(notes)[0]

    def starting(self, entrant: int) -> None:
        self._note["entrant"], self._note["activity"] = entrant, STARTING

    def moving(self, entrant: int, room: Room, row: int, moves: int | None = None) -> None:
        """Note a move at `row`, and start the clock if it is one of `moves` that are timed."""
        note = self._note
        note["entrant"], note["table"] = entrant, room.tables[row]
        note["deal"], note["seating"] = room.deals[row], room.seatings[row]
        note["activity"] = MOVING
        if moves:
            note["deadline"] = monotonic() + moves * (self._job.move_timeout or math.inf)

    def closing(self, entrant: int) -> None:
        seconds = max(self._job.move_timeout or math.inf, SECONDS_TO_CLOSE)
        self._note["entrant"], self._note["activity"] = entrant, CLOSING
        self._note["deadline"] = monotonic() + seconds

    def done(self) -> None:
        if self.is_overdue:
            raise self.timeout()
        self._note["deadline"], self._note["activity"] = 0, IDLE

    @property
    def is_overdue(self) -> bool:
        now = monotonic()  # Read first: the worker may move on between the two readings.
        return bool(0 < self._note["deadline"] < now)

    def timeout(self) -> RunFailed:
        return self.failure(f"It exceeded the move timeout of {self._job.move_timeout:g} s.")

    def failure(self, reason: str, cause: BaseException | None = None) -> RunFailed:
        """The error for the noted move: the agent, the deal, the reason and the position."""
        from kafa.envs.position import position_of

        note, format = self._note, self._job.format
        if note["activity"] == IDLE:
            return RunFailed(f"A worker failed. {reason}")
        name, reason = self._job.entrants[note["entrant"]].name, reason + _raised_at(cause)
        if note["activity"] == STARTING:
            return RunFailed(f"Agent {name!r} could not start. {reason}")
        if note["activity"] == CLOSING:
            return RunFailed(f"Agent {name!r} failed in close(). {reason}")
        table = note["table"]
        place = f"deal {note['deal']}"
        if format.is_match:
            place = f"hand {table['hand_number']} of match {place}"
        sides = seating_name(format.seating, note["seating"])
        position = position_of(View.from_table(table, int(table["turn"])))
        return RunFailed(
            f"Agent {name!r} failed in {place} (seed {format.seed}, seating {sides}). {reason}\n"
            f"Position: {json.dumps(position)}"
        )


def _raised_at(error: BaseException | None) -> str:
    """The line outside kafa at which an agent raised: what its author needs of the traceback."""
    ours = Path(kafa.__file__).parent
    for frame in reversed(traceback.extract_tb(error.__traceback__) if error else []):
        if not isinstance(error, BadInput) and not Path(frame.filename).is_relative_to(ours):
            return f" ({frame.filename}, line {frame.lineno})"
    return ""
