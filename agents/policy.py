"""A trained policy, or a user's torch module, as an agent."""

import pickle
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from kafa.agents.base import BuiltInAgent, checks_input, info_states_to_act
from kafa.agents.logits import Logits, by_card, check_temperature, choose_cards
from kafa.agents.nets.custom import ModuleNetwork, pickle_for_workers
from kafa.agents.nets.policy_file import Policy, load_policy
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import HAND_SIZE
from kafa.envs.engine.rng import Keys
from kafa.envs.engine.table import Cards, InfoStates
from kafa.envs.rules import Rules, RulesLike
from kafa.envs.view import View


class PolicyAgent(BuiltInAgent):
    """Plays the policy's best card. Above a temperature of 0 it samples, ever more widely."""

    def __init__(self, policy: Policy, seed: int = 0, temperature: float = 0.0) -> None:
        super().__init__(seed)
        self.policy = policy
        self.temperature = check_temperature(temperature)
        self.path, self.sha256 = policy.path, policy.sha256
        self._logits = policy.network.for_play()

    @classmethod
    def load(
        cls,
        source: str | Path,
        rules: RulesLike | None = None,
        seed: int = 0,
        temperature: float = 0.0,
    ) -> "PolicyAgent":
        """From a policy file or a run folder. Warns if it was trained for other `rules`."""
        policy = load_policy(source)
        if rules is not None:
            policy.warn_unless_trained_for(Rules.load(rules), source)
        return cls(policy, seed, temperature)

    @checks_input
    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        return choose_cards(info_states, self.logits, self.temperature, keys)

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """The policy's probability for each of the 52 cards, whatever the temperature."""
        return self.card_probabilities(info_states_to_act(view)).ravel()

    def card_probabilities(self, info_states: InfoStates) -> NDArray[np.float32]:
        """(B, 52): the softmax over each info state's legal cards, and 0 for the rest."""
        return by_card(torch.from_numpy(self.logits(info_states)).softmax(1).numpy(), info_states)

    def logits(self, info_states: InfoStates) -> Logits:
        if not len(info_states):
            return np.empty((0, HAND_SIZE), np.float32)
        return self._logits(info_states)


class NetworkAgent(PolicyAgent):
    """Plays the best legal card of a module from observations (B, 532) to logits (B, 52).

    The module is not copied, so the agent follows its training. It is called in eval mode and
    without gradients, on its own device, and then gets its mode back.
    """

    def __init__(self, module: nn.Module, seed: int = 0, temperature: float = 0.0) -> None:
        if not isinstance(module, nn.Module):
            raise BadInput(f"NetworkAgent takes a torch module, as in Net(), not {quote(module)}.")
        self.module, self.name = module, type(module).__name__
        super().__init__(Policy(ModuleNetwork(module), Rules()), seed, temperature)

    def __getstate__(self) -> bytes:
        return pickle_for_workers(vars(self), self.module)

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))  # From `__getstate__`, never from a user's file.
