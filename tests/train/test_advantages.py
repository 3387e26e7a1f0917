"""Each seat's advantages over `BatchEnv` steps, against figures worked by hand."""

import numpy as np
import pytest
import torch

from kafa.configs.errors import BadInput
from kafa.envs import BatchEnv
from kafa.train import seat_advantages

# One table. Each move is its seat, that seat's value, what it paid each seat, and `done`.
MOVES = [
    (0, 1.0, [0, 0, 0, 0], False),
    (1, 2.0, [-1, 0, 0, 0], False),  # A rival's move costs seat 0 a point.
    (0, 3.0, [0, 0, 0, 0], False),
    (1, 4.0, [-2, -6, 0, 0], True),
    (0, 5.0, [0, -9, 0, 0], False),  # A new episode, which is cut short.
    (0, 7.0, [-8, 0, 0, 0], False),
]
STEPS = [np.array(column)[:, None] for column in zip(*MOVES, strict=True)]


@pytest.mark.parametrize(
    ("gamma", "gae_lambda", "returns"),
    [
        (1, 1, [-1 - 2, -6, -2, -6, 7, 7]),
        (1, 0, [-1 + 3, 4, -2, -6, 7, 7]),
        (1, 0.5, [-1 + (3 - 2) / 2, (4 - 6) / 2, -2, -6, 7, 7]),
        (0.5, 1, [-1 - 2 / 2, -6 / 2, -2, -6, 7 / 2, 7]),
    ],
)
def test_returns_follow_each_seats_own_decisions_and_stop_with_the_episode(
    gamma, gae_lambda, returns
):
    result = seat_advantages(*STEPS, gamma=gamma, gae_lambda=gae_lambda)
    assert result.returns[:, 0].tolist() == returns
    assert (result.advantages == result.returns - STEPS[1]).all()
    assert result.valid[:, 0].tolist() == [True] * 5 + [False]


def test_a_move_that_is_no_decision_hands_its_reward_to_the_one_before():
    is_decision = np.array([[True, True, False, True, True, True]]).T
    _, returns, valid = seat_advantages(*STEPS, gae_lambda=0, is_decision=is_decision)
    assert (returns[0, 0], valid[2, 0]) == (-1 - 2, False)


def test_at_a_lambda_of_one_every_seats_first_return_is_its_hands_score():
    env, generator, steps = BatchEnv(8, reward="margin"), np.random.default_rng(0), []
    step = env.reset(options={"pass_direction": "hold"})
    for _ in range(60):
        seat, step = step.seat, env.step((generator.random((8, 52)) * step.action_mask).argmax(1))
        steps.append((seat, torch.ones(8, requires_grad=True), step.rewards, step.done))
    seats, values, rewards, dones = zip(*steps, strict=True)
    returns = seat_advantages(seats, values, rewards, dones, gae_lambda=1).returns
    scores = np.take_along_axis(np.sum(rewards[:52], 0), np.stack(seats[:4], 1), 1)
    torch.testing.assert_close(returns[:4].T, torch.from_numpy(scores))


def test_one_reward_a_step_is_refused():
    seats, values, rewards, dones = STEPS
    with pytest.raises(BadInput, match=r"rewards must be of shape \(6, 1, 4\)"):
        seat_advantages(seats, values, rewards[..., 0], dones)
