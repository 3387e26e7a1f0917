"""A `View` is what one seat knows, in plain Python values: all that an agent is given."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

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
from kafa.envs.engine.hand import play_card, start_hand
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.table import (
    DIRECTION_NAMES,
    HAND_OVER,
    PASSING,
    PLAYING,
    InfoStates,
    new_tables,
    received_cards,
    rules_of,
    seat_after,
)
from kafa.envs.observation import OBSERVATION_SIZE, Observation, write_observation
from kafa.envs.rules import Rules

_CARDS = frozenset(range(NUM_CARDS))
_PLAYS = {(seat, card): card * NUM_SEATS + seat for seat in range(NUM_SEATS) for card in _CARDS}
"""Each play as a byte."""
_MAX_TOTAL = 2**31 - 1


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
    scores: tuple[int, ...] | None = field(default=None, repr=False, compare=False)
    """Those of a finished hand. Under `moon = "choose"`, the other fields do not settle them."""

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
        write_observation(self.info_states()[0], int(self.seat), observation)
        return observation

    def info_states(self) -> InfoStates:
        """The same knowledge as kernels and batched agents take it: an array of one `InfoState`."""
        plays: list[Any] = [*map(_PLAYS.get, map(tuple, self.plays))]  # type: ignore[arg-type]
        self._check_ranges(plays)
        info_states = InfoStates(new_tables(self.rules))
        if any(self.totals):
            info_states["totals"] = self.totals
        _rebuild(
            info_states,
            int(self.seat),
            DIRECTION_NAMES.index(self.pass_direction),
            self.is_passing,
            to_card_set(self.hand),
            to_card_set(self.legal),
            to_card_set(self.passed),
            to_card_set(self.received),
            bytes(plays),
        )
        if self.scores is not None and len(self.plays) == NUM_CARDS:
            info_states["points"] = self.scores
        return info_states

    @classmethod
    def from_table(cls, table: Any, seat: Seat) -> "View":
        """What `seat` knows of a table record, or of its own `InfoState`."""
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
            scores=tuple(table["points"].tolist()) if table["phase"] == HAND_OVER else None,
        )

    def _repr_html_(self) -> str:
        from kafa.envs.notebook import cards_html  # It imports this module.

        return cards_html([self])

    def _check_ranges(self, plays: list[int | None]) -> None:
        """Anyone can build a view, and compiled code must never see an unchecked index."""
        cards = (*self.hand, *self.legal, *self.passed, *self.received)
        for name, is_valid in (
            ("seat", self.seat in range(NUM_SEATS)),
            ("cards", _CARDS.issuperset(cards) and len(self.hand) <= HAND_SIZE),
            ("legal", set(self.legal) <= set(self.hand)),
            ("plays", len(plays) <= NUM_CARDS and None not in plays),
            ("pass_direction", self.pass_direction in DIRECTION_NAMES),
            ("totals", len(self.totals) == NUM_SEATS and max(map(abs, self.totals)) <= _MAX_TOTAL),
            ("scores", self.scores is None or len(self.scores) == NUM_SEATS),
        ):
            if not is_valid:
                value = getattr(self, name, cards)
                raise BadInput(f"A view's {name} cannot be {quote(value)}.")


@kernel
def _rebuild(
    info_states: InfoStates,
    seat: Seat,
    direction: int,
    is_passing: bool,
    hand: CardSet,
    legal: CardSet,
    passed: CardSet,
    received: CardSet,
    plays: bytes,
) -> None:
    info = info_states[0]
    start_hand(info, direction)
    info.phase = PASSING if is_passing else PLAYING
    for number in range(len(plays)):
        info.turn = plays[number] % NUM_SEATS
        play_card(info, plays[number] // NUM_SEATS)
    info.turn, info.legal = seat, legal
    info.hands[seat] = hand
    info.passed[seat_after(seat, -direction)] = received
    info.passed[seat] = passed
