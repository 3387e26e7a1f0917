"""What a run found: each figure with its interval, and what it takes to repeat the run."""

import platform
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from itertools import pairwise

from kafa import __version__
from kafa.envs.rules import Rules
from kafa.eval import tally as columns
from kafa.eval.duplicate_deals import SEATINGS, SIDE_A, SIDE_B
from kafa.eval.run.entrants import Entrant
from kafa.eval.run.jobs import Job, Sums
from kafa.eval.side_estimates import NEVER, Estimates, Standings
from kafa.eval.statistics import Estimate, deals_to_settle
from kafa.eval.tally import Tally, ratio_of


@dataclass(frozen=True)
class Setup:
    """The terms of a run."""

    rules: Rules
    seed: int
    seating: str
    is_match: bool
    deals: int
    """How many finished; they are the first so many. With matches, each deal is a whole match."""
    deals_asked: int
    batch: int | None
    isolate: bool
    stopped: str | None
    """Why the run ended early, if it did."""
    versions: dict[str, str]

    @property
    def unit(self) -> str:
        return "matches" if self.is_match else "deals"

    @property
    def has_moon(self) -> bool:
        return self.rules.moon != "none"


@dataclass(frozen=True)
class AgentResult:
    """One side's figures. Rates are per seat and hand; the win rate is per seat and match."""

    name: str
    sha256: str | None
    penalty_per_hand: Estimate
    penalty_by_direction: dict[str, Estimate]
    penalty_by_source: dict[str, Estimate]
    moon_rate: Estimate
    moon_conceded_rate: Estimate
    sweep_rate: Estimate
    near_miss_rate: Estimate
    queen_rate: Estimate
    clean_rate: Estimate
    win_rate: Estimate | None
    final_total: Estimate | None
    score_counts: dict[int, int]
    ms_per_decision: float


@dataclass(frozen=True)
class Evaluation:
    """Agent A against agent B."""

    setup: Setup
    agents: tuple[AgentResult, AgentResult]
    hands: int
    margin: Estimate
    """B's penalty per hand minus A's: positive when A is the better."""
    win_margin: Estimate | None
    """With matches: A's win rate minus B's."""
    swept_hands: Estimate
    """The share of hands in which a seat took all 14 penalty cards."""

    @property
    def lead(self) -> Estimate:
        """What decides between the two: wins if matches were played, and otherwise points."""
        return self.win_margin or self.margin

    @property
    def deals_to_settle(self) -> int | None:
        return deals_to_settle(self.lead, self.setup.deals)

    @property
    def matches_played(self) -> int:
        return self.setup.is_match * self.setup.deals * len(SEATINGS[self.setup.seating])


@dataclass(frozen=True)
class Standing:
    """An agent's figures against all the others together."""

    rank: int
    agent: AgentResult
    margin: Estimate
    lead_over_next: Estimate | None
    """Its `score` minus that of the next in rank, compared deal by deal."""

    @property
    def score(self) -> Estimate:
        """What it is ranked by: wins if matches were played, and otherwise points."""
        return self.agent.win_rate or self.margin


@dataclass(frozen=True)
class Tournament:
    setup: Setup
    ranking: tuple[Standing, ...]
    pairs: tuple[Evaluation, ...]

    @property
    def hands(self) -> int:
        return sum(pair.hands for pair in self.pairs)

    def head_to_head(self, name: str, opponent: str) -> Estimate:
        """The margin of `name` over `opponent` or, with matches, its win rate against it.

        Under `1v3` each pair meets twice, and this is the meeting in which `name` sits alone.
        """
        pairs = {(pair.agents[SIDE_A].name, pair.agents[SIDE_B].name): pair for pair in self.pairs}
        if pair := pairs.get((name, opponent)):
            return pair.agents[SIDE_A].win_rate or pair.margin
        pair = pairs[opponent, name]
        return pair.agents[SIDE_B].win_rate or -pair.margin


def evaluation_of(job: Job, sums: Sums, stopped: str | None) -> Evaluation:
    return pair_results(job, sums, setup_of(job, sums, stopped))[0]


def tournament_of(job: Job, sums: Sums, stopped: str | None) -> Tournament:
    assert sums.standings is not None
    setup = setup_of(job, sums, stopped)
    pooled = [Estimates(tally.moments, setup.rules) for tally in sums.entrants]
    standings, in_wins = Standings(sums.standings, pooled[0].margin_swing), setup.is_match
    order = sorted(
        range(len(pooled)), key=lambda each: -standings.score(each, in_wins=in_wins).value
    )
    leads = {pair[0]: standings.lead(*pair, in_wins=in_wins) for pair in pairwise(order)}
    ranking = tuple(
        Standing(
            rank,
            _agent_result(job.entrants[entrant], sums.entrants[entrant], SIDE_A, setup),
            pooled[entrant].margin(),
            leads.get(entrant),
        )
        for rank, entrant in enumerate(order, start=1)
    )
    return Tournament(setup, ranking, pair_results(job, sums, setup))


def setup_of(job: Job, sums: Sums, stopped: str | None) -> Setup:
    return Setup(
        rules=job.format.rules,
        seed=job.format.seed,
        seating=job.format.seating,
        is_match=job.format.is_match,
        deals=sums.deals,
        deals_asked=job.deals,
        batch=job.batch,
        isolate=job.isolate,
        stopped=stopped,
        versions=dict(_versions()),
    )


@cache
def _versions() -> dict[str, str]:
    versions = {"kafa": __version__, "python": platform.python_version()}
    for package in ("numpy", "numba", "torch", "onnxruntime", "open_spiel"):
        for installed in metadata.distributions(name=package):
            versions.setdefault(package, installed.version)
    return versions


def pair_results(job: Job, sums: Sums, setup: Setup) -> tuple[Evaluation, ...]:
    results = []
    for pair, tally in zip(job.pairs, sums.pairs, strict=True):
        a, b = (_agent_result(job.entrants[pair[side]], tally, side, setup) for side in range(2))
        estimates = Estimates(tally.moments, setup.rules)
        swept = ratio_of(SIDE_A, columns.TABLES_SWEPT, columns.TABLES)
        results.append(
            Evaluation(
                setup=setup,
                agents=(a, b),
                hands=int(tally.moments.sums[swept.denominator]),
                margin=estimates.margin(),
                win_margin=estimates.win_margin() if setup.is_match else None,
                swept_hands=tally.moments.rate(swept),
            )
        )
    return tuple(results)


def _agent_result(entrant: Entrant, tally: Tally, side: int, setup: Setup) -> AgentResult:
    estimates = Estimates(tally.moments, setup.rules)

    def rate(column: int, is_possible: bool = True) -> Estimate:
        return tally.moments.rate(ratio_of(side, column)) if is_possible else NEVER

    return AgentResult(
        name=entrant.name,
        sha256=entrant.sha256,
        penalty_per_hand=estimates.penalty(side),
        penalty_by_direction=estimates.penalty_by_direction(side),
        penalty_by_source=estimates.penalty_by_source(side),
        moon_rate=rate(columns.MOONS_SHOT, setup.has_moon),
        moon_conceded_rate=rate(columns.MOONS_CONCEDED, setup.has_moon),
        sweep_rate=rate(columns.SWEEPS, not setup.has_moon),
        near_miss_rate=rate(columns.NEAR_MISSES),
        queen_rate=rate(columns.QUEENS),
        clean_rate=rate(columns.CLEAN_HANDS),
        win_rate=estimates.win_rate(side) if setup.is_match else None,
        final_total=estimates.final_total(side) if setup.is_match else None,
        score_counts=dict(sorted(tally.scores[side].items())),
        ms_per_decision=1000 * tally.seconds[side] / tally.decisions[side],
    )
