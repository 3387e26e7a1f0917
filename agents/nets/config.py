"""What a recipe or a policy file says of its network. Reading it needs no torch."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from kafa.configs.errors import BadInput, choose, quote, unknown_name
from kafa.configs.settings import lower_keys, validate

_Width = Annotated[int, Field(strict=True, ge=4, le=2048)]

_SIZES = ("critic_width", "suit_width", "trunk_width", "trunk_blocks", "card_width")
_KEYS = {
    "v1": ("architecture", *_SIZES, "drop"),
    "v2": ("architecture", *_SIZES, "drop"),
    "module": ("architecture", "critic_width", "name", "factory"),
}
_POLICY_NET = ("kafa.agents:PolicyNet", "kafa.agents.nets.model:PolicyNet")


def _usual_critic_width(fields: dict[str, Any]) -> int:
    """Beside a user's module, the critic has no trunk to share."""
    return 128 if fields.get("architecture") == "module" else 64


class NetworkConfig(BaseModel):
    """`v1` and `v2` are `PolicyNet`, the second with belief and match features. `module` is a
    user's torch module. Each architecture takes, and writes, only its own keys.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    architecture: Literal["v1", "v2", "module"] = "v1"
    critic_width: _Width = Field(default_factory=_usual_critic_width)

    suit_width: _Width = 64
    trunk_width: _Width = 128
    trunk_blocks: Annotated[int, Field(strict=True, ge=0, le=16)] = 1
    card_width: _Width = 64
    drop: tuple[str, ...] = ()
    """Features that the network is given as zeros."""

    name: str = ""
    """Of the module's class or factory."""
    factory: str | None = None
    """`file.py:Net` or `package.module:Net`, unless no file defines it. No policy file has it."""
    maker: Callable[..., Any] | None = Field(default=None, exclude=True, repr=False)
    """The class, factory or module itself, if it was given in Python."""

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        fields = dict(values)
        if "architecture" in fields:
            fields["architecture"] = choose("architecture", fields["architecture"], _KEYS)
        keys = _KEYS[fields.get("architecture", "v1")]
        for key in fields:
            if key not in (*keys, "maker"):
                raise ValueError(unknown_name("key", key, keys))
        if "name" in keys and "name" not in fields:
            raise ValueError("name is missing.")
        if isinstance(fields.get("drop"), str):  # As a command line gives it.
            fields["drop"] = fields["drop"].replace(",", " ").split()
        return fields

    @model_serializer(mode="wrap")
    def _write_keys(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in write(self).items() if key in _KEYS[self.architecture]}

    @property
    def is_module(self) -> bool:
        return self.architecture == "module"

    @classmethod
    def of(cls, network: object) -> "NetworkConfig":
        """From whatever a recipe may give: keys, an architecture's name, or a user's network."""
        if isinstance(network, NetworkConfig):
            return network
        if isinstance(network, str | Path):
            text = str(network).strip()
            is_factory = ":" in text or "." in text or text.lower() == "module"
            return cls._of_factory(text) if is_factory else cls.of({"architecture": text})
        return cls._of_maker(network) if callable(network) else cls.read(network, "network")

    @classmethod
    def read(cls, values: object, where: str) -> Self:
        """From the keys in a file."""
        fields = lower_keys(values, where) if isinstance(values, Mapping) else values
        return validate(cls, fields, where)

    @classmethod
    def _of_factory(cls, factory: str) -> Self:
        """A file's path is made absolute, so that the run resumes from any folder."""
        if factory in _POLICY_NET:
            return cls()
        source, _, name = (part.strip() for part in factory.rpartition(":"))
        if not source or not name.replace(".", "_").isidentifier():
            raise BadInput(f"Name a network as file.py:Net or module:Net, not {quote(factory)}.")
        if source.lower().endswith(".py"):
            source = os.path.abspath(os.path.expanduser(source))
        return cls(architecture="module", name=name.rpartition(".")[2], factory=f"{source}:{name}")

    @classmethod
    def _of_maker(cls, maker: Callable[..., Any]) -> Self:
        # Asked of the class, since a wrapper such as torch.compile's passes attributes on.
        net = cast(Any, maker)
        stock = net.stock_config if hasattr(type(maker), "stock_config") else None
        # Workers and resumed runs rebuild a stock network from its keys, with nothing frozen.
        if stock and all(weight.requires_grad for weight in net.parameters()):
            return cls(**stock.model_dump(), maker=maker)
        if (factory := _import_name(maker)) in _POLICY_NET:
            return cls()
        name = getattr(maker, "__name__", type(maker).__name__)
        return cls(architecture="module", name=name, factory=factory, maker=maker)

    def with_code_of(self, other: "NetworkConfig | None") -> Self:
        """The same network, as its user gives it now: a file may move, and objects are not kept."""
        if other is None or not (self.is_module and other.is_module):
            return self
        return self.model_copy(
            update={"factory": other.factory or self.factory, "maker": other.maker}
        )

    def completed_by(self, earlier: "NetworkConfig") -> "NetworkConfig":
        """What this one leaves unsaid is as in the network that it goes on from."""
        shared = {*_KEYS[self.architecture]} & {*_KEYS[earlier.architecture]}
        if earlier.is_module:
            shared.remove("architecture")
        unsaid = shared - self.model_fields_set
        return self.model_copy(update={key: getattr(earlier, key) for key in unsaid})

    def continuing(
        self, earlier: "NetworkConfig", *, grow: bool, source: object
    ) -> "NetworkConfig":
        """The network of a run that asks for this one, and starts from the policy `source`.

        `v1` may become `v2`, and other features may be dropped. With `grow`, sizes may rise.
        """
        asked = self.completed_by(earlier)
        if earlier.is_module and not asked.is_module:
            raise BadInput(
                f"{source} holds the weights of {earlier.name}, and a policy names no code. "
                f"To train it further, add --network FILE.py:{earlier.name}."
            )
        old, new = earlier.model_dump(), asked.model_dump()
        may_differ = {"drop", "name", "factory"}
        if (earlier.architecture, asked.architecture) == ("v1", "v2"):
            may_differ.add("architecture")
        if grow and not asked.is_module:
            may_differ.update(key for key in _SIZES if new[key] >= old[key])
        differences = [
            f"network.{key} ({quote(value)}, not {quote(new[key])})"
            for key, value in old.items()
            if key not in may_differ and new.get(key, value) != value
        ]
        if differences:
            raise BadInput(f"{source} has another network: {', '.join(differences)}.")
        return asked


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
