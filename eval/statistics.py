"""Estimates with 95% intervals. The deal is the unit, since its seatings share its luck."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

MAX_DEALS = 10**10
MOST_SEEDS_TO_SETTLE = 1_000
TAIL = 0.025

# A difference of this many standard errors is found significant four times in five (80% power).
_ERRORS_TO_SETTLE = 2.8
# The rule of three: an event that is expected three times is missed one time in twenty.
_UNSEEN = 3.0
# Deals that vary as much as this many swings would are enough for Student's interval alone.
_AMPLE_SWINGS = 25
# The prior variance of a confidence sequence, in squared swings. It is tightest at 8 times this.
_PRIOR_SWINGS = 16
# A sum that is this small beside its terms is rounding error.
_ROUNDING = 1e-14

Weights: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A measured value and its 95% interval, which is infinite if the deals give none."""

    value: float
    low: float
    high: float

    @property
    def is_significant(self) -> bool:
        """Whether the interval is clear of zero."""
        return self.low > 0 or self.high < 0

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2

    def is_within(self, reach: float) -> bool:
        """Whether all of the interval is this close to zero."""
        return -reach < self.low and self.high < reach

    def clipped(self, least: float, most: float) -> "Estimate":
        return Estimate(self.value, max(self.low, least), min(self.high, most))

    def __neg__(self) -> "Estimate":
        return Estimate(0.0 - self.value, 0.0 - self.high, 0.0 - self.low)


class Ratio(NamedTuple):
    """The sum of one column over the sum of another, such as points over hands."""

    numerator: int
    denominator: int


Terms: TypeAlias = list[tuple[float, Ratio]]
"""A weighted sum of ratios."""


class Moments:
    """Running sums of columns of counts, one row a deal, and of their products.

    That is all that any ratio and its interval need, so memory does not grow with the deals.
    """

    def __init__(self, rows: NDArray[Any]) -> None:
        rows = np.ascontiguousarray(rows, np.float64).reshape(len(rows), -1)
        self.deals = len(rows)
        self.sums: Weights = rows.sum(axis=0)
        self.filled: NDArray[np.intp] = np.count_nonzero(rows, axis=0)
        # Unlike `@`, this starts no BLAS threads to compete with the workers.
        self.products: Weights = np.einsum("di,dj->ij", rows, rows)

    def add(self, other: "Moments") -> None:
        self.deals += other.deals
        self.sums += other.sums
        self.filled += other.filled
        self.products += other.products

    def mean(self, ratio: Ratio, swing: float = 0.0) -> Estimate:
        return self.combination([(1.0, ratio)], swing)

    def difference(self, first: Ratio, second: Ratio, swing: float = 0.0) -> Estimate:
        return self.combination([(1.0, first), (-1.0, second)], swing)

    def combination(self, terms: Terms, swing: float = 0.0) -> Estimate:
        """Student's interval, widened for rare deals that a small sample may have missed.

        `swing` is how far such a deal may lie from the mean. Without it, deals that are all alike
        give no interval.
        """
        value, variance, deals = self.summary(terms)
        if deals < 2 or not (variance or swing):
            return Estimate(value, -math.inf, math.inf)
        unseen = max(swing**2 - variance * deals**2 / _AMPLE_SWINGS, 0.0)
        reach = math.sqrt(_t_quantile(deals) ** 2 * variance + unseen * (_UNSEEN / deals) ** 2)
        return Estimate(value, value - reach, value + reach)

    def sequential(self, terms: Terms, swing: float) -> Estimate:
        """A confidence sequence: it holds at every look, so a run may stop on what it shows.

        This is Robbins's normal-mixture boundary, at the sum of squares seen so far.
        """
        value, variance, deals = self.summary(terms)
        if deals < 2:
            return Estimate(value, -math.inf, math.inf)
        prior = _PRIOR_SWINGS * swing**2
        squares = prior + _t_correction(deals) * variance * deals**2
        reach = math.sqrt(squares * math.log(squares / prior / (2 * TAIL) ** 2)) / deals
        return Estimate(value, value - reach, value + reach)

    def rate(self, ratio: Ratio, unit: int = 1, most: float = 1.0) -> Estimate:
        """A share of trials, in which `unit` counts make one event. Sound for rare events too.

        This is the Clopper-Pearson interval for as many independent trials as would give the
        same variance. Few events say little about how they bunch within deals, so the estimate
        of that starts from one imagined event that fills its whole deal. Where trials compete
        for an event, as seats do for a win, `most` is the highest share that there can be.
        """
        from scipy.special import betaincinv

        value, variance, _ = self.summary([(1.0, ratio)])
        share, variance = min(value / most, 1.0), variance / most**2
        trials = float(self.sums[ratio.denominator]) * most / unit
        rarer = min(share, 1 - share) * trials if self.deals > 1 else 0.0
        bunching = 0.0
        if rarer:
            bunching = _t_correction(self.deals) * variance * trials / (share * (1 - share))
        independent = trials * (rarer + 1) / (rarer * bunching + trials / self.deals)
        hits, misses = share * independent, (1 - share) * independent
        return Estimate(
            value,
            most * float(betaincinv(hits, misses + 1, TAIL)) if hits else 0.0,
            most * float(betaincinv(hits + 1, misses, 1 - TAIL)) if misses else most,
        )

    def summary(self, terms: Terms) -> tuple[float, float, int]:
        """The value, its variance, and how many deals bear on it: a pass direction has a quarter.

        The variance is by the delta method, which is exact when those have the same denominators.
        """
        deals = min(self.filled.item(ratio.denominator) for _, ratio in terms)
        addends, slopes = [], []
        for weight, (numerator, denominator) in terms:
            whole = self.sums.item(denominator)
            quotient = self.sums.item(numerator) / whole
            addends.append(weight * quotient)
            slopes += [(numerator, weight / whole), (denominator, -weight * quotient / whole)]
        parts = [a * b * self.products.item(i, j) for i, a in slopes for j, b in slopes]
        variance = max(without_rounding(math.fsum(parts), parts), 0.0)
        return without_rounding(sum(addends), addends), variance * deals / max(deals - 1, 1), deals


class SeedsAndDeals(NamedTuple):
    """A sum of the means of some groups of runs, which all played the same deals."""

    over_deals: Estimate
    """With the interval for these very runs."""
    deals: int
    seeds: Sequence[tuple[int, float]]
    """For each group: its number of runs, and the variance between them."""
    counted_twice: float
    """The variance that is both in `over_deals` and between the runs."""

    def estimate(self) -> Estimate:
        """Welch's interval over the seeds and Student's over the deals, added in quadrature."""
        value, reach = self.over_deals.value, self.over_deals.half_width
        parts = [(variance / runs, runs - 1) for runs, variance in self.seeds]
        if (between := sum(part for part, _ in parts)) + reach == math.inf:
            return Estimate(value, -math.inf, math.inf)
        if between:
            freedom = between**2 / sum(part**2 / each for part, each in parts)
            # Welch's own degrees of freedom are too many beside a small group.
            freedom = min(freedom, 2 * min(each for _, each in parts))
            squares = _t_quantile(freedom + 1) ** 2 * between
            reach = max(reach, math.sqrt(squares + _t_quantile(self.deals) ** 2 * self._of_deals()))
        return Estimate(value, value - reach, value + reach)

    def size_to_settle(self) -> tuple[int, int] | None:
        """About how many seeds a side, on how many deals, would show a difference of this size.

        `None` if it is significant already, has no interval, or is too small to show.
        """
        estimate = self.estimate()
        if estimate.is_significant or estimate.half_width == math.inf:
            return None
        allowed, of_deals, deals = (
            (estimate.value / _ERRORS_TO_SETTLE) ** 2,
            self._of_deals(),
            self.deals,
        )
        while of_deals > allowed / 2 and deals < MAX_DEALS:  # Deals are cheaper than seeds.
            of_deals, deals = of_deals / 2, deals * 2
        between = sum(variance for _, variance in self.seeds)
        for runs in range(min(runs for runs, _ in self.seeds) + 1, MOST_SEEDS_TO_SETTLE + 1):
            widening = _t_correction(len(self.seeds) * (runs - 1) + 1)
            if widening * between / runs + of_deals < allowed:
                return runs, deals
        return None

    def _of_deals(self) -> float:
        error = self.over_deals.half_width / _t_quantile(self.deals)
        return max(error**2 - self.counted_twice, 0.0)


def without_rounding(total: float, terms: Iterable[float]) -> float:
    """The `total` of `terms`, or exactly 0 where they cancel but for rounding error."""
    return total if abs(total) > _ROUNDING * sum(map(abs, terms)) else 0.0


@lru_cache
def _t_quantile(deals: float) -> float:
    """How many standard errors Student's interval reaches to each side."""
    from scipy.special import stdtrit  # Slow to import, and workers only add sums.

    return float(stdtrit(deals - 1, 1 - TAIL))


def _t_correction(deals: int) -> float:
    """(t / z)², which widens a variance that comes from few deals."""
    return (_t_quantile(deals) / _t_quantile(math.inf)) ** 2


def deals_to_settle(difference: Estimate, deals: int) -> int | None:
    """About how many deals would show a true difference of the measured size, to two digits.

    `None` if it is significant already, or too small for any run to show.
    """
    if difference.is_significant or not difference.value or deals < 2:
        return None
    error = difference.half_width / _t_quantile(math.inf)
    needed = max(deals * (_ERRORS_TO_SETTLE * error / difference.value) ** 2, 2 * deals)
    if needed > MAX_DEALS:
        return None
    step: int = 10 ** max(int(math.log10(needed)) - 1, 0)
    return math.ceil(needed / step) * step
