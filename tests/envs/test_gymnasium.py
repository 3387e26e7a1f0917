import copy
import pickle
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from kafa.agents import load_agent
from kafa.agents.baselines import DuckAgent
from kafa.configs.errors import BadInput
from kafa.envs import IllegalAction, ResetNeeded, hearts_v0
from kafa.envs.protocols import AgentFailure

ID = "kafa/Hearts-v0"


class Lowest:
    """An agent with no batched path, which notes the seats that it is asked for."""

    def __init__(self):
        self.seats, self.is_closed = set(), False

    def act(self, view):
        self.seats.add(view.seat)
        return view.legal[0]

    def close(self):
        self.is_closed = True


def highest_legal(observation):
    return 51 - observation["action_mask"][..., ::-1].argmax(axis=-1)


def row_of(observations, row):
    return {name: rows[row] for name, rows in observations.items()}


@pytest.mark.filterwarnings("ignore:.*lowest legal card")
@pytest.mark.parametrize(("rules", "episode"), [("maca-kizi", "hand"), ("spot", "match")])
def test_gymnasiums_checker(rules, episode):
    check_env(gymnasium.make(ID, rules=rules, episode=episode, opponents="random"))


def test_the_default_env_has_masks_and_heuristic_opponents():
    env, explicit = gymnasium.make(ID), gymnasium.make(ID, opponents="heuristic")
    (observation, _), _ = env.reset(seed=0), explicit.reset(seed=0)
    terminated = False
    while not terminated:
        assert np.array_equal(env.action_masks(), observation["action_mask"])
        card = highest_legal(observation)
        observation, _, terminated, _, _ = env.step(card)
        np.testing.assert_equal(explicit.step(card)[0], observation)
    with pytest.raises(ResetNeeded, match="is over"):
        env.step(0)


@pytest.mark.parametrize("seat", [0, 2])
@pytest.mark.parametrize(
    ("rules", "episode", "reward"),
    [("maca-kizi", "hand", "trick"), ("spot", "match", "margin"), ("classic", "match", "win")],
)
def test_the_vector_env_is_the_aec_env_with_three_seats_filled(rules, episode, reward, seat):
    settings = {"rules": rules, "episode": episode, "reward": reward}
    envs = gymnasium.make_vec(
        ID, 3, opponents="duck", seat=seat, autoreset_mode="same_step", **settings
    )
    aec, duck, learner = hearts_v0.env(**settings), load_agent("duck"), f"player_{seat}"
    observations, _ = envs.reset(seed=3)
    for number in range(2):
        aec.reset(seed=None if number else 3)
        rewards = [0.0]
        for agent in aec.agent_iter():
            observation, paid, terminated, _, _ = aec.last()
            if agent != learner:
                aec.step(None if terminated else duck.act(aec.view()))
                continue
            assert paid == rewards[0]
            if terminated:
                aec.step(None)
                continue
            np.testing.assert_equal(row_of(observations, 0), observation)
            observations, rewards, done, _, infos = envs.step(highest_legal(observations))
            aec.step(highest_legal(observation))
        assert done[0]
        np.testing.assert_equal(infos["final_obs"][0], aec.observe(learner))


@pytest.mark.parametrize("size", [1, 6])
@pytest.mark.parametrize(
    "names", [("random", "duck", "random"), ("shooter", "pretrained@0.5", "easy")]
)
def test_opponents_play_in_the_kernel_as_they_do_when_asked(names, size, monkeypatch):
    settings = {"episode": "match", "reward": "trick", "seat": 1}
    agents = [load_agent(name) for name in names]
    asked = [SimpleNamespace(act_batch=agent.act_batch) for agent in agents]
    for agent in agents:
        monkeypatch.setattr(type(agent), "act_batch", None)
    quick, slow = (
        gymnasium.make_vec(ID, size, opponents=each, **settings) for each in (agents, asked)
    )
    np.testing.assert_equal(quick.reset(seed=4), slow.reset(seed=4))
    for _ in range(250):
        cards = slow.action_masks().argmax(axis=1)
        np.testing.assert_equal(quick.step(cards), slow.step(cards))


def test_a_subclass_of_a_built_in_opponent_is_not_bypassed():
    class Mine(DuckAgent):
        def act(self, view):
            return view.legal[0]

    mine, lowest = (gymnasium.make(ID, opponents=each, seat=3) for each in (Mine(), Lowest()))
    np.testing.assert_equal(mine.reset(seed=0), lowest.reset(seed=0))
    for _ in range(13):
        card = mine.view().legal[0]
        np.testing.assert_equal(mine.step(card), lowest.step(card))


def test_opponents_sit_left_across_and_right_and_are_closed():
    opponents = [Lowest(), Lowest(), Lowest()]
    env = gymnasium.make(ID, opponents=opponents, seat=2)
    env.reset(seed=0)
    for _ in range(8):
        env.step(env.view().legal[0])
    env.close()
    assert [(one.seats, one.is_closed) for one in opponents] == [({s}, True) for s in (3, 0, 1)]


def test_an_illegal_card_is_substituted_by_default():
    env = gymnasium.make(ID, opponents="duck")
    observation, info = env.reset(seed=0, options={"pass_direction": "left"})
    assert info == {"illegal_action": False}
    with pytest.warns(UserWarning, match="lowest legal card"):
        *_, info = env.step(observation["action_mask"].argmin())
    assert info == {"illegal_action": True}
    assert env.view().passed == (observation["action_mask"].argmax(),)


@pytest.mark.parametrize(("illegal", "bad_card"), [("raise", None), ("substitute", 52)])
def test_one_bad_action_changes_no_table(illegal, bad_card):
    envs = gymnasium.make_vec(ID, 4, opponents="duck", illegal=illegal)
    masks = envs.reset(seed=0)[0]["action_mask"]
    cards, before = masks.argmax(axis=1), pickle.dumps(envs)
    cards[3] = bad_card or masks[3].argmin()
    with pytest.raises(IllegalAction, match="Table 3"):
        envs.step(cards)
    assert pickle.dumps(envs) == before


def test_after_an_opponent_fails_only_a_reset_will_do():
    opponent = Lowest()
    env = gymnasium.make(ID, opponents=opponent)
    env.reset(seed=0, options={"pass_direction": "hold"})
    opponent.act = lambda view: 99
    with pytest.raises(AgentFailure, match="99"):
        env.step(env.view().legal[0])
    with pytest.raises(ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"opponents": "dack"}, "Did you mean 'duck'"),
        ({"opponents": ["duck", "duck"]}, "or three"),
        ({"opponents": 3}, "an object with act"),
        ({"opponents": Lowest}, "an object with act"),
        ({"seat": 4}, "A seat is"),
    ],
)
@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_bad_arguments_are_refused(make, arguments, message):
    with pytest.raises(BadInput, match=message):
        make(ID, **arguments)


@pytest.mark.parametrize("clone", [copy.copy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_in_mid_hand_plays_on_alike(clone):
    env = gymnasium.make(ID, opponents="random")
    env.reset(seed=0)
    env.step(env.view().legal[0])
    twin = clone(env)
    for _ in range(10):
        card = env.view().legal[0]
        np.testing.assert_equal(twin.step(card), env.step(card))


def test_gymnasium_collects_frames():
    env = gymnasium.make(ID, opponents="duck", render_mode="rgb_array_list")
    observation, _ = env.reset(seed=0)
    env.step(highest_legal(observation))
    assert [frame.shape for frame in env.render()] == [(640, 960, 3)] * 2
    envs = gymnasium.make_vec(ID, 2, opponents="duck", render_mode="rgb_array")
    envs.reset(seed=0)
    assert [frame.shape for frame in envs.render()] == [(640, 960, 3)] * 2
