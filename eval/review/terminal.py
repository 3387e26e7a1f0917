"""A review in the terminal."""

from kafa.envs.cards import card_names
from kafa.eval.report.terminal import plain_console, print_table, printable
from kafa.eval.review import wording
from kafa.eval.review.results import Review

LISTED_MISTAKES = 10


def print_review(review: Review) -> None:
    console = plain_console()
    console.print(wording.terms(review))
    for headings, *rows in (wording.players_table(review), wording.kinds_table(review)):
        print_table(console, headings, rows)
    console.print(f"{wording.LEGEND} {wording.unlisted_players(review)}".strip())

    mistakes = wording.worst_mistakes(review, LISTED_MISTAKES)
    console.print("\nThe worst decisions:" if mistakes else "\nNo clear mistake.", style="bold")
    for each in mistakes:
        console.print(
            f"line {each.line}, move {each.move} ({wording.stage(each)}), "
            f"{printable(each.player)}: {card_names(each.cards)} costs {wording.cost(each)}; "
            f"best is {card_names(each.best)}.\n    {card_names(each.cards)} {each.reason}."
        )
