"""The policy and its critic as the one module that PPO trains."""

import torch
from torch import Tensor, nn

from kafa.agents.architectures.shape import Shape
from kafa.envs.engine.randomness import Key
from kafa.envs.engine.table import Indices, Tables, sights_of
from kafa.train.ppo.critic import Critic, hidden_facts_of
from kafa.train.ppo.precision import has_fast_bfloat16, padded_rows


class ActorCritic(nn.Module):
    def __init__(self, shape: Shape, key: Key = 0, *, mixed_precision: bool = False) -> None:
        super().__init__()
        self.mixed_precision = mixed_precision
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(key)
            self.actor = shape.build()
            self.critic = Critic(self.actor)

    @property
    def device(self) -> torch.device:
        return self.critic.value.weight.device

    def forward(self, tables: Tables, rows: Indices) -> tuple[Tensor, Tensor]:
        """Logits (B, 13) and values (B,) at `tables[rows]`. The actor gets only sights."""
        is_mixed = self.mixed_precision and has_fast_bfloat16(self.device)
        asked = padded_rows(rows) if is_mixed else rows
        inputs = self.actor.inputs_of(sights_of(tables, asked), in_bfloat16=is_mixed)
        hidden_facts = torch.from_numpy(hidden_facts_of(tables.take(asked))).to(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=is_mixed):
            logits, seen = self.actor(inputs)
            values = self.critic(seen, hidden_facts.bfloat16() if is_mixed else hidden_facts)
        return logits[: len(rows)].float(), values[: len(rows)].float()
