"""The render modes: the table as text or as a picture. A spectator sees every hand."""

import warnings
from typing import Any

from kafa.configs.errors import choose, require_extra
from kafa.envs.cards import (
    NUM_SEATS,
    NUM_SUITS,
    RANK_LETTERS,
    SUIT_LETTERS,
    SUIT_SYMBOLS,
    Card,
    Seat,
    cards_in,
)
from kafa.envs.engine.table import DIRECTION_NAMES, HAND_OVER, HOLD, PASSING, rules_of

RENDER_MODES = ("ansi", "human", "rgb_array")
RENDER_FPS = 2


def check_render_mode(mode: str | None) -> str | None:
    return None if mode is None else choose("render mode", mode, RENDER_MODES)


def render_table(table: Any, mode: str | None) -> Any:
    """A table record as text or as a picture; "human" prints the text."""
    if mode == "rgb_array":
        return _draw_table(table)
    if mode == "ansi":
        return _describe_table(table)
    if mode == "human":
        _print_anywhere(_describe_table(table) + "\n")
    else:
        warnings.warn("render() does nothing without a render_mode.", stacklevel=3)
    return None


def _print_anywhere(text: str) -> None:
    try:
        print(text)
    except UnicodeEncodeError:  # A Windows pipe, say, has no suit symbols.
        print(text.translate(str.maketrans(SUIT_SYMBOLS, SUIT_LETTERS)))


def _describe_table(table: Any) -> str:
    lines = [_headline(table)]
    for seat in range(NUM_SEATS):
        cards = _symbols(_by_suit(table["hands"][seat]))
        if table["phase"] == PASSING and table["passed"][seat]:
            cards += f"  passes {_symbols(_by_suit(table['passed'][seat]))}"
        marker = ">" if _is_to_act(table, seat) else " "
        width = 22 if table["is_match"] else 10
        lines.append(f"{marker} player_{seat}  {_standing(table, seat):{width}}  {cards}".rstrip())
    if trick := _shown_trick(table):
        plays = ", ".join(f"player_{seat} {_symbols([card])}" for seat, card in trick)
        taken = f"Taken by player_{table['winning_seat']}"
        lines.append(f"{taken if len(trick) == NUM_SEATS else 'On the table'}: {plays}")
    return "\n".join(lines)


def _symbols(cards: list[Card]) -> str:
    return " ".join(RANK_LETTERS[c // NUM_SUITS] + SUIT_SYMBOLS[c % NUM_SUITS] for c in cards)


def _draw_table(table: Any) -> Any:
    # Checked only now, since SB3 asks for this mode whether or not it will render.
    require_extra("render", "Rendering as rgb_array", "PIL")
    from kafa.envs.picture import SeatPicture, draw_table

    seats = []
    for seat in range(NUM_SEATS):
        # Cards chosen for the pass stay in the fan, lifted, until they change hands.
        hand = int(table["hands"][seat])
        chosen = int(table["passed"][seat]) if table["phase"] == PASSING else 0
        forbidden = hand & ~int(table["legal"]) if _is_to_act(table, seat) else 0
        label = f"player_{seat}:  {_standing(table, seat)}"
        cards = map(_by_suit, (hand | chosen, forbidden, chosen))
        seats.append(SeatPicture(label, _is_to_act(table, seat), *cards))
    return draw_table(_headline(table), seats, _shown_trick(table), int(table["winning_card"]))


def _headline(table: Any) -> str:
    """The rules, the hand and how far it has come."""
    parts = [rules_of(table).name]
    if table["is_match"]:
        parts.append(f"hand {table['hand_number'] + 1}")
    direction = table["direction"]
    parts.append("no pass" if direction == HOLD else f"pass {DIRECTION_NAMES[direction]}")
    if table["phase"] == HAND_OVER:
        parts.append("hand over")
    elif table["phase"] != PASSING:
        parts.append(f"trick {table['num_played'] // NUM_SEATS + 1}")
        if table["hearts_broken"]:
            parts.append("hearts broken")
    return ", ".join(parts)


def _standing(table: Any, seat: Seat) -> str:
    points = f"points {table['points'][seat]}"
    return f"{points}, total {table['totals'][seat]}" if table["is_match"] else points


def _is_to_act(table: Any, seat: Seat) -> bool:
    return bool(table["turn"] == seat and table["phase"] != HAND_OVER)


def _shown_trick(table: Any) -> list[tuple[Seat, Card]]:
    """The unfinished trick; until the next lead, the one just taken."""
    end = int(table["num_played"])
    start = max(end - 1, 0) // NUM_SEATS * NUM_SEATS
    seats, cards = table["players"][start:end].tolist(), table["plays"][start:end].tolist()
    return list(zip(seats, cards, strict=True))


def _by_suit(cards: int) -> list[Card]:
    return sorted(cards_in(cards), key=lambda card: card % NUM_SUITS)
