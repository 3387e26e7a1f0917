"""`kafa train`."""

import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from kafa.cli.options import STANDARD_OUTPUT, JsonOption, write_json
from kafa.configs.errors import BadInput, choose, quote
from kafa.configs.files import check_outputs

_EXIT_BY_SIGNAL = 128


def command(
    config: Annotated[
        str | None,
        typer.Argument(help="A recipe: quick (default), strong, match, exploit, or a TOML file."),
    ] = None,
    network: Annotated[
        str | None,
        Option(metavar="FILE.py:Net", help="Your own torch module, from observations to logits."),
    ] = None,
    rules: Annotated[
        str | None, Option(help="maca-kizi, spot, classic, omnibus, or a TOML file.")
    ] = None,
    minutes: Annotated[float | None, Option(help="The run's length in training time.")] = None,
    updates: Annotated[
        int | None, Option(help="Its length in updates, which makes it repeatable.")
    ] = None,
    seed: Annotated[int | None, Option(help="Every random choice follows from it.")] = None,
    out: Annotated[
        Path | None, Option(help="The run's folder; by default, a new one under runs/.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    init: Annotated[
        str | None, Option(metavar="POLICY", help="Fine-tune a policy file, run or `pretrained`.")
    ] = None,
    opponents: Annotated[
        list[str] | None,
        Option("--opponents", "--vs", metavar="AGENT", help="Train against it; repeat for more."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override any field of the recipe; repeatable."),
    ] = None,
    workers: Annotated[
        int | None, Option(help="Processes to train with; by default one a core, up to 4.")
    ] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    json: JsonOption = None,
) -> None:
    """Train a policy with masked PPO, by self-play or against named opponents."""
    from kafa.train.api import train
    from kafa.train.folder import RunFolder
    from kafa.train.recipe import DEFAULT_RECIPE, Recipe, files_read

    flags = {"rules": rules, "minutes": minutes, "updates": updates, "seed": seed, "init": init}
    flags["network"] = network
    overrides: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    if opponents:
        overrides["opponents"] = opponents
    # Dotted keys change one field of what the recipe, or else the stored run, and the flags give.
    stored = RunFolder(out).config if resume and out else None
    base = config or (stored if stored and stored.is_file() else DEFAULT_RECIPE)
    for setting in settings or []:
        overrides |= _parse_setting(setting, Recipe.load(base, **overrides).model_dump())
    folder = out or RunFolder.next_free(Recipe.load(base, **overrides).rules.name).path
    check_outputs([json], [folder, *files_read(base, overrides)])
    with redirect_stdout(sys.stderr):  # Where the printing of an opponent, or a network, belongs.
        result = train(config, out=out, resume=resume, workers=workers, device=device, **overrides)
    if result is None:
        return
    if json != STANDARD_OUTPUT:
        with suppress(OSError):  # The terminal may have hung up.
            typer.echo(result.summary())
    write_json(result.to_json(), json)
    if result.stop_signal and not result.is_finished:
        raise typer.Exit(_EXIT_BY_SIGNAL + result.stop_signal)


def _parse_setting(setting: str, fields: dict[str, Any]) -> dict[str, Any]:
    """`KEY=VALUE` as an override of `fields`. The value is TOML, or else plain text."""
    from kafa.configs.settings import parse_toml

    key, equals, text = setting.partition("=")
    if not equals:
        raise BadInput(f"Write a setting as KEY=VALUE, not {quote(setting)}.")
    try:
        value = parse_toml(f"value = {text}", "--set")["value"]
    except BadInput:
        value = text
    name, dot, inner = key.partition(".")
    name = choose("key", name, fields)
    siblings = fields[name] if isinstance(fields[name], dict) else {}
    return {name: siblings | {inner.strip(): value} if dot else value}
