"""Hearts from one seat, for Gymnasium: `kafa/Hearts-v0` and its vector env."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from kafa.configs.errors import BadInput, choose, quote
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, TWO_OF_CLUBS, Seat, check_seat
from kafa.envs.engine.episodes import REWARD_NAMES, advance
from kafa.envs.engine.jit import kernel, lean_kernel
from kafa.envs.engine.rng import Keys, check_seed, derive
from kafa.envs.engine.table import HAND_OVER, Cards, Indices, Tables, seat_after
from kafa.envs.legality import action_to_card
from kafa.envs.observation import (
    OBSERVATION_SIZE,
    Mask,
    Observation,
    action_space,
    batched_observation_space,
    observation_space,
    write_mask,
    write_observation,
)
from kafa.envs.protocols import Agent
from kafa.envs.render import RENDER_FPS, RENDER_MODES, check_render_mode, render_table
from kafa.envs.rollout import ask_agent, check_agent, moves_made, play_out, seat_agents
from kafa.envs.rules import DEFAULT_RULES, RulesLike
from kafa.envs.stepping import (
    ILLEGAL_FLAG,
    Counts,
    Dealer,
    Exclusive,
    Flags,
    Recycler,
    Referee,
    ResetNeeded,
    Rewards,
    exclusive,
)
from kafa.envs.view import View

# Tables seen from one seat: the learner moves, then its opponents do, in batch.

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


# Hearts from one seat, as a Gymnasium environment: `gymnasium.make("kafa/Hearts-v0")`.


class SingleSeatEnv(Exclusive, gymnasium.Env[dict[str, Any], Any]):
    """A step plays the learner's card, then the opponents' up to the learner's next turn.

    `opponents` is one agent, or three in the order left, across, right. The observation, the
    other arguments and the options of `reset` are those of `hearts_v0`. `illegal` defaults to
    "substitute" here, because the ecosystem's checkers sample without the mask.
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
        self._seat = SeatTables(1, opponents, rules, episode, reward, illegal, seat)
        self._is_over = False
        self.rules = self._seat.dealer.rules
        self.observation_space = observation_space()
        self.action_space = action_space()

    @exclusive
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        seed = None if seed is None else check_seed(seed)
        self._seat.reset(seed, options)
        super().reset(seed=seed)
        self._is_over = False
        return self._show(), {ILLEGAL_FLAG: False}

    @exclusive
    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        if self._is_over:
            raise ResetNeeded("The episode is over: call reset().")
        rewards, done, is_illegal = self._seat.step([action_to_card(action)])
        self._is_over = bool(done[0])
        info = {ILLEGAL_FLAG: bool(is_illegal[0])}
        return self._show(), float(rewards[0]), self._is_over, False, info

    @exclusive
    def action_masks(self) -> Flags:
        """True for each legal card, under the name that sb3-contrib looks for."""
        mask: Flags = self._seat.action_masks()[0]
        return mask

    @exclusive
    def view(self) -> View:
        """What the learner knows, as plain values."""
        self._seat.dealer.require_reset()
        return View.from_table(self._seat.dealer.tables[0], self._seat.seat)

    def render(self) -> Any:
        self._seat.dealer.require_reset()
        return render_table(self._seat.dealer.tables[0], self.render_mode)

    def close(self) -> None:
        self._seat.close()

    def _show(self) -> dict[str, Any]:
        if self.render_mode == "human":
            self.render()
        return {name: rows[0] for name, rows in self._seat.observe(self._seat.all_rows).items()}


# The native vector form of the single-seat env: `gymnasium.make_vec("kafa/Hearts-v0")`.

_AUTORESET_MODES = {"samestep": AutoresetMode.SAME_STEP, "nextstep": AutoresetMode.NEXT_STEP}


class SeatVectorEnv(Exclusive, VectorEnv[dict[str, Any], Any, Any]):
    """`num_envs` of `SingleSeatEnv`, with the same arguments, whose opponents move in batch.

    Under `SAME_STEP`, a finished table is dealt again at once, and its last observation and info
    are in `infos["final_obs"]` and `infos["final_info"]`. Under `NEXT_STEP`, it shows its last
    observation, with a mask of 2♣ alone, and the next step ignores its action and deals again.
    So a policy never meets an empty mask.
    """

    metadata = {  # noqa: RUF012 - Gymnasium reads it from the class
        "render_modes": list(RENDER_MODES),
        "render_fps": RENDER_FPS,
        "autoreset_mode": AutoresetMode.SAME_STEP,
    }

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
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
    ) -> None:
        self.autoreset_mode = _check_autoreset_mode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = check_render_mode(render_mode)
        self._seat = SeatTables(num_envs, opponents, rules, episode, reward, illegal, seat)
        self.num_envs, self.rules = len(self._seat.all_rows), self._seat.dealer.rules
        self._observations = Recycler((self.num_envs, OBSERVATION_SIZE))
        self.single_observation_space = observation_space()
        self.single_action_space = action_space()
        self.observation_space = batched_observation_space(self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @exclusive
    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Deal every table. With a list of seeds, each plays as a single env with its seed."""
        self._seat.reset(seed, options)
        if isinstance(seed, int):
            super().reset(seed=seed)
        return self._show(), _flag_infos(np.zeros(self.num_envs, np.bool_))

    @exclusive
    def step(self, actions: Any) -> tuple[dict[str, Any], Rewards, Flags, Flags, dict[str, Any]]:
        if self.autoreset_mode == AutoresetMode.NEXT_STEP:
            was_over = self._seat.is_over()
            rewards, done, is_illegal = self._seat.step(actions, skipped=was_over)
            finished, infos = np.flatnonzero(was_over), _flag_infos(is_illegal)
        else:
            rewards, done, is_illegal = self._seat.step(actions)
            finished, infos = np.flatnonzero(done), _flag_infos(is_illegal & ~done)
            if len(finished):
                infos |= self._final_infos(finished, done, is_illegal)
        if len(finished):
            self._seat.deal_again(finished)
        return self._show(), rewards, done, np.zeros(self.num_envs, np.bool_), infos

    @exclusive
    def action_masks(self) -> Flags:
        """(N, 52): True for each legal card."""
        return self._never_empty(self._seat.action_masks())

    def render(self) -> Any:
        """One frame for each table."""
        self._seat.dealer.require_reset()
        return tuple(render_table(table, self.render_mode) for table in self._seat.dealer.tables)

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_seat"):  # Gymnasium also closes an env whose arguments were refused.
            self._seat.close()

    def _show(self) -> dict[str, Any]:
        if self.render_mode == "human":
            self.render()
        shown = self._seat.observe(self._seat.all_rows, self._observations.empty())
        self._never_empty(shown["action_mask"])
        return shown

    def _never_empty(self, masks: Flags) -> Flags:
        # With one card there is no choice, so a masked policy learns nothing from the idle step.
        if self.autoreset_mode == AutoresetMode.NEXT_STEP:
            masks[self._seat.is_over(), TWO_OF_CLUBS] = True
        return masks

    def _final_infos(self, finished: Any, done: Flags, is_illegal: Flags) -> dict[str, Any]:
        last = self._seat.observe(finished)
        final = np.full(self.num_envs, None, object)
        final[finished] = [
            {"observation": observation, "action_mask": mask}
            for observation, mask in zip(last["observation"], last["action_mask"], strict=True)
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
