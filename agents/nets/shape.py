"""Old names, until their callers have switched."""

# mypy: ignore-errors
# ruff: noqa
from kafa.agents.nets.config import NetworkConfig as Shape


class _Kind(type):
    def __instancecheck__(cls, it):
        return isinstance(it, Shape) and it.is_module == (cls.architecture == "module")

    def __call__(cls, **keys):
        return Shape(architecture=cls.architecture, **keys) if cls is ModuleShape else Shape(**keys)


class NetworkShape(metaclass=_Kind):
    architecture = "v1"


class ModuleShape(metaclass=_Kind):
    architecture = "module"


def _build(self):
    from kafa.agents.nets.policy_file import build_network

    return build_network(self)


def _grown_from(self, earlier):
    if self.architecture == "v2" and not earlier.is_module:
        return earlier.model_copy(update={"architecture": "v2"})
    return earlier


Shape.build, Shape.grown_from = _build, _grown_from
choose_shape, read_shape = Shape.of, Shape.read
