"""`python scripts/export_parity.py [POSITIONS]`: do the compiled exports choose as Python does?

It exports both shipped policies, and plays whole matches under each one's rules and under house
rules chosen at load. Node, C and C# then choose at every level, with Python's random numbers. It
needs node, cc, mcs and mono. tests/export runs the same on fewer positions.
"""

import ctypes
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from kafa.agents.levels import LEVELS, at_level
from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import SHIPPED, pretrained_path
from kafa.envs.cards import card_name
from kafa.envs.engine.rng import derive_range, uniform
from kafa.envs.engine.table import InfoStates
from kafa.envs.position import position_of
from kafa.envs.protocols import act_batch
from kafa.envs.rules import Rules
from kafa.envs.view import View
from kafa.export import export_policy
from kafa.export.checking import match_positions
from kafa.export.compiled import position_structs, rules_struct

RULE_CHANGES: list[dict[str, Any]] = [
    {},
    {"match_points": 101, "moon": "choose", "tie_break": True, "reset_totals": {100: 50}},
    {"jack_points": -10, "queen_breaks_hearts": True, "pass_cycle": ["left", "across"]},
    {"passing": False, "moon": "none", "lead_any_club": True, "no_tricks_points": -5},
]


class Lobby(NamedTuple):
    """Positions under one rule set, with a random number for each."""

    rules: Rules
    info_states: InfoStates
    positions: list[dict[str, Any]]
    randoms: list[float]
    cards: list[str]
    """Python's, by position and then by level. During the pass, the next card to pass."""


def lobbies_of(game: str, positions: int) -> list[Lobby]:
    path, lobbies = pretrained_path(game), []
    policy, sampler = PolicyAgent.load(path), PolicyAgent.load(path, temperature=1.0)
    for seed, changes in enumerate(RULE_CHANGES, start=1):
        rules = Rules.load(game, **changes)
        info_states = match_positions(sampler, rules, positions // len(RULE_CHANGES), seed)
        keys = derive_range(seed, 0, len(info_states))
        cards = [act_batch(at_level(policy, name, rules), info_states, keys) for name in LEVELS]
        as_json = [position_of(View.from_table(info, int(info["turn"]))) for info in info_states]
        names = [card_name(card) for card in np.transpose(cards).ravel()]
        lobbies.append(Lobby(rules, info_states, as_json, [*map(uniform, keys)], names))
    return lobbies


_IN_JAVASCRIPT = """
const { module, rules, positions, randoms } = JSON.parse(fs.readFileSync(0, "utf8"));
let random;
const bot = await (await import(module)).loadBot({ rules, random: () => random });
for (const [place, position] of positions.entries()) {
  random = randoms[place];
  for (const level of ["easy", "medium", "hard"])
    console.log([await bot[position.phase](position, { level })].flat()[0]);
}"""


def wasm_cards(folder: Path, lobby: Lobby) -> list[str]:
    module, rules = (folder / "bot.mjs").as_uri(), lobby.rules.model_dump(mode="json")
    given = {
        "module": module,
        "rules": rules,
        "positions": lobby.positions,
        "randoms": lobby.randoms,
    }
    script = f'import fs from "node:fs";{_IN_JAVASCRIPT}'
    return _run(["node", "--input-type=module", "--eval", script], json.dumps(given)).split()


_IN_CSHARP = """
using System; using System.Globalization; using System.Linq; using Kafa;
class Parity {
  static string[] Words(string text) { return text.Split(' ').Where(word => word != "").ToArray(); }
  static T Named<T>(string word) { return (T)Enum.Parse(typeof(T), word, true); }
  static void Main() {
    var given = Console.ReadLine().Split('|');
    var rules = Rules.Default();
    rules.Passing = bool.Parse(given[0]); rules.LeadAnyClub = bool.Parse(given[1]);
    rules.QueenBreaksHearts = bool.Parse(given[2]); rules.TieBreak = bool.Parse(given[3]);
    rules.JackPoints = int.Parse(given[4]); rules.NoTricksPoints = int.Parse(given[5]);
    rules.MatchPoints = int.Parse(given[6]); rules.Moon = Named<Moon>(given[7]);
    rules.PassCycle = Words(given[8]).Select(Named<Direction>).ToArray();
    using (var bot = new Bot(1, rules))
      for (string line; (line = Console.ReadLine()) != null;) {
        var part = line.Split('|');
        var position = new Position {
          Seat = int.Parse(part[1]), PassDirection = Named<Direction>(part[2]),
          Hand = Words(part[3]), Passed = Words(part[4]), Received = Words(part[5]),
          Totals = Words(part[6]).Select(int.Parse).ToArray(),
          Plays = Words(part[7]).Select(at => new Play(at[0] - '0', at.Substring(1))).ToList() };
        var random = double.Parse(part[8], CultureInfo.InvariantCulture);
        foreach (var level in new[] { Level.Easy, Level.Medium, Level.Hard })
          Console.WriteLine(part[0] == "pass"
            ? bot.Pass(position, level, new[] { random, 0, 0 })[0]
            : bot.Play(position, level, random));
      }
  }
}"""
_CSHARP_RULES = (
    *("passing", "lead_any_club", "queen_breaks_hearts", "tie_break", "jack_points"),
    *("no_tricks_points", "match_points", "moon", "pass_cycle"),
)
_CSHARP_KEYS = ("phase", "seat", "pass_direction", "hand", "passed", "received", "totals")


def build_native(folder: Path, out: Path) -> None:
    """The C export in `folder` as a library in `out`, with a C# program beside it."""
    source, library = folder / "kafa_bot.c", out / "libkafa_bot.so"
    _run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library, "-lm"])
    (out / "Parity.cs").write_text(_IN_CSHARP, "utf-8")
    _run(["mcs", "-warnaserror", out / "Parity.cs", folder / "KafaBot.cs"])


def csharp_cards(out: Path, lobby: Lobby) -> list[str]:
    def line(*values: Any) -> str:
        lists = (value if isinstance(value, list | tuple) else [value] for value in values)
        return "|".join(" ".join(map(str, each)) for each in lists) + "\n"

    text = line(*(getattr(lobby.rules, name) for name in _CSHARP_RULES))
    for position, random in zip(lobby.positions, lobby.randoms, strict=True):
        plays = [f"{seat}{card}" for seat, card in position["plays"]]
        text += line(*(position[key] for key in _CSHARP_KEYS), plays, random)
    return _run(["mono", out / "Parity.exe"], text).split()


def c_cards(out: Path, lobby: Lobby) -> list[str]:
    library, bot = ctypes.CDLL(str(out / "libkafa_bot.so")), ctypes.c_void_p()
    error, answer, cards = ctypes.create_string_buffer(256), (ctypes.c_int32 * 14)(), []
    status = library.kafa_create(rules_struct(lobby.rules).tobytes(), 0, ctypes.byref(bot), error)
    assert status == 0, error.value
    structs = position_structs(lobby.info_states)
    for struct, position, random in zip(structs, lobby.positions, lobby.randoms, strict=True):
        call, numbers = library[f"kafa_{position['phase']}"], (ctypes.c_double * 3)(random)
        for level in LEVELS.values():
            status = call(bot, struct.tobytes(), ctypes.c_double(level), numbers, answer, error)
            assert status == 0, error.value
            cards.append(card_name(answer[position["phase"] == "pass"]))
    library.kafa_destroy(bot)
    return cards


def _run(command: list[Any], text: str = "") -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return done.stdout


def main(positions: int = 10_000) -> None:
    for game in SHIPPED:
        with TemporaryDirectory() as scratch:
            out = Path(scratch)
            for target in ("wasm", "c"):
                export_policy("pretrained", out / target, game, target=target)
            build_native(out / "c", out)
            for lobby in lobbies_of(game, positions // len(SHIPPED)):
                found = {
                    "wasm": wasm_cards(out / "wasm", lobby),
                    "C": c_cards(out, lobby),
                    "C#": csharp_cards(out, lobby),
                }
                counts = [
                    f"{name} {np.not_equal(cards, lobby.cards).sum()}"
                    for name, cards in found.items()
                ]
                changes = ", ".join(Rules.load(game).differences(lobby.rules)) or "none"
                print(f"{game}, with changes to {changes}:")
                print(f"  of {len(lobby.cards):,} choices, those that differ: {', '.join(counts)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
