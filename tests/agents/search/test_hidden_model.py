import json

import numpy as np
import pytest
import safetensors.torch

from helpers import DATA, cards, random_views
from kafa.agents import load_agent
from kafa.agents.search.hidden_model import HiddenModel, beliefs_about, every_table, sample_tables
from kafa.configs.errors import BadInput
from kafa.envs import View
from kafa.envs.engine.sampling import could_arise, count_deals
from kafa.envs.position import read_position
from kafa.envs.rules import Rules
from kafa.train.hidden_cards import Examples, log_loss_of, play_examples

STORED = DATA / "hidden-model-v1.safetensors"


def test_sampled_tables_differ_and_could_all_have_led_to_the_info_state(models, roots):
    for key, root in enumerate(roots):
        its_tables = sample_tables(beliefs_about(models.hidden, root), key, 0, 6)
        (info,), (deals,) = root, count_deals(root)
        seat = int(info["turn"])
        for number, table in enumerate(its_tables):
            assert View.from_table(table, seat) == View.from_table(info, seat)
            assert could_arise(its_tables[number : number + 1])
        assert deals < 1e6 or len(np.unique(its_tables["hands"], axis=0)) == 6


def test_sampling_agrees_with_the_chances_of_the_listed_deals(models):
    info_states = (view.info_states() for view in random_views(seed=1))
    beliefs = beliefs_about(
        models.hidden, next(info for info in info_states if 6 <= count_deals(info)[0] <= 40)
    )
    tables, chances = every_table(beliefs, 0)
    sampled = sample_tables(beliefs, 0, 0, 4000)["hands"]
    shares = [(sampled == hands).all(1).mean() for hands in tables["hands"]]
    assert chances.min() > 0
    assert chances.sum() == pytest.approx(1) == sum(shares)
    # Resampling from a few proposals gives the likeliest deals a little less than their due.
    assert shares == pytest.approx(chances, abs=0.06)


@pytest.mark.parametrize("game", ["maca-kizi", "spot"])
@pytest.mark.parametrize("style", ["pretrained", "heuristic"])
def test_the_shipped_models_find_cards_better_than_an_even_guess(game, style):
    rules = Rules.load(game)
    model = HiddenModel.shipped(rules)
    info_states, hands, tables = play_examples(
        rules, [load_agent(style, rules)], np.zeros((100, 4), int), 5
    )
    loss = log_loss_of(model, Examples(info_states[:150], hands[:150], tables), 0)
    assert model.rules == rules
    assert loss.model < loss.uniform - 0.05


def test_a_rival_that_passed_low_clubs_is_thought_short_of_clubs(models):
    hand = "2C 5C 9C 5D 6D 7D 8D 2H 3H 4H 2S 3S 4S"

    def share_void(received):
        view = View(
            0, tuple(sorted(cards(hand))), (0,), tuple(cards("JD QH AS")),
            tuple(sorted(cards(received))), (), "left", (0,) * 4, Rules(),
        )  # fmt: skip
        beliefs = beliefs_about(models.hidden, view.info_states())
        givers = sample_tables(beliefs, 0, 0, 500)["hands"][:, 3]
        return (givers & 0x1111111111111 == 0).mean()

    assert share_void("5C 9C 4H") > 0.1 > 0.02 > share_void("7D 8D 4H")


def test_the_first_file_format_still_gives_the_same_odds():
    model = HiddenModel.load(STORED)
    info_states = read_position(DATA / "endings" / "spot-points-04.json").info_states()
    _, chances = every_table(beliefs_about(model.weights, info_states), 0)
    expected = json.loads((DATA / "hidden-model-v1-chances.json").read_text())
    assert chances == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (STORED.read_bytes()[:5000], "is damaged"),
        (STORED.read_bytes()[:-4] + b"\1\2\3\4", "checksum"),
        (STORED.read_bytes().replace(b'"format_version": "1"', b'"format_version": "7"'), "'7'"),
        ((DATA / "policy-v1.safetensors").read_bytes(), "not a kafa hidden-card model"),
        (safetensors.torch.save({}) + bytes(5 << 20), "the limit is 4 MB"),
    ],
    ids=["cut", "changed", "newer", "policy", "large"],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        HiddenModel.load(tmp_path / "model")
