"""Train sb3-contrib's MaskablePPO in the single-seat env, measure it, and export it for a game.

Usage: python examples/train_sb3.py [--steps 100000] [--out DIR]
"""

import argparse
import sys
import time
import warnings

import gymnasium
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from kafa.agents import NetworkAgent, load_agent
from kafa.eval.arena import measure_margin
from kafa.export import export_policy


class Actor(torch.nn.Module):
    """The part of SB3's policy that leads from the observation to 52 logits."""

    def __init__(self, model: MaskablePPO) -> None:
        super().__init__()
        self.body, self.head = model.policy.mlp_extractor.policy_net, model.policy.action_net

    def forward(self, observation: torch.Tensor) -> torch.Tensor:
        return self.head(self.body(observation))


def without_mask(env: gymnasium.Env) -> gymnasium.Env:
    """kafa's networks read the observation alone. SB3 gets the mask from `action_masks()`."""
    space = env.observation_space["observation"]
    return gymnasium.wrappers.TransformObservation(env, lambda both: both["observation"], space)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--deals", type=int, default=250)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default=time.strftime("runs/sb3-%Y%m%d-%H%M%S"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*lowest legal card")  # The checker uses no mask.
        check_env(gymnasium.make("kafa/Hearts-v0"))

    # Paying trick by trick tells a small network sooner which card was the mistake.
    settings = {"opponents": "random", "reward": "trick", "illegal": "raise"}
    envs = make_vec_env(
        "kafa/Hearts-v0", 32, arguments.seed, env_kwargs=settings, wrapper_class=without_mask
    )
    model = MaskablePPO(
        "MlpPolicy",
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

    actor = Actor(model)
    margin = measure_margin(
        NetworkAgent(actor), load_agent("random"), deals=arguments.deals, seed=arguments.seed
    )
    print(
        f"Margin over random: {margin.value:+.2f} points a hand "
        f"(95% interval {margin.low:+.2f} to {margin.high:+.2f})"
    )
    if margin.low <= 0:
        sys.exit("That is not clearly better than random; train for more steps.")

    export_policy(actor, arguments.out, deals=arguments.deals)
    print(f"Benchmark what you ship: kafa eval {arguments.out}/policy.onnx --vs heuristic")
    print(f"Play it from JavaScript: node examples/play_hand.mjs {arguments.out}")


if __name__ == "__main__":
    main()
