"""A review as JSON. docs/review.md explains each field."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from kafa import __version__
from kafa.envs.cards import card_name
from kafa.envs.position import position_of
from kafa.eval.report.json_format import estimate_fields
from kafa.eval.review.results import Decision, PlayerReview, Review

RESULT_VERSION = 1


def json_pieces(review: Review) -> Iterator[str]:
    """One document, piece by piece, so that its size costs no memory."""
    heading = {
        "format_version": RESULT_VERSION,
        "record": review.record,
        "player": review.player,
        "seed": review.seed,
        "deals": review.deals,
        "complete": review.is_complete,
        "hands": len(review.hands),
        "versions": {"kafa": __version__},
        "agents": [_player_fields(player) for player in review.agents],
    }
    yield json.dumps(heading, indent=2, allow_nan=False).removesuffix("\n}")
    skipped = ({"line": line, "move": f.move, "error": f.reason} for line, f in review.skipped)
    yield from _list("skipped", skipped)
    yield from _list("decisions", map(decision_fields, review.decisions))
    yield "\n}\n"


def _list(name: str, entries: Iterable[dict[str, Any]]) -> Iterator[str]:
    yield f',\n  "{name}": ['
    for place, entry in enumerate(entries):
        yield f"{',' if place else ''}\n    {json.dumps(entry, allow_nan=False)}"
    yield "\n  ]"


def _player_fields(player: PlayerReview) -> dict[str, Any]:
    return {
        "name": player.name,
        "hands": player.hands,
        **estimate_fields(loss_per_hand=player.loss_per_hand),
        "loss_by_kind": {
            kind: estimate_fields(loss_per_hand=loss) for kind, loss in player.loss_by_kind.items()
        },
        **estimate_fields(luck_per_hand=player.luck_per_hand),
        **estimate_fields(margin_per_hand=player.margin_per_hand),
        "decisions": player.decisions,
        "mistakes": player.mistakes,
    }


def decision_fields(decision: Decision) -> dict[str, Any]:
    """A pass stands at the first of its three moves that the best pass does not make."""
    cards, best, view = decision.cards, decision.best, decision.view
    made = next((place for place, card in enumerate(cards) if card not in best), 0)
    better = next((card for card in best if card not in cards), cards[0])
    if made:
        kept = tuple(card for card in view.hand if card not in cards[:made])
        view = replace(view, hand=kept, legal=kept, passed=tuple(sorted(cards[:made])))
    return {
        "line": decision.line,
        "move": decision.move + made,
        "seat": decision.seat,
        "player": decision.player,
        "kind": decision.kind,
        "card": card_name(cards[made]),
        "best": card_name(better),
        "cards": list(map(card_name, cards)),
        "best_cards": list(map(card_name, best)),
        **estimate_fields(loss=decision.loss, win_chance_loss=decision.win_chance_loss),
        "loss_to_pretrained": decision.loss_to_pretrained,
        "severity": decision.severity,
        "mistake": decision.is_mistake,
        "reason": decision.reason,
        "position": position_of(view),
    }
