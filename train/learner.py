"""All the state of a run: what a checkpoint must hold for training to go on unchanged.

There are no generators among it: every random choice is addressed by the seed and the update.
"""

import copy
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from kafa.agents.nets.network import Network
from kafa.agents.nets.policy_file import (
    Policy,
    load_weights,
    pack,
    under_prefix,
    unpack,
    with_prefix,
)
from kafa.agents.nets.shape import ModuleShape, NetworkShape, Shape
from kafa.configs.errors import BadInput
from kafa.envs.engine.rng import Stream, derive, root_key
from kafa.train.belief_loss import start_reader
from kafa.train.critic import ActorCritic
from kafa.train.recipe import Recipe
from kafa.train.soap import Soap, _initial_state
from kafa.train.weights import flatten, grow, load_into, parts_of, stored_buffers, trainable

CHECKPOINT_FORMAT = "kafa-checkpoint"
CHECKPOINT_VERSION = 1

_BETAS = (0.9, 0.99)
_WEIGHTS_ADDRESS = -2  # Under the training key, where update `n` has address `n`.


class UnfitNetwork(BadInput):
    """The checkpoint is sound, but the user's network cannot be made or does not fit it."""


@dataclass
class Counts:
    updates: int = 0
    steps: int = 0
    decisions: int = 0
    hands: int = 0
    seconds: float = 0.0
    milestones: int = 0
    """How many of the recipe's evenly spaced snapshots the run has passed."""
    best_update: int = 0
    best_margin: float | None = None
    """Over the yardstick."""


class Learner:
    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self.recipe = recipe
        self.key = root_key(recipe.seed, Stream.TRAINING)
        self.model = ActorCritic(
            recipe.network,
            derive(self.key, _WEIGHTS_ADDRESS),
            mixed_precision=recipe.mixed_precision,
        ).to(device)
        if self.model.reader is not None:
            start_reader(self.model.reader, recipe.rules)
        self.average = copy.deepcopy(self.model)
        """The recent weights averaged, which plays better than the newest. It is what we save."""
        self.best: ActorCritic | None = None
        self.snapshots: list[Network] = []
        self.counts = Counts()

        # One flat tensor each, so that ranks exchange one message a step.
        self.weights, self._average_weights = flatten(self.model), flatten(self.average)
        self.average.requires_grad_(False)
        self.gradient = torch.zeros_like(self.weights)
        for weight, part in parts_of(self.model, self.gradient):
            weight.grad = part
        self.optimizer = _new_optimizer(self.model, recipe)

    @property
    def progress(self) -> float:
        """From 0 to 1. Every schedule follows it."""
        if self.recipe.updates is not None:
            return min(1.0, self.counts.updates / self.recipe.updates)
        return min(1.0, self.counts.seconds / (60 * self.recipe.minutes))

    def start_from(self, policy: Policy) -> None:
        old, new = policy.network.shape, self.recipe.network
        for model in (self.model, self.average):
            if self.recipe.grow and isinstance(old, NetworkShape) and isinstance(new, NetworkShape):
                actor = with_prefix("actor.", policy.network.state_dict())
                grow(model, actor | with_prefix("critic.", policy.critic), old, new)
                continue
            weights = model.actor.adopted(policy.network.state_dict())
            load_into(model.actor, weights, str(policy.path))
            if policy.critic and not model.actor.has_values:
                # A v1 critic lacks only a layer that starts at zero.
                load_weights(
                    model.critic, model.critic.state_dict() | dict(policy.critic), policy.path
                )

    def finish_update(self) -> None:
        self.counts.updates += 1
        horizon = max(1.0, self.recipe.average_over * self.counts.updates)
        self._average_weights.lerp_(self.weights, 1 / horizon)
        buffers = zip(stored_buffers(self.average), stored_buffers(self.model), strict=True)
        for average, newest in buffers:
            # A count is not averaged, nor is a constant, which may be an infinite mask.
            blend = average.lerp(newest, 1 / horizon) if average.is_floating_point() else newest
            average.copy_(newest.where(average == newest, blend))

    def take_snapshot(self) -> None:
        self.snapshots.append(_frozen_copy(self.average).actor)

    def keep_as_best(self, margin: float) -> None:
        self.best = _frozen_copy(self.average)
        self.counts.best_update, self.counts.best_margin = self.counts.updates, margin

    def policy(self, *, best: bool) -> Policy:
        """The newest averaged weights, or the best rated so far."""
        model, update = self.average, self.counts.updates
        if best and self.best is not None:
            model, update = self.best, self.counts.best_update
        notes = {"update": update, "recipe": self.recipe.model_dump(exclude={"rules", "network"})}
        return Policy(model.actor, self.recipe.rules, model.critic.state_dict(), notes)

    def to_checkpoint(self) -> bytes:
        tensors: dict[str, Tensor] = {}
        for name, module in self._modules().items():
            tensors |= with_prefix(f"{name}.", module.state_dict())
        for name, weight in trainable(self.model).items():
            tensors |= with_prefix(f"optimizer.{name}.", self.optimizer.state.get(weight, {}))
        metadata = {
            "format": CHECKPOINT_FORMAT,
            "format_version": str(CHECKPOINT_VERSION),
            "recipe": self.recipe.model_dump_json(),
            "counts": json.dumps(asdict(self.counts)),
            "snapshots": str(len(self.snapshots)),
        }
        return pack(tensors, metadata)

    @classmethod
    def from_checkpoint(
        cls, content: bytes, path: Path, device: torch.device, network: Shape | None = None
    ) -> "Learner":
        """`network` says where a user's code is now."""
        tensors, metadata = unpack(content, path, CHECKPOINT_FORMAT, CHECKPOINT_VERSION)
        try:
            recipe = Recipe.model_validate_json(metadata["recipe"])
            counts, snapshots = Counts(**json.loads(metadata["counts"])), int(metadata["snapshots"])
        except (KeyError, TypeError, ValueError):
            raise BadInput(f"{path} is damaged: its recipe or counts cannot be read.") from None
        if isinstance(recipe.network, ModuleShape):
            recipe = recipe.model_copy(update={"network": recipe.network.with_code_of(network)})
        try:
            learner = cls(recipe, device)
            if isinstance(recipe.network, ModuleShape):
                load_into(learner.model, under_prefix("model.", tensors), str(path))
        except BadInput as fault:
            raise UnfitNetwork(str(fault)) from fault
        learner.counts = counts
        for _ in range(snapshots):
            learner.take_snapshot()
        if learner.counts.best_margin is not None:
            learner.best = _frozen_copy(learner.average)
        for name, module in learner._modules().items():
            load_weights(module, under_prefix(f"{name}.", tensors), path)
        states = [
            {key: t.clone() for key, t in under_prefix(f"optimizer.{name}.", tensors).items()}
            for name in trainable(learner.model)
        ]
        groups = learner.optimizer.state_dict()["param_groups"]
        learner.optimizer.load_state_dict(
            {"state": dict(enumerate(states)), "param_groups": groups}
        )
        return learner

    def _modules(self) -> dict[str, nn.Module]:
        modules: dict[str, nn.Module] = {"model": self.model, "average": self.average}
        if self.best is not None:
            modules["best"] = self.best
        return modules | {f"snapshot{n}": network for n, network in enumerate(self.snapshots)}


def _frozen_copy(model: ActorCritic) -> ActorCritic:
    return copy.deepcopy(model).requires_grad_(False)


def _new_optimizer(model: ActorCritic, recipe: Recipe) -> torch.optim.Optimizer:
    """Its first group is the policy's weights, and its second those of any reader and the critic.

    They stand in the model's order, by which a checkpoint's state is put back.
    """
    groups: tuple[list[Tensor], list[Tensor]] = [], []
    for name, weight in trainable(model).items():
        groups[name.startswith(("actor.reader.", "critic."))].append(weight)
    weights = [{"params": group} for group in groups]
    rate, decay = recipe.learning_rate, recipe.weight_decay
    if recipe.optimizer == "adam":
        return torch.optim.AdamW(weights, rate, _BETAS, weight_decay=decay)
    # Rotating a table would move the rows that were never looked up, its padding among them.
    tables = [m.weight for m in model.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)]
    soap = Soap(weights, rate, _BETAS, decay)
    for table in tables:
        soap.state[table] = _initial_state(table, False)
    return soap
