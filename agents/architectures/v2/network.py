"""v1's layers over more inputs, which input_layout.py describes."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import pad

from kafa.agents.architectures.tensor_observation import observation_of
from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.v1.input_layout import Facts
from kafa.agents.architectures.v1.input_tensors.encoding import Encoding
from kafa.agents.architectures.v1.network import PolicyNetwork
from kafa.agents.architectures.v2.input_kernels import EXTRA_INPUTS, widened
from kafa.agents.architectures.v2.input_layout import PRICED_COLUMNS
from kafa.agents.architectures.v2.input_tensors import Extras
from kafa.envs.engine.table import Sights


class MatchNetwork(PolicyNetwork):
    extra_inputs = EXTRA_INPUTS

    def adopted(self, weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """A v1 network's weights get zeros for the new inputs, so that it plays on as it did."""
        own = self.state_dict()
        return {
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
