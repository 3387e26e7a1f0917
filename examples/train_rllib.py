"""Masked PPO with RLlib, in the single-seat env.

It drives RLlib's env runner and learner in this process, so no Ray cluster starts.

Usage: python examples/train_rllib.py [--updates 3]
"""

import argparse

import gymnasium
import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule

import kafa.envs  # noqa: F401 - registers kafa/Hearts-v0

HANDS_PER_UPDATE = 64


class RllibHearts(gymnasium.ObservationWrapper):
    """RLlib's masking module wants the key "observations", in the plural."""

    def __init__(self, config: dict | None = None) -> None:
        super().__init__(gymnasium.make("kafa/Hearts-v0", **(config or {})))
        self.observation_space = gymnasium.spaces.Dict(self.observation(self.observation_space))

    def observation(self, parts):
        return {"observations": parts["observation"], "action_mask": parts["action_mask"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(arguments.seed)

    settings = {"opponents": "random", "reward": "trick", "illegal": "raise"}
    config = (
        PPOConfig()
        # RLlib's own check samples without the mask.
        .environment(RllibHearts, env_config=settings, disable_env_checking=True)
        .env_runners(num_env_runners=0, num_envs_per_env_runner=8)
        .rl_module(
            rl_module_spec=RLModuleSpec(
                ActionMaskingTorchRLModule, model_config={"fcnet_hiddens": [64, 64]}
            )
        )
        .training(lr=1e-3, gamma=1.0, lambda_=0.8)
        .debugging(seed=arguments.seed)
    )
    runner = SingleAgentEnvRunner(config=config)
    learner = config.build_learner(spaces=runner.get_spaces())

    steps = 0
    for update in range(1, arguments.updates + 1):
        weights = learner.module[DEFAULT_MODULE_ID].get_state(inference_only=True)
        runner.module.set_state(weights)
        hands = runner.sample(num_episodes=HANDS_PER_UPDATE)
        penalty = -np.mean([hand.get_return() for hand in hands])
        steps += sum(len(hand) for hand in hands)
        learner.update(
            episodes=hands,
            timesteps={"num_env_steps_sampled_lifetime": steps},
            num_epochs=3,
            minibatch_size=256,
        )
        print(f"Update {update}: {steps} steps, {penalty:.2f} points a hand")


if __name__ == "__main__":
    main()
