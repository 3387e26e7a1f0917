"""A conversion keeps the scores, or is refused."""

import csv
import json
import tracemalloc

import numpy as np
import pytest

from helpers import DATA
from kafa.envs import Game, Rules
from kafa.eval import evaluate
from kafa.eval.records.replay import replay_file
from kafa.eval.records.writing import format_tables

STORED = DATA / "record-v1.jsonl"
LINES = STORED.read_text().splitlines(keepends=True)


def scores_in(path):
    return [hand.scores for hand in replay_file(path)]


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("A.CSV", ","), ("a.tsv", "\t")])
def test_a_record_goes_to_csv_and_back(name, delimiter, kafa, tmp_path):
    sheet, copy = tmp_path / name, tmp_path / "copy.jsonl"
    assert kafa("replay", STORED, "--to-record", sheet)[0] == 0
    rows = list(csv.DictReader(sheet.read_text().splitlines(), delimiter=delimiter))
    assert [[int(row[f"scores_{seat}"]) for seat in range(4)] for row in rows] == scores_in(STORED)
    assert kafa("replay", sheet, "--to-record", copy)[::2] == (0, "")
    assert copy.read_bytes() == STORED.read_bytes()


@pytest.mark.parametrize(
    "name", ["=1+1", "@x", "-a", "a|b", " a", "", "a\nb", "[TR] Gül", 'Ak, "Ada"', "plays", "a\0"]
)
def test_any_name_stays_text_in_csv_and_reads_back(name, kafa, tmp_path):
    (path := tmp_path / "hands").write_text(
        json.dumps(json.loads(LINES[0]) | {"agents": [name] * 4})
    )
    kafa("replay", path, "--to-record", sheet := tmp_path / "hands.csv")
    [row] = csv.DictReader(sheet.read_text("utf-8").splitlines())
    assert row["agents"][0] not in "=+-@"
    assert [hand.names for hand in replay_file(sheet)] == [(name,) * 4]


def test_action_lines_keep_the_scores_of_a_hand_that_classic_rules_score_alike(kafa, tmp_path):
    (path := tmp_path / "hands").write_text(LINES[0])
    actions = tmp_path / "actions"
    assert kafa("replay", path, "--to-openspiel", actions)[0] == 0
    assert scores_in(actions) == [[6, 0, 4, 16]]
    actions.write_text(
        f"[{actions.read_text().strip().replace(' ', ', ')}]"
    )  # As Python prints it.
    assert scores_in(actions) == [[6, 0, 4, 16]]


def lead_the_ace_of_clubs():
    deal = [list(range(suit, 52, 4)) for suit in range(4)]
    game = Game(Rules(lead_any_club=True), deal=deal, pass_direction="hold")
    while not game.is_over:
        game.move(game.view().legal[-1])
    return format_tables(game.tables, "abcd").decode()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (lambda: LINES[1], "not [4, 17, 3, -5]"),
        (lambda: LINES[2], "not [26, 24, 62, 17]"),
        (lead_the_ace_of_clubs, "would be illegal"),
    ],
)
def test_action_lines_that_would_read_back_otherwise_are_refused(line, message, kafa, tmp_path):
    (path := tmp_path / "hands").write_text(LINES[0] * 100 + line())
    status, _, err = kafa(
        "replay", path, "--to-openspiel", tmp_path / "a", "--to-record", tmp_path / "b"
    )
    assert (status, "line 101" in err, message in err) == (2, True, True)
    assert list(tmp_path.iterdir()) == [path]


def test_spot_hands_convert_as_classic_ones_when_asked(kafa, tmp_path):
    (path := tmp_path / "hands").write_text("".join(LINES[2:]))
    assert kafa("replay", path, "--rules", "classic", "--to-openspiel", tmp_path / "a")[0] == 0
    assert [hand.scores for hand in replay_file(tmp_path / "a", "spot")] == scores_in(path)


def test_each_row_is_what_the_mover_saw_and_did(kafa, tmp_path):
    game, choices = Game("spot", 5, is_match=True), np.random.default_rng(0)
    lines, expected = ["a bad hand"], []
    for number in range(2, 6):  # One hand in each direction.
        moves = []
        while not game.is_hand_over:
            view = game.view()
            moves.append((view, int(choices.choice(view.legal))))
            game.move(moves[-1][1])
        hand = json.loads(format_tables(game.tables, "abcd"))
        passed = [card for view, card in moves if view.is_passing]
        lines.append(json.dumps(hand | {"passes": np.reshape(passed, (4, -1)).tolist()}))
        expected += [
            (view.observation(), np.isin(range(52), view.legal), card, view.seat, number, score)
            for view, card in moves
            for score in [game.points[view.seat]]
        ]
        game.next_hand()
    (path := tmp_path / "hands").write_text("\n".join(lines))

    assert kafa("replay", path, "--to-arrays", tmp_path / "out.npz")[0] == 2
    names = ["observation", "action_mask", "action", "seat", "hand", "score"]
    with np.load(tmp_path / "out.npz") as arrays:
        for name, column in zip(names, zip(*expected, strict=True), strict=True):
            np.testing.assert_array_equal(arrays[name], column, name)
        assert (arrays["observation"].dtype, arrays["action_mask"].dtype) == (np.float32, np.int8)


def test_arrays_say_who_moved_and_know_a_deal_by_its_cards(kafa, tmp_path):
    lines = []
    for seed, rival in enumerate(["duck", "random"]):
        evaluate("heuristic", rival, deals=3, seed=seed, workers=1, record=tmp_path / "run")
        hands = map(json.loads, (tmp_path / "run").read_text().splitlines())
        lines += [(hand, 3 * seed + hand["deal_index"]) for hand in hands]
    lines[-1][0]["agents"] = ["Ayşe", "Çağrı", "a", "a much longer name"]
    (path := tmp_path / "both").write_text("\n".join(json.dumps(hand) for hand, _ in lines))
    assert kafa("replay", path, "--to-arrays", tmp_path / "out.npz")[0] == 0
    with np.load(tmp_path / "out.npz") as arrays:
        columns = (arrays[name].tolist() for name in ("hand", "seat", "player", "deal"))
        assert set(zip(*columns, strict=True)) == {
            (number, seat, name, deal)
            for number, (hand, deal) in enumerate(lines, 1)
            for seat, name in enumerate(hand["agents"])
        }

    path.write_text(json.dumps(lines[0][0] | {"agents": ["x" * 501, *"abc"]}))
    status, _, errors = kafa("replay", path, "--to-arrays", tmp_path / "long.npz")
    assert (status, "too long" in errors, (tmp_path / "long.npz").exists()) == (2, True, False)


def test_the_stored_arrays_are_still_what_we_write(kafa, tmp_path):
    kafa("replay", DATA / "record-v1.jsonl", "--show", 4, "--to-arrays", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as ours, np.load(DATA / "arrays-v1.npz") as stored:
        np.testing.assert_equal({name: ours[name] for name in stored}, dict(stored))
        assert (ours["format_version"], set(ours["hand"])) == (1, {4})


def test_memory_does_not_grow_with_the_file(kafa, tmp_path):
    path, peaks = tmp_path / "long.jsonl", []
    for copies in (1, 12, 36):
        path.write_text((DATA / "record-v1.jsonl").read_text() * copies)
        tracemalloc.start()
        assert kafa("replay", path, "--to-arrays", tmp_path / "out.npz")[0] == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] * 1.25
