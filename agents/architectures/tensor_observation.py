"""The env's observation in tensor operations, for export. A test holds it equal, bit for bit."""

import torch
from torch import Tensor

from kafa.agents.architectures.tensor_sets import SUIT_OF, count, one_hot, some, steps
from kafa.agents.architectures.tensor_view import Known
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, NUM_SUITS
from kafa.envs.encoding.observation import LAYOUT


def observation_of(known: Known) -> Tensor:
    """(B, 532), for the seat to act."""
    constants, history = known.constants, known.history
    parts = {
        "hand": known.hand,
        "passed": known.passed,
        "received": known.received,
        "played": known.played.flatten(1),
        "play_order": history.cards_of(history.is_made * (steps(NUM_CARDS) + 1)) / NUM_CARDS,
        "trick": known.trick,
        "voids": known.voids[:, :, :NUM_SUITS].flatten(1),
        "points": (known.taken * constants.whole_points).sum(2) / constants.hand_points,
        "took_penalty": known.took_penalty,
        "took_trick": some(known.tricks_won),
        "totals": known.totals / constants.rules.match_points,
        "led_suit": some(known.led_suit @ SUIT_OF),
        "winning_seat": known.winning_place,
        "trick_size": one_hot(known.trick_size, NUM_SEATS).flatten(1),
        "pass_direction": known.direction,
        "passing": known.is_passing,
        "to_act": some(count(known.legal)),
        "hearts_broken": some(count(known.played.sum(1) * constants.breakers)),
        "rules": known.is_passing * 0 + constants.observed_rules,
    }
    return torch.cat([parts[name] for name in LAYOUT], 1)
