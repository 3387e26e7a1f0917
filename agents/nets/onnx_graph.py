"""ONNX graphs: reading them safely, and running them. None of it needs torch.

What is unsound is refused before onnxruntime sees it.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kafa.agents.logits import Logits, logits_by_slot, observations_of, trial_info_states
from kafa.configs.errors import BadInput, quote, require_extra
from kafa.configs.files import read_bytes
from kafa.envs.cards import NUM_CARDS
from kafa.envs.engine.table import InfoStates
from kafa.envs.observation import OBSERVATION_SIZE, Observation

if TYPE_CHECKING:
    from torch import Tensor

MAX_ONNX_BYTES = 512 << 20
STANDARD_DOMAINS = ("", "ai.onnx")
BATCH_AXIS = "batch"

_FATAL_ERRORS_ONLY = 4
_TRIAL_SIZE = 37
_WANTED = f"one float32 input of shape (B, {OBSERVATION_SIZE}) and logits of shape (B, {NUM_CARDS})"


def read_file(path: Path) -> bytes:
    return read_bytes(path, "policy", MAX_ONNX_BYTES)


def parse_model(content: bytes, name: str) -> Any:
    require_extra("export", f"Opening {name}", "onnx", "onnxruntime")
    import onnx

    try:
        model = onnx.load_model_from_string(content)
    except Exception:  # Each of protobuf's back ends has errors of its own.
        model = onnx.ModelProto()
    if not model.HasField("graph"):
        raise BadInput(f"{name} is damaged, or is not an ONNX file.")
    return model


def metadata_of(model: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}


def opset_of(model: Any) -> int:
    return max(
        (int(o.version) for o in model.opset_import if o.domain in STANDARD_DOMAINS), default=0
    )


def outside_weights(model: Any) -> list[Any]:
    """The tensors whose content is in another file."""
    import onnx

    tensors = (part for part in parts_of(model) if isinstance(part, onnx.TensorProto))
    return [t for t in tensors if t.external_data or t.data_location == t.EXTERNAL]


def take_in_weights(model: Any, path: Path) -> None:
    """Move into `model` what torch's exporter leaves beside it, in a `.data` file.

    No other file is read, so that a stranger's graph cannot take one in as its weights.
    """
    files: dict[str, bytes] = {}
    size = 0
    for tensor in outside_weights(model):
        place = {entry.key: entry.value for entry in tensor.external_data}
        name, offset, length = (place.get(key, "0") for key in ("location", "offset", "length"))
        if Path(name).name != name or not name.endswith(".data"):
            raise BadInput(
                f"{path} keeps weights in other files, such as {quote(name)}. Only a .data file "
                "beside it is read: save the graph as one file."
            )
        if name not in files:
            files[name] = read_file(path.with_name(name))
        try:
            start = int(offset)
            tensor.raw_data = content = files[name][start : start + int(length) or None]
        except ValueError:
            raise BadInput(f"{path} is damaged: it misplaces its weights in {name}.") from None
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        size += len(content)
        if max(size, sum(map(len, files.values()))) > MAX_ONNX_BYTES:
            raise BadInput(f"{path} is too large for a policy: the limit is 512 MB.")


def parts_of(message: Any) -> Iterator[Any]:
    """A protobuf message and every message inside it, however deep."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from parts_of(part)


def import_onnxruntime() -> Any:
    """The module, with its telemetry off."""
    import onnxruntime

    # Importing kafa sets this variable, but Windows' build ignores it.
    if os.environ.get("ORT_DISABLE_TELEMETRY") != "0":
        onnxruntime.disable_telemetry_events()
    return onnxruntime


class Session:
    """onnxruntime's, except that it can be copied and that its errors are `BadInput`."""

    def __init__(self, content: bytes, name: str) -> None:
        self.content, self.name = content, name

    @cached_property
    def runtime(self) -> Any:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        # One thread gives the same results however many workers a benchmark has.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ERRORS_ONLY
        try:
            return onnxruntime.InferenceSession(self.content, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise BadInput(
                f"{self.name} is damaged, or cannot run here: onnxruntime says: {error}"
            ) from None

    def run(self, outputs: Sequence[str], inputs: Mapping[str, NDArray[Any]]) -> list[Any]:
        runtime = self.runtime
        try:
            return list(runtime.run(list(outputs), inputs))
        except Exception as error:
            raise BadInput(f"{self.name} failed to run: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self.content, self.name)


def fill_template(template: bytes, weights: "Mapping[str, Tensor]", name: str) -> Any:
    """The ONNX model that has these weights.

    A template is a graph that takes a module's weights as inputs, named as in its `state_dict`.
    Tracing takes seconds and filling a template takes none, so one trace serves a whole run.
    """
    model = parse_model(template, name)
    from onnx.numpy_helper import from_array

    for port in list(model.graph.input):
        if port.name in weights:
            array = weights[port.name].detach().cpu().numpy()
            model.graph.initializer.append(from_array(array, port.name))
            model.graph.input.remove(port)
    return model


class ObservationGraph:
    """Any graph from the observation to 52 logits.

    It takes `model` over, and drops any other outputs, such as values.
    """

    def __init__(self, model: Any, name: str) -> None:
        if outside_weights(model):
            raise BadInput(f"{name} keeps weights in other files; a kafa policy holds them all.")
        self.input, self.output = _keep_our_ports(model.graph, name)
        self.session = Session(model.SerializeToString(deterministic=True), name)
        self.logits(trial_info_states(1))
        try:
            self.card_logits(observations_of(trial_info_states(_TRIAL_SIZE)))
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

    def logits(self, info_states: InfoStates) -> Logits:
        logits = logits_by_slot(self.card_logits(observations_of(info_states)), info_states)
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
