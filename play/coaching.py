"""What the table teaches: a hint before a move, and a review after a hand.

Both use the person's view alone, and both name the expert's move for the same seed, so they agree
with each other and with `kafa advise`. The page words the figures; docs/table.md lists the fields.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from kafa.agents.advice import advise
from kafa.agents.purpose import LANGUAGES, Purpose
from kafa.envs.cards import NUM_SEATS, card_name
from kafa.envs.protocols import Agent
from kafa.envs.view import View
from kafa.eval.records.moves import finished_hand, moves_of
from kafa.eval.review.results import Decision
from kafa.play.match import HUMAN, Match, describe_plays, sorted_names

if TYPE_CHECKING:
    from kafa.agents.search.explain import Measure, Option, Reason

ADVICE_SEED = 0
MAX_MISTAKES = 3
LOST_CAUSE = 0.02
"""Below this chance of winning it, a match is called as good as gone."""

_DECIMALS = 4


def hint(agent: Agent, view: View) -> dict[str, Any]:
    """`best` is the card to play, or the three to pass; `ranking` runs from best to worst.

    An agent that looks ahead also gives `options`: what each choice is worth, and why.
    """
    advice = advise(agent, view, only_best=True)
    best, appraisal, shares = (
        advice.cards_to_pass or (advice.card,),
        advice.appraisal,
        advice.probabilities,
    )
    if appraisal:  # It leaves nothing to chance.
        shares = {card: float(card in best) for card in view.legal}
    order = dict.fromkeys([*best, *advice.ranking, *view.legal] if shares else best)
    answer = {
        "best": [card_name(card) for card in best],
        "purpose": _describe_purpose(advice.purpose),
        "ranking": [
            {
                "card": card_name(card),
                "probability": round(shares[card], _DECIMALS)
                if shares and not view.is_passing
                else None,
            }
            for card in order
        ],
    }
    if not appraisal:
        return answer
    return answer | {
        "options": [_describe_option(option) for option in appraisal.options],
        "measure": appraisal.measure,
        "danger": appraisal.danger and _describe_option(appraisal.danger),
    }


def review(match: Match, hints: Mapping[View, dict[str, Any]], hand: int) -> dict[str, Any]:
    """The worst mistakes of a finished hand, counted from 1. Following one of `hints` is none."""
    # These import torch, which a table of simple agents may never need.
    from kafa.agents.search.explain import NOTABLE_CHANCE, choose_measure
    from kafa.agents.search.lookahead import hand_points
    from kafa.agents.search.win_chances import win_chances
    from kafa.eval.review.judging import review_seat

    def was_hinted(decision: Decision) -> bool:
        hinted = hints.get(decision.view, {}).get("best", ())
        return set(hinted) == set(map(card_name, decision.cards))

    def chance_lost(decision: Decision) -> float:
        return decision.win_chance_loss.value if decision.win_chance_loss else 0.0

    before, tables = match.totals_before(hand), match.finished_hands[hand - 1]
    decisions = review_seat(tables[0], HUMAN, before, seed=ADVICE_SEED)
    mistakes = [each for each in decisions if each.is_mistake and not was_hinted(each)]
    info_states = moves_of(finished_hand(tables[0], before)).info_states
    measure = choose_measure(
        info_states, [(each.loss.value, chance_lost(each)) for each in mistakes]
    )

    def rank(decision: Decision) -> tuple[float, float]:
        """Each is ranked by the cost that is shown for it, and win chance comes before points."""
        is_by_chance = measure == "win_chance" and chance_lost(decision) >= NOTABLE_CHANCE
        return chance_lost(decision) * is_by_chance, decision.loss.value

    return {
        "hand": hand,
        "decisions": len(decisions),
        "score": match.sheet[hand - 1].scores[HUMAN],
        "hand_points": hand_points(info_states),
        "was_match_gone": win_chances(before, match.rules)[HUMAN] < LOST_CAUSE,
        "mistakes": [
            _describe_mistake(each, "win_chance" if rank(each)[0] else "points")
            for each in sorted(mistakes, key=rank, reverse=True)[:MAX_MISTAKES]
        ],
    }


def _describe_mistake(decision: Decision, measure: "Measure") -> dict[str, Any]:
    view = decision.view
    return {
        "trick_number": None if view.is_passing else len(view.plays) // NUM_SEATS + 1,
        "pass_direction": view.pass_direction,
        "trick": describe_plays(view.trick),
        "hand": sorted_names(view.hand),
        "legal": sorted_names(view.legal),
        "cards": sorted_names(decision.cards),
        "best": sorted_names(decision.best),
        "purpose": _describe_purpose(decision.purpose),
        "reason": _describe_reason(decision.cause),
        "measure": measure,
        "loss": decision.loss.value,
        "win_chance_loss": decision.win_chance_loss and decision.win_chance_loss.value,
    }


def _describe_option(option: "Option") -> dict[str, Any]:
    return {
        "cards": sorted_names(option.cards),
        "expected_points": option.expected_points,
        "win_chance": option.win_chance,
        "loss": option.loss,
        "loss_ci95": option.loss_ci95,
        "is_worse": option.is_worse,
        "reason": _describe_reason(option.reason),
    }


def _describe_purpose(purpose: Purpose) -> dict[str, Any]:
    return {**purpose.as_json(), "texts": {code: purpose.text_in(code) for code in LANGUAGES}}


def _describe_reason(reason: "Reason | None") -> dict[str, Any] | None:
    return {"code": reason.code, "value": reason.value, "other": reason.other} if reason else None
