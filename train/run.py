"""A training run: open it, new or resumed, then update, evaluate and save until it is done."""

import ctypes
import errno
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean
from time import monotonic
from typing import Any, NamedTuple, TypeAlias

import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from kafa.agents.nets.policy_file import NewerFormat, load_policy, save_policy
from kafa.agents.nets.shape import ModuleShape, NetworkShape, Shape
from kafa.agents.pretrained import find_policy
from kafa.configs.errors import BadInput
from kafa.configs.signals import StopRequest, stop_requests
from kafa.envs.engine.rng import derive
from kafa.envs.protocols import Agent
from kafa.eval.statistics import Estimate
from kafa.train.critic import seeded_torch
from kafa.train.distributed import ProcessGroup, TrainingStopped, check_team, form_team
from kafa.train.folder import RunFolder
from kafa.train.learner import Learner, UnfitNetwork
from kafa.train.logging import MetricsLog
from kafa.train.ppo import ppo_update
from kafa.train.recipe import LENGTH_FIELDS, Recipe, RecipeLike, earlier_editions
from kafa.train.rewards import hand_rewards, sweep_rate
from kafa.train.rollout import draw_seating, named_agents, new_episodes, play_episodes
from kafa.train.validation import gauge, rate
from kafa.train.weights import can_grow

# What the leader does between updates: show progress, log and save.

CHECKPOINT_EVERY_SECONDS = 30.0
_LOG_EVERY_SECONDS = 5.0


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # Rich would exit, with the run unsaved.


class Supervisor:
    def __init__(self, learner: Learner, folder: RunFolder, *, show_progress: bool) -> None:
        self._learner, self._folder = learner, folder
        self._log = MetricsLog(folder, learner.counts.updates, learner.recipe.yardstick_name)
        self._unlogged: list[dict[str, float]] = []
        self._saved_at = self._logged_at = learner.counts.seconds
        self._logged_decisions = learner.counts.decisions
        self._strength = self._speed = ""

        self._console = _Console(stderr=True, quiet=not show_progress, soft_wrap=True)
        self._bar = Progress(
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=1)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._bar.start()
        try:
            yield
        finally:
            with suppress(OSError):
                self._bar.stop()

    def after_update(self, metrics: dict[str, float], ratings: dict[str, Estimate]) -> None:
        seconds = self._learner.counts.seconds
        self._unlogged.append(metrics)
        if ratings or seconds >= self._logged_at + _LOG_EVERY_SECONDS:
            self._write_metrics(ratings)
        with suppress(OSError):  # A terminal that has hung up must not keep the run from saving.
            self._show(ratings.get("yardstick"))
        if seconds >= self._saved_at + CHECKPOINT_EVERY_SECONDS:
            self.save(with_curve=len(ratings) > 1)
        elif len(ratings) > 1:
            self._log.draw()

    def save(self, *, with_curve: bool = True) -> None:
        """The checkpoint goes first: everything else can be made again from it."""
        learner = self._learner
        self._folder.write_checkpoint(learner.counts.updates, learner.to_checkpoint())
        save_policy(learner.policy(best=True), self._folder.policy)
        save_policy(learner.policy(best=False), self._folder.latest_policy)
        self._saved_at = learner.counts.seconds
        if with_curve:
            self._log.draw()

    def _write_metrics(self, ratings: dict[str, Estimate]) -> None:
        counts = self._learner.counts
        speed = (counts.decisions - self._logged_decisions) / (counts.seconds - self._logged_at)
        row = {
            "update": counts.updates,
            "seconds": counts.seconds,
            "hands": counts.hands,
            "decisions": counts.decisions,
            "decisions_per_second": speed,
        }
        row |= {name: fmean(each[name] for each in self._unlogged) for name in self._unlogged[0]}
        for name, estimate in ratings.items():
            row[f"margin_over_{name}"] = estimate.value
            row[f"margin_over_{name}_error"] = estimate.half_width
        self._log.add(row)
        self._unlogged, self._speed = [], f"{speed:,.0f} decisions/s"
        self._logged_at, self._logged_decisions = counts.seconds, counts.decisions

    def _show(self, margin: Estimate | None) -> None:
        learner = self._learner
        if margin:
            yardstick = learner.recipe.yardstick_name
            self._strength = f"{margin.value:+.2f} ± {margin.half_width:.2f} over {yardstick}"
        minutes, seconds = divmod(round(learner.counts.seconds), 60)
        status = f"{minutes}:{seconds:02d}  {self._strength}  {self._speed}"
        self._bar.update(self._task, completed=learner.progress, description=status)
        if margin and not self._console.is_terminal:
            self._console.out(f"{learner.progress:4.0%} {status}", highlight=False)


# The training loop that every rank runs: play, improve, and now and then rate and save.

GAUGE_EVERY_SECONDS = 15.0

_SEATING, _PLAY, _SHUFFLE, _TORCH = 0, 1, 3, 4  # Addresses under a rank's key for an update.


AfterUpdate: TypeAlias = Callable[[dict[str, float], dict[str, Estimate]], None]
"""What the leader does with an update's metrics and any ratings."""


def follow(team: ProcessGroup, device: torch.device, network: Shape | None) -> None:
    """Train in step with the leader. `network` is the user's, if this process was given one."""
    with stop_requests() as stop:
        checkpoint = team.bytes_from_leader(b"")
        learner = Learner.from_checkpoint(checkpoint, Path("The leader's state"), device, network)
        with named_agents(learner.recipe) as agents:
            run_updates(learner, agents, team, stop, lambda _metrics, _ratings: None)


def run_updates(
    learner: Learner,
    agents: dict[str, Agent],
    team: ProcessGroup,
    stop: StopRequest,
    after_update: AfterUpdate,
) -> None:
    """Train until the run ends or is stopped."""
    counts, recipe = learner.counts, learner.recipe
    yardstick = agents[recipe.yardstick_name]
    with tuned_process():
        _warm_up(learner, agents, team)
        started, gauged_at, must_stop = monotonic() - counts.seconds, -GAUGE_EVERY_SECONDS, 0.0
        while learner.progress < 1 and not must_stop:
            metrics = update(learner, agents, team)
            # The leader's clock counts for all, so that every rank takes the same path.
            elapsed = monotonic() - started if team.is_leader else 0
            counts.seconds, must_stop = team.all_reduce_numbers(elapsed, stop.signal_number or 0)

            ratings = {}
            milestones = int(learner.progress * recipe.snapshots)
            if milestones > counts.milestones or learner.progress == 1:
                ratings = rate(learner, yardstick, team)
            elif counts.seconds >= gauged_at + GAUGE_EVERY_SECONDS:
                ratings = {"yardstick": gauge(learner, yardstick, team)}
            counts.milestones = milestones
            gauged_at = counts.seconds if ratings else gauged_at
            after_update(metrics, ratings)


def update(learner: Learner, agents: dict[str, Agent], team: ProcessGroup) -> dict[str, float]:
    """Play this rank's share of the tables, and learn from them together with the others."""
    recipe = learner.recipe
    key = derive(derive(learner.key, learner.counts.updates), team.rank)
    tables = new_episodes(recipe, team.share_of(recipe.tables), derive(key, _PLAY))
    opponents, seating = draw_seating(learner, agents, len(tables), derive(key, _SEATING))
    model, play_key = learner.model, derive(key, _PLAY)
    with seeded_torch(derive(key, _TORCH), model.device):
        decisions, hands = play_episodes(model, opponents, seating, tables, play_key)
        rewards = hand_rewards(hands, recipe.reward, recipe.episode)
        metrics = ppo_update(learner, decisions, rewards, team, derive(key, _SHUFFLE))
    learner.counts.hands += int(team.all_reduce_numbers(len(hands))[0])
    learner.finish_update()
    return metrics | {"sweep_rate": sweep_rate(hands)}


def _warm_up(learner: Learner, agents: dict[str, Agent], team: ProcessGroup) -> None:
    """Compile the kernels on a throwaway learner, so that it costs no training time."""
    recipe = learner.recipe.model_copy(update={"tables": 4, "validation_deals": 2})
    throwaway = Learner(recipe, learner.model.device)
    update(throwaway, agents, ProcessGroup())
    gauge(throwaway, agents[recipe.yardstick_name], team)


@contextmanager
def tuned_process() -> Iterator[None]:
    """One thread a process: for networks this small, processes scale and threads do not."""
    if sys.platform == "linux":
        with suppress(AttributeError):
            # Keep freed memory: glibc would return it and fault it in again at every step.
            trim_threshold, mmap_threshold = -1, -3
            ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
            ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Probabilities near zero would take a slow path.
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


# The leader's part of a run: open it, new or resumed, and see it through.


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
