"""The layers of `PolicyNet` in numba, which is how it plays on a CPU.

They repeat model.py's because rollouts live on the speed. Change both, or subclass `PolicyNet`,
which then runs in torch like any user's module.
"""

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from torch import nn

from kafa.agents.logits import MASKED_LOGIT, Logits
from kafa.agents.nets.layers import (
    LINEAR,
    RELU,
    Floats,
    Layer,
    add_rows,
    arrays_of,
    layer_of,
    new_rows,
    num_inputs,
    padded_rows,
    sparse_linear,
    stack_of,
)
from kafa.envs.cards import DIAMONDS, HAND_SIZE, NUM_SUITS
from kafa.envs.engine.jit import kernel, lean_kernel
from kafa.envs.engine.table import Indices

if TYPE_CHECKING:  # A real import would have these kernels compiled anew when a feature is added.
    from kafa.agents.nets.features.encoder import Features

_TILE = 64  # Positions at a time: enough to use a block of weights well, and all stay cached.

EmbeddingArrays: TypeAlias = tuple[Floats, Floats]
"""Zeros, to which the network adds its suits (4B, width) and its trunk (B, width)."""
_UNWANTED = np.zeros((0, 0), np.float32), np.zeros((0, 0), np.float32)


class _Layers(NamedTuple):
    suit_tower: Layer
    trunk_input: Layer
    trunk_blocks: Layer  # A stack, which may be empty.
    trunk_to_cards: Layer
    suit_to_cards: Layer
    card_input: Layer
    card_hidden: Layer
    card_logit: Layer  # From the match's features to the weights of the last layer.


class CompiledPolicy:
    """It holds a copy of a `PolicyNet`'s weights."""

    def __init__(self, network: nn.Module) -> None:
        weights = arrays_of(network)
        blocks = sum(name.startswith("trunk_blocks.") and "bias" in name for name in weights)

        def layer(name: str) -> Layer:
            return layer_of(weights[f"{name}.weight"], weights.get(f"{name}.bias"))

        trunk, bias = weights["trunk_input.weight"], weights["trunk_input.bias"]
        match, logit = weights["match_input.weight"], weights["card_logit.weight"][0]
        to_logit = weights.get("match_to_logit.weight", np.zeros((len(logit), 0), np.float32))
        self._layers = _Layers(
            layer("suit_tower"),
            layer_of(np.hstack([trunk, match]), bias),
            stack_of([layer(f"trunk_blocks.{block}") for block in range(blocks)]),
            layer("trunk_to_cards"),
            layer("suit_to_cards"),
            layer("card_input"),
            layer("card_hidden"),
            layer_of(to_logit, logit),
        )

    def __call__(self, features: "Features", embeddings: EmbeddingArrays = _UNWANTED) -> Logits:
        """It also fills in `embeddings`, if given them."""
        table, match, suits, cards, card_suits, card_slots = map(np.ascontiguousarray, features)
        suits = suits.reshape(-1, suits.shape[-1])
        logits = np.full(len(table) * HAND_SIZE, MASKED_LOGIT, np.float32)
        logits[card_slots] = _scores(
            self._layers, table, match, suits, cards, card_suits, embeddings
        )
        return logits.reshape(-1, HAND_SIZE)


@kernel
def _scores(
    layers: _Layers,
    table: Floats,
    match: Floats,
    suits: Floats,
    cards: Floats,
    card_suits: Indices,
    embeddings: EmbeddingArrays,
) -> Floats:
    """One logit a card. It goes tile by tile, so that no layer's outputs leave the cache."""
    suit_width, card_width = num_inputs(layers.suit_to_cards), num_inputs(layers.card_hidden)
    scores, start = np.empty(len(cards), np.float32), 0
    for first in range(0, len(table), _TILE):
        last, stop = first + _TILE, start
        while stop < len(cards) and card_suits[stop] < last * NUM_SUITS:
            stop += 1
        suit_features = padded_rows(suits[first * NUM_SUITS : last * NUM_SUITS])
        towers = sparse_linear(layers.suit_tower, suit_features, RELU)
        parts = new_rows(len(towers) // NUM_SUITS, 3 * suit_width + table.shape[1] + match.shape[1])
        _gather(towers, suit_width, table[first:], match[first:], parts)
        trunk = sparse_linear(layers.trunk_input, parts, RELU)
        for block in range(len(layers.trunk_blocks)):
            add_rows(trunk, sparse_linear(layers.trunk_blocks[block], trunk, RELU))
        add_rows(embeddings[0][first * NUM_SUITS : last * NUM_SUITS], towers)
        add_rows(embeddings[1][first:last], trunk)

        by_suit = sparse_linear(layers.suit_to_cards, towers, LINEAR)
        by_kind = sparse_linear(layers.trunk_to_cards, trunk, LINEAR)
        hidden = sparse_linear(layers.card_input, padded_rows(cards[start:stop]), LINEAR)
        _add_contexts(hidden, card_width, card_suits[start:stop], first, by_suit, by_kind)
        hidden = sparse_linear(layers.card_hidden, hidden, RELU)
        weights = sparse_linear(layers.card_logit, padded_rows(match[first:last]), LINEAR)
        _weigh(hidden, weights, card_suits[start:stop], first, scores[start:stop])
        start = stop
    return scores


@lean_kernel
def _gather(suits: Floats, width: int, table: Floats, match: Floats, parts: Floats) -> None:
    """The trunk's inputs: clubs plus diamonds, hearts, spades, the table and the match."""
    for row in range(len(parts)):
        own, out = suits[row * NUM_SUITS :], parts[row]
        for unit in range(width):
            out[unit] = own[0, unit] + own[1, unit]
        out = out[width:]
        for part in (own[2, :width], own[3, :width], table[row], match[row]):
            for unit in range(len(part)):
                out[unit] = part[unit]
            out = out[len(part) :]


@lean_kernel
def _add_contexts(
    cards: Floats, width: int, card_suits: Indices, first: int, by_suit: Floats, by_kind: Floats
) -> None:
    """Add to each card what its suit and the trunk tell it, and apply the ReLU."""
    for row in range(len(cards)):
        place = card_suits[row] - first * NUM_SUITS
        position, suit = place // NUM_SUITS, place % NUM_SUITS
        card, own = cards[row], by_suit[place]
        shared = by_kind[position, max(suit - DIAMONDS, 0) * width :]
        for unit in range(width):
            card[unit] = max(card[unit] + (own[unit] + shared[unit]), np.float32(0))


@lean_kernel
def _weigh(
    hidden: Floats, by_position: Floats, card_suits: Indices, skip: int, scores: Floats
) -> None:
    """A dot product for each card, in four sums that do not wait for each other."""
    for row in range(len(scores)):
        weights = by_position[card_suits[row] // NUM_SUITS - skip]
        first = second = third = fourth = np.float32(0)
        for quad in range(len(weights) // 4):
            first += hidden[row, 4 * quad] * weights[4 * quad]
            second += hidden[row, 4 * quad + 1] * weights[4 * quad + 1]
            third += hidden[row, 4 * quad + 2] * weights[4 * quad + 2]
            fourth += hidden[row, 4 * quad + 3] * weights[4 * quad + 3]
        scores[row] = first + second + third + fourth
