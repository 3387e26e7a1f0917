"""The exported expert in Node."""

from helpers import random_views
from kafa.agents import load_agent
from kafa.envs.cards import card_name
from kafa.envs.position import position_of

VIEWS = [view for view in random_views(seed=5) if len(view.legal) > 1 and not view.is_passing]
POSITIONS = [*map(position_of, VIEWS)]


def test_a_card_follows_from_the_position_the_seed_and_the_deals(with_module):
    first, backwards, by_call, other_seed, one_deal = with_module(
        """async function cards(options, positions, more) {
          const bot = await load({ level: "expert", ...options });
          return Promise.all(positions.map((position) => bot.play(position, more)));
        }
        answer([
          await cards({ seed: 1, deals: 16 }, data),
          (await cards({ seed: 1, deals: 16 }, [...data].reverse())).reverse(),
          await cards({ seed: 1, level: "easy" }, data, { level: "expert", deals: 16 }),
          await cards({ seed: 2, deals: 16 }, data),
          await cards({ seed: 1, deals: 1 }, data),
        ]);""",
        POSITIONS,
        policy="expert",
    )
    assert first == backwards == by_call
    assert first not in (other_seed, one_deal)
    expert = load_agent("expert@16", seed=1)
    differences = [card_name(expert.act(it)) != card for it, card in zip(VIEWS, first, strict=True)]
    assert sum(differences) <= 1


def test_only_an_export_of_the_expert_takes_its_level_and_only_sound_deals(with_module):
    body = """const { position, options } = data, bot = await load(), codeOf = (it) => it.code;
        const calls = options.flatMap((given) => [load(given), bot.play(position, given)]);
        const codes = await Promise.all(calls.map((call) => call.catch(codeOf)));
        answer([[...new Set(codes)], kafa.levels.expert ?? null]);"""
    data = {"position": POSITIONS[0], "options": [{"level": "expert"}, {"deals": 16}]}
    assert with_module(body, data) == [["bad_argument"], None]
    data["options"] = [{"level": "expert", "deals": it} for it in (0, 1.5, "16", 100_001)]
    assert with_module(body, data, policy="expert") == [["bad_argument"], {"deals": 256}]
