"""`compare`: two agents in the same seats of the same deals, against the same field."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput
from kafa.envs.rules import RulesLike
from kafa.eval.job import AgentLike, Job, RunOptions, check_positive, read_lineup
from kafa.eval.paired_replay import Divergences
from kafa.eval.referee import Outcome, Task
from kafa.eval.results import Comparison, Contender, Evaluation, Participant, Setup
from kafa.eval.schedule import Progress, Run
from kafa.eval.seeds import Seeds, by_algorithm, is_trained, plan_seeds
from kafa.eval.statistics import Estimate, Moments
from kafa.eval.tally import SIDE_A, SIDE_B, Estimates, Standings, points_at_stake, side_by_side

MAX_POSITIONS = 1_000
DEALS_UNTIL_DECIDED = 1_000_000

_NEGLIGIBLE_WIN_RATE = 0.01
# A tenth of a point a hand in Maça Kızı, and as much in proportion under other rules.
_NEGLIGIBLE_SHARE_OF_POINTS = 0.1 / 26


def compare(
    a: AgentLike,
    b: AgentLike,
    vs: AgentLike = "heuristic",
    rules: RulesLike | None = None,
    *,
    until_decided: bool = False,
    negligible: float | None = None,
    positions: int = 10,
    on_progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Comparison:
    """Play `a` and then `b` in the same seats against `vs`. The options are `kafa compare`'s.

    A folder of seeds stands for its algorithm, and the result is then a `SeedComparison`. The
    default rules are those of the seeds, or else Maça Kızı's.
    """
    agents: list[Any] = [a, b, *vs] if isinstance(vs, list | tuple) else [a, b, vs]
    run = ComparisonRun.plan(agents, rules, until_decided, negligible, positions, **options)
    return run.finish(on_progress)


class ComparisonRun(Run[Comparison]):
    """Its entrants are A, B and the field. With `seeds`, they are A's runs, B's and the field."""

    def __init__(self, job: Job, seeds: Sequence[Seeds] = ()) -> None:
        super().__init__(job)
        self._seeds = seeds
        *contenders, field = range(len(job.entrants))
        self.lineups = [(index, field) for index in contenders]
        self._moments: Moments | None = None
        self._divergences = Divergences(job.positions or 0)

    @classmethod
    def plan(
        cls,
        agents: Sequence[AgentLike],
        rules: RulesLike | None = None,
        until_decided: bool = False,
        negligible: float | None = None,
        positions: int = 10,
        **options: Unpack[RunOptions],
    ) -> "ComparisonRun":
        if len(agents) != 3:
            raise BadInput("A comparison has one field (--vs). kafa eval plays a mixed table.")
        positions = check_count("The number of positions", positions, MAX_POSITIONS, least=0)
        if negligible is not None:
            negligible = check_positive("A negligible difference is a number", negligible)
            if not until_decided:
                raise BadInput(
                    "A negligible difference says when to stop: give --until-decided too."
                )
        if planned := plan_seeds(agents, rules, options):
            if until_decided:
                raise BadInput(
                    "More deals cannot decide between folders of seeds. Leave out --until-decided, "
                    "and the result says how many seeds would."
                )
            return cls(*planned)
        if until_decided and options.get("deals") is None and options.get("matches") is None:
            options["deals"] = DEALS_UNTIL_DECIDED
        job = Job.plan(read_lineup(agents), rules, options)
        if until_decided and negligible is None:
            points = round(points_at_stake(job.format.rules) * _NEGLIGIBLE_SHARE_OF_POINTS, 2)
            negligible = _NEGLIGIBLE_WIN_RATE if job.format.is_match else points
        return cls(replace(job, positions=positions, negligible=negligible))

    def add(self, task: Task, outcome: Outcome) -> None:
        super().add(task, outcome)
        moments = side_by_side(outcome.counts)
        if self._moments:
            moments.add(self._moments)
        self._moments = moments
        if outcome.divergences:
            self._divergences.add(outcome.divergences)

    @property
    def is_decided(self) -> bool:
        if self.job.negligible is None:
            return False
        lead = self._standings().lead(0, 1, in_wins=self.job.format.is_match)
        return lead.is_significant or lead.is_within(self.job.negligible)

    def running_lead(self) -> tuple[str, Estimate]:
        if self._seeds and (result := self.result()):
            return "difference", result.difference
        return "difference", self._standings().lead(0, 1, in_wins=False)

    def result(self, stopped: str | None = None) -> Comparison | None:
        if not self.tallies:
            return None
        job, standings = self.job, self._standings()
        setup = Setup.of(job, self.deals_finished, stopped)
        pairs = [Evaluation.of(job, tally, setup) for tally in self.tallies.values()]

        def contender(place: int) -> Contender:
            agent, sides = pairs[place].agents[SIDE_A], self.tallies[self.lineups[place]].sides
            wins = agent.win_rate
            if wins and standings.is_sequential:
                wins = standings.score(place, in_wins=True).clipped(0.0, 1.0)
            return Contender(
                **vars(Participant.of_faults(job.entrants[place], [sides[SIDE_A].faults])),
                margin=standings.score(place, in_wins=False),
                win_rate=wins,
                ms_per_decision=agent.ms_per_decision,
            )

        faults_of_field = [tally.sides[SIDE_B].faults for tally in self.tallies.values()]
        result = Comparison(
            setup=setup,
            agents=tuple(map(contender, range(len(pairs)))),
            opponent=Participant.of_faults(job.entrants[-1], faults_of_field),
            hands=sum(pair.hands for pair in pairs),
            difference=standings.lead(0, 1, in_wins=False),
            win_difference=standings.lead(0, 1, in_wins=True) if setup.is_match else None,
            negligible=job.negligible,
            shared_hands=self._divergences.shared_hands,
            parted_hands=self._divergences.diverged_hands,
            partings=tuple(self._divergences.largest),
            are_runs=not self._seeds and all(is_trained(each.source) for each in job.entrants[:2]),
        )
        return by_algorithm(result, self._seeds, standings) if self._seeds else result

    def _standings(self) -> Standings:
        assert self._moments is not None
        swing = Estimates(self.tallies[self.lineups[0]].moments, self.job.format.rules).margin_swing
        return Standings(self._moments, swing, is_sequential=self.job.negligible is not None)
