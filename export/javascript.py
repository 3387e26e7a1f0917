"""bot.mjs as a game gets it: one file, joined from the engine and from js/.

The rules and the levels are the engine as plain JavaScript, since React Native has no WebAssembly,
and `legalCards` cannot wait for it.
"""

import base64
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kafa.agents.advice import FORMAT_VERSION as ADVICE_VERSION
from kafa.agents.onnx import INPUT_SHAPES
from kafa.agents.purpose import LANGUAGES, phrases
from kafa.agents.purpose_rules import Code
from kafa.agents.search.expert import MAX_DEALS
from kafa.agents.search.options import FIGURES
from kafa.configs.settings import RULE_PRESETS, preset_names
from kafa.envs.rules import HOUSE_RULES, Rules
from kafa.export.engine.layout import (
    ADVICE_RECORDS,
    CALL,
    GAME_VERSION,
    GRAPH_INPUTS,
    OPTIONS,
    REFUSALS,
    Option,
    offsets_of,
)
from kafa.export.engine.parts import read_part
from kafa.export.packing import RoundedTensor, pack

_HEADING = "// A Hearts bot, written by `kafa export`. bot.d.mts describes the interface.\n"
_SOURCES = ("engine", "position", "game", "advice", "bot")
_OWN_FOLDER = ' ?? new URL("./policy.onnx", import.meta.url)'


def read_source(name: str) -> str:
    """A file of c/, js/ or engine/."""
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


def onnx_module_files(manifest: dict[str, Any]) -> dict[str, str]:
    """The module twice: Expo's Babel refuses `import.meta`, by which bot.mjs finds its graph."""
    module = _module(manifest, "onnx")
    return {
        "bot.mjs": module,
        "bot.d.mts": _types("onnx"),
        "bot.native.mjs": module.replace(_OWN_FOLDER, ""),
        "bot.native.d.mts": 'export * from "./bot.mjs";\n',
    }


def wasm_module_files(
    manifest: dict[str, Any], code: bytes, arrays: Sequence[Sequence[RoundedTensor]], is_v2: bool
) -> dict[str, str | bytes]:
    """The module with the network in it. Each array is some tensors, one after the other."""
    network = {
        "isV2": int(is_v2),
        "arrays": [[[each.values.size, each.step] for each in tensors] for tensors in arrays],
        "code": code.hex(),
        "weights": base64.b64encode(pack(each for tensors in arrays for each in tensors)).decode(),
    }
    module = f"{_module(manifest, 'wasm')}\nconst NETWORK = {json.dumps(network)};\n"
    return {"bot.mjs": module, "bot.d.mts": _types("wasm"), "bot.wasm": code}


def _module(manifest: dict[str, Any], target: str) -> str:
    settings = {
        "rules": _every_field(Rules(**manifest["rules"])),
        "observed_rules": [name for name in Rules.model_fields if name not in HOUSE_RULES],
        "presets": {name: _every_field(Rules.load(name)) for name in preset_names(RULE_PRESETS)},
        "easy_faults": manifest["easy_faults"],
        "levels": manifest["levels"] | ({"expert": it} if (it := manifest.get("expert")) else {}),
        "most_deals": MAX_DEALS,
        "engine": _engine_settings(),
        "advice": {
            "version": ADVICE_VERSION,
            "figures": FIGURES,
            "codes": [*Code.__members__],
            "phrases": {it: [phrases()[code.name][it] for code in Code] for it in LANGUAGES},
            "words": phrases()["words"],
        },
    }
    lines = "".join(f"  {key}: {json.dumps(value)},\n" for key, value in settings.items())
    parts = [
        _HEADING,
        f"const SETTINGS = {{\n{lines}}};\n",
        *(read_source(f"js/{name}.mjs") for name in (*_SOURCES, target)),
        "// The rules and the levels: kafa's own kernels, compiled to JavaScript by wasm2js.",
        read_part("rules.js").decode(),
    ]
    return "\n".join(parts)


def _engine_settings() -> dict[str, Any]:
    """Where the fields of a call lie, in words."""

    def words_of(*path: str, record: Any = CALL) -> dict[str, int]:
        return {name: offset // 4 for name, offset in offsets_of(record, *path).items()}

    at, inputs, saved = words_of(), words_of("inputs"), words_of("game", "saved")
    at |= words_of("rules") | words_of("position")
    return {
        "at": at | {"rule_values": inputs["rules"], "end": at["advice"]},
        "advice": words_of("advice"),
        **{
            name: words_of(record=record) | {"size": record.itemsize // 4}
            for name, record in ADVICE_RECORDS.items()
        },
        "game": saved
        | words_of("game")
        | {"totals_before": saved["totals"], "version": GAME_VERSION},
        "inputs": {name: [inputs[name], GRAPH_INPUTS[name].shape[0]] for name in INPUT_SHAPES},
        "options": {option.name: option.words for option in OPTIONS},
        "refusals": REFUSALS,
    }


def _every_field(rules: Rules) -> dict[str, Any]:
    return dict(rules) | {"reset_totals": dict(rules.reset_totals)}


def _types(target: str) -> str:
    def type_of(option: Option) -> str:
        words = " | ".join(map(json.dumps, option.words))
        return words or ("number" if option.limits else "boolean")

    options = "\n  ".join(f"{option.name}: {type_of(option)};" for option in OPTIONS)
    types = read_source("js/bot.d.mts").replace("/* options */", options)
    return types + "\n" + read_source(f"js/{target}.d.mts")
