"""The kinds of network that a policy can have.

An architecture is a folder with a `Shape` and a `Network`, and a line in `ARCHITECTURES`.
"""

from collections.abc import Mapping
from pathlib import Path

from kafa.agents.architectures.shape import Shape
from kafa.agents.architectures.user.shape import ModuleShape
from kafa.agents.architectures.v1.shape import NetworkShape
from kafa.agents.architectures.v2.shape import MatchShape
from kafa.configs.errors import choose
from kafa.configs.settings import lower_keys, validate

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
