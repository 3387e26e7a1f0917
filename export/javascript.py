"""bot.mjs as a game gets it: one file, joined from the C that all targets share and from js/.

The rules and the levels are written once, in c/rules.c and c/levels.c, and are translated here.
They are not run as WebAssembly, since React Native has none and `legalCards` cannot wait for it.
"""

import base64
import json
import math
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

from kafa.configs.settings import RULE_PRESETS, preset_names
from kafa.envs.rules import HOUSE_RULES, Rules

_HEADING = "// A Hearts bot, written by `kafa export`. bot.d.mts describes the interface.\n"
_OWN_FOLDER = ' ?? new URL("./policy.onnx", import.meta.url)'
_LEAST_TO_ROUND = 1_000  # Smaller tensors take little room, and are often exact constants.


def read_source(name: str) -> str:
    """A file of c/ or js/."""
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


class RoundedTensor(NamedTuple):
    """Flat weights that are whole multiples of `step`. A step of 0 means any floats."""

    values: NDArray[np.float32]
    step: float

    @classmethod
    def of(cls, tensor: NDArray[np.float32], bits: int | None) -> Self:
        """Rounded to about 2**-bits of its typical size."""
        values = tensor.ravel().astype(np.float64)
        typical = math.sqrt(np.square(values).mean())
        if bits is not None and tensor.size >= _LEAST_TO_ROUND and 0 < typical < math.inf:
            step = 2.0 ** (round(math.log2(typical)) - bits)
            if np.abs(values).max() < step * 2**30:
                return cls((np.round(values / step) * step).astype(np.float32), step)
        return cls(tensor.ravel(), 0)

    def words(self) -> NDArray[np.uint32]:
        """The multiples in zigzag code, whose high bytes are mostly zero; or the floats' bits."""
        if not self.step:
            return self.values.view(np.uint32)
        multiples = (self.values.astype(np.float64) / self.step).astype(np.int32)
        return (multiples << 1 ^ multiples >> 31).view(np.uint32)


def wasm_module_files(
    manifest: dict[str, Any], code: bytes, weights: Sequence[RoundedTensor]
) -> dict[str, str]:
    """The module with the network in it. js/wasm.mjs unpacks what is packed here."""
    words = np.concatenate([tensor.words() for tensor in weights])
    planes = words.astype("<u4").view(np.uint8).reshape(-1, 4).T
    # Each part gets Huffman codes of its own.
    packer = zlib.compressobj(9, strategy=zlib.Z_FILTERED)
    parts = [packer.compress(bytes(part)) + packer.flush(zlib.Z_BLOCK) for part in (code, *planes)]
    network = {
        "size": len(code) + planes.size,
        "codeSize": len(code),
        "tensors": [[tensor.values.size, tensor.step] for tensor in weights],
        "packed": base64.b64encode(b"".join(parts) + packer.flush()).decode(),
    }
    module = f"{_module(manifest, 'wasm')}\nconst NETWORK = {json.dumps(network)};\n"
    return {"bot.mjs": module, "bot.d.mts": _types("wasm")}


def _module(manifest: dict[str, Any], target: str) -> str:
    settings = {
        "rules": _every_field(Rules(**manifest["rules"])),
        "observed_rules": [name for name in Rules.model_fields if name not in HOUSE_RULES],
        "presets": {name: _every_field(Rules.load(name)) for name in preset_names(RULE_PRESETS)},
        "easy_faults": manifest["easy_faults"],
        "levels": manifest["levels"],
    }
    lines = "".join(f"  {key}: {json.dumps(value)},\n" for key, value in settings.items())
    types = read_source("c/kafa_bot.h").partition("#ifdef __cplusplus")[0]
    parts = [
        _HEADING,
        f"const SETTINGS = {{\n{lines}}};\n",
        "// The rules and the levels, translated from the C of `kafa export --target c`.\n",
        translate(types + read_source("c/rules.c") + read_source("c/levels.c")),
        *(read_source(f"js/{name}.mjs") for name in ("position", "bot", target)),
    ]
    return "\n".join(parts)


def _every_field(rules: Rules) -> dict[str, Any]:
    return dict(rules) | {"reset_totals": dict(rules.reset_totals)}


def _types(target: str) -> str:
    return read_source("js/bot.d.mts") + "\n" + read_source(f"js/{target}.d.mts")


# C as JavaScript. The two have the same statements and operators, so only declarations, casts
# and pointers are rewritten. A `Cards` becomes a BigInt, and a struct an object.

_STANDARD_TYPES = "typedef int bool, int32_t, uint64_t;"
_COMMENTS_AND_DIRECTIVES = re.compile(r"/\*.*?\*/|^#[^\n]*", re.DOTALL | re.MULTILINE)
_ARRAYS = {
    "int": "new Int32Array({})",
    "int32_t": "new Int32Array({})",
    "float": "new Float32Array({})",
    "double": "new Float64Array({})",
    "Cards": "Array({}).fill(0n)",
}
_ZEROS = {"int": "0", "int32_t": "0", "double": "0", "bool": "false", "Cards": "0n"}


def translate(source: str) -> str:
    """C that keeps to the subset that c/rules.c describes, as JavaScript."""
    tree = CParser().parse(_STANDARD_TYPES + _COMMENTS_AND_DIRECTIVES.sub("", source))
    writer = _JavaScriptWriter(reduce_parentheses=True)
    return "const { pow } = Math;\n" + "".join(map(writer.top_level, tree.ext))


class _JavaScriptWriter(CGenerator):  # type: ignore[misc]
    def top_level(self, node: Any) -> str:
        if isinstance(node, c_ast.FuncDef):
            names = ", ".join(parameter.name for parameter in node.decl.type.args.params)
            return f"\nfunction {node.decl.name}({names}) {self.visit(node.body)}"
        if isinstance(node, c_ast.Typedef):
            return self._constructor(node.name, node.type.type)
        if isinstance(node.type, c_ast.Enum):
            members = enumerate(node.type.values.enumerators)
            pairs = (f"{each.name} = {self.visit(each.value) or place}" for place, each in members)
            return f"const {', '.join(pairs)};\n"
        if isinstance(node.type, c_ast.FuncDecl):
            return ""  # Each language defines it in its own way.
        return f"const {node.name} = {self.visit(node.init)};\n"

    def _constructor(self, name: str, struct: Any) -> str:
        """`newInfo()` for `Info`. js/position.mjs makes the public structs itself."""
        if not isinstance(struct, c_ast.Struct) or name.startswith("Kafa"):
            return ""
        fields = "".join(f"  {field.name}: {self._zero(field.type)},\n" for field in struct.decls)
        return f"\nconst new{name} = () => ({{\n{fields}}});\n"

    def _zero(self, kind: Any) -> str:
        if isinstance(kind, c_ast.PtrDecl):
            return "null"
        if isinstance(kind, c_ast.ArrayDecl):
            return _ARRAYS[kind.type.type.names[0]].format(self.visit(kind.dim))
        name = kind.type.names[0]
        return _ZEROS.get(name, f"new{name}()")

    def visit_Decl(self, node: Any, no_type: bool = False) -> str:
        is_zeroed = isinstance(node.init, c_ast.InitList)
        return f"let {node.name} = {self._zero(node.type) if is_zeroed else self.visit(node.init)}"

    def visit_Constant(self, node: Any) -> str:
        return re.sub("ULL$", "n", node.value)

    def visit_Cast(self, node: Any) -> str:
        convert = {"Cards": "BigInt", "int": "Number", "float": "Math.fround"}[
            node.to_type.type.type.names[0]
        ]
        return f"{convert}({self.visit(node.expr)})"

    def visit_StructRef(self, node: Any) -> str:
        return f"{self.visit(node.name)}.{node.field.name}"

    def visit_UnaryOp(self, node: Any) -> str:
        return str(self.visit(node.expr) if node.op == "&" else super().visit_UnaryOp(node))
