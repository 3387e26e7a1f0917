"""Builds the exports' engine from the kernels, into export/engine/built/. Run it by `make engine`.

numba gives each kernel as LLVM IR, zig compiles that to WebAssembly, and wabt's wasm2c and
binaryen's wasm2js turn that into C and JavaScript. The same sources give the same bytes.
"""

import json
import lzma
import os
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numba
from llvmlite import binding
from numba import types

from kafa.agents.logits import SIGNATURE
from kafa.agents.nets import linear
from kafa.agents.nets.compiled import NETWORKS
from kafa.envs.engine.jit import _LINKERS, lean_kernel
from kafa.envs.engine.lifetimes import Pipeline
from kafa.export.engine.layout import CALL
from kafa.export.engine.parts import BUILT, DIGESTS, FOLDER, PARTS, digest_of

# IR that was optimised for this processor cannot be compiled for another.
ENVIRONMENT = {"NUMBA_OPT": "0", "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
ENVIRONMENT["PYTHONHASHSEED"] = "0"
TARGET = "wasm32-wasi"
TOOLS = Path(__file__).parent / "node_modules" / ".bin"
FLAGS = {"wasm": ("-O2", "-msimd128"), "c": ("-O2", "-DHOST_PRODUCTS"), "js": ("-Os",)}
STACK_BYTES = 1 << 16

_at, _count = types.voidptr, types.int32
_products = types.ExternalFunction(
    "kafa_products",
    _count(_at, _count, _count, _count, _at, _count, _at, _count, _at, types.float32),
)


@lean_kernel
def _apply(layer: Any, inputs: Any, rows: Any, outputs: Any, floor: float, _nonzero: Any) -> None:
    """In place of linear.py's, which is written for wider vectors than every host has."""
    blocks, size, lanes = layer.shape
    given = inputs.ctypes, inputs.shape[1], rows.ctypes, len(rows)
    _products(layer.ctypes, blocks, size - 1, lanes, *given, outputs.ctypes, floor)


def kernels_as_ir() -> str:
    """One module, in which `kernel_NAME` is each entry and each network."""
    warnings.simplefilter("ignore", numba.NumbaWarning)  # That nothing can be cached.
    linear._apply = _apply
    for name in ("kafa_allocate", "kafa_network_function", "kafa_products"):
        binding.add_symbol(name, 1)  # numba links what it compiles, though it never runs here.
    wanted = {entry.__name__: (entry.py_func, (types.int64,)) for entry in PARTS["expert.c"]}
    wanted |= {name: (function, SIGNATURE.args) for name, function in NETWORKS.items()}
    results, options = {}, {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    for name, (function, arguments) in wanted.items():
        compiled = numba.njit(pipeline_class=Pipeline, **options)(function)
        compiled.compile(arguments)
        results[f"kernel_{name}"] = compiled.overloads[arguments]
    for symbol, linker in _LINKERS.items():  # The large kernels, which the others only name.
        owner, name, arguments = linker.args
        results[symbol] = getattr(sys.modules[owner], name).overloads[arguments]
    whole = binding.parse_assembly("")
    for symbol, result in results.items():
        module = binding.parse_assembly(result.library.get_llvm_str())
        module.get_function(result.fndesc.llvm_func_name).name = symbol
        whole.link_in(module)
    return str(whole)


def for_webassembly(ir: str) -> str:
    """Without all that belongs to Python or to this process, and with fewer reference counts."""
    ir = re.sub(r"(?m)^(target |  store ptr \S+, ptr %excinfo,).*\n", "", ir)
    ir = re.sub(r"(?m)^(@numba.dynamic.globals\S+) = .*", r"\1 = internal constant ptr null", ir)
    # A browser optimises no function past some size, so large kernels stay apart here too.
    ir = re.sub(r"(?m)^(define .*@kafa\.\S+\(.*) {$", r"\1 noinline {", ir)
    # numba copies a record as one value, which WebAssembly would take apart into its bytes.
    copy = r"(%\S+) = load \[(\d+) x i8\], ptr (\S+), align 1\n +store .* \1, ptr (\S+), align 1"
    ir = re.sub(copy, r"call void @llvm.memmove.p0.p0.i32(ptr \4, ptr \3, i32 \2, i1 false)", ir)
    ir += "declare void @llvm.memmove.p0.p0.i32(ptr, ptr, i32, i1)\n"
    binding.initialize_all_targets()
    machine = binding.Target.from_triple(TARGET).create_target_machine()
    module = binding.parse_assembly(ir)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for value in (*module.functions, *module.global_variables):
        if not (
            value.is_declaration or value.name.startswith(("kernel_", "NRT_decref", "NRT_inc"))
        ):
            value.linkage = "internal"
    options = binding.PipelineTuningOptions(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    options.inlining_threshold = 40  # zig inlines more for the hosts that want speed.
    builder = binding.create_pass_builder(machine, options)
    passes = builder.getModulePassManager()
    passes.add_refprune_pass()
    passes.run(module, builder)
    # llvmlite's target names an older layout than zig's, which has the same sizes.
    return re.sub(r"(?m)^target .*\n", "", str(module))


def run(*command: Any) -> None:
    subprocess.run([*map(str, command)], check=True)


def zig(*arguments: Any) -> None:
    run(sys.executable, "-m", "ziglang", "cc", "-target", TARGET, "-g0", "-w", *arguments)


def build_part(name: str, folder: Path) -> bytes:
    """From the objects in `folder`."""
    kind, wasm, out = name.rpartition(".")[2], folder / f"{name}.wasm", folder / f"{name}.out"
    entries = " ".join(f"ENTRY({entry.__name__})" for entry in PARTS[name])
    zig(
        *("-s", "-mexec-model=reactor", f"-Wl,-z,stack-size={STACK_BYTES}", *FLAGS[kind]),
        *(f"-DCALL_BYTES={CALL.itemsize}", f"-DENTRIES={entries}", FOLDER / "runtime.c"),
        *(folder / f"{kind}.o", "-o", wasm),
    )
    older = "--llvm-nontrapping-fptoint-lowering", "--signext-lowering"  # wasm2js lacks these.
    features = ["bulk-memory", "sign-ext", "nontrapping-float-to-int", "simd"]
    options = [*(f"--enable-{it}" for it in features), *(older if kind == "js" else ())]
    run(TOOLS / "wasm-opt", *options, "-Os", "-ocimfs=0", wasm, "-o", wasm)
    if kind == "wasm":
        return wasm.read_bytes()
    if kind == "js":
        run(TOOLS / "wasm2js", "--enable-bulk-memory", "-Os", "-ocimfs=0", wasm, "-o", out)
        out.with_suffix(".js").write_text(as_function(out.read_text("utf-8")), "utf-8")
        shorten = "--minify", "--target=es2020", "--line-limit=400"
        return subprocess.check_output([TOOLS / "esbuild", *shorten, out.with_suffix(".js")])
    run(TOOLS / "wasm2c", "--module-name=engine", wasm, "-o", out.with_suffix(".c"))
    return as_one_file(*(out.with_suffix(end).read_text("utf-8") for end in (".h", ".c"))).encode()


def as_function(module: str) -> str:
    """wasm2js's module, started only when it is first needed."""
    body = module[: module.index("var retasmFunc")]
    return f"function startRulesEngine() {{\n{body}return asmFunc({{}});\n}}\n"


def as_one_file(header: str, source: str) -> str:
    """wasm2c's two files, with no name that a game could see, and nothing past standard C."""
    text = re.sub(r"(?m)^(?=\w.* (w2c|wasm2c)_\w+\(.*\);$)", "static ", header) + source
    for unwanted in (
        r'#include "[^\n]*\n',
        r"#if defined\(__MINGW32__\)\n#include <malloc.h>.*?#endif\n",
        r"(static )?wasm_rt_func_type_t wasm2c_engine_get_func_type[^\n]*(;|{.*?\n})\n",
        r' __asm__\("" ::"."\(var\)\);',  # It would keep a load whose value is not needed.
    ):
        text = re.sub(unwanted, "", text, flags=re.DOTALL)
    return "#ifdef _MSC_VER\n#include <intrin.h>\n#endif\n" + re.sub(r"(?m)^ +", "", text)


def compile_for(kind: str, ir: str, folder: Path) -> None:
    if "-Os" in FLAGS[kind]:  # LLVM reads that from each function.
        ir = re.sub(r"(?m)^(define .*) {$", r"\1 optsize {", ir)
    (folder / f"{kind}.ll").write_text(ir, "utf-8")
    zig("-c", "-fno-unroll-loops", *FLAGS[kind], folder / f"{kind}.ll", "-o", folder / f"{kind}.o")


def build(ir: str, folder: Path) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda kind: compile_for(kind, ir, folder), FLAGS))
        parts = list(pool.map(lambda name: build_part(name, folder), PARTS))
    BUILT.mkdir(exist_ok=True)
    for name, content in zip(PARTS, parts, strict=True):
        (BUILT / f"{name}.xz").write_bytes(lzma.compress(content))
        print(f"{name}: {len(content):,} bytes")


def main() -> None:
    with TemporaryDirectory() as folder:
        if not ENVIRONMENT.items() <= os.environ.items():
            # numba reads these when it is imported, and keeps no IR for what it finds in a cache.
            environment = os.environ | ENVIRONMENT | {"NUMBA_CACHE_DIR": folder}
            sys.exit(subprocess.run([sys.executable, *sys.argv], env=environment).returncode)
        digests = {name: digest_of(name) for name in PARTS}
        build(for_webassembly(kernels_as_ir()), Path(folder))
    DIGESTS.write_text(json.dumps(digests, indent=2) + "\n", "utf-8")


if __name__ == "__main__":
    main()
