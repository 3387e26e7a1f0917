"""The two JSON files of an export: the manifest, and the test positions for porters."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from kafa import __version__
from kafa.agents.levels import LEVELS
from kafa.agents.nets.onnx_graph import BATCH_AXIS
from kafa.agents.nets.policy_file import Policy
from kafa.agents.onnx import (
    FORMAT,
    FORMAT_VERSION,
    INPUT_SHAPES,
    OUTPUT_SHAPES,
    OnnxAgent,
    graph_inputs_of,
)
from kafa.agents.policy import PolicyAgent
from kafa.envs.cards import CARD_NAMES, card_name
from kafa.envs.engine.table import DIRECTION_NAMES, InfoStates
from kafa.envs.position import position_of
from kafa.envs.view import View
from kafa.export.checking import TOLERANCE, Agreement, policy_probabilities
from kafa.export.levels import OPPONENT, SEATING, Level

NUM_TEST_POSITIONS = 200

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
_POSITION_KEYS = (
    "seat",
    "pass_direction",
    "hand",
    "legal",
    "passed",
    "received",
    "plays",
    "totals",
)


def manifest_of(
    policy: Policy,
    graph: OnnxAgent,
    agreement: Agreement,
    levels: dict[str, Level],
    deals: int,
    seed: int,
) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "kafa_version": __version__,
        "rules_name": graph.rules.name,
        "rules": graph.rules.model_dump(),
        "source": {"sha256": policy.sha256, "rules_name": policy.rules.name},
        "onnx": {"sha256": graph.sha256, "opset": graph.opset},
        "cards": {"numbering": "rank * 4 + suit", "padding": -1, "names": list(CARD_NAMES)},
        "pass_directions": list(DIRECTION_NAMES),
        "inputs": _describe(INPUT_SHAPES),
        "outputs": _describe(OUTPUT_SHAPES),
        "check": asdict(agreement) | {"batch_sizes": list(agreement.batch_sizes)},
        "strength": {"opponent": OPPONENT, "seating": SEATING, "deals": deals, "seed": seed},
        "levels": {
            name: {
                "level": LEVELS[name],
                "faults": dict(
                    zip(("doubt", "fading", "moon_blindness"), level.faults, strict=True)
                ),
                "temperature": level.temperature,
                "margin": level.margin.value,
                "margin_ci95": [level.margin.low, level.margin.high],
            }
            for name, level in levels.items()
        },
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


def positions_text(policy: PolicyAgent, info_states: InfoStates) -> str:
    """Positions with the PyTorch policy's answers, one a line."""
    probabilities = policy_probabilities(policy, info_states)
    second, best = np.sort(probabilities, 1)[:, -2:].T
    # In a near tie, a sound runtime may choose either card.
    rows = np.flatnonzero(best - second > 10 * TOLERANCE)[:NUM_TEST_POSITIONS]
    inputs, lines = graph_inputs_of(info_states), []
    for row in rows:
        view = View.from_table(info_states[row], int(info_states[row]["turn"]))
        position, card = position_of(view), int(probabilities[row].argmax())
        case = {
            "phase": position["phase"],
            "position": {key: position[key] for key in _POSITION_KEYS},
            "best": card_name(card),
            "inputs": {name: values[row].tolist() for name, values in inputs.items()},
            "outputs": {
                "card": card,
                "probabilities": [round(float(chance), 7) for chance in probabilities[row]],
            },
        }
        lines.append(json.dumps(case, separators=(",", ":")))
    head = f'"format_version": {FORMAT_VERSION}, "tolerance": {TOLERANCE}'
    return f'{{{head}, "cases": [\n' + ",\n".join(lines) + "\n]}\n"
