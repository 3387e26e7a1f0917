"""The report's plots, as inline SVG. Positions across are percentages, so that a plot fills
any width while its text keeps its size."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from kafa.eval.statistics import Estimate

_ROW_HEIGHT = 44
_AXIS_HEIGHT = 22
_BARS_HEIGHT = 96
_MOST_TICKS = 6
_MOST_BARS = 45
_SIDE_MARGIN = 5


class Mark(NamedTuple):
    label: str
    estimate: Estimate
    text: str


class Axis:
    """A scale across the plot, with ticks at round numbers."""

    def __init__(self, low: float, high: float) -> None:
        self._low, self._high = low, high if high > low else low + 1
        rough = (self._high - low) / _MOST_TICKS
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= rough)
        first, last = math.ceil(low / step), math.floor(self._high / step)
        self.ticks: list[float] = [step * place for place in range(first, last + 1)]

    def share(self, value: float) -> float:
        """How far across the plot a value lies, in percent."""
        low, high = self._low, self._high
        along = (min(max(value, low), high) - low) / (high - low)
        return _SIDE_MARGIN + along * (100 - 2 * _SIDE_MARGIN)

    def at(self, value: float) -> str:
        return f"{self.share(value):.2f}%"

    def draw(self, height: int, label: str) -> str:
        return "".join(
            f'<line class="grid" x1="{self.at(tick)}" x2="{self.at(tick)}" y2="{height}"/>'
            f'<text class="tick" x="{self.at(tick)}" y="{height + 15}">{label.format(tick)}</text>'
            for tick in self.ticks
        )


def interval_plot(title: str, marks: Sequence[Mark], *, is_rate: bool, level: float = 0.0) -> str:
    """A row for each mark: a bar from `level` to its value, under a whisker for its interval."""
    unit = 100 if is_rate else 1
    estimates = [mark.estimate for mark in marks]
    ends = [unit * end for each in estimates for end in (each.low, each.value, each.high, level)]
    axis = Axis(min(filter(math.isfinite, ends)), max(filter(math.isfinite, ends)))
    height = _ROW_HEIGHT * len(marks)
    shapes = [axis.draw(height, "{:g}%" if is_rate else "{:g}")]
    for place, (label, estimate, text) in enumerate(marks):
        top, middle = place * _ROW_HEIGHT, place * _ROW_HEIGHT + 28
        left, right = sorted(axis.share(unit * end) for end in (level, estimate.value))
        low, high = (axis.at(unit * end) for end in (estimate.low, estimate.high))
        tone = "behind" if estimate.value < level else "ahead"
        shapes.append(
            f'<rect class="{tone}" x="{left:.2f}%" width="{right - left:.2f}%" y="{middle - 7}" '
            f'height="14"/><line class="whisker" x1="{low}" x2="{high}" y1="{middle}" '
            f'y2="{middle}"/>'
        )
        shapes += [
            f'<line class="whisker" x1="{end}" x2="{end}" y1="{middle - 4}" y2="{middle + 4}"/>'
            for end in (low, high)
        ]
        shapes.append(
            f'<text class="label" y="{top + 15}">{escape(shorten(label))}'
            f'<tspan class="figure" dx="8">{escape(text)}</tspan></text>'
        )
    return _svg(title, height, shapes)


def histograms(counts: Mapping[str, Mapping[int, int]]) -> dict[str, str]:
    """A plot of each agent's scores in a hand, all on the same two scales."""
    scores = [score for each in counts.values() for score in each]
    low, high = min(scores), max(scores)
    width = math.ceil((high - low + 1) / _MOST_BARS)
    low -= low % width
    axis = Axis(low, high + width - 1)
    shares = {name: _binned(each, width) for name, each in counts.items()}
    tallest = max(share for each in shares.values() for share in each.values())
    bar_width = 0.8 * (axis.share(low + width) - axis.share(low))
    plots = {}
    for name, bins in shares.items():
        shapes = [axis.draw(_BARS_HEIGHT, "{:g}")]
        for start, share in bins.items():
            size = max((_BARS_HEIGHT - 16) * share / tallest, 0.5)
            span = f"{start}" if width == 1 else f"{start} to {start + width - 1}"
            middle = axis.share(start + (width - 1) / 2)
            shapes.append(
                f'<rect class="ahead" x="{middle - bar_width / 2:.2f}%" width="{bar_width:.2f}%" '
                f'y="{_BARS_HEIGHT - size:.1f}" height="{size:.1f}">'
                f"<title>{span} points: {share:.1%}</title></rect>"
            )
            if share == max(bins.values()):
                shapes.append(
                    f'<text class="tick" x="{middle:.2f}%" y="{_BARS_HEIGHT - size - 4:.1f}">'
                    f"{share:.0%}</text>"
                )
        plots[name] = _svg(f"Scores of {name}", _BARS_HEIGHT, shapes)
    return plots


def shorten(name: str, length: int = 26) -> str:
    """Long names are paths and commands, which differ at their ends."""
    return name if len(name) <= length else f"{name[:7]}…{name[8 - length :]}"


def _binned(counts: Mapping[int, int], width: int) -> dict[int, float]:
    total = sum(counts.values())
    bins: dict[int, float] = {}
    for score, times in counts.items():
        start = score - score % width
        bins[start] = bins.get(start, 0.0) + times / total
    return bins


def _svg(title: str, height: int, shapes: list[str]) -> str:
    return (
        f'<svg role="img" aria-label="{escape(title)}" width="100%" '
        f'height="{height + _AXIS_HEIGHT}">{"".join(shapes)}</svg>'
    )
