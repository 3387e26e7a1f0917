"""The benchmark: duplicate deals, statistics, tournaments, records and speed measurements."""

from kafa.eval.api import evaluate, run_tournament
from kafa.eval.duplicate_deals import benchmark_deal
from kafa.eval.report.html import to_html
from kafa.eval.report.json_and_csv import to_csv, to_json
from kafa.eval.results import AgentResult, Evaluation, Standing, Tournament
from kafa.eval.run.failures import RunFailed, RunInterrupted
from kafa.eval.statistics import Estimate

__all__ = [
    "AgentResult",
    "Estimate",
    "Evaluation",
    "RunFailed",
    "RunInterrupted",
    "Standing",
    "Tournament",
    "benchmark_deal",
    "evaluate",
    "run_tournament",
    "to_csv",
    "to_html",
    "to_json",
]
