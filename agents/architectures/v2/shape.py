"""A v2 network has the sizes of a v1 network, and can start from one."""

from typing import TYPE_CHECKING

from kafa.agents.architectures.shape import Shape
from kafa.agents.architectures.v1.shape import NetworkShape

if TYPE_CHECKING:
    from kafa.agents.architectures.network import Network


class MatchShape(NetworkShape):
    architecture: str = "v2"

    def build(self) -> "Network":
        from kafa.agents.architectures.v2.network import MatchNetwork

        return MatchNetwork(self)

    def grown_from(self, earlier: Shape) -> Shape:
        if not isinstance(earlier, NetworkShape):
            return earlier
        return MatchShape(**earlier.model_dump(exclude={"architecture"}))
