"""The heuristic's pass. It chooses one card at a time, so the rules apply afresh to each."""

from kafa.agents.heuristic.counting import (
    HIGH_SPADES,
    JACKS_AND_ABOVE,
    SMALL_SPADES,
    avoiding,
    own_hand,
    prizes,
    top,
)
from kafa.agents.heuristic.danger import most_dangerous
from kafa.envs.cards import CLUBS, DIAMONDS, PASS_SIZE, CardSet
from kafa.envs.engine.cardsets import ALL_HEARTS, QUEEN, count, suit_cards
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import Sight

ENOUGH_GUARDS = 3


@kernel
def pass_choice(sight: Sight) -> CardSet:
    return (
        pass_an_unguarded_queen(sight)
        or pass_unguarded_high_spades(sight)
        or pass_costly_hearts(sight)
        or empty_a_suit(sight)
        or keep_small_spades(sight)
    )


@kernel
def lacks_spade_guards(sight: Sight, needed: int) -> bool:
    return sight.rules.queen_points > 0 and count(own_hand(sight) & SMALL_SPADES) < needed


@kernel
def pass_an_unguarded_queen(sight: Sight) -> CardSet:
    """Pass Q♠ when two or fewer small spades guard her."""
    return sight.legal & QUEEN if lacks_spade_guards(sight, ENOUGH_GUARDS) else 0


@kernel
def pass_unguarded_high_spades(sight: Sight) -> CardSet:
    """Pass A♠ and K♠ when poorly guarded. They need one guard more if Q♠ is elsewhere."""
    needed = ENOUGH_GUARDS if own_hand(sight) & QUEEN else ENOUGH_GUARDS + 1
    return top(sight.legal & HIGH_SPADES) if lacks_spade_guards(sight, needed) else 0


@kernel
def pass_costly_hearts(sight: Sight) -> CardSet:
    """Where a heart costs its rank, pass J♥ and above unless lower hearts guard them."""
    hearts = sight.legal & ALL_HEARTS
    is_exposed = sight.rules.hearts_cost_rank and count(hearts & ~JACKS_AND_ABOVE) < ENOUGH_GUARDS
    return top(hearts & JACKS_AND_ABOVE) if is_exposed else 0


@kernel
def empty_a_suit(sight: Sight) -> CardSet:
    """Pass the shorter of clubs and diamonds, if the rest of the pass can hold it all."""
    room, shortest = PASS_SIZE - count(sight.passed[sight.turn]), 0
    for suit in (CLUBS, DIAMONDS):
        held = sight.legal & suit_cards(suit)
        if 0 < count(held) <= room and not held & prizes(sight):
            room, shortest = count(held), held
    return top(shortest)


@kernel
def keep_small_spades(sight: Sight) -> CardSet:
    """Pass the most dangerous card outside spades: those left are guards, or well guarded."""
    choices = avoiding(avoiding(sight.legal, SMALL_SPADES), QUEEN | HIGH_SPADES)
    return most_dangerous(sight, avoiding(choices, prizes(sight)))
