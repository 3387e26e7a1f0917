"""Old names, until their callers have switched."""

# mypy: ignore-errors
# ruff: noqa
from kafa.agents.logits import MASKED_LOGIT
from kafa.agents.nets.policy_file import Network
