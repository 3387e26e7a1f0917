"""A trained policy as an agent. One of our network needs no torch."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from kafa.agents.base import BuiltInAgent, checks_input, info_states_to_act
from kafa.agents.logits import (
    Network,
    by_card,
    check_temperature,
    network_of,
    policy_cards,
    softmax,
)
from kafa.agents.nets.policy_format import PolicyFile, warn_unless_trained_for
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Keys
from kafa.envs.engine.table import Cards, InfoStates
from kafa.envs.opponents import BatchKernel
from kafa.envs.rules import Rules, RulesLike
from kafa.envs.view import View

if TYPE_CHECKING:
    from kafa.agents.nets.policy_file import Policy


class PolicyAgent(BuiltInAgent):
    """Plays the policy's best card. Above a temperature of 0 it samples, ever more widely."""

    def __init__(
        self, policy: "Policy | PolicyFile", seed: int = 0, temperature: float = 0.0
    ) -> None:
        super().__init__(seed)
        self.policy = policy
        self.temperature = check_temperature(temperature)
        self.path, self.sha256 = policy.path, policy.sha256
        self.logits = policy.for_play()

    @classmethod
    def load(
        cls,
        source: str | Path,
        rules: RulesLike | None = None,
        seed: int = 0,
        temperature: float = 0.0,
    ) -> "PolicyAgent":
        """From a policy file or a run folder. Warns if it was trained for other `rules`."""
        policy = PolicyFile.read(source)
        if rules is not None:
            warn_unless_trained_for(policy, Rules.load(rules), source)
        return cls(policy, seed, temperature)

    @checks_input
    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        with network_of(self.logits) as network:
            return policy_cards(network, info_states, self.temperature, keys)

    def batch_kernel(self) -> BatchKernel | None:
        network = getattr(self.logits, "network", None)
        return (_cards, (network, self.temperature)) if isinstance(network, Network) else None

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """The policy's probability for each of the 52 cards, whatever the temperature."""
        return self.card_probabilities(info_states_to_act(view)).ravel()

    def card_probabilities(self, info_states: InfoStates) -> NDArray[np.float32]:
        """(B, 52): the softmax over each info state's legal cards, and 0 for the rest."""
        return by_card(softmax(self.logits(info_states)), info_states)


@kernel
def _cards(info_states: InfoStates, keys: Keys, network: Network, temperature: float) -> Cards:
    return policy_cards(network, info_states, temperature, keys)
