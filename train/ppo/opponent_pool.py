"""The opponent pool: who sits at the learner's tables."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from kafa.agents.architectures.network import Network
from kafa.agents.loading import opened_agent
from kafa.agents.policy.agent import PolicyAgent
from kafa.agents.policy.policy_file import Policy
from kafa.envs.cards import NUM_SEATS
from kafa.envs.engine.randomness import Key
from kafa.envs.engine.table import Indices
from kafa.envs.protocols import Agent
from kafa.train.ppo.learner import Learner
from kafa.train.ppo.rollout import LEARNER
from kafa.train.recipe import PAST, Recipe


@contextmanager
def named_agents(recipe: Recipe) -> Iterator[dict[str, Agent]]:
    """The recipe's opponents and its yardstick, by name."""
    with ExitStack() as cleanup:
        yield {
            name: cleanup.enter_context(opened_agent(name, recipe.rules, recipe.seed))
            for name in dict.fromkeys([*recipe.opponents, recipe.yardstick_name])
            if name != PAST
        }


def agent_of(network: Network, recipe: Recipe, temperature: float = 0.0) -> PolicyAgent:
    return PolicyAgent(Policy(network, recipe.rules), temperature=temperature)


def draw_seating(
    learner: Learner, agents: dict[str, Agent], num_tables: int, key: Key
) -> tuple[dict[str, Agent], Indices]:
    """This update's opponents, and (N, 4) who sits where, as `play_episodes` takes them.

    A table holds the learner and copies of one opponent. One past snapshot serves the whole
    update, so that its moves form large batches too.
    """
    recipe, generator = learner.recipe, np.random.default_rng(key)
    snapshots = learner.snapshots or [learner.average.actor]
    past = agent_of(snapshots[generator.integers(len(snapshots))], recipe, temperature=1.0)
    opponents = {name: past if name == PAST else agents[name] for name in recipe.opponents}

    shares = np.array([recipe.self_play_share, *recipe.opponents.values()])
    players = generator.choice(len(shares), num_tables, p=shares / shares.sum())
    seats_taken = generator.choice(recipe.opponent_seats, num_tables)
    seat_order = generator.permuted(np.tile(np.arange(NUM_SEATS), (num_tables, 1)), axis=1)
    seating = np.where(seat_order < seats_taken[:, None], players[:, None], LEARNER)
    return opponents, seating.astype(np.int64)
