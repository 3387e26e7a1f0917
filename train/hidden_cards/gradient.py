"""The gradient of the true deal's negative log-likelihood, by the network's outputs.

For odds that add up, it is what the model's own deals show on average less what the true deal
shows. The cards' odds are judged on deals drawn by them alone. The patterns' are judged on
picking the true deal out from among those, which is just how the sampler uses them.
"""

import numpy as np
from numpy.typing import NDArray

from kafa.agents.architectures.input_records import NUM_RIVALS
from kafa.agents.architectures.reader.inputs import NUM_CLUES, Clues
from kafa.agents.search.hidden.beliefs import PROPOSALS
from kafa.agents.search.hidden.odds import (
    CLUE_ODDS,
    PATTERN_ODDS,
    Odds,
    card_weights,
    pattern_odds,
    patterns_of,
)
from kafa.envs.cards import NUM_SUITS
from kafa.envs.engine.cardsets import lowest, rank_of, suit_of, without_lowest
from kafa.envs.engine.hidden_cards import ByRival, draw_deal, fits_of
from kafa.envs.engine.kernels import kernel, lean_kernel
from kafa.envs.engine.randomness import Key, derive
from kafa.envs.engine.table import Sights

# Many changes to the odds move no deal's chance, such as raising all of one rival's. Unless they
# are pulled back, they drift to the limit on a card's odds, past which the gradient runs away.
_PULL_TO_ZERO = 3e-3


@kernel
def gradient_of(
    sights: Sights, odds: Odds, clues: Clues, truths: NDArray[np.int64], key: Key
) -> Odds:
    gradient, weights = np.zeros_like(odds), card_weights(sights, odds, clues)
    # The last of each sight's deals is the true one.
    deals, scores = np.empty((PROPOSALS + 1, NUM_RIVALS), np.int64), np.empty(PROPOSALS + 1)
    for row in range(len(sights)):
        fits, out = fits_of(sights, row, weights), gradient[row]
        its_odds, its_clues = odds[row], clues[row]
        for deal in range(PROPOSALS + 1):
            hands = truths[row, 0], truths[row, 1], truths[row, 2]
            if deal < PROPOSALS:
                hands = draw_deal(fits, derive(derive(key, row), deal))
            deals[deal, 0], deals[deal, 1], deals[deal, 2] = hands
            scores[deal] = pattern_odds(hands, its_odds, its_clues)
            _add_cards(hands, 1 / PROPOSALS if deal < PROPOSALS else -1.0, out)
        _add_clues(its_clues, out)
        chances = np.exp(scores - scores.max())
        total = chances.sum()
        for deal in range(PROPOSALS + 1):
            hands = deals[deal, 0], deals[deal, 1], deals[deal, 2]
            _add_patterns(hands, chances[deal] / total - (deal == PROPOSALS), its_clues, out)
    return gradient + np.float32(_PULL_TO_ZERO) * odds


@lean_kernel
def _add_cards(hands: ByRival, amount: float, out: Odds) -> None:
    for rival in range(NUM_RIVALS):
        cards = hands[rival]
        while cards:
            card, cards = lowest(cards), without_lowest(cards)
            out[rival, suit_of(card), rank_of(card)] += amount


@lean_kernel
def _add_clues(clues: Clues, out: Odds) -> None:
    """A clue's odds go to each of its cards, so its gradient is the sum of theirs."""
    for rival in range(NUM_RIVALS):
        for clue in range(NUM_CLUES):
            cards = clues[rival, clue]
            while cards:
                card, cards = lowest(cards), without_lowest(cards)
                suit = suit_of(card)
                out[rival, suit, CLUE_ODDS + clue] += out[rival, suit, rank_of(card)]


@lean_kernel
def _add_patterns(hands: ByRival, amount: float, clues: Clues, out: Odds) -> None:
    for rival in range(NUM_RIVALS):
        for suit in range(NUM_SUITS):
            patterns = patterns_of(hands[rival], suit, clues, rival)
            while patterns:
                out[rival, suit, PATTERN_ODDS + lowest(patterns)] += amount
                patterns = without_lowest(patterns)
