"""Card counting: what a seat can work out from its `Sight`, for the rule-based agents."""

from kafa.envs.cards import (
    NUM_CARDS,
    NUM_SEATS,
    SPADES,
    CardSet,
    Seat,
    Suit,
    parse_card,
    to_card_set,
)
from kafa.envs.engine.cardsets import (
    ALL_CARDS,
    ALL_CLUBS,
    JACK,
    PENALTY_CARDS,
    QUEEN,
    above,
    count,
    highest,
    lowest,
    only,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import Sight, cards_in_trick, seat_after

ALL_SPADES = ALL_CLUBS << SPADES
SMALL_SPADES = ALL_SPADES & (QUEEN - 1)
HIGH_SPADES = ALL_SPADES & ~(SMALL_SPADES | QUEEN)
"""A♠ and K♠, the two cards that catch the queen."""
JACKS_AND_ABOVE = to_card_set(range(parse_card("JC"), NUM_CARDS))
QUEENS_AND_ABOVE = to_card_set(range(parse_card("QC"), NUM_CARDS))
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
def own_hand(sight: Sight) -> CardSet:
    hand: CardSet = sight.hands[sight.turn]
    return hand


@kernel
def cards_out(sight: Sight) -> CardSet:
    """The cards that the other three seats still hold."""
    seen = own_hand(sight)
    for seat in range(NUM_SEATS):
        seen |= sight.played[seat]
    return ALL_CARDS & ~seen


@kernel
def may_hold(sight: Sight, seat: Seat) -> CardSet:
    """What another seat can hold, given its voids and where our passed cards went."""
    cards: CardSet = cards_out(sight) & ~sight.voids[seat]
    if seat != seat_after(sight.turn, sight.direction):
        cards &= ~sight.passed[sight.turn]
    return cards


@kernel
def cards_behind(sight: Sight) -> CardSet:
    """What the seats that play to this trick after us can hold."""
    cards = 0
    for steps in range(1, NUM_SEATS - cards_in_trick(sight)):
        cards |= may_hold(sight, seat_after(sight.turn, steps))
    return cards


@kernel
def is_void_behind(sight: Sight, suit: Suit) -> bool:
    """Whether a seat that plays after us is known to be free to discard on this suit."""
    for steps in range(1, NUM_SEATS - cards_in_trick(sight)):
        if not may_hold(sight, seat_after(sight.turn, steps)) & suit_cards(suit):
            return True
    return False


@kernel
def all_should_follow(sight: Sight, suit: Suit) -> bool:
    """Whether the seats after us are likely to follow this suit, so that nothing is discarded."""
    shared = (cards_out(sight) | sight.trick) & suit_cards(suit)
    return count(shared) >= WIDELY_HELD and not is_void_behind(sight, suit)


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
def follows_suit(sight: Sight) -> bool:
    """Whether a trick is under way and we hold its suit."""
    return sight.trick != 0 and sight.legal & suit_cards(suit_of(sight.winning_card)) != 0


@kernel
def is_last(sight: Sight) -> bool:
    return cards_in_trick(sight) == NUM_SEATS - 1


@kernel
def is_clean_trick(sight: Sight) -> bool:
    """Whether the rules keep hearts and the queen off this trick."""
    return sight.rules.clean_first_trick and sight.num_played < NUM_SEATS


@kernel
def queen_is_out(sight: Sight) -> bool:
    """Whether another seat holds a Q♠ that costs something."""
    return sight.rules.queen_points > 0 and cards_out(sight) & QUEEN != 0


@kernel
def prizes(sight: Sight) -> CardSet:
    """The cards that pay their taker: J♦ under a jack bonus."""
    return JACK if sight.rules.jack_points < 0 else 0


@kernel
def others_have_scored(sight: Sight, seat: Seat) -> bool:
    """Whether a seat other than this one has taken a penalty card."""
    for steps in range(1, NUM_SEATS):
        if sight.taken[seat_after(seat, steps)] & PENALTY_CARDS:
            return True
    return False
