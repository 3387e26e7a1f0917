"""`train`: the one call behind `kafa train`."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kafa.agents.nets.shape import ModuleShape, choose_shape
from kafa.configs.counts import torchrun_place
from kafa.configs.errors import BadInput, choose, within_memory
from kafa.train.folder import RunFolder
from kafa.train.recipe import DEFAULT_RECIPE, Recipe, RecipeLike

if TYPE_CHECKING:
    from torch import nn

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
    """The signal, SIGINT, SIGTERM or SIGHUP, that stopped the run early."""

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
    `network` may be your own: a torch module, which is copied and left as it is, its class or
    factory, or "file.py:Net". `resume` goes on with the run in `out`, whose length alone may be
    changed. Ctrl-C, SIGTERM and SIGHUP save a checkpoint and return.
    Under torchrun, ranks other than 0 return None.
    """
    device = choose("device", device, DEVICES)
    if resume and out is None:
        raise BadInput("To resume, name the run's folder with --out.")
    asked = Recipe.load(recipe or DEFAULT_RECIPE, **overrides)
    folder = RunFolder.next_free(asked.rules.name) if out is None else RunFolder(out)

    # Importing torch takes seconds, so it waits until the recipe has been checked.
    from kafa.train import distributed
    from kafa.train.run import carry_out, follow, new_run, resumed_run

    where = distributed.choose_device(device)
    workers = distributed.choose_workers(workers, where)
    rank, _ = torchrun_place() or (0, 1)
    with within_memory(distributed.SMALLER_RUN):
        if rank:
            with distributed.form_team(workers, where, asked.network) as ranks:
                follow(ranks, where, asked.network)
            return None
        opening = (
            resumed_run(folder, recipe, overrides, where, workers)
            if resume
            else new_run(folder, asked, where, workers)
        )
        with opening as run:
            stop_signal = carry_out(run, workers, show_progress=progress)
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


def load_network(run: str | Path, network: Any) -> "nn.Module":
    """Your own `network`, given as to `train`, with the weights of a run or a policy file.

    It is a new module, on the CPU and in eval mode.
    """
    from kafa.agents.nets.custom import ModuleNetwork, make_module
    from kafa.agents.nets.policy_file import load_policy
    from kafa.train.weights import load_into

    policy, shape = load_policy(run), choose_shape(network)
    if not (isinstance(shape, ModuleShape) and isinstance(policy.network.shape, ModuleShape)):
        raise BadInput(f"load_network takes a run of your own network, and that network: {run}.")
    loaded = ModuleNetwork(make_module(shape), shape)
    load_into(loaded, policy.network.state_dict(), str(policy.path))
    return loaded.module.eval()
