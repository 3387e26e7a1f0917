"""`export_policy`: builds the graph, checks it, measures it, and only then writes."""

import json
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kafa.agents.levels import LEVELS
from kafa.agents.pretrained import FOLDERS
from kafa.agents.registry import NAMED
from kafa.configs.counts import check_count
from kafa.configs.errors import BadInput, require_extra, within_memory
from kafa.configs.files import check_outputs, user_path
from kafa.envs.engine.rng import check_seed
from kafa.envs.rules import Rules, RulesLike
from kafa.export.folder import check_folder, write_folder

if TYPE_CHECKING:
    from torch import nn

FILE_NAMES = (
    "policy.onnx",
    "manifest.json",
    "test-positions.json",
    "bot.mjs",
    "bot.d.mts",
    "bot.native.mjs",
    "bot.native.d.mts",
)
MIN_POSITIONS, MAX_POSITIONS = 1_000, 1_000_000
MIN_DEALS, MAX_DEALS = 10, 1_000_000


def export_policy(
    policy: "str | Path | nn.Module",
    out: str | Path,
    rules: RulesLike | None = None,
    *,
    positions: int = 2_000,
    deals: int = 1_000,
    seed: int = 0,
    force: bool = False,
) -> dict[str, Any]:
    """Export a policy into `out`. Returns the manifest.

    It is a policy file, a run folder, `"pretrained"`, or your own network from observations to
    logits, as a torch module or an .onnx file.
    `rules` default to the policy's own. The graph is checked on `positions` positions, and each
    level is measured on `deals` deals. An earlier export is replaced only with `force`.
    """
    require_extra(
        "export", "Exporting", "onnx", "onnxruntime", "onnxscript", "platformdirs", "pycparser"
    )
    positions = check_count(
        "The number of positions", positions, MAX_POSITIONS, least=MIN_POSITIONS
    )
    deals = check_count("The number of deals", deals, MAX_DEALS, least=MIN_DEALS)
    seed, folder = check_seed(seed), user_path(out)
    _check_source(policy)
    asked = None if rules is None else Rules.load(rules)
    check_folder(folder, FILE_NAMES, force=force)
    # A name such as `spot` is no file, and a run folder holds none that an export writes.
    names = [name for name in (policy, rules) if isinstance(name, str | Path)]
    inputs = [name for name in names if user_path(name).is_file()]
    check_outputs([folder / name for name in FILE_NAMES], inputs)
    with within_memory("Lower --positions."):
        files = _build_files(policy, asked, positions, deals, seed)
    check_folder(folder, FILE_NAMES, force=force)
    write_folder(folder, files)
    return dict(json.loads(files["manifest.json"]))


def _check_source(policy: object) -> None:
    """Refuse the name of an agent that is not a policy."""
    if not isinstance(policy, str) or os.path.exists(policy) or policy.lower() in FOLDERS:
        return
    name, _, setting = policy.lower().partition("@")
    if name in LEVELS or setting in LEVELS:
        raise BadInput(
            f"An export holds every level, and the game chooses: export "
            f"{policy.partition('@')[0] if setting else 'pretrained'}, not {policy}."
        )
    if name in NAMED:
        raise BadInput(
            f"Only a trained policy can be exported, not {policy}: give a .safetensors or .onnx "
            "file, a run folder or pretrained."
        )


def _build_files(
    source: object, rules: Rules | None, positions: int, deals: int, seed: int
) -> dict[str, bytes]:
    # These bring in torch and onnx, so they wait until the arguments are known to be sound.
    from kafa.agents.onnx import OnnxAgent
    from kafa.agents.policy import PolicyAgent
    from kafa.export.checking import check_agreement, match_positions
    from kafa.export.javascript import onnx_module_files
    from kafa.export.levels import easy_faults_by_rules, measure_levels
    from kafa.export.manifest import manifest_of, positions_text
    from kafa.export.onnx_file import build_onnx
    from kafa.export.sources import open_source

    notices, policy = logging.getLogger("kafa"), open_source(source, rules)
    rules = rules or policy.rules
    content = build_onnx(policy, rules)
    graph, original = OnnxAgent(content, seed), PolicyAgent(policy, seed, temperature=1.0)

    notices.info(f"Checking the graph on {positions:,} positions...")
    agreement = check_agreement(graph, original, match_positions(original, rules, positions, seed))
    notices.info(f"Measuring the levels on {deals:,} deals each...")
    # A sample of its own, so that the levels do not depend on how long the check was.
    sample = match_positions(original, rules, MIN_POSITIONS * 2, seed)
    levels = measure_levels(PolicyAgent(policy), rules, sample, deals, seed)

    manifest = manifest_of(policy, graph, agreement, levels, deals, seed)
    manifest["easy_faults"] = easy_faults_by_rules(PolicyAgent(policy), rules)
    texts = {
        "manifest.json": json.dumps(manifest, indent=2) + "\n",
        "test-positions.json": positions_text(original, sample),
    } | onnx_module_files(manifest)
    return {"policy.onnx": content} | {name: text.encode() for name, text in texts.items()}
