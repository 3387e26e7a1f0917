"""The decorators that compile our kernels, with a cache that cannot go stale."""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event, types

import kafa

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE_ROOT = Path(kafa.__file__).parent
# `kafa.configs` reads files and words messages. It holds nothing that a kernel compiles in.
_KAFA_IMPORT = re.compile(rb"^(?:from|import) (kafa\.(?!configs\b)[\w.]+)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile `function` with numba on first use, and keep the result on disk.

    numba notices a change to the function's own file only, yet compiles callees and
    constants from other files into it. A digest of every source that the function can
    reach goes into its cache name, so an edit or an upgrade never runs old code.

    Kernels check no index. Whoever calls one from Python checks first.
    """
    return _compile(function)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that counts no references to arrays. Neither it nor its callees may allocate.

    Each count is an atomic instruction, which shows in a loop that takes a row of an array.
    """
    return _compile(function, _nrt=False)


def inline_kernel(function: Function) -> Function:
    """A `lean_kernel` that is inlined into its callers, for the few that run at each move.

    A call costs a dozen stores, which queue behind the observations on their way to memory.
    """
    return _compile(function, _nrt=False, forceinline=True)


def _compile(function: Function, **options: Any) -> Function:
    function.__qualname__ += "_" + _sources_digest(Path(function.__code__.co_filename))
    # No kernel is passed as a value, so none needs the wrapper for that, which is slow to compile.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.njit(**options)(function)
    if hasattr(compiled, "enable_caching"):  # It is a plain function under NUMBA_DISABLE_JIT.
        _widen_integer_arguments(compiled)
        try:
            compiled.enable_caching()
        except RuntimeError:
            logging.getLogger("kafa").debug("No writable cache folder; compiling in memory.")
    return cast(Function, compiled)


def _widen_integer_arguments(dispatcher: Any) -> None:
    """Kernels pass each other int64, so that each is compiled once.

    numba would compile a copy for each integer width, and for each constant, that it is given.
    """
    template_for = dispatcher.get_call_template

    def widen(argument: Any) -> Any:
        argument = types.unliteral(argument)
        return types.int64 if argument in types.signed_domain else argument

    dispatcher.get_call_template = lambda arguments, keywords: template_for(
        tuple(map(widen, arguments)), keywords
    )


@cache
def _sources_digest(source: Path) -> str:
    reached, waiting = set(), [source]
    while waiting:
        path = waiting.pop()
        if path not in reached:
            reached.add(path)
            waiting += _imported_files(path)
    contents = sorted({_read(path) for path in reached})
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:12]


@cache
def _read(source: Path) -> bytes:
    # A frozen application ships no sources; there the version stands in for them.
    return source.read_bytes() if source.is_file() else kafa.__version__.encode()


def _imported_files(source: Path) -> list[Path]:
    files: list[Path] = []
    for name in map(bytes.decode, _KAFA_IMPORT.findall(_read(source))):
        parts = name.split(".")[1:]
        module = _PACKAGE_ROOT.joinpath(*parts)
        files += module.rglob("*.py") if module.is_dir() else [module.with_suffix(".py")]
    return files


class _CompileNotice(event.Listener):
    """Logs once that the pause is a compile. The command line shows the log."""

    given = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.given and module.startswith("kafa."):
            self.given = True
            logging.getLogger("kafa").info("Compiling the engine; later runs reuse the result.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
