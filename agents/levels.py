"""Easy, medium, hard and all between: any policy, made to err as people do."""

import math
from typing import NamedTuple, Protocol, TypeGuard, cast

import numpy as np
from numpy.typing import NDArray

from kafa.agents.base import BuiltInAgent, info_states_to_act
from kafa.agents.baselines import DuckAgent
from kafa.agents.logits import choose_cards, rows_with_a_choice
from kafa.agents.onnx import SMALLEST_PROBABILITY
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, NUM_SUITS, QUEEN_OF_SPADES, SPADES, CardSet
from kafa.envs.engine.bitboards import (
    ALL_CLUBS,
    ALL_HEARTS,
    JACK,
    PENALTY_CARDS,
    QUEEN,
    above,
    below,
    count,
    highest,
    holds,
    lowest,
    nth_card,
    only,
    rank_of,
    suit_cards,
    suit_of,
)
from kafa.envs.engine.hand import deal, play_card, start_hand
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Key, Keys, Stream, derive, root_key
from kafa.envs.engine.table import (
    HOLD,
    MOON_NONE,
    PASSING,
    Cards,
    InfoState,
    InfoStates,
    Tables,
    cards_in_trick,
    info_states_of,
    new_tables,
    received_cards,
)
from kafa.envs.protocols import Agent
from kafa.envs.rollout import apply_cards, play_out
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.envs.view import View

# The cards that a casual player would think of. A level's mistakes are all among them.

_ALL_SPADES = ALL_CLUBS << SPADES
_SMALL_SPADES = _ALL_SPADES & (QUEEN - 1)
_HIGH_SPADES = _ALL_SPADES & ~_SMALL_SPADES & ~QUEEN
_NINES_AND_UP = -1 << 7 * NUM_SUITS
_ENOUGH_GUARDS = 3


@kernel
def natural_cards(info: InfoState) -> CardSet:
    """Some of the legal cards, and at least one."""
    keepsake = JACK if info.rules.jack_points < 0 else 0
    cards = _rather_not(info.legal, keepsake)
    if info.phase == PASSING:
        return _passes(info, cards)
    if not info.trick:
        return _leads(info, _rather_not(_rather_not(info.legal, QUEEN), keepsake))
    if cards & suit_cards(suit_of(info.winning_card)):
        return _answers(info, cards)
    return cards & QUEEN or _riddances(info, cards)


@kernel
def _passes(info: InfoState, cards: CardSet) -> CardSet:
    """A poorly guarded queen goes first."""
    if cards & QUEEN and count(cards & _SMALL_SPADES) < _ENOUGH_GUARDS:
        return QUEEN
    return cards & QUEEN | _riddances(info, cards)


@kernel
def _riddances(info: InfoState, cards: CardSet) -> CardSet:
    """To pass or discard: the top of a suit, a high card if there is one, and no small spade."""
    cards, tops = _keep_guards(info, _rather_not(cards, _SMALL_SPADES)), 0
    for suit in range(NUM_SUITS):
        tops |= _top(cards & suit_cards(suit))
    return tops & _NINES_AND_UP or tops


@kernel
def _leads(info: InfoState, cards: CardSet) -> CardSet:
    """The bottom of a suit, unless that is a high heart or invites the queen."""
    cards = _keep_guards(info, _rather_not(cards, _queen_catchers(info)))
    leads = 0
    for suit in range(NUM_SUITS):
        leads |= _bottom(cards & suit_cards(suit))
    return _rather_not(leads, ALL_HEARTS & _NINES_AND_UP)


@kernel
def _answers(info: InfoState, cards: CardSet) -> CardSet:
    """The card that best avoids the trick, or a high one while the trick holds no points."""
    losers = cards & below(info.winning_card)
    if losers & QUEEN:
        return QUEEN
    is_last = cards_in_trick(info) == NUM_SEATS - 1
    cards = _rather_not(_rather_not(cards, QUEEN), 0 if is_last else _queen_catchers(info))
    low = _top(losers) or (_top(cards) if is_last else _bottom(cards))
    return low if info.trick & PENALTY_CARDS else low | _top(cards)


@kernel
def _queen_catchers(info: InfoState) -> CardSet:
    """The ace and king of spades, while a rival may still drop the queen on them."""
    seen = info.hands[info.turn]
    for seat in range(NUM_SEATS):
        seen |= info.played[seat]
    return 0 if seen & QUEEN else _HIGH_SPADES


@kernel
def _keep_guards(info: InfoState, cards: CardSet) -> CardSet:
    return _rather_not(cards, _ALL_SPADES) if info.hands[info.turn] & QUEEN else cards


@kernel
def _rather_not(cards: CardSet, unwanted: CardSet) -> CardSet:
    return cards & ~unwanted or cards


@kernel
def _top(cards: CardSet) -> CardSet:
    return only(highest(cards)) if cards else 0


@kernel
def _bottom(cards: CardSet) -> CardSet:
    return only(lowest(cards)) if cards else 0


# A careless player counts badly: old tricks of small cards slip its mind.


@kernel
def as_remembered(info_states: InfoStates, fading: float) -> InfoStates:
    """The info states as if their forgotten tricks had never been played. Hands stay as they
    are.
    """
    remembered = info_states.copy()
    for row in range(len(info_states)):
        info, memory = info_states[row], remembered[row]
        start_hand(memory, HOLD)
        for number in range(info.num_played):
            if not _is_forgotten(info, number // NUM_SEATS, fading):
                memory.turn = info.players[number]
                play_card(memory, info.plays[number])
        for seat in range(NUM_SEATS):
            memory.passed[seat] = info.passed[seat]
        memory.phase, memory.direction = info.phase, info.direction
        memory.turn, memory.legal = info.turn, info.legal
    return remembered


@kernel
def _is_forgotten(info: InfoState, trick: int, fading: float) -> bool:
    """A trick is as vivid as the sum of its ranks, and loses `fading` with each later trick."""
    age = info.num_played // NUM_SEATS - 1 - trick
    if age <= 0:
        return False
    cards, vividness = 0, 0
    for number in range(trick * NUM_SEATS, (trick + 1) * NUM_SEATS):
        cards |= only(info.plays[number])
        vividness += rank_of(info.plays[number])
    return vividness < age * fading and not cards & _unforgettable(info)


@kernel
def _unforgettable(info: InfoState) -> CardSet:
    return PENALTY_CARDS | above(QUEEN_OF_SPADES) | (JACK if info.rules.jack_points else 0)


# How a level weighs its cards: the policy's best against the natural ones that come close.

WIDEST_GAP = -math.log(SMALLEST_PROBABILITY)
_KINDS_OF_HAND = 20


@kernel
def candidate_logits(
    info_states: InfoStates, logits: NDArray[np.float32], moon_blindness: float
) -> NDArray[np.float32]:
    """The policy's logits less the highest, and minus infinity for cards never considered."""
    kept = np.full(logits.shape, -np.inf, np.float32)
    for row in range(len(info_states)):
        info, best = info_states[row], 0
        for slot in range(count(info.legal)):
            if logits[row, slot] > logits[row, best]:
                best = slot
        cards = _candidates(info, only(nth_card(info.legal, best)), moon_blindness)
        for slot in range(count(info.legal)):
            if holds(cards, nth_card(info.legal, slot)):
                kept[row, slot] = max(logits[row, slot] - logits[row, best], -WIDEST_GAP)
    return kept


@kernel
def _candidates(info: InfoState, best: CardSet, moon_blindness: float) -> CardSet:
    cards = natural_cards(info)
    drops_queen = info.trick != 0 and cards == QUEEN
    # A moon is shot, or stopped, with unnatural cards.
    if not (_overlooks_moons(info, moon_blindness) if _is_moon_in_reach(info) else drops_queen):
        cards |= best
    # Nobody is absent-minded about the queen.
    return cards & best & QUEEN or cards


@kernel
def _is_moon_in_reach(info: InfoState) -> bool:
    takers = 0
    for seat in range(NUM_SEATS):
        takers += info.taken[seat] & PENALTY_CARDS != 0
    return info.rules.moon != MOON_NONE and takers < 2


@kernel
def _overlooks_moons(info: InfoState, moon_blindness: float) -> bool:
    """It follows from the cards dealt, so that it holds for a whole hand with nothing stored."""
    seat, total = info.turn, 0
    dealt = info.hands[seat] | info.played[seat] | info.passed[seat]
    for card in range(NUM_CARDS):
        total += card * holds(dealt & ~received_cards(info, seat), card)
    return total % _KINDS_OF_HAND + 0.5 < moon_blindness * _KINDS_OF_HAND


# How far apart a policy's logits lie, so that a close choice means the same for any policy.

_HANDS = 12
_LEAST = 1e-6  # A policy that likes every card alike must still have a temperature.


class HasLogits(Protocol):
    def logits(self, info_states: InfoStates) -> NDArray[np.float32]:
        """(B, 13): one for each legal card, lowest id first. The rest are not read."""


def sharpness_of(policy: HasLogits, rules: Rules) -> float:
    """The mean gap from the best logit to another legal card's, in some fixed positions.

    It is rounded, so that a policy and its exported graph give the same number.
    """
    info_states = _fixed_positions(rules)
    choices = np.array([legal.bit_count() for legal in info_states["legal"].tolist()])
    gaps = [
        np.minimum(logits[:size].max() - logits[:size], WIDEST_GAP).sum() / (size - 1)
        for logits, size in zip(policy.logits(info_states), choices, strict=True)
    ]
    return max(float(f"{np.mean(gaps):.3g}"), _LEAST)


def _fixed_positions(rules: Rules) -> InfoStates:
    """The choices that `duck`, which never changes, meets in the same few hands."""
    tables, duck, met = new_tables(rules, _HANDS), DuckAgent(), []
    _deal_hands(tables, root_key(0, Stream.VALIDATION))
    for _, rows, _ in play_out(tables, np.zeros((_HANDS, NUM_SEATS), np.int64), [0]):
        info_states = info_states_of(tables, rows)
        met.append(info_states[rows_with_a_choice(info_states)])
        apply_cards(tables, rows, duck.act_batch(info_states, rows))
    return InfoStates(np.concatenate(met, dtype=tables.dtype))


@kernel
def _deal_hands(tables: Tables, key: Key) -> None:
    for row in range(len(tables)):
        deal(tables[row], derive(key, row))
        start_hand(tables[row], row % NUM_SEATS)


# A policy that plays at a level from 0, which is easy, to 1, which is the policy at its best.

DOUBT_WITH_MOON, DOUBT_WITHOUT_MOON = 1.13, 1.81
"""Easy's doubt, in units of the policy's sharpness. With no moons to miss, it takes more.

`python -m kafa.export.calibration` finds the values that put easy level with `heuristic`.
"""

_FADING = 12.0  # An ordinary trick is gone three tricks later.


class Faults(NamedTuple):
    doubt: float
    """The temperature at which it draws among the cards that it considers."""
    fading: float
    """How fast it forgets tricks."""
    moon_blindness: float
    """The share of hands in which it neither shoots a moon nor sees one coming."""

    def at(self, level: float) -> "Faults":
        """Easy's faults, shrunk for a higher level."""
        # Half of the faults cost more than half of the strength, so medium gets a little less.
        share = (1 - level) * (1 - level / 4)
        return Faults(*(fault * share for fault in self))


def easy_faults(policy: HasLogits, rules: Rules) -> Faults:
    doubt = DOUBT_WITHOUT_MOON if rules.moon == "none" else DOUBT_WITH_MOON
    return Faults(round(doubt * sharpness_of(policy, rules), 8), _FADING, 1.0)


class LevelAgent(BuiltInAgent):
    """Asks `policy` about the position as it remembers it, and may then misjudge a close choice."""

    def __init__(self, policy: HasLogits, faults: Faults, seed: int = 0) -> None:
        super().__init__(seed)
        self.faults, self._policy = faults, policy
        self.path, self.sha256 = getattr(policy, "path", None), getattr(policy, "sha256", None)

    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        return choose_cards(info_states, self._weigh, self.faults.doubt, keys)

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """How likely this level is to choose each of the 52 cards."""
        legal = sorted(set(view.legal))
        logits = self._weigh(info_states_to_act(view))[0, : len(legal)].astype(np.float64)
        weights = np.exp((logits - logits.max()) / max(self.faults.doubt, 1e-30))
        probabilities = np.zeros(NUM_CARDS, np.float32)
        probabilities[legal] = weights / weights.sum()
        return probabilities

    def _weigh(self, info_states: InfoStates) -> NDArray[np.float32]:
        logits = self._policy.logits(as_remembered(info_states, self.faults.fading))
        return candidate_logits(info_states, logits, self.faults.moon_blindness)


# Levels by name: `easy`, `runs/mine@medium`, `pretrained@level=0.7`.

LEVELS = {"easy": 0.0, "medium": 0.5, "hard": 1.0}


def names_level(setting: str | None) -> TypeGuard[str]:
    """Whether what follows a policy's `@` is meant as a level, and not as a temperature."""
    word = (setting or "").lower()
    return word in LEVELS or word.startswith("level")


def parse_level(level: str | float) -> float:
    """A level's name, a number, or `level=NUMBER`, as a number from 0 to 1."""
    text = str(level).lower().replace(" ", "")
    try:
        number = float(LEVELS.get(text, text.removeprefix("level=")))
    except ValueError:
        number = -1
    if not 0 <= number <= 1:
        raise BadInput(
            f"A level is {', '.join(LEVELS)} or a number from 0 to 1, as in @level=0.7, "
            f"not {quote(level)}."
        )
    return number


def at_level(
    policy: Agent, level: str | float, rules: RulesLike = DEFAULT_RULES, seed: int = 0
) -> Agent:
    """The agent of a policy, network or graph, playing at `level`. At 1, that is itself."""
    number = parse_level(level)
    if not hasattr(policy, "logits"):
        raise BadInput(f"Only a policy has levels, and a {type(policy).__name__} is not one.")
    if number == 1:
        return policy
    source = cast(HasLogits, policy)
    return LevelAgent(source, easy_faults(source, Rules.load(rules)).at(number), seed)
