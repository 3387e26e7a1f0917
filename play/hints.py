"""An agent's ranking of the person's cards, made from the person's view alone."""

from copy import deepcopy
from typing import Any

from kafa.envs.cards import PASS_SIZE, Card, card_name
from kafa.envs.game import Game
from kafa.envs.protocols import Agent, RankingAgent
from kafa.envs.running.legality import check_action
from kafa.play.match import Match, Opponent, Phase, agent_refusal


def hint(match: Match, adviser: Opponent) -> dict[str, Any]:
    """`best` is the card to play, or the three to pass; `ranking` runs from best to worst."""
    match.require(Phase.PASS, Phase.PLAY)
    game = deepcopy(match.game)
    is_pass = match.phase == Phase.PASS
    try:
        # Each card of a pass is chosen knowing the ones before it.
        chosen = []
        for _ in range(PASS_SIZE - 1 if is_pass else 0):
            chosen.append(next(iter(_ranking(adviser.agent, game))))
            game.move(chosen[-1])
        ranking = _ranking(adviser.agent, game)
    except (Exception, SystemExit) as failure:
        raise agent_refusal(adviser.name, failure) from failure
    cards = [*chosen, *ranking]
    return {
        "agent": adviser.name,
        "best": [card_name(card) for card in cards[: len(chosen) + 1]],
        "ranking": [
            {"card": card_name(card), "probability": None if is_pass else ranking[card]}
            for card in cards
        ],
    }


def _ranking(agent: Agent, game: Game) -> dict[Card, float | None]:
    """Legal cards, best first, with their probabilities; or the one choice of a plain agent."""
    view = game.view()
    if not isinstance(agent, RankingAgent):
        return {check_action(game.table, agent.act(view)): None}
    probabilities = agent.probabilities(view)
    order = sorted(view.legal, key=lambda card: -probabilities[card])
    return {card: round(float(probabilities[card]), 4) for card in order}
