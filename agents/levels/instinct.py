"""The cards that a casual player would think of. A level's mistakes are all among them."""

from kafa.envs.cards import NUM_SEATS, NUM_SUITS, SPADES, CardSet
from kafa.envs.engine.cardsets import (
    ALL_CLUBS,
    ALL_HEARTS,
    JACK,
    PENALTY_CARDS,
    QUEEN,
    below,
    count,
    highest,
    lowest,
    only,
    suit_cards,
    suit_of,
)
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import PASSING, Sight, cards_in_trick

_ALL_SPADES = ALL_CLUBS << SPADES
_SMALL_SPADES = _ALL_SPADES & (QUEEN - 1)
_HIGH_SPADES = _ALL_SPADES & ~_SMALL_SPADES & ~QUEEN
_NINES_AND_UP = -1 << 7 * NUM_SUITS
_ENOUGH_GUARDS = 3


@kernel
def natural_cards(sight: Sight) -> CardSet:
    """Some of the legal cards, and at least one."""
    keepsake = JACK if sight.rules.jack_points < 0 else 0
    cards = _rather_not(sight.legal, keepsake)
    if sight.phase == PASSING:
        return _passes(sight, cards)
    if not sight.trick:
        return _leads(sight, _rather_not(_rather_not(sight.legal, QUEEN), keepsake))
    if cards & suit_cards(suit_of(sight.winning_card)):
        return _answers(sight, cards)
    return cards & QUEEN or _riddances(sight, cards)


@kernel
def _passes(sight: Sight, cards: CardSet) -> CardSet:
    """A poorly guarded queen goes first."""
    if cards & QUEEN and count(cards & _SMALL_SPADES) < _ENOUGH_GUARDS:
        return QUEEN
    return cards & QUEEN | _riddances(sight, cards)


@kernel
def _riddances(sight: Sight, cards: CardSet) -> CardSet:
    """To pass or discard: the top of a suit, a high card if there is one, and no small spade."""
    cards, tops = _keep_guards(sight, _rather_not(cards, _SMALL_SPADES)), 0
    for suit in range(NUM_SUITS):
        tops |= _top(cards & suit_cards(suit))
    return tops & _NINES_AND_UP or tops


@kernel
def _leads(sight: Sight, cards: CardSet) -> CardSet:
    """The bottom of a suit, unless that is a high heart or invites the queen."""
    cards = _keep_guards(sight, _rather_not(cards, _queen_catchers(sight)))
    leads = 0
    for suit in range(NUM_SUITS):
        leads |= _bottom(cards & suit_cards(suit))
    return _rather_not(leads, ALL_HEARTS & _NINES_AND_UP)


@kernel
def _answers(sight: Sight, cards: CardSet) -> CardSet:
    """The card that best avoids the trick, or a high one while the trick holds no points."""
    losers = cards & below(sight.winning_card)
    if losers & QUEEN:
        return QUEEN
    is_last = cards_in_trick(sight) == NUM_SEATS - 1
    cards = _rather_not(_rather_not(cards, QUEEN), 0 if is_last else _queen_catchers(sight))
    low = _top(losers) or (_top(cards) if is_last else _bottom(cards))
    return low if sight.trick & PENALTY_CARDS else low | _top(cards)


@kernel
def _queen_catchers(sight: Sight) -> CardSet:
    """The ace and king of spades, while a rival may still drop the queen on them."""
    seen = sight.hands[sight.turn]
    for seat in range(NUM_SEATS):
        seen |= sight.played[seat]
    return 0 if seen & QUEEN else _HIGH_SPADES


@kernel
def _keep_guards(sight: Sight, cards: CardSet) -> CardSet:
    return _rather_not(cards, _ALL_SPADES) if sight.hands[sight.turn] & QUEEN else cards


@kernel
def _rather_not(cards: CardSet, unwanted: CardSet) -> CardSet:
    return cards & ~unwanted or cards


@kernel
def _top(cards: CardSet) -> CardSet:
    return only(highest(cards)) if cards else 0


@kernel
def _bottom(cards: CardSet) -> CardSet:
    return only(lowest(cards)) if cards else 0
