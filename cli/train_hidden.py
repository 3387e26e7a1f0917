"""`kafa train-hidden`."""

from typing import Annotated

import typer
from typer import Option

from kafa.cli.options import STANDARD_OUTPUT, JsonOption, RulesOption, SeedOption, write_json
from kafa.configs.files import check_outputs

_EXIT_INTERRUPTED = 130


def command(
    out: Annotated[str, Option(metavar="FILE", help="A new safetensors file for the model.")],
    rules: RulesOption = "maca-kizi",
    hands: Annotated[int, Option(help="How many to play and learn from.")] = 60_000,
    init: Annotated[
        str | None, Option(metavar="MODEL", help="Start from a model file, or from `shipped`.")
    ] = None,
    seed: SeedOption = 0,
    json: JsonOption = None,
) -> None:
    """Train the model of the hidden cards that `expert` samples its deals from."""
    from kafa.train.hidden_cards import train_hidden

    check_outputs([out, json], [rules, init])
    result = train_hidden(out, rules=rules, hands=hands, seed=seed, init=init)
    if json != STANDARD_OUTPUT:
        typer.echo(result.summary())
    write_json(result.to_json(), json)
    if not result.is_finished:
        raise typer.Exit(_EXIT_INTERRUPTED)
