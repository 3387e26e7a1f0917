"""The network as it plays on a CPU. A test holds it to `PolicyNetwork.forward`, and to v2's."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from kafa.agents.architectures.sight_arrays import MASKED_LOGIT, Logits
from kafa.agents.architectures.sparse_layers import (
    LINEAR,
    RELU,
    Floats,
    Layer,
    add_rows,
    inputs_of,
    layer_of,
    new_rows,
    padded_rows,
    stack_of,
    through,
)
from kafa.agents.architectures.v1.input_layout import Facts
from kafa.envs.cards import DIAMONDS, HAND_SIZE, NUM_SUITS
from kafa.envs.engine.kernels import kernel, lean_kernel
from kafa.envs.engine.table import Indices

_TILE = 64  # Positions at a time: enough to use a block of weights well, and all stay cached.

Understanding: TypeAlias = tuple[Floats, Floats]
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
    card_logit: Layer  # From the match's facts to the weights of the last layer.


class CompiledNetwork:
    """Holds a copy of a network's weights, which it takes by their names in torch."""

    def __init__(self, weights: Mapping[str, Floats], blocks: int) -> None:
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

    def __call__(self, facts: Facts, understanding: Understanding = _UNWANTED) -> Logits:
        """From facts whose records are vectors. It fills in `understanding`, if given one."""
        table, match, suits, cards, card_suits, card_slots = map(np.ascontiguousarray, facts)
        suits = suits.reshape(-1, suits.shape[-1])
        logits = np.full(len(table) * HAND_SIZE, MASKED_LOGIT, np.float32)
        logits[card_slots] = _scores(
            self._layers, table, match, suits, cards, card_suits, understanding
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
    understanding: Understanding,
) -> Floats:
    """One logit a card. It goes tile by tile, so that no layer's outputs leave the cache."""
    suit_width, card_width = inputs_of(layers.suit_to_cards), inputs_of(layers.card_hidden)
    scores, start = np.empty(len(cards), np.float32), 0
    for first in range(0, len(table), _TILE):
        last, stop = first + _TILE, start
        while stop < len(cards) and card_suits[stop] < last * NUM_SUITS:
            stop += 1
        suit_facts = padded_rows(suits[first * NUM_SUITS : last * NUM_SUITS])
        seen = through(layers.suit_tower, suit_facts, RELU)
        parts = new_rows(len(seen) // NUM_SUITS, 3 * suit_width + table.shape[1] + match.shape[1])
        _gather(seen, suit_width, table[first:], match[first:], parts)
        trunk = through(layers.trunk_input, parts, RELU)
        for block in range(len(layers.trunk_blocks)):
            add_rows(trunk, through(layers.trunk_blocks[block], trunk, RELU))
        add_rows(understanding[0][first * NUM_SUITS : last * NUM_SUITS], seen)
        add_rows(understanding[1][first:last], trunk)

        by_suit = through(layers.suit_to_cards, seen, LINEAR)
        by_kind = through(layers.trunk_to_cards, trunk, LINEAR)
        hidden = through(layers.card_input, padded_rows(cards[start:stop]), LINEAR)
        _add_contexts(hidden, card_width, card_suits[start:stop], first, by_suit, by_kind)
        hidden = through(layers.card_hidden, hidden, RELU)
        weights = through(layers.card_logit, padded_rows(match[first:last]), LINEAR)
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
        sight, suit = place // NUM_SUITS, place % NUM_SUITS
        card, own = cards[row], by_suit[place]
        shared = by_kind[sight, max(suit - DIAMONDS, 0) * width :]
        for unit in range(width):
            card[unit] = max(card[unit] + (own[unit] + shared[unit]), np.float32(0))


@lean_kernel
def _weigh(
    hidden: Floats, by_sight: Floats, card_suits: Indices, skip: int, scores: Floats
) -> None:
    """Each card's units by its sight's weights, in four sums that do not wait for each other."""
    for row in range(len(scores)):
        weights = by_sight[card_suits[row] // NUM_SUITS - skip]
        first = second = third = fourth = np.float32(0)
        for quad in range(len(weights) // 4):
            first += hidden[row, 4 * quad] * weights[4 * quad]
            second += hidden[row, 4 * quad + 1] * weights[4 * quad + 1]
            third += hidden[row, 4 * quad + 2] * weights[4 * quad + 2]
            fourth += hidden[row, 4 * quad + 3] * weights[4 * quad + 3]
        scores[row] = first + second + third + fourth
