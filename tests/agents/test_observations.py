"""Agents are asked, and answer, with the env's own arrays."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from helpers import random_views
from kafa.agents import load_agent
from kafa.configs.errors import BadInput
from kafa.envs import LAYOUT, Game, GameBatch, Rules
from kafa.envs.decoding import info_states_from
from kafa.eval.arena import measure_margin

HOUSE = Rules(
    passing=False, lead_any_club=True, jack_points=-7, no_tricks_points=3, moon="subtract"
)


def arrays_of(views):
    masks = np.zeros((len(views), 52), np.int8)
    for mask, view in zip(masks, views, strict=True):
        mask[list(view.legal)] = 1
    return np.stack([view.observation() for view in views]), masks


@pytest.fixture(scope="module")
def positions():
    games = (
        random_views(rules, seed, is_match=True)
        for seed in range(7)
        for rules in ("maca-kizi", "spot", HOUSE)
    )
    views = [view for game in games for view in game][:10_000]
    assert len(views) == 10_000
    return views, arrays_of(views)


@pytest.mark.parametrize("name", ["random", "duck", "heuristic", "shooter", "pretrained"])
def test_act_observations_equals_act(name, positions):
    views, arrays = positions
    agent = load_agent(name)
    assert load_agent(name).act_observations(*arrays).tolist() == list(map(agent.act, views))


def test_a_narrower_mask_is_kept_to(positions):
    observations, masks = positions[1]
    lowest = np.eye(52, dtype=bool)[masks.argmax(1)]
    assert (load_agent("heuristic").act_observations(observations, lowest) == masks.argmax(1)).all()


def changed(array, place, value):
    array = array.copy()
    array[1, place] = value
    return array


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda o, m: (o[0], m[0]), r"observation must be an \(N, 532\) array of floats"),
        (lambda o, m: (o.astype(int), m), "type int64"),
        (lambda o, m: ({"observation": o}, m), "observation must be"),
        (lambda o, m: (o, m[:, :13]), r"action_mask must be an \(N, 52\)"),
        (lambda o, m: (o, m[:2]), "3 observations need as many masks, not 2"),
        (lambda o, m: (o, changed(m, slice(None), 0)), "Row 1 has no legal card"),
        (lambda o, m: (o, changed(m, slice(None), 1)), "Row 1 has a mask that allows an illegal"),
        (lambda o, m: (changed(o, LAYOUT["totals"], np.nan), m), "Row 1 is not an observation"),
        (lambda o, m: (changed(o, LAYOUT["play_order"], 1e30), m), "Row 1 is not an observation"),
    ],
)
def test_bad_arrays_are_refused(spoil, message):
    with pytest.raises(BadInput, match=message):
        load_agent("duck").act_observations(*spoil(*arrays_of(list(random_views())[20:23])))


def test_noise_is_refused_and_harms_nothing():
    for row in np.random.default_rng(0).choice([0, 0.5, 1, -3, np.inf], (300, 1, 532)):
        with pytest.raises(BadInput, match="not an observation"):
            info_states_from(row, np.ones((1, 52)))


@pytest.mark.parametrize("name", ["random", "heuristic", "pretrained"])
def test_act_batch_refuses_observations_and_a_seat_that_is_not_to_act(name):
    game, agent, keys = Game(), load_agent(name), np.zeros(1, np.int64)
    with pytest.raises(BadInput, match="Give observations to act_observations"):
        agent.act_batch(game.view().observation()[None], keys)
    with pytest.raises(BadInput, match="not to act"):
        agent.act_batch(game.view((game.turn + 1) % 4).info_states(), keys)


class ArraysOnly:
    def __init__(self):
        self.inner, self.sizes = load_agent("heuristic"), []

    def act_observations(self, observation, action_mask):
        self.sizes.append(len(observation))
        return self.inner.act_observations(observation, action_mask)


def test_a_users_agent_needs_no_act():
    mine, duck = ArraysOnly(), load_agent("duck")
    margins = [measure_margin(each, duck, deals=100, seed=0) for each in (mine, mine.inner)]
    assert margins[0] == margins[1]
    assert np.mean(mine.sizes) > 50
    env = gymnasium.make("kafa/Hearts-v0", opponents=mine)
    assert env.reset(seed=0)[0]["action_mask"].any()


def test_the_expert_passes_within_a_narrowed_mask():
    games = GameBatch.deal(1, seed=3)
    for kept in np.flatnonzero(games.action_mask[0]).reshape(-1, 1)[:5]:
        mask = np.zeros((1, 52), np.int8)
        mask[0, kept] = 1
        assert load_agent("expert@4").act_observations(games.observe(), mask) == kept


def test_the_expert_appraises_whole_passes_that_begin_within_a_narrowed_view():
    expert, whole = load_agent("expert@4"), Game(pass_direction="left").view()
    for start in (0, 4, 11):
        view = replace(whole, legal=whole.legal[start : start + 2])
        passes = [option.cards for option in expert.appraise(view).options]
        assert passes[0][0] == expert.act(view)
        assert all(len(cards) == 3 and cards[0] in view.legal for cards in passes)


def test_each_way_to_ask_refuses_the_arguments_of_another():
    agent, view = load_agent("heuristic"), Game().view()
    with pytest.raises(BadInput, match="act takes a View"):
        agent.act(view.observation())
    with pytest.raises(BadInput, match="a key for each info state"):
        agent.act_batch(view.info_states(), None)
