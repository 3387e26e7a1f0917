import copy
import pickle

import numpy as np
import pytest

from helpers import random_views
from kafa.agents import load_agent
from kafa.agents.baselines import RandomAgent
from kafa.configs.errors import BadInput
from kafa.envs import BatchEnv, Game, GameBatch, IllegalAction


def test_a_batch_plays_as_single_games_do():
    games = GameBatch.deal(6, "spot", seed=3)
    assert np.array_equal(games.observe(), BatchEnv(6, "spot", seed=3).reset().observation)
    singles = [
        Game("spot", deal=games.hands(i), pass_direction=games.view(i).pass_direction)
        for i in range(len(games))
    ]
    choices, uneven = np.random.default_rng(0), False
    while not games.is_over.all():
        cards = (choices.random((6, 52)) * games.action_mask).argmax(axis=1)
        games.step(np.where(games.is_over, -1, cards))
        uneven |= len(set(games.is_over)) == 2
        for i, game in enumerate(singles):
            if not game.is_over:
                game.move(cards[i])
            assert (games.view(i), games.hands(i)) == (game.view(), game.hands)
            assert (games.seat[i], games.is_over[i]) == (game.turn, game.is_over)
            assert games.points[i].tolist() == game.points
            assert tuple(np.flatnonzero(games.action_mask[i])) == game.view().legal
            assert np.array_equal(games.observe()[i], game.view().observation())
            assert np.array_equal(games.observe(2)[i], game.view(2).observation())
            assert np.array_equal(
                games.observe(np.arange(6) % 4)[i], game.view(i % 4).observation()
            )
    assert uneven


@pytest.mark.parametrize(
    ("indices", "rows"),
    [(2, [2]), (-1, [3]), ([1, 1, 0], [1, 1, 0]), (slice(1, 3), [1, 2]), ([], []),
     (np.array([True, False, False, True]), [0, 3])],
)  # fmt: skip
def test_indexing_gives_independent_copies(indices, rows):
    games = GameBatch.deal(4)
    before, copies = games.state(), games[indices]
    assert np.array_equal(copies.state(), before[rows])
    copies.step(copies.action_mask.argmax(axis=1))
    assert copies.play_out("duck").shape == (len(rows), 4)
    assert np.array_equal(games.state(), before)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_a_copy_is_independent(clone):
    games = GameBatch.deal(4)
    twin = clone(games)
    twin.step(twin.action_mask.argmax(axis=1))
    assert np.array_equal(games.state(), GameBatch.deal(4).state())
    assert not np.array_equal(games.state(), twin.state())


class Lowest:
    def act(self, view):
        return view.legal[0]


def test_playing_out_makes_the_moves_that_each_seat_would():
    games = GameBatch.sample(list(random_views(seed=1))[5], 8)
    stepped, duck, heuristic = games[:], load_agent("duck"), load_agent("heuristic")
    agents = [duck, Lowest(), heuristic, duck]
    while not stepped.is_over.all():
        views = map(stepped.view, range(8))
        stepped.step([agents[view.seat].act(view) if view.legal else 0 for view in views])
    points = games.play_out(["duck", Lowest(), heuristic, "duck"])
    assert np.array_equal(points, stepped.points)
    assert np.array_equal(games.state(), stepped.state())
    assert np.array_equal(games.play_out("random"), points)


def test_compiled_random_play_is_the_random_agents_own(monkeypatch):
    class Asked(RandomAgent):
        pass

    games = GameBatch.deal(50, "omnibus")
    asked, compiled = games[:], games[:]
    asked.play_out(Asked(), seed=4)
    monkeypatch.setattr(RandomAgent, "act_batch", None)
    compiled.play_out("random", seed=4)
    assert np.array_equal(asked.state(), compiled.state())


def test_chance_in_a_playout_follows_the_seed_and_differs_between_copies():
    copies = GameBatch.deal(1)[[0] * 40]
    points = copies[:].play_out("random")
    assert len(np.unique(points, axis=0)) > 20
    assert np.array_equal(points, copies[:].play_out("random"))
    assert not np.array_equal(points, copies[:].play_out("random", seed=1))


class GivesUp:
    def act(self, view):
        return view.legal[0] if len(view.plays) < 9 else 99


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda games: games.step([0, 1]), r"shape \(3,\)"),
        (lambda games: games.step(np.zeros(3)), "integer card ids"),
        (lambda games: games.step([*games.action_mask.argmax(axis=1)[:2], 52]), "Table 2: .* 52"),
        (lambda games: games.step(games.action_mask.argmin(axis=1)), "does not hold"),
        (lambda games: games.view(3), "0 to 2, not 3"),
        (lambda games: games.hands(-1), "0 to 2, not -1"),
        (lambda games: games.hands(1.0), "0 to 2, not 1.0"),
        (lambda games: games[[0, 3]], "3 games"),
        (lambda games: games[[0.5]], "3 games"),
        (lambda games: games[[True]], "3 games"),
        (lambda games: games[[[0]]], "one axis"),
        (lambda games: games.observe(4), "A seat is"),
        (lambda games: games.observe([0, 1, -1]), "not -1"),
        (lambda games: games.observe([0.0, 1.0, 2.0]), "not 0.0"),
        (lambda games: games.observe([0, 1]), "one for each of 3"),
        (lambda games: games.play_out("duk"), "Did you mean 'duck'"),
        (lambda games: games.play_out(["duck"] * 3), "four by seat"),
        (lambda games: games.play_out(Lowest), r"act\(view\)"),
        (lambda games: games.play_out(GivesUp()), "failed in game .* not 99"),
        (lambda games: games.play_out("duck", seed=-1), "A seed is"),
        (lambda games: games.deal(0), "number of games"),
        (lambda games: games.deal(3, seed=None), "A seed is"),
        (lambda games: games.sample(games.view(0), 10**7), "number of games"),
        (lambda games: games.sample(games.observe()[0], 1), "fit a View"),
        (lambda games: games.every_deal(games.view(0)), "Sample them instead"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    games = GameBatch.deal(3)
    with pytest.raises(BadInput, match=message):
        call(games)
    assert np.array_equal(games.state(), GameBatch.deal(3).state())


def test_errors_have_the_types_that_callers_catch():
    games = GameBatch.deal(3)
    assert len(list(games)) == 3  # Iteration ends at an IndexError.
    with pytest.raises(IllegalAction):
        games.step([-1] * 3)
