"""Deals of the hidden cards, as likely as the model believes them. They come from sights alone."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from kafa.agents.architectures.input_records import NUM_RIVALS
from kafa.agents.architectures.reader.inputs import Clues, inputs_of
from kafa.agents.search.hidden.model import HiddenModel
from kafa.agents.search.hidden.odds import NUM_ODDS, Odds, card_weights, pattern_odds
from kafa.agents.search.hidden.past_passes import PassOdds, guess_passes
from kafa.envs.cards import NUM_SEATS, NUM_SUITS
from kafa.envs.engine.completing import complete_tables
from kafa.envs.engine.hidden_cards import Weights, draw_deal, fits_of
from kafa.envs.engine.kernels import kernel
from kafa.envs.engine.randomness import Keys, derive, derive_range, uniform
from kafa.envs.engine.sampling import Hands, NoDealFits, list_deals
from kafa.envs.engine.table import PASSING, Indices, Sights, Tables, seat_after

PROPOSALS = 24
"""Deals drawn by the cards' weights for each one that the patterns keep."""
_PATTERN_LIMIT = 50.0  # On log-odds against the likeliest deal, so that none is ruled out.


@dataclass(frozen=True)
class Beliefs:
    """What the model makes of some sights."""

    sights: Sights
    odds: Odds
    clues: Clues
    pass_odds: PassOdds

    @classmethod
    def about(cls, sights: Sights, model: HiddenModel) -> "Beliefs":
        inputs = inputs_of(sights)
        odds = np.zeros((len(sights), NUM_RIVALS, NUM_SUITS, NUM_ODDS), np.float32)
        # One at a time, since a batch's size would change the rounding, and so the deals.
        with torch.inference_mode():
            for row in np.flatnonzero(sights["phase"] != PASSING):
                odds[row] = model.network(inputs.of(slice(row, row + 1)))[0].numpy()
        return cls(sights, odds, inputs.clues, model.pass_odds)

    def of(self, rows: Indices | slice) -> "Beliefs":
        return Beliefs(Sights(self.sights[rows]), self.odds[rows], self.clues[rows], self.pass_odds)

    def sample(self, keys: Keys, deals: int, first_deal: int = 0) -> Tables:
        """`deals` tables for each sight in turn. Each follows from its sight, key and number."""
        deal_keys = np.array([derive_range(key, first_deal, first_deal + deals) for key in keys])
        hands = np.empty((len(keys), deals, NUM_SEATS), np.int64)
        if not _sample(self.sights, self.odds, self.clues, deal_keys, hands):
            raise NoDealFits("No deal of the hidden cards fits this position.")
        rows = np.repeat(np.arange(len(keys)), deals)
        return self._tables(rows, hands.reshape(-1, NUM_SEATS), deal_keys.ravel())

    def every_deal(self, keys: Keys) -> tuple[Tables, Indices, Weights]:
        """A table for each deal that fits, the sight that it fits, and its chance there."""
        weights = card_weights(self.sights, self.odds, self.clues)
        hands, rows, chances = list_deals(self.sights, weights)
        chances *= _pattern_weights(self.sights, self.odds, self.clues, rows, hands)
        counts = np.bincount(rows, minlength=len(keys))
        deal_keys = [derive_range(key, 0, deals) for key, deals in zip(keys, counts, strict=True)]
        tables = self._tables(rows, hands, np.concatenate(deal_keys))
        return tables, rows, chances / np.bincount(rows, chances)[rows]

    def _tables(self, rows: Indices, hands: Hands, keys: Keys) -> Tables:
        tables = complete_tables(self.sights, rows, hands, keys)
        guess_passes(tables, self.sights["turn"][rows].astype(np.int64), self.pass_odds)
        return tables


@kernel
def _sample(sights: Sights, odds: Odds, clues: Clues, keys: Keys, hands: Hands) -> bool:
    """Write the hands of a deal for each key. False if none fits one of the sights."""
    weights = card_weights(sights, odds, clues)
    for row in range(len(sights)):
        fits, its_odds, its_clues = fits_of(sights, row, weights), odds[row], clues[row]
        if not fits.total:
            return False
        seat = sights[row].turn
        for deal, key in enumerate(keys[row]):
            kept, earliest = (0, 0, 0), np.inf
            for proposal in range(1 if sights[row].phase == PASSING else PROPOSALS):
                proposed = draw_deal(fits, derive(derive(key, 0), proposal))
                # An exponential race, in logarithms: each wins in proportion to its odds.
                wait = -math.log1p(-uniform(derive(derive(key, 1), proposal)))
                arrival = math.log(wait) - pattern_odds(proposed, its_odds, its_clues)
                if arrival < earliest:
                    kept, earliest = proposed, arrival
            hands[row, deal, seat] = sights[row].hands[seat]
            for rival in range(NUM_RIVALS):
                hands[row, deal, seat_after(seat, rival + 1)] = kept[rival]
    return True


@kernel
def _pattern_weights(
    sights: Sights, odds: Odds, clues: Clues, rows: Indices, hands: Hands
) -> Weights:
    scores, most = np.empty(len(rows)), np.full(len(sights), -np.inf)
    for deal, row in enumerate(rows):
        held, seat = hands[deal], sights[row].turn
        by_rival = held[seat_after(seat, 1)], held[seat_after(seat, 2)], held[seat_after(seat, 3)]
        scores[deal] = pattern_odds(by_rival, odds[row], clues[row])
        most[row] = max(most[row], scores[deal])
    for deal, row in enumerate(rows):
        scores[deal] = math.exp(max(scores[deal] - most[row], -_PATTERN_LIMIT))
    return scores
