"""Hearts from one seat, for Gymnasium: `kafa/Hearts-v0` and its native vector env.

A step plays the learner's card, and then the opponents' up to the learner's next turn.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, quote
from kafa.envs.batch import ArrayPool
from kafa.envs.cards import NO_CARD, NUM_CARDS, NUM_SEATS, TWO_OF_CLUBS, Card, Seat, check_seat
from kafa.envs.dealer import Counts, Dealer, ResetNeeded, Rewards, parse_reward
from kafa.envs.engine.episodes import advance
from kafa.envs.engine.jit import kernel, lean_kernel
from kafa.envs.engine.rng import Key, Keys, check_seed, derive
from kafa.envs.engine.table import HAND_OVER, NO_SEAT, Cards, Indices, Table, Tables
from kafa.envs.hearts_v0 import observe_seat
from kafa.envs.legality import ILLEGAL_FLAG, ActionChecker, Flags, action_to_card
from kafa.envs.locking import Exclusive, exclusive
from kafa.envs.observation import (
    OBSERVATION_SIZE,
    Mask,
    Observation,
    action_space,
    batched_observation_space,
    masks_of,
    observation_space,
    write_mask,
    write_observation,
)
from kafa.envs.protocols import Agent, check_agent
from kafa.envs.render import RENDER_FPS, RENDER_MODES, check_render_mode, render_table
from kafa.envs.rollout import ask_agent, moves_made, play_out, seat_agents
from kafa.envs.rules import DEFAULT_RULES, RulesLike
from kafa.envs.view import View

Opponents: TypeAlias = Agent | Sequence[Agent]
"""One agent, or three in the order left, across, right."""

_NO_LIMIT = 2**63 - 1
_AUTORESET_MODES = {"nextstep": AutoresetMode.NEXT_STEP, "samestep": AutoresetMode.SAME_STEP}


class _OneSeat(Exclusive):
    """What both envs hold: the tables, the learner's seat and its opponents."""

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
        self._seat = check_seat(seat)
        self._reward = parse_reward(reward)
        self._checker = ActionChecker(illegal)
        agents = list(opponents) if isinstance(opponents, list | tuple) else [opponents] * 3
        if len(agents) != 3:
            raise BadInput(f"Give one opponent, or three (left, across, right), not {len(agents)}.")
        self._dealer = Dealer(rules, episode, size)
        self.rules = self._dealer.rules
        self._opponents = {
            (self._seat + steps) % NUM_SEATS: check_agent(agent)
            for steps, agent in enumerate(agents, 1)
        }

    def _close_opponents(self) -> None:
        # Gymnasium also closes an env whose arguments were refused.
        for agent in {id(each): each for each in getattr(self, "_opponents", {}).values()}.values():
            if hasattr(agent, "close"):
                agent.close()


class SingleSeatEnv(_OneSeat, gymnasium.Env[dict[str, Any], Any]):
    """One table. The observation, the arguments and the options of `reset` are `hearts_v0`'s.

    `illegal` defaults to "substitute" here, because the ecosystem's checkers sample without the
    mask.
    """

    metadata = {"render_modes": list(RENDER_MODES), "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(
        self,
        opponents: Opponents,
        rules: RulesLike = DEFAULT_RULES,
        episode: str = "hand",
        reward: str = "penalty",
        illegal: str = "substitute",
        seat: Seat = 0,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = check_render_mode(render_mode)
        super().__init__(1, opponents, rules, episode, reward, illegal, seat)
        self._is_over = False
        self.observation_space = observation_space()
        self.action_space = action_space()

    @exclusive
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        seed = None if seed is None else check_seed(seed)
        self._dealer.reset(seed, options)
        super().reset(seed=seed)
        self._play_from(NO_CARD)
        return self._show(), {ILLEGAL_FLAG: False}

    @exclusive
    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        self._dealer.require_reset()
        if self._is_over:
            raise ResetNeeded("The episode is over: call reset().")
        card, tables = action_to_card(action), self._dealer.tables
        if is_illegal := not tables["legal"].item() >> card & 1:
            card = self._checker.substitute(tables[0], card)
        reward = self._play_from(card)
        return self._show(), reward, self._is_over, False, {ILLEGAL_FLAG: is_illegal}

    @exclusive
    def action_masks(self) -> Flags:
        """True for each legal card, under the name that sb3-contrib looks for."""
        self._dealer.require_reset()
        mask: Flags = masks_of(self._dealer.tables).view(np.bool_)[0]
        return mask

    @exclusive
    def view(self) -> View:
        """What the learner knows, as plain values."""
        self._dealer.require_reset()
        return View.from_table(self._dealer.tables[0], self._seat)

    def render(self) -> Any:
        self._dealer.require_reset()
        return render_table(self._dealer.tables[0], self.render_mode)

    def close(self) -> None:
        self._close_opponents()

    def _play_from(self, card: Card) -> float:
        """Play `card`, if it is one, and then the opponents' cards. Gives the learner's reward.

        At one table, `play_out` would spend longer on finding turns than the agents do on moves.
        """
        dealer, tables, total = self._dealer, self._dealer.tables, 0.0
        agent_key = derive(dealer.agent_keys.item(), dealer.episodes.item())
        # If an opponent fails, the table is left between turns and only a reset will do.
        dealer.has_dealt = False
        while True:
            turn, reward, key = _move_one(tables, card, self._reward, self._seat, agent_key)
            total += reward
            if turn not in self._opponents:
                break
            card = ask_agent(self._opponents[turn], tables, dealer.all_rows, np.array([key])).item()
        dealer.has_dealt, self._is_over = True, turn == NO_SEAT
        return total

    def _show(self) -> dict[str, Any]:
        if self.render_mode == "human":
            self.render()
        return observe_seat(self._dealer.tables, self._seat)


class SeatVectorEnv(_OneSeat, VectorEnv[dict[str, Any], Any, Any]):
    """`num_envs` of `SingleSeatEnv`, with the same arguments, whose opponents move in batch.

    Under `NEXT_STEP`, a finished table shows its last observation, and the next step ignores its
    action and deals again. An empty mask is given 2♣, so that a policy never meets one.
    Under `SAME_STEP`, it is dealt again at once, and its last observation and info are in
    `infos["final_obs"]` and `infos["final_info"]`.

    `max_episode_steps` and `disable_env_checker` are those of `gymnasium.make`, which `make_vec`
    leaves to a native env. There is no checker to disable.
    """

    metadata = SingleSeatEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int,
        opponents: Opponents,
        rules: RulesLike = DEFAULT_RULES,
        episode: str = "hand",
        reward: str = "penalty",
        illegal: str = "substitute",
        seat: Seat = 0,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        disable_env_checker: bool | None = None,
    ) -> None:
        self.autoreset_mode = _check_autoreset_mode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = check_render_mode(render_mode)
        limit = _NO_LIMIT if max_episode_steps in (None, -1) else max_episode_steps
        self._step_limit = check_count("max_episode_steps", limit, _NO_LIMIT)
        super().__init__(num_envs, opponents, rules, episode, reward, illegal, seat)
        self.num_envs = len(self._dealer.tables)
        self._agents, self._seating = seat_agents(self._opponents, self.num_envs)
        self._steps = np.zeros(self.num_envs, np.int64)
        self._is_idle = np.zeros(self.num_envs, np.bool_)  # Its next step only deals again.
        self._observations = ArrayPool((self.num_envs, OBSERVATION_SIZE))
        self.single_observation_space = observation_space()
        self.single_action_space = action_space()
        self.observation_space = batched_observation_space(self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @exclusive
    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Deal every table. With a list of seeds, each plays as a single env with its seed."""
        self._dealer.reset(seed, options)
        if isinstance(seed, int):
            super().reset(seed=seed)
        self._steps[:], self._is_idle[:] = 0, False
        self._play_opponents()
        return self._show(), _flag_infos(np.zeros(self.num_envs, np.bool_))

    @exclusive
    def step(self, actions: Any) -> tuple[dict[str, Any], Rewards, Flags, Flags, dict[str, Any]]:
        self._dealer.require_reset()
        tables, is_idle = self._dealer.tables, self._is_idle
        cards, is_illegal = self._checker.check(tables, tables["legal"].copy(), actions, is_idle)
        rows, rewards = np.flatnonzero(~is_idle), np.zeros(self.num_envs, np.float32)
        _move(tables, rows, cards[rows], self._reward, self._seat, rewards)
        self._steps += 1
        self._deal_again(is_idle)
        self._play_opponents(rewards)

        terminated, truncated = tables["phase"] == HAND_OVER, self._steps >= self._step_limit
        done = terminated | truncated
        if self.autoreset_mode == AutoresetMode.NEXT_STEP:
            self._is_idle, infos = done, _flag_infos(is_illegal)
        else:
            infos = _flag_infos(is_illegal & ~done)
            if done.any():
                infos |= self._final_infos(done, is_illegal)
                self._deal_again(done)
                self._play_opponents()
        return self._show(), rewards, terminated, truncated, infos

    @exclusive
    def action_masks(self) -> Flags:
        """(N, 52): True for each legal card."""
        self._dealer.require_reset()
        return self._never_empty(masks_of(self._dealer.tables)).view(np.bool_)

    def render(self) -> Any:
        """One frame for each table."""
        self._dealer.require_reset()
        return tuple(render_table(table, self.render_mode) for table in self._dealer.tables)

    def close_extras(self, **kwargs: Any) -> None:
        self._close_opponents()

    def _deal_again(self, where: Flags) -> None:
        rows = np.flatnonzero(where)
        self._dealer.deal(rows)
        self._steps[rows] = 0

    def _play_opponents(self, rewards: Rewards | None = None) -> None:
        """A new episode needs no `rewards`: nothing is paid before the learner's first card."""
        dealer, tables = self._dealer, self._dealer.tables
        rewards = np.zeros(self.num_envs, np.float32) if rewards is None else rewards
        # If an opponent fails, the tables are left between turns and only a reset will do.
        dealer.has_dealt = False
        for player, rows, _ in play_out(tables, self._seating, range(len(self._agents))):
            keys = _move_keys(tables, dealer.agent_keys, dealer.episodes, rows)
            cards = ask_agent(self._agents[player], tables, rows, keys)
            _move(tables, rows, cards, self._reward, self._seat, rewards)
        dealer.has_dealt = True

    def _show(self) -> dict[str, Any]:
        if self.render_mode == "human":
            self.render()
        observations = self._observations.empty()
        masks = self._observe(self._dealer.all_rows, observations)
        return {"observation": observations, "action_mask": self._never_empty(masks)}

    def _observe(self, rows: Indices, observations: Observation) -> Mask:
        masks = np.empty((len(rows), NUM_CARDS), np.int8)
        _write_observations(self._dealer.tables, rows, self._seat, observations, masks)
        return masks

    def _never_empty(self, masks: Mask) -> Mask:
        # With one card there is no choice, so a masked policy learns nothing from the idle step.
        idle = np.flatnonzero(self._is_idle)
        masks[idle, TWO_OF_CLUBS] |= ~masks[idle].any(axis=1)
        return masks

    def _final_infos(self, done: Flags, is_illegal: Flags) -> dict[str, Any]:
        rows = np.flatnonzero(done)
        observations = np.empty((len(rows), OBSERVATION_SIZE), np.float32)
        masks = self._observe(rows, observations)
        final = np.full(self.num_envs, None, object)
        final[rows] = [
            {"observation": observation, "action_mask": mask}
            for observation, mask in zip(observations, masks, strict=True)
        ]
        return {
            "final_obs": final,
            "_final_obs": done.copy(),
            "final_info": {ILLEGAL_FLAG: is_illegal & done, f"_{ILLEGAL_FLAG}": done.copy()},
            "_final_info": done.copy(),
        }


def _check_autoreset_mode(mode: object) -> AutoresetMode:
    word = mode.value if isinstance(mode, AutoresetMode) else str(mode)
    if (known := _AUTORESET_MODES.get(word.strip().lower().replace("_", ""))) is None:
        raise BadInput(f"autoreset_mode is SAME_STEP or NEXT_STEP, not {quote(mode)}.")
    return known


def _flag_infos(is_illegal: Flags) -> dict[str, Any]:
    # Gymnasium pairs each key with one that says which envs have it.
    return {ILLEGAL_FLAG: is_illegal, f"_{ILLEGAL_FLAG}": np.ones(len(is_illegal), np.bool_)}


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
    has_ended = card != NO_CARD and advance(table, card, reward, paid)
    return NO_SEAT if has_ended else table.turn, paid[learner], _move_key(table, episode_key)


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
        advance(tables[row], cards[place], reward, paid)
        rewards[row] += paid[learner]


@lean_kernel
def _write_observations(
    tables: Tables, rows: Indices, seat: Seat, observations: Observation, masks: Mask
) -> None:
    for place in range(len(rows)):
        write_observation(tables[rows[place]], seat, observations[place])
        write_mask(tables[rows[place]], seat, masks[place])
