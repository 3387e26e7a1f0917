"""A user's Python code, named as `file.py`, `file.py:factory` or `package.module:factory`."""

import builtins
import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from kafa.configs.errors import BadInput, quote, unknown_name
from kafa.configs.files import user_path
from kafa.envs.protocols import AGENT_METHODS, Agent, check_agent

Factory = Callable[[], Any]

_NOT_THE_USERS = ("kafa", "importlib", "contextlib")


def split_factory(name: str) -> tuple[str, str | None]:
    """The file or module in a name, and the factory if it is given."""
    if name.lower().endswith(".py"):
        return name, None
    source, _, attribute = (part.strip() for part in name.rpartition(":"))
    if not source or not attribute:
        raise BadInput(f"Write {quote(name)} as package.module:factory or file.py:factory.")
    return source, attribute


def find_factory(name: str, product: str = "an agent", *, is_private: bool = False) -> Factory:
    """Import a name's file or module, and find its factory: by default, its one agent class.

    With `is_private`, a file gets its own copy of each module that it imports from its folder.
    """
    source, attribute = split_factory(name)
    if not source.lower().endswith(".py"):
        module = _import_module(source)
    elif user_path(source).is_file():
        module = _import_file(source, is_private)
    else:
        raise BadInput(f"There is no Python file at {source}.")
    factory = _find(module, attribute, source) if attribute else _agent_class(module, source)
    if not callable(factory):
        raise BadInput(f"{name} must be a function or class that makes {product}.")
    return cast(Factory, factory)


def make_agent(factory: Factory, name: str) -> Agent:
    with users_code(f"Calling {name}()"):
        agent = factory()
    try:
        return check_agent(agent)
    except BadInput:
        wanted = "act(view) or act_observations(observation, action_mask)"
        raise BadInput(
            f"{name}() must return an object with {wanted}, not {quote(agent)}."
        ) from None


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Whatever goes wrong in the user's code becomes one message, with the line that raised."""
    try:
        yield
    except (Exception, SystemExit) as error:
        message = f"{doing} raised {type(error).__name__}: {error}{raised_at(error)}"
        raise BadInput(message) from error


def raised_at(error: BaseException) -> str:
    """The user's line at which an error was raised, as ` (bot.py, line 12)`, or nothing."""
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS
    ]
    places = [place for place in places if "site-packages" not in place[0]] or places
    return " ({}, line {})".format(*places[-1]) if places else ""


def _find(module: ModuleType, attribute: str, source: str) -> Any:
    found: Any = module
    for part in attribute.split("."):
        if not hasattr(found, part):
            own = [
                name
                for name in dir(found)
                if not name.startswith("_")
                and getattr(getattr(found, name), "__module__", None) == module.__name__
            ]
            advice = unknown_name("factory", part, own) if own else f"It has no {quote(part)}."
            raise BadInput(f"{source}: {advice}")
        found = getattr(found, part)
    return found


def _agent_class(module: ModuleType, source: str) -> type:
    """The one agent class that the file defines or, with none, imports from outside kafa."""
    classes = {
        value: name
        for name, value in vars(module).items()
        if isinstance(value, type)
        and any(hasattr(value, method) for method in AGENT_METHODS)
        and not (name[0] == "_" or inspect.isabstract(value) or value.__module__[:5] == "kafa.")
    }
    found = [each for each in classes if each.__module__ == module.__name__] or list(classes)
    if len(found) == 1:
        return found[0]
    if not found:
        raise BadInput(
            f"{source} has no class with act(view). If a function makes the agent, name it: "
            f"{source}:FACTORY."
        )
    names = [classes[each] for each in found]
    raise BadInput(
        f"{source} has {len(names)} agent classes: {', '.join(names)}. Name one, as in "
        f"{source}:{names[-1]}, or begin the others' names with an underscore."
    )


def _import_module(source: str) -> ModuleType:
    if not all(part.isidentifier() for part in source.split(".")):
        raise BadInput(f"{quote(source)} is neither a module's name nor a .py file.")
    _search_first_in(Path.cwd())
    with users_code(f"Importing {source}"):
        return importlib.import_module(source)


def _import_file(source: str, is_private: bool) -> ModuleType:
    path = user_path(source).resolve()
    # Two files may both be called bot.py, and neither may replace an installed module.
    name = f"kafa_agent_{_digest(path)}"
    loader = SourceFileLoader(name, str(path))
    if is_private:
        importer = PrivateImporter.of(path)
        name = f"{importer.package}.{path.stem.replace('.', '_')}"
        loader = _PrivateLoader(name, str(path), importer)
    if name not in sys.modules:
        if not is_private:
            _search_first_in(path.parent)
        sys.modules[name] = module_from_spec(cast(ModuleSpec, spec_from_loader(name, loader)))
        try:
            with users_code(f"Importing {source}"):
                loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_first_in(folder: Path) -> None:
    """Let imports find this folder's modules, as they would if Python were started there."""
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()


def _digest(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:12]


class PrivateImporter:
    """Keeps the modules of one bot's folder apart from those of all other bots in the process.

    The folder becomes a package with a name of its own. Its modules get an `__import__` that
    looks there first, so `import strategy` finds the bot's own, even in the middle of a move.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.package = path, f"kafa_bot_{_digest(path)}"
        self.builtins = vars(builtins) | {"__import__": self._import}
        spec = ModuleSpec(self.package, None, is_package=True)
        spec.submodule_search_locations = self._folder = [str(path.parent)]
        sys.modules[self.package] = module_from_spec(spec)
        sys.meta_path.insert(0, self)
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # For `pickle` and `importlib`, which bypass it.

    @classmethod
    def installed(cls) -> list["PrivateImporter"]:
        return [finder for finder in sys.meta_path if isinstance(finder, cls)]

    @classmethod
    def of(cls, path: Path) -> "PrivateImporter":
        importlib.invalidate_caches()
        return next((each for each in cls.installed() if each.path == path), None) or cls(path)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self.package}.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _PrivateLoader(name, spec.loader.path, self)
        return spec

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        # C code passes a list, and then looks the module up under the name that it asked for.
        if level or isinstance(fromlist, list) or not self._is_in_folder(top):
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]

    def _is_in_folder(self, name: str) -> bool:
        if name in sys.stdlib_module_names or name == "kafa":
            return False
        if not (spec := PathFinder.find_spec(name, self._folder)) or spec.origin:
            return spec is not None
        # As in Python's own search, a folder without __init__.py yields to an installed package.
        return not getattr(find_spec(name), "origin", None)


class _PrivateLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, importer: PrivateImporter) -> None:
        super().__init__(name, path)
        self._builtins = importer.builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)
