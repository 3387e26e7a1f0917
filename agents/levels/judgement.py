"""How a level weighs its cards: the policy's best against the natural ones that come close."""

import math

import numpy as np
from numpy.typing import NDArray

from kafa.agents.levels.instinct import natural_cards
from kafa.agents.policy.onnx_format import SMALLEST_PROBABILITY
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, CardSet
from kafa.envs.engine.cardsets import PENALTY_CARDS, QUEEN, count, holds, nth_card, only
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import MOON_NONE, Sight, Sights, received_cards

WIDEST_GAP = -math.log(SMALLEST_PROBABILITY)
_KINDS_OF_HAND = 20


@kernel
def candidate_logits(
    sights: Sights, logits: NDArray[np.float32], moon_blindness: float
) -> NDArray[np.float32]:
    """The policy's logits less the highest, and minus infinity for cards never considered."""
    kept = np.full(logits.shape, -np.inf, np.float32)
    for row in range(len(sights)):
        sight, best = sights[row], 0
        for slot in range(count(sight.legal)):
            if logits[row, slot] > logits[row, best]:
                best = slot
        cards = _candidates(sight, only(nth_card(sight.legal, best)), moon_blindness)
        for slot in range(count(sight.legal)):
            if holds(cards, nth_card(sight.legal, slot)):
                kept[row, slot] = max(logits[row, slot] - logits[row, best], -WIDEST_GAP)
    return kept


@kernel
def _candidates(sight: Sight, best: CardSet, moon_blindness: float) -> CardSet:
    cards = natural_cards(sight)
    drops_queen = sight.trick != 0 and cards == QUEEN
    # A moon is shot, or stopped, with unnatural cards.
    if not (_overlooks_moons(sight, moon_blindness) if _is_moon_in_reach(sight) else drops_queen):
        cards |= best
    # Nobody is absent-minded about the queen.
    return cards & best & QUEEN or cards


@kernel
def _is_moon_in_reach(sight: Sight) -> bool:
    takers = 0
    for seat in range(NUM_SEATS):
        takers += sight.taken[seat] & PENALTY_CARDS != 0
    return sight.rules.moon != MOON_NONE and takers < 2


@kernel
def _overlooks_moons(sight: Sight, moon_blindness: float) -> bool:
    """It follows from the cards dealt, so that it holds for a whole hand with nothing stored."""
    seat, total = sight.turn, 0
    dealt = sight.hands[seat] | sight.played[seat] | sight.passed[seat]
    for card in range(NUM_CARDS):
        total += card * holds(dealt & ~received_cards(sight, seat), card)
    return total % _KINDS_OF_HAND + 0.5 < moon_blindness * _KINDS_OF_HAND
