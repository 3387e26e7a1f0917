"""Train sb3-contrib's MaskablePPO in the single-seat env, then measure it against `random`.

Usage: python examples/train_sb3.py [--steps 100000]
"""

import argparse
import sys
import warnings

import gymnasium
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from kafa.agents import load_agent
from kafa.envs import View
from kafa.eval.arena import measure_margin


class ModelAgent:
    """An SB3 model as a kafa agent, which the arena can seat."""

    def __init__(self, model: MaskablePPO) -> None:
        self.model = model

    def act(self, view: View) -> int:
        mask = np.zeros(52, np.int8)
        mask[list(view.legal)] = 1
        observation = {"observation": view.observation(), "action_mask": mask}
        return int(self.model.predict(observation, action_masks=mask, deterministic=True)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--deals", type=int, default=250)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*lowest legal card")  # The checker uses no mask.
        check_env(gymnasium.make("kafa/Hearts-v0"))

    # Paying trick by trick tells a small network sooner which card was the mistake.
    settings = {"opponents": "random", "reward": "trick", "illegal": "raise"}
    envs = make_vec_env("kafa/Hearts-v0", 32, arguments.seed, env_kwargs=settings)
    model = MaskablePPO(
        "MultiInputPolicy",
        VecNormalize(envs, norm_obs=False),
        learning_rate=1e-3,
        n_steps=64,
        batch_size=512,
        n_epochs=3,
        gamma=1.0,
        gae_lambda=0.8,
        seed=arguments.seed,
    )
    model.learn(arguments.steps)

    margin = measure_margin(
        ModelAgent(model), load_agent("random"), deals=arguments.deals, seed=arguments.seed
    )
    print(
        f"Margin over random: {margin.value:+.2f} points a hand "
        f"(95% interval {margin.low:+.2f} to {margin.high:+.2f})"
    )
    if margin.low <= 0:
        sys.exit("That is not clearly better than random; train for more steps.")


if __name__ == "__main__":
    main()
