"""Estimates with 95% intervals. The deal is the unit, since its seatings share its luck."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

TAIL = 0.025
# A difference of this many standard errors is found significant four times in five.
_ERRORS_TO_SETTLE = 2.8

Weights: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A measured value and its 95% interval, which is infinite if one deal is all there is."""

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

    def __neg__(self) -> "Estimate":
        return Estimate(0.0 - self.value, 0.0 - self.high, 0.0 - self.low)


class Ratio(NamedTuple):
    """The sum of one column over the sum of another, such as points over hands."""

    numerator: int
    denominator: int


class Moments:
    """Running sums of columns of counts, one row a deal, and of their products.

    That is all that any ratio and its interval need, so memory does not grow with the deals.
    """

    def __init__(self, rows: NDArray[Any]) -> None:
        rows = np.ascontiguousarray(rows, np.float64).reshape(len(rows), -1)
        self.deals = len(rows)
        self.sums: Weights = rows.sum(axis=0)
        # Unlike `@`, this starts no BLAS threads to compete with the workers.
        self.products: Weights = np.einsum("di,dj->ij", rows, rows)

    def add(self, other: "Moments") -> None:
        self.deals += other.deals
        self.sums += other.sums
        self.products += other.products

    def mean(self, ratio: Ratio) -> Estimate:
        return self.combination([(1.0, ratio)])

    def difference(self, first: Ratio, second: Ratio) -> Estimate:
        return self.combination([(1.0, first), (-1.0, second)])

    def combination(self, terms: list[tuple[float, Ratio]]) -> Estimate:
        """A weighted sum of ratios, with Student's interval."""
        value, variance = self._value_and_variance(terms)
        if self.deals < 2:
            return Estimate(value, -math.inf, math.inf)
        reach = _errors(self.deals) * math.sqrt(variance)
        return Estimate(value, value - reach, value + reach)

    def rate(self, ratio: Ratio, unit: int = 1) -> Estimate:
        """A share of trials, in which `unit` counts make one event. Sound for rare events too.

        This is the Clopper-Pearson interval for as many independent trials as would give the
        same variance. Few events say little about how they bunch within deals, so the estimate
        of that starts from one imagined event that fills its whole deal.
        """
        from scipy.special import betaincinv

        share, variance = self._value_and_variance([(1.0, ratio)])
        trials = float(self.sums[ratio.denominator]) / unit
        rarer = min(share, 1 - share) * trials if self.deals > 1 else 0.0
        bunching = 0.0
        if rarer:
            # A variance from few deals is itself uncertain, as in Student's interval.
            doubt = (_errors(self.deals) / _errors(math.inf)) ** 2
            bunching = doubt * variance * trials / (share * (1 - share))
        independent = trials * (rarer + 1) / (rarer * bunching + trials / self.deals)
        hits, misses = share * independent, (1 - share) * independent
        return Estimate(
            share,
            float(betaincinv(hits, misses + 1, TAIL)) if hits else 0.0,
            float(betaincinv(hits + 1, misses, 1 - TAIL)) if misses else 1.0,
        )

    def _value_and_variance(self, terms: list[tuple[float, Ratio]]) -> tuple[float, float]:
        """By the delta method, which is exact when all deals have the same denominators."""
        value, slopes = 0.0, np.zeros(len(self.sums))
        for weight, (numerator, denominator) in terms:
            quotient = float(self.sums[numerator] / self.sums[denominator])
            value += weight * quotient
            slopes[numerator] += weight / self.sums[denominator]
            slopes[denominator] -= weight * quotient / self.sums[denominator]
        parts = np.outer(slopes, slopes) * self.products
        variance = math.fsum(parts[parts != 0])
        if variance < 1e-14 * np.abs(parts).sum():
            variance = 0.0  # Only rounding error is left when all deals give the same value.
        return value, variance * self.deals / max(self.deals - 1, 1)


def _errors(deals: float) -> float:
    """How many standard errors Student's interval reaches to each side."""
    from scipy.special import stdtrit  # Slow to import, and workers only add sums.

    return float(stdtrit(deals - 1, 1 - TAIL))


def deals_to_settle(difference: Estimate, deals: int) -> int | None:
    """About how many deals would show a true difference of the measured size, to two digits."""
    if difference.is_significant or not difference.value or deals < 2:
        return None
    error = difference.half_width / _errors(deals)
    needed = max(deals * (_ERRORS_TO_SETTLE * error / difference.value) ** 2, 2 * deals)
    step: int = 10 ** max(int(math.log10(needed)) - 1, 0)
    return math.ceil(needed / step) * step
