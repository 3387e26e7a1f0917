"""What kafa asks of an agent.

Users write any of three methods: `act`, `act_observations` or `act_batch`. Inside kafa there is
one interface, `act_batch`, and the function of that name adapts any agent to it.
"""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import Card
from kafa.envs.engine.rng import Keys
from kafa.envs.engine.table import Cards, InfoStates
from kafa.envs.legality import IllegalAction, action_to_card
from kafa.envs.observation import Mask, Observation, masks_of, observations_of
from kafa.envs.view import View

AGENT_METHODS = ("act_batch", "act_observations", "act")
"""Quickest first."""


@runtime_checkable
class Agent(Protocol):
    def act(self, view: View) -> Card:
        """Choose one of `view.legal`."""


@runtime_checkable
class ObservationAgent(Protocol):
    """An agent that moves at many tables from the env's arrays. It needs no `act`."""

    def act_observations(self, observation: Observation, action_mask: Mask) -> Cards:
        """Choose a legal card for each row of (N, 532) observations and (N, 52) masks."""


@runtime_checkable
class BatchAgent(Agent, Protocol):
    """An agent that moves at many tables in one call, with nothing encoded."""

    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        """Choose a legal card for each `InfoState`. Any chance in it comes from that row's key."""


@runtime_checkable
class RankingAgent(Agent, Protocol):
    """An agent that can say how much it likes every card."""

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """One probability for each of the 52 cards, zero on illegal ones."""


class AgentFailure(BadInput):
    """An agent raised, or chose no legal card, in the row with index `row`."""

    def __init__(self, reason: str, row: int = 0) -> None:
        super().__init__(reason)
        self.row = row


class AgentTimeout(AgentFailure):
    """An agent took longer than it was allowed."""


def check_agent(agent: Any) -> Agent:
    if isinstance(agent, type) or not any(hasattr(agent, name) for name in AGENT_METHODS):
        raise BadInput(
            "An agent is an object with act(view) or act_observations(observation, action_mask), "
            f"not {quote(agent)}."
        )
    checked: Agent = agent
    return checked


def users_method(agent: object) -> str | None:
    """The quickest of the agent's methods that was written outside kafa, if any was."""
    for name in AGENT_METHODS:
        method = getattr(agent, name, None)
        if method and not str(getattr(method, "__module__", "")).startswith("kafa."):
            return name
    return None


def method_to_call(agent: object) -> str:
    """A user's method wins over those that it inherits from kafa, which would bypass it."""
    own = ("act_batch", "act", "act_observations")  # Kafa's `act_observations` wraps the others.
    return users_method(agent) or next((name for name in own if hasattr(agent, name)), "act")


def act_batch(agent: Any, info_states: InfoStates, keys: Keys) -> Cards:
    """Ask any agent about N info states: (N,) cards, legal or not, or else an `AgentFailure`."""
    method, row = method_to_call(agent), 0
    try:
        if method == "act":
            cards = np.empty(len(info_states), np.int64)
            for row in range(len(info_states)):
                info = info_states[row]
                cards[row] = action_to_card(agent.act(View.from_table(info, int(info["turn"]))))
            return cards
        if method == "act_batch":
            answer = agent.act_batch(info_states, keys)
        else:
            answer = agent.act_observations(observations_of(info_states), masks_of(info_states))
        cards = np.asarray(answer)
        if cards.shape != info_states.shape or cards.dtype.kind not in "iu":
            raise IllegalAction(f"{method} must return {len(info_states)} integer card ids.")
        return np.ascontiguousarray(cards, np.int64)
    except BadInput as error:
        kind = AgentTimeout if isinstance(error, AgentTimeout) else AgentFailure
        raise kind(str(error), row) from error
    except (Exception, SystemExit) as error:
        raise AgentFailure(f"It raised {type(error).__name__}: {error}", row) from error
