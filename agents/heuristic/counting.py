"""Card counting: what a seat can work out from its `InfoState`, for the rule-based agents."""

import math

from kafa.envs.cards import (
    NUM_CARDS,
    NUM_SEATS,
    SPADES,
    Card,
    CardSet,
    Seat,
    Suit,
    parse_card,
    to_card_set,
)
from kafa.envs.engine.bitboards import (
    ALL_CLUBS,
    JACK,
    PENALTY_CARDS,
    QUEEN,
    above,
    below,
    count,
    highest,
    lowest,
    only,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import InfoState, cards_in_trick, may_hold, seat_after, unseen_cards

ALL_SPADES = ALL_CLUBS << SPADES
SMALL_SPADES = ALL_SPADES & (QUEEN - 1)
HIGH_SPADES = ALL_SPADES & ~(SMALL_SPADES | QUEEN)
"""A♠ and K♠, the two cards that catch the queen."""
JACKS_AND_ABOVE = to_card_set(range(parse_card("JC"), NUM_CARDS))
QUEENS_AND_ABOVE = to_card_set(range(parse_card("QC"), NUM_CARDS))
MIDDLE_HEART = 1 << parse_card("8H")
WIDELY_HELD = 7
"""Three seats that share this many cards of a suit usually have one each."""


@kernel
def top(cards: CardSet) -> CardSet:
    """Just the highest of these cards; nothing if there are none."""
    return only(highest(cards)) if cards else 0


@kernel
def bottom(cards: CardSet) -> CardSet:
    """Just the lowest of these cards; nothing if there are none."""
    return cards & ~without_lowest(cards)


@kernel
def avoiding(cards: CardSet, unwanted: CardSet) -> CardSet:
    """`cards` less the unwanted ones, unless that would leave nothing."""
    return cards & ~unwanted or cards


@kernel
def own_hand(info: InfoState) -> CardSet:
    hand: CardSet = info.hands[info.turn]
    return hand


@kernel
def cards_behind(info: InfoState) -> CardSet:
    """What the seats that play to this trick after us can hold."""
    cards = 0
    for steps in range(1, NUM_SEATS - cards_in_trick(info)):
        cards |= may_hold(info, seat_after(info.turn, steps))
    return cards


@kernel
def is_void_behind(info: InfoState, suit: Suit) -> bool:
    """Whether a seat that plays after us is known to be free to discard on this suit."""
    for steps in range(1, NUM_SEATS - cards_in_trick(info)):
        if not may_hold(info, seat_after(info.turn, steps)) & suit_cards(suit):
            return True
    return False


@kernel
def all_should_follow(info: InfoState, suit: Suit) -> bool:
    """Whether the seats after us are likely to follow this suit, so that nothing is discarded."""
    shared = (unseen_cards(info) | info.trick) & suit_cards(suit)
    return count(shared) >= WIDELY_HELD and not is_void_behind(info, suit)


@kernel
def unbeatable(cards: CardSet, rivals: CardSet) -> CardSet:
    """Those of `cards` that are higher than all the `rivals` of their suit."""
    winners = 0
    while cards:
        card = lowest(cards)
        if not rivals & above(card):
            winners |= only(card)
        cards = without_lowest(cards)
    return winners


@kernel
def follows_suit(info: InfoState) -> bool:
    """Whether a trick is under way and we hold its suit."""
    return info.trick != 0 and info.legal & suit_cards(suit_of(info.winning_card)) != 0


@kernel
def is_last(info: InfoState) -> bool:
    return cards_in_trick(info) == NUM_SEATS - 1


@kernel
def is_clean_trick(info: InfoState) -> bool:
    """Whether the rules keep hearts and the queen off this trick."""
    return info.rules.clean_first_trick and info.num_played < NUM_SEATS


@kernel
def queen_is_out(info: InfoState) -> bool:
    """Whether another seat holds a Q♠ that costs something."""
    return info.rules.queen_points > 0 and unseen_cards(info) & QUEEN != 0


@kernel
def prizes(info: InfoState) -> CardSet:
    """The cards that pay their taker: J♦ under a jack bonus."""
    return JACK if info.rules.jack_points < 0 else 0


@kernel
def others_have_scored(info: InfoState, seat: Seat) -> bool:
    """Whether a seat other than this one has taken a penalty card."""
    taken = 0
    for steps in range(1, NUM_SEATS):
        taken |= info.taken[seat_after(seat, steps)]
    return taken & PENALTY_CARDS != 0


# Weighing one card against another, by the rule set's points.


@kernel
def danger(info: InfoState, out: CardSet, card: Card) -> float:
    """How likely a card is to win a trick some day, weighed by what the card itself costs.

    Each lower card of its suit in our hand puts that day off by a round, which draws three
    of the cards out.
    """
    rivals = count(out & suit_cards(suit_of(card)))
    beaten = count(out & below(card))
    guards = count(own_hand(info) & below(card))
    chance = beaten / (rivals + 1 + 3 * guards)
    return chance * (1 + relative_cost(info, card))


@kernel
def relative_cost(info: InfoState, card: Card) -> float:
    """A card's points, as a share of what two middling hearts cost."""
    return points_in(info.rules, only(card)) / (2 * points_in(info.rules, MIDDLE_HEART))


@kernel
def most_dangerous(info: InfoState, cards: CardSet) -> CardSet:
    out, worst, worst_danger = unseen_cards(info), 0, -math.inf
    while cards:
        card = lowest(cards)
        level = danger(info, out, card)
        if level >= worst_danger:
            worst, worst_danger = only(card), level
        cards = without_lowest(cards)
    return worst


@kernel
def safest_lead(info: InfoState, cards: CardSet) -> CardSet:
    """The card with the smallest share of its suit's outstanding cards below it."""
    out, best, best_risk = unseen_cards(info), 0, math.inf
    while cards:
        card = lowest(cards)
        risk = (count(out & below(card)) + 0.5) / (count(out & above(card)) + 0.5)
        if risk < best_risk:
            best, best_risk = only(card), risk
        cards = without_lowest(cards)
    return best
