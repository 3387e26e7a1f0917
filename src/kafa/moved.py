"""Keeps the import paths of earlier releases working. kafa's own code uses the new ones."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "kafa.agents.danger": "kafa.agents.heuristic.danger",
    "kafa.agents.facts": "kafa.agents.architectures.v1.input_layout",
    "kafa.agents.heuristic": "kafa.agents.heuristic.agent",
    "kafa.agents.ismcts": "kafa.agents.external.ismcts",
    "kafa.agents.moon": "kafa.agents.heuristic.moon_shooting",
    "kafa.agents.network": "kafa.agents.architectures.v1.network",
    "kafa.agents.onnx_policy": "kafa.agents.policy.onnx_agent",
    "kafa.agents.passing": "kafa.agents.heuristic.passing",
    "kafa.agents.policy": "kafa.agents.policy.agent",
    "kafa.agents.policy_file": "kafa.agents.policy.policy_file",
    "kafa.agents.program": "kafa.agents.external.program",
    "kafa.envs.cardsets": "kafa.envs.engine.cardsets",
    "kafa.envs.engine": "kafa.envs.engine.hand",
    "kafa.envs.kernels": "kafa.envs.engine.kernels",
    "kafa.envs.observation": "kafa.envs.encoding.observation",
    "kafa.envs.position": "kafa.envs.position.json_format",
    "kafa.envs.randomness": "kafa.envs.engine.randomness",
    "kafa.envs.scoring": "kafa.envs.engine.scoring",
    "kafa.envs.single": "kafa.envs.gym.single_seat",
    "kafa.envs.table": "kafa.envs.engine.table",
    "kafa.envs.vector": "kafa.envs.gym.vector",
    "kafa.eval.replay": "kafa.eval.records.replay",
}


class MovedModules:
    """An import hook that answers an old path with the very module at the new one."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


def forward_names(package: str) -> Callable[[str], Any]:
    """The `__getattr__` of a package that took over a module's path."""

    def find(name: str) -> Any:
        if name.startswith("_"):  # Tools probe every module for such names.
            raise AttributeError(name)
        return getattr(import_module(MOVED[package]), name)

    return find
