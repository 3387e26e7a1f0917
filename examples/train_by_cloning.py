"""Behaviour cloning: teach a plain network the moves of `pretrained`, then benchmark it.

Usage: python examples/train_by_cloning.py [STEPS]

To go on with reinforcement learning: kafa.train.train(network=student, learning_rate=1e-3).
"""

import sys

import torch
from torch import nn

from kafa.agents import NetworkAgent, load_agent
from kafa.envs import OBSERVATION_SIZE, BatchEnv
from kafa.eval import evaluate


def clone(steps: int, seed: int = 0) -> nn.Module:
    torch.manual_seed(seed)
    student = nn.Sequential(
        nn.Linear(OBSERVATION_SIZE, 256),
        nn.ReLU(),
        nn.Linear(256, 256),
        nn.ReLU(),
        nn.Linear(256, 52),
    )
    optimizer = torch.optim.Adam(student.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, steps)
    # Hands with no pass are shorter, so the tables soon spread over every stage of a hand.
    teacher, batch = load_agent("pretrained"), BatchEnv(512, seed=seed)
    step = batch.reset()
    for _ in range(steps):
        cards = teacher.act_observations(step.observation, step.action_mask)
        logits = student(torch.from_numpy(step.observation))
        logits = logits.masked_fill(torch.from_numpy(step.action_mask == 0), -1e9)
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, torch.from_numpy(cards)).backward()
        optimizer.step()
        schedule.step()
        step = batch.step(cards)
    return student


if __name__ == "__main__":
    student = clone(int(sys.argv[1]) if len(sys.argv) > 1 else 3_000)
    for rival in ("random", "heuristic"):
        margin = evaluate(NetworkAgent(student), rival, deals=1_000).margin
        print(f"Margin over {rival}: {margin.value:+.2f} ± {margin.half_width:.2f} points a hand")
