"""The policy network: one tower for every suit, a trunk, and one head for every legal card."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from kafa.agents.nets.belief_net import BeliefNetwork, CompiledBeliefNetwork, Reading
from kafa.agents.nets.beliefs import (
    CARD_BELIEFS,
    HOLDING_BELIEFS,
    NUM_OUTPUTS,
    belief_tensors,
    beliefs_of,
)
from kafa.agents.nets.compiled import CompiledNetwork
from kafa.agents.nets.features import (
    CARD_FEATURES,
    MATCH_FEATURES,
    SUIT_FEATURES,
    TABLE_FEATURES,
    Encoding,
    Features,
    features_of,
)
from kafa.agents.nets.layout import NUM_RIVALS, as_vectors, width_of
from kafa.agents.nets.match_features import (
    MATCH_INPUTS,
    PRICED_COLUMNS,
    match_features_of,
    match_tensors,
)
from kafa.agents.nets.network import (
    MASKED_LOGIT,
    SUIT_KINDS,
    Embeddings,
    Logits,
    Network,
    arrays_of,
    dense,
    for_each_suit,
    pool_suits,
)
from kafa.agents.nets.shape import NetworkShape
from kafa.agents.nets.tensors import SUIT_OF, Known
from kafa.envs.cards import HAND_SIZE, NUM_SUITS
from kafa.envs.engine.table import InfoStates

_CARD_STEP = 512  # Cards come in multiples of this in bfloat16, where each new size is costly.


class FeatureTensors(NamedTuple):
    """`Features` as tensors."""

    table: Tensor
    match: Tensor
    suits: Tensor
    cards: Tensor
    card_suits: Tensor
    card_slots: Tensor

    def in_bfloat16(self) -> "FeatureTensors":
        """With spare cards, which all go to the last info state."""
        spare = -len(self.cards) % _CARD_STEP
        return FeatureTensors(
            self.table.bfloat16(),
            self.match.bfloat16(),
            self.suits.bfloat16(),
            pad(self.cards.bfloat16(), (0, 0, 0, spare)),
            pad(self.card_suits, (0, spare)),
            pad(self.card_slots, (0, spare), value=len(self.table) * HAND_SIZE - 1),
        )


class PolicyNetwork(Network):
    extra_inputs: tuple[int, ...] = (0, 0, 0)
    """How many a later architecture appends to the features of a suit, the match and a card."""

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.shape = shape
        suit, trunk, card = shape.suit_width, shape.trunk_width, shape.card_width
        self.widths = suit, trunk
        more_suit, more_match, more_card = self.extra_inputs
        self.suit_tower = dense(width_of(SUIT_FEATURES) + more_suit, suit)
        self.trunk_input = dense(SUIT_KINDS * suit + width_of(TABLE_FEATURES), trunk)
        # Zero until matches are trained on, so totals cannot derail a policy that never saw any.
        self.match_input = dense(width_of(MATCH_FEATURES) + more_match, trunk, 0, bias=False)
        self.trunk_blocks = nn.ModuleList(
            dense(trunk, trunk, 0.5) for _ in range(shape.trunk_blocks)
        )
        self.trunk_to_cards = dense(trunk, SUIT_KINDS * card, 0.5)
        self.suit_to_cards = dense(suit, card, 0.5, bias=False)
        self.card_input = dense(width_of(CARD_FEATURES) + more_card, card, bias=False)
        self.card_hidden = dense(card, card)
        self.card_logit = dense(card, 1, 0.01, bias=False)

    def encoder(self) -> Callable[[InfoStates], Features]:
        """What gives its features, each record as a vector, while its weights stay as they are."""
        return vectors_of

    def encoding_of(self, known: Known) -> Encoding:
        """The same, for export."""
        return Encoding(known)

    def inputs_of(self, info_states: InfoStates, *, in_bfloat16: bool = False) -> FeatureTensors:
        features, device = self.encoder()(info_states), self.device
        inputs = FeatureTensors(*(torch.from_numpy(array).to(device) for array in features))
        return inputs.in_bfloat16() if in_bfloat16 else inputs

    def understand(self, table: Tensor, match: Tensor, suits: Tensor) -> Embeddings:
        suits = self.suit_tower(suits.flatten(0, 1)).relu_().unflatten(0, (-1, NUM_SUITS))
        trunk = self.trunk_input(torch.cat([*pool_suits(suits), table], 1))
        trunk = trunk.add_(self.match_input(match)).relu_()
        for block in self.trunk_blocks:
            trunk = trunk + block(trunk).relu_()
        return Embeddings(suits, trunk)

    def suit_contexts(self, seen: Embeddings) -> Tensor:
        """What each suit's cards are told of the position: (B, 4, card_width)."""
        by_kind = for_each_suit(self.trunk_to_cards(seen.trunk))
        contexts: Tensor = self.suit_to_cards(seen.suits)
        return contexts + by_kind

    def read_cards(self, cards: Tensor, contexts: Tensor) -> Tensor:
        """What it makes of each card, from its features and its suit's context."""
        hidden: Tensor = self.card_hidden(self.card_input(cards).add_(contexts).relu_())
        return hidden.relu_()

    def score_cards(self, hidden: Tensor, match: Tensor, card_suits: Tensor | None) -> Tensor:
        """One logit a card. Without `card_suits`, each info state has 13 cards."""
        logits: Tensor = self.card_logit(hidden)
        return logits.squeeze(-1)

    def forward(self, inputs: FeatureTensors) -> tuple[Tensor, Embeddings]:
        seen = self.understand(inputs.table, inputs.match, inputs.suits)
        contexts = self.suit_contexts(seen).flatten(0, 1).index_select(0, inputs.card_suits)
        hidden = self.read_cards(inputs.cards, contexts)
        scores = self.score_cards(hidden, inputs.match, inputs.card_suits)
        logits = scores.new_full((len(inputs.table) * HAND_SIZE,), MASKED_LOGIT)
        return logits.index_copy_(0, inputs.card_slots, scores).view(-1, HAND_SIZE), seen

    def card_logits(self, known: Known) -> Tensor:
        features = self.encoding_of(known)
        seen = self.understand(features.table, features.match, features.suits)
        contexts = (features.slots @ SUIT_OF) @ self.suit_contexts(seen)
        hidden = self.read_cards(features.cards.flatten(0, 1), contexts.flatten(0, 1))
        scores = self.score_cards(hidden, features.match, None)
        return (scores.reshape(-1, 1, HAND_SIZE) @ features.slots).flatten(1)

    def for_play(self) -> Callable[[InfoStates], Logits]:
        if self.device.type != "cpu":
            return self.logits
        return partial(_play, self.compiled(), self.encoder())

    def compiled(self) -> CompiledNetwork:
        return CompiledNetwork(arrays_of(self.state_dict()), len(self.trunk_blocks))

    def switches(self) -> list[nn.Module]:
        return [self.trunk_to_cards]  # Each output switches a card unit off for one kind of suit.


def vectors_of(info_states: InfoStates) -> Features:
    """The features, with each record as a vector."""
    *records, card_suits, card_slots = features_of(info_states)
    table, match, suits, cards = map(as_vectors, records)
    return Features(table, match, suits, cards, card_suits, card_slots)


def _play(
    compiled: CompiledNetwork, encoder: Callable[[InfoStates], Features], info_states: InfoStates
) -> Logits:
    return compiled(encoder(info_states))


# The layers of v1, told also what a reader believes of the hidden hands, and the prices.


class MatchNetwork(PolicyNetwork):
    extra_inputs = (
        NUM_RIVALS * width_of(HOLDING_BELIEFS),
        MATCH_INPUTS,
        width_of(CARD_BELIEFS) + len(PRICED_COLUMNS),
    )

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__(shape)
        # A card's worth is about linear in the prices, so they set the weights of the last layer.
        self.match_to_logit = dense(self.match_input.in_features, shape.card_width, 0, bias=False)
        self.reader = BeliefNetwork(NUM_OUTPUTS)

    def adopted(self, weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """A v1 network's weights get zeros for the new inputs, so it plays as it did."""
        own = self.state_dict()
        return own | {
            name: pad(tensor, (0, own[name].shape[-1] - tensor.shape[-1]))
            for name, tensor in weights.items()
        }

    def encoder(self) -> Callable[[InfoStates], Features]:
        return partial(_vectors_of, CompiledBeliefNetwork(arrays_of(self.reader.state_dict())))

    def encoding_of(self, known: Known) -> Encoding:
        features, reading = Encoding(known), Reading(known)
        odds = self.reader.read(reading.holdings, reading.suits, reading.rivals)
        suits, cards = belief_tensors(odds, known)
        match, card_prices = match_tensors(known)
        priced = features.cards[:, :, PRICED_COLUMNS] * card_prices.unsqueeze(1)
        features.suits = torch.cat([features.suits, suits], 2)
        features.match = torch.cat([features.match, match], 1)
        features.cards = torch.cat([features.cards, features.slots @ cards, priced], 2)
        return features

    def score_cards(self, hidden: Tensor, match: Tensor, card_suits: Tensor | None) -> Tensor:
        weights: Tensor = self.match_to_logit(match) + self.card_logit.weight
        if card_suits is None:
            return (hidden.reshape(-1, HAND_SIZE, hidden.shape[1]) @ weights.unsqueeze(2)).flatten()
        return (hidden * weights.index_select(0, card_suits // NUM_SUITS)).sum(1)


def _vectors_of(reader: CompiledBeliefNetwork, info_states: InfoStates) -> Features:
    features = vectors_of(info_states)
    suits, cards = beliefs_of(reader, info_states, len(features.cards))
    match, priced = match_features_of(info_states, features.cards)
    return features._replace(
        suits=np.concatenate([features.suits, suits], 2),
        match=np.concatenate([features.match, match], 1),
        cards=np.concatenate([features.cards, cards, priced], 1),
    )
