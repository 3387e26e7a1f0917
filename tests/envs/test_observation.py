"""An observation holds all that a seat knows, and nothing else."""

import copy
import hashlib
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import cards
from kafa.configs.errors import BadInput
from kafa.envs import LAYOUT, BatchEnv, Rules, decode_observation, hearts_v0
from kafa.envs.cards import cards_in, to_card_set
from kafa.envs.engine.hand import legal_cards
from kafa.envs.engine.table import PASSING, TABLE, info_states_of, to_info_state

any_rules = st.sampled_from(["maca-kizi", "spot"]) | st.builds(
    Rules,
    **dict.fromkeys(list(Rules.model_fields)[:6], st.booleans()),
    jack_points=st.integers(-500, 500),
    no_tricks_points=st.integers(-500, 500),
    queen_points=st.integers(0, 500),
    match_points=st.integers(1, 10_000),
    heart_points=st.sampled_from(["flat", "rank"]),
    moon=st.sampled_from(["add", "subtract", "none"]),
)
seats = st.integers(0, 3)


@st.composite
def positions(draw):
    """An env after some random moves of a match."""
    env, seed = hearts_v0.env(draw(any_rules), "match"), draw(st.integers(0, 2**32))
    env.reset(seed=seed)
    choices = random.Random(seed)
    for _ in range(draw(st.integers(0, 14) | st.integers(0, 200))):
        if legal := env.view().legal:
            env.step(choices.choice(legal))
    return env


def with_hidden_cards_moved(env, seat, choices):
    """A copy in which all that `seat` cannot see is drawn again."""
    twin = copy.deepcopy(env)
    table, others = twin._dealer.tables[0], [other for other in range(4) if other != seat]
    is_passing = bool(table["phase"] == PASSING)
    piles = [(field, other) for other in others for field in ["hands"] + ["passed"] * is_passing]
    hidden = [card for field, other in piles for card in cards_in(table[field][other])]
    choices.shuffle(hidden)
    for field, other in piles:
        table[field][other] = to_card_set([hidden.pop() for _ in cards_in(table[field][other])])
    for other in others:
        if not is_passing and table["direction"] and (other + table["direction"]) % 4 != seat:
            table["passed"][other] = to_card_set(choices.sample(range(52), 3))
    table["key"] = choices.getrandbits(63)
    table["legal"] = legal_cards(table, table["hands"][table["turn"]])
    return twin


def info_state_of(env, seat):
    tables = env._dealer.tables.copy()
    to_info_state(tables[0], seat)
    return tables


@given(positions(), seats, st.integers())
def test_moving_hidden_cards_changes_nothing_that_a_seat_is_given(env, seat, seed):
    twin, agent = with_hidden_cards_moved(env, seat, random.Random(seed)), f"player_{seat}"
    np.testing.assert_equal(twin.observe(agent), env.observe(agent))
    assert twin.view(agent) == env.view(agent)
    assert info_state_of(twin, seat) == info_state_of(env, seat)


@given(positions(), st.integers())
def test_moving_hidden_cards_does_not_change_a_batched_agents_info_state(env, seed):
    twin = with_hidden_cards_moved(env, env.view().seat, random.Random(seed))
    ours, theirs = (info_states_of(one._dealer.tables, np.arange(1)) for one in (env, twin))
    assert ours == theirs


def test_the_shuffle_of_these_tests_moves_cards():
    env = hearts_v0.env()
    env.reset(seed=0)
    twin = with_hidden_cards_moved(env, 0, random.Random(0))
    assert twin.view("player_1").hand != env.view("player_1").hand


@given(positions(), seats)
def test_a_view_gives_the_same_observation_and_info_state(env, seat):
    agent = f"player_{seat}"
    view, observation = env.view(agent), env.observe(agent)
    assert env.observation_space(agent).contains(observation)
    assert np.array_equal(view.observation(), observation["observation"])
    assert np.flatnonzero(observation["action_mask"]).tolist() == list(view.legal)
    # A view does not say how far a match has come. Equality also shows that no play is left
    # over from an earlier hand.
    for field in set(TABLE.names) - {"hand_number", "is_match"}:
        assert np.array_equal(view.info_states()[field], info_state_of(env, seat)[field]), field


@given(positions(), seats)
def test_an_observation_decodes_back_to_its_view(env, seat):
    agent = f"player_{seat}"
    assert decode_observation(env.observe(agent), seat) == env.view(agent)


@given(positions(), seats, seats)
def test_an_observation_is_relative_to_its_seat(env, seat, other):
    observation = env.observe(f"player_{seat}")["observation"]
    assert np.array_equal(decode_observation(observation, other).observation(), observation)


@pytest.mark.parametrize(
    "vector", [np.zeros(3), np.zeros(532), np.ones(532), np.full(532, np.nan), "text", {}]
)
def test_decoding_refuses_what_is_no_observation(vector):
    with pytest.raises(BadInput):
        decode_observation(vector)


def test_decoding_refuses_parts_that_disagree():
    env = hearts_v0.env()
    env.reset(seed=0)
    vector = env.observe("player_0")["observation"]
    vector[LAYOUT["hearts_broken"]] = 1
    with pytest.raises(BadInput, match="contradict"):
        decode_observation(vector)


def test_each_part_of_a_worked_position():
    env = hearts_v0.env("spot")
    env.reset(options={"deal": [range(suit, 52, 4) for suit in range(4)], "pass_direction": "hold"})
    for card in cards("2C 2D 5H 2S 3C"):
        env.step(card)
    vector = env.observe("player_1")["observation"]
    marked = {name: np.flatnonzero(vector[part]).tolist() for name, part in LAYOUT.items()}
    assert marked == {
        "hand": list(range(5, 52, 4)),
        "passed": [],
        "received": [],
        "played": [1, 52 + 14, 104 + 3, 156 + 0, 156 + 4],
        "play_order": [0, 1, 3, 4, 14],
        "trick": [4],
        "voids": [0, 4, 8],
        "points": [3],
        "took_penalty": [3],
        "took_trick": [3],
        "totals": [],
        "led_suit": [0],
        "winning_seat": [3],
        "trick_size": [1],
        "pass_direction": [0],
        "passing": [],
        "to_act": [0],
        "hearts_broken": [0],
        "rules": [0, 1, 3, 4, 6, 11, 12],
    }
    assert vector[LAYOUT["points"]][3] == pytest.approx(5 / 129)
    assert vector[LAYOUT["play_order"]][14] == pytest.approx(3 / 52)


def test_hearts_v0_is_frozen():
    """Policies and seeds depend on these bytes. To change them, add hearts_v1."""
    digest = hashlib.sha256()
    for rules in ("maca-kizi", "spot"):
        batch = BatchEnv(8, rules, seed=0, episode="match", reward="trick")
        step = batch.reset()
        for _ in range(300):
            step = batch.step(step.action_mask.argmax(axis=1))
            digest.update(b"".join(array.tobytes() for array in step))
    assert digest.hexdigest()[:16] == "4a063992288ff91e"
