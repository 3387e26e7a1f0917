"""A review in the terminal."""

from kafa.envs.cards import card_names
from kafa.eval.report.console import plain_console, print_table, printable
from kafa.eval.review import wording
from kafa.eval.review.results import Review

LISTED_MISTAKES = 10


def print_review(review: Review) -> None:
    console = plain_console()
    console.print(wording.terms(review))
    for headings, *rows in (wording.players_table(review), wording.kinds_table(review)):
        print_table(console, headings, rows)
    console.print(f"{wording.LEGEND} {wording.unlisted_players(review)}".strip())

    heading = "The worst decisions:" if review.mistakes else "No clear mistake."
    console.print(f"\n{heading}", style="bold")
    for each in review.mistakes[:LISTED_MISTAKES]:
        cards, place = card_names(each.cards), f"line {each.line}, move {each.move}"
        cost = f"{place} ({wording.stage(each)}), {each.player}: {cards} costs {wording.cost(each)}"
        console.print(printable(f"{cost}."))
        console.print(printable(f"    It {each.reason} for the best, {card_names(each.best)}."))
