"""How the rule-based agents shoot the moon, and how they stop one.

Each rule gives the card that it calls for, as a set, or the empty set if it does not apply.
"""

from kafa.agents.heuristic.counting import (
    ALL_SPADES,
    QUEENS_AND_ABOVE,
    all_should_follow,
    avoiding,
    bottom,
    cards_behind,
    follows_suit,
    is_clean_trick,
    is_last,
    others_have_scored,
    own_hand,
    prizes,
    top,
    unbeatable,
)
from kafa.envs.cards import CLUBS, DIAMONDS, NUM_SEATS, NUM_SUITS, SPADES, CardSet, Seat, Suit
from kafa.envs.engine.bitboards import (
    ALL_HEARTS,
    PENALTY_CARDS,
    QUEEN,
    above,
    count,
    highest,
    suit_cards,
    suit_of,
)
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.table import MOON_NONE, NO_SEAT, PASSING, InfoState, seat_after, unseen_cards

STRONG_HEARTS = 7
"""Length, with Q♥, K♥ and A♥ counted twice, at which the small hearts are worth keeping."""
THREATENING_CARDS = 4
"""A seat that has this many penalty cards, and all that have fallen, threatens the moon."""


# Shooting the moon. `shooter` always tries, and `heuristic` does with the right hand.


@kernel
def moon_choice(info: InfoState) -> CardSet:
    if info.phase == PASSING:
        return pass_losing_hearts(info) or shed_a_loser(info)
    if not info.trick:
        return lose_a_trick_early(info) or cash_a_winner(info) or force_out_a_stopper(info)
    if follows_suit(info):
        return duck_a_clean_trick(info) or win_the_trick(info) or keep_the_queen(info)
    return shed_a_loser(info)


@kernel
def losers(info: InfoState) -> CardSet:
    """The cards of our hand that would still be beaten after its top cards are played."""
    hand, out, found = own_hand(info), unseen_cards(info), 0
    for suit in range(NUM_SUITS):
        held, rivals = hand & suit_cards(suit), out & suit_cards(suit)
        winners = held & above(highest(rivals)) if rivals else held
        # The longest of three other hands has about half of the cards out.
        if 2 * count(winners) < count(rivals):
            found |= held & ~winners
    return found


@kernel
def is_safe_to_lose(info: InfoState, suit: Suit) -> bool:
    """Whether a trick in this suit is likely to end without a penalty card."""
    if info.trick & PENALTY_CARDS or suit_cards(suit) == ALL_HEARTS:
        return False
    if is_last(info) or is_clean_trick(info):
        return True
    return all_should_follow(info, suit) and not unseen_cards(info) & suit_cards(suit) & QUEEN


@kernel
def pass_losing_hearts(info: InfoState) -> CardSet:
    """A heart that loses a trick ends the moon. Length makes small hearts into winners."""
    hearts = own_hand(info) & ALL_HEARTS
    is_strong = count(hearts) + count(hearts & QUEENS_AND_ABOVE) >= STRONG_HEARTS
    return 0 if is_strong else bottom(hearts & ~QUEENS_AND_ABOVE)


@kernel
def shed_a_loser(info: InfoState) -> CardSet:
    """Give up the lowest loser, and never a penalty card while another will do."""
    harmless = avoiding(avoiding(info.legal, QUEEN), ALL_HEARTS)
    return bottom(harmless & losers(info) or harmless)


@kernel
def lose_a_trick_early(info: InfoState) -> CardSet:
    """Lead a loser while every seat still follows, so that no heart can fall on it."""
    choices = 0
    for suit in (CLUBS, DIAMONDS, SPADES):
        if is_safe_to_lose(info, suit):
            choices |= suit_cards(suit)
    return bottom(choices & info.legal & losers(info) & ~QUEEN)


@kernel
def cash_a_winner(info: InfoState) -> CardSet:
    """Draw the hearts first: a seat that has none cannot spoil a trick that we lose."""
    winners = unbeatable(info.legal, unseen_cards(info))
    return top(winners & ALL_HEARTS or winners & ~losers(info) & ALL_SPADES or winners)


@kernel
def force_out_a_stopper(info: InfoState) -> CardSet:
    """With no sure winner, lead high: seats that duck by habit may let it hold."""
    return top(avoiding(info.legal, PENALTY_CARDS))


@kernel
def duck_a_clean_trick(info: InfoState) -> CardSet:
    """Spend a loser on a trick without points, and keep the winners for those with them."""
    if not is_safe_to_lose(info, suit_of(info.winning_card)):
        return 0
    spare = info.legal & losers(info) & ~QUEEN
    return bottom(spare & above(info.winning_card) if is_last(info) else 0) or bottom(spare)


@kernel
def win_the_trick(info: InfoState) -> CardSet:
    """Win as cheaply as is certain, or else play the highest card."""
    higher = info.legal & above(info.winning_card)
    certain = unbeatable(higher, cards_behind(info) & suit_cards(suit_of(info.winning_card)))
    return certain & QUEEN or bottom(certain) or top(avoiding(higher, QUEEN))


@kernel
def keep_the_queen(info: InfoState) -> CardSet:
    return bottom(avoiding(info.legal, QUEEN))


# Stopping another seat's moon.


@kernel
def moon_threat(info: InfoState) -> Seat:
    """The other seat that has all the points so far and threatens the rest, or `NO_SEAT`."""
    if info.rules.moon == MOON_NONE:
        return NO_SEAT
    for steps in range(1, NUM_SEATS):
        seat = seat_after(info.turn, steps)
        if count(info.taken[seat] & PENALTY_CARDS) >= THREATENING_CARDS:
            return NO_SEAT if others_have_scored(info, seat) else seat
    return NO_SEAT


@kernel
def lead_a_heart_to_stop_the_moon(info: InfoState) -> CardSet:
    if moon_threat(info) == NO_SEAT:
        return 0
    return bottom(unbeatable(info.legal & ALL_HEARTS, unseen_cards(info)))


@kernel
def take_a_heart_to_stop_the_moon(info: InfoState) -> CardSet:
    """Win a trick with a heart in it, unless another seat is already taking it from the threat."""
    threat = moon_threat(info)
    if threat == NO_SEAT or not info.trick & ALL_HEARTS:
        return 0
    if info.played[threat] & info.trick and info.winning_seat != threat:
        return 0
    return top(info.legal & above(info.winning_card) & ~QUEEN)


@kernel
def discard_against_the_moon(info: InfoState) -> CardSet:
    """Give a heart to any other seat, and keep the high cards that can win a trick later."""
    threat = moon_threat(info)
    if threat == NO_SEAT:
        return 0
    if info.played[threat] & info.trick and info.winning_seat != threat:
        return info.legal & QUEEN or top(info.legal & ALL_HEARTS)
    return info.legal & QUEEN or bottom(avoiding(info.legal, ALL_HEARTS | prizes(info)))
