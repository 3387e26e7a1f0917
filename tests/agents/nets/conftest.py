from functools import cache

import numpy as np
import pytest

from kafa.agents import load_agent
from kafa.agents.logits import trial_info_states
from kafa.envs import BatchEnv, Rules
from kafa.envs.decoding import info_states_from

RULE_SETS = {
    **{name: Rules.load(name) for name in ("maca-kizi", "spot", "omnibus")},
    "bare": Rules(passing=False, moon="subtract", must_break_hearts=False, queen_points=0),
    "options": Rules(
        lead_any_club=True,
        queen_breaks_hearts=True,
        clean_first_trick=False,
        lead_hearts_instead_of_queen=True,
        jack_points=7,
        no_tricks_points=-5,
        match_points=1,
    ),
    "house": Rules(moon="choose", tie_break=True, match_points=41),
}


@cache
def info_states_under(rules):
    """Random play from any seat and totals, and matches of seats that try for the moon."""
    agent, env = load_agent("shooter", rules), BatchEnv(3, rules=rules, episode="match")
    step, parts = env.reset(seed=1), [trial_info_states(416, rules)]
    for _ in range(200):
        parts.append(info_states_from(step.observation, step.action_mask))
        step = env.step(agent.act_observations(step.observation, step.action_mask))
    return np.concatenate(parts, dtype=parts[0].dtype)


@pytest.fixture(params=RULE_SETS)
def info_states(request):
    """About a thousand, under each of several rule sets."""
    return info_states_under(RULE_SETS[request.param]).copy()
