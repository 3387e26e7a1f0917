"""A user's Python agent, named as `package.module:factory` or `file.py:factory`."""

import hashlib
import importlib
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from kafa.configs.errors import BadInput, quote, unknown_name
from kafa.configs.files import user_path
from kafa.envs.protocols import Agent
from kafa.envs.rollout import check_agent


def find_factory(name: str, product: str = "an agent") -> Callable[[], Any]:
    """Import the module in `file.py:factory` or `package.module:factory`, and find its factory."""
    source, _, attribute = (part.strip() for part in name.rpartition(":"))
    if not source or not attribute:
        raise BadInput(f"Write {quote(name)} as package.module:factory or file.py:factory.")
    module = _import_file(source) if source.lower().endswith(".py") else _import_module(source)
    factory = _find(module, attribute, source)
    if not callable(factory):
        raise BadInput(f"{name} must be a function or class that makes {product}.")
    return cast(Callable[[], Any], factory)


def agent_from_factory(name: str) -> Agent:
    factory = find_factory(name)
    with users_code(f"Calling {name}()"):
        agent = factory()
    try:
        return check_agent(agent)
    except BadInput:
        wanted = "act(view) or act_observations(observation, action_mask)"
        raise BadInput(
            f"{name}() must return an object with {wanted}, not {quote(agent)}."
        ) from None


def _import_module(source: str) -> ModuleType:
    if not all(part.isidentifier() for part in source.split(".")):
        raise BadInput(f"{quote(source)} is neither a module's name nor a .py file.")
    _search_in(Path.cwd())
    with users_code(f"Importing {source}"):
        return importlib.import_module(source)


def _import_file(source: str) -> ModuleType:
    path = user_path(source).resolve()
    if not path.is_file():
        raise BadInput(f"There is no Python file at {source}.")
    # Two entrants may both be called bot.py, and neither may replace an installed module.
    name = f"kafa_agent_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        _search_in(path.parent)
        loader = SourceFileLoader(name, str(path))
        spec = spec_from_loader(name, loader)
        assert spec is not None
        sys.modules[name] = module_from_spec(spec)
        try:
            with users_code(f"Importing {source}"):
                loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_in(folder: Path) -> None:
    """Let imports find this folder's modules, as they would if Python were started there."""
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()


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


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Whatever goes wrong in the user's code becomes one message, with the line that raised."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename != __file__ and "importlib" not in frame.filename
        ]
        frames = [frame for frame in frames if "site-packages" not in frame.filename] or frames
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise BadInput(f"{doing} raised {type(error).__name__}: {error}{place}") from error
