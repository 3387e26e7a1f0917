"""`BatchEnv`: many tables at once, all four seats, for self-play."""

import os
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kafa.configs.counts import check_count
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Seat, check_seat
from kafa.envs.dealer import Counts, Dealer, Rewards, check_index, deal_next, parse_reward
from kafa.envs.engine.episodes import advance
from kafa.envs.engine.jit import lean_kernel
from kafa.envs.engine.rng import Keys
from kafa.envs.engine.simd import CACHE_LINE, prefetch_later
from kafa.envs.engine.table import Cards, Indices, Tables
from kafa.envs.legality import ActionChecker, CardSets, Flags
from kafa.envs.locking import Exclusive, exclusive
from kafa.envs.observation import (
    OBSERVATION_SIZE,
    Mask,
    Observation,
    observations_of,
    states_of,
    write_mask,
    write_observation,
)
from kafa.envs.rules import DEFAULT_RULES, RulesLike
from kafa.envs.view import View

MAX_THREADS = 256
# With fewer, waking a thread takes longer than the work that it saves.
MIN_TABLES_PER_THREAD = 1_024
_TABLES_PER_SHARE = 4_096
# The caller steps about this many tables in the time that another thread takes to wake.
_HEAD_START = 400
_BLOCKS_KEPT = 3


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
    do not depend on `threads`, nor a table's deals on `num_envs`. With `seed=None`, the first
    `reset` draws a seed from the system.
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
        self._reward = parse_reward(reward)
        self._dealer = Dealer(rules, episode, num_envs)
        if seed is not None:
            self._dealer.seed(seed)
        self.num_envs, self.rules = len(self._dealer.tables), self._dealer.rules
        self._checker = ActionChecker("raise")
        # A packed copy of the legal sets, so that checking a step reads no table from memory.
        self._legal = np.zeros(self.num_envs, np.int64)
        self._observations = ArrayPool((self.num_envs, OBSERVATION_SIZE))

    @exclusive
    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> BatchStep:
        """Deal every table. `options` fix the `deal` or the `pass_direction` of them all."""
        self._dealer.reset(seed, options)
        return self._run(np.zeros(self.num_envs, np.int64), has_cards=False)

    @exclusive
    def step(self, actions: Any) -> BatchStep:
        """Pass or play `actions[i]`, an integer card id, at table `i`."""
        self._dealer.require_reset()
        cards, _ = self._checker.check(self._dealer.tables, self._legal, actions)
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
            _step_tables(has_cards, self._reward, *arrays)
            return step

        # Each thread takes the next share when it is free, so a busy core holds nobody up.
        shares = threads * max(1, size // (threads * _TABLES_PER_SHARE))
        ends = [_HEAD_START + (size - _HEAD_START) * n // shares for n in range(1, shares + 1)]
        waiting: SimpleQueue[slice | None] = SimpleQueue()
        for share in [slice(start, end) for start, end in pairwise([0, *ends])] + [None] * threads:
            waiting.put(share)

        def run_shares() -> None:
            while rows := waiting.get():
                _step_tables(has_cards, self._reward, *[array[rows] for array in arrays])

        pool = _thread_pool(os.getpid())
        others = [pool.submit(run_shares) for _ in range(1, threads)]
        try:
            run_shares()
        finally:
            wait(others)
        for other in others:
            other.result()
        return step


@lean_kernel
def _step_tables(
    has_cards: bool,
    reward: int,
    tables: Tables,
    keys: Keys,
    episodes: Counts,
    cards: Cards,
    legal: CardSets,
    observations: Observation,
    masks: Mask,
    seats: Indices,
    rewards: Rewards,
    done: Flags,
) -> None:
    """At each table: play its legal card, deal again if need be, and observe the seat to act.

    It is one pass, so that a table comes from memory once. A reset has no cards to play.
    """
    for row in range(len(tables)):
        table = tables[row]
        prefetch_later(table)
        if has_cards:
            done[row] = advance(table, cards[row], reward, rewards[row])
            if done[row]:
                deal_next(tables, keys, episodes, row)
        seats[row], legal[row] = table.turn, table.legal
        write_mask(table, table.turn, masks[row])
        write_observation(table, table.turn, observations[row])


@cache
def _thread_pool(_process_id: int) -> ThreadPoolExecutor:
    """One pool a process, since threads do not survive a fork. It starts threads as needed."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="kafa")


class ArrayPool:
    """Stands in for `np.empty(shape, np.float32)`, and reuses memory that nobody can reach.

    The allocator hands a large freed array back to the system, and touching new pages then
    costs more than a step. Every view and tensor of an array keeps that array alive, so its
    memory is free exactly when a weak reference to it has died.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._loans: list[tuple[memoryview, weakref.ref[Any]]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayPool, (self._shape,)

    def empty(self) -> NDArray[np.float32]:
        block = self._free_block()
        array: NDArray[np.float32] = np.frombuffer(block, np.float32)
        self._loans.append((block, weakref.ref(array)))
        # A caller who keeps old arrays owns them; we only forget them.
        del self._loans[:-_BLOCKS_KEPT]
        return array.reshape(self._shape)

    def _free_block(self) -> memoryview:
        for place, (_, array) in enumerate(self._loans):
            if array() is None:
                return self._loans.pop(place)[0]
        size = self._shape[0] * self._shape[1] * np.dtype(np.float32).itemsize
        memory = np.empty(size + CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % CACHE_LINE
        return memory[start : start + size].data
