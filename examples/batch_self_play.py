"""Drive `BatchEnv` directly: masked random play in all four seats of 1,024 tables.

Usage: python examples/batch_self_play.py
"""

import numpy as np

from kafa.envs import BatchEnv

STEPS = 640

batch = BatchEnv(num_envs=1024, rules="maca-kizi", seed=0)
generator = np.random.default_rng(0)
step, scores = batch.reset(), []

for _ in range(STEPS):
    # A network would compute these from step.observation, for the seat in step.seat.
    logits = generator.random(step.action_mask.shape, np.float32)
    actions = np.where(step.action_mask, logits, -np.inf).argmax(axis=1)
    step = batch.step(actions)
    # A finished table is already dealt again; its rewards are those of the hand that ended.
    scores.append(-step.rewards[step.done])

hands = np.concatenate(scores)
print(f"{len(hands):,} hands, {hands.mean():.2f} points a seat and hand")
