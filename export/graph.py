"""The whole exported computation, from plain game facts to a card, as one torch module."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents.architectures.tensor_sets import SUIT_OF, none, one_hot
from kafa.agents.architectures.tensor_view import Constants, Known, Plain
from kafa.agents.architectures.v1.input_layout import (
    CARD_FACTS,
    MATCH_FACTS,
    SUIT_FACTS,
    TABLE_FACTS,
)
from kafa.agents.architectures.v1.input_tensors.cards import card_facts
from kafa.agents.architectures.v1.input_tensors.suits import suit_facts
from kafa.agents.architectures.v1.input_tensors.table import match_facts, table_facts
from kafa.agents.architectures.v1.network import MASKED_LOGIT, PolicyNetwork
from kafa.envs.cards import HAND_SIZE
from kafa.envs.rules import Rules


class Encoding:
    """The network's inputs, with each position's legal cards in 13 slots, lowest id first."""

    def __init__(self, plain: Plain, constants: Constants) -> None:
        known = Known(plain, constants)
        self.legal = known.legal
        slot_of_card = known.legal.cumsum(1) * known.legal - 1
        self.slots = one_hot(slot_of_card, HAND_SIZE).transpose(1, 2)  # (B, 13, 52)
        self.table = torch.cat(_in_order(table_facts(known), TABLE_FACTS), 1)
        self.match = torch.cat(_in_order(match_facts(known), MATCH_FACTS), 1)
        self.suits = torch.cat(_in_order(suit_facts(known), SUIT_FACTS), 2)
        by_card = torch.stack(_in_order(card_facts(known), CARD_FACTS), 1)
        self.cards = self.slots @ by_card.transpose(1, 2)


def _in_order(facts: Mapping[str, Tensor | list[Tensor]], record: np.dtype[Any]) -> list[Tensor]:
    ordered = [facts[name] for name in record.names or ()]
    return [part for fact in ordered for part in (fact if isinstance(fact, list) else [fact])]


class PolicyGraph(nn.Module):
    def __init__(self, network: PolicyNetwork, rules: Rules) -> None:
        super().__init__()
        self.network = network
        self.constants = Constants(rules)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """`card` and `probabilities`. A row with no legal card gives -1 and all zeros."""
        facts = Encoding(Plain(*inputs), self.constants)
        seen = self.network.understand(facts.table, facts.match, facts.suits)
        contexts = (facts.slots @ SUIT_OF) @ self.network.suit_contexts(seen)
        scores = self.network.score_cards(facts.cards.flatten(0, 1), contexts.flatten(0, 1))
        logits = (scores.reshape(-1, 1, HAND_SIZE) @ facts.slots).flatten(1)
        logits = logits + (1 - facts.legal) * MASKED_LOGIT
        # ONNX's ArgMax takes the first of equals, which is the lowest id.
        card = logits.argmax(1).int() - none(facts.legal.sum(1)).int()
        return card, logits.softmax(1) * facts.legal
