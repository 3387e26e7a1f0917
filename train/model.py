"""The policy and its critic as the one module that PPO trains."""

import torch
from torch import Tensor, nn

from kafa.agents.features import facts_of
from kafa.agents.network import Inputs, PolicyNetwork
from kafa.agents.network_shape import NetworkShape
from kafa.agents.policy_file import Policy
from kafa.envs.randomness import Key
from kafa.envs.rules import Rules
from kafa.envs.table import Indices, Tables, sights_of
from kafa.train.critic import Critic, hidden_facts_of


class ActorCritic(nn.Module):
    def __init__(self, shape: NetworkShape, key: Key = 0) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(key)
            self.actor = PolicyNetwork(shape)
            self.critic = Critic(shape)

    @property
    def device(self) -> torch.device:
        return self.critic.value.weight.device

    def forward(self, tables: Tables, rows: Indices) -> tuple[Tensor, Tensor]:
        """Logits (B, 13) and values (B,) at `tables[rows]`. The actor gets only sights."""
        device = self.device
        logits, seen = self.actor(Inputs.of(facts_of(sights_of(tables, rows)), device))
        hidden_facts = torch.from_numpy(hidden_facts_of(tables.take(rows))).to(device)
        return logits, self.critic(seen, hidden_facts)

    def as_policy(self, rules: Rules, **notes: object) -> Policy:
        return Policy(self.actor, rules, self.critic.state_dict(), notes)
