"""One table for Python callers: the engine, with every input checked."""

import copy
from typing import Any

from kafa.configs.errors import BadInput
from kafa.envs.cards import NUM_SEATS, Card, Seat, cards_in, check_seat
from kafa.envs.engine.episodes import (
    close_hand,
    dealer_of,
    restart_hand,
    start_episode,
    start_next_hand,
)
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.rng import Key, check_seed
from kafa.envs.engine.scoring import sweeper, win_share
from kafa.envs.engine.table import DIRECTION_NAMES, HAND_OVER, NO_SEAT, Tables, new_tables, rules_of
from kafa.envs.legality import check_action, parse_deal, parse_direction
from kafa.envs.notebook import cards_html
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.envs.view import View


class Game:
    """A hand or a match that stops after each hand until `next_hand()`.

    Its deals follow from `key`; `deal` and `pass_direction` fix those of the first hand.
    A copy is an independent game, which is all that look-ahead search needs.
    """

    def __init__(
        self,
        rules: RulesLike = DEFAULT_RULES,
        key: Key = 0,
        *,
        is_match: bool = False,
        deal: Any = None,
        pass_direction: str | None = None,
    ) -> None:
        self.rules = Rules.load(rules)
        self.tables = new_tables(self.rules, is_match=is_match)
        self.is_over = False
        start_episode(self.table, check_seed(key))
        if deal is not None or pass_direction is not None:
            self.redeal(deal, pass_direction)

    @classmethod
    def from_tables(cls, tables: Tables) -> "Game":
        """A lone hand that goes on at an array of one table record."""
        game = cls.__new__(cls)
        game.rules, game.tables = rules_of(tables[0]), tables
        game.is_over = game.is_hand_over
        return game

    def __copy__(self) -> "Game":
        return copy.deepcopy(self)

    def _repr_html_(self) -> str:
        return cards_html([self.view(seat) for seat in range(NUM_SEATS)])

    @property
    def table(self) -> Any:
        """The table's record, hidden cards and all."""
        return self.tables[0]

    def redeal(self, deal: Any = None, pass_direction: str | None = None) -> None:
        """Replace the cards or the direction of a hand in which nobody has moved yet."""
        table = self.table
        if table["num_played"] or table["passed"].any():
            raise BadInput("A hand cannot be dealt again after its first move.")
        direction = int(table["direction"])
        if pass_direction is not None:
            direction = parse_direction(pass_direction, self.rules)
        if deal is not None:
            table["hands"] = parse_deal(deal)
        restart_hand(table, direction)

    def move(self, action: Any) -> None:
        """The seat to act passes or plays a card. An illegal one changes nothing."""
        table = self.table
        apply_card(table, check_action(table, action))
        if table["phase"] == HAND_OVER:
            self.is_over = close_hand(table)

    def next_hand(self) -> None:
        if self.is_over or not self.is_hand_over:
            raise BadInput("The match is over." if self.is_over else "The hand is not over.")
        start_next_hand(self.table)

    def view(self, seat: Seat | None = None) -> View:
        """What `seat` knows; by default, the seat to act."""
        return View.from_table(self.table, self.turn if seat is None else check_seat(seat))

    @property
    def turn(self) -> Seat:
        return int(self.table["turn"])

    @property
    def hands(self) -> list[tuple[Card, ...]]:
        return [cards_in(hand) for hand in self.table["hands"]]

    @property
    def pass_direction(self) -> str:
        return DIRECTION_NAMES[int(self.table["direction"])]

    @property
    def is_hand_over(self) -> bool:
        return bool(self.table["phase"] == HAND_OVER)

    @property
    def points(self) -> list[int]:
        """Points taken so far in this hand; once it is over, its scores."""
        return [int(points) for points in self.table["points"]]

    @property
    def totals(self) -> list[int]:
        """The match totals after the last finished hand."""
        return [int(total) for total in self.table["totals"]]

    @property
    def sweeper(self) -> Seat | None:
        """The seat that has all 14 penalty cards: the shooter, under rules with a moon."""
        seat = sweeper(self.table)
        return None if seat == NO_SEAT else seat

    @property
    def dealer(self) -> Seat | None:
        return dealer_of(self.table) if self.rules.has_dealer else None

    @property
    def winners(self) -> list[Seat]:
        """The seats that share the win; none until the game is over."""
        scores = self.table["totals" if self.table["is_match"] else "points"]
        return [seat for seat in range(NUM_SEATS) if self.is_over and win_share(scores, seat)]
