"""The peak memory of a batch, for each of its tables."""

import tracemalloc
from collections.abc import Callable

import numpy as np

from kafa.agents.baselines import DuckAgent
from kafa.envs.batch import BatchEnv
from kafa.envs.game import Game
from kafa.envs.game_batch import GameBatch
from kafa.envs.rules import Rules


def bytes_per_table(size: int) -> float:
    """Of a `BatchEnv` loop that holds one step while it takes the next."""
    rules = Rules.load()

    def take_steps(tables: int) -> None:
        batch = BatchEnv(tables, rules)
        step = batch.reset()
        for _ in range(3):
            step = batch.step(np.argmax(step.action_mask, axis=1))

    return _peak(take_steps, size) / size


def bytes_per_game(size: int) -> float:
    """Of sampling a `GameBatch` and playing it out."""
    view, agent = Game().view(), DuckAgent()
    return _peak(lambda games: GameBatch.sample(view, games).play_out(agent), size) / size


def _peak(work: Callable[[int], object], size: int) -> int:
    work(1)  # Loading kernels takes memory too.
    tracemalloc.start()
    try:
        work(size)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
