"""A user's own network: any torch module, or ONNX graph, from the observation to 52 logits."""

import copy
import logging
import sys
from abc import abstractmethod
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
from kafa.agents.nets.network import Network
from kafa.agents.nets.onnx_graph import ObservationGraph, fill_template
from kafa.agents.nets.shape import ModuleShape
from kafa.agents.nets.tensors import Known, observation_of
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NO_CARD, NUM_CARDS
from kafa.envs.engine.table import Cards, InfoStates
from kafa.envs.observation import Observation

# Calls a user's module, and refuses one whose answers are not a policy's.

_TRIAL_SIZE = 67  # No size of the game's, so that no axis can pass for the batch.
_MOST_BYTES = 480 << 20  # A policy file must also have room for the graph and the critic.
_EXPECTED = f"logits of shape (B, {NUM_CARDS}), or (logits, values of shape (B,))"


class Answer(NamedTuple):
    logits: Tensor  # (B, 52)
    values: Tensor | None  # (B,)


def device_of(module: nn.Module) -> torch.device:
    return next(chain(module.parameters(), module.buffers(), [torch.empty(0)])).device


def ask(module: nn.Module, observations: Observation, name: str) -> Answer:
    size, has_gradients = len(observations), torch.is_grad_enabled()
    doing = f"On observations of shape {observations.shape}, {name}"
    # Not in inference mode: what the module caches there could not be trained with afterwards.
    with torch.inference_mode(False), torch.set_grad_enabled(has_gradients), users_code(doing):
        output = module(torch.from_numpy(observations).to(device_of(module)))
    logits, values = (
        output if isinstance(output, tuple | list) and len(output) == 2 else (output, None)
    )
    if size == 1 and isinstance(values, Tensor) and values.ndim == 0:
        values = values[None]  # A bare `squeeze()` takes the batch axis too.
    if not _is_floats(logits, size, NUM_CARDS) or not (values is None or _is_floats(values, size)):
        raise BadInput(f"{doing} returned {_describe(output)}. It must return {_EXPECTED}.")
    return Answer(logits, values)


@torch.no_grad()
def check_answers(module: nn.Module, name: str) -> bool:
    """Try it on a batch and on one position. Gives whether it returns values."""
    for size in (_TRIAL_SIZE, 1):
        answer = ask(module, observations_of(trial_info_states(size)), name)
        _check_finite(answer, name)
    return answer.values is not None


def check_trainable(module: nn.Module, name: str) -> None:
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
        answer = ask(trial, observations_of(trial_info_states(_TRIAL_SIZE)), name)
        _check_finite(answer, name)
        if not answer.logits.requires_grad:
            raise BadInput(f"{name} has no trainable weights that its logits depend on.")
        with users_code(f"The backward pass of {name}"):
            answer.logits.sum().backward()


def _check_finite(answer: Answer, name: str) -> None:
    for part, tensor in answer._asdict().items():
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


# Keeps an ONNX graph in step with a module that is being trained.

TEMPLATE, DIFFERENCE, OBSTACLE = "template", "difference", "obstacle"
"""A policy file's attachments: the first two, or else the last."""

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
        from kafa.agents.nets.tracing import trace_template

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
                "It may draw random numbers, or mix the rows of a batch, in eval mode"
            )
        return traced

    @torch.no_grad()
    def _compare(self, template: bytes, network: _LogitsOnly) -> _Traced:
        name, info_states = "its graph", trial_info_states(_TRACE_SIZE)
        graph = ObservationGraph(fill_template(template, network.state_dict(), name), name)
        wanted = ask(network, observations_of(info_states), self._name).logits.numpy()
        both = np.stack([logits_by_slot(wanted, info_states), graph.logits(info_states)])
        ours, theirs = torch.from_numpy(both).softmax(2)
        return _Traced(template, graph, float((ours - theirs).abs().max()))


def _clause(obstacle: BadInput) -> str:
    return str(obstacle).rstrip(".")


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


# A user's module, or a graph of one, behind the interface that train, play and export share.


class ObservationInputs(NamedTuple):
    observations: Observation
    legal: Cards  # (B, 13)


class ObservationNetwork(Network):
    """It reads the env's observation, and the critic cannot look inside it."""

    shape: ModuleShape
    widths = None

    @abstractmethod
    def answer(self, observations: Observation) -> Answer: ...

    @abstractmethod
    def graph(self) -> ObservationGraph:
        """Its ONNX graph, with the weights that it has now."""

    def inputs_of(self, info_states: InfoStates, *, in_bfloat16: bool = False) -> ObservationInputs:
        return ObservationInputs(observations_of(info_states), legal_by_slot(info_states))

    def forward(self, inputs: ObservationInputs) -> tuple[Tensor, Tensor | None]:
        logits, values = self.answer(inputs.observations)
        legal = torch.from_numpy(inputs.legal).to(logits.device)
        by_slot = logits.gather(1, legal.clamp(min=0)).float()
        return by_slot.masked_fill(legal == NO_CARD, MASKED_LOGIT), values

    def card_logits(self, known: Known) -> Tensor:
        return self.answer(observation_of(known).numpy()).logits


class ModuleNetwork(ObservationNetwork):
    def __init__(self, module: nn.Module, shape: ModuleShape) -> None:
        super().__init__()
        self.module, self.shape = module, shape
        self._tracer = Tracer(shape.name)
        with _in_eval_mode(module):
            self.has_values = check_answers(module, shape.name)

    def answer(self, observations: Observation) -> Answer:
        return ask(self.module, observations, self.shape.name)

    def logits(self, info_states: InfoStates) -> Logits:
        with torch.no_grad(), _in_eval_mode(self.module):
            card_logits = self.answer(observations_of(info_states)).logits.float().cpu().numpy()
        logits = logits_by_slot(card_logits, info_states)
        if not np.isfinite(logits).all():
            raise BadInput(f"{self.shape.name} gave a legal card a logit that is not finite.")
        return logits

    def graph(self) -> ObservationGraph:
        return self._tracer.graph_of(self.module)

    def attachments(self) -> dict[str, Tensor]:
        return self._tracer.attachments_of(self.module)

    def switches(self) -> list[nn.Module]:
        return list(self.modules())  # We cannot tell what a stranger's silent unit is for.


class GraphNetwork(ObservationNetwork):
    """It plays and exports, and cannot be trained."""

    def __init__(self, graph: ObservationGraph | None, shape: ModuleShape) -> None:
        super().__init__()
        self._graph, self.shape = graph, shape

    def answer(self, observations: Observation) -> Answer:
        return Answer(torch.from_numpy(self.graph().card_logits(observations)), None)

    def logits(self, info_states: InfoStates) -> Logits:
        return self.graph().logits(info_states)

    def for_play(self) -> Callable[[InfoStates], Logits]:
        return self.graph().logits

    def graph(self) -> ObservationGraph:
        assert self._graph is not None
        return self._graph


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


# A user's network as a policy file has it: weights and a graph, and none of the user's code.

_LONGEST_OBSTACLE = 1_000


class StoredNetwork(GraphNetwork):
    """Its graph is made when first needed: fine-tuning wants only the weights."""

    def __init__(
        self,
        shape: ModuleShape,
        weights: Mapping[str, Tensor],
        attachments: Mapping[str, Tensor],
        path: Path,
    ) -> None:
        super().__init__(None, shape.model_copy(update={"factory": None}))
        self._weights, self._attachments, self._path = dict(weights), dict(attachments), path

    @property
    def difference(self) -> float:
        """Between its graph's probabilities and PyTorch's, when it was saved."""
        return float(self._attachments.get(DIFFERENCE, torch.zeros(1)).sum())

    def state_dict(self, *_: Any, **__: Any) -> Any:
        return dict(self._weights)

    def attachments(self) -> dict[str, Tensor]:
        return dict(self._attachments)

    def graph(self) -> ObservationGraph:
        if self._graph is None:
            if TEMPLATE not in self._attachments:
                obstacle = self._bytes(OBSTACLE)[:_LONGEST_OBSTACLE].decode(errors="replace")
                raise BadInput(
                    f"{self._path} has no graph to play or export, since {self.shape.name} could "
                    f"not be exported: {obstacle}. Its weights are whole. Mend that and run kafa "
                    "train --resume, or play it in Python through kafa.train.load_network."
                )
            name = str(self._path)
            model = fill_template(self._bytes(TEMPLATE), self._weights, name)
            self._graph = ObservationGraph(model, name)
        return self._graph

    def _bytes(self, name: str) -> bytes:
        tensor = self._attachments.get(name, torch.empty(0))
        return tensor.flatten().view(torch.uint8).numpy().tobytes()


# Makes a user's module for training, in this process or in another.


def make_network(shape: ModuleShape) -> ModuleNetwork:
    network = ModuleNetwork(make_module(shape), shape)
    check_trainable(network.module, shape.name)
    return network


def make_module(shape: ModuleShape) -> nn.Module:
    """A module of our own on the CPU, even where the user gave, or always returns, the same one."""
    maker = shape.maker
    if maker is None:
        if shape.factory is None:
            raise BadInput(
                f"The network {shape.name} was given as a Python object, which a run cannot "
                f"keep. Give it again: network={shape.name}, or --network FILE.py:{shape.name}."
            )
        with torch.random.fork_rng(devices=[]):  # Only the first import would draw, or seed.
            maker = find_factory(shape.factory, "a torch module")
    with users_code(f"Calling {shape.name}()"):
        module = maker if isinstance(maker, nn.Module) else maker()
    if not isinstance(module, nn.Module):
        raise BadInput(f"{shape.name}() must return a torch.nn.Module, not {quote(module)}.")
    with users_code(f"Copying {shape.name}"):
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
