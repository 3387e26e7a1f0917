"""A run's metrics: JSON Lines always, and TensorBoard and a picture with the `plots` extra."""

import json
import logging
import math
from importlib.util import find_spec
from typing import Any

from kafa.configs.files import open_text, write_atomically
from kafa.train.run.folder import RunFolder, append_to
from kafa.train.run.learning_curve import draw_curve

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
            from kafa.train.run.tensorboard_file import TensorBoardFile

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
