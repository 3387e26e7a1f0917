"""The sizes that, with its weights, define a v1 network."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from kafa.agents.architectures.shape import Shape, Width

if TYPE_CHECKING:
    from kafa.agents.architectures.network import Network


class NetworkShape(Shape):
    architecture: str = "v1"
    suit_width: Width = 64
    trunk_width: Width = 128
    trunk_blocks: Annotated[int, Field(strict=True, ge=0, le=16)] = 1
    card_width: Width = 64

    def build(self) -> "Network":
        from kafa.agents.architectures.v1.network import PolicyNetwork

        return PolicyNetwork(self)
