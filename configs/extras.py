"""Optional dependencies: says which extra to install when one is missing."""

from importlib.util import find_spec

from kafa.configs.errors import BadInput


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse `purpose` unless all the top-level `modules` of an extra can be imported."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise BadInput(
            f"{purpose} needs the '{extra}' extra ({', '.join(missing)} missing). "
            f'In a checkout of kafa, run: pip install ".[{extra}]"'
        )
