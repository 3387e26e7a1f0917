"""Reads an ONNX file. What is unsound is refused before onnxruntime sees it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kafa.configs.errors import BadInput, quote
from kafa.configs.extras import require_extra
from kafa.configs.files import read_bytes

MAX_ONNX_BYTES = 512 << 20
STANDARD_DOMAINS = ("", "ai.onnx")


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
