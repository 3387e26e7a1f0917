"""The moves that a search tries, and the policy's probability for each.

A move is a card set: one card, or all that is left of a pass. The `root` of a search is an array
of one information state, that of the seat to act.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.logits import Network, logits_of, policy_cards
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, PASS_SIZE, Card, CardSet, Seat
from kafa.envs.engine.bitboards import count, lowest, only, without_lowest
from kafa.envs.engine.hand import equivalent_cards
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.table import PASSING, InfoStates, Table, to_info_state

Moves: TypeAlias = NDArray[np.int64]
Priors: TypeAlias = NDArray[np.float64]

_MIN_PRIOR = 1e-30  # So that a legal card's logarithm is finite.
_BEAM_WIDTH = HAND_SIZE


@large_kernel
def card_priors(policy: Network, info_states: InfoStates) -> Priors:
    """(B, 52): the policy's probability for each card. Only a legal one's is above 0."""
    logits, priors = logits_of(policy, info_states), np.zeros((len(info_states), NUM_CARDS))
    for row in range(len(info_states)):
        legal, best, total = info_states[row].legal, -np.inf, 0.0
        for slot in range(count(legal)):
            best = max(best, logits[row, slot])
        for slot in range(count(legal)):
            total += math.exp(logits[row, slot] - best)
        for slot in range(count(legal)):
            card, legal = lowest(legal), without_lowest(legal)
            priors[row, card] = max(math.exp(logits[row, slot] - best) / total, _MIN_PRIOR)
    return priors


@kernel
def likeliest(cards: CardSet, priors: Priors) -> Card:
    best = lowest(cards)
    while cards:
        card, cards = lowest(cards), without_lowest(cards)
        best = card if priors[card] > priors[best] else best
    return best


@large_kernel
def likely_moves(policy: Network, root: InfoStates) -> tuple[Moves, Priors]:
    """The policy's own move, then its next likeliest. Equivalent cards come once."""
    if root[0].phase == PASSING:
        return _likely_passes(policy, root)
    moves, priors = np.empty(HAND_SIZE, np.int64), np.empty(HAND_SIZE)
    by_card, untried, found = card_priors(policy, root)[0], root[0].legal, 0
    while untried:
        card = likeliest(untried, by_card)
        moves[found], priors[found] = only(card), by_card[card]
        untried, found = untried & ~equivalent_cards(root[0], card), found + 1
    return moves[:found], priors[:found]


@large_kernel
def _likely_passes(policy: Network, root: InfoStates) -> tuple[Moves, Priors]:
    """A beam search. A pass's probability sums the orders in which its cards can be chosen."""
    beam, chances = np.zeros(1, np.int64), np.ones(1)
    for _ in range(PASS_SIZE - count(root[0].passed[root[0].turn])):
        begun = after_setting_aside(root, beam)
        priors = card_priors(policy, begun)
        longer, sums = np.zeros(len(beam) * HAND_SIZE, np.int64), np.zeros(len(beam) * HAND_SIZE)
        longer[0] = beam[0] | only(likeliest(begun[0].legal, priors[0]))
        for row in range(len(beam)):
            cards = begun[row].legal
            while cards:
                card, cards, place = lowest(cards), without_lowest(cards), 0
                while longer[place] and longer[place] != beam[row] | only(card):
                    place += 1
                longer[place] = beam[row] | only(card)
                sums[place] += chances[row] * priors[row, card]
        beam, chances = _narrowed(longer, sums)
    return beam, chances


@kernel
def _narrowed(moves: Moves, chances: Priors) -> tuple[Moves, Priors]:
    """The first move, and then the likeliest of the others. Zeros follow the last of `moves`."""
    kept = 0
    while kept < min(_BEAM_WIDTH, len(moves)) and moves[kept]:
        best = kept
        for other in range(kept, len(moves) if kept else 0):
            best = other if chances[other] > chances[best] else best
        moves[kept], moves[best] = moves[best], moves[kept]
        chances[best], chances[kept] = chances[kept], max(chances[best], _MIN_PRIOR)
        kept += 1
    return moves[:kept], chances[:kept]


# Passes that are not yet whole.


@large_kernel
def after_setting_aside(root: InfoStates, moves: Moves) -> InfoStates:
    """The root once the cards of each move have been added to its pass."""
    later: Any = np.empty(len(moves), root.dtype)
    for row in range(len(moves)):
        later[row] = root[0]
        set_aside(later[row], moves[row])
    return later  # type: ignore[no-any-return]


@kernel
def set_aside(info: Table, cards: CardSet) -> None:
    """A pass that is whole has no legal card left."""
    info.hands[info.turn] &= ~cards
    info.passed[info.turn] |= cards
    info.legal = info.hands[info.turn] if count(info.passed[info.turn]) < PASS_SIZE else 0


@large_kernel
def finish_passes(policy: Network, info_states: InfoStates) -> Moves:
    """Each info state's whole pass, with the policy choosing what is left of it, in place."""
    passes = np.zeros(len(info_states), np.int64)
    for _ in range(PASS_SIZE):
        cards = policy_cards(policy, info_states, 0.0, passes)  # At 0, it reads no key.
        for row in range(len(info_states)):
            info = info_states[row]
            set_aside(info, only(cards[row]) if info.legal else 0)
            passes[row] = info.passed[info.turn]
    return passes


@kernel
def before_the_pass(table: Table, seat: Seat) -> None:
    """Turn a copy of a table in the pass into what `seat` saw before it chose any card."""
    table.legal = table.hands[seat] = table.hands[seat] | table.passed[seat]
    table.turn, table.passed[seat] = seat, 0
    to_info_state(table, seat)
