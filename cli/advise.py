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
    from kafa.agents.search.explain import Option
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
    from kafa.agents.registry import opened_agent, parse_agent
    from kafa.envs.position import read_position

    check_outputs([json], [file, rules, *parse_agent(agent).files])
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

    result: dict[str, Any] = {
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
    if advice.appraisal:
        result |= {"deals": advice.appraisal.deals, "is_exact": advice.appraisal.is_exact}
        for row, card in zip(result["ranking"], advice.ranking, strict=True):
            row |= _option_as_json(advice.option_for(card), view)
        passes = [_option_as_json(option, view) for option in advice.appraisal.options]
        result["passes"] = passes if view.is_passing else None
    return result


def _option_as_json(option: "Option | None", view: "View") -> dict[str, Any]:
    from kafa.envs.cards import card_name

    if option is None:
        return {}
    figures = {
        name: round(value, 6) for name, value in vars(option).items() if isinstance(value, float)
    }
    reason = option.reason and {
        "code": option.reason.code,
        "value": round(option.reason.value, 6),
        "other": round(option.reason.other, 6),
        "against": [card_name(card) for card in option.reason.against],
        "text": option.reason.text,
    }
    cards = [card_name(card) for card in option.cards] if view.is_passing else None
    return {"pass": cards, **figures, "reason": reason}


def _as_text(result: dict[str, Any], view: "View") -> str:
    from kafa.envs.cards import card_names

    if result["pass"]:
        move = f"passes {' '.join(result['pass'])} {view.pass_direction}"
    elif view.trick:
        move = f"plays {result['card']} on {card_names(card for _, card in view.trick)}"
    else:
        move = f"leads {result['card']}"
    lines = [f"In seat {view.seat} ({result['rules']}), {result['agent']} {move}.", ""]
    if "deals" in result:
        return "\n".join(lines + _appraisal_lines(result))
    for row in result["ranking"]:
        line = f"{row['rank'] or '-':>2}  {row['card']}"
        if (chance := row["probability"]) is not None:
            line += f"  {chance:6.1%}  {'#' * round(min(chance, 1) * BAR_WIDTH)}"
        lines.append(line.rstrip())
    return "\n".join(lines)


def _appraisal_lines(result: dict[str, Any]) -> list[str]:
    def shown(row: dict[str, Any], name: str, ci95: str, style: str) -> str:
        return f"{row[name]:{style}}" + ("" if result["is_exact"] else f" ± {row[ci95]:{style}}")

    table = [("", "", "points", "win chance", "loss", "")]
    for rank, row in enumerate(result["passes"] or result["ranking"], start=1):
        reason, cards = row["reason"], row["pass"] or [row["card"]]
        why = reason["text"] if reason else ""
        if reason:
            why += f" {'as' if reason['code'] == 'same' else 'with'} {' '.join(reason['against'])}"
        table.append(
            (
                f"{rank:>2}",
                " ".join(cards),
                shown(row, "expected_points", "points_ci95", ".1f"),
                shown(row, "win_chance", "win_chance_ci95", ".1%"),
                shown(row, "loss", "loss_ci95", ".2f") if rank > 1 else "",
                why,
            )
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join([*map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in table]
    if not result["is_exact"]:
        return [
            *lines,
            "",
            f"Played out in {result['deals']:,} sampled deals; ± is a 95% interval.",
        ]
    deals = (
        "the one deal that fits"
        if result["deals"] == 1
        else f"all {result['deals']:,} deals that fit"
    )
    return [*lines, "", f"Played out in {deals}."]
