"""Hearts from one seat, as a Gymnasium environment: `gymnasium.make("kafa/Hearts-v0")`."""

from typing import Any

import gymnasium

from kafa.envs.cards import Seat
from kafa.envs.encoding import spaces
from kafa.envs.engine.randomness import check_seed
from kafa.envs.gym.opponents import Opponents, SeatTables
from kafa.envs.render.modes import RENDER_FPS, RENDER_MODES, check_render_mode, render_table
from kafa.envs.rules import DEFAULT_RULES, RulesLike
from kafa.envs.running.dealer import ResetNeeded
from kafa.envs.running.exclusive import Exclusive, exclusive
from kafa.envs.running.legality import action_to_card
from kafa.envs.running.referee import ILLEGAL_FLAG
from kafa.envs.running.stepping import Flags
from kafa.envs.view import View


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
        self.observation_space = spaces.observation_space()
        self.action_space = spaces.action_space()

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
