"""`FeatureEncoder`: the features as a torch module over the observation, for anyone's network."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents.logits import legal_by_slot
from kafa.agents.nets.features.batch import LAYOUTS, features_of, keep_masks
from kafa.agents.nets.features.cards import card_features
from kafa.agents.nets.features.layout import column_names
from kafa.agents.nets.features.suits import suit_features
from kafa.agents.nets.features.table import match_features, table_features
from kafa.agents.nets.features.tensors import InfoTensors
from kafa.configs.errors import BadInput
from kafa.envs.cards import HAND_SIZE, NUM_CARDS
from kafa.envs.decoding import decode_info_states
from kafa.envs.engine.table import Indices, InfoStates
from kafa.envs.observation import OBSERVATION_SIZE


def card_indices(info_states: InfoStates, card_slots: Indices) -> Indices:
    """(C,) row * 52 + card id: where each legal card goes in a flat (B, 52) array."""
    return card_slots // HAND_SIZE * NUM_CARDS + legal_by_slot(info_states).ravel()[card_slots]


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
    features = features_of(info_states, False)
    width = features.cards.shape[1]
    cards = np.zeros((len(info_states) * NUM_CARDS, width), np.float32)
    cards[card_indices(info_states, features.card_slots)] = features.cards
    return {
        "table": torch.from_numpy(np.concatenate([features.table, features.match], 1)),
        "suits": torch.from_numpy(features.suits),
        "cards": torch.from_numpy(cards.reshape(-1, NUM_CARDS, width)),
    }
