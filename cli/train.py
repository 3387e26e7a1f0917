"""`kafa train`."""

import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from kafa.cli import first_run
from kafa.cli.options import STANDARD_OUTPUT, JsonOption, write_json
from kafa.configs.errors import BadInput, choose, quote
from kafa.configs.files import check_outputs
from kafa.configs.processes import command_line

if TYPE_CHECKING:
    from kafa.train.recipe import Recipe

_EXIT_BY_SIGNAL = 128


def command(
    context: typer.Context,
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
    minutes: Annotated[
        float | None, Option(help="The run's length, not counting evaluation.")
    ] = None,
    updates: Annotated[
        int | None, Option(help="Its length in updates, which makes it repeatable.")
    ] = None,
    seed: Annotated[int | None, Option(help="Every random choice follows from it.")] = None,
    seeds: Annotated[
        str | None, Option(metavar="0,1,2", help="A run for each, in OUT/seed-0 and so on.")
    ] = None,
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
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu",
    json: JsonOption = None,
) -> None:
    """Train a policy with masked PPO, by self-play or against named opponents."""
    # This comes first, so that the engine compiles while torch loads.
    context.with_resource(first_run.compiling_ahead([first_run.benchmark, first_run.heuristic]))
    from kafa.train.folder import RunFolder
    from kafa.train.job import train, train_seeds
    from kafa.train.recipe import DEFAULT_RECIPE, Recipe, files_read

    flags = {"rules": rules, "minutes": minutes, "updates": updates, "seed": seed, "init": init}
    flags["network"] = network
    overrides: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    if opponents:
        overrides["opponents"] = opponents
    seed_list = None if seeds is None else _parse_seeds(seeds)

    # Dotted keys change one field of what the recipe, or else the stored run, and the flags give.
    stored = [RunFolder(out), *RunFolder(out).inner_runs()] if resume and out else []
    base = config or next((run.config for run in stored if run.config.is_file()), DEFAULT_RECIPE)
    for setting in settings or []:
        overrides |= _parse_setting(setting, Recipe.load(base, **overrides))
    folder = (
        RunFolder(out) if out else RunFolder.next_free(Recipe.load(base, **overrides).rules.name)
    )
    runs = [folder, *map(folder.of_seed, seed_list or [])]
    check_outputs([json], [*(run.path for run in runs), *files_read(base, overrides)])

    options: dict[str, Any] = {"out": out, "resume": resume, "workers": workers, "device": device}
    options |= overrides
    with redirect_stdout(sys.stderr):  # Where the printing of an opponent, or a network, belongs.
        if seed_list is not None:
            results = train_seeds(seed_list, config, **options)
        elif result := train(config, **options):
            results = [result]
        else:
            return  # Under torchrun, rank 0 reports.

    is_finished = len(results) == len(seed_list or results) and all(r.is_finished for r in results)
    lines = [result.summary() for result in results]
    if not is_finished:
        flag = "" if seed_list is None else f" --seeds {','.join(map(str, seed_list))}"
        path = command_line([str(folder.path)])
        lines.append(f"Stopped early. To go on: kafa train --resume{flag} --out {path}")
    if json != STANDARD_OUTPUT:
        with suppress(OSError):  # The terminal may have hung up.
            typer.echo("\n".join(lines))
    each = [result.to_json() for result in results]
    write_json(each[0] if seed_list is None else {"format_version": 1, "runs": each}, json)
    if not is_finished:
        raise typer.Exit(_EXIT_BY_SIGNAL + max(r.stop_signal or 0 for r in results))


def _parse_seeds(text: str) -> list[int]:
    try:
        return [int(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise BadInput(f"Write seeds as whole numbers, as in 0,1,2, not {quote(text)}.") from None


def _parse_setting(setting: str, recipe: "Recipe") -> dict[str, Any]:
    """`KEY=VALUE` as an override of `recipe`. The value is TOML, or else plain text."""
    from kafa.configs.settings import parse_toml

    key, equals, text = setting.partition("=")
    if not equals:
        raise BadInput(f"Write a setting as KEY=VALUE, not {quote(setting)}.")
    try:
        value = parse_toml(f"value = {text}", "--set")["value"]
    except BadInput:
        value = text
    fields = recipe.model_dump()
    name, dot, inner = key.partition(".")
    name = choose("key", name, fields)
    if name == "network":  # The sizes that nobody gave may yet come from --init.
        fields[name] = recipe.network.model_dump(exclude_unset=True)
    siblings = fields[name] if isinstance(fields[name], dict) else {}
    return {name: siblings | {inner.strip(): value} if dot else value}
