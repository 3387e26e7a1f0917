"""Learning from a drawn share of the decisions estimates what learning from all would."""

import numpy as np
import pytest

from kafa.train import train
from kafa.train.ppo import draw_focus

SIZE = 200_000


@pytest.fixture
def decisions():
    generator = np.random.default_rng(0)
    advantages = generator.laplace(0, 0.5**0.5, SIZE).astype(np.float32)
    return advantages, np.log(generator.uniform(0.01, 1, SIZE)).astype(np.float32)


def test_weighted_means_over_the_focus_match_the_means_over_all(decisions):
    advantages, log_probabilities = decisions
    rows, weights = draw_focus(advantages, log_probabilities, 0.4, np.random.default_rng(1))
    assert 0.3 < len(rows) / SIZE <= 0.4
    for term in (np.ones(SIZE), np.abs(advantages), np.exp(log_probabilities)):
        assert (weights * term)[rows].mean() == pytest.approx(term.mean(), rel=0.02)


def test_large_advantages_and_doubtful_cards_are_favoured(decisions):
    advantages, log_probabilities = decisions
    rows, _ = draw_focus(advantages, log_probabilities, 0.4, np.random.default_rng(1))
    assert np.abs(advantages[rows]).mean() > 1.3 * np.abs(advantages).mean()
    assert np.exp(log_probabilities[rows]).mean() < 0.9 * np.exp(log_probabilities).mean()


def test_a_focus_of_one_keeps_every_decision_as_it_is(decisions):
    rows, weights = draw_focus(*decisions, 1.0, np.random.default_rng(1))
    assert (rows == np.arange(SIZE)).all()
    assert (weights == 1).all()


def test_an_update_that_keeps_next_to_nothing_does_no_harm(tmp_path, tiny):
    result = train(tiny, out=tmp_path, tables=1, focus=0.05, updates=20, workers=1)
    assert result.is_finished
