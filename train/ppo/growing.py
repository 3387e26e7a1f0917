"""Fits a trained policy and its critic into larger layers, so that they play and judge as before.

A new unit keeps its random inputs, and no old unit listens to it until training says so.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from kafa.agents.architectures.network import SUIT_KINDS
from kafa.agents.architectures.shape import Shape
from kafa.agents.architectures.v1.shape import NetworkShape

# A new block must add next to nothing, but at zero its ReLU would pass no gradient.
_QUIET = 0.01


def can_grow(old: Shape, new: Shape) -> bool:
    """Whether both are of one of our architectures, and `new` is nowhere smaller."""
    return (
        isinstance(old, NetworkShape)
        and type(old) is type(new)
        and all(getattr(new, name) >= size for name, size in old if name != "architecture")
    )


@torch.no_grad()
def grow(
    model: nn.Module, weights: Mapping[str, Tensor], old: NetworkShape, new: NetworkShape
) -> None:
    """Put `weights`, named as in an `ActorCritic` of the `old` shape, into a fresh `model`."""
    suit, card = (old.suit_width, new.suit_width), (old.card_width, new.card_width)
    critics_suit = old.critic_width // 2, new.critic_width // 2
    # Most axes only grow at their end. These begin with parts that each grow.
    row_parts = {"actor.trunk_to_cards": [card] * SUIT_KINDS}
    column_parts = {
        "actor.trunk_input": [suit] * SUIT_KINDS,
        "critic.suit_tower": [suit],
        "critic.hidden": [critics_suit] * SUIT_KINDS,
    }
    for name, own in model.state_dict().items():
        layer = name.rpartition(".")[0]
        if name in weights:
            trained = weights[name].to(own)
            rows = _places(len(trained), row_parts.get(layer, []))
            if own.ndim == 1:
                own[rows] = trained
            else:
                columns = _places(trained.shape[1], column_parts.get(layer, []))
                own[rows] = 0
                own[rows[:, None], columns] = trained
        elif layer.startswith("actor.trunk_blocks."):
            own[: old.trunk_width] *= _QUIET


def _places(size: int, parts: list[tuple[int, int]]) -> Tensor:
    """Where the entries of an old axis go, if it begins with parts of these old and new sizes."""
    places, start = torch.arange(size), 0
    for old, new in parts:
        start += old
        places[start:] += new - old
    return places
