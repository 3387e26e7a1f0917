"""What every env does with its tables: deal, check a move, step and observe."""

import copy
import secrets
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from numbers import Integral
from threading import RLock
from typing import Any, Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, choose, quote
from kafa.envs.cards import NUM_CARDS, Card, Seat
from kafa.envs.engine.bitboards import holds, lowest
from kafa.envs.engine.episodes import EPISODE_NAMES, advance, restart_hand, start_episode
from kafa.envs.engine.jit import kernel, lean_kernel
from kafa.envs.engine.rng import MAX_SEED, Keys, Stream, derive, derive_range, root_key
from kafa.envs.engine.simd import CACHE_LINE, prefetch_later
from kafa.envs.engine.table import Cards, Indices, Tables, new_tables
from kafa.envs.legality import (
    IllegalAction,
    check_action,
    describe_illegal,
    parse_deal,
    parse_direction,
)
from kafa.envs.observation import Mask, Observation, write_mask, write_observation
from kafa.envs.rules import Rules, RulesLike

# The kernels that the environments call: deal, move and observe, at one table or at many.

CardSets: TypeAlias = NDArray[np.int64]
Counts: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Rewards: TypeAlias = NDArray[np.float32]

REFUSED, GOES_ON, ENDED = range(3)


@lean_kernel
def deal_next(tables: Tables, keys: Keys, episodes: Counts, row: int) -> None:
    """Start the next episode at a table: its episode `k` has address `k` under its key."""
    start_episode(tables[row], derive(keys[row], episodes[row]))
    episodes[row] += 1


@kernel
def deal_rows(tables: Tables, keys: Keys, episodes: Counts, rows: Indices) -> None:
    for row in rows:
        deal_next(tables, keys, episodes, row)


@lean_kernel
def try_move(tables: Tables, card: Card, reward: int, rewards: Rewards) -> tuple[int, Seat, bool]:
    """Play a card from 0 to 51 at the first table, unless the rules forbid it.

    Gives the outcome, the seat to act, and whether anything was paid.
    """
    table = tables[0]
    if not holds(table.legal, card):
        return REFUSED, table.turn, False
    outcome = ENDED if advance(table, card, reward, rewards) else GOES_ON
    return outcome, table.turn, bool(rewards.any())


@lean_kernel
def observe_seat(tables: Tables, seat: Seat, observation: Observation, mask: Mask) -> None:
    """What `seat` sees at the first table."""
    write_observation(tables[0], seat, observation)
    write_mask(tables[0], seat, mask)


@kernel
def count_illegal(legal: CardSets, cards: Cards, is_illegal: Flags) -> int:
    """Flag each card that is no card, or is not in its table's legal set."""
    total = 0
    for row in range(len(legal)):
        card = cards[row]
        is_illegal[row] = not (0 <= card < NUM_CARDS and holds(legal[row], card))
        total += is_illegal[row]
    return total


@lean_kernel
def step_tables(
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


# What an environment does with a card that the rules forbid: refuse it, or play another.

ILLEGAL_MODES = ("raise", "substitute")
ILLEGAL_FLAG = "illegal_action"


class Referee:
    """Under "substitute" the lowest legal card is played. What is no card is always refused."""

    def __init__(self, illegal: str) -> None:
        self.substitutes = choose("illegal mode", illegal, ILLEGAL_MODES) == "substitute"
        self._has_warned = False

    def replace(self, table: Any, card: Card, where: str = "") -> Card:
        """The card to play in place of an illegal one."""
        if not self.substitutes:
            raise IllegalAction(where + describe_illegal(table, card))
        if not self._has_warned:
            warnings.warn(
                f"{where}{describe_illegal(table, card)} The lowest legal card is played "
                "instead, here and from now on. Choose actions with the action mask.",
                stacklevel=3,
            )
            self._has_warned = True
        return lowest(table["legal"])

    def check(
        self, tables: Tables, legal: CardSets, actions: Any, skipped: Flags | None = None
    ) -> tuple[Cards, Flags]:
        """A card from each table's `legal` set, and which of them are substitutes.

        At `skipped` tables any integer will do, and it must not be played.
        """
        given = _as_integers(actions, len(tables))
        cards, is_illegal = given.astype(np.int64), np.empty(len(tables), np.bool_)
        has_illegal = count_illegal(legal, cards, is_illegal) > 0
        if skipped is not None:
            is_illegal &= ~skipped
            has_illegal = bool(is_illegal.any())
        if has_illegal:
            is_no_card = is_illegal & ((cards < 0) | (cards >= NUM_CARDS))
            row = int(np.argmax(is_no_card if is_no_card.any() else is_illegal))
            where = f"Table {row}: " if len(tables) > 1 else ""
            if is_no_card[row]:
                try:
                    check_action(tables[row], int(given[row]))
                except IllegalAction as error:
                    raise IllegalAction(f"{where}{error}") from None
            self.replace(tables[row], int(cards[row]), where)
            _substitute(tables, cards, is_illegal)
        return cards, is_illegal


def _as_integers(actions: Any, size: int) -> Any:
    try:
        given = np.asarray(actions)
    except (ValueError, TypeError, RuntimeError) as error:
        raise IllegalAction(f"Actions must form an array, not {quote(actions)}: {error}") from None
    if given.shape != (size,):
        raise IllegalAction(f"Actions must have shape ({size},), one a table, not {given.shape}.")
    if given.dtype.kind not in "iu":
        raise IllegalAction(f"Actions must be integer card ids, not of type {given.dtype}.")
    return given


@kernel
def _substitute(tables: Tables, cards: Cards, is_illegal: Flags) -> None:
    for row in range(len(tables)):
        if is_illegal[row]:
            cards[row] = lowest(tables[row].legal)


# An environment's tables, with the seed and the episode counts that decide their deals.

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


# Checks the indices with which users pick tables out of a batch.


class BadIndex(BadInput, IndexError):
    """An index that picks no table."""


def check_index(index: object, size: int) -> int:
    if isinstance(index, bool) or not (isinstance(index, Integral) and 0 <= int(index) < size):
        span = f"is 0 to {size - 1:,}" if size else "needs a batch that is not empty"
        raise BadIndex(f"A table's index {span}, not {quote(index)}.")
    return int(index)


def select_rows(indices: Any, size: int) -> Indices:
    """The rows that NumPy would pick along one axis. A lone index picks one row."""
    try:
        picks = indices if isinstance(indices, slice) else np.atleast_1d(indices)
        rows = np.arange(size)[picks if isinstance(picks, slice) or picks.size else []]
    except (IndexError, TypeError, ValueError) as error:
        raise BadIndex(f"{quote(indices)} does not pick from {size:,} games: {error}.") from None
    if rows.ndim != 1 or len(rows) > MAX_TABLES:
        raise BadIndex(f"Pick at most {MAX_TABLES:,} games along one axis, not {rows.shape}.")
    return rows


# Lets one thread at a time use an object that holds tables.
#
# Kernels release the interpreter's lock and check nothing, so two threads that both found their
# card legal would both play it.

Method = TypeVar("Method", bound=Callable[..., Any])


class Exclusive:
    """Its `@exclusive` methods wait for each other. A copy or a pickle is whole and independent."""

    _lock: RLock

    def __new__(cls, *_arguments: Any, **_keywords: Any) -> Self:
        instance = super().__new__(cls)  # Copying and unpickling come here too.
        instance._lock = RLock()
        return instance

    def __getstate__(self) -> dict[str, Any]:
        return self._snapshot({id(self): self})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self).__new__(type(self))
        vars(twin).update(self._snapshot(memo))
        return twin

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def _snapshot(self, memo: dict[int, Any]) -> dict[str, Any]:
        with self._lock:
            state = {name: value for name, value in vars(self).items() if name != "_lock"}
            return copy.deepcopy(state, memo)


def exclusive(method: Method) -> Method:
    @wraps(method)
    def in_turn(self: Exclusive, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

    return cast(Method, in_turn)


# New arrays without the page faults: memory is taken back once nobody can reach it.

_BLOCKS_KEPT = 3


class Recycler:
    """Stands in for `np.empty(shape, np.float32)`.

    The allocator hands a large freed array back to the system, and touching new pages then
    costs more than a step. Every view and tensor of an array keeps that array alive, so its
    memory is free exactly when a weak reference to it has died.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._loans: list[tuple[memoryview, weakref.ref[Any]]] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Recycler, (self._shape,)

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
