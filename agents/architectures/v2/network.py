"""v1's layers over more inputs, which input_layout.py describes."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.user.tensor_observation import observation_of
from kafa.agents.architectures.v1.input_layout import Facts
from kafa.agents.architectures.v1.input_tensors.encoding import Encoding
from kafa.agents.architectures.v1.network import PolicyNetwork
from kafa.agents.architectures.v2.input_kernels import EXTRA_INPUTS, widened
from kafa.agents.architectures.v2.input_layout import (
    HISTORY,
    LARGEST_PRICE,
    PRICED_COLUMNS,
    PRICED_FACTS,
)
from kafa.agents.architectures.v2.prices import prices_of
from kafa.envs.cards import NUM_SUITS
from kafa.envs.encoding.observation import LAYOUT
from kafa.envs.engine.table import Sights


class _Extras(NamedTuple):
    """The new inputs by tensor operations, for export."""

    suits: Tensor  # (B, 4, width)
    match: Tensor  # (B, width)
    card_prices: Tensor  # (B, priced facts)

    @classmethod
    def of(cls, observation: Tensor) -> "_Extras":
        def part(name: str) -> Tensor:
            return observation[:, LAYOUT[name]].T

        prices, took = prices_of(observation), part("took_penalty")
        places = {
            "self": torch.eye(len(took), 1),
            "winner": part("winning_seat"),
            "receiver": part("pass_direction") * part("passing"),
            "threat": took,  # The moon has a price only for a seat that can still shoot it.
        }
        picked = torch.stack(
            [(getattr(prices, what) * places[who]).sum(0) for _, what, who in PRICED_FACTS]
        ).clamp(-LARGEST_PRICE, LARGEST_PRICE)
        match = torch.cat([*prices, picked, part("rules")]).clamp(-LARGEST_PRICE, LARGEST_PRICE)
        history = observation[:, HISTORY].reshape(-1, EXTRA_INPUTS[0], NUM_SUITS)
        return cls(history.transpose(1, 2), match.T, picked.T)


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
        facts, extras = Encoding(known), _Extras.of(observation_of(known))
        priced = facts.cards[:, :, PRICED_COLUMNS] * extras.card_prices.unsqueeze(1)
        facts.suits = torch.cat([facts.suits, extras.suits], 2)
        facts.match = torch.cat([facts.match, extras.match], 1)
        facts.cards = torch.cat([facts.cards, priced], 2)
        return facts
