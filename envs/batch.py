"""`BatchEnv`: many tables at once, all four seats, for self-play."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from kafa.configs.counts import check_count
from kafa.configs.errors import choose
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Seat, check_seat
from kafa.envs.engine.episodes import REWARD_NAMES
from kafa.envs.engine.table import Cards, Indices
from kafa.envs.observation import OBSERVATION_SIZE, Mask, Observation, observations_of, states_of
from kafa.envs.rules import DEFAULT_RULES, RulesLike
from kafa.envs.stepping import (
    Dealer,
    Exclusive,
    Flags,
    Recycler,
    Referee,
    Rewards,
    check_index,
    exclusive,
    step_tables,
)
from kafa.envs.view import View

MAX_THREADS = 256
# With fewer, waking a thread takes longer than the work that it saves.
MIN_TABLES_PER_THREAD = 1_024
_TABLES_PER_SHARE = 4_096
# The caller steps about this many tables in the time that another thread takes to wake.
_HEAD_START = 400


class BatchStep(NamedTuple):
    """What `reset` and `step` return. The arrays are yours: no later step writes to them."""

    observation: Observation
    """(N, 532) float32: what the seat to act sees."""
    action_mask: Mask
    """(N, 52) int8: 1 for each card that it may choose."""
    seat: Indices
    """(N,) int64: the seat to act."""
    rewards: Rewards
    """(N, 4) float32: what the last move paid to each seat."""
    done: Flags
    """(N,) bool: the last move ended an episode, and the rest of the row is a new one."""


class BatchEnv(Exclusive):
    """`num_envs` tables that each take one card a step, from whichever seat is to act.

    `rules`, `episode` and `reward` are those of `hearts_v0`. A finished table is dealt again
    in the same step. One illegal card refuses the whole step and changes no table. Results
    do not depend on `threads`, nor a table's deals on `num_envs`.
    """

    def __init__(
        self,
        num_envs: int = 1024,
        rules: RulesLike = DEFAULT_RULES,
        seed: int | None = 0,
        *,
        episode: str = "hand",
        reward: str = "penalty",
        threads: int = 1,
    ) -> None:
        self.threads = check_count("threads", threads, MAX_THREADS)
        self._reward = REWARD_NAMES.index(choose("reward", reward, REWARD_NAMES))
        self._dealer = Dealer(rules, episode, num_envs)
        if seed is not None:
            self._dealer.seed(seed)
        self.num_envs, self.rules = len(self._dealer.tables), self._dealer.rules
        self._referee = Referee("raise")
        # A packed copy of the legal sets, so that checking a step reads no table from memory.
        self._legal = np.zeros(self.num_envs, np.int64)
        self._observations = Recycler((self.num_envs, OBSERVATION_SIZE))

    @exclusive
    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> BatchStep:
        """Deal every table. `options` fix the `deal` or the `pass_direction` of them all."""
        self._dealer.reset(seed, options)
        return self._run(np.zeros(self.num_envs, np.int64), has_cards=False)

    @exclusive
    def step(self, actions: Any) -> BatchStep:
        """Pass or play `actions[i]`, an integer card id, at table `i`."""
        self._dealer.require_reset()
        cards, _ = self._referee.check(self._dealer.tables, self._legal, actions)
        return self._run(cards, has_cards=True)

    @exclusive
    def view(self, index: int, seat: Seat | None = None) -> View:
        """What `seat` knows at table `index`; by default, the seat to act."""
        self._dealer.require_reset()
        table = self._dealer.tables[check_index(index, self.num_envs)]
        return View.from_table(table, int(table["turn"]) if seat is None else check_seat(seat))

    @exclusive
    def observe(self, seat: Any = None) -> Observation:
        """(N, 532): what the seat to act sees, or `seat`, which may be one for each table."""
        self._dealer.require_reset()
        return observations_of(self._dealer.tables, seat)

    @exclusive
    def state(self) -> Observation:
        """(N, 952): everything, hidden cards included; `STATE_LAYOUT` names its slices."""
        self._dealer.require_reset()
        return states_of(self._dealer.tables)

    def _run(self, cards: Cards, has_cards: bool) -> BatchStep:
        size, dealer = self.num_envs, self._dealer
        step = BatchStep(
            self._observations.empty(),
            np.empty((size, NUM_CARDS), np.int8),
            np.empty(size, np.int64),
            np.zeros((size, NUM_SEATS), np.float32),
            np.zeros(size, np.bool_),
        )
        inputs = (dealer.tables, dealer.keys, dealer.episodes, cards)
        arrays: tuple[Any, ...] = (*inputs, self._legal, *step)
        threads = min(self.threads, size // MIN_TABLES_PER_THREAD)
        if threads <= 1:
            step_tables(has_cards, self._reward, *arrays)
            return step

        # Each thread takes the next share when it is free, so a busy core holds nobody up.
        shares = threads * max(1, size // (threads * _TABLES_PER_SHARE))
        ends = [_HEAD_START + (size - _HEAD_START) * n // shares for n in range(1, shares + 1)]
        waiting: SimpleQueue[slice | None] = SimpleQueue()
        for share in [slice(start, end) for start, end in pairwise([0, *ends])] + [None] * threads:
            waiting.put(share)

        def run_shares() -> None:
            while rows := waiting.get():
                step_tables(has_cards, self._reward, *[array[rows] for array in arrays])

        pool = _thread_pool(os.getpid())
        others = [pool.submit(run_shares) for _ in range(1, threads)]
        try:
            run_shares()
        finally:
            wait(others)
        for other in others:
            other.result()
        return step


@cache
def _thread_pool(_process_id: int) -> ThreadPoolExecutor:
    """One pool a process, since threads do not survive a fork. It starts threads as needed."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="kafa")
