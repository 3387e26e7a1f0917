"""Runs an ONNX graph."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from kafa.configs.errors import BadInput

_FATAL_ERRORS_ONLY = 4


class Session:
    """onnxruntime's, except that it can be copied and that its errors are `BadInput`."""

    def __init__(self, content: bytes, name: str) -> None:
        self.content, self.name = content, name

    @cached_property
    def runtime(self) -> Any:
        import onnxruntime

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
