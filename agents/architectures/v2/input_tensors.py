"""v2's new inputs by tensor operations, for export."""

from typing import NamedTuple

import torch
from torch import Tensor

from kafa.agents.architectures.v2.input_kernels import EXTRA_INPUTS
from kafa.agents.architectures.v2.input_layout import HISTORY, LARGEST_PRICE, PRICED_FACTS
from kafa.agents.architectures.v2.outcome_prices import prices_of
from kafa.envs.cards import NUM_SUITS
from kafa.envs.encoding.observation import LAYOUT


class Extras(NamedTuple):
    suits: Tensor  # (B, 4, width)
    match: Tensor  # (B, width)
    card_prices: Tensor  # (B, priced facts)

    @classmethod
    def of(cls, observation: Tensor) -> "Extras":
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
