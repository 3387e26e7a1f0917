"""Times subjects, round after round, and compares the rates of one round."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median


@dataclass
class Stopwatch:
    """Adds up the time spent inside `with`, by the process's CPU clock and by the wall."""

    cpu: float = 0.0
    wall: float = 0.0

    def __enter__(self) -> None:
        self.wall -= time.perf_counter()
        self.cpu -= time.process_time()

    def __exit__(self, *_: object) -> None:
        self.cpu += time.process_time()
        self.wall += time.perf_counter()


Subject = Callable[[Stopwatch], int]
"""Does some work on the stopwatch, and returns how many steps, deals or positions that was."""


@dataclass(eq=False)
class Entry:
    """A subject, and its rate in each round."""

    name: str
    run: Subject
    tables: int = 1
    threads: int = 1
    cpu_rates: list[float] = field(default_factory=list)
    wall_rates: list[float] = field(default_factory=list)

    def sample(self, seconds: float) -> None:
        self.run(Stopwatch())  # The last subject has left its own data in the caches.
        stopwatch, steps = Stopwatch(), 0
        while stopwatch.wall < seconds or stopwatch.cpu <= 0:
            steps += self.run(stopwatch)
        self.cpu_rates.append(steps / stopwatch.cpu)
        self.wall_rates.append(steps / stopwatch.wall)

    def ratio_to(self, peer: "Entry | None") -> float | None:
        """Per CPU-second."""
        return median_ratio(self.cpu_rates, peer.cpu_rates) if peer else None


def median_ratio(rates: list[float], peer_rates: list[float]) -> float:
    return median(rate / other for rate, other in zip(rates, peer_rates, strict=True))
