"""What an exported graph takes, gives and says about itself."""

import hashlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.envs.cards import HAND_SIZE, NO_CARD, NUM_CARDS, NUM_SEATS, PASS_SIZE
from kafa.envs.engine.cardsets import list_cards
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import Sights, received_cards

FORMAT = "kafa-onnx"
FORMAT_VERSION = 1

INPUT_SHAPES: dict[str, tuple[int, ...]] = {
    "hand": (HAND_SIZE,),
    "legal": (HAND_SIZE,),
    "passed": (PASS_SIZE,),
    "received": (PASS_SIZE,),
    "plays": (NUM_CARDS,),
    "players": (NUM_CARDS,),
    "seat": (),
    "pass_direction": (),
    "totals": (NUM_SEATS,),
}
"""Each input is int32, with the batch axis before this shape."""
OUTPUT_SHAPES: dict[str, tuple[int, ...]] = {"card": (), "probabilities": (NUM_CARDS,)}

SMALLEST_PROBABILITY = 1e-30
"""Sampling counts a smaller one as this, since runtimes round tiny numbers differently."""

Numbers: TypeAlias = NDArray[np.int32]


def inputs_of(sights: Sights) -> dict[str, Numbers]:
    """The graph's inputs, by name."""
    inputs = {
        name: np.full((len(sights), *shape), NO_CARD, np.int32)
        for name, shape in INPUT_SHAPES.items()
    }
    _write_inputs(sights, *inputs.values())
    return inputs


@kernel
def _write_inputs(
    sights: Sights,
    hand: Numbers,
    legal: Numbers,
    passed: Numbers,
    received: Numbers,
    plays: Numbers,
    players: Numbers,
    seat: Numbers,
    pass_direction: Numbers,
    totals: Numbers,
) -> None:
    for row in range(len(sights)):
        sight = sights[row]
        list_cards(sight.hands[sight.turn], hand[row])
        list_cards(sight.legal, legal[row])
        list_cards(sight.passed[sight.turn], passed[row])
        list_cards(received_cards(sight, sight.turn), received[row])
        for number in range(sight.num_played):
            plays[row, number], players[row, number] = sight.plays[number], sight.players[number]
        seat[row], pass_direction[row] = sight.turn, sight.direction
        for other in range(NUM_SEATS):
            totals[row, other] = sight.totals[other]


def checksum_of(model: Any) -> str:
    """A digest of an ONNX model's graph and weights, which the format itself does not keep."""
    return hashlib.sha256(model.graph.SerializeToString(deterministic=True)).hexdigest()
