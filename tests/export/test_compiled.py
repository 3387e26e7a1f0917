"""The `wasm` and `c` targets, through real compilers and runtimes."""

import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from export_parity import build_native, c_cards, csharp_cards, lobbies_of, wasm_cards
from helpers import ROOT
from kafa.configs.errors import BadInput
from kafa.export import compiled, export_policy
from own_networks import linear_graph

QUICK = {"positions": 1_000, "deals": 10}
WEIGHTS = np.random.default_rng(0).normal(size=(532, 52)) / 4


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def manuals_example(language):
    manual = (ROOT / "docs" / "export.md").read_text(encoding="utf-8")
    return re.search(rf"```{language}\n(.*?)```", manual, re.DOTALL)[1]


@pytest.fixture(scope="module")
def native(export_of, program, tmp_path_factory):
    """The C export of the Spot Hearts policy, built as a library."""
    for name in ("cc", "mcs", "mono"):
        program(name)
    out = tmp_path_factory.mktemp("native")
    shutil.copytree(export_of("c", "spot"), out, dirs_exist_ok=True)
    build_native(out, out)
    return out


def test_wasm_chooses_as_python_does_at_every_level_under_any_rules(export_of, program):
    program("node")
    for lobby in lobbies_of("maca-kizi", 600):
        assert wasm_cards(export_of("wasm"), lobby) == lobby.cards
        assert lobby.cards[0::3] != lobby.cards[1::3] != lobby.cards[2::3]


def test_c_and_csharp_choose_as_python_does_at_every_level_under_any_rules(native):
    for lobby in lobbies_of("spot", 200):
        assert c_cards(native, lobby) == csharp_cards(native, lobby) == lobby.cards


def test_the_wasm_module_is_small_and_needs_nothing_else(export_of):
    module = (export_of("wasm") / "bot.mjs").read_bytes()
    assert len(gzip.compress(module, 6)) < 650_000
    assert not re.search(rb"\bimport\b|\bfetch\(|\brequire\(", module)


def test_the_example_builds_without_a_warning_and_checks_itself(export_of, program, tmp_path):
    sources = sorted(export_of("c", "spot").glob("*.c"))
    strict = ("-std=c99", "-pedantic", "-Wall", "-Werror", "-Wstack-usage=8192")
    run(program("cc"), "-O1", *strict, *sources, "-lm", cwd=tmp_path)
    said = run(tmp_path / "a.out", cwd=tmp_path)
    assert len(set(re.findall(r"\b[2-9TJQKA][CDHS]\b", said))) == 52
    assert "200 of 200 test positions are right" in said


def test_the_library_has_only_the_headers_names_and_no_variable(native, program):
    run(program("cc"), "-c", "kafa_bot.c", cwd=native)
    symbols = [line.split()[-2:] for line in run("nm", "kafa_bot.o", cwd=native).splitlines()]
    declared = re.findall(r"KAFA_API .*?(kafa_\w+)\(", (native / "kafa_bot.h").read_text())
    assert {name for kind, name in symbols if kind.isupper() and kind != "U"} == {*declared}
    assert not [name for kind, name in symbols if kind in "bBdDC"]


def test_no_position_makes_the_c_read_out_of_bounds(export_of, program, tmp_path):
    folder, fuzzer = export_of("c", "spot"), Path(__file__).with_name("fuzz.c")
    flags = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", f"-I{folder}")
    run(program("cc"), *flags, fuzzer, folder / "kafa_bot.c", "-lm", cwd=tmp_path)
    refused, sound, played = map(int, run(tmp_path / "a.out", "100000", cwd=tmp_path).split())
    assert min(refused, sound) > 10_000
    assert played > 50


def test_the_manuals_c_and_csharp_make_a_move(native):
    (native / "game.c").write_text(manuals_example("c"))
    run("cc", "game.c", "-L.", "-lkafa_bot", "-Wl,-rpath,.", "-o", "game", cwd=native)
    (native / "Game.cs").write_text(manuals_example("csharp"))
    run("mcs", "Game.cs", "KafaBot.cs", cwd=native)
    card = run(native / "game", cwd=native).strip()
    assert card in ("3C", "9C", "KC")
    assert run("mono", "Game.exe", cwd=native).strip() == card


MISTAKES_IN_CSHARP = """
using System; using Kafa;
class Mistakes {
  static void Try(Action action) {
    try { action(); }
    catch (KafaException error) { Console.WriteLine(error.Status + ": " + error.Message); }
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
    Try(() => bot.Play(new Position { Seat = 1, Hand = hand, Plays = plays }, 2));
    Try(() => bot.Play(new Position { Hand = new string[] { null } }));
    var spelt = "3♣,♧9,k ♣️,4♦,J♢,2♥,7♡,♥10,AH,s3,5S,8♤,Q♠".Split(',');
    var position = new Position { Seat = 1, Hand = spelt, Plays = plays };
    Console.WriteLine(string.Join(" ", bot.Probabilities(position).Keys));
  }
}"""


def test_csharp_throws_the_reason_and_plays_on(native):
    (native / "Mistakes.cs").write_text(MISTAKES_IN_CSHARP, "utf-8-sig")
    run("mcs", "Mistakes.cs", "KafaBot.cs", cwd=native)
    assert run("mono", "Mistakes.exe", cwd=native).splitlines() == [
        "BadRules: heart_points cannot be changed at load: it needs an export of its own.",
        "BadPosition: legal has QS, but the rules allow 3C 9C KC: it must follow suit.",
        'BadPosition: "1C" is not a card: write "QS" or "10h".',
        "BadArgument: A level is a number from 0 to 1.",
        'BadPosition: "" is not a card: write "QS" or "10h".',
        "3C 9C KC",
    ]


@pytest.mark.parametrize("target", ["wasm", "c"])
def test_a_build_that_plays_otherwise_leaves_nothing(tmp_path, monkeypatch, target):
    def build_another(source, *exports, build=compiled._build):
        return build(source.replace("return expf(a);", "return expf(a * 1.01f);"), *exports)

    monkeypatch.setattr(compiled, "_build", build_another)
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
