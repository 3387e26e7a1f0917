"""The belief network, which predicts the hidden hands from what each rival has done.

It gives some logits for each holding, which is one rival's cards of one suit. A `v2` policy has
one (features/beliefs.py), and the search's hidden-card model is another with other outputs.
"""

import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents.nets.compiled_beliefs import WIDTH, belief_layers, belief_logits, belief_shapes
from kafa.agents.nets.features.layout import NUM_RIVALS, SUIT_KINDS, width_of
from kafa.agents.nets.features.rivals import (
    HOLDING_INPUTS,
    RIVAL_INPUTS,
    SUIT_INPUTS,
    BeliefInputs,
    belief_inputs_of,
)
from kafa.agents.nets.layers import (
    agree,
    arrays_of,
    dense,
    for_each_suit,
    in_trial,
    trial_positions,
)
from kafa.agents.nets.linear import Weights, pack_layers
from kafa.envs.cards import NUM_SUITS


class BeliefNetwork(nn.Module):
    """One tower for every holding, which hears from its rival's other suits and from its suit."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.holding_input = dense(width_of(HOLDING_INPUTS), WIDTH, 1)
        self.suit_input = dense(width_of(SUIT_INPUTS), WIDTH, 0.5, bias=False)
        self.rival_input = dense(width_of(RIVAL_INPUTS), WIDTH, 0.5, bias=False)
        self.rival_summary = dense(SUIT_KINDS * WIDTH, WIDTH, 1)
        self.table_summary = dense(WIDTH, WIDTH, 0.3, bias=False)
        self.rival_to_holdings = dense(WIDTH, SUIT_KINDS * WIDTH, 0.5, bias=False)
        self.suit_to_holdings = dense(WIDTH, WIDTH, 0.3, bias=False)
        self.first_block = dense(WIDTH, WIDTH, 1)
        self.second_block = dense(WIDTH, WIDTH, 0.5)
        self.output = dense(WIDTH, outputs, 0.01)

    def forward(self, inputs: BeliefInputs) -> Tensor:
        """(B, 3, 4, outputs), by rival and suit."""
        holdings, suits, rivals = map(torch.from_numpy, inputs[:3])
        return self.predict(
            holdings.unflatten(0, (-1, NUM_RIVALS, NUM_SUITS)),
            suits.unflatten(0, (-1, NUM_SUITS)),
            rivals.unflatten(0, (-1, NUM_RIVALS)),
        )

    def compiled(self) -> Weights | None:
        """Its weights for the layers in numba, if those are seen to compute what these do."""
        inputs = belief_inputs_of(trial_positions(8))
        with in_trial(self):
            wanted = self(inputs).flatten(0, 2)
        if (tensors := arrays_of(self, belief_shapes(wanted.shape[1]))) is None:
            return None
        weights = pack_layers(belief_layers(tensors))
        found = belief_logits(weights, inputs, np.arange(len(wanted)))
        return weights if agree(found[:, : wanted.shape[1]], wanted) else None

    def predict(self, holdings: Tensor, suits: Tensor, rivals: Tensor) -> Tensor:
        holdings, suits, rivals = (
            part.to(self.output.weight) for part in (holdings, suits, rivals)
        )
        holdings = self.holding_input(holdings) + self.suit_input(suits)[:, None]
        holdings = holdings.add_(self.rival_input(rivals)[:, :, None]).relu_()

        clubs, diamonds, hearts, spades = holdings.unbind(2)
        summaries = self.rival_summary(torch.cat([clubs + diamonds, hearts, spades], 2)).relu()
        summaries = summaries + self.table_summary(summaries.sum(1, keepdim=True))
        context = for_each_suit(self.rival_to_holdings(summaries).flatten(0, 1))
        context = context.view(-1, NUM_RIVALS, NUM_SUITS, WIDTH)
        context = context + self.suit_to_holdings(holdings.sum(1, keepdim=True))

        holdings = holdings + context.add_(self.first_block(holdings)).relu_()
        holdings = holdings + self.second_block(holdings).relu()
        logits: Tensor = self.output(holdings)
        return logits
