"""`export_policy`: checks its arguments, builds the target's files, and only then writes.

Nothing here imports torch or onnx, so that a mistake in the arguments is reported at once.
"""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kafa.agents.levels import LEVELS
from kafa.agents.pretrained import FOLDERS
from kafa.agents.registry import NAMED, PRETRAINED
from kafa.agents.search.expert import parse_deals
from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, choose, require_extra, within_memory
from kafa.configs.files import atomic_file, check_outputs, check_writable, read_text, user_path
from kafa.envs.engine.rng import check_seed
from kafa.envs.rules import Rules, RulesLike

if TYPE_CHECKING:
    from torch import nn

_OWN_FILES = {
    "onnx": ("policy.onnx", "bot.mjs", "bot.d.mts", "bot.native.mjs", "bot.native.d.mts"),
    "wasm": ("bot.mjs", "bot.d.mts", "bot.wasm"),
    "c": ("kafa_bot.h", "kafa_bot.c", "example.c", "KafaBot.cs"),
}
TARGETS = tuple(_OWN_FILES)
MIN_POSITIONS, MAX_POSITIONS = 1_000, 1_000_000
MIN_DEALS, MAX_DEALS = 10, 1_000_000


def export_policy(
    policy: "str | Path | nn.Module",
    out: str | Path,
    rules: RulesLike | None = None,
    *,
    target: str = "onnx",
    positions: int = 2_000,
    deals: int = 1_000,
    seed: int = 0,
    force: bool = False,
) -> dict[str, Any]:
    """Export a policy into `out`, for the `target` "onnx", "wasm" or "c". Returns the manifest.

    It is a policy file, a run folder, `"pretrained"`, `"expert"`, or your own network from
    observations to logits, as a torch module or an .onnx file. `rules` default to
    the policy's own, and a game
    may change most of them at load. The export is checked on `positions` positions, and each
    level is measured on `deals` deals. An earlier export is replaced only with `force`.
    """
    target = choose("target", target, TARGETS)
    if target == "onnx":
        require_extra(
            "export", "The onnx target", "onnx", "onnxruntime", "onnxscript", "platformdirs"
        )
    positions = check_count(
        "The number of positions", positions, MAX_POSITIONS, least=MIN_POSITIONS
    )
    deals = check_count("The number of deals", deals, MAX_DEALS, least=MIN_DEALS)
    seed, folder, names = check_seed(seed), user_path(out), file_names(target)
    policy, expert_deals = _read_source(policy, target)
    asked = None if rules is None else Rules.load(rules)
    _check_folder(folder, names, force=force)
    _files_to_remove(folder, names)
    # A name such as `spot` is no file, and a run folder holds none that an export writes.
    given = [name for name in (policy, rules) if isinstance(name, str | Path)]
    inputs = [name for name in given if user_path(name).is_file()]
    check_outputs([folder / name for name in names], inputs)

    from kafa.export.targets import build_files

    with within_memory("Lower --positions."):
        files = build_files(
            target,
            policy,
            asked,
            expert_deals=expert_deals,
            positions=positions,
            deals=deals,
            seed=seed,
        )
    _check_folder(folder, names, force=force)
    outdated = _files_to_remove(folder, names)
    write_folder(folder, files)
    for path in outdated:
        path.unlink(missing_ok=True)
    return dict(json.loads(files["manifest.json"]))


def file_names(target: str) -> tuple[str, ...]:
    """All that an export to `target` writes."""
    return (*_OWN_FILES[choose("target", target, TARGETS)], "manifest.json", "test-positions.json")


def _read_source(policy: Any, target: str) -> tuple[Any, int | None]:
    """The policy, and the expert's number of deals if it is that. Other agents are refused."""
    if not isinstance(policy, str) or os.path.exists(policy) or policy.lower() in FOLDERS:
        return policy, None
    name, at_sign, setting = policy.lower().partition("@")
    if name == "expert":
        if target == "onnx":
            raise BadInput("The expert's search is no graph: give --target wasm or --target c.")
        return PRETRAINED, parse_deals(setting if at_sign else None)
    if name in LEVELS or setting in LEVELS:
        raise BadInput(
            f"An export holds every level, and the game chooses: export "
            f"{policy.partition('@')[0] if setting else 'pretrained'}, not {policy}."
        )
    if name in NAMED:
        raise BadInput(
            f"Only a trained policy or expert can be exported, not {policy}: give a .safetensors "
            "or .onnx file, a run folder, pretrained or expert."
        )
    return policy, None


def _check_folder(folder: Path, names: Iterable[str], *, force: bool) -> None:
    for name in names:
        check_writable(folder / name)
        if os.path.lexists(folder / name) and not force:
            raise BadInput(
                f"{folder / name} already exists. Choose another folder, or give --force to "
                "replace the export in this one."
            )


def _files_to_remove(folder: Path, names: Iterable[str]) -> list[Path]:
    """What an earlier export to another target wrote. One that may be the user's is refused."""
    try:
        manifest = json.loads(read_text(folder / "manifest.json"))
        target, digests = manifest["format"].removeprefix("kafa-"), dict(manifest.get("files", {}))
        left = [folder / name for name in _OWN_FILES[target] if name not in names]
    except (ValueError, LookupError, TypeError, AttributeError):  # No export is there.
        return []
    left = [path for path in left if path.is_file()]
    if unknown := [
        path.name
        for path in left
        if sha256(path.read_bytes()).hexdigest() != digests.get(path.name)
    ]:
        raise BadInput(
            f"{folder} holds an export to {target}, whose {', '.join(unknown)} may have your "
            "changes. Move or delete what is named, or choose another folder."
        )
    return left


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write all of the files or none. Other files in the folder are left alone."""
    paths = (*(folder / name for name in files), folder, *folder.parents)
    new_paths = [path for path in paths if not os.path.lexists(path)]
    try:
        # No file takes its place until every one has been written.
        with ExitStack() as pending:
            for name, content in files.items():
                file = pending.enter_context(atomic_file(folder / name))
                file.write(content)
                file.flush()
    except BaseException:
        for path in new_paths:
            with suppress(OSError):
                path.rmdir() if path.is_dir() else path.unlink()
        raise
