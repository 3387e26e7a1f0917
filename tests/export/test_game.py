"""The match in bot.mjs: held to Python's, saved and restored, and given bad input."""

import json
import random
import re
import subprocess

import pytest

from helpers import DATA, ROOT
from kafa.envs import Game, Rules
from kafa.envs.cards import card_name
from kafa.envs.position import position_of
from kafa.export.engine.layout import REFUSALS

HOUSE = {
    "match_points": 40,
    "jack_points": -10,
    "moon": "choose",
    "tie_break": True,
    "pass_cycle": ["right", "hold"],
    "reset_totals": {26: 0},
}
SAVED = json.loads((DATA / "game-v1.json").read_text("utf-8"))
FACTS = """const facts = (game) => ({
  ...Object.fromEntries(data.members.map((name) => [name, game[name]])),
  position: game.isHandOver ? null : { ...game.position(), rules: null },
});"""


def facts_of(game):
    view = game.view()
    whole = len(view.plays) // 4 * 4
    plays = [[seat, card_name(card)] for seat, card in view.plays[whole - 4 : whole]]
    followers = [(card, seat) for seat, card in view.plays[whole - 4 : whole]]
    followers = [it for it in followers if it[0] % 4 == followers[0][0] % 4]
    position = None if game.is_hand_over else position_of(view) | {"rules": None}
    return {
        "turn": game.turn,
        "passDirection": game.pass_direction,
        "isPassing": view.is_passing,
        "isHandOver": game.is_hand_over,
        "isOver": game.is_over,
        "hands": [[*map(card_name, hand)] for hand in game.hands],
        "points": game.points,
        "totals": game.totals,
        "winners": game.winners,
        "dealer": game.dealer,
        "sweeper": game.sweeper,
        "lastTrick": {"plays": plays, "winner": max(followers)[1]} if whole else None,
        "position": json.loads(json.dumps(position)),
    }


def members_of(facts):
    return [*facts.keys() - {"position"}]


@pytest.mark.parametrize(("changes", "seed"), [({}, 7), (HOUSE, 2**53 - 1)])
def test_a_match_is_pythons_though_it_is_saved_at_every_move(with_module, changes, seed):
    game, choices = Game(Rules(**changes), seed, is_match=True), random.Random(0)
    moves, wanted = [], [facts_of(game)]
    while not game.is_over:
        moves.append(None if game.is_hand_over else choices.choice(game.view().legal))
        game.next_hand() if moves[-1] is None else game.move(moves[-1])
        wanted.append(facts_of(game))
    found = with_module(
        FACTS
        + """const bot = await load({ rules: data.rules });
        let game = bot.newGame({ seed: data.seed });
        answer([facts(game), ...data.moves.map((card) => {
          game = bot.restoreGame(JSON.parse(JSON.stringify(game)));
          card === null ? game.nextHand() : game.move(card);
          return facts(game);
        })]);""",
        {"rules": changes, "seed": seed, "moves": moves, "members": members_of(wanted[0])},
    )
    for ours, pythons in zip(found, wanted, strict=True):
        assert ours == pythons


def test_a_saved_game_of_version_1_opens(with_module):
    found = with_module(
        """const game = (await load({ rules: data.rules })).restoreGame(data);
        const { turn, points, totals, handNumber } = game, { legal } = game.position();
        answer({ turn, points, totals, handNumber, legal });""",
        SAVED,
    )
    assert found == {
        "turn": 2,
        "points": [1, 0, 0, 0],
        "totals": [-6, -3, 6, 35],
        "handNumber": 2,
        "legal": ["4H", "5H", "6H", "9H", "JH"],
    }


def test_a_bad_saved_game_has_a_code_and_the_bot_plays_on(with_module):
    moves = SAVED["moves"]
    cases = [
        *((junk, "bad_saved_game") for junk in (None, 7, [], {}, json.dumps(SAVED))),
        *((SAVED | {key: None}, "bad_saved_game") for key in SAVED),
        (SAVED | {"format_version": 2}, "bad_saved_game"),
        *((SAVED | {"seed": it}, "bad_saved_game") for it in (-1, 1.5, "7", 2**64, 8)),
        *((SAVED | {"hand_number": it}, "bad_saved_game") for it in (-1, 0, 0.5, 2**32 + 2)),
        (SAVED | {"totals": [500, 0, 1, 2]}, "bad_saved_game"),
        (SAVED | {"totals": [2**32, 0, 1, 2]}, "bad_totals"),
        (SAVED | {"totals": [1, 2, 3]}, "bad_totals"),
        (SAVED | {"moves": [*moves, moves[-1]]}, "bad_saved_game"),
        (SAVED | {"moves": [*moves, "1C"]}, "bad_card"),
        (SAVED | {"moves": ["2C"] * 65}, "too_many_cards"),
        (SAVED | {"moves": {}}, "malformed"),
        (SAVED | {"rules": "spot"}, "other_rules"),
        (SAVED | {"rules": SAVED["rules"] | {"match_points": 41}}, "other_rules"),
        (SAVED | {"rules": {"jokers": 2}}, "bad_rules"),
    ]
    codes, again = with_module(
        """const bot = await load({ rules: data.saved.rules }), game = bot.restoreGame(data.saved);
        const codes = data.cases.map(([saved]) => {
          try { bot.restoreGame(saved); }
          catch (error) { return error instanceof kafa.PositionError && error.code; }
        });
        game.move(await bot.play(game.position()));
        answer([codes, game]);""",
        {"saved": SAVED, "cases": cases},
    )
    assert codes == [code for _, code in cases]
    assert (again["moves"][:-1], again["totals"]) == (moves, SAVED["totals"])


def test_a_bad_move_has_a_code_and_changes_nothing(with_module):
    """At each moment of a short match, every call that Python would refuse."""
    codes = with_module(
        """const bot = await load({ rules: { match_points: 1 } }), codes = new Set();
        const game = bot.newGame({ seed: 3 });
        const all = () => JSON.stringify([{ ...game, toJSON: undefined }, game, game.position()]);
        function refused(call) {
          try { call(); } catch (error) { return codes.add(error.code); }
          throw new Error(`It took ${call}.`);
        }
        for (;;) {
          const [before, { legal, hand }] = [all(), game.position()];
          const cards = [...hand, game.hands[(game.turn + 1) % 4][0] ?? "2C", 52, "1C", null];
          for (const card of cards) if (!legal.includes(card)) refused(() => game.move(card));
          refused(() => game.nextHand());
          refused(() => game.position(4));
          if (all() !== before) throw new Error("The game changed.");
          if (game.isOver) break;
          game.move(legal[0]);
        }
        for (const options of [7, { seed: -1 }, { seed: 0.5 }, { deal: 1 }]) {
          refused(() => bot.newGame(options));
        }
        answer([...codes]);"""
    )
    assert {*codes} == {
        *("not_held", "first_lead", "follow_suit", "hearts_unbroken"),
        *("hand_over", "hand_not_over", "match_over", "bad_card", "bad_seat", "bad_argument"),
    }


HAND = "3C 9C KC 4D JD 2H 7H TH AH 3S 5S 8S QS"
FOLLOWING = {"seat": 1, "pass_direction": "hold", "plays": [[0, "2C"]], "hand": HAND}
EXCHANGED = FOLLOWING | {"pass_direction": "left", "passed": "4C 5C 6C", "received": "3C 9C KC"}
POSITIONS = {
    "malformed": FOLLOWING | {"cards": []},
    "bad_card": FOLLOWING | {"legal": ["1C"]},
    "bad_seat": FOLLOWING | {"seat": -1},
    "bad_direction": FOLLOWING | {"pass_direction": "up"},
    "bad_totals": FOLLOWING | {"totals": [0, 0, 0, -(10**10)]},
    "too_many_cards": FOLLOWING | {"hand": HAND + " AS"},
    "repeated_card": FOLLOWING | {"plays": [[0, "2C"], [1, "2C"]]},
    "hand_size": FOLLOWING | {"hand": HAND[3:]},
    "pass_size": EXCHANGED | {"passed": "4C"},
    "passed_card": EXCHANGED | {"plays": [[3, "2C"], [0, "4C"]]},
    "received_card": EXCHANGED | {"received": "3C 9C AC"},
    "out_of_turn": FOLLOWING | {"plays": [[2, "2C"], [0, "4C"]]},
    "not_to_act": FOLLOWING | {"seat": 2},
    "wrong_phase": FOLLOWING | {"pass_direction": "left", "plays": []},
    "match_over": FOLLOWING | {"totals": [100, 0, 1, 2]},
    "other_rules": FOLLOWING | {"rules": "omnibus"},
    "not_held": FOLLOWING | {"legal": ["AC"]},
    "first_lead": FOLLOWING | {"plays": [[0, "4C"]]},
    "follow_suit": FOLLOWING | {"legal": ["4D"]},
    "clean_first_trick": FOLLOWING | {"plays": [[3, "2C"], [0, "5H"]]},
}


def test_a_bad_position_or_rule_has_a_code_and_uses_no_random_number(with_module):
    rules = ["spot", "whist", 3, {"moon": "full"}, {"match_points": 2**32 + 100}]
    rules += [{"pass_cycle": []}, {"pass_cycle": ["left"] * 99}, {"reset_totals": {"x": 1}}]
    rules += [{"reset_totals": dict.fromkeys(range(99), 0)}]
    found = with_module(
        """let drawn = 0;
        const bot = await load({ level: "easy", random: () => drawn++ / 99 });
        const codes = (calls) => Promise.all(calls.map((it) => it.catch((error) => error.code)));
        answer([
          await codes(data.positions.map((position) => bot.play(position))),
          await codes(data.rules.map((rules) => load({ rules }))),
          drawn,
        ]);""",
        {"positions": [*POSITIONS.values()], "rules": rules},
    )
    assert found == [[*POSITIONS], ["bad_rules"] * len(rules), 0]


def test_the_manual_lists_every_code():
    sources = [*(ROOT / "export" / "js").glob("*.mjs"), *(ROOT / "export" / "c").glob("*.c*")]
    text = "".join(path.read_text("utf-8") for path in sources)
    by_hand = re.findall(r'(?:fail|refusal|readWord|Exception)\((?:[\w.]+, )?"([a-z_]+)",', text)
    table = (ROOT / "docs" / "export-game.md").read_text("utf-8").partition("| code |")[2]
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|[^|]*", table)))
    assert {*listed} == {*by_hand, *(code for code, _ in REFUSALS[1:])}


def test_the_manuals_match_and_the_example_hand_are_played_out(node, program, export_of, example):
    folder = export_of("wasm")
    code = example("js", "newGame", "export-game.md").replace("./web-bot", folder.as_uri())
    totals, winners = node(code.replace("console.log", "((...said) => answer(said))"))
    assert (max(totals) >= 50, totals[winners[0]]) == (True, min(totals))
    command = [program("node"), ROOT / "examples" / "play_hand.mjs", folder]
    tricks = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert len({card for trick in tricks.splitlines() for card in trick.split()[:4]}) == 52
