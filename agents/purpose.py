"""What a move is for, in the words of the game's own advice: duck, drop the queen, empty a suit.

A purpose follows from the view and the move alone, so every agent's advice, the table's hint and
the review give the same one. Each list of rules below runs from the most telling purpose to one
that always holds, and the first that is true of the position is chosen. purposes.toml has the
sentences, and scripts/purpose_study.py checks them.
"""

import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from kafa.envs.cards import (
    HEARTS,
    JACK_OF_DIAMONDS,
    NUM_CARDS,
    NUM_SEATS,
    NUM_SUITS,
    QUEEN_OF_SPADES,
    RANK_LETTERS,
    SPADES,
    SUIT_SYMBOLS,
    TWO_OF_CLUBS,
    Card,
    Seat,
    Suit,
    cards_in,
    parse_card,
    to_card_set,
)
from kafa.envs.engine.scoring import is_decided, points_in
from kafa.envs.engine.table import unseen_cards
from kafa.envs.view import View

LANGUAGES = ("en", "tr")

_ACE_OF_HEARTS = parse_card("AH")
_PENALTY_CARDS = frozenset([*range(HEARTS, NUM_CARDS, NUM_SUITS), QUEEN_OF_SPADES])
_LOWEST_HIGH_CARD = parse_card("TC")
_SHORT_SUIT = 2
_PLENTY_OUT = 7  # With so many of a suit between them, three rivals usually all hold one.
_THREAT = 0.15  # The share of a hand's points at which their only taker may be shooting the moon.
# Where `pretrained`, playing to win the points, goes on to shoot the moon more often than not: with
# so strong a hand (see `_Position.strength`), or with such a share of the points already taken.
_MOON_STRENGTH, _MOON_SHARE = 0.8, 0.7
_MOON_HIGH_CARDS = 5  # Kept by a pass of three low ones.


@dataclass(frozen=True)
class Clause:
    """One sentence of a purpose: its key in purposes.toml, and what fills its blanks."""

    code: str
    cards: tuple[Card, ...]
    top: Card | None = None
    """The card that is winning the trick."""
    rival: int | None = None
    """How many seats to the left."""
    count: int = 0
    total: int = 0

    def sentence(self, language: str) -> str:
        words = _phrases()["words"][language]
        *others, last = map(_symbol, self.cards)
        one_point, points = words["points"]
        sentence: str = _phrases()[self.code][language].format(
            cards=f"{', '.join(others)} {words['and']} {last}" if others else last,
            suit=words["suit"][_suit(self.cards[0])],
            top=self.top is not None and _symbol(self.top),
            led=self.top is not None and words["suit"][_suit(self.top)],
            who=self.rival and words["who"][self.rival - 1],
            n=self.count,
            of=self.total,
            points=one_point if self.count == 1 else points.format(self.count),
        )
        return sentence


@dataclass(frozen=True)
class Purpose:
    """A play has one clause. A pass has up to three, which share its cards out."""

    clauses: tuple[Clause, ...]

    @property
    def code(self) -> str:
        return self.clauses[0].code

    @property
    def text(self) -> str:
        return self.text_in("en")

    def text_in(self, language: str) -> str:
        return " ".join(clause.sentence(language) for clause in self.clauses)

    def as_json(self) -> dict[str, str]:
        return {"code": self.code, "text": self.text}


def purpose_of(view: View, cards: Sequence[Card]) -> Purpose:
    """Of one legal card or, during the pass, of all the cards still to give."""
    position = _Position(view)
    if view.is_passing:
        return Purpose(tuple(_pass(position, sorted(cards, reverse=True))))
    return Purpose((next(_play(position, cards[0])),))


@cache
def _phrases() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("purposes.toml").read_text("utf-8"))


def _symbol(card: Card) -> str:
    return RANK_LETTERS[card // NUM_SUITS].replace("T", "10") + SUIT_SYMBOLS[_suit(card)]


def _suit(card: Card) -> Suit:
    return card % NUM_SUITS


def _same_suit(cards: Iterable[Card], card: Card) -> list[Card]:
    """Within a suit, a higher id is a higher card."""
    return [other for other in cards if _suit(other) == _suit(card) and other != card]


def _above(cards: Iterable[Card], card: Card) -> list[Card]:
    return [other for other in _same_suit(cards, card) if other > card]


def _below(cards: Iterable[Card], card: Card) -> list[Card]:
    return [other for other in _same_suit(cards, card) if other < card]


class _Position:
    """What a player can read from the table and their own cards."""

    def __init__(self, view: View) -> None:
        self.view, self.rules, self.hand = view, view.rules, view.hand
        self.info = view.info_states()[0]
        self.out = cards_in(unseen_cards(self.info))
        """The cards that the rivals hold."""
        self.trick = [card for _, card in view.trick]
        self.top = (
            max([self.trick[0], *_same_suit(self.trick, self.trick[0])]) if self.trick else None
        )
        self.winner = next((seat for seat, card in view.trick if card == self.top), None)
        self.to_play = [(view.seat + n) % NUM_SEATS for n in range(1, NUM_SEATS - len(self.trick))]
        self.standing: list[int] = (self.info["totals"] + self.info["points"]).tolist()
        """The match totals, with the points of this hand so far."""
        self.penalties = {
            seat: cards
            for seat, taken in enumerate(self.info["taken"])
            if (cards := _PENALTY_CARDS.intersection(cards_in(taken)))
        }
        self.is_queen_out = QUEEN_OF_SPADES in self.out and self.rules.queen_points > 0

    def clause(
        self, code: str, card: Card, rival: Seat | None = None, count: int = 0, total: int = 0
    ) -> Clause:
        to_the_left = None if rival is None else (rival - self.view.seat) % NUM_SEATS
        return Clause(code, (card,), self.top, to_the_left, count, total)

    def cost(self, cards: Iterable[Card]) -> int:
        return points_in(self.info["rules"], to_card_set(cards))

    def is_void(self, seat: Seat, card: Card) -> bool:
        """Whether `seat` has failed to follow the suit of `card`."""
        return card in cards_in(self.info["voids"][seat])

    def loses(self, card: Card) -> bool:
        """Whether the trick already holds a card that beats it."""
        return self.top is not None and (_suit(card) != _suit(self.top) or card < self.top)

    def wins(self, card: Card) -> bool:
        """Whether it is sure to take the trick."""
        can_follow = not all(self.is_void(seat, card) for seat in self.to_play)
        return not self.loses(card) and not (can_follow and _above(self.out, card))

    def is_highest(self, card: Card) -> bool:
        """Whether no card of ours in its suit, Q♠ aside, beats more of the cards that are out."""
        higher = [other for other in _above(self.hand, card) if other != QUEEN_OF_SPADES]
        return not higher or len(_above(self.out, card)) == len(_above(self.out, max(higher)))

    def is_lowest(self, card: Card) -> bool:
        lower = _below(self.hand, card)
        return not lower or len(_below(self.out, card)) == len(_below(self.out, min(lower)))

    def is_high(self, card: Card) -> bool:
        """Our best card of a suit, 10 or more, while a rival could still play under it."""
        return card >= _LOWEST_HIGH_CARD and self.is_highest(card) and bool(_below(self.out, card))

    def strength(self) -> float:
        """The share of its suit's outstanding cards that each of ours beats, on average."""
        return fmean(
            len(_below(self.out, card)) / len(rest) if (rest := _same_suit(self.out, card)) else 1
            for card in self.hand
        )

    def moon_share(self, seat: Seat) -> float | None:
        """The share of the penalty points that `seat` has, if it can still shoot the moon."""
        if self.rules.moon == "none" or self.penalties.keys() - {seat}:
            return None
        return self.cost(self.penalties.get(seat, ())) / self.cost(_PENALTY_CARDS)

    def shooter(self) -> Seat | None:
        """The rival who has taken every penalty card so far, and enough of them to matter."""
        rivals = self.penalties.keys() - {self.view.seat}
        return next((seat for seat in rivals if (self.moon_share(seat) or 0) >= _THREAT), None)

    def is_going_for_moon(self) -> bool:
        if (share := self.moon_share(self.view.seat)) is None:
            return False
        return share >= _MOON_SHARE or self.strength() >= _MOON_STRENGTH

    def reaches_limit(self, seat: Seat, points: int = 0) -> bool:
        total = self.standing[seat] + points
        return total >= self.rules.match_points and total not in self.rules.reset_totals

    def lead(self, but: Seat) -> int:
        """How far we are ahead of the better of the two rivals other than `but`."""
        others = [self.standing[seat] for seat in set(range(NUM_SEATS)) - {self.view.seat, but}]
        return min(others) - self.standing[self.view.seat]


def _play(position: _Position, card: Card) -> Iterator[Clause]:
    if len(position.view.legal) == 1:
        yield position.clause("only_card", card)
    if is_decided(position.info):
        yield position.clause("nothing_at_stake", card)
    yield from _for_the_match(position, card)
    yield from _for_the_moon(position, card)
    has_jack = JACK_OF_DIAMONDS in position.trick or (
        card == JACK_OF_DIAMONDS and position.wins(card)
    )
    if has_jack and position.rules.jack_points < 0 and not position.loses(card):
        yield position.clause("take_jack", card, count=-position.rules.jack_points)
    if position.top is None:
        yield from _lead(position, card)
    elif position.loses(card) and card == QUEEN_OF_SPADES and position.rules.queen_points:
        yield position.clause("drop_queen", card)
    elif _suit(card) != _suit(position.top):
        yield from _discard(position, card)
    elif position.loses(card):
        ducks = _below(position.hand, position.top)
        yield position.clause("duck_high" if card == max(ducks) > min(ducks) else "duck", card)
    else:
        yield from _go_over(position, card)


def _for_the_match(position: _Position, card: Card) -> Iterator[Clause]:
    """Points that would take the trick's winner to the limit are kept back, or handed over."""
    if (winner := position.winner) is None or position.reaches_limit(winner):
        return

    def ends_match(played: Card) -> bool:
        points = position.cost([*position.trick, played])
        return position.loses(played) and position.reaches_limit(winner, points)

    lead, is_ended = position.lead(but=winner), ends_match(card)
    if lead > 0 and is_ended and position.cost([card]) > 0:
        yield position.clause("end_match", card, winner)
    if lead < 0 and not is_ended and any(map(ends_match, position.view.legal)):
        yield position.clause("spare", card, winner)


def _for_the_moon(position: _Position, card: Card) -> Iterator[Clause]:
    has_points = not _PENALTY_CARDS.isdisjoint([*position.trick, card])
    if position.is_going_for_moon():
        if position.loses(card):
            could_give_points = not _PENALTY_CARDS.isdisjoint(position.view.legal)
            is_for_moon = could_give_points and not has_points
        else:
            is_under_way = has_points or position.view.seat in position.penalties
            is_for_moon = is_under_way and position.wins(card)
        if is_for_moon:
            yield position.clause("shoot_moon", card)

    if (shooter := position.shooter()) is None:
        return
    may_take = shooter == position.winner or shooter in position.to_play
    # Their own moon takes their points back, and is all that can keep the match going.
    if position.reaches_limit(shooter) and position.lead(but=shooter) < 0:
        if position.loses(card) and (may_take or not has_points):
            yield position.clause("allow_moon", card, shooter)
    elif not position.loses(card):
        could_duck = position.top is None or any(map(position.loses, position.view.legal))
        is_strong = position.is_highest(card) and (position.wins(card) or card >= _LOWEST_HIGH_CARD)
        if has_points and could_duck and may_take and is_strong:
            yield position.clause("block_moon", card, shooter)
    elif card in _PENALTY_CARDS and card != QUEEN_OF_SPADES and not may_take:
        yield position.clause("stop_moon", card, shooter)
    elif may_take and card != QUEEN_OF_SPADES:
        hearts = [heart for heart in position.view.legal if _suit(heart) == HEARTS]
        is_kept = hearts and card != max(hearts) and position.loses(max(hearts))
        if is_kept and position.is_high(max(hearts)):
            yield position.clause("guard_moon", card, shooter)


def _lead(position: _Position, card: Card) -> Iterator[Clause]:
    higher, lower = _above(position.out, card), _below(position.out, card)
    kept, is_spade = _same_suit(position.hand, card), _suit(card) == SPADES
    if card == QUEEN_OF_SPADES and position.rules.queen_points:
        if higher:
            yield position.clause("lead_queen", card)
        yield position.clause("take_points", card, count=position.cost([card]))
    if is_spade and position.is_queen_out and card < QUEEN_OF_SPADES:
        yield position.clause("smoke_queen", card)
    if higher and not lower:
        yield position.clause("give_up_lead", card)
    if not kept and (higher or lower):
        yield position.clause("empty_suit", card)
    if len(higher) > len(lower) and position.is_lowest(card):
        yield position.clause("lead_low", card, count=len(higher), total=len(higher + lower))
    if position.is_high(card):
        has_void = any(position.is_void(seat, card) for seat in position.to_play)
        is_clean = _suit(card) != HEARTS and not (is_spade and position.is_queen_out)
        if is_clean and not has_void and len(higher + lower) >= _PLENTY_OUT:
            yield position.clause("lead_high", card, count=len(higher + lower))
        yield position.clause("shed_high", card)
    if higher or lower:
        yield from _with_an_eye_on_later(position, card)
    if higher:
        yield position.clause("offer_lead", card)
    yield position.clause("keep_lead", card)


def _go_over(position: _Position, card: Card) -> Iterator[Clause]:
    """Following suit with a card that is winning, for now."""
    legal, points = position.view.legal, position.cost([*position.trick, card])
    is_sure, is_high = position.wins(card), position.is_high(card)
    can_duck = any(map(position.loses, legal))
    if _suit(card) == SPADES and card != QUEEN_OF_SPADES and position.rules.queen_points:
        if QUEEN_OF_SPADES in legal and not (position.loses(QUEEN_OF_SPADES) or can_duck):
            yield position.clause("keep_queen", card, count=position.rules.queen_points)
        if position.is_queen_out and position.to_play and card < QUEEN_OF_SPADES:
            yield position.clause("stay_under_queen", card)
    if is_high and not points:
        if not position.to_play:
            yield position.clause("win_safely", card)
        if len(position.view.plays) < NUM_SEATS and position.rules.clean_first_trick:
            yield position.clause("win_first_trick", card)
    is_top = position.is_highest(card) and card != QUEEN_OF_SPADES
    if is_top and all(map(position.wins, legal)):
        yield position.clause("win_anyway", card)
    if not (can_duck or is_sure) and position.is_lowest(card):
        yield position.clause("play_low", card)
    if is_top and _below(position.out, card):
        if is_sure and points > 0:
            yield position.clause("pay_now", card, count=points)
        yield position.clause("shed_high", card)
    if is_sure:
        yield position.clause("take_points" if points else "take_lead", card, count=points)
    yield position.clause("keep_low", card)


def _discard(position: _Position, card: Card) -> Iterator[Clause]:
    if _suit(card) == SPADES and card > QUEEN_OF_SPADES and position.is_queen_out:
        yield position.clause("discard_high_spade", card)
    if _suit(card) == HEARTS:
        yield position.clause("discard_high" if position.is_high(card) else "discard_heart", card)
    if not _same_suit(position.hand, card) and _same_suit(position.out, card):
        yield position.clause("empty_suit", card)
    if position.is_high(card):
        yield position.clause("discard_high", card)
    if position.is_highest(card) and _below(position.out, card):
        yield position.clause("discard_winner", card)
    if _same_suit(position.out, card):
        yield from _with_an_eye_on_later(position, card)
    yield position.clause("discard", card)


def _with_an_eye_on_later(position: _Position, card: Card) -> Iterator[Clause]:
    """What giving up a card does for the rest of its suit."""
    kept = _same_suit(position.hand, card)
    if not position.is_lowest(card):
        yield position.clause("keep_low", card)
    if 0 < len(kept) <= _SHORT_SUIT:
        yield position.clause("shorten_suit", card, count=len(kept))


def _pass(position: _Position, cards: list[Card]) -> Iterator[Clause]:
    """Each rule speaks for those of the cards that no earlier one has."""
    kept = [card for card in position.hand if card not in cards]
    is_strong = sum(card >= _LOWEST_HIGH_CARD for card in kept) >= _MOON_HIGH_CARDS
    if position.rules.moon != "none" and is_strong and max(cards) < _LOWEST_HIGH_CARD:
        yield Clause("pass_for_moon", tuple(cards))
        return
    rest = cards
    for code, applies, count in _pass_rules(position, kept):
        if chosen := tuple(card for card in rest if card in applies):
            yield Clause(code, chosen, count=count)
            rest = [card for card in rest if card not in chosen]


def _pass_rules(position: _Position, kept: list[Card]) -> Iterator[tuple[str, Sequence[Card], int]]:
    """A code, the cards that it is true of, and its count."""
    rules = position.rules
    suits = [range(suit, NUM_CARDS, NUM_SUITS) for suit in range(NUM_SUITS)]
    lengths = [sum(card in suit for card in kept) for suit in suits]
    if rules.queen_points:
        yield "pass_queen", [QUEEN_OF_SPADES], rules.queen_points
        if QUEEN_OF_SPADES not in kept:
            yield "pass_high_spades", _above(suits[SPADES], QUEEN_OF_SPADES), 0
    for suit, length in zip(suits, lengths, strict=True):
        if not length:
            yield "pass_suit", suit, 0
    if _ACE_OF_HEARTS in kept and rules.moon != "none":
        yield "pass_heart", suits[HEARTS], 0
    yield "pass_high", range(_LOWEST_HIGH_CARD, NUM_CARDS), 0
    if not rules.lead_any_club:
        yield "pass_opening", [TWO_OF_CLUBS], 0
    for suit, length in zip(suits, lengths, strict=True):
        if length <= _SHORT_SUIT:
            yield "pass_shorten", suit, length
        yield "pass_keep_low", [card for card in suit if _below(kept, card)], 0
        yield "pass_spare", suit, length
