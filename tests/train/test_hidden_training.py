import json

import numpy as np
import pytest

from kafa.agents import load_agent
from kafa.agents.nets.features.rivals import belief_inputs_of
from kafa.agents.search.hidden_model import (
    NUM_ODDS,
    Beliefs,
    HiddenModel,
    card_weights,
    every_table,
)
from kafa.agents.search.lookahead import LookAhead
from kafa.envs.engine.sampling import count_deals, deal_distribution
from kafa.envs.engine.table import TABLE
from kafa.envs.rules import Rules
from kafa.train.hidden_cards import HiddenLearner, gradient_of, play_examples, train_hidden


@pytest.fixture(scope="module")
def ending():
    """An info state that some hundreds of deals fit, its clues, and the true deal."""
    info_states, truths, _ = play_examples(Rules(), [load_agent("duck")], np.zeros((20, 4), int), 0)
    row = np.flatnonzero((count_deals(info_states) > 100) & (count_deals(info_states) < 2000))[:1]
    info_states = info_states.astype(TABLE)
    return info_states[row], belief_inputs_of(info_states[row]).clues, truths[row]


def test_following_the_gradient_makes_the_true_deal_likely(ending):
    info, clues, truth = ending
    odds = np.zeros((1, 3, 4, NUM_ODDS), np.float32)
    for step in range(100):
        odds -= 0.05 * gradient_of(info, odds, clues, truth, step)
    by_cards = deal_distribution(info, 0, card_weights(info, odds, clues))
    beliefs = Beliefs(info, odds[0], clues[0], by_cards, np.zeros((52, 5, 2), np.float32))
    tables, chances = every_table(beliefs, 0)
    rivals = (info["turn"][0] + np.arange(1, 4)) % 4
    assert tables["hands"][chances.argmax(), rivals].tolist() == truth[0].tolist()
    assert chances.max() > 0.9


def test_odds_that_drift_without_moving_any_chance_are_pulled_back(ending):
    info, clues, truth = ending
    odds = np.random.default_rng(0).normal(0, 0.3, (1, 3, 4, NUM_ODDS)).astype(np.float32)
    drift = np.zeros_like(odds)
    drift[..., :13] = drift[..., -14:-7] = 64  # Every card, and every length of a suit.
    pull = gradient_of(info, odds + drift, clues, truth, 0) - gradient_of(
        info, odds, clues, truth, 0
    )
    assert pull[drift > 0].min() > 0.1
    assert pull[drift == 0] == pytest.approx(0, abs=1e-3)


def test_the_command_learns_a_model_that_the_search_opens(kafa, tmp_path):
    out = tmp_path / "model.safetensors"
    status, text, err = kafa("train-hidden", "--out", out, "--hands", 500, "--json", "-")
    assert status == 0, err
    result = json.loads(text)
    assert (result["format_version"], result["hands"], result["is_finished"]) == (1, 500, True)
    assert result["nats_per_card"] < result["uniform_nats_per_card"] - 0.005
    assert LookAhead.load(hidden_model=out).hidden_model.training["hands"] == 500


def test_a_seed_gives_the_same_file_again(tmp_path):
    files = [
        train_hidden(tmp_path / str(run), rules="spot", hands=8, seed=seed, init="shipped").model
        for run, seed in enumerate((1, 1, 2))
    ]
    assert files[0].read_bytes() == files[1].read_bytes() != files[2].read_bytes()


def test_ctrl_c_keeps_what_was_learnt(kafa, tmp_path, monkeypatch):
    learn = HiddenLearner.train_round

    def interrupted(learner):
        learn(learner)
        raise KeyboardInterrupt

    monkeypatch.setattr("kafa.train.hidden_cards._ROUND_HANDS", 8)
    monkeypatch.setattr(HiddenLearner, "train_round", interrupted)
    status, out, _ = kafa("train-hidden", "--out", tmp_path / "model", "--hands", 16)
    assert (status, "Stopped early" in out) == (130, True)
    assert HiddenModel.load(tmp_path / "model").training["hands"] == 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "old"], "never overwritten"),
        (["--out", "new", "--json", "new"], "another use"),
        (["--out", "new", "--init", "old", "--json", "old"], "another use"),
        (["--out", "new", "--init", "old"], "not a safetensors hidden-card model"),
        (["--out", "new", "--hands", "0"], "number of hands"),
    ],
)
def test_bad_input_loses_nothing(kafa, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").write_text("kept")
    status, _, err = kafa("train-hidden", *arguments)
    assert (status, message in err) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
