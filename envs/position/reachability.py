"""Decides whether a typed position could arise in a real hand, and says why not.

The engine replays the plays, each seat holding just the cards that it is known to have held.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from kafa.configs.errors import BadInput
from kafa.envs.cards import (
    HAND_SIZE,
    NUM_CARDS,
    NUM_SEATS,
    PASS_SIZE,
    TWO_OF_CLUBS,
    Card,
    Seat,
    card_name,
    card_names,
    cards_in,
    to_card_set,
)
from kafa.envs.engine.hand import apply_card, start_hand
from kafa.envs.engine.scoring import ends_match
from kafa.envs.engine.table import HOLD, new_tables, seat_after
from kafa.envs.hidden import HiddenCards
from kafa.envs.running.fixed_deals import parse_direction
from kafa.envs.running.legality import broken_rule
from kafa.envs.view import View


def complete_view(view: View) -> View:
    """`view` with its legal cards filled in, if its seat can be the one to act."""
    direction = parse_direction(view.pass_direction, view.rules)
    _check_repeats(view)
    _check_pass_sizes(view, direction)
    _check_hand_size(view)
    _check_totals(view)
    if view.is_passing:
        legal = _cards_to_pass(view)
    else:
        _check_passed_cards(view, seat_after(view.seat, direction))
        legal = _replay(view, seat_after(view.seat, direction))
    view = replace(view, legal=legal)
    HiddenCards(view)
    return view


def _played_by(view: View, seat: Seat) -> list[Card]:
    return [card for player, card in view.plays if player == seat]


def _check_repeats(view: View) -> None:
    played = [card for _, card in view.plays]
    for places, cards in (
        ("hand", view.hand),
        ("plays", played),
        ("passed", view.passed),
        ("received", view.received),
        ("hand and plays", [*view.hand, *played]),
        ("hand and passed", [*view.hand, *view.passed]),
        ("passed and received", [*view.passed, *view.received]),
    ):
        for card, times in Counter(cards).items():
            if times > 1:
                raise BadInput(f"{card_name(card)} is repeated: it is {times} times in {places}.")


def _check_pass_sizes(view: View, direction: int) -> None:
    if direction == HOLD and (view.passed or view.received):
        raise BadInput("Nobody passes in a hold hand, so passed and received must be empty.")
    has_begun_play = bool(view.plays or view.received)
    if len(view.passed) > PASS_SIZE or (has_begun_play and 0 < len(view.passed) < PASS_SIZE):
        raise BadInput(f"A seat passes 3 cards, but passed has {len(view.passed)}.")
    if len(view.received) not in (0, PASS_SIZE):
        raise BadInput(f"A seat receives 3 cards, but received has {len(view.received)}.")


def _check_hand_size(view: View) -> None:
    if len(view.plays) == NUM_CARDS:
        raise BadInput("All 52 cards have been played: the hand is over.")
    if len(view.passed) in range(1, PASS_SIZE):
        gone, verb = len(view.passed), "passed"
    else:
        gone, verb = len(_played_by(view, view.seat)), "played"
    if not view.is_passing and len(view.hand) != HAND_SIZE - gone:
        raise BadInput(
            f"Seat {view.seat} has {verb} {gone} of its 13 cards, so its hand must hold "
            f"{HAND_SIZE - gone}, not {len(view.hand)}."
        )


def _check_totals(view: View) -> None:
    if ends_match(new_tables(view.rules)[0]["rules"], np.array(view.totals, np.int32), 0):
        raise BadInput(
            f"A total of {max(view.totals)} would have ended the match, since match_points is "
            f"{view.rules.match_points} in these rules."
        )


def _cards_to_pass(view: View) -> tuple[Card, ...]:
    if len(view.passed) == PASS_SIZE:
        raise BadInput(
            f"Seat {view.seat} has passed its 3 cards and has no move until it receives 3. "
            "Add those to its hand."
        )
    return view.hand


def _check_passed_cards(view: View, receiver: Seat) -> None:
    for player, card in view.plays:
        if card in view.passed and player != receiver:
            raise BadInput(
                f"Seat {view.seat} passed {card_name(card)} {view.pass_direction} to seat "
                f"{receiver}, so seat {player} cannot have played it."
            )
    if strays := set(view.received) - {*view.hand, *_played_by(view, view.seat)}:
        raise BadInput(
            f"Seat {view.seat} received {card_names(sorted(strays))}, which it neither holds "
            "nor has played."
        )


def _replay(view: View, receiver: Seat) -> tuple[Card, ...]:
    """The legal cards after the plays, each of which must be in turn and legal."""
    table = new_tables(view.rules)[0]
    known = [to_card_set(_played_by(view, seat)) for seat in range(NUM_SEATS)]
    known[view.seat] |= to_card_set(view.hand)
    known[receiver] |= to_card_set(view.passed)
    leader = view.plays[0][0] if view.plays else view.seat
    holder = next((seat for seat, cards in enumerate(known) if cards >> TWO_OF_CLUBS & 1), None)
    if holder is None and leader != view.seat:
        known[leader] |= 1 << TWO_OF_CLUBS
    elif holder != leader:
        fault = f"seat {leader} lacks it" if holder is None else f"that is seat {holder}"
        raise BadInput(f"Seat {leader} cannot lead the first trick: 2C's holder does, and {fault}.")

    table["hands"] = known
    start_hand(table, HOLD)
    for number, (seat, card) in enumerate(view.plays, start=1):
        if seat != table["turn"]:
            raise BadInput(
                f"Play {number} ({card_name(card)}) is by seat {seat}, but {_whose_turn(table)}."
            )
        if not int(table["legal"]) >> card & 1:
            raise BadInput(
                f"Play {number} ({card_name(card)} by seat {seat}) is illegal: "
                f"{broken_rule(table, card)}, and it held {card_names(cards_in(table['legal']))}."
            )
        apply_card(table, card)
    if table["turn"] != view.seat:
        raise BadInput(f"Seat {view.seat} is not to act: {_whose_turn(table)}.")
    return cards_in(table["legal"])


def _whose_turn(table: Any) -> str:
    if table["num_played"] and not table["trick"]:
        return f"seat {table['turn']} won the last trick and leads"
    return f"it is seat {table['turn']}'s turn"
