"""Hearts as a PettingZoo AEC environment: Maça Kızı, Spot Hearts and their variants.

    env = hearts_v0.env(rules="maca-kizi", episode="hand", reward="penalty")
    env.reset(seed=0)
    for agent in env.agent_iter():
        observation, reward, terminated, truncated, info = env.last()
        mask = observation["action_mask"]
        env.step(None if terminated else env.action_space(agent).sample(mask))

Agents
    `player_0` to `player_3`, clockwise. Seat 0 passes its three cards, one a step, then seats
    1, 2 and 3 do; nobody sees a passed card until all twelve are chosen. Forced moves are
    ordinary steps, so a hand has 64 steps, or 52 without a pass.

Actions
    `Discrete(52)`: the card `rank * 4 + suit`, with ranks 2 to A as 0 to 12 and ♣ ♦ ♥ ♠ as 0 to 3.

Observations
    `{"observation": float32[532], "action_mask": int8[52]}`, in new arrays each time. The vector
    holds all that the seat knows and nothing else, relative to that seat; `kafa.envs.LAYOUT`
    names its slices. The mask is all zero for a seat that is not to act. `view(agent)` gives
    the same knowledge as plain values, and `state()` gives everything, for centralised critics.

Arguments
    rules        A preset (`maca-kizi`, `spot`, `classic`, `omnibus`), a TOML path or a `Rules`.
    episode      "hand": one hand, whose pass direction follows from the seed.
                 "match": hands until a total reaches the limit, passing by the rules' cycle.
    reward       "penalty": minus the hand's score, when the hand ends.
                 "trick": minus the points of each trick as it is taken, with a correction at
                 the hand's end, so that it sums to "penalty".
                 "margin": the others' mean score minus one's own, when the hand ends.
                 "win": one's share of the win, when the episode ends.
    illegal      "raise": raises `IllegalAction`, a `ValueError`, and changes nothing.
                 "substitute": plays the lowest legal card, warns once, and sets that agent's
                 `info["illegal_action"]` until its next move. What is no card still raises.
    render_mode  "ansi" returns text, "human" prints it after each move, "rgb_array" returns a
                 picture. All show every hand.

Options of `reset`
    deal            Four lists of 13 cards, as ids or text, for the first hand.
    pass_direction  "left", "right", "across" or "hold", for the first hand.

Episodes always terminate and are never truncated. `copy` and `pickle` give an independent
environment, in mid-hand too. Without a seed, the first `reset` draws one from the system.

`parallel_env` takes the same arguments and the same steps. At each one it observes and pays all
four agents, and plays the action of `info["active_agent"]` alone.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NoReturn, TypeAlias

import numba
import numpy as np
from gymnasium.spaces import Space
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.env import AECIterable

from kafa.configs.errors import BadInput, quote, unknown_name
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, Card, Seat
from kafa.envs.dealer import Dealer, ResetNeeded, Rewards, parse_reward
from kafa.envs.engine.bitboards import holds
from kafa.envs.engine.episodes import advance
from kafa.envs.engine.jit import lean_kernel
from kafa.envs.engine.table import Tables, new_tables
from kafa.envs.legality import ILLEGAL_FLAG, ActionChecker, IllegalAction, action_to_card
from kafa.envs.locking import Exclusive, exclusive
from kafa.envs.observation import (
    ENV_VERSION,
    OBSERVATION_SIZE,
    Mask,
    Observation,
    action_space,
    observation_space,
    state_space,
    states_of,
    write_mask,
    write_observation,
)
from kafa.envs.render import RENDER_FPS, RENDER_MODES, check_render_mode, render_table
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.envs.view import View

__all__ = ["HeartsEnv", "env", "parallel_env", "raw_env"]

AGENTS = tuple(f"player_{seat}" for seat in range(NUM_SEATS))
_SEATS = {agent: seat for seat, agent in enumerate(AGENTS)}

ByAgent: TypeAlias = dict[str, Any]

# A step's outcome is one integer, which is the cheapest to return: the seat to act, plus these.
_PAID, _ENDED, _REFUSED = 4, 8, 16
_empty, _FLOAT32, _INT8 = np.empty, np.dtype(np.float32), np.dtype(np.int8)  # Looked up once.


class HeartsEnv(Exclusive, AECEnv):  # type: ignore[misc]
    """The module's docstring is the specification.

    At one table the cost is Python's, not the game's. So a step is one kernel call, which also
    writes the observation that `last()` is about to ask for.
    """

    metadata = {  # noqa: RUF012 - PettingZoo reads it from the class
        "name": ENV_VERSION,
        "render_modes": list(RENDER_MODES),
        "render_fps": RENDER_FPS,
        "is_parallelizable": False,
    }

    def __init__(
        self,
        rules: RulesLike = DEFAULT_RULES,
        episode: str = "hand",
        reward: str = "penalty",
        illegal: str = "raise",
        render_mode: str | None = None,
    ) -> None:
        self._reward = parse_reward(reward)
        self._checker = ActionChecker(illegal)
        self.render_mode = check_render_mode(render_mode)
        self._dealer = Dealer(rules, episode)
        self._tables = self._dealer.tables
        self._paid = np.zeros(NUM_SEATS, np.float32)
        self._is_plain = False  # The rewards are all 0, and there are no infos to keep.
        self._unread: ByAgent = {}  # The last step's observation, until a caller takes it.
        self.rules = self._dealer.rules
        self.possible_agents = list(AGENTS)
        self.agents: list[str] = []
        self.agent_selection = AGENTS[0]
        self.observation_spaces = {agent: observation_space() for agent in AGENTS}
        self.action_spaces = {agent: action_space() for agent in AGENTS}
        self.state_space = state_space()

    def observation_space(self, agent: str) -> Space[Any]:
        return self.observation_spaces[AGENTS[_seat_of(agent)]]

    def action_space(self, agent: str) -> Space[Any]:
        return self.action_spaces[AGENTS[_seat_of(agent)]]

    @exclusive
    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> None:
        """Deal. Without a seed, the next episode of the last seed follows."""
        self._dealer.reset(seed, options)
        self._unread.clear()
        self._is_plain = not self._checker.substitutes
        self.agents = list(AGENTS)
        self.rewards = dict.fromkeys(AGENTS, 0.0)
        self._cumulative_rewards = dict.fromkeys(AGENTS, 0.0)
        self.terminations = dict.fromkeys(AGENTS, False)
        self.truncations = dict.fromkeys(AGENTS, False)
        self.infos = {
            agent: {ILLEGAL_FLAG: False} if self._checker.substitutes else {} for agent in AGENTS
        }
        self.agent_selection = AGENTS[self._tables["turn"][0]]
        if self.render_mode == "human":
            self.render()

    def step(self, action: Any) -> None:
        self._lock.acquire()  # `@exclusive`, or even `with`, would add a tenth to a step's time.
        try:
            agent = self.agent_selection
            if not self.agents or self.terminations[agent] or self.truncations[agent]:
                self._step_finished_agent(action)
                return
            if type(action) is not int or not 0 <= action < NUM_CARDS:
                action = action_to_card(action)
            vector, mask = _empty(OBSERVATION_SIZE, _FLOAT32), _empty(NUM_CARDS, _INT8)
            play = _compiled_play()
            outcome = play(self._tables, action, self._reward, self._paid, vector, mask)
            if outcome < _PAID and self._is_plain:
                self._cumulative_rewards[agent] = 0.0
                self.agent_selection = agent = AGENTS[outcome]
            else:
                if is_illegal := outcome == _REFUSED:
                    card = self._checker.substitute(self._tables[0], action)
                    outcome = play(self._tables, card, self._reward, self._paid, vector, mask)
                agent = self._finish_step(outcome, is_illegal)
            if self._unread:
                self._unread.clear()
            self._unread[agent] = {"observation": vector, "action_mask": mask}
            if self.render_mode == "human":
                self.render()
        finally:
            self._lock.release()

    def observe(self, agent: str) -> dict[str, Any]:
        ready: dict[str, Any] | None = self._unread.pop(agent, None) if type(agent) is str else None
        if ready:
            return ready
        with self._lock:
            self._dealer.require_reset()
            return observe_seat(self._tables, _seat_of(agent))

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.agents:
            self._ask_for_reset()
        agent = self.agent_selection
        return (
            self.observe(agent) if observe else None,
            self._cumulative_rewards[agent],
            self.terminations[agent],
            self.truncations[agent],
            self.infos[agent],
        )

    def agent_iter(self, max_iter: int = 2**63) -> Any:
        self._dealer.require_reset()
        return _Turns(self, max_iter)

    @exclusive
    def view(self, agent: str | None = None) -> View:
        """What `agent` knows, as plain values; by default, the agent to act."""
        self._dealer.require_reset()
        seat = _seat_of(self.agent_selection if agent is None else agent)
        return View.from_table(self._tables[0], seat)

    @exclusive
    def state(self) -> Any:
        """Everything, hidden cards included; `kafa.envs.STATE_LAYOUT` names its slices."""
        self._dealer.require_reset()
        return states_of(self._tables)[0]

    def render(self) -> Any:
        self._dealer.require_reset()
        return render_table(self._tables[0], self.render_mode)

    def close(self) -> None:
        """There is nothing to release."""

    def _step_finished_agent(self, action: Any) -> None:
        if not self.agents:
            self._ask_for_reset()
        if action is not None:
            agent = self.agent_selection
            raise IllegalAction(f"The episode is over, so {agent}'s only action is None.")
        self._was_dead_step(action)

    def _finish_step(self, outcome: int, is_illegal: bool) -> str:
        """Rewards, endings and infos, which most steps leave as they are. Gives the next agent."""
        if self._checker.substitutes:
            self.infos[self.agent_selection] = {ILLEGAL_FLAG: is_illegal}
        self._cumulative_rewards[self.agent_selection] = 0.0
        self.rewards = dict(zip(AGENTS, self._paid.tolist(), strict=True))
        self._accumulate_rewards()
        if outcome & _ENDED:
            self.terminations = dict.fromkeys(AGENTS, True)
        self._is_plain = not (outcome & _PAID or self._checker.substitutes)
        self.agent_selection = AGENTS[outcome & 3]
        return self.agent_selection

    def _ask_for_reset(self) -> NoReturn:
        self._dealer.require_reset()
        raise ResetNeeded("The episode is over: call reset().")


class _Turns(AECIterable):  # type: ignore[misc]
    """PettingZoo's `agent_iter` as a generator, which is quicker."""

    def __iter__(self) -> Iterator[str]:
        env, turns_left = self.env, self.max_iter
        while env.agents and turns_left > 0:
            turns_left -= 1
            yield env.agent_selection


@lean_kernel
def _play(
    tables: Tables, card: Card, reward: int, paid: Rewards, observation: Observation, mask: Mask
) -> int:
    """Play a card from 0 to 51 unless the rules forbid it, and observe the next seat to act."""
    table = tables[0]
    if not holds(table.legal, card):
        return _REFUSED
    has_ended = advance(table, card, reward, paid)
    write_observation(table, table.turn, observation)
    write_mask(table, table.turn, mask)
    outcome: int = table.turn + _PAID * paid.any() + _ENDED * has_ended
    return outcome


def observe_seat(tables: Tables, seat: Seat) -> dict[str, Any]:
    """What `seat` sees at the first table, in new arrays."""
    vector, mask = _empty(OBSERVATION_SIZE, _FLOAT32), _empty(NUM_CARDS, _INT8)
    _compiled_observe()(tables, seat, vector, mask)
    return {"observation": vector, "action_mask": mask}


@lean_kernel
def _observe(tables: Tables, seat: Seat, observation: Observation, mask: Mask) -> None:
    write_observation(tables[0], seat, observation)
    write_mask(tables[0], seat, mask)


@cache
def _compiled_play() -> Callable[..., int]:
    return _without_dispatch(
        _play, 0, 0, _empty(0, _FLOAT32), _empty(0, _FLOAT32), _empty(0, _INT8)
    )


@cache
def _compiled_observe() -> Callable[..., None]:
    return _without_dispatch(_observe, 0, _empty(0, _FLOAT32), _empty(0, _INT8))


def _without_dispatch(kernel: Any, *examples: Any) -> Callable[..., Any]:
    """The kernel compiled for a table and arguments like these. A call checks no types.

    numba's dispatch, and releasing the GIL, would each take longer than the kernel itself.
    """
    kernel.targetoptions["nogil"] = False
    signature = tuple(map(numba.typeof, (new_tables(Rules()), *examples)))
    compiled: Callable[..., Any] = kernel.compile(signature)
    return compiled


def _seat_of(agent: str) -> Seat:
    try:
        return _SEATS[agent]
    except (KeyError, TypeError):
        raise BadInput(unknown_name("agent", agent, AGENTS)) from None


# The environment makes the checks of PettingZoo's usual wrappers itself, at far less cost.
env = raw_env = HeartsEnv


def parallel_env(*arguments: Any, **keywords: Any) -> "ParallelHeartsEnv":
    """The same game under PettingZoo's parallel API, with the arguments of `env`."""
    return ParallelHeartsEnv(HeartsEnv(*arguments, **keywords))


class ParallelHeartsEnv(Exclusive, ParallelEnv):  # type: ignore[misc]
    """The AEC env's steps, one card each, with every seat observed and paid at every step.

    Only the action of `info["active_agent"]` counts; the others may be anything, or left out.
    """

    def __init__(self, aec_env: AECEnv) -> None:
        self._env = aec_env
        self.metadata, self.render_mode = aec_env.metadata, aec_env.render_mode
        self.rules, self.state_space = aec_env.rules, aec_env.state_space
        self.possible_agents = aec_env.possible_agents
        self.observation_spaces = aec_env.observation_spaces
        self.action_spaces = aec_env.action_spaces
        self.agents: list[str] = []

    def observation_space(self, agent: str) -> Space[Any]:
        space: Space[Any] = self._env.observation_space(agent)
        return space

    def action_space(self, agent: str) -> Space[Any]:
        space: Space[Any] = self._env.action_space(agent)
        return space

    @exclusive
    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        self._env.reset(seed, options)
        self.agents = list(self.possible_agents)
        return self._observations(), self._infos()

    @exclusive
    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        env = self._env
        env.step(self._active_action(actions))
        if all(env.terminations.values()):
            self.agents = []
        ends = (dict(env.terminations), dict(env.truncations))
        return self._observations(), dict(env.rewards), *ends, self._infos()

    def view(self, agent: str | None = None) -> View:
        """What `agent` knows, as plain values; by default, the agent to act."""
        view: View = self._env.view(agent)
        return view

    def state(self) -> Any:
        return self._env.state()

    def render(self) -> Any:
        return self._env.render()

    def _active_action(self, actions: Any) -> Any:
        if not self.agents:
            raise ResetNeeded("No episode is under way: call reset().")
        if not isinstance(actions, Mapping):
            raise IllegalAction(f"Actions are a dict by agent, not {quote(actions)}.")
        for agent in actions:
            if agent not in self.agents:
                raise BadInput(unknown_name("agent", agent, self.agents))
        if (active := self._env.agent_selection) not in actions:
            raise IllegalAction(f"It is {active}'s turn, but the actions hold none for it.")
        return actions[active]

    def _observations(self) -> ByAgent:
        return {agent: self._env.observe(agent) for agent in self.possible_agents}

    def _infos(self) -> ByAgent:
        # The name is that of PettingZoo's own turn-based wrapper.
        turn = {"active_agent": self._env.agent_selection}
        return {agent: info | turn for agent, info in self._env.infos.items()}
