"""Policies on disk: safetensors, so that opening a stranger's file runs no code."""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from kafa import __version__
from kafa.agents.nets.network import Network
from kafa.agents.nets.shape import read_shape
from kafa.configs.errors import BadInput, quote
from kafa.configs.files import read_bytes, user_path, write_atomically
from kafa.configs.settings import validate
from kafa.envs.observation import ENV_VERSION
from kafa.envs.rules import Rules

FORMAT = "kafa-policy"
FORMAT_VERSION = 1
POLICY_FILE_NAME = "policy.safetensors"
MAX_POLICY_BYTES = 512 << 20

_ACTOR, _CRITIC, _ATTACHED = "actor.", "critic.", "attached."


class NewerFormat(BadInput):
    """A sound file in a format version that this kafa does not read."""


@dataclass(frozen=True)
class Policy:
    """A network and what it was trained for."""

    network: Network
    rules: Rules
    critic: Mapping[str, Tensor] = field(default_factory=dict)
    """The critic's weights. Play never uses them; they give fine-tuning a head start."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """Notes on how it was trained."""
    path: Path | None = None
    sha256: str | None = None

    def warn_unless_trained_for(self, rules: Rules, name: object) -> None:
        recipe = self.training.get("recipe")
        others = recipe.get("other_rules") if isinstance(recipe, dict) else None
        is_among_others = isinstance(others, dict) and others.get(rules.name)
        if (differences := self.rules.differences(rules)) and not is_among_others:
            logging.getLogger("kafa").warning(
                f"{name} was trained under {self.rules.name} rules, "
                f"which differ from these in {', '.join(differences)}."
            )


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies, since safetensors refuses tensors that share memory, as tied weights do."""
    return {prefix + name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name[len(prefix) :]: t for name, t in tensors.items() if name.startswith(prefix)}


def digest_of(tensors: Mapping[str, Tensor]) -> str:
    """A checksum of tensors, which safetensors itself does not keep."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def pack(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> bytes:
    """A safetensors file with a checksum. Equal content gives equal bytes."""
    content = safetensors.torch.save(dict(tensors), {**metadata, "checksum": digest_of(tensors)})
    # The library writes the metadata in a random order, which would change the file's hash.
    size = int.from_bytes(content[:8], "little")
    header = json.dumps(json.loads(content[8 : 8 + size]), sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header + content[8 + size :]


def unpack(
    content: bytes, path: Path, kind: str, version: int
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and metadata of a file that `pack` wrote in the format `kind`."""
    noun = kind.removeprefix("kafa-")
    try:
        tensors = safetensors.torch.load(content)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise BadInput(f"{path} is damaged, or is not a safetensors {noun} ({error}).") from None
    size = int.from_bytes(content[:8], "little")
    metadata: dict[str, str] = json.loads(content[8 : 8 + size]).get("__metadata__") or {}
    if metadata.get("format") != kind:
        raise BadInput(f"{path} is a safetensors file, but not a kafa {noun}.")
    if metadata.get("format_version") != str(version):
        found = quote(metadata.get("format_version"))
        raise NewerFormat(f"{path} has {noun} format version {found}; this kafa reads {version}.")
    if metadata.get("checksum") != digest_of(tensors):
        raise BadInput(f"{path} is damaged: its weights do not match their checksum.")
    return tensors, metadata


def save_policy(policy: Policy, path: str | Path) -> None:
    tensors = with_prefix(_ACTOR, policy.network.state_dict()) | with_prefix(_CRITIC, policy.critic)
    tensors |= with_prefix(_ATTACHED, policy.network.attachments())
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "kafa_version": __version__,
        "env_version": ENV_VERSION,
        "rules": policy.rules.model_dump_json(),
        "network": policy.network.shape.model_dump_json(exclude={"factory"}),
        "training": json.dumps(dict(policy.training)),
    }
    write_atomically(path, pack(tensors, metadata))


def load_policy(source: str | Path) -> Policy:
    """The policy in a safetensors file or a run folder."""
    path = user_path(source)
    path = path / POLICY_FILE_NAME if path.is_dir() else path
    content = read_bytes(path, "policy", MAX_POLICY_BYTES)
    tensors, metadata = unpack(content, path, FORMAT, FORMAT_VERSION)
    if (env := metadata.get("env_version")) != ENV_VERSION:
        raise BadInput(f"{path} was trained on {quote(env)}; this kafa has {ENV_VERSION}.")
    try:
        rules, shape, notes = (
            json.loads(metadata[key]) for key in ("rules", "network", "training")
        )
    except (KeyError, ValueError):
        raise BadInput(f"{path} is damaged: its rules or network shape cannot be read.") from None
    if not all(tensor.isfinite().all() for tensor in under_prefix(_CRITIC, tensors).values()):
        raise BadInput(f"{path} is damaged: some of its weights are not finite.")
    with torch.random.fork_rng(devices=[]):  # Loading leaves torch's global generator alone.
        network = read_shape(shape, f"{path}, network").restore(
            under_prefix(_ACTOR, tensors), under_prefix(_ATTACHED, tensors), path
        )
    return Policy(
        network=network.requires_grad_(False),
        rules=validate(Rules, rules, f"{path}, rules"),
        critic=under_prefix(_CRITIC, tensors),
        training=notes if isinstance(notes, dict) else {},
        path=path,
        sha256=hashlib.sha256(content).hexdigest(),
    )


def load_weights(module: torch.nn.Module, weights: Mapping[str, Tensor], path: Path | None) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError:
        raise BadInput(f"{path} is damaged: its weights do not fit its network shape.") from None
