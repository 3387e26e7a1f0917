"""The supervised loss of a `v2` policy's belief network. Rewards never reach that network."""

import numpy as np
import torch
from torch import Tensor

from kafa.agents.nets.belief_net import BeliefNetwork
from kafa.agents.nets.features.beliefs import LENGTHS, WITH_QUEEN
from kafa.agents.nets.features.beliefs_torch import chances_of
from kafa.agents.nets.features.layout import NUM_RIVALS
from kafa.agents.nets.features.rivals import belief_inputs_of
from kafa.agents.search.hidden_model import HiddenModel
from kafa.envs.cards import NUM_RANKS, NUM_SUITS
from kafa.envs.engine.bitboards import QUEEN, count, highest, lowest, rank_of, suit_cards
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.table import Indices, Tables, info_states_of, seat_after
from kafa.envs.rules import Rules


def init_belief_net(belief_net: BeliefNetwork, rules: Rules) -> None:
    """Start from the search's hidden-card model, which is the same network but for its last layer.

    One that has been trained already, and so has output biases, is left as it is.
    """
    if not belief_net.output.bias.any():
        trained = HiddenModel.shipped(rules).network
        body = {
            name: torch.tensor(array) for name, array in trained.items() if "output" not in name
        }
        belief_net.load_state_dict(body, strict=False)


def belief_loss(belief_net: BeliefNetwork, tables: Tables, rows: Indices) -> Tensor:
    """The cross-entropy of a holding's shape, lowest card and highest card, summed, in nats.

    It is a mean over the twelve holdings at each of `tables[rows]`, which are past the pass.
    """
    inputs = belief_inputs_of(info_states_of(tables, rows))
    logits = belief_net(inputs)
    may_hold = torch.from_numpy(inputs.holdings[:, :NUM_RANKS]).to(logits)  # Its first feature.
    possible = may_hold.unflatten(0, logits.shape[:3]).transpose(2, 3).flatten(2)
    targets = torch.from_numpy(targets_of(tables, rows)).to(logits.device)
    shape, low, high = (
        chances.gather(3, target).clamp(min=1e-30).log()
        for chances, target in zip(chances_of(logits, possible), targets.split(1, 3), strict=True)
    )
    has_any = targets[..., :1] % WITH_QUEEN != 0
    return -(shape + (low + high) * has_any).mean()


@kernel
def targets_of(tables: Tables, rows: Indices) -> Indices:
    """(B, 3, 4, 3), by rival and suit: the shape, and the ranks of the lowest and highest card."""
    targets = np.zeros((len(rows), NUM_RIVALS, NUM_SUITS, 3), np.int64)
    for place, row in enumerate(rows):
        for rival in range(NUM_RIVALS):
            hand = tables[row].hands[seat_after(tables[row].turn, rival + 1)]
            for suit in range(NUM_SUITS):
                held, out = hand & suit_cards(suit), targets[place, rival, suit]
                out[0] = min(count(held), LENGTHS - 1) + WITH_QUEEN * (hand & QUEEN != 0)
                if held:
                    out[1], out[2] = rank_of(lowest(held)), rank_of(highest(held))
    return targets
