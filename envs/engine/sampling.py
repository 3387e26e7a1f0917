"""Deals that fit sights. They come from a sight alone, so none can give the real deal away.

A deal is four card sets, by seat. During the pass, the viewer's rivals have all 13 of theirs.
`weights`, where given, is (sights, 4, 52): by seat, then card, how likely that seat is to hold
that card. A deal's chance is in proportion to the product of its hidden cards' weights.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NUM_CARDS, NUM_SEATS
from kafa.envs.engine.hidden_cards import (
    NUM_RIVALS,
    ByRival,
    Weights,
    draw_deal,
    fits_of,
    nth_deal,
    possible_cards,
)
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Keys
from kafa.envs.engine.table import Indices, Sight, Sights, seat_after

Hands: TypeAlias = NDArray[np.int64]

MAX_LISTED = 1_000_000
_NO_WEIGHTS = np.empty((0, NUM_SEATS, NUM_CARDS))


class NoDealFits(BadInput):
    """No deal of the hidden cards fits a sight, or every one that does has no weight."""


class EveryDeal(NamedTuple):
    hands: Hands
    """(deals, 4)."""
    rows: Indices
    """The sight that each deal fits, in rising order."""
    chances: Weights
    """Each deal's chance. Those of one sight add up to 1."""


def sample_deals(sights: Sights, keys: Keys, weights: Any = None) -> Hands:
    """(sights, deals, 4), from `keys` of shape (sights, deals): one deal for each key."""
    if keys.ndim != 2 or len(keys) != len(sights):
        raise BadInput(f"Keys must have shape ({len(sights)}, deals), not {keys.shape}.")
    hands = np.empty((*keys.shape, NUM_SEATS), np.int64)
    _require_fit(_sample(sights, np.ascontiguousarray(keys), _checked(weights, sights), hands))
    return hands


def count_deals(sights: Sights) -> Weights:
    """How many deals fit each sight. They are floats, so exact up to 2**53."""
    return _count(sights, _NO_WEIGHTS)


def list_deals(sights: Sights, weights: Any = None) -> EveryDeal:
    """Every deal that fits each sight, once."""
    counts = count_deals(sights)
    if counts.sum() > MAX_LISTED:
        raise BadInput(
            f"About {counts.sum():.3g} deals fit, and at most {MAX_LISTED:,} can be listed. "
            "Sample them instead."
        )
    rows = np.repeat(np.arange(len(sights)), counts.astype(np.int64))
    hands, chances = np.empty((len(rows), NUM_SEATS), np.int64), np.empty(len(rows))
    _require_fit(_list(sights, _checked(weights, sights), hands, chances))
    return EveryDeal(hands, rows, chances)


@kernel
def possible_holdings(sights: Sights) -> NDArray[np.int64]:
    """(sights, 4): by seat, the set of hidden cards that it may hold. The viewer's is empty."""
    holdings = np.empty((len(sights), NUM_SEATS), np.int64)
    for row in range(len(sights)):
        possible = possible_cards(sights, row)
        for seat in range(NUM_SEATS):
            holdings[row, seat] = possible[seat]
    return holdings


def _checked(weights: Any, sights: Sights) -> Weights:
    if weights is None:
        return _NO_WEIGHTS
    given = np.array(weights, np.float64, order="C")
    if given.shape != (len(sights), NUM_SEATS, NUM_CARDS):
        raise BadInput(f"Weights must have shape ({len(sights)}, 4, 52), not {given.shape}.")
    if not (is_valid := np.isfinite(given) & (given >= 0)).all():
        raise BadInput(f"A weight is a number from 0 up, not {quote(given[~is_valid].item(0))}.")
    return given


def _require_fit(failed_row: int) -> None:
    if failed_row >= 0:
        raise NoDealFits(f"No deal with a weight above 0 fits sight {failed_row}.")


@kernel
def _count(sights: Sights, weights: Weights) -> Weights:
    totals = np.empty(len(sights))
    for row in range(len(sights)):
        totals[row] = fits_of(sights, row, weights).total
    return totals


@kernel
def _sample(sights: Sights, keys: Keys, weights: Weights, hands: Hands) -> int:
    """Gives the first row that no deal fits, or -1."""
    for row in range(len(sights)):
        fits = fits_of(sights, row, weights)
        if not fits.total:
            return row
        for deal in range(keys.shape[1]):
            _write_hands(sights[row], draw_deal(fits, keys[row, deal]), hands[row, deal])
    return -1


@kernel
def _list(sights: Sights, weights: Weights, hands: Hands, chances: Weights) -> int:
    """Gives the first row that no deal fits, or -1."""
    place = 0
    for row in range(len(sights)):
        counted, weighed = fits_of(sights, row, weights[:0]), fits_of(sights, row, weights)
        if not weighed.total:
            return row
        for deal in range(int(counted.total)):
            rival_hands, chances[place] = nth_deal(counted, weighed, float(deal))
            _write_hands(sights[row], rival_hands, hands[place])
            place += 1
    return -1


@kernel
def _write_hands(sight: Sight, rival_hands: ByRival, hands: Hands) -> None:
    hands[sight.turn] = sight.hands[sight.turn]
    for rival in range(NUM_RIVALS):
        hands[seat_after(sight.turn, rival + 1)] = rival_hands[rival]
