"""Weighs rollouts against the policy's own opinion, and says which moves are still in doubt.

Values are (K, D): K moves in the same D deals, with the policy's own move first.
"""

import math

import numpy as np
from numpy.typing import NDArray

from kafa.agents.search.moves import Priors
from kafa.agents.search.outcomes import Figures

# What a move must gain to displace the policy's, in spreads of the difference between the two,
# for each nat by which the policy thinks less of it. Rollouts err even when they are many.
_ANCHOR = 0.01
_ANCHOR_PER_DEAL = 1.2
_LEAST_DOUBT, _MOST_DOUBT = 0.5, 8.0
_STANDARD_ERRORS = 1.5


def merits(
    values: Figures, priors: Priors, deals: float, chances: Figures | None = None
) -> Figures:
    """Each move's mean gain over the policy's, less what it must gain to be believed."""
    gains = values - values[0]
    means = np.average(gains, 1, chances)
    spreads = np.sqrt(np.average((gains - means[:, None]) ** 2, 1, chances))
    doubts = np.log(priors[0] / priors.astype(np.float64)) + _LEAST_DOUBT
    anchor = _ANCHOR + _ANCHOR_PER_DEAL / deals
    return np.asarray(means - spreads * anchor * doubts.clip(_LEAST_DOUBT, _MOST_DOUBT))


def in_doubt(values: Figures, priors: Priors, most_deals: int) -> NDArray[np.bool_]:
    """The best move so far, and those that might yet be the best after `most_deals`."""
    deals = values.shape[1]
    scores = merits(values, priors, most_deals)
    leader = int(scores.argmax())
    errors = (values - values[leader]).std(1) / math.sqrt(deals)
    is_open = scores[leader] - scores < _STANDARD_ERRORS * errors
    is_open[[leader, merits(values, priors, deals).argmax()]] = True
    return np.asarray(is_open)
