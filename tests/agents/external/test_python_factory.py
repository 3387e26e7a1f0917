import sys

import pytest

from helpers import random_views
from kafa.agents import load_agent
from kafa.configs.errors import BadInput
from kafa.envs import Game

LOWEST = """
class Lowest:
    def act(self, view):
        return min(view.legal)

def make():
    return Lowest()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder, with imports put back afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def test_factories_load_from_files_and_from_the_current_folder(folder):
    (folder / "my_bots").mkdir()
    (folder / "my_bots" / "lowest_card.py").write_text(LOWEST)
    (folder / "my_bots" / "Entry.py").write_text("from lowest_card import make")
    view = next(random_views())
    for name in (
        "my_bots.lowest_card:make",
        "my_bots/lowest_card.py:Lowest",
        "my_bots/Entry.py:make",
    ):
        assert load_agent(name).act(view) == min(view.legal)


def test_two_files_of_one_name_stay_apart(folder):
    for side, source in (("a", LOWEST), ("b", LOWEST.replace("min", "max"))):
        (folder / side).mkdir()
        (folder / side / "bot.py").write_text(source)
    view = next(view for view in random_views() if len(view.legal) > 1)
    assert load_agent("a/bot.py:make").act(view) < load_agent("b/bot.py:make").act(view)


@pytest.mark.parametrize(
    "bot",
    [
        "import strategy\nclass Bot:\n    def act(self, view): return strategy.choose(view.legal)",
        "class Bot:\n    def act(self, view):\n        from strategy import choose\n"
        "        return choose(view.legal)",
        "import parts.late\nclass Bot:\n    def act(self, view): return parts.late.pick(view)",
    ],
    ids=["at the top", "in a move", "in a package's function"],
)
def test_bots_never_share_a_helper_module(folder, bot):
    for side, choice in (("a", "min"), ("b", "max")):
        (folder / side / "parts").mkdir(parents=True)
        (folder / side / "bot.py").write_text(bot)
        (folder / side / "strategy.py").write_text(f"choose = {choice}")
        (folder / side / "parts" / "late.py").write_text(
            "def pick(view):\n    import strategy\n    return strategy.choose(view.legal)"
        )
    view, agents = (
        Game(pass_direction="left").view(),
        [load_agent("a/bot.py"), load_agent("b/bot.py")],
    )
    assert [agent.act(view) for agent in agents] == [view.legal[0], view.legal[-1]]
    assert "strategy" not in sys.modules


def test_bots_in_one_folder_have_their_own_copies_of_a_helper(folder):
    (folder / "settings.py").write_text("")
    for place in (0, 1):
        (folder / f"bot-{place}.py").write_text(
            f"import settings\nsettings.place = {place}\n"
            "class Bot:\n    def act(self, view): return view.legal[settings.place]"
        )
    view, agents = (
        Game(pass_direction="left").view(),
        [load_agent("bot-0.py"), load_agent("bot-1.py")],
    )
    assert [agent.act(view) for agent in agents] == list(view.legal[:2])


def test_a_file_with_one_agent_class_needs_no_factory(folder):
    (folder / "one.py").write_text("from kafa.agents.baselines import DuckAgent\n" + LOWEST)
    (folder / "two.py").write_text(LOWEST + "class Other(Lowest): pass")
    (folder / "none.py").write_text("class Card: pass")
    assert type(load_agent("one.py")).__name__ == "Lowest"
    with pytest.raises(BadInput, match=r"2 agent classes: Lowest, Other.*two\.py:Other"):
        load_agent("two.py")
    with pytest.raises(BadInput, match="no class with act"):
        load_agent("none.py")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def maker(): pass", "Did you mean 'maker'"),
        ("def make(:", "SyntaxError"),
        ("\n1 / 0", r"ZeroDivisionError.*bot.py, line 2"),
        ("raise SystemExit(3)", "SystemExit"),
        ("make = 3", "must be a function or class"),
        ("def make(seed): pass", "missing 1 required"),
        ("def make(): pass", "must return an object with act"),
        (LOWEST.replace("Lowest()", "Lowest"), "must return an object with act"),
    ],
)
def test_a_broken_factory_says_why(folder, source, message):
    (folder / "bot.py").write_text(source)
    for _ in range(2):
        with pytest.raises(BadInput, match=message):
            load_agent("bot.py:make")
