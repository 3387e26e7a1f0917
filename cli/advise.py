"""`kafa advise`: ranks the legal cards of one position."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kafa.cli.options import STANDARD_OUTPUT, JsonOption, SeedOption, write_json
from kafa.configs.errors import BadInput
from kafa.configs.files import check_outputs

if TYPE_CHECKING:
    from kafa.agents.advice import Advice
    from kafa.envs.view import View

FORMAT_VERSION = 1
BAR_WIDTH = 30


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
    from kafa.agents.advice import advise
    from kafa.agents.loading import opened_agent
    from kafa.envs.position.json_format import read_position

    check_outputs([json])
    view = read_position(file, rules)
    # What a user's agent prints must not end up in the JSON.
    with redirect_stdout(sys.stderr), opened_agent(agent, view.rules, seed) as adviser:
        try:
            advice = advise(adviser, view, seed)
        except BadInput as error:
            raise BadInput(f"Agent {agent!r} failed on this position. {error}") from error

    result = _as_json(advice, view, agent)
    if json != STANDARD_OUTPUT:
        typer.echo(_as_text(result, view))
    write_json(result, json)


def _as_json(advice: "Advice", view: "View", agent: str) -> dict[str, Any]:
    from kafa.envs.cards import card_name

    return {
        "format_version": FORMAT_VERSION,
        "card": card_name(advice.card),
        "pass": [card_name(card) for card in advice.cards_to_pass] or None,
        "agent": agent,
        "rules": view.rules.name,
        "seat": view.seat,
        "ranking": [
            {
                "card": card_name(card),
                "rank": rank if card in advice.ranking else None,
                "probability": advice.probabilities and round(advice.probabilities[card], 6),
            }
            for rank, card in enumerate((*advice.ranking, *advice.unranked), start=1)
        ],
    }


def _as_text(result: dict[str, Any], view: "View") -> str:
    from kafa.envs.cards import card_names

    if result["pass"]:
        move = f"passes {' '.join(result['pass'])} {view.pass_direction}"
    elif view.trick:
        move = f"plays {result['card']} on {card_names(card for _, card in view.trick)}"
    else:
        move = f"leads {result['card']}"
    lines = [f"In seat {view.seat} ({result['rules']}), {result['agent']} {move}.", ""]
    for row in result["ranking"]:
        line = f"{row['rank'] or '-':>2}  {row['card']}"
        if (chance := row["probability"]) is not None:
            line += f"  {chance:6.1%}  {'#' * round(min(chance, 1) * BAR_WIDTH)}"
        lines.append(line.rstrip())
    return "\n".join(lines)
