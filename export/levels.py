"""Easy, medium and hard for an export: how each errs, and its measured strength."""

import logging
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kafa.agents.heuristic.agent import HeuristicAgent
from kafa.agents.levels import LEVELS, Faults, HasLogits, at_level, easy_faults
from kafa.agents.nets.network import MASKED_LOGIT
from kafa.agents.onnx import SMALLEST_PROBABILITY
from kafa.agents.policy import PolicyAgent
from kafa.envs.engine.table import InfoStates
from kafa.envs.rules import Rules
from kafa.eval.arena import measure_margin
from kafa.eval.statistics import Estimate

OPPONENT, SEATING = "heuristic", "1v3"

RANDOMNESS = {"easy": 0.9, "medium": 0.6, "hard": 0.0}
"""For a port that only samples: the entropy of its choices, as a share of random play's.

A fixed temperature would do little to a confident policy and ruin a hesitant one.
"""

_COLDEST, _HOTTEST = 1e-3, 1e3
_HALVINGS = 16


@dataclass(frozen=True)
class Level:
    faults: Faults
    temperature: float
    margin: Estimate


def temperature_for(randomness: float, logits: NDArray[np.float32]) -> float:
    """The temperature at which these positions' choices have that share of the most entropy."""
    if randomness == 0:
        return 0.0
    is_legal = logits > MASKED_LOGIT
    gaps = (logits - logits.max(1, keepdims=True)).clip(np.log(SMALLEST_PROBABILITY))
    wanted = randomness * np.log(is_legal.sum(1)).sum()
    low, high = _COLDEST, _HOTTEST
    for _ in range(_HALVINGS):
        middle = (low * high) ** 0.5
        weights = np.exp(gaps / middle) * is_legal
        totals = weights.sum(1)
        entropy = (np.log(totals) - (weights * gaps).sum(1) / middle / totals).sum()
        low, high = (middle, high) if entropy < wanted else (low, middle)
    return float(f"{low:.3g}")


def measure_levels(
    policy: PolicyAgent, rules: Rules, sample: InfoStates, deals: int, seed: int
) -> dict[str, Level]:
    """Each level's margin, as `kafa eval policy.onnx@LEVEL --vs heuristic` gives it.

    The policy plays in place of its graph, which has been held to it and is far slower.
    """
    levels, opponent = {}, HeuristicAgent(seed)
    faults, logits = easy_faults(policy, rules), policy.logits(sample)
    for name, level in LEVELS.items():
        agent = at_level(policy, level, rules, seed)
        margin = measure_margin(agent, opponent, rules, deals=deals, seed=seed, seating=SEATING)
        levels[name] = Level(faults.at(level), temperature_for(RANDOMNESS[name], logits), margin)
    for weaker, stronger in pairwise(levels):
        if levels[weaker].margin.high >= levels[stronger].margin.low:
            logging.getLogger("kafa").warning(
                f"Over {deals:,} deals, {stronger} is not clearly stronger than {weaker}. "
                "More deals may tell them apart, unless the policy is barely trained."
            )
    return levels


def easy_faults_by_rules(policy: HasLogits, rules: Rules) -> dict[str, float]:
    """What every level's faults follow from, under any rules that a game may load."""
    with_moon, without = (
        easy_faults(policy, Rules.load(rules, moon=way)) for way in ("add", "none")
    )
    return {
        "temperature_with_moon": with_moon.temperature,
        "temperature_without_moon": without.temperature,
        "fading": without.fading,
        "moon_blindness": without.moon_blindness,
    }
