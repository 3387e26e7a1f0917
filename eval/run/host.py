"""Plays a job's batches in this process."""

import random
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from kafa.agents.baselines import RandomAgent
from kafa.agents.external.program import ProgramAgent
from kafa.configs.errors import BadInput
from kafa.envs.engine.rng import Key, derive
from kafa.envs.engine.table import Cards, Indices
from kafa.envs.protocols import Agent, method_to_call
from kafa.envs.rollout import AgentFailure, ask_agent
from kafa.envs.view import View
from kafa.eval.arena import Duel, Player, Room, player_of
from kafa.eval.comparison.first_differences import Footsteps
from kafa.eval.duplicate_deals import SEATINGS, SIDE_A, SIDE_B, agents_key
from kafa.eval.records.writing import format_tables
from kafa.eval.run.failures import MoveNote
from kafa.eval.run.jobs import Job, Share, Sums
from kafa.eval.statistics import Moments
from kafa.eval.tally import RANKING_COLUMNS, Counts, Tally

# Deals have the addresses from 0 up under the agents' key.
_LOADING_ADDRESS = -2
_SEED_BITS = 31  # Any language's generator takes a seed of this size.


class _AllBatched(Exception):
    """The outside agents, now started, turn out to want larger batches."""


@dataclass
class Host:
    """Seats a job's agents, and plays batches with them."""

    job: Job
    note: MoveNote
    check_stop: Callable[[], None] = lambda: None
    """Called between moves; it raises to stop the run."""
    owns_process: bool = False
    """In a worker, the global random generators are ours to seed."""
    batched_agents: dict[int, Agent] = field(default_factory=dict)
    """Those of kafa's own agents that have been loaded, by entrant."""
    before_closing: Callable[[Sums], None] = lambda _: None
    """Is shown each batch's sums before its agents are closed, which may fail."""
    _seen_batched: set[int] = field(default_factory=set)

    def warm_up(self) -> None:
        """Load agents and compile kernels, so that no move is timed with that in it."""
        for index, entrant in enumerate(self.job.entrants):
            if not entrant.is_outside and index not in self.batched_agents:
                self.batched_agents[index] = entrant.load(self.job.format.rules, 0)
        format = replace(self.job.format, seating="2v2", is_match=False)
        entrants = self.job.entrants
        quick = [each for index, each in self.batched_agents.items() if not entrants[index].is_slow]
        for agent in quick or [RandomAgent()]:
            duel = Duel(format, range(1), [player_of(agent)] * 2)
            duel.play(lambda room: View.from_table(room.tables[0], 0))

    def play(self, share: Share) -> Generator[Sums, None, None]:
        try:
            for deals in self.job.batches(share):
                with one_torch_thread(), ExitStack() as open_agents:
                    play = self._play_pairs if self.job.positions is None else self._play_both
                    sums = play(deals, open_agents)
                    self.before_closing(sums)
                yield sums
        except _AllBatched:
            # Every process finds this within its first batch, so they all cut the deals alike.
            self.job = replace(self.job, are_all_batched=True)
            yield from self.play(share)

    def _play_pairs(self, deals: range, open_agents: ExitStack) -> Sums:
        job, format = self.job, self.job.format
        records: list[bytes] = []

        def record(room: Room) -> None:
            match_numbers = room.deals * len(SEATINGS[format.seating]) + room.seatings
            numbers = match_numbers if format.is_match else room.deals
            names = [entrant.name for entrant in job.entrants]
            records.append(format_tables(room.tables, names, room.sides, numbers))

        on_hands = record if job.is_recorded else None
        duels = [
            Duel(format, deals, self._seat_pair(pair, deals, open_agents)).play(on_hands)
            for pair in job.pairs
        ]
        sums = Sums([duel.tally() for duel in duels], [], None, b"".join(records))
        if job.is_tournament:
            sums.entrants, sums.standings = _against_the_field(job, duels)
        return sums

    def _play_both(self, deals: range, open_agents: ExitStack) -> Sums:
        """A comparison: A against the field, and then B in A's footsteps."""
        format, (with_a, with_b) = self.job.format, self.job.pairs
        steps = Footsteps(format, deals, self.job.positions or 0)
        a = Duel(format, deals, self._seat_pair(with_a, deals, open_agents)).play(steps.note_a)
        players = steps.follow(*self._seat_pair(with_b, deals, open_agents))
        b = Duel(format, deals, players).play(steps.note_b)
        b.seconds[SIDE_A] = steps.seconds_of_b
        standings = _side_by_side(np.stack([a.counts, b.counts]))
        return Sums([a.tally(), b.tally()], [], standings, partings=steps.partings)

    def _seat_pair(
        self, pair: tuple[int, int], deals: range, open_agents: ExitStack
    ) -> list[Player]:
        """The players of a duel, in the place of the last one's."""
        open_agents.close()
        job, format = self.job, self.job.format
        key = derive(derive(agents_key(format.seed, format.stream), _LOADING_ADDRESS), deals.start)
        players = [
            self._seat(entrant, side, derive(key, side), open_agents)
            for side, entrant in enumerate(pair)
        ]
        outside = {index for index, entrant in enumerate(job.entrants) if entrant.is_outside}
        if outside and outside == self._seen_batched and not (job.are_all_batched or job.batch):
            raise _AllBatched
        self._seed_generators(_seed_from(key))
        return players

    def _seat(self, entrant: int, side: int, key: Key, open_agents: ExitStack) -> Player:
        if entrant in self.batched_agents:
            agent = self.batched_agents[entrant]
            return lambda room, rows: self._ask(entrant, agent, room, rows)
        seatings = SEATINGS[self.job.format.seating]
        # Isolation gives each chair, a seat in one seating, an agent of its own.
        chairs = np.flatnonzero(seatings == side).tolist() if self.job.isolate else [0]
        agents = {chair: self._start(entrant, derive(key, chair), open_agents) for chair in chairs}

        def play(room: Room, rows: Indices) -> Cards:
            owners = np.zeros_like(rows)
            if self.job.isolate:
                seats = room.tables["turn"][rows]
                owners = np.ravel_multi_index((room.seatings[rows], seats), seatings.shape)
            cards = np.empty_like(rows)
            for chair, agent in agents.items():
                places = np.flatnonzero(owners == chair)
                is_batched = method_to_call(agent) != "act" and len(places) > 0
                for asked in [places] if is_batched else places[:, None]:
                    cards[asked] = self._ask(entrant, agent, room, rows[asked])
            return cards

        return play

    def _start(self, index: int, key: Key, open_agents: ExitStack) -> Agent:
        entrant = self.job.entrants[index]
        self.note.starting(index)
        self._seed_generators(_seed_from(key))
        try:
            agent = entrant.load(self.job.format.rules, _seed_from(key))
        except BadInput as error:
            raise self.note.failure(str(error)) from error
        except (Exception, SystemExit) as error:
            raise self.note.failure(f"It raised {type(error).__name__}: {error}", error) from error
        if isinstance(agent, ProgramAgent) and not entrant.is_object:
            agent.move_timeout = self.job.move_timeout
        if hasattr(agent, "close") and not entrant.is_object:
            open_agents.callback(self._close, index, agent.close)
        if method_to_call(agent) != "act" and not getattr(agent, "is_slow", False):
            self._seen_batched.add(index)
        self.note.done()
        return agent

    def _close(self, index: int, close: Callable[[], None]) -> None:
        self.note.closing(index)
        try:
            close()
        except Exception as error:
            # Its moves are all made, so the results stand.
            name = self.job.entrants[index].name
            print(f"Warning: agent {name!r} raised {error!r} on closing.", file=sys.stderr)
        self.note.done()

    def _ask(self, entrant: int, agent: Agent, room: Room, rows: Indices) -> Cards:
        self.check_stop()
        # A program is timed by its own agent, which allows for its start.
        is_timed = self.job.entrants[entrant].is_outside and not isinstance(agent, ProgramAgent)
        # Given a timeout for each of its many rows, a call that hangs would take hours to notice.
        moves = 1 if method_to_call(agent) == "act_observations" else len(rows)
        self.note.moving(entrant, room, rows[0], moves if is_timed else None)
        try:
            cards = ask_agent(agent, room.tables, rows, room.keys[rows])
        except AgentFailure as error:
            self.note.moving(entrant, room, error.row)
            raise self.note.failure(str(error), error.__cause__) from error.__cause__
        self.note.done()
        return cards

    def _seed_generators(self, seed: int) -> None:
        """Outside agents often draw from these, and must draw alike in whichever worker."""
        if self.owns_process and self.job.has_outside_agents:
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            if torch := sys.modules.get("torch"):
                torch.manual_seed(seed)


def _seed_from(key: Key) -> int:
    return key % (1 << _SEED_BITS)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Threads change the order of a network's sums, and so now and then its choice."""
    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield


def _against_the_field(job: Job, duels: list[Duel]) -> tuple[list[Tally], Moments]:
    """Pool each entrant's duels deal by deal, since they share the deal's luck too."""
    counts = np.zeros((len(job.entrants), *duels[0].counts.shape), np.int64)
    tallies = []
    for entrant, pooled in enumerate(counts):
        scores: list[Counter[int]] = [Counter(), Counter()]
        decisions, seconds = [0, 0], [0.0, 0.0]
        for pair, duel in zip(job.pairs, duels, strict=True):
            for side in (SIDE_A, SIDE_B) if entrant in pair else ():
                pooled_side = SIDE_A if pair[side] == entrant else SIDE_B
                pooled[:, pooled_side] += duel.counts[:, side]
                scores[pooled_side].update(duel.scores[side])
                decisions[pooled_side] += duel.decisions[side]
                seconds[pooled_side] += duel.seconds[side]
        tallies.append(Tally(Moments(pooled), scores, decisions, seconds))
    return tallies, _side_by_side(counts)


def _side_by_side(counts_by_entrant: Counts) -> Moments:
    return Moments(counts_by_entrant[..., RANKING_COLUMNS].swapaxes(0, 1))
