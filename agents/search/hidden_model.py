"""The hidden-card model: which deals are likely, given how the rivals have passed and played.

For each rival and suit, the belief network gives log-odds of two kinds. Those of single cards make
a deal as likely as the product of its cards' weights, which can be sampled exactly. A product
cannot say "all or none of these", as in a suit emptied by the pass, so the log-odds of such
patterns then pick one of several proposals (sampling-importance resampling).
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from kafa import __version__
from kafa.agents.nets.belief_net import BeliefNetwork
from kafa.agents.nets.features.layout import NUM_RIVALS
from kafa.agents.nets.features.rivals import NUM_CLUES, Clues, belief_inputs_of
from kafa.agents.nets.policy_file import load_weights, pack, unpack, with_prefix
from kafa.agents.nets.policy_format import under_prefix
from kafa.configs.errors import BadInput
from kafa.configs.files import read_bytes, user_path, write_atomically
from kafa.configs.settings import validate
from kafa.envs.cards import (
    NUM_CARDS,
    NUM_RANKS,
    NUM_SEATS,
    NUM_SUITS,
    PASS_SIZE,
    Card,
    CardSet,
    Seat,
    Suit,
)
from kafa.envs.engine.bitboards import (
    QUEEN,
    above,
    count,
    holds,
    lowest,
    only,
    rank_of,
    suit_cards,
    suit_of,
    without_lowest,
)
from kafa.envs.engine.jit import kernel, lean_kernel
from kafa.envs.engine.rng import Keys, derive, derive_range, uniform
from kafa.envs.engine.sampling import (
    ByRival,
    Hands,
    NoDealFits,
    Weights,
    complete_tables,
    deal_distribution,
    list_deals,
    sample_deal,
)
from kafa.envs.engine.table import (
    HOLD,
    PASSING,
    Indices,
    InfoStates,
    Table,
    Tables,
    hand_after_pass,
    seat_after,
)
from kafa.envs.rules import Rules

FORMAT = "kafa-hidden-card model"
FORMAT_VERSION = 1
MAX_MODEL_BYTES = 4 << 20
SHIPPED_FOLDER = Path(__file__).parents[1] / "weights" / "hidden"
_NETWORK, _PASS_ODDS = "network.", "pass_odds"  # The names of a file's tensors.

Odds: TypeAlias = NDArray[np.float32]
"""(B, 3, 4, NUM_ODDS): the belief network's log-odds, by rival and suit."""

# Where each kind of output starts. Single cards: by rank, then for being in each clue.
CLUE_ODDS = NUM_RANKS
PATTERN_ODDS = CLUE_ODDS + NUM_CLUES
# Patterns, counted from there: any card of each clue, several, the length, the length beside Q♠.
_LENGTHS = 7
_SEVERAL = NUM_CLUES
_LENGTH = 2 * NUM_CLUES
_LENGTH_WITH_QUEEN = _LENGTH + _LENGTHS
NUM_ODDS = PATTERN_ODDS + _LENGTH_WITH_QUEEN + _LENGTHS

PROPOSALS = 24
"""Deals drawn by the cards' weights for each one that resampling keeps."""
# Log-odds are clipped, so that no deal that the rules allow is ever ruled out.
_MAX_CARD_ODDS, _MAX_PATTERN_ODDS = 14.0, 50.0

_PASS_LENGTHS = 5
PASS_ODDS_SHAPE = (NUM_CARDS, _PASS_LENGTHS, 2)
PassOdds: TypeAlias = NDArray[np.float32]
"""The log-odds that a card came to its holder in the pass: by card, by how many of its suit the
giver kept, and by whether one of those is higher."""
_PASS_COUNTER = -100  # Under a sampled table's key, each card's counter lies below this.


@dataclass(frozen=True)
class HiddenModel:
    """Its file is safetensors, so opening one runs no code."""

    network: BeliefNetwork
    pass_odds: PassOdds
    rules: Rules
    """What it was trained under. It works under any others, less well."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """Notes on how it was trained."""

    def save(self, path: str | Path) -> None:
        tensors = with_prefix(_NETWORK, self.network.state_dict())
        metadata = {
            "format": FORMAT,
            "format_version": str(FORMAT_VERSION),
            "kafa_version": __version__,
            "rules": self.rules.model_dump_json(),
            "training": json.dumps(dict(self.training)),
        }
        write_atomically(path, pack(tensors | {_PASS_ODDS: torch.tensor(self.pass_odds)}, metadata))

    @classmethod
    def load(cls, source: str | Path) -> "HiddenModel":
        path = user_path(source)
        content = read_bytes(path, "hidden-card model", MAX_MODEL_BYTES)
        tensors, metadata = unpack(content, path, FORMAT, FORMAT_VERSION)
        try:
            rules, notes = json.loads(metadata["rules"]), json.loads(metadata["training"])
            pass_odds = tensors[_PASS_ODDS].float().reshape(PASS_ODDS_SHAPE).numpy()
        except (KeyError, ValueError, RuntimeError):
            raise BadInput(f"{path} is damaged: its rules or pass table cannot be read.") from None
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise BadInput(f"{path} is damaged: some of its weights are not finite.")
        with torch.random.fork_rng(devices=[]):  # Loading leaves torch's global generator alone.
            network = BeliefNetwork(NUM_ODDS)
        load_weights(network, under_prefix(_NETWORK, tensors), path)
        return cls(
            network.requires_grad_(False),
            pass_odds,
            validate(Rules, rules, f"{path}, rules"),
            notes if isinstance(notes, dict) else {},
        )

    @classmethod
    def shipped(cls, rules: Rules) -> "HiddenModel":
        """That of the game whose hearts cost as these do, which shapes play the most."""
        game = "spot" if rules.heart_points == "rank" else "maca-kizi"
        return cls.load(SHIPPED_FOLDER / f"{game}.safetensors")


@dataclass(frozen=True)
class Beliefs:
    """The model's distribution over deals, for each of B information states."""

    info_states: InfoStates
    odds: Odds
    clues: Clues
    pass_odds: PassOdds

    @classmethod
    def about(cls, info_states: InfoStates, model: HiddenModel) -> "Beliefs":
        inputs = belief_inputs_of(info_states)
        odds = np.zeros((len(info_states), NUM_RIVALS, NUM_SUITS, NUM_ODDS), np.float32)
        # One at a time, since a batch's size would change the rounding, and so the deals.
        with torch.inference_mode():
            for row in np.flatnonzero(info_states["phase"] != PASSING):
                odds[row] = model.network(belief_inputs_of(InfoStates(info_states[row : row + 1])))[
                    0
                ].numpy()
        return cls(info_states, odds, inputs.clues, model.pass_odds)

    def of(self, rows: Indices | slice) -> "Beliefs":
        return Beliefs(
            InfoStates(self.info_states[rows]), self.odds[rows], self.clues[rows], self.pass_odds
        )

    def sample(self, keys: Keys, deals: int, first_deal: int = 0) -> Tables:
        """(B × deals,) tables. Each follows from its information state, key and number."""
        deal_keys = np.array([derive_range(key, first_deal, first_deal + deals) for key in keys])
        hands = np.empty((len(keys), deals, NUM_SEATS), np.int64)
        if not _sample(self.info_states, self.odds, self.clues, deal_keys, hands):
            raise NoDealFits("No deal of the hidden cards fits this position.")
        rows = np.repeat(np.arange(len(keys)), deals)
        return self._tables(rows, hands.reshape(-1, NUM_SEATS), deal_keys.ravel())

    def every_deal(self, keys: Keys) -> tuple[Tables, Indices, Weights]:
        """A table for each deal that fits, the info state that it fits, and its chance there."""
        weights = card_weights(self.info_states, self.odds, self.clues)
        hands, rows, chances = list_deals(self.info_states, weights)
        chances *= _pattern_weights(self.info_states, self.odds, self.clues, rows, hands)
        counts = np.bincount(rows, minlength=len(keys))
        deal_keys = [derive_range(key, 0, deals) for key, deals in zip(keys, counts, strict=True)]
        tables = self._tables(rows, hands, np.concatenate(deal_keys))
        return tables, rows, chances / np.bincount(rows, chances)[rows]

    def _tables(self, rows: Indices, hands: Hands, keys: Keys) -> Tables:
        tables = complete_tables(self.info_states, rows, hands, keys)
        sample_passes(tables, self.info_states["turn"][rows].astype(np.int64), self.pass_odds)
        return tables


@kernel
def _sample(info_states: InfoStates, odds: Odds, clues: Clues, keys: Keys, hands: Hands) -> bool:
    """Write the hands of a deal for each key. False if none fits one of the info states."""
    weights = card_weights(info_states, odds, clues)
    for row in range(len(info_states)):
        fits, row_odds, row_clues = (
            deal_distribution(info_states, row, weights),
            odds[row],
            clues[row],
        )
        if not fits.total:
            return False
        seat = info_states[row].turn
        for deal, key in enumerate(keys[row]):
            kept, earliest = (0, 0, 0), np.inf
            for proposal in range(1 if info_states[row].phase == PASSING else PROPOSALS):
                proposed = sample_deal(fits, derive(derive(key, 0), proposal))
                # The Gumbel-max trick: each proposal wins in proportion to its odds.
                wait = -math.log1p(-uniform(derive(derive(key, 1), proposal)))
                arrival = math.log(wait) - pattern_odds(proposed, row_odds, row_clues)
                if arrival < earliest:
                    kept, earliest = proposed, arrival
            hands[row, deal, seat] = info_states[row].hands[seat]
            for rival in range(NUM_RIVALS):
                hands[row, deal, seat_after(seat, rival + 1)] = kept[rival]
    return True


@kernel
def _pattern_weights(
    info_states: InfoStates, odds: Odds, clues: Clues, rows: Indices, hands: Hands
) -> Weights:
    scores, most = np.empty(len(rows)), np.full(len(info_states), -np.inf)
    for deal, row in enumerate(rows):
        held, seat = hands[deal], info_states[row].turn
        by_rival = held[seat_after(seat, 1)], held[seat_after(seat, 2)], held[seat_after(seat, 3)]
        scores[deal] = pattern_odds(by_rival, odds[row], clues[row])
        most[row] = max(most[row], scores[deal])
    for deal, row in enumerate(rows):
        scores[deal] = math.exp(max(scores[deal] - most[row], -_MAX_PATTERN_ODDS))
    return scores


@kernel
def card_weights(info_states: InfoStates, odds: Odds, clues: Clues) -> Weights:
    """(B, 4, 52): the weight of each card with each seat."""
    weights = np.full((len(odds), NUM_SEATS, NUM_CARDS), -np.inf)
    for row in range(len(odds)):
        for rival in range(NUM_RIVALS):
            out = weights[row, seat_after(info_states[row].turn, rival + 1)]
            for card in range(NUM_CARDS):
                out[card] = odds[row, rival, suit_of(card), rank_of(card)]
            for clue in range(NUM_CLUES):
                cards = clues[row, rival, clue]
                while cards:
                    card, cards = lowest(cards), without_lowest(cards)
                    out[card] += odds[row, rival, suit_of(card), CLUE_ODDS + clue]
        for card in range(NUM_CARDS):
            by_seat = weights[row, :, card]
            most = max(by_seat[0], by_seat[1], by_seat[2], by_seat[3])
            for seat in range(NUM_SEATS):
                by_seat[seat] = math.exp(max(by_seat[seat] - most, -_MAX_CARD_ODDS))
    return weights


@lean_kernel
def patterns_of(hand: CardSet, suit: Suit, clues: Clues, rival: int) -> int:
    """The patterns that a holding shows, as bits."""
    holding = hand & suit_cards(suit)
    length = min(count(holding), _LENGTHS - 1)
    patterns = 1 << _LENGTH + length | (hand & QUEEN != 0) << _LENGTH_WITH_QUEEN + length
    for clue in range(NUM_CLUES):
        held = holding & clues[rival, clue]
        patterns |= (held != 0) << clue | (without_lowest(held) != 0) << _SEVERAL + clue
    return patterns


@lean_kernel
def pattern_odds(hands: ByRival, odds: Odds, clues: Clues) -> float:
    """What its patterns add to a deal's log-odds. `odds` and `clues` are one info state's."""
    total = 0.0
    for rival in range(NUM_RIVALS):
        for suit in range(NUM_SUITS):
            patterns = patterns_of(hands[rival], suit, clues, rival)
            while patterns:
                total += odds[rival, suit, PATTERN_ODDS + lowest(patterns)]
                patterns = without_lowest(patterns)
    return total


# An information state does not show the passes between rivals, but their play depends on them.
# So a sampled table gets sampled passes too.


@kernel
def _pass_index(card: Card, kept: CardSet) -> tuple[Card, int, int]:
    length = min(count(kept & suit_cards(suit_of(card))), _PASS_LENGTHS - 1)
    return card, length, int(kept & above(card) != 0)


@kernel
def count_passes(tables: Tables, counts: NDArray[np.float64]) -> None:
    """Add to `counts[0]` the cards that were dealt to their holders, and to `[1]` the passed."""
    for table in tables:
        for giver in range(NUM_SEATS if table.direction != HOLD else 0):
            cards = hand_after_pass(table, seat_after(giver, table.direction))
            while cards:
                card, cards = lowest(cards), without_lowest(cards)
                was_passed = int(holds(table.passed[giver], card))
                counts[was_passed][_pass_index(card, hand_after_pass(table, giver))] += 1


@kernel
def sample_passes(tables: Tables, viewers: Indices, odds: PassOdds) -> None:
    """At each table, draw anew the passes in which its viewer had no part."""
    scores = np.empty(NUM_CARDS)
    for row in range(len(tables)):
        table = tables[row]
        for giver in range(NUM_SEATS if table.direction != HOLD and table.phase != PASSING else 0):
            if viewers[row] not in (giver, seat_after(giver, table.direction)):
                table.passed[giver] = _draw_pass(table, giver, odds, scores)


@kernel
def _draw_pass(table: Table, giver: Seat, odds: PassOdds, scores: NDArray[np.float64]) -> CardSet:
    """Three cards without replacement, in proportion to their odds (Gumbel top-k)."""
    cards = rest = hand_after_pass(table, seat_after(giver, table.direction))
    while rest:
        card, rest = lowest(rest), without_lowest(rest)
        rate = math.exp(odds[_pass_index(card, hand_after_pass(table, giver))])
        scores[card] = -math.log1p(-uniform(derive(table.key, _PASS_COUNTER - card))) / rate
    passed = 0
    for _ in range(PASS_SIZE):
        rest = cards & ~passed
        first = lowest(rest)
        while rest:
            card, rest = lowest(rest), without_lowest(rest)
            first = card if scores[card] < scores[first] else first
        passed |= only(first)
    return passed
