"""All of the facts, in the order in which the network reads them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kafa.agents.architectures.tensor_sets import one_hot
from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.v1.input_layout import (
    CARD_FACTS,
    MATCH_FACTS,
    SUIT_FACTS,
    TABLE_FACTS,
)
from kafa.agents.architectures.v1.input_tensors.cards import card_facts
from kafa.agents.architectures.v1.input_tensors.suits import suit_facts
from kafa.agents.architectures.v1.input_tensors.table import match_facts, table_facts
from kafa.envs.cards import HAND_SIZE


class Encoding:
    """The network's inputs, with each position's legal cards in 13 slots, lowest id first."""

    def __init__(self, known: Known) -> None:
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
