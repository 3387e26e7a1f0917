"""The tables at which an update's episodes begin: their rules, their deals and their totals."""

import numpy as np

from kafa.agents.search.win_chances import draw_totals
from kafa.envs.engine.episodes import start_episode
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Key, derive
from kafa.envs.engine.table import Tables, new_tables
from kafa.envs.rules import Rules
from kafa.train.recipe import Recipe

_DEALS, _RULES_AND_TOTALS = 0, -1  # Addresses under the key; hand `n` is played under `1 + n`.


def new_episodes(recipe: Recipe, size: int, key: Key) -> Tables:
    generator = np.random.default_rng(derive(key, _RULES_AND_TOTALS))
    rule_sets = [*map(Rules.load, recipe.other_rules), recipe.rules]
    bounds = np.cumsum(list(recipe.other_rules.values()))
    kinds = np.searchsorted(bounds, generator.random(size), side="right")
    tables = new_tables(recipe.rules, size, is_match=recipe.episode == "match")
    totals = tables["totals"].copy()
    for kind, rules in enumerate(rule_sets):
        rows = np.flatnonzero(kinds == kind)
        tables["rules"][rows] = new_tables(rules)["rules"]
        if recipe.episode == "match-hand":
            totals[rows] = draw_totals(len(rows), rules, generator)
    _deal(tables, derive(key, _DEALS))
    tables["totals"] = totals
    return tables


@kernel
def _deal(tables: Tables, key: Key) -> None:
    for row in range(len(tables)):
        start_episode(tables[row], derive(key, row))
