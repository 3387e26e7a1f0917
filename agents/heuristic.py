"""`heuristic`, the game's usual advice as named rules, and `shooter`, which ignores it.

Each rule gives the card that it calls for, as a set, or the empty set if it does not apply.
The first rule that applies decides. Both agents are yardsticks: their play does not change.
"""

import numpy as np

from kafa.agents.base import BuiltInAgent
from kafa.agents.counting import (
    HIGH_SPADES,
    QUEENS_AND_ABOVE,
    SMALL_SPADES,
    all_should_follow,
    avoiding,
    bottom,
    cards_behind,
    cards_out,
    follows_suit,
    is_clean_trick,
    is_last,
    others_have_scored,
    own_hand,
    prizes,
    queen_is_out,
    top,
    unbeatable,
)
from kafa.agents.danger import most_dangerous, safest_lead
from kafa.agents.moon import moon_choice
from kafa.agents.passing import pass_choice
from kafa.envs.cards import ACE_OF_SPADES, CLUBS, DIAMONDS, NUM_SEATS, NUM_SUITS, CardSet, Seat
from kafa.envs.cardsets import (
    ALL_HEARTS,
    PENALTY_CARDS,
    QUEEN,
    above,
    below,
    count,
    holds,
    lowest,
    suit_cards,
    suit_of,
)
from kafa.envs.kernels import kernel
from kafa.envs.randomness import Keys
from kafa.envs.scoring import points_in
from kafa.envs.table import (
    MOON_NONE,
    NO_SEAT,
    PASSING,
    Cards,
    Sight,
    Tables,
    seat_after,
)

LONG_HEARTS = 5
SHORT_SUIT = 3
THREATENING_CARDS = 4
"""A seat that has this many penalty cards, and all that have fallen, threatens the moon."""


class HeuristicAgent(BuiltInAgent):
    """Follows the advice that players are given. It does not search, and uses no chance."""

    def act_batch(self, sights: Tables, draws: Keys) -> Cards:
        return _choose_cards(sights, False)


class ShooterAgent(BuiltInAgent):
    """Goes for every penalty card with any hand. Once stopped, it plays as `heuristic` does."""

    def act_batch(self, sights: Tables, draws: Keys) -> Cards:
        return _choose_cards(sights, True)


@kernel
def _choose_cards(sights: Tables, always_shoots: bool) -> Cards:
    cards = np.empty(len(sights), np.int64)
    for row in range(len(sights)):
        sight = sights[row]
        if count(sight.legal) == 1:
            choice = sight.legal
        elif (always_shoots or has_moon_hand(sight)) and not others_have_scored(sight, sight.turn):
            choice = moon_choice(sight)
        else:
            choice = careful_choice(sight)
        cards[row] = lowest(choice)
    return cards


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


# Stopping the moon


@kernel
def moon_threat(sight: Sight) -> Seat:
    """The other seat that has all the points so far and threatens the rest, or `NO_SEAT`."""
    if sight.rules.moon == MOON_NONE:
        return NO_SEAT
    for steps in range(1, NUM_SEATS):
        seat = seat_after(sight.turn, steps)
        if count(sight.taken[seat] & PENALTY_CARDS) >= THREATENING_CARDS:
            return NO_SEAT if others_have_scored(sight, seat) else seat
    return NO_SEAT


@kernel
def lead_a_heart_to_stop_the_moon(sight: Sight) -> CardSet:
    if moon_threat(sight) == NO_SEAT:
        return 0
    return bottom(unbeatable(sight.legal & ALL_HEARTS, cards_out(sight)))


@kernel
def take_a_heart_to_stop_the_moon(sight: Sight) -> CardSet:
    """Win a trick with a heart in it, unless another seat is already taking it from the threat."""
    threat = moon_threat(sight)
    if threat == NO_SEAT or not sight.trick & ALL_HEARTS:
        return 0
    if sight.played[threat] & sight.trick and sight.winning_seat != threat:
        return 0
    return top(sight.legal & above(sight.winning_card) & ~QUEEN)


@kernel
def discard_against_the_moon(sight: Sight) -> CardSet:
    """Give a heart to any other seat, and keep the high cards that can win a trick later."""
    threat = moon_threat(sight)
    if threat == NO_SEAT:
        return 0
    if sight.played[threat] & sight.trick and sight.winning_seat != threat:
        return sight.legal & QUEEN or top(sight.legal & ALL_HEARTS)
    return sight.legal & QUEEN or bottom(avoiding(sight.legal, ALL_HEARTS | prizes(sight)))


# Leading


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


# Following suit


@kernel
def drop_the_queen(sight: Sight) -> CardSet:
    """Under A♠ or K♠."""
    return sight.legal & QUEEN & below(sight.winning_card)


@kernel
def take_the_jack(sight: Sight) -> CardSet:
    """Under a jack bonus, win a trick that J♦ makes worth having."""
    higher = sight.legal & above(sight.winning_card)
    own_jack = unbeatable(higher & prizes(sight), cards_behind(sight))
    if not (sight.trick & prizes(sight) or own_jack):
        return 0
    is_worth_it = points_in(sight.rules, sight.trick | own_jack) < 0
    return (own_jack or top(higher)) if is_worth_it else 0


@kernel
def duck_as_high_as_possible(sight: Sight) -> CardSet:
    """The highest card that still loses."""
    return top(avoiding(sight.legal, prizes(sight)) & below(sight.winning_card))


@kernel
def win_without_the_queen(sight: Sight) -> CardSet:
    """Spend a high card on a trick that looks cheap or is ours anyway; otherwise play low."""
    cards = avoiding(avoiding(sight.legal, QUEEN), prizes(sight))
    suit, behind = suit_of(sight.winning_card), cards_behind(sight)
    if behind & QUEEN:
        cards = avoiding(cards, queen_catchers(sight))
    if is_last(sight) or is_clean_trick(sight) or unbeatable(cards, behind) == cards:
        return top(cards)
    is_cheap = points_in(sight.rules, sight.trick) <= 0 and all_should_follow(sight, suit)
    return top(cards) if is_cheap else bottom(cards)


# Discarding


@kernel
def discard_the_queen(sight: Sight) -> CardSet:
    return sight.legal & QUEEN if sight.rules.queen_points > 0 else 0


@kernel
def discard_high_spades(sight: Sight) -> CardSet:
    """A♠ and K♠, while Q♠ is out."""
    return top(sight.legal & HIGH_SPADES) if queen_is_out(sight) else 0
