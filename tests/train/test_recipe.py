"""Recipes are read as people write them, and bad ones are refused by name."""

import re

import pytest

from helpers import ROOT
from kafa.configs.errors import BadInput
from kafa.configs.settings import RECIPES, preset_names
from kafa.envs import Rules
from kafa.train import Recipe


@pytest.mark.parametrize("name", preset_names(RECIPES))
def test_every_built_in_recipe_loads_and_survives_being_stored(tmp_path, name):
    recipe = Recipe.load(name)
    (tmp_path / "config.toml").write_text(recipe.to_toml())
    assert Recipe.load(tmp_path / "config.toml").differences(recipe) == []


def test_the_docs_explain_every_key_and_every_built_in_recipe():
    page = (ROOT / "docs" / "training.md").read_text("utf-8")
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE))
    explained = set(re.findall(r"`([\w-]+)`", first_cells))
    assert {*Recipe.model_fields, *preset_names(RECIPES)} - explained == set()


def test_bfloat16_and_weight_decay_are_the_default_for_our_networks_alone():
    assert Recipe.load().weight_decay > Recipe.load(network="net.py:Net").weight_decay == 0
    assert Recipe.load().mixed_precision
    assert Recipe.load(network="v2").mixed_precision
    assert not Recipe.load(network="net.py:Net").mixed_precision
    assert Recipe.load(network="net.py:Net", mixed_precision=True).mixed_precision


def test_the_length_changes_no_other_setting():
    assert Recipe.load(updates=1).differences(Recipe.load()) == ["updates (1, not None)"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_recipe_reads_as_people_save_it(tmp_path, encoding):
    lines = ["", "Minutes = 2", "", 'Rules = "Spot"', 'reward = "WIN"', "[Network]", "Card_Width=8"]
    text = "\r\n".join(lines)
    (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
    expected = Recipe.load(minutes=2, rules="spot", reward="win", network={"card_width": 8})
    assert Recipe.load(tmp_path / "mine.toml").differences(expected) == []


def test_a_recipe_finds_the_rules_file_beside_it(tmp_path):
    (tmp_path / "house.toml").write_text("queen_points = 20")
    (tmp_path / "mine.toml").write_text('rules = "house.toml"')
    assert Recipe.load(tmp_path / "mine.toml").rules.queen_points == 20


def test_a_recipe_finds_the_network_beside_it_and_takes_dotted_settings(tmp_path):
    (tmp_path / "net.py").touch()
    (tmp_path / "mine.toml").write_text('network = "net.py:Net"')
    network = Recipe.load(tmp_path / "mine.toml", network={"critic_width": 8}).network
    assert (network.factory, network.critic_width) == (f"{tmp_path / 'net.py'}:Net", 8)
    assert Recipe.load("strong", network=network.model_dump()).network == network


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("lerning_rate = 0.1", [], "Unknown key 'lerning_rate'. Did you mean 'learning_rate'?"),
        ("[network]\ncard_with = 8", [], "Did you mean 'card_width'?"),
        ("format_version = 9", [], "has format version 9"),
        ("", [], "holds no settings"),
        ("minutes = ", [], "is not valid TOML"),
        ("[opponents]\nduck = 0.7\nrandom = 0.7", [], "shares add up to 1.4"),
        ("seed = 1", ["--rules", "spott"], "Did you mean 'spot'?"),
        ("seed = 1", ["--opponents", "hueristic"], "Did you mean 'heuristic'?"),
        ("seed = 1", ["--minutes", "0"], "minutes cannot be 0.0"),
        ("seed = 1", ["--minutes", "nan"], "minutes cannot be nan"),
        ("seed = 1", ["--seed", "-1"], "seed cannot be -1"),
        ("seed = 1", ["--set", "entropie=0.1"], "Did you mean 'entropy'?"),
        ("seed = 1", ["--set", "entropy"], "KEY=VALUE"),
        ("yardstick = 'past'", [], "only an opponent"),
        ("seed = 1", ["--workers", "0"], "workers is a whole number from 1"),
        ("seed = 1", ["--device", "gpu"], "Unknown device 'gpu'"),
        ("seed = 1", ["--init", "missing.safetensors"], "Cannot read the policy"),
        ("seed = 1", ["--set", "network.drop=['viod']"], "'void'"),
        ("seed = 1", ["--seeds", "0,x"], "whole numbers, as in 0,1,2"),
        ("seed = 1", ["--seeds", "0,0"], "different seeds"),
        ("seed = 1", ["--seeds", "0,-1"], "A seed is a whole number"),
        ("seed = 1", ["--seeds", "0,1", "--seed", "2"], "not both"),
        ("seed = 1", ["--resume"], "holds no run to resume"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(tmp_path, kafa, content, flags, message):
    (tmp_path / "mine.toml").write_text(content)
    status, _, error = kafa("train", tmp_path / "mine.toml", "--out", tmp_path / "run", *flags)
    assert status == 2
    assert message in error
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("shares", "cause"), [({"spot": 0.6, "omnibus": 0.6}, "add up to 1.2"), ({"spit": 1}, "spot")]
)
def test_bad_shares_are_refused(shares, cause):
    with pytest.raises(BadInput, match=cause):
        Recipe.load(other_rules=shares)


def test_dotted_settings_change_one_field_of_the_recipe_and_flags(train_tiny):
    flags = ["--rules", "spot", "--set", "rules.jack_points=-10", "--set", "opponents.duck=0.1"]
    flags += ["--set", "rules.reset_totals={100=50}", "--set", "network.card_width=12"]
    assert train_tiny(*flags, "--updates", 1, "--out", "run")[0] == 0
    recipe = Recipe.load("run/config.toml")
    assert recipe.rules == Rules.load("spot", jack_points=-10, reset_totals={100: 50})
    assert recipe.opponents == {"past": 0.3, "shooter": 0.2, "duck": 0.1}
    assert (recipe.network.card_width, recipe.network.trunk_width) == (12, 8)


def test_a_run_without_self_play_is_measured_against_its_opponent():
    assert Recipe.load("exploit", opponents=["past", "duck"]).yardstick_name == "duck"
    assert Recipe.load(opponents={"duck": 0.5}).yardstick_name == "heuristic"
