"""`train`: the one call behind `kafa train`."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kafa.configs.counts import torchrun_place
from kafa.configs.errors import BadInput, choose
from kafa.train.recipe import DEFAULT_RECIPE, Recipe, RecipeLike
from kafa.train.run.folder import RunFolder

DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class TrainingResult:
    folder: Path
    policy: Path
    recipe: Recipe
    updates: int
    hands: int
    decisions: int
    seconds: float
    margin: float | None
    """Of the saved policy over the yardstick, on the validation deals that chose it."""
    is_finished: bool
    stop_signal: int | None
    """The signal, SIGINT or SIGTERM, that stopped the run early."""

    def to_json(self) -> dict[str, Any]:
        paths = {"folder": str(self.folder), "policy": str(self.policy)}
        return {"format_version": 1} | vars(self) | paths | {"recipe": self.recipe.model_dump()}

    def summary(self) -> str:
        lines = [
            f"Trained on {self.hands:,} hands in {self.seconds / 60:.1f} minutes "
            f"({self.decisions / max(self.seconds, 1e-9):,.0f} decisions a second).",
            f"Policy: {self.policy}",
        ]
        if not self.is_finished:
            folder = shlex.quote(str(self.folder))
            lines.append(f"Stopped early. To go on: kafa train --resume --out {folder}")
        return "\n".join(lines)


def train(
    recipe: RecipeLike | None = None,
    *,
    out: str | Path | None = None,
    resume: bool = False,
    workers: int | None = None,
    device: str = "auto",
    progress: bool = True,
    **overrides: Any,
) -> TrainingResult | None:
    """Train a policy into the folder `out`, by default the next free one under runs/.

    `recipe` is a built-in name, a TOML path or a `Recipe`; keywords override its fields.
    `resume` goes on with the run in `out`, whose length alone may be changed. Ctrl-C and
    SIGTERM save a checkpoint and return. Under torchrun, ranks other than 0 return None.
    """
    device = choose("device", device, DEVICES)
    if resume and out is None:
        raise BadInput("To resume, name the run's folder with --out.")
    asked = Recipe.load(recipe or DEFAULT_RECIPE, **overrides)
    folder = RunFolder.next_free(asked.rules.name) if out is None else RunFolder(out)

    # Importing torch takes seconds, so it waits until the recipe has been checked.
    from kafa.train import distributed
    from kafa.train.run import leader, loop

    where = distributed.choose_device(device)
    workers = distributed.choose_workers(workers, where)
    rank, _ = torchrun_place() or (0, 1)
    if rank:
        with distributed.form_team(workers, where) as ranks:
            loop.follow(ranks, where)
        return None

    opening = (
        leader.resumed_run(folder, recipe, overrides, where)
        if resume
        else leader.new_run(folder, asked, where)
    )
    with opening as run:
        stop_signal = leader.carry_out(run, workers, show_progress=progress)
    learner, counts = run.learner, run.learner.counts
    return TrainingResult(
        folder=folder.path,
        policy=folder.policy,
        recipe=learner.recipe,
        updates=counts.updates,
        hands=counts.hands,
        decisions=counts.decisions,
        seconds=counts.seconds,
        margin=counts.best_margin,
        is_finished=learner.progress == 1,
        stop_signal=stop_signal,
    )
