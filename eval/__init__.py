"""The benchmark: duplicate deals, statistics, tournaments, records and speed measurements."""

from kafa.eval.api import evaluate, run_tournament
from kafa.eval.deals import benchmark_deal
from kafa.eval.failures import RunFailed, RunInterrupted
from kafa.eval.outputs import to_csv, to_json
from kafa.eval.report import to_html
from kafa.eval.results import AgentResult, Evaluation, Standing, Tournament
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
