"""The files of the `c` target, and a user's own network as WebAssembly.

kafa_bot.c is the engine as wasm2c wrote it, a little runtime for that, the weights, and c/'s calls.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.agents.nets.linear import Floats
from kafa.agents.purpose import LANGUAGES, Clause, phrases
from kafa.agents.purpose_rules import Code
from kafa.agents.search.expert import MAX_DEALS
from kafa.configs.errors import BadInput
from kafa.envs.rules import DIRECTION_NAMES, Rules
from kafa.envs.view import View
from kafa.export.checking import TOLERANCE, Case
from kafa.export.engine.layout import (
    ADVICE_RECORDS,
    CALL,
    GAME_VERSION,
    GRAPH_INPUTS,
    OPTIONS,
    REFUSALS,
    Option,
    offsets_of,
    rules_numbers,
)
from kafa.export.engine.parts import read_part
from kafa.export.javascript import read_source

_HEADING = """\
/* A Hearts bot, written by `kafa export`. kafa_bot.h describes the interface.
 * The engine in it is kafa's own kernels, compiled to C by wabt's wasm2c. Do not edit it. */
"""
_INCLUDES = "".join(
    f"#include <{name}.h>\n" for name in ("math", "stdbool", "stdint", "stdio", "stdlib", "string")
)
# What a bot reserves at first, besides its weights. The system gives only the pages that it uses.
_SCRATCH_BYTES, _SEARCH_BYTES = 3 << 20, 48 << 20


def c_files(
    manifest: Mapping[str, Any],
    cases: Sequence[Case],
    arrays: Sequence[Floats],
    *,
    is_v2: bool = False,
    graph: str | None = None,
) -> dict[str, str]:
    """`graph` is the C of a user's own network, which `arrays` then belong to."""
    deals, weights = manifest.get("expert", {}).get("deals", 0), np.concatenate(arrays)
    sizes = [] if graph else [array.size for array in arrays]
    memory = 4 * sum(sizes) + (_SEARCH_BYTES if deals else _SCRATCH_BYTES)
    refusals = "".join(f"{_braces(map(json.dumps, refusal))},\n" for refusal in REFUSALS)
    rows = "".join(f"{_floats(weights[at : at + 8])},\n" for at in range(0, len(weights), 8))
    settings = f"""\
#define EXPERT_DEALS {deals}
enum {{ MOST_DEALS = {MAX_DEALS}, GAME_VERSION = {GAME_VERSION}, FIRST_MEMORY = {memory} }};
static const int32_t IS_V2 = {is_v2:d};
static const int32_t EXPORTED_RULES[] = {_braces(rules_numbers(Rules(**manifest["rules"])))};
static const double EASY_FAULTS[] = {_braces(manifest["easy_faults"].values())};
static const char *const REFUSALS[][2] = {{\n{refusals}}};
static const uint32_t ARRAY_SIZES[] = {_braces([*sizes, 0])};
static const float WEIGHTS[] = {{
{rows}0}};
"""
    parts = [
        _HEADING + _INCLUDES + '#include "kafa_bot.h"\n',
        _call_layout(),
        f"#define HAS_GRAPH\n{graph}" if graph else "",
        read_source("c/wasm_runtime.c"),
        read_part("expert.c" if deals else "policy.c").decode(),
        read_source("engine/products.c"),
        settings,
        read_source("c/bot.c"),
        _languages(),
        read_source("c/advice.c"),
    ]
    example = read_source("c/example.c").replace("/* tolerance */", str(TOLERANCE))
    in_c = "\n    ".join(f"int32_t {option.name};" for option in OPTIONS)
    in_csharp = "\n        ".join(map(_field_in_csharp, OPTIONS))
    return {
        "kafa_bot.h": read_source("c/kafa_bot.h").replace("/* options */", in_c),
        "kafa_bot.c": "\n".join(parts),
        "example.c": example.replace("/* cases */", "\n    ".join(map(_case_in_c, cases))),
        "KafaBot.cs": read_source("c/KafaBot.cs").replace("/* options */", in_csharp),
    }


def _call_layout() -> str:
    records = {"at": offsets_of(CALL), "advice": offsets_of(CALL, "advice")}
    records |= {
        name: offsets_of(it) | {"bytes": it.itemsize} for name, it in ADVICE_RECORDS.items()
    }
    offsets = "".join(
        f"    {record}_{name} = {at},\n".upper()
        for record, fields in records.items()
        for name, at in fields.items()
    )
    inputs = "".join(
        f"    {'float' if name == 'rules' else 'int32_t'} {name}[{GRAPH_INPUTS[name].shape[0]}];\n"
        for name in offsets_of(GRAPH_INPUTS)
    )
    return (
        f"/* Where the fields of the engine's call lie. */\nenum {{\n{offsets}"
        f"    CALL_BYTES = {CALL.itemsize}\n}};\ntypedef struct {{\n{inputs}}} Inputs;\n"
    )


def _languages() -> str:
    """The table of purposes.toml, as c/advice.c reads it."""
    blanks = {name: chr(place) for place, name in enumerate(Clause._fields)}

    def language(name: str) -> str:
        words = phrases()["words"][name]
        lists = [[*map(_string, words.get(blank, ()))] or ["NULL"] for blank in blanks]
        texts = ",\n".join(_string(phrases()[it.name][name].format_map(blanks)) for it in Code)
        names = map(_string, (name, f" {words['and']} ", words["point"]))
        return _braces([*names, lists, [texts]])

    return f"""\
typedef struct {{
    const char *name, *before_last, *point, *words[{len(blanks)}][4], *phrases[{len(Code)}];
}} Language;
static const Language LANGUAGES[] = {_braces(map(language, LANGUAGES))};
static const char *const CODES[] = {_braces(map(_string, Code.__members__))};
"""


def _string(text: str) -> str:
    """In ASCII, since a compiler may read its source in any code page."""
    escaped = re.sub(rb'[^ -~]|["?\\]', lambda byte: b"\\%03o" % ord(byte[0]), text.encode())
    return f'"{escaped.decode()}"'


def _field_in_csharp(option: Option) -> str:
    name = option.name.title().replace("_", "")
    return f"public {name if option.words else 'int' if option.limits else 'bool'} {name};"


def _case_in_c(case: Case) -> str:
    view = View.from_table(case.info[0], int(case.info[0]["turn"]))
    lists = [[len(it), [*it] or [0]] for it in (view.hand, view.passed, view.received, view.legal)]
    position = [view.seat, DIRECTION_NAMES.index(view.pass_direction), *lists, [*view.totals]]
    fields = [
        [*position, len(view.plays), [*map(list, view.plays)] or [[0, 0]]],
        int(view.is_passing),
        case.random,
        list(case.cards.values()),
        [_floats(case.probabilities[list(view.legal)].round(7))],
    ]
    return fill(_braces(fields) + ",", 96, subsequent_indent=" " * 5, break_on_hyphens=False)


def _braces(values: Iterable[Any]) -> str:
    parts = (_braces(value) if isinstance(value, list) else str(value) for value in values)
    return "{" + ", ".join(parts) + "}"


def _floats(values: NDArray[np.float32]) -> str:
    """The shortest literals that give these floats exactly."""
    special = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
    return ", ".join(special.get(text, f"{text}f") for text in map(str, values))


# A user's own network is new code, so it alone needs a compiler. pip installs zig.

_FLAGS = (
    *("-target", "wasm32-wasi", "-mexec-model=reactor", "-Wl,-z,stack-size=1048576", "-s", "-w"),
    *("-O2", "-msimd128", "-fno-unroll-loops"),
    # Sums may be reordered, so that they vectorise. Infinities and division stay exact.
    *("-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math"),
)


def graph_as_wasm(graph: str) -> bytes:
    with TemporaryDirectory() as folder:
        source = "\n".join([_INCLUDES, _call_layout(), graph, read_source("c/wasm.c")])
        Path(folder, "network.c").write_text(source, "utf-8")
        command = [sys.executable, "-m", "ziglang", "cc", *_FLAGS, "network.c", "-o", "bot.wasm"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            lines = done.stderr.splitlines() or [f"it ended with status {done.returncode}"]
            cause = next((line for line in lines if "error" in line), lines[-1])
            raise BadInput(f"zig could not build the bot: {cause.strip()}. Nothing was written.")
        return Path(folder, "bot.wasm").read_bytes()
