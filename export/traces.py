"""Traces our own part of the graph. That takes torch half a minute, so the result is kept."""

import gzip
import hashlib
import logging
import zlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import torch
from platformdirs import user_cache_path

import kafa
from kafa.agents.nets.shape import Shape
from kafa.agents.onnx import INPUT_SHAPES
from kafa.configs.errors import BadInput
from kafa.configs.files import write_atomically
from kafa.envs.rules import Rules
from kafa.export.graph import ObservationEncoder, PolicyGraph

_LIBRARIES = ("torch", "onnx", "onnxscript")
_SOURCES = ("agents/nets", "envs", "export")


def template_of(shape: Shape | None, rules: Rules) -> bytes:
    """From the game's facts to the logits of one of our architectures, or to the observation."""
    path = cache_path(shape, rules)
    with suppress(OSError, EOFError, zlib.error):  # gzip's checksum finds a damaged file.
        if template := gzip.decompress(path.read_bytes()):
            return template
    logging.getLogger("kafa").info("Tracing the graph; later exports reuse the result.")
    template = _trace(shape, rules)
    with suppress(OSError, BadInput):  # With nowhere to keep it, the next export traces again.
        write_atomically(path, gzip.compress(template))
    return template


def cache_path(shape: Shape | None, rules: Rules) -> Path:
    """Named after all that a trace depends on, so that it cannot go stale."""
    root = Path(kafa.__file__).parent
    parts = [path.read_bytes() for name in _SOURCES for path in (root / name).rglob("*.py")]
    parts.append(repr([kafa.__version__, shape, rules, *map(version, _LIBRARIES)]).encode())
    digest = hashlib.sha256(b"\0".join(sorted(parts))).hexdigest()
    return user_cache_path("kafa", appauthor=False) / "graphs" / f"{digest[:24]}.onnx.gz"


def _trace(shape: Shape | None, rules: Rules) -> bytes:
    from kafa.agents.nets.tracing import trace_template  # Its imports take seconds too.

    example = {
        name: torch.zeros((2, *size), dtype=torch.int32) for name, size in INPUT_SHAPES.items()
    }
    with torch.random.fork_rng(devices=[]):
        module = PolicyGraph(shape.build(), rules) if shape else ObservationEncoder(rules)
    return trace_template(module.eval(), example, ["result", "legal_set"])
