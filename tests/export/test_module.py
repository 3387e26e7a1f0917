"""bot.mjs in Node: held to the engine on what is legal and possible, and to its own manual."""

import json
import random
import re
from functools import partial

import pytest

from helpers import DATA, random_views
from kafa.agents import load_agent
from kafa.agents.advice import advise
from kafa.configs.errors import BadInput
from kafa.envs import Game, Rules
from kafa.envs.cards import CARD_NAMES, card_name
from kafa.envs.position import parse_position, position_of

LEGALITY_OPTIONS = (
    "clean_first_trick",
    "lead_any_club",
    "must_break_hearts",
    "queen_breaks_hearts",
    "lead_hearts_instead_of_queen",
)
HAND = "3C 9C KC 4D JD 2H 7H TH AH 3S 5S 8S QS"
FOLLOWING = {"seat": 1, "pass_direction": "hold", "plays": [[0, "2C"]], "hand": HAND.split()}
PASSING = {"seat": 1, "pass_direction": "left", "hand": HAND}


def bare(view):
    position = position_of(view)
    return {key: position[key] for key in position.keys() - {"legal", "trick", "phase"}}


def suit_heavy_views(rules, choices):
    """Nearly sorted deals reach the rare exceptions, such as a hand of penalty cards only."""
    deck = sorted(range(52), key=lambda card: 2 if card == 43 else card % 4)
    for _ in range(choices.randrange(8)):
        a, b = choices.sample(range(52), 2)
        deck[a], deck[b] = deck[b], deck[a]
    game = Game(
        rules, 0, deal=[deck[at : at + 13] for at in range(0, 52, 13)], pass_direction="hold"
    )
    while not game.is_over:
        yield (view := game.view())
        game.move(choices.choice(view.legal))


def spoiled(position, choices):
    """The position with one card exchanged for another, wherever each stands."""
    a, b = (f'"{name}"' for name in choices.sample(CARD_NAMES, 2))
    text = json.dumps(position).replace(a, "@").replace(b, a).replace("@", b)
    return json.loads(text)


def engine_answer(position, rules):
    try:
        return [card_name(card) for card in parse_position(position, rules).legal]
    except BadInput:
        return None


def test_legal_cards_and_impossible_positions_are_the_engines(node, export_of):
    choices, groups, wanted = random.Random(0), [], []
    for number in range(2 ** len(LEGALITY_OPTIONS)):
        rules = Rules(
            **{name: bool(number >> bit & 1) for bit, name in enumerate(LEGALITY_OPTIONS)}
        )
        views = [*random_views(rules, number)]
        views += [view for _ in range(3) for view in suit_heavy_views(rules, choices)]
        doubtful = [spoiled(bare(view), choices) for view in choices.sample(views, 40)]
        groups.append({"rules": rules.model_dump(), "positions": [*map(bare, views), *doubtful]})
        wanted += [[card_name(card) for card in view.legal] for view in views]
        wanted += [engine_answer(position, rules) for position in doubtful]
    found = node(
        """const found = [];
        const kafa = await import(data.module);
        for (const { rules, positions } of data.groups) {
          for (const position of positions) {
            try { found.push(kafa.legalCards(position, rules)); }
            catch (error) { found.push(error instanceof kafa.PositionError ? null : error.stack); }
          }
        }
        answer(found);""",
        {"module": (export_of("wasm") / "bot.mjs").as_uri(), "groups": groups},
    )
    assert found == wanted
    assert wanted.count(None) > 200


@pytest.fixture(params=["onnx", "wasm"])
def with_bot(request, with_module):
    return partial(with_module, target=request.param)


def test_rules_are_chosen_at_load_by_each_bot(with_bot):
    rules = Rules(match_points=101, jack_points=-10, moon="choose", tie_break=True)
    views = [*random_views(rules, 2, is_match=True)][200:230]
    found = with_bot(
        """const [house, usual] = await Promise.all([load({ rules: data.rules }), load()]);
        const say = (error) => error.message;
        answer({
          rankings: await Promise.all(data.positions.map((at) => house.probabilities(at))),
          tied: await Promise.all([house, usual].map((bot) => bot.play(data.tied).catch(say))),
          limits: [house.rules.match_points, usual.rules.match_points, kafa.rules.match_points],
        });""",
        {
            "rules": {name: getattr(rules, name) for name in rules.differences(Rules())},
            "positions": [*map(position_of, views)],
            "tied": FOLLOWING | {"totals": [104, 43, 43, 70]},
        },
    )
    policy = load_agent("pretrained")
    for view, ranking in zip(views, found["rankings"], strict=True):
        wanted = {card_name(card): policy.probabilities(view)[card] for card in view.legal}
        assert ranking == pytest.approx(wanted, abs=1e-4)
    assert found["tied"][0] in ("3C", "9C", "KC")
    assert "tie_break is off" in found["tied"][1]
    assert found["limits"] == [101, 100, 100]


def test_a_forbidden_play_is_refused_by_naming_the_rule(node, export_of):
    opening = [[0, "2C"], [1, "3C"], [2, "4C"], [3, "AC"]]
    second_trick = {"seat": 0, "pass_direction": "hold", "hand": HAND[3:]}
    cases = [
        (second_trick | {"plays": [*opening, [3, "5H"]]}, "must_break_hearts", False),
        (FOLLOWING | {"plays": [[3, "2C"], [0, "5H"]]}, "clean_first_trick", False),
        (FOLLOWING | {"plays": [[0, "4C"]]}, "lead_any_club", True),
        (FOLLOWING | {"totals": [100, 0, 1, 2]}, "match_points", 101),
    ]
    found = node(
        """const { legalCards } = await import(data.module);
        const attempt = (...given) => {
          try { return legalCards(...given); } catch (error) { return error.message; }
        };
        answer([
          ...data.cases.map(([at, rule, value]) => [attempt(at), attempt(at, { [rule]: value })]),
          [attempt(data.passing, { pass_cycle: ["right"] }), attempt(data.passing, "omnibus")],
        ]);""",
        {"module": (export_of("wasm") / "bot.mjs").as_uri(), "cases": cases, "passing": PASSING},
    )
    rules = [*(rule for _, rule, _ in cases), "pass_cycle"]
    for (refusal, legal), rule in zip(found, rules, strict=True):
        assert rule in refusal
        assert isinstance(legal, list)


def test_seeds_repeat_and_a_pass_is_the_policys(with_bot):
    first_pass = next(random_views(seed=4, is_match=True))
    found = with_bot(
        """const seeded = [];
        for (const seed of [1, 1, 2]) {
          const easy = await load({ level: "easy", seed });
          seeded.push(await Promise.all(data.positions.map((position) => easy.play(position))));
        }
        answer({ seeded, passed: await (await load()).pass(data.pass) });""",
        {
            "positions": [bare(view) for view in random_views(seed=4) if not view.is_passing],
            "pass": bare(first_pass),
        },
    )
    assert found["seeded"][0] == found["seeded"][1] != found["seeded"][2]
    wanted = advise(load_agent("pretrained"), first_pass).cards_to_pass
    assert found["passed"] == [card_name(card) for card in wanted]


def test_mistakes_are_named_and_the_bot_plays_on(with_bot):
    mistakes = [
        ("play", None, "A position is an object"),
        ("play", FOLLOWING | {"passDirection": "left"}, 'Unknown key "passDirection"'),
        ("play", FOLLOWING | {"seat": 4}, "A seat is 0, 1, 2 or 3"),
        ("play", FOLLOWING | {"seat": 2}, "it is seat 1's turn"),
        ("play", FOLLOWING | {"hand": HAND.replace("3C", "1C")}, '"1C" is not a card'),
        ("play", FOLLOWING | {"hand": HAND.replace("3C", "2C")}, "2C is repeated"),
        ("play", FOLLOWING | {"hand": HAND[3:]}, "must hold 13, not 12"),
        ("play", FOLLOWING | {"plays": ["2C"]}, "[seat, card] pairs"),
        ("play", FOLLOWING | {"plays": [[0, "4C"]]}, "is illegal"),
        ("play", FOLLOWING | {"legal": ["QS"]}, "the rules allow"),
        ("play", FOLLOWING | {"legal": []}, "the rules allow"),
        ("play", FOLLOWING | {"totals": [0, 0, 100, 0]}, "ended the match"),
        ("play", FOLLOWING | {"rules": "spot"}, "not this bot's"),
        ("play", PASSING, "call pass()"),
        ("pass", FOLLOWING, "call play()"),
        ("pass", PASSING | {"pass_direction": "up"}, "pass_direction is"),
    ]
    spelled = FOLLOWING | {
        "hand": "♣3 9c K♣\ufe0f 4D JD 2H 7H 10h AH 3S 5S 8S q♠",
        "legal": [4, "9C"],
    }
    *messages, card = with_bot(
        """const bot = await load(), say = (error) => `${error.name}: ${error.message}`;
        answer([
          ...(await Promise.all(data.mistakes.map(([call, at]) => bot[call](at).catch(say)))),
          await load({ level: "expert" }).catch(say),
          await bot.play(data.spelled, { level: 1.5 }).catch(say),
          await bot.play(data.spelled, { level: NaN }).catch(say),
          await bot.play(data.spelled, "easy").catch(say),
          await load({ rules: "spot" }).catch(say),
          await load({ rules: { match_point: 101 } }).catch(say),
          await load({ rules: { match_points: "101" } }).catch(say),
          await load({ rules: { match_points: 0 } }).catch(say),
          await bot.play(data.spelled),
        ]);""",
        {"mistakes": mistakes, "spelled": spelled},
    )
    causes = [
        *(cause for _, _, cause in mistakes),
        "easy, medium, hard",
        "from 0 to 1, not 1.5",
        "from 0 to 1, not NaN",
        "The options are { level }",
        "heart_points cannot be changed at load",
        'Unknown rule "match_point"',
        "match_points is a whole number",
        "match_points is from 1 to 10000",
    ]
    for message, cause in zip(messages, causes, strict=True):
        assert cause in message
    assert card in ("3C", "9C")


def test_a_released_bot_says_so_and_leaves_the_others_playing(with_bot):
    code, card = with_bot(
        """const [first, second] = [await load(), await load()];
        await first.release();
        await first.release();
        answer([await first.play(data).catch((error) => error.code), await second.play(data)]);""",
        FOLLOWING,
    )
    assert (code, card in ("3C", "9C", "KC")) == ("released", True)


def test_the_native_module_plays_a_hand_without_webassembly(node, export_of):
    """As on a phone, whose runtime is native code. This one gives every card the same chance."""
    folder = export_of("onnx")
    points = node(
        """const model = (await import("node:fs")).readFileSync(data.model);
        for (const name of ["WebAssembly", "Buffer", "atob", "TextDecoder"]) {
          Object.defineProperty(globalThis, name, { value: undefined });
        }
        const run = async () => ({ probabilities: { data: new Float32Array(52).fill(1 / 52) } });
        const ort = { Tensor: class {}, InferenceSession: { create: async () => ({ run }) } };
        const bot = await (await import(data.module)).loadBot(ort, { model, level: "easy" });
        const game = bot.newGame({ seed: 1 });
        while (game.isPassing) for (const card of await bot.pass(game.position())) game.move(card);
        while (!game.isHandOver) game.move(await bot.play(game.position()));
        answer(game.points);""",
        {"module": (folder / "bot.native.mjs").as_uri(), "model": str(folder / "policy.onnx")},
    )
    assert sum(points) in (26, 78)


def test_the_onnx_module_has_a_twin_without_import_meta(node, package, export_of):
    package("onnxruntime-web")
    folder = export_of("onnx")
    assert "import.meta" not in (folder / "bot.native.mjs").read_text(encoding="utf-8")
    missing, foreign, card, is_intact = node(
        """import * as ort from "onnxruntime-web";
        import { readFileSync } from "node:fs";
        const { loadBot } = await import(data.module), say = (it) => `${it.code}: ${it.message}`;
        const model = readFileSync(data.own);
        answer([
          await loadBot(ort).catch(say),
          await loadBot(ort, { model: data.spot }).catch(say),
          await (await loadBot(ort, { model, rules: "omnibus" })).play(data.position),
          model.equals(readFileSync(data.own)),
        ]);""",
        {
            "module": (folder / "bot.native.mjs").as_uri(),
            "own": str(folder / "policy.onnx"),
            "spot": str(DATA / "export-v1" / "policy.onnx"),
            "position": FOLLOWING,
        },
    )
    assert re.match("bad_argument: .*`model`", missing)
    assert "bad_model: That file is not a kafa policy for this module's rules" in foreign
    assert (card in ("3C", "9C", "KC"), is_intact) == (True, True)


@pytest.mark.parametrize(("target", "folder"), [("wasm", "./web-bot"), ("onnx", "./kafa-bot")])
def test_the_manuals_examples_make_a_move(node, package, export_of, example, target, folder):
    package("onnxruntime-web")
    code = example("js", folder).replace(folder, export_of(target).as_uri())
    said = node(f"const said = [];{code.replace('console.log', 'said.push')}answer(said);")
    assert said[-1] in ("3C", "9C", "KC")


def declared(types, interface):
    """The members of an interface in a .d.mts file, however many times it is opened."""
    bodies = re.findall(rf"interface {interface}\b[^\n]*\n(.*?)\n}}", types, re.DOTALL)
    return {*re.findall(r"^  (?:readonly )?(\w+)[?:(]", "\n".join(bodies), re.MULTILINE)}


@pytest.mark.parametrize("target", ["onnx", "wasm"])
def test_the_types_declare_what_the_module_has(with_module, export_of, target):
    found = with_module(
        """const bot = await load(), game = bot.newGame(), { keys } = Object;
        const { message } = await load({ unknown: 1 }).catch((error) => error);
        answer({
          module: keys(kafa), Bot: keys(bot), Game: keys(game), Rules: keys(bot.rules),
          SavedGame: keys(game.toJSON()), LevelFacts: keys(kafa.levels.easy),
          "(?:Game)?Position": keys(game.position()),
          "(?:Bot|Move)Options": message.match(/{ (.*) }/)[1].split(", "),
        });""",
        target=target,
    )
    types = (export_of(target) / "bot.d.mts").read_text(encoding="utf-8")
    assert {*re.findall(r"export (?:function|class|const) (\w+)", types)} == {*found.pop("module")}
    for interface, members in found.items():
        assert declared(types, interface) == {*members}
