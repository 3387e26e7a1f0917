"""The C of the `wasm` and `c` targets: its files, building it, and running it for the check.

Both are built for WebAssembly by zig and run by wasmtime. pip installs those two, so an export
needs no compiler on the machine, and a user's network runs in a sandbox.
"""

import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill
from typing import Any

import numpy as np
import wasmtime
from numpy.typing import NDArray

from kafa.agents.onnx import Numbers, graph_inputs_of, rule_values_of
from kafa.configs.errors import BadInput
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, PASS_SIZE, Card
from kafa.envs.engine.table import MOON_NAMES, PASSING, InfoStates, rules_of
from kafa.envs.rules import DIRECTION_NAMES, MAX_PASS_CYCLE, Rules
from kafa.export.checking import TOLERANCE, Case, ExportMismatch
from kafa.export.javascript import read_source
from kafa.export.network_c import CNetwork

_INCLUDES = ("math", "stdarg", "stdbool", "stdio", "stdlib", "string")

# kafa_bot.h's structs. Every field is an int32, so they have no padding on any machine.
CARDS = np.dtype([("count", "<i4"), ("cards", "<i4", HAND_SIZE)])
POSITION = np.dtype(
    [
        ("seat", "<i4"),
        ("pass_direction", "<i4"),
        *((name, CARDS) for name in ("hand", "passed", "received", "legal")),
        ("totals", "<i4", NUM_SEATS),
        ("num_plays", "<i4"),
        ("plays", "<i4", (NUM_CARDS, 2)),
    ]
)


def position_structs(info_states: InfoStates) -> NDArray[Any]:
    """A `KafaPosition` for each info state."""
    inputs, structs = graph_inputs_of(info_states), np.zeros(len(info_states), POSITION)
    for name in ("seat", "pass_direction", "totals"):
        structs[name] = inputs[name]
    for name in ("hand", "passed", "received", "legal"):
        structs[name]["count"] = (inputs[name] >= 0).sum(1)
        structs[name]["cards"][:, : inputs[name].shape[1]] = inputs[name].clip(0)
    structs["num_plays"] = info_states["num_played"]
    structs["plays"] = np.stack([inputs["players"], inputs["plays"]], 2).clip(0)
    return structs


def rules_struct(rules: Rules) -> Numbers:
    """A `KafaRules`, as numbers. Its fields are in the order of `Rules`."""
    values = dict(rules) | {
        "heart_points": rules.heart_points == "rank",
        "moon": MOON_NAMES.index(rules.moon),
    }
    cycle = [DIRECTION_NAMES.index(word) for word in rules.pass_cycle]
    del values["pass_cycle"], values["reset_totals"]
    padding = [0] * (MAX_PASS_CYCLE - len(cycle))
    return np.array([*values.values(), len(cycle), *cycle, *padding], "<i4")


# The files of the `c` target.


def c_files(
    network: CNetwork, manifest: Mapping[str, Any], cases: Sequence[Case]
) -> dict[str, str]:
    rules = rules_struct(Rules(**manifest["rules"])).tolist()
    weights = np.concatenate([each.ravel() for each in network.weights])
    settings = (
        "static const KafaRules EXPORTED_RULES = "
        f"{_braces([*rules[:-MAX_PASS_CYCLE], rules[-MAX_PASS_CYCLE:]])};\n"
        f"static const EasyFaults EASY_FAULTS = {_braces(manifest['easy_faults'].values())};\n"
        "static const float WEIGHTS[NUM_WEIGHTS] = {\n"
        + "".join(f"{_floats(weights[at : at + 8])},\n" for at in range(0, len(weights), 8))
        + "};\n"
    )
    heading = "/* A Hearts bot, written by `kafa export`. kafa_bot.h describes the interface. */\n"
    example = read_source("c/example.c").replace("/* tolerance */", str(TOLERANCE))
    return {
        "kafa_bot.h": read_source("c/kafa_bot.h"),
        "kafa_bot.c": heading + _joined(network, settings, read_source("c/bot.c")),
        "example.c": example.replace("/* cases */", "\n    ".join(map(_case_in_c, cases))),
        "KafaBot.cs": read_source("c/KafaBot.cs"),
    }


def _joined(network: CNetwork, *rest: str) -> str:
    includes = "".join(f"#include <{name}.h>\n" for name in _INCLUDES) + '#include "kafa_bot.h"\n'
    shared = (read_source(f"c/{name}.c") for name in ("rules", "levels"))
    return "\n".join([includes, *shared, network.source, *rest])


def _case_in_c(case: Case) -> str:
    (struct,) = position_structs(case.info)
    lists = [
        [int(each["count"]), each["cards"][: each["count"]].tolist() or [0]]
        for each in (struct[name] for name in ("hand", "passed", "received", "legal"))
    ]
    plays = struct["plays"][: max(1, struct["num_plays"])].tolist()
    position = [struct["seat"], struct["pass_direction"], *lists, struct["totals"].tolist()]
    fields = [
        [*position, struct["num_plays"], plays],
        int(case.info[0]["phase"] == PASSING),
        case.random,
        list(case.cards.values()),
        [_floats(case.probabilities[lists[-1][1]].round(7))],
    ]
    return fill(_braces(fields) + ",", 96, subsequent_indent=" " * 5, break_on_hyphens=False)


def _braces(values: Iterable[Any]) -> str:
    parts = (_braces(value) if isinstance(value, list) else str(value) for value in values)
    return "{" + ", ".join(parts) + "}"


def _floats(values: NDArray[np.float32]) -> str:
    """The shortest literals that give these floats exactly."""
    special = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
    return ", ".join(special.get(text, f"{text}f") for text in map(str, values))


# Building and running.

_FLAGS = (
    *("-target", "wasm32-wasi", "-mexec-model=reactor", "-Wl,-z,stack-size=1048576", "-s", "-w"),
    *("-O2", "-msimd128", "-fno-unroll-loops"),
    # Sums may be reordered, so that they vectorise. Infinities and division stay exact.
    *("-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math"),
)


def _build(source: str, exports: Iterable[str] = ()) -> bytes:
    with TemporaryDirectory() as folder:
        Path(folder, "kafa_bot.h").write_text(read_source("c/kafa_bot.h"), "utf-8")
        Path(folder, "kafa_bot.c").write_text(source, "utf-8")
        flags = [*_FLAGS, *(f"-Wl,--export={name}" for name in exports)]
        command = [sys.executable, "-m", "ziglang", "cc", *flags, "kafa_bot.c", "-o", "bot.wasm"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            lines = done.stderr.splitlines() or [f"it ended with status {done.returncode}"]
            cause = next((line for line in lines if "error" in line), lines[-1])
            raise BadInput(f"zig could not build the bot: {cause.strip()}. Nothing was written.")
        return Path(folder, "bot.wasm").read_bytes()


class _Instance:
    """A WebAssembly module, running. It is given no file, clock or network."""

    def __init__(self, code: bytes) -> None:
        self._store = wasmtime.Store()
        module = wasmtime.Module(self._store.engine, code)
        linker = wasmtime.Linker(self._store.engine)
        linker.define_unknown_imports_as_traps(module)
        self.has_imports = bool(module.imports)
        self._exports: Any = linker.instantiate(self._store, module).exports(self._store)

    def call(self, name: str, *arguments: float) -> Any:
        try:
            return self._exports[name](self._store, *arguments)
        except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
            raise ExportMismatch(
                f"it crashed ({str(error).strip().splitlines()[-1].strip()})"
            ) from None

    def write(self, address: int, content: bytes) -> int:
        self._exports["memory"].write(self._store, content, address)
        return address

    def read(self, address: int, dtype: str, size: int) -> NDArray[Any]:
        end = address + size * np.dtype(dtype).itemsize
        return np.frombuffer(self._exports["memory"].read(self._store, address, end), dtype)


class WasmNetwork:
    """The network of the `wasm` target, called as js/wasm.mjs calls it."""

    def __init__(self, network: CNetwork) -> None:
        self.code = _build(_joined(network, read_source("c/wasm.c")))
        self._instance = _Instance(self.code)
        if self._instance.has_imports:
            raise ExportMismatch("one of its operators needs an operating system")

    def set_weights(self, weights: NDArray[np.float32]) -> None:
        self._instance.write(
            self._instance.call("weights_address"), weights.astype("<f4").tobytes()
        )

    def outputs(self, info_states: InfoStates) -> tuple[Numbers, NDArray[np.float32]]:
        wasm, rows = self._instance, []
        parts = [*graph_inputs_of(info_states).values(), rule_values_of(info_states)]
        for row in range(len(info_states)):
            wasm.write(wasm.call("inputs_address"), b"".join(part[row].tobytes() for part in parts))
            rows.append(wasm.read(wasm.call("run"), "<f4", NUM_CARDS))
        return np.argmax(rows, 1).astype(np.int32), np.array(rows)


class CBot:
    """kafa_bot.c, called through its header as a game would."""

    _CALLS = ("malloc", "kafa_create", "kafa_play", "kafa_pass", "kafa_probabilities")

    def __init__(self, files: Mapping[str, str]) -> None:
        self._instance = _Instance(_build(files["kafa_bot.c"], self._CALLS))
        self._given, self._random, self._answer, self._error = (
            self._instance.call("malloc", POSITION.itemsize) for _ in range(4)
        )
        self._bots: dict[Rules, int] = {}

    def outputs(self, info_states: InfoStates) -> tuple[Numbers, NDArray[np.float32]]:
        cards, rows = [], []
        for row in range(len(info_states)):
            info = InfoStates(info_states[row : row + 1])
            cards.append(self.choose(info, 1.0, 0.0))
            self._ask("kafa_probabilities", info)
            rows.append(self._instance.read(self._answer, "<f4", NUM_CARDS))
        return np.array(cards, np.int32), np.array(rows)

    def choose(self, info: InfoStates, level: float, random: float) -> Card:
        """The card to play, or the next one to pass."""
        self._instance.write(self._random, np.full(PASS_SIZE, random, "<f8").tobytes())
        is_passing = info[0]["phase"] == PASSING
        self._ask("kafa_pass" if is_passing else "kafa_play", info, level, self._random)
        return int(self._instance.read(self._answer, "<i4", 2)[int(is_passing)])

    def _ask(self, name: str, info: InfoStates, *arguments: float) -> None:
        wasm, rules = self._instance, rules_of(info[0])
        if rules not in self._bots:
            self._call("kafa_create", wasm.write(self._given, rules_struct(rules).tobytes()), 0)
            self._bots[rules] = int(wasm.read(self._answer, "<i4", 1)[0])
        position = wasm.write(self._given, position_structs(info).tobytes())
        self._call(name, self._bots[rules], position, *arguments)

    def _call(self, name: str, *arguments: float) -> None:
        if self._instance.call(name, *arguments, self._answer, self._error):
            message = self._instance.read(self._error, "S256", 1)[0].partition(b"\0")[0].decode()
            raise ExportMismatch(f"it refused a sound position ({message})")
