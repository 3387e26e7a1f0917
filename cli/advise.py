"""`kafa advise`: ranks the legal cards of one position, and says what the best is for."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kafa.cli.first_run import compiling_ahead, purposes, steps_for
from kafa.cli.options import STANDARD_OUTPUT, JsonOption, SeedOption, write_json
from kafa.configs.errors import BadInput
from kafa.configs.files import check_outputs

if TYPE_CHECKING:
    from kafa.envs.view import View

BAR_WIDTH = 30
_LINKS = {"same": "as", "close": "as", "close_in_match": "as", "ahead": "than"}


def command(
    file: Annotated[str, typer.Argument(help="A position as JSON; - reads standard input.")],
    agent: Annotated[str, typer.Option("--agent", help="Any agent's name.")] = "pretrained",
    rules: Annotated[
        str | None,
        typer.Option(
            "--rules",
            help="A preset or a TOML file. By default the position's own rules, or maca-kizi.",
        ),
    ] = None,
    seed: SeedOption = 0,
    json: JsonOption = None,
) -> None:
    """Rank the legal cards of one position."""
    from kafa.agents.advice import advice_json, advise
    from kafa.agents.registry import opened_agent, parse_agent
    from kafa.envs.position import read_position

    check_outputs([json], [file, rules, *parse_agent(agent).files])
    # What a user's agent prints must not end up in the JSON.
    with compiling_ahead([*steps_for([agent]), purposes]), redirect_stdout(sys.stderr):
        view = read_position(file, rules)
        with opened_agent(agent, view.rules, seed) as adviser:
            try:
                advice = advise(adviser, view, seed)
            except BadInput as error:
                raise BadInput(f"Agent {agent!r} failed on this position. {error}") from error

    result = advice_json(advice, view, agent)
    if json != STANDARD_OUTPUT:
        typer.echo(as_text(result, view))
    write_json(result, json)


def as_text(result: dict[str, Any], view: "View") -> str:
    from kafa.envs.cards import card_names

    if result["pass"]:
        move = f"passes {' '.join(result['pass'])} {view.pass_direction}"
    elif view.trick:
        move = f"plays {result['card']} on {card_names(card for _, card in view.trick)}"
    else:
        move = f"leads {result['card']}"
    lines = [f"In seat {view.seat} ({result['rules']}), {result['agent']} {move}."]
    lines += [result["purpose"]["text"], *_danger_lines(result), ""]
    if "deals" in result:
        return "\n".join(lines + _appraisal_lines(result))
    for row in result["ranking"]:
        line = f"{row['rank'] or '-':>2}  {row['card']}"
        if (chance := row["probability"]) is not None:
            line += f"  {chance:6.1%}  {'#' * round(min(chance, 1) * BAR_WIDTH)}"
        lines.append(line.rstrip())
    return "\n".join(lines)


def _danger_lines(result: dict[str, Any]) -> list[str]:
    for row in (result["passes"] or result["ranking"]) if result.get("danger") else ():
        if (row["pass"] or [row["card"]]) == result["danger"]:
            return [f"The worst choice: {' '.join(result['danger'])} {_why(row)}."]
    return []


def _why(row: dict[str, Any]) -> str:
    if not (reason := row["reason"]):
        return ""
    link = _LINKS.get(reason["code"], "with")
    return f"{reason['text']} {link} {' '.join(reason['against'])}"


def _appraisal_lines(result: dict[str, Any]) -> list[str]:
    def shown(row: dict[str, Any], name: str, ci95: str, style: str) -> str:
        return f"{row[name]:{style}}" + ("" if result["is_exact"] else f" ± {row[ci95]:{style}}")

    table = [("", "", "points", "win chance", "loss", "")]
    for rank, row in enumerate(result["passes"] or result["ranking"], start=1):
        table.append(
            (
                f"{rank:>2}",
                " ".join(row["pass"] or [row["card"]]),
                shown(row, "expected_points", "points_ci95", ".1f"),
                shown(row, "win_chance", "win_chance_ci95", ".1%"),
                shown(row, "loss", "loss_ci95", ".2f") if rank > 1 else "",
                _why(row),
            )
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join([*map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in table]
    deals = f"{result['deals']:,} sampled deals; ± is a 95% interval"
    if result["is_exact"]:
        count = result["deals"]
        deals = "the one deal that fits" if count == 1 else f"all {count:,} deals that fit"
    return [*lines, "", f"Played out in {deals}."]
