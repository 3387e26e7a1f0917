"""Self-play PPO in one file, made to be copied and changed. One network plays all four seats.

Usage: python examples/ppo.py [--minutes 4] [--seed 0] [--out ppo.safetensors]
 then: kafa eval ppo.safetensors --vs heuristic
"""

import argparse
import time
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kafa.agents import PolicyNet, save_policy
from kafa.envs import BatchEnv, BatchStep
from kafa.eval import evaluate
from kafa.train import Soap, seat_advantages


@dataclass
class Config:
    out: str = "ppo.safetensors"
    rules: str = "maca-kizi"
    seed: int = 0
    minutes: float = 4.0  # The schedules follow the clock...
    updates: int = 0  # ...unless you give a number of updates, which makes a run repeatable.
    num_envs: int = 256
    num_steps: int = 64  # Moves at each table in a rollout: about one hand.
    minibatch: int = 1024
    epochs: int = 1
    learning_rate: float = 6e-3  # It falls to 0.
    gae_lambda: float = 0.4  # Low, since the luck of the deal swamps the effect of one card.
    clip: float = 0.2
    entropy_weight: float = 0.1  # It falls to a fifth.
    value_weight: float = 2.0
    max_grad_norm: float = 1.0
    reward_scale: float = 1 / 13  # Brings a hand's margin to about 1. For spot, use 1 / 64.


class Batch(NamedTuple):
    observation: Tensor  # (B, 532)
    action: Tensor  # (B, 1)
    log_prob: Tensor  # (B, 1)
    advantage: Tensor  # (B,)
    returns: Tensor  # (B,)


class ActorCritic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.policy = PolicyNet()  # Try PolicyNet(drop=["void"]), or trunk_width=256.
        width = self.policy.config.trunk_width + 4 * self.policy.config.suit_width
        self.critic = nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (B, 52) and values (B,). `PolicyNet` masks the illegal cards itself."""
        logits, (suits, trunk) = self.policy.logits_and_embeddings(observation)
        return logits, self.critic(torch.cat([suits.flatten(1), trunk], 1)).squeeze(1)


@torch.no_grad()
def rollout(model: ActorCritic, env: BatchEnv, step: BatchStep, config: Config):
    """Play `num_steps` moves at every table. Gives the decisions, and the step to go on from."""
    decisions, steps = [], []
    for _ in range(config.num_steps):
        # A forced move needs no network, and teaches it nothing.
        seat, is_choice = step.seat, step.action_mask.sum(1) > 1
        actions, values = step.action_mask.argmax(1), np.zeros(config.num_envs, np.float32)
        observation = torch.from_numpy(step.observation[is_choice])
        logits, value = model(observation)
        action = torch.multinomial(logits.softmax(1), 1)
        actions[is_choice], values[is_choice] = action.numpy()[:, 0], value.numpy()
        step = env.step(actions)
        decisions.append((observation, action, logits.log_softmax(1).gather(1, action)))
        steps.append((seat, values, step.rewards * config.reward_scale, step.done, is_choice))

    # Each seat has its own trajectory: its decisions, and what it was paid between them.
    seats, values, rewards, dones, is_choice = map(np.stack, zip(*steps, strict=True))
    estimates = seat_advantages(
        seats, values, rewards, dones, gae_lambda=config.gae_lambda, is_decision=is_choice
    )
    advantage, returns, valid = (torch.from_numpy(part[is_choice]) for part in estimates)
    columns = *map(torch.cat, zip(*decisions, strict=True)), advantage, returns
    return Batch(*(column[valid] for column in columns)), step


def ppo_loss(model: ActorCritic, batch: Batch, config: Config, entropy_weight: float):
    logits, values = model(batch.observation)
    log_probs = logits.log_softmax(1)
    ratio = (log_probs.gather(1, batch.action) - batch.log_prob).exp().squeeze(1)
    advantage = (batch.advantage - batch.advantage.mean()) / (batch.advantage.std() + 1e-8)
    clipped = ratio.clamp(1 - config.clip, 1 + config.clip)

    policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
    value_loss = (values - batch.returns).square().mean()
    entropy = -(logits.softmax(1) * log_probs).sum(1).mean()
    loss = policy_loss + config.value_weight * value_loss - entropy_weight * entropy
    return loss, {"value loss": value_loss.item(), "entropy": entropy.item()}


def train(config: Config) -> PolicyNet:
    torch.manual_seed(config.seed)
    env = BatchEnv(config.num_envs, config.rules, config.seed, reward="margin")
    model = ActorCritic()
    optimizer = Soap(model.parameters(), lr=config.learning_rate)
    step = env.reset()
    model(torch.from_numpy(step.observation))  # A first run compiles here, off the clock.

    start, progress, update = time.monotonic(), 0.0, 0
    while progress < 1:
        batch, step = rollout(model, env, step, config)
        optimizer.param_groups[0]["lr"] = config.learning_rate * (1 - progress)
        entropy_weight = config.entropy_weight * (1 - 0.8 * progress)
        size = len(batch.action)
        for _ in range(config.epochs):
            for rows in torch.randperm(size).tensor_split(max(1, size // config.minibatch)):
                minibatch = Batch(*(column[rows] for column in batch))
                loss, metrics = ppo_loss(model, minibatch, config, entropy_weight)
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), config.max_grad_norm)
                optimizer.step()

        update, minutes = update + 1, (time.monotonic() - start) / 60
        progress = update / config.updates if config.updates else minutes / config.minutes
        if update % 20 == 0:
            text = ", ".join(f"{name} {value:.3f}" for name, value in metrics.items())
            print(f"{min(progress, 1):4.0%}  update {update}, {text}", flush=True)
    return model.policy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for field in fields(Config):
        flag = "--" + field.name.replace("_", "-")
        parser.add_argument(flag, type=field.type, default=field.default)
    config = Config(**vars(parser.parse_args()))
    torch.set_num_threads(1)  # Layers this small gain nothing from more.

    save_policy(train(config), config.out, config.rules)
    margin = evaluate(config.out, "heuristic", config.rules, deals=2_000, workers=1).margin
    print(f"{config.out}: {margin.value:+.2f} ± {margin.half_width:.2f} a hand over heuristic")


if __name__ == "__main__":
    main()
