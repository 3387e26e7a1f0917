"""Easy, medium, hard and all between: any policy, made to err as people do.

A level misjudges close choices, forgets old tricks and overlooks moons from afar. It never
misses what lies on the table.
"""

import math
from typing import NamedTuple, TypeGuard, cast

import numpy as np
from numpy.typing import NDArray

from kafa.agents.base import BuiltInAgent, checks_input, info_states_to_act
from kafa.agents.baselines import DuckAgent
from kafa.agents.logits import (
    HasLogits,
    Logits,
    Network,
    cards_at,
    choice_logits,
    choose_slots,
    network_of,
    rows_with_a_choice,
)
from kafa.agents.onnx import SMALLEST_PROBABILITY
from kafa.configs.errors import BadInput, quote
from kafa.envs.cards import NUM_CARDS, NUM_SEATS, NUM_SUITS, SPADES, Card, CardSet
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
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.rng import Key, Keys, Stream, derive, root_key
from kafa.envs.engine.scoring import points_in
from kafa.envs.engine.table import (
    HOLD,
    MOON_NONE,
    PASSING,
    Cards,
    InfoState,
    InfoStates,
    Tables,
    cards_in_trick,
    dealt_hand,
    info_states_of,
    new_tables,
    unseen_cards,
)
from kafa.envs.opponents import BatchKernel
from kafa.envs.protocols import Agent
from kafa.envs.rollout import apply_cards, play_out
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike
from kafa.envs.view import View

LEVELS = {"easy": 0.0, "medium": 0.5, "hard": 1.0}

TEMPERATURE_WITH_MOON, TEMPERATURE_WITHOUT_MOON = 1.16, 1.85
"""Easy's, in units of the policy's `logit_spread`. With no moons to overlook, it takes more.

scripts/calibrate_levels.py finds the values that put easy level with `heuristic`.
"""
_FADING = 12.0  # At easy, an ordinary trick is gone three tricks later.

WIDEST_GAP = -math.log(SMALLEST_PROBABILITY)


class Faults(NamedTuple):
    temperature: float
    """At which it samples among the cards that it considers."""
    fading: float
    """How fast it forgets tricks."""
    moon_blindness: float
    """The share of hands in which it neither plans a moon nor sees one coming."""

    def at(self, level: float) -> "Faults":
        """Easy's faults, shrunk for a higher level."""
        return Faults(*(fault * fault_share(float(level)) for fault in self))


@kernel
def fault_share(level: float) -> float:
    """Half of the faults cost more than half of the strength, so medium gets a little less."""
    return (1 - level) * (1 - level / 4)


class LevelAgent(BuiltInAgent):
    """Asks `policy` about the position as it remembers it, and samples among the candidates."""

    def __init__(self, policy: HasLogits, faults: Faults, seed: int = 0) -> None:
        super().__init__(seed)
        self.faults, self._policy = faults, policy
        self.path, self.sha256 = getattr(policy, "path", None), getattr(policy, "sha256", None)

    @checks_input
    def act_batch(self, info_states: InfoStates, keys: Keys) -> Cards:
        with network_of(self._policy.logits) as network:
            return level_cards(info_states, keys, network, self.faults)

    def batch_kernel(self) -> BatchKernel | None:
        network = getattr(self._policy.logits, "network", None)
        return (level_cards, (network, self.faults)) if isinstance(network, Network) else None

    def probabilities(self, view: View) -> NDArray[np.float32]:
        """How likely this level is to choose each of the 52 cards."""
        legal = sorted(set(view.legal))
        with network_of(self._policy.logits) as network:
            by_slot = _level_logits(network, self.faults, info_states_to_act(view))
        logits = by_slot[0, : len(legal)].astype(np.float64)
        weights = np.exp(logits / max(self.faults.temperature, 1e-30))
        probabilities = np.zeros(NUM_CARDS, np.float32)
        probabilities[legal] = weights / weights.sum()
        return probabilities


@large_kernel
def level_cards(info_states: InfoStates, keys: Keys, network: Network, faults: Faults) -> Cards:
    logits = _level_logits(network, faults, info_states)
    return cards_at(info_states, choose_slots(info_states, logits, faults.temperature, keys))


@large_kernel
def _level_logits(network: Network, faults: Faults, info_states: InfoStates) -> Logits:
    remembered = as_remembered(info_states, faults.fading, faults.moon_blindness)
    return candidate_logits(info_states, choice_logits(network, remembered), faults.moon_blindness)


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


# The temperature is scaled to the policy, so that a close choice means the same for any policy.

_SPREAD_HANDS = 12
_LEAST_SPREAD = 1e-6  # A policy that likes every card alike must still have a temperature.


def easy_faults(policy: HasLogits, rules: Rules) -> Faults:
    temperature = TEMPERATURE_WITHOUT_MOON if rules.moon == "none" else TEMPERATURE_WITH_MOON
    return Faults(round(temperature * logit_spread(policy, rules), 8), _FADING, 1.0)


def logit_spread(policy: HasLogits, rules: Rules) -> float:
    """The mean gap from the best logit to another legal card's, where `duck` has a choice.

    The hands are fixed, and played under the game's preset, so that one export serves any house
    rules. The mean is rounded, so that a policy and its exported graph give the same number.
    """
    preset = Rules.load("spot" if rules.heart_points == "rank" else DEFAULT_RULES)
    tables, duck, met = new_tables(preset, _SPREAD_HANDS), DuckAgent(), []
    _deal_hands(tables, root_key(0, Stream.VALIDATION))
    for _, rows, _ in play_out(tables, np.zeros((_SPREAD_HANDS, NUM_SEATS), np.int64), [0]):
        info_states = info_states_of(tables, rows)
        met.append(info_states[rows_with_a_choice(info_states)])
        apply_cards(tables, rows, duck.act_batch(info_states, rows))
    info_states = InfoStates(np.concatenate(met, dtype=tables.dtype))
    choices = [legal.bit_count() for legal in info_states["legal"].tolist()]
    gaps = [
        np.minimum(logits[:size].max() - logits[:size], WIDEST_GAP).sum() / (size - 1)
        for logits, size in zip(policy.logits(info_states), choices, strict=True)
    ]
    return max(float(f"{np.mean(gaps):.3g}"), _LEAST_SPREAD)


@kernel
def _deal_hands(tables: Tables, key: Key) -> None:
    for row in range(len(tables)):
        deal(tables[row], derive(key, row))
        start_hand(tables[row], row % NUM_SEATS)


# Misjudging: a level samples among the policy's best card and the natural ones.

_ALL_SPADES = ALL_CLUBS << SPADES
_SMALL_SPADES = _ALL_SPADES & (QUEEN - 1)
_HIGH_SPADES = _ALL_SPADES & ~_SMALL_SPADES & ~QUEEN
_NINES_AND_UP = -1 << 7 * NUM_SUITS
_ENOUGH_GUARDS = 3


@kernel
def candidate_logits(info_states: InfoStates, logits: Logits, moon_blindness: float) -> Logits:
    """The candidates' logits less the highest of them, and minus infinity for other cards."""
    kept, by_card = np.full(logits.shape, -np.inf, np.float32), np.empty(NUM_CARDS, np.float32)
    for row in range(len(info_states)):
        info, highest_logit = info_states[row], logits[row, 0]
        for slot in range(count(info.legal)):
            highest_logit = max(highest_logit, logits[row, slot])
        for slot in range(count(info.legal)):
            by_card[nth_card(info.legal, slot)] = max(
                logits[row, slot] - highest_logit, -WIDEST_GAP
            )
        cards = _candidates(info, by_card, moon_blindness)
        best = _best_of(cards, by_card)
        for slot in range(count(info.legal)):
            card = nth_card(info.legal, slot)
            if holds(cards, card):
                kept[row, slot] = by_card[card] - by_card[best]
    return kept


@kernel
def _candidates(info: InfoState, by_card: NDArray[np.float32], moon_blindness: float) -> CardSet:
    if _is_alert(info, moon_blindness):
        return only(_best_of(info.legal, by_card))
    sensible = sensible_cards(info)
    cards, best = natural_cards(info, sensible), only(_best_of(sensible, by_card))
    # A moon is planned, or foreseen, with unnatural cards.
    if not (_is_moon_in_reach(info) and _overlooks_moons(info, moon_blindness)):
        cards |= best
    # Nobody is absent-minded about passing the queen.
    return cards & best & QUEEN or cards


@kernel
def _best_of(cards: CardSet, by_card: NDArray[np.float32]) -> Card:
    best = lowest(cards)
    for card in range(best, NUM_CARDS):
        if holds(cards, card) and by_card[card] > by_card[best]:
            best = card
    return best


@kernel
def natural_cards(info: InfoState, cards: CardSet) -> CardSet:
    """Those of `cards` that a casual player would think of, and at least one."""
    cards = _rather_not(cards, JACK if info.rules.jack_points < 0 else 0)
    if info.phase == PASSING:
        is_poorly_guarded = count(cards & _SMALL_SPADES) < _ENOUGH_GUARDS
        if cards & QUEEN and is_poorly_guarded:
            return QUEEN
        return cards & QUEEN | _natural_discards(info, cards)
    if not info.trick:
        return _natural_leads(info, cards)
    if cards & suit_cards(suit_of(info.winning_card)):
        return _natural_follows(info, cards)
    return _natural_discards(info, cards)


@kernel
def _natural_discards(info: InfoState, cards: CardSet) -> CardSet:
    """The top of a suit, a high card if there is one, and no small spade."""
    cards, tops = _keep_guards(info, _rather_not(cards, _SMALL_SPADES)), 0
    for suit in range(NUM_SUITS):
        tops |= _top(cards & suit_cards(suit))
    return tops & _NINES_AND_UP or tops


@kernel
def _natural_leads(info: InfoState, cards: CardSet) -> CardSet:
    """The bottom of a suit, unless that is a high heart or invites the queen."""
    cards, bottoms = _keep_guards(info, _rather_not(cards, _queen_catchers(info))), 0
    for suit in range(NUM_SUITS):
        bottoms |= _bottom(cards & suit_cards(suit))
    return _rather_not(bottoms, ALL_HEARTS & _NINES_AND_UP)


@kernel
def _natural_follows(info: InfoState, cards: CardSet) -> CardSet:
    """The card that best avoids the trick, or a high one while the trick holds no points."""
    losers = cards & below(info.winning_card)
    cards = _rather_not(cards, 0 if _is_last(info) else _queen_catchers(info))
    low = _top(losers) or (_top(cards) if _is_last(info) else _bottom(cards))
    return low if info.trick & PENALTY_CARDS else low | _top(cards)


@kernel
def _queen_catchers(info: InfoState) -> CardSet:
    """The ace and king of spades, while a rival may still drop the queen on them."""
    return _HIGH_SPADES if unseen_cards(info) & QUEEN else 0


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


# What lies on the table: the points in this trick, and a moon that is there for all to see.

_PLAIN_MOON = 10  # Of the 14 penalty cards.
_KINDS_OF_HAND = 20


@kernel
def sensible_cards(info: InfoState) -> CardSet:
    """The legal cards that cost the least, by the cards on the table alone."""
    if info.phase == PASSING:
        return info.legal
    cards, least = 0, 0
    for slot in range(count(info.legal)):
        card = nth_card(info.legal, slot)
        cost = _plain_cost(info, card)
        if not cards or cost < least:
            cards, least = 0, cost
        if cost == least:
            cards |= only(card)
    return cards


@kernel
def _plain_cost(info: InfoState, card: Card) -> int:
    """The points that `card` stands to take, or minus those that it is rid of.

    Which heart to play is left to judgement, so of the card's own points only Q♠ and J♦ count.
    """
    own = points_in(info.rules, only(card) & (QUEEN | JACK))
    if info.trick and not holds(above(info.winning_card), card):
        return -own
    # A bonus card is only sure of its trick when it is played last.
    return points_in(info.rules, info.trick) + (own if _is_last(info) else max(own, 0))


@kernel
def _is_alert(info: InfoState, moon_blindness: float) -> bool:
    """Whether the table shows that a moon is at stake. A level then plays as `hard` does.

    Only the policy can tell whether to take points for a moon, or against one.
    """
    if info.phase == PASSING or not _is_moon_in_reach(info):
        return False
    sensible = sensible_cards(info)
    winners = info.legal & above(info.winning_card) if info.trick else 0
    if sensible & winners and _plain_cost(info, lowest(sensible & winners)) < 0:
        return False  # Taking a bonus spoils no moon of its own, and helps no rival's.
    taken = 0
    for seat in range(NUM_SEATS):
        taken |= info.taken[seat]
    if count((taken | info.trick) & PENALTY_CARDS) >= _PLAIN_MOON:
        return True
    if sensible == info.legal or not (info.trick | info.legal & QUEEN) & PENALTY_CARDS:
        return False
    can_stop_it = _is_last(info) and winners != 0 and info.trick & PENALTY_CARDS != 0
    if can_stop_it and info.taken[info.winning_seat] & PENALTY_CARDS:
        return True
    return not _overlooks_moons(info, moon_blindness)


@kernel
def _is_last(info: InfoState) -> bool:
    return cards_in_trick(info) == NUM_SEATS - 1


@kernel
def _is_moon_in_reach(info: InfoState) -> bool:
    takers = 0
    for seat in range(NUM_SEATS):
        takers += info.taken[seat] & PENALTY_CARDS != 0
    return info.rules.moon != MOON_NONE and takers < 2


@kernel
def _overlooks_moons(info: InfoState, moon_blindness: float) -> bool:
    """It follows from the cards dealt, so that it holds for a whole hand with nothing stored."""
    dealt, total = dealt_hand(info, info.turn), 0
    for card in range(NUM_CARDS):
        total += card * holds(dealt, card)
    return total % _KINDS_OF_HAND + 0.5 < moon_blindness * _KINDS_OF_HAND


# Forgetting: old tricks of small cards slip a level's mind.


@kernel
def as_remembered(info_states: InfoStates, fading: float, moon_blindness: float) -> InfoStates:
    """The info states as if their forgotten tricks had never been played. Hands are unchanged."""
    remembered = info_states.copy()
    for row in range(len(info_states)):
        info, memory = info_states[row], remembered[row]
        if _is_alert(info, moon_blindness):
            continue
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
    unforgettable = PENALTY_CARDS | _HIGH_SPADES | (JACK if info.rules.jack_points else 0)
    return vividness < age * fading and not cards & unforgettable
