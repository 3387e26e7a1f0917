"""The reader: one tower for every holding, told of its rival and of its suit."""

import torch
from torch import Tensor, nn

from kafa.agents.architectures.input_records import NUM_RIVALS, as_vectors, width_of
from kafa.agents.architectures.network import SUIT_KINDS, dense, for_each_suit
from kafa.agents.architectures.reader.inputs import (
    HOLDING_FACTS,
    RIVAL_FACTS,
    SUIT_FACTS,
    WIDTH,
    Inputs,
)
from kafa.envs.cards import NUM_SUITS


class Reader(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.holding_input = dense(width_of(HOLDING_FACTS), WIDTH, 1)
        self.suit_input = dense(width_of(SUIT_FACTS), WIDTH, 0.5, bias=False)
        self.rival_input = dense(width_of(RIVAL_FACTS), WIDTH, 0.5, bias=False)
        self.rival_summary = dense(SUIT_KINDS * WIDTH, WIDTH, 1)
        self.table_summary = dense(WIDTH, WIDTH, 0.3, bias=False)
        self.rival_to_holdings = dense(WIDTH, SUIT_KINDS * WIDTH, 0.5, bias=False)
        self.suit_to_holdings = dense(WIDTH, WIDTH, 0.3, bias=False)
        self.first_block = dense(WIDTH, WIDTH, 1)
        self.second_block = dense(WIDTH, WIDTH, 0.5)
        self.output = dense(WIDTH, outputs, 0.01)

    def forward(self, inputs: Inputs) -> Tensor:
        """(B, 3, 4, outputs), by rival and suit."""
        device = self.output.weight.device
        return self.read(*(torch.from_numpy(as_vectors(part)).to(device) for part in inputs[:3]))

    def read(self, facts: Tensor, suits: Tensor, rivals: Tensor) -> Tensor:
        holdings = self.holding_input(facts) + self.suit_input(suits)[:, None]
        holdings = holdings.add_(self.rival_input(rivals)[:, :, None]).relu_()

        clubs, diamonds, hearts, spades = holdings.unbind(2)
        summaries = self.rival_summary(torch.cat([clubs + diamonds, hearts, spades], 2)).relu()
        summaries = summaries + self.table_summary(summaries.sum(1, keepdim=True))
        context = for_each_suit(self.rival_to_holdings(summaries).flatten(0, 1))
        context = context.view(-1, NUM_RIVALS, NUM_SUITS, WIDTH)
        context = context + self.suit_to_holdings(holdings.sum(1, keepdim=True))

        holdings = holdings + context.add_(self.first_block(holdings)).relu_()
        holdings = holdings + self.second_block(holdings).relu()
        odds: Tensor = self.output(holdings)
        return odds
