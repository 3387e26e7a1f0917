"""Learning curves: the margin over the yardstick against hands or time, with a band over seeds."""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kafa import __version__
from kafa.configs.errors import BadInput, choose, require_extra
from kafa.configs.files import check_outputs, write_atomically
from kafa.envs.rules import Rules
from kafa.eval.report.csv_format import csv_text
from kafa.train.fingerprint import Fingerprint
from kafa.train.folder import Row, RunFolder, read_rows

FORMAT_VERSION = 1
PICTURE_FORMATS = ("png", "svg", "pdf")
X_AXES = ("hands", "time")


class Point(NamedTuple):
    """`hands`, `seconds` and `margin` are means over a curve's runs."""

    hands: int
    seconds: float
    margin: float
    low: float | None
    high: float | None
    """The band: the lowest and highest run, or else a lone run's 95% interval if it has one."""
    margins: list[float]
    """Each run's."""


class Curve(NamedTuple):
    name: str
    runs: list[str]
    points: list[Point]


@dataclass(frozen=True)
class LearningCurves:
    """What `kafa plot` draws. Margins are in points a hand, one against three."""

    rules: Rules
    yardstick: str
    curves: list[Curve]

    def to_json(self) -> dict[str, Any]:
        curves = [
            curve._asdict() | {"points": [point._asdict() for point in curve.points]}
            for curve in self.curves
        ]
        return self._setup() | {"rule_options": self.rules.model_dump(), "curves": curves}

    def to_csv(self) -> str:
        """A row for each point of each curve."""
        return csv_text(
            [
                {"name": curve.name, "runs": len(curve.runs)}
                | {name: value for name, value in point._asdict().items() if name != "margins"}
                | self._setup()
                for curve in self.curves
                for point in curve.points
            ]
        )

    def _setup(self) -> dict[str, Any]:
        versions = {"format_version": FORMAT_VERSION, "kafa_version": __version__}
        return versions | {"rules": self.rules.name, "yardstick": self.yardstick}


def plot_runs(
    folders: str | Path | Iterable[str | Path], out: str | Path | None = None, *, x: str = "hands"
) -> LearningCurves:
    """A curve for each folder: a run, or the seeds inside it. Draws them into `out`, if given.

    `x` is "hands", or "time" spent in updates. `out` ends in .png, .svg or .pdf.
    """
    x = choose("x axis", x, X_AXES)
    names = [str(folders)] if isinstance(folders, str | Path) else list(map(str, folders))
    if not names:
        raise BadInput("Name at least one run, or a folder of seeds.")
    runs = {name: _runs_in(name) for name in names}
    made_of = {run.path: Fingerprint.read(run) for seeds in runs.values() for run in seeds}
    _require_comparable(made_of)
    for name, seeds in runs.items():
        require_seeds_of_one_recipe(name, {run.path: made_of[run.path] for run in seeds})

    first = next(iter(made_of.values())).recipe
    curves = [
        curve_of(name, {str(run.path): read_rows(run.metrics) for run in seeds}, x)
        for name, seeds in runs.items()
    ]
    if out is not None:
        format = choose("picture format", Path(out).suffix.removeprefix("."), PICTURE_FORMATS)
        require_extra("plots", "Drawing a picture", "matplotlib")
        check_outputs([out], made_of)
        label = f"Margin over {first.yardstick_name}"
        write_atomically(out, draw_curves(curves, x, label, format))
    return LearningCurves(first.rules, first.yardstick_name, curves)


def run_folders(names: Iterable[str | Path]) -> list[Path]:
    """Every run that `plot_runs` would read."""
    return [run.path for name in names for run in _runs_in(name)]


def _runs_in(name: str | Path) -> list[RunFolder]:
    folder = RunFolder(name)
    if runs := [folder] if folder.config.is_file() else folder.inner_runs():
        return runs
    if not folder.path.is_dir():
        raise BadInput(f"There is no folder at {name}.")
    raise BadInput(f"{name} holds no run: there is no config.toml in it, or in a folder inside it.")


def _require_comparable(runs: Mapping[Path, Fingerprint]) -> None:
    """Margins under other rules, or over another agent, are on another scale."""
    for (first, ours), (other, theirs) in combinations(runs.items(), 2):
        rules, their_rules = ours.recipe.rules, theirs.recipe.rules
        if fields := rules.differences(their_rules):
            raise BadInput(
                f"{first} and {other} were trained under different rules, {rules.name} and "
                f"{their_rules.name}, which differ in {', '.join(fields)}. Plot them apart."
            )
        if ours.difference_in("yardstick", theirs):
            names = ours.recipe.yardstick_name, theirs.recipe.yardstick_name
            which = f"both called {names[0]}" if names[0] == names[1] else " and ".join(names)
            raise BadInput(
                f"{first} and {other} were measured against different yardsticks, {which}. "
                "Plot them apart."
            )


def require_seeds_of_one_recipe(name: str, runs: Mapping[Path, Fingerprint]) -> None:
    # Every pair, since an older run matches any part that has the same name.
    for (first, ours), (other, theirs) in combinations(runs.items(), 2):
        # Each seed of a fine-tuning may start from a policy of its own.
        if differences := ours.differences(theirs, ignoring=("seed", "init")):
            raise BadInput(
                f"The runs in {name} are not seeds of one recipe: {first} and {other} differ in "
                f"{', '.join(differences)}. Name each run by itself, for a curve each."
            )


def curve_of(
    name: str, runs: Mapping[str, Sequence[Row]], x: str, field: str = "margin_over_yardstick"
) -> Curve:
    """The mean of the runs' metrics, as far as all of them have come.

    Its points are those of the run that ends first, and the others are interpolated there. Runs of
    single hands that are set in updates have the same points, so against hands that is exact.
    """
    tables = [_evaluations(run, rows, field) for run, rows in runs.items()]
    axes = [table[:, X_AXES.index(x)] for table in tables]
    shortest = min(axes, key=lambda axis: axis[-1])
    places = np.unique(shortest.clip(min=max(axis[0] for axis in axes)))
    hands, seconds, margins, errors = np.array(
        [
            [np.interp(places, axis, column) for column in table.T]
            for axis, table in zip(axes, tables, strict=True)
        ]
    ).transpose(1, 2, 0)  # Each is (points, runs).
    mean = margins.mean(1)
    lone = mean - errors[:, 0], mean + errors[:, 0]
    lows, highs = (margins.min(1), margins.max(1)) if len(runs) > 1 else lone
    columns = hands.mean(1), seconds.mean(1), mean, lows, highs, margins
    points = [
        Point(round(count), time, margin, _finite(low), _finite(high), each)
        for count, time, margin, low, high, each in zip(*(c.tolist() for c in columns), strict=True)
    ]
    return Curve(name, list(runs), points)


def _evaluations(run: str, rows: Sequence[Row], field: str) -> np.ndarray[Any, Any]:
    """(points, 4): hands, seconds, margin, and its error or NaN."""
    try:
        points = [
            [row["hands"], row["seconds"], row[field], row.get(f"{field}_error", math.nan)]
            for row in rows
            if field in row
        ]
        table = np.array(points, np.float64).reshape(-1, 4)
    except (KeyError, TypeError, ValueError):
        table = None
    if table is None or not np.isfinite(table[:, :3]).all():
        raise BadInput(f"The metrics of {run} are damaged: a row lacks its hands, time or margin.")
    if not len(table):
        raise BadInput(
            f"{run} has no margin in its metrics.jsonl yet, so there is nothing to plot."
        )
    return table[table[:, 0].argsort(kind="stable")]


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def draw_curves(curves: Sequence[Curve], x: str, y_label: str, format: str) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.ticker import StrMethodFormatter

    figure = Figure(figsize=(8, 4.5), dpi=110, layout="constrained")
    axes, lines, labels = figure.subplots(), [], []
    for curve in curves:
        places = [point.hands if x == "hands" else point.seconds / 60 for point in curve.points]
        margins, lows, highs = np.array([(p.margin, p.low, p.high) for p in curve.points], float).T
        lines += axes.plot(places, margins, marker=".")
        axes.fill_between(places, lows, highs, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
        count = len(curve.runs)
        band = f"mean and range of {count} seeds" if count > 1 else "95% interval"
        labels.append(f"{curve.name} ({band})".replace("$", r"\$"))

    axes.set_xlim(left=0)
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set_xlabel("Hands played" if x == "hands" else "Minutes of training")
    axes.set_ylabel(f"{y_label}, points a hand", parse_math=False)
    if x == "hands":
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(alpha=0.3)
    axes.legend(lines, labels, loc="best")
    figure.savefig(picture := io.BytesIO(), format=format)
    return picture.getvalue()
