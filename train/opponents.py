"""A run's opponents and its yardstick, from the names in its recipe.

A name may be a path that was relative to another folder, or stand for a Python object.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import (
    AbstractContextManager,
    ExitStack,
    chdir,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, cast

from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.custom import make_module
from kafa.agents.registry import opened_agent, parse_agent
from kafa.configs.errors import BadInput
from kafa.envs.engine.rng import Keys
from kafa.envs.engine.table import Cards, InfoStates
from kafa.envs.protocols import Agent, act_batch, check_agent
from kafa.envs.rules import Rules
from kafa.train.recipe import PAST, Recipe


@dataclass(frozen=True)
class Sources:
    """Where this process finds what a recipe names."""

    objects: Mapping[str, Agent] = field(default_factory=dict)
    folders: Mapping[str, str] = field(default_factory=dict)
    """For each name that was given in another working folder, that folder."""

    def in_folder_of(self, name: str | None) -> AbstractContextManager[object]:
        folder = self.folders.get(name or "", "")
        return chdir(folder) if os.path.isdir(folder) else nullcontext()

    def import_network(self, network: NetworkConfig) -> None:
        """`package.module:Net` is looked for in the working folder, and is imported only once."""
        if network.factory in self.folders and not network.maker:
            with self.in_folder_of(network.factory):
                make_module(network)

    def is_outside(self, name: str) -> bool:
        """Whether the name is of a user's file or program."""
        with self.in_folder_of(name):
            return name not in self.objects and parse_agent(name).kind.is_outside

    @contextmanager
    def opened(self, name: str, rules: Rules, seed: int) -> Iterator[Agent]:
        """An object is its owner's to close."""
        if name in self.objects:
            yield self.objects[name]
            return
        if name.startswith("<") and name.endswith(">"):
            raise BadInput(
                f"{name} was given as a Python object, which a run cannot keep. Give it again: "
                "train(opponents=..., yardstick=..., resume=True)."
            )
        with ExitStack() as cleanup:
            with self.in_folder_of(name):
                agent = cleanup.enter_context(opened_agent(name, rules, seed))
            is_away = name in self.folders and self.is_outside(name)
            yield cast(Agent, _InFolder(agent, name, self)) if is_away else agent

    @contextmanager
    def agents(self, recipe: Recipe) -> Iterator[dict[str, Agent]]:
        """The recipe's opponents and its yardstick, by name."""
        with ExitStack() as cleanup:
            yield {
                name: cleanup.enter_context(self.opened(name, recipe.rules, recipe.seed))
                for name in dict.fromkeys([*recipe.opponents, recipe.yardstick_name])
                if name != PAST
            }


@dataclass(frozen=True)
class _InFolder:
    """A program starts at its first move, and a bot may open its files at any."""

    agent: Agent
    name: str
    sources: Sources

    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        with self.sources.in_folder_of(self.name):
            return act_batch(self.agent, info_states, keys)


def folder_with_files(name: str, candidates: Iterable[str]) -> str:
    """The first of the working folders from which the most of an agent's files are found."""

    def files_found(folder: str) -> int:
        with suppress(BadInput, OSError), chdir(folder):
            return sum(map(os.path.exists, parse_agent(name).files))
        return -1

    return max(candidates, key=files_found)


def name_objects(overrides: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Agent]]:
    """`train`'s keywords with a name such as `<MyBot>` for each agent object, and the objects."""
    named, objects = dict(overrides), dict[str, Agent]()

    def name_of(agent: Any) -> str:
        if isinstance(agent, str | Path):
            return str(agent)
        kind = type(check_agent(agent)).__name__
        names = (f"<{kind}>" if number == 1 else f"<{kind} {number}>" for number in count(1))
        return next(name for name in names if objects.setdefault(name, agent) is agent)

    opponents = named.get("opponents")
    if isinstance(opponents, Mapping):
        named["opponents"] = {name_of(agent): share for agent, share in opponents.items()}
    elif opponents is not None:
        agents = opponents if isinstance(opponents, list | tuple) else [opponents]
        named["opponents"] = list(map(name_of, agents))
    if named.get("yardstick") is not None:
        named["yardstick"] = name_of(named["yardstick"])
    return named, objects
