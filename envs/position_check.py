"""Whether a position could arise in a real hand. Python and every export ask this one kernel.

It replays the plays, with each seat holding just the cards that it is known to have held.
"""

from typing import Any

import numpy as np

from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, PASS_SIZE, TWO_OF_CLUBS, Card, CardSet
from kafa.envs.engine.bitboards import (
    ALL_CARDS,
    count,
    holds,
    lowest,
    only,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.hand import legal_cards, play_card, start_hand
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.scoring import ends_match
from kafa.envs.engine.table import (
    HOLD,
    PASSING,
    PLAYING,
    Indices,
    Table,
    cards_in_trick,
    cycle_direction,
    seat_after,
)
from kafa.envs.refusals import ACCEPTED, Refusal, Refusals, broken_rule, refuse

MAX_TOTAL = 10**7
LISTS = ("hand", "passed", "received", "legal")
POSITION = np.dtype(
    [
        ("seat", "<i4"),
        ("pass_direction", "<i4"),
        ("lists", "<i4", (len(LISTS), 1 + HAND_SIZE)),  # Each is a count, and then the cards.
        ("totals", "<i4", NUM_SEATS),
        ("num_plays", "<i4"),
        ("plays", "<i4", (NUM_CARDS, 2)),  # A seat and a card.
    ]
)
"""A position as it was stated, which may hold any numbers. It is C's `KafaPosition`."""
HAND, PASSED, RECEIVED, LEGAL = range(len(LISTS))
ANY_PHASE, PASS_PHASE, PLAY_PHASE = range(3)

REFUSALS = Refusals([("", "")])
_add, _add_for_each_rule = REFUSALS.add, REFUSALS.add_for_each_rule
BAD_SEAT = _add("bad_seat", "A seat is 0, 1, 2 or 3, not %d.")
BAD_CARD = _add("bad_card", "A card is from 0 to 51, not %d.")
BAD_TOTAL = _add("bad_totals", f"A total is within {MAX_TOTAL:,} of zero, not %d.")
_BAD_DIRECTION = _add(
    "bad_direction",
    "pass_direction is from 0 to 3, not %d.",
    "These rules have no passing, so pass_direction is hold.",
    "That pass_direction is not in these rules' pass_cycle.",
)
_TOO_MANY = _add("too_many_cards", *(f"{name} has %d cards: the most is 13." for name in LISTS))
_TOO_MANY_PLAYS = _add("too_many_cards", "plays has %d cards: the most is 52.")
MATCH_OVER = _add(
    "match_over",
    "A total of %d would have ended the match, since match_points is %d in these rules.",
    "A total of %d would have ended the match, since match_points is %d and tie_break is off.",
)
_REPEATED = _add("repeated_card", *(f"%c is repeated in {name}." for name in (*LISTS, "plays")))
_IN_BOTH = _add(
    "repeated_card",
    "%c is repeated: it is in hand and plays.",
    "%c is repeated: it is in hand and passed.",
    "%c is repeated: it is in passed and received.",
)
_PASS_SIZE = _add(
    "pass_size",
    "A seat passes 3 cards, but passed has %d.",
    "A seat receives 3 cards, but received has %d.",
    "Nobody passes in a hold hand, so passed and received must be empty.",
    "legal is too short to pass 3.",
)
_HAND_OVER = _add("hand_over", "All 52 cards have been played: the hand is over.")
_HAND_SIZE = _add(
    "hand_size",
    "Seat %d has played %d of its 13 cards, so its hand must hold %d, not %d.",
    "Seat %d has passed %d of its 13 cards, so its hand must hold %d, not %d.",
)
_WAITING = _add(
    "not_to_act",
    "Seat %d has passed its 3 cards and has no move until it receives 3. Add those to its hand.",
)
_NOT_TO_ACT = _add(
    "not_to_act",
    "Seat %d is not to act: it is seat %d's turn.",
    "Seat %d is not to act: seat %d won the last trick and leads.",
)
_OUT_OF_TURN = _add(
    "out_of_turn",
    "Play %d (%c) is by seat %d, but it is seat %d's turn.",
    "Play %d (%c) is by seat %d, but seat %d won the last trick and leads.",
)
_CANNOT_LEAD = _add("first_lead", "Seat %d cannot lead the first trick: 2C's holder does.")
_NOT_RECEIVER = _add(
    "passed_card", "Seat %d passed %c to seat %d, so seat %d cannot have played it."
)
_LOST = _add("received_card", "Seat %d received %S, which it neither holds nor has played.")
_TOO_FULL = _add("hand_size", "A seat has more than 13 cards, with those that were passed to it.")
_ILLEGAL = _add_for_each_rule("Play %d (%c by seat %d) is illegal: {}, and it held %S.")
_NO_DEAL_FITS = _add_for_each_rule(
    "Play %d (%c by seat %d) is illegal: {}, and in every deal that fits it had another card."
)
_NOT_LEGAL = _add_for_each_rule("legal has %c, but the rules allow %S: {}.")
_WRONG_PHASE = _add(
    "wrong_phase",
    "There is nothing to pass here: call play().",
    "This seat has yet to pass: call pass(), or give its passed and received cards.",
)


@large_kernel
def check_position(position: Any, phase: int, info: Table) -> Refusal:
    """Make `info`, an empty table with its rules, the information state of the seat to act."""
    refusal = _check_numbers(position)
    if not refusal[0]:
        refusal = _check_against_rules(position, info)
    if not refusal[0]:
        refusal = _read_cards(position, info)
    if not refusal[0]:
        refusal = _check_phase(phase, info)
    if not refusal[0] and info.phase != PASSING:
        refusal = _replay(position, info)
    return refusal if refusal[0] else _read_legal(position, phase, info)


@large_kernel
def _check_numbers(position: Any) -> Refusal:
    """No number is used as an index before this has passed."""
    if not 0 <= position.seat < NUM_SEATS:
        return refuse(BAD_SEAT, position.seat)
    if not 0 <= position.pass_direction < NUM_SEATS:
        return refuse(_BAD_DIRECTION, position.pass_direction)
    for total in position.totals:
        if not -MAX_TOTAL <= total <= MAX_TOTAL:
            return refuse(BAD_TOTAL, total)
    for which in range(LEGAL + 1):
        size, seen = position.lists[which, 0], 0
        if not 0 <= size <= HAND_SIZE:
            return refuse(_TOO_MANY + which, size)
        for place in range(size):
            card = position.lists[which, 1 + place]
            if not 0 <= card < NUM_CARDS:
                return refuse(BAD_CARD, card)
            if holds(seen, card) and which != LEGAL:
                return refuse(_REPEATED + which, card)
            seen |= only(card)
    if not 0 <= position.num_plays <= NUM_CARDS:
        return refuse(_TOO_MANY_PLAYS, position.num_plays)
    seen = 0
    for number in range(position.num_plays):
        seat, card = position.plays[number, 0], position.plays[number, 1]
        if not 0 <= seat < NUM_SEATS:
            return refuse(BAD_SEAT, seat)
        if not 0 <= card < NUM_CARDS:
            return refuse(BAD_CARD, card)
        if holds(seen, card):
            return refuse(_REPEATED + LEGAL + 1, card)
        seen |= only(card)
    return ACCEPTED


@kernel
def _check_against_rules(position: Any, info: Table) -> Refusal:
    rules, is_in_cycle = info.rules, False
    for place in range(rules.pass_cycle_length):
        is_in_cycle |= cycle_direction(rules, place) == position.pass_direction
    if not (is_in_cycle if rules.passing else position.pass_direction == HOLD):
        return refuse(_BAD_DIRECTION + 1 + rules.passing)
    for seat in range(NUM_SEATS):
        info.totals[seat] = position.totals[seat]
    return check_totals(info, 0)


@kernel
def check_totals(table: Table, hands_played: int) -> Refusal:
    totals, leaders = table.totals, 0
    if not ends_match(table.rules, totals, hands_played):
        return ACCEPTED
    for total in totals:
        leaders += total == min(totals[0], totals[1], totals[2], totals[3])
    worst = max(totals[0], totals[1], totals[2], totals[3])
    return refuse(MATCH_OVER + (leaders > 1), worst, table.rules.match_points)


@kernel
def _cards_of(position: Any, which: int) -> CardSet:
    cards = 0
    for place in range(position.lists[which, 0]):
        cards |= only(position.lists[which, 1 + place])
    return cards


@large_kernel
def _read_cards(position: Any, info: Table) -> Refusal:
    """Begin the hand with the seat's own cards, if they add up."""
    seat, direction = position.seat, position.pass_direction
    hand, passed = _cards_of(position, HAND), _cards_of(position, PASSED)
    received, played, own = _cards_of(position, RECEIVED), 0, 0
    for number in range(position.num_plays):
        played |= only(position.plays[number, 1])
        own |= only(position.plays[number, 1]) * (position.plays[number, 0] == seat)
    for place, both in enumerate((hand & played, hand & passed, passed & received)):
        if both:
            return refuse(_IN_BOTH + place, lowest(both))
    is_passing = direction != HOLD and not (played or received) and count(passed) < PASS_SIZE
    if direction == HOLD and passed | received:
        return refuse(_PASS_SIZE + 2)
    if passed and count(passed) != PASS_SIZE and not is_passing:
        return refuse(_PASS_SIZE, count(passed))
    if received and count(received) != PASS_SIZE:
        return refuse(_PASS_SIZE + 1, count(received))
    if played == ALL_CARDS:
        return refuse(_HAND_OVER)
    if count(hand | passed) == HAND_SIZE and passed and not (is_passing or played or received):
        return refuse(_WAITING, seat)
    gone = count(passed if is_passing else own)
    if count(hand) != HAND_SIZE - gone:
        return refuse(_HAND_SIZE + is_passing, seat, gone, HAND_SIZE - gone, count(hand))
    if received & ~hand & ~own:
        return refuse(_LOST, seat, received & ~hand & ~own)
    start_hand(info, direction)
    info.phase, info.turn, info.hands[seat] = PASSING if is_passing else PLAYING, seat, hand
    info.passed[seat_after(seat, -direction)] = received
    info.passed[seat] = passed
    return ACCEPTED


@kernel
def _check_phase(phase: int, info: Table) -> Refusal:
    if phase == PASS_PHASE and info.phase != PASSING:
        return refuse(_WRONG_PHASE)
    if phase == PLAY_PHASE and info.phase == PASSING:
        # The one play that looks like a pass is a first lead with no word of the cards exchanged.
        has_lead = holds(info.hands[info.turn], TWO_OF_CLUBS) and not info.rules.lead_any_club
        if info.passed[info.turn] or not has_lead:
            return refuse(_WRONG_PHASE + 1)
        info.phase = PLAYING
    return ACCEPTED


@large_kernel
def _replay(position: Any, info: Table) -> Refusal:
    viewer, receiver = info.turn, seat_after(info.turn, info.direction)
    held, may_hold = np.zeros(NUM_SEATS, np.int64), np.empty(NUM_SEATS, np.int64)
    held[viewer] = info.hands[viewer]
    held[receiver] |= info.passed[viewer]
    for number in range(position.num_plays):
        seat, card = position.plays[number, 0], position.plays[number, 1]
        if holds(info.passed[viewer], card) and seat != receiver:
            return refuse(_NOT_RECEIVER, viewer, card, receiver, seat)
        held[seat] |= only(card)
    unknown = ALL_CARDS & ~(held[0] | held[1] | held[2] | held[3])
    info.turn = position.plays[0, 0] if position.num_plays else viewer
    if info.turn != viewer:
        held[info.turn] |= unknown & only(TWO_OF_CLUBS)
    if not holds(held[info.turn], TWO_OF_CLUBS):
        return refuse(_CANNOT_LEAD, info.turn)
    for seat in range(NUM_SEATS):
        may_hold[seat] = 0 if seat == viewer else unknown & ~only(TWO_OF_CLUBS)

    for number in range(position.num_plays):
        seat, card = position.plays[number, 0], position.plays[number, 1]
        if seat != info.turn:
            return refuse(_OUT_OF_TURN + _is_new_trick(info), number + 1, card, seat, info.turn)
        refusal = _check_play(info, held, may_hold, card)
        if refusal[0]:
            return refusal
        play_card(info, card)
    if info.turn != viewer:
        return refuse(_NOT_TO_ACT + _is_new_trick(info), viewer, info.turn)
    return ACCEPTED if _unknown_cards_fit(held, may_hold) else refuse(_TOO_FULL)


@kernel
def _is_new_trick(table: Table) -> bool:
    return table.num_played > 0 and not cards_in_trick(table)


@kernel
def _check_play(info: Table, held: Indices, may_hold: Indices, card: Card) -> Refusal:
    """A play rules out the unknown cards that would have made it illegal. It is at fault if the
    rest can then no longer be dealt.
    """
    seat, number = info.turn, info.num_played + 1
    hand = held[seat] & ~info.played[seat]
    if not holds(legal_cards(info, hand), card):
        rule = broken_rule(info, hand, card)
        return refuse(_ILLEGAL + rule, number, card, seat, legal_cards(info, hand))
    untried = 0 if holds(legal_cards(info, hand | may_hold[seat]), card) else may_hold[seat]
    # The suit led goes first, so that following it is blamed only if the seat cannot be void.
    led = suit_cards(suit_of(info.winning_card)) if cards_in_trick(info) else 0
    while untried:
        # All the cards that one rule speaks against go together, so that the rule can be named.
        rest, rule = untried & led or untried, -1
        while rest:
            other, rest = only(lowest(rest)), without_lowest(rest)
            if holds(legal_cards(info, hand | other), card):
                untried &= ~other
            elif rule < 0 or rule == broken_rule(info, hand | other, card):
                rule, untried = broken_rule(info, hand | other, card), untried & ~other
                may_hold[seat] &= ~other
        if rule >= 0 and not _unknown_cards_fit(held, may_hold):
            return refuse(_NO_DEAL_FITS + rule, number, card, seat)
    return ACCEPTED


@kernel
def _unknown_cards_fit(held: Indices, may_hold: Indices) -> bool:
    """Hall's condition: each group of seats may hold as many cards as it has room for."""
    for group in range(1, 1 << NUM_SEATS):
        room = possible = 0
        for seat in range(NUM_SEATS):
            if group >> seat & 1:
                room, possible = room + HAND_SIZE - count(held[seat]), possible | may_hold[seat]
        if not 0 <= room <= count(possible):
            return False
    return True


@kernel
def _read_legal(position: Any, phase: int, info: Table) -> Refusal:
    """The position may narrow the cards that the rules allow."""
    hand = info.hands[info.turn]
    allowed = legal_cards(info, hand)
    info.legal = _cards_of(position, LEGAL) or allowed
    if info.legal & ~allowed:
        card = lowest(info.legal & ~allowed)
        return refuse(_NOT_LEGAL + broken_rule(info, hand, card), card, allowed)
    if phase == PASS_PHASE and count(info.legal | info.passed[info.turn]) < PASS_SIZE:
        return refuse(_PASS_SIZE + 3)
    return ACCEPTED
