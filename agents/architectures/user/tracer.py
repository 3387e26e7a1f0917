"""Keeps an ONNX graph in step with a module that is being trained."""

import copy
import logging
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents.architectures.sight_arrays import logits_by_slot, observations_of, trial_sights
from kafa.agents.architectures.user.checks import ask
from kafa.agents.graphs.observation_graph import ObservationGraph
from kafa.agents.graphs.templates import fill_template
from kafa.configs.errors import BadInput

TEMPLATE, DIFFERENCE, OBSTACLE = "template", "difference", "obstacle"
"""A policy file's attachments: the first two, or else the last."""

_TRIAL_SIZE = 256
# Past this, rounding does not explain it, and the graph is another player than the module.
_MOST_DIFFERENCE = 1e-2
_NEEDED = ("onnx", "onnxruntime", "onnxscript")


class _Traced(NamedTuple):
    template: bytes
    graph: ObservationGraph
    difference: float
    """The largest, between its probabilities and the module's."""


class _LogitsOnly(nn.Module):
    """Its weights have the names that they have in a `ModuleNetwork`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = copy.deepcopy(module).cpu()

    def forward(self, observation: Tensor) -> Tensor:
        output = self.module(observation)
        return (output if isinstance(output, Tensor) else output[0]).float()


class Tracer:
    """The copies of one network share it, and so share one trace."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._template: bytes | None = None
        self._obstacle: str | None = None

    def __deepcopy__(self, _memo: dict[int, Any]) -> "Tracer":
        return self

    def graph_of(self, module: nn.Module) -> ObservationGraph:
        try:
            return self._follow(module).graph
        except BadInput as obstacle:
            raise BadInput(f"{self._name} cannot be exported: {_clause(obstacle)}.") from obstacle

    def attachments_of(self, module: nn.Module) -> dict[str, Tensor]:
        """Never refuses: a policy without a graph still keeps its weights."""
        if self._obstacle is None:
            try:
                template, _, difference = self._follow(module)
                return {TEMPLATE: _as_tensor(template), DIFFERENCE: torch.tensor(difference)}
            except BadInput as obstacle:
                self._obstacle = _clause(obstacle)
                logging.getLogger("kafa").warning(
                    f"{self._name} cannot be exported: {self._obstacle}. Training goes on and is "
                    "saved, but until that is mended the run plays only through load_network."
                )
        return {OBSTACLE: _as_tensor(self._obstacle.encode())}

    def _follow(self, module: nn.Module) -> _Traced:
        if not all(map(find_spec, _NEEDED)):
            raise BadInput("it needs the 'export' extra (pip install \".[export]\")")
        from kafa.agents.graphs.tracing import trace_template

        with torch.random.fork_rng(devices=[]):
            network = _LogitsOnly(module).eval()
            # A trace goes stale if the module keeps something that changes outside its weights.
            if self._template is not None:
                traced = self._compare(self._template, network)
                if traced.difference <= _MOST_DIFFERENCE:
                    return traced
            example = {"observation": torch.from_numpy(observations_of(trial_sights(3)))}
            self._template = trace_template(copy.deepcopy(network), example, ["logits"])
            traced = self._compare(self._template, network)
        if not traced.difference <= _MOST_DIFFERENCE:
            raise BadInput(
                f"its graph's probabilities differ from its own by {traced.difference:.2g}. "
                "It may draw random numbers, or mix the rows of a batch, in eval mode"
            )
        return traced

    @torch.no_grad()
    def _compare(self, template: bytes, network: _LogitsOnly) -> _Traced:
        name, sights = "its graph", trial_sights(_TRIAL_SIZE)
        graph = ObservationGraph(fill_template(template, network.state_dict(), name), name)
        wanted = ask(network, observations_of(sights), self._name).logits.numpy()
        both = np.stack([logits_by_slot(wanted, sights), graph.logits(sights)])
        ours, theirs = torch.from_numpy(both).softmax(2)
        return _Traced(template, graph, float((ours - theirs).abs().max()))


def _clause(obstacle: BadInput) -> str:
    return str(obstacle).rstrip(".")


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)
