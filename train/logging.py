"""A run's metrics: JSON Lines always, and TensorBoard and a picture with the `plots` extra."""

import io
import json
import logging
import math
import os
import time
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from kafa.configs.files import open_text, write_atomically
from kafa.train.folder import RunFolder, append_to

# TensorBoard's event file, written as the run goes.
#
# Its own writers use a thread, whose errors, as on a full disk, could not stop the run cleanly.


class TensorBoardFile:
    def __init__(self, folder: Path, step: int) -> None:
        """TensorBoard forgets what earlier files in `folder` say from `step` on."""
        folder.mkdir(exist_ok=True)
        self._path = folder / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"
        self._write(file_version="brain.Event:2")
        self._write(step=step, session_log=SessionLog(status=SessionLog.START))

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in scalars.items()]
        self._write(step=step, summary=Summary(value=values))

    def _write(self, **fields: Any) -> None:
        record = BytesIO()
        RecordWriter(record).write(Event(wall_time=time.time(), **fields).SerializeToString())
        append_to(self._path, record.getvalue())


# Draws a run's learning curve.


def draw_curve(rows: Sequence[Mapping[str, float]], yardstick: str) -> bytes:
    """A PNG of the validation margins in a run's metrics, with their 95% intervals."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), dpi=100, layout="constrained")
    axes = figure.subplots()
    for name, label, marker in (
        ("margin_over_yardstick", f"over {yardstick} (1v3)", ""),
        ("margin_over_first_snapshot", "over the run's first snapshot (2v2)", "o"),
    ):
        rated = [row for row in rows if name in row]
        if rated:
            hands = np.array([row["hands"] / 1e6 for row in rated])
            margins = np.array([row[name] for row in rated])
            errors = np.array([row.get(f"{name}_error", 0) for row in rated])
            axes.plot(hands, margins, marker=marker, label=label.replace("$", r"\$"))
            axes.fill_between(hands, margins - errors, margins + errors, alpha=0.2)

    # The first seconds of random play would squash the rest of the curve.
    later = [row["margin_over_yardstick"] for row in rows[min(1, len(rows) - 1) :]]
    axes.set_ylim(bottom=min(0, *later) - 0.5)
    axes.set_xlim(left=0)
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set(xlabel="Hands played, in millions", ylabel="Margin, points a hand")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


# A run's metrics: JSON Lines always, and TensorBoard and a picture with the `plots` extra.

METRICS_VERSION = 1

Row = dict[str, float]


class MetricsLog:
    def __init__(self, folder: RunFolder, update: int, yardstick: str) -> None:
        """Open the log of a run that stands at `update`, dropping what was logged after it."""
        self._folder, self._yardstick = folder, yardstick
        rows = [row for row in read_metrics(folder) if row["update"] <= update]
        write_atomically(folder.metrics, "".join(map(_line, rows)))
        self._rated = [row for row in rows if "margin_over_yardstick" in row]
        self._board: Any = None
        self._has_plots = all(map(find_spec, ("matplotlib", "tensorboard")))
        if self._has_plots:
            from kafa.train.logging import TensorBoardFile

            self._board = TensorBoardFile(folder.tensorboard, update + 1)
        else:
            logging.getLogger("kafa").info(
                'TensorBoard logs and the learning curve need an extra: pip install ".[plots]"'
            )

    def add(self, row: Row) -> None:
        row = {name: value for name, value in row.items() if math.isfinite(value)}
        append_to(self._folder.metrics, _line(row).encode())
        if "margin_over_yardstick" in row:
            self._rated.append(row)
        if self._board:
            self._board.add(int(row["update"]), row)

    def draw(self) -> None:
        if self._has_plots and self._rated:
            write_atomically(self._folder.curve, draw_curve(self._rated, self._yardstick))


def _line(row: Row) -> str:
    return json.dumps({"format_version": METRICS_VERSION} | row) + "\n"


def read_metrics(folder: RunFolder) -> list[Row]:
    """The logged rows. A line that a crash cut short is passed over."""
    if not folder.metrics.exists():
        return []
    rows = []
    with open_text(folder.metrics) as lines:
        for line in lines:
            try:
                row = json.loads(line)
            except ValueError:
                continue
            if isinstance(row, dict) and isinstance(row.get("update"), int):
                rows.append(row)
    return rows
