"""The decorators that compile our kernels, with a cache that cannot go stale."""

import copy
import gc
import hashlib
import logging
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial, update_wrapper
from importlib import import_module
from pathlib import Path
from time import monotonic
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from llvmlite.binding import add_symbol
from numba.core import event, types
from numba.core.compiler_lock import global_compiler_lock

import kafa
from kafa.configs.errors import BadInput
from kafa.envs.engine.lifetimes import Pipeline

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise BadInput("kafa's engine runs only as compiled code: unset NUMBA_DISABLE_JIT.")

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE_ROOT = Path(kafa.__path__[0])
# `kafa.configs` reads files and words messages. It holds nothing that a kernel compiles in.
_KAFA_IMPORT = re.compile(rb"^(?:from|import) (kafa\.(?!configs\b)[\w.]+)", re.MULTILINE)
_LOCK_SECONDS = 30  # Longer than any kernel takes. The holder may have been suspended.
_SECONDS_BETWEEN_NOTICES = 5
# No kernel is passed as a value, so none needs the wrapper for that, which is slow to compile.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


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


def large_kernel(function: Function) -> Function:
    """A `kernel` that is compiled once, and that other kernels call by its symbol.

    numba copies a callee into each caller and optimises it again there, so a chain of large
    kernels would be compiled as many times as it is deep.
    """
    compiled = _dispatcher(function, _cache_name(function), _OPTIONS)
    template_of = compiled.get_call_template
    compiled.get_call_template = lambda arguments, keywords: template_of(
        tuple(map(_widened, arguments)), keywords
    )
    compiled.get_overload = lambda arguments: _link(
        function.__module__, function.__name__, tuple(arguments)
    )
    return cast(Function, compiled)


@cache
def address_of(function: Callable[..., Any], signature: Any) -> int:
    """Compile `function` as a kernel that C could call, and give its address."""
    options = _OPTIONS | {"no_cfunc_wrapper": False, "no_cpython_wrapper": True}
    compiled = _dispatcher(function, _cache_name(function), options)
    compiled.compile(signature)
    result = compiled.overloads[signature.args]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name))


@cache
def kernel_calling(function: Function, **callees: Callable[..., Any]) -> Function:
    """A `kernel` of `function` in which each of the global names `callees` is the kernel given.

    It is how a kernel calls one from a package that it may not import.
    """
    bound = FunctionType(function.__code__, function.__globals__ | callees)
    # A kernel's name ends in the digest of its sources, so this one's follows them too.
    names = " ".join(f"{callee.__module__}.{callee.__qualname__}" for callee in callees.values())
    bound.__qualname__ += f"_{hashlib.sha256(names.encode()).hexdigest()[:8]}"
    return _compile(cast(Function, bound))


def _compile(function: Function, **options: Any) -> Function:
    name, options = _cache_name(function), _OPTIONS | options
    compiled = _dispatcher(function, name, options)

    # The wrapper for Python is slow to compile, and most kernels never need it.
    @cache
    def callee() -> Any:
        return _dispatcher(function, f"{name}_callee", options | {"no_cpython_wrapper": True})

    compiled.get_overload = lambda signature: callee().get_overload(signature)
    compiled.get_call_template = lambda arguments, keywords: callee().get_call_template(
        tuple(map(_widened, arguments)), keywords
    )
    return cast(Function, compiled)


def _cache_name(function: Callable[..., Any]) -> str:
    return f"{function.__qualname__}_{_sources_digest(Path(function.__code__.co_filename))}"


def _dispatcher(function: Any, name: str, options: dict[str, Any]) -> Any:
    """`name` is that of its files in the cache."""
    code = function.__code__
    if getattr(sys, "frozen", False):
        # numba names a cache after the source's folder, which in a frozen app is new at each run.
        code = code.replace(co_filename=str(Path(sys.executable, f"{function.__module__}.py")))
    renamed = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    update_wrapper(renamed, function).__qualname__ = name
    dispatcher: Any = numba.njit(pipeline_class=Pipeline, **options)(renamed)
    try:
        dispatcher.enable_caching()
        _compile_in_one_process(dispatcher)
        _load_with_large_callees(dispatcher)
    except RuntimeError:
        logging.getLogger("kafa").debug("No writable cache folder; compiling in memory.")
    return dispatcher


def _widened(argument: Any) -> Any:
    """Kernels pass each other int64, so that each is compiled once.

    numba would compile a copy for each integer width, and for each constant, that it is given.
    """
    argument = types.unliteral(argument)
    return types.int64 if argument in types.signed_domain else argument


def _compile_in_one_process(dispatcher: Any) -> None:
    """A process that wants a kernel that another is compiling waits, and then loads it.

    Besides the time, that guards the cache: numba may give two signatures the same file.
    """
    compile_or_load = dispatcher.compile
    path = Path(dispatcher.stats.cache_path, f"{dispatcher.__qualname__}.lock")

    def in_turn(signature: Any) -> Any:
        with global_compiler_lock, ExitStack() as held:
            with suppress(OSError, NotImplementedError):  # A timeout, or a disk with no locks.
                held.enter_context(FileLock(path, _LOCK_SECONDS))
            return compile_or_load(signature)

    dispatcher.compile = in_turn


_LINKERS: dict[str, Callable[[], str]] = {}
"""For each large kernel's symbol, what makes it known to a new process."""


@cache
def _link(module: str, name: str, arguments: tuple[Any, ...]) -> str:
    """Compile or load a large kernel, and give the symbol under which numba now knows it."""
    compiled = getattr(import_module(module), name)
    compiled.compile(arguments)
    result = compiled.overloads[arguments]
    # numba's own symbol counts the functions compiled before it, so differs between processes.
    symbol = f"{module}.{name}.{hashlib.sha256(str(arguments).encode()).hexdigest()[:8]}"
    add_symbol(symbol, result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
    declared = copy.copy(result.fndesc)
    declared.mangled_name = symbol
    compiled.targetctx.insert_user_function(symbol, declared)
    _LINKERS[symbol] = partial(_link, module, name, arguments)
    return symbol


def _load_with_large_callees(dispatcher: Any) -> None:
    """A kernel in the cache names the large kernels that it calls, and numba loads those first."""
    save = dispatcher._cache.save_overload

    def save_with_linkers(signature: Any, result: Any) -> None:
        symbols = (function.name for function in result.library._final_module.functions)
        result.reload_init.extend(_LINKERS[symbol] for symbol in symbols if symbol in _LINKERS)
        save(signature, result)

    dispatcher._cache.save_overload = save_with_linkers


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


def is_ours(compiling: Any) -> bool:
    """Whether a `numba:compile` event is for one of kafa's kernels."""
    return str(compiling.data["dispatcher"].py_func.__module__).startswith("kafa.")


class _Compiling(event.Listener):
    """Logs the progress, which the command line shows, and pauses the garbage collector.

    Compiling makes so many objects that collecting would take a tenth of its time.
    """

    def __init__(self) -> None:
        self._depth = self._kernels = 0
        self._was_collecting = False
        self._last_notice: float | None = None

    def on_start(self, started: Any) -> None:
        if not is_ours(started):
            return
        if not self._depth:
            self._was_collecting = gc.isenabled()
            gc.disable()
        self._depth += 1
        if self._last_notice is None:
            self._notice("Compiling the engine; later runs reuse the result.")
        elif monotonic() - self._last_notice > _SECONDS_BETWEEN_NOTICES:
            self._notice(f"Still compiling, after {self._kernels} kernels.")

    def on_end(self, ended: Any) -> None:
        if is_ours(ended):
            self._depth, self._kernels = self._depth - 1, self._kernels + 1
            if not self._depth and self._was_collecting:
                gc.enable()

    def _notice(self, text: str) -> None:
        self._last_notice = monotonic()
        logging.getLogger("kafa").info(text)


event.register("numba:compile", _Compiling())
