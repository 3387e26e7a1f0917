"""Teaches a v2 policy's reader to foretell the hidden hands. Rewards never reach it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kafa.agents.nets.belief_net import BeliefNetwork, belief_inputs_of
from kafa.agents.nets.beliefs import LENGTHS, WITH_QUEEN, chances_of
from kafa.agents.nets.layout import NUM_RIVALS
from kafa.agents.search.hidden_model import HiddenModel
from kafa.envs.cards import NUM_SUITS
from kafa.envs.engine.bitboards import QUEEN, count, highest, lowest, rank_of, suit_cards
from kafa.envs.engine.jit import inline_kernel, kernel
from kafa.envs.engine.table import Indices, Table, Tables, info_states_of, seat_after
from kafa.envs.rules import Rules

TRUTHS_SHAPE = NUM_RIVALS, NUM_SUITS, 3


def start_reader(reader: BeliefNetwork, rules: Rules) -> None:
    """From the search's hidden-card model, which is the same network but for its last layer."""
    learnt = HiddenModel.shipped(rules).network.state_dict()
    reader.load_state_dict({n: t for n, t in learnt.items() if "output" not in n}, strict=False)


def guess_error(reader: BeliefNetwork, tables: Tables, rows: Indices) -> Tensor:
    """Its mean surprise at a holding's shape and ends, in nats. `rows` are past the pass."""
    inputs = belief_inputs_of(info_states_of(tables, rows))
    odds = reader(inputs)
    may_hold = torch.from_numpy(inputs.holdings["may_hold"]).to(odds)
    return surprise(odds, may_hold, torch.from_numpy(_truths_of(tables, rows)).to(odds.device))


def surprise(odds: Tensor, may_hold: Tensor, truths: Tensor) -> Tensor:
    """`guess_error`, from the reader's outputs, its `may_hold` inputs and the truths."""
    possible = may_hold.transpose(2, 3).flatten(2)
    shape, low, high = (
        chances.gather(3, truth).clamp(min=1e-30).log()
        for chances, truth in zip(chances_of(odds, possible), truths.split(1, 3), strict=True)
    )
    has_any = truths[..., :1] % WITH_QUEEN != 0
    return -(shape + (low + high) * has_any).mean()


@kernel
def _truths_of(tables: Tables, rows: Indices) -> NDArray[np.int64]:
    truths = np.zeros((len(rows), *TRUTHS_SHAPE), np.int64)
    for place, row in enumerate(rows):
        write_truths(tables[row], truths[place])
    return truths


@inline_kernel
def write_truths(table: Table, truths: NDArray[np.int64]) -> None:
    """Into zeros: each holding's shape, and the ranks of its lowest and highest card."""
    for rival in range(NUM_RIVALS):
        hand = table.hands[seat_after(table.turn, rival + 1)]
        for suit in range(NUM_SUITS):
            held, out = hand & suit_cards(suit), truths[rival, suit]
            out[0] = min(count(held), LENGTHS - 1) + WITH_QUEEN * (hand & QUEEN != 0)
            if held:
                out[1], out[2] = rank_of(lowest(held)), rank_of(highest(held))
