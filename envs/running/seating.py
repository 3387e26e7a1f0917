"""Seats users' agents at tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NUM_SEATS, Seat
from kafa.envs.protocols import Agent
from kafa.envs.running.play_out import Seating

NOBODY = -1


def check_agent(agent: Any) -> Agent:
    if isinstance(agent, type) or not (hasattr(agent, "act") or hasattr(agent, "act_observations")):
        raise BadInput(
            "An agent is an object with act(view) or act_observations(observation, action_mask), "
            f"not {quote(agent)}."
        )
    checked: Agent = agent
    return checked


def seat_agents(by_seat: Mapping[Seat, Agent], size: int) -> tuple[list[Agent], Seating]:
    """The distinct agents, and their seats at `size` tables. Each moves in one batch for all."""
    distinct = {id(agent): agent for agent in by_seat.values()}
    seating = np.full((size, NUM_SEATS), NOBODY)
    for seat, agent in by_seat.items():
        seating[:, seat] = list(distinct).index(id(agent))
    return list(distinct.values()), seating
