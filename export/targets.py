"""Builds the files of each target, and checks the very bytes that will be written."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from kafa.agents.levels import LEVELS
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.custom import GraphNetwork
from kafa.agents.nets.policy_file import Policy, load_policy
from kafa.agents.nets.policy_format import warn_unless_trained_for
from kafa.agents.onnx import OnnxAgent
from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import find_policy
from kafa.configs.errors import BadInput, quote
from kafa.configs.files import user_path
from kafa.envs.engine.table import InfoStates
from kafa.envs.rules import Rules
from kafa.export.checking import (
    NUM_TEST_POSITIONS,
    TOLERANCE,
    Case,
    ExportMismatch,
    cases_as_json,
    check_agreement,
    clear_cases,
    match_positions,
    positions_to_check,
)
from kafa.export.graph import build_onnx
from kafa.export.javascript import RoundedTensor, onnx_module_files, wasm_module_files
from kafa.export.manifest import check_entry, graph_entries, manifest_of

_SAMPLE_SIZE = 2_000
_ROUNDED_BITS = (16, 17, 18, 19, 20)


@dataclass(frozen=True)
class _Job:
    """What every target starts from. Each adds its own entries to the manifest."""

    agent: PolicyAgent
    graph: bytes
    positions: InfoStates
    cases: list[Case]
    manifest: dict[str, Any]


def build_files(
    target: str, source: object, rules: Rules | None, positions: int, deals: int, seed: int
) -> dict[str, bytes]:
    policy = open_source(source, rules)
    rules = rules or policy.rules
    graph = build_onnx(policy, rules)
    agent, sampler = PolicyAgent(policy), PolicyAgent(policy, seed, temperature=1.0)
    # A sample of its own, so that the files do not depend on how long the check was.
    sample = match_positions(sampler, rules, _SAMPLE_SIZE, seed)
    job = _Job(
        agent,
        graph,
        positions_to_check(sampler, rules, positions, seed),
        clear_cases(agent, rules, sample, seed)[:NUM_TEST_POSITIONS],
        manifest_of(target, agent, rules, sample, deals, seed),
    )
    logging.getLogger("kafa").info(f"Building, and checking on {positions:,} positions...")
    texts = {"onnx": _onnx_files, "wasm": _wasm_files, "c": _c_files}[target](job)
    texts["test-positions.json"] = cases_as_json(job.cases)
    files = {"policy.onnx": graph} if target == "onnx" else {}
    files |= {name: text.encode() for name, text in texts.items()}
    digests = {name: sha256(content).hexdigest() for name, content in files.items()}
    manifest = json.dumps(job.manifest | {"files": digests}, indent=2) + "\n"
    return files | {"manifest.json": manifest.encode()}


def open_source(source: object, rules: Rules | None) -> Policy:
    """A file, a run, a torch module or an ONNX graph, as a `Policy`.

    A module or a graph names no rules, and is taken to be for `rules` or the default ones.
    """
    taken_rules = rules or Rules()
    if isinstance(source, nn.Module):
        return Policy.of(source, taken_rules)
    if not isinstance(source, str | Path):
        raise BadInput(
            f"Export a policy's path or a torch module, as in Net(), not {quote(source)}."
        )
    path = find_policy(source, taken_rules)
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        agent = OnnxAgent.load(path)
        if agent.plain_graph is None:
            raise BadInput(f"{source} is an export already. Export the policy that it came from.")
        graph = GraphNetwork(
            agent.plain_graph, NetworkConfig(architecture="module", name=str(source))
        )
        return Policy(graph, taken_rules, path=path, sha256=agent.sha256)
    policy = load_policy(path)
    # `find_policy` has already given its own notice about a shipped policy's rules.
    if rules and path == user_path(source):
        warn_unless_trained_for(policy, rules, source)
    return policy


def _onnx_files(job: _Job) -> dict[str, str]:
    graph = OnnxAgent(job.graph)
    agreement = check_agreement(graph, job.agent, job.positions)
    job.manifest.update(graph_entries(graph) | check_entry(agreement))
    return onnx_module_files(job.manifest)


# The compiled targets import their toolchain, which the `onnx` target does without.


def _c_files(job: _Job) -> dict[str, str]:
    from kafa.export.compiled import CBot, c_files
    from kafa.export.network_c import network_in_c

    files = c_files(network_in_c(job.graph), job.manifest, job.cases)
    bot = CBot(files)
    job.manifest.update(check_entry(check_agreement(bot, job.agent, job.positions, (1,))))
    for case in job.cases:
        for name, card in case.cards.items():
            if bot.choose(case.info, LEVELS[name], case.random) != card:
                raise ExportMismatch(f"its {name} level chooses another card than Python's")
    return files


def _wasm_files(job: _Job) -> dict[str, str]:
    from kafa.export.compiled import WasmNetwork
    from kafa.export.network_c import network_in_c

    network = network_in_c(job.graph)
    wasm = WasmNetwork(network)

    def files_at(bits: int | None, tolerance: float) -> dict[str, str]:
        weights = [RoundedTensor.of(tensor, bits) for tensor in network.weights]
        wasm.set_weights(np.concatenate([tensor.values for tensor in weights]))
        agreement = check_agreement(wasm, job.agent, job.positions, (1,), tolerance)
        job.manifest.update(check_entry(agreement))
        return wasm_module_files(job.manifest, wasm.code, weights)

    # Weights are nearly all of the download. They are rounded as far as leaves a margin for
    # the positions that the check has not seen.
    for bits in _ROUNDED_BITS:
        with suppress(ExportMismatch):
            return files_at(bits, TOLERANCE / 2)
    return files_at(None, TOLERANCE)
