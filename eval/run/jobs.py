"""A job is a whole run, cut into batches of deals that any process plays to the same result."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from kafa.eval.arena import TABLES_PER_BATCH, Format, split_deals
from kafa.eval.comparison.first_differences import Partings
from kafa.eval.duplicate_deals import SEATINGS
from kafa.eval.run.entrants import Entrant
from kafa.eval.statistics import Moments
from kafa.eval.tally import Tally

# The tables in an opening batch, a usual one and the largest. Outside agents may be slow, and
# start afresh for each batch, so theirs are a balance between prompt progress and few starts.
# Those that move in batches gain more from long calls than kafa's own do. Their seeds follow from
# where a batch begins, so a change here changes their results.
_SEARCH_TABLES = (1, 1, 1)
_OUTSIDE_TABLES = (1, 16, 256)
_OUTSIDE_MATCHES = (1, 4, 32)
_OUTSIDE_BATCHED_TABLES = (256, TABLES_PER_BATCH, TABLES_PER_BATCH)
_OUTSIDE_BATCHED_MATCHES = (256, 512, 512)
_BATCHED_TABLES = (256, 256, TABLES_PER_BATCH)
_BATCHED_MATCHES = (64, 64, 512)


class Share(NamedTuple):
    """Every `step`-th batch, from number `start` on."""

    start: int = 0
    step: int = 1

    def part(self, place: int, parts: int) -> "Share":
        return Share(self.start + place * self.step, self.step * parts)


@dataclass(frozen=True)
class Job:
    format: Format
    entrants: tuple[Entrant, ...]
    pairs: tuple[tuple[int, int], ...]
    """Which entrants meet, as sides A and B."""
    deals: int
    batch: int | None = None
    """A fixed number of deals for each batch."""
    move_timeout: float | None = None
    isolate: bool = False
    is_recorded: bool = False
    is_tournament: bool = False
    positions: int | None = None
    """In a comparison: how many of the positions where the two part to keep."""
    negligible: float | None = None
    """In a comparison that stops once it is decided: the difference that does not matter."""
    are_all_batched: bool = False
    """Whether the outside agents all move in batches. Only starting them tells."""

    @property
    def has_outside_agents(self) -> bool:
        return any(entrant.is_outside for entrant in self.entrants)

    def batches(self, share: Share | None = None) -> Iterator[range]:
        """The deals of each batch. Nothing about the workers decides where a batch ends."""
        if any(entrant.is_slow and not entrant.is_outside for entrant in self.entrants):
            tables = _SEARCH_TABLES
        elif self.are_all_batched:
            tables = _OUTSIDE_BATCHED_MATCHES if self.format.is_match else _OUTSIDE_BATCHED_TABLES
        elif self.has_outside_agents:
            tables = _OUTSIDE_MATCHES if self.format.is_match else _OUTSIDE_TABLES
        else:
            tables = _BATCHED_MATCHES if self.format.is_match else _BATCHED_TABLES
        seatings = len(SEATINGS[self.format.seating])
        sizes = (self.batch or max(size // seatings, 1) for size in tables)
        start, step = share or Share()
        return islice(split_deals(self.deals, *sizes), start, None, step)


@dataclass
class Sums:
    """The results of one batch, or of all batches so far."""

    pairs: list[Tally]
    """One for each of the job's pairs."""
    entrants: list[Tally]
    """In a tournament: each entrant as side A, and all its opponents together as side B."""
    standings: Moments | None
    """Those tallies' `RANKING_COLUMNS` side by side; in a comparison, those of the two pairs."""
    records: bytes = b""
    partings: Partings | None = None

    @property
    def deals(self) -> int:
        return self.pairs[0].moments.deals

    def add(self, other: "Sums") -> None:
        for mine, theirs in zip(
            self.pairs + self.entrants, other.pairs + other.entrants, strict=True
        ):
            mine.add(theirs)
        if self.standings and other.standings:
            self.standings.add(other.standings)
        if self.partings and other.partings:
            self.partings.add(other.partings)
