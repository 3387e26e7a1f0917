"""Policies on disk: safetensors, so that opening a stranger's file runs no code."""

import copy
import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import safetensors.torch
import torch
from pydantic import Field, TypeAdapter
from torch import Tensor, nn

from kafa import __version__
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.custom import GraphNetwork, ModuleNetwork, trainable_network
from kafa.agents.nets.features.layout import Layout, column_names
from kafa.agents.nets.layers import SUIT_KINDS
from kafa.agents.nets.model import PolicyNet, layouts_of
from kafa.agents.pretrained import observed_differences
from kafa.configs.errors import BadInput, quote
from kafa.configs.files import check_writable, read_bytes, user_path, write_atomically
from kafa.configs.settings import validate
from kafa.envs.observation import ENV_VERSION
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

FORMAT = "kafa-policy"
FORMAT_VERSION = 1
POLICY_FILE_NAME = "policy.safetensors"
MAX_POLICY_BYTES = 512 << 20

_ACTOR, _CRITIC, _ATTACHED = "actor.", "critic.", "attached."

Network: TypeAlias = PolicyNet | ModuleNetwork | GraphNetwork
"""Each has `config`, `logits(info_states)`, `for_play()` and `state_dict()`."""


def build_network(config: NetworkConfig) -> PolicyNet | ModuleNetwork:
    """A network to train. New weights are drawn from torch's generator."""
    if config.is_module:
        return trainable_network(config)
    if (
        isinstance(config.maker, PolicyNet)
        and config.maker.config.model_dump() == config.model_dump()
    ):
        return copy.deepcopy(config.maker).cpu().float()
    return PolicyNet(config)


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

    @classmethod
    def of(cls, module: nn.Module, rules: Rules) -> "Policy":
        """From any torch module. A `PolicyNet` is copied, and plays compiled."""
        network: Network
        if isinstance(module, PolicyNet) and module.stock_config:
            network = copy.deepcopy(module).cpu().float().requires_grad_(False)
        else:
            network = ModuleNetwork(module)
        return cls(network, rules, sha256=digest_of(with_prefix("", module.state_dict())))

    def save(self, path: str | Path) -> None:
        network, config = self.network, self.network.config
        tensors = with_prefix(_ACTOR, network.state_dict()) | with_prefix(_CRITIC, self.critic)
        if isinstance(network, ModuleNetwork):
            tensors |= with_prefix(_ATTACHED, network.attachments(self.rules))
        elif isinstance(network, GraphNetwork):
            tensors |= with_prefix(_ATTACHED, network.attachments())
        metadata = {
            "format": FORMAT,
            "format_version": str(FORMAT_VERSION),
            "kafa_version": __version__,
            "env_version": ENV_VERSION,
            "rules": self.rules.model_dump_json(),
            "network": config.model_dump_json(
                exclude={"factory"} if config.drop else {"factory", "drop"}
            ),
            "features": feature_metadata(config),
            "training": json.dumps(dict(self.training)),
        }
        write_atomically(path, pack(tensors, metadata))

    def warn_unless_trained_for(self, rules: Rules, name: object) -> None:
        recipe = self.training.get("recipe")
        others = recipe.get("other_rules") if isinstance(recipe, dict) else None
        is_among_others = isinstance(others, dict) and others.get(rules.name)
        if (differences := observed_differences(self.rules, rules)) and not is_among_others:
            logging.getLogger("kafa").warning(
                f"{name} was trained under {self.rules.name} rules, "
                f"which differ from these in {', '.join(differences)}."
            )


def save_policy(module: nn.Module, path: str | Path, rules: RulesLike = DEFAULT_RULES) -> None:
    """Save a torch module from (B, 532) observations to (B, 52) logits, as an agent for `rules`.

    A `PolicyNet` is stored as its weights. Any other module is also traced to an ONNX graph, so
    that the file plays without its code; that needs the `export` extra.
    """
    if not isinstance(module, nn.Module):
        raise BadInput(f"save_policy takes a torch module, as in Net(), not {quote(module)}.")
    check_writable(path)
    policy = Policy.of(module, Rules.load(rules))
    if not isinstance(policy.network, PolicyNet):
        policy.network.graph()  # Without a graph, no command could play it.
    elif not _are_finite(policy.network.state_dict()):
        raise BadInput(f"{path} was not written: some of the network's weights are not finite.")
    policy.save(path)


def load_policy(source: str | Path) -> Policy:
    """The policy in a safetensors file or a run folder."""
    path = user_path(source)
    path = path / POLICY_FILE_NAME if path.is_dir() else path
    content = read_bytes(path, "policy", MAX_POLICY_BYTES)
    tensors, metadata = unpack(content, path, FORMAT, FORMAT_VERSION)
    if (env := metadata.get("env_version")) != ENV_VERSION:
        raise BadInput(f"{path} was trained on {quote(env)}; this kafa has {ENV_VERSION}.")
    try:
        rules, keys, notes = (json.loads(metadata[key]) for key in ("rules", "network", "training"))
    except (KeyError, ValueError, RecursionError):
        raise BadInput(f"{path} is damaged: its rules or network shape cannot be read.") from None
    config = NetworkConfig.read(keys, f"{path}, network").model_copy(update={"factory": None})
    tensors = with_current_features(tensors, metadata, config, path)
    actor, critic = under_prefix(_ACTOR, tensors), under_prefix(_CRITIC, tensors)
    # A user's module may hold an infinite mask.
    if not (_are_finite(critic) and (config.is_module or _are_finite(actor))):
        raise BadInput(f"{path} is damaged: some of its weights are not finite.")
    network: Network
    if config.is_module:
        network = GraphNetwork(None, config, actor, under_prefix(_ATTACHED, tensors), path)
    else:
        with torch.random.fork_rng(devices=[]):  # Loading leaves torch's global generator alone.
            network = PolicyNet(config).requires_grad_(False)
        load_weights(network, actor, path)
    return Policy(
        network=network,
        rules=validate(Rules, rules, f"{path}, rules"),
        critic=critic,
        training=notes if isinstance(notes, dict) else {},
        path=path,
        sha256=hashlib.sha256(content).hexdigest(),
    )


def load_weights(module: nn.Module, weights: Mapping[str, Tensor], path: Path | None) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError:
        raise BadInput(f"{path} is damaged: its weights do not fit its network shape.") from None


def _are_finite(tensors: Mapping[str, Tensor]) -> bool:
    return all(tensor.isfinite().all() for tensor in tensors.values())


# A file names the features that its weights read, so that it outlives a change to the features.

_RELEASED_FEATURES = Path(__file__).with_name("released_features.json")
"""What a file that names none reads. It never changes."""
_LAYOUTS = TypeAdapter(dict[str, dict[str, Annotated[int, Field(ge=1, le=1024)]]])


def feature_metadata(config: NetworkConfig) -> str:
    """For the `features` key of a policy's or a checkpoint's metadata."""
    return json.dumps(layouts_of(config), separators=(",", ":"))


def with_current_features(
    tensors: Mapping[str, Tensor], metadata: Mapping[str, str], config: NetworkConfig, path: Path
) -> dict[str, Tensor]:
    """A policy's or a checkpoint's tensors, with a column of weights for each of today's features.

    A column that the file lacks is zero, so the network computes what it did. A layer that changes
    loses its optimiser state, which starts afresh.
    """
    stored, current = _stored_layouts(metadata, config, path), layouts_of(config)
    result = dict(tensors)
    for (role, layer), (start, groups) in _input_layers(config).items():
        old, new = (
            [f"{group}.{name}" for group in groups for name in column_names(layouts.get(group, {}))]
            for layouts in (stored, current)
        )
        if old == new:
            continue
        if role == "actor" and (gone := [name for name in old if name not in new]):
            raise BadInput(f"{path} reads the feature {quote(gone[0])}, which this kafa lacks.")
        for name, tensor in tensors.items():
            owner, found, state = f".{name}".partition(f".{layer}.weight")
            if not found or owner.endswith(".critic") != (role == "critic") or ".module" in owner:
                continue
            if state:
                del result[name]
            elif tensor.ndim == 2 and tensor.shape[1] >= start + len(old):
                result[name] = _moved_columns(tensor, start, old, new)
    return result


def _stored_layouts(
    metadata: Mapping[str, str], config: NetworkConfig, path: Path
) -> Mapping[str, Layout]:
    if "features" not in metadata:
        released = json.loads(_RELEASED_FEATURES.read_bytes())
        added = released["v2"] if config.architecture == "v2" else {}
        return {group: layout | added.get(group, {}) for group, layout in released["v1"].items()}
    try:
        layouts = _LAYOUTS.validate_json(metadata["features"])
    except ValueError:
        layouts = {}
    if not 0 < sum(size for layout in layouts.values() for size in layout.values()) < 1 << 16:
        raise BadInput(f"{path} is damaged: the names of its features cannot be read.")
    return layouts


def _input_layers(config: NetworkConfig) -> dict[tuple[str, str], tuple[int, list[str]]]:
    """The layers that read features: at which input those begin, and their groups."""
    if config.is_module:
        return {
            ("critic", "suit_tower"): (0, ["suits"]),
            ("critic", "hidden"): (SUIT_KINDS * (config.critic_width // 2), ["table", "match"]),
        }
    return {
        ("actor", "suit_tower"): (0, ["suits"]),
        ("actor", "trunk_input"): (SUIT_KINDS * config.suit_width, ["table"]),
        ("actor", "match_input"): (0, ["match"]),
        ("actor", "match_to_logit"): (0, ["match"]),
        ("actor", "card_input"): (0, ["cards"]),
        ("critic", "match_to_value"): (0, ["match"]),
    }


def _moved_columns(weight: Tensor, start: int, old: list[str], new: list[str]) -> Tensor:
    """`weight`, whose columns from `start` read the features `old`, made to read `new`."""
    end, zeros = start + len(old), weight.new_zeros(len(weight))
    by_name = dict(zip(old, weight[:, start:end].T, strict=True))
    moved = torch.stack([by_name.get(name, zeros) for name in new], 1)
    return torch.cat([weight[:, :start], moved, weight[:, end:]], 1)


# The container, which checkpoints and hidden-card models share.


class NewerFormat(BadInput):
    """A sound file in a format version that this kafa does not read."""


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
