"""Self-play PPO with TorchRL: one masked policy in all four seats of the PettingZoo env.

Usage: python examples/train_torchrl.py [--updates 3]
"""

import argparse

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss

from kafa.envs import OBSERVATION_SIZE, hearts_v0

HANDS_PER_UPDATE = 8
STEPS_PER_HAND = 64
POINTS_UNIT = 13

# The wrapper stacks the four seats under "players". Its "mask" marks the seat to act.
OBSERVATION = ("players", "observation", "observation")
ACTION_MASK = ("players", "action_mask")
ACTION = ("players", "action")
LOG_PROB = ("players", "action_log_prob")
LOGITS = ("players", "logits")
VALUE = ("players", "value")


def decisions_in(hand: TensorDict) -> TensorDict:
    """The acting seat's row of each step, with that seat's final reward as its target."""
    returns = hand["next", "players", "reward"].sum(dim=0) / POINTS_UNIT
    players = hand["players"]
    players["target"] = returns.expand(len(hand), -1, -1)
    acting = players[players["mask"]]
    return TensorDict(players=acting, batch_size=acting.batch_size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(arguments.seed)

    hearts = hearts_v0.env(reward="margin")  # An illegal card would raise.
    env = PettingZooWrapper(
        hearts, use_mask=True, group_map={"players": hearts.possible_agents}, seed=arguments.seed
    )
    actor = ProbabilisticActor(
        TensorDictModule(MLP(OBSERVATION_SIZE, 52, num_cells=[64, 64]), [OBSERVATION], [LOGITS]),
        in_keys={"logits": LOGITS, "mask": ACTION_MASK},
        out_keys=[ACTION],
        distribution_class=MaskedCategorical,
        return_log_prob=True,
        log_prob_key=LOG_PROB,
    )
    critic = ValueOperator(MLP(OBSERVATION_SIZE, 1, num_cells=[64, 64]), [OBSERVATION], [VALUE])
    ppo = ClipPPOLoss(actor, critic)
    ppo.set_keys(action=ACTION, sample_log_prob=LOG_PROB, value=VALUE)
    optimizer = torch.optim.Adam(ppo.parameters(), lr=1e-3)

    for update in range(1, arguments.updates + 1):
        with torch.no_grad():
            hands = [env.rollout(STEPS_PER_HAND, actor) for _ in range(HANDS_PER_UPDATE)]
            batch = critic(torch.cat([decisions_in(hand) for hand in hands]))
        batch["value_target"] = batch["players", "target"]
        batch["advantage"] = batch["value_target"] - batch[VALUE]
        for _ in range(3):
            losses = ppo(batch)
            loss = losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"Update {update}: {len(batch)} decisions, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
