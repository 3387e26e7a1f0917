"""Judges chosen moves by rollouts. It is given info states alone, so it can have no hindsight.

The expert's search names the best move. Its lead is then measured on other deals, since the best
of several noisy means would show a lead even where all the moves are equal.
"""

import numpy as np

from kafa.agents.search.expert import MOST_MOVES, best_slots
from kafa.agents.search.lookahead import LookAhead, Moves, Outcomes, Priors, equivalent_cards
from kafa.envs.cards import cards_in
from kafa.envs.engine.rng import Keys
from kafa.envs.engine.scoring import is_decided
from kafa.envs.engine.table import PASSING, Indices, InfoStates

CHOSEN, POLICY, BEST = range(3)
"""The moves whose outcomes are compared."""

_SEARCHED_SHARE = 1 / 3  # Of the deals that measure. Search gains little from more.
_LEAST_ODDS = 0.2  # Against the policy's move, of one that a player has thought best.


def judge(
    look: LookAhead, info_states: InfoStates, chosen: Indices, keys: Keys, deals: int
) -> tuple[Indices, Outcomes]:
    """The rows at which the three moves are not all one, and their outcomes there.

    `chosen` holds a card set for each info state.
    """
    moves, priors, slots = _candidates(look, info_states, chosen)
    moves[[is_decided(info) for info in info_states], 1:] = 0
    slots[moves[:, 1] == 0] = 0
    searched = max(round(deals * _SEARCHED_SHARE), 2)
    best = best_slots(look, info_states, moves, priors, keys, searched)

    three = np.stack([slots, np.zeros_like(slots), best], axis=1)
    rows = np.flatnonzero(three.any(1))
    compared = np.take_along_axis(moves, three, 1)[rows]
    # Where two of the three are one move, it is played out once.
    earliest = (compared[:, :, None] == compared[:, None, :]).argmax(2)
    distinct = compared * (earliest == np.arange(compared.shape[1]))
    played = look.roll_out(
        InfoStates(info_states[rows]), distinct, keys[rows], deals, first_deal=searched
    )
    endings = played.endings[np.arange(len(rows))[:, None], earliest]
    return rows, Outcomes(played.info_states, compared, endings)


def _candidates(
    look: LookAhead, info_states: InfoStates, chosen: Indices
) -> tuple[Moves, Priors, Indices]:
    """The policy's move, then the chosen one, then others; their priors; the chosen one's slot.

    The chosen move stands in for any that is equivalent to it, the policy's included.
    """
    moves, priors = look.likely_moves(info_states, MOST_MOVES)
    slots = np.zeros(len(info_states), np.int64)
    for row, (info, move) in enumerate(zip(info_states, chosen, strict=True)):
        if info["phase"] == PASSING:
            is_same = moves[row] == move
        else:
            is_same = moves[row] & equivalent_cards(info, cards_in(move)[0]) != 0
        if not is_same[0]:
            # A pass that is not among the likely ones takes the place of the least likely.
            place = int(is_same.argmax()) if is_same.any() else MOST_MOVES - 1
            for column in (moves[row], priors[row]):
                column[1 : place + 1] = np.roll(column[1 : place + 1], 1)
            priors[row, 1], slots[row] = max(priors[row, 1], priors[row, 0] * _LEAST_ODDS), 1
        moves[row, slots[row]] = move
    return moves, priors, slots
