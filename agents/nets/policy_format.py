"""The format of a policy file, and reading one without torch.

It is safetensors, so that opening a stranger's file runs no code. policy_file.py writes it.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
import safetensors
from pydantic import Field, TypeAdapter

from kafa.agents.logits import Logits, softmax, trial_info_states
from kafa.agents.nets.compiled import CompiledPolicy, layouts_of, shapes_of
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.features.layout import SUIT_KINDS, Layout, column_names
from kafa.agents.nets.linear import Floats, Shapes, Tensors
from kafa.agents.pretrained import observed_differences
from kafa.configs.errors import BadInput, quote
from kafa.configs.files import read_bytes, user_path
from kafa.configs.settings import validate
from kafa.envs.engine.table import InfoStates
from kafa.envs.observation import ENV_VERSION
from kafa.envs.rules import Rules

FORMAT = "kafa-policy"
FORMAT_VERSION = 1
POLICY_FILE_NAME = "policy.safetensors"
MAX_POLICY_BYTES = 512 << 20

ACTOR, CRITIC, ATTACHED = "actor.", "critic.", "attached."
COMPILED_LOGITS = "compiled_logits"
"""What the compiled layers gave on trial positions, when the file was saved."""
_MOST_DIFFERENCE = 1e-3  # In a card's probability. Rounding stays far below it.

Array = TypeVar("Array", bound=Any)
"""NumPy's, or a torch tensor."""


@dataclass(frozen=True)
class PolicyFile:
    """A file that has been read and checked."""

    path: Path
    content: bytes
    metadata: Mapping[str, str]
    config: NetworkConfig
    rules: Rules
    training: Mapping[str, Any]

    @classmethod
    def read(cls, source: str | Path) -> "PolicyFile":
        """A safetensors file, or that of a run folder."""
        path = user_path(source)
        path = path / POLICY_FILE_NAME if path.is_dir() else path
        content = read_bytes(path, "policy", MAX_POLICY_BYTES)
        metadata = checked_metadata(content, path, FORMAT, FORMAT_VERSION)
        if (env := metadata.get("env_version")) != ENV_VERSION:
            raise BadInput(f"{path} was trained on {quote(env)}; this kafa has {ENV_VERSION}.")
        try:
            rules, keys, notes = (json.loads(metadata[k]) for k in ("rules", "network", "training"))
        except (KeyError, ValueError, RecursionError):
            raise BadInput(
                f"{path} is damaged: its rules or network shape cannot be read."
            ) from None
        config = NetworkConfig.read(keys, f"{path}, network").model_copy(update={"factory": None})
        rules = validate(Rules, rules, f"{path}, rules")
        return cls(path, content, metadata, config, rules, notes if isinstance(notes, dict) else {})

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def has_graph(self) -> bool:
        """Whether it plays by an ONNX graph: it is a user's module, or ours with other layers."""
        return self.config.is_module or any(n.startswith(ATTACHED) for n in _header(self.content))

    def for_play(self) -> Callable[[InfoStates], Logits]:
        if self.has_graph:
            from kafa.agents.nets.policy_file import Policy  # It imports torch.

            return Policy.from_file(self).for_play()
        tensors = float_tensors(self.content, self.path)
        tensors = with_current_features(tensors, self.metadata, self.config, self.path)
        actor = under_prefix(ACTOR, tensors)
        require_shapes(actor, shapes_of(self.config), self.path)
        compiled = CompiledPolicy(self.config, actor)
        if COMPILED_LOGITS in tensors:
            then, now = tensors[COMPILED_LOGITS], trial_logits(compiled, self.rules)
            if (
                then.shape != now.shape
                or abs(softmax(then) - softmax(now)).max() > _MOST_DIFFERENCE
            ):
                raise BadInput(
                    f"{self.path} would not play as it was trained: the layers or features of "
                    "the kafa that saved it compute something else. Play it with that code."
                )
        return compiled


def trial_logits(compiled: CompiledPolicy, rules: Rules) -> Logits:
    return compiled(trial_info_states(32, rules))


def warn_unless_trained_for(policy: Any, rules: Rules, name: object) -> None:
    """`policy` is a `Policy` or a `PolicyFile`."""
    recipe = policy.training.get("recipe")
    others = recipe.get("other_rules") if isinstance(recipe, dict) else None
    is_among_others = isinstance(others, dict) and others.get(rules.name)
    if (differences := observed_differences(policy.rules, rules)) and not is_among_others:
        logging.getLogger("kafa").warning(
            f"{name} was trained under {policy.rules.name} rules, "
            f"which differ from these in {', '.join(differences)}."
        )


# A file names the features that its weights read, so that it outlives a change to the features.

_RELEASED_FEATURES = Path(__file__).with_name("released_features.json")
"""What a file that names none reads. It never changes."""
_LAYOUTS = TypeAdapter(dict[str, dict[str, Annotated[int, Field(ge=1, le=1024)]]])


def feature_metadata(config: NetworkConfig) -> str:
    """For the `features` key of a policy's or a checkpoint's metadata."""
    return json.dumps(layouts_of(config), separators=(",", ":"))


def with_current_features(
    tensors: Mapping[str, Array], metadata: Mapping[str, str], config: NetworkConfig, path: Path
) -> dict[str, Array]:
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


def _moved_columns(weight: Array, start: int, old: list[str], new: list[str]) -> Array:
    """`weight`, whose columns from `start` read the features `old`, made to read `new`."""
    sources = [start + old.index(name) if name in old else 0 for name in new]
    moved: Array = weight[:, [*range(start), *sources, *range(start + len(old), weight.shape[1])]]
    moved[:, [start + place for place, name in enumerate(new) if name not in old]] = 0
    return moved


# The container, which checkpoints and hidden-card models share.


class NewerFormat(BadInput):
    """A sound file in a format version that this kafa does not read."""


def under_prefix(prefix: str, tensors: Mapping[str, Array]) -> dict[str, Array]:
    return {name[len(prefix) :]: t for name, t in tensors.items() if name.startswith(prefix)}


def with_checksum(content: bytes, metadata: Mapping[str, str]) -> bytes:
    """A safetensors file of tensors alone, with `metadata` added. Equal content gives equal bytes.

    The library would write the metadata in a random order, which would change the file's hash.
    """
    metadata = {**metadata, "checksum": checksum_of(content)}
    header = json.dumps(_header(content) | {"__metadata__": metadata}, sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header + content[8 + _header_size(content) :]


def checksum_of(content: bytes) -> str:
    """Of a file's tensors, which safetensors itself does not keep."""
    digest = hashlib.sha256()
    for name, tensor in sorted(safetensors.deserialize(content)):
        digest.update(name.encode())
        digest.update(tensor["data"])
    return digest.hexdigest()


def checked_metadata(content: bytes, path: Path, kind: str, version: int) -> dict[str, str]:
    """That of a sound file in the format `kind`."""
    noun = kind.removeprefix("kafa-")
    try:
        checksum = checksum_of(content)
    except (safetensors.SafetensorError, ValueError) as error:
        raise BadInput(f"{path} is damaged, or is not a safetensors {noun} ({error}).") from None
    metadata: dict[str, str] = _header(content).get("__metadata__") or {}
    if metadata.get("format") != kind:
        raise BadInput(f"{path} is a safetensors file, but not a kafa {noun}.")
    if metadata.get("format_version") != str(version):
        found = quote(metadata.get("format_version"))
        raise NewerFormat(f"{path} has {noun} format version {found}; this kafa reads {version}.")
    if metadata.get("checksum") != checksum:
        raise BadInput(f"{path} is damaged: its weights do not match their checksum.")
    return metadata


def float_tensors(content: bytes, path: Path) -> dict[str, Floats]:
    """Those of one of our own networks, which are all finite floats."""
    tensors = {}
    for name, tensor in safetensors.deserialize(content):
        if tensor["dtype"] != "F32":
            raise BadInput(f"{path} is damaged: {quote(name)} does not hold 32-bit floats.")
        tensors[name] = np.frombuffer(tensor["data"], "<f4").reshape(tensor["shape"])
        if not np.isfinite(tensors[name]).all():
            raise BadInput(f"{path} is damaged: some of its weights are not finite.")
    return tensors


def require_shapes(tensors: Tensors, shapes: Shapes, path: Path) -> None:
    if {name: tensor.shape for name, tensor in tensors.items()} != shapes:
        raise BadInput(f"{path} is damaged: its weights do not fit its network shape.")


def _header_size(content: bytes) -> int:
    return int.from_bytes(content[:8], "little")


def _header(content: bytes) -> dict[str, Any]:
    return dict(json.loads(content[8 : 8 + _header_size(content)]))
