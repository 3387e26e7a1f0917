"""Turns an observation back into the `View` that it was made from."""

from dataclasses import replace
from typing import Any

import numpy as np

from kafa.configs.errors import BadInput
from kafa.envs.cards import NUM_SEATS, Seat
from kafa.envs.encoding.observation import OBSERVATION_SIZE
from kafa.envs.encoding.sights import read_sights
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
    sights, bad_row = read_sights(np.array([vector]))
    if bad_row >= 0:
        raise BadInput(f"{_NOT_OURS}: its parts contradict each other.")
    view = View.from_table(sights[0], 0)
    plays = tuple(((place + seat) % NUM_SEATS, card) for place, card in view.plays)
    return replace(view, seat=seat, plays=plays, totals=view.totals[-seat:] + view.totals[:-seat])
