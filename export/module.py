"""bot.mjs as a game gets it: the modules in js/, joined into one file."""

import json
import re
from pathlib import Path
from typing import Any

_SOURCES = Path(__file__).parent / "js"
# Each imports only from those before it. Once joined, their top-level names share one scope.
_PARTS = (
    "settings",
    "cards",
    "errors",
    "referee",
    "position",
    "graph",
    "instinct",
    "levels",
    "bot",
)
_LINKS = re.compile(r"(?:^import [^;]*;\n)+\n|^export (?!\{)", re.MULTILINE)
_SETTINGS_MARK = "/* settings */ null"
_HEADING = """\
// A Hearts bot, written by `kafa export`. It runs policy.onnx on the onnxruntime that you give it.
// bot.d.mts describes the interface.
"""


def module_text(manifest: dict[str, Any]) -> str:
    """bot.mjs, with what it needs of the manifest written in."""
    settings = {key: manifest[key] for key in ("rules_name", "rules", "levels")}
    parts = [_LINKS.sub("", _read(f"{name}.mjs")) for name in _PARTS]
    return "\n".join([_HEADING, *parts]).replace(_SETTINGS_MARK, json.dumps(settings, indent=2))


def types_text() -> str:
    return _read("bot.d.mts")


def _read(name: str) -> str:
    return (_SOURCES / name).read_text(encoding="utf-8")
