"""The native vector form of the single-seat env: `gymnasium.make_vec("kafa/Hearts-v0")`."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import TWO_OF_CLUBS, Seat
from kafa.envs.encoding import spaces
from kafa.envs.encoding.buffer_reuse import Recycler
from kafa.envs.encoding.observation import OBSERVATION_SIZE
from kafa.envs.gym.opponents import Opponents, SeatTables
from kafa.envs.render.modes import RENDER_FPS, RENDER_MODES, check_render_mode, render_table
from kafa.envs.rules import DEFAULT_RULES, RulesLike
from kafa.envs.running.exclusive import Exclusive, exclusive
from kafa.envs.running.referee import ILLEGAL_FLAG
from kafa.envs.running.stepping import Flags, Rewards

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
        self.single_observation_space = spaces.observation_space()
        self.single_action_space = spaces.action_space()
        self.observation_space = spaces.batched_observation_space(self.num_envs)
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
