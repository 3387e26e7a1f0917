"""What a recipe or a policy file says of its network. Reading it needs no torch."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, ConfigDict, Field

from kafa.configs.errors import BadInput

if TYPE_CHECKING:
    from torch import Tensor

    from kafa.agents.architectures.network import Network

Width = Annotated[int, Field(strict=True, ge=4, le=2048)]


class Shape(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    architecture: str
    critic_width: Width = 64

    @abstractmethod
    def build(self) -> "Network":
        """A new network, whose weights are drawn from torch's generator."""

    def grown_from(self, earlier: "Shape") -> "Shape":
        """The shape of a run that asks for this one, and starts from an `earlier` policy."""
        return earlier

    def restore(
        self, weights: "Mapping[str, Tensor]", attachments: "Mapping[str, Tensor]", path: Path
    ) -> "Network":
        """The network in the policy file at `path`. It runs no code that the file names."""
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise BadInput(f"{path} is damaged: some of its weights are not finite.")
        network = self.build()
        try:
            network.load_state_dict(weights)
        except RuntimeError:
            raise BadInput(
                f"{path} is damaged: its weights do not fit its network shape."
            ) from None
        return network
