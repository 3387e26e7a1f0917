"""The policy and its critic as the one module that PPO trains."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import torch
from torch import Tensor, nn

from kafa.agents.architectures.network import Understanding
from kafa.agents.architectures.reader.network import Reader
from kafa.agents.architectures.shape import Shape
from kafa.agents.architectures.v1.network import Inputs, PolicyNetwork
from kafa.agents.architectures.v2.network import MatchNetwork
from kafa.envs.cards import NUM_SUITS
from kafa.envs.engine.randomness import Key
from kafa.envs.engine.table import Indices, Tables, sights_of
from kafa.train.ppo.critic import critic_for
from kafa.train.ppo.precision import has_fast_bfloat16, padded_rows

Judge: TypeAlias = Callable[[Tables, Indices], tuple[Tensor, Tensor]]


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

    @property
    def reader(self) -> Reader | None:
        return self.actor.reader if isinstance(self.actor, MatchNetwork) else None

    @contextmanager
    def learning(self) -> Iterator[None]:
        self.train()
        try:
            yield
        finally:
            self.eval()

    def forward(self, tables: Tables, rows: Indices) -> tuple[Tensor, Tensor]:
        """Logits (B, 13) and values (B,) at `tables[rows]`. The actor gets only sights."""
        is_mixed = self.mixed_precision and has_fast_bfloat16(self.device)
        asked = padded_rows(rows) if is_mixed else rows
        if self.training and len(asked) == 1 and self.actor.widths is None:
            asked = rows.repeat(2)  # BatchNorm refuses to learn from a batch of one.
        inputs = self.actor.inputs_of(sights_of(tables, asked), in_bfloat16=is_mixed)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=is_mixed):
            logits, seen = self.actor(inputs)
            values = self.critic(inputs, seen, tables.take(asked))
        return logits[: len(rows)].float(), values[: len(rows)].float()

    def for_play(self) -> Judge:
        """The quickest way to what `forward` gives, while the weights stay as they are."""
        actor = self.actor
        if not isinstance(actor, PolicyNetwork) or self.device.type != "cpu":
            return self
        compiled, encoder = actor.compiled(), actor.encoder()

        def judge(tables: Tables, rows: Indices) -> tuple[Tensor, Tensor]:
            facts = encoder(sights_of(tables, rows))
            suits = torch.zeros(len(rows), NUM_SUITS, actor.suit_tower.out_features)
            trunk = torch.zeros(len(rows), actor.trunk_input.out_features)
            logits = compiled(facts, (suits.flatten(0, 1).numpy(), trunk.numpy()))
            inputs = Inputs._make(map(torch.from_numpy, facts))
            values = self.critic(inputs, Understanding(suits, trunk), tables.take(rows))
            return torch.from_numpy(logits), values

        return judge
