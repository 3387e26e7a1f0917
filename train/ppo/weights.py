"""A model's weights as the trainer holds them: those that learn lie in one flat tensor."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from kafa.configs.errors import BadInput


def trainable(model: nn.Module) -> dict[str, nn.Parameter]:
    """By name, without frozen weights, and with tied ones once."""
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def stored_buffers(model: nn.Module) -> list[Tensor]:
    """What is saved with the weights and gets no gradient, such as running statistics."""
    buffers = dict(model.named_buffers())
    stored = model.state_dict() if buffers else {}
    return [buffer.detach() for name, buffer in buffers.items() if name in stored]


def parts_of(model: nn.Module, flat: Tensor) -> list[tuple[nn.Parameter, Tensor]]:
    weights = list(trainable(model).values())
    parts = flat.split([weight.numel() for weight in weights])
    return [(weight, part.view_as(weight)) for weight, part in zip(weights, parts, strict=True)]


def flatten(model: nn.Module) -> Tensor:
    """Move a model's trainable weights into one tensor, which they go on sharing."""
    flat = torch.cat([weight.detach().flatten() for weight in trainable(model).values()])
    for weight, part in parts_of(model, flat):
        weight.data = part
    return flat


def load_into(model: nn.Module, weights: Mapping[str, Tensor], source: str) -> None:
    """Load the weights of a sound file, or name the first way in which the model differs."""
    ours, theirs = (
        {name: f"of shape {tuple(tensor.shape)}" for name, tensor in tensors.items()}
        for tensors in (model.state_dict(), weights)
    )
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            raise BadInput(
                f"The network does not fit the weights in {source}: "
                f"{name.removeprefix('actor.').removeprefix('module.')} is "
                f"{ours.get(name, 'missing')} in the network, and "
                f"{theirs.get(name, 'missing')} in the file."
            )
    model.load_state_dict(weights)
