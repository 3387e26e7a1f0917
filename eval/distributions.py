"""The two quantile functions that intervals need, which would otherwise cost users SciPy."""

import math
from functools import lru_cache
from statistics import NormalDist

# Past this many observations, the normal curve with a first correction is as good as exact.
_MANY = 2_000
_BISECTIONS = 60
_MAX_TERMS = 10_000


@lru_cache(maxsize=64)
def t_quantile(level: float, freedom: int) -> float:
    """The value that Student's t stays below with a probability `level` of over a half."""
    if freedom > _MANY:
        normal = NormalDist().inv_cdf(level)
        return normal + (normal**3 + normal) / (4 * freedom)
    share = beta_quantile(2 * (1 - level), freedom / 2, 0.5)
    return math.sqrt(freedom * (1 - share) / share)


def beta_quantile(level: float, a: float, b: float) -> float:
    """The value that a beta variable stays below with probability `level`."""
    if min(a, b) > _MANY:
        normal, total = NormalDist().inv_cdf(level), a + b
        spread = math.sqrt(a * b / (total + 1)) / total
        skew = 2 * (b - a) * math.sqrt(total + 1) / ((total + 2) * math.sqrt(a * b))
        return a / total + spread * (normal + skew * (normal**2 - 1) / 6)
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if _beta_below(middle, a, b) < level else (low, middle)
    return (low + high) / 2


def _beta_below(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its continued fraction and Lentz's method."""
    if not 0 < x < 1:
        return float(x >= 1)
    is_mirrored = x > (a + 1) / (a + b + 2)  # The fraction converges quickly below this point.
    if is_mirrored:
        x, a, b = 1 - x, b, a
    fraction, numerators, denominators = 1.0, 1.0, 0.0
    for term in range(1, _MAX_TERMS):
        half = term // 2
        factor = -(a + half) * (a + b + half) if term % 2 else half * (b - half)
        step = factor * x / ((a + term - 1) * (a + term))
        numerators = 1 + step / numerators
        denominators = 1 / (1 + step * denominators)
        fraction *= numerators * denominators
        if abs(numerators * denominators - 1) < 1e-13:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    below = math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)
    return 1 - below if is_mirrored else below
