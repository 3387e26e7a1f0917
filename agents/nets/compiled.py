"""The layers of `PolicyNet` in numba, which is how it plays. They need no torch.

They repeat model.py's because rollouts live on the speed. `PolicyNet.compiled` gives them out only
where the two are seen to agree, so an edit to model.py alone is safe, and costs speed.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numba.np.numpy_support import carray

from kafa.agents.logits import MASKED_LOGIT, SIGNATURE, Logits, Network, logits_of
from kafa.agents.nets.compiled_beliefs import (
    BELIEF_LAYERS,
    belief_layers,
    belief_shapes,
    policy_beliefs,
)
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.features.batch import (
    LAYOUTS,
    V2_LAYOUTS,
    Features,
    add_v2_features,
    features_of,
    keep_masks,
)
from kafa.agents.nets.features.beliefs import NUM_OUTPUTS
from kafa.agents.nets.features.layout import SUIT_KINDS, Layout, kind_of
from kafa.agents.nets.linear import (
    LINEAR,
    RELU,
    Floats,
    Linear,
    Shapes,
    Tensors,
    Weights,
    add_rows,
    aligned,
    is_last_layer,
    linear,
    linear_at,
    new_rows,
    num_inputs,
    pack_layers,
    shapes_of_linear,
)
from kafa.agents.nets.simd import add, copy, dot
from kafa.envs.cards import CLUBS, DIAMONDS, HAND_SIZE, HEARTS, NUM_SUITS, SPADES
from kafa.envs.engine.jit import address_of, large_kernel, lean_kernel
from kafa.envs.engine.table import TABLE, Indices, InfoStates

_TILE = 64  # Positions at a time: enough to use a block of weights well, and all stay cached.
_BELIEF_NET = "reader."  # Its name in stored files.

# The layers' numbers. Those of `v2` come after its belief network's.
(
    _SUIT_TOWER,
    _TRUNK_INPUT,
    _TRUNK_TO_MINORS,
    _TRUNK_TO_HEARTS,
    _TRUNK_TO_SPADES,
    _SUIT_TO_CARDS,
    _CARD_INPUT,
    _CARD_HIDDEN,
    _CARD_LOGIT,  # From the match's features to the weights of the last layer.
) = range(9)

EmbeddingArrays: TypeAlias = tuple[Floats, Floats]
"""The suits (4B, width) and the trunk (B, width). Zeros may follow a row."""


def layouts_of(config: NetworkConfig) -> Mapping[str, Layout]:
    """The features that a network, and its critic, read."""
    return V2_LAYOUTS if config.architecture == "v2" else LAYOUTS


def shapes_of(config: NetworkConfig) -> Shapes:
    """Of the tensors that these layers take. Kernels check no index, so their callers do."""
    inputs = {group: sum(layout.values()) for group, layout in layouts_of(config).items()}
    suit, trunk, card = config.suit_width, config.trunk_width, config.card_width
    shapes = (
        shapes_of_linear("suit_tower", inputs["suits"], suit)
        | shapes_of_linear("trunk_input", SUIT_KINDS * suit + inputs["table"], trunk)
        | shapes_of_linear("match_input", inputs["match"], trunk, bias=False)
        | shapes_of_linear("trunk_to_cards", trunk, SUIT_KINDS * card)
        | shapes_of_linear("suit_to_cards", suit, card, bias=False)
        | shapes_of_linear("card_input", inputs["cards"], card, bias=False)
        | shapes_of_linear("card_hidden", card, card)
        | shapes_of_linear("card_logit", card, 1, bias=False)
    )
    for block in range(config.trunk_blocks):
        shapes |= shapes_of_linear(f"trunk_blocks.{block}", trunk, trunk)
    if config.architecture == "v2":
        shapes |= shapes_of_linear("match_to_logit", inputs["match"], card, bias=False)
        shapes |= {_BELIEF_NET + name: shape for name, shape in belief_shapes(NUM_OUTPUTS).items()}
    return shapes


class CompiledPolicy:
    """From info states to logits. It holds a copy of tensors that have the `shapes_of(config)`."""

    def __init__(self, config: NetworkConfig, tensors: Tensors) -> None:
        self.is_v2 = config.architecture == "v2"
        self._config, layers = config, _policy_layers(config, tensors)
        if self.is_v2:
            layers = belief_layers(tensors, _BELIEF_NET) + layers
        self.weights = pack_layers(layers)

    @cached_property
    def network(self) -> Network:
        return Network(address_of(NETWORKS[self._config.architecture], SIGNATURE), self.weights)

    def __call__(self, info_states: InfoStates) -> Logits:
        return logits_of(self.network, InfoStates(np.ascontiguousarray(info_states)))

    def with_embeddings(self, features: Features) -> tuple[Logits, EmbeddingArrays]:
        """For a critic, from what `features_of` gave: the suits are (B, 4, width)."""
        size, config = len(features.table), self._config
        logits = np.full((size, HAND_SIZE), MASKED_LOGIT, np.float32)
        suits, trunk = write_logits(self.weights, BELIEF_LAYERS * self.is_v2, features, logits)
        suits = suits.reshape(size, NUM_SUITS, suits.shape[1])
        return logits, (suits[..., : config.suit_width], trunk[:, : config.trunk_width])

    def __deepcopy__(self, _memo: dict[int, Any]) -> Self:
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        state.pop("network", None)  # Its address was another process's.
        vars(self).update(state, weights=aligned(state["weights"]))


def _policy_layers(config: NetworkConfig, tensors: Tensors) -> list[Linear]:
    masks = keep_masks(layouts_of(config), config.drop)

    def layer(name: str, group: str = "") -> Linear:
        """A feature of `group` that is dropped gets weights of zero."""
        weight = tensors[f"{name}.weight"].copy()
        if group in masks:
            weight[:, -len(masks[group]) :] *= masks[group]
        return weight, tensors.get(f"{name}.bias")

    trunk, bias = layer("trunk_input", "table")
    logit = tensors["card_logit.weight"][0]
    has_match = "match_to_logit.weight" in tensors
    to_logit = layer("match_to_logit", "match")[0] if has_match else np.zeros((len(logit), 0), "f")
    by_kind = (
        np.split(tensors[f"trunk_to_cards.{part}"], SUIT_KINDS) for part in ("weight", "bias")
    )
    return [
        layer("suit_tower", "suits"),
        (np.hstack([trunk, layer("match_input", "match")[0]]), bias),
        *zip(*by_kind, strict=True),
        layer("suit_to_cards"),
        layer("card_input", "cards"),
        layer("card_hidden"),
        (to_logit, logit),
        *(layer(f"trunk_blocks.{block}") for block in range(config.trunk_blocks)),
    ]


# The two functions that a `Network` can be. They go tile by tile, so that nothing leaves the cache.


def _v1(weights_at: Any, size: int, info_states_at: Any, rows: int, logits_at: Any) -> bool:
    weights = carray(weights_at, size, np.float32)
    info_states: Any = carray(info_states_at, rows, TABLE)
    logits = carray(logits_at, (rows, HAND_SIZE), np.float32)
    for first in range(0, rows, _TILE):
        features = features_of(info_states[first : first + _TILE], False)
        write_logits(weights, 0, features, logits[first:])
    return True


def _v2(weights_at: Any, size: int, info_states_at: Any, rows: int, logits_at: Any) -> bool:
    weights = carray(weights_at, size, np.float32)
    info_states: Any = carray(info_states_at, rows, TABLE)
    logits = carray(logits_at, (rows, HAND_SIZE), np.float32)
    for first in range(0, rows, _TILE):
        tile = info_states[first : first + _TILE]
        beliefs = policy_beliefs(weights, tile)
        features = features_of(tile, True)
        add_v2_features(tile, beliefs, features)
        write_logits(weights, BELIEF_LAYERS, features, logits[first:])
    return True


NETWORKS = {"v1": _v1, "v2": _v2}


@large_kernel
def write_logits(weights: Weights, at: int, features: Features, logits: Logits) -> EmbeddingArrays:
    """Those of the legal cards. `at` is the number of the policy's first layer."""
    table, match, suits, cards, card_suits, card_slots = features
    suits_in_rows = suits.reshape(len(suits) * NUM_SUITS, suits.shape[2])
    towers = linear(weights, at + _SUIT_TOWER, suits_in_rows, RELU)
    pooled = new_rows(len(table), num_inputs(weights, at + _TRUNK_INPUT))
    _pool(towers, num_inputs(weights, at + _SUIT_TO_CARDS), table, match, pooled)
    trunk = linear(weights, at + _TRUNK_INPUT, pooled, RELU)
    block = at + _CARD_LOGIT
    while not is_last_layer(weights, block):
        block += 1
        add_rows(trunk, linear(weights, block, trunk, RELU))

    # Only a suit with a legal card needs its context.
    in_play = _suits_in(card_suits)
    contexts = linear_at(weights, at + _SUIT_TO_CARDS, towers, in_play, LINEAR)
    for kind in range(SUIT_KINDS):
        rows = _rows_with(in_play, kind)
        told = linear_at(weights, at + _TRUNK_TO_MINORS + kind, trunk, rows, LINEAR)
        _add_to_kind(contexts, in_play, kind, told)

    units = linear(weights, at + _CARD_INPUT, cards, LINEAR)
    _add_contexts(units, card_suits, contexts)
    units = linear(weights, at + _CARD_HIDDEN, units, RELU)
    _weigh(units, linear(weights, at + _CARD_LOGIT, match, LINEAR), card_slots, logits)
    return towers, trunk


@lean_kernel
def _pool(suits: Floats, width: int, table: Floats, match: Floats, pooled: Floats) -> None:
    """The trunk's inputs: clubs plus diamonds, hearts, spades, the table and the match."""
    for row in range(len(pooled)):
        own, out = suits[row * NUM_SUITS :], pooled[row]
        add(out, own[CLUBS], own[DIAMONDS], width, LINEAR)
        copy(out[width:], own[HEARTS], width)
        copy(out[2 * width :], own[SPADES], width)
        copy(out[3 * width :], table[row], table.shape[1])
        copy(out[3 * width + table.shape[1] :], match[row], match.shape[1])


@large_kernel
def _suits_in(card_suits: Indices) -> Indices:
    """Each of them once, in order of position."""
    suits, found, position, seen = np.empty(len(card_suits), np.int64), 0, -1, 0
    for card in range(len(card_suits)):
        suits[found] = place = card_suits[card]
        seen *= place // NUM_SUITS == position
        found += ~seen >> place % NUM_SUITS & 1
        position, seen = place // NUM_SUITS, seen | 1 << place % NUM_SUITS
    return suits[:found]


@large_kernel
def _rows_with(suits: Indices, kind: int) -> Indices:
    """The positions that have a suit of that kind among `suits`."""
    rows, found, last = np.empty(len(suits) + 1, np.int64), 0, -1
    for place in range(len(suits)):
        rows[found] = row = suits[place] // NUM_SUITS
        is_new = (kind_of(suits[place] % NUM_SUITS) == kind) & (row != last)
        found, last = found + is_new, row if is_new else last
    return rows[:found]


@lean_kernel
def _add_to_kind(contexts: Floats, suits: Indices, kind: int, by_position: Floats) -> None:
    for place in suits:
        if kind_of(place % NUM_SUITS) == kind:
            own = contexts[place]
            add(own, own, by_position[place // NUM_SUITS], len(own), LINEAR)


@lean_kernel
def _add_contexts(cards: Floats, card_suits: Indices, contexts: Floats) -> None:
    for card in range(len(cards)):
        add(cards[card], cards[card], contexts[card_suits[card]], cards.shape[1], RELU)


@lean_kernel
def _weigh(cards: Floats, by_position: Floats, card_slots: Indices, logits: Logits) -> None:
    for card in range(len(cards)):
        row, slot = divmod(card_slots[card], HAND_SIZE)
        logits[row, slot] = dot(cards[card], by_position[row], cards.shape[1])
