"""`heuristic`, the game's usual advice as named rules, and `shooter`, which ignores it.

Each rule gives the card that it calls for, as a set, or the empty set if it does not apply.
The first rule that applies decides. Both agents are yardsticks: their play does not change.
"""

import numpy as np

from kafa.agents.base import BuiltInAgent, checks_input
from kafa.agents.heuristic.counting import (
    HIGH_SPADES,
    JACKS_AND_ABOVE,
    QUEENS_AND_ABOVE,
    SMALL_SPADES,
    all_should_follow,
    avoiding,
    bottom,
    cards_behind,
    follows_suit,
    is_clean_trick,
    is_last,
    most_dangerous,
    others_have_scored,
    own_hand,
    prizes,
    queen_is_out,
    safest_lead,
    top,
    unbeatable,
)
from kafa.agents.heuristic.moon import (
    discard_against_the_moon,
    lead_a_heart_to_stop_the_moon,
    moon_choice,
    take_a_heart_to_stop_the_moon,
)
from kafa.envs.cards import ACE_OF_SPADES, CLUBS, DIAMONDS, NUM_SUITS, PASS_SIZE, Card, CardSet
from kafa.envs.engine.bitboards import (
    ALL_HEARTS,
    QUEEN,
    above,
    below,
    count,
    holds,
    lowest,
    suit_cards,
    suit_of,
)
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Keys
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import MOON_NONE, PASSING, Cards, InfoState, InfoStates, unseen_cards
from kafa.envs.opponents import BatchKernel

LONG_HEARTS = 5
ENOUGH_GUARDS = 3
SHORT_SUIT = 3


class HeuristicAgent(BuiltInAgent):
    """Follows the advice that players are given. It does not search, and uses no chance."""

    @checks_input
    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        return _choose_cards(info_states, keys, False)

    def batch_kernel(self) -> BatchKernel:
        return _choose_cards, (False,)


class ShooterAgent(BuiltInAgent):
    """Goes for every penalty card with any hand. Once stopped, it plays as `heuristic` does."""

    @checks_input
    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        return _choose_cards(info_states, keys, True)

    def batch_kernel(self) -> BatchKernel:
        return _choose_cards, (True,)


@kernel
def _choose_cards(info_states: InfoStates, keys: Keys, always_shoots: bool) -> Cards:
    cards = np.empty(len(info_states), np.int64)
    for row in range(len(info_states)):
        cards[row] = heuristic_card(info_states[row], always_shoots)
    return cards


@kernel
def heuristic_card(info: InfoState, always_shoots: bool) -> Card:
    if count(info.legal) == 1:
        return lowest(info.legal)
    if (always_shoots or has_moon_hand(info)) and not others_have_scored(info, info.turn):
        return lowest(moon_choice(info))
    return lowest(careful_choice(info))


@kernel
def has_moon_hand(info: InfoState) -> bool:
    """Long, high hearts and control of spades, in the 13 cards that this phase began with."""
    gone = info.passed if info.phase == PASSING else info.played
    hand = own_hand(info) | gone[info.turn]
    hearts = hand & ALL_HEARTS
    return (
        info.rules.moon != MOON_NONE
        and count(hearts) >= LONG_HEARTS
        and hearts & QUEENS_AND_ABOVE == ALL_HEARTS & QUEENS_AND_ABOVE
        and holds(hand, ACE_OF_SPADES)
    )


@kernel
def careful_choice(info: InfoState) -> CardSet:
    if info.phase == PASSING:
        return pass_choice(info)
    if not info.trick:
        return (
            lead_a_heart_to_stop_the_moon(info)
            or cash_the_jack(info)
            or lead_a_queen_that_must_lose(info)
            or smoke_out_the_queen(info)
            or make_a_void_for_the_queen(info)
            or safest_lead(info, sensible_leads(info))
        )
    if follows_suit(info):
        return (
            take_a_heart_to_stop_the_moon(info)
            or drop_the_queen(info)
            or take_the_jack(info)
            or duck_as_high_as_possible(info)
            or win_without_the_queen(info)
        )
    return (
        discard_against_the_moon(info)
        or discard_the_queen(info)
        or discard_high_spades(info)
        or most_dangerous(info, avoiding(info.legal, prizes(info)))
    )


# Passing. It chooses one card at a time, so the rules apply afresh to each.


@kernel
def pass_choice(info: InfoState) -> CardSet:
    return (
        pass_an_unguarded_queen(info)
        or pass_unguarded_high_spades(info)
        or pass_costly_hearts(info)
        or empty_a_suit(info)
        or keep_small_spades(info)
    )


@kernel
def lacks_spade_guards(info: InfoState, needed: int) -> bool:
    return info.rules.queen_points > 0 and count(own_hand(info) & SMALL_SPADES) < needed


@kernel
def pass_an_unguarded_queen(info: InfoState) -> CardSet:
    """Pass Q♠ when two or fewer small spades guard her."""
    return info.legal & QUEEN if lacks_spade_guards(info, ENOUGH_GUARDS) else 0


@kernel
def pass_unguarded_high_spades(info: InfoState) -> CardSet:
    """Pass A♠ and K♠ when poorly guarded. They need one guard more if Q♠ is elsewhere."""
    needed = ENOUGH_GUARDS if own_hand(info) & QUEEN else ENOUGH_GUARDS + 1
    return top(info.legal & HIGH_SPADES) if lacks_spade_guards(info, needed) else 0


@kernel
def pass_costly_hearts(info: InfoState) -> CardSet:
    """Where a heart costs its rank, pass J♥ and above unless lower hearts guard them."""
    hearts = info.legal & ALL_HEARTS
    is_exposed = info.rules.hearts_cost_rank and count(hearts & ~JACKS_AND_ABOVE) < ENOUGH_GUARDS
    return top(hearts & JACKS_AND_ABOVE) if is_exposed else 0


@kernel
def empty_a_suit(info: InfoState) -> CardSet:
    """Pass the shorter of clubs and diamonds, if the rest of the pass can hold it all."""
    room, shortest = PASS_SIZE - count(info.passed[info.turn]), 0
    for suit in (CLUBS, DIAMONDS):
        held = info.legal & suit_cards(suit)
        if 0 < count(held) <= room and not held & prizes(info):
            room, shortest = count(held), held
    return top(shortest)


@kernel
def keep_small_spades(info: InfoState) -> CardSet:
    """Pass the most dangerous card outside spades: those left are guards, or well guarded."""
    choices = avoiding(avoiding(info.legal, SMALL_SPADES), QUEEN | HIGH_SPADES)
    return most_dangerous(info, avoiding(choices, prizes(info)))


# Leading.


@kernel
def cash_the_jack(info: InfoState) -> CardSet:
    """Under a jack bonus, lead J♦ once nothing can beat it."""
    return unbeatable(info.legal & prizes(info), unseen_cards(info))


@kernel
def lead_a_queen_that_must_lose(info: InfoState) -> CardSet:
    """Lead Q♠ when the count shows that only A♠ or K♠ can follow her."""
    out = unseen_cards(info)
    return info.legal & QUEEN if out & HIGH_SPADES and not out & SMALL_SPADES else 0


@kernel
def smoke_out_the_queen(info: InfoState) -> CardSet:
    """With only small spades, lead them until Q♠ falls: she cannot land on one."""
    if queen_is_out(info) and not own_hand(info) & HIGH_SPADES:
        return top(info.legal & SMALL_SPADES)
    return 0


@kernel
def make_a_void_for_the_queen(info: InfoState) -> CardSet:
    """Holding Q♠, lead out a short suit from the top while all follow, to discard her on it."""
    if not own_hand(info) & QUEEN:
        return 0
    length, shortest = SHORT_SUIT + 1, 0
    for suit in (CLUBS, DIAMONDS):
        held = info.legal & suit_cards(suit)
        if 0 < count(held) < length and all_should_follow(info, suit):
            length, shortest = count(held), held
    return top(shortest & ~prizes(info))


@kernel
def sensible_leads(info: InfoState) -> CardSet:
    """The legal leads, less each kind of bad lead that can be done without, worst kind first."""
    leads = avoiding(info.legal, queen_catchers(info))
    leads = avoiding(leads, suits_nobody_else_holds(info))
    leads = avoiding(leads, prizes(info))
    return avoiding(leads, spade_guards(info))


@kernel
def queen_catchers(info: InfoState) -> CardSet:
    """Q♠ herself, and A♠ and K♠ while she is out."""
    return QUEEN | HIGH_SPADES if queen_is_out(info) else QUEEN


@kernel
def suits_nobody_else_holds(info: InfoState) -> CardSet:
    """A lead from one of these wins for certain, and collects three discards."""
    out, cards = unseen_cards(info), 0
    for suit in range(NUM_SUITS):
        if not out & suit_cards(suit):
            cards |= suit_cards(suit)
    return cards


@kernel
def spade_guards(info: InfoState) -> CardSet:
    """Small spades, while we hold a card that needs them."""
    return SMALL_SPADES if own_hand(info) & queen_catchers(info) else 0


# Following suit.


@kernel
def drop_the_queen(info: InfoState) -> CardSet:
    """Under A♠ or K♠."""
    return info.legal & QUEEN & below(info.winning_card)


@kernel
def take_the_jack(info: InfoState) -> CardSet:
    """Under a jack bonus, win a trick that J♦ makes worth having."""
    higher = info.legal & above(info.winning_card)
    own_jack = unbeatable(higher & prizes(info), cards_behind(info))
    if not (info.trick & prizes(info) or own_jack):
        return 0
    is_worth_it = points_in(info.rules, info.trick | own_jack) < 0
    return (own_jack or top(higher)) if is_worth_it else 0


@kernel
def duck_as_high_as_possible(info: InfoState) -> CardSet:
    """The highest card that still loses."""
    return top(avoiding(info.legal, prizes(info)) & below(info.winning_card))


@kernel
def win_without_the_queen(info: InfoState) -> CardSet:
    """Spend a high card on a trick that looks cheap or is ours anyway; otherwise play low."""
    cards = avoiding(avoiding(info.legal, QUEEN), prizes(info))
    suit, behind = suit_of(info.winning_card), cards_behind(info)
    if behind & QUEEN:
        cards = avoiding(cards, queen_catchers(info))
    if is_last(info) or is_clean_trick(info) or unbeatable(cards, behind) == cards:
        return top(cards)
    is_cheap = points_in(info.rules, info.trick) <= 0 and all_should_follow(info, suit)
    return top(cards) if is_cheap else bottom(cards)


# Discarding.


@kernel
def discard_the_queen(info: InfoState) -> CardSet:
    return info.legal & QUEEN if info.rules.queen_points > 0 else 0


@kernel
def discard_high_spades(info: InfoState) -> CardSet:
    """A♠ and K♠, while Q♠ is out."""
    return top(info.legal & HIGH_SPADES) if queen_is_out(info) else 0
