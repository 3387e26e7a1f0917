"""The three opponents of a Gymnasium env, who play from the learner's card to its next turn.

If each of them offers a kernel, all of that is one kernel call. Otherwise Python asks them.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from kafa.configs.errors import BadInput
from kafa.envs.cards import NO_CARD, NUM_SEATS, Card, Seat
from kafa.envs.dealer import Counts, Dealer, Rewards
from kafa.envs.engine.episodes import advance
from kafa.envs.engine.jit import kernel, kernel_calling, lean_kernel
from kafa.envs.engine.rng import Key, Keys, derive
from kafa.envs.engine.table import (
    HAND_OVER,
    NO_SEAT,
    Cards,
    Indices,
    Table,
    Tables,
    seat_after,
    to_info_state,
)
from kafa.envs.protocols import Agent, check_agent, users_method
from kafa.envs.rollout import ask_agent, moves_made, play_out, seat_agents

Settings: TypeAlias = tuple[Any, ...]
BatchKernel: TypeAlias = tuple[Callable[..., Cards], Settings]
"""What a built-in agent's `batch_kernel()` gives, or else None if the agent needs Python.

`kernel(info_states, keys, *settings)` chooses the cards that its `act_batch` does.
"""


class Opponents:
    """One agent, or three in the order left, across, right, at the tables of `dealer`."""

    def __init__(
        self, agents: Agent | Sequence[Agent], dealer: Dealer, learner: Seat, reward: int
    ) -> None:
        three = list(agents) if isinstance(agents, list | tuple) else [agents] * 3
        if len(three) != 3:
            raise BadInput(f"Give one opponent, or three (left, across, right), not {len(three)}.")
        self._by_seat = {
            (learner + steps) % NUM_SEATS: check_agent(agent)
            for steps, agent in enumerate(three, 1)
        }
        self._distinct, self._seating = seat_agents(self._by_seat, len(dealer.tables))
        self._compiled: list[Any] = three if all(map(_offers_kernel, self._distinct)) else []
        self._dealer, self._learner, self._reward = dealer, learner, reward

    def play_after(self, cards: Cards, rewards: Rewards) -> None:
        """Play the learner's card at each table, unless it is `NO_CARD`, and then the opponents'.

        The learner's reward for them all is written to `rewards`.
        """
        dealer = self._dealer
        # If an opponent fails, the tables are left between turns and only a reset will do.
        dealer.has_dealt = False
        if self._compiled:
            self._play_in_kernel(cards, rewards)
        elif len(cards) == 1:
            rewards[0] = self._ask_at_one_table(cards.item())
        else:
            self._ask_in_batches(cards, rewards)
        dealer.has_dealt = True

    def close(self) -> None:
        for agent in self._distinct:
            if hasattr(agent, "close"):
                agent.close()

    def _play_in_kernel(self, cards: Cards, rewards: Rewards) -> None:
        # Asked at each step, since a user may change a policy's temperature between steps.
        dealer, (first, second, third) = self._dealer, self._compiled
        left, across, right = first.batch_kernel(), second.batch_kernel(), third.batch_kernel()
        kernel_calling(_play_all, _left=left[0], _across=across[0], _right=right[0])(
            dealer.tables,
            dealer.agent_keys,
            dealer.episodes,
            cards,
            (left[1], across[1], right[1]),
            self._reward,
            self._learner,
            rewards,
        )

    def _ask_at_one_table(self, card: Card) -> float:
        """There, `play_out` would spend longer on finding turns than the agents do on moves."""
        dealer, tables, total = self._dealer, self._dealer.tables, 0.0
        agent_key = derive(dealer.agent_keys.item(), dealer.episodes.item())
        while True:
            turn, reward, key = _move_one(tables, card, self._reward, self._learner, agent_key)
            total += reward
            if turn not in self._by_seat:
                return total
            card = ask_agent(self._by_seat[turn], tables, dealer.all_rows, np.array([key])).item()

    def _ask_in_batches(self, cards: Cards, rewards: Rewards) -> None:
        dealer, tables = self._dealer, self._dealer.tables
        rewards[:] = 0
        _move(tables, dealer.all_rows, cards, self._reward, self._learner, rewards)
        for player, rows, _ in play_out(tables, self._seating, range(len(self._distinct))):
            keys = _move_keys(tables, dealer.agent_keys, dealer.episodes, rows)
            cards = ask_agent(self._distinct[player], tables, rows, keys)
            _move(tables, rows, cards, self._reward, self._learner, rewards)


def _offers_kernel(agent: Any) -> bool:
    """A user's subclass is asked in Python, since the kernel would bypass its methods."""
    is_ours = type(agent).__module__.startswith("kafa.") and not users_method(agent)
    return is_ours and hasattr(agent, "batch_kernel") and agent.batch_kernel() is not None


# The opponents' kernels, which `kernel_calling` supplies.
_left: Callable[..., Cards]
_across: Callable[..., Cards]
_right: Callable[..., Cards]


def _play_all(
    tables: Tables,
    agent_keys: Keys,
    episodes: Counts,
    cards: Cards,
    settings: tuple[Settings, Settings, Settings],
    reward: int,
    learner: Seat,
    rewards: Rewards,
) -> None:
    """The seats take turns, each at all of its tables at once, until none has a move."""
    info_states, rows, keys = np.empty_like(tables), np.empty_like(cards), np.empty_like(cards)
    for row in range(len(tables)):
        rows[row], rewards[row] = row, 0
    _move(tables, rows, cards, reward, learner, rewards)
    steps = idle_seats = 0
    while idle_seats < 3:
        steps = steps % 3 + 1
        seat = seat_after(learner, steps)
        size = _write_turns(tables, agent_keys, episodes, seat, rows, info_states, keys)
        idle_seats = 0 if size else idle_seats + 1
        if size:
            seen, drawn = info_states[:size], keys[:size]
            if steps == 1:
                cards = _left(seen, drawn, *settings[0])  # noqa: F821
            elif steps == 2:
                cards = _across(seen, drawn, *settings[1])  # noqa: F821
            else:
                cards = _right(seen, drawn, *settings[2])  # noqa: F821
            _move(tables, rows[:size], cards, reward, learner, rewards)


@lean_kernel
def _write_turns(
    tables: Tables,
    agent_keys: Keys,
    episodes: Counts,
    seat: Seat,
    rows: Indices,
    info_states: Tables,
    keys: Keys,
) -> int:
    """The row, the info state and the key of each table at which `seat` is to act: how many."""
    size = 0
    for row in range(len(tables)):
        table = tables[row]
        if table.turn == seat and table.phase != HAND_OVER:
            rows[size], keys[size] = row, _move_key(table, derive(agent_keys[row], episodes[row]))
            info_states[size] = table
            to_info_state(info_states[size], seat)
            size += 1
    return size


@kernel
def _move_key(table: Table, episode_key: Key) -> Key:
    """The random key for an opponent's next move."""
    return derive(derive(episode_key, table.hand_number), moves_made(table))


@kernel
def _move_one(
    tables: Tables, card: Card, reward: int, learner: Seat, episode_key: Key
) -> tuple[Seat, float, Key]:
    """Gives the seat to act (none once the episode is over), the learner's reward and a key."""
    table, paid = tables[0], np.zeros(NUM_SEATS, np.float32)
    if card != NO_CARD:
        advance(table, card, reward, paid)
    turn = NO_SEAT if table.phase == HAND_OVER else table.turn
    return turn, paid[learner], _move_key(table, episode_key)


@kernel
def _move_keys(tables: Tables, agent_keys: Keys, episodes: Counts, rows: Indices) -> Keys:
    keys = np.empty_like(rows)
    for place, row in enumerate(rows):
        keys[place] = _move_key(tables[row], derive(agent_keys[row], episodes[row]))
    return keys


@kernel
def _move(
    tables: Tables, rows: Indices, cards: Cards, reward: int, learner: Seat, rewards: Rewards
) -> None:
    paid = np.empty(NUM_SEATS, np.float32)
    for place, row in enumerate(rows):
        if cards[place] != NO_CARD:
            advance(tables[row], cards[place], reward, paid)
            rewards[row] += paid[learner]
