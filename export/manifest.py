"""manifest.json: what an export is, how it was checked, and how strong its levels are."""

import logging
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa import __version__
from kafa.agents.heuristic.agent import HeuristicAgent
from kafa.agents.levels import LEVELS, WIDEST_GAP, at_level, easy_faults
from kafa.agents.logits import MASKED_LOGIT
from kafa.agents.nets.onnx_graph import BATCH_AXIS
from kafa.agents.onnx import FORMAT_VERSION, INPUT_SHAPES, OUTPUT_SHAPES, OnnxAgent
from kafa.agents.policy import PolicyAgent
from kafa.envs.cards import CARD_NAMES
from kafa.envs.engine.table import InfoStates
from kafa.envs.rules import DIRECTION_NAMES, Rules
from kafa.eval.arena import measure_margin
from kafa.export.checking import Agreement

_OPPONENT, _SEATING = "heuristic", "1v3"

_ENTROPY_SHARES = {"easy": 0.9, "medium": 0.6, "hard": 0.0}
"""For a port that only samples: the entropy of its choices, as a share of random play's.

A fixed temperature would do little to a confident policy and ruin a hesitant one.
"""
_COLDEST, _HOTTEST, _HALVINGS = 1e-3, 1e3, 16

_MEANINGS = {
    "hand": "The cards held, in any order. During the pass, without those in passed.",
    "legal": "The cards that may be chosen, in any order. During the pass, the whole hand.",
    "passed": "The cards that this seat has passed so far.",
    "received": "The cards passed to this seat; none until the pass is over.",
    "plays": "The cards played so far in this hand, in order.",
    "players": "The seat that played each of them.",
    "seat": "The seat to act, 0 to 3. Play goes left, from seat n to seat n + 1.",
    "pass_direction": "Seats to the left: 0 hold, 1 left, 2 across, 3 right.",
    "totals": "Match totals by seat, before this hand.",
    "card": "The best legal card; the lowest id among equals.",
    "probabilities": "One for each card id; zero on illegal cards.",
}


def manifest_of(
    target: str, agent: PolicyAgent, rules: Rules, sample: InfoStates, deals: int, seed: int
) -> dict[str, Any]:
    """What every target says of itself. Each level is measured on `deals` deals."""
    return {
        "format": f"kafa-{target}",
        "format_version": FORMAT_VERSION,
        "kafa_version": __version__,
        "rules_name": rules.name,
        "rules": rules.model_dump(mode="json"),
        "source": {"sha256": agent.sha256, "rules_name": agent.policy.rules.name},
        "cards": {"numbering": "rank * 4 + suit", "padding": -1, "names": list(CARD_NAMES)},
        "pass_directions": list(DIRECTION_NAMES),
        "strength": {"opponent": _OPPONENT, "seating": _SEATING, "deals": deals, "seed": seed},
        "levels": _measure_levels(agent, rules, sample, deals, seed),
        "easy_faults": _easy_faults_by_rules(agent, rules),
    }


def check_entry(agreement: Agreement) -> dict[str, Any]:
    return {"check": asdict(agreement) | {"batch_sizes": list(agreement.batch_sizes)}}


def graph_entries(graph: OnnxAgent) -> dict[str, Any]:
    """What the `onnx` target adds, for those who run the graph themselves."""
    return {
        "onnx": {"sha256": graph.sha256, "opset": graph.opset},
        "inputs": _describe(INPUT_SHAPES),
        "outputs": _describe(OUTPUT_SHAPES),
    }


def _describe(shapes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    return {
        name: {
            "type": "float32" if name == "probabilities" else "int32",
            "shape": [BATCH_AXIS, *shape],
            "meaning": _MEANINGS[name],
        }
        for name, shape in shapes.items()
    }


def _measure_levels(
    agent: PolicyAgent, rules: Rules, sample: InfoStates, deals: int, seed: int
) -> dict[str, Any]:
    """Each level's faults, and its margin as `kafa eval POLICY@LEVEL --vs heuristic` gives it.

    The policy plays in place of the export, which is held to it and is far slower.
    """
    logging.getLogger("kafa").info(f"Measuring the levels on {deals:,} deals each...")
    levels: dict[str, Any] = {}
    opponent, easy, logits = HeuristicAgent(seed), easy_faults(agent, rules), agent.logits(sample)
    for name, level in LEVELS.items():
        player = at_level(agent, level, rules, seed)
        margin = measure_margin(player, opponent, rules, deals=deals, seed=seed, seating=_SEATING)
        temperature, fading, moon_blindness = easy.at(level)
        levels[name] = {
            "level": level,
            # "temperature" is taken, by the entry below.
            "faults": {"doubt": temperature, "fading": fading, "moon_blindness": moon_blindness},
            "temperature": temperature_for(_ENTROPY_SHARES[name], logits),
            "margin": margin.value,
            "margin_ci95": [margin.low, margin.high],
        }
    for weaker, stronger in pairwise(levels):
        if levels[weaker]["margin_ci95"][1] >= levels[stronger]["margin_ci95"][0]:
            logging.getLogger("kafa").warning(
                f"Over {deals:,} deals, {stronger} is not clearly stronger than {weaker}. "
                "More deals may tell them apart, unless the policy is barely trained."
            )
    return levels


def temperature_for(entropy_share: float, logits: NDArray[np.float32]) -> float:
    """The temperature at which these positions' choices have that share of the most entropy."""
    if entropy_share == 0:
        return 0.0
    is_legal = logits > MASKED_LOGIT
    gaps = (logits - logits.max(1, keepdims=True)).clip(-WIDEST_GAP)
    wanted = entropy_share * np.log(is_legal.sum(1)).sum()
    low, high = _COLDEST, _HOTTEST
    for _ in range(_HALVINGS):
        middle = (low * high) ** 0.5
        weights = np.exp(gaps / middle) * is_legal
        totals = weights.sum(1)
        entropy = (np.log(totals) - (weights * gaps).sum(1) / middle / totals).sum()
        low, high = (middle, high) if entropy < wanted else (low, middle)
    return float(f"{low:.3g}")


def _easy_faults_by_rules(policy: PolicyAgent, rules: Rules) -> dict[str, float]:
    """What every level's faults follow from, under any rules that a game may load."""
    with_moon, without = (
        easy_faults(policy, Rules.load(rules, moon=way)) for way in ("add", "none")
    )
    return {
        "temperature_with_moon": with_moon.temperature,
        "temperature_without_moon": without.temperature,
        "fading": without.fading,
        "moon_blindness": without.moon_blindness,
    }
