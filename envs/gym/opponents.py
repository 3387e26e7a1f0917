"""Tables seen from one seat: the learner moves, then its opponents do, in batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kafa.configs.errors import BadInput, choose, quote
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Seat
from kafa.envs.encoding.observation import (
    OBSERVATION_SIZE,
    Mask,
    Observation,
    write_mask,
    write_observation,
)
from kafa.envs.engine.cardsets import count
from kafa.envs.engine.episodes import REWARD_NAMES, advance
from kafa.envs.engine.kernels import kernel, lean_kernel
from kafa.envs.engine.randomness import Keys, derive
from kafa.envs.engine.table import Cards, Indices, Tables, seat_after
from kafa.envs.protocols import Agent
from kafa.envs.rules import RulesLike
from kafa.envs.running.agent_moves import ask_agent
from kafa.envs.running.dealer import Dealer
from kafa.envs.running.referee import Referee
from kafa.envs.running.stepping import Counts, Flags, Rewards
from kafa.envs.view import check_seat

NUM_OPPONENTS = NUM_SEATS - 1
Opponents = Agent | Sequence[Agent]


class SeatTables:
    """What the single and the vector Gymnasium envs share. They add spaces and resets."""

    def __init__(
        self,
        size: int,
        opponents: Opponents,
        rules: RulesLike,
        episode: str,
        reward: str,
        illegal: str,
        seat: Seat,
    ) -> None:
        self.seat = check_seat(seat)
        self._reward = REWARD_NAMES.index(choose("reward", reward, REWARD_NAMES))
        self._referee = Referee(illegal)
        self._opponents = _seat_opponents(opponents, self.seat)
        self.dealer = Dealer(rules, episode, size)
        self.all_rows = np.arange(size)

    def reset(self, seed: int | Sequence[int] | None, options: Mapping[str, Any] | None) -> None:
        self.dealer.reset(seed, options)
        self._open_episodes(self.all_rows)

    def deal_again(self, rows: Indices) -> None:
        self.dealer.deal(rows)
        self._open_episodes(rows)

    def step(self, actions: Any) -> tuple[Rewards, Flags, Flags]:
        """Play up to the learner's next turn. Gives rewards, endings and substitutions."""
        self.dealer.require_reset()
        tables = self.dealer.tables
        cards, is_illegal = self._referee.check(tables, tables["legal"].copy(), actions)
        rewards, done = np.zeros(len(tables), np.float32), np.zeros(len(tables), np.bool_)
        _move(tables, self.all_rows, cards, self._reward, self.seat, rewards, done)
        self._play_opponents(self.all_rows, rewards, done)
        return rewards, done, is_illegal

    def observe(self, rows: Indices, observations: Observation | None = None) -> dict[str, Any]:
        if observations is None:
            observations = np.empty((len(rows), OBSERVATION_SIZE), np.float32)
        masks = np.empty((len(rows), NUM_CARDS), np.int8)
        _observe(self.dealer.tables, rows, self.seat, observations, masks)
        return {"observation": observations, "action_mask": masks}

    def action_masks(self) -> Flags:
        self.dealer.require_reset()
        masks = np.empty((len(self.all_rows), NUM_CARDS), np.int8)
        _write_masks(self.dealer.tables, self.seat, masks)
        return masks.view(np.bool_)

    def _open_episodes(self, rows: Indices) -> None:
        # Nothing is paid and nothing ends before the learner has played to the first trick.
        size = len(self.all_rows)
        self._play_opponents(rows, np.zeros(size, np.float32), np.zeros(size, np.bool_))

    def _play_opponents(self, rows: Indices, rewards: Rewards, done: Flags) -> None:
        dealer, tables = self.dealer, self.dealer.tables
        # If an opponent fails, the tables are left between turns and only a reset will do.
        dealer.has_dealt, has_moved = False, True
        while has_moved:
            has_moved = False
            for agent, seats in self._opponents:
                asked, draws = _turns(tables, dealer.agent_keys, dealer.episodes, rows, seats)
                if len(asked):
                    cards = ask_agent(agent, tables, asked, draws)
                    _move(tables, asked, cards, self._reward, self.seat, rewards, done)
                    has_moved = True
        dealer.has_dealt = True

    def close(self) -> None:
        for agent, _ in self._opponents:
            if hasattr(agent, "close"):
                agent.close()


def _seat_opponents(opponents: Any, seat: Seat) -> list[tuple[Agent, Flags]]:
    """Each distinct agent, with the seats that it plays."""
    is_list = isinstance(opponents, list | tuple)
    agents = list(opponents) if is_list else [opponents] * NUM_OPPONENTS
    if len(agents) != NUM_OPPONENTS:
        raise BadInput(f"Give one opponent, or three (left, across, right), not {len(agents)}.")
    seated: dict[int, tuple[Agent, Flags]] = {}
    for steps, agent in enumerate(agents, start=1):
        if isinstance(agent, type) or not isinstance(agent, Agent):
            raise BadInput(f"An opponent is an object with act(view), not {quote(agent)}.")
        _, seats = seated.setdefault(id(agent), (agent, np.zeros(NUM_SEATS, np.bool_)))
        seats[seat_after(seat, steps)] = True
    return list(seated.values())


@kernel
def _turns(
    tables: Tables, keys: Keys, episodes: Counts, rows: Indices, seats: Flags
) -> tuple[Indices, Keys]:
    """Those of `rows` at which one of `seats` is to act, and the draw for each such move."""
    asked, draws, found = np.empty_like(rows), np.empty_like(rows), 0
    for row in rows:
        table = tables[row]
        if table.legal and seats[table.turn]:
            move = table.num_played
            for seat in range(NUM_SEATS):
                move += count(table.passed[seat])
            hand_key = derive(derive(keys[row], episodes[row]), table.hand_number)
            asked[found], draws[found] = row, derive(hand_key, move)
            found += 1
    return asked[:found], draws[:found]


@kernel
def _move(
    tables: Tables,
    rows: Indices,
    cards: Cards,
    reward: int,
    learner: Seat,
    rewards: Rewards,
    done: Flags,
) -> None:
    paid = np.empty(NUM_SEATS, np.float32)
    for place, row in enumerate(rows):
        done[row] = advance(tables[row], cards[place], reward, paid)
        rewards[row] += paid[learner]


@lean_kernel
def _observe(
    tables: Tables, rows: Indices, seat: Seat, observations: Observation, masks: Mask
) -> None:
    for place in range(len(rows)):
        write_observation(tables[rows[place]], seat, observations[place])
        write_mask(tables[rows[place]], seat, masks[place])


@lean_kernel
def _write_masks(tables: Tables, seat: Seat, masks: Mask) -> None:
    for row in range(len(tables)):
        write_mask(tables[row], seat, masks[row])
