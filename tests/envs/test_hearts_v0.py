import copy
import io
import pickle
import random
import sys

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, render_test, seed_test

from helpers import cards
from kafa.configs.errors import BadInput
from kafa.envs import STATE_LAYOUT, IllegalAction, ResetNeeded, Rules, hearts_v0

DEAL = [
    "2C 3C 4C 5C 2D 3D 4D 2H 3H 4H 2S 3S 4S",
    "6C 7C 8C 9C 5D 6D 7D 5H 6H 7H 5S 6S 7S",
    "TC JC QC KC AC 8D 9D TD 8H 9H TH 8S 9S",
    "JD QD KD AD JH QH KH AH TS JS QS KS AS",
]


def dealt(direction="hold", **arguments):
    env = hearts_v0.env(**arguments)
    env.reset(seed=0, options={"deal": DEAL, "pass_direction": direction})
    return env


def play_out(env, seed=0):
    """Random play to the end: each step's agent, observation and reward."""
    choices, steps = random.Random(seed), []
    for agent in env.agent_iter():
        observation, reward, terminated, truncated, _ = env.last()
        assert not truncated
        steps.append((agent, observation["observation"].tobytes(), reward))
        legal = np.flatnonzero(observation["action_mask"]).tolist()
        env.step(None if terminated else choices.choice(legal))
    return steps


def earnings(steps):
    return [sum(paid for who, _, paid in steps if who == agent) for agent in hearts_v0.AGENTS]


@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")
@pytest.mark.parametrize("rules", ["maca-kizi", "spot"])
@pytest.mark.parametrize("episode", ["hand", "match"])
def test_pettingzoos_own_tests(rules, episode):
    api_test(hearts_v0.env(rules, episode, "trick"), num_cycles=400)
    seed_test(lambda: hearts_v0.env(rules, episode), num_cycles=100)


def test_pettingzoos_render_test():
    render_test(hearts_v0.env)


def test_it_is_registered():
    assert pettingzoo.make("aec", "kafa/hearts-v0", rules="spot").rules.name == "spot"


@pytest.mark.parametrize(("direction", "moves"), [("left", 64), ("hold", 52)])
def test_a_hand_finishes(direction, moves):
    env = dealt(direction)
    assert len(play_out(env)) == moves + 4
    assert env.agents == []


@pytest.mark.parametrize(("direction", "receiver"), [("left", 1), ("across", 2), ("right", 3)])
def test_passed_cards_arrive_only_when_all_have_chosen(direction, receiver):
    env = dealt(direction)
    for move in range(12):
        assert env.agent_selection == f"player_{move // 3}"
        assert env.view(f"player_{receiver}").received == ()
        env.step(env.view().legal[0])
    assert env.view(f"player_{receiver}").received == tuple(cards("2C 2D 2H"))
    assert env.agent_selection == f"player_{receiver}"


def test_only_the_seat_to_act_has_a_mask():
    env = dealt("left")
    assert [env.observe(agent)["action_mask"].sum() for agent in env.agents] == [13, 0, 0, 0]


@pytest.mark.parametrize("rules", ["maca-kizi", "spot", Rules(no_tricks_points=-5, jack_points=-9)])
def test_rewards_agree_with_a_matchs_totals(rules):
    earned = {}
    for reward in ("penalty", "trick", "margin", "win"):
        env = hearts_v0.env(rules, "match", reward)
        env.reset(seed=4)
        assert env.view().pass_direction == "left"
        earned[reward] = np.array(earnings(play_out(env)))
    totals = np.array(env.view("player_0").totals)
    assert totals.max() >= env.rules.match_points
    assert earned["penalty"].tolist() == earned["trick"].tolist() == (-totals).tolist()
    assert earned["margin"] == pytest.approx((totals.sum() - totals) / 3 - totals, abs=1e-3)
    is_lowest = totals == totals.min()
    assert earned["win"] == pytest.approx(is_lowest / is_lowest.sum())


def test_a_seed_fixes_every_later_episode():
    def first_views(seed):
        env, views = hearts_v0.env(), []
        for episode in range(24):
            env.reset(seed=None if episode else seed)
            views.append(env.view("player_0"))
        return views

    views = first_views(1)
    assert views == first_views(1)
    assert len({view.hand for view in views + first_views(2) + first_views(None)}) == 72
    assert {view.pass_direction for view in views} == {"left", "right", "across", "hold"}


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))]
)
def test_a_copy_in_mid_hand_is_the_same_game_and_independent(clone):
    env = dealt("left", episode="match", reward="trick")
    for _ in range(30):
        env.step(env.view().legal[-1])
    twin = clone(env)
    assert play_out(twin) == play_out(env)


def test_each_observation_is_current_and_the_callers_own():
    env = dealt("left")
    for _ in range(64):
        env.step(env.view().legal[0])
        agent, expected = env.agent_selection, env.view().observation()
        for observation in (env.last()[0], env.observe(agent), env.last()[0]):
            assert np.array_equal(observation["observation"], expected)
            assert tuple(np.flatnonzero(observation["action_mask"])) == env.view().legal
            observation["observation"][:] = observation["action_mask"][:] = 9
    env.reset(options={"pass_direction": "left"})
    env.step(env.view().legal[0])
    env.reset(options={"pass_direction": "left"})  # The last step's observation was never read.
    assert np.array_equal(env.last()[0]["observation"], env.view().observation())


def test_last_goes_through_a_subclasss_observe():
    class Flat(hearts_v0.raw_env):
        def observe(self, agent):
            return super().observe(agent)["observation"]

    env = Flat()
    env.reset(seed=0)
    env.step(env.view().legal[0])
    assert env.last()[0].shape == (532,)


def test_rewards_are_those_of_the_last_step_alone():
    env = dealt(episode="match", reward="trick")
    for _ in range(120):
        before = env.view("player_0")
        env.step(env.view().legal[-1])
        assert len(before.trick) == 3 or not any(env.rewards.values())


def test_agent_iter_stops_at_its_limit_and_can_be_used_again():
    turns = dealt("left").agent_iter(2)
    assert list(turns) == list(turns) == ["player_0"] * 2


def test_the_state_shows_every_hand():
    env = dealt("left")
    env.step(0)
    state = env.state()
    assert env.state_space.contains(state)
    hands = state[STATE_LAYOUT["hands"]].reshape(4, 52)
    assert np.flatnonzero(hands[3]).tolist() == sorted(cards(DEAL[3]))
    assert np.flatnonzero(state[STATE_LAYOUT["passed"]]).tolist() == [0]
    assert state[STATE_LAYOUT["turn"]].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("opening", "card", "reason"),
    [
        ("", "3C", "first lead must be 2C"),
        ("", "AS", "does not hold"),
        ("2C", "5D", r"follow suit \(clubs\)"),
        ("2C 6C TC", "QS", "first trick"),
        ("2C 6C TC AS", "8H", "until hearts are broken"),
    ],
)
def test_an_illegal_card_names_the_rule_and_changes_nothing(opening, card, reason):
    env = dealt()
    for played in cards(opening):
        env.step(played)
    before = pickle.dumps(env)
    with pytest.raises(IllegalAction, match=reason):
        env.step(cards(card)[0])
    assert pickle.dumps(env) == before


@pytest.mark.parametrize("illegal", ["raise", "substitute"])
@pytest.mark.parametrize("action", [0.0, "2C", None, False, np.False_, -1, 52, 2**64, [0]])
def test_what_is_no_card_is_refused(action, illegal):
    env = dealt(illegal=illegal)
    with pytest.raises(IllegalAction, match="integer card id"):
        env.step(action)
    assert env.view().plays == ()


@pytest.mark.parametrize("action", [np.int8(0), np.uint64(0), np.array(0)])
def test_any_integer_type_is_an_action(action):
    env = dealt()
    env.step(action)
    assert env.view().plays == ((0, 0),)


def test_substitution_warns_once_and_is_flagged(recwarn):
    env = dealt(illegal="substitute")
    assert env.infos["player_0"] == {"illegal_action": False}
    for card in cards("AS AS AC"):
        env.step(card)
    assert ["lowest legal card" in str(warning.message) for warning in recwarn] == [True]
    assert [card for _, card in env.view().plays] == cards("2C 6C AC")
    assert [info["illegal_action"] for info in env.infos.values()] == [True, True, False, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"deal": [DEAL[0], DEAL[0], DEAL[2], DEAL[3]]}}, "repeats a card: 2C"),
        ({"options": {"deal": DEAL[:3]}}, "four hands, not 3"),
        ({"options": {"deal": [*DEAL[:3], "AS"]}}, "seat 3 1 cards"),
        ({"options": {"deal": [*DEAL[:3], range(40, 53)]}}, "52 is not a card"),
        ({"options": {"deal": 7}}, "four lists"),
        ({"options": {"pass_direction": "lft"}, "seed": 9}, "Did you mean 'left'"),
        ({"options": {"direction": "left"}}, "Did you mean 'pass_direction'"),
        ({"options": ["deal"]}, "are a dict"),
        ({"seed": -1}, "A seed is"),
        ({"seed": 1.5}, "A seed is"),
    ],
)
def test_a_bad_reset_changes_nothing(arguments, message):
    env = dealt()
    env.step(0)
    before = pickle.dumps(env)
    with pytest.raises(BadInput, match=message):
        env.reset(**arguments)
    assert pickle.dumps(env) == before


@pytest.mark.parametrize(
    ("arguments", "nearest"),
    [
        ({"rules": "maca_kizi"}, "maca-kizi"),
        ({"episode": "mach"}, "match"),
        ({"reward": "tricks"}, "trick"),
        ({"illegal": "substitue"}, "substitute"),
        ({"render_mode": "rgb"}, "rgb_array"),
    ],
)
def test_a_misspelt_argument_names_the_nearest(arguments, nearest):
    with pytest.raises(BadInput, match=f"Did you mean '{nearest}'"):
        hearts_v0.env(**arguments)


def test_rules_without_passing_refuse_a_direction():
    with pytest.raises(BadInput, match="no passing"):
        dealt("left", rules=Rules(passing=False))


def test_use_out_of_order_is_refused():
    env = hearts_v0.env()
    for use in (env.last, env.state, env.view, env.agent_iter, lambda: env.step(0)):
        with pytest.raises(ResetNeeded, match="first"):
            use()
    env.reset()
    with pytest.raises(BadInput, match="Unknown agent"):
        env.observe("player_4")
    play_out(env)
    with pytest.raises(ResetNeeded, match="is over"):
        env.step(0)


def test_text_rendering():
    env = dealt(render_mode="ansi")
    for card in cards("2C 6C TC AS"):
        env.step(card)
    assert env.render().splitlines() == [
        "maca-kizi, no pass, trick 2",
        "  player_0  points 0    3♣ 4♣ 5♣ 2♦ 3♦ 4♦ 2♥ 3♥ 4♥ 2♠ 3♠ 4♠",
        "  player_1  points 0    7♣ 8♣ 9♣ 5♦ 6♦ 7♦ 5♥ 6♥ 7♥ 5♠ 6♠ 7♠",
        "> player_2  points 0    J♣ Q♣ K♣ A♣ 8♦ 9♦ T♦ 8♥ 9♥ T♥ 8♠ 9♠",
        "  player_3  points 0    J♦ Q♦ K♦ A♦ J♥ Q♥ K♥ A♥ T♠ J♠ Q♠ K♠",
        "Taken by player_2: player_0 2♣, player_1 6♣, player_2 T♣, player_3 A♠",
    ]


def test_human_rendering_prints_even_without_suit_symbols(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", pipe)
    dealt(render_mode="human").step(0)
    pipe.seek(0)
    assert "On the table: player_0 2C" in pipe.read()


def test_the_picture_follows_the_game():
    env = dealt("left", render_mode="rgb_array")
    frames = [env.render()]
    for _ in range(64):
        env.step(env.view().legal[0])
        frames.append(env.render())
    assert {(frame.shape, frame.dtype.name) for frame in frames} == {((640, 960, 3), "uint8")}
    assert not any(map(np.array_equal, frames, frames[1:]))
