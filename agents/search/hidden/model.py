"""A trained hidden-card model, and its file: safetensors, so that opening one runs no code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from kafa import __version__
from kafa.agents.architectures.reader.network import Reader
from kafa.agents.policy.policy_file import load_weights, pack, under_prefix, unpack, with_prefix
from kafa.agents.search.hidden.odds import NUM_ODDS
from kafa.agents.search.hidden.past_passes import PASS_ODDS_SHAPE, PassOdds
from kafa.configs.errors import BadInput
from kafa.configs.files import read_bytes, user_path, write_atomically
from kafa.configs.settings import validate
from kafa.envs.rules import Rules

FORMAT = "kafa-hidden-card model"
FORMAT_VERSION = 1
MAX_MODEL_BYTES = 4 << 20
SHIPPED_FOLDER = Path(__file__).parents[2] / "weights" / "hidden"

_NETWORK, _PASS_ODDS = "network.", "pass_odds"


@dataclass(frozen=True)
class HiddenModel:
    network: Reader
    pass_odds: PassOdds
    rules: Rules
    """What it was trained under. It serves under any others, less well."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """Notes on how it was trained."""

    def save(self, path: str | Path) -> None:
        tensors = with_prefix(_NETWORK, self.network.state_dict())
        metadata = {
            "format": FORMAT,
            "format_version": str(FORMAT_VERSION),
            "kafa_version": __version__,
            "rules": self.rules.model_dump_json(),
            "training": json.dumps(dict(self.training)),
        }
        write_atomically(path, pack(tensors | {_PASS_ODDS: torch.tensor(self.pass_odds)}, metadata))

    @classmethod
    def load(cls, source: str | Path) -> "HiddenModel":
        path = user_path(source)
        content = read_bytes(path, "hidden-card model", MAX_MODEL_BYTES)
        tensors, metadata = unpack(content, path, FORMAT, FORMAT_VERSION)
        try:
            rules, notes = json.loads(metadata["rules"]), json.loads(metadata["training"])
            pass_odds = tensors[_PASS_ODDS].float().reshape(PASS_ODDS_SHAPE).numpy()
        except (KeyError, ValueError, RuntimeError):
            raise BadInput(f"{path} is damaged: its rules or pass table cannot be read.") from None
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise BadInput(f"{path} is damaged: some of its weights are not finite.")
        with torch.random.fork_rng(devices=[]):  # Loading leaves torch's global generator alone.
            network = Reader(NUM_ODDS)
        load_weights(network, under_prefix(_NETWORK, tensors), path)
        return cls(
            network.requires_grad_(False),
            pass_odds,
            validate(Rules, rules, f"{path}, rules"),
            notes if isinstance(notes, dict) else {},
        )

    @classmethod
    def shipped(cls, rules: Rules) -> "HiddenModel":
        """That of the game whose hearts cost as these do, which shapes play the most."""
        game = "spot" if rules.heart_points == "rank" else "maca-kizi"
        return cls.load(SHIPPED_FOLDER / f"{game}.safetensors")
