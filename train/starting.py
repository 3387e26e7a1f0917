"""Where a run's learner comes from: random weights, a policy (`init`), or a checkpoint (`resume`).

Nothing here writes a file, so whatever is refused leaves the run's folder as it was.
"""

import copy
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from kafa.agents.logits import trial_info_states
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.custom import GraphNetwork, ModuleNetwork, make_module
from kafa.agents.nets.model import PolicyNet
from kafa.agents.nets.policy_file import Policy, load_policy
from kafa.agents.nets.policy_format import NewerFormat
from kafa.agents.pretrained import find_policy
from kafa.configs.errors import BadInput
from kafa.envs.rules import DEFAULT_RULES
from kafa.train.fine_tuning import fine_tuning_recipe, weakness_of
from kafa.train.fingerprint import LENGTH_KEYS, NAMING_KEYS
from kafa.train.folder import RunFolder, read_rows
from kafa.train.learner import Learner, UnfitNetwork
from kafa.train.opponents import Sources
from kafa.train.recipe import Recipe, RecipeLike, built_in_name
from kafa.train.weights import load_into, start_from

_log = logging.getLogger("kafa")


def new_learner(recipe: Recipe, device: torch.device, sources: Sources) -> Learner:
    """A learner at update 0. `init` supplies its network and, by default, its rules."""
    if recipe.init is None and not (recipe.network.is_module or recipe.network.maker):
        return Learner(recipe, device)
    with sources.in_folder_of(recipe.init):
        policy = (
            None if recipe.init is None else load_policy(find_policy(recipe.init, recipe.rules))
        )
    learner = _learner_from(policy, recipe, device) if policy else Learner(recipe, device)
    # A user's network may come with trained weights, and then it is a start like `init`.
    if (weakness := weakness_of(learner)) < 1 or policy:
        learner.recipe = fine_tuning_recipe(learner, policy, weakness)
        learner.take_snapshot()
    return learner


def _learner_from(policy: Policy, recipe: Recipe, device: torch.device) -> Learner:
    network = recipe.network.continuing(policy.network.config, grow=recipe.grow, source=recipe.init)
    rules = recipe.rules if "rules" in recipe.model_fields_set else policy.rules
    learner = Learner(recipe.model_copy(update={"network": network, "rules": rules}), device)
    start_from(learner.model, policy)
    start_from(learner.average, policy)
    # This is the way to go on with an edited network. It overwrites nothing, so it is allowed.
    if edit := _edit_since(policy, learner.average.actor):
        _log.warning(f"{edit} The new run starts from the weights, but not from that policy.")
    return learner


# Resuming


class Restored(NamedTuple):
    learner: Learner
    damaged: dict[Path, BadInput]
    """Newer checkpoints that did not open, and why."""


def resumed_learner(
    folder: RunFolder, asked: Recipe, device: torch.device, sources: Sources
) -> Restored:
    """The run in `folder`, whose settings must be those `asked` for, except for its length."""
    stored = folder.read_recipe()
    stored = stored.model_copy(update={"network": stored.network.with_code_of(asked.network)})
    learner, damaged = _restore(folder, stored, device, sources)
    free = (*LENGTH_KEYS, *NAMING_KEYS)
    require_same(folder, learner.recipe.differences(asked, free))
    _require_same_network(folder, learner)

    learner.recipe = learner.recipe.model_copy(update={key: getattr(asked, key) for key in free})
    if learner.progress == 1:
        _log.warning(f"The run has already had its {asked.length}; a length is the whole run's.")
    elif asked.length != stored.length:
        _log.warning(f"The run's length is now {asked.length}, not {stored.length}.")
    return Restored(learner, damaged)


def repeated_recipe(
    folder: RunFolder, source: RecipeLike | None, overrides: Mapping[str, Any]
) -> Recipe:
    """What a command with `--resume` asks for. What it leaves unsaid is as the run has it."""
    stored = folder.read_recipe()
    if source is not None and (name := built_in_name(source)):
        # A built-in recipe may change between releases, so its name stands for the stored one.
        began_as = [row["recipe"] for row in read_rows(folder.provenance) if "recipe" in row]
        if not began_as:
            _log.warning(f"The run goes on with its own recipe, {folder.config}, not {name!r}.")
        if began_as in ([], [name]):
            source = None
    asked = Recipe.load(source or stored, **overrides)
    given = {name: getattr(asked, name) for name in asked.model_fields_set}
    if "minutes" in given:
        given.setdefault("updates", None)
    if "network" in given:
        given["network"] = given["network"].completed_by(stored.network)
    if given.get("opponents") == stored.opponents:
        del given["opponents"]  # Their order decides who sits where.
    return stored.model_copy(update=given)


def require_same(folder: RunFolder, differences: list[str]) -> None:
    if differences:
        raise BadInput(
            f"The run in {folder.path} has other settings: {', '.join(differences)}. "
            "To change them, start a new run, in a folder of its own; --init takes the weights."
        )


def _restore(folder: RunFolder, recipe: Recipe, device: torch.device, sources: Sources) -> Restored:
    """From the newest checkpoint that opens, or afresh if the run was stopped before its first."""
    damaged: dict[Path, BadInput] = {}
    for path in folder.checkpoints():
        try:
            learner = Learner.from_checkpoint(path.read_bytes(), path, device, recipe.network)
            return Restored(learner, damaged)
        except (NewerFormat, UnfitNetwork):
            raise
        except BadInput as fault:
            damaged[path] = fault
    if damaged:
        raise BadInput(f"No checkpoint in {folder.path} opens. {next(iter(damaged.values()))}")
    # A checkpoint is always written before a policy, so these have been removed.
    if folder.policy.exists() or folder.latest_policy.exists():
        raise BadInput(
            f"{folder.path} has no checkpoints left. To train its policy further, "
            f"start a new run with --init {folder.path}."
        )
    return Restored(new_learner(recipe, device, sources), {})


# A user's code and the weights that it was trained with
#
# A policy file keeps its own logits on the trial positions, since it may leave its run's folder.

_MOST_DIFFERENCE = 1e-3  # In a card's probability. Rounding stays far below it.
_GRAPH_POSITIONS = 2_048


def load_network(run: str | Path, network: Any = None) -> nn.Module:
    """The trained network of a run or a policy file, as a new module on the CPU in eval mode.

    A run of ours gives a `PolicyNet`. For a run of your own `network`, give that as to `train`.
    """
    policy = load_policy(find_policy(run, DEFAULT_RULES))
    stored, config = policy.network.config, NetworkConfig.of({} if network is None else network)
    if stored.is_module != config.is_module:
        wanted = f"needs that network, {stored.name}" if stored.is_module else "takes no network"
        whose = "your own network" if stored.is_module else "our network, a PolicyNet"
        raise BadInput(f"{run} is a run of {whose}, so load_network {wanted}.")
    if isinstance(policy.network, PolicyNet):
        return policy.network.requires_grad_().eval()
    # A `PolicyNet` has a graph if its layers had been edited.
    loaded = ModuleNetwork(make_module(config), config) if stored.is_module else _new_net(stored)
    if edit := _edit_since(policy, loaded):
        raise BadInput(f"{edit} Undo the edit to have the trained network back.")
    load_into(loaded, policy.network.state_dict(), str(policy.path))
    return (loaded.module if isinstance(loaded, ModuleNetwork) else loaded).eval()


def _new_net(config: NetworkConfig) -> PolicyNet:
    with torch.random.fork_rng(devices=[]):
        return PolicyNet(config)


def _require_same_network(folder: RunFolder, learner: Learner) -> None:
    """Resuming saves the policies again, through the code as it is now.

    A fingerprint is taken with made-up weights, and an edit may show only with the trained ones.
    """
    if not learner.recipe.network.is_module:
        return
    for path in (folder.latest_policy, folder.policy, *folder.snapshots()):
        try:
            policy = load_policy(path)
        except BadInput:
            continue  # A lost or damaged policy is made again from the checkpoint.
        if edit := _edit_since(policy, learner.average.actor):
            raise BadInput(
                f"{edit} Undo the edit to resume, or start a new run from the weights with "
                f"--init {folder.path} and --network."
            )
        return


def _edit_since(policy: Policy, network: nn.Module) -> str | None:
    """Says so if a user's `network`, given the policy's weights, would not play as it did."""
    stored = policy.network
    if not (isinstance(stored, GraphNetwork) and isinstance(network, ModuleNetwork | PolicyNet)):
        return None
    network = copy.deepcopy(network).cpu()
    load_into(network, stored.state_dict(), str(policy.path))
    if (recorded := stored.attachments().get("trial_logits")) is not None:
        positions, then = trial_info_states(len(recorded), policy.rules), recorded.numpy()
    else:  # Policies of kafa 0.1 have only their graph.
        positions, then = trial_info_states(_GRAPH_POSITIONS, policy.rules), None
        with suppress(BadInput):
            then = stored.logits(positions)
    if then is None:
        _log.warning(f"{policy.path} has no graph, so edits to its network cannot be noticed.")
        return None
    with torch.random.fork_rng(devices=[]):
        logits = np.stack([then, network.logits(positions), network.logits(positions)])
    before, now, again = torch.from_numpy(logits).softmax(2)
    difference = float((now - before).abs().max())
    # A graph rounds in its own way, and a network that draws random numbers differs from itself.
    noise = stored.difference + float((now - again).abs().max())
    if difference <= _MOST_DIFFERENCE + 3 * noise:
        return None
    return (
        f"The code of {network.config.name} has changed since {policy.path} was saved: with the "
        f"same weights it plays differently, by up to {difference:.2g} in a card's probability."
    )
