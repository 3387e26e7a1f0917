"""The moves worth looking at. A move is a card set: one card, or all that is left of a pass."""

from collections import defaultdict
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kafa.agents.policy.agent import PolicyAgent
from kafa.envs.cards import HAND_SIZE, NUM_CARDS, NUM_SEATS, PASS_SIZE, Card, CardSet
from kafa.envs.engine.cardsets import (
    ALL_CARDS,
    QUEEN,
    above,
    below,
    count,
    highest,
    lowest,
    only,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import PASSING, Sight, Sights

Moves: TypeAlias = NDArray[np.int64]
"""(S, K) card sets: K moves for each of S sights. An unused slot holds 0."""
Priors: TypeAlias = NDArray[np.float32]

_LEAST_PRIOR = 1e-30  # So that a legal card's logarithm is finite.


def card_priors(policy: PolicyAgent, sights: Sights) -> Priors:
    """(S, 52): the policy's probability for each card."""
    return _by_card(sights, policy.logits(sights))


def likely_moves(policy: PolicyAgent, sights: Sights, most: int) -> tuple[Moves, Priors]:
    """The policy's own move, then its next likeliest. Equivalent cards come once."""
    by_card = card_priors(policy, sights)
    moves, priors = _distinct_cards(sights, by_card, most)
    for row in np.flatnonzero(sights["phase"] == PASSING):
        passes = _likely_passes(policy, Sights(sights[row : row + 1]), most)
        moves[row] = priors[row] = 0
        moves[row, : len(passes)], priors[row, : len(passes)] = list(passes), list(passes.values())
    return moves, priors


def finish_passes(policy: PolicyAgent, sights: Sights) -> NDArray[np.int64]:
    """Each sight's whole pass, with the policy choosing whatever is left of it."""
    sights = Sights(sights.copy())
    while len(rows := np.flatnonzero(sights["legal"])):
        cards = policy.act_batch(Sights(sights.take(rows)), np.zeros_like(rows))
        chosen = np.zeros(len(sights), np.int64)
        chosen[rows] = 1 << cards
        set_aside(sights, chosen)
    return np.asarray(sights["passed"][np.arange(len(sights)), sights["turn"]])


@kernel
def set_aside(sights: Sights, cards: NDArray[np.int64]) -> None:
    """Add `cards` to each sight's pass. One that is complete has no legal card left."""
    for row in range(len(sights)):
        sight = sights[row]
        sight.hands[sight.turn] &= ~cards[row]
        sight.passed[sight.turn] |= cards[row]
        sight.legal = sight.hands[sight.turn] if count(sight.passed[sight.turn]) < PASS_SIZE else 0


@kernel
def equivalent_cards(sight: Sight, card: Card) -> CardSet:
    """The legal cards that play as `card` does: they cost the same, with no rival card between."""
    if sight.phase == PASSING or only(card) == QUEEN:
        return only(card)
    rivals = ALL_CARDS & ~sight.hands[sight.turn]
    for seat in range(NUM_SEATS):
        rivals &= ~sight.played[seat]
    if sight.trick:
        rivals |= only(sight.winning_card)
    touching = sight.legal & suit_cards(suit_of(card)) & ~QUEEN
    if rivals & above(card):
        touching &= below(lowest(rivals & above(card)))
    if rivals & below(card):
        touching &= above(highest(rivals & below(card)))
    same = 0
    while touching:
        other, touching = only(lowest(touching)), without_lowest(touching)
        same |= other if points_in(sight.rules, other) == points_in(sight.rules, only(card)) else 0
    return same


@kernel
def _by_card(sights: Sights, logits: NDArray[np.float32]) -> Priors:
    priors = np.zeros((len(sights), NUM_CARDS), np.float32)
    for row in range(len(sights)):
        legal, best, total = sights[row].legal, -np.inf, 0.0
        for slot in range(count(legal)):
            best = max(best, logits[row, slot])
        for slot in range(count(legal)):
            total += np.exp(logits[row, slot] - best)
        for slot in range(count(legal)):
            card, legal = lowest(legal), without_lowest(legal)
            priors[row, card] = max(np.exp(logits[row, slot] - best) / total, _LEAST_PRIOR)
    return priors


@kernel
def _distinct_cards(sights: Sights, by_card: Priors, most: int) -> tuple[Moves, Priors]:
    moves, priors = (
        np.zeros((len(sights), most), np.int64),
        np.zeros((len(sights), most), np.float32),
    )
    for row in range(len(sights)):
        untried = sights[row].legal
        for slot in range(min(most, HAND_SIZE)):
            rest, best = untried, lowest(untried)
            while rest:
                card, rest = lowest(rest), without_lowest(rest)
                best = card if by_card[row, card] > by_card[row, best] else best
            if untried:
                moves[row, slot], priors[row, slot] = only(best), by_card[row, best]
                untried &= ~equivalent_cards(sights[row], best)
    return moves, priors


def _likely_passes(policy: PolicyAgent, sight: Sights, most: int) -> dict[CardSet, float]:
    """A beam search. A pass's probability sums the orders in which its cards can be chosen."""
    beam = {0: 1.0}
    for _ in range(PASS_SIZE - int(sight["passed"][0, sight["turn"][0]]).bit_count()):
        sights = Sights(np.repeat(sight, len(beam)))
        set_aside(sights, np.array(list(beam), np.int64))
        priors = card_priors(policy, sights)
        longer: dict[CardSet, float] = defaultdict(float)
        for (cards, chance), row in zip(beam.items(), priors, strict=True):
            for card in np.flatnonzero(row).tolist():
                longer[cards | 1 << card] += chance * float(row[card])
        own = next(iter(beam)) | 1 << int(priors[0].argmax())
        others = sorted(longer.keys() - {own}, key=lambda cards: (-longer[cards], cards))
        beam = {cards: max(longer[cards], _LEAST_PRIOR) for cards in [own, *others][:most]}
    return beam
