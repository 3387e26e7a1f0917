"""A review in words and rounded figures, as the terminal and the report both show it."""

from kafa.envs.cards import NUM_SEATS
from kafa.eval.records.replay_text import plural
from kafa.eval.report.figures import points
from kafa.eval.review.results import KINDS, Decision, PlayerReview, Review

LISTED_PLAYERS = 100
LEGEND = (
    "Loss is the margin a hand given up to pretrained in the same seat. Luck is the rest of the "
    "margin scored: the cards, and what the others did."
)


def terms(review: Review) -> str:
    skipped = f", {len(review.skipped):,} skipped" if review.skipped else ""
    stopped = "" if review.is_complete else " before the review was stopped"
    return (
        f"{plural(len(review.hands), 'hand')}{stopped}{skipped}; "
        f"{plural(len(review.decisions), 'decision')}, over {review.deals:,} sampled deals, "
        f"seed {review.seed}. Intervals are 95%."
    )


def players_table(review: Review) -> list[list[str]]:
    """A row of headings, then a row for each of the players with the most hands."""
    return [["Player", "Hands", "Loss a hand", "Luck", "Margin", "Mistakes"]] + [
        [
            player.name,
            f"{player.hands:,}",
            *(points(each, "+") for each in (player.loss_per_hand, player.luck_per_hand)),
            points(player.margin_per_hand, "+"),
            f"{player.mistakes:,} of {player.decisions:,}",
        ]
        for player in listed_players(review)
    ]


def kinds_table(review: Review) -> list[list[str]]:
    return [["Loss a hand", *map(str.capitalize, KINDS)]] + [
        [player.name, *(points(player.loss_by_kind[kind], "+") for kind in KINDS)]
        for player in listed_players(review)
    ]


def listed_players(review: Review) -> list[PlayerReview]:
    busiest = sorted(review.agents, key=lambda player: -player.hands)[:LISTED_PLAYERS]
    return sorted(busiest, key=lambda player: player.loss_per_hand.value)


def unlisted_players(review: Review) -> str:
    more = len(review.agents) - LISTED_PLAYERS
    return f"The JSON result also has {plural(more, 'player')} with fewer hands." * (more > 0)


def stage(decision: Decision) -> str:
    """As in `trick 3, follow`."""
    if decision.view.is_passing:
        return f"pass {decision.view.pass_direction}"
    return f"trick {len(decision.view.plays) // NUM_SEATS + 1}, {decision.kind}"


def cost(decision: Decision) -> str:
    """The interval goes with what the seat plays for."""
    if chance := decision.win_chance_loss:
        share = f"{chance.value:z.1%} ± {chance.half_width:.1%} in win chance"
        return f"{share} ({decision.loss.value:z.1f} points)"
    return f"{points(decision.loss)} points"
