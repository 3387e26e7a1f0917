"""The leader's part of a run: open it, new or resumed, and see it through."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch

from kafa.agents.architectures.shape import Shape
from kafa.agents.architectures.user.shape import ModuleShape
from kafa.agents.architectures.v1.shape import NetworkShape
from kafa.agents.policy.policy_file import NewerFormat, load_policy
from kafa.agents.policy.pretrained import find_policy
from kafa.configs.errors import BadInput
from kafa.configs.signals import stop_requests
from kafa.envs.protocols import Agent
from kafa.train.distributed import TrainingStopped, check_team, form_team
from kafa.train.ppo.growing import can_grow
from kafa.train.ppo.learner import Learner, UnfitNetwork
from kafa.train.ppo.opponent_pool import named_agents
from kafa.train.recipe import LENGTH_FIELDS, Recipe, RecipeLike, earlier_editions
from kafa.train.run.folder import RunFolder
from kafa.train.run.loop import run_updates
from kafa.train.run.supervisor import Supervisor


class Run(NamedTuple):
    folder: RunFolder
    learner: Learner
    agents: dict[str, Agent]


@contextmanager
def new_run(folder: RunFolder, recipe: Recipe, device: torch.device, workers: int) -> Iterator[Run]:
    """Nothing is written until the whole recipe has proved sound."""
    _refuse_if_taken(folder)
    learner = _new_learner(recipe, device)
    check_team(workers, learner.recipe.network)
    with named_agents(learner.recipe) as agents, folder.claimed():
        _refuse_if_taken(folder)  # Another run may have begun while the agents loaded.
        folder.write_recipe(learner.recipe)
        yield Run(folder, learner, agents)


@contextmanager
def resumed_run(
    folder: RunFolder,
    source: RecipeLike | None,
    overrides: dict[str, Any],
    device: torch.device,
    workers: int,
) -> Iterator[Run]:
    """The run in `folder`. Any recipe or overrides must agree with it, except in its length."""
    if not folder.config.is_file():
        raise BadInput(f"{folder.path} holds no run to resume: it has no {folder.config.name}.")
    with folder.claimed():
        stored = Recipe.load(folder.config)
        asked = Recipe.load(source or stored, **overrides)
        if isinstance(stored.network, ModuleShape):
            stored = stored.model_copy(
                update={"network": stored.network.with_code_of(asked.network)}
            )
        learner = _restore_learner(folder, device, stored.network) or _new_learner(stored, device)
        asked = _laid_over(stored, asked)
        length = {name: getattr(asked, name) for name in LENGTH_FIELDS}
        learner.recipe = learner.recipe.model_copy(update=length)
        # A run that an earlier release began goes on as it began, under the same command.
        earlier = (Recipe.load(path, **overrides) for path in earlier_editions(source))
        if (differences := learner.recipe.differences(asked)) and all(
            learner.recipe.differences(_laid_over(stored, edition).model_copy(update=length))
            for edition in earlier
        ):
            raise BadInput(
                f"The run in {folder.path} has other settings: {', '.join(differences)}. "
                "To change them, start a new run with --init."
            )
        check_team(workers, learner.recipe.network)
        with named_agents(learner.recipe) as agents:
            _tell_of_length(learner, stored)
            folder.write_recipe(learner.recipe)
            yield Run(folder, learner, agents)


def _laid_over(stored: Recipe, asked: Recipe) -> Recipe:
    """What a repeated command leaves unsaid is as the run has it."""
    said = {name: getattr(asked, name) for name in asked.model_fields_set}
    if "minutes" in said:
        said.setdefault("updates", None)
    if "network" in said:
        said["network"] = _completed(said["network"], stored.network)
    return stored.model_copy(update=said)


def _tell_of_length(learner: Learner, stored: Recipe) -> None:
    log, length = logging.getLogger("kafa"), learner.recipe.length
    if learner.progress == 1:
        log.warning(f"The run has already had its {length}; a length is the whole run's.")
    elif length != stored.length:
        log.warning(f"The run's length is now {length}, not {stored.length}.")


def carry_out(run: Run, workers: int, *, show_progress: bool) -> int | None:
    """Train until the recipe ends. Gives the signal that stopped it early, if one did."""
    folder, learner, agents = run
    try:
        supervisor = Supervisor(learner, folder, show_progress=show_progress)
        with stop_requests() as stop, supervisor.watching():
            supervisor.save(with_curve=False)
            with form_team(workers, learner.model.device, learner.recipe.network) as team:
                team.bytes_from_leader(learner.to_checkpoint())
                run_updates(learner, agents, team, stop, supervisor.after_update)
            supervisor.save()
    except (OSError, TrainingStopped) as error:
        kept = f" The last good checkpoint in {folder.path} is intact." * bool(folder.checkpoints())
        raise TrainingStopped(f"{_cause_of(error)}.{kept}") from error
    return stop.signal_number


def _cause_of(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error).rstrip(".")
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    cause = "The disk is full" if is_full else error.strerror or str(error)
    return f"Cannot write {error.filename}. {cause}" if error.filename else cause


def _refuse_if_taken(folder: RunFolder) -> None:
    if folder.path.is_file():
        raise BadInput(f"{folder.path} is a file; a run needs a folder.")
    if folder.holds_a_run:
        raise BadInput(
            f"{folder.path} already holds a run. Add --resume to go on with it, "
            "or choose another --out."
        )


def _new_learner(recipe: Recipe, device: torch.device) -> Learner:
    """A learner at update 0. `init` supplies its network and, by default, its rules."""
    if recipe.init is None:
        return Learner(recipe, device)
    policy = load_policy(find_policy(recipe.init, recipe.rules))
    if "rules" not in recipe.model_fields_set:
        recipe = recipe.model_copy(update={"rules": policy.rules})
    shape = recipe.network.grown_from(policy.network.shape)
    asked = _completed(recipe.network, shape)
    if isinstance(shape, ModuleShape):
        if not isinstance(asked, ModuleShape):
            raise BadInput(
                f"{recipe.init} holds the weights of {shape.name}, and a policy names no code. "
                f"To train it further, add --network FILE.py:{shape.name}."
            )
        shape = asked.model_copy(update={"critic_width": shape.critic_width})
    if recipe.grow and can_grow(shape, asked):
        shape = asked
    adopted = recipe.model_copy(update={"network": shape})
    differences = adopted.differences(recipe.model_copy(update={"network": asked}))
    if differences and "network" in recipe.model_fields_set:
        raise BadInput(f"{recipe.init} has another network: {', '.join(differences)}.")
    learner = Learner(adopted, device)
    learner.start_from(policy)
    return learner


def _completed(given: Shape, earlier: Shape) -> Shape:
    """What `given` leaves unsaid is as in the network that it goes on from."""
    if "architecture" not in given.model_fields_set and isinstance(earlier, NetworkShape):
        return earlier.model_copy(update=given.model_dump(exclude_unset=True))
    unsaid = type(given).model_fields.keys() - given.model_fields_set - {"architecture", "maker"}
    return given.model_copy(update={name: size for name, size in earlier if name in unsaid})


def _restore_learner(folder: RunFolder, device: torch.device, network: Shape) -> Learner | None:
    """From the newest checkpoint that opens. None if the run was stopped before its first."""
    damaged: list[tuple[Path, BadInput]] = []
    for path in folder.checkpoints():
        try:
            learner = Learner.from_checkpoint(path.read_bytes(), path, device, network)
        except (NewerFormat, UnfitNetwork):
            raise
        except BadInput as fault:
            damaged.append((path, fault))
            continue
        for checkpoint, reason in damaged:
            folder.set_aside(checkpoint, reason)
        return learner
    if damaged:
        raise BadInput(f"No checkpoint in {folder.path} opens. {damaged[0][1]}")
    # A checkpoint is always written before a policy, so these have been removed.
    if folder.policy.exists() or folder.latest_policy.exists():
        raise BadInput(
            f"{folder.path} has no checkpoints left. To train its policy further, "
            f"start a new run with --init {folder.path}."
        )
    return None
