"""How a recipe names a user's network. A policy file names no code, and holds a graph instead."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from kafa.agents.architectures.shape import Shape, Width
from kafa.configs.errors import BadInput, quote

if TYPE_CHECKING:
    from torch import Tensor

    from kafa.agents.architectures.network import Network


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
        from kafa.agents.architectures.user.making import make_network

        return make_network(self)

    def restore(
        self, weights: "Mapping[str, Tensor]", attachments: "Mapping[str, Tensor]", path: Path
    ) -> "Network":
        from kafa.agents.architectures.user.stored import StoredNetwork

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
