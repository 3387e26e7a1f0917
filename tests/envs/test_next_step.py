"""The vector env under `NEXT_STEP`, which Gymnasium's vector wrappers expect."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

import kafa.envs  # noqa: F401 - registers the id
from kafa.configs.errors import BadInput

ID = "kafa/Hearts-v0"


def make(mode=AutoresetMode.NEXT_STEP, **settings):
    return gymnasium.make_vec(ID, 5, autoreset_mode=mode, **{"opponents": "duck"} | settings)


@pytest.mark.parametrize(("episode", "steps"), [("hand", 50), ("match", 250)])
def test_it_equals_gymnasiums_loop_but_for_a_mask_that_is_never_empty(episode, steps):
    settings = {"opponents": "random", "reward": "trick", "illegal": "raise", "episode": episode}
    native, loop = make(**settings), gymnasium.make_vec(ID, 5, "sync", **settings)
    np.testing.assert_equal(native.reset(seed=[1, 2, 3, 4, 5]), loop.reset(seed=[1, 2, 3, 4, 5]))
    done, endings = np.zeros(5, bool), 0
    for _ in range(steps):
        cards = np.where(done, 51, native.action_masks().argmax(axis=1))
        ours, theirs = native.step(cards), loop.step(cards)
        done = ours[2]
        theirs[0]["action_mask"][done, 0] = 1
        np.testing.assert_equal(ours, theirs)
        assert np.array_equal(native.action_masks(), ours[0]["action_mask"])
        assert native.action_masks().any(axis=1).all()
        endings += done.sum()
    assert endings >= 5


def test_observation_wrappers_and_episode_statistics():
    plain = make()
    envs = wrappers.FlattenObservation(wrappers.FilterObservation(plain, ["observation"]))
    envs = wrappers.RecordEpisodeStatistics(wrappers.NormalizeObservation(envs))
    envs.reset(seed=0)
    paid = 0.0
    for _ in range(50):
        observations, rewards, *_ = envs.step(plain.action_masks().argmax(axis=1))
        assert observations.shape == (5, 532)
        paid += rewards.sum()
    assert set(envs.length_queue) == {13, 16}
    assert sum(envs.return_queue) == paid < 0


def test_numpy_to_torch_lasts_past_an_episodes_end():
    pytest.importorskip("array_api_compat")
    envs, endings = wrappers.NumpyToTorch(make()), 0
    observations, _ = envs.reset(seed=0)
    for _ in range(20):
        observations, _, done, _, _ = envs.step(observations["action_mask"].argmax(dim=1))
        endings += int(done.sum())
    assert endings == 5


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, "NextStep", "next_step"])
def test_the_mode_is_declared_by_that_env_alone(mode):
    assert make(mode).metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP
    default = gymnasium.make_vec(ID, 1, opponents="duck")
    assert default.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP


@pytest.mark.parametrize("mode", [AutoresetMode.DISABLED, "next", None])
def test_another_mode_is_refused(mode):
    with pytest.raises(BadInput, match="SAME_STEP or NEXT_STEP"):
        make(mode)
