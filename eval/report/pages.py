"""Renders HTML pages from templates, in which users' text stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from kafa.eval.report.plots import Axis


def render(template: str, **values: object) -> str:
    """`template` is a path within `kafa.eval`, as are those that it extends or imports."""
    environment = Environment(
        loader=PackageLoader("kafa.eval", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shorten"], environment.globals["Axis"] = shorten, Axis
    return environment.get_template(template).render(values)


def shorten(name: str, length: int = 26) -> str:
    """Long names are paths and commands, which differ at their ends."""
    return name if len(name) <= length else f"{name[:7]}…{name[8 - length :]}"
