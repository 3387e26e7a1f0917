"""Runs an export's WebAssembly for its check. wasmtime gives it no file, clock or network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import wasmtime
from numpy.typing import NDArray

from kafa.agents.nets.linear import Floats
from kafa.agents.onnx import Numbers, graph_inputs_of, rule_values_of
from kafa.envs.cards import Card
from kafa.envs.engine.table import InfoStates, rules_of
from kafa.export.checking import ExportMismatch
from kafa.export.engine.layout import CALL, rules_numbers


class WasmEngine:
    """Our engine or a user's network, called as js/wasm.mjs calls it."""

    def __init__(self, code: bytes, is_v2: bool) -> None:
        self._store = wasmtime.Store()
        module = wasmtime.Module(self._store.engine, code)
        if module.imports:
            raise ExportMismatch("one of its operators needs an operating system")
        self._exports: Any = wasmtime.Instance(self._store, module, []).exports(self._store)
        self._address, self._call = self._run("call_address"), np.zeros(1, CALL)
        self._call["is_v2"] = is_v2

    def set_arrays(self, arrays: Sequence[Floats]) -> None:
        """Later calls must give the same sizes."""
        for place, array in zip(self._call["arrays"][0], arrays, strict=False):
            place[:] = place[0] or self._run("allocate", array.nbytes), array.size
            self._write(int(place[0]), array.astype("<f4"))

    def outputs(self, info_states: InfoStates) -> tuple[Numbers, NDArray[np.float32]]:
        calls = np.repeat(self._call, len(info_states))
        calls["seen"] = info_states
        for name, rows in {
            **graph_inputs_of(info_states),
            "rules": rule_values_of(info_states),
        }.items():
            calls["inputs"][name] = rows.reshape(len(rows), -1)
        chances = np.array([self._enter("run_network", call)["probabilities"] for call in calls])
        return chances.argmax(1).astype(np.int32), chances

    def search(self, root: InfoStates, deals: int) -> Card:
        """The expert's card, at a seed of 0."""
        self._call["info"], self._call["argument"] = root, deals
        self._call["rules"] = np.array(rules_numbers(rules_of(root[0])), "<i4").view(CALL["rules"])
        self._call[0] = self._enter("search", self._call)
        return int(self._call["card"][0])

    def _enter(self, entry: str, call: Any) -> Any:
        self._write(self._address, call)
        if self._run(entry):
            raise ExportMismatch("it refused a sound position")
        end = self._address + CALL.itemsize
        return np.frombuffer(self._exports["memory"].read(self._store, self._address, end), CALL)[0]

    def _write(self, address: int, content: Any) -> None:
        self._exports["memory"].write(self._store, content.tobytes(), address)

    def _run(self, name: str, *arguments: int) -> Any:
        try:
            return self._exports[name](self._store, *arguments)
        except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
            cause = str(error).strip().splitlines()[-1].strip()
            raise ExportMismatch(f"it crashed ({cause})") from None
