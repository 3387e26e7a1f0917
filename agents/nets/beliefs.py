"""Old names, until their callers have switched."""

# mypy: ignore-errors
# ruff: noqa
from kafa.agents.nets.features.beliefs import WITH_QUEEN
