"""The layers of v1 over more inputs, which input_layout.py describes, and a second look."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import pad

from kafa.agents.architectures.network import (
    SUIT_KINDS,
    Understanding,
    dense,
    for_each_suit,
    pool_suits,
)
from kafa.agents.architectures.tensor_observation import observation_of
from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.v1.input_layout import Facts
from kafa.agents.architectures.v1.input_tensors.encoding import Encoding
from kafa.agents.architectures.v1.network import PolicyNetwork
from kafa.agents.architectures.v1.shape import NetworkShape
from kafa.agents.architectures.v2.input_kernels import EXTRA_INPUTS, widened
from kafa.agents.architectures.v2.input_layout import PRICED_COLUMNS
from kafa.agents.architectures.v2.input_tensors import Extras
from kafa.envs.engine.table import Sights


class MatchNetwork(PolicyNetwork):
    extra_inputs = EXTRA_INPUTS
    learns_to_guess = True

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__(shape)
        suit, trunk = shape.suit_width, shape.trunk_width
        # They start small, so that a network grown from v1 plays nearly as that did.
        self.trunk_to_suits = dense(trunk, SUIT_KINDS * suit, 0.02, bias=False)
        self.suit_block = dense(suit, suit, 0.02)
        self.suits_to_trunk = dense(SUIT_KINDS * suit, trunk, 0.02)

    def second_look(self, suits: Tensor, trunk: Tensor) -> Understanding:
        """Who holds what in one suit depends on the others, and on the pass and the points."""
        context = for_each_suit(self.trunk_to_suits(trunk))
        suits = suits + (context + self.suit_block(suits)).relu_()
        summary = self.suits_to_trunk(torch.cat(pool_suits(suits), 1))
        return Understanding(suits, trunk + summary.relu_())

    def adopted(self, weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """A v1 network's weights get zeros for the new inputs."""
        own = self.state_dict()
        return own | {
            name: pad(tensor, (0, own[name].shape[-1] - tensor.shape[-1]))
            for name, tensor in weights.items()
        }

    @staticmethod
    def vectors_of(sights: Sights) -> Facts:
        return widened(sights, PolicyNetwork.vectors_of(sights))

    def encoding_of(self, known: Known) -> Encoding:
        facts, extras = Encoding(known), Extras.of(observation_of(known))
        priced = facts.cards[:, :, PRICED_COLUMNS] * extras.card_prices.unsqueeze(1)
        facts.suits = torch.cat([facts.suits, extras.suits], 2)
        facts.match = torch.cat([facts.match, extras.match], 1)
        facts.cards = torch.cat([facts.cards, priced], 2)
        return facts
