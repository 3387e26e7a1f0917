"""The heuristic's leads."""

from kafa.agents.heuristic.counting import (
    HIGH_SPADES,
    SMALL_SPADES,
    all_should_follow,
    avoiding,
    cards_out,
    own_hand,
    prizes,
    queen_is_out,
    top,
    unbeatable,
)
from kafa.envs.cards import CLUBS, DIAMONDS, NUM_SUITS, CardSet
from kafa.envs.engine.cardsets import QUEEN, count, suit_cards
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import Sight

SHORT_SUIT = 3


@kernel
def cash_the_jack(sight: Sight) -> CardSet:
    """Under a jack bonus, lead J♦ once nothing can beat it."""
    return unbeatable(sight.legal & prizes(sight), cards_out(sight))


@kernel
def lead_a_queen_that_must_lose(sight: Sight) -> CardSet:
    """Lead Q♠ when the count shows that only A♠ or K♠ can follow her."""
    out = cards_out(sight)
    return sight.legal & QUEEN if out & HIGH_SPADES and not out & SMALL_SPADES else 0


@kernel
def smoke_out_the_queen(sight: Sight) -> CardSet:
    """With only small spades, lead them until Q♠ falls: she cannot land on one."""
    if queen_is_out(sight) and not own_hand(sight) & HIGH_SPADES:
        return top(sight.legal & SMALL_SPADES)
    return 0


@kernel
def make_a_void_for_the_queen(sight: Sight) -> CardSet:
    """Holding Q♠, lead out a short suit from the top while all follow, to discard her on it."""
    if not own_hand(sight) & QUEEN:
        return 0
    length, shortest = SHORT_SUIT + 1, 0
    for suit in (CLUBS, DIAMONDS):
        held = sight.legal & suit_cards(suit)
        if 0 < count(held) < length and all_should_follow(sight, suit):
            length, shortest = count(held), held
    return top(shortest & ~prizes(sight))


@kernel
def sensible_leads(sight: Sight) -> CardSet:
    """The legal leads, less each kind of bad lead that can be done without, worst kind first."""
    leads = avoiding(sight.legal, queen_catchers(sight))
    leads = avoiding(leads, suits_nobody_else_holds(sight))
    leads = avoiding(leads, prizes(sight))
    return avoiding(leads, spade_guards(sight))


@kernel
def queen_catchers(sight: Sight) -> CardSet:
    """Q♠ herself, and A♠ and K♠ while she is out."""
    return QUEEN | HIGH_SPADES if queen_is_out(sight) else QUEEN


@kernel
def suits_nobody_else_holds(sight: Sight) -> CardSet:
    """A lead from one of these wins for certain, and collects three discards."""
    out, cards = cards_out(sight), 0
    for suit in range(NUM_SUITS):
        if not out & suit_cards(suit):
            cards |= suit_cards(suit)
    return cards


@kernel
def spade_guards(sight: Sight) -> CardSet:
    """Small spades, while we hold a card that needs them."""
    return SMALL_SPADES if own_hand(sight) & queen_catchers(sight) else 0
