"""What a comparison found, and whether it has gone on long enough."""

from dataclasses import dataclass

from kafa.envs.rules import Rules
from kafa.eval.comparison.first_differences import Parting
from kafa.eval.results import Evaluation, Setup, pair_results, setup_of
from kafa.eval.run.jobs import Job, Sums
from kafa.eval.side_estimates import Estimates, Standings, points_at_stake
from kafa.eval.statistics import Estimate, deals_to_settle

_NEGLIGIBLE_WIN_RATE = 0.01
_NEGLIGIBLE_SHARE_OF_STAKE = 0.1 / 26


@dataclass(frozen=True)
class Contender:
    """One of the two, against the field. The win rate is per seat and match."""

    name: str
    sha256: str | None
    margin: Estimate
    win_rate: Estimate | None
    ms_per_decision: float


@dataclass(frozen=True)
class Comparison:
    """Agent A and agent B, each in the same seats against the same field."""

    setup: Setup
    agents: tuple[Contender, ...]
    field: str
    field_sha256: str | None
    hands: int
    difference: Estimate
    """A's margin over the field minus B's: positive when A is the better."""
    win_difference: Estimate | None
    """With matches: A's win rate minus B's."""
    negligible: float | None
    """If the run was to stop once decided: a `lead` within this of zero does not matter."""
    shared_hands: int
    parted_hands: int
    partings: tuple[Parting, ...]
    """Largest swing first."""

    @property
    def lead(self) -> Estimate:
        """What decides between the two: wins if matches were played, and otherwise points."""
        return self.win_difference or self.difference

    @property
    def is_negligible(self) -> bool:
        return self.negligible is not None and self.lead.is_within(self.negligible)

    @property
    def deals_to_settle(self) -> int | None:
        return None if self.negligible else deals_to_settle(self.lead, self.setup.deals)


def default_negligible(rules: Rules, is_match: bool) -> float:
    """A tenth of a point a hand in Maça Kızı, and as much in proportion under other rules."""
    points = round(points_at_stake(rules) * _NEGLIGIBLE_SHARE_OF_STAKE, 2)
    return _NEGLIGIBLE_WIN_RATE if is_match else points


def is_decided(job: Job, sums: Sums) -> bool:
    assert job.negligible is not None
    lead = _standings_of(job, sums).lead(0, 1, in_wins=job.format.is_match)
    return lead.is_significant or lead.is_within(job.negligible)


def comparison_of(job: Job, sums: Sums, stopped: str | None) -> Comparison:
    setup, standings = setup_of(job, sums, stopped), _standings_of(job, sums)
    pairs = pair_results(job, sums, setup)
    assert sums.partings is not None

    def contender(place: int, pair: Evaluation) -> Contender:
        agent, margin = pair.agents[0], standings.score(place, in_wins=False)
        wins = agent.win_rate
        if wins and standings.is_sequential:
            wins = standings.score(place, in_wins=True).clipped(0.0, 1.0)
        return Contender(agent.name, agent.sha256, margin, wins, agent.ms_per_decision)

    return Comparison(
        setup=setup,
        agents=tuple(contender(place, pair) for place, pair in enumerate(pairs)),
        field=job.entrants[-1].name,
        field_sha256=job.entrants[-1].sha256,
        hands=sum(pair.hands for pair in pairs),
        difference=standings.lead(0, 1, in_wins=False),
        win_difference=standings.lead(0, 1, in_wins=True) if setup.is_match else None,
        negligible=job.negligible,
        shared_hands=sums.partings.shared_hands,
        parted_hands=sums.partings.parted_hands,
        partings=tuple(sums.partings.largest),
    )


def _standings_of(job: Job, sums: Sums) -> Standings:
    assert sums.standings is not None
    swing = Estimates(sums.pairs[0].moments, job.format.rules).margin_swing
    return Standings(sums.standings, swing, is_sequential=job.negligible is not None)
