"""Results in the terminal."""

import json

from rich.console import Console

from kafa.envs.cards import card_name, card_names
from kafa.envs.position import position_of
from kafa.eval.paired_replay import Divergence
from kafa.eval.report import figures
from kafa.eval.report.console import plain_console, print_table, printable
from kafa.eval.results import Comparison, Evaluation, Result, Tournament

_GRID_CELL_WIDTH = 24


def print_result(result: Result) -> None:
    console = plain_console()
    console.print(f"{figures.terms(result)}. Intervals are 95%.")
    for sentence, position in figures.fault_notes(result):
        console.print(f"\n{printable(sentence)}\nPosition: {position}", soft_wrap=True)
    if isinstance(result, Evaluation):
        _print_evaluation(console, result)
    elif isinstance(result, Comparison):
        _print_comparison(console, result)
    else:
        _print_tournament(console, result)


def _print_evaluation(console: Console, result: Evaluation) -> None:
    setup = result.setup
    headings, *rows = figures.evaluation_table(result)
    print_table(console, headings, rows)
    rare = "moon" if setup.has_moon else "sweep"
    console.print(f"Hands with a {rare}: {figures.percent(result.swept_hands)}")
    console.print(printable(figures.margin_line(result)))
    console.print(printable(figures.verdict(result)), style="bold")


def _print_tournament(console: Console, result: Tournament) -> None:
    headings, *rows = figures.ranking_table(result)
    print_table(console, headings, rows, labels=2)
    names = [standing.agent.name for standing in result.ranking]

    def cell(name: str, other: str) -> str:
        if other == name:
            return ""
        return figures.score_text(result.head_to_head(name, other), result.setup)

    console.print(figures.grid_caption(result.setup))
    width = max(console.width // _GRID_CELL_WIDTH + 1, 2)  # A wide grid is printed in parts.
    for columns in (names[first : first + width] for first in range(0, len(names), width)):
        grid = ([name, *(cell(name, other) for other in columns)] for name in names)
        print_table(console, ["", *columns], grid)
    sentences = figures.open_places(result) or ["Each agent's lead over the next is significant."]
    console.print("\n".join(map(printable, sentences)), style="bold")


def _print_comparison(console: Console, result: Comparison) -> None:
    (a, b), setup = result.agents, result.setup
    rows = [["Margin", *(figures.points(each.margin, "+") for each in (a, b))]]
    if a.win_rate and b.win_rate:
        rows.append(["Matches won", figures.percent(a.win_rate), figures.percent(b.win_rate)])
    rows.append(["Time per decision", *(figures.milliseconds(x.ms_per_decision) for x in (a, b))])
    print_table(console, [f"Against {result.field}", f"A: {a.name}", f"B: {b.name}"], rows)
    console.print(
        f"They diverge in {result.parted_hands:,} of the {result.shared_hands:,} hands that they "
        f"begin alike.{' These swung the most, in points for A:' if result.partings else ''}"
    )
    if result.partings:
        headings = ["Swing", "Match.hand" if setup.is_match else "Deal", "Holding", "To", "A", "B"]
        print_table(
            console, headings, (_divergence_row(each, result) for each in result.partings), 6
        )
        console.print("The first, for kafa advise (--json has them all):")
        console.print(json.dumps(position_of(result.partings[0].view)), soft_wrap=True, end="\n\n")
    difference = printable(figures.points(result.difference, "+"))
    console.print(f"Difference: {difference} (A's margin minus B's)")
    if result.win_difference:
        console.print(
            f"In matches won: {printable(figures.percentage_points(result.win_difference))}"
        )
    console.print(printable(figures.verdict(result)), style="bold")


def _divergence_row(divergence: Divergence, result: Comparison) -> list[str]:
    view, trick = divergence.view, card_names(card for _, card in divergence.view.trick)
    task = f"pass {view.pass_direction}" if view.is_passing else f"follow {trick}"
    return [
        f"{divergence.swing:+z.1f}",
        f"{divergence.deal}.{divergence.hand}" if result.setup.is_match else str(divergence.deal),
        card_names(sorted(view.hand, key=lambda card: card_name(card)[-1])),
        task if trick or view.is_passing else "lead",
        *map(card_names, divergence.cards),
    ]
