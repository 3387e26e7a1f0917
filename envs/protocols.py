"""What the environments, the arena and the trainer ask of an agent."""

from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import Card
from kafa.envs.engine.rng import Keys
from kafa.envs.engine.table import Cards, InfoStates
from kafa.envs.observation import Mask, Observation
from kafa.envs.view import View


@runtime_checkable
class Agent(Protocol):
    def act(self, view: View) -> Card:
        """Choose one of `view.legal`."""


@runtime_checkable
class BatchAgent(Agent, Protocol):
    """An agent that also moves at many tables in one call."""

    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        """Choose a legal card for each `InfoState`. Any chance in it comes from that row's key."""


@runtime_checkable
class ObservationAgent(Protocol):
    """An agent that moves at many tables from the env's arrays. It needs no `act`."""

    def act_observations(self, observation: Observation, action_mask: Mask) -> Cards:
        """Choose a legal card for each row of (N, 532) observations and (N, 52) masks."""


_WAYS_TO_ASK = ("act_batch", "act_observations", "act")


def way_to_ask(agent: object) -> str | None:
    """The quickest method that speaks for the agent, even if a subclass replaced `act` alone."""
    for owner in (agent, *type(agent).__mro__):
        for name in _WAYS_TO_ASK:
            if name in getattr(owner, "__dict__", {}):
                return name
    return next((name for name in _WAYS_TO_ASK if hasattr(agent, name)), None)


def moves_in_batches(agent: Agent) -> bool:
    return way_to_ask(agent) != "act"


@runtime_checkable
class RankingAgent(Agent, Protocol):
    """An agent that can say how much it likes every card."""

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """One probability for each of the 52 cards, zero on illegal ones."""
