"""What the table teaches: a hint before a move, and a review after a hand.

Both use the person's view alone. The review finds mistakes as `kafa review` does, and takes each
from the expert's hint, so the two never differ on a move or a figure. The page words the figures;
docs/table.md lists the fields.
"""

from typing import TYPE_CHECKING, Any

from kafa.agents.advice import advise
from kafa.agents.purpose import LANGUAGES, Purpose
from kafa.agents.search.lookahead import hand_points
from kafa.agents.search.win_chances import win_chances
from kafa.envs.cards import NUM_SEATS, card_name
from kafa.envs.protocols import Agent
from kafa.envs.view import View
from kafa.eval.review.judging import review_seat
from kafa.eval.review.results import Decision
from kafa.play.match import HUMAN, Match, describe_plays, sorted_names, trick_number

if TYPE_CHECKING:
    from kafa.agents.search.expert import ExpertAgent
    from kafa.agents.search.explain import Option, Reason

ADVICE_SEED = 0
MAX_MISTAKES = 3
LOST_CAUSE = 0.02
"""Below this chance of winning it, a match is called as good as gone."""

_DECIMALS = 4
_LEAST_CHANCE = 0.005  # A smaller one would be shown as 0%.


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


def review(match: Match, expert: "ExpertAgent", hand: int) -> dict[str, Any]:
    """The worst mistakes of a finished hand, counted from 1. Following a hint is none."""

    def was_hinted(decision: Decision) -> bool:
        return match.hints.get((hand, trick_number(decision.view))) == tuple(sorted(decision.cards))

    def rank(mistake: dict[str, Any]) -> tuple[float, float]:
        """Each is ranked by the cost that is shown for it, and win chance comes before points."""
        return mistake["win_chance_loss"] * (mistake["measure"] == "win_chance"), mistake["loss"]

    before, tables = match.totals_before(hand), match.finished_hands[hand - 1]
    decisions = review_seat(tables[0], HUMAN, before, seed=ADVICE_SEED)
    found = (each for each in decisions if each.is_mistake and not was_hinted(each))
    mistakes = filter(None, (_describe_mistake(each, expert) for each in found))
    row = match.sheet[hand - 1]
    has_ended_match = match.game.is_over and hand == len(match.sheet)
    lost_match = has_ended_match and HUMAN not in match.game.winners
    is_alive = has_ended_match or win_chances(row.totals, match.rules)[HUMAN] >= LOST_CAUSE
    return {
        "hand": hand,
        "decisions": len(decisions),
        "score": row.scores[HUMAN],
        "hand_points": hand_points(match.game.view(HUMAN).info_states()),
        "was_match_gone": win_chances(before, match.rules)[HUMAN] < LOST_CAUSE,
        "lost_match": lost_match,
        "went_well": bool(
            is_alive and not lost_match and row.scores[HUMAN] * NUM_SEATS <= sum(row.scores)
        ),
        "mistakes": sorted(mistakes, key=rank, reverse=True)[:MAX_MISTAKES],
    }


def _describe_mistake(decision: Decision, expert: "ExpertAgent") -> dict[str, Any] | None:
    """With the figures of the expert's hint. None if that calls the move as good."""
    view = decision.view
    appraisal = expert.appraise(view, also=decision.cards)
    best = appraisal.options[0]
    chosen = next(each for each in appraisal.options if {*each.cards} == {*decision.cards})
    if not chosen.is_worse:
        return None
    loss, chance = chosen.loss, best.win_chance - chosen.win_chance
    is_by_chance = loss <= 0 or (appraisal.measure == "win_chance" and chance >= _LEAST_CHANCE)
    return {
        "trick_number": trick_number(view) or None,
        "pass_direction": view.pass_direction,
        "trick": describe_plays(view.trick),
        "hand": sorted_names(view.hand),
        "legal": sorted_names(view.legal),
        "cards": sorted_names(decision.cards),
        "best": sorted_names(best.cards),
        "purpose": _describe_purpose(appraisal.purpose_over(decision.cards)),
        "reason": _describe_reason(chosen.reason),
        "measure": "win_chance" if is_by_chance else "points",
        "loss": loss,
        "win_chance_loss": chance,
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
