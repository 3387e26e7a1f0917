"""`PolicyNet`: one tower for every suit, a trunk, and one head for every legal card.

It is one network that runs in three ways:

- `forward` and `slot_logits`, for learning: features from numba, and layers in torch;
- `for_play`, for rollouts and agents: all in numba (compiled.py), if that is seen to agree;
- `card_logits`, for export: features and layers in torch.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents.logits import MASKED_LOGIT, Logits, logits_by_slot, observations_of
from kafa.agents.nets.belief_net import BeliefNetwork
from kafa.agents.nets.compiled import CompiledPolicy, layouts_of, shapes_of
from kafa.agents.nets.compiled_beliefs import WIDTH, policy_beliefs
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.features.batch import Features, add_v2_features, features_of, keep_masks
from kafa.agents.nets.features.beliefs import NUM_OUTPUTS
from kafa.agents.nets.features.beliefs_torch import belief_features
from kafa.agents.nets.features.cards import card_features
from kafa.agents.nets.features.encoder import card_indices, decode, on_cpu
from kafa.agents.nets.features.layout import SUIT_KINDS, Floats
from kafa.agents.nets.features.match_torch import delta_features
from kafa.agents.nets.features.rivals import belief_inputs_of
from kafa.agents.nets.features.rivals_torch import BeliefInputTensors
from kafa.agents.nets.features.suits import suit_features
from kafa.agents.nets.features.table import match_features, table_features
from kafa.agents.nets.features.tensors import SUIT_OF, InfoTensors, one_hot
from kafa.agents.nets.layers import (
    agree,
    arrays_of,
    dense,
    for_each_suit,
    in_trial,
    pool_suits,
    trial_positions,
)
from kafa.configs.errors import BadInput
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SUITS
from kafa.envs.engine.table import PASSING, InfoStates

_TRIALS = 52  # Positions on which the two copies of the layers are compared.


class FeatureTensors(NamedTuple):
    """`Features` as tensors."""

    table: Tensor
    match: Tensor
    suits: Tensor
    cards: Tensor
    card_suits: Tensor
    card_slots: Tensor


class Embeddings(NamedTuple):
    """What the network makes of B positions. The card head and the critic both read it."""

    suits: Tensor  # (B, 4, suit_width)
    trunk: Tensor  # (B, trunk_width)


class PolicyNet(nn.Module):
    """From (B, 532) observations to (B, 52) logits. A card that is not legal gets -1e9.

    It takes the keys of a recipe's `network`, as in `PolicyNet(trunk_width=256, drop=["void"])`.
    """

    def __init__(self, config: NetworkConfig | str | None = None, **keys: Any) -> None:
        super().__init__()
        given = NetworkConfig.of(config or {}).model_dump() | keys
        self.config = config = NetworkConfig.read(given, "PolicyNet")
        if config.is_module:
            raise BadInput("The architecture of a PolicyNet is 'v1' or 'v2'.")
        layouts = layouts_of(config)
        self._masks = keep_masks(layouts, config.drop)

        inputs = {group: sum(layout.values()) for group, layout in layouts.items()}
        suit, trunk, card = config.suit_width, config.trunk_width, config.card_width
        self.suit_tower = dense(inputs["suits"], suit)
        self.trunk_input = dense(SUIT_KINDS * suit + inputs["table"], trunk)
        # Zero until matches are trained on, so totals cannot derail a policy that never saw any.
        self.match_input = dense(inputs["match"], trunk, 0, bias=False)
        self.trunk_blocks = nn.ModuleList(
            dense(trunk, trunk, 0.5) for _ in range(config.trunk_blocks)
        )
        self.trunk_to_cards = dense(trunk, SUIT_KINDS * card, 0.5)
        self.suit_to_cards = dense(suit, card, 0.5, bias=False)
        self.card_input = dense(inputs["cards"], card, bias=False)
        self.card_hidden = dense(card, card)
        self.card_logit = dense(card, 1, 0.01, bias=False)

        is_v2 = config.architecture == "v2"
        # A card's worth is about linear in the win-chance deltas, so they set the last layer.
        self.match_to_logit = dense(inputs["match"], card, 0, bias=False) if is_v2 else None
        self.reader = BeliefNetwork(NUM_OUTPUTS) if is_v2 else None  # Its name in stored files.
        self._stock_layers = repr(self) if type(self) is PolicyNet else None

    @property
    def belief_net(self) -> BeliefNetwork | None:
        return self.reader

    @property
    def device(self) -> torch.device:
        return self.card_logit.weight.device

    @property
    def stock_config(self) -> NetworkConfig | None:
        """None once it is subclassed, hooked or given other layers: it is then a user's module."""
        is_changed = any(
            layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer)
            for layer in self.modules()
        )
        return self.config if repr(self) == self._stock_layers and not is_changed else None

    # The layers.

    def embed(self, table: Tensor, match: Tensor, suits: Tensor) -> Embeddings:
        suits = self.suit_tower(suits.flatten(0, 1)).relu_().unflatten(0, (-1, NUM_SUITS))
        trunk = self.trunk_input(torch.cat([*pool_suits(suits), table], 1))
        trunk = trunk.add_(self.match_input(match)).relu_()
        for block in self.trunk_blocks:
            trunk = trunk + block(trunk).relu_()
        return Embeddings(suits, trunk)

    def _suit_contexts(self, embeddings: Embeddings) -> Tensor:
        """(B, 4, card_width): what each suit's cards are told of the position."""
        by_kind = for_each_suit(self.trunk_to_cards(embeddings.trunk))
        contexts: Tensor = self.suit_to_cards(embeddings.suits)
        return contexts + by_kind

    def _card_units(self, cards: Tensor, contexts: Tensor) -> Tensor:
        """(C, card_width), from each card's features and its suit's context."""
        hidden: Tensor = self.card_hidden(self.card_input(cards).add_(contexts).relu_())
        return hidden.relu_()

    def _score(self, features: FeatureTensors) -> tuple[Tensor, Embeddings]:
        """(C,): a logit for each legal card."""
        embeddings = self.embed(features.table, features.match, features.suits)
        contexts = self._suit_contexts(embeddings).flatten(0, 1)
        units = self._card_units(features.cards, contexts.index_select(0, features.card_suits))
        if self.match_to_logit is None:
            return self.card_logit(units).squeeze(1), embeddings
        weights = self.match_to_logit(features.match) + self.card_logit.weight
        return (units * weights.index_select(0, features.card_suits // NUM_SUITS)).sum(
            1
        ), embeddings

    # For learning.

    def forward(self, observation: Tensor) -> Tensor:
        return self.logits_and_embeddings(observation)[0]

    def logits_and_embeddings(self, observation: Tensor) -> tuple[Tensor, Embeddings]:
        """`forward`, and the activations on which to put a head of your own, such as a value."""
        info_states = decode(observation)
        if info_states is None:
            info = InfoTensors.from_observation(on_cpu(observation))
            logits, embeddings = self._in_torch(info)
            return logits.masked_fill(info.legal.to(self.device) == 0, MASKED_LOGIT), embeddings
        features = self.encoder()(info_states)
        scores, embeddings = self._score(self.as_tensors(features))
        indices = torch.from_numpy(card_indices(info_states, features.card_slots))
        return _spread(scores, indices.to(self.device), len(info_states), NUM_CARDS), embeddings

    def slot_logits(self, features: FeatureTensors) -> tuple[Tensor, Embeddings]:
        """`Logits` as a tensor. The trainer has info states at hand, and skips the observation."""
        scores, embeddings = self._score(features)
        return _spread(scores, features.card_slots, len(features.table), HAND_SIZE), embeddings

    @torch.inference_mode()
    def logits(self, info_states: InfoStates) -> Logits:
        features = self.as_tensors(self.encoder()(info_states))
        return np.asarray(self.slot_logits(features)[0].cpu().numpy())

    def encoder(self) -> Callable[[InfoStates], Features]:
        """What gives its features, for as long as its belief network stays as it is."""
        if self.belief_net is None:
            return partial(_features_for, None, self._masks)
        if (weights := self.belief_net.compiled()) is None:
            return partial(_features_for, partial(_torch_beliefs, self.belief_net), self._masks)
        return partial(_features_for, partial(policy_beliefs, weights), self._masks)

    def as_tensors(self, features: Features) -> FeatureTensors:
        weight, tensors = self.card_logit.weight, [*map(torch.from_numpy, features)]
        return FeatureTensors._make(
            part.to(weight if part.is_floating_point() else weight.device) for part in tensors
        )

    # For play.

    def for_play(self) -> Callable[[InfoStates], Logits]:
        """The quickest way to its logits, for as long as its weights stay as they are."""
        return (self.device.type == "cpu" and self.compiled()) or self.logits

    def compiled(self, *, through_forward: bool = False) -> CompiledPolicy | None:
        """The layers in numba, if they are seen to compute what these do with these weights."""
        if (tensors := arrays_of(self, shapes_of(self.config))) is None:
            return None
        compiled, info_states = CompiledPolicy(self.config, tensors), trial_positions(_TRIALS)
        features = self.encoder()(info_states)
        with in_trial(self):
            logits, embeddings = self.slot_logits(self.as_tensors(features))
            if through_forward:
                by_card = self(torch.from_numpy(observations_of(info_states)))
                logits = torch.from_numpy(logits_by_slot(by_card.cpu().numpy(), info_states))
        slots = features.card_slots
        found = compiled(info_states).ravel()[slots], *compiled.with_embeddings(features)[1]
        return compiled if all(map(agree, found, (logits.flatten()[slots], *embeddings))) else None

    # For export.

    def card_logits(self, info: InfoTensors) -> Tensor:
        """(B, 52) by tensor operations alone. Only those of legal cards mean anything."""
        return self._in_torch(info)[0]

    def _in_torch(self, info: InfoTensors) -> tuple[Tensor, Embeddings]:
        # (B, 13, 52), one-hot: the head runs on the legal cards' slots, not on all 52.
        slots = one_hot(info.legal.cumsum(1) * info.legal - 1, HAND_SIZE).transpose(1, 2)
        weight = self.card_logit.weight
        table, match, suits, cards = (part.to(weight) for part in self.torch_features(info, slots))
        embeddings = self.embed(table, match, suits)
        contexts = (slots @ SUIT_OF).to(weight) @ self._suit_contexts(embeddings)
        units = self._card_units(cards.flatten(0, 1), contexts.flatten(0, 1))
        if self.match_to_logit is not None:
            weight = self.match_to_logit(match) + weight
        scores = weight.unsqueeze(1) @ units.unflatten(0, (-1, HAND_SIZE)).transpose(1, 2)
        return (scores @ slots.to(scores)).flatten(1), embeddings

    def torch_features(self, info: InfoTensors, slots: Tensor) -> list[Tensor]:
        """The first four of `Features`, with the cards' by slot: (B, 13, width)."""
        parts = {
            "table": table_features(info),
            "match": match_features(info),
            "suits": suit_features(info),
            "cards": slots @ card_features(info),
        }
        if self.belief_net is not None:
            inputs = BeliefInputTensors(info)
            predicted = self.belief_net.predict(inputs.holdings, inputs.suits, inputs.rivals)
            suit_beliefs, card_beliefs = belief_features(info, predicted.to(info.hand))
            match_deltas, card_deltas = delta_features(info, parts["cards"])
            parts["match"] = torch.cat([parts["match"], match_deltas], 1)
            parts["suits"] = torch.cat([parts["suits"], suit_beliefs], 2)
            parts["cards"] = torch.cat([parts["cards"], slots @ card_beliefs, card_deltas], 2)
        for group, mask in self._masks.items():
            parts[group] = parts[group] * torch.tensor(mask.tolist())
        return list(parts.values())


def _torch_beliefs(network: BeliefNetwork, info_states: InfoStates) -> Floats:
    """As `policy_beliefs`, for a belief network whose layers have been edited."""
    in_play = InfoStates(info_states.compress(info_states["phase"] != PASSING))
    with in_trial(network):
        logits = network(belief_inputs_of(in_play)).flatten(0, 2).cpu().float()
    return np.asarray(nn.functional.pad(logits, (0, WIDTH - NUM_OUTPUTS)).numpy())


def _features_for(
    beliefs_of: Callable[[InfoStates], Floats] | None,
    masks: Mapping[str, Floats],
    info_states: InfoStates,
) -> Features:
    features = features_of(info_states, beliefs_of is not None)
    if beliefs_of is not None:
        add_v2_features(info_states, beliefs_of(info_states), features)
    for group, mask in masks.items():
        getattr(features, group)[:] *= mask
    return features


def _spread(scores: Tensor, indices: Tensor, rows: int, width: int) -> Tensor:
    """(rows, width): the scores at their flat indices, and masked elsewhere."""
    floor = max(MASKED_LOGIT, torch.finfo(scores.dtype).min)
    return scores.new_full((rows * width,), floor).index_copy_(0, indices, scores).view(-1, width)
