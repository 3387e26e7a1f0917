"""The actor-critic that PPO trains, and its critic, which sees every hand."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from kafa.agents.logits import trial_tables
from kafa.agents.nets.belief_net import BeliefNetwork
from kafa.agents.nets.compiled import layouts_of
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.custom import ModuleNetwork
from kafa.agents.nets.features.batch import features_of
from kafa.agents.nets.features.layout import (
    NUM_RIVALS,
    ONE_CARD,
    SUIT_KINDS,
    Floats,
    as_vectors,
    new_records,
    record_of,
    width_of,
)
from kafa.agents.nets.layers import agree, arrays_of, dense, in_trial
from kafa.agents.nets.linear import Weights, new_rows, shapes_of_linear
from kafa.agents.nets.model import Embeddings, FeatureTensors, PolicyNet
from kafa.agents.nets.policy_file import build_network
from kafa.envs.cards import HAND_SIZE, NUM_SEATS, NUM_SUITS, CardSet
from kafa.envs.engine.bitboards import QUEEN, above, below, count, highest, lowest, suit_cards
from kafa.envs.engine.jit import inline_kernel, lean_kernel
from kafa.envs.engine.rng import Key
from kafa.envs.engine.table import PASSING, Indices, Table, Tables, info_states_of, seat_after
from kafa.train.compiled_critic import critic_values, critic_weights

PolicyValueFunction: TypeAlias = Callable[[Tables, Indices], tuple[Tensor, Tensor]]
"""Logits by slot (B, 13) and values (B,), for the seat to act at each of `tables[rows]`."""


class ActorCritic(nn.Module):
    """The actor gets only info states. Outside `learning` it is in eval mode, as it will play."""

    def __init__(
        self, config: NetworkConfig, key: Key = 0, *, mixed_precision: bool = False
    ) -> None:
        super().__init__()
        self.config, self.mixed_precision = config, mixed_precision
        with seeded_torch(key, torch.device("cpu")):
            self.actor = build_network(config)
            # A user's module that returns values is its own critic.
            self.has_critic = not (isinstance(self.actor, ModuleNetwork) and self.actor.has_values)
            self.critic = Critic(config) if self.has_critic else nn.Identity()
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.actor.device

    @property
    def belief_net(self) -> BeliefNetwork | None:
        return self.actor.belief_net if isinstance(self.actor, PolicyNet) else None

    @contextmanager
    def learning(self) -> Iterator[None]:
        self.train()
        try:
            yield
        finally:
            self.eval()

    def forward(self, tables: Tables, rows: Indices) -> tuple[Tensor, Tensor]:
        """A `PolicyValueFunction`, with gradients."""
        in_bfloat16 = self.mixed_precision and has_fast_bfloat16(self.device)
        asked = _padded_rows(rows) if in_bfloat16 else rows
        with torch.autocast(self.device.type, torch.bfloat16, enabled=in_bfloat16):
            if isinstance(self.actor, PolicyNet):
                logits, values = self._with_shared_trunk(self.actor, tables, asked, in_bfloat16)
            else:
                logits, values = self._with_module(tables, asked)
        return logits[: len(rows)].float(), values[: len(rows)].float()

    def _with_shared_trunk(
        self, actor: PolicyNet, tables: Tables, rows: Indices, in_bfloat16: bool
    ) -> tuple[Tensor, Tensor]:
        features = actor.as_tensors(actor.encoder()(info_states_of(tables, rows)))
        features = _in_bfloat16(features) if in_bfloat16 else features
        logits, embeddings = actor.slot_logits(features)
        return logits, self.critic(embeddings, features.match, tables.take(rows))

    def _with_module(self, tables: Tables, rows: Indices) -> tuple[Tensor, Tensor]:
        if self.training and len(rows) == 1:
            rows = rows.repeat(2)  # BatchNorm refuses to learn from a batch of one.
        info_states = info_states_of(tables, rows)
        logits, values = self.actor(info_states)
        if self.has_critic:  # It cannot look inside the module, so it reads the features itself.
            features = features_of(info_states, False)[:3]
            table, match, suits = (torch.from_numpy(part).to(self.device) for part in features)
            embeddings = Embeddings(suits, torch.cat([table, match], 1))
            values = self.critic(embeddings, match, tables.take(rows))
        return logits, values

    def for_play(self) -> PolicyValueFunction:
        """The quickest way to what `forward` gives, while the weights stay as they are."""
        if not isinstance(self.actor, PolicyNet) or self.device.type != "cpu":
            return self
        if (compiled := self.actor.compiled()) is None:
            return self
        encoder, critic = self.actor.encoder(), self.critic
        weights = critic.compiled() if isinstance(critic, Critic) else None

        def logits_and_values(tables: Tables, rows: Indices) -> tuple[Tensor, Tensor]:
            features, asked = encoder(info_states_of(tables, rows)), tables.take(rows)
            logits, embeddings = compiled.with_embeddings(features)
            if weights is None:
                match = torch.from_numpy(features.match)
                values = critic(Embeddings(*map(torch.from_numpy, embeddings)), match, asked)
            else:
                inputs = *embeddings, features.match, hidden_features_of(asked)
                values = torch.from_numpy(critic_values(weights, self.config.critic_width, *inputs))
            return torch.from_numpy(logits), values

        return logits_and_values


@contextmanager
def seeded_torch(key: Key, device: torch.device) -> Iterator[None]:
    """What torch draws, for new weights or for dropout, follows from `key` and leaves no trace."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(key)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index or 0].manual_seed(key)
        yield


class Critic(nn.Module):
    """The reward that the seat to act can expect at the end of the hand.

    It is an asymmetric critic: besides the policy's embeddings, it reads the rivals' hands.
    """

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        inputs = {group: sum(layout.values()) for group, layout in layouts_of(config).items()}
        width, suit_width, trunk_width = config.critic_width, config.suit_width, config.trunk_width
        if config.is_module:
            suit_width, trunk_width = inputs["suits"], inputs["table"] + inputs["match"]
        self.suit_tower = dense(suit_width + width_of(HIDDEN_FEATURES), width // 2)
        self.hidden = dense(SUIT_KINDS * (width // 2) + trunk_width, width)
        self.value = dense(width, 1, 0.1)
        # A value is about linear in the win-chance deltas, so they set the last layer.
        is_v2 = config.architecture == "v2"
        self.match_to_value = dense(inputs["match"], width + 1, 0, bias=False) if is_v2 else None
        self._inputs = suit_width, trunk_width, inputs["match"]
        # What `critic_values` takes. Kernels check no index.
        self._shapes = (
            shapes_of_linear("suit_tower", suit_width + width_of(HIDDEN_FEATURES), width // 2)
            | shapes_of_linear("hidden", SUIT_KINDS * (width // 2) + trunk_width, width)
            | shapes_of_linear("value", width, 1)
            | (
                shapes_of_linear("match_to_value", inputs["match"], width + 1, bias=False)
                if is_v2
                else {}
            )
        )

    def forward(self, embeddings: Embeddings, match: Tensor, tables: Tables) -> Tensor:
        """(B,), from the match's features (B, width) and the whole tables."""
        hands = torch.from_numpy(hidden_features_of(tables)).to(embeddings.suits)
        parts = embeddings.suits.flatten(0, 1), hands.flatten(0, 1)
        suits = _linear_of_two(*parts, self.suit_tower.weight, self.suit_tower.bias).relu_()
        # Clubs and diamonds are pooled by sharing their weights, which are fewer than a batch.
        weight = self.hidden.weight
        weight = torch.cat([weight[:, : suits.shape[1]], weight], 1)
        parts = suits.view(len(tables), -1), embeddings.trunk
        units = _linear_of_two(*parts, weight, self.hidden.bias).relu_()
        if self.match_to_value is None:
            return torch.squeeze(self.value(units), 1)
        change = self.match_to_value(match)
        weights, bias = change[:, 1:] + self.value.weight, change[:, 0] + self.value.bias
        values: Tensor = (units * weights).sum(1) + bias
        return values

    def compiled(self) -> Weights | None:
        """Weights for `critic_values`, if it is seen to compute what `forward` does with them."""
        if (tensors := arrays_of(self, self._shapes)) is None:
            return None
        weights, (suits, trunk, match), tables = (
            critic_weights(tensors),
            *_trial_inputs(self._inputs),
        )
        with in_trial(self):
            embeddings = Embeddings(torch.from_numpy(suits), torch.from_numpy(trunk))
            wanted = self(embeddings, torch.from_numpy(match), tables)
        width, hands = self.value.in_features, hidden_features_of(tables)
        found = critic_values(weights, width, suits, trunk, match, hands)
        return weights if agree(found, wanted) else None


@cache
def _trial_inputs(widths: tuple[int, int, int]) -> tuple[list[Floats], Tables]:
    """Made-up suits, trunks and match features of those widths, and tables to go with them."""
    rng, size = np.random.default_rng(0), 32
    suits, trunk, match = map(new_rows, (size * NUM_SUITS, size, size), widths)
    for rows in (suits, trunk, match):
        rows[:] = rng.random(rows.shape)
    return [suits.reshape(size, NUM_SUITS, -1), trunk, match], trial_tables(size)


def _linear_of_two(first: Tensor, second: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A linear layer on the two side by side. Joining them would cost half as much again."""
    of_first, of_second = weight.split([first.shape[1], second.shape[1]], 1)
    return torch.addmm(linear(first, of_first, bias), second, of_second.T)


# What the critic reads of the hidden hands: for each suit, by rival. "Others" are the three other
# seats' cards of the suit.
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


def hidden_features_of(tables: Tables) -> Floats:
    """(B, 4, width): what the seat to act cannot see, suit by suit."""
    features = new_records(HIDDEN_FEATURES, len(tables), NUM_SUITS)
    _write_hidden_features(tables, features, np.empty(NUM_SEATS, np.int64))
    return as_vectors(features)


@lean_kernel
def _write_hidden_features(tables: Tables, features: NDArray[Any], hands: Indices) -> None:
    """`hands` is scratch space."""
    for row in range(len(tables)):
        in_play = _write_hands(tables[row], hands)
        for suit in range(NUM_SUITS):
            out = features[row, suit]
            for rival in range(NUM_RIVALS):
                hand = hands[rival + 1]
                held, others = hand & suit_cards(suit), in_play & ~hand
                out.has_queen[rival] = held & QUEEN != 0
                out.has_queen_elsewhere[rival] = hand & ~held & QUEEN != 0
                if not held:
                    out.void_with_queen[rival] = hand & QUEEN != 0
                    continue
                under, over = below(lowest(held)), above(highest(held))
                out.length[rival] = count(held) * ONE_CARD
                out.has_any[rival] = 1
                out.has_two[rival] = count(held) >= 2
                out.has_three[rival] = count(held) >= 3
                out.others_below_lowest[rival] = count(others & under) * ONE_CARD
                out.others_above_highest[rival] = count(others & over) * ONE_CARD
                out.ours_below_lowest[rival] = count(hands[0] & under) * ONE_CARD
                out.has_top[rival] = not others & over


@inline_kernel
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


# Mixed precision: the network computes in bfloat16, while its weights stay in float32. On a CPU,
# torch compiles a bfloat16 product anew for every shape, which costs more than bfloat16 saves. So
# batches are padded to a few shapes, which stay cached.

_ROW_STEP, _CARD_STEP = 64, 512


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # A torch too old to say is taken to mean no, which costs only speed.
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16"))


def _padded_rows(rows: Indices) -> Indices:
    """`rows`, then at least one spare row."""
    return np.resize(rows, (len(rows) // _ROW_STEP + 1) * _ROW_STEP)


def _in_bfloat16(features: FeatureTensors) -> FeatureTensors:
    """With spare cards, which all go to the last row."""
    spare = -len(features.cards) % _CARD_STEP
    return FeatureTensors(
        features.table.bfloat16(),
        features.match.bfloat16(),
        features.suits.bfloat16(),
        pad(features.cards.bfloat16(), (0, 0, 0, spare)),
        pad(features.card_suits, (0, spare)),
        pad(features.card_slots, (0, spare), value=len(features.table) * HAND_SIZE - 1),
    )
