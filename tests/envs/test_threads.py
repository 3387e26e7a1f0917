"""Threads that share tables: each card is played once, and the losers are told."""

import copy
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest

from kafa.envs import BatchEnv, GameBatch, IllegalAction
from kafa.envs.legality import ActionChecker

LEFT = {"pass_direction": "left"}


def batch_env():
    batch = BatchEnv(8)
    return batch, batch.reset(options=LEFT).action_mask, batch.state


def vector_env():
    envs = gymnasium.make_vec("kafa/Hearts-v0", 8, opponents="duck", illegal="raise")
    return envs, envs.reset(seed=0, options=LEFT)[0]["action_mask"], envs.action_masks


def game_batch():
    games = GameBatch.deal(8)
    return games, games.action_mask, games.state


@pytest.mark.parametrize("make", [batch_env, vector_env, game_batch])
def test_of_two_threads_with_the_same_cards_one_plays_and_one_is_refused(make, monkeypatch):
    (shared, masks, look), (alone, _, look_alone) = make(), make()
    cards, check = masks.argmax(axis=1), ActionChecker.check
    alone.step(cards)

    def check_then_pause(*arguments, **keywords):
        checked = check(*arguments, **keywords)
        time.sleep(0.05)  # Unguarded, the other thread now finds the same cards legal.
        return checked

    monkeypatch.setattr(ActionChecker, "check", check_then_pause)
    with ThreadPoolExecutor(2) as pool:
        errors = [each.exception() for each in [pool.submit(shared.step, cards) for _ in range(2)]]
    assert {type(error) for error in errors} == {type(None), IllegalAction}
    assert np.array_equal(look(), look_alone())


@pytest.mark.parametrize("make", [batch_env, vector_env, game_batch])
def test_a_shallow_copy_shares_no_table(make):
    original, masks, look = make()
    before = look()
    copy.copy(original).step(masks.argmax(axis=1))
    assert np.array_equal(look(), before)
