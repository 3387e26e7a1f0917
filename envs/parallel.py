"""Hearts under PettingZoo's parallel API: `hearts_v0.parallel_env()`."""

from collections.abc import Mapping
from typing import Any

from gymnasium.spaces import Space
from pettingzoo import AECEnv, ParallelEnv

from kafa.configs.errors import BadInput, quote, unknown_name
from kafa.envs.running.dealer import ResetNeeded
from kafa.envs.running.exclusive import Exclusive, exclusive
from kafa.envs.running.legality import IllegalAction
from kafa.envs.view import View

ByAgent = dict[str, Any]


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
