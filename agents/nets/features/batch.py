"""All the features of a batch of info states, and which of them a network reads."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from kafa.agents.nets.features.beliefs import CARD_BELIEFS, HOLDING_BELIEFS, write_beliefs
from kafa.agents.nets.features.cards import CARD_FEATURES, write_card
from kafa.agents.nets.features.layout import (
    Floats,
    Layout,
    column_names,
    layout_of,
    summarize,
    width_of,
)
from kafa.agents.nets.features.match import CARD_DELTAS, MATCH_DELTAS, write_deltas
from kafa.agents.nets.features.suits import SCRATCH_SHAPE, SUIT_FEATURES, write_suits
from kafa.agents.nets.features.table import MATCH_FEATURES, TABLE_FEATURES, write_match, write_table
from kafa.agents.nets.linear import zero_rows
from kafa.agents.nets.simd import record_at
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import HAND_SIZE, NUM_SUITS
from kafa.envs.engine.bitboards import count, lowest, suit_of, without_lowest
from kafa.envs.engine.jit import large_kernel, lean_kernel
from kafa.envs.engine.table import Indices, InfoStates

LAYOUTS: Mapping[str, Layout] = {
    "table": layout_of(TABLE_FEATURES),
    "match": layout_of(MATCH_FEATURES),
    "suits": layout_of(SUIT_FEATURES),
    "cards": layout_of(CARD_FEATURES),
}
V2_LAYOUTS: Mapping[str, Layout] = {
    "table": LAYOUTS["table"],
    "match": {**LAYOUTS["match"], **layout_of(MATCH_DELTAS)},
    "suits": {
        **LAYOUTS["suits"],
        **{
            f"belief_{rival}_{name}": size
            for rival in ("left", "across", "right")
            for name, size in layout_of(HOLDING_BELIEFS).items()
        },
    },
    "cards": {
        **LAYOUTS["cards"],
        **{f"belief_{name}": size for name, size in layout_of(CARD_BELIEFS).items()},
        **layout_of(CARD_DELTAS),
    },
}
"""`v2` appends its own features to those of `v1`."""

_WIDTHS, _V2_WIDTHS = (
    tuple(sum(layout.values()) for layout in layouts.values()) for layouts in (LAYOUTS, V2_LAYOUTS)
)
_CARD_BELIEFS = width_of(CARD_BELIEFS)


class Features(NamedTuple):
    """Those of B info states, and of their C legal cards, lowest id first within each."""

    table: Floats  # (B, width)
    match: Floats  # (B, width)
    suits: Floats  # (B, 4, width)
    cards: Floats  # (C, width)
    card_suits: Indices  # (C,) row * 4 + the card's suit
    card_slots: Indices  # (C,) row * 13 + its place among the legal cards


@large_kernel
def features_of(info_states: InfoStates, is_v2: bool) -> Features:
    """For `v2`, its own columns are zero until `add_v2_features`."""
    size, num_cards = len(info_states), 0
    for row in range(size):
        num_cards += count(info_states[row].legal)
    table, match, suit, card = _V2_WIDTHS if is_v2 else _WIDTHS
    features = Features(
        zero_rows(size, table),
        zero_rows(size, match),
        zero_rows(size * NUM_SUITS, suit).reshape(size, NUM_SUITS, suit),
        zero_rows(num_cards, card),
        np.empty(num_cards, np.int64),
        np.empty(num_cards, np.int64),
    )
    _write_features(info_states, features, np.empty(SCRATCH_SHAPE, np.int64))
    return features


@lean_kernel
def _write_features(info_states: InfoStates, out: Features, scratch: Indices) -> None:
    written = 0
    for row in range(len(info_states)):
        info = info_states[row]
        summary, legal = summarize(info), info.legal
        write_table(info, summary, record_at(out.table[row], TABLE_FEATURES))
        write_match(info, summary, record_at(out.match[row], MATCH_FEATURES))
        write_suits(info, summary, out.suits[row], scratch)
        for slot in range(count(legal)):
            card, legal = lowest(legal), without_lowest(legal)
            write_card(info, summary, card, record_at(out.cards[written], CARD_FEATURES))
            out.card_suits[written] = row * NUM_SUITS + suit_of(card)
            out.card_slots[written] = row * HAND_SIZE + slot
            written += 1


@large_kernel
def add_v2_features(info_states: InfoStates, belief_logits: Floats, features: Features) -> None:
    """`belief_logits` are as `write_beliefs` takes them."""
    _, match, suit, card = _WIDTHS
    write_beliefs(info_states, belief_logits, features.suits, suit, features.cards, card)
    write_deltas(info_states, features.match, match, features.cards, card + _CARD_BELIEFS)


def keep_masks(layouts: Mapping[str, Layout], drop: Iterable[str]) -> dict[str, Floats]:
    """For each group that loses a column to `drop`, 0 for those and 1 for the rest.

    A name is a feature's, as in `void`, or a column's, as in `void[0]`. It is dropped from every
    group that has it, unless it begins with one, as in `cards.points`.
    """
    wanted = {str(name).strip().lower() for name in ([drop] if isinstance(drop, str) else drop)}
    if not wanted:
        return {}
    masks, valid = {}, set[str]()
    for group, layout in layouts.items():
        spellings = [_spellings(group, column) for column in column_names(layout)]
        valid.update(*spellings)
        if not all(is_kept := [wanted.isdisjoint(names) for names in spellings]):
            masks[group] = np.array(is_kept, np.float32)
    for name in sorted(wanted - valid):
        features = {feature for layout in layouts.values() for feature in layout}
        nearest = get_close_matches(name[:60].rpartition(".")[2], features, cutoff=0)
        raise BadInput(
            f"Unknown feature {quote(name)}. The nearest are {', '.join(map(repr, nearest))}. "
            "FeatureEncoder().names and docs/features.md list the features."
        )
    return masks


def _spellings(group: str, column: str) -> set[str]:
    # Users see the match's features as part of the table's. A product goes with its first factor.
    prefix = "table" if group == "match" else group
    names = {column, column.partition("[")[0], column.partition("_x_")[0]}
    return names | {f"{prefix}.{name}" for name in names}
