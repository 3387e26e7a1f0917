"""`train` and `train_seeds`: all that comes before the first update, and what may be refused."""

import errno
import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kafa.agents.nets.custom import pickle_for_workers
from kafa.configs.counts import torchrun_place
from kafa.configs.errors import BadInput, quote, within_memory
from kafa.configs.signals import stop_requests
from kafa.envs.engine.rng import check_seed
from kafa.envs.protocols import Agent
from kafa.train.distributed import choose_device, lead_group, torchrun_group
from kafa.train.fine_tuning import FINE_TUNING_KEYS
from kafa.train.fingerprint import (
    DEFAULT_LOSS,
    LENGTH_KEYS,
    Fingerprint,
    Part,
    name_of_loss,
    take_parts,
)
from kafa.train.folder import RunFolder
from kafa.train.learner import Learner
from kafa.train.logging import RunLog, record_provenance
from kafa.train.opponents import Sources, name_objects
from kafa.train.ppo import Loss, ppo_loss
from kafa.train.recipe import DEFAULT_RECIPE, Recipe, RecipeLike, built_in_name
from kafa.train.run import SMALLER_RUN, OnUpdate, follow, lead, tuned_process, updates_of
from kafa.train.starting import new_learner, repeated_recipe, require_same, resumed_learner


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
    best_update: int
    """The update that the saved policy is from. At 0 it is the one that the run started from."""
    is_finished: bool
    stop_signal: int | None
    """The signal, SIGINT, SIGTERM or SIGHUP, that stopped the run early."""

    @classmethod
    def of(
        cls, folder: RunFolder, learner: Learner, workers: int, stop_signal: int | None
    ) -> "TrainingResult":
        counts = learner.counts
        return cls(
            folder=folder.path,
            policy=folder.policy,
            recipe=learner.recipe,
            workers=workers,
            updates=counts.updates,
            hands=counts.hands,
            decisions=counts.decisions,
            seconds=counts.seconds,
            margin=counts.best_margin,
            best_update=counts.updates if learner.best is None else counts.best_update,
            is_finished=learner.progress == 1,
            stop_signal=stop_signal,
        )

    def to_json(self) -> dict[str, Any]:
        paths = {"folder": str(self.folder), "policy": str(self.policy)}
        return {"format_version": 1} | vars(self) | paths | {"recipe": self.recipe.model_dump()}

    def summary(self) -> str:
        unchanged = (
            "No snapshot has beaten the policy that the run started from, so that one is kept. "
            f"The newest is {RunFolder(self.folder).latest_policy}.\n"
        )
        return (
            f"Trained on {self.hands:,} hands in {self.seconds / 60:.1f} minutes "
            f"({self.decisions / max(self.seconds, 1e-9):,.0f} decisions a second).\n"
            f"{'' if self.best_update else unchanged}Policy: {self.policy}"
        )


def train(
    recipe: RecipeLike | None = None,
    *,
    out: str | Path | None = None,
    resume: bool = False,
    workers: int | None = None,
    device: str = "cpu",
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

    `opponents` and `yardstick` take agent objects as well as names.
    `loss(batch, logits, values)` takes the place of `ppo_loss`, in every worker.
    `on_update(row)` gets each row of metrics.jsonl as a dict, in this process.

    Under torchrun, ranks other than 0 return None.
    """
    job = _Job(recipe, overrides, workers, device, progress, loss, on_update)
    folder = _folder_for(out, job.asked, resume)
    rank, _ = torchrun_place() or (0, 1)
    if rank:
        with torchrun_group() as group:
            follow(group, job.device, job.asked.network, job.loss, *job.objects.items())
        return None
    return job.run(folder, resume)


def train_seeds(
    seeds: Iterable[int],
    recipe: RecipeLike | None = None,
    *,
    out: str | Path | None = None,
    resume: bool = False,
    workers: int | None = None,
    device: str = "cpu",
    progress: bool = True,
    loss: Loss | None = None,
    on_update: OnUpdate | None = None,
    **overrides: Any,
) -> list[TrainingResult]:
    """`train` once for each seed, one after another, into `out`/seed-0 and so on.

    `resume` finishes the seeds that have begun, then trains the others with the same recipe.
    A signal stops them all, so there may be fewer results than seeds.
    """
    seeds = [check_seed(seed) for seed in seeds]
    if not seeds or len(set(seeds)) < len(seeds):
        raise BadInput(f"Give one or more different seeds, not {quote(seeds)}.")
    if "seed" in overrides:
        raise BadInput("Give --seed or --seeds, not both.")
    if torchrun_place():
        raise BadInput("Under torchrun, start each seed by itself, with --seed.")
    job = _Job(recipe, overrides, workers, device, progress, loss, on_update)
    folder = _folder_for(out, job.asked, resume)
    begun = [seed for seed in seeds if resume and folder.of_seed(seed).config.is_file()]
    fresh = [seed for seed in seeds if seed not in begun]
    for free in (folder, *map(folder.of_seed, fresh)):
        free.require_free()
    others = folder.inner_runs() if resume else []
    if resume and not others:
        _require_run(folder)

    results: list[TrainingResult] = []
    for seed in begun + fresh:
        logging.getLogger("kafa").info(f"Seed {seed}, {len(results) + 1} of {len(seeds)}:")
        earlier = [*map(folder.of_seed, begun), *folder.seed_runs(), *others]
        sibling = earlier[0] if earlier and seed in fresh else None
        job.overrides["seed"] = seed
        results.append(job.run(folder.of_seed(seed), resume, sibling))
        if results[-1].stop_signal:
            break
    return sorted(results, key=lambda result: seeds.index(result.recipe.seed))


class _Job:
    """What one call of `train` or `train_seeds` asks for."""

    def __init__(
        self,
        recipe: RecipeLike | None,
        overrides: Mapping[str, Any],
        workers: int | None,
        device: str,
        progress: bool,
        loss: Loss | None,
        on_update: OnUpdate | None,
    ) -> None:
        self.recipe, (self.overrides, self.objects) = recipe, name_objects(overrides)
        for name, hook in {"loss": loss, "on_update": on_update}.items():
            if not (hook is None or callable(hook)):
                raise BadInput(f"{name} must be a function, not {quote(hook)}.")
        self.workers, self.device, self.progress = workers, choose_device(device), progress
        self.loss, self.on_update = None if loss is ppo_loss else loss, on_update
        self._tried: list[Part] = []
        """The user's objects, as they were before the first seed's training changed their state."""

    @property
    def asked(self) -> Recipe:
        return Recipe.load(self.recipe or DEFAULT_RECIPE, **self.overrides)

    def run(
        self, folder: RunFolder, resume: bool, sibling: RunFolder | None = None
    ) -> TrainingResult:
        """A new seed must be made of what its `sibling` is, whose recipe `resume` gives it."""
        is_new = not resume or sibling is not None
        with within_memory(SMALLER_RUN), ExitStack() as cleanup:
            # First comes all that can be refused, which writes nothing.
            if is_new:
                _require_no_run(folder)
            else:
                _require_run(folder)
                cleanup.enter_context(folder.locked())
            asked, sources = self._recipe_and_sources((sibling or folder) if resume else None)
            learner, damaged = (
                (new_learner(asked, self.device, sources), {})
                if is_new
                else resumed_learner(folder, asked, self.device, sources)
            )
            learner.loss_name = name_of_loss(self.loss) if self.loss else None
            agents = cleanup.enter_context(sources.agents(learner.recipe))
            if is_new:
                chosen = {*FINE_TUNING_KEYS} & learner.recipe.model_fields_set
                parts = self._take_parts(learner, sources, agents)
                fingerprint = Fingerprint(learner.recipe, parts, chosen - asked.model_fields_set)
            else:
                fingerprint = self._same_fingerprint(folder, learner, sources, agents)
            if sibling:
                # Each seed of a fine-tuning may be given a policy of its own to start from.
                free = ["seed", *LENGTH_KEYS] + ([] if resume else ["init"])
                require_same(sibling, Fingerprint.read(sibling).differences(fingerprint, free))
            group = cleanup.enter_context(
                lead_group(self.workers, self.device, follow, lambda: self._pickled(learner))
            )
            if is_new:
                cleanup.enter_context(folder.locked())
                folder.require_free()  # Another run may have begun in the meantime.

            with _naming_the_cause(folder), stop_requests() as stop:
                folder.set_aside(damaged)
                folder.drop_snapshots_after(learner.counts.updates)
                fingerprint.write(folder)
                folder.write_recipe(learner.recipe)
                more = {} if resume else {"recipe": built_in_name(self.recipe or DEFAULT_RECIPE)}
                if learner.progress < 1:
                    record_provenance(folder, learner, group.size, loss=learner.loss_name, **more)
                group.broadcast_bytes(json.dumps(sources.folders).encode())
                with RunLog(folder, learner, show_progress=self.progress) as log, tuned_process():
                    updates = updates_of(learner, agents, group, self.loss, stop)
                    lead(folder, log, learner, group, updates, self.on_update)
        return TrainingResult.of(folder, learner, group.size, stop.signal_number)

    def _recipe_and_sources(self, earlier: RunFolder | None) -> tuple[Recipe, Sources]:
        """What the job leaves unsaid is as in the `earlier` run."""
        if earlier is None:
            return self.asked, Sources(self.objects)
        new, asked = self.asked, repeated_recipe(earlier, self.recipe, self.overrides)
        given = {*new.opponents, new.yardstick, new.init, new.network.factory}
        sources = Sources(self.objects, Fingerprint.read(earlier).folders(earlier, given))
        sources.import_network(asked.network)
        return asked, sources

    def _take_parts(
        self,
        learner: Learner,
        sources: Sources,
        agents: Mapping[str, Agent],
        known: Sequence[Part] = (),
    ) -> list[Part]:
        known = [*known, *self._tried]
        parts = take_parts(learner.recipe, self.loss, sources, agents, self.device, known)
        self._tried = [part for part in parts if part.role == "loss" or part.name in self.objects]
        return parts

    def _same_fingerprint(
        self, folder: RunFolder, learner: Learner, sources: Sources, agents: Mapping[str, Agent]
    ) -> Fingerprint:
        """That of the run as it is given now. Its `init` has done its work, and may be gone."""
        before = Fingerprint.read(folder)
        parts = self._take_parts(learner, sources, agents, before.of_role("init"))
        now = Fingerprint(learner.recipe, parts, before.chosen)
        loss = before.of_role("loss")[0].name
        if self.loss is None and loss != DEFAULT_LOSS and before.difference_in("loss", now):
            raise BadInput(
                f"This run was trained with loss={loss}. Give that again, in Python: "
                "train(loss=..., resume=True)."
            )
        # With a new feature, or with buffers that the checkpoint replaces, effects say nothing.
        is_alike = before.of_role("network")[0].checksum == now.of_role("network")[0].checksum
        ignoring = LENGTH_KEYS if is_alike else (*LENGTH_KEYS, "network")
        require_same(folder, before.differences(now, ignoring))
        return now

    def _pickled(self, learner: Learner) -> list[bytes]:
        """The user's code, as `follow` takes it."""
        network = learner.recipe.network
        contents: list[tuple[str, object, object]] = [
            ("network", network, network.maker),
            ("loss", self.loss, self.loss),
            *((f"agent {name}", (name, agent), agent) for name, agent in self.objects.items()),
        ]
        pickles = []
        for name, content, code in contents:
            try:
                pickles.append(pickle_for_workers(content, code))
            except Exception as error:
                message = f"The {name} cannot be copied to other processes: {error}."
                raise BadInput(message) from error
        return pickles


def _folder_for(out: str | Path | None, recipe: Recipe, resume: bool) -> RunFolder:
    if resume and out is None:
        raise BadInput("To resume, name the run's folder with --out.")
    return RunFolder.next_free(recipe.rules.name) if out is None else RunFolder(out)


def _require_run(folder: RunFolder) -> None:
    if not folder.config.is_file():
        advice = " For the runs inside it, add --seeds." if folder.inner_runs() else ""
        raise BadInput(f"{folder.path} holds no run to resume: it has no config.toml.{advice}")


def _require_no_run(folder: RunFolder) -> None:
    folder.require_free()
    if folder.seed_runs():
        raise BadInput(f"{folder.path} holds runs of --seeds: give --seeds, or a new --out.")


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
