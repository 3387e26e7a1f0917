"""Times a forward and backward pass of `PolicyNet` beside the trainer's own path, in one run.

Usage: python scripts/policy_net_speed.py [BATCH_SIZE]

The trainer starts from tables and gets 13 logits. `PolicyNet` starts from observations, which it
must first decode, and gives 52.
"""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import torch

from kafa.agents import FeatureEncoder, PolicyNet
from kafa.agents.logits import observations_of, rows_with_a_choice, trial_info_states
from kafa.envs.engine.table import InfoStates, info_states_of

ROUNDS = 40


def main(size: int) -> None:
    torch.set_num_threads(1)
    tables = trial_info_states(2 * size + 8)
    rows = rows_with_a_choice(tables)[:size]
    observation = torch.from_numpy(observations_of(InfoStates(tables[rows])))
    network, encoder = PolicyNet(), FeatureEncoder()

    def trainers_path() -> torch.Tensor:
        features = network.as_tensors(network.encoder()(info_states_of(tables, rows)))
        return network.slot_logits(features)[0]

    def learn(logits: torch.Tensor) -> None:
        logits.log_softmax(1).amax(1).mean().backward()

    subjects: dict[str, Callable[[], object]] = {
        "the trainer's path": lambda: learn(trainers_path()),
        "PolicyNet": lambda: learn(network(observation)),
        "FeatureEncoder alone": lambda: encoder(observation),
    }
    seconds: dict[str, list[float]] = {name: [] for name in subjects}
    for _ in range(ROUNDS + 1):  # In turns, so that a busy moment slows all alike.
        for name, subject in subjects.items():
            start = time.process_time()
            subject()
            seconds[name].append(time.process_time() - start)
    for name, times in seconds.items():
        ratio = np.median(np.divide(times, seconds["the trainer's path"])[1:])
        each = statistics.median(times[1:]) / len(rows) * 1e6
        print(f"{name:22}{each:6.1f} µs a position  {ratio:.2f}×")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_024)
