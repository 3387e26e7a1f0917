import json
import tracemalloc

import numpy as np

from helpers import DATA
from kafa.envs import Game
from kafa.eval.records.writing import format_tables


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


def test_the_stored_arrays_are_still_what_we_write(kafa, tmp_path):
    kafa("replay", DATA / "record-v1.jsonl", "--show", 4, "--to-arrays", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as ours, np.load(DATA / "arrays-v1.npz") as stored:
        np.testing.assert_equal(dict(ours), dict(stored))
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
