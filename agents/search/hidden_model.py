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
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from kafa import __version__
from kafa.agents.nets.compiled_beliefs import belief_layers, belief_logits, belief_shapes
from kafa.agents.nets.features.layout import NUM_RIVALS
from kafa.agents.nets.features.rivals import NUM_CLUES, Clues, belief_inputs_of
from kafa.agents.nets.linear import Tensors, pack_layers
from kafa.agents.nets.policy_format import (
    checked_metadata,
    float_tensors,
    require_shapes,
    under_prefix,
    with_checksum,
)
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
from kafa.envs.engine.jit import kernel, large_kernel, lean_kernel
from kafa.envs.engine.rng import Key, derive, uniform
from kafa.envs.engine.sampling import (
    ByRival,
    DealDistribution,
    NoDealFits,
    Weights,
    complete_table,
    deal_distribution,
    nth_deal,
    sample_deal,
    write_hands,
)
from kafa.envs.engine.table import (
    HOLD,
    PASSING,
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
"""(B, 3, 4, NUM_ODDS or more): the belief network's log-odds, by rival and suit."""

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


class HiddenWeights(NamedTuple):
    """A model as kernels take it."""

    network: NDArray[np.float32]
    pass_odds: PassOdds


@dataclass(frozen=True)
class HiddenModel:
    """Its file is safetensors, so opening one runs no code."""

    network: Tensors
    """The weights of a `BeliefNetwork`."""
    pass_odds: PassOdds
    rules: Rules
    """What it was trained under. It works under any others, less well."""
    training: Mapping[str, Any] = field(default_factory=dict)
    """Notes on how it was trained."""

    @cached_property
    def weights(self) -> HiddenWeights:
        return HiddenWeights(pack_layers(belief_layers(self.network)), self.pass_odds.copy())

    def save(self, path: str | Path) -> None:
        tensors = {_NETWORK + name: tensor for name, tensor in self.network.items()}
        content = safetensors.numpy.save(tensors | {_PASS_ODDS: self.pass_odds})
        metadata = {
            "format": FORMAT,
            "format_version": str(FORMAT_VERSION),
            "kafa_version": __version__,
            "rules": self.rules.model_dump_json(),
            "training": json.dumps(dict(self.training)),
        }
        write_atomically(path, with_checksum(content, metadata))

    @classmethod
    def load(cls, source: str | Path) -> "HiddenModel":
        path = user_path(source)
        content = read_bytes(path, "hidden-card model", MAX_MODEL_BYTES)
        metadata = checked_metadata(content, path, FORMAT, FORMAT_VERSION)
        tensors = float_tensors(content, path)
        try:
            rules, notes = json.loads(metadata["rules"]), json.loads(metadata["training"])
            pass_odds = tensors[_PASS_ODDS].reshape(PASS_ODDS_SHAPE)
        except (KeyError, ValueError, RecursionError):
            raise BadInput(f"{path} is damaged: its rules or pass table cannot be read.") from None
        network = under_prefix(_NETWORK, tensors)
        require_shapes(network, belief_shapes(NUM_ODDS), path)
        return cls(
            network,
            pass_odds,
            validate(Rules, rules, f"{path}, rules"),
            notes if isinstance(notes, dict) else {},
        )

    @classmethod
    def shipped(cls, rules: Rules) -> "HiddenModel":
        """That of the game whose hearts cost as these do, which shapes play the most."""
        game = "spot" if rules.heart_points == "rank" else "maca-kizi"
        return cls.load(SHIPPED_FOLDER / f"{game}.safetensors")


class Beliefs(NamedTuple):
    """The model's distribution over the deals that fit the root, an array of one info state."""

    root: InfoStates
    odds: Odds  # (3, 4, NUM_ODDS or more)
    clues: Clues  # (3, NUM_CLUES)
    by_cards: DealDistribution  # By the cards' odds alone.
    pass_odds: PassOdds


@large_kernel
def beliefs_about(model: HiddenWeights, root: InfoStates) -> Beliefs:
    inputs = belief_inputs_of(root)
    logits = belief_logits(model.network, inputs, np.arange(NUM_RIVALS * NUM_SUITS))
    if root[0].phase == PASSING:  # Nothing is known yet.
        logits.fill(0)
    odds = logits.reshape(1, NUM_RIVALS, NUM_SUITS, logits.shape[1])
    by_cards = deal_distribution(root, 0, card_weights(root, odds, inputs.clues))
    if not by_cards.total:
        raise NoDealFits("No deal of the hidden cards fits this position.")
    return Beliefs(root, odds[0], inputs.clues[0], by_cards, model.pass_odds)


@large_kernel
def sample_tables(beliefs: Beliefs, key: Key, first: int, size: int) -> Tables:
    """Each follows from the root, the key and its number, counted from `first`."""
    root, odds, clues, by_cards, pass_odds = beliefs
    tables = np.empty(size, root.dtype)
    for row in range(size):
        deal_key, kept, earliest = derive(key, first + row), (0, 0, 0), np.inf
        for proposal in range(1 if root[0].phase == PASSING else PROPOSALS):
            proposed = sample_deal(by_cards, derive(derive(deal_key, 0), proposal))
            # The Gumbel-max trick: each proposal wins in proportion to its odds.
            wait = -math.log1p(-uniform(derive(derive(deal_key, 1), proposal)))
            arrival = math.log(wait) - pattern_odds(proposed, odds, clues)
            if arrival < earliest:
                kept, earliest = proposed, arrival
        _set_table(tables, row, root, kept, deal_key, pass_odds)
    return tables


@large_kernel
def every_table(beliefs: Beliefs, key: Key) -> tuple[Tables, Weights]:
    """A table for each deal that fits, and its chance."""
    root, odds, clues, by_cards, pass_odds = beliefs
    counted = deal_distribution(root, 0, np.empty((0, NUM_SEATS, NUM_CARDS)))
    tables = np.empty(int(counted.total), root.dtype)
    chances, patterns = np.empty(len(tables)), np.empty(len(tables))
    for row in range(len(tables)):
        hands, chances[row] = nth_deal(counted, by_cards, float(row))
        patterns[row] = pattern_odds(hands, odds, clues)
        _set_table(tables, row, root, hands, derive(key, row), pass_odds)
    most = patterns.max()
    for row in range(len(tables)):
        chances[row] *= math.exp(max(patterns[row] - most, -_MAX_PATTERN_ODDS))
    chances /= chances.sum()
    return tables, chances


@large_kernel
def _set_table(
    tables: Tables, row: int, root: InfoStates, hands: ByRival, key: Key, pass_odds: PassOdds
) -> None:
    """An information state does not show the passes between rivals, but their play depends on
    them. So the table gets sampled passes too.
    """
    tables[row] = root[0]
    table, scores = tables[row], np.empty(NUM_CARDS)
    write_hands(root[0], hands, table.hands)
    complete_table(table, key)
    for giver in range(NUM_SEATS if table.direction != HOLD and table.phase != PASSING else 0):
        if root[0].turn not in (giver, seat_after(giver, table.direction)):
            table.passed[giver] = _draw_pass(table, giver, pass_odds, scores)


@large_kernel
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


# The passes between rivals.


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
