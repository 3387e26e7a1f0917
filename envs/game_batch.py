"""`GameBatch`: many hands that can be sampled, copied, stepped and played out, for search."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NUM_SEATS, Card, Seat, cards_in, check_seat
from kafa.envs.dealer import MAX_TABLES, BadIndex, Dealer, check_index
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Key, Keys, Stream, check_seed, derive, root_key
from kafa.envs.engine.table import HAND_OVER, Indices, Tables
from kafa.envs.hidden import HiddenCards
from kafa.envs.legality import ActionChecker, Flags
from kafa.envs.locking import Exclusive, exclusive
from kafa.envs.observation import Mask, Observation, masks_of, observations_of, states_of
from kafa.envs.protocols import Agent, AgentFailure, check_agent
from kafa.envs.rollout import apply_cards, finish_hands
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.envs.view import View

# Only `agents` knows the names, and it imports this package; so it is an entry point.
_OPEN_AGENT = "kafa.agents.registry:opened_agent"
_SAMPLING_COUNTER = -1


class GameBatch(Exclusive):
    """Single hands, each at its own stage. A finished one stays as it is.

    Make one with `deal`, `sample` or `every_deal`. Every array that it gives is a new one.
    """

    def __init__(self, tables: Tables, rules: Rules) -> None:
        self.tables, self.rules = tables, rules

    @classmethod
    def deal(cls, n: int, rules: RulesLike = DEFAULT_RULES, seed: int = 0) -> "GameBatch":
        """`n` fresh hands: those with which a `BatchEnv` of this seed begins."""
        dealer = Dealer(rules, "hand", _check_size(n))
        dealer.reset(check_seed(seed), None)
        return cls(dealer.tables, dealer.rules)

    @classmethod
    def sample(cls, view: View, n: int, seed: int = 0, weights: Any = None) -> "GameBatch":
        """`n` independent deals of the cards that `view` cannot see, each played up to it.

        Every deal that fits is equally likely. With `weights`, of shape (4, 52), its chance is in
        proportion to the product of `weights[seat, card]` over the hidden cards.
        """
        tables = HiddenCards(view).tables(_sampling_key(seed), _check_size(n), weights)
        return cls(tables, view.rules)

    @classmethod
    def every_deal(
        cls, view: View, seed: int = 0, weights: Any = None
    ) -> tuple["GameBatch", NDArray[np.float64]]:
        """Each deal that `sample` could give, once, and its chance. `seed` draws unseen passes."""
        tables, chances = HiddenCards(view).every_table(_sampling_key(seed), weights)
        return cls(tables, view.rules), chances

    def __len__(self) -> int:
        return len(self.tables)

    def __repr__(self) -> str:
        return f"<GameBatch of {len(self):,} {self.rules.name} hands, {self.is_over.sum():,} over>"

    @exclusive
    def __getitem__(self, indices: Any) -> "GameBatch":
        """Independent copies, by an index, a slice, a mask, or indices that may repeat."""
        return type(self)(self.tables.take(_select_rows(indices, len(self))), self.rules)

    @property
    @exclusive
    def seat(self) -> Indices:
        """(N,) int64: the seat to act; in a finished game, the one that took the last trick."""
        return self.tables["turn"].astype(np.int64)

    @property
    @exclusive
    def action_mask(self) -> Mask:
        """(N, 52) int8: 1 for each card that it may choose; none in a finished game."""
        return masks_of(self.tables)

    @property
    @exclusive
    def is_over(self) -> Flags:
        """(N,) bool."""
        is_over: Flags = self.tables["phase"] == HAND_OVER
        return is_over

    @property
    @exclusive
    def points(self) -> NDArray[np.int64]:
        """(N, 4) int64: by seat, the points taken so far; in a finished game, its scores."""
        return self.tables["points"].astype(np.int64)

    @exclusive
    def observe(self, seat: Any = None) -> Observation:
        """(N, 532): what the seat to act sees, or `seat`, which may be one for each game."""
        return observations_of(self.tables, seat)

    @exclusive
    def state(self) -> Observation:
        """(N, 952): everything, hidden cards included, as `hearts_v0` gives it."""
        return states_of(self.tables)

    @exclusive
    def view(self, index: int, seat: Seat | None = None) -> View:
        """What `seat` knows in game `index`; by default, the seat to act."""
        table = self.tables[check_index(index, len(self))]
        return View.from_table(table, int(table["turn"]) if seat is None else check_seat(seat))

    @exclusive
    def hands(self, index: int) -> list[tuple[Card, ...]]:
        """Each seat's cards in game `index`."""
        return [cards_in(hand) for hand in self.tables["hands"][check_index(index, len(self))]]

    @exclusive
    def step(self, cards: Any) -> None:
        """Pass or play `cards[i]` in game `i`, unless it is over. An illegal card changes none."""
        is_over = self.is_over
        checked, _ = ActionChecker("raise").check(
            self.tables, self.tables["legal"].copy(), cards, skipped=is_over
        )
        rows = np.flatnonzero(~is_over)
        apply_cards(self.tables, rows, checked[rows])

    @exclusive
    def play_out(self, agent: Any, seed: int = 0) -> NDArray[np.int64]:
        """Play every game to its end, and give `points`. If an agent fails, no game changes.

        `agent` is an agent or its name, or four of them by seat. Chance follows from `seed`, the
        game and its index, so copies of one game go different ways.
        """
        keys = _play_keys(self.tables, root_key(seed, Stream.AGENT))
        tables = self.tables.take(np.arange(len(self)))
        with _seated(agent, self.rules, seed) as agents:
            try:
                finish_hands(tables, agents, keys)
            except AgentFailure as failure:
                where = f"The agent failed in game {failure.row}"
                raise AgentFailure(f"{where}: {failure}", failure.row) from failure
        self.tables = tables
        return self.points


def _check_size(n: object) -> int:
    return check_count("The number of games", n, MAX_TABLES)


def _select_rows(indices: Any, size: int) -> Indices:
    """The rows that NumPy would pick along one axis. A lone index picks one row."""
    try:
        picks = indices if isinstance(indices, slice) else np.atleast_1d(indices)
        rows = np.arange(size)[picks if isinstance(picks, slice) or picks.size else []]
    except (IndexError, TypeError, ValueError) as error:
        raise BadIndex(f"{quote(indices)} does not pick from {size:,} games: {error}.") from None
    if rows.ndim != 1 or len(rows) > MAX_TABLES:
        raise BadIndex(f"Pick at most {MAX_TABLES:,} games along one axis, not {rows.shape}.")
    return rows


def _sampling_key(seed: int) -> Key:
    return derive(root_key(seed, Stream.AGENT), _SAMPLING_COUNTER)


@contextmanager
def _seated(given: Any, rules: Rules, seed: int) -> Iterator[list[Agent]]:
    """The four agents. Each name is loaded once, and closed afterwards."""
    by_seat = list(given) if isinstance(given, list | tuple) else [given] * NUM_SEATS
    if len(by_seat) != NUM_SEATS:
        raise BadInput(f"Give one agent, or four by seat, not {len(by_seat)}: {quote(given)}.")
    with ExitStack() as opened:
        names = dict.fromkeys(each for each in by_seat if isinstance(each, str | Path))
        loaded = {
            name: opened.enter_context(resolve_name(_OPEN_AGENT)(name, rules, seed))
            for name in names
        }
        yield [
            loaded[each] if isinstance(each, str | Path) else check_agent(each) for each in by_seat
        ]


@kernel
def _play_keys(tables: Tables, key: Key) -> Keys:
    keys = np.empty(len(tables), np.int64)
    for row in range(len(tables)):
        keys[row] = derive(derive(key, row), tables[row].key)
    return keys
