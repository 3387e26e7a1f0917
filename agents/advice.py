"""`kafa advise`: any agent's ranking of one position's legal cards, and what its choice is for.

docs/advice.md explains the JSON.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from kafa.agents.base import require_move
from kafa.agents.purpose import Purpose, purpose_of
from kafa.agents.registry import opened_agent
from kafa.configs.errors import BadInput
from kafa.envs.cards import NUM_CARDS, PASS_SIZE, Card, card_name
from kafa.envs.engine.rng import Stream, derive_range, root_key
from kafa.envs.protocols import Agent, RankingAgent
from kafa.envs.rollout import ask_agent
from kafa.envs.view import View

if TYPE_CHECKING:
    from kafa.agents.search.explain import Appraisal, Option

FORMAT_VERSION = 1
_DECIMALS = 6


@runtime_checkable
class AppraisingAgent(Protocol):
    """An agent that looks ahead, as `expert` does."""

    def appraise(self, view: View) -> "Appraisal": ...


@dataclass(frozen=True)
class Advice:
    ranking: tuple[Card, ...]
    """Best first."""
    purpose: Purpose
    """What the best card is for or, during the pass, what `cards_to_pass` are."""
    unranked: tuple[Card, ...] = ()
    """The other legal cards, where the agent would not name a further choice."""
    probabilities: dict[Card, float] | None = None
    """By legal card, from a `RankingAgent`."""
    cards_to_pass: tuple[Card, ...] = ()
    """During the pass, all the cards that it would still give away."""
    appraisal: "Appraisal | None" = None
    """What each move is expected to bring, from an `AppraisingAgent`."""

    @property
    def card(self) -> Card:
        return self.ranking[0]

    def option_for(self, card: Card) -> "Option | None":
        """The appraisal of a card or, during the pass, of the best pass that holds it."""
        options = self.appraisal.options if self.appraisal else ()
        return next((option for option in options if card in option.cards), None)


def advise(
    agent: Agent | str | Path, view: View, seed: int = 0, *, only_best: bool = False
) -> Advice:
    """The order of the legal cards, by an agent or by the one that a name stands for.

    An agent without `probabilities` is asked again and again, each time with its earlier
    choices taken out of `legal`; with `only_best`, it is not.
    """
    require_move(view)
    if isinstance(agent, str | Path):
        with opened_agent(agent, view.rules, seed) as named:
            return advise(named, view, seed, only_best=only_best)
    appraisal = probabilities = None
    if isinstance(agent, AppraisingAgent):
        appraisal = agent.appraise(view)
        ranking = list(dict.fromkeys(card for each in appraisal.options for card in each.cards))
    elif isinstance(agent, RankingAgent):
        probabilities = _probabilities(agent, view)
        ranking = sorted(view.legal, key=probabilities.__getitem__, reverse=True)
    else:
        ranking = (
            [_first_choice(agent, view, seed)] if only_best else _ask_in_turn(agent, view, seed)
        )

    move = appraisal.options[0].cards if appraisal else (ranking[0],)
    while view.is_passing and len(view.passed) + len(move) < PASS_SIZE:
        move += (_first_choice(agent, after_passing(view, move), seed),)
    return Advice(
        tuple(ranking),
        appraisal.purpose if appraisal else purpose_of(view, move),
        unranked=() if appraisal else tuple(card for card in view.legal if card not in ranking),
        probabilities=probabilities,
        cards_to_pass=move if view.is_passing else (),
        appraisal=appraisal,
    )


def after_passing(view: View, cards: Sequence[Card]) -> View:
    """The view once `cards` have been set aside for the pass."""
    kept = tuple(card for card in view.hand if card not in cards)
    return replace(view, hand=kept, legal=kept, passed=tuple(sorted((*view.passed, *cards))))


def _first_choice(agent: Agent, view: View, seed: int) -> Card:
    if isinstance(agent, RankingAgent):
        return max(view.legal, key=_probabilities(agent, view).__getitem__)
    counter = len(view.legal)
    keys = derive_range(root_key(seed, Stream.AGENT), counter, counter + 1)
    return int(ask_agent(agent, view.info_states(), np.zeros(1, np.int64), keys)[0])


def _ask_in_turn(agent: Agent, view: View, seed: int) -> list[Card]:
    ranking = [_first_choice(agent, view, seed)]
    while len(rest := tuple(card for card in view.legal if card not in ranking)) > 1:
        try:
            ranking.append(_first_choice(agent, replace(view, legal=rest), seed))
        except BadInput:
            # It works out the legal cards for itself, as it may; its first choice stands.
            return ranking
    return [*ranking, *rest]


def _probabilities(agent: RankingAgent, view: View) -> dict[Card, float]:
    try:
        chances = np.asarray(agent.probabilities(view), np.float64)
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        raise BadInput(f"It raised {type(error).__name__}: {error}") from error
    if chances.shape != (NUM_CARDS,) or not np.isfinite(chances).all():
        raise BadInput("Its probabilities(view) must return 52 finite numbers, one a card.")
    return {card: float(chances[card]) for card in view.legal}


def advice_json(
    advice: Advice, view: View, agent_name: str, language: str = "en"
) -> dict[str, Any]:
    """The result of `kafa advise --json`."""
    rows: list[dict[str, Any]] = [
        {
            "card": card_name(card),
            "rank": rank if card in advice.ranking else None,
            "probability": advice.probabilities and round(advice.probabilities[card], _DECIMALS),
            **_option_json(advice.option_for(card), view, language),
        }
        for rank, card in enumerate((*advice.ranking, *advice.unranked), start=1)
    ]
    result = {
        "format_version": FORMAT_VERSION,
        "card": card_name(advice.card),
        "pass": _names(advice.cards_to_pass) or None,
        "purpose": advice.purpose.as_json(language),
        "agent": agent_name,
        "rules": view.rules.name,
        "seat": view.seat,
        "ranking": rows,
    }
    if not (appraisal := advice.appraisal):
        return result
    return result | {
        "deals": appraisal.deals,
        "is_exact": appraisal.is_exact,
        "passes": [_option_json(each, view, language) for each in appraisal.options]
        if view.is_passing
        else None,
        "measure": appraisal.measure,
        "danger": appraisal.danger and _names(appraisal.danger.cards),
    }


def _option_json(option: "Option | None", view: View, language: str) -> dict[str, Any]:
    if option is None:
        return {}
    figures = {name: value for name, value in vars(option).items() if isinstance(value, float)}
    reason = option.reason and {
        "code": option.reason.code,
        "value": round(option.reason.value, _DECIMALS),
        "other": round(option.reason.other, _DECIMALS),
        "against": _names(option.reason.against),
        "text": option.reason.clause.sentence(language),
    }
    return {
        "pass": _names(option.cards) if view.is_passing else None,
        **{name: round(value, _DECIMALS) for name, value in figures.items()},
        "is_worse": option.is_worse,
        "reason": reason,
    }


def _names(cards: Sequence[Card]) -> list[str]:
    return [card_name(card) for card in cards]
