"""Libraries make their vector envs by copying one env that has not been reset."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest

from kafa.envs import BatchEnv, hearts_v0

ID = "kafa/Hearts-v0"
MAKERS = {
    "aec": hearts_v0.env,
    "parallel": hearts_v0.parallel_env,
    "single seat": lambda: gymnasium.make(ID, opponents="random"),
    "vector": lambda: gymnasium.make_vec(ID, 2, opponents="random"),
    "batch": lambda: BatchEnv(2, seed=None),
}
CLONES = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda env: pickle.loads(pickle.dumps(env)),
}


def next_deal(env):
    """Whatever `reset()` shows, in a form that can be compared."""
    with np.printoptions(threshold=10_000):
        return repr(env.reset() or env.last())


@pytest.mark.parametrize("clone", CLONES.values(), ids=CLONES)
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_copies_of_a_new_env_deal_differently_and_later_copies_alike(make, clone):
    env = make()
    assert len({next_deal(each) for each in [clone(env), clone(env), clone(env), env]}) == 4
    twin = clone(env)
    assert next_deal(twin) == next_deal(env)


@pytest.mark.parametrize("clone", CLONES.values(), ids=CLONES)
def test_copies_of_a_seeded_batch_deal_alike(clone):
    batch = BatchEnv(2, seed=5)
    assert next_deal(clone(batch)) == next_deal(batch)
