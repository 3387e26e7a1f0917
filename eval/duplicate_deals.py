"""The benchmark's deals and seatings. Deal `i` depends on the seed and `i` alone."""

import hashlib
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kafa.configs.counts import check_count
from kafa.envs.cards import NUM_SEATS, cards_in
from kafa.envs.engine.episodes import start_episode
from kafa.envs.engine.hand import start_hand
from kafa.envs.engine.jit import kernel
from kafa.envs.engine.rng import Key, Stream, check_seed, derive, root_key
from kafa.envs.engine.table import DIRECTION_CYCLE, DIRECTION_NAMES, Tables, new_tables
from kafa.envs.rules import DEFAULT_RULES, Rules, RulesLike

MAX_DEALS = 10**10
SIDE_A, SIDE_B = range(2)


def _seatings(*seats_for_a: int) -> NDArray[np.int64]:
    return np.array(
        [
            [SIDE_A if seat in chosen else SIDE_B for seat in range(NUM_SEATS)]
            for number in seats_for_a
            for chosen in combinations(range(NUM_SEATS), number)
        ],
        np.int64,
    )


SEATINGS = {"1v3": _seatings(1), "2v2": _seatings(2), "all": _seatings(1, 2, 3)}
"""For each protocol, one row a table: the side that holds each seat."""


def seating_name(protocol: str, row: int) -> str:
    """The side in each seat, as in `BABB`."""
    return "".join("AB"[side] for side in SEATINGS[protocol][row])


def deal_tables(
    rules: Rules, seed: int, deals: range, stream: Stream, *, is_match: bool = False
) -> Tables:
    """One table for each of these deals, ready for its first move."""
    tables = new_tables(rules, len(deals), is_match=is_match)
    _deal_from(tables, root_key(seed, stream), deals.start)
    return tables


@kernel
def _deal_from(tables: Tables, key: Key, first: int) -> None:
    for row in range(len(tables)):
        table, number = tables[row], first + row
        start_episode(table, derive(key, number))
        if not table.is_match:
            start_hand(table, DIRECTION_CYCLE[number % len(DIRECTION_CYCLE)])


def benchmark_deal(number: int, seed: int = 0, rules: RulesLike = DEFAULT_RULES) -> dict[str, Any]:
    """Deal `number` of `kafa eval --seed SEED`, as the `options` of `hearts_v0`'s `reset`."""
    number = check_count("A deal's number", number, MAX_DEALS, least=0)
    table = deal_tables(Rules.load(rules), seed, range(number, number + 1), Stream.EVALUATION)[0]
    return {
        "deal": [list(cards_in(hand)) for hand in table["hands"]],
        "pass_direction": DIRECTION_NAMES[table["direction"]],
    }


def agents_key(seed: int, stream: Stream) -> Key:
    """The key that agents' draws derive from.

    `derive` can be run backwards, from a draw to the seed and so to the cards. A hash cannot.
    """
    digest = hashlib.sha256(f"kafa draws {check_seed(seed)} {int(stream)}".encode()).digest()
    return int.from_bytes(digest[:8]) >> 1
