"""Computes the policy's facts (see input_layout.py) from sights."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.input_records import COUNT_UNIT, MIDDLE_RANK, NUM_RIVALS, new_records
from kafa.agents.architectures.v1.input_layout import (
    CARD_FACTS,
    END_CARDS,
    HELD_STEPS,
    LATE_TRICK,
    MATCH_FACTS,
    MIDDLE_TRICK,
    NEIGHBOUR_STEPS,
    SUIT_FACTS,
    TABLE_FACTS,
    UNSEEN_STEPS,
    Facts,
)
from kafa.envs.cards import (
    DIAMONDS,
    HAND_SIZE,
    HEARTS,
    NUM_RANKS,
    NUM_SEATS,
    NUM_SUITS,
    QUEEN_OF_SPADES,
    SPADES,
    Card,
    CardSet,
    Seat,
    Suit,
)
from kafa.envs.engine.cardsets import (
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
from kafa.envs.engine.kernels import inline_kernel, kernel, lean_kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import (
    MOON_NONE,
    NO_SEAT,
    PASSING,
    Sight,
    Sights,
    cards_in_trick,
    received_cards,
    seat_after,
)

SCRATCH_SHAPE = 3, NUM_SEATS
_ONE_CARD = 1 / COUNT_UNIT


class _Known(NamedTuple):
    """What several facts need, worked out once a sight."""

    hand: CardSet
    unseen: CardSet
    passed: CardSet
    received: CardSet
    bonus: CardSet
    later: CardSet  # What the seats that play after us in this trick may hold.
    moon_threat: Seat
    point_share: float  # Of one point in a hand's penalty points.


def facts_of(sights: Sights) -> Facts:
    """The facts for sights that each have a legal card."""
    size, num_cards = len(sights), _count_legal(sights)
    facts = Facts(
        table=new_records(TABLE_FACTS, size),
        match=new_records(MATCH_FACTS, size),
        suits=new_records(SUIT_FACTS, size * NUM_SUITS).reshape(size, NUM_SUITS),
        cards=new_records(CARD_FACTS, num_cards),
        card_suits=np.empty(num_cards, np.int64),
        card_slots=np.empty(num_cards, np.int64),
    )
    _write_facts(sights, *facts)
    return facts


@lean_kernel
def _count_legal(sights: Sights) -> int:
    total = 0
    for sight in sights:
        total += count(sight.legal)
    return total


@kernel
def _write_facts(
    sights: Sights,
    table: NDArray[Any],
    match: NDArray[Any],
    suits: NDArray[Any],
    cards: NDArray[Any],
    card_suits: NDArray[np.int64],
    card_slots: NDArray[np.int64],
) -> None:
    scratch, written = np.empty(SCRATCH_SHAPE, np.int64), 0
    for row in range(len(sights)):
        sight = sights[row]
        write_facts(sight, table[row], match[row], suits[row], cards[written:], scratch)
        write_card_places(row, sight.legal, card_suits[written:], card_slots[written:])
        written += count(sight.legal)


@inline_kernel
def write_facts(
    sight: Sight, table: Any, match: Any, suits: Any, cards: Any, scratch: NDArray[np.int64]
) -> None:
    """One sight's facts, into records that are all zeros."""
    known = _work_out(sight)
    _write_table(sight, known, table)
    _write_match(sight, known, match)
    for suit in range(NUM_SUITS):
        _write_suit(sight, known, suit, suits[suit])
    _write_history(sight, known, suits, scratch[0], scratch[1], scratch[2])
    legal = sight.legal
    for slot in range(count(legal)):
        card, legal = lowest(legal), without_lowest(legal)
        _write_card(sight, known, card, cards[slot])
        _write_effect(sight, known, card, cards[slot])


@inline_kernel
def write_card_places(
    row: int, legal: CardSet, card_suits: NDArray[np.int64], card_slots: NDArray[np.int64]
) -> None:
    for slot in range(count(legal)):
        card_suits[slot] = row * NUM_SUITS + suit_of(lowest(legal))
        card_slots[slot] = row * HAND_SIZE + slot
        legal = without_lowest(legal)


@lean_kernel
def _work_out(sight: Sight) -> _Known:
    seat = sight.turn
    unseen = ALL_CARDS & ~sight.hands[seat]
    takers, taker = 0, NO_SEAT
    for other in range(NUM_SEATS):
        unseen &= ~sight.played[other]
        if sight.taken[other] & PENALTY_CARDS:
            takers, taker = takers + 1, other
    later = 0
    for place in range(1, NUM_SEATS - cards_in_trick(sight)):
        later |= _possible_cards(sight, unseen, place)
    return _Known(
        sight.hands[seat],
        unseen,
        sight.passed[seat],
        received_cards(sight, seat),
        JACK if sight.rules.jack_points else 0,
        later,
        taker if takers == 1 and sight.rules.moon != MOON_NONE else NO_SEAT,
        1 / points_in(sight.rules, PENALTY_CARDS),
    )


@lean_kernel
def _possible_cards(sight: Sight, unseen: CardSet, place: int) -> CardSet:
    """What the rival at `place` may hold, given its voids and where our pass went."""
    possible: CardSet = unseen & ~sight.voids[seat_after(sight.turn, place)]
    return possible if place == sight.direction else possible & ~sight.passed[sight.turn]


@lean_kernel
def _height(card: Card) -> float:
    return rank_of(card) / MIDDLE_RANK - 1


@lean_kernel
def _write_table(sight: Sight, known: _Known, out: Any) -> None:
    tricks_done = sight.num_played // NUM_SEATS
    if sight.phase == PASSING:
        out.cards_passed[min(count(known.passed), len(out.cards_passed) - 1)] = 1
    else:
        out.trick_size[cards_in_trick(sight)] = 1
        out.first_trick = tricks_done == 0
    out.direction[sight.direction] = 1
    out.progress = tricks_done / HAND_SIZE
    out.middle_trick = tricks_done >= MIDDLE_TRICK
    out.late_trick = tricks_done >= LATE_TRICK
    if sight.trick:
        out.trick_points = points_in(sight.rules, sight.trick) * known.point_share
        out.trick_has_penalty = sight.trick & PENALTY_CARDS != 0
        out.trick_has_queen = sight.trick & QUEEN != 0
        out.unseen_above_winner = count(known.unseen & above(sight.winning_card)) * _ONE_CARD
        out.winner_is_safe = not known.later & above(sight.winning_card)

    out.queen_held = known.hand & QUEEN != 0
    out.queen_unseen = known.unseen & QUEEN != 0
    out.queen_passed = known.passed & QUEEN != 0
    out.queen_received = known.received & QUEEN != 0
    for rival in range(NUM_RIVALS):
        is_winning = seat_after(sight.turn, rival + 1) == sight.winning_seat
        out.winning_rival[rival] = sight.trick != 0 and is_winning
        out.queen_possible[rival] = _possible_cards(sight, known.unseen, rival + 1) & QUEEN != 0
    penalties_taken = 0
    for place in range(NUM_SEATS):
        seat = seat_after(sight.turn, place)
        taken = sight.taken[seat]
        penalties_taken |= taken & PENALTY_CARDS
        out.queen_taken[place] = taken & QUEEN != 0
        out.points[place] = sight.points[seat] * known.point_share
        out.took_penalty[place] = taken & PENALTY_CARDS != 0
        out.took_trick[place] = taken != 0
        out.tricks_won[place] = count(taken) / NUM_SEATS * _ONE_CARD
        out.moon_threat[place] = seat == known.moon_threat
    out.moon_open = sight.rules.moon != MOON_NONE and not penalties_taken
    out.moon_dead = not out.moon_open and known.moon_threat == NO_SEAT
    out.hearts_broken = sight.hearts_broken or not sight.rules.must_break_hearts
    out.points_held = points_in(sight.rules, known.hand & PENALTY_CARDS) * known.point_share
    out.points_unseen = points_in(sight.rules, known.unseen & PENALTY_CARDS) * known.point_share
    out.bonus_held = known.hand & known.bonus != 0
    out.bonus_unseen = known.unseen & known.bonus != 0


@lean_kernel
def _write_match(sight: Sight, known: _Known, out: Any) -> None:
    limit = sight.rules.match_points
    for place in range(NUM_SEATS):
        total = sight.totals[seat_after(sight.turn, place)]
        out.totals[place] = total / limit
        out.near_limit[place] = min(max(1 - (limit - total) * known.point_share, 0), 1)
        if place > 0:
            lead = (total - sight.totals[sight.turn]) * known.point_share
            out.lead[place - 1] = min(max(lead, -2), 2)


@lean_kernel
def _write_suit(sight: Sight, known: _Known, suit: Suit, out: Any) -> None:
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
    out.is_led = sight.trick != 0 and suit == suit_of(sight.winning_card)
    out.is_hearts = suit == HEARTS
    out.is_spades = suit == SPADES
    out.has_bonus = suit == DIAMONDS and (held | unseen) & known.bonus != 0


@lean_kernel
def _write_history(
    sight: Sight,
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
    for number in range(sight.num_played):
        card, place = sight.plays[number], seat_after(sight.players[number], -sight.turn)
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
            out.void[rival] = sight.voids[seat_after(sight.turn, place)] & suit_cards(suit) != 0
            out.ducked_past[rival] = count(unseen & ducked_past[place]) * _ONE_CARD
            out.rose_past[rival] = count(unseen & rose_past[place]) * _ONE_CARD
            out.discarded_past[rival] = count(unseen & discarded_past[place]) * _ONE_CARD


@lean_kernel
def _write_card(sight: Sight, known: _Known, card: Card, out: Any) -> None:
    """Where a card stands in its suit."""
    suit = suit_cards(suit_of(card))
    out.height = _height(card)
    out.points = points_in(sight.rules, only(card)) * known.point_share
    out.is_heart = suit_of(card) == HEARTS
    out.is_spade = suit_of(card) == SPADES
    out.is_queen = card == QUEEN_OF_SPADES
    out.is_bonus = holds(known.bonus, card)
    out.catches_queen = below(card) & (known.unseen | sight.trick) & QUEEN != 0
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
def _write_effect(sight: Sight, known: _Known, card: Card, out: Any) -> None:
    """What a card does to the trick."""
    if sight.phase == PASSING:
        out.passes = 1
        return
    if not sight.trick:
        out.leads = 1
    elif holds(above(sight.winning_card), card):
        out.overtakes = 1
        out.is_lowest_overtake = not known.hand & above(sight.winning_card) & below(card)
    elif holds(below(sight.winning_card), card):
        out.ducks = 1
        out.is_highest_duck = not known.hand & below(sight.winning_card) & above(card)
    else:
        out.discards = 1
    out.is_last_to_play = cards_in_trick(sight) == NUM_SEATS - 1

    trick = sight.trick | only(card)
    has_penalty = trick & PENALTY_CARDS != 0
    winner = sight.turn if out.leads or out.overtakes else sight.winning_seat
    out.stops_moon = has_penalty and known.moon_threat != NO_SEAT and winner != known.moon_threat
    if out.ducks or out.discards:
        out.points_given = out.points
        out.feeds_moon = holds(PENALTY_CARDS, card) and winner == known.moon_threat
        return
    out.wins_for_certain = not known.later & above(card)
    out.later_above = count(known.later & above(card)) * _ONE_CARD
    out.later_below = count(known.later & below(card)) * _ONE_CARD
    for place in range(1, NUM_SEATS - cards_in_trick(sight)):
        possible = _possible_cards(sight, known.unseen, place)
        if not possible & suit_cards(suit_of(card)):
            out.later_voids += 0.5
            if possible & QUEEN:
                out.later_void_may_hold_queen = 1
    out.points_at_stake = points_in(sight.rules, trick) * known.point_share
    out.takes_penalty = has_penalty
