"""The engine's entries. Each takes the address of a `CALL`, and gives a place in `REFUSALS`, or 0.

They only read a host's numbers, and call the kernels that Python plays by. Python never runs them:
scripts/build_engine.py compiles them, and runtime.c has what they need from outside.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import types
from numba.extending import intrinsic
from numba.np.numpy_support import carray

from kafa.agents.clauses import NO_CAUSE, NO_FORECASTS, write_clauses
from kafa.agents.levels import Faults, as_remembered, candidate_logits, fault_share
from kafa.agents.logits import Network, cards_at, choose_slots
from kafa.agents.onnx import SMALLEST_PROBABILITY, write_inputs
from kafa.agents.search.candidates import card_priors, likeliest, set_aside
from kafa.agents.search.hidden_model import PASS_ODDS_SHAPE, HiddenWeights
from kafa.agents.search.inference import PROPOSALS, TEMPERATURES, Judges
from kafa.agents.search.options import roll_out_options, write_options
from kafa.agents.search.rollouts import Players
from kafa.agents.search.search import Models, best_card, hash_of
from kafa.agents.search.values import plays_for_match
from kafa.agents.search.win_chances import HANDS, MOST_STAGES, PATHS, ScorePaths, fill_paths
from kafa.envs.cards import HAND_SIZE, NO_CARD, NUM_CARDS, NUM_SEATS, CardSet
from kafa.envs.engine.bitboards import count, holds, list_cards, nth_card, only
from kafa.envs.engine.episodes import close_hand, dealer_of, start_episode, start_next_hand
from kafa.envs.engine.hand import apply_card
from kafa.envs.engine.jit import kernel, large_kernel
from kafa.envs.engine.rng import Key, Stream, derive
from kafa.envs.engine.scoring import MAX_HANDS_PER_MATCH, sweeper, win_share
from kafa.envs.engine.table import (
    HAND_OVER,
    MOON_NONE,
    NO_SEAT,
    PASSING,
    TABLE,
    InfoStates,
    Tables,
    received_cards,
)
from kafa.envs.observation import write_rule_values
from kafa.envs.position_check import (
    BAD_CARD,
    BAD_SEAT,
    BAD_TOTAL,
    HAND,
    LEGAL,
    MAX_TOTAL,
    PASSED,
    RECEIVED,
    check_position,
    check_totals,
)
from kafa.envs.refusals import ACCEPTED, Refusal, broken_rule, refuse
from kafa.envs.rules import MAX_MATCH_POINTS, MAX_PASS_CYCLE, MAX_RESETS
from kafa.export.engine import layout
from kafa.export.engine.layout import ARRAYS, CALL, GAME_VERSION, MAX_MOVES, OPTIONS

_allocate: Any = types.ExternalFunction("kafa_allocate", types.int64(types.int64))
_network_function: Any = types.ExternalFunction("kafa_network_function", types.int64(types.int64))


def _define_pointer(_context: Any, _address: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), generate


_pointer = cast(Callable[[int], Any], intrinsic(_define_pointer))


@kernel
def _call_at(address: int) -> Any:
    return carray(_pointer(address), 1, CALL)[0]


@kernel
def _answer(call: Any, refusal: Refusal) -> int:
    for place, number in enumerate(refusal[1:]):
        call.refusal[place] = number
    return refusal[0]


@kernel
def _alone(table: Any) -> Any:
    """A copy, as an array of one."""
    tables = np.empty(1, TABLE)
    tables[0] = table
    return tables


@kernel
def _write_list(cards: CardSet, out: Any) -> None:
    """A count, and then the cards."""
    out[:] = 0
    out[0] = count(cards)
    list_cards(cards, out[1:])


# The rules.

_IS_FLAG = np.array([option.limits is None for option in OPTIONS])
_LIMITS = np.array([option.limits or (0, 1) for option in OPTIONS])
_BYTES = np.array([option.stored[0].itemsize for option in OPTIONS])
_RULES_OFFSET = layout.offsets_of(TABLE)["rules"]
_OFFSETS = np.array([_RULES_OFFSET + option.stored[1] for option in OPTIONS])


@large_kernel
def _read_rules(given: Any, tables: Tables) -> Refusal:
    """Make the one table an empty one under these rules."""
    octets, rules = tables.view(np.uint8), tables[0].rules
    octets.fill(0)
    for option in range(len(_LIMITS)):
        value, least, most = int(given.options[option]), _LIMITS[option, 0], _LIMITS[option, 1]
        value = int(value != 0) if _IS_FLAG[option] else value
        if not least <= value <= most:
            return refuse(layout.BAD_OPTION + option, least, most, value)
        for octet in range(_BYTES[option]):
            octets[_OFFSETS[option] + octet] = value >> 8 * octet
    if not 1 <= given.pass_cycle_length <= MAX_PASS_CYCLE:
        return refuse(layout.BAD_CYCLE, given.pass_cycle_length)
    rules.pass_cycle_length = given.pass_cycle_length
    for place in range(given.pass_cycle_length):
        if not 0 <= given.pass_cycle[place] < NUM_SEATS:
            return refuse(layout.BAD_CYCLE + 1, given.pass_cycle[place])
        rules.pass_cycle |= given.pass_cycle[place] << 2 * place
    if not 0 <= given.num_resets <= MAX_RESETS:
        return refuse(layout.BAD_RESETS, given.num_resets)
    rules.num_resets = given.num_resets
    for place in range(given.num_resets):
        total, new, rank = given.resets[place, 0], given.resets[place, 1], 0
        for number in (total, new):
            if not -MAX_MATCH_POINTS <= number <= MAX_MATCH_POINTS:
                return refuse(layout.BAD_RESETS + 1, number)
        for other in range(given.num_resets):
            if other != place and given.resets[other, 0] == total:
                return refuse(layout.BAD_RESETS + 2, total)
            rank += given.resets[other, 0] < total
        rules.reset_from[rank], rules.reset_to[rank] = total, new  # Sorted, as `Rules` has them.
    return ACCEPTED


@kernel
def check_rules(address: int) -> int:
    """Of `rules`, with the export's `heart_points` in `argument`. Other entries trust them."""
    call = _call_at(address)
    tables = np.empty(1, TABLE)
    refusal = _read_rules(call.rules, tables)
    if not refusal[0] and tables[0].rules.hearts_cost_rank != call.argument:
        return layout.OTHER_GAME
    if not refusal[0]:
        write_rule_values(tables[0].rules, call.inputs.rules[:])
    return _answer(call, refusal)


# A bot's move. The network is a step of its own, since it may be the host's, and may have to wait.


@kernel
def read_position(address: int) -> int:
    """From `rules`, `position` and the phase in `argument`, to `info` and its legal `cards`."""
    call, tables = _call_at(address), np.empty(1, TABLE)
    _read_rules(call.rules, tables)
    refusal = check_position(call.position, call.argument, tables[0])
    call.info = tables[0]
    _write_list(call.info.legal, call.cards)
    call.is_passing = call.info.phase == PASSING
    return _answer(call, refusal)


@kernel
def _faults(call: Any) -> Faults:
    share, easy = fault_share(call.level), call.easy
    temperature = easy[1] if call.info.rules.moon == MOON_NONE else easy[0]
    return Faults(temperature * share, easy[2] * share, easy[3] * share)


@kernel
def remember(address: int) -> int:
    """From `info` and `level`, to what the network is shown: `seen`, or a graph's `inputs`."""
    call = _call_at(address)
    _, fading, moon_blindness = _faults(call)
    call.seen = as_remembered(_alone(call.info), fading, moon_blindness)[0]
    inputs = call.inputs
    for cards in (inputs.hand[:], inputs.legal[:], inputs.passed[:], inputs.received[:]):
        cards.fill(NO_CARD)
    inputs.plays[:] = inputs.players[:] = NO_CARD
    write_inputs(
        call.seen,
        inputs.hand,
        inputs.legal,
        inputs.passed,
        inputs.received,
        inputs.plays,
        inputs.players,
        inputs.totals,
    )
    inputs.seat[0], inputs.pass_direction[0] = call.seen.turn, call.seen.direction
    return 0


@kernel
def _array(call: Any, which: int) -> Any:
    return carray(_pointer(call.arrays[which, 0]), int(call.arrays[which, 1]), np.float32)


@kernel
def _network(call: Any, which: int) -> Network:
    """Only the policy may be `v2`."""
    return Network(_network_function(call.is_v2 and which == _POLICY), _array(call, which))


_POLICY, _ROLLOUT_POLICY, _OPPONENT_MODEL, _HIDDEN_MODEL, _PASS_ODDS, _TAKERS = range(len(ARRAYS))


@kernel
def run_network(address: int) -> int:
    """From `seen` to `probabilities`, by our own network."""
    call = _call_at(address)
    priors = card_priors(_network(call, _POLICY), _alone(call.seen))
    for card in range(NUM_CARDS):
        call.probabilities[card] = priors[0, card]
    return 0


@kernel
def choose(address: int) -> int:
    """From `info`, `level`, `probabilities` and `random`, to a `card`.

    In the pass it leaves `info` ready for the next card, with no legal card after the last.
    """
    call = _call_at(address)
    root, faults, legal = _alone(call.info), _faults(call), call.info.legal
    logits = np.zeros((1, HAND_SIZE), np.float32)
    for slot in range(count(legal)):
        logits[0, slot] = math.log(max(call.probabilities[nth_card(legal, slot)], _LEAST))
    if faults.temperature:
        logits = candidate_logits(root, logits, faults.moon_blindness)
    random = call.random if 0 <= call.random < 1 else 0.0
    keys = np.full(1, int(random * 2.0**53) << 10)  # So that `uniform` gives the number back.
    card = cards_at(root, choose_slots(root, logits, faults.temperature, keys))[0]
    _note_choice(call, card)
    return 0


_LEAST = SMALLEST_PROBABILITY**1.2  # Below what the levels tell apart, and above zero.


@kernel
def _note_choice(call: Any, card: int) -> None:
    info, narrowed = call.info, call.info.legal
    if info.phase == PASSING:
        set_aside(info, only(card))
    info.legal &= narrowed if info.phase == PASSING else 0
    call.card, call.choices_left = card, count(info.legal)


@kernel
def explain(address: int) -> int:
    """From `info`, its `probabilities` and the move in `cards`, to `advice`."""
    call, moves = _call_at(address), np.zeros(1, np.int64)
    for place in range(call.cards[0]):
        moves[0] |= only(call.cards[1 + place])
    forecasts = np.full(NO_FORECASTS.shape, np.nan)  # A constant would be of another type.
    write_clauses(_alone(call.info), moves, forecasts, 0, NO_CAUSE, call.advice.purpose[:])
    left = call.info.legal
    for place in range(count(left)):
        cards, card = call.advice.options[place].cards, likeliest(left, call.probabilities)
        cards[0], cards[1], left = 1, card, left & ~only(card)
    return 0


# The expert.

_SEARCH_MEMORY = np.dtype(
    [
        ("rules_hash", np.int64),  # Of the rules that the paths were made for.
        ("stages", np.int64),
        ("deals", np.int64),  # With which the passes were searched.
        ("passes", np.int64, (4, 2)),
        ("shooters", np.int64, HANDS),
        ("cache", np.float64, (1 << 14, 2, NUM_SEATS)),
        ("scores", np.int32, (HANDS, NUM_SEATS)),
    ]
)
_FIXED_BYTES = _SEARCH_MEMORY.itemsize
_SUMS_SHAPE = MOST_STAGES, NUM_SEATS, PATHS
_SUMS_BYTES = 4 * math.prod(_SUMS_SHAPE)
_AGENT_STREAM = int(Stream.AGENT)


@kernel
def _seed(words: Any) -> int:
    return int(np.int64(words[1]) << 32 | np.int64(words[0]))


@kernel
def search(address: int) -> int:
    """As `choose`, by the expert: from `info`, `seed`, and the number of deals in `argument`."""
    call = _call_at(address)
    root, memory = _alone(call.info), _memory(call)
    models = _models(call, memory, root, plays_for_match(root[0]))
    card = best_card(models, root, _key(call, root), int(call.argument), memory.passes[:])
    _note_choice(call, card)
    return 0


@kernel
def appraise(address: int) -> int:
    """From what `search` takes, to `advice`."""
    call = _call_at(address)
    root, memory, advice = _alone(call.info), _memory(call), call.advice
    models, key = _models(call, memory, root, True), _key(call, root)
    rollouts = roll_out_options(models, root, key, int(call.argument), memory.passes[:], 0)
    advice.deals, advice.is_exact = len(rollouts.chances), rollouts.is_exact
    advice.is_by_chance = write_options(
        root, rollouts, models.paths, advice.purpose[:], advice.options[:]
    )
    return 0


@kernel
def _memory(call: Any) -> Any:
    call.search_memory = call.search_memory or _allocate(_FIXED_BYTES + _SUMS_BYTES)
    memory: Any = carray(_pointer(call.search_memory), 1, _SEARCH_MEMORY)[0]
    if memory.deals != call.argument:
        memory.deals, memory.passes[:] = call.argument, 0
    return memory


@kernel
def _key(call: Any, root: InfoStates) -> Key:
    return derive(derive(_seed(call.seed), _AGENT_STREAM), hash_of(root))


@large_kernel
def _models(call: Any, memory: Any, root: InfoStates, needs_paths: bool) -> Models:
    rollouts = _network(call, _ROLLOUT_POLICY), _network(call, _OPPONENT_MODEL)
    judges = Judges(rollouts, TEMPERATURES, PROPOSALS)
    players = Players(_network(call, _POLICY), rollouts, (0, 1), judges)
    pass_odds = _array(call, _PASS_ODDS).reshape(PASS_ODDS_SHAPE)
    hidden = HiddenWeights(_array(call, _HIDDEN_MODEL), pass_odds)
    return Models(players, hidden, _paths(call, memory, root, needs_paths))


@large_kernel
def _paths(call: Any, memory: Any, root: InfoStates, is_needed: bool) -> ScorePaths:
    """They are made when they are first needed, and again when the rules change."""
    sums = carray(_pointer(call.search_memory + _FIXED_BYTES), _SUMS_SHAPE, np.int32)
    scores, shooters, cache, empty = (
        memory.scores[:],
        memory.shooters[:],
        memory.cache[:],
        root.copy(),
    )
    _read_rules(call.rules, empty)
    if is_needed and memory.rules_hash != hash_of(empty):
        takers = _array(call, _TAKERS).reshape(HANDS, NUM_CARDS)
        memory.stages = fill_paths(ScorePaths(scores, shooters, sums, cache), empty, takers)
        memory.rules_hash = hash_of(empty)
        cache.fill(0)
    return ScorePaths(scores, shooters, sums[: memory.stages], cache)


# A game. Each entry plays the saved hand again, so whatever a host has done to it is checked.


@large_kernel
def _replay(call: Any, tables: Tables) -> Refusal:
    saved, table, other = call.game.saved, tables[0], np.empty(1, TABLE)
    _read_rules(call.rules, tables)
    if saved.format_version != GAME_VERSION:
        return refuse(layout.BAD_SAVE, saved.format_version)
    if _read_rules(saved.rules, other)[0] or hash_of(other) != hash_of(tables):  # type: ignore[arg-type]
        return refuse(layout.OTHER_RULES)
    if _seed(saved.seed) < 0:
        return refuse(layout.BAD_SAVE + 1)
    table.is_match = True
    start_episode(table, _seed(saved.seed))
    for seat in range(NUM_SEATS):
        if not -MAX_TOTAL <= saved.totals[seat] <= MAX_TOTAL:
            return refuse(BAD_TOTAL, saved.totals[seat])
        table.totals[seat] = saved.totals[seat]
    has_totals = table.totals[0] | table.totals[1] | table.totals[2] | table.totals[3] != 0
    if not has_totals <= saved.hand_number < MAX_HANDS_PER_MATCH or check_totals(table, 0)[0]:
        return refuse(layout.BAD_SAVE + 2, saved.hand_number)
    if saved.hand_number:
        table.hand_number = saved.hand_number - 1
        start_next_hand(table)
    if not 0 <= saved.num_moves <= MAX_MOVES:
        return refuse(layout.BAD_SAVE + 3, saved.num_moves)
    for move in range(saved.num_moves):
        card = saved.moves[move]
        if not (0 <= card < NUM_CARDS and holds(table.legal, card)):
            return refuse(layout.BAD_SAVE + 4, move + 1)
        apply_card(table, card)
    _describe(table, table.phase == HAND_OVER and close_hand(table), call.game)
    return ACCEPTED


@kernel
def _describe(table: Any, is_over: bool, game: Any) -> None:
    game.turn, game.pass_direction, game.is_over = table.turn, table.direction, is_over
    game.is_passing, game.is_hand_over = table.phase == PASSING, table.phase == HAND_OVER
    game.dealer = dealer_of(table) if table.rules.hearts_cost_rank else NO_SEAT
    game.sweeper = sweeper(table)
    for seat in range(NUM_SEATS):
        game.points[seat], game.totals[seat] = table.points[seat], table.totals[seat]
        game.is_winner[seat] = is_over and win_share(table.totals, seat) > 0
        _write_list(table.hands[seat], game.hands[seat])


@kernel
def open_game(address: int) -> int:
    """From `game.saved` to the rest of `game`."""
    call = _call_at(address)
    return _answer(call, _replay(call, np.empty(1, TABLE)))


@kernel
def move(address: int) -> int:
    """The seat to act in `game` passes or plays the card in `argument`."""
    call, tables = _call_at(address), np.empty(1, TABLE)
    refusal, table, card, saved = _replay(call, tables), tables[0], call.argument, call.game.saved
    if refusal[0]:
        return _answer(call, refusal)
    if not 0 <= card < NUM_CARDS:
        return _answer(call, refuse(BAD_CARD, card))
    if table.phase == HAND_OVER:
        return _answer(call, refuse(layout.HAND_OVER, card))
    if not holds(table.legal, card):
        rule = broken_rule(table, table.hands[table.turn], card)
        return _answer(call, refuse(layout.ILLEGAL_MOVE + rule, table.turn, card, table.legal))
    saved.moves[saved.num_moves] = card
    saved.num_moves += 1
    return _answer(call, _replay(call, tables))


@kernel
def next_hand(address: int) -> int:
    call, tables = _call_at(address), np.empty(1, TABLE)
    refusal, game = _replay(call, tables), call.game
    if refusal[0]:
        return _answer(call, refusal)
    if game.is_over or not game.is_hand_over:
        return layout.MATCH_OVER if game.is_over else layout.HAND_NOT_OVER
    for seat in range(NUM_SEATS):
        game.saved.totals[seat] = game.totals[seat]
    game.saved.hand_number += 1
    game.saved.moves[:] = game.saved.num_moves = 0
    return _answer(call, _replay(call, tables))


@kernel
def write_position(address: int) -> int:
    """From `game` to the `position` of the seat in `argument`."""
    call, tables = _call_at(address), np.empty(1, TABLE)
    refusal, table, seat, out = _replay(call, tables), tables[0], call.argument, call.position
    if refusal[0] or not 0 <= seat < NUM_SEATS:
        return _answer(call, refusal if refusal[0] else refuse(BAD_SEAT, seat))
    out.seat, out.pass_direction, out.num_plays = seat, table.direction, table.num_played
    _write_list(table.hands[seat], out.lists[HAND])
    _write_list(table.passed[seat], out.lists[PASSED])
    _write_list(received_cards(table, seat), out.lists[RECEIVED])
    _write_list(table.legal if seat == table.turn else 0, out.lists[LEGAL])
    for other in range(NUM_SEATS):
        out.totals[other] = table.totals[other]
    for number in range(NUM_CARDS):
        out.plays[number, 0], out.plays[number, 1] = table.players[number], table.plays[number]
    return 0


RULES_ENTRIES = (
    *(check_rules, read_position, remember, choose, explain),
    *(open_game, move, next_hand, write_position),
)
"""Those that need no weights."""
