"""Turns an observation back into the `View` that it was made from."""

from dataclasses import replace
from typing import Any

import numpy as np

from kafa.configs.errors import BadInput
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Card, Seat, cards_in, to_card_set
from kafa.envs.encoding.observation import (
    LAYOUT,
    MATCH_POINTS_UNIT,
    OBSERVATION_SIZE,
    RULE_POINTS_UNIT,
    Observation,
)
from kafa.envs.engine.hand import legal_cards
from kafa.envs.engine.table import DIRECTION_NAMES
from kafa.envs.rules import Rules
from kafa.envs.view import View, check_seat

_NOT_OURS = "This is not an observation that hearts_v0 gives"


def decode_observation(observation: Any, seat: Seat = 0) -> View:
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
    view = _read_view(vector, seat)
    if not np.allclose(view.observation(), vector, atol=1e-6):
        raise BadInput(f"{_NOT_OURS}: its parts contradict each other.")
    return view


def _read_view(vector: Observation, seat: Seat) -> View:
    def cards_of(part: str) -> tuple[Card, ...]:
        return tuple(np.flatnonzero(vector[LAYOUT[part]]).tolist())

    rules = _read_rules(vector[LAYOUT["rules"]].tolist())
    played = np.roll(vector[LAYOUT["played"]].reshape(NUM_SEATS, NUM_CARDS), seat, axis=0)
    in_order = sorted(cards_of("play_order"), key=vector[LAYOUT["play_order"]].__getitem__)
    shares = np.roll(vector[LAYOUT["totals"]], seat).tolist()
    view = View(
        seat=seat,
        hand=cards_of("hand"),
        legal=(),
        passed=cards_of("passed"),
        received=cards_of("received"),
        plays=tuple((int(played[:, card].argmax()), card) for card in in_order),
        pass_direction=DIRECTION_NAMES[vector[LAYOUT["pass_direction"]].argmax()],
        totals=tuple(round(share * rules.match_points) for share in shares),
        rules=rules,
    )
    if not vector[LAYOUT["to_act"]].any():
        return view
    return replace(view, legal=cards_in(legal_cards(view.sights()[0], to_card_set(view.hand))))


def _read_rules(values: list[float]) -> Rules:
    *options, hearts_cost_rank, moon_adds, moon_subtracts, jack, no_tricks, queen, match = values
    option_names = list(Rules.model_fields)[: len(options)]
    return Rules.load(
        Rules(),
        **{name: bool(value) for name, value in zip(option_names, options, strict=True)},
        heart_points="rank" if hearts_cost_rank else "flat",
        moon="add" if moon_adds else "subtract" if moon_subtracts else "none",
        jack_points=round(jack * RULE_POINTS_UNIT),
        no_tricks_points=round(no_tricks * RULE_POINTS_UNIT),
        queen_points=round(queen * RULE_POINTS_UNIT),
        match_points=round(match * MATCH_POINTS_UNIT),
    )
