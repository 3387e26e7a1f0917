"""What training, play and export ask of a policy's network, and layers that networks share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from kafa.agents.logits import MASKED_LOGIT as MASKED_LOGIT
from kafa.agents.logits import Logits as Logits
from kafa.agents.nets.shape import Shape
from kafa.agents.nets.tensors import Known
from kafa.envs.engine.table import InfoStates

SUIT_KINDS = 3  # Clubs and diamonds are one kind; hearts; spades.


class Embeddings(NamedTuple):
    """What the network makes of B positions. The card head and the critic both read it."""

    suits: Tensor  # (B, 4, suit_width)
    trunk: Tensor  # (B, trunk_width)


class Network(nn.Module, ABC):
    shape: Shape
    widths: tuple[int, int] | None
    """Of its `Embeddings`, if it shares one with the critic: the suits', then the trunk's."""
    has_values = False
    """It is its own critic."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def inputs_of(self, info_states: InfoStates, *, in_bfloat16: bool = False) -> Any:
        """What `forward` takes, on its device. In bfloat16 the last info state is a spare."""

    @abstractmethod
    def forward(self, inputs: Any) -> tuple[Tensor, Embeddings | Tensor | None]:
        """The `Logits` as a tensor, and its `Embeddings` or its values, if it has either."""

    @abstractmethod
    def card_logits(self, known: Known) -> Tensor:
        """For export: (B, 52) logits by tensor operations alone. Those of legal cards count."""

    def for_play(self) -> Callable[[InfoStates], Logits]:
        """The quickest way to its logits. An agent asks for it once, and keeps it."""
        return self.logits

    @torch.inference_mode()
    def logits(self, info_states: InfoStates) -> Logits:
        return np.asarray(self(self.inputs_of(info_states))[0].cpu().numpy())

    def adopted(self, weights: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """The weights of the network that its shape was `grown_from`, as its own."""
        return weights

    def attachments(self) -> dict[str, Tensor]:
        """What its shape's `restore` needs in a policy file, besides the weights."""
        return {}

    def switches(self) -> list[nn.Module]:
        """Layers whose outputs may be silent on purpose, so that none is revived as dead."""
        return []


def arrays_of(weights: Mapping[str, Tensor]) -> dict[str, NDArray[np.float32]]:
    """As a compiled network takes them."""
    return {name: tensor.cpu().numpy() for name, tensor in weights.items()}


def pool_suits(suits: Tensor) -> list[Tensor]:
    """Clubs and diamonds play alike, so only their sum goes on: each teaches the other."""
    clubs, diamonds, hearts, spades = suits.unbind(1)
    return [clubs + diamonds, hearts, spades]


def for_each_suit(by_kind: Tensor) -> Tensor:
    """The way back from `pool_suits`: (B, 3 × width) as (B, 4, width)."""
    # `chunk` would export only to a later opset.
    minor, hearts, spades = by_kind.unflatten(1, (SUIT_KINDS, -1)).unbind(1)
    return torch.stack([minor, minor, hearts, spades], 1)


def dense(inputs: int, outputs: int, gain: float = 2**0.5, *, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.orthogonal_(layer.weight, gain)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer
