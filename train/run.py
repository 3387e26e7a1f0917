"""`train`, and the loop that every worker runs: update, evaluate, and let the leader save."""

import ctypes
import errno
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, TypeAlias

import torch

from kafa.agents.external.python_factory import users_code
from kafa.agents.logits import observations_of, trial_info_states
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.custom import pickle_for_workers
from kafa.configs.counts import torchrun_place
from kafa.configs.errors import BadInput, quote, within_memory
from kafa.configs.signals import StopRequest, stop_requests
from kafa.envs.engine.rng import check_seed
from kafa.envs.protocols import Agent
from kafa.train.distributed import ProcessGroup, choose_device, lead_group, torchrun_group
from kafa.train.folder import Row, RunFolder
from kafa.train.learner import Learner
from kafa.train.logging import RunLog, record_provenance
from kafa.train.ppo import Loss, ppo_loss, ppo_update
from kafa.train.recipe import DEFAULT_RECIPE, Recipe, RecipeLike, built_in_name
from kafa.train.rollout import named_agents
from kafa.train.starting import new_learner, repeated_recipe, require_same_settings, resumed_learner
from kafa.train.validation import Margins, evaluate_if_due, evaluate_quickly

CHECKPOINT_EVERY_SECONDS = 30.0

_SMALLER_RUN = "Lower `tables`, `minibatch` or --workers, or train a smaller network."

OnUpdate: TypeAlias = Callable[[Row], object]


@dataclass(frozen=True)
class TrainingResult:
    folder: Path
    policy: Path
    recipe: Recipe
    workers: int
    updates: int
    hands: int
    decisions: int
    seconds: float
    """Spent in updates."""
    margin: float | None
    """Of the saved policy over the yardstick, on the validation deals that chose it."""
    is_finished: bool
    stop_signal: int | None
    """The signal, SIGINT, SIGTERM or SIGHUP, that stopped the run early."""

    def to_json(self) -> dict[str, Any]:
        paths = {"folder": str(self.folder), "policy": str(self.policy)}
        return {"format_version": 1} | vars(self) | paths | {"recipe": self.recipe.model_dump()}

    def summary(self) -> str:
        return (
            f"Trained on {self.hands:,} hands in {self.seconds / 60:.1f} minutes "
            f"({self.decisions / max(self.seconds, 1e-9):,.0f} decisions a second).\n"
            f"Policy: {self.policy}"
        )


def train(
    recipe: RecipeLike | None = None,
    *,
    out: str | Path | None = None,
    resume: bool = False,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = True,
    loss: Loss | None = None,
    on_update: OnUpdate | None = None,
    **overrides: Any,
) -> TrainingResult | None:
    """Train a policy into the folder `out`, by default the next free one under runs/.

    `recipe` is a built-in name, a TOML path or a `Recipe`; keywords override its fields.
    `network` may be your own: a torch module, which is copied and left as it is, its class or
    factory, or "file.py:Net". `resume` goes on with the run in `out`, whose length alone may be
    changed. Ctrl-C, SIGTERM and SIGHUP save a checkpoint and return.

    `loss(batch, logits, values)` takes the place of `ppo_loss`, in every worker.
    `on_update(row)` gets each row of metrics.jsonl as a dict, in this process.

    Under torchrun, ranks other than 0 return None.
    """
    asked = Recipe.load(recipe or DEFAULT_RECIPE, **overrides)
    folder = _folder_for(out, asked, resume)
    for name, hook in {"loss": loss, "on_update": on_update}.items():
        if not (hook is None or callable(hook)):
            raise BadInput(f"{name} must be a function, not {quote(hook)}.")
    where = choose_device(device)
    rank, _ = torchrun_place() or (0, 1)
    if rank:
        with torchrun_group() as group:
            _follow(group, where, asked.network, loss)
        return None

    with within_memory(_SMALLER_RUN), ExitStack() as cleanup:
        # First comes all that can be refused, which writes nothing.
        if resume:
            _require_run(folder)
            cleanup.enter_context(folder.locked())
            learner, damaged = resumed_learner(folder, recipe, overrides, where)
        else:
            folder.require_free()
            if any(run.path.name.startswith("seed-") for run in folder.inner_runs()):
                raise BadInput(
                    f"{folder.path} holds runs of --seeds: give --seeds, or a new --out."
                )
            learner, damaged = new_learner(asked, where), {}
        _require_same_loss(learner, loss)
        agents = cleanup.enter_context(named_agents(learner.recipe))
        group = cleanup.enter_context(
            lead_group(workers, where, _follow, lambda: _pickled(learner.recipe.network, loss))
        )
        if not resume:
            cleanup.enter_context(folder.locked())
            folder.require_free()  # Another run may have begun in the meantime.

        with _naming_the_cause(folder), stop_requests() as stop:
            folder.set_aside(damaged)
            folder.write_recipe(learner.recipe)
            if not resume:
                built_in = built_in_name(recipe or DEFAULT_RECIPE)
                record_provenance(folder, learner, group.size, loss=_name_of(loss), recipe=built_in)
            elif learner.progress < 1:
                record_provenance(folder, learner, group.size, loss=_name_of(loss))
            with RunLog(folder, learner, show_progress=progress) as log, tuned_process():
                updates = _updates(learner, agents, group, loss, stop)
                _lead(folder, log, learner, group, updates, on_update)

    counts = learner.counts
    return TrainingResult(
        folder=folder.path,
        policy=folder.policy,
        recipe=learner.recipe,
        workers=group.size,
        updates=counts.updates,
        hands=counts.hands,
        decisions=counts.decisions,
        seconds=counts.seconds,
        margin=counts.best_margin,
        is_finished=learner.progress == 1,
        stop_signal=stop.signal_number,
    )


def train_seeds(
    seeds: Iterable[int],
    recipe: RecipeLike | None = None,
    *,
    out: str | Path | None = None,
    resume: bool = False,
    **options: Any,
) -> list[TrainingResult]:
    """`train` once for each seed, one after another, into `out`/seed-0 and so on.

    `resume` finishes the seeds that have begun, then trains the others with the same recipe.
    A signal stops them all, so there may be fewer results than seeds.
    """
    seeds = [check_seed(seed) for seed in seeds]
    if not seeds or len(set(seeds)) < len(seeds):
        raise BadInput(f"Give one or more different seeds, not {quote(seeds)}.")
    if "seed" in options:
        raise BadInput("Give --seed or --seeds, not both.")
    if torchrun_place():
        raise BadInput("Under torchrun, start each seed by itself, with --seed.")
    overrides = {name: x for name, x in options.items() if name in Recipe.model_fields}
    folder = _folder_for(out, Recipe.load(recipe or DEFAULT_RECIPE, **overrides), resume)
    begun = [seed for seed in seeds if resume and folder.of_seed(seed).config.is_file()]
    fresh = [seed for seed in seeds if seed not in begun]
    for free in (folder, *map(folder.of_seed, fresh)):
        free.require_free()

    fresh_recipe, fresh_options = recipe, options
    if resume:
        sibling = folder.of_seed(begun[0]) if begun else next(iter(folder.inner_runs()), folder)
        _require_run(sibling)
        stored = sibling.read_recipe()
        fresh_recipe = repeated_recipe(sibling, recipe, overrides | {"seed": stored.seed})
        require_same_settings(sibling, stored, fresh_recipe)
        fresh_options = {name: x for name, x in options.items() if name not in overrides}

    results: list[TrainingResult] = []
    for seed in begun + fresh:
        logging.getLogger("kafa").info(f"Seed {seed}, {len(results) + 1} of {len(seeds)}:")
        source, given = (recipe, options) if seed in begun else (fresh_recipe, fresh_options)
        path = folder.of_seed(seed).path
        result = train(source, out=path, resume=seed in begun, seed=seed, **given)
        assert result is not None
        results.append(result)
        if result.stop_signal:
            break
    return sorted(results, key=lambda result: seeds.index(result.recipe.seed))


# Before the first update


def _folder_for(out: str | Path | None, recipe: Recipe, resume: bool) -> RunFolder:
    if resume and out is None:
        raise BadInput("To resume, name the run's folder with --out.")
    return RunFolder.next_free(recipe.rules.name) if out is None else RunFolder(out)


def _require_run(folder: RunFolder) -> None:
    if not folder.config.is_file():
        advice = " For the runs inside it, add --seeds." if folder.inner_runs() else ""
        raise BadInput(f"{folder.path} holds no run to resume: it has no config.toml.{advice}")


def _name_of(loss: Loss | None) -> str | None:
    return None if loss in (None, ppo_loss) else getattr(loss, "__name__", type(loss).__name__)


def _require_same_loss(learner: Learner, loss: Loss | None) -> None:
    """A run cannot keep a function, so it must not go on with the default one unnoticed."""
    before, now = learner.loss_name, _name_of(loss)
    if before and loss is None:
        raise BadInput(
            f"This run was trained with loss={before}. Give that again, in Python: "
            "train(loss=..., resume=True). To change to the default, give loss=ppo_loss."
        )
    if learner.counts.updates and now != before:
        logging.getLogger("kafa").warning(
            f"The run's loss is now {now or 'ppo_loss'}, not {before or 'ppo_loss'}."
        )


def _pickled(network: NetworkConfig, loss: Loss | None) -> list[bytes]:
    """The user's code that followers need."""
    pickles = []
    for name, content, code in (("network", network, network.maker), ("loss", loss, loss)):
        try:
            pickles.append(pickle_for_workers(content, code))
        except Exception as error:
            raise BadInput(f"The {name} cannot be copied to other processes: {error}.") from error
    return pickles


# The loop


def _updates(
    learner: Learner,
    agents: Mapping[str, Agent],
    group: ProcessGroup,
    loss: Loss | None,
    stop: StopRequest,
) -> Iterator[tuple[dict[str, float], Margins]]:
    """Every worker's loop. It yields each update's metrics, and any margins, until the run ends.

    The run's clock counts updates alone, so evaluating, logging and saving cost no training.
    """
    counts, yardstick = learner.counts, agents[learner.recipe.yardstick_name]
    if learner.progress < 1:
        _compile_kernels(learner, agents, group, loss)
    must_stop = 0.0
    while learner.progress < 1 and not must_stop:
        seconds_before, started = counts.seconds, perf_counter()
        metrics = ppo_update(learner, agents, group, None if loss is ppo_loss else loss)
        # The leader's clock counts for all, so that every worker takes the same path.
        elapsed = perf_counter() - started if group.is_leader else 0
        elapsed, must_stop = group.sum_of(elapsed, stop.signal_number or 0)
        counts.seconds += elapsed
        learner.loss_name = _name_of(loss)
        yield metrics, evaluate_if_due(learner, yardstick, group, seconds_before)


def _compile_kernels(
    learner: Learner, agents: Mapping[str, Agent], group: ProcessGroup, loss: Loss | None
) -> None:
    """A tiny update of a throwaway learner, before the clock starts. No hook sees it."""
    recipe = learner.recipe.model_copy(update={"tables": 4, "validation_deals": 2})
    throwaway = Learner(recipe, learner.model.device)
    ppo_update(throwaway, agents, ProcessGroup())
    evaluate_quickly(throwaway, agents[recipe.yardstick_name], group)
    if loss is not None:
        observations_of(trial_info_states(1))


def _follow(
    group: ProcessGroup, device: torch.device, network: NetworkConfig, loss: Loss | None
) -> None:
    """A follower's part: start from the leader's checkpoint, and train in step with it."""
    with within_memory(_SMALLER_RUN), stop_requests() as stop, tuned_process():
        checkpoint = group.broadcast_bytes()
        learner = Learner.from_checkpoint(checkpoint, Path("The leader's state"), device, network)
        with named_agents(learner.recipe) as agents:
            for _ in _updates(learner, agents, group, loss, stop):
                pass


def _lead(
    folder: RunFolder,
    log: RunLog,
    learner: Learner,
    group: ProcessGroup,
    updates: Iterable[tuple[dict[str, float], Margins]],
    on_update: OnUpdate | None,
) -> None:
    """The leader's part: after each update it logs, saves if that is due, and calls the hook."""

    def save() -> bytes:
        # The checkpoint goes first: everything else can be made again from it.
        folder.write_checkpoint(learner.counts.updates, checkpoint := learner.to_checkpoint())
        learner.policy(best=True).save(folder.policy)
        learner.policy(best=False).save(folder.latest_policy)
        log.draw_curve()
        return checkpoint

    group.broadcast_bytes(save())
    saved_at, snapshots = perf_counter(), len(learner.snapshots)
    for metrics, margins in updates:
        row = log.add(metrics, margins)
        if len(learner.snapshots) > snapshots:
            learner.policy(best=False).save(folder.snapshot(learner.counts.updates))
            snapshots = len(learner.snapshots)
        if perf_counter() >= saved_at + CHECKPOINT_EVERY_SECONDS:
            save()
            saved_at = perf_counter()
        if on_update is not None:
            try:
                with users_code("on_update"):
                    on_update(row)
            except BadInput:
                save()  # The learner is sound, so nothing need be lost.
                raise
    save()


@contextmanager
def _naming_the_cause(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except (BadInput, OSError) as error:
        cause = str(error).rstrip(".")
        if isinstance(error, OSError):
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            cause = "The disk is full" if is_full else error.strerror or cause
            cause = f"Cannot write {error.filename}. {cause}" if error.filename else cause
        kept = f" The last good checkpoint in {folder.path} is intact." * bool(folder.checkpoints())
        raise BadInput(f"{cause}.{kept}") from error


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
