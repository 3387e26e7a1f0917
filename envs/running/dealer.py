"""An environment's tables, with the seed and the episode counts that decide their deals."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, choose, quote
from kafa.envs.engine.episodes import EPISODE_NAMES
from kafa.envs.engine.hand import start_hand
from kafa.envs.engine.randomness import MAX_SEED, Keys, Stream, derive, derive_range, root_key
from kafa.envs.engine.table import Indices, new_tables
from kafa.envs.rules import Rules, RulesLike
from kafa.envs.running.fixed_deals import parse_deal, parse_direction
from kafa.envs.running.stepping import deal_rows

MAX_TABLES = 1_000_000
RESET_OPTIONS = ("deal", "pass_direction")

# PettingZoo's `api_test` resets with this option, and expects it to be ignored.
_API_TEST_OPTION = "options"


class ResetNeeded(BadInput):
    """An environment was used before `reset()`, or after its episode had ended."""


class Dealer:
    """Episode `k` at table `i` depends on the seed, `i` and `k` alone, in every environment."""

    def __init__(self, rules: RulesLike, episode: str, size: int = 1) -> None:
        size = check_count("num_envs", size, MAX_TABLES)
        self.rules = Rules.load(rules)
        self.episode = choose("episode", episode, EPISODE_NAMES)
        self.tables = new_tables(self.rules, size, is_match=self.episode == "match")
        self.episodes = np.zeros(size, np.int64)
        """How many episodes each table has begun."""
        self.keys = self._table_keys(secrets.randbelow(MAX_SEED), Stream.ENV)
        self.agent_keys = self._table_keys(secrets.randbelow(MAX_SEED), Stream.AGENT)
        self.has_dealt = False

    def seed(self, seed: int | Sequence[int]) -> None:
        """Start the sequence of deals again. In a list, each seed is that of a lone table."""
        self.keys = self._table_keys(seed, Stream.ENV)
        self.agent_keys = self._table_keys(seed, Stream.AGENT)
        self.episodes[:] = 0

    def reset(self, seed: int | Sequence[int] | None, options: Mapping[str, Any] | None) -> None:
        """Begin the next episode at every table. Bad input changes nothing."""
        hands, direction = self._read_options(options)
        if seed is not None:
            self.seed(seed)
        self.deal(np.arange(len(self.tables)))
        self.has_dealt = True
        if hands is not None:
            self.tables["hands"] = hands
        if hands is not None or direction is not None:
            for table in self.tables:
                start_hand(table, int(table["direction"]) if direction is None else direction)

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
        return np.array([derive(root_key(one, stream), 0) for one in seed], np.int64)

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
