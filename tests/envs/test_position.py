import io
import json
from dataclasses import replace

import json5
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import DATA, cards, random_views
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.envs.cards import card_name
from kafa.envs.hidden import HiddenCards
from kafa.envs.position import MAX_JSON5_CHARACTERS, parse_position, position_of, read_position

HAND = "3C 9C KC 4D JD 2H 7H TH AH 3S 5S 8S QS"
SIMPLE = {"seat": 1, "pass_direction": "hold", "plays": [[0, "2C"]], "hand": HAND.split()}
TEXT = json.dumps(SIMPLE, indent=1)


def plays(text):
    """`"0:2C 1:3C"` as pairs."""
    return [play.split(":") for play in text.split()]


def without(gone):
    return [card for card in HAND.split() if card not in gone.split()]


@pytest.mark.parametrize("rules", ["maca-kizi", "spot", Rules(lead_any_club=True, match_points=40)])
def test_every_real_position_reads_back(rules):
    for view in list(random_views(rules, 2, is_match=True))[:260]:
        position = position_of(view)
        assert parse_position(json.dumps(position)) == view
        if view.plays:
            short = {key: position[key] for key in ("seat", "hand", "plays", "pass_direction")}
            bare = replace(view, passed=(), received=(), totals=(0, 0, 0, 0))
            assert parse_position(short, rules) == bare


def test_version_1_opens():
    view = read_position(DATA / "position-v1.json")
    assert (view.rules.name, view.pass_direction, len(view.plays)) == ("spot", "right", 6)


@pytest.mark.parametrize(
    "change",
    [
        {"hand": HAND.lower().replace(" ", ", ").replace("th", "10h")},
        {"hand": cards(HAND)[::-1], "plays": [[0, 0]]},
        {"hand": HAND.replace("S", "♠"), "pass_direction": " HOLD"},
        {"seat": "1", "totals": "0, 0, 0, 0", "passed": None, "received": []},
        {"seat": "player_1", "plays": [["0", "♣2"]], "format_version": 1},
        {"seat": 1.0, "rules": "Maca-Kizi", "legal": "KC 3C 9C", "phase": "Play"},
    ],
)
def test_values_are_read_as_people_type_them(change):
    view = parse_position(SIMPLE | change)
    assert view == parse_position(SIMPLE)
    assert list(view.legal) == cards("3C 9C KC")


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n\r\n").encode("utf-16"),
        TEXT.upper().encode("utf-16-be"),
        TEXT.replace('"', "\u201d").encode(),
        TEXT.replace('"QS"', '"QS",').encode(),
        repr(SIMPLE).encode(),
        f"```json\n// Tuesday's hand\n{TEXT}\n```".encode(),
    ],
    ids=["bom", "utf-16 crlf", "capitals", "curly quotes", "trailing comma", "python", "pasted"],
)
def test_files_and_standard_input_are_read_as_people_save_them(tmp_path, monkeypatch, saved):
    (tmp_path / "position.json").write_bytes(saved)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(saved)))
    assert read_position(tmp_path / "position.json") == read_position("-") == parse_position(SIMPLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "is empty"),
        (TEXT[:-5], "not valid JSON"),
        ("[" * 50_000, "not valid JSON"),
        (" " * 70_000 + TEXT, "too large"),
        ("[1, 2]", "a JSON object"),
        ('{"seat": 1, "seat": 2}', "given twice"),
        ('{"seat": 1, "pass_direction": "hold"}', "hand is missing"),
    ],
    ids=range(7),
)
def test_malformed_text_says_why(text, message):
    with pytest.raises(BadInput, match=message):
        parse_position(text)


LEFT = {"pass_direction": "left"}
FIRST_TRICK = "0:2C 1:KC 2:4C 3:5C "
FAULTS = [
    ({"format_version": 2, "news": 1}, "format version 2"),
    ({"play": []}, "Did you mean 'plays'"),
    ({"seat": 4}, "a seat is 0, 1, 2 or 3"),
    ({"seat": True}, "a seat is 0, 1, 2 or 3"),
    ({"pass_direction": "lef"}, "Did you mean 'left'"),
    ({"hand": [*without("QS"), "QX"]}, "in hand, 'QX' is not a card"),
    ({"plays": ["2C"]}, r"\[seat, card\] pairs"),
    ({"totals": [1, 2, 3]}, "four whole numbers"),
    ({"totals": [0, 0, 0, 10**30]}, "four whole numbers"),
    ({"totals": [0, 0, 0, 100]}, "would have ended the match"),
    ({"rules": "/some/rules.toml"}, "Unknown rules preset"),
    ({"rules": {"passing": False}} | LEFT, "no passing"),
    ({"legal": ["3C"]}, "Correct legal"),
    ({"hand": [*without("QS"), "3C"]}, "3C is repeated"),
    ({"hand": [*without("QS"), "2C"]}, "2C is repeated.*hand and plays"),
    ({"hand": without("QS")}, "must hold 13, not 12"),
    ({"seat": 2}, "Seat 2 is not to act: it is seat 1's turn"),
    ({"plays": []}, "Seat 1 cannot lead the first trick"),
    ({"plays": plays("0:4C")}, "first lead must be 2C"),
    ({"plays": plays("2:2C 0:4C")}, "Play 2 .4C. is by seat 0, but it is seat 3's turn"),
    ({"plays": plays(FIRST_TRICK + "0:5D"), "hand": without("KC")}, "seat 1 won the last trick"),
    ({"plays": plays("0:2C 1:4D 2:4C 3:5C"), "hand": without("4D")}, "4D by seat 1.*follow suit"),
    ({"plays": plays("2:2C 3:5D 0:AC 1:6C 2:4C")}, "must hold 12, not 13"),
    (
        {"plays": plays("2:2C 3:5D 0:4C 1:KC 1:3C 2:5C 3:6C 0:AC 0:2D"), "hand": without("KC 3C")},
        "Play 2 .5D by seat 3. is illegal: it must follow suit .clubs., and it held 6C",
    ),
    (
        {"plays": plays("2:2C 3:3H 0:4C 1:KC 1:4D 2:5D 3:6D 0:AD 0:2D"), "hand": without("KC 4D")},
        "3H by seat 3.*first trick",
    ),
    ({"plays": plays("3:2C 0:3H")}, "3H by seat 0.*first trick.*in every deal that fits"),
    (
        {"plays": plays(FIRST_TRICK + "1:2H 2:3H 3:4H 0:KH 0:2D"), "hand": without("KC 2H")},
        "2H by seat 1.*until hearts are broken",
    ),
    (
        {"plays": plays("0:2C 1:3C 2:4C 3:AC 3:3H 0:4H"), "hand": without("3C")},
        "3H by seat 3.*hearts are broken.*in every deal that fits",
    ),
    (
        {"plays": plays(FIRST_TRICK + "1:4D 2:2S 3:4S 0:6S"), "hand": without("KC 4D")},
        "6S by seat 0.*must follow suit.*in every deal that fits",
    ),
    ({"passed": "2D 3D 5D"}, "hold hand"),
    ({"passed": "2D 3D"} | LEFT, "passed has 2"),
    ({"received": "3C"} | LEFT, "received has 1"),
    ({"passed": "2D 3D 4D"} | LEFT, "4D is repeated.*hand and passed"),
    ({"passed": "2C 2D 3D"} | LEFT, "to seat 2, so seat 0 cannot have played it"),
    ({"received": "3C 9C AC"} | LEFT, "received AC, which it neither holds"),
    ({"passed": "4C 2D 3D", "plays": plays("3:2C 0:5D"), "pass_direction": "right"}, "held 4C"),
    ({"passed": "3C 9C KC", "hand": without("3C 9C KC"), "plays": []} | LEFT, "has no move"),
    ({"phase": "play", "plays": []} | LEFT, "give passed or received"),
]


@pytest.mark.parametrize(("change", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_an_impossible_position_says_why(change, message):
    with pytest.raises(BadInput, match=message):
        parse_position(SIMPLE | change)


def test_a_position_and_its_caller_must_agree_on_the_rules():
    with pytest.raises(BadInput, match=r"own rules .classic.*queen_breaks_hearts"):
        parse_position(SIMPLE | {"rules": "classic"}, "maca-kizi")


@given(st.integers(0, 10**6), st.randoms())
def test_a_tampered_position_is_refused_or_can_really_be_played(seed, choices):
    for view in list(random_views(seed=seed))[seed % 8 :: 8]:
        first, second = choices.sample(range(52), 2)
        names = [json.dumps(card_name(card)) for card in (first, second)]
        position = position_of(view) | {"legal": None, "trick": None}
        text = json.dumps(position).replace(names[0], "#").replace(names[1], names[0])
        try:
            tampered = parse_position(text.replace("#", names[1]))
        except BadInput:
            continue
        assert HiddenCards(tampered).game(seed).view() == tampered


def test_the_slow_parser_is_never_given_a_long_text(monkeypatch):
    lengths, loads = [], json5.loads
    monkeypatch.setattr(
        json5, "loads", lambda text, **how: lengths.append(len(text)) or loads(text, **how)
    )
    remarks = '// it\'s a "long" note\n' * 1_000 + "/* and, another */ " * 1_000
    assert parse_position(remarks + TEXT.replace('"', "'")) == parse_position(TEXT)
    for filling in ("1, ", "'a',", "/*", '"', " "):
        with pytest.raises(BadInput, match="not valid JSON"):
            parse_position("{hand: [" + filling * (60_000 // len(filling)))
    assert 0 < max(lengths) <= MAX_JSON5_CHARACTERS
