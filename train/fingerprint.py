"""What a run is made of: its settings, network, loss, opponents, yardstick and starting policy.

Resuming, adding seeds and plotting all ask "is it the same?" here.
"""

import os
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import torch
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, field_validator

from kafa.agents.nets.policy_file import load_policy
from kafa.agents.pretrained import find_policy
from kafa.configs.errors import BadInput
from kafa.configs.files import read_text, real_path, write_atomically
from kafa.envs.protocols import Agent, AgentFailure
from kafa.envs.rules import Rules
from kafa.train.effects import (
    Effect,
    agent_effects,
    effects_differ,
    loss_effects,
    network_effects,
    trial_positions,
)
from kafa.train.fine_tuning import FINE_TUNING_KEYS
from kafa.train.folder import RunFolder, read_rows
from kafa.train.opponents import Sources, folder_with_files
from kafa.train.ppo import Loss, ppo_loss
from kafa.train.recipe import PAST, Recipe

FINGERPRINT_VERSION = 1
DEFAULT_LOSS = "ppo_loss"
LENGTH_KEYS = ("minutes", "updates")
NAMING_KEYS = ("opponents", "yardstick", "init")
"""The settings that only name a part, which is compared in their place."""

_MOST_CHARACTERS = 64 << 20
# A loss rounds little, and one of its terms may have a small weight.
_LOSS_TOLERANCE, _TOLERANCE = 2e-5, 5e-4

Role: TypeAlias = Literal["network", "loss", "opponent", "yardstick", "init"]

_CHANGES = {
    "network": "computes something else",
    "loss": "gives other gradients",
    "opponent": "plays differently",
    "yardstick": "plays differently",
    "init": "holds another policy",
}


class Part(BaseModel):
    model_config = ConfigDict(frozen=True)

    role: Role
    name: str
    share: float = 1.0
    """Of the tables, for an opponent."""
    folder: str = ""
    """The working folder in which the name was given."""
    checksum: str = ""
    """Of the file of `init`, or of the network's buffers and shapes."""
    effects: list[list[Annotated[list[FiniteFloat], Field(min_length=1)]]] = []

    @field_validator("effects")
    @classmethod
    def _check_tries(cls, effects: list[Effect]) -> list[Effect]:
        if any(len(tried) != len(effect[0]) for effect in effects for tried in effect):
            raise ValueError("its tries differ in length.")
        return effects

    def matches(self, other: "Part") -> bool:
        """By effect. Only where none is known, as in a run of kafa 0.2, does the name decide."""
        if (self.role, self.share) != (other.role, other.share):
            return False
        if self.role == "init" and self.checksum and other.checksum:
            return self.checksum == other.checksum
        tolerance = _LOSS_TOLERANCE if self.role == "loss" else _TOLERANCE
        if known := [pair for pair in zip(self.effects, other.effects, strict=False) if all(pair)]:
            return not any(effects_differ(*pair, tolerance) for pair in known)
        return self.name.strip().lower() == other.name.strip().lower()

    def __str__(self) -> str:
        return self.name if self.share == 1 else f"{self.name} at {self.share:g} of the tables"


class _File(BaseModel):
    format_version: int
    run: str = ""
    chosen: list[str] = []
    parts: list[Part] = []


@dataclass(frozen=True)
class Fingerprint:
    recipe: Recipe
    parts: list[Part]
    chosen: Collection[str] = ()
    """The settings that followed from the starting policy, and not from the user."""
    run: str = ""
    """Where the run's folder was when this was written."""

    @classmethod
    def read(cls, folder: RunFolder) -> "Fingerprint":
        recipe, path = folder.read_recipe(), folder.fingerprint
        if not path.exists():
            starts = read_rows(folder.provenance) or [{}]
            return cls(recipe, _named_parts(recipe, str(starts[-1].get("loss") or DEFAULT_LOSS)))
        try:
            file = _File.model_validate_json(read_text(path, _MOST_CHARACTERS))
        except ValidationError:
            file = None
        if file and file.format_version != FINGERPRINT_VERSION:
            found = f"format version {file.format_version}"
            raise BadInput(f"{path} has {found}; this kafa reads {FINGERPRINT_VERSION}.")
        if not file or not {"network", "loss", "yardstick"} <= {part.role for part in file.parts}:
            raise BadInput(f"{path} is damaged. Without it, the run's parts are known by name.")
        return cls(recipe, file.parts, file.chosen, file.run)

    def write(self, folder: RunFolder) -> None:
        file = _File(
            format_version=FINGERPRINT_VERSION,
            run=_as_text(real_path(folder.path)),
            chosen=sorted(self.chosen),
            parts=self.parts,
        )
        write_atomically(folder.fingerprint, file.model_dump_json())

    def of_role(self, role: Role) -> list[Part]:
        return [part for part in self.parts if part.role == role]

    def differences(self, other: "Fingerprint", ignoring: Collection[str] = ()) -> list[str]:
        """Each as `what (ours, not theirs)`. `ignoring` holds settings and roles."""
        settings = {*ignoring, *NAMING_KEYS}
        if "init" in ignoring and self.difference_in("init", other):
            settings.update(self.chosen, other.chosen)
        # Other settings would give other effects, which would say nothing more.
        return self.recipe.differences(other.recipe, settings) or [
            difference
            for role in ("network", "loss", "opponent", "yardstick", "init")
            if role not in ignoring and (difference := self.difference_in(role, other))
        ]

    def difference_in(self, role: Role, other: "Fingerprint") -> str | None:
        ours, theirs = [], other.of_role(role)
        for part in self.of_role(role):
            if twin := next(filter(part.matches, theirs), None):
                theirs.remove(twin)
            else:
                ours.append(part)
        if not (ours or theirs):
            return None
        before, now = (" and ".join(map(str, parts)) or "none" for parts in (ours, theirs))
        change = f"{now} {_CHANGES[role]}" if before == now else f"{before}, not {now}"
        return f"{role} ({change})"

    def folders(self, run: RunFolder, given: Collection[str | None]) -> dict[str, str]:
        """For `Sources`. A name that is `given` again is first looked for here.

        A wrong guess does no harm, since what is found is then held to this fingerprint.
        """
        folders, here = {}, os.getcwd()
        for part in self.parts:
            name = self.recipe.network.factory if part.role == "network" else part.name
            if not (name and part.folder):
                continue
            moved = part.folder  # Where it is if it has moved together with the run.
            if os.path.splitdrive(part.folder)[0] == os.path.splitdrive(self.run)[0]:
                moved = str(real_path(run.path / os.path.relpath(part.folder, self.run)))
            first = [here] if name in given or moved == here else []
            if (found := folder_with_files(name, [*first, part.folder, moved, here])) != here:
                folders[name] = found
        return folders


def _as_text(path: str | os.PathLike[str]) -> str:
    """JSON cannot hold a path that is not Unicode. Such a folder is then simply not found."""
    return os.fsencode(path).decode(errors="backslashreplace")


def name_of_loss(loss: Loss | None) -> str:
    return getattr(loss or ppo_loss, "__name__", type(loss).__name__)


def _named_parts(recipe: Recipe, loss_name: str) -> list[Part]:
    return [
        Part(role="network", name=recipe.network.name or recipe.network.architecture),
        Part(role="loss", name=loss_name),
        *(Part(role="opponent", name=name, share=x) for name, x in recipe.opponents.items()),
        Part(role="yardstick", name=recipe.yardstick_name),
        *([] if recipe.init is None else [Part(role="init", name=recipe.init)]),
    ]


def take_parts(
    recipe: Recipe,
    loss: Loss | None,
    sources: Sources,
    agents: Mapping[str, Agent],
    device: torch.device,
    known: Collection[Part] = (),
) -> list[Part]:
    """Try each of the recipe's parts, except those that are `known` by their role and name."""
    others = [Rules.load(name) for name, share in sorted(recipe.other_rules.items()) if share]
    # Validation is under `rules` alone, so runs with other `other_rules` can share a plot.
    in_training, in_validation = map(trial_positions, ([recipe.rules, *others], [recipe.rules]))

    def tried(part: Part) -> Part:
        name, effects, checksum = part.name, list[Effect](), ""
        if part.role == "network":
            name = recipe.network.factory or name
            effects, checksum = network_effects(recipe.network, in_training)
        elif part.role == "loss":
            # A loss may read its recipe, and these may differ where the loss is the same.
            usual = {key: getattr(Recipe(), key) for key in ("seed", "minutes", *FINE_TUNING_KEYS)}
            shown = recipe.model_copy(update=usual | {"updates": recipe.updates and 100})
            effects = loss_effects(loss or ppo_loss, shown, in_training, device)
        elif part.role == "init":
            with sources.in_folder_of(name):
                checksum = load_policy(find_policy(name, recipe.rules)).sha256 or ""
        elif name != PAST:
            # A user's bot may read the seed or keep a memory, so it is tried in a new instance.
            is_outside = sources.is_outside(name)
            fresh = sources.opened(name, recipe.rules, 0) if is_outside else None
            try:
                with fresh or nullcontext(agents[name]) as agent:
                    tables = in_training if part.role == "opponent" else in_validation
                    effects = agent_effects(agent, tables)
            except AgentFailure as failure:
                raise AgentFailure(f"The {part.role} {name!r} failed. {failure}") from failure
        folder = _as_text(sources.folders.get(name, os.getcwd()))
        return part.model_copy(update={"effects": effects, "checksum": checksum, "folder": folder})

    by_name = {(part.role, part.name): part for part in known}
    named = _named_parts(recipe, name_of_loss(loss))
    return [by_name.get((part.role, part.name)) or tried(part) for part in named]
