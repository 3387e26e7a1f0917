import io
import json
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import DATA, cards
from kafa.envs import Game, Rules
from kafa.eval.records.replay import replay_file, replay_lines
from kafa.eval.records.writing import format_tables

STORED = DATA / "record-v1.jsonl"
STORED_SCORES = [
    [6, 0, 4, 16],
    [4, 17, 3, -5],
    [26, 24, 62, 17],
    [0, 26, 103, 0],
    [7, 14, 47, 61],
    [27, 25, 23, 54],
]
MATCH = STORED.read_text().splitlines()[2:]
FIRST = MATCH[0]


def play_out(game, seed=0):
    choices = random.Random(seed)
    while not game.is_hand_over:
        game.move(choices.choice(game.view().legal))
    return game


def changed(line=FIRST, **fields):
    return json.dumps(json.loads(line) | fields)


def faults(*lines):
    return [hand.fault for batch in replay_lines(enumerate(lines, 1)) for hand in batch]


def scores_in(path):
    return [hand.scores for hand in replay_file(path)]


def test_the_stored_version_1_record_reads():
    assert scores_in(STORED) == STORED_SCORES
    assert [hand.rules.name for hand in replay_file(STORED)][:3] == ["maca-kizi", "custom", "spot"]


@pytest.mark.parametrize("rules", ["maca-kizi", "spot", Rules(passing=False, moon="subtract")])
def test_a_batch_of_tables_is_recorded_as_it_was_dealt_and_played(rules, tmp_path):
    games = [Game(rules, key) for key in range(70)]
    dealt = [game.hands for game in games]
    tables = np.concatenate([play_out(game).tables for game in games])
    seating = [np.roll([0, 1, 1, 1], row) for row in range(70)]
    path = tmp_path / "hands.jsonl"
    path.write_bytes(format_tables(tables, ['ağaç "%d"', "b"], seating, range(70)))

    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert [[tuple(cards(hand)) for hand in line["deal"]] for line in lines] == dealt
    assert (lines[5]["deal_index"], lines[5]["agents"]) == (5, ["b", 'ağaç "%d"', "b", "b"])
    assert scores_in(path) == [game.points for game in games]


def test_a_match_records_its_totals_and_dealer():
    game = play_out(Game("spot", 3, is_match=True))
    game.next_hand()
    line = json.loads(format_tables(play_out(game).tables, "abcd", numbers=9))
    assert (line["match"], line["hand"], line["pass_direction"]) == (9, 1, "right")
    assert (line["totals"], line["dealer"]) == (game.totals, game.dealer)


def test_an_unfinished_hand_is_not_recorded():
    with pytest.raises(ValueError, match="finished"):
        format_tables(Game().tables, "abcd")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_files_read_as_people_save_and_join_them(encoding, tmp_path):
    text = "# notes\r\n\r\n" + STORED.read_text().replace("\n", "\r\n \r\n")
    path = tmp_path / "saved.txt"
    path.write_bytes(text.encode(encoding) * 2)
    assert scores_in(path) == STORED_SCORES * 2


def test_cards_keys_and_words_may_be_spelt_in_other_ways():
    plays = json.loads(FIRST)["plays"]
    spellings = [
        FIRST.upper(),
        FIRST.lower(),
        changed(plays=cards(plays)),
        changed(plays=plays.split()),
        changed(plays=plays.replace(" ", ", ").replace("T", "10").replace("S", "♠")),
        changed(plays=plays.replace(" ", ",")),
    ]
    assert faults(*spellings) == [None] * len(spellings)


PLAYS, DEAL = json.loads(FIRST)["plays"].split(), json.loads(FIRST)["deal"]


@pytest.mark.parametrize(
    ("line", "move", "reason"),
    [
        (changed(plays=PLAYS[:30]), 43, "cut off: it has 42 of its 64 moves"),
        (changed(plays=[PLAYS[1], PLAYS[0], *PLAYS[2:]]), 13, "does not hold that card"),
        (changed(plays=[*PLAYS, "2C"]), 65, "the hand is over"),
        (changed(plays=" ".join([*PLAYS[:3], "ZZ", *PLAYS[4:]])), 16, "'ZZ' is not a card"),
        (changed(plays=[True]), 13, "True is not a card"),
        (changed(plays=[52]), 13, "52 is not a card"),
        (changed(plays=None), None, "Cards are one text or a list"),
        (changed(passes=["2C", "", "", ""]), 1, "Seat 0 passes 1 cards"),
        (changed(pass_direction="hold"), 1, "No cards are passed"),
        (changed(pass_direction="lefty"), None, "Did you mean 'left'"),
        (changed(deal=[DEAL[0], *DEAL[:3]]), None, "repeats a card"),
        (changed(deal=[DEAL[0][3:], *DEAL[1:]]), None, "gives seat 0 12 cards"),
        (changed(scores=[0, 0, 0, 0]), None, "but the plays score [26, 24, 62, 17]"),
        (changed(totals=[0, 0, 0, 0]), None, "but the scores add to [26, 24, 62, 17]"),
        (changed(rules={"passing": False}), 1, "no passing"),
        (changed(rules="rules/mine.toml"), None, "Unknown rules preset"),
        (changed(rules={"mon": "add"}), None, "Did you mean 'moon'"),
        (changed(format_version=2, novelty=1), None, "format version is 2"),
        (FIRST[: FIRST.index('"plays"') + len('"plays":"2C 3C 4')], None, "cut off"),
        (FIRST[:60], None, "cut off"),
        (FIRST[:-5], None, "cut off"),
        (FIRST + FIRST, None, "Not valid JSON"),
        ('{"plays":' + "[" * 5000, None, "Not valid JSON"),
        ("1 2 3", None, "cut off in the deal"),
        ("hello", None, "starts with 'hello'"),
    ],
    ids=lambda value: "line" if len(str(value)) > 50 else None,
)
def test_a_bad_hand_names_its_move_and_rule_and_spares_its_neighbours(line, move, reason):
    before, fault, after = faults(FIRST, line, FIRST)
    assert (before, after, fault.move) == (None, None, move)
    assert reason in fault.reason


@given(st.integers(1, len(FIRST) - 1), st.sampled_from(["", *'"{}[],:0 é-', "QS", "null"]))
def test_damage_anywhere_in_a_line_is_survived(place, text):
    cut, _, sound = faults(FIRST[:place], FIRST[:place] + text + FIRST[place + 1 :], FIRST)
    assert "cut off" in cut.reason
    assert sound is None


def test_totals_are_followed_through_interleaved_and_partial_matches():
    other = [changed(line, match=1) for line in MATCH]
    assert not any(faults(MATCH[0], other[0], other[1], MATCH[1], MATCH[3]))
    wrong = changed(MATCH[1], totals=[1, 2, 3, 4])
    assert [bool(fault) for fault in faults(MATCH[0], wrong, *MATCH[2:])] == [0, 1, 0, 0]


def test_memory_does_not_grow_with_the_file(kafa, tmp_path):
    peaks = []
    for copies in (1, 100, 500):
        path = tmp_path / "long.jsonl"
        path.write_text("\n".join(MATCH * copies))
        tracemalloc.start()
        assert kafa("replay", path, "--json", tmp_path / "out.json")[0] == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] * 1.25


def test_the_command_lists_every_hand_and_reports_each_bad_one(kafa, tmp_path):
    path = tmp_path / "hands.jsonl"
    path.write_text("\n".join([FIRST, "", changed(plays=PLAYS[:5]), "oops", FIRST]))
    status, out, err = kafa("replay", path, "--json", "-")
    hands = json.loads(out)["hands"]
    assert [hand["scores"] for hand in hands] == [STORED_SCORES[2], None, None, STORED_SCORES[2]]
    assert (status, hands[1]["line"], hands[1]["move"]) == (2, 3, 18)
    assert "line 3, move 18 (trick 2): The hand is cut off" in err
    assert "has 2 bad hands" in err


def test_other_rules_rescore_with_a_warning(kafa, tmp_path):
    path, copy = tmp_path / "spot.jsonl", tmp_path / "classic.jsonl"
    path.write_text("\n".join(MATCH))
    status, _, err = kafa("replay", path, "--rules", "classic", "--to-record", copy)
    assert status == 0
    assert "change the recorded scores of 4 hands" in err
    assert [sum(scores) for scores in scores_in(copy)] == [26] * 4


def test_show_prints_a_hand_trick_by_trick(kafa):
    status, out, _ = kafa("replay", STORED, "--show", 4)
    rows = {row[0]: row[1:] for row in map(str.split, out.splitlines()) if row}
    assert status == 0
    assert "spot rules, pass: right, match 0, hand 1" in out
    assert ">2C" in rows["1"]
    assert (
        sum(int(rows[str(n)][-1].strip("()")) for n in range(1, 14) if len(rows[str(n)]) > 6) == 129
    )
    assert rows["score"] == ["0", "26", "103", "0"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"\n\n", [], "holds no hands"),
        (b"PK\3\4\0\0", [], "not text"),
        (b"1 " * 50_000, [], "too long"),
        (FIRST.encode(), ["--show", "2"], "no hand 2"),
        (FIRST.encode(), ["--to-openspiel", "hands"], "another use"),
        (FIRST.encode(), ["--json", "."], "not an ordinary file"),
    ],
    ids=["empty", "binary", "long", "show", "overwrite", "folder"],
)
def test_refusals_change_nothing(content, options, message, kafa, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("hands").write_bytes(content)
    status, out, err = kafa("replay", "hands", "--to-record", "copy", *options)
    assert (status, out) == (2, "")
    assert message in err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def openspiel_scores(line):
    state = pytest.importorskip("pyspiel").load_game("hearts").new_initial_state()
    for action in line.split():
        state.apply_action(int(action))
    return [26 - int(reward) for reward in state.returns()]


def test_openspiel_plays_the_action_lines_that_we_write(kafa, tmp_path):
    games = [play_out(Game("classic", key), key) for key in range(12)]
    record, actions = tmp_path / "record", tmp_path / "actions"
    record.write_bytes(format_tables(np.concatenate([game.tables for game in games]), "abcd"))
    kafa("replay", record, "--to-openspiel", actions)
    lines = actions.read_text().splitlines()
    assert list(map(openspiel_scores, lines)) == [game.points for game in games]


def test_the_sample_hands_score_as_in_openspiel(kafa, samples, tmp_path):
    path, copy = samples / "openspiel-hands.txt", tmp_path / "copy"
    status, out, _ = kafa(
        "replay", path, "--rules", "classic", "--json", "-", "--to-openspiel", copy
    )
    expected = list(map(openspiel_scores, path.read_text().splitlines()))
    assert (status, len(expected)) == (0, 25)
    assert [hand["scores"] for hand in json.loads(out)["hands"]] == expected
    assert copy.read_text().split() == path.read_text().split()


def test_nine_sample_hands_lead_a_heart_too_soon_for_maca_kizi(kafa, samples):
    status, _, err = kafa("replay", samples / "openspiel-hands.txt", "--rules", "maca-kizi")
    assert status == 2
    assert err.count(", move ") == err.count("cannot be led until hearts are broken") == 9


def test_the_rules_file_is_not_overwritten(kafa, tmp_path):
    (rules := tmp_path / "h.toml").write_text("queen_points = 13\n")
    status, _, err = kafa("replay", STORED, "--rules", rules, "--json", rules)
    assert (status, rules.read_text(), "another use" in err) == (2, "queen_points = 13\n", True)


def test_a_console_that_lacks_a_letter_still_shows_the_name(kafa, tmp_path, monkeypatch):
    (path := tmp_path / "hands").write_text(changed(agents=["Ayşe", "Çağrı", "Gül", "Gök"]))
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    console.isatty = lambda: True
    assert kafa("replay", path)[0] == 0
    assert {"Gül", "Gök"} < set(console.buffer.getvalue().decode("cp1252").split())


@pytest.mark.parametrize("option", ["--json", "--to-record", "--to-openspiel", "--to-arrays"])
def test_a_file_that_cannot_grow_is_named(option, kafa, tmp_path):
    (path := tmp_path / "hands").write_text(STORED.read_text().splitlines(True)[0] * 800)
    # This lets the kernels write their cache.
    assert kafa("replay", path, "--show", 1, option, tmp_path / "warm")[0] == 0
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        status, _, err = kafa("replay", path, option, tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, err) == (2, f"Error: {tmp_path / 'out'}: File too large.\n")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["hands", "warm"]
