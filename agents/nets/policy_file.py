"""A policy as torch has it, to train or export: saving one, and loading one."""

import copy
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import safetensors.torch
import torch
from torch import Tensor, nn

from kafa import __version__
from kafa.agents.logits import Logits
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.custom import GraphNetwork, ModuleNetwork, trainable_network
from kafa.agents.nets.model import PolicyNet
from kafa.agents.nets.policy_format import (
    ACTOR,
    ATTACHED,
    COMPILED_LOGITS,
    CRITIC,
    FORMAT,
    FORMAT_VERSION,
    PolicyFile,
    checked_metadata,
    checksum_of,
    feature_metadata,
    trial_logits,
    under_prefix,
    with_checksum,
    with_current_features,
)
from kafa.configs.errors import BadInput, quote
from kafa.configs.files import check_writable, write_atomically
from kafa.envs.engine.table import InfoStates
from kafa.envs.observation import ENV_VERSION
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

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
        sha256 = digest_of(module.state_dict())
        if isinstance(module, PolicyNet) and module.stock_config:
            network = copy.deepcopy(module).cpu().float().requires_grad_(False).eval()
            if network.compiled(through_forward=True):
                return cls(network, rules, sha256=sha256)
        return cls(ModuleNetwork(module), rules, sha256=sha256)

    @classmethod
    def from_file(cls, file: PolicyFile) -> "Policy":
        path, config = file.path, file.config
        tensors = with_current_features(
            _tensors_in(file.content, path), file.metadata, config, path
        )
        actor, critic = under_prefix(ACTOR, tensors), under_prefix(CRITIC, tensors)
        # A user's module may hold an infinite mask.
        if not (_are_finite(critic) and (config.is_module or _are_finite(actor))):
            raise BadInput(f"{path} is damaged: some of its weights are not finite.")
        network: Network
        if file.has_graph:
            network = GraphNetwork(None, config, actor, under_prefix(ATTACHED, tensors), path)
        else:
            network = policy_net_of(config, actor, path)
        return cls(network, file.rules, critic, file.training, path, file.sha256)

    def for_play(self) -> Callable[[InfoStates], Logits]:
        return self.network.for_play()

    def save(self, path: str | Path) -> None:
        network, config = self.network, self.network.config
        tensors = with_prefix(ACTOR, network.state_dict()) | with_prefix(CRITIC, self.critic)
        if isinstance(network, ModuleNetwork):
            tensors |= with_prefix(ATTACHED, network.attachments(self.rules))
        elif isinstance(network, GraphNetwork):
            tensors |= with_prefix(ATTACHED, network.attachments())
        elif compiled := network.compiled():
            tensors[COMPILED_LOGITS] = torch.from_numpy(trial_logits(compiled, self.rules))
        else:  # Its layers have been edited, so it needs a graph as a user's module does.
            traced = _as_module(config.model_dump_json())
            traced.module.load_state_dict(network.state_dict())
            tensors |= with_prefix(ATTACHED, traced.attachments(self.rules))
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


@cache
def _as_module(config: str) -> ModuleNetwork:
    """It is kept, and so is its trace."""
    with torch.random.fork_rng(devices=[]):
        return ModuleNetwork(PolicyNet(**json.loads(config)))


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
    return Policy.from_file(PolicyFile.read(source))


def policy_net_of(
    config: NetworkConfig, weights: Mapping[str, Tensor], path: Path | None
) -> PolicyNet:
    with torch.random.fork_rng(devices=[]):  # Loading leaves torch's global generator alone.
        network = PolicyNet(config).requires_grad_(False)
    load_weights(network, weights, path)
    return network


def load_weights(module: nn.Module, weights: Mapping[str, Tensor], path: Path | None) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError:
        raise BadInput(f"{path} is damaged: its weights do not fit its network shape.") from None


def _are_finite(tensors: Mapping[str, Tensor]) -> bool:
    return all(tensor.isfinite().all() for tensor in tensors.values())


# Tensors in the container, which checkpoints share.


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies, since safetensors refuses tensors that share memory, as tied weights do."""
    return {prefix + name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}


def digest_of(tensors: Mapping[str, Tensor]) -> str:
    return checksum_of(safetensors.torch.save(with_prefix("", tensors)))


def pack(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> bytes:
    return with_checksum(safetensors.torch.save(dict(tensors)), metadata)


def unpack(
    content: bytes, path: Path, kind: str, version: int
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and metadata of a file that `pack` wrote in the format `kind`."""
    metadata = checked_metadata(content, path, kind, version)
    return _tensors_in(content, path), metadata


def _tensors_in(content: bytes, path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load(content)
    except (KeyError, ValueError) as error:
        raise BadInput(f"{path} is damaged: torch cannot read its weights ({error}).") from None
