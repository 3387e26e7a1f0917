"""Old names, until their callers have switched."""

# mypy: ignore-errors
# ruff: noqa
from kafa.agents.nets.features.layout import NUM_RIVALS as NUM_RIVALS
