"""Any ONNX graph from the env's observation to 52 logits. Running one needs no torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.sight_arrays import (
    Logits,
    logits_by_slot,
    observations_of,
    trial_sights,
)
from kafa.agents.graphs.reading import outside_weights
from kafa.agents.graphs.session import Session
from kafa.configs.errors import BadInput
from kafa.envs.cards import NUM_CARDS
from kafa.envs.encoding.observation import OBSERVATION_SIZE, Observation
from kafa.envs.engine.table import Sights

BATCH_AXIS = "batch"

_TRIAL_SIZE = 37
_WANTED = f"one float32 input of shape (B, {OBSERVATION_SIZE}) and logits of shape (B, {NUM_CARDS})"


class ObservationGraph:
    """It takes `model` over, and drops any outputs but the logits, such as values."""

    def __init__(self, model: Any, name: str) -> None:
        if outside_weights(model):
            raise BadInput(f"{name} keeps weights in other files; a kafa policy holds them all.")
        self.input, self.output = _keep_our_ports(model.graph, name)
        self.session = Session(model.SerializeToString(deterministic=True), name)
        self.logits(trial_sights(1))
        try:
            self.card_logits(observations_of(trial_sights(_TRIAL_SIZE)))
        except BadInput as fault:
            raise BadInput(f"{fault} It must take batches of any size.") from None

    def card_logits(self, observations: Observation) -> NDArray[np.float32]:
        (logits,) = self.session.run([self.output], {self.input: observations})
        if logits.shape != (len(observations), NUM_CARDS):
            raise BadInput(
                f"{self.session.name} gave an output of shape {logits.shape}, where logits of "
                f"shape ({len(observations)}, {NUM_CARDS}) are expected."
            )
        return np.asarray(logits, np.float32)

    def logits(self, sights: Sights) -> Logits:
        logits = logits_by_slot(self.card_logits(observations_of(sights)), sights)
        if not np.isfinite(logits).all():
            raise BadInput(f"{self.session.name} gave a legal card a logit that is not finite.")
        return logits


def _keep_our_ports(graph: Any, name: str) -> tuple[str, str]:
    """The names of the observation and the logits, which are left as the only ports."""
    import onnx

    weights = {tensor.name for tensor in graph.initializer}  # Old exporters list them as inputs.
    inputs = [port for port in graph.input if port.name not in weights]
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)
    outputs = [port for port in graph.output if _fits(port, NUM_CARDS, floats)]
    if not (len(inputs) == 1 and _fits(inputs[0], OBSERVATION_SIZE, floats[:1]) and outputs):
        takes, gives = (
            ", ".join(map(onnx.helper.printable_value_info, ports[:5])) or "nothing"
            for ports in (inputs, graph.output)
        )
        raise BadInput(
            f"{name} is an ONNX file, but not a policy that kafa export wrote, nor a graph with "
            f"{_WANTED}. It takes {takes}, and gives {gives}.".replace("%", "")
        )
    observation, logits = inputs[0].name, outputs[0].name
    logits_type = outputs[0].type.tensor_type.elem_type
    # Many a graph that was traced at one batch size runs at any.
    del graph.input[:], graph.output[:], graph.value_info[:]
    port = onnx.helper.make_tensor_value_info
    graph.input.append(port(observation, floats[0], [BATCH_AXIS, OBSERVATION_SIZE]))
    graph.output.append(port(logits, logits_type, [BATCH_AXIS, NUM_CARDS]))
    return observation, logits


def _fits(port: Any, width: int, types: tuple[int, ...]) -> bool:
    """Whether it may be (B, `width`). A size, or the whole shape, can be left unsaid."""
    tensor = port.type.tensor_type
    sizes = [axis.dim_value for axis in tensor.shape.dim]
    has_shape = not tensor.HasField("shape") or (len(sizes) == 2 and sizes[1] in (0, width))
    return tensor.elem_type in types and has_shape
