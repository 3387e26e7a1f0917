"""Traces our own part of the graph. That takes torch about a minute, so the result is kept.

A trace holds neither weights nor rules, so it serves every policy of a shape.
"""

import gzip
import hashlib
import logging
import zlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import torch
from platformdirs import user_cache_path
from torch import Tensor, nn

import kafa
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.features.tensors import InfoTensors, one_hot, rule_values, set_of
from kafa.agents.nets.model import PolicyNet
from kafa.agents.onnx import INPUT_SHAPES
from kafa.configs.errors import BadInput
from kafa.configs.files import write_atomically
from kafa.envs.cards import NUM_SEATS
from kafa.envs.rules import Rules

_LIBRARIES = ("torch", "onnx", "onnxscript")
# Imports run one way, so a trace can call nothing of kafa's outside these.
_SOURCES = ("export/traces.py", "agents/**/*.py", "envs/**/*.py", "configs/*.py")


class PositionReader(nn.Module):
    """From the graph's inputs and the rules, to a network's logits and the legal cards.

    Without a network it gives the observation instead, which a user's own graph then reads.
    """

    def __init__(self, network: PolicyNet | None) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        info = info_tensors_of(*inputs)
        return self.network.card_logits(info) if self.network else info.observation(), info.legal


def info_tensors_of(*inputs: Tensor) -> InfoTensors:
    """From `INPUT_SHAPES` in order, and then the (B, 13) rule values."""
    hand, legal, passed, received, plays, players, seat, direction, totals, rules = inputs

    def places_of(seats: Tensor) -> Tensor:
        distance = seats - seat.unsqueeze(1)
        return distance + (distance < 0).int() * NUM_SEATS

    places = one_hot(places_of(torch.arange(NUM_SEATS, dtype=torch.int32)), NUM_SEATS)
    return InfoTensors(
        set_of(hand),
        set_of(passed),
        set_of(received),
        plays,
        places_of(players),
        one_hot(direction * rules[:, 0].int(), NUM_SEATS),  # Rules without passing always hold.
        (totals.float().unsqueeze(1) @ places).flatten(1),
        rules,
        set_of(legal),
    )


def template_of(config: NetworkConfig | None) -> bytes:
    """A `PositionReader` as a graph that takes its weights as inputs."""
    path = cache_path(config)
    with suppress(OSError, EOFError, zlib.error):  # gzip's checksum finds a damaged file.
        if template := gzip.decompress(path.read_bytes()):
            return template
    logging.getLogger("kafa").info("Tracing the graph; later exports reuse the result.")
    template = _trace(config)
    with suppress(OSError, BadInput):  # With nowhere to keep it, the next export traces again.
        write_atomically(path, gzip.compress(template))
    return template


def cache_path(config: NetworkConfig | None) -> Path:
    """Named after all that a trace depends on, so that it cannot go stale."""
    root = Path(kafa.__path__[0])
    parts = [path.read_bytes() for pattern in _SOURCES for path in root.glob(pattern)]
    parts.append(repr([config, *map(version, _LIBRARIES)]).encode())
    digest = hashlib.sha256(b"\0".join(sorted(parts))).hexdigest()
    return user_cache_path("kafa", appauthor=False) / "graphs" / f"{digest[:24]}.onnx.gz"


def _trace(config: NetworkConfig | None) -> bytes:
    from kafa.agents.nets.tracing import trace_template  # Its imports take seconds too.

    example = {
        name: torch.zeros((2, *size), dtype=torch.int32) for name, size in INPUT_SHAPES.items()
    }
    example["rules"] = rule_values(Rules()).repeat(2, 1)
    with torch.random.fork_rng(devices=[]):
        module = PositionReader(PolicyNet(config) if config else None)
    return trace_template(module.eval(), example, ["result", "legal_set"])
