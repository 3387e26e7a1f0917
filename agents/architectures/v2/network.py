"""v1's layers over more inputs, all worked out from the observation by tensor operations.

Like v1's facts, these inputs and their order are part of the policy format.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from kafa.agents.architectures.sight_arrays import observations_of
from kafa.agents.architectures.tensor_view import Known
from kafa.agents.architectures.user.tensor_observation import observation_of
from kafa.agents.architectures.v1.input_layout import CARD_FACTS, Facts
from kafa.agents.architectures.v1.input_tensors.encoding import Encoding
from kafa.agents.architectures.v1.network import PolicyNetwork
from kafa.agents.architectures.v2.prices import prices_of
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_RANKS, NUM_SUITS
from kafa.envs.encoding.observation import LAYOUT, OBSERVATION_SIZE
from kafa.envs.engine.table import Sights

# The cards passed and received, who played each card, and when.
_HISTORY = slice(LAYOUT["passed"].start, LAYOUT["play_order"].stop)
_PLANES = (_HISTORY.stop - _HISTORY.start) // NUM_CARDS
_LARGEST_PRICE = 4.0

# Each is one more input of a card: that fact, times the price of that outcome for that seat.
_PRICED_FACTS = (
    ("points_given", "hearts", "winner"),
    ("points_given", "queen", "winner"),
    ("ducks", "hearts", "winner"),
    ("points_at_stake", "hearts", "self"),
    ("wins_for_certain", "hearts", "self"),
    ("is_spade", "queen", "self"),
    ("height", "moon", "self"),
    ("is_queen", "queen", "receiver"),
    ("height", "hearts", "receiver"),
    ("feeds_moon", "moon", "threat"),
    ("stops_moon", "moon", "threat"),
)
_PRICED_COLUMNS = [
    (CARD_FACTS.fields or {})[fact][1] // np.float32().itemsize for fact, _, _ in _PRICED_FACTS
]


class _Extras(NamedTuple):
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
            [(getattr(prices, what) * places[who]).sum(0) for _, what, who in _PRICED_FACTS]
        ).clamp(-_LARGEST_PRICE, _LARGEST_PRICE)
        match = torch.cat([*prices, picked, part("rules")]).clamp(-_LARGEST_PRICE, _LARGEST_PRICE)
        history = observation[:, _HISTORY].reshape(-1, _PLANES * NUM_RANKS, NUM_SUITS)
        return cls(history.transpose(1, 2), match.T, picked.T)


class MatchNetwork(PolicyNetwork):
    extra_inputs = tuple(part.shape[-1] for part in _Extras.of(torch.ones(1, OBSERVATION_SIZE)))

    def adopted(self, weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """A v1 network's weights get zeros for the new inputs, so that it plays on as it did."""
        own = self.state_dict()
        return {
            name: pad(tensor, (0, own[name].shape[-1] - tensor.shape[-1]))
            for name, tensor in weights.items()
        }

    @staticmethod
    def vectors_of(sights: Sights) -> Facts:
        facts = PolicyNetwork.vectors_of(sights)
        extras = _Extras.of(torch.from_numpy(observations_of(sights)))
        suits, match, card_prices = (part.numpy() for part in extras)
        priced = facts.cards[:, _PRICED_COLUMNS] * card_prices[facts.card_slots // HAND_SIZE]
        return facts._replace(
            suits=np.concatenate([facts.suits, suits], 2),
            match=np.concatenate([facts.match, match], 1),
            cards=np.concatenate([facts.cards, priced], 1),
        )

    def encoding_of(self, known: Known) -> Encoding:
        facts, extras = Encoding(known), _Extras.of(observation_of(known))
        priced = facts.cards[:, :, _PRICED_COLUMNS] * extras.card_prices.unsqueeze(1)
        facts.suits = torch.cat([facts.suits, extras.suits], 2)
        facts.match = torch.cat([facts.match, extras.match], 1)
        facts.cards = torch.cat([facts.cards, priced], 2)
        return facts
