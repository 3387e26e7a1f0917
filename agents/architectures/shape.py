"""What a recipe or a policy file says of its network. Reading it needs no torch."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    from kafa.agents.architectures.network import Network

Width = Annotated[int, Field(strict=True, ge=4, le=2048)]


class Shape(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    architecture: str
    critic_width: Width = 64

    @abstractmethod
    def build(self) -> "Network":
        """A new network, whose weights are drawn from torch's generator."""
