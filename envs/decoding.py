"""Turns observations back into views and information states.

An observation shows every rule but `pass_cycle`, `reset_totals` and `tie_break`. Those three come
from the `rules` that the caller gives, or else are the defaults.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, CardSet, Seat, check_seat
from kafa.envs.engine.bitboards import PENALTY_CARDS, count
from kafa.envs.engine.hand import legal_cards, play_card, start_hand
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import (
    HAND_OVER,
    MOON_ADD,
    MOON_CHOOSE,
    MOON_NONE,
    MOON_SUBTRACT,
    PASSING,
    PLAYING,
    InfoState,
    InfoStates,
    TableRules,
    new_tables,
    seat_after,
)
from kafa.envs.observation import (
    LAYOUT,
    MATCH_POINTS_UNIT,
    OBSERVATION_SIZE,
    RULE_POINTS_UNIT,
    Observation,
    write_observation,
)
from kafa.envs.rules import Rules, RulesLike
from kafa.envs.view import View

_HAND = LAYOUT["hand"].start
_PASSED = LAYOUT["passed"].start
_RECEIVED = LAYOUT["received"].start
_PLAYED = LAYOUT["played"].start
_ORDER = LAYOUT["play_order"].start
_POINTS = LAYOUT["points"].start
_TOTALS = LAYOUT["totals"].start
_DIRECTION = LAYOUT["pass_direction"].start
_PASSING = LAYOUT["passing"].start
_TO_ACT = LAYOUT["to_act"].start
_RULES = LAYOUT["rules"].start

_TOLERANCE = 1e-6
_NOT_OURS = "This is not an observation that hearts_v0 gives"


def decode_observation(observation: Any, seat: Seat = 0, rules: RulesLike | None = None) -> View:
    """The view behind an observation, given as the vector or as the env's dict.

    An observation is relative to its observer, so `seat` says who that was.
    """
    seat = check_seat(seat)
    if isinstance(observation, dict):
        observation = observation.get("observation")
    try:
        vector = np.asarray(observation, np.float32)
    except (TypeError, ValueError):
        raise BadInput(f"{_NOT_OURS}: it is not an array of numbers.") from None
    if vector.shape != (OBSERVATION_SIZE,):
        raise BadInput(f"{_NOT_OURS}: its shape is {vector.shape}, not ({OBSERVATION_SIZE},).")
    if not np.isfinite(vector).all():
        raise BadInput(f"{_NOT_OURS}: not all its values are finite.")
    info_states, bad_row = decode_info_states(np.array([vector]), rules)
    if bad_row >= 0:
        raise BadInput(f"{_NOT_OURS}: its parts contradict each other.")
    view = View.from_table(info_states[0], 0)
    return replace(
        view,
        seat=seat,
        plays=tuple(((place + seat) % NUM_SEATS, card) for place, card in view.plays),
        totals=view.totals[-seat:] + view.totals[:-seat],
        scores=view.scores and view.scores[-seat:] + view.scores[:-seat],
    )


def info_states_from(
    observation: Any, action_mask: Any, rules: RulesLike | None = None
) -> InfoStates:
    """(N, 532) observations and (N, 52) masks as the information states of seat 0.

    A finished hand's row may have any mask, as Gymnasium's vector envs give it one.
    """
    observations = _checked("observation", observation, OBSERVATION_SIZE, "f", "floats")
    masks = _checked("action_mask", action_mask, NUM_CARDS, "biuf", "zeros and ones")
    if len(masks) != len(observations):
        raise BadInput(
            f"{len(observations):,} observations need as many masks, not {len(masks):,}."
        )
    info_states, row = decode_info_states(np.ascontiguousarray(observations, np.float32), rules)
    if row >= 0:
        raise BadInput(f"Row {row} is not an observation that hearts_v0 gives: its parts disagree.")
    allowed = (masks != 0) @ (1 << np.arange(NUM_CARDS))
    is_playing = info_states["num_played"] < NUM_CARDS
    for is_bad, fault in (
        (allowed == 0, "has no legal card: its seat is not to act"),
        (
            is_playing & (allowed & ~info_states["legal"] != 0),
            "has a mask that allows an illegal card",
        ),
    ):
        if is_bad.any():
            raise BadInput(f"Row {is_bad.argmax()} {fault}.")
    info_states["legal"] = np.where(is_playing, allowed, allowed & -allowed)
    return info_states


def _checked(name: str, values: Any, width: int, kinds: str, content: str) -> NDArray[Any]:
    wanted = f"{name} must be an (N, {width}) array of {content}"
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError):
        raise BadInput(f"{wanted}, not {quote(values)}.") from None
    if array.shape[1:] != (width,) or array.dtype.kind not in kinds:
        raise BadInput(f"{wanted}, not one of shape {array.shape} and type {array.dtype}.")
    return array


def decode_info_states(
    observations: Observation, rules: RulesLike | None = None
) -> tuple[InfoStates, int]:
    """From contiguous (N, 532) float32: the info states, and the first bad row or -1.

    A row is bad if it does not encode back to itself.
    """
    house_rules = Rules() if rules is None else Rules.load(rules)
    info_states = InfoStates(new_tables(house_rules, len(observations)))
    return info_states, _read_all(observations, info_states)


@kernel
def _read_all(observations: Observation, info_states: InfoStates) -> int:
    again, order = np.empty(OBSERVATION_SIZE, np.float32), np.empty(NUM_CARDS + 1, np.int64)
    for row in range(len(info_states)):
        info, given = info_states[row], observations[row]
        _read(given, info, order)
        write_observation(info, 0, again)
        faults = count(info.hands[0]) > HAND_SIZE or info.rules.queen_points < 0
        wrong = 0
        for place in range(OBSERVATION_SIZE):
            wrong += not abs(again[place] - given[place]) <= np.float32(_TOLERANCE)
        if faults or wrong:
            return row
    return -1


@kernel
def _read(given: Observation, info: InfoState, order: NDArray[np.int64]) -> None:
    """Whatever the numbers are, this stays within bounds. `order` is scratch space."""
    _read_rules(given[_RULES:], info.rules)
    direction = 0
    for place in range(NUM_SEATS):
        info.totals[place] = _whole(given[_TOTALS + place], info.rules.match_points)
        direction = place if given[_DIRECTION + place] else direction
    start_hand(info, direction)
    info.phase = PASSING if given[_PASSING] else PLAYING
    order[:] = -1
    for card in range(NUM_CARDS):
        order[min(max(_whole(given[_ORDER + card], NUM_CARDS), 0), NUM_CARDS)] = card
    for card in order[1:]:
        if card < 0:
            break
        seat = 0
        for place in range(1, NUM_SEATS):
            seat |= place * (given[_PLAYED + place * NUM_CARDS + card] != 0)
        info.turn = seat
        play_card(info, card)
    if info.phase == HAND_OVER and info.rules.moon == MOON_CHOOSE:
        # The shooter chose by the totals before the hand, which are no longer shown.
        for place in range(NUM_SEATS):
            info.points[place] = _whole(
                given[_POINTS + place], points_in(info.rules, PENALTY_CARDS)
            )
    info.turn, info.hands[0] = 0, _cards(given[_HAND:])
    info.passed[seat_after(0, -info.direction)] = _cards(given[_RECEIVED:])
    info.passed[0] = _cards(given[_PASSED:])
    info.legal = legal_cards(info, info.hands[0]) if given[_TO_ACT] else 0


@kernel
def _read_rules(given: Observation, rules: TableRules) -> None:
    rules.passing, rules.clean_first_trick = given[0] != 0, given[1] != 0
    rules.lead_any_club, rules.must_break_hearts = given[2] != 0, given[3] != 0
    rules.queen_breaks_hearts, rules.lead_hearts_instead_of_queen = given[4] != 0, given[5] != 0
    rules.hearts_cost_rank = given[6] != 0
    if given[7]:
        rules.moon = MOON_CHOOSE if given[8] else MOON_ADD
    else:
        rules.moon = MOON_SUBTRACT if given[8] else MOON_NONE
    rules.jack_points = _whole(given[9], RULE_POINTS_UNIT)
    rules.no_tricks_points = _whole(given[10], RULE_POINTS_UNIT)
    rules.queen_points = _whole(given[11], RULE_POINTS_UNIT)
    rules.match_points = max(_whole(given[12], MATCH_POINTS_UNIT), 1)


@kernel
def _whole(share: float, unit: float) -> int:
    number = np.float64(share) * unit
    return int(np.rint(number)) if abs(number) < 2.0**31 else 0


@kernel
def _cards(flags: Observation) -> CardSet:
    cards = 0
    for card in range(NUM_CARDS):
        cards |= int(flags[card] != 0) << card
    return cards
