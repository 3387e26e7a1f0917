"""Builds the files of each target, and checks the very bytes that will be written."""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kafa.agents.nets.compiled import CompiledPolicy
from kafa.agents.nets.config import NetworkConfig
from kafa.agents.nets.linear import Floats, parts_of
from kafa.agents.nets.policy_format import PolicyFile, warn_unless_trained_for
from kafa.agents.onnx import OnnxAgent
from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import find_policy, opponent_model_path, rollout_policy_path
from kafa.agents.search.hidden_model import HiddenModel
from kafa.agents.search.win_chances import sample_takers
from kafa.configs.errors import BadInput, quote, require_extra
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
    check_search,
    clear_cases,
    match_positions,
    positions_to_check,
)
from kafa.export.compiled import c_files, graph_as_wasm
from kafa.export.engine.parts import read_part
from kafa.export.javascript import onnx_module_files, wasm_module_files
from kafa.export.manifest import check_entry, graph_entries, manifest_of
from kafa.export.packing import RoundedTensor, extra_bits
from kafa.export.running import WasmEngine

# torch and onnx are imported only for the `onnx` target, and for a user's own network.
if TYPE_CHECKING:
    from kafa.agents.nets.policy_file import Policy

_SAMPLE_SIZE = 2_000
_MOST_BITS, _LEAST_BITS = 20.0, 16.0
_TRIAL_POSITIONS = 200
# Of the search's other networks in a download. Fewer would turn rollouts, and so change a hint.
_SEARCH_BITS = 17

Files = dict[str, str | bytes]


@dataclass(frozen=True)
class _Job:
    """What every target starts from. Each adds its own entries to the manifest."""

    agent: PolicyAgent
    positions: InfoStates
    sample: InfoStates
    cases: list[Case]
    manifest: dict[str, Any]


def build_files(
    target: str,
    source: object,
    rules: Rules | None,
    *,
    expert_deals: int | None,
    positions: int,
    deals: int,
    seed: int,
) -> dict[str, bytes]:
    policy = open_source(source, rules)
    rules = rules or policy.rules
    agent, sampler = PolicyAgent(policy), PolicyAgent(policy, seed, temperature=1.0)
    # What may refuse comes before the long work.
    finish = (
        _onnx_target(agent, rules)
        if target == "onnx"
        else _compiled_target(target, agent, rules, expert_deals)
    )
    # A sample of its own, so that the files do not depend on how long the check was.
    sample = match_positions(sampler, rules, _SAMPLE_SIZE, seed)
    job = _Job(
        agent,
        positions_to_check(sampler, rules, positions, seed),
        sample,
        clear_cases(agent, rules, sample, seed)[:NUM_TEST_POSITIONS],
        manifest_of(target, agent, rules, sample, deals, seed),
    )
    logging.getLogger("kafa").info(f"Building, and checking on {positions:,} positions...")
    written = finish(job) | {"test-positions.json": cases_as_json(job.cases)}
    files = {name: it.encode() if isinstance(it, str) else it for name, it in written.items()}
    digests = {name: sha256(content).hexdigest() for name, content in files.items()}
    manifest = json.dumps(job.manifest | {"files": digests}, indent=2) + "\n"
    return files | {"manifest.json": manifest.encode()}


def open_source(source: Any, rules: Rules | None) -> "Policy | PolicyFile":
    """A file, a run, a torch module or an ONNX graph.

    A module or a graph names no rules, and is taken to be for `rules` or the default ones.
    """
    taken_rules = rules or Rules()
    path = find_policy(source, taken_rules) if isinstance(source, str | Path) else None
    if path and (path.is_dir() or path.suffix.lower() != ".onnx"):
        file = PolicyFile.read(path)
        # `find_policy` has already given its own notice about a shipped policy's rules.
        if rules and path == user_path(source):
            warn_unless_trained_for(file, rules, source)
        return _in_torch(file) if file.has_graph else file

    from torch import nn

    from kafa.agents.nets.custom import GraphNetwork
    from kafa.agents.nets.policy_file import Policy

    if isinstance(source, nn.Module):
        return Policy.of(source, taken_rules)
    if not path:
        raise BadInput(
            f"Export a policy's path or a torch module, as in Net(), not {quote(source)}."
        )
    agent = OnnxAgent.load(path)
    if agent.plain_graph is None:
        raise BadInput(f"{source} is an export already. Export the policy that it came from.")
    graph = GraphNetwork(agent.plain_graph, NetworkConfig(architecture="module", name=str(source)))
    return Policy(graph, taken_rules, path=path, sha256=agent.sha256)


def _in_torch(policy: "Policy | PolicyFile") -> "Policy":
    from kafa.agents.nets.policy_file import Policy

    return Policy.from_file(policy) if isinstance(policy, PolicyFile) else policy


def _graph_of(agent: PolicyAgent, rules: Rules) -> bytes:
    require_extra("export", "A graph", "onnx", "onnxruntime", "onnxscript", "platformdirs")
    from kafa.export.graph import build_onnx

    return build_onnx(_in_torch(agent.policy), rules)


def _onnx_target(agent: PolicyAgent, rules: Rules) -> Callable[[_Job], Files]:
    read_part("rules.js")
    content = _graph_of(agent, rules)

    def finish(job: _Job) -> Files:
        graph = OnnxAgent(content)
        agreement = check_agreement(graph, job.agent, job.positions)
        job.manifest.update(graph_entries(graph) | check_entry(agreement))
        return {"policy.onnx": content, **onnx_module_files(job.manifest)}

    return finish


class _Network(NamedTuple):
    """A policy as WebAssembly. The `c` target is checked by it too, as they have one source."""

    code: bytes
    tensors: Sequence[Floats]
    is_v2: bool = False
    graph: str | None = None
    """The C of a user's own network."""


def _network_of(agent: PolicyAgent, rules: Rules, engine: str) -> _Network:
    if isinstance(agent.logits, CompiledPolicy):
        return _Network(read_part(engine), parts_of(agent.logits.weights), agent.logits.is_v2)
    require_extra("compile", "Compiling your own network", "emx_onnx_cgen", "ziglang")
    from kafa.export.network_c import network_in_c

    network = network_in_c(_graph_of(agent, rules))
    return _Network(graph_as_wasm(network.source), network.weights, graph=network.source)


def _search_arrays(rules: Rules, bits: int | None) -> list[list[RoundedTensor]]:
    """The rest of the engine's `ARRAYS`, as `LookAhead.load` has them."""
    policies: list[Any] = [
        PolicyFile.read(path_for(rules)).for_play()
        for path_for in (rollout_policy_path, opponent_model_path)
    ]
    hidden = HiddenModel.shipped(rules).weights
    networks = [*(policy.weights for policy in policies), hidden.network]
    arrays = [*map(parts_of, networks), [hidden.pass_odds], [sample_takers(rules.heart_points)]]
    return [[RoundedTensor.of(tensor, bits) for tensor in array] for array in arrays]


def _compiled_target(
    target: str, agent: PolicyAgent, rules: Rules, expert_deals: int | None
) -> Callable[[_Job], Files]:
    read_part("rules.js" if target == "wasm" else "policy.c")
    network = _network_of(agent, rules, "expert.wasm" if expert_deals else "policy.wasm")

    def finish(job: _Job) -> Files:
        engine = WasmEngine(network.code, network.is_v2)
        search_bits = _SEARCH_BITS if target == "wasm" else None
        rest = _search_arrays(rules, search_bits) if expert_deals else []

        def run(tensors: list[Floats]) -> Floats:
            engine.set_arrays([np.concatenate([tensor.ravel() for tensor in tensors])])
            return engine.outputs(InfoStates(job.sample[:_TRIAL_POSITIONS]))[1]

        def checked(bits: Iterable[float | None], tolerance: float) -> list[list[RoundedTensor]]:
            arrays = [[*map(RoundedTensor.of, network.tensors, bits)], *rest]
            engine.set_arrays([*map(_joined, arrays)])
            agreement = check_agreement(engine, job.agent, job.positions, (1,), tolerance)
            job.manifest.update(check_entry(agreement))
            return arrays

        # Weights are nearly all of a download. They are rounded as far as leaves a margin for the
        # positions that the check has not seen.
        arrays = None
        if target == "wasm":
            extras = extra_bits(network.tensors, run)
            bits = _MOST_BITS + 1
            for step in (1, 0.25):  # Past the first failure, fewer bits would pass only by luck.
                with suppress(ExportMismatch):
                    while bits - step >= _LEAST_BITS:
                        arrays = checked((bits - step + it for it in extras), TOLERANCE * 0.4)
                        bits -= step
        arrays = arrays or checked(repeat(None), TOLERANCE)
        if expert_deals:
            engine.set_arrays([*map(_joined, arrays)])
            check_search(engine.search, rules, job.positions)
            job.manifest["expert"] = {"deals": expert_deals}
        if target == "wasm":
            return wasm_module_files(job.manifest, network.code, arrays, network.is_v2)
        floats = [*map(_joined, arrays)]
        return {
            **c_files(job.manifest, job.cases, floats, is_v2=network.is_v2, graph=network.graph)
        }

    return finish


def _joined(tensors: Sequence[RoundedTensor]) -> Floats:
    return np.concatenate([tensor.values for tensor in tensors])
