"""Tables seen from one seat: the learner moves, then its opponents do, in batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kafa.configs.errors import BadInput, choose
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Seat
from kafa.envs.encoding.observation import (
    OBSERVATION_SIZE,
    Mask,
    Observation,
    write_mask,
    write_observation,
)
from kafa.envs.engine.episodes import REWARD_NAMES, advance
from kafa.envs.engine.kernels import kernel, lean_kernel
from kafa.envs.engine.randomness import Keys, derive
from kafa.envs.engine.table import HAND_OVER, Cards, Indices, Tables, seat_after
from kafa.envs.protocols import Agent
from kafa.envs.rules import RulesLike
from kafa.envs.running.agent_moves import ask_agent
from kafa.envs.running.dealer import Dealer
from kafa.envs.running.finishing import moves_made
from kafa.envs.running.play_out import play_out
from kafa.envs.running.referee import Referee
from kafa.envs.running.seating import check_agent, seat_agents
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
        by_seat = _opponents_by_seat(opponents, self.seat)
        self.dealer = Dealer(rules, episode, size)
        self._opponents, self._seating = seat_agents(by_seat, size)
        self.all_rows = np.arange(size)

    def reset(self, seed: int | Sequence[int] | None, options: Mapping[str, Any] | None) -> None:
        self.dealer.reset(seed, options)
        self._open_episodes()

    def deal_again(self, rows: Indices) -> None:
        self.dealer.deal(rows)
        self._open_episodes()

    def is_over(self) -> Flags:
        is_over: Flags = self.dealer.tables["phase"] == HAND_OVER
        return is_over

    def step(self, actions: Any, skipped: Flags | None = None) -> tuple[Rewards, Flags, Flags]:
        """Play up to the learner's next turn. Gives rewards, endings and substitutions."""
        self.dealer.require_reset()
        tables = self.dealer.tables
        cards, is_illegal = self._referee.check(tables, tables["legal"].copy(), actions, skipped)
        rows = self.all_rows if skipped is None else np.flatnonzero(~skipped)
        rewards, done = np.zeros(len(tables), np.float32), np.zeros(len(tables), np.bool_)
        _move(tables, rows, cards[rows], self._reward, self.seat, rewards, done)
        self._play_opponents(rewards, done)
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

    def _open_episodes(self) -> None:
        # Nothing is paid and nothing ends before the learner has played to the first trick.
        size = len(self.all_rows)
        self._play_opponents(np.zeros(size, np.float32), np.zeros(size, np.bool_))

    def _play_opponents(self, rewards: Rewards, done: Flags) -> None:
        dealer, tables = self.dealer, self.dealer.tables
        # If an opponent fails, the tables are left between turns and only a reset will do.
        dealer.has_dealt = False
        for player, rows, _ in play_out(tables, self._seating, range(len(self._opponents))):
            draws = _draws(tables, dealer.agent_keys, dealer.episodes, rows)
            cards = ask_agent(self._opponents[player], tables, rows, draws)
            _move(tables, rows, cards, self._reward, self.seat, rewards, done)
        dealer.has_dealt = True

    def close(self) -> None:
        for agent in self._opponents:
            if hasattr(agent, "close"):
                agent.close()


def _opponents_by_seat(opponents: Any, seat: Seat) -> dict[Seat, Agent]:
    is_list = isinstance(opponents, list | tuple)
    agents = list(opponents) if is_list else [opponents] * NUM_OPPONENTS
    if len(agents) != NUM_OPPONENTS:
        raise BadInput(f"Give one opponent, or three (left, across, right), not {len(agents)}.")
    return {seat_after(seat, steps): check_agent(agent) for steps, agent in enumerate(agents, 1)}


@kernel
def _draws(tables: Tables, keys: Keys, episodes: Counts, rows: Indices) -> Keys:
    """The draw for the next move at each of `rows`."""
    draws = np.empty_like(rows)
    for place, row in enumerate(rows):
        table = tables[row]
        hand_key = derive(derive(keys[row], episodes[row]), table.hand_number)
        draws[place] = derive(hand_key, moves_made(table))
    return draws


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
