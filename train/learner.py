"""All the state of a run, and the checkpoint that holds it.

No RNG state is among it. Randomness is counter-based: every random choice derives from the seed,
the update's number and the worker's rank, so a resumed run ends with the same bytes.
"""

import copy
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.custom import ModuleNetwork
from kafa.agents.nets.model import PolicyNet
from kafa.agents.nets.policy_file import Policy, load_weights, pack, unpack, with_prefix
from kafa.agents.nets.policy_format import feature_metadata, under_prefix, with_current_features
from kafa.configs.errors import BadInput
from kafa.envs.engine.rng import Stream, derive, root_key
from kafa.train.belief_loss import init_belief_net
from kafa.train.critic import ActorCritic
from kafa.train.recipe import Recipe
from kafa.train.soap import Soap
from kafa.train.weights import load_into, parts_of, stored_buffers, trainable

CHECKPOINT_FORMAT = "kafa-checkpoint"
CHECKPOINT_VERSION = 1

_BETAS = (0.9, 0.99)
_WEIGHTS_KEY = -2  # A counter under the training key, where update `n` has `n`.


class UnfitNetwork(BadInput):
    """The checkpoint is sound, but the user's network cannot be made or does not fit it."""


@dataclass
class Counts:
    updates: int = 0
    steps: int = 0
    """Of the optimiser."""
    decisions: int = 0
    hands: int = 0
    seconds: float = 0.0
    """Spent in updates."""
    milestones: int = 0
    """How many of the recipe's evenly spaced snapshots have come due."""
    best_update: int = 0
    best_margin: float | None = None
    """Over the yardstick."""
    start_margin: float | None = None
    """Over the yardstick, of the trained policy that the run started from."""


class Learner:
    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self.recipe = recipe
        self.counts = Counts()
        self.loss_name: str | None = None
        """Of the user's loss, for the policies' notes."""
        self.key = root_key(recipe.seed, Stream.TRAINING)

        self.model = ActorCritic(
            recipe.network, derive(self.key, _WEIGHTS_KEY), mixed_precision=recipe.mixed_precision
        ).to(device)
        if self.model.belief_net is not None:
            init_belief_net(self.model.belief_net, recipe.rules)
        self.average = copy.deepcopy(self.model)
        """A moving average of the weights. It plays better than the newest, and is what we save."""
        self.best: ActorCritic | None = None
        self.snapshots: list[PolicyNet | ModuleNetwork] = []
        """A run that starts from a trained policy has that as its first."""

        self._averaged = list(
            zip(trainable(self.average).values(), trainable(self.model).values(), strict=True)
        )
        self.average.requires_grad_(False)
        # One flat tensor, so that workers exchange one message a step.
        self.gradient = torch.zeros_like(self.weights)
        for weight, part in parts_of(self.model, self.gradient):
            weight.grad = part
        self.optimizer = _new_optimizer(self.model, recipe)

    @property
    def weights(self) -> Tensor:
        """A flat copy. No view would last, since a layer may replace its storage, as RNNs do."""
        return torch.cat([weight.detach().flatten() for weight in trainable(self.model).values()])

    @property
    def progress(self) -> float:
        """From 0 to 1. Every schedule follows it."""
        if self.recipe.updates is not None:
            return min(1.0, self.counts.updates / self.recipe.updates)
        return min(1.0, self.counts.seconds / (60 * self.recipe.minutes))

    def finish_update(self, hands: int, decisions: int) -> None:
        """Count the update, and move the average towards its weights."""
        self.counts.updates += 1
        self.counts.hands += hands
        self.counts.decisions += decisions
        horizon = max(1.0, self.recipe.average_over * self.counts.updates)
        for mean, weight in self._averaged:
            mean.lerp_(weight.detach(), 1 / horizon)
        buffers = zip(stored_buffers(self.average), stored_buffers(self.model), strict=True)
        for average, newest in buffers:
            # A count is not averaged, nor is a constant, which may be an infinite mask.
            blend = average.lerp(newest, 1 / horizon) if average.is_floating_point() else newest
            average.copy_(newest.where(average == newest, blend))

    def take_snapshot(self) -> None:
        self.snapshots.append(copy.deepcopy(self.average.actor))

    def keep_as_best(self, margin: float) -> None:
        self.best = copy.deepcopy(self.average)
        self.counts.best_update, self.counts.best_margin = self.counts.updates, margin

    def policy(self, *, best: bool) -> Policy:
        """The newest averaged weights, or the best that validation has seen."""
        model, update = self.average, self.counts.updates
        if best and self.best is not None:
            model, update = self.best, self.counts.best_update
        recipe = self.recipe.model_dump(exclude={"rules", "network"})
        notes = {"update": update, "recipe": recipe}
        if self.loss_name:
            notes["loss"] = self.loss_name
        critic = model.critic.state_dict() if update else {}  # Before that it may be untrained.
        return Policy(model.actor, self.recipe.rules, critic, notes)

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
            "features": feature_metadata(self.recipe.network),
            "counts": json.dumps(asdict(self.counts)),
            "snapshots": str(len(self.snapshots)),
        }
        return pack(tensors, metadata)

    @classmethod
    def from_checkpoint(
        cls, content: bytes, path: Path, device: torch.device, network: NetworkConfig
    ) -> "Learner":
        """`network` says where a user's code is now."""
        tensors, metadata = unpack(content, path, CHECKPOINT_FORMAT, CHECKPOINT_VERSION)
        try:
            recipe = Recipe.from_stored(json.loads(metadata["recipe"]), str(path))
            counts, snapshots = Counts(**json.loads(metadata["counts"])), int(metadata["snapshots"])
        except (AttributeError, KeyError, TypeError, ValueError):
            raise BadInput(f"{path} is damaged: its recipe or counts cannot be read.") from None
        recipe = recipe.model_copy(update={"network": recipe.network.with_code_of(network)})
        try:
            tensors = with_current_features(tensors, metadata, recipe.network, path)
            learner = cls(recipe, device)
            if recipe.network.is_module:
                load_into(learner.model, under_prefix("model.", tensors), str(path))
        except BadInput as fault:
            raise UnfitNetwork(str(fault)) from fault

        learner.counts = counts
        for _ in range(snapshots):
            learner.take_snapshot()
        if counts.best_margin is not None:
            learner.best = copy.deepcopy(learner.average)
        for name, module in learner._modules().items():
            load_weights(module, under_prefix(f"{name}.", tensors), path)
        learner._load_optimizer(under_prefix("optimizer.", tensors))
        return learner

    def _modules(self) -> dict[str, nn.Module]:
        modules: dict[str, nn.Module] = {"model": self.model, "average": self.average}
        if self.best is not None:
            modules["best"] = self.best
        return modules | {f"snapshot{n}": network for n, network in enumerate(self.snapshots)}

    def _load_optimizer(self, tensors: dict[str, Tensor]) -> None:
        """A checkpoint files the state by each weight's name, and torch by its place."""
        names = {weight: name for name, weight in trainable(self.model).items()}
        weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
        state = {
            place: {key: t.clone() for key, t in under_prefix(f"{names[weight]}.", tensors).items()}
            for place, weight in enumerate(weights)
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})


def _new_optimizer(model: ActorCritic, recipe: Recipe) -> torch.optim.Optimizer:
    """Each group names its `part` of the model, since each part has its own learning rate."""
    # Preconditioning an embedding would move the rows that were never looked up.
    embeddings = {
        m.weight for m in model.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)
    }
    weights: dict[tuple[str, bool], list[Tensor]] = {}
    for name, weight in trainable(model).items():
        part = "beliefs" if name.startswith("actor.reader.") else name.partition(".")[0]
        weights.setdefault((part, weight not in embeddings), []).append(weight)
    groups = [
        {"params": parameters, "part": part, "precondition": precondition}
        for (part, precondition), parameters in weights.items()
    ]
    optimizer = torch.optim.AdamW if recipe.optimizer == "adam" else Soap
    return optimizer(groups, recipe.learning_rate, _BETAS, weight_decay=recipe.weight_decay)
