"""What the environments, the arena and the trainer ask of an agent."""

from typing import Protocol, TypeGuard, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import Card
from kafa.envs.engine.randomness import Keys
from kafa.envs.engine.table import Cards, Sights
from kafa.envs.view import View


@runtime_checkable
class Agent(Protocol):
    def act(self, view: View) -> Card:
        """Choose one of `view.legal`."""


@runtime_checkable
class BatchAgent(Agent, Protocol):
    """An agent that also moves at many tables in one call."""

    def act_batch(self, sights: Sights, draws: Keys) -> Cards:
        """Choose a legal card for each `Sight`. Any chance in it comes from that row's draw."""


def moves_in_batches(agent: Agent) -> TypeGuard[BatchAgent]:
    """Whether `act_batch` speaks for the agent: not if a subclass has replaced `act` alone."""
    for owner in (agent, *type(agent).__mro__):
        defined = getattr(owner, "__dict__", {})
        if "act_batch" in defined or "act" in defined:
            return "act_batch" in defined
    return hasattr(agent, "act_batch")


@runtime_checkable
class RankingAgent(Agent, Protocol):
    """An agent that can say how much it likes every card."""

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """One probability for each of the 52 cards, zero on illegal ones."""
