"""How to go for the moon. `shooter` always tries, and `heuristic` does with the right hand.

Each rule gives the card that it calls for, as a set, or the empty set if it does not apply.
"""

from kafa.agents.heuristic.counting import (
    ALL_SPADES,
    QUEENS_AND_ABOVE,
    all_should_follow,
    avoiding,
    bottom,
    cards_behind,
    cards_out,
    follows_suit,
    is_clean_trick,
    is_last,
    own_hand,
    top,
    unbeatable,
)
from kafa.envs.cards import CLUBS, DIAMONDS, NUM_SUITS, SPADES, CardSet, Suit
from kafa.envs.engine.cardsets import (
    ALL_HEARTS,
    PENALTY_CARDS,
    QUEEN,
    above,
    count,
    highest,
    suit_cards,
    suit_of,
)
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import PASSING, Sight

STRONG_HEARTS = 7
"""Length, with Q♥, K♥ and A♥ counted twice, at which the small hearts are worth keeping."""


@kernel
def moon_choice(sight: Sight) -> CardSet:
    if sight.phase == PASSING:
        return pass_losing_hearts(sight) or shed_a_loser(sight)
    if not sight.trick:
        return lose_a_trick_early(sight) or cash_a_winner(sight) or force_out_a_stopper(sight)
    if follows_suit(sight):
        return duck_a_clean_trick(sight) or win_the_trick(sight) or keep_the_queen(sight)
    return shed_a_loser(sight)


@kernel
def losers(sight: Sight) -> CardSet:
    """The cards of our hand that would still be beaten after its top cards are played."""
    hand, out, found = own_hand(sight), cards_out(sight), 0
    for suit in range(NUM_SUITS):
        held, rivals = hand & suit_cards(suit), out & suit_cards(suit)
        winners = held & above(highest(rivals)) if rivals else held
        # The longest of three other hands has about half of the cards out.
        if 2 * count(winners) < count(rivals):
            found |= held & ~winners
    return found


@kernel
def is_safe_to_lose(sight: Sight, suit: Suit) -> bool:
    """Whether a trick in this suit is likely to end without a penalty card."""
    if sight.trick & PENALTY_CARDS or suit_cards(suit) == ALL_HEARTS:
        return False
    if is_last(sight) or is_clean_trick(sight):
        return True
    return all_should_follow(sight, suit) and not cards_out(sight) & suit_cards(suit) & QUEEN


@kernel
def pass_losing_hearts(sight: Sight) -> CardSet:
    """A heart that loses a trick ends the moon. Length makes small hearts into winners."""
    hearts = own_hand(sight) & ALL_HEARTS
    is_strong = count(hearts) + count(hearts & QUEENS_AND_ABOVE) >= STRONG_HEARTS
    return 0 if is_strong else bottom(hearts & ~QUEENS_AND_ABOVE)


@kernel
def shed_a_loser(sight: Sight) -> CardSet:
    """Give up the lowest loser, and never a penalty card while another will do."""
    harmless = avoiding(avoiding(sight.legal, QUEEN), ALL_HEARTS)
    return bottom(harmless & losers(sight) or harmless)


@kernel
def lose_a_trick_early(sight: Sight) -> CardSet:
    """Lead a loser while every seat still follows, so that no heart can fall on it."""
    choices = 0
    for suit in (CLUBS, DIAMONDS, SPADES):
        if is_safe_to_lose(sight, suit):
            choices |= suit_cards(suit)
    return bottom(choices & sight.legal & losers(sight) & ~QUEEN)


@kernel
def cash_a_winner(sight: Sight) -> CardSet:
    """Draw the hearts first: a seat that has none cannot spoil a trick that we lose."""
    winners = unbeatable(sight.legal, cards_out(sight))
    return top(winners & ALL_HEARTS or winners & ~losers(sight) & ALL_SPADES or winners)


@kernel
def force_out_a_stopper(sight: Sight) -> CardSet:
    """With no sure winner, lead high: seats that duck by habit may let it hold."""
    return top(avoiding(sight.legal, PENALTY_CARDS))


@kernel
def duck_a_clean_trick(sight: Sight) -> CardSet:
    """Spend a loser on a trick without points, and keep the winners for those with them."""
    if not is_safe_to_lose(sight, suit_of(sight.winning_card)):
        return 0
    spare = sight.legal & losers(sight) & ~QUEEN
    return bottom(spare & above(sight.winning_card) if is_last(sight) else 0) or bottom(spare)


@kernel
def win_the_trick(sight: Sight) -> CardSet:
    """Win as cheaply as is certain, or else play the highest card."""
    higher = sight.legal & above(sight.winning_card)
    certain = unbeatable(higher, cards_behind(sight) & suit_cards(suit_of(sight.winning_card)))
    return certain & QUEEN or bottom(certain) or top(avoiding(higher, QUEEN))


@kernel
def keep_the_queen(sight: Sight) -> CardSet:
    return bottom(avoiding(sight.legal, QUEEN))
