"""`python scripts/export_parity.py [MATCHES] [DEALS] [PERCENT]`: do exports play as Python does?

Python plays whole matches under both games, and under house rules chosen at load. Node, C and C#
then play each from its seed, saving and restoring it at every move. They say what they see, and
what they would choose with Python's random number. The expert makes PERCENT of the moves. There,
and as often for the policy, they also give their advice in both languages. It needs node, cc, mcs
and mono. tests/export runs the same on fewer matches.
"""

import ctypes
import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from kafa.agents import load_agent
from kafa.agents.advice import advise
from kafa.agents.levels import LEVELS, at_level
from kafa.agents.policy import PolicyAgent
from kafa.agents.pretrained import SHIPPED, pretrained_path
from kafa.agents.purpose import LANGUAGES
from kafa.envs import Game, Rules
from kafa.envs.cards import card_name, card_names, parse_card
from kafa.envs.engine.rng import derive, pick, uniform
from kafa.envs.position_check import LEGAL, POSITION
from kafa.envs.protocols import act_batch
from kafa.export import export_policy
from kafa.export.engine.layout import GAME, rules_numbers

RULE_CHANGES: list[dict[str, Any]] = [
    {},
    {"match_points": 101, "moon": "choose", "tie_break": True, "reset_totals": {100: 50}},
    {"jack_points": -10, "queen_breaks_hearts": True, "pass_cycle": ["left", "across"]},
    {"passing": False, "moon": "none", "lead_any_club": True, "no_tricks_points": -5},
]
EXPERT, BOT_SEED = 2.0, 1


class Move(NamedTuple):
    seed: int
    """Of its match."""
    level: float
    random: float
    card: str
    advice: str
    """If it was asked for: the move, the purpose's code, and its text in each language."""
    legal: str
    after: str
    """The seat to act, the points, the totals and the winners."""


class Differences(NamedTuple):
    in_the_game: int
    of_levels: int
    of_the_expert: int
    advised_moves: int
    purposes: int
    """Where the advised move is the same."""


def python_moves(
    game_name: str, rules: Rules, seeds: Iterable[int], expert_share: float, deals: int
) -> list[Move]:
    """Each move is at a level drawn for it. During the pass, it is the next card to pass."""
    policy, moves = PolicyAgent.load(pretrained_path(game_name)), []
    levels = {level: at_level(policy, level, rules) for level in LEVELS.values()}
    expert = load_agent(f"expert@{deals}", rules, BOT_SEED) if expert_share else None
    for seed in seeds:
        game = Game(rules, seed, is_match=True)
        while not game.is_over:
            if game.is_hand_over:
                game.next_hand()
            view, key = game.view(), derive(seed, len(moves))
            if expert and len(view.legal) > 1 and uniform(derive(key, 0)) < expert_share:
                level, card = EXPERT, expert.act(view)
            else:
                level = [*levels][pick(derive(key, 1), len(levels))]
                card = act_batch(levels[level], view.info_states(), np.array([key]))[0]
            advice = ""
            if level == EXPERT or uniform(derive(key, 0)) > 1 - (expert_share or 0.1):
                given = advise(expert if level == EXPERT and expert else policy, view)
                cards, texts = (
                    given.cards_to_pass or [given.card],
                    map(given.purpose.text_in, LANGUAGES),
                )
                advice = "/".join([card_names(cards), given.purpose.code, *texts])
            game.move(card)
            after = _words([game.turn, *game.points, *game.totals, *game.winners])
            moves.append(
                Move(
                    seed,
                    level,
                    uniform(key),
                    card_name(card),
                    advice,
                    card_names(view.legal),
                    after,
                )
            )
    return moves


def differences(moves: Sequence[Move], lines: Sequence[str]) -> Differences:
    """`lines` are a host's: for each move, its card and advice, the legal cards, and the rest."""
    answers = [line.split("|") for line in lines]
    pairs = list(zip(moves, answers, strict=True))
    other_cards = [move.level for move, (card, *_) in pairs if card != move.card]
    other_advice = [(move.advice, it) for move, (_, it, *_) in pairs if it != move.advice]
    is_same_move = [ours.split("/")[0] == theirs.split("/")[0] for ours, theirs in other_advice]
    for pair in compress(other_advice, is_same_move):
        print(*pair, sep="\n", file=sys.stderr)
    return Differences(
        sum([move.legal, move.after] != seen for move, (_, _, *seen) in pairs),
        len(other_cards) - other_cards.count(EXPERT),
        other_cards.count(EXPERT),
        is_same_move.count(False),
        is_same_move.count(True),
    )


def _words(values: Iterable[Any]) -> str:
    return " ".join(map(str, values))


_IN_JAVASCRIPT = """
import fs from "node:fs";
const { module, options, moves } = JSON.parse(fs.readFileSync(0, "utf8"));
const { loadBot } = await import(module);
let random, game;
const byLevel = await loadBot({ rules: options.rules, random: () => random });
const expert = await loadBot(options);
for (const [seed, level, number, card, isAdvised] of moves) {
  const saved = game?.seed === seed && JSON.parse(JSON.stringify(game));
  game = saved ? expert.restoreGame(saved) : expert.newGame({ seed });
  if (game.isHandOver) game.nextHand();
  const [position, bot] = [game.position(), level > 1 ? expert : byLevel];
  random = number;
  const strength = { level: level > 1 ? "expert" : level };
  const chosen = await bot[position.phase](position, strength);
  const ask = (language) => bot.advise(position, { ...strength, language });
  const [en, tr] = isAdvised ? [await ask("en"), await ask("tr")] : [];
  const move = en?.pass?.join(" ") ?? en?.card;
  const advice = en && [move, en.purpose.code, en.purpose.text, tr.purpose.text].join("/");
  game.move(card);
  const after = [game.turn, ...game.points, ...game.totals, ...game.winners];
  console.log([[chosen].flat()[0], advice, position.legal.join(" "), after.join(" ")].join("|"));
}"""


def wasm_lines(folder: Path, rules: Rules, moves: Sequence[Move], deals: int = 0) -> list[str]:
    options = {"rules": rules.model_dump(mode="json"), "seed": BOT_SEED}
    given = {
        "module": (folder / "bot.mjs").as_uri(),
        "options": options | ({"deals": deals} if deals else {}),
        "moves": [move[:5] for move in moves],
    }
    return _run(["node", "--input-type=module", "--eval", _IN_JAVASCRIPT], json.dumps(given))


IN_CSHARP = """
using System; using System.Globalization; using System.Linq; using Kafa;
class Parity {
  static string[] Words(string text) { return text.Split(' ').Where(word => word != "").ToArray(); }
  static T Named<T>(string word) { return (T)Enum.Parse(typeof(T), word, true); }
  static double Number(string word) { return double.Parse(word, CultureInfo.InvariantCulture); }
  static void Main(string[] deals) {
    Console.OutputEncoding = new System.Text.UTF8Encoding(false);
    var given = Console.ReadLine().Split('|');
    var rules = Rules.Default();
    rules.Passing = bool.Parse(given[0]); rules.LeadAnyClub = bool.Parse(given[1]);
    rules.QueenBreaksHearts = bool.Parse(given[2]); rules.TieBreak = bool.Parse(given[3]);
    rules.JackPoints = int.Parse(given[4]); rules.NoTricksPoints = int.Parse(given[5]);
    rules.MatchPoints = int.Parse(given[6]); rules.Moon = Named<Moon>(given[7]);
    rules.PassCycle = Words(given[8]).Select(Named<Direction>).ToArray();
    rules.ResetTotals = Words(given[9]).Select(pair => pair.Split(':').Select(int.Parse))
      .ToDictionary(pair => pair.First(), pair => pair.Last());
    using (var bot = new Bot(1, rules)) {
      if (deals[0] != "0") bot.SetDeals(int.Parse(deals[0]));
      Game game = null;
      for (string line; (line = Console.ReadLine()) != null;) {
        var move = Words(line);
        game = game == null || game.IsOver ? bot.NewGame(long.Parse(move[0]))
                                           : bot.RestoreGame(game.Save());
        if (game.IsHandOver) game.NextHand();
        var position = game.Position();
        double level = Number(move[1]), random = Number(move[2]);
        var card = game.IsPassing ? bot.Pass(position, level, new[] { random, 0, 0 })[0]
                                  : bot.Play(position, level, random);
        var advice = "";
        if (move[4] == "True") {
          Advice en = bot.Advise(position, level), tr = bot.Advise(position, level, "tr");
          advice = string.Join("/", string.Join(" ", en.Cards), en.Purpose.Code, en.Purpose.Text,
                               tr.Purpose.Text);
        }
        game.Move(move[3]);
        var after = new[] { game.Turn }.Concat(game.Points).Concat(game.Totals);
        Console.WriteLine("{0}|{1}|{2}|{3}", card, advice, string.Join(" ", position.Legal),
                          string.Join(" ", after.Concat(game.Winners)));
      }
    }
  }
}"""
_CSHARP_RULES = (
    *("passing", "lead_any_club", "queen_breaks_hearts", "tie_break", "jack_points"),
    *("no_tricks_points", "match_points", "moon"),
)


def build_native(folder: Path, out: Path, *flags: str) -> None:
    """The C export in `folder` as a library in `out`, with a C# program beside it."""
    source, library = folder / "kafa_bot.c", out / "libkafa_bot.so"
    _run(["cc", *(flags or ["-O2"]), "-shared", "-fPIC", source, "-o", library, "-lm"])
    (out / "Parity.cs").write_text(IN_CSHARP, "utf-8")
    _run(["mcs", "-warnaserror", out / "Parity.cs", folder / "KafaBot.cs"])


def csharp_lines(out: Path, rules: Rules, moves: Sequence[Move], deals: int = 0) -> list[str]:
    """By Mono or, where .ci/platforms has built it, by .NET."""
    resets = _words(f"{total}:{new}" for total, new in rules.reset_totals.items())
    fields = [
        *(str(getattr(rules, name)) for name in _CSHARP_RULES),
        _words(rules.pass_cycle),
        resets,
    ]
    text = "\n".join(
        ["|".join(fields), *(_words([*move[:4], bool(move.advice)]) for move in moves)]
    )
    program = (
        ("mono", out / "Parity.exe")
        if (out / "Parity.exe").exists()
        else ("dotnet", out / "Parity.dll")
    )
    return _run([*program, str(deals)], text)


_ADVICE_IN_C = np.dtype(
    [("cards", "<i4", 14), ("code", "S24"), ("text", "S1000"), ("rest", "V7536")]
)


def c_lines(out: Path, rules: Rules, moves: Sequence[Move], deals: int = 0) -> list[str]:
    library, bot = ctypes.CDLL(str(out / "libkafa_bot.so")), ctypes.c_void_p()
    error, text = ctypes.create_string_buffer(512), ctypes.create_string_buffer(2048)
    game, position, chosen = np.zeros(1, GAME), np.zeros(1, POSITION), np.zeros(14, np.int32)

    def call(name: str, *arguments: Any) -> None:
        given = (it.ctypes if isinstance(it, np.ndarray) else it for it in arguments)
        assert library[f"kafa_{name}"](*given, error) == 0, error.value

    def advice_at(level: float) -> str:
        both = np.zeros(len(LANGUAGES), _ADVICE_IN_C)
        for place, language in enumerate(LANGUAGES):
            call("advise", bot, position, ctypes.c_double(level), language.encode(), both[place:])
        (size, *cards), texts = both["cards"][0], [both["code"][0], *both["text"]]
        return "/".join([card_names(cards[:size]), *map(bytes.decode, texts)])

    call("create", np.array(rules_numbers(rules), np.int32), BOT_SEED, ctypes.byref(bot))
    if deals:
        call("set_deals", bot, deals)
    lines: list[str] = []
    for move in moves:
        if not lines or game["is_over"][0]:
            call("new_game", bot, ctypes.c_uint64(move.seed), game)
        library.kafa_save_game(game.ctypes, text)
        call("restore_game", bot, text, game)
        if game["is_hand_over"][0]:
            call("next_hand", bot, game)
        call("position", bot, game, int(game["turn"][0]), position)
        is_passing, random = int(game["is_passing"][0]), np.full(3, move.random)
        call(
            ["play", "pass"][is_passing], bot, position, ctypes.c_double(move.level), random, chosen
        )
        call("move", bot, game, parse_card(move.card))
        (now,), (size, *legal) = game, position["lists"][0, LEGAL]
        after = [now["turn"], *now["points"], *now["totals"], *np.flatnonzero(now["is_winner"])]
        card, advice = card_name(chosen[is_passing]), move.advice and advice_at(move.level)
        lines.append("|".join([card, advice, card_names(legal[:size]), _words(after)]))
    library.kafa_destroy(bot)
    return lines


def _run(command: list[Any], text: str = "") -> list[str]:
    done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return done.stdout.splitlines()


def main(matches: int = 200, deals: int = 256, percent: int = 1) -> None:
    each = matches // len(SHIPPED) // len(RULE_CHANGES)
    for game in SHIPPED:
        with TemporaryDirectory() as scratch:
            out = Path(scratch)
            for target in ("wasm", "c"):
                export_policy("expert", out / target, game, target=target, deals=100)
            build_native(out / "c", out)
            for number, changes in enumerate(RULE_CHANGES):
                rules = Rules.load(game, **changes)
                moves = python_moves(
                    game, rules, range(number * each, (number + 1) * each), percent / 100, deals
                )
                searched = sum(move.level == EXPERT for move in moves)
                print(f"{game}, with changes to {', '.join(changes) or 'none'}:")
                print(f"  {len(moves):,} moves in {each} matches, {searched:,} by the expert")
                print(f"  {sum(bool(move.advice) for move in moves):,} with advice")
                hosts = {
                    "wasm": (wasm_lines, out / "wasm"),
                    "C": (c_lines, out),
                    "C#": (csharp_lines, out),
                }
                for name, (lines, folder) in hosts.items():
                    print(
                        f"  {name}: {differences(moves, lines(folder, rules, moves, deals))}",
                        flush=True,
                    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
