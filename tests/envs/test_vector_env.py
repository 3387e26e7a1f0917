"""The native vector env, against Gymnasium's own loop and under its wrappers."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import vector as wrappers

from kafa.configs.errors import BadInput
from kafa.envs import ResetNeeded

ID = "kafa/Hearts-v0"


def make(**settings):
    return gymnasium.make_vec(ID, 5, **{"opponents": "duck"} | settings)


@pytest.mark.filterwarnings("ignore:.*lowest legal card")
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize(
    ("episode", "limit", "steps"), [("hand", None, 50), ("hand", 13, 50), ("match", 110, 250)]
)
def test_it_equals_gymnasiums_loop_but_for_a_mask_that_is_never_empty(mode, episode, limit, steps):
    settings = {
        "opponents": ["random", "duck", "random"],
        "reward": "trick",
        "seat": 1,
        "episode": episode,
        "max_episode_steps": limit,
        "disable_env_checker": True,
    }
    native = make(autoreset_mode=mode, **settings)
    loop = gymnasium.make_vec(ID, 5, "sync", {"autoreset_mode": mode}, **settings)
    assert native.observation_space == batch_space(native.single_observation_space, 5)
    assert native.action_space == loop.action_space
    np.testing.assert_equal(native.reset(seed=[1, 2, 3, 4, 5]), loop.reset(seed=[1, 2, 3, 4, 5]))
    native.action_space.seed(0)
    terminations = truncations = 0
    for _ in range(steps):
        cards = native.action_space.sample()
        (*ours, infos), (*theirs, their_infos) = native.step(cards), loop.step(cards)
        their_masks = theirs[0]["action_mask"]
        their_masks[~their_masks.any(axis=1), 0] = 1
        np.testing.assert_equal(ours, theirs)
        assert native.observation_space.contains(ours[0])
        assert np.array_equal(native.action_masks(), their_masks)
        for each in (infos, their_infos):
            each["final_obs"] = list(each.get("final_obs", ()))
        np.testing.assert_equal(infos, their_infos)
        terminations, truncations = terminations + ours[2].sum(), truncations + ours[3].sum()
    assert terminations > 0
    assert (truncations > 0) == bool(limit)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_reset_mask_does_what_it_does_in_gymnasiums_loop(mode):
    settings = {"opponents": "random", "seat": 2, "max_episode_steps": 15}
    native = make(autoreset_mode=mode, **settings)
    loop = gymnasium.make_vec(ID, 5, "sync", {"autoreset_mode": mode}, **settings)
    for envs in (native, loop):
        envs.reset(seed=[1, 2, 3, 4, 5])
    for step in range(40):
        cards = native.action_masks().argmax(axis=1)
        _, *ends, _ = native.step(cards)
        np.testing.assert_equal(ends, list(loop.step(cards)[1:4]))
        mask = ends[1] | ends[2] | (np.arange(5) == step // 2)
        if mask.any():
            seed = [None, step, None, 7, 7] if step % 2 else None
            options = {"reset_mask": mask, "pass_direction": None if step % 3 else "left"}
            np.testing.assert_equal(
                native.reset(seed=seed, options=options), loop.reset(seed=seed, options=options)
            )


def test_without_autoreset_a_finished_table_must_be_reset():
    envs = make(autoreset_mode="disabled", max_episode_steps=1)
    with pytest.raises(ResetNeeded):
        envs.reset(options={"reset_mask": np.arange(5) > 0})
    envs.step(envs.reset(seed=0)[0]["action_mask"].argmax(axis=1))
    for mask in ([1, 0, 0, 0, 0], [True], [[True], []], None):
        with pytest.raises(BadInput, match="reset_mask is 5 booleans"):
            envs.reset(options={"reset_mask": mask})
    envs.reset(options={"reset_mask": np.arange(5) != 3})
    with pytest.raises(ResetNeeded, match="table 3 is over"):
        envs.step(envs.action_masks().argmax(axis=1))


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


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, "SameStep", "same_step"])
def test_the_mode_is_declared_by_that_env_alone(mode):
    assert make(autoreset_mode=mode).metadata["autoreset_mode"] == AutoresetMode.SAME_STEP
    assert make().metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP


@pytest.mark.parametrize("mode", ["next", None])
def test_another_mode_is_refused(mode):
    with pytest.raises(BadInput, match="SAME_STEP or DISABLED"):
        make(autoreset_mode=mode)


@pytest.mark.parametrize("limit", [0, 1.5, "9"])
def test_a_bad_step_limit_is_refused(limit):
    with pytest.raises(BadInput, match="max_episode_steps is a whole number"):
        make(max_episode_steps=limit)
