"""The benchmark: duplicate deals, tournaments, comparisons, records, reviews and speed.

A `job` names the entrants. Each move of an outside bot then takes three steps: `schedule` hands out
the deals, the `referee` asks for a card and judges it, and `bots` talks to the bot. Below those,
`arena` plays a batch of duplicate deals, `tally` counts them, and `statistics` gives intervals.
"""

from kafa.eval.arena import benchmark_deal
from kafa.eval.comparison import compare
from kafa.eval.evaluation import evaluate
from kafa.eval.paired_replay import Divergence
from kafa.eval.report.csv_format import to_csv
from kafa.eval.report.json_format import to_json
from kafa.eval.report.pages import to_html
from kafa.eval.results import (
    AgentResult,
    Algorithm,
    Comparison,
    Contender,
    Evaluation,
    RunFailed,
    RunInterrupted,
    SeedComparison,
    Standing,
    Tournament,
)
from kafa.eval.review.api import ReviewInterrupted, review_record
from kafa.eval.review.results import Decision, PlayerReview, Review
from kafa.eval.statistics import Estimate
from kafa.eval.tally import Fault
from kafa.eval.tournament import run_tournament

__all__ = [
    "AgentResult",
    "Algorithm",
    "Comparison",
    "Contender",
    "Decision",
    "Divergence",
    "Estimate",
    "Evaluation",
    "Fault",
    "PlayerReview",
    "Review",
    "ReviewInterrupted",
    "RunFailed",
    "RunInterrupted",
    "SeedComparison",
    "Standing",
    "Tournament",
    "benchmark_deal",
    "compare",
    "evaluate",
    "review_record",
    "run_tournament",
    "to_csv",
    "to_html",
    "to_json",
]
