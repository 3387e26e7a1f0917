"""Step 2 of a bot's move: the referee holds the tables, asks for each card, and judges it.

`Referee.play` plays a task's deals, and `Referee._ask` is one move.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np

from kafa.agents.baselines import RandomAgent
from kafa.envs.cards import NUM_CARDS, Seat
from kafa.envs.engine.table import Cards, Indices, info_states_of
from kafa.envs.position import position_of
from kafa.envs.protocols import AgentFailure, AgentTimeout, act_batch
from kafa.envs.rollout import ask_agent, check_cards
from kafa.envs.view import View
from kafa.eval.arena import Duel, Player, TableBatch, one_torch_thread, player_of
from kafa.eval.bots import Ask, Bot, Place, StartFailure
from kafa.eval.job import Job, Lineup
from kafa.eval.paired_replay import Divergences, PairedReplay
from kafa.eval.records.writing import format_tables
from kafa.eval.results import RunFailed, place_of
from kafa.eval.statistics import Moments
from kafa.eval.tally import Counts, Fault, FaultCounts, Side, Tally
from kafa.eval.watching import Digests

MAX_LOADED_BOTS = 8
"""In a larger tournament, a bot is loaded again rather than kept in memory between its pairs."""
MAX_REASON_LENGTH = 1_000


class Task(NamedTuple):
    """A batch of deals for some lineups, which any referee plays to the same outcome."""

    lineups: tuple[Lineup, ...]
    deals: range
    retired: frozenset[int] = frozenset()
    """Those of its entrants that are no longer asked."""

    @property
    def entrants(self) -> frozenset[int]:
        return frozenset(index for lineup in self.lineups for index in lineup)


@dataclass
class Outcome:
    """The lists have an item for each of the task's lineups."""

    tallies: list[Tally] = field(default_factory=list)
    counts: list[Counts] = field(default_factory=list)
    records: bytes = b""
    divergences: Divergences | None = None
    files_read: dict[int, Digests] = field(default_factory=dict)
    """In a league, by entrant."""


class _Contradicted(Exception):
    """A field failed after its card was overruled. It may remember what it chose, so from then on
    the referee plays the field's own cards, and fewer hands cancel."""


class Referee:
    """Plays a job's tasks in this process. `check_stop` is called between moves, and may raise."""

    def __init__(self, job: Job, check_stop: Callable[[], None] = lambda: None) -> None:
        self.job, self.check_stop = job, check_stop
        self._built_in: dict[int, Ask] = {}
        self._bots: dict[int, Bot] = {}
        self._task = Task((), range(0))
        self._lineup: Lineup = ()
        self._replay: PairedReplay | None = None
        self._field_repeats = True

    def warm_up(self) -> None:
        """Load the built-in agents and compile kernels, so that no move is timed with that."""
        format, quick = replace(self.job.format, seating="2v2", is_match=False), []
        for index, entrant in enumerate(self.job.entrants):
            if not entrant.is_outside:
                agent = entrant.load_built_in(format.rules)
                self._built_in[index] = partial(act_batch, agent)
                quick += [] if entrant.is_slow else [agent]
        for agent in quick or [RandomAgent()]:
            duel = Duel(format, range(1), [player_of(agent)] * 2)
            duel.play(lambda batch: View.from_table(batch.tables[0], 0))

    def bot(self, index: int) -> Bot:
        if index not in self._bots:
            if len(self._bots) >= MAX_LOADED_BOTS:
                self._bots.pop(max(self._bots.keys() - self._task.entrants)).close()
            self._bots[index] = Bot(self.job.entrants[index], self.job, self.check_stop)
        return self._bots[index]

    def takes_one_deal_at_a_time(self, index: int) -> bool:
        """True of a bot that has only `act`, which may have a memory, and of a slow search."""
        entrant = self.job.entrants[index]
        if not entrant.is_outside:
            return entrant.is_slow and not self.job.batch
        try:
            return self.bot(index).method() == "act" or entrant.is_slow
        except StartFailure as failure:
            if self.job.keep_going:  # It gets another try, which counts, at its first move.
                return True
            raise RunFailed(f"Agent {entrant.name!r} could not start. {failure}") from failure

    def play(self, task: Task) -> Outcome:
        if task.lineups != self._task.lineups:  # New opponents bring the same deals again.
            self.end_instances()
        self._task = task
        with one_torch_thread():
            if self.job.positions is None:
                return self._play_lineups()
            with suppress(_Contradicted):
                return self._play_comparison()
            self._field_repeats = False
            self.end_instances()
            return self._play_comparison()

    def end_instances(self) -> None:
        for bot in self._bots.values():
            bot.end(*bot.instances)

    def close(self) -> None:
        with ExitStack() as closing:
            while self._bots:
                closing.callback(self._bots.popitem()[1].close)

    def _play_lineups(self) -> Outcome:
        format, outcome = self.job.format, Outcome()

        def record(batch: TableBatch) -> None:
            match_numbers = batch.deals * len(format.seatings) + batch.seatings
            numbers = match_numbers if format.is_match else batch.deals
            names = [entrant.name for entrant in self.job.entrants]
            outcome.records += format_tables(batch.tables, names, batch.sides, numbers)

        for lineup in self._task.lineups:
            self._play_lineup(lineup, outcome, record if self.job.is_recorded else None)
        if self.job.is_league:
            loaded = self._task.entrants & self._bots.keys()
            outcome.files_read = {index: self._bots[index].files_read for index in loaded}
        return outcome

    def _play_comparison(self) -> Outcome:
        """A against the field, and then B in a paired replay."""
        with_a, with_b = self._task.lineups
        self._replay = replay = PairedReplay(
            self.job.format, self._task.deals, self.job.positions or 0
        )

        def replaying(players: Sequence[Player]) -> Sequence[Player]:
            b, field = players
            watched = partial(replay.watch, field, is_b=False)
            repeated = partial(replay.repeat, field, is_bot=self.job.entrants[-1].is_outside)
            return partial(replay.watch, b, is_b=True), repeated if self._field_repeats else watched

        outcome = Outcome(divergences=replay.divergences)
        self._play_lineup(with_a, outcome, replay.end_hands_of_a)
        self._play_lineup(with_b, outcome, replay.end_hands_of_b, replaying)
        return outcome

    def _play_lineup(
        self,
        lineup: Lineup,
        outcome: Outcome,
        on_hands: Callable[[TableBatch], None] | None,
        wrap: Callable[[Sequence[Player]], Sequence[Player]] = tuple,
    ) -> None:
        self._lineup, retired = lineup, self._task.retired
        sides = [Side(index, FaultCounts(is_retired=index in retired)) for index in lineup]
        players = wrap([partial(self._move, side) for side in sides])
        duel = Duel(self.job.format, self._task.deals, players, partial(self._tell_ends, sides))
        duel.play(on_hands)
        for side, scores in zip(sides, duel.scores, strict=True):
            side.scores = scores
        outcome.tallies.append(Tally(Moments(duel.counts), sides))
        outcome.counts.append(duel.counts)

    def _move(self, side: Side, batch: TableBatch, rows: Indices) -> Cards:
        """A built-in agent moves at all its tables at once, and a bot's instances each alone."""
        if side.entrant in self._built_in or side.faults.is_retired:
            return self._ask(side, None, batch, rows)
        rows_at, cards = defaultdict(list), np.empty(len(batch.tables), np.int64)
        seatings, seats = batch.seatings[rows].tolist(), batch.tables["turn"][rows].tolist()
        for row, seating, seat in zip(rows.tolist(), seatings, seats, strict=True):
            rows_at[self._lineup, seating, seat].append(row)
        for place, listed in rows_at.items():
            its_rows = np.array(listed)
            cards[its_rows] = self._ask(side, place, batch, its_rows)
        return cards[rows]

    def _ask(self, side: Side, place: Place | None, batch: TableBatch, rows: Indices) -> Cards:
        """Ask the agent, and play for it where it fails or its card is not legal."""
        self.check_stop()
        if side.faults.is_retired:
            return _play_for(batch, rows)
        try:
            cards = self._timed_answer(side, place, batch, rows)
        except AgentFailure as failure:
            self._count_fault(side, place, failure, batch, rows[failure.row])
            return _play_for(batch, rows)
        try:
            check_cards(batch.tables, rows, cards)
            side.faults.asked += len(rows)
        except AgentFailure as failure:
            is_card = (cards >= 0) & (cards < NUM_CARDS)
            is_illegal = ~is_card | (batch.tables["legal"][rows] >> cards % NUM_CARDS & 1 == 0)
            faults = int(is_illegal.sum())
            self._count_fault(side, place, failure, batch, failure.row, faults, len(rows))
            cards = cards.copy()
            cards[is_illegal] = _play_for(batch, rows[is_illegal])
        return cards

    def _timed_answer(
        self, side: Side, place: Place | None, batch: TableBatch, rows: Indices
    ) -> Cards:
        """The agent is shown only what its seat may see. Making its instance is not timed."""
        keys = batch.keys[rows]
        ask = (
            self.bot(side.entrant).instance(place, keys[0])
            if place
            else self._built_in[side.entrant]
        )
        started = perf_counter()
        try:
            return ask(info_states_of(batch.tables, rows), keys)
        finally:
            side.decisions += len(rows)
            side.seconds += perf_counter() - started

    def _tell_ends(self, sides: list[Side], batch: TableBatch) -> None:
        """Show the finished hands to the instances that have `on_hand_end`, once all have ended."""
        for number, side in enumerate(sides):
            bot = self._bots.get(side.entrant)
            if not (bot and bot.has_hook):
                continue
            for row, seat in np.argwhere(batch.sides == number).tolist():
                place, started = (self._lineup, int(batch.seatings[row]), seat), perf_counter()
                try:
                    if not side.faults.is_retired:
                        view = View.from_table(batch.tables[row], seat)
                        bot.tell(place, view, int(batch.keys[row]))
                except AgentFailure as failure:
                    failure.args = (f"In on_hand_end: {failure}",)
                    self._count_fault(side, place, failure, batch, row)
                    batch.failed_in_hand[row, seat] = True
                side.seconds += perf_counter() - started

    def _count_fault(
        self,
        side: Side,
        place: Place | None,
        failure: AgentFailure,
        batch: TableBatch,
        row: int,
        faults: int = 1,
        asked: int = 1,
    ) -> None:
        """Stop the run, or count the fault and end the instance, so that a new one moves next."""
        if self._replay and self._replay.has_overruled and side.entrant == self._lineup[-1]:
            raise _Contradicted
        job, table = self.job, batch.tables[row]
        seat: Seat = place[-1] if place else int(table["turn"])
        others = (job.entrants[index].name for index in self._lineup if index != side.entrant)
        fault = Fault(
            reason=str(failure)[:MAX_REASON_LENGTH],
            opponent=", ".join(others),
            deal=int(batch.deals[row]),
            seating=job.format.seating_name(batch.seatings[row]),
            hand=int(table["hand_number"]),
            position=position_of(View.from_table(table, seat)),
        )
        is_start = isinstance(failure, StartFailure)
        if not job.keep_going:
            seed = "" if job.is_league else f"seed {job.format.seed}, "
            message = (
                f"failed in {place_of(fault, job.format.is_match)} ({seed}seating "
                f"{fault.seating}). {fault.reason}\nPosition: {json.dumps(fault.position)}"
            )
            message = f"could not start. {fault.reason}" if is_start else message
            name = job.entrants[side.entrant].name
            raise RunFailed(f"Agent {name!r} {message}") from failure.__cause__
        late = int(is_start or isinstance(failure, AgentTimeout))
        side.faults.add(FaultCounts(faults, late, asked, fault, failed_starts=int(is_start)))
        if place:
            self._bots[side.entrant].end(place)


def _play_for(batch: TableBatch, rows: Indices) -> Cards:
    """Seeded random cards for seats that have failed. The duel charges them for the hand."""
    batch.failed_in_hand[rows, batch.tables["turn"][rows]] = True
    return ask_agent(RandomAgent(), batch.tables, rows, batch.keys[rows])
