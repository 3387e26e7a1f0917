"""Records as sites and spreadsheets keep them."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import DATA
from kafa.configs.errors import BadInput
from kafa.eval.records.replay import replay_file, replay_lines

STORED = DATA / "record-v1.jsonl"
HANDS = [json.loads(line) for line in STORED.read_text().splitlines()]
SHEET = (DATA / "record-v1.csv").read_text()


def as_csv(hands, show=json.dumps, **dialect):
    """Lists and objects go through `show`."""
    text = io.StringIO()
    columns = dict.fromkeys(field for hand in hands for field in hand)
    writer = csv.DictWriter(text, columns, **dialect)
    writer.writeheader()
    for hand in hands:
        writer.writerow({k: show(v) if isinstance(v, list | dict) else v for k, v in hand.items()})
    return text.getvalue()


def joined(separator):
    return lambda v: separator.join(map(str, v)) if isinstance(v, list) else json.dumps(v)


def spread(hand, heading):
    by_seat = {
        heading.format(field, seat, "NESW"[seat]): part
        for field, value in hand.items()
        if isinstance(value, list)
        for seat, part in enumerate(value)
    }
    return {field: value for field, value in hand.items() if not isinstance(value, list)} | by_seat


def seated(place=0):
    """A stored hand without its deal, and its plays as (seat, card)."""
    hand = {field: value for field, value in HANDS[place].items() if field != "deal"}
    seats = list(replay_file(STORED))[place].table["players"].tolist()
    return hand, list(zip(seats, hand["plays"].split(), strict=True))


def converted(kafa, path, text):
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    status, _, err = kafa("replay", path, "--to-record", copy := path.with_name("copy"))
    assert (status, err) == (0, "")
    return copy.read_text()


def fault_of(hand):
    return next(replay_lines([(1, json.dumps(hand))]))[0].fault


SHEETS = {
    "stored": SHEET,
    "json cells": as_csv(HANDS),
    "pandas": as_csv(HANDS, repr).replace("\n1,", "\n1.0,"),
    "semicolons": "sep=;\r\n" + as_csv(HANDS, joined(";"), delimiter=";"),
    "unicode text": as_csv(HANDS, joined(", "), delimiter="\t").encode("utf-16"),
    "lines in a cell": as_csv(HANDS, joined("\n")),
    "title": "\ufeffClub night,,\n,,\n" + as_csv(HANDS, joined("/")) + ",,,\n# the end\n",
    "four columns": as_csv([spread(hand, "{}_{}") for hand in HANDS]),
    "compass": as_csv([spread(hand, " {0} [{2}]") for hand in HANDS]).replace("pass_d", "Pass D"),
    "joined files": as_csv(HANDS[:2]) + "\ufeff" + as_csv(HANDS[2:]),
}


@pytest.mark.parametrize("name", SHEETS)
def test_a_spreadsheet_holds_the_same_record(name, kafa, tmp_path):
    assert converted(kafa, tmp_path / "hands.csv", SHEETS[name]) == STORED.read_text()


@pytest.mark.parametrize(
    "spell",
    [
        lambda plays: [list(play) for play in plays],
        lambda plays: [{"seat": seat, "card": card} for seat, card in plays],
        lambda plays: [f"{seat}:{card}" for seat, card in plays],
        lambda plays: ", ".join(f"{'nesw'[seat]}: {card.lower()}" for seat, card in plays),
        lambda plays: " ".join(f"{seat}{card.replace('T', '10')}" for seat, card in plays),
        lambda plays: "".join(
            "/" * (n % 4 == 0) + "NESW"[seat] + card for n, (seat, card) in enumerate(plays)
        ),
    ],
)
def test_plays_that_name_their_seats_need_no_deal(spell, kafa, tmp_path):
    hands = [hand | {"plays": spell(plays)} for hand, plays in map(seated, range(len(HANDS)))]
    for text in ("\n".join(map(json.dumps, hands)), as_csv(hands)):
        assert converted(kafa, tmp_path / "hands", text) == STORED.read_text()


def test_seats_that_contradict_the_hand_are_named():
    hand, plays = seated(2)
    swapped = [plays[0], plays[2], plays[1], *plays[3:]]
    for change, move, reason in [
        ({}, None, "The deal is missing"),
        ({"plays": swapped}, 14, f"but it is seat {plays[1][0]}'s turn"),
        ({"plays": swapped, "deal": HANDS[2]["deal"]}, 14, "turn"),
        ({"plays": plays[:-1]}, None, f"Seat {plays[-1][0]} plays 12 cards"),
        ({"plays": [*plays[:-1], plays[0]]}, 64, "2C is played twice"),
        ({"plays": plays, "pass_direction": "across"}, 1, "to seat 2, but seat 1 plays it"),
        ({"plays": [plays[0], [4, "3C"]]}, 14, "A seat is 0 to 3"),
        ({"plays": [plays[0], "3C"]}, 14, "is a pair"),
        ({"plays": "0:2C 1:3C 4C"}, 15, "'4C' is not a seat"),
    ]:
        fault = fault_of(hand | change)
        assert (fault.move, reason in fault.reason) == (move, True), fault


def test_numbers_may_be_text():
    hand = HANDS[2] | {"format_version": "1", "match": "0"}
    assert fault_of(hand | {"scores": list(map(str, hand["scores"]))}) is None
    assert "but the plays score" in fault_of(hand | {"scores": ["1", "2", "3", "4"]}).reason
    assert "scores.0 cannot be 'x'" in fault_of(hand | {"scores": ["x", 0, 0, 0]}).reason


def test_a_bad_row_is_reported_at_its_line_and_spares_the_others(tmp_path):
    first = {"agents": None} | HANDS[0] | {"agents": ["#1", "b", "c", "d"]}
    header, row = as_csv([first], joined("|")).splitlines()
    endless = ['"' + "x" * 40_000, "x" * 40_000]
    path = tmp_path / "hands.csv"
    path.write_text("\n".join([header, row, row + ",more", row.replace("|b", ""), *endless, row]))
    hands = list(replay_file(path))
    assert [hand.line for hand in hands] == [2, 3, 4, 5, 7]
    assert hands[0].names == hands[-1].names == ("#1", "b", "c", "d")
    for hand, reason in zip(hands[1:], ["header has", "four parts", "quotation"], strict=False):
        assert reason in hand.fault.reason


def test_names_are_split_only_between_seats(tmp_path):
    cells = ['Ak, Ada|Can "C" Er|=1+1|[TR] Gül', "Ada Ak|Can Er|Eda Su"]
    (path := tmp_path / "hands.csv").write_text(
        as_csv([HANDS[0] | {"agents": cell} for cell in cells]), encoding="utf-8"
    )
    four, three = replay_file(path)
    assert four.names == ("Ak, Ada", 'Can "C" Er', "=1+1", "[TR] Gül")
    assert "agents holds four parts" in three.fault.reason


@given(st.integers(0, len(SHEET)), st.sampled_from([*'",;|[{:\n\\é', "\r\n", "N2C", "plays"]))
def test_damage_anywhere_in_a_sheet_is_survived(tmp_path_factory, place, text):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_text(SHEET[:place] + text + SHEET[place + 1 :])
    try:
        hands = list(replay_file(path))
    except BadInput:
        assert place <= SHEET.index("\n")
    else:
        assert all(bool(hand.scores) != bool(hand.fault) for hand in hands)


def test_a_column_that_is_not_read_is_pointed_out(kafa, tmp_path):
    (path := tmp_path / "hands.csv").write_text(as_csv([HANDS[0] | {"rule": "spot"}]))
    status, _, err = kafa("replay", path)
    assert (status, "columns that are not read: 'rule'" in err) == (0, True)


REFUSED = {
    "columns are 'pair', 'direction', 'tricks'": "pair,direction,tricks\n" + "0,left,N2CEJC\n" * 9,
    "needs the columns pass_direction, plays and passes": "hand;north;east\n" + "1;0;13\n" * 9,
    "not in a layout that kafa reads. It starts with": '{"game": 1, "tricks": []}\n' * 9,
    "It lacks plays; its": as_csv(HANDS).replace("plays", "tricks"),
    "is one JSON array": json.dumps(HANDS, indent=2),
    "is one JSON array, but": json.dumps(HANDS * 50),
    "spread over many lines": json.dumps(HANDS[0], indent=2),
    "deal takes one column, or four": "pass_direction,plays,deal_1,deal_2,deal_3,deal_4\n",
    "Save it again with the encoding UTF-8": json.dumps(
        HANDS[0] | {"agents": ["Gül", "Göl", "Gül", "Göl"]}, ensure_ascii=False
    ).encode("cp1254"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_another_layout_gets_one_message(message, kafa, tmp_path):
    content = REFUSED[message]
    (path := tmp_path / "log").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    status, out, err = kafa("replay", path)
    assert (status, out, err.count(str(path))) == (2, "", 1)
    assert message in err


TRICKS = ";".join(",".join(HANDS[0]["plays"].split()[n : n + 4]) for n in range(0, 52, 4))
IDS = " ".join(map(str, range(52)))


@pytest.mark.parametrize(
    "text",
    [
        f'1,"{TRICKS}"\n2,"{TRICKS}"\n',
        f'Club night\nAda,"{TRICKS}"\n',
        f"hold,{IDS}\n",
        SHEET.partition("\n")[2],
        "1,Ada,QS,13\n2,Can,2C,0\n",
    ],
    ids=["tricks", "title", "ids", "ours", "foreign"],
)
def test_a_table_without_a_header_is_told_so(text, kafa, tmp_path):
    (tmp_path / "log.csv").write_text(text)
    status, _, error = kafa("replay", tmp_path / "log.csv")
    assert (status, error.count("header is missing"), "columns are" in error) == (2, 1, False)


def test_a_key_that_is_not_read_is_pointed_out_once(kafa, tmp_path):
    hand, plays = seated()
    timed = hand | {"plays": [{"seat": seat, "card": card, "ms": 9} for seat, card in plays]}
    hands = [timed, *[HANDS[0] | {"table": {"id": 7}}] * 200, HANDS[0] | {"Rule": "spot"}]
    (path := tmp_path / "hands").write_text("\n".join(map(json.dumps, hands)))
    status, _, err = kafa("replay", path)
    assert (status, err.count("'table'")) == (0, 1)
    assert "Line 202 has keys that are not read: 'rule'" in err
