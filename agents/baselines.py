"""The two fixed yardsticks, `random` and `duck`."""

import numpy as np

from kafa.agents.base import BuiltInAgent, checks_input
from kafa.envs.cards import NUM_SEATS, QUEEN_OF_SPADES, Card
from kafa.envs.engine.bitboards import (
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
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Keys, pick
from kafa.envs.engine.table import PASSING, Cards, InfoState, InfoStates, cards_in_trick
from kafa.envs.opponents import BatchKernel


class RandomAgent(BuiltInAgent):
    """Every legal card is equally likely."""

    plays_at_random = True
    """Lets `GameBatch.play_out` draw these same cards inside one kernel."""

    @checks_input
    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        return _random_cards(info_states, keys)

    def batch_kernel(self) -> BatchKernel:
        return _random_cards, ()


class DuckAgent(BuiltInAgent):
    """Loses every trick that it can. It never changes, so figures against it stay comparable."""

    @checks_input
    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        return _duck_cards(info_states, keys)

    def batch_kernel(self) -> BatchKernel:
        return _duck_cards, ()


@kernel
def _random_cards(info_states: InfoStates, keys: Keys) -> Cards:
    if len(keys) != len(info_states):
        raise ValueError("Each info state needs one key.")
    cards = np.empty(len(info_states), np.int64)
    for row in range(len(info_states)):
        legal = info_states[row].legal
        cards[row] = nth_card(legal, pick(keys[row], count(legal)))
    return cards


@kernel
def _duck_cards(info_states: InfoStates, keys: Keys) -> Cards:
    cards = np.empty(len(info_states), np.int64)
    for row in range(len(info_states)):
        cards[row] = duck_card(info_states[row])
    return cards


@kernel
def duck_card(info: InfoState) -> Card:
    legal = info.legal
    if info.phase == PASSING:
        return highest(legal & (QUEEN | above(QUEEN_OF_SPADES)) or legal)
    if not info.trick:
        return lowest(legal)
    if not legal & suit_cards(suit_of(info.winning_card)):
        return highest(legal & QUEEN or legal & ALL_HEARTS or legal)
    if legal & below(info.winning_card):
        return highest(legal & below(info.winning_card))
    winners = legal & ~QUEEN or legal
    return highest(winners) if cards_in_trick(info) == NUM_SEATS - 1 else lowest(winners)
