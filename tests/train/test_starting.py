"""Fine-tuning and resuming: from stored runs, from damaged ones, and with code that has changed."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch

from helpers import DATA, random_views
from kafa.agents import NetworkAgent, PolicyNet, load_agent, save_policy
from kafa.agents.nets.policy_file import load_policy
from kafa.configs.errors import BadInput
from kafa.train import Recipe, load_network, train
from kafa.train import recipe as recipes
from kafa.train.folder import RunFolder, read_rows
from own_networks import Answering, Small

STORED = DATA / "module-policy-v1.safetensors"


def test_fine_tuning_starts_from_the_policy_and_takes_its_shape(tmp_path, tiny):
    first = load_policy(train(tiny, out=tmp_path / "first", updates=1, workers=1).policy)
    barely = {"updates": 1, "tables": 4, "learning_rate": 1e-9, "validation_deals": 2, "workers": 1}
    tuned = train(out=tmp_path / "tuned", init=first.path, rules="omnibus", **barely)
    policy = load_policy(tuned.policy)
    assert policy.rules.jack_points == -10
    torch.testing.assert_close(policy.network.state_dict(), first.network.state_dict())
    torch.testing.assert_close(policy.critic, first.critic)
    with pytest.raises(BadInput, match=r"another network: .*card_width \(8, not 12\)"):
        train(tiny, out=tmp_path / "other", init=first.path, network={"card_width": 12})


def test_fine_tuning_keeps_the_policys_rules_unless_told_otherwise(tmp_path, tiny):
    first = train(tiny, out=tmp_path / "first", rules="spot", updates=1, workers=1)
    tuned = train(tiny, out=tmp_path / "tuned", init=first.policy, updates=1, workers=1)
    assert tuned.recipe.rules.name == "spot"


def test_fine_tuning_takes_the_weights_and_the_critic(tmp_path):
    barely = {"updates": 1, "tables": 4, "learning_rate": 1e-9, "validation_deals": 2, "workers": 1}
    tuned = train(out=tmp_path, init=STORED, network=Small, **barely)
    assert tuned.recipe.network.critic_width == 4
    weights = [load_network(run, Small).state_dict() for run in (tmp_path, STORED)]
    torch.testing.assert_close(*weights)
    with pytest.raises(BadInput, match="has another network"):
        train(out=tmp_path / "other", init="pretrained", network=Small)


def test_a_run_grows_but_never_shrinks(tmp_path, kafa):
    flags = ["--init", "pretrained-v1", "--set", "grow=true", "--updates", 1, "--workers", 1]
    flags += ["--set", "tables=4", "--set", "validation_deals=2", "--set"]
    assert kafa("train", *flags, "network.card_width=96", "--out", tmp_path / "grown")[0] == 0
    config = load_network(tmp_path / "grown").config
    assert (config.card_width, config.trunk_width) == (96, 160)
    _, _, error = kafa("train", *flags, "network.card_width=8", "--out", tmp_path / "shrunk")
    assert "card_width (64, not 8)" in error


def test_load_network_gives_back_our_network_with_its_ablation(tmp_path, tiny):
    train(tiny, network={"drop": ["void"]}, updates=1, out=tmp_path, workers=1)
    assert list(load_network(tmp_path, PolicyNet).config.drop) == ["void"]
    assert_same_player(tmp_path, None)
    with pytest.raises(BadInput, match="a run of our network"):
        load_network(tmp_path, Small)
    with pytest.raises(BadInput, match="needs that network, Small"):
        load_network(STORED)


# Resuming


def test_a_run_killed_before_its_first_checkpoint_starts_again(tmp_path, tiny):
    RunFolder(tmp_path).write_recipe(Recipe.load(tiny, updates=1))
    assert train(out=tmp_path, resume=True, workers=1).updates == 1


def test_a_damaged_checkpoint_falls_back_with_a_warning(tmp_path, tiny, caplog, files_in):
    train(tiny, out=tmp_path, updates=2, workers=1)
    before, newest = files_in(tmp_path, "*.safetensors"), RunFolder(tmp_path).checkpoints()[0]
    newest.write_bytes(newest.read_bytes()[:-1] + b"?")
    train(out=tmp_path, resume=True, workers=1)
    assert f"{newest} is damaged" in caplog.text
    assert newest.with_suffix(".damaged").exists()
    assert files_in(tmp_path, "*.safetensors") == before


def test_a_run_with_no_sound_checkpoint_is_left_alone(stored, files_in):
    before = files_in(stored, "*.safetensors")
    for checkpoint in RunFolder(stored).checkpoints():
        checkpoint.write_bytes(b"rubbish")
    with pytest.raises(BadInput, match=r"No checkpoint in .* opens"):
        train(out=stored, resume=True)
    assert files_in(stored, "*.safetensors") == before


def test_a_run_whose_checkpoints_were_removed_keeps_its_policy(stored, files_in):
    before = files_in(stored, "*.safetensors")
    shutil.rmtree(stored / "checkpoints")
    with pytest.raises(BadInput, match="has no checkpoints left"):
        train(out=stored, resume=True)
    assert files_in(stored, "*.safetensors") == before


def test_resuming_a_finished_run_says_so(stored, kafa):
    status, _, error = kafa("train", "--out", stored, "--resume", "--workers", 1)
    assert status == 0
    assert "already had its 2 updates" in error


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--rules", "classic"], "rules.queen_breaks_hearts (False, not True)"),
        (["--set", "network.card_width=16"], "network.card_width (8, not 16)"),
        (["--seed", "5"], "seed (0, not 5)"),
    ],
)
def test_resuming_with_other_settings_names_the_difference(tmp_path, tiny, kafa, flags, named):
    RunFolder(tmp_path).write_recipe(tiny)
    status, _, error = kafa("train", "--out", tmp_path, "--resume", *flags)
    assert status == 2
    assert f"has other settings: {named}." in error


def test_a_built_in_recipes_name_stands_for_what_it_was_when_the_run_began(tmp_path, monkeypatch):
    monkeypatch.setattr(recipes, "RECIPES", shutil.copytree(recipes.RECIPES, tmp_path / "recipes"))
    small = {"out": tmp_path / "run", "workers": 1, "tables": 4, "validation_deals": 2}
    train("quick", updates=1, **small)
    (tmp_path / "recipes" / "quick.toml").write_text("clip = 0.3")
    assert train("quick", updates=2, resume=True, **small).recipe.clip == 0.2
    with pytest.raises(BadInput, match="has other settings"):
        train("strong", resume=True, **small)


def test_a_stored_run_of_version_1_resumes_and_can_be_lengthened(stored, kafa):
    status, out, error = kafa(
        "train", "--out", stored, "--resume", "--updates", 4, "--workers", 1, "--json", "-"
    )
    assert status == 0
    assert "length is now 4 updates, not 2 updates" in error
    assert json.loads(out)["updates"] == Recipe.load(stored / "config.toml").updates == 4
    assert json.loads(out)["recipe"]["focus"] == 1
    assert [row["update"] for row in read_rows(RunFolder(stored).metrics)] == [1, 2, 3, 4]


@pytest.fixture
def stored_module(tmp_path):
    """A run of `own_networks:Small` from kafa 0.1.0, whose recipe names `tables_on_device`."""
    return shutil.copytree(DATA / "run-v1-module", tmp_path / "run")


def test_a_run_that_names_a_removed_key_resumes_as_it_began(stored_module):
    assert "tables_on_device" in (stored_module / "config.toml").read_text()
    assert Recipe.load(stored_module / "config.toml").tables == 8
    result = train("quick", out=stored_module, resume=True, updates=3, workers=1)
    assert (result.updates, result.recipe.focus, result.recipe.optimizer) == (3, 1, "adam")
    with pytest.raises(BadInput, match="Unknown key 'tables_on_device'"):
        Recipe.load(tables_on_device=True)


# A user's code

NET_FILE = """
from pathlib import Path
from own_networks import Small

def Net():
    Path(__file__).with_name("has-run").touch()
    return Small({width})
"""


def assert_same_player(run, network):
    agent, module = load_agent(run), NetworkAgent(load_network(run, network))
    for view in random_views():
        np.testing.assert_allclose(agent.probabilities(view), module.probabilities(view), atol=1e-5)


def test_a_run_plays_without_the_users_code_and_resumes_with_it(tmp_path, tiny, kafa, monkeypatch):
    (tmp_path / "code").mkdir()
    (code := tmp_path / "code" / "net.py").write_text(NET_FILE.format(width=4))
    (tmp_path / "tiny.toml").write_text(Recipe.load(tiny, updates=1).to_toml())
    run, flags = tmp_path / "run", ("--out", tmp_path / "run", "--workers", 1)
    monkeypatch.chdir(tmp_path / "code")
    assert kafa("train", tmp_path / "tiny.toml", "--network", "net.py:Net", *flags)[0] == 0
    monkeypatch.chdir(tmp_path)
    code.with_name("has-run").unlink()
    assert kafa("eval", run, "--vs", run / "latest.safetensors", "--deals", 4)[0] == 0
    status, _, error = kafa("train", "--init", run, "--out", tmp_path / "tuned")
    assert (status, code.with_name("has-run").exists()) == (2, False)
    assert "add --network FILE.py:Net" in error
    assert bytes(tmp_path) not in (run / "policy.safetensors").read_bytes()

    checkpoints = RunFolder(run).checkpoints()
    moved = shutil.move(code, tmp_path / "moved.py")
    (tmp_path / "wider.py").write_text(NET_FILE.format(width=5))
    for network, cause in (
        ((), f"There is no Python file at {code}"),
        (("--network", "wider.py:Net"), "layers.0.weight is of shape (5, 532) in the network"),
    ):
        status, _, error = kafa("train", "--resume", *network, *flags)
        assert (status, RunFolder(run).checkpoints()) == (2, checkpoints)
        assert cause in error
    assert kafa("train", "--resume", "--network", "moved.py:Net", "--updates", 2, *flags)[0] == 0
    assert Recipe.load(run / "config.toml").network.factory == f"{moved}:Net"
    assert_same_player(run, "moved.py:Net")


HELPED_NET = """
import own_networks
from {helper} import prepare

class Small(own_networks.Small):
    def forward(self, observation):
        return self.layers(prepare(observation))
"""


def helped_network(folder, name, prepared):
    """A network whose own file never changes in what it says, and which imports a helper."""
    (folder / f"{name}_helper.py").write_text(f"def prepare(x): return {prepared}")
    (folder / f"{name}.py").write_text(HELPED_NET.format(helper=f"{name}_helper"))
    sys.modules.pop(f"{name}_helper", None)
    return f"{folder / name}.py:Small"


@pytest.mark.parametrize("is_old", [False, True], ids=["new run", "run of 0.1.0"])
def test_an_edit_that_changes_play_is_refused_and_any_other_resumes(
    stored_module, tmp_path, files_in, caplog, is_old
):
    run = {"out": stored_module, "resume": True, "workers": 1}
    if not is_old:
        train(updates=3, **run)
    before, edited = files_in(stored_module), helped_network(tmp_path, "edited", "2 * x - 1")
    with pytest.raises(BadInput, match=r"The code of Small has changed .* plays differently"):
        train(network=edited, **run)
    assert files_in(stored_module) == before
    with pytest.raises(BadInput, match="The code of Small has changed"):
        load_network(stored_module, edited)

    harmless = helped_network(tmp_path, "harmless", "(3 * x + 1 - 1) / 3  # Only rounding.")
    assert train(network=harmless, updates=4, **run).is_finished
    assert_same_player(stored_module, harmless)
    assert "has changed" not in caplog.text


def test_an_edit_that_shows_only_under_the_policys_rules_is_refused(tmp_path):
    save_policy(Small(), path := tmp_path / "omnibus.safetensors", rules="omnibus")
    load_network(path, Small)
    # Input 528 is zero unless the jack of diamonds scores.
    edited = helped_network(tmp_path, "jack", "x + 9 * x[:, 528, None]")
    with pytest.raises(BadInput, match="plays differently"):
        load_network(path, edited)


def test_an_edited_network_can_start_a_new_run_and_is_told(stored_module, tmp_path, caplog):
    edited = helped_network(tmp_path, "edited", "2 * x - 1")
    small = {"updates": 1, "tables": 4, "validation_deals": 2, "workers": 1}
    assert train(init=stored_module, network=edited, out=tmp_path / "new", **small).is_finished
    assert "starts from the weights, but not from that policy" in caplog.text


def test_one_that_cannot_be_exported_names_the_operator_and_loses_nothing(tmp_path, tiny, caplog):
    network = Answering(lambda logits: logits + logits.detach().cummax(1).values[:, -1:])
    train(tiny, network=network, out=tmp_path, updates=2, workers=1)
    assert caplog.text.count("ONNX has no operator for aten.cummax") == 1
    with pytest.raises(BadInput, match=r"no graph to play .*aten\.cummax"):
        load_agent(tmp_path)
    learnt = load_network(tmp_path, network).layers[0].weight
    assert not learnt.equal(network.layers[0].weight)

    with pytest.raises(BadInput, match="plays differently"):
        train(out=tmp_path, resume=True, network=Answering(lambda logits: -logits), workers=1)
    mended = Answering(lambda logits: logits)
    train(out=tmp_path, resume=True, network=mended, workers=1)
    assert_same_player(tmp_path, mended)
    assert load_network(tmp_path, mended).layers[0].weight.equal(learnt)
