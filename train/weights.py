"""A model's weights in training: the trainable ones, a start from a policy, and dead units."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.features.layout import SUIT_KINDS
from kafa.agents.nets.model import PolicyNet
from kafa.agents.nets.policy_file import Policy, load_weights, with_prefix
from kafa.configs.errors import BadInput
from kafa.train.critic import ActorCritic, Critic


def trainable(model: nn.Module) -> dict[str, nn.Parameter]:
    """By name, without frozen weights, and with tied ones once."""
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def stored_buffers(model: nn.Module) -> list[Tensor]:
    """What is saved with the weights and gets no gradient, such as running statistics."""
    buffers = dict(model.named_buffers())
    stored = model.state_dict() if buffers else {}
    return [buffer.detach() for name, buffer in buffers.items() if name in stored]


def parts_of(model: nn.Module, flat: Tensor) -> list[tuple[nn.Parameter, Tensor]]:
    """Each trainable weight, with its part of a tensor that is laid out like the flat weights."""
    weights = list(trainable(model).values())
    parts = flat.split([weight.numel() for weight in weights])
    return [(weight, part.view_as(weight)) for weight, part in zip(weights, parts, strict=True)]


# Starting from a trained policy.

# A new residual block must add next to nothing, but at zero its ReLU would pass no gradient.
_NEW_BLOCK_GAIN = 0.01


def start_from(model: ActorCritic, policy: Policy) -> None:
    """Put a policy, and any critic that it has, into a fresh model, which then plays as it did.

    A `PolicyNet` may be wider or deeper than the policy's, and `v2` where that was `v1`.
    """
    old, actor = policy.network.config, policy.network.state_dict()
    if old.is_module:
        load_into(model.actor, actor, str(policy.path))
        if policy.critic and model.has_critic:
            load_weights(model.critic, policy.critic, policy.path)
        return
    if policy.critic:
        with torch.random.fork_rng(devices=[]):
            load_weights(Critic(old), policy.critic, policy.path)  # Refuses one that is damaged.
    _grow(model, with_prefix("actor.", actor) | with_prefix("critic.", policy.critic), old)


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


@torch.no_grad()
def _grow(model: ActorCritic, weights: Mapping[str, Tensor], old: NetworkConfig) -> None:
    """A new unit keeps its random weights. Old units read it, and any new feature, with zeros."""
    new = model.config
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
            own[: old.trunk_width] *= _NEW_BLOCK_GAIN


def _places(size: int, parts: list[tuple[int, int]]) -> Tensor:
    """Where the entries of an old axis go, if it begins with parts of these old and new sizes."""
    places, start = torch.arange(size), 0
    for old, new in parts:
        start += old
        places[start:] += new - old
    return places


# Reviving dead units. At high learning rates many ReLU units are
# pushed to where no position activates them. No gradient reaches them there, so a long run would
# end with only part of its network in use.

LEAST_DECISIONS = 4_096
"""In a smaller update, a unit that is merely rare would pass for dead."""

# Small enough to leave the policy as it is, and positive enough to be active at once.
_WEIGHT_GAIN = 0.05
_BIAS = 0.05


@torch.no_grad()
def revive_dead_units(model: ActorCritic, activity: Tensor, generator: np.random.Generator) -> int:
    """Redraw the units whose bias got no gradient, and count them.

    `activity` is the sum of an update's absolute gradients, laid out like the flat weights.
    """
    activity_of = dict(parts_of(model, activity))
    # These may be silent on purpose. An output of `trunk_to_cards` can switch a card unit off for
    # one kind of suit, and we cannot tell what a user's units are for.
    actor = model.actor
    left_alone = [actor.trunk_to_cards] if isinstance(actor, PolicyNet) else list(actor.modules())
    revived = 0
    for layer in model.modules():
        if isinstance(layer, nn.Linear) and layer.bias in activity_of and layer not in left_alone:
            dead = activity_of[layer.bias] == 0
            shape = int(dead.sum()), layer.in_features
            fresh = generator.normal(0, _WEIGHT_GAIN / layer.in_features**0.5, shape)
            layer.weight[dead] = torch.from_numpy(fresh).to(layer.weight)
            layer.bias[dead] = _BIAS
            revived += len(fresh)
    return revived
