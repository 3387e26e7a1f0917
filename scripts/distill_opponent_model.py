"""Distils many policies into their average, which the expert takes an unknown rival to be.

Usage: python scripts/distill_opponent_model.py RULES ROUNDS OUT.safetensors POLICY...

The student starts as the first policy, and keeps its size. In each round a few of them and
`heuristic` play fresh hands together, and the student takes one pass over their mean probabilities.
"""

import sys
from dataclasses import replace

import numpy as np
from distill_rollout_policy import SEED, distill
from scipy.special import log_softmax, logsumexp
from torch import Tensor

from kafa.agents.heuristic.agent import HeuristicAgent
from kafa.agents.logits import MASKED_LOGIT, Logits
from kafa.agents.nets.policy_file import load_policy
from kafa.agents.policy import PolicyAgent
from kafa.envs.cards import HAND_SIZE
from kafa.envs.engine.table import InfoStates
from kafa.train.run import tuned_process

POLICIES_A_BATCH = 5
TEMPERATURE = 0.5  # A policy plays its best card, so its probabilities are sharpened.


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Unlike the reverse KL, it keeps every card that some teacher plays."""
    return -(targets.softmax(1) * logits.log_softmax(1)).sum(1).mean()


def heuristic_logits(info_states: InfoStates) -> Logits:
    """It stands for players who follow rules of thumb."""
    cards = HeuristicAgent().act_batch(info_states, np.zeros(len(info_states), np.int64))
    slots = np.bitwise_count(info_states["legal"] & (1 << cards) - 1)
    return np.where(slots[:, None] == np.arange(HAND_SIZE), 0, MASKED_LOGIT).astype(np.float32)


def main(rules: str, rounds: int, out: str, policies: list[str]) -> None:
    agents, rng = [PolicyAgent.load(path, rules) for path in policies], np.random.default_rng(SEED)

    def mean_policy(info_states: InfoStates) -> Logits:
        chosen = rng.permutation(len(agents))[:POLICIES_A_BATCH]
        logits = [agents[number].logits(info_states) / TEMPERATURE for number in chosen]
        return np.asarray(logsumexp(log_softmax([*logits, heuristic_logits(info_states)], 2), 0))

    start = load_policy(policies[0])
    notes = distill(start.network, mean_policy, cross_entropy, rules, rounds)
    notes["teachers"] = [agent.sha256 for agent in agents]
    replace(start, critic={}, training=notes).save(out)


if __name__ == "__main__":
    with tuned_process():
        main(sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4:])
