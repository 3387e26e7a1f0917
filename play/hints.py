"""An agent's advice to the person, made from the person's view alone."""

import math
from typing import TYPE_CHECKING, Any

from kafa.agents.advice import advise
from kafa.envs.cards import card_name
from kafa.envs.protocols import Agent
from kafa.envs.view import View
from kafa.play.snapshot import sorted_names

if TYPE_CHECKING:
    from kafa.agents.search.explain import Option

_DECIMALS = 4


def hint(agent: Agent, view: View) -> dict[str, Any]:
    """`best` is the card to play, or the three to pass; `ranking` runs from best to worst.

    An agent that looks ahead also gives `options`: what each choice is worth, and why.
    """
    advice = advise(agent, view, only_best=True)
    best, chances = advice.cards_to_pass or (advice.card,), advice.probabilities
    if advice.appraisal:
        # It leaves nothing to chance.
        chances = {card: float(card in best) for card in view.legal}
    order = [*best, *advice.ranking, *view.legal] if chances else best
    shares = None if view.is_passing else chances
    answer = {
        "best": [card_name(card) for card in best],
        "ranking": [
            {
                "card": card_name(card),
                "probability": round(shares[card], _DECIMALS) if shares else None,
            }
            for card in dict.fromkeys(order)
        ],
    }
    if advice.appraisal:
        return answer | {"options": list(map(_describe, advice.appraisal.options))}
    return answer


def _describe(option: "Option") -> dict[str, Any]:
    reason = option.reason
    return {
        "cards": sorted_names(option.cards),
        "expected_points": option.expected_points,
        "win_chance": option.win_chance,
        "loss": option.loss,
        "loss_ci95": option.loss_ci95 if math.isfinite(option.loss_ci95) else None,
        "reason": reason and {"code": reason.code, "value": reason.value, "other": reason.other},
    }
