"""Measures one seat's decisions in one finished hand.

Every figure comes from the seat's info state, so the review can have no hindsight. Three moves are
compared at each decision: the one that was made, `pretrained`'s, and the best that the expert's
search finds. `pretrained` rolls them out in fresh deals of the hidden cards. The deals
that chose the best move are not used again, since the best of several noisy means shows a lead
even where all the moves are equal.

A quick search screens every decision. Where it finds a mistake, the expert itself has the last
word on the best move, so a player who follows its hints is never faulted.

A move's loss to `pretrained`'s is minus its advantage under that policy. By the performance
difference lemma, a hand's sum of these is on average the whole gap between the two players.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.agents.purpose_rules import natural_move
from kafa.agents.search import expert
from kafa.agents.search.candidates import likely_moves
from kafa.agents.search.explain import compared
from kafa.agents.search.lookahead import LookAhead, Outcomes
from kafa.agents.search.options import NOTABLE_CHANCE, NOTABLE_LOSS
from kafa.agents.search.search import best_slot
from kafa.agents.search.values import Figures
from kafa.envs.cards import NUM_SUITS, PASS_SIZE, CardSet, Seat, cards_in, check_seat, to_card_set
from kafa.envs.engine.hand import equivalent_cards
from kafa.envs.engine.rng import Key, Stream, derive, root_key
from kafa.envs.engine.scoring import is_decided
from kafa.envs.engine.table import PASSING, InfoStates, rules_of
from kafa.envs.position import position_of
from kafa.envs.rules import Rules
from kafa.envs.view import View
from kafa.eval.records.moves import finished_hand, moves_of
from kafa.eval.review.results import DEFAULT_DEALS, Decision, check_deals
from kafa.eval.statistics import Estimate, Moments, Ratio
from kafa.eval.tally import points_at_stake

CHOSEN, POLICY, BEST = range(3)
"""The slots of the moves that are compared."""

_SCREENED_SHARE = 1 / 2  # Of the deals that measure.
# `pretrained` reads the rivals' play, so deals that fit it loosely would undervalue its moves.
_PROPOSALS = 12
_NOTHING = Estimate(0.0, 0.0, 0.0)
# How far a rare deal may lie from the others: as a share of a hand's points, and in win chance.
_POINTS_SWING, _CHANCE_SWING = 0.25, 0.1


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
    info_states, screened = moves_of(hand).info_states, max(round(deals * _SCREENED_SHARE), 2)
    adviser = expert.ExpertAgent(look, seed, max(expert.DEFAULT_DEALS * deals // DEFAULT_DEALS, 2))
    # A quicker policy would spoil some of `pretrained`'s plans, and so undervalue its moves.
    judge = replace(
        look, rollout_policy=look.policy, opponent_model=look.policy, proposals=_PROPOSALS
    )

    def review(decision: Decision) -> Decision:
        root = InfoStates(info_states[decision.move - 1 : decision.move])
        key, chosen = _key_of(decision.view, seed), to_card_set(decision.cards)
        to_policy, best = _other_moves(look, root, key, screened)

        def measure(best: CardSet) -> Decision:
            # The chosen move stands in for any that is equivalent to it.
            moves = [chosen if _is_same(root[0], chosen, it) else it for it in (to_policy, best)]
            distinct = list(dict.fromkeys([chosen, *moves]))
            if len(distinct) == 1:
                return decision
            outcomes = judge.roll_out(root, np.array(distinct), key, deals, first_deal=screened)
            return _measured(decision, outcomes.of([CHOSEN, *map(distinct.index, moves)]))

        measured = measure(best)
        if not measured.is_mistake:
            return measured
        advised = to_card_set(adviser.appraise(decision.view).options[0].cards)
        return measured if _is_same(root[0], best, advised) else measure(advised)

    return list(map(review, _decisions_in(hand, seat)))


def _decisions_in(hand: NDArray[Any], seat: Seat) -> Iterator[Decision]:
    """Each as it stands if nothing better is found."""
    info_states, cards = moves_of(hand)
    for place in np.flatnonzero(info_states["turn"] == seat).tolist():
        view = View.from_table(info_states[place], seat)
        if len(view.legal) == 1 or (view.is_passing and view.passed):
            continue
        chosen = tuple(cards[place : place + (PASS_SIZE if view.is_passing else 1)].tolist())
        chance = _NOTHING if info_states[place]["is_match"] else None
        yield Decision(hand, seat, place + 1, _kind_of(view), chosen, chosen, _NOTHING, chance)


def _kind_of(view: View) -> str:
    if view.is_passing:
        return "pass"
    if not view.trick:
        return "lead"
    _, led = view.trick[0]
    return "follow" if view.legal[0] % NUM_SUITS == led % NUM_SUITS else "discard"


def _other_moves(
    look: LookAhead, root: InfoStates, key: Key, deals: int
) -> tuple[CardSet, CardSet]:
    """`pretrained`'s move, and the best that a search of so many deals finds."""
    with look.models_for(root) as models:
        moves, priors = likely_moves(models.players.policy, root)
        slot = 0 if is_decided(root[0]) else best_slot(models, root, moves, priors, key, deals)
    return int(moves[0]), int(moves[slot])


def _is_same(info: Any, move: CardSet, other: CardSet) -> bool:
    if info["phase"] == PASSING:
        return bool(move == other)
    return bool(is_decided(info) or equivalent_cards(info, cards_in(move)[0]) & other)


def _key_of(view: View, seed: int) -> Key:
    """From the position alone, so that neither hidden cards nor the rest of the file count."""
    digest = blake2b(json.dumps(position_of(view)).encode(), digest_size=7).digest()
    return derive(root_key(seed, Stream.AGENT), int.from_bytes(digest))


def _measured(decision: Decision, outcomes: Outcomes) -> Decision:
    margins, (chosen, _, best) = outcomes.margins(), outcomes.moves
    to_policy = float((margins[POLICY] - margins[CHOSEN]).mean())
    if best == chosen:
        return replace(decision, loss_to_pretrained=to_policy)

    stake = points_at_stake(rules_of(outcomes.root[0]))
    loss = _lead_of_best(margins, _POINTS_SWING * stake)
    chance = decision.win_chance_loss and _lead_of_best(outcomes.win_chances(), _CHANCE_SWING)
    severity = _lead_of_best(outcomes.values(), _POINTS_SWING * stake)
    # In a match, a move that costs points is no mistake if it is the way to win. Where the match
    # is as good as settled either way, points are all that is left to lose.
    costs_points = loss.value >= NOTABLE_LOSS * stake and max(loss.low, severity.low) > 0
    costs_chance = bool(chance and chance.value >= NOTABLE_CHANCE and severity.low > 0)
    is_mistake = severity.value > 0 and (costs_points or costs_chance)
    pair, chances = outcomes.of([BEST, CHOSEN]), np.ones(margins.shape[1])
    cause, contrast = compared(pair, chances) if is_mistake else (None, None)
    return replace(
        decision,
        best=cards_in(natural_move(outcomes.root[0], best)),
        loss=loss,
        win_chance_loss=chance,
        loss_to_pretrained=to_policy,
        severity=severity.value,
        cause=cause,
        contrast=contrast,
    )


def _lead_of_best(figures: Figures, swing: float) -> Estimate:
    """The best move's lead over the chosen one, paired by deal. `figures` is (3, D)."""
    leads = figures[BEST] - figures[CHOSEN]
    return Moments(np.stack([leads, np.ones_like(leads)], axis=1)).mean(Ratio(0, 1), swing)
