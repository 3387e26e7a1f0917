"""Calls a user's module, and refuses one whose answers are not a policy's."""

import copy
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor, nn

from kafa.agents.architectures.sight_arrays import observations_of, trial_sights
from kafa.agents.external.python_factory import users_code
from kafa.configs.errors import BadInput
from kafa.envs.cards import NUM_CARDS
from kafa.envs.encoding.observation import Observation

_TRIAL_SIZE = 67  # No size of the game's, so that no axis can pass for the batch.
_MOST_BYTES = 480 << 20  # A policy file must also have room for the graph and the critic.
_EXPECTED = f"logits of shape (B, {NUM_CARDS}), or (logits, values of shape (B,))"


class Answer(NamedTuple):
    logits: Tensor  # (B, 52)
    values: Tensor | None  # (B,)


def device_of(module: nn.Module) -> torch.device:
    return next(chain(module.parameters(), module.buffers(), [torch.empty(0)])).device


def ask(module: nn.Module, observations: Observation, name: str) -> Answer:
    size, has_gradients = len(observations), torch.is_grad_enabled()
    doing = f"On observations of shape {observations.shape}, {name}"
    # Not in inference mode: what the module caches there could not be trained with afterwards.
    with torch.inference_mode(False), torch.set_grad_enabled(has_gradients), users_code(doing):
        output = module(torch.from_numpy(observations).to(device_of(module)))
    logits, values = (
        output if isinstance(output, tuple | list) and len(output) == 2 else (output, None)
    )
    if size == 1 and isinstance(values, Tensor) and values.ndim == 0:
        values = values[None]  # A bare `squeeze()` takes the batch axis too.
    if not _is_floats(logits, size, NUM_CARDS) or not (values is None or _is_floats(values, size)):
        raise BadInput(f"{doing} returned {_describe(output)}. It must return {_EXPECTED}.")
    return Answer(logits, values)


@torch.no_grad()
def check_answers(module: nn.Module, name: str) -> bool:
    """Try it on a batch and on one position. Gives whether it returns values."""
    for size in (_TRIAL_SIZE, 1):
        answer = ask(module, observations_of(trial_sights(size)), name)
        _check_finite(answer, name)
    return answer.values is not None


def check_trainable(module: nn.Module, name: str) -> None:
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    if not weights:
        raise BadInput(f"{name} has no trainable weights.")
    if others := {weight.dtype for weight in weights} - {torch.float32}:
        raise BadInput(f"{name} has weights of {others.pop()}; training needs torch.float32.")
    if extras := [key for key, part in module.state_dict().items() if not torch.is_tensor(part)]:
        raise BadInput(f"{name} has state that is no tensor, and cannot be saved: {extras[0]}.")
    if sum(tensor.nbytes for tensor in module.state_dict().values()) > _MOST_BYTES:
        raise BadInput(f"{name} is too large for a policy: the limit is {_MOST_BYTES >> 20} MB.")
    trial = copy.deepcopy(module).train()  # Training mode would move its running statistics.
    with torch.enable_grad():
        answer = ask(trial, observations_of(trial_sights(_TRIAL_SIZE)), name)
        _check_finite(answer, name)
        if not answer.logits.requires_grad:
            raise BadInput(f"{name} has no trainable weights that its logits depend on.")
        with users_code(f"The backward pass of {name}"):
            answer.logits.sum().backward()


def _check_finite(answer: Answer, name: str) -> None:
    for part, tensor in answer._asdict().items():
        if tensor is not None and not tensor.isfinite().all():
            raise BadInput(
                f"{name} returned {part} that are not finite. It must return {_EXPECTED}, "
                "all finite; kafa masks the illegal cards."
            )


def _is_floats(output: object, *shape: int) -> bool:
    return isinstance(output, Tensor) and output.is_floating_point() and output.shape == shape


def _describe(output: object) -> str:
    if isinstance(output, Tensor):
        kind = str(output.dtype).removeprefix("torch.")
        return f"{kind} of shape {tuple(output.shape)}"
    if isinstance(output, tuple | list):
        return f"({', '.join(map(_describe, output[:5]))})"
    return f"a {type(output).__name__}"
