"""All the features of a batch: `features_of` for kafa's networks, `FeatureEncoder` for anyone's."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from kafa.agents.logits import legal_by_slot
from kafa.agents.nets.features.cards import CARD_FEATURES, card_features, write_card
from kafa.agents.nets.features.layout import (
    Floats,
    Layout,
    as_vectors,
    column_names,
    layout_of,
    new_records,
    summarize,
)
from kafa.agents.nets.features.suits import SCRATCH_SHAPE, SUIT_FEATURES, suit_features, write_suits
from kafa.agents.nets.features.table import (
    MATCH_FEATURES,
    TABLE_FEATURES,
    match_features,
    table_features,
    write_match,
    write_table,
)
from kafa.agents.nets.features.tensors import InfoTensors
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SUITS
from kafa.envs.decoding import decode_info_states
from kafa.envs.engine.bitboards import count, lowest, suit_of, without_lowest
from kafa.envs.engine.jit import lean_kernel
from kafa.envs.engine.table import Indices, InfoStates
from kafa.envs.observation import OBSERVATION_SIZE

LAYOUTS: Mapping[str, Layout] = {
    "table": layout_of(TABLE_FEATURES),
    "match": layout_of(MATCH_FEATURES),
    "suits": layout_of(SUIT_FEATURES),
    "cards": layout_of(CARD_FEATURES),
}


class Features(NamedTuple):
    """Those of B info states, and of their C legal cards, lowest id first within each."""

    table: Floats  # (B, width)
    match: Floats  # (B, width)
    suits: Floats  # (B, 4, width)
    cards: Floats  # (C, width)
    card_suits: Indices  # (C,) row * 4 + the card's suit
    card_slots: Indices  # (C,) row * 13 + its place among the legal cards


def features_of(info_states: InfoStates) -> Features:
    size, num_cards = len(info_states), _count_legal(info_states)
    table, match = new_records(TABLE_FEATURES, size), new_records(MATCH_FEATURES, size)
    suits = new_records(SUIT_FEATURES, size, NUM_SUITS)
    cards = new_records(CARD_FEATURES, num_cards)
    card_suits, card_slots = np.empty(num_cards, np.int64), np.empty(num_cards, np.int64)
    scratch = np.empty(SCRATCH_SHAPE, np.int64)
    _write_features(info_states, table, match, suits, cards, card_suits, card_slots, scratch)
    return Features(
        as_vectors(table),
        as_vectors(match),
        as_vectors(suits),
        as_vectors(cards),
        card_suits,
        card_slots,
    )


@lean_kernel
def _count_legal(info_states: InfoStates) -> int:
    total = 0
    for info in info_states:
        total += count(info.legal)
    return total


@lean_kernel
def _write_features(
    info_states: InfoStates,
    table: NDArray[Any],
    match: NDArray[Any],
    suits: NDArray[Any],
    cards: NDArray[Any],
    card_suits: Indices,
    card_slots: Indices,
    scratch: Indices,
) -> None:
    written = 0
    for row in range(len(info_states)):
        info = info_states[row]
        summary, legal = summarize(info), info.legal
        write_table(info, summary, table[row])
        write_match(info, summary, match[row])
        write_suits(info, summary, suits[row], scratch)
        for slot in range(count(legal)):
            card, legal = lowest(legal), without_lowest(legal)
            write_card(info, summary, card, cards[written])
            card_suits[written] = row * NUM_SUITS + suit_of(card)
            card_slots[written] = row * HAND_SIZE + slot
            written += 1


def card_indices(info_states: InfoStates, card_slots: Indices) -> Indices:
    """(C,) row * 52 + card id: where each legal card goes in a flat (B, 52) array."""
    return card_slots // HAND_SIZE * NUM_CARDS + legal_by_slot(info_states).ravel()[card_slots]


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


def decode(observation: Tensor) -> InfoStates | None:
    """The info states behind (B, 532) observations, for the numba form.

    It gives None where only the torch form will do: in a trace, for a gradient with respect to the
    observation, and for numbers that the env would never give.
    """
    if not isinstance(observation, Tensor) or observation.shape[1:] != (OBSERVATION_SIZE,):
        found = f"{type(observation).__name__} of shape {tuple(getattr(observation, 'shape', ()))}"
        raise BadInput(f"Observations are a torch.Tensor of shape (B, 532), not a {found}.")
    is_jit: bool = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    is_traced = is_jit or torch.compiler.is_compiling()
    if is_traced or (observation.requires_grad and torch.is_grad_enabled()):
        return None
    info_states, bad_row = decode_info_states(on_cpu(observation).detach().contiguous().numpy())
    return info_states if bad_row < 0 else None


def on_cpu(observation: Tensor) -> Tensor:
    """Features are worked out on the CPU: a copy costs less than a thousand small GPU kernels."""
    if observation.is_meta:  # It has a shape, and no values.
        return torch.zeros(observation.shape, device="cpu")
    return observation.to("cpu", torch.float32)


class EncodedFeatures(NamedTuple):
    table: Tensor  # (B, T), the match totals included
    suits: Tensor  # (B, 4, S): clubs, diamonds, hearts, spades
    cards: Tensor  # (B, 52, C), by card id; zero for a card that is not legal


class FeatureEncoder(nn.Module):
    """kafa's named features, as a torch module over (B, 532) observations. It has no weights.

    `names` has a name for each column, and `widths` is (T, S, C). Those in `drop` are zero.
    """

    def __init__(self, drop: Iterable[str] = ()) -> None:
        super().__init__()
        layouts = {
            "table": {**LAYOUTS["table"], **LAYOUTS["match"]},
            "suits": LAYOUTS["suits"],
            "cards": LAYOUTS["cards"],
        }
        self.names = {group: column_names(layout) for group, layout in layouts.items()}
        self.widths = tuple(map(len, self.names.values()))
        self._masks = {
            group: torch.from_numpy(mask) for group, mask in keep_masks(layouts, drop).items()
        }

    def forward(self, observation: Tensor) -> EncodedFeatures:
        info_states = decode(observation)
        if info_states is None:
            parts = _in_torch(InfoTensors.from_observation(on_cpu(observation)))
        else:
            parts = _in_numba(info_states)
        for group, mask in self._masks.items():
            parts[group] = parts[group] * mask
        return EncodedFeatures(*(part.to(observation) for part in parts.values()))


def _in_torch(info: InfoTensors) -> dict[str, Tensor]:
    return {
        "table": torch.cat([table_features(info), match_features(info)], 1),
        "suits": suit_features(info),
        "cards": card_features(info) * info.legal.unsqueeze(2),
    }


def _in_numba(info_states: InfoStates) -> dict[str, Tensor]:
    features = features_of(info_states)
    width = features.cards.shape[1]
    cards = np.zeros((len(info_states) * NUM_CARDS, width), np.float32)
    cards[card_indices(info_states, features.card_slots)] = features.cards
    return {
        "table": torch.from_numpy(np.concatenate([features.table, features.match], 1)),
        "suits": torch.from_numpy(features.suits),
        "cards": torch.from_numpy(cards.reshape(-1, NUM_CARDS, width)),
    }
