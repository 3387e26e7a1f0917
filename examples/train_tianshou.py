"""Masked DQN with Tianshou, in the single-seat env.

Tianshou's multi-agent collector drops rewards that are paid on other seats' moves, and in
Hearts most are. So the PettingZoo env is the wrong one here.

Usage: python examples/train_tianshou.py [--epochs 2]
"""

import argparse

import gymnasium
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

from kafa.envs import OBSERVATION_SIZE

TABLES = 8


def make_env() -> gymnasium.Env:
    """The env under the keys in which Tianshou looks for an observation and its mask."""
    env = gymnasium.make("kafa/Hearts-v0", opponents="random", reward="trick", illegal="raise")

    def rename(parts):
        return {"obs": parts["observation"], "mask": parts["action_mask"]}

    space = gymnasium.spaces.Dict(rename(env.observation_space))
    return gymnasium.wrappers.TransformObservation(env, rename, space)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    np.random.seed(arguments.seed)  # noqa: NPY002 - Tianshou explores with the global generator
    torch.manual_seed(arguments.seed)

    envs = DummyVectorEnv([make_env] * TABLES)
    envs.seed(arguments.seed)
    policy = DiscreteQLearningPolicy(
        model=Net(state_shape=OBSERVATION_SIZE, action_shape=52, hidden_sizes=[64, 64]),
        action_space=envs.action_space[0],
        eps_training=0.2,
    )
    dqn = DQN(policy=policy, optim=AdamOptimizerFactory(lr=1e-3), gamma=1.0, target_update_freq=100)
    collector = Collector(dqn, envs, VectorReplayBuffer(20_000, TABLES), exploration_noise=True)
    result = dqn.run_training(
        OffPolicyTrainerParams(
            training_collector=collector,
            max_epochs=arguments.epochs,
            epoch_num_steps=1_600,
            collection_step_num_env_steps=160,
            update_step_num_gradient_steps_per_sample=0.1,
            show_progress=False,
            verbose=False,
        )
    )
    print(f"{result.train_step} steps in {result.train_episode} hands, all of them legal")


if __name__ == "__main__":
    main()
