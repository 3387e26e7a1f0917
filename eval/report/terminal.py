"""Results in the terminal."""

import json

from rich.console import Console

from kafa.envs.position import position_of
from kafa.eval.report import figures
from kafa.eval.report.console import plain_console, print_table, printable
from kafa.eval.results import Comparison, Evaluation, Result, SeedComparison, Tournament

_GRID_CELL_WIDTH = 24


def print_result(result: Result) -> None:
    console = plain_console()
    console.print(f"{figures.terms(result)}. Intervals are 95%.")
    for sentence, position in figures.fault_notes(result):
        console.print(f"\n{printable(sentence)}\nPosition: {position}", soft_wrap=True)
    if isinstance(result, Tournament):
        _print_tournament(console, result)
        return
    if isinstance(result, Evaluation):
        headings, *rows = figures.evaluation_table(result)
        print_table(console, headings, rows)
    else:
        _print_comparison(console, result)
    *lines, verdict = map(printable, figures.conclusion(result))
    console.print("\n".join(lines))
    console.print(verdict, style="bold")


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
    headings, *rows = figures.comparison_table(result)
    print_table(console, headings, rows)
    if isinstance(result, SeedComparison):
        console.print("Each seed, with its interval over the deals alone:")
        headings, *rows = figures.seed_table(result)
        print_table(console, headings, rows, labels=2)
        return
    console.print(figures.divergence_caption(result))
    if result.partings:
        headings, *rows = figures.divergence_table(result)
        print_table(console, headings, rows, labels=len(headings))
        console.print("The first, for kafa advise (--json has them all):")
        console.print(json.dumps(position_of(result.partings[0].view)), soft_wrap=True, end="\n\n")
