"""An environment's tables, with the seed and the episode counts that decide their deals."""

import secrets
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, choose, quote
from kafa.envs.engine.episodes import EPISODE_NAMES, REWARD_NAMES, restart_hand, start_episode
from kafa.envs.engine.jit import lean_kernel
from kafa.envs.engine.rng import MAX_SEED, Keys, Stream, derive, derive_range, root_key
from kafa.envs.engine.table import Indices, Tables, new_tables
from kafa.envs.legality import parse_deal, parse_direction
from kafa.envs.rules import Rules, RulesLike

Counts: TypeAlias = NDArray[np.int64]
Rewards: TypeAlias = NDArray[np.float32]
Seeds: TypeAlias = int | Sequence[int | None]

MAX_TABLES = 1_000_000
RESET_OPTIONS = ("deal", "pass_direction")

# PettingZoo's `api_test` resets with this option, and expects it to be ignored.
_API_TEST_OPTION = "options"


class ResetNeeded(BadInput):
    """An environment was used before `reset()`, or after its episode had ended."""


class BadIndex(BadInput, IndexError):
    """An index that picks no table."""


class Dealer:
    """Episode `k` at table `i` depends on the seed, `i` and `k` alone, in every environment.

    Without a seed, the first `reset` draws one from the system, as in Gymnasium. So the copies
    that a library makes of a new environment deal different hands.
    """

    def __init__(self, rules: RulesLike, episode: str, size: int = 1) -> None:
        size = check_count("num_envs", size, MAX_TABLES)
        self.rules = Rules.load(rules)
        is_match = choose("episode", episode, EPISODE_NAMES) == "match"
        self.tables = new_tables(self.rules, size, is_match=is_match)
        self.all_rows = np.arange(size)
        self.episodes = np.zeros(size, np.int64)
        """How many episodes each table has begun."""
        self.keys = np.zeros(size, np.int64)
        self.agent_keys = np.zeros(size, np.int64)
        """For the opponents' chance, so that it tells nothing of the deal."""
        self.is_seeded = self.has_dealt = False

    def seed(self, seed: Seeds, rows: Indices | None = None) -> None:
        """Start the sequence of deals again, at `rows` or at every table.

        In a list, each seed is that of a lone table, and None lets that table's sequence go on.
        """
        rows = self.all_rows if rows is None else rows
        keys, agent_keys = self._table_keys(seed, Stream.ENV), self._table_keys(seed, Stream.AGENT)
        if isinstance(seed, list | tuple):
            if not self.is_seeded:
                self.seed(secrets.randbelow(MAX_SEED))
            rows = rows[[seed[row] is not None for row in rows]]
        self.keys[rows], self.agent_keys[rows] = keys[rows], agent_keys[rows]
        self.episodes[rows] = 0
        self.is_seeded = True

    def reset(
        self, seed: Seeds | None, options: Mapping[str, Any] | None, rows: Indices | None = None
    ) -> None:
        """Begin the next episode at `rows`, or at every table. Bad input changes nothing."""
        hands, direction = self._read_options(options)
        rows = self.all_rows if rows is None else rows
        if seed is not None:
            self.seed(seed, rows)
        elif not self.is_seeded:
            self.seed(secrets.randbelow(MAX_SEED))
        self.deal(rows)
        self.has_dealt = True
        if hands is not None:
            self.tables["hands"][rows] = hands
        if hands is not None or direction is not None:
            for row in rows.tolist():
                table = self.tables[row]
                restart_hand(table, int(table["direction"]) if direction is None else direction)

    def deal(self, rows: Indices) -> None:
        deal_rows(self.tables, self.keys, self.episodes, rows)

    def require_reset(self) -> None:
        if not self.has_dealt:
            raise ResetNeeded("No cards are dealt: call reset() first.")

    def _table_keys(self, seed: Any, stream: Stream) -> Keys:
        if not isinstance(seed, list | tuple):
            return derive_range(root_key(seed, stream), 0, len(self.tables))
        if len(seed) != len(self.tables):
            raise BadInput(f"{len(self.tables):,} tables need as many seeds, not {len(seed):,}.")
        return np.array(
            [0 if one is None else derive(root_key(one, stream), 0) for one in seed], np.int64
        )

    def _read_options(self, options: Any) -> tuple[list[int] | None, int | None]:
        if options is None:
            return None, None
        if not isinstance(options, Mapping):
            raise BadInput(f"The options of reset() are a dict, not {quote(options)}.")
        given = {
            choose("reset option", name, RESET_OPTIONS): value
            for name, value in options.items()
            if name != _API_TEST_OPTION
        }
        deal, word = given.get("deal"), given.get("pass_direction")
        return (
            None if deal is None else parse_deal(deal),
            None if word is None else parse_direction(word, self.rules),
        )


@lean_kernel
def deal_next(tables: Tables, keys: Keys, episodes: Counts, row: int) -> None:
    """Start the next episode at a table: episode `k` is dealt from child `k` of its key."""
    start_episode(tables[row], derive(keys[row], episodes[row]))
    episodes[row] += 1


@lean_kernel
def deal_rows(tables: Tables, keys: Keys, episodes: Counts, rows: Indices) -> None:
    for row in rows:
        deal_next(tables, keys, episodes, row)


def parse_reward(name: str) -> int:
    return REWARD_NAMES.index(choose("reward", name, REWARD_NAMES))


def check_index(index: object, size: int) -> int:
    if isinstance(index, bool) or not (isinstance(index, Integral) and 0 <= int(index) < size):
        span = f"is 0 to {size - 1:,}" if size else "needs a batch that is not empty"
        raise BadIndex(f"A table's index {span}, not {quote(index)}.")
    return int(index)
