"""The benchmark: duplicate deals, tournaments, comparisons, records, reviews and speed."""

from kafa.eval.api import compare, evaluate, run_tournament
from kafa.eval.comparison.first_differences import Parting
from kafa.eval.comparison.results import Comparison, Contender
from kafa.eval.duplicate_deals import benchmark_deal
from kafa.eval.report.csv_format import to_csv
from kafa.eval.report.html_format import to_html
from kafa.eval.report.json_format import to_json
from kafa.eval.results import AgentResult, Evaluation, Standing, Tournament
from kafa.eval.review.api import ReviewInterrupted, review_record
from kafa.eval.review.results import Decision, PlayerReview, Review
from kafa.eval.run.failures import RunFailed, RunInterrupted
from kafa.eval.statistics import Estimate

__all__ = [
    "AgentResult",
    "Comparison",
    "Contender",
    "Decision",
    "Estimate",
    "Evaluation",
    "Parting",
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
