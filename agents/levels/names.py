"""Levels by name: `easy`, `runs/mine@medium`, `pretrained@level=0.7`."""

from typing import TypeGuard, cast

from kafa.agents.levels.agent import LevelAgent, easy_faults
from kafa.agents.levels.sharpness import HasLogits
from kafa.configs.errors import BadInput, quote
from kafa.envs.protocols import Agent
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

LEVELS = {"easy": 0.0, "medium": 0.5, "hard": 1.0}


def names_level(setting: str | None) -> TypeGuard[str]:
    """Whether what follows a policy's `@` is meant as a level, and not as a temperature."""
    word = (setting or "").lower()
    return word in LEVELS or word.startswith("level")


def parse_level(level: str | float) -> float:
    """A level's name, a number, or `level=NUMBER`, as a number from 0 to 1."""
    text = str(level).lower().replace(" ", "")
    try:
        number = float(LEVELS.get(text, text.removeprefix("level=")))
    except ValueError:
        number = -1
    if not 0 <= number <= 1:
        raise BadInput(
            f"A level is {', '.join(LEVELS)} or a number from 0 to 1, as in @level=0.7, "
            f"not {quote(level)}."
        )
    return number


def at_level(
    policy: Agent, level: str | float, rules: RulesLike = DEFAULT_RULES, seed: int = 0
) -> Agent:
    """The agent of a policy, network or graph, playing at `level`. At 1, that is itself."""
    number = parse_level(level)
    if not hasattr(policy, "logits"):
        raise BadInput(f"Only a policy has levels, and a {type(policy).__name__} is not one.")
    if number == 1:
        return policy
    source = cast(HasLogits, policy)
    return LevelAgent(source, easy_faults(source, Rules.load(rules)).at(number), seed)
