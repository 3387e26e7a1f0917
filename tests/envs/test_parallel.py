import copy

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import parallel_api_test

from kafa.configs.errors import BadInput
from kafa.envs import ResetNeeded, hearts_v0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("rules", "episode"), [("maca-kizi", "hand"), ("spot", "match")])
def test_pettingzoos_checker(rules, episode):
    parallel_api_test(pettingzoo.make("parallel", "kafa/hearts-v0", rules=rules, episode=episode))


@pytest.mark.parametrize("reward", ["trick", "margin"])
def test_it_takes_the_steps_of_the_aec_env(reward):
    env, aec = hearts_v0.parallel_env(reward=reward), hearts_v0.env(reward=reward)
    (observations, infos), _ = env.reset(seed=2), aec.reset(seed=2)
    while env.agents:
        active = aec.agent_selection
        assert all(info == {"active_agent": active} for info in infos.values())
        card = observations[active]["action_mask"].argmax()
        actions = dict.fromkeys(env.agents) | {active: card}
        observations, rewards, terminations, truncations, infos = env.step(actions)
        aec.step(card)
        np.testing.assert_equal(observations, {agent: aec.observe(agent) for agent in aec.agents})
        np.testing.assert_equal(env.state(), aec.state())
        assert (rewards, terminations) == (aec.rewards, aec.terminations)
        assert not any(truncations.values())
    assert all(terminations.values())
    with pytest.raises(ResetNeeded):
        env.step({})


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (0, "a dict by agent"),
        ({"player_1": 0}, "player_0's turn"),
        ({"player_0": 0, "player0": 0}, "Did you mean"),
        ({"player_0": 52}, "not 52"),
    ],
)
def test_bad_actions_change_nothing(actions, message):
    env = hearts_v0.parallel_env()
    env.reset(seed=0, options={"pass_direction": "left"})
    twin = copy.copy(env)
    with pytest.raises(BadInput, match=message):
        env.step(actions)
    assert env.view() == twin.view()
    twin.step({"player_0": twin.view().legal[0]})
    assert env.view() != twin.view()
