"""The policy's input features: their layout, their numba form and their torch form."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kafa.agents.nets.layout import COUNT_UNIT, MIDDLE_RANK, NUM_RIVALS, new_records, record_of
from kafa.agents.nets.tensors import (
    ABOVE,
    ALL_HEARTS,
    BELOW,
    HEIGHTS,
    ONE_CARD,
    PENALTY_MASK,
    QUEEN_MASK,
    SAME_SUIT,
    SUIT_OF,
    Known,
    by_suit,
    count_above,
    count_below,
    mask_count,
    none,
    one_hot,
    some,
    steps,
)
from kafa.envs.cards import (
    DIAMONDS,
    HAND_SIZE,
    HEARTS,
    NUM_RANKS,
    NUM_SEATS,
    NUM_SUITS,
    PASS_SIZE,
    QUEEN_OF_SPADES,
    SPADES,
    Card,
    CardSet,
    Seat,
    Suit,
)
from kafa.envs.engine.bitboards import (
    ALL_CARDS,
    JACK,
    PENALTY_CARDS,
    QUEEN,
    above,
    below,
    count,
    highest,
    holds,
    lowest,
    only,
    rank_of,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.jit import inline_kernel, kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import (
    MOON_NONE,
    NO_SEAT,
    PASSING,
    InfoState,
    InfoStates,
    cards_in_trick,
    received_cards,
    seat_after,
)

# The named features that the policy network reads: about the table, each suit and each legal card.
#
# All follow from the seat's observation. They are part of the policy format: a stored policy
# only works with the features, and the order, that it was trained on.
#
# "By place" runs from the seat to act leftwards; "by rival" is the same without that seat.
# Counts are divided by `COUNT_UNIT`, and points by a hand's penalty points.

END_CARDS = 5
HELD_STEPS = 6
UNSEEN_STEPS = 8
NEIGHBOUR_STEPS = 4
MIDDLE_TRICK, LATE_TRICK = 6, 9


TABLE_FEATURES = record_of(
    cards_passed=PASS_SIZE,  # One-hot during the pass.
    direction=NUM_SEATS,
    progress=1,
    first_trick=1,
    middle_trick=1,
    late_trick=1,
    trick_size=NUM_SEATS,  # One-hot during play.
    winning_rival=NUM_RIVALS,
    trick_points=1,
    trick_has_penalty=1,
    trick_has_queen=1,
    unseen_above_winner=1,
    winner_is_safe=1,  # No later seat can hold a higher card.
    queen_held=1,
    queen_unseen=1,
    queen_passed=1,
    queen_received=1,
    queen_possible=NUM_RIVALS,
    queen_taken=NUM_SEATS,
    points=NUM_SEATS,
    took_penalty=NUM_SEATS,
    took_trick=NUM_SEATS,
    tricks_won=NUM_SEATS,
    moon_threat=NUM_SEATS,  # This seat alone has penalty cards, and the rules have a moon.
    moon_open=1,  # Nobody has any yet.
    moon_dead=1,
    hearts_broken=1,
    points_held=1,
    points_unseen=1,
    bonus_held=1,  # The jack of diamonds, where it scores.
    bonus_unseen=1,
)

MATCH_FEATURES = record_of(
    totals=NUM_SEATS,  # As a share of the match limit.
    lead=NUM_RIVALS,  # A rival's total minus ours, between -2 and 2 hands.
    near_limit=NUM_SEATS,  # Rises from 0 to 1 over the last hand's worth of points.
)

SUIT_FEATURES = record_of(
    held=NUM_RANKS,
    unseen=NUM_RANKS,
    holds_top=END_CARDS,  # Of the cards still to be played, the highest is ours, the second...
    holds_bottom=END_CARDS,
    held_count=1,
    held_more_than=HELD_STEPS,  # 0, 1, 2...
    unseen_count=1,
    unseen_more_than=UNSEEN_STEPS,
    void=NUM_RIVALS,
    played_count=NUM_RIVALS,
    played_height=NUM_RIVALS,  # The summed `height` of those cards.
    led_count=NUM_SEATS,
    discard_count=NUM_RIVALS,
    # Unseen cards that a careful rival would sooner have played, so probably lacks:
    ducked_past=NUM_RIVALS,  # between a card that it ducked with and the winning card,
    rose_past=NUM_RIVALS,  # below a winning card that it overtook,
    discarded_past=NUM_RIVALS,  # above a card that it discarded.
    passed_count=1,
    passed_unseen=1,
    passed_top=1,  # The highest unseen card is one that we passed.
    passed_bottom=1,
    received_count=1,
    received_held=1,
    received_height=1,
    is_led=1,
    is_hearts=1,
    is_spades=1,
    has_bonus=1,
)

CARD_FEATURES = record_of(
    height=1,  # -1 for a two, up to 1 for an ace.
    points=1,
    is_heart=1,
    is_spade=1,
    is_queen=1,
    is_bonus=1,
    catches_queen=1,  # A or K of spades, while a rival has the queen or she lies in the trick.
    was_received=1,
    unseen_above=1,
    unseen_below=1,
    unseen_above_at_most=NEIGHBOUR_STEPS,  # 0, 1, 2...
    unseen_below_at_most=NEIGHBOUR_STEPS,
    unseen_share_below=1,
    held_above=1,
    held_below=1,
    is_our_highest=1,
    is_our_lowest=1,
    empties_suit=1,
    leaves_one=1,
    queen_unseen_in_suit=1,
    queen_held_in_suit=1,
    passes=1,
    leads=1,
    ducks=1,
    overtakes=1,
    discards=1,
    is_highest_duck=1,
    is_lowest_overtake=1,
    is_last_to_play=1,
    # Of a card that leads or overtakes:
    wins_for_certain=1,
    later_above=1,  # Higher cards that later seats may hold.
    later_below=1,
    later_voids=1,
    later_void_may_hold_queen=1,
    points_at_stake=1,
    takes_penalty=1,
    # Of a card that ducks or discards:
    points_given=1,
    feeds_moon=1,  # It gives points to the seat that threatens the moon.
    stops_moon=1,  # The trick holds points and, for now, goes to another seat than that one.
)


class Features(NamedTuple):
    """Facts for B info states with C legal cards between them, info state by info state and
    lowest id first.
    """

    table: NDArray[Any]  # (B,) TABLE_FACTS
    match: NDArray[Any]  # (B,) MATCH_FACTS
    suits: NDArray[Any]  # (B, 4) SUIT_FACTS
    cards: NDArray[Any]  # (C,) CARD_FACTS
    card_suits: NDArray[np.int64]  # (C,) info state * 4 + suit
    card_slots: NDArray[np.int64]  # (C,) info state * 13 + the card's place among the legal ones


# Computes the policy's features (see input_layout.py) from info states.

SCRATCH_SHAPE = 3, NUM_SEATS
_ONE_CARD = 1 / COUNT_UNIT


class _Known(NamedTuple):
    """What several features need, worked out once an info state."""

    hand: CardSet
    unseen: CardSet
    passed: CardSet
    received: CardSet
    bonus: CardSet
    later: CardSet  # What the seats that play after us in this trick may hold.
    moon_threat: Seat
    point_share: float  # Of one point in a hand's penalty points.


def features_of(info_states: InfoStates) -> Features:
    """The features for info states that each have a legal card."""
    size, num_cards = len(info_states), _count_legal(info_states)
    features = Features(
        table=new_records(TABLE_FEATURES, size),
        match=new_records(MATCH_FEATURES, size),
        suits=new_records(SUIT_FEATURES, size * NUM_SUITS).reshape(size, NUM_SUITS),
        cards=new_records(CARD_FEATURES, num_cards),
        card_suits=np.empty(num_cards, np.int64),
        card_slots=np.empty(num_cards, np.int64),
    )
    _write_features(info_states, *features)
    return features


@lean_kernel
def _count_legal(info_states: InfoStates) -> int:
    total = 0
    for info in info_states:
        total += count(info.legal)
    return total


@kernel
def _write_features(
    info_states: InfoStates,
    table: NDArray[Any],
    match: NDArray[Any],
    suits: NDArray[Any],
    cards: NDArray[Any],
    card_suits: NDArray[np.int64],
    card_slots: NDArray[np.int64],
) -> None:
    scratch, written = np.empty(SCRATCH_SHAPE, np.int64), 0
    for row in range(len(info_states)):
        info = info_states[row]
        write_features(info, table[row], match[row], suits[row], cards[written:], scratch)
        write_card_places(row, info.legal, card_suits[written:], card_slots[written:])
        written += count(info.legal)


@inline_kernel
def write_features(
    info: InfoState, table: Any, match: Any, suits: Any, cards: Any, scratch: NDArray[np.int64]
) -> None:
    """One info state's features, into records that are all zeros."""
    known = _work_out(info)
    _write_table(info, known, table)
    _write_match(info, known, match)
    for suit in range(NUM_SUITS):
        _write_suit(info, known, suit, suits[suit])
    _write_history(info, known, suits, scratch[0], scratch[1], scratch[2])
    legal = info.legal
    for slot in range(count(legal)):
        card, legal = lowest(legal), without_lowest(legal)
        _write_card(info, known, card, cards[slot])
        _write_effect(info, known, card, cards[slot])


@inline_kernel
def write_card_places(
    row: int, legal: CardSet, card_suits: NDArray[np.int64], card_slots: NDArray[np.int64]
) -> None:
    for slot in range(count(legal)):
        card_suits[slot] = row * NUM_SUITS + suit_of(lowest(legal))
        card_slots[slot] = row * HAND_SIZE + slot
        legal = without_lowest(legal)


@lean_kernel
def _work_out(info: InfoState) -> _Known:
    seat = info.turn
    unseen = ALL_CARDS & ~info.hands[seat]
    takers, taker = 0, NO_SEAT
    for other in range(NUM_SEATS):
        unseen &= ~info.played[other]
        if info.taken[other] & PENALTY_CARDS:
            takers, taker = takers + 1, other
    later = 0
    for place in range(1, NUM_SEATS - cards_in_trick(info)):
        later |= _possible_cards(info, unseen, place)
    return _Known(
        info.hands[seat],
        unseen,
        info.passed[seat],
        received_cards(info, seat),
        JACK if info.rules.jack_points else 0,
        later,
        taker if takers == 1 and info.rules.moon != MOON_NONE else NO_SEAT,
        1 / points_in(info.rules, PENALTY_CARDS),
    )


@lean_kernel
def _possible_cards(info: InfoState, unseen: CardSet, place: int) -> CardSet:
    """What the rival at `place` may hold, given its voids and where our pass went."""
    possible: CardSet = unseen & ~info.voids[seat_after(info.turn, place)]
    return possible if place == info.direction else possible & ~info.passed[info.turn]


@lean_kernel
def _height(card: Card) -> float:
    return rank_of(card) / MIDDLE_RANK - 1


@lean_kernel
def _write_table(info: InfoState, known: _Known, out: Any) -> None:
    tricks_done = info.num_played // NUM_SEATS
    if info.phase == PASSING:
        out.cards_passed[min(count(known.passed), len(out.cards_passed) - 1)] = 1
    else:
        out.trick_size[cards_in_trick(info)] = 1
        out.first_trick = tricks_done == 0
    out.direction[info.direction] = 1
    out.progress = tricks_done / HAND_SIZE
    out.middle_trick = tricks_done >= MIDDLE_TRICK
    out.late_trick = tricks_done >= LATE_TRICK
    if info.trick:
        out.trick_points = points_in(info.rules, info.trick) * known.point_share
        out.trick_has_penalty = info.trick & PENALTY_CARDS != 0
        out.trick_has_queen = info.trick & QUEEN != 0
        out.unseen_above_winner = count(known.unseen & above(info.winning_card)) * _ONE_CARD
        out.winner_is_safe = not known.later & above(info.winning_card)

    out.queen_held = known.hand & QUEEN != 0
    out.queen_unseen = known.unseen & QUEEN != 0
    out.queen_passed = known.passed & QUEEN != 0
    out.queen_received = known.received & QUEEN != 0
    for rival in range(NUM_RIVALS):
        is_winning = seat_after(info.turn, rival + 1) == info.winning_seat
        out.winning_rival[rival] = info.trick != 0 and is_winning
        out.queen_possible[rival] = _possible_cards(info, known.unseen, rival + 1) & QUEEN != 0
    penalties_taken = 0
    for place in range(NUM_SEATS):
        seat = seat_after(info.turn, place)
        taken = info.taken[seat]
        penalties_taken |= taken & PENALTY_CARDS
        out.queen_taken[place] = taken & QUEEN != 0
        out.points[place] = info.points[seat] * known.point_share
        out.took_penalty[place] = taken & PENALTY_CARDS != 0
        out.took_trick[place] = taken != 0
        out.tricks_won[place] = count(taken) / NUM_SEATS * _ONE_CARD
        out.moon_threat[place] = seat == known.moon_threat
    out.moon_open = info.rules.moon != MOON_NONE and not penalties_taken
    out.moon_dead = not out.moon_open and known.moon_threat == NO_SEAT
    out.hearts_broken = info.hearts_broken or not info.rules.must_break_hearts
    out.points_held = points_in(info.rules, known.hand & PENALTY_CARDS) * known.point_share
    out.points_unseen = points_in(info.rules, known.unseen & PENALTY_CARDS) * known.point_share
    out.bonus_held = known.hand & known.bonus != 0
    out.bonus_unseen = known.unseen & known.bonus != 0


@lean_kernel
def _write_match(info: InfoState, known: _Known, out: Any) -> None:
    limit = info.rules.match_points
    for place in range(NUM_SEATS):
        total = info.totals[seat_after(info.turn, place)]
        out.totals[place] = total / limit
        out.near_limit[place] = min(max(1 - (limit - total) * known.point_share, 0), 1)
        if place > 0:
            lead = (total - info.totals[info.turn]) * known.point_share
            out.lead[place - 1] = min(max(lead, -2), 2)


@lean_kernel
def _write_suit(info: InfoState, known: _Known, suit: Suit, out: Any) -> None:
    cards = suit_cards(suit)
    held, unseen = known.hand & cards, known.unseen & cards
    for rank in range(NUM_RANKS):
        out.held[rank] = holds(held, rank * NUM_SUITS + suit)
        out.unseen[rank] = holds(unseen, rank * NUM_SUITS + suit)
    from_top = from_bottom = held | unseen
    for place in range(min(END_CARDS, count(held | unseen))):
        out.holds_top[place] = holds(held, highest(from_top))
        out.holds_bottom[place] = holds(held, lowest(from_bottom))
        from_top, from_bottom = from_top & ~only(highest(from_top)), without_lowest(from_bottom)
    out.held_count = count(held) * _ONE_CARD
    out.unseen_count = count(unseen) * _ONE_CARD
    for step in range(HELD_STEPS):
        out.held_more_than[step] = count(held) > step
    for step in range(UNSEEN_STEPS):
        out.unseen_more_than[step] = count(unseen) > step

    out.passed_count = count(known.passed & cards) * _ONE_CARD
    out.passed_unseen = count(known.passed & unseen) * _ONE_CARD
    out.passed_top = unseen != 0 and holds(known.passed, highest(unseen))
    out.passed_bottom = unseen != 0 and holds(known.passed, lowest(unseen))
    received = known.received & cards
    out.received_count = count(received) * _ONE_CARD
    out.received_held = count(received & held) * _ONE_CARD
    while received:
        out.received_height += _height(lowest(received))
        received = without_lowest(received)
    out.is_led = info.trick != 0 and suit == suit_of(info.winning_card)
    out.is_hearts = suit == HEARTS
    out.is_spades = suit == SPADES
    out.has_bonus = suit == DIAMONDS and (held | unseen) & known.bonus != 0


@lean_kernel
def _write_history(
    info: InfoState,
    known: _Known,
    suits: NDArray[Any],
    ducked_past: NDArray[np.int64],
    rose_past: NDArray[np.int64],
    discarded_past: NDArray[np.int64],
) -> None:
    """What each rival's plays tell of its hand. The last three arguments are scratch space."""
    for place in range(NUM_SEATS):
        ducked_past[place] = rose_past[place] = discarded_past[place] = 0
    winning = 0
    for number in range(info.num_played):
        card, place = info.plays[number], seat_after(info.players[number], -info.turn)
        out = suits[suit_of(card)]
        if place > 0:
            out.played_count[place - 1] += _ONE_CARD
            out.played_height[place - 1] += _height(card) / 2
        if number % NUM_SEATS == 0:
            out.led_count[place] += _ONE_CARD
            winning = card
        elif holds(above(winning), card):
            rose_past[place] |= below(winning)
            winning = card
        elif holds(below(winning), card):
            ducked_past[place] |= above(card) & below(winning)
        elif place > 0:
            discarded_past[place] |= above(card)
            out.discard_count[place - 1] += _ONE_CARD

    for suit in range(NUM_SUITS):
        out, unseen = suits[suit], known.unseen & suit_cards(suit)
        for rival in range(NUM_RIVALS):
            place = rival + 1
            out.void[rival] = info.voids[seat_after(info.turn, place)] & suit_cards(suit) != 0
            out.ducked_past[rival] = count(unseen & ducked_past[place]) * _ONE_CARD
            out.rose_past[rival] = count(unseen & rose_past[place]) * _ONE_CARD
            out.discarded_past[rival] = count(unseen & discarded_past[place]) * _ONE_CARD


@lean_kernel
def _write_card(info: InfoState, known: _Known, card: Card, out: Any) -> None:
    """Where a card stands in its suit."""
    suit = suit_cards(suit_of(card))
    out.height = _height(card)
    out.points = points_in(info.rules, only(card)) * known.point_share
    out.is_heart = suit_of(card) == HEARTS
    out.is_spade = suit_of(card) == SPADES
    out.is_queen = card == QUEEN_OF_SPADES
    out.is_bonus = holds(known.bonus, card)
    out.catches_queen = below(card) & (known.unseen | info.trick) & QUEEN != 0
    out.was_received = holds(known.received, card)

    higher, lower = count(known.unseen & above(card)), count(known.unseen & below(card))
    out.unseen_above, out.unseen_below = higher * _ONE_CARD, lower * _ONE_CARD
    for step in range(NEIGHBOUR_STEPS):
        out.unseen_above_at_most[step] = higher <= step
        out.unseen_below_at_most[step] = lower <= step
    out.unseen_share_below = lower / max(higher + lower, 1)
    out.held_above = count(known.hand & above(card)) * _ONE_CARD
    out.held_below = count(known.hand & below(card)) * _ONE_CARD
    out.is_our_highest = not known.hand & above(card)
    out.is_our_lowest = not known.hand & below(card)
    out.empties_suit = count(known.hand & suit) == 1
    out.leaves_one = count(known.hand & suit) == 2
    out.queen_unseen_in_suit = known.unseen & suit & QUEEN != 0
    out.queen_held_in_suit = known.hand & suit & QUEEN != 0


@lean_kernel
def _write_effect(info: InfoState, known: _Known, card: Card, out: Any) -> None:
    """What a card does to the trick."""
    if info.phase == PASSING:
        out.passes = 1
        return
    if not info.trick:
        out.leads = 1
    elif holds(above(info.winning_card), card):
        out.overtakes = 1
        out.is_lowest_overtake = not known.hand & above(info.winning_card) & below(card)
    elif holds(below(info.winning_card), card):
        out.ducks = 1
        out.is_highest_duck = not known.hand & below(info.winning_card) & above(card)
    else:
        out.discards = 1
    out.is_last_to_play = cards_in_trick(info) == NUM_SEATS - 1

    trick = info.trick | only(card)
    has_penalty = trick & PENALTY_CARDS != 0
    winner = info.turn if out.leads or out.overtakes else info.winning_seat
    out.stops_moon = has_penalty and known.moon_threat != NO_SEAT and winner != known.moon_threat
    if out.ducks or out.discards:
        out.points_given = out.points
        out.feeds_moon = holds(PENALTY_CARDS, card) and winner == known.moon_threat
        return
    out.wins_for_certain = not known.later & above(card)
    out.later_above = count(known.later & above(card)) * _ONE_CARD
    out.later_below = count(known.later & below(card)) * _ONE_CARD
    for place in range(1, NUM_SEATS - cards_in_trick(info)):
        possible = _possible_cards(info, known.unseen, place)
        if not possible & suit_cards(suit_of(card)):
            out.later_voids += 0.5
            if possible & QUEEN:
                out.later_void_may_hold_queen = 1
    out.points_at_stake = points_in(info.rules, trick) * known.point_share
    out.takes_penalty = has_penalty


# The features about the table and the match, as tensors of (B, size).

_QUEEN = slice(QUEEN_OF_SPADES, QUEEN_OF_SPADES + 1)


def table_features(known: Known) -> dict[str, Tensor]:
    constants, tricks_done = known.constants, known.history.tricks_done
    is_playing = 1 - known.is_passing
    cards_passed = known.passed.sum(1).clamp(max=PASS_SIZE - 1)
    moon_open = none(mask_count(known.took_penalty)) * constants.has_moon
    breakers = mask_count(known.played.sum(1) * constants.breakers)
    penalties = constants.points * PENALTY_MASK
    return {
        "cards_passed": one_hot(cards_passed, PASS_SIZE) * known.is_passing,
        "direction": known.direction,
        "progress": tricks_done / HAND_SIZE,
        "first_trick": none(tricks_done) * is_playing,
        "middle_trick": (tricks_done >= MIDDLE_TRICK).float(),
        "late_trick": (tricks_done >= LATE_TRICK).float(),
        "trick_size": one_hot(known.trick_size, NUM_SEATS).flatten(1) * is_playing,
        "winning_rival": known.winning_place[:, 1:],
        "trick_points": mask_count(known.trick * constants.points),
        "trick_has_penalty": some(mask_count(known.trick * PENALTY_MASK)),
        "trick_has_queen": known.trick[:, _QUEEN],
        "unseen_above_winner": mask_count(known.unseen * known.above_winner) * ONE_CARD,
        "winner_is_safe": none(mask_count(known.later * known.above_winner))
        * some(known.trick_size),
        "queen_held": known.hand[:, _QUEEN],
        "queen_unseen": known.unseen[:, _QUEEN],
        "queen_passed": known.passed[:, _QUEEN],
        "queen_received": known.received[:, _QUEEN],
        "queen_possible": known.possible[:, :, QUEEN_OF_SPADES],
        "queen_taken": known.taken[:, :, QUEEN_OF_SPADES],
        "points": (known.taken * constants.points).sum(2),
        "took_penalty": known.took_penalty,
        "took_trick": some(known.tricks_won),
        "tricks_won": known.tricks_won * ONE_CARD,
        "moon_threat": known.moon_threat,
        "moon_open": moon_open,
        "moon_dead": none(moon_open + mask_count(known.moon_threat)),
        "hearts_broken": some(breakers + float(not constants.rules.must_break_hearts)),
        "points_held": mask_count(known.hand * penalties),
        "points_unseen": mask_count(known.unseen * penalties),
        "bonus_held": mask_count(known.hand * constants.bonus),
        "bonus_unseen": mask_count(known.unseen * constants.bonus),
    }


def match_features(known: Known) -> dict[str, Tensor]:
    limit, point_share = known.constants.rules.match_points, known.constants.point_share
    totals = known.totals
    return {
        "totals": totals / limit,
        "lead": ((totals[:, 1:] - totals[:, :1]) * point_share).clamp(-2, 2),
        "near_limit": (1 - (limit - totals) * point_share).clamp(0, 1),
    }


# The features about each suit, as tensors of (B, 4, size).


def suit_features(known: Known) -> dict[str, Tensor]:
    return _holdings(known) | _rivals_plays(known)


def _in_suit(cards: Tensor) -> Tensor:
    """Sums (B, 52) by suit, to (B, 4, 1)."""
    return (cards @ SUIT_OF).unsqueeze(2)


def _by_place(cards: Tensor) -> Tensor:
    """Sums (B, places, 52) by suit, to (B, 4, places)."""
    return (cards @ SUIT_OF).transpose(1, 2)


def _by_rival(cards: Tensor) -> Tensor:
    return _by_place(cards[:, 1:])


def _holdings(known: Known) -> dict[str, Tensor]:
    hand, unseen, passed, received = known.hand, known.unseen, known.passed, known.received
    live, passed_unseen = hand + unseen, passed * unseen
    held_count, unseen_count = _in_suit(hand), _in_suit(unseen)
    suit = held_count * 0 + steps(NUM_SUITS).unsqueeze(1)

    def holds_end(cards_beyond: Tensor) -> Tensor:
        return _by_place(one_hot(cards_beyond, END_CARDS).transpose(1, 2) * hand.unsqueeze(1))

    return {
        "held": by_suit(hand),
        "unseen": by_suit(unseen),
        "holds_top": holds_end(count_above(live)),
        "holds_bottom": holds_end(count_below(live)),
        "held_count": held_count * ONE_CARD,
        "held_more_than": (held_count > steps(HELD_STEPS)).float(),
        "unseen_count": unseen_count * ONE_CARD,
        "unseen_more_than": (unseen_count > steps(UNSEEN_STEPS)).float(),
        "passed_count": _in_suit(passed) * ONE_CARD,
        "passed_unseen": _in_suit(passed_unseen) * ONE_CARD,
        "passed_top": _in_suit(passed_unseen * none(count_above(unseen))),
        "passed_bottom": _in_suit(passed_unseen * none(count_below(unseen))),
        "received_count": _in_suit(received) * ONE_CARD,
        "received_held": _in_suit(received * hand) * ONE_CARD,
        "received_height": _in_suit(received * HEIGHTS),
        "is_led": some(_in_suit(known.led_suit)),
        "is_hearts": none((suit - HEARTS).abs()),
        "is_spades": none((suit - SPADES).abs()),
        "has_bonus": _in_suit(live * known.constants.bonus),
    }


def _rivals_plays(known: Known) -> dict[str, Tensor]:
    history = known.history
    discarded = history.places_of(history.discards) @ history.cards
    overtaken = history.places_of(history.overtakes) @ known.to_beat
    ducks = history.places_of(history.ducks)
    ducked_with, ducked_under = ducks @ history.cards, ducks @ known.to_beat
    # A duck passes over the cards that are above its own, and neither its winner nor above that.
    ducked_past = ducked_with @ ABOVE - ducked_under @ ABOVE - ducked_under

    def unseen_among(cards: Tensor) -> Tensor:
        return _by_rival(some(cards) * known.unseen.unsqueeze(1)) * ONE_CARD

    return {
        "void": some(_by_rival(known.voids)),
        "played_count": _by_rival(known.played) * ONE_CARD,
        "played_height": _by_rival(known.played * HEIGHTS) / 2,
        "led_count": _by_place(history.places_of(history.leads) @ history.cards) * ONE_CARD,
        "discard_count": _by_rival(discarded) * ONE_CARD,
        "ducked_past": unseen_among(ducked_past),
        "rose_past": unseen_among(overtaken @ BELOW),
        "discarded_past": unseen_among(discarded @ ABOVE),
    }


# The features about each card, as tensors of (B, 52).
#
# A fact of several numbers is a list of such tensors. Only those of legal cards mean anything.


def card_features(known: Known) -> dict[str, Tensor | list[Tensor]]:
    return {**_standing(known), **_effect(known)}


def _standing(known: Known) -> dict[str, Tensor | list[Tensor]]:
    """Where a card stands in its suit."""
    hand, unseen, legal = known.hand, known.unseen, known.legal
    higher, lower = count_above(unseen), count_below(unseen)
    held_above, held_below = count_above(hand), count_below(hand)
    others_held = held_above + held_below
    return {
        "height": legal * HEIGHTS,
        "points": legal * known.constants.points,
        "is_heart": legal * ALL_HEARTS,
        "is_spade": legal * SUIT_OF[:, SPADES],
        "is_queen": legal * QUEEN_MASK,
        "is_bonus": legal * known.constants.bonus,
        "catches_queen": count_below((unseen + known.trick) * QUEEN_MASK),
        "was_received": known.received,
        "unseen_above": higher * ONE_CARD,
        "unseen_below": lower * ONE_CARD,
        "unseen_above_at_most": [(higher < step + 1).float() for step in range(NEIGHBOUR_STEPS)],
        "unseen_below_at_most": [(lower < step + 1).float() for step in range(NEIGHBOUR_STEPS)],
        "unseen_share_below": lower / (higher + lower).clamp(min=1),
        "held_above": held_above * ONE_CARD,
        "held_below": held_below * ONE_CARD,
        "is_our_highest": none(held_above),
        "is_our_lowest": none(held_below),
        "empties_suit": none(others_held),
        "leaves_one": none((others_held - 1).abs()),
        "queen_unseen_in_suit": (unseen * QUEEN_MASK) @ SAME_SUIT,
        "queen_held_in_suit": (hand * QUEEN_MASK) @ SAME_SUIT,
    }


def _effect(known: Known) -> dict[str, Tensor]:
    """What a card does to the trick."""
    points, later = known.constants.points, known.later
    passes = known.legal * known.is_passing
    plays = known.legal - passes
    leads = plays * none(known.trick_size)
    overtakes, ducks = plays * known.above_winner, plays * known.below_winner
    wins = leads + overtakes
    loses = plays - wins

    has_penalty = some(mask_count(known.trick * PENALTY_MASK) + PENALTY_MASK)
    we_threaten = known.moon_threat[:, :1]
    goes_to_threat = wins * we_threaten + loses * mask_count(
        known.moon_threat * known.winning_place
    )
    later_voids = none(known.possible @ SAME_SUIT) * known.plays_later  # (B, rivals, 52)
    may_hold_queen = known.possible[:, :, QUEEN_OF_SPADES].unsqueeze(2)
    return {
        "passes": passes,
        "leads": leads,
        "ducks": ducks,
        "overtakes": overtakes,
        "discards": loses - ducks,
        "is_highest_duck": ducks * none(count_above(known.hand * known.below_winner)),
        "is_lowest_overtake": overtakes * none(count_below(known.hand * known.above_winner)),
        "is_last_to_play": plays * none(NUM_SEATS - 1 - known.trick_size),
        "wins_for_certain": wins * none(count_above(later)),
        "later_above": wins * count_above(later) * ONE_CARD,
        "later_below": wins * count_below(later) * ONE_CARD,
        "later_voids": wins * later_voids.sum(1) / 2,
        "later_void_may_hold_queen": wins * some((later_voids * may_hold_queen).sum(1)),
        "points_at_stake": wins * (mask_count(known.trick * points) + points),
        "takes_penalty": wins * has_penalty,
        "points_given": loses * points,
        "feeds_moon": loses * PENALTY_MASK * goes_to_threat,
        "stops_moon": has_penalty * mask_count(known.moon_threat) * (plays - goes_to_threat),
    }


# All of the features, in the order in which the network reads them.


class Encoding:
    """The network's inputs, with each position's legal cards in 13 slots, lowest id first."""

    def __init__(self, known: Known) -> None:
        slot_of_card = known.legal.cumsum(1) * known.legal - 1
        self.slots = one_hot(slot_of_card, HAND_SIZE).transpose(1, 2)  # (B, 13, 52)
        self.table = torch.cat(_in_order(table_features(known), TABLE_FEATURES), 1)
        self.match = torch.cat(_in_order(match_features(known), MATCH_FEATURES), 1)
        self.suits = torch.cat(_in_order(suit_features(known), SUIT_FEATURES), 2)
        by_card = torch.stack(_in_order(card_features(known), CARD_FEATURES), 1)
        self.cards = self.slots @ by_card.transpose(1, 2)


def _in_order(features: Mapping[str, Tensor | list[Tensor]], record: np.dtype[Any]) -> list[Tensor]:
    ordered = [features[name] for name in record.names or ()]
    return [part for fact in ordered for part in (fact if isinstance(fact, list) else [fact])]
