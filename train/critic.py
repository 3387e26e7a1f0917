"""The critic, which sees every hand, and the actor-critic that PPO trains."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from kafa.agents.nets.belief_net import BeliefNetwork
from kafa.agents.nets.features import MATCH_FEATURES, SUIT_FEATURES, TABLE_FEATURES, features_of
from kafa.agents.nets.layout import (
    COUNT_UNIT,
    NUM_RIVALS,
    as_vectors,
    new_records,
    record_of,
    width_of,
)
from kafa.agents.nets.model import FeatureTensors, MatchNetwork, PolicyNetwork
from kafa.agents.nets.network import SUIT_KINDS, Embeddings, Network, dense, pool_suits
from kafa.agents.nets.shape import Shape
from kafa.envs.cards import NUM_SEATS, NUM_SUITS, CardSet
from kafa.envs.engine.bitboards import QUEEN, above, below, count, highest, lowest, suit_cards
from kafa.envs.engine.jit import inline_kernel, kernel
from kafa.envs.engine.rng import Key
from kafa.envs.engine.table import PASSING, Indices, Table, Tables, info_states_of, seat_after

# What the critic is told of the hands that the seat to act cannot see.

# For each suit, by rival. "Others" are the three other seats' cards of the suit.
HIDDEN_FEATURES = record_of(
    length=NUM_RIVALS,
    has_any=NUM_RIVALS,
    has_two=NUM_RIVALS,
    has_three=NUM_RIVALS,
    others_below_lowest=NUM_RIVALS,
    others_above_highest=NUM_RIVALS,
    ours_below_lowest=NUM_RIVALS,
    has_top=NUM_RIVALS,
    has_queen=NUM_RIVALS,
    has_queen_elsewhere=NUM_RIVALS,
    void_with_queen=NUM_RIVALS,
)


def hidden_features_of(tables: Tables) -> NDArray[np.float32]:
    """(B, 4, width): what the seat to act cannot see, suit by suit."""
    features = new_records(HIDDEN_FEATURES, len(tables) * NUM_SUITS).reshape(-1, NUM_SUITS)
    _write_hidden_features(tables, features)
    return as_vectors(features)


@kernel
def _write_hands(table: Table, hands: Indices) -> CardSet:
    """By place, with the cards that are on their way in the pass. Gives all the cards in them."""
    in_play = 0
    for place in range(NUM_SEATS):
        seat = seat_after(table.turn, place)
        hands[place] = table.hands[seat]
        if table.phase == PASSING:
            hands[place] |= table.passed[seat_after(seat, -table.direction)]
        in_play |= hands[place]
    return in_play


@kernel
def _write_hidden_features(tables: Tables, features: NDArray[Any]) -> None:
    hands = np.empty(NUM_SEATS, np.int64)
    for row in range(len(tables)):
        write_hidden_features(tables[row], features[row], hands)


@inline_kernel
def write_hidden_features(table: Table, features: NDArray[Any], hands: Indices) -> None:
    """One table's, into records that are all zeros. `hands` is scratch space."""
    in_play = _write_hands(table, hands)
    for suit in range(NUM_SUITS):
        out = features[suit]
        for rival in range(NUM_RIVALS):
            hand = hands[rival + 1]
            held, others = hand & suit_cards(suit), in_play & ~hand
            out.has_queen[rival] = held & QUEEN != 0
            out.has_queen_elsewhere[rival] = hand & ~held & QUEEN != 0
            if not held:
                out.void_with_queen[rival] = hand & QUEEN != 0
                continue
            under, over = below(lowest(held)), above(highest(held))
            out.length[rival] = count(held) / COUNT_UNIT
            out.has_any[rival] = 1
            out.has_two[rival] = count(held) >= 2
            out.has_three[rival] = count(held) >= 3
            out.others_below_lowest[rival] = count(others & under) / COUNT_UNIT
            out.others_above_highest[rival] = count(others & over) / COUNT_UNIT
            out.ours_below_lowest[rival] = count(hands[0] & under) / COUNT_UNIT
            out.has_top[rival] = not others & over


# The critic. It sees every hand, which only training may do.


def critic_for(actor: Network) -> nn.Module:
    """A module from what `actor` read and made of it, and the whole tables, to values.

    A value is the reward that the seat to act can expect at the end of the hand.
    """
    if actor.has_values:
        return OwnValues()
    width = actor.shape.critic_width
    if actor.widths is None:
        return LoneCritic(width)
    if isinstance(actor, MatchNetwork):
        return MatchCritic(width, *actor.widths, actor.match_input.in_features)
    return Critic(width, *actor.widths)


class Critic(nn.Module):
    """Reads the policy's trunk, and the hidden features."""

    def __init__(self, width: int, suit_width: int, trunk_width: int) -> None:
        super().__init__()
        self.suit_tower = dense(suit_width + width_of(HIDDEN_FEATURES), width // 2)
        self.hidden = dense(SUIT_KINDS * (width // 2) + trunk_width, width)
        self.value = dense(width, 1, 0.1)

    def forward(self, _inputs: object, seen: Embeddings, tables: Tables) -> Tensor:
        values: Tensor = self.value(self.look(seen, tables))
        return values.squeeze(1)

    def look(self, seen: Embeddings, tables: Tables | Tensor) -> Tensor:
        """In place of the tables it takes their hidden features, if those are at hand."""
        hidden_features = tables if isinstance(tables, Tensor) else hidden_features_of(tables)
        features = torch.as_tensor(hidden_features).to(seen.suits)
        suits = self.suit_tower(torch.cat([seen.suits, features], 2).flatten(0, 1)).relu_()
        summary = torch.cat([*pool_suits(suits.unflatten(0, (-1, NUM_SUITS))), seen.trunk], 1)
        hidden: Tensor = self.hidden(summary)
        return hidden.relu_()


class MatchCritic(Critic):
    """A value is about linear in the prices, so they set the weights of the last layer."""

    def __init__(self, width: int, suit_width: int, trunk_width: int, match_width: int) -> None:
        super().__init__(width, suit_width, trunk_width)
        self.match_to_value = dense(match_width, width + 1, 0, bias=False)

    def forward(self, inputs: Any, seen: Embeddings, tables: Tables) -> Tensor:
        hidden, priced = self.look(seen, tables), self.match_to_value(inputs.match)
        weights, bias = priced[:, 1:] + self.value.weight, priced[:, 0] + self.value.bias
        values: Tensor = (hidden * weights).sum(1) + bias
        return values


class LoneCritic(Critic):
    """For a network that shares nothing: it reads the position's named features for itself."""

    def __init__(self, width: int) -> None:
        super().__init__(
            width, width_of(SUIT_FEATURES), width_of(TABLE_FEATURES) + width_of(MATCH_FEATURES)
        )

    def forward(self, inputs: object, _seen: object, tables: Tables) -> Tensor:
        features = features_of(info_states_of(tables, np.arange(len(tables))))
        suits, table, match = (
            torch.from_numpy(as_vectors(part)).to(self.value.weight)
            for part in (features.suits, features.table, features.match)
        )
        return super().forward(inputs, Embeddings(suits, torch.cat([table, match], 1)), tables)


class OwnValues(nn.Module):
    def forward(self, _inputs: object, values: Tensor, _tables: Tables) -> Tensor:
        return values


# The policy and its critic as the one module that PPO trains.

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
    def reader(self) -> BeliefNetwork | None:
        return self.actor.reader if isinstance(self.actor, MatchNetwork) else None

    @contextmanager
    def learning(self) -> Iterator[None]:
        self.train()
        try:
            yield
        finally:
            self.eval()

    def forward(self, tables: Tables, rows: Indices) -> tuple[Tensor, Tensor]:
        """Logits (B, 13) and values (B,) at `tables[rows]`. The actor gets only info states."""
        is_mixed = self.mixed_precision and has_fast_bfloat16(self.device)
        asked = padded_rows(rows) if is_mixed else rows
        if self.training and len(asked) == 1 and self.actor.widths is None:
            asked = rows.repeat(2)  # BatchNorm refuses to learn from a batch of one.
        inputs = self.actor.inputs_of(info_states_of(tables, asked), in_bfloat16=is_mixed)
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
            features = encoder(info_states_of(tables, rows))
            suits = torch.zeros(len(rows), NUM_SUITS, actor.suit_tower.out_features)
            trunk = torch.zeros(len(rows), actor.trunk_input.out_features)
            logits = compiled(features, (suits.flatten(0, 1).numpy(), trunk.numpy()))
            inputs = FeatureTensors._make(map(torch.from_numpy, features))
            values = self.critic(inputs, Embeddings(suits, trunk), tables.take(rows))
            return torch.from_numpy(logits), values

        return judge


# Mixed precision: the network computes in bfloat16, while its weights stay in float32.

# On a CPU, torch compiles a bfloat16 product anew for every shape, which costs more than
# bfloat16 saves. Padded batches come in few shapes, and those stay cached.
_ROW_STEP = 64


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # A torch too old to say is taken to mean no, which costs only speed.
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16"))


def padded_rows(rows: Indices) -> Indices:
    """`rows`, then at least one spare row."""
    return np.resize(rows, (len(rows) // _ROW_STEP + 1) * _ROW_STEP)
