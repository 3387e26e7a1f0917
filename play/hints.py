"""An agent's advice to the person, made from the person's view alone."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from kafa.agents.advice import advise
from kafa.envs.cards import Card, card_name
from kafa.envs.protocols import Agent
from kafa.envs.view import View
from kafa.play.snapshot import sorted_names

if TYPE_CHECKING:
    from kafa.agents.search.appraisal import Appraisal, Option

_DECIMALS = 4


@runtime_checkable
class _Appraiser(Protocol):
    def appraise(self, view: View) -> "Appraisal": ...


def hint(agent: Agent, view: View) -> dict[str, Any]:
    """`best` is the card to play, or the three to pass; `ranking` runs from best to worst.

    An agent that looks ahead also gives `options`: what each choice is worth, and why.
    """
    if isinstance(agent, _Appraiser):
        options = agent.appraise(view).options
        best = options[0].cards
        order = [*(card for option in options for card in option.cards), *view.legal]
        # It leaves nothing to chance.
        chances = {card: float(card in best) for card in view.legal}
        return _answer(view, best, order, chances) | {"options": list(map(_describe, options))}
    advice = advise(agent, view)
    best = advice.cards_to_pass or (advice.card,)
    return _answer(view, best, advice.ranking if advice.probabilities else (), advice.probabilities)


def _answer(
    view: View, best: Sequence[Card], order: Sequence[Card], chances: dict[Card, float] | None
) -> dict[str, Any]:
    shares = {} if view.is_passing or chances is None else chances
    return {
        "best": [card_name(card) for card in best],
        "ranking": [
            {
                "card": card_name(card),
                "probability": round(shares[card], _DECIMALS) if shares else None,
            }
            for card in dict.fromkeys([*best, *order])
        ],
    }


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
