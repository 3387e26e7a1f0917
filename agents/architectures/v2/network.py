"""The layers of v1, told also what a reader believes of the hidden hands, and the prices."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kafa.agents.architectures.input_records import NUM_RIVALS, width_of
from kafa.agents.architectures.network import arrays_of, dense
from kafa.agents.architectures.reader.compiled import CompiledReader
from kafa.agents.architectures.reader.input_tensors import Reading
from kafa.agents.architectures.reader.network import Reader
from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.v1.input_layout import Facts
from kafa.agents.architectures.v1.input_tensors.encoding import Encoding
from kafa.agents.architectures.v1.network import PolicyNetwork, vectors_of
from kafa.agents.architectures.v1.shape import NetworkShape
from kafa.agents.architectures.v2.beliefs import kernels as belief_kernels
from kafa.agents.architectures.v2.beliefs import tensors as belief_tensors
from kafa.agents.architectures.v2.beliefs.layout import CARD_BELIEFS, HOLDING_BELIEFS, NUM_OUTPUTS
from kafa.agents.architectures.v2.prices import kernels as price_kernels
from kafa.agents.architectures.v2.prices import tensors as price_tensors
from kafa.agents.architectures.v2.prices.layout import MATCH_INPUTS, PRICED_COLUMNS
from kafa.envs.cards import HAND_SIZE, NUM_SUITS
from kafa.envs.engine.table import Sights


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
        self.reader = Reader(NUM_OUTPUTS)

    def adopted(self, weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """A v1 network's weights get zeros for the new inputs, so it plays as it did."""
        own = self.state_dict()
        return own | {
            name: pad(tensor, (0, own[name].shape[-1] - tensor.shape[-1]))
            for name, tensor in weights.items()
        }

    def encoder(self) -> Callable[[Sights], Facts]:
        return partial(_vectors_of, CompiledReader(arrays_of(self.reader.state_dict())))

    def encoding_of(self, known: Known) -> Encoding:
        facts, reading = Encoding(known), Reading(known)
        odds = self.reader.read(reading.holdings, reading.suits, reading.rivals)
        suits, cards = belief_tensors.beliefs_of(odds, known)
        match, card_prices = price_tensors.inputs_of(known)
        priced = facts.cards[:, :, PRICED_COLUMNS] * card_prices.unsqueeze(1)
        facts.suits = torch.cat([facts.suits, suits], 2)
        facts.match = torch.cat([facts.match, match], 1)
        facts.cards = torch.cat([facts.cards, facts.slots @ cards, priced], 2)
        return facts

    def score_cards(self, hidden: Tensor, match: Tensor, card_suits: Tensor | None) -> Tensor:
        weights: Tensor = self.match_to_logit(match) + self.card_logit.weight
        if card_suits is None:
            return (hidden.reshape(-1, HAND_SIZE, hidden.shape[1]) @ weights.unsqueeze(2)).flatten()
        return (hidden * weights.index_select(0, card_suits // NUM_SUITS)).sum(1)


def _vectors_of(reader: CompiledReader, sights: Sights) -> Facts:
    facts = vectors_of(sights)
    suits, cards = belief_kernels.beliefs_of(reader, sights, len(facts.cards))
    match, priced = price_kernels.inputs_of(sights, facts.cards)
    return facts._replace(
        suits=np.concatenate([facts.suits, suits], 2),
        match=np.concatenate([facts.match, match], 1),
        cards=np.concatenate([facts.cards, cards, priced], 1),
    )
