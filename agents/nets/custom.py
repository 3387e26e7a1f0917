"""A user's own network: any torch module, or ONNX graph, from the observation to 52 logits.

`ModuleNetwork` wraps a live module. A policy file holds its weights and an ONNX graph of it, but
none of the user's code, and loads as a `GraphNetwork`.
"""

import copy
import logging
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents.external.python_factory import find_factory, users_code
from kafa.agents.logits import (
    MASKED_LOGIT,
    Logits,
    legal_by_slot,
    logits_by_slot,
    observations_of,
    trial_info_states,
)
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.onnx_graph import ObservationGraph, fill_template
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NO_CARD, NUM_CARDS
from kafa.envs.engine.table import InfoStates
from kafa.envs.observation import Observation
from kafa.envs.rules import Rules

# What a policy file has besides the weights: the graph's template and its largest difference from
# the module, or else the obstacle to tracing it; and logits by which to know the module again.
_TEMPLATE, _DIFFERENCE, _OBSTACLE, _TRIAL_LOGITS = (
    "template",
    "difference",
    "obstacle",
    "trial_logits",
)
_STORED_TRIALS = 512
_LONGEST_OBSTACLE = 1_000


class ModuleNetwork(nn.Module):
    """It shares the module with its owner, and so follows the module's training."""

    def __init__(self, module: nn.Module, config: NetworkConfig | None = None) -> None:
        super().__init__()
        self.module = module
        self.config = config or NetworkConfig(architecture="module", name=type(module).__name__)
        self._tracer = _Tracer(self.config.name)
        with _in_eval_mode(module):
            self.has_values = check_outputs(module, self.config.name)

    @property
    def device(self) -> torch.device:
        return _device_of(self.module)

    def forward(self, info_states: InfoStates) -> tuple[Tensor, Tensor | None]:
        """`Logits` as a tensor, and the module's values (B,) if it has any."""
        logits, values = call_module(self.module, observations_of(info_states), self.config.name)
        legal = torch.from_numpy(legal_by_slot(info_states)).to(logits.device)
        by_slot = logits.gather(1, legal.clamp(min=0)).float()
        return by_slot.masked_fill(legal == NO_CARD, MASKED_LOGIT), values

    def logits(self, info_states: InfoStates) -> Logits:
        with torch.no_grad(), _in_eval_mode(self.module):
            logits: Logits = self(info_states)[0].cpu().numpy()
        if not np.isfinite(logits).all():
            raise BadInput(f"{self.config.name} gave a legal card a logit that is not finite.")
        return logits

    def for_play(self) -> Callable[[InfoStates], Logits]:
        return self.logits

    def graph(self) -> ObservationGraph:
        """Its ONNX graph, with the weights that it has now."""
        return self._tracer.graph_of(self.module)

    def attachments(self, rules: Rules) -> dict[str, Tensor]:
        with torch.no_grad(), _in_eval_mode(self.module), torch.random.fork_rng(devices=[]):
            trial_logits = self(trial_info_states(_STORED_TRIALS, rules))[0]
        return self._tracer.attachments_of(self.module) | {_TRIAL_LOGITS: trial_logits}


class GraphNetwork:
    """An ONNX graph. It plays and exports, and cannot be trained.

    Given a policy file's parts in place of `graph`, it makes the graph when that is first needed:
    fine-tuning wants only the weights.
    """

    def __init__(
        self,
        graph: ObservationGraph | None,
        config: NetworkConfig,
        weights: Mapping[str, Tensor] | None = None,
        attachments: Mapping[str, Tensor] | None = None,
        path: Path | None = None,
    ) -> None:
        self._graph, self.config, self._path = graph, config, path
        self._weights, self._attachments = dict(weights or {}), dict(attachments or {})
        self.is_from_module = graph is None
        self.difference = float(self._attachments.get(_DIFFERENCE, torch.zeros(1)).sum())
        """Between the graph's probabilities and PyTorch's, when it was saved."""

    def logits(self, info_states: InfoStates) -> Logits:
        return self.graph().logits(info_states)

    def for_play(self) -> Callable[[InfoStates], Logits]:
        return self.graph().logits

    def graph(self) -> ObservationGraph:
        if self._graph is None:
            if _TEMPLATE not in self._attachments:
                obstacle = self._bytes(_OBSTACLE)[:_LONGEST_OBSTACLE].decode(errors="replace")
                raise BadInput(
                    f"{self._path} has no graph to play or export, since {self.config.name} could "
                    f"not be exported: {obstacle}. Its weights are whole. Mend that and run kafa "
                    "train --resume, or play it in Python through kafa.train.load_network."
                )
            name = str(self._path)
            prefix = "" if self.config.is_module else "module."  # A `PolicyNet` is traced as one.
            weights = {prefix + key: weight for key, weight in self._weights.items()}
            model = fill_template(self._bytes(_TEMPLATE), weights, name)
            self._graph = ObservationGraph(model, name)
        return self._graph

    def attachments(self) -> dict[str, Tensor]:
        return dict(self._attachments)

    def state_dict(self) -> dict[str, Tensor]:
        return dict(self._weights)

    def _bytes(self, name: str) -> bytes:
        tensor = self._attachments.get(name, torch.empty(0))
        return tensor.flatten().view(torch.uint8).numpy().tobytes()


@contextmanager
def _in_eval_mode(module: nn.Module) -> Iterator[None]:
    """Each layer gets its own mode back, since the module may be in the midst of training."""
    training = [layer for layer in module.modules() if layer.training]
    if training:
        module.eval()
    try:
        yield
    finally:
        for layer in training:
            layer.training = True


# Making a module, in this process or in a worker.


def trainable_network(config: NetworkConfig) -> ModuleNetwork:
    network = ModuleNetwork(make_module(config), config)
    _check_trainable(network.module, config.name)
    return network


def make_module(config: NetworkConfig) -> nn.Module:
    """A module of our own on the CPU, even where the user gave, or always returns, the same one."""
    maker = config.maker
    if maker is None:
        if config.factory is None:
            raise BadInput(
                f"The network {config.name} was given as a Python object, which a run cannot "
                f"keep. Give it again: network={config.name}, or --network FILE.py:{config.name}."
            )
        with torch.random.fork_rng(devices=[]):  # Only the first import would draw, or seed.
            maker = find_factory(config.factory, "a torch module")
    with users_code(f"Calling {config.name}()"):
        module = maker if isinstance(maker, nn.Module) else maker()
    if not isinstance(module, nn.Module):
        raise BadInput(f"{config.name}() must return a torch.nn.Module, not {quote(module)}.")
    with users_code(f"Copying {config.name}"):
        return copy.deepcopy(module).cpu()


def pickle_for_workers(content: object, maker: Any) -> bytes:
    """`content` holds `maker`, whose code goes with it unless a worker could import that."""
    parts = maker.modules() if isinstance(maker, nn.Module) else [maker]
    with ExitStack() as cleanup:
        for name in {getattr(part, "__module__", None) for part in parts}:
            if name in sys.modules and not PathFinder.find_spec(name.partition(".")[0]):
                cloudpickle.register_pickle_by_value(sys.modules[name])
                cleanup.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(content))


# Calling a module, and refusing one that is not a policy.

_TRIAL_SIZE = 67  # No size of the game's, so that no axis can pass for the batch.
_MOST_ROUNDING = 1e-4  # Between two calls on the same positions, as a share of the largest logit.
_MOST_MIXING = 0.05  # As a share of how positions differ. Quantising a batch gives less.
_MASKED = -1e3  # A logit below this is a mask, whose size would drown the others.
_MOST_BYTES = 480 << 20  # A policy file must also have room for the graph and the critic.
_EXPECTED = f"logits of shape (B, {NUM_CARDS}), or (logits, values of shape (B,))"


class Outputs(NamedTuple):
    logits: Tensor  # (B, 52)
    values: Tensor | None  # (B,)


def _device_of(module: nn.Module) -> torch.device:
    return next(chain(module.parameters(), module.buffers(), [torch.empty(0)])).device


def call_module(module: nn.Module, observations: Observation, name: str) -> Outputs:
    """Its outputs, or one message that says how they are not a policy's."""
    size, has_gradients = len(observations), torch.is_grad_enabled()
    doing = f"On observations of shape {observations.shape}, {name}"
    # Not in inference mode: what the module caches there could not be trained with afterwards.
    with torch.inference_mode(False), torch.set_grad_enabled(has_gradients), users_code(doing):
        output = module(torch.from_numpy(observations).to(_device_of(module)))
    logits, values = (
        output if isinstance(output, tuple | list) and len(output) == 2 else (output, None)
    )
    if size == 1 and isinstance(values, Tensor) and values.ndim == 0:
        values = values[None]  # A bare `squeeze()` takes the batch axis too.
    if not _is_floats(logits, size, NUM_CARDS) or not (values is None or _is_floats(values, size)):
        raise BadInput(f"{doing} returned {_describe(output)}. It must return {_EXPECTED}.")
    return Outputs(logits, values)


@torch.no_grad()
def check_outputs(module: nn.Module, name: str) -> bool:
    """Try it on batches and on one position. Gives whether it returns values."""
    _check_independent(module, name, _TRIAL_SIZE)
    _check_independent(module, name, 1)
    return call_module(module, observations_of(trial_info_states(1)), name).values is not None


def _check_independent(module: nn.Module, name: str, size: int) -> None:
    """A position's outputs must follow from that position alone, as they will in a saved policy.

    It is judged by its outputs, so a cache that changes none of them is no fault.
    """
    positions, others = np.split(observations_of(trial_info_states(2 * size)), 2)
    others[1::2] = positions[1::2]
    first, beside_others, again = (
        _same_draws(module, observations.copy(), name)
        for observations in (positions, others, positions)
    )
    if (again - first).abs().max() > _MOST_ROUNDING * first.abs().max():
        fault = "keeps state between calls: it gave the same positions other outputs the next time"
    elif size > 1 and (beside_others - first)[1::2].std() > _MOST_MIXING * first.std(0).mean():
        fault = "mixes the rows of a batch: a position's outputs changed with those beside it"
    else:
        return
    raise BadInput(
        f"{name} {fault}. Each row is another table's or seat's, and a saved policy has no memory. "
        "It needs none, since the observation already holds the whole hand so far."
    )


def _same_draws(module: nn.Module, observations: Observation, name: str) -> Tensor:
    """(B, 52 or 53) outputs, with the same random numbers each time, so that noise is no state."""
    device, states = _device_of(module), (random.getstate(), np.random.get_state())  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            outputs = call_module(module, observations, name)
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
    _check_finite(outputs, name)
    joined = torch.column_stack([part for part in outputs if part is not None]).float()
    return joined.where(joined > _MASKED, 0)


def _check_trainable(module: nn.Module, name: str) -> None:
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    if not weights:
        raise BadInput(f"{name} has no trainable weights.")
    if others := {weight.dtype for weight in weights} - {torch.float32}:
        raise BadInput(f"{name} has weights of {others.pop()}; training needs torch.float32.")
    if extras := [key for key, part in module.state_dict().items() if not torch.is_tensor(part)]:
        raise BadInput(f"{name} has state that is no tensor, and cannot be saved: {extras[0]}.")
    if sum(tensor.nbytes for tensor in module.state_dict().values()) > _MOST_BYTES:
        raise BadInput(f"{name} is too large for a policy: the limit is {_MOST_BYTES >> 20} MB.")
    trial = copy.deepcopy(module).train()  # Training mode would move its running statistics.
    with torch.enable_grad():
        outputs = call_module(trial, observations_of(trial_info_states(_TRIAL_SIZE)), name)
        _check_finite(outputs, name)
        if not outputs.logits.requires_grad:
            raise BadInput(f"{name} has no trainable weights that its logits depend on.")
        with users_code(f"The backward pass of {name}"):
            outputs.logits.sum().backward()
    # Weights that start at zero, as a gate's or a last layer's may, would hide any state.
    with torch.no_grad():
        for weight in trial.parameters():
            if weight.requires_grad and not weight.any():
                weight.copy_(torch.arange(weight.numel()).cos().view_as(weight) / 10)
        _check_independent(trial.eval(), name, _TRIAL_SIZE)


def _check_finite(outputs: Outputs, name: str) -> None:
    for part, tensor in outputs._asdict().items():
        if tensor is not None and not tensor.isfinite().all():
            raise BadInput(
                f"{name} returned {part} that are not finite. It must return {_EXPECTED}, "
                "all finite; kafa masks the illegal cards."
            )


def _is_floats(output: object, *shape: int) -> bool:
    return isinstance(output, Tensor) and output.is_floating_point() and output.shape == shape


def _describe(output: object) -> str:
    if isinstance(output, Tensor):
        kind = str(output.dtype).removeprefix("torch.")
        return f"{kind} of shape {tuple(output.shape)}"
    if isinstance(output, tuple | list):
        return f"({', '.join(map(_describe, output[:5]))})"
    return f"a {type(output).__name__}"


# Tracing a module to ONNX.

_TRACE_SIZE = 256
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


class _Tracer:
    """Keeps an ONNX graph in step with a module that is being trained.

    The copies of one network share it, and so share one trace.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._template: bytes | None = None
        self._obstacle: str | None = None

    def __deepcopy__(self, _memo: dict[int, Any]) -> "_Tracer":
        return self

    def graph_of(self, module: nn.Module) -> ObservationGraph:
        try:
            return self._trace(module).graph
        except BadInput as obstacle:
            raise BadInput(f"{self._name} cannot be exported: {_clause(obstacle)}.") from obstacle

    def attachments_of(self, module: nn.Module) -> dict[str, Tensor]:
        """Never refuses: a policy without a graph still keeps its weights."""
        if self._obstacle is None:
            try:
                template, _, difference = self._trace(module)
                return {_TEMPLATE: _as_tensor(template), _DIFFERENCE: torch.tensor(difference)}
            except BadInput as obstacle:
                self._obstacle = _clause(obstacle)
                logging.getLogger("kafa").warning(
                    f"{self._name} cannot be exported: {self._obstacle}. Training goes on and is "
                    "saved, but until that is mended the run plays only through load_network."
                )
        return {_OBSTACLE: _as_tensor(self._obstacle.encode())}

    def _trace(self, module: nn.Module) -> _Traced:
        if not all(map(find_spec, _NEEDED)):
            raise BadInput("it needs the 'export' extra (pip install \".[export]\")")
        from kafa.agents.nets.tracing import trace_template  # Its imports take seconds.

        with torch.random.fork_rng(devices=[]):
            network = _LogitsOnly(module).eval()
            # A trace goes stale if the module keeps something that changes outside its weights.
            if self._template is not None:
                traced = self._compare(self._template, network)
                if traced.difference <= _MOST_DIFFERENCE:
                    return traced
            example = {"observation": torch.from_numpy(observations_of(trial_info_states(3)))}
            self._template = trace_template(copy.deepcopy(network), example, ["logits"])
            traced = self._compare(self._template, network)
        if not traced.difference <= _MOST_DIFFERENCE:
            raise BadInput(
                f"its graph's probabilities differ from its own by {traced.difference:.2g}. "
                "It may draw random numbers in eval mode"
            )
        return traced

    @torch.no_grad()
    def _compare(self, template: bytes, network: _LogitsOnly) -> _Traced:
        name, info_states = "its graph", trial_info_states(_TRACE_SIZE)
        graph = ObservationGraph(fill_template(template, network.state_dict(), name), name)
        wanted = call_module(network, observations_of(info_states), self._name).logits.numpy()
        both = np.stack([logits_by_slot(wanted, info_states), graph.logits(info_states)])
        ours, theirs = torch.from_numpy(both).softmax(2)
        return _Traced(template, graph, float((ours - theirs).abs().max()))


def _clause(obstacle: BadInput) -> str:
    return str(obstacle).rstrip(".")


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)
