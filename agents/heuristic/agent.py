"""`heuristic`, the game's usual advice as named rules, and `shooter`, which ignores it.

Each rule gives the card that it calls for, as a set, or the empty set if it does not apply.
The first rule that applies decides. Both agents are yardsticks: their play does not change.
"""

import numpy as np

from kafa.agents.base import BuiltInAgent
from kafa.agents.heuristic.counting import (
    QUEENS_AND_ABOVE,
    avoiding,
    follows_suit,
    others_have_scored,
    own_hand,
    prizes,
)
from kafa.agents.heuristic.danger import most_dangerous, safest_lead
from kafa.agents.heuristic.following import (
    discard_high_spades,
    discard_the_queen,
    drop_the_queen,
    duck_as_high_as_possible,
    take_the_jack,
    win_without_the_queen,
)
from kafa.agents.heuristic.leading import (
    cash_the_jack,
    lead_a_queen_that_must_lose,
    make_a_void_for_the_queen,
    sensible_leads,
    smoke_out_the_queen,
)
from kafa.agents.heuristic.moon_defence import (
    discard_against_the_moon,
    lead_a_heart_to_stop_the_moon,
    take_a_heart_to_stop_the_moon,
)
from kafa.agents.heuristic.moon_shooting import moon_choice
from kafa.agents.heuristic.passing import pass_choice
from kafa.envs.cards import ACE_OF_SPADES, Card, CardSet
from kafa.envs.engine.cardsets import ALL_HEARTS, count, holds, lowest
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Keys
from kafa.envs.engine.table import MOON_NONE, PASSING, Cards, Sight, Sights

LONG_HEARTS = 5


class HeuristicAgent(BuiltInAgent):
    """Follows the advice that players are given. It does not search, and uses no chance."""

    def act_batch(self, sights: Sights, draws: Keys) -> Cards:
        return _choose_cards(sights, False)


class ShooterAgent(BuiltInAgent):
    """Goes for every penalty card with any hand. Once stopped, it plays as `heuristic` does."""

    def act_batch(self, sights: Sights, draws: Keys) -> Cards:
        return _choose_cards(sights, True)


@kernel
def _choose_cards(sights: Sights, always_shoots: bool) -> Cards:
    cards = np.empty(len(sights), np.int64)
    for row in range(len(sights)):
        cards[row] = heuristic_card(sights[row], always_shoots)
    return cards


@kernel
def heuristic_card(sight: Sight, always_shoots: bool) -> Card:
    if count(sight.legal) == 1:
        return lowest(sight.legal)
    if (always_shoots or has_moon_hand(sight)) and not others_have_scored(sight, sight.turn):
        return lowest(moon_choice(sight))
    return lowest(careful_choice(sight))


@kernel
def has_moon_hand(sight: Sight) -> bool:
    """Long, high hearts and control of spades, in the 13 cards that this phase began with."""
    gone = sight.passed if sight.phase == PASSING else sight.played
    hand = own_hand(sight) | gone[sight.turn]
    hearts = hand & ALL_HEARTS
    return (
        sight.rules.moon != MOON_NONE
        and count(hearts) >= LONG_HEARTS
        and hearts & QUEENS_AND_ABOVE == ALL_HEARTS & QUEENS_AND_ABOVE
        and holds(hand, ACE_OF_SPADES)
    )


@kernel
def careful_choice(sight: Sight) -> CardSet:
    if sight.phase == PASSING:
        return pass_choice(sight)
    if not sight.trick:
        return (
            lead_a_heart_to_stop_the_moon(sight)
            or cash_the_jack(sight)
            or lead_a_queen_that_must_lose(sight)
            or smoke_out_the_queen(sight)
            or make_a_void_for_the_queen(sight)
            or safest_lead(sight, sensible_leads(sight))
        )
    if follows_suit(sight):
        return (
            take_a_heart_to_stop_the_moon(sight)
            or drop_the_queen(sight)
            or take_the_jack(sight)
            or duck_as_high_as_possible(sight)
            or win_without_the_queen(sight)
        )
    return (
        discard_against_the_moon(sight)
        or discard_the_queen(sight)
        or discard_high_spades(sight)
        or most_dangerous(sight, avoiding(sight.legal, prizes(sight)))
    )
