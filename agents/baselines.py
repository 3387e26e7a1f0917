"""The two fixed yardsticks, `random` and `duck`."""

import numpy as np

from kafa.agents.base import BuiltInAgent
from kafa.envs.cards import NUM_SEATS, QUEEN_OF_SPADES, Card
from kafa.envs.engine.cardsets import (
    ALL_HEARTS,
    QUEEN,
    above,
    below,
    count,
    highest,
    lowest,
    nth_card,
    suit_cards,
    suit_of,
)
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Keys, pick
from kafa.envs.engine.table import PASSING, Cards, Sight, Sights, cards_in_trick


class RandomAgent(BuiltInAgent):
    """Every legal card is equally likely."""

    plays_at_random = True
    """Lets `GameBatch.play_out` draw these same cards inside one kernel."""

    def act_batch(self, sights: Sights, draws: Keys) -> Cards:
        return _random_cards(sights, draws)


class DuckAgent(BuiltInAgent):
    """Loses every trick that it can. It never changes, so figures against it stay comparable."""

    def act_batch(self, sights: Sights, draws: Keys) -> Cards:
        return _duck_cards(sights)


@kernel
def _random_cards(sights: Sights, draws: Keys) -> Cards:
    if len(draws) != len(sights):
        raise ValueError("Each sight needs one draw.")
    cards = np.empty(len(sights), np.int64)
    for row in range(len(sights)):
        legal = sights[row].legal
        cards[row] = nth_card(legal, pick(draws[row], count(legal)))
    return cards


@kernel
def _duck_cards(sights: Sights) -> Cards:
    cards = np.empty(len(sights), np.int64)
    for row in range(len(sights)):
        cards[row] = duck_card(sights[row])
    return cards


@kernel
def duck_card(sight: Sight) -> Card:
    legal = sight.legal
    if sight.phase == PASSING:
        return highest(legal & (QUEEN | above(QUEEN_OF_SPADES)) or legal)
    if not sight.trick:
        return lowest(legal)
    if not legal & suit_cards(suit_of(sight.winning_card)):
        return highest(legal & QUEEN or legal & ALL_HEARTS or legal)
    if legal & below(sight.winning_card):
        return highest(legal & below(sight.winning_card))
    winners = legal & ~QUEEN or legal
    return highest(winners) if cards_in_trick(sight) == NUM_SEATS - 1 else lowest(winners)
