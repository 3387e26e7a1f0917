"""Views and games as cards in a notebook. It is drawn from views, so it shows only what they know.

Styles are inline, since notebooks and the sites that show them drop style sheets.
"""

from collections.abc import Iterable, Sequence
from html import escape

from kafa.envs.cards import (
    DIAMONDS,
    HAND_SIZE,
    HEARTS,
    NUM_CARDS,
    NUM_SEATS,
    NUM_SUITS,
    RANK_LETTERS,
    SUIT_SYMBOLS,
    Card,
    Seat,
)
from kafa.envs.view import View

_CARD = (
    "display:inline-block;box-sizing:border-box;width:2.3em;margin:1px;border:1px solid #888;"
    "border-radius:4px;font:600 1em/2.4 sans-serif;text-align:center;white-space:nowrap"
)
_BACK = f'<span style="{_CARD};width:.7em;background:#35598f">&nbsp;</span>'
_CELL = 'style="text-align:left;padding:2px 8px"'


def cards_html(views: Sequence[View]) -> str:
    """The table, with the hands of `views` face up. Cards that may not be chosen are grey."""
    first, by_seat = views[0], {view.seat: view for view in views}
    points, rows = first.info_states()["points"][0], []
    for seat in range(NUM_SEATS):
        view = by_seat.get(seat)
        played = sum(player == seat for player, _ in first.plays)
        name = f"<b>Seat {seat}, to act</b>" if view and view.legal else f"Seat {seat}"
        total = f", total {first.totals[seat]}" if any(first.totals) else ""
        cards = _hand(view) if view else _BACK * (HAND_SIZE - played)
        rows.append((f"{name}<br><small>points {points[seat]}{total}</small>", cards))
    if len(views) == 1 and first.received:
        rows.append(("Passed", _faces(first.passed)))
        rows.append(("Received", _faces(first.received)))
    tricks = [
        (f"Trick {start // NUM_SEATS + 1}", _trick(first.plays[start : start + NUM_SEATS]))
        for start in range(0, len(first.plays), NUM_SEATS)
    ]
    html = f"<b>{escape(_headline(first))}</b>{_table(rows + tricks[-1:])}"
    if earlier := tricks[:-1]:
        html += f"<details><summary>Earlier tricks</summary>{_table(earlier)}</details>"
    return f"<div>{html}</div>"


def _headline(view: View) -> str:
    direction = "no pass" if view.pass_direction == "hold" else f"pass {view.pass_direction}"
    return f"{view.rules.name}, {direction}{', hand over' * (len(view.plays) == NUM_CARDS)}"


def _table(rows: Iterable[tuple[str, str]]) -> str:
    lines = (f"<tr><td {_CELL}>{label}</td><td {_CELL}>{cards}</td></tr>" for label, cards in rows)
    return f"<table>{''.join(lines)}</table>"


def _hand(view: View) -> str:
    hand = _faces(view.hand, set(view.hand) - set(view.legal or view.hand))
    return f"{hand} passes {_faces(view.passed)}" if view.is_passing and view.passed else hand


def _trick(plays: Iterable[tuple[Seat, Card]]) -> str:
    return " &nbsp;".join(f"<small>Seat {seat}</small> {_faces([card])}" for seat, card in plays)


def _faces(cards: Iterable[Card], forbidden: Iterable[Card] = ()) -> str:
    html = ""
    for card in sorted(cards, key=lambda card: (card % NUM_SUITS, card)):
        rank, suit = divmod(card, NUM_SUITS)
        ink = "#b3131f" if suit in (DIAMONDS, HEARTS) else "#111"
        paper = "#c4c4c4" if card in forbidden else "#fff"
        name = RANK_LETTERS[rank].replace("T", "10") + SUIT_SYMBOLS[suit]
        html += f'<span style="{_CARD};color:{ink};background:{paper}">{name}</span>'
    return html
