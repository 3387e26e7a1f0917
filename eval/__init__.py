"""The benchmark: duplicate deals, tournaments, comparisons, records, reviews and speed.

From the bottom up: `statistics` gives intervals, `tally` says what is counted, and `arena` plays a
batch of duplicate deals. A `job` names the entrants. The `referee` plays its tasks with built-in
agents and outside `bots`, in this process or in `workers`, and the `runner` adds up their outcomes.
"""

from kafa.eval.arena import benchmark_deal
from kafa.eval.comparison import compare
from kafa.eval.paired_replay import Divergence
from kafa.eval.report.csv_format import to_csv
from kafa.eval.report.json_format import to_json
from kafa.eval.report.pages import to_html
from kafa.eval.results import (
    AgentResult,
    Comparison,
    Contender,
    Evaluation,
    RunFailed,
    RunInterrupted,
    Standing,
    Tournament,
)
from kafa.eval.review.api import ReviewInterrupted, review_record
from kafa.eval.review.results import Decision, PlayerReview, Review
from kafa.eval.runner import evaluate
from kafa.eval.statistics import Estimate
from kafa.eval.tally import Fault
from kafa.eval.tournament import run_tournament

__all__ = [
    "AgentResult",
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
