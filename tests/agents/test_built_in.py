import hashlib
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import random_views
from kafa.agents import load_agent
from kafa.configs.errors import BadInput
from kafa.envs import Game, Rules
from kafa.envs.cards import HEARTS, QUEEN_OF_SPADES
from kafa.envs.engine.rng import Stream, derive_range, root_key
from kafa.envs.engine.table import info_states_of

NAMES = ["random", "duck", "heuristic", "shooter"]

any_rules = st.builds(
    Rules,
    **{name: st.booleans() for name, value in Rules() if isinstance(value, bool)},
    jack_points=st.sampled_from([0, -10, 5]),
    no_tricks_points=st.sampled_from([0, -5]),
    heart_points=st.sampled_from(["flat", "rank"]),
    queen_points=st.sampled_from([0, 13, 25]),
    moon=st.sampled_from(["add", "subtract", "none"]),
)


def duck_by_the_book(view):
    legal = view.legal
    if view.is_passing:
        return max([card for card in legal if card in (43, 47, 51)] or legal)
    if not view.trick:
        return min(legal)
    led = view.trick[0][1] % 4
    if legal[0] % 4 != led:
        hearts = [card for card in legal if card % 4 == HEARTS]
        return QUEEN_OF_SPADES if QUEEN_OF_SPADES in legal else max(hearts or legal)
    winning = max(card for _, card in view.trick if card % 4 == led)
    if lower := [card for card in legal if card < winning]:
        return max(lower)
    rest = [card for card in legal if card != QUEEN_OF_SPADES] or legal
    return max(rest) if len(view.trick) == 3 else min(rest)


@given(any_rules, st.integers(0, 10**6))
def test_duck_follows_its_definition(rules, seed):
    duck = load_agent("duck")
    for view in random_views(rules, seed):
        assert duck.act(view) == duck_by_the_book(view)


@pytest.mark.parametrize("name", NAMES)
@given(rules=any_rules, seed=st.integers(0, 10**6))
def test_act_and_act_batch_agree_on_a_legal_card(name, rules, seed):
    agent, game = load_agent(name, rules, seed), Game(rules, seed)
    info_states, chosen = [], []
    while not game.is_over:
        info_states.append(info_states_of(game.tables, np.zeros(1, np.int64)))
        chosen.append(agent.act(game.view()))
        game.move(chosen[-1])
    keys = derive_range(root_key(seed, Stream.AGENT), 1, len(info_states) + 1)
    batch = np.concatenate(info_states, dtype=game.tables.dtype)
    assert agent.act_batch(batch, keys).tolist() == chosen


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("duck", "9246cf260c58"),
        ("heuristic", "781e60e9102f"),
        ("shooter", "141857795a73"),
        ("pretrained-v1", "d80d99ba1188"),
    ],
)
def test_the_yardsticks_never_change(name, digest):
    moves = bytearray()
    for rules in ("maca-kizi", "spot", "omnibus"):
        agent = load_agent(name, rules)
        for key in range(40):
            game = Game(rules, key)
            while not game.is_over:
                moves.append(agent.act(game.view()))
                game.move(moves[-1])
    assert hashlib.sha256(moves).hexdigest()[:12] == digest


def test_random_is_uniform_and_follows_its_seed():
    view = next(random_views("maca-kizi", 1))
    view = replace(view, legal=view.hand)

    def moves(seed):
        agent = load_agent("random", seed=seed)
        return [agent.act(view) for _ in range(1300)]

    counts = Counter(moves(0))
    assert set(counts) == set(view.hand)
    assert all(65 < count < 135 for count in counts.values())
    assert moves(0) == moves(0) != moves(1)


@pytest.mark.parametrize("name", NAMES)
def test_a_seat_that_is_not_to_act_is_refused(name):
    game = Game()
    with pytest.raises(BadInput, match="not to act"):
        load_agent(name).act(game.view((game.turn + 1) % 4))
