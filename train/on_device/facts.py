"""What the policy, its reader and the critic are told, worked out where the tables lie."""

from typing import Any

import torch
from torch import Tensor

from kafa.agents.architectures.input_records import NUM_RIVALS
from kafa.agents.architectures.reader import inputs as reader_inputs
from kafa.agents.architectures.reader.network import Reader
from kafa.agents.architectures.v1 import input_kernels
from kafa.agents.architectures.v1.input_layout import (
    CARD_FACTS,
    MATCH_FACTS,
    SUIT_FACTS,
    TABLE_FACTS,
)
from kafa.agents.architectures.v1.network import Inputs
from kafa.agents.architectures.v2.beliefs.kernels import write_beliefs
from kafa.agents.architectures.v2.beliefs.layout import CARD_BELIEFS, HOLDING_BELIEFS
from kafa.agents.architectures.v2.prices import kernels as prices
from kafa.agents.architectures.v2.prices.layout import MATCH_INPUTS, PICKED, PRICED_FACTS
from kafa.envs.cards import NUM_SEATS, NUM_SUITS
from kafa.envs.engine.cardsets import count
from kafa.envs.engine.table import PASSING, TABLE, Indices, Sights, Tables, conceal
from kafa.train.on_device.launching import Records, RowKernel, zeroed
from kafa.train.ppo.guessing import TRUTHS_SHAPE, write_truths
from kafa.train.ppo.hidden_facts import HIDDEN_FACTS, write_hidden_facts


class Seen:
    """What the seats to act see at some tables. The policy's inputs come from this alone."""

    def __init__(self, tables: Tensor) -> None:
        self.size, self.device = len(tables), tables.device
        self.sights, self.choices = Records(tables.clone(), TABLE), tables.new_empty(self.size)
        _conceal(self.sights, self.choices)

    @torch.no_grad()
    def inputs(self, reader: Reader | None) -> Inputs:
        """As a network's `inputs_of`: v2's with a reader, and v1's without."""
        size, device = self.size, self.device
        first_cards, num_cards = self.choices.cumsum(0) - self.choices, int(self.choices.sum())
        facts = (
            zeroed(TABLE_FACTS, size, device=device),
            zeroed(MATCH_FACTS, size, device=device),
            zeroed(SUIT_FACTS, size, NUM_SUITS, device=device),
            zeroed(CARD_FACTS, num_cards, device=device),
        )
        card_suits, card_slots = first_cards.new_empty(2, num_cards)
        scratch = first_cards.new_empty(size, *input_kernels.SCRATCH_SHAPE)
        _write_facts(self.sights, first_cards, *facts, card_suits, card_slots, scratch)
        table, match, suits, cards = (part.tensor for part in facts)
        if reader is not None:
            of_suits, of_cards = self._beliefs(reader, first_cards, num_cards)
            of_match, priced = self._prices(first_cards, cards)
            match, suits = torch.cat([match, of_match], 1), torch.cat([suits, of_suits], 2)
            cards = torch.cat([cards, of_cards, priced], 1)
        return Inputs(table, match, suits, cards, card_suits, card_slots)

    def reader_inputs(self) -> tuple[Tensor, Tensor, Tensor]:
        size, device = self.size, self.device
        holdings = zeroed(reader_inputs.HOLDING_FACTS, size, NUM_RIVALS, NUM_SUITS, device=device)
        suits = zeroed(reader_inputs.SUIT_FACTS, size, NUM_SUITS, device=device)
        rivals = zeroed(reader_inputs.RIVAL_FACTS, size, NUM_RIVALS, device=device)
        clues = self.choices.new_zeros(size, NUM_RIVALS, reader_inputs.NUM_CLUES)
        _write_reader_inputs(self.sights, holdings, suits, rivals, clues)
        return holdings.tensor, suits.tensor, rivals.tensor

    def _beliefs(self, reader: Reader, first_cards: Tensor, cards: int) -> tuple[Tensor, Tensor]:
        odds = reader.read(*self.reader_inputs()).float().contiguous()
        holdings = zeroed(HOLDING_BELIEFS, self.size, NUM_SUITS, NUM_RIVALS, device=self.device)
        of_cards = zeroed(CARD_BELIEFS, cards, device=self.device)
        _write_beliefs(self.sights, first_cards, odds, holdings, of_cards)
        return holdings.tensor.flatten(2), of_cards.tensor

    def _prices(self, first_cards: Tensor, cards: Tensor) -> tuple[Tensor, Tensor]:
        match = cards.new_zeros(self.size, MATCH_INPUTS)
        priced = cards.new_empty(len(cards), len(PRICED_FACTS))
        at_zero = cards.new_empty(self.size, PICKED)
        outcomes = cards.new_ones(self.size, *prices.OUTCOMES_SHAPE, dtype=torch.float64)
        _write_prices(self.sights, first_cards, cards, match, priced, at_zero, outcomes)
        return match, priced


def hidden_facts_on(tables: Tensor) -> Tensor:
    """As `hidden_facts_of`."""
    facts = zeroed(HIDDEN_FACTS, len(tables), NUM_SUITS, device=tables.device)
    _write_hidden_facts(Records(tables, TABLE), facts, tables.new_empty(len(tables), NUM_SEATS))
    return facts.tensor


def truths_on(tables: Tensor) -> Tensor:
    """What the reader should have foretold."""
    truths = tables.new_zeros(len(tables), *TRUTHS_SHAPE)
    _write_truths(Records(tables, TABLE), truths)
    return truths


@RowKernel
def _conceal(row: int, tables: Tables, choices: Indices) -> None:
    conceal(tables[row], tables[row].turn)
    choices[row] = count(tables[row].legal)


@RowKernel
def _write_facts(
    row: int,
    sights: Sights,
    first_cards: Indices,
    table: Any,
    match: Any,
    suits: Any,
    cards: Any,
    card_suits: Indices,
    card_slots: Indices,
    scratch: Any,
) -> None:
    sight, at = sights[row], first_cards[row]
    input_kernels.write_facts(sight, table[row], match[row], suits[row], cards[at:], scratch[row])
    input_kernels.write_card_places(row, sight.legal, card_suits[at:], card_slots[at:])


@RowKernel
def _write_reader_inputs(
    row: int, sights: Sights, holdings: Any, suits: Any, rivals: Any, clues: Any
) -> None:
    if sights[row].phase != PASSING:
        reader_inputs.write_inputs(sights[row], holdings[row], suits[row], rivals[row], clues[row])


@RowKernel
def _write_beliefs(
    row: int, sights: Sights, first_cards: Indices, odds: Any, holdings: Any, cards: Any
) -> None:
    if sights[row].phase != PASSING:
        write_beliefs(sights[row], odds[row], holdings[row], cards[first_cards[row] :])


@RowKernel
def _write_prices(
    row: int,
    sights: Sights,
    first_cards: Indices,
    facts: Any,
    match: Any,
    cards: Any,
    at_zero: Any,
    ends: Any,
) -> None:
    at = first_cards[row]
    prices.write_inputs(sights[row], facts[at:], match[row], cards[at:], at_zero[row], ends[row])


@RowKernel
def _write_hidden_facts(row: int, tables: Tables, facts: Any, scratch: Indices) -> None:
    write_hidden_facts(tables[row], facts[row], scratch[row])


@RowKernel
def _write_truths(row: int, tables: Tables, truths: Any) -> None:
    write_truths(tables[row], truths[row])
