"""The policy and its critic as the one module that PPO trains."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from kafa.agents.architectures.shape import Shape
from kafa.envs.engine.randomness import Key
from kafa.envs.engine.table import Indices, Tables, sights_of
from kafa.train.ppo.critic import Verdict, critic_for
from kafa.train.ppo.precision import has_fast_bfloat16, padded_rows


@contextmanager
def seeded_torch(key: Key, device: torch.device) -> Iterator[None]:
    """What torch draws, for new weights or for dropout, follows from `key` and leaves no trace."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(key)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index or 0].manual_seed(key)
        yield


class ActorCritic(nn.Module):
    """It is in eval mode, as it will play, except inside `learning`."""

    def __init__(self, shape: Shape, key: Key = 0, *, mixed_precision: bool = False) -> None:
        super().__init__()
        self.mixed_precision = mixed_precision
        with seeded_torch(key, torch.device("cpu")):
            self.actor = shape.build()
            self.critic = critic_for(self.actor)
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.actor.device

    @contextmanager
    def learning(self) -> Iterator[None]:
        self.train()
        try:
            yield
        finally:
            self.eval()

    def forward(self, tables: Tables, rows: Indices) -> tuple[Tensor, Verdict]:
        """Logits (B, 13) and the critic's verdict at `tables[rows]`. The actor gets only sights."""
        is_mixed = self.mixed_precision and has_fast_bfloat16(self.device)
        asked = padded_rows(rows) if is_mixed else rows
        if self.training and len(asked) == 1 and self.actor.widths is None:
            asked = rows.repeat(2)  # BatchNorm refuses to learn from a batch of one.
        inputs = self.actor.inputs_of(sights_of(tables, asked), in_bfloat16=is_mixed)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=is_mixed):
            logits, seen = self.actor(inputs)
            verdict = self.critic(inputs, seen, tables.take(asked))
        parts = (part if part is None else part[: len(rows)].float() for part in verdict)
        return logits[: len(rows)].float(), Verdict._make(parts)
