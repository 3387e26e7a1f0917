"""What the page is told about a match: the person's own cards, and what everyone can see."""

from collections.abc import Iterable
from typing import Any

from kafa.envs.cards import (
    CLUBS,
    DIAMONDS,
    HAND_SIZE,
    HEARTS,
    NUM_SEATS,
    NUM_SUITS,
    PASS_SIZE,
    SPADES,
    Card,
    Seat,
    card_name,
    to_card_set,
)
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import to_info_state
from kafa.envs.legality import Restriction, restriction_on
from kafa.envs.rules import Rules
from kafa.envs.view import View
from kafa.play.match import HUMAN, Match

# Black and red alternate, so that suits are easy to tell apart in a fan.
_SUIT_ORDER = (CLUBS, DIAMONDS, SPADES, HEARTS)


def describe_rules(rules: Rules) -> dict[str, Any]:
    return {
        "name": rules.name,
        "match_points": rules.match_points,
        "has_moon": rules.moon != "none",
        "options": rules.model_dump(),
    }


def summary(match: Match) -> dict[str, Any]:
    """A match's row in the list of saved ones."""
    return {
        "phase": match.phase,
        "rules": describe_rules(match.rules),
        "opponents": match.opponents,
        "hand_number": int(match.game.table["hand_number"]),
        "totals": match.game.totals,
        "winners": match.game.winners,
    }


def snapshot(match: Match) -> dict[str, Any]:
    """Cards come from a concealed copy of the table, so no hidden one can be sent."""
    game = match.game
    info = game.tables.copy()[0]
    to_info_state(info, HUMAN)
    view = View.from_table(info, HUMAN)
    players = [seat for seat, _ in view.plays]
    return {
        "step": match.step,
        "phase": match.phase,
        "rules": describe_rules(view.rules),
        "opponents": match.opponents,
        "hand_number": int(info["hand_number"]),
        "dealer": game.dealer,
        "pass_direction": view.pass_direction,
        "pass_size": PASS_SIZE,
        "turn": None if game.is_hand_over else game.turn,
        "hand": sorted_names(view.hand),
        "legal": sorted_names(view.legal),
        "restriction": _restriction(view, info),
        "received": sorted_names(view.received),
        "cards_held": [HAND_SIZE - players.count(seat) for seat in range(NUM_SEATS)],
        "cards_played": len(view.plays),
        "trick": describe_plays(view.trick),
        "last_trick": _last_trick(view, info),
        "hearts_broken": bool(info["hearts_broken"]),
        "points": game.points,
        "totals": game.totals,
        "sheet": [row._asdict() for row in match.sheet],
        "winners": game.winners,
    }


def sorted_names(cards: Iterable[Card]) -> list[str]:
    ordered = sorted(cards, key=lambda card: (_SUIT_ORDER.index(card % NUM_SUITS), card))
    return [card_name(card) for card in ordered]


def _restriction(view: View, info: Any) -> Restriction | None:
    """One rule at a time forbids cards, so any forbidden card will name it."""
    forbidden = [card for card in view.hand if card not in view.legal]
    return restriction_on(info, forbidden[0]) if view.legal and forbidden else None


def describe_plays(plays: Iterable[tuple[Seat, Card]]) -> list[dict[str, Any]]:
    return [{"seat": seat, "card": card_name(card)} for seat, card in plays]


def _last_trick(view: View, info: Any) -> dict[str, Any] | None:
    end = len(view.plays) - len(view.trick)
    if end == 0:
        return None
    plays = view.plays[end - NUM_SEATS : end]
    cards = to_card_set(card for _, card in plays)
    return {
        "plays": describe_plays(plays),
        "winner": next(seat for seat in range(NUM_SEATS) if info["taken"][seat] & cards),
        "points": points_in(info["rules"], cards),
    }
