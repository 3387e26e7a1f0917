"""The torch layers that kafa's networks share, and holding them to their copies in numba."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor, nn

from kafa.agents.logits import trial_info_states
from kafa.agents.nets.features.layout import SUIT_KINDS
from kafa.agents.nets.linear import Floats, Shapes, Tensors
from kafa.envs.engine.table import InfoStates


def dense(inputs: int, outputs: int, gain: float = 2**0.5, *, bias: bool = True) -> nn.Linear:
    """A linear layer with orthogonal weights and zero biases."""
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.orthogonal_(layer.weight, gain)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def pool_suits(suits: Tensor) -> list[Tensor]:
    """Clubs and diamonds play alike, so only their sum goes on: each teaches the other."""
    clubs, diamonds, hearts, spades = suits.unbind(1)
    return [clubs + diamonds, hearts, spades]


def for_each_suit(by_kind: Tensor) -> Tensor:
    """The way back from `pool_suits`: (B, 3 × width) as (B, 4, width)."""
    # `chunk` would export only to a later opset.
    minor, hearts, spades = by_kind.unflatten(1, (SUIT_KINDS, -1)).unbind(1)
    return torch.stack([minor, minor, hearts, spades], 1)


_MOST_DIFFERENCE = 1e-4  # As a share of the largest number. Rounding stays far below it.


def arrays_of(module: nn.Module, shapes: Shapes) -> Tensors | None:
    """Its weights, if they have just those names and shapes."""
    weights = module.state_dict()
    if {name: tensor.shape for name, tensor in weights.items()} != shapes:
        return None
    return {name: tensor.cpu().float().numpy() for name, tensor in weights.items()}


@cache
def trial_positions(size: int) -> InfoStates:
    return trial_info_states(size)


@contextmanager
def in_trial(module: nn.Module) -> Iterator[None]:
    """With no gradient, at the weights' own precision, and leaving torch's generator alone."""
    device = next(module.parameters()).device.type
    with torch.no_grad(), torch.autocast(device, enabled=False), torch.random.fork_rng(devices=[]):
        yield


def agree(in_numba: Floats, in_torch: Tensor) -> bool:
    """Weights that are not finite are not taken for an edit: they are refused elsewhere."""
    wanted = in_torch.cpu().float().numpy()
    if in_numba.shape != wanted.shape:
        return False
    return not abs(in_numba - wanted).max() > _MOST_DIFFERENCE * abs(wanted).max()
