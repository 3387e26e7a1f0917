"""The `wasm` and `c` targets, through real compilers and runtimes."""

import gzip
import json
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest

from export_parity import (
    EXPERT,
    RULE_CHANGES,
    build_native,
    c_lines,
    csharp_lines,
    differences,
    python_moves,
    wasm_lines,
)
from helpers import ROOT
from kafa.agents import load_agent
from kafa.agents.advice import advise
from kafa.agents.search.options import FIGURES
from kafa.configs.errors import BadInput
from kafa.envs import Game, Rules
from kafa.envs.cards import card_names
from kafa.eval.arena import measure_margin
from kafa.export import export_policy, targets
from own_networks import linear_graph

QUICK = {"positions": 1_000, "deals": 10}
WEIGHTS = np.random.default_rng(0).normal(size=(532, 52)) / 4


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


STRICT = ("-std=c99", "-pedantic", "-Wall", "-Werror", "-Wstack-usage=16384")
DEALS = 8


@pytest.fixture(scope="module")
def native(export_of, program, tmp_path_factory):
    """The C export of the Spot Hearts expert, built as a library."""
    for name in ("cc", "mcs", "mono"):
        program(name)
    out = tmp_path_factory.mktemp("native")
    shutil.copytree(export_of("c", "spot", "expert"), out, dirs_exist_ok=True)
    build_native(out, out, "-Og", *STRICT)
    return out


def check_matches(game, folder, expert_share, *hosts):
    """A match for each host and house rules, with every level's moves, the expert's, and advice."""
    other_cards = searches = 0
    for seed, (lines_of, changes) in enumerate(hosts):
        rules = Rules.load(game, **RULE_CHANGES[changes])
        moves = python_moves(game, rules, [seed], expert_share, DEALS)
        found = differences(moves, lines_of(folder, rules, moves, DEALS))
        assert (found.in_the_game, found.of_levels, found.purposes) == (0, 0, 0)
        other_cards += found.of_the_expert + found.advised_moves
        searches += sum(move.level == EXPERT for move in moves)
    assert searches >= 10
    assert other_cards <= searches // 20


def test_wasm_plays_matches_as_python_does(export_of, program):
    program("node")
    folder = export_of("wasm", policy="expert")
    check_matches("maca-kizi", folder, 0.03, (wasm_lines, 1))


def test_c_and_csharp_play_matches_as_python_does(native):
    check_matches("spot", native, 0.015, (c_lines, 3), (csharp_lines, 2))


def test_the_wasm_module_is_small_and_needs_nothing_else(export_of):
    module = (export_of("wasm") / "bot.mjs").read_bytes()
    assert len(gzip.compress(module, 6)) < 650_000
    expert = (export_of("wasm", policy="expert") / "bot.mjs").read_bytes()
    assert len(gzip.compress(expert, 6)) < 1_500_000
    assert not re.search(rb"\bimport\b|\bfetch\(|\brequire\(", module)


def test_the_example_builds_without_a_warning_and_checks_itself(native):
    run("cc", *STRICT, "example.c", "-L.", "-lkafa_bot", "-Wl,-rpath,.", "-lm", cwd=native)
    said = run(native / "a.out", cwd=native)
    assert len(set(re.findall(r"\b[2-9TJQKA][CDHS]\b", said))) == 52
    assert "(wins)" in said
    assert "200 of 200 test positions are right" in said


@pytest.fixture(scope="module")
def sanitized(export_of, program, tmp_path_factory):
    """The C export of a policy, and the fuzzer as a.out."""
    out = tmp_path_factory.mktemp("sanitized")
    shutil.copytree(export_of("c", "spot"), out, dirs_exist_ok=True)
    flags = "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-I."
    run(program("cc"), *flags, Path(__file__).with_name("fuzz.c"), "kafa_bot.c", "-lm", cwd=out)
    return out


def test_no_position_or_saved_game_makes_the_c_go_wrong(sanitized):
    counts = [*map(int, run(sanitized / "a.out", "10000", cwd=sanitized).split())]
    refused, sound, played, refused_games, sound_games = counts
    assert min(refused, sound) > 1_000
    assert min(played, refused_games, sound_games) > 10


def test_the_library_has_only_the_headers_names_and_no_variable(native):
    symbols = [line.split()[-2:] for line in run("nm", "libkafa_bot.so", cwd=native).splitlines()]
    declared = re.findall(r"KAFA_API .*?(kafa_\w+)\(", (native / "kafa_bot.h").read_text())
    assert {name for kind, name in symbols if kind in "TRDB"} == {*declared}
    # The linker adds names of its own, and keeps constants that hold addresses among the data.
    assert not [name for kind, name in symbols if kind in "bC" and "completed" not in name]
    assert not [name for _, name in symbols if re.match("sig|mmap|pthread", name)]


RESTORING_IN_CSHARP = """
using System; using System.IO; using Kafa;
class Restoring {
  static void Main(string[] path) {
    var game = new Bot().RestoreGame(File.ReadAllText(path[0]));
    var legal = game.Position().Legal;
    Console.WriteLine(string.Join(" ", game.Totals) + "|" + string.Join(" ", legal));
  }
}"""


def test_a_game_that_c_saved_in_version_1_goes_on(native):
    (native / "Restoring.cs").write_text(RESTORING_IN_CSHARP)
    run("mcs", "Restoring.cs", "KafaBot.cs", cwd=native)
    said = run("mono", "Restoring.exe", ROOT / "tests" / "data" / "game-v1.txt", cwd=native)
    game = Game(Rules.load("spot"), 7, is_match=True)
    for _ in range(100):
        if game.is_hand_over:
            game.next_hand()
        game.move(game.view().legal[0])
    assert said.strip() == f"{' '.join(map(str, game.totals))}|{card_names(game.view().legal)}"


def test_the_manuals_c_and_csharp_make_a_move(native, example):
    (native / "game.c").write_text(example("c", "kafa_play"))
    run("cc", "game.c", "-L.", "-lkafa_bot", "-Wl,-rpath,.", "-o", "game", cwd=native)
    (native / "Game.cs").write_text(example("csharp", "Play"))
    run("mcs", "Game.cs", "KafaBot.cs", cwd=native)
    card = run(native / "game", cwd=native).strip()
    assert card in ("3C", "9C", "KC")
    assert run("mono", "Game.exe", cwd=native).strip() == card


def test_the_manuals_c_and_csharp_play_the_same_match(native, example):
    (native / "match.c").write_text(example("c", "kafa_new_game", "export-game.md"))
    run("cc", "match.c", "-L.", "-lkafa_bot", "-Wl,-rpath,.", "-o", "match", cwd=native)
    (native / "Match.cs").write_text(example("csharp", "NewGame", "export-game.md"))
    run("mcs", "Match.cs", "KafaBot.cs", cwd=native)
    totals = run(native / "match", cwd=native)
    assert max(map(int, totals.split())) >= Rules.load("spot").match_points
    assert run("mono", "Match.exe", cwd=native) == totals


ADVICE_IN_CSHARP = """
using System; using System.Globalization; using Kafa;
class Hint {
  static void Main() {
    CultureInfo.CurrentCulture = CultureInfo.InvariantCulture;
    Console.OutputEncoding = new System.Text.UTF8Encoding(false);
    var bot = new Bot(0);
    bot.SetDeals(8);
    var position = bot.NewGame(3).Position();
    foreach (var level in new[] { Level.Expert, Level.Easy })
      foreach (var it in bot.Advise(position, level, "tr").Options)
        Console.WriteLine(string.Join("|", string.Join(" ", it.Cards), it.Reason?.Text, it.IsWorse,
          it.IsDanger, it.Probability, it.ExpectedPoints, it.PointsCi95, it.WinChance,
          it.WinChanceCi95, it.Loss, it.LossCi95));
  }
}"""


def test_c_and_csharp_give_pythons_options(native):
    (native / "Hint.cs").write_text(ADVICE_IN_CSHARP)
    run("mcs", "Hint.cs", "KafaBot.cs", cwd=native)
    rows = [line.split("|") for line in run("mono", "Hint.exe", cwd=native).splitlines()]
    view = Game("spot", 3, is_match=True).view()
    appraisal, policy = advise("expert@8", view).appraisal, advise("pretrained", view)
    assert len(rows) == len(appraisal.options) + len(policy.ranking)
    for row, it in zip(rows, appraisal.options, strict=False):
        words = it.reason.clause.sentence("tr"), str(it.is_worse), str(it == appraisal.danger)
        assert row[:4] == [card_names(it.cards), *words]
        figures = [0, *(getattr(it, name) for name in FIGURES)]
        assert [*map(float, row[4:])] == pytest.approx(figures, abs=1e-4)
    for row, card in zip(rows[len(appraisal.options) :], policy.ranking, strict=True):
        assert float(row[4]) == pytest.approx(policy.probabilities[card], abs=1e-4)


MISTAKES_IN_CSHARP = """
using System; using Kafa;
class Mistakes {
  static void Try(Action action) {
    try { action(); }
    catch (KafaException error) { Console.WriteLine(error.Code + ": " + error.Message); }
  }
  static void Main() {
    var hand = "3C 9C KC 4D JD 2H 7H TH AH 3S 5S 8S QS".Split();
    var plays = new[] { new Play(0, "2C") };
    var rules = Rules.Default();
    rules.HeartPoints = HeartPoints.Flat;
    var bot = new Bot();
    Try(() => new Bot(1, rules));
    var queen = new[] { "QS" };
    Try(() => bot.Play(new Position { Seat = 1, Hand = hand, Plays = plays, Legal = queen }));
    Try(() => bot.Play(new Position { Hand = new[] { "1C" } }));
    Try(() => bot.Play(new Position { Seat = 1, Hand = hand, Plays = plays }, 3));
    Try(() => bot.Play(new Position { Hand = new string[] { null } }));
    var game = bot.NewGame(1);
    var saved = game.Save();
    Try(() => game.Move(game.Hands[1][0]));
    Try(() => game.NextHand());
    Try(() => bot.RestoreGame(saved.Substring(0, 99)));
    Console.WriteLine(game.Save() == saved);
    var spelt = "3♣,♧9,k ♣️,4♦,J♢,2♥,7♡,♥10,AH,s3,5S,8♤,Q♠".Split(',');
    var position = new Position { Seat = 1, Hand = spelt, Plays = plays };
    Console.WriteLine(string.Join(" ", bot.Probabilities(position).Keys));
    Try(() => bot.Advise(position, Level.Hard, null));
  }
}"""


def test_csharp_throws_the_reason_and_plays_on(native):
    (native / "Mistakes.cs").write_text(MISTAKES_IN_CSHARP, "utf-8-sig")
    run("mcs", "Mistakes.cs", "KafaBot.cs", cwd=native)
    said = run("mono", "Mistakes.exe", cwd=native).splitlines()
    assert said.pop(5).startswith("not_held: Seat 0 cannot choose ")
    assert said == [
        "bad_rules: heart_points cannot be changed at load: it needs an export of its own.",
        "follow_suit: legal has QS, but the rules allow 3C 9C KC: it must follow suit (clubs).",
        'bad_card: "1C" is not a card: write "QS" or "10h".',
        "bad_argument: A level is a number from 0 to 1, or KAFA_EXPERT.",
        'bad_card: "" is not a card: write "QS" or "10h".',
        "hand_not_over: The hand is not over.",
        "bad_saved_game: That is not a whole saved game.",
        "True",
        "3C 9C KC",
        'bad_argument: A language is "en" or "tr".',
    ]


@pytest.mark.slow  # zig builds its C library first.
@pytest.mark.parametrize("target", ["wasm", "c"])
def test_a_build_that_plays_otherwise_leaves_nothing(tmp_path, monkeypatch, target):
    def build_another(source, build=targets.graph_as_wasm):
        return build(source.replace("return expf(a);", "return expf(a * 1.01f);"))

    monkeypatch.setattr(targets, "graph_as_wasm", build_another)
    onnx.save(linear_graph(WEIGHTS), tmp_path / "mine.onnx")
    with pytest.raises(BadInput, match="differ from the source graph's"):
        export_policy(tmp_path / "mine.onnx", tmp_path / "bot", target=target, **QUICK)
    assert not (tmp_path / "bot").exists()


LOOP = """y = Loop (times, yes, some) <body = step (int64 i, bool go, float[B, 52] v)
    => (bool on, float[B, 52] next) { on = Identity (go) next = Softmax (v) }>"""


@pytest.mark.parametrize(
    ("operator", "nodes"),
    [("Loop", LOOP), ("Unique", "u = Unique (some) top = ReduceMax (u) y = Mul (some, top)")],
)
def test_an_operator_that_cannot_be_compiled_is_named(kafa, tmp_path, operator, nodes):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]> mine (float[B, 532] x) => (float[B, 52] y)
        <int64[1] start = {{0}}, int64[1] end = {{52}}, int64[1] axis = {{1}},
         int64 times = {{3}}, bool yes = {{1}}>
        {{ some = Slice (x, start, end, axis) {nodes} }}"""
    )
    onnx.save(model, tmp_path / "mine.onnx")
    flags = ("--target", "c", "--deals", 10, "--out", tmp_path / "bot")
    status, _, errors = kafa("export", tmp_path / "mine.onnx", *flags)
    assert (status, (tmp_path / "bot").exists()) == (2, False)
    assert f"cannot be compiled to C: its operator {operator}" in errors


def test_the_test_positions_cover_the_levels(export_of):
    cases = json.loads((export_of("wasm") / "test-positions.json").read_text())["cases"]
    assert len(cases) == 200
    for name in ("easy", "medium"):
        assert sum(case["levels"][name] != case["best"] for case in cases) > 20


def test_an_export_is_an_agent_that_plays_as_its_policy(export_of, program):
    example = ROOT / "examples" / "agents" / "exported.mjs"
    exported = f'exec:"{program("node")}" "{example}" "{export_of("wasm")}"'
    with closing(load_agent(exported)) as agent:
        margin = measure_margin(agent, load_agent("pretrained"), deals=10, seed=0)
    assert margin.value == 0
