"""The scales of the plots that templates/plots.html draws."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Self

from kafa.eval.statistics import Estimate

_MOST_TICKS = 6
_MOST_BARS = 45
_SIDE_MARGIN = 5


class Axis:
    """A scale across the plot, with ticks at round numbers. They are labelled times `unit`."""

    def __init__(self, low: float, high: float, unit: int = 1) -> None:
        self._low, self._high, self.unit = low, high if high > low else low + 1, unit
        rough = (self._high - low) / _MOST_TICKS
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= rough)
        first, last = math.ceil(low / step), math.floor(self._high / step)
        self.ticks: list[float] = [step * place for place in range(first, last + 1)]

    @classmethod
    def around(cls, estimates: Iterable[Estimate], level: float, unit: int) -> Self:
        ends = [end for each in estimates for end in (each.low, each.value, each.high, level)]
        return cls(min(filter(math.isfinite, ends)), max(filter(math.isfinite, ends)), unit)

    def at(self, value: float) -> float:
        """How far across the plot a value lies, in percent."""
        along = min(max((value - self._low) / (self._high - self._low), 0), 1)
        return round(_SIDE_MARGIN + along * (100 - 2 * _SIDE_MARGIN), 2)


class Bins:
    """How often each agent had each score in a hand, binned alike for all."""

    def __init__(self, counts: Mapping[str, Mapping[int, int]]) -> None:
        scores = [score for each in counts.values() for score in each]
        self.width = width = math.ceil((max(scores) - min(scores) + 1) / _MOST_BARS)
        low = min(scores) // width * width
        self.axis = Axis(low, max(scores) + width - 1)
        self.bar = 0.8 * (self.axis.at(low + width) - self.axis.at(low))
        self.shares = {name: self._shares(each) for name, each in counts.items()}
        self.tallest = max(max(each.values()) for each in self.shares.values())

    def _shares(self, counts: Mapping[int, int]) -> dict[int, float]:
        bins: Counter[int] = Counter()
        for score, times in counts.items():
            bins[score - score % self.width] += times
        return {start: times / bins.total() for start, times in bins.items()}
