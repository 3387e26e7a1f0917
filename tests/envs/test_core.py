"""Cards, rules files, `Game`, `View` and asking an agent."""

import copy
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from helpers import random_views
from kafa.configs.errors import BadInput
from kafa.envs import Game, IllegalAction, Rules
from kafa.envs.cards import card_name, card_names, cards_in, parse_card, to_card_set
from kafa.envs.engine.rng import Stream, derive, root_key
from kafa.envs.engine.table import TABLE, TABLE_RULES, new_tables, rules_of
from kafa.envs.protocols import AgentFailure
from kafa.envs.rollout import ask_agent


@pytest.mark.parametrize("text", ["QS", "qs", " Qs ", "Q♠", "♠Q", "Q♠\ufe0f", "43", np.int8(43)])
def test_ways_to_write_a_card(text):
    assert parse_card(text) == 43


def test_cards_have_openspiels_numbers():
    assert [parse_card(text) for text in ("2C", "2D", "10h", "TH", "AS")] == [0, 1, 34, 34, 51]
    assert [parse_card(card_name(card)) for card in range(52)] == list(range(52))
    assert cards_in(to_card_set([51, 0, 43])) == (0, 43, 51)


@pytest.mark.parametrize("value", ["", "1S", "QX", "QSS", "52", 52, -1, 4.0, True, None])
def test_what_is_no_card(value):
    with pytest.raises(BadInput, match="is not a card"):
        parse_card(value)


@pytest.mark.parametrize("value", [-1, 52, np.int8(-1), 1.0, True, "QS", None])
def test_only_a_card_has_a_name(value):
    for name in (card_name, lambda card: card_names([0, card])):
        with pytest.raises(BadInput, match="from 0 to 51"):
            name(value)


def test_keys_are_splitmix64_and_streams_differ():
    assert derive(0, 0) == 0xE220A8397B1DCDAF >> 1  # That generator's first output from seed 0.
    assert len({root_key(seed, stream) for seed in range(9) for stream in Stream}) == 9 * len(
        Stream
    )


@pytest.mark.parametrize(
    ("name", "differences"),
    [
        ("maca-kizi", []),
        ("classic", ["queen_breaks_hearts"]),
        ("omnibus", ["queen_breaks_hearts", "jack_points"]),
        ("spot", ["queen_breaks_hearts", "heart_points", "queen_points", "moon", "match_points"]),
    ],
)
def test_presets(name, differences):
    rules = Rules.load(name.upper())
    assert (rules.name, rules.differences(Rules())) == (name, differences)
    assert rules_of(new_tables(rules)[0]) == rules


@pytest.mark.parametrize("record", [TABLE, TABLE_RULES])
def test_a_table_has_no_padding(record):
    assert sum(record[name].itemsize for name in record.names) == record.itemsize


def test_fields_can_be_overridden():
    assert Rules.load("classic", jack_points=-10) == Rules.load("omnibus")
    assert Rules.load("classic", jack_points=-9).name == "custom"
    with pytest.raises(BadInput, match="Did you mean 'jack_points'"):
        Rules.load("classic", jackpoints=-10)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1254"])
def test_a_rules_file_as_people_save_it(tmp_path, encoding):
    path = tmp_path / "house.toml"
    path.write_bytes('# Maça Kızı\r\n\r\nMoon = "Subtract"\r\npassing = false'.encode(encoding))
    assert Rules.load(path) == Rules.load(str(path)) == Rules(moon="subtract", passing=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pasing = true", "Did you mean 'passing'"),
        ('moon = "ad"', "Did you mean 'add'"),
        ("queen_points = 1.5", "queen_points cannot be 1.5"),
        ("queen_points = true", "queen_points cannot be True"),
        ("jack_points = 70000", "jack_points cannot be 70000"),
        ("match_points = 0", "match_points cannot be 0"),
        ("format_version = 2", "format version 2"),
        ("moon = ", "not valid TOML"),
    ],
)
def test_a_bad_rules_file_names_the_cause(tmp_path, text, message):
    path = tmp_path / "house.toml"
    path.write_text(text)
    with pytest.raises(BadInput, match=f"house.toml.*{message}"):
        Rules.load(path)


def test_a_missing_rules_file(tmp_path):
    with pytest.raises(BadInput, match="Cannot read"):
        Rules.load(tmp_path / "absent.toml")


def test_a_game_refuses_what_is_out_of_turn():
    game = Game(key=1, is_match=True)
    game.move(game.view().legal[0])
    for misuse, message in (
        (game.redeal, "after its first move"),
        (game.next_hand, "hand is not over"),
        (lambda: game.view(4), "A seat is"),
        (lambda: game.view(True), "A seat is"),
    ):
        with pytest.raises(BadInput, match=message):
            misuse()
    while not game.is_hand_over:
        game.move(game.view().legal[0])
    with pytest.raises(IllegalAction, match="hand is over"):
        game.move(0)
    assert game.totals == game.points


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_game_is_independent(clone):
    game = Game(key=1)
    view, twin = game.view(), clone(game)
    twin.move(view.legal[0])
    assert game.view() == view != twin.view()


def test_a_view_through_a_hand():
    views = list(random_views(seed=2, is_match=True))[:64]
    assert [view.is_passing for view in views] == [True] * 12 + [False] * 52
    assert [(len(view.hand), len(view.passed)) for view in views[:3]] == [(13, 0), (12, 1), (11, 2)]
    assert views[18].trick == views[18].plays[4:6]
    assert len(set(views)) == 64
    with pytest.raises(FrozenInstanceError):
        views[0].seat = 1


@pytest.mark.parametrize(
    "fields",
    [
        {"seat": 4},
        {"hand": (52,), "legal": ()},
        {"passed": (-1,)},
        {"hand": (1,), "legal": (2,)},
        {"plays": ((4, 0),)},
        {"plays": ((0, 0),) * 53},
        {"pass_direction": "up"},
        {"totals": (0, 0)},
        {"totals": (2**40, 0, 0, 0)},
    ],
)
def test_a_forged_view_never_reaches_compiled_code(fields):
    with pytest.raises(BadInput, match="A view's"):
        replace(Game().view(), **fields).observation()


class Scripted:
    def __init__(self, act):
        self.act = act


class BatchScripted:
    def __init__(self, act_batch):
        self.act_batch = act_batch


def ask(agent):
    """Asks at tables 2 and 0 of three. Seat 0 holds clubs at 0 and 1, and diamonds at 2."""
    suits = [range(suit, 52, 4) for suit in range(4)]
    deals = (suits, suits, suits[1:] + suits[:1])
    tables = new_tables(Rules(), 3)
    for row, deal in enumerate(deals):
        tables[row] = Game(deal=deal, pass_direction="left").table
    return ask_agent(agent, tables, np.array([2, 0]), np.zeros(2, np.int64))


def test_an_agent_is_asked_view_by_view_or_in_one_batch():
    assert ask(Scripted(lambda view: view.legal[0])).tolist() == [1, 0]

    def act_batch(info_states, keys):
        assert not info_states["hands"][:, 1:].any()
        return [5, 4]

    assert ask(BatchScripted(act_batch)).tolist() == [5, 4]


@pytest.mark.parametrize(
    ("agent", "message", "row"),
    [
        (Scripted(lambda view: 1), "does not hold", 0),
        (Scripted(lambda view: "2C"), "integer card id", 2),
        (Scripted(lambda view: 1 / 0), "raised ZeroDivisionError", 2),
        (BatchScripted(lambda *_: [1, 1]), "does not hold", 0),
        (BatchScripted(lambda *_: [1, 64]), "not 64", 0),
        (BatchScripted(lambda *_: [1]), "must return 2", 2),
        (BatchScripted(lambda *_: [1.0, 0.0]), "must return 2", 2),
    ],
)
def test_a_failing_agent_is_reported_with_its_table(agent, message, row):
    with pytest.raises(AgentFailure, match=message) as failure:
        ask(agent)
    assert failure.value.row == row
