"""`run_tournament`: every pair plays the same deals, and the field is ranked."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations, pairwise, permutations
from pathlib import Path
from typing import Unpack

import numpy as np

from kafa.configs.errors import BadInput
from kafa.envs.rules import DEFAULT_RULES, RulesLike
from kafa.eval.bot_files import LEAGUE_FILE
from kafa.eval.job import AgentLike, Job, Lineup, RunOptions, check_names, read_entries
from kafa.eval.league import League, stored_seed
from kafa.eval.referee import Outcome, Referee, Task
from kafa.eval.results import AgentResult, Evaluation, Participant, Setup, Standing, Tournament
from kafa.eval.schedule import Progress, Run
from kafa.eval.statistics import Estimate, Moments
from kafa.eval.tally import SIDE_A, Counts, Estimates, Side, Standings, side_by_side

MAX_ENTRANTS = 24
_SEED_BITS = 53  # Too many to guess, and few enough for any reader of JSON.

Field = Iterable[AgentLike] | Mapping[str, AgentLike] | str | Path


def run_tournament(
    agents: Field,
    rules: RulesLike = DEFAULT_RULES,
    *,
    out: str | Path | None = None,
    on_progress: Progress | None = None,
    **options: Unpack[RunOptions],
) -> Tournament:
    """Play every pair of `agents` on the same deals, and rank them.

    A mapping names the agents, and a folder enters each bot in it. `out` is the folder of a
    league, which keeps finished pairs. The other options are `kafa tournament`'s.
    """
    return TournamentRun.plan(agents, rules, out=out, **options).finish(on_progress)


class TournamentRun(Run[Tournament]):
    """An entrant's score pools its pairs deal by deal, since they share each deal's luck.

    Built-in agents play each batch in all pairs, which is pooled at once, so memory is constant.
    Bots need new instances for each opponent, and may be retired, and a league keeps whole pairs.
    So those play pair by pair, and the counts of each deal are kept until the end.
    """

    def __init__(self, job: Job, out: Path | None = None) -> None:
        super().__init__(replace(job, is_league=out is not None))
        # Only `1v3` treats its two sides differently, so there each pair meets both ways round.
        meetings = permutations if job.format.seating == "1v3" else combinations
        self.lineups = list(meetings(range(len(job.entrants)), 2))
        has_bots = any(entrant.is_outside for entrant in job.entrants)
        self._is_pair_by_pair = has_bots or job.keep_going or out is not None
        self._out, self._to_play = out, list(self.lineups)
        self._league: League | None = None
        self._counts: dict[Lineup, list[Counts]] = defaultdict(list)
        self._pooled: list[Moments] = []
        self._last_pair, self._pair_deals = self.lineups[0], 0

    @classmethod
    def plan(
        cls,
        agents: Field,
        rules: RulesLike | None = None,
        *,
        out: str | Path | None = None,
        **options: Unpack[RunOptions],
    ) -> "TournamentRun":
        if isinstance(agents, Mapping):
            entries = [each for name in agents for each in read_entries(agents[name], name)]
        else:
            listed = [agents] if isinstance(agents, str | Path) else agents
            entries = [each for agent in listed for each in read_entries(agent)]
        if not 2 <= len(entries) <= MAX_ENTRANTS:
            raise BadInput(f"A tournament takes 2 to {MAX_ENTRANTS} agents, not {len(entries)}.")
        if options.get("seating") is None:
            options["seating"] = "2v2"
        job = Job.plan(entries, rules, options)
        check_names(entries, [entrant.name for entrant in job.entrants])
        out = None if out is None else Path(out)
        if options.get("seed") is None:
            # Whoever knows the seed knows the deals, so other people's bots never get the usual 0.
            has_bots = any(each.kind and each.is_outside for each in job.entrants)
            if (seed := stored_seed(out) if out else None) is None:
                is_secret = any(entry.found_in for entry in entries) or (out and has_bots)
                seed = secrets.randbits(_SEED_BITS) if is_secret else 0
            job = replace(job.with_seed(seed), has_drawn_seed=True)
        return cls(job, out)

    def files_in_use(self) -> list[str | Path]:
        return super().files_in_use() + ([self._out / LEAGUE_FILE] if self._out else [])

    def tasks(self, referee: Referee) -> Iterator[Task]:
        if not self._is_pair_by_pair:
            return super().tasks(referee)
        if self._out:
            self._league = League(self._out, self.job, self.outputs)
            self._load_finished_pairs(self._league, referee)
        playing = sorted({index for pair in self._to_play for index in pair} - self.retired)
        singly = {index for index in playing if referee.takes_one_deal_at_a_time(index)}
        # In this order the first few entrants are soon a whole tournament, to show if it stops.
        return (
            Task((pair,), deals)
            for pair in sorted(self._to_play, key=max)
            for deals in self.job.batches(not singly.isdisjoint(pair))
        )

    def _load_finished_pairs(self, league: League, referee: Referee) -> None:
        for place, pair in enumerate(self.lineups):
            # Outside `1v3`, a pair that was played the other way round serves as well.
            for played in (pair,) if pair[::-1] in self.lineups else (pair, pair[::-1]):
                if finished := league.load(played, referee):
                    tally, counts = finished
                    super().add(Task((played,), range(len(counts))), Outcome([tally], [counts]))
                    self.lineups[place], self._counts[played] = played, [counts]
                    self._to_play.remove(pair)
                    break

    def add(self, task: Task, outcome: Outcome) -> None:
        super().add(task, outcome)
        self._last_pair = pair = task.lineups[0]
        self._pair_deals += len(task.lineups) * len(task.deals)
        if self._is_pair_by_pair:
            self._counts[pair].append(outcome.counts[0].astype(np.int32))
            if self._league:
                self._league.note(outcome.files_read)
            if task.deals.stop == self.job.deals:
                self._counts[pair] = [np.concatenate(self._counts[pair])]
                if self._league:
                    self._league.save(pair, self.tallies[pair], self._counts[pair][0])
            return
        pooled = self._pool(dict(zip(task.lineups, outcome.counts, strict=True)))
        for new, old in zip(pooled, self._pooled, strict=False):
            new.add(old)
        self._pooled = pooled

    @property
    def deals_finished(self) -> int:
        """On average, over the pairs that this run has to play."""
        return self._pair_deals // max(len(self._to_play), 1)

    def running_lead(self) -> tuple[str, Estimate]:
        a, b = (self.job.entrants[index].name for index in self._last_pair)
        moments = self.tallies[self._last_pair].moments
        return f"{a} over {b}", Estimates(moments, self.job.format.rules).margin()

    def result(self, stopped: str | None = None) -> Tournament | None:
        """Of a run that stopped, the first entrants whose pairs have all come equally far."""
        for size in range(len(self.job.entrants), 1, -1):
            pairs = [pair for pair in self.lineups if max(pair) < size]
            deals = {tally.moments.deals if tally else 0 for tally in map(self.tallies.get, pairs)}
            if len(deals) == 1 and 0 not in deals:
                break
        else:
            return None
        job = replace(self.job, entrants=self.job.entrants[:size])
        if size < len(self.job.entrants):
            stopped = f"{stopped} Only {size} of the {len(self.job.entrants)} agents are ranked."
        setup = Setup.of(job, deals.pop(), stopped)
        pooled = self._pooled or self._pool({p: np.concatenate(self._counts[p]) for p in pairs})
        return Tournament(
            setup,
            self._ranking(pairs, pooled, setup),
            tuple(Evaluation.of(job, self.tallies[pair], setup) for pair in pairs),
            pairs_played=len(set(self._to_play) & set(pairs)),
        )

    def _meetings(self, index: int, pairs: Iterable[Lineup]) -> list[tuple[Lineup, int]]:
        """The pairs that count towards an entrant's score, each with its side.

        Wins over a retired bot do not, since it may have played properly against some others.
        """
        own = [(pair, pair.index(index)) for pair in pairs if index in pair]
        counted = [(pair, side) for pair, side in own if pair[1 - side] not in self.retired]
        return counted or own

    def _pool(self, counts: Mapping[Lineup, Counts]) -> list[Moments]:
        """Each entrant's moments as side A against all others as B, and then `side_by_side`'s."""
        pooled = np.zeros((1 + max(map(max, counts)), *next(iter(counts.values())).shape), np.int64)
        for index, total in enumerate(pooled):
            for pair, side in self._meetings(index, counts):
                total += counts[pair][:, [side, 1 - side]]
        return [*map(Moments, pooled), side_by_side(pooled)]

    def _ranking(
        self, pairs: list[Lineup], pooled: list[Moments], setup: Setup
    ) -> tuple[Standing, ...]:
        *moments, together = pooled
        estimates, in_wins = [Estimates(each, setup.rules) for each in moments], setup.is_match
        standings = Standings(together, estimates[0].margin_swing)
        order = sorted(
            range(len(moments)),
            key=lambda each: (each in self.retired, -standings.score(each, in_wins=in_wins).value),
        )
        # An entrant shares the rank of the one above, unless the first of that rank is
        # significantly better. Ties with the neighbour alone could chain from first to last.
        ranks, first = {order[0]: 1}, order[0]
        for place, index in enumerate(order[1:], start=2):
            if index in self.retired:
                is_tied = first in self.retired
            else:
                is_tied = not standings.lead(first, index, in_wins=in_wins).is_significant
            first = first if is_tied else index
            ranks[index] = ranks[first] if is_tied else place
        leads = {a: standings.lead(a, b, in_wins=in_wins) for a, b in pairwise(order)}
        sharing = Counter(ranks.values())
        return tuple(
            Standing(
                ranks[index],
                sharing[ranks[index]] > 1,
                self._agent_result(index, pairs, moments[index], setup),
                estimates[index].margin(),
                leads.get(index),
            )
            for index in order
        )

    def _agent_result(
        self, index: int, pairs: list[Lineup], moments: Moments, setup: Setup
    ) -> AgentResult:
        total = Side(index)
        for pair, side in self._meetings(index, pairs):
            total.add(self.tallies[pair].sides[side])
        sides = (side for tally in self.tallies.values() for side in tally.sides)
        faults = [side.faults for side in sides if side.entrant == index]
        retired_for = self._league and self._league.retired_for.get(index)
        if retired_for and retired_for not in faults:
            faults.insert(0, retired_for)  # That opponent has changed or left.
        who = Participant.of_faults(self.job.entrants[index], faults)
        return AgentResult.of(who, total, moments, SIDE_A, setup)
