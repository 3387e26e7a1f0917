"""Asks any agent to rank the legal cards of one position."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

from kafa.agents.base import require_move
from kafa.agents.registry import opened_agent
from kafa.configs.errors import BadInput
from kafa.envs.cards import NUM_CARDS, PASS_SIZE, Card
from kafa.envs.engine.rng import Stream, derive_range, root_key
from kafa.envs.protocols import Agent, RankingAgent
from kafa.envs.rollout import ask_agent
from kafa.envs.view import View

if TYPE_CHECKING:
    from kafa.agents.search.explain import Appraisal, Option


@runtime_checkable
class AppraisingAgent(Protocol):
    """An agent that looks ahead, as `expert` does."""

    def appraise(self, view: View) -> "Appraisal": ...


@dataclass(frozen=True)
class Advice:
    ranking: tuple[Card, ...]
    """Best first."""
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
    if isinstance(agent, AppraisingAgent):
        return _rank_by_appraisal(agent.appraise(view), view)
    if isinstance(agent, RankingAgent):
        chances = _probabilities(agent, view)
        ranking = sorted(view.legal, key=lambda card: -chances[card])
        advice = Advice(tuple(ranking), probabilities=chances)
    elif only_best:
        best = _first_choice(agent, view, seed)
        advice = Advice((best,), unranked=tuple(card for card in view.legal if card != best))
    else:
        advice = _rank_by_asking(agent, view, seed)
    if not view.is_passing:
        return advice
    cards = [advice.card]
    while len(view.passed) + len(cards) < PASS_SIZE:
        kept = tuple(card for card in view.hand if card not in cards)
        later = replace(view, hand=kept, legal=kept, passed=tuple(sorted((*view.passed, *cards))))
        cards.append(_first_choice(agent, later, seed))
    return replace(advice, cards_to_pass=tuple(cards))


def _rank_by_appraisal(appraisal: "Appraisal", view: View) -> Advice:
    ranking = dict.fromkeys(card for option in appraisal.options for card in option.cards)
    cards_to_pass = appraisal.options[0].cards if view.is_passing else ()
    return Advice(tuple(ranking), cards_to_pass=cards_to_pass, appraisal=appraisal)


def _first_choice(agent: Agent, view: View, seed: int) -> Card:
    if isinstance(agent, RankingAgent):
        return max(view.legal, key=_probabilities(agent, view).__getitem__)
    address = len(view.legal)
    keys = derive_range(root_key(seed, Stream.AGENT), address, address + 1)
    return int(ask_agent(agent, view.info_states(), np.zeros(1, np.int64), keys)[0])


def _rank_by_asking(agent: Agent, view: View, seed: int) -> Advice:
    ranking = [_first_choice(agent, view, seed)]
    while len(rest := tuple(card for card in view.legal if card not in ranking)) > 1:
        try:
            ranking.append(_first_choice(agent, replace(view, legal=rest), seed))
        except BadInput:
            # It works out the legal cards for itself, as it may; its first choice stands.
            return Advice(tuple(ranking), unranked=rest)
    return Advice((*ranking, *rest))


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
