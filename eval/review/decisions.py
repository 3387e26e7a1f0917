"""Reviews one seat's decisions in one finished hand."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.agents.search.explain import reason_for
from kafa.agents.search.lookahead import Figures, LookAhead, Outcomes
from kafa.envs.cards import NUM_SUITS, PASS_SIZE, Seat, cards_in, check_seat, to_card_set
from kafa.envs.engine.rng import Key, Stream, derive, root_key
from kafa.envs.engine.table import InfoStates, rules_of
from kafa.envs.position import position_of
from kafa.envs.rules import Rules
from kafa.envs.view import View
from kafa.eval.records.moves import finished_hand, moves_of
from kafa.eval.review.judging import BEST, CHOSEN, POLICY, judge
from kafa.eval.review.results import DEFAULT_DEALS, Decision, check_deals
from kafa.eval.side_estimates import points_at_stake
from kafa.eval.statistics import Estimate, Moments, Ratio

__all__ = ["DEFAULT_DEALS", "Decision", "review_seat"]

LEAST_MISTAKE = 0.02
"""As a share of the points in a hand: half a point in Maça Kızı."""

_LEAST_CHANCE = 0.01
_NOTHING = Estimate(0.0, 0.0, 0.0)
_UNUSUAL_POINTS, _UNUSUAL_CHANCE = 0.25, 0.1  # How far a rare deal may lie from the others.


@lru_cache(maxsize=8)
def look_ahead_for(rules: Rules) -> LookAhead:
    return LookAhead.load(rules)


def review_seat(
    table: Any,
    seat: Seat,
    totals: Sequence[int] | None = None,
    deals: int = DEFAULT_DEALS,
    seed: int = 0,
) -> list[Decision]:
    """The decisions of `seat` at a finished table. In a match, give the totals before the hand."""
    look, hand = look_ahead_for(rules_of(table)), finished_hand(table, totals)
    return review_decisions(look, hand, check_seat(seat), check_deals(deals), seed)


def review_decisions(
    look: LookAhead, hand: NDArray[Any], seat: Seat, deals: int, seed: int
) -> list[Decision]:
    """The decisions of `seat` in an array of one `FINISHED_HAND`, in order of play."""
    info_states, cards = moves_of(hand)
    decisions = list(_unjudged(info_states, cards.tolist(), seat))
    if not decisions:
        return []
    rows, outcomes = judge(
        look,
        InfoStates(info_states[[decision.move - 1 for decision in decisions]]),
        np.array([to_card_set(decision.cards) for decision in decisions]),
        np.array([_key_of(decision.view, seed) for decision in decisions]),
        deals,
    )
    margins = outcomes.margins().mean(2)
    for place, row in enumerate(rows):
        loss = float(margins[place, POLICY] - margins[place, CHOSEN])
        decision = replace(decisions[row], loss_to_pretrained=loss)
        is_best = outcomes.moves[place, BEST] == outcomes.moves[place, CHOSEN]
        decisions[row] = decision if is_best else _measured(decision, outcomes.of(place))
    return decisions


def _unjudged(info_states: InfoStates, cards: list[int], seat: Seat) -> Iterator[Decision]:
    for place in np.flatnonzero(info_states["turn"] == seat).tolist():
        view = View.from_table(info_states[place], seat)
        if len(view.legal) == 1 or (view.is_passing and view.passed):
            continue
        chosen = tuple(cards[place : place + (PASS_SIZE if view.is_passing else 1)])
        chance = _NOTHING if info_states[place]["is_match"] else None
        yield Decision(view, place + 1, _kind_of(view), chosen, chosen, _NOTHING, chance, 0.0)


def _kind_of(view: View) -> str:
    if view.is_passing:
        return "pass"
    if not view.trick:
        return "lead"
    _, led = view.trick[0]
    return "follow" if view.legal[0] % NUM_SUITS == led % NUM_SUITS else "discard"


def _key_of(view: View, seed: int) -> Key:
    """From the position alone, so that neither hidden cards nor the rest of the file count."""
    digest = blake2b(json.dumps(position_of(view)).encode(), digest_size=7).digest()
    return derive(root_key(seed, Stream.AGENT), int.from_bytes(digest))


def _measured(decision: Decision, outcomes: Outcomes) -> Decision:
    stake = points_at_stake(decision.view.rules)
    loss = _lead(outcomes.margins(), _UNUSUAL_POINTS * stake)
    chance = decision.win_chance_loss and _lead(outcomes.win_chances(), _UNUSUAL_CHANCE)
    # In a match, a move that costs points is no mistake if it is the way to win.
    severity = _lead(outcomes.values(), _UNUSUAL_POINTS * stake)
    # To a seat that can hardly win, a sliver of a chance is worth many points, but not a mention.
    matters = loss.value >= LEAST_MISTAKE * stake or bool(chance and chance.value >= _LEAST_CHANCE)
    is_mistake = matters and severity.low > 0 and severity.value >= LEAST_MISTAKE * stake
    return replace(
        decision,
        best=cards_in(outcomes.moves[0, BEST]),
        loss=loss,
        win_chance_loss=chance,
        severity=severity.value,
        is_mistake=is_mistake,
        reason=reason_for(outcomes, 0, CHOSEN, against=BEST).text if is_mistake else None,
    )


def _lead(figures: Figures, swing: float) -> Estimate:
    """The best move's lead over the chosen one, paired by deal."""
    leads = figures[0, BEST] - figures[0, CHOSEN]
    return Moments(np.stack([leads, np.ones_like(leads)], axis=1)).mean(Ratio(0, 1), swing)
