"""Old names, until their callers have switched."""

# mypy: ignore-errors
# ruff: noqa
from kafa.agents.nets.features.match import win_chance_and_scale as chance_and_stake
