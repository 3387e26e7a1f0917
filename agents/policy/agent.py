"""A trained network as an agent."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from kafa.agents.architectures.network import Logits
from kafa.agents.base import BuiltInAgent, sights_to_act
from kafa.agents.policy.card_choice import check_temperature, choose_cards
from kafa.agents.policy.policy_file import Policy, load_policy
from kafa.envs.cards import HAND_SIZE, NUM_CARDS
from kafa.envs.engine.randomness import Keys
from kafa.envs.engine.table import Cards, Sights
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

    def act_batch(self, sights: Sights, draws: Keys) -> Cards:
        return choose_cards(sights, self.logits, self.temperature, draws)

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """The policy's probability for each of the 52 cards, whatever the temperature."""
        logits = torch.from_numpy(self.logits(sights_to_act(view))[0])
        legal = sorted(set(view.legal))
        probabilities = np.zeros(NUM_CARDS, np.float32)
        probabilities[legal] = logits.softmax(0).numpy()[: len(legal)]
        return probabilities

    def logits(self, sights: Sights) -> Logits:
        return self._logits(sights) if len(sights) else np.empty((0, HAND_SIZE), np.float32)
