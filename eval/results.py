"""What a run found: each figure with its interval, and what it takes to repeat the run."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any, cast

from kafa import __version__
from kafa.configs.errors import BadInput
from kafa.envs.rules import Rules
from kafa.eval import tally as columns
from kafa.eval.job import Entrant, Job
from kafa.eval.paired_replay import Divergence
from kafa.eval.statistics import Estimate, Moments, deals_to_settle
from kafa.eval.tally import (
    NEVER,
    SIDE_A,
    SIDE_B,
    Estimates,
    Fault,
    FaultCounts,
    Side,
    Tally,
    ratio_of,
)

OUT_OF_MEMORY = "There is not enough memory. Try a smaller --batch, or fewer --workers."


class Shown:
    """A result shows itself in a few lines, and in a notebook as a short table."""

    def __repr__(self) -> str:
        from kafa.eval.report.figures import summary_text  # The reports import this module.

        return summary_text(cast(Any, self))

    def _repr_html_(self) -> str:
        from kafa.eval.report.pages import summary_html

        return summary_html(cast(Any, self))


@dataclass(frozen=True)
class Setup:
    """The terms of a run."""

    agents: tuple[str, ...]
    """As the command line takes them."""
    rules: Rules
    seed: int
    seating: str
    is_match: bool
    deals: int
    """How many finished; they are the first so many. With matches, each deal is a whole match."""
    deals_asked: int
    batch: int | None
    keep_going: bool
    move_timeout: float | None
    stopped: str | None
    """Why the run ended early, if it did."""
    versions: dict[str, str]
    is_league: bool = False
    """A late entry will play the same deals, so what is shown of the run keeps the seed back."""

    @classmethod
    def of(cls, job: Job, deals: int, stopped: str | None) -> "Setup":
        return cls(
            agents=tuple(entrant.argument for entrant in job.entrants),
            rules=job.format.rules,
            seed=job.format.seed,
            seating=job.format.seating,
            is_match=job.format.is_match,
            deals=deals,
            deals_asked=job.deals,
            batch=job.batch,
            keep_going=job.keep_going,
            move_timeout=job.move_timeout,
            stopped=stopped,
            versions=dict(_versions()),
            is_league=job.is_league,
        )

    @property
    def unit(self) -> str:
        return "matches" if self.is_match else "deals"

    @property
    def has_moon(self) -> bool:
        return self.rules.moon != "none"


@cache
def _versions() -> dict[str, str]:
    versions = {"kafa": __version__, "python": platform.python_version()}
    for package in ("numpy", "numba", "torch", "onnxruntime", "open_spiel"):
        for installed in metadata.distributions(name=package):
            versions.setdefault(package, installed.version)
    return versions


@dataclass(frozen=True)
class Participant:
    """Who played, and how often the referee had to play for it."""

    name: str
    sha256: str | None
    faults: int
    first_fault: Fault | None
    retired: bool

    @classmethod
    def of_faults(cls, entrant: Entrant, faults: Sequence[FaultCounts]) -> "Participant":
        """`faults` has an item for each pair in which the entrant played."""
        first = next((each.first for each in faults if each.first), None)
        count, retired = sum(each.count for each in faults), any(each.is_retired for each in faults)
        return Participant(entrant.name, entrant.sha256, count, first, retired)


def place_of(fault: Fault, is_match: bool) -> str:
    return f"hand {fault.hand} of match deal {fault.deal}" if is_match else f"deal {fault.deal}"


@dataclass(frozen=True, repr=False)
class AgentResult(Participant):
    """One side's figures. Rates are per seat and hand; the win rate is per seat and match."""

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

    def __repr__(self) -> str:
        return (
            f"AgentResult({self.name!r}, penalty_per_hand={self.penalty_per_hand.value:.2f}, ...)"
        )

    @classmethod
    def of(
        cls, who: Participant, play: Side, moments: Moments, side: int, setup: Setup
    ) -> "AgentResult":
        estimates = Estimates(moments, setup.rules)

        def rate(column: int, is_possible: bool = True) -> Estimate:
            return moments.rate(ratio_of(side, column)) if is_possible else NEVER

        return cls(
            **vars(who),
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
            score_counts=dict(sorted(play.scores.items())),
            ms_per_decision=1000 * play.seconds / max(play.decisions, 1),
        )


@dataclass(frozen=True, repr=False)
class Evaluation(Shown):
    """Agent A against agent B or, at a mixed table, against up to three others."""

    setup: Setup
    agents: tuple[AgentResult, ...]
    hands: int
    margins: tuple[Estimate, ...]
    """For each agent: the other sides' mean penalty per hand minus its own."""
    win_margin: Estimate | None
    """With matches: A's win rate minus the others'."""
    swept_hands: Estimate
    """The share of hands in which a seat took all 14 penalty cards."""
    matches_played: int

    @classmethod
    def of(cls, job: Job, tally: Tally, setup: Setup) -> "Evaluation":
        agents = []
        for side, play in enumerate(tally.sides):
            who = Participant.of_faults(job.entrants[play.entrant], [play.faults])
            agents.append(AgentResult.of(who, play, tally.moments, side, setup))
        estimates = Estimates(tally.moments, setup.rules)
        swept = ratio_of(SIDE_A, columns.TABLES_SWEPT, columns.TABLES)
        return cls(
            setup=setup,
            agents=tuple(agents),
            hands=int(tally.moments.sums[swept.denominator]),
            margins=tuple(map(estimates.margin, range(len(agents)))),
            win_margin=estimates.win_margin() if setup.is_match else None,
            swept_hands=tally.moments.rate(swept),
            matches_played=setup.is_match * setup.deals * len(job.format.seatings),
        )

    @property
    def margin(self) -> Estimate:
        """B's penalty per hand minus A's: positive when A is the better."""
        return self.margins[SIDE_A]

    @property
    def is_mixed(self) -> bool:
        return len(self.agents) > 2

    @property
    def lead(self) -> Estimate:
        """What decides between the two: wins if matches were played, and otherwise points."""
        return self.win_margin or self.margin

    @property
    def deals_to_settle(self) -> int | None:
        return deals_to_settle(self.lead, self.setup.deals)


@dataclass(frozen=True)
class Contender(Participant):
    """One of the two in a comparison, against the field. The win rate is per seat and match."""

    margin: Estimate
    win_rate: Estimate | None
    ms_per_decision: float


@dataclass(frozen=True, repr=False)
class Comparison(Shown):
    """Agent A and agent B, each in the same seats against the same field."""

    setup: Setup
    agents: tuple[Contender, ...]
    opponent: Participant
    """The field."""
    hands: int
    difference: Estimate
    """A's margin over the field minus B's: positive when A is the better."""
    win_difference: Estimate | None
    """With matches: A's win rate minus B's."""
    negligible: float | None
    """If the run was to stop once decided: a `lead` within this of zero does not matter."""
    shared_hands: int
    parted_hands: int
    """Those of the shared hands in which the two diverged."""
    partings: tuple[Divergence, ...]
    """Largest swing first."""
    are_runs: bool = False
    """Whether each is one run of training, so that the luck of its seed is in the difference."""

    @property
    def field(self) -> str:
        return self.opponent.name

    @property
    def lead(self) -> Estimate:
        """What decides between the two: wins if matches were played, and otherwise points."""
        return self.win_difference or self.difference

    @property
    def played_alike(self) -> bool:
        """Whether they chose the same card in every position."""
        return 2 * self.shared_hands == self.hands and not (self.parted_hands or self.lead.value)

    @property
    def is_negligible(self) -> bool:
        return self.negligible is not None and self.lead.is_within(self.negligible)

    @property
    def deals_to_settle(self) -> int | None:
        return None if self.negligible else deals_to_settle(self.lead, self.setup.deals)


@dataclass(frozen=True)
class Algorithm(Contender):
    """The mean of a folder of runs. Its intervals are over their seeds and the deals."""

    runs: tuple[Contender, ...]
    is_trained: bool
    """If not, it is one agent that is taken as it is, such as `pretrained`."""

    @property
    def seeds(self) -> list[float]:
        """Each run's margin."""
        return [run.margin.value for run in self.runs]


@dataclass(frozen=True, repr=False)
class SeedComparison(Comparison):
    """Two algorithms. No hand is played in a paired replay, so there are no `partings`."""

    agents: tuple[Algorithm, ...]
    size_to_settle: tuple[int, int] | None = None
    """If the difference is not significant: the seeds a side and the deals that would show it."""

    @property
    def seeds_to_settle(self) -> int | None:
        return self.size_to_settle[0] if self.size_to_settle else None

    @property
    def deals_to_settle(self) -> int | None:
        return self.size_to_settle[1] if self.size_to_settle else None


@dataclass(frozen=True)
class Standing:
    """An agent's figures against all the others together."""

    rank: int
    is_tied: bool
    """Whether it shares its rank, as the deals cannot tell it from the first of that rank."""
    agent: AgentResult
    margin: Estimate
    lead_over_next: Estimate | None
    """Its `score` minus that of the next in the ranking, compared deal by deal."""

    @property
    def score(self) -> Estimate:
        """What it is ranked by: wins if matches were played, and otherwise points."""
        return self.agent.win_rate or self.margin


@dataclass(frozen=True, repr=False)
class Tournament(Shown):
    setup: Setup
    ranking: tuple[Standing, ...]
    pairs: tuple[Evaluation, ...]
    pairs_played: int
    """How many of the pairs this run played. A league had kept the others."""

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


Result = Evaluation | Comparison | Tournament


class RunFailed(BadInput):
    """An agent or a worker failed. `result` holds what finished, if anything did."""

    result: Result | None = None


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C or a signal stopped the run. `result` holds what finished, if anything did."""

    result: Result | None = None
