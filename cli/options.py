"""Options and output that several commands share."""

import json
from typing import Annotated, Any

import typer

from kafa.configs.files import STANDARD_OUTPUT as STANDARD_OUTPUT
from kafa.configs.files import write_atomically

EXIT_INTERRUPTED = 130

RulesOption = Annotated[
    str, typer.Option("--rules", help="maca-kizi, spot, classic, omnibus, or a TOML file.")
]
SeedOption = Annotated[int, typer.Option("--seed", help="Every random choice follows from it.")]
JsonOption = Annotated[
    str | None,
    typer.Option("--json", metavar="FILE", help="Write the result as JSON; - prints only that."),
]


def write_json(result: Any, destination: str | None) -> None:
    """Honour `--json`. A command prints its own text unless the destination is `-`."""
    if destination is None:
        return
    text = json.dumps(result, indent=2, allow_nan=False)
    if destination == STANDARD_OUTPUT:
        typer.echo(text)
    else:
        write_atomically(destination, text + "\n")
