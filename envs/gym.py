"""Hearts from one seat, for Gymnasium: `kafa/Hearts-v0` and its native vector env.

A step plays the learner's card, and then the opponents' up to the learner's next turn.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, quote
from kafa.envs.batch import ArrayPool
from kafa.envs.cards import NO_CARD, NUM_CARDS, TWO_OF_CLUBS, Card, Seat, check_seat
from kafa.envs.dealer import Dealer, ResetNeeded, Rewards, parse_reward
from kafa.envs.engine.jit import lean_kernel
from kafa.envs.engine.rng import check_seed
from kafa.envs.engine.table import HAND_OVER, Cards, Indices, Tables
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
from kafa.envs.opponents import Opponents
from kafa.envs.protocols import Agent
from kafa.envs.render import RENDER_FPS, RENDER_MODES, check_render_mode, render_table
from kafa.envs.rules import DEFAULT_RULES, RulesLike
from kafa.envs.view import View

_NO_LIMIT = 2**63 - 1
_AUTORESET_MODES = {mode.value.lower(): mode for mode in AutoresetMode}


class _OneSeat(Exclusive):
    """What both envs hold: the tables, the learner's seat and its opponents."""

    def __init__(
        self,
        size: int,
        opponents: Agent | Sequence[Agent],
        rules: RulesLike,
        episode: str,
        reward: str,
        illegal: str,
        seat: Seat,
    ) -> None:
        self._seat = check_seat(seat)
        self._checker = ActionChecker(illegal)
        self._dealer = Dealer(rules, episode, size)
        self.rules = self._dealer.rules
        self._opponents = Opponents(opponents, self._dealer, self._seat, parse_reward(reward))

    def _close_opponents(self) -> None:
        if hasattr(self, "_opponents"):  # Gymnasium also closes an env that was refused.
            self._opponents.close()


class SingleSeatEnv(_OneSeat, gymnasium.Env[dict[str, Any], Any]):
    """One table. The observation, the arguments and the options of `reset` are `hearts_v0`'s.

    `illegal` defaults to "substitute" here, because the ecosystem's checkers sample without the
    mask.
    """

    metadata = {"render_modes": list(RENDER_MODES), "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(
        self,
        opponents: Agent | Sequence[Agent],
        rules: RulesLike = DEFAULT_RULES,
        episode: str = "hand",
        reward: str = "penalty",
        illegal: str = "substitute",
        seat: Seat = 0,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = check_render_mode(render_mode)
        super().__init__(1, opponents, rules, episode, reward, illegal, seat)
        self._card, self._reward = np.zeros(1, np.int64), np.zeros(1, np.float32)
        self.observation_space = observation_space()
        self.action_space = action_space()

    @exclusive
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        seed = None if seed is None else check_seed(seed)
        self._dealer.reset(seed, options)
        super().reset(seed=seed)
        self._card[0] = NO_CARD
        self._opponents.play_after(self._card, self._reward)
        return self._show(), {ILLEGAL_FLAG: False}

    @exclusive
    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        self._dealer.require_reset()
        tables = self._dealer.tables
        legal_cards = tables["legal"]  # It follows the table, and is empty once the episode ends.
        if not (legal := legal_cards.item()):
            raise ResetNeeded("The episode is over: call reset().")
        card = action_to_card(action)
        if is_illegal := not legal >> card & 1:
            card = self._checker.substitute(tables[0], card)
        self._card[0] = card
        self._opponents.play_after(self._card, self._reward)
        is_over = not legal_cards.item()
        return self._show(), self._reward.item(), is_over, False, {ILLEGAL_FLAG: is_illegal}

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
    Under `DISABLED`, the caller resets it with `options={"reset_mask": ...}` before the next step.

    `max_episode_steps` and `disable_env_checker` are those of `gymnasium.make`, which `make_vec`
    leaves to a native env. There is no checker to disable.
    """

    metadata = SingleSeatEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int,
        opponents: Agent | Sequence[Agent],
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
        self._steps = np.zeros(self.num_envs, np.int64)
        self._is_idle = np.zeros(self.num_envs, np.bool_)  # It waits to be dealt again.
        self._observations = ArrayPool((self.num_envs, OBSERVATION_SIZE))
        self.single_observation_space = observation_space()
        self.single_action_space = action_space()
        self.observation_space = batched_observation_space(self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @exclusive
    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Deal every table, or those where `options["reset_mask"]` is true.

        With a list of seeds, each table plays as a single env with its seed.
        """
        where = np.ones(self.num_envs, np.bool_)
        if isinstance(options, Mapping) and "reset_mask" in options:
            options = dict(options)
            where = _check_reset_mask(options.pop("reset_mask"), self.num_envs)
        if not where.all():
            self._dealer.require_reset()
        self._dealer.reset(seed, options, np.flatnonzero(where))
        if isinstance(seed, int):
            super().reset(seed=seed)
        self._steps[where], self._is_idle[where] = 0, False
        self._play_after(NO_CARD)
        return self._show(), {ILLEGAL_FLAG: np.zeros_like(where), f"_{ILLEGAL_FLAG}": where}

    @exclusive
    def step(self, actions: Any) -> tuple[dict[str, Any], Rewards, Flags, Flags, dict[str, Any]]:
        self._dealer.require_reset()
        tables, is_idle = self._dealer.tables, self._is_idle
        if self.autoreset_mode == AutoresetMode.DISABLED and is_idle.any():
            raise ResetNeeded(
                f"The episode at table {is_idle.argmax()} is over: "
                'call reset(options={"reset_mask": terminated | truncated}).'
            )
        cards, is_illegal = self._checker.check(tables, tables["legal"].copy(), actions, is_idle)
        cards[is_idle] = NO_CARD
        self._steps += 1
        self._deal_again(is_idle)
        rewards = self._play_after(cards)

        terminated, truncated = tables["phase"] == HAND_OVER, self._steps >= self._step_limit
        done = terminated | truncated
        if self.autoreset_mode != AutoresetMode.SAME_STEP:
            self._is_idle, infos = done, _flag_infos(is_illegal)
        else:
            infos = _flag_infos(is_illegal & ~done)
            if done.any():
                infos |= self._final_infos(done, is_illegal)
                self._deal_again(done)
                self._play_after(NO_CARD)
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

    def _play_after(self, cards: Cards | Card) -> Rewards:
        rewards = np.empty(self.num_envs, np.float32)
        self._opponents.play_after(np.full(self.num_envs, cards, np.int64), rewards)
        return rewards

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
        raise BadInput(f"autoreset_mode is NEXT_STEP, SAME_STEP or DISABLED, not {quote(mode)}.")
    return known


def _check_reset_mask(mask: Any, size: int) -> Flags:
    with suppress(ValueError, TypeError, RuntimeError):  # It makes no array.
        flags: Flags = np.asarray(mask).copy()
        if flags.shape == (size,) and flags.dtype == np.bool_:
            return flags
    raise BadInput(f"reset_mask is {size:,} booleans, one a table, not {quote(mask)}.")


def _flag_infos(is_illegal: Flags) -> dict[str, Any]:
    # Gymnasium pairs each key with one that says which envs have it.
    return {ILLEGAL_FLAG: is_illegal, f"_{ILLEGAL_FLAG}": np.ones(len(is_illegal), np.bool_)}


@lean_kernel
def _write_observations(
    tables: Tables, rows: Indices, seat: Seat, observations: Observation, masks: Mask
) -> None:
    for place in range(len(rows)):
        write_observation(tables[rows[place]], seat, observations[place])
        write_mask(tables[rows[place]], seat, masks[place])
