"""`advise` in Node gives what `kafa advise --json` does. test_compiled.py has C and C#."""

import pytest

from helpers import DATA, random_views
from kafa.agents import load_agent
from kafa.agents.advice import advice_json, advise
from kafa.agents.purpose import LANGUAGES, phrases
from kafa.agents.purpose_rules import Code
from kafa.envs.position import position_of, read_position

VIEWS = [*random_views(seed=4), *map(read_position, sorted((DATA / "hints").glob("*.json")))]
ASKING = """const bot = await load(data.options), languages = ["en", "tr"];
    const ask = (it, place) => bot.advise(it, { language: languages[place % 2] });
    answer(await Promise.all(data.positions.map(ask)));"""


def in_python(agent, views, name):
    return [
        advice_json(advise(agent, view), view, name, LANGUAGES[place % 2])
        for place, view in enumerate(views)
    ]


def roughly(value):
    if isinstance(value, dict):
        return {key: roughly(each) for key, each in value.items()}
    if isinstance(value, list):
        return [*map(roughly, value)]
    return pytest.approx(value, abs=1e-4) if isinstance(value, float) else value


@pytest.mark.parametrize("target", ["wasm", "onnx"])
def test_every_level_gives_the_policys_own_advice(with_module, target):
    data = {"options": {"level": "easy"}, "positions": [*map(position_of, VIEWS)]}
    found, expected = (
        with_module(ASKING, data, target=target),
        in_python("pretrained", VIEWS, "hard"),
    )
    for advice in (*found, *expected):  # Rounding may swap two cards that are about as likely.
        advice["ranking"] = {row["card"]: row["probability"] for row in advice["ranking"]}
    assert found == roughly(expected)


def test_the_expert_gives_pythons_figures(with_module):
    views = [*VIEWS[:2], *VIEWS[14::5]]
    data = {"options": {"level": "expert", "deals": 8, "seed": 4}}
    found = with_module(ASKING, data | {"positions": [*map(position_of, views)]}, policy="expert")
    expected = in_python(load_agent("expert@8", seed=4), views, "expert")
    same = [it for ours, it in zip(found, expected, strict=True) if ours == roughly(it)]
    assert {(bool(it["passes"]), it["is_exact"]) for it in same} == {(1, 0), (0, 0), (0, 1)}
    assert len(same) >= len(views) - 2  # Rounded weights turn a rollout now and then.


def test_advice_takes_no_random_number_and_only_a_known_language(with_module):
    drawn, message = with_module(
        """let drawn = 0;
        const bot = await load({ level: "easy", random: () => (drawn++, 0.5) });
        await bot.advise(data);
        answer([drawn, await bot.advise(data, { language: "de" }).catch((it) => it.message)]);""",
        position_of(VIEWS[0]),
    )
    assert (drawn, message) == (0, 'language is en, tr, not "de".')


def test_the_longest_words_fit_the_fields_of_kafa_bot_h():
    for code in Code:
        longest = max(len(phrases()[code.name][it].encode()) for it in LANGUAGES)
        assert len(code.name) < 24
        assert longest < (160 if code >= Code.loses_match else 200)
