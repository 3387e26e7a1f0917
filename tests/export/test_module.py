"""bot.mjs in Node: held to the engine on what is legal and possible, and to Python's levels."""

import json
import random
import re

import numpy as np
import pytest

from helpers import DATA, ROOT, random_views
from kafa.agents import load_agent
from kafa.agents.advice import advise
from kafa.agents.levels import at_level
from kafa.configs.errors import BadInput
from kafa.envs import Game, Rules
from kafa.envs.cards import CARD_NAMES, card_name
from kafa.envs.engine.rng import derive_range, uniform
from kafa.envs.engine.table import TABLE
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


def test_legal_cards_and_impossible_positions_are_the_engines(node, exported):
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
        {"module": (exported / "bot.mjs").as_uri(), "groups": groups},
    )
    assert found == wanted
    assert wanted.count(None) > 200


@pytest.fixture
def with_bot(node, runtime, exported):
    head = f"""import * as ort from "onnxruntime-web";
        import {{ loadBot, levels }} from "{(exported / "bot.mjs").as_uri()}";
        ort.env.wasm.numThreads = 1;"""
    return lambda body, data=None: node(head + body, data)


CHOOSE_AT_EACH_LEVEL = """
    const cards = [];
    for (const level of data.levels) {
      for (const [place, position] of data.positions.entries()) {
        draw = data.draws[place];
        const isPassing = position.pass_direction !== "hold" && !position.received.length;
        cards.push([await bot[isPassing ? "pass" : "play"](position, { level })].flat()[0]);
      }
    }
    answer(cards);"""


def choices_at(levels, policy, rules, views):
    """What CHOOSE_AT_EACH_LEVEL needs, and the cards that Python chooses with the same draws."""
    draws = derive_range(7, 0, len(views))
    info_states = np.concatenate([view.info_states() for view in views], dtype=TABLE)
    agents = [at_level(policy, level, rules) for level in levels]
    data = {"levels": levels, "positions": [*map(bare, views)], "draws": [*map(uniform, draws)]}
    return data, [
        card_name(card) for agent in agents for card in agent.act_batch(info_states, draws)
    ]


def test_the_shipped_levels_choose_as_pythons_do(with_bot):
    views = [view for seed in range(3) for view in random_views(seed=seed)]
    levels = ["easy", "medium", "hard", 0.8]
    data, wanted = choices_at(levels, load_agent("pretrained"), "maca-kizi", views)
    head = "let draw; const bot = await loadBot(ort, { random: () => draw });"
    assert with_bot(head + CHOOSE_AT_EACH_LEVEL, data) == wanted
    assert wanted[: len(views)] != wanted[len(views) : 2 * len(views)]


def test_seeds_repeat_and_a_pass_is_the_policys(with_bot):
    first_pass = next(random_views(seed=4, is_match=True))
    found = with_bot(
        """const seeded = [];
        for (const seed of [1, 1, 2]) {
          const easy = await loadBot(ort, { level: "easy", seed });
          seeded.push(await Promise.all(data.positions.map((position) => easy.play(position))));
        }
        answer({ seeded, passed: await (await loadBot(ort)).pass(data.pass) });""",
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
        ("play", FOLLOWING | {"hand": HAND[3:]}, "must hold 13 cards, not 12"),
        ("play", FOLLOWING | {"plays": ["2C"]}, "[seat, card] pairs"),
        ("play", FOLLOWING | {"plays": [[0, "4C"]]}, "is illegal"),
        ("play", FOLLOWING | {"legal": ["QS"]}, "the rules allow"),
        ("play", FOLLOWING | {"legal": []}, "the rules allow"),
        ("play", FOLLOWING | {"totals": [0, 0, 100, 0]}, "ended a match"),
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
        """const bot = await loadBot(ort), say = (error) => `${error.name}: ${error.message}`;
        answer([
          ...(await Promise.all(data.mistakes.map(([call, at]) => bot[call](at).catch(say)))),
          await loadBot(ort, { level: "expert" }).catch(say),
          await bot.play(data.spelled, { level: 1.5 }).catch(say),
          await bot.play(data.spelled, { level: NaN }).catch(say),
          await bot.play(data.spelled, "easy").catch(say),
          await loadBot(ort, { model: data.spot }).catch(say),
          await bot.play(data.spelled),
        ]);""",
        {
            "mistakes": mistakes,
            "spelled": spelled,
            "spot": str(DATA / "export-v1" / "policy.onnx"),
        },
    )
    causes = [
        *(cause for _, _, cause in mistakes),
        "easy, medium, hard",
        "from 0 to 1, not 1.5",
        "from 0 to 1, not NaN",
        "The options are { level }",
        "this module's rules",
    ]
    for message, cause in zip(messages, causes, strict=True):
        assert cause in message
    assert card in ("3C", "9C")


def test_the_manuals_first_example_makes_a_move(node, runtime, exported):
    manual = (ROOT / "docs" / "export.md").read_text(encoding="utf-8")
    example = re.search(r"```js\n(.*?)```", manual, re.DOTALL)[1]
    example = example.replace("./kafa-bot", exported.as_uri()).replace("console.log", "said.push")
    passed, played = node(f"const said = [];{example}answer(said);")
    assert len({*passed} & {*HAND.split()}) == 3
    assert played in ("3C", "9C", "KC")
