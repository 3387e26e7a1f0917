"""What a recipe or a policy file says of its network. Reading it needs no torch."""

import os
import sys
from abc import abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from kafa.configs.errors import BadInput, choose, quote
from kafa.configs.settings import lower_keys, validate

if TYPE_CHECKING:
    from torch import Tensor

    from kafa.agents.nets.network import Network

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


# The sizes that, with its weights, define a v1 network.

if TYPE_CHECKING:
    from kafa.agents.nets.network import Network


class NetworkShape(Shape):
    architecture: str = "v1"
    suit_width: Width = 64
    trunk_width: Width = 128
    trunk_blocks: Annotated[int, Field(strict=True, ge=0, le=16)] = 1
    card_width: Width = 64

    def build(self) -> "Network":
        from kafa.agents.nets.model import PolicyNetwork

        return PolicyNetwork(self)


# A v2 network has the sizes of a v1 network, and can start from one.

if TYPE_CHECKING:
    from kafa.agents.nets.network import Network


class MatchShape(NetworkShape):
    architecture: str = "v2"

    def build(self) -> "Network":
        from kafa.agents.nets.model import MatchNetwork

        return MatchNetwork(self)

    def grown_from(self, earlier: Shape) -> Shape:
        if not isinstance(earlier, NetworkShape):
            return earlier
        return MatchShape(**earlier.model_dump(exclude={"architecture"}))


# How a recipe names a user's network. A policy file names no code, and holds a graph instead.

if TYPE_CHECKING:
    from torch import Tensor

    from kafa.agents.nets.network import Network


class ModuleShape(Shape):
    architecture: str = "module"
    critic_width: Width = 128
    name: str
    """Of its class or factory."""
    factory: str | None = None
    """`file.py:Net` or `package.module:Net`, unless it is an object that no file defines."""
    maker: Callable[..., Any] | None = Field(default=None, exclude=True, repr=False)
    """The class, factory or module itself, if it was given in Python."""

    @classmethod
    def named(cls, factory: str) -> "ModuleShape":
        """From `file.py:Net`, which is made absolute so that a run resumes from any folder."""
        source, _, name = (part.strip() for part in factory.rpartition(":"))
        if not source or not name.replace(".", "_").isidentifier():
            raise BadInput(f"Name a network as file.py:Net or module:Net, not {quote(factory)}.")
        if source.lower().endswith(".py"):
            source = os.path.abspath(os.path.expanduser(source))
        return cls(architecture="module", name=name.rpartition(".")[2], factory=f"{source}:{name}")

    @classmethod
    def of(cls, maker: Callable[..., Any]) -> "ModuleShape":
        name = getattr(maker, "__name__", type(maker).__name__)
        return cls(architecture="module", name=name, factory=_import_name(maker), maker=maker)

    def with_code_of(self, other: Shape | None) -> "ModuleShape":
        """The same network, as its user gives it now: a file may move, and objects are not kept."""
        if not isinstance(other, ModuleShape):
            return self
        return self.model_copy(
            update={"factory": other.factory or self.factory, "maker": other.maker}
        )

    def build(self) -> "Network":
        from kafa.agents.nets.custom import make_network

        return make_network(self)

    def restore(
        self, weights: "Mapping[str, Tensor]", attachments: "Mapping[str, Tensor]", path: Path
    ) -> "Network":
        from kafa.agents.nets.custom import StoredNetwork

        return StoredNetwork(self, weights, attachments, path)


def _import_name(maker: Callable[..., Any]) -> str | None:
    """The name by which another process can import it, if there is one."""
    module, name = sys.modules.get(maker.__module__), getattr(maker, "__name__", "")
    file = getattr(module, "__file__", None)
    if (
        not (module and file)
        or module.__name__ == "__main__"
        or vars(module).get(name) is not maker
    ):
        return None
    return f"{module.__name__ if module.__package__ else os.path.abspath(file)}:{name}"


# The kinds of network that a policy can have.
#
# An architecture is a folder with a `Shape` and a `Network`, and a line in `ARCHITECTURES`.

ARCHITECTURES: dict[str, type[Shape]] = {
    "v1": NetworkShape,
    "v2": MatchShape,
    "module": ModuleShape,
}


def choose_shape(network: object) -> Shape:
    """What a recipe may give: a shape's fields, an architecture's name, or a user's network."""
    if isinstance(network, str | Path):
        text = str(network).strip()
        is_factory = ":" in text or "." in text or text.lower() == "module"
        return ModuleShape.named(text) if is_factory else choose_shape({"architecture": text})
    return ModuleShape.of(network) if callable(network) else read_shape(network, "network")


def read_shape(values: object, where: str) -> Shape:
    """The shape in a recipe or a policy file. One that names no architecture is v1's."""
    if not isinstance(values, Mapping):
        return values if isinstance(values, Shape) else validate(NetworkShape, values, where)
    fields = lower_keys(values, where)
    if "architecture" not in fields:
        return validate(NetworkShape, fields, where)
    name = choose("architecture", fields["architecture"], ARCHITECTURES)
    return validate(ARCHITECTURES[name], fields | {"architecture": name}, where)
