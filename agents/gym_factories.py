"""The entry points of `kafa/Hearts-v0`: they turn the opponents' names into agents."""

from pathlib import Path
from typing import Any

from kafa.agents.loading import load_agent
from kafa.envs.gym.single_seat import SingleSeatEnv
from kafa.envs.gym.vector import SeatVectorEnv
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

DEFAULT_OPPONENTS = "heuristic"


def make_env(
    rules: RulesLike = DEFAULT_RULES, opponents: Any = DEFAULT_OPPONENTS, **arguments: Any
) -> SingleSeatEnv:
    """`opponents` is a name or an agent, or three of them in the order left, across, right."""
    rules = Rules.load(rules)
    return SingleSeatEnv(_load_opponents(opponents, rules), rules, **arguments)


def make_vector_env(
    num_envs: int = 1,
    rules: RulesLike = DEFAULT_RULES,
    opponents: Any = DEFAULT_OPPONENTS,
    **arguments: Any,
) -> SeatVectorEnv:
    rules = Rules.load(rules)
    return SeatVectorEnv(num_envs, _load_opponents(opponents, rules), rules, **arguments)


# `gymnasium.make` reads the render modes from the entry point.
make_env.metadata = SingleSeatEnv.metadata  # type: ignore[attr-defined]


def _load_opponents(opponents: Any, rules: Rules) -> Any:
    """A name that is given twice is loaded once, so that its seats move in one batch."""
    loaded: dict[str | Path, Any] = {}

    def load(opponent: Any) -> Any:
        if not isinstance(opponent, str | Path):
            return opponent
        if opponent not in loaded:
            loaded[opponent] = load_agent(opponent, rules)
        return loaded[opponent]

    if isinstance(opponents, list | tuple):
        return [load(opponent) for opponent in opponents]
    return load(opponents)
