"""`kafa bot`: any agent as a program that answers one position a line."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace
from typing import TextIO, cast

import numpy as np

from kafa.agents.advice import advice_json, advise
from kafa.agents.registry import opened_agent
from kafa.configs.errors import BadInput
from kafa.envs.cards import Card, card_name
from kafa.envs.position import MAX_POSITION_CHARACTERS, parse_position
from kafa.envs.protocols import Agent
from kafa.envs.rollout import ask_agent
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.envs.view import View

MAX_LOADED = 16
"""An agent is loaded for each rule set that it meets, and the least recently used is closed."""


def serve(
    agent: str | Path,
    positions: TextIO,
    answers: TextIO,
    *,
    rules: RulesLike | None = None,
    seed: int = 0,
    advice: bool = False,
) -> None:
    """Answer each line of `positions` with a card, or the JSON of `kafa advise`, until they end.

    A line that cannot be answered gets `{"error": "..."}`, and a blank one gets nothing. Without
    `rules`, each position brings its own.
    """
    fixed = None if rules is None else Rules.load(rules)
    with closing(_AgentsByRules(agent, seed)) as agents:
        agents.get(fixed or Rules.load(DEFAULT_RULES))  # A bad name fails before any line is read.
        for number, line in _numbered_lines(positions):
            try:
                if len(line) > MAX_POSITION_CHARACTERS:
                    raise BadInput(
                        f"Line {number} is too long: "
                        f"the limit is {MAX_POSITION_CHARACTERS:,} characters."
                    )
                view = parse_position(line, fixed, where=f"Line {number}")
                player = agents.get(view.rules)
                if advice:
                    answer = json.dumps(advice_json(advise(player, view, seed), view, str(agent)))
                else:
                    answer = card_name(_card_of(player, view))
            except BadInput as error:
                answer = json.dumps({"error": str(error)})
            print(answer, file=answers, flush=True)


class _AgentsByRules:
    def __init__(self, name: str | Path, seed: int) -> None:
        self._name, self._seed = name, seed
        self._loaded: dict[Rules, tuple[Agent, ExitStack]] = {}

    def get(self, rules: Rules) -> Agent:
        if rules not in self._loaded:
            stack = ExitStack()
            agent = stack.enter_context(opened_agent(self._name, rules, self._seed))
            self._loaded[rules] = agent, stack
        self._loaded[rules] = self._loaded.pop(rules)
        if len(self._loaded) > MAX_LOADED:
            self._loaded.pop(next(iter(self._loaded)))[1].close()
        return self._loaded[rules][0]

    def close(self) -> None:
        for _, stack in self._loaded.values():
            stack.close()


def _numbered_lines(stream: TextIO) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. One past the limit is cut there, so that memory is bounded."""
    number = 0
    while line := stream.readline(MAX_POSITION_CHARACTERS + len("\r\n")):
        number, rest = number + 1, line
        while rest and not rest.endswith("\n"):
            rest = stream.readline(MAX_POSITION_CHARACTERS)
        line = line.removesuffix("\n").removesuffix("\r")
        if line.strip() or len(line) > MAX_POSITION_CHARACTERS:
            yield number, line


def _card_of(agent: Agent, view: View) -> Card:
    # Through `act`, a built-in agent draws on its own seed and plays the card that it advises.
    asked = cast(Agent, SimpleNamespace(act=agent.act)) if hasattr(agent, "act") else agent
    first = np.zeros(1, np.int64)
    return int(ask_agent(asked, view.info_states(), first, first)[0])
