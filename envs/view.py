"""A `View` is what one seat knows, in plain Python values: all that an agent is given."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import (
    HAND_SIZE,
    NUM_CARDS,
    NUM_SEATS,
    Card,
    CardSet,
    Seat,
    cards_in,
    to_card_set,
)
from kafa.envs.encoding.observation import OBSERVATION_SIZE, Observation, write_observation
from kafa.envs.engine.hand import play_card, start_hand
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.table import (
    DIRECTION_NAMES,
    PASSING,
    PLAYING,
    Sights,
    new_tables,
    received_cards,
    rules_of,
    seat_after,
)
from kafa.envs.rules import Rules

_CARDS = frozenset(range(NUM_CARDS))
_PLAYS = frozenset((seat, card) for seat in range(NUM_SEATS) for card in _CARDS)
_MAX_TOTAL = 2**31 - 1


def check_seat(seat: Any) -> Seat:
    if isinstance(seat, bool) or not isinstance(seat, Integral) or seat not in range(NUM_SEATS):
        raise BadInput(f"A seat is 0, 1, 2 or 3, not {quote(seat)}.")
    return int(seat)


@dataclass(frozen=True, slots=True)
class View:
    """One seat's knowledge. Card tuples are sorted by id, and seats are absolute."""

    seat: Seat
    hand: tuple[Card, ...]
    """During the pass, without the cards already in `passed`."""
    legal: tuple[Card, ...]
    """Empty when the seat is not to act."""
    passed: tuple[Card, ...]
    received: tuple[Card, ...]
    plays: tuple[tuple[Seat, Card], ...]
    pass_direction: str
    totals: tuple[int, ...]
    rules: Rules

    @property
    def is_passing(self) -> bool:
        return (
            self.pass_direction != "hold"
            and not (self.plays or self.received)
            and len(self.hand) + len(self.passed) == HAND_SIZE
        )

    @property
    def trick(self) -> tuple[tuple[Seat, Card], ...]:
        """The plays of the unfinished trick."""
        return self.plays[len(self.plays) - len(self.plays) % NUM_SEATS :]

    def observation(self) -> Observation:
        """The float32 vector that `hearts_v0` gives this seat."""
        observation = np.empty(OBSERVATION_SIZE, np.float32)
        write_observation(self.sights()[0], int(self.seat), observation)
        return observation

    def sights(self) -> Sights:
        """The same knowledge as kernels and batched agents take it: an array of one `Sight`."""
        self._check_ranges()
        sights = Sights(new_tables(self.rules))
        sights["totals"] = self.totals
        _rebuild(
            sights,
            int(self.seat),
            DIRECTION_NAMES.index(self.pass_direction),
            self.is_passing,
            to_card_set(self.hand),
            to_card_set(self.legal),
            to_card_set(self.passed),
            to_card_set(self.received),
            np.array(self.plays, np.int64).reshape(-1, 2),
        )
        return sights

    @classmethod
    def from_table(cls, table: Any, seat: Seat) -> "View":
        """What `seat` knows of a table record, or of its own `Sight`."""
        num_played = table["num_played"]
        players, cards = table["players"][:num_played], table["plays"][:num_played]
        return cls(
            seat=seat,
            hand=cards_in(table["hands"][seat]),
            legal=cards_in(table["legal"]) if table["turn"] == seat else (),
            passed=cards_in(table["passed"][seat]),
            received=cards_in(received_cards(table, seat)),
            plays=tuple(zip(players.tolist(), cards.tolist(), strict=True)),
            pass_direction=DIRECTION_NAMES[table["direction"]],
            totals=tuple(table["totals"].tolist()),
            rules=rules_of(table),
        )

    def _check_ranges(self) -> None:
        """Anyone can build a view, and compiled code must never see an unchecked index."""
        cards = (*self.hand, *self.legal, *self.passed, *self.received)
        for field, is_valid in (
            ("seat", self.seat in range(NUM_SEATS)),
            ("cards", _CARDS.issuperset(cards) and len(self.hand) <= HAND_SIZE),
            ("legal", set(self.legal) <= set(self.hand)),
            ("plays", len(self.plays) <= NUM_CARDS and _PLAYS.issuperset(map(tuple, self.plays))),
            ("pass_direction", self.pass_direction in DIRECTION_NAMES),
            ("totals", len(self.totals) == NUM_SEATS and max(map(abs, self.totals)) <= _MAX_TOTAL),
        ):
            if not is_valid:
                value = getattr(self, field, cards)
                raise BadInput(f"A view's {field} cannot be {quote(value)}.")


@kernel
def _rebuild(
    sights: Sights,
    seat: Seat,
    direction: int,
    is_passing: bool,
    hand: CardSet,
    legal: CardSet,
    passed: CardSet,
    received: CardSet,
    plays: NDArray[np.int64],
) -> None:
    sight = sights[0]
    start_hand(sight, direction)
    sight.phase = PASSING if is_passing else PLAYING
    for number in range(len(plays)):
        sight.turn = plays[number, 0]
        play_card(sight, plays[number, 1])
    sight.turn, sight.legal = seat, legal
    sight.hands[seat] = hand
    sight.passed[seat_after(seat, -direction)] = received
    sight.passed[seat] = passed
