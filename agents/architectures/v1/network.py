"""The policy network: one tower for every suit, a trunk, and one head for every legal card."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from kafa.agents.architectures.input_records import as_vectors, width_of
from kafa.agents.architectures.network import (
    MASKED_LOGIT,
    SUIT_KINDS,
    Logits,
    Network,
    Understanding,
    arrays_of,
    dense,
    for_each_suit,
    pool_suits,
)
from kafa.agents.architectures.tensor_sets import SUIT_OF
from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.v1.compiled import CompiledNetwork
from kafa.agents.architectures.v1.input_kernels import facts_of
from kafa.agents.architectures.v1.input_layout import (
    CARD_FACTS,
    MATCH_FACTS,
    SUIT_FACTS,
    TABLE_FACTS,
    Facts,
)
from kafa.agents.architectures.v1.input_tensors.encoding import Encoding
from kafa.agents.architectures.v1.shape import NetworkShape
from kafa.envs.cards import HAND_SIZE, NUM_SUITS
from kafa.envs.engine.table import Sights

_CARD_STEP = 512  # Cards come in multiples of this in bfloat16, where each new size is costly.


class Inputs(NamedTuple):
    """`Facts` as tensors."""

    table: Tensor
    match: Tensor
    suits: Tensor
    cards: Tensor
    card_suits: Tensor
    card_slots: Tensor

    def in_bfloat16(self) -> "Inputs":
        """With spare cards, which all go to the last sight."""
        spare = -len(self.cards) % _CARD_STEP
        return Inputs(
            self.table.bfloat16(),
            self.match.bfloat16(),
            self.suits.bfloat16(),
            pad(self.cards.bfloat16(), (0, 0, 0, spare)),
            pad(self.card_suits, (0, spare)),
            pad(self.card_slots, (0, spare), value=len(self.table) * HAND_SIZE - 1),
        )


class PolicyNetwork(Network):
    extra_inputs: tuple[int, ...] = (0, 0, 0)
    """How many a later architecture appends to the facts of a suit, the match and a card."""

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.shape = shape
        suit, trunk, card = shape.suit_width, shape.trunk_width, shape.card_width
        self.widths = suit, trunk
        more_suit, more_match, more_card = self.extra_inputs
        self.suit_tower = dense(width_of(SUIT_FACTS) + more_suit, suit)
        self.trunk_input = dense(SUIT_KINDS * suit + width_of(TABLE_FACTS), trunk)
        # Zero until matches are trained on, so totals cannot derail a policy that never saw any.
        self.match_input = dense(width_of(MATCH_FACTS) + more_match, trunk, 0, bias=False)
        self.trunk_blocks = nn.ModuleList(
            dense(trunk, trunk, 0.5) for _ in range(shape.trunk_blocks)
        )
        self.trunk_to_cards = dense(trunk, SUIT_KINDS * card, 0.5)
        self.suit_to_cards = dense(suit, card, 0.5, bias=False)
        self.card_input = dense(width_of(CARD_FACTS) + more_card, card, bias=False)
        self.card_hidden = dense(card, card)
        self.card_logit = dense(card, 1, 0.01, bias=False)

    def encoder(self) -> Callable[[Sights], Facts]:
        """What gives its facts, each record as a vector, while its weights stay as they are."""
        return vectors_of

    def encoding_of(self, known: Known) -> Encoding:
        """The same, for export."""
        return Encoding(known)

    def inputs_of(self, sights: Sights, *, in_bfloat16: bool = False) -> Inputs:
        facts, device = self.encoder()(sights), self.device
        inputs = Inputs(*(torch.from_numpy(array).to(device) for array in facts))
        return inputs.in_bfloat16() if in_bfloat16 else inputs

    def understand(self, table: Tensor, match: Tensor, suits: Tensor) -> Understanding:
        suits = self.suit_tower(suits.flatten(0, 1)).relu_().unflatten(0, (-1, NUM_SUITS))
        trunk = self.trunk_input(torch.cat([*pool_suits(suits), table], 1))
        trunk = trunk.add_(self.match_input(match)).relu_()
        for block in self.trunk_blocks:
            trunk = trunk + block(trunk).relu_()
        return Understanding(suits, trunk)

    def suit_contexts(self, seen: Understanding) -> Tensor:
        """What each suit's cards are told of the position: (B, 4, card_width)."""
        by_kind = for_each_suit(self.trunk_to_cards(seen.trunk))
        contexts: Tensor = self.suit_to_cards(seen.suits)
        return contexts + by_kind

    def read_cards(self, cards: Tensor, contexts: Tensor) -> Tensor:
        """What it makes of each card, from its facts and its suit's context."""
        hidden: Tensor = self.card_hidden(self.card_input(cards).add_(contexts).relu_())
        return hidden.relu_()

    def score_cards(self, hidden: Tensor, match: Tensor, card_suits: Tensor | None) -> Tensor:
        """One logit a card. Without `card_suits`, each sight has 13 cards."""
        logits: Tensor = self.card_logit(hidden)
        return logits.squeeze(-1)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Understanding]:
        seen = self.understand(inputs.table, inputs.match, inputs.suits)
        contexts = self.suit_contexts(seen).flatten(0, 1).index_select(0, inputs.card_suits)
        hidden = self.read_cards(inputs.cards, contexts)
        scores = self.score_cards(hidden, inputs.match, inputs.card_suits)
        logits = scores.new_full((len(inputs.table) * HAND_SIZE,), MASKED_LOGIT)
        return logits.index_copy_(0, inputs.card_slots, scores).view(-1, HAND_SIZE), seen

    def card_logits(self, known: Known) -> Tensor:
        facts = self.encoding_of(known)
        seen = self.understand(facts.table, facts.match, facts.suits)
        contexts = (facts.slots @ SUIT_OF) @ self.suit_contexts(seen)
        hidden = self.read_cards(facts.cards.flatten(0, 1), contexts.flatten(0, 1))
        scores = self.score_cards(hidden, facts.match, None)
        return (scores.reshape(-1, 1, HAND_SIZE) @ facts.slots).flatten(1)

    def for_play(self) -> Callable[[Sights], Logits]:
        if self.device.type != "cpu":
            return self.logits
        return partial(_play, self.compiled(), self.encoder())

    def compiled(self) -> CompiledNetwork:
        return CompiledNetwork(arrays_of(self.state_dict()), len(self.trunk_blocks))

    def switches(self) -> list[nn.Module]:
        return [self.trunk_to_cards]  # Each output switches a card unit off for one kind of suit.


def vectors_of(sights: Sights) -> Facts:
    """The facts, with each record as a vector."""
    *records, card_suits, card_slots = facts_of(sights)
    table, match, suits, cards = map(as_vectors, records)
    return Facts(table, match, suits, cards, card_suits, card_slots)


def _play(compiled: CompiledNetwork, encoder: Callable[[Sights], Facts], sights: Sights) -> Logits:
    return compiled(encoder(sights))
