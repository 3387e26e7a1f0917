"""The policy and its critic as the one module that PPO trains."""

import torch
from torch import Tensor, nn

from kafa.agents.architectures.v1.input_kernels import facts_of
from kafa.agents.architectures.v1.network import Inputs, PolicyNetwork
from kafa.agents.architectures.v1.shape import NetworkShape
from kafa.envs.engine.randomness import Key
from kafa.envs.engine.table import Indices, Tables, sights_of
from kafa.train.ppo.critic import Critic, hidden_facts_of
from kafa.train.ppo.precision import has_fast_bfloat16, in_bfloat16, padded_rows


class ActorCritic(nn.Module):
    def __init__(self, shape: NetworkShape, key: Key = 0, *, mixed_precision: bool = False) -> None:
        super().__init__()
        self.mixed_precision = mixed_precision
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(key)
            self.actor = PolicyNetwork(shape)
            self.critic = Critic(shape)

    @property
    def device(self) -> torch.device:
        return self.critic.value.weight.device

    def forward(self, tables: Tables, rows: Indices) -> tuple[Tensor, Tensor]:
        """Logits (B, 13) and values (B,) at `tables[rows]`. The actor gets only sights."""
        if not (self.mixed_precision and has_fast_bfloat16(self.device)):
            return self._judge(*self._inputs(tables, rows))
        inputs, hidden_facts = self._inputs(tables, padded_rows(rows))
        with torch.autocast(self.device.type, torch.bfloat16):
            logits, values = self._judge(in_bfloat16(inputs), hidden_facts.bfloat16())
        return logits[: len(rows)].float(), values[: len(rows)].float()

    def _inputs(self, tables: Tables, rows: Indices) -> tuple[Inputs, Tensor]:
        inputs = Inputs.of(facts_of(sights_of(tables, rows)), self.device)
        return inputs, torch.from_numpy(hidden_facts_of(tables.take(rows))).to(self.device)

    def _judge(self, inputs: Inputs, hidden_facts: Tensor) -> tuple[Tensor, Tensor]:
        logits, seen = self.actor(inputs)
        return logits, self.critic(seen, hidden_facts)
