"""Follows docs/features.md: adds features to a copy of the source, and uses what was stored."""

import json
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import kafa
from helpers import DATA, ROOT
from kafa.agents import FeatureEncoder, load_agent
from kafa.agents.logits import trial_info_states

PAGE = (ROOT / "docs" / "features.md").read_text("utf-8")
POLICIES = ["pretrained", "pretrained-v1", str(DATA / "module-policy-v1.safetensors")]

# Each line goes in after the one before it, as in the page's diff.
OTHER_EDITS = {
    "suits.py": [
        ("    is_led=1,", "    trial=2,"),
        ("    out.is_hearts = suit == HEARTS", "    out.trial[1] = count(held) * ONE_CARD"),
        (
            '        "held": by_suit(hand),',
            '        "trial": held_count * steps(2) * ONE_CARD,',
        ),
    ],
    "table.py": [
        ("    first_trick=1,", "    trial=1,"),
        ("    out.direction[info.direction] = 1", "    out.trial = tricks_done > 2"),
        ('        "direction": info.direction,', '        "trial": (tricks_done > 2).float(),'),
    ],
}

IN_THE_COPY = """
import json, sys
import numpy as np, torch
from kafa.agents import FeatureEncoder, load_agent
from kafa.agents.logits import logits_by_slot, observations_of, trial_info_states
from kafa.agents.nets.features.tensors import InfoTensors
from kafa.agents.nets.policy_file import load_policy
from kafa.train import train
from kafa.train.critic import Critic

info_states, encoder = trial_info_states(104), FeatureEncoder()
observation = torch.from_numpy(observations_of(info_states))
in_numba, in_torch = encoder(observation), encoder(observation.clone().requires_grad_())
torch.testing.assert_close(in_numba, in_torch)
assert in_numba.cards[:, :, encoder.names["cards"].index("trial")].any()

agents = [load_agent(name) for name in sys.argv[1:]]
policies = [load_policy(agent.path) for agent in agents]
for policy in policies:
    Critic(policy.network.config).load_state_dict(policy.critic)
exported = policies[0].network.card_logits(InfoTensors.from_observation(observation))
logits = [agent.logits(info_states) for agent in agents]
np.testing.assert_allclose(logits_by_slot(exported.numpy(), info_states), logits[0], atol=1e-3)

resumed = train(out="run", resume=True, updates=4, workers=1, progress=False)
learnt = load_policy("run/latest.safetensors").network.card_input.weight
assert resumed.updates == 4 and learnt[:, encoder.names["cards"].index("trial")].any()
print(json.dumps({"widths": encoder.widths, "logits": np.stack(logits).tolist()}))
"""


def edits_in_the_page():
    (diff,) = re.findall(r"```diff\n(.*?)```", PAGE.replace("passed_above", "trial"), re.DOTALL)
    lines = pairwise(diff.splitlines())
    return [(before[1:], added[1:]) for before, added in lines if added.startswith("+")]


@pytest.mark.slow
def test_what_was_stored_works_after_features_are_added(tmp_path):
    # Copying keeps the files' times, and so most of the compiled kernels.
    ignored = shutil.ignore_patterns("*.tmp*", "node_modules")
    shutil.copytree(Path(kafa.__file__).parent, tmp_path / "kafa", ignore=ignored)
    shutil.copytree(DATA / "run-v1", tmp_path / "run")
    for name, edits in {"cards.py": edits_in_the_page(), **OTHER_EDITS}.items():
        path = tmp_path / "kafa" / "agents" / "nets" / "features" / name
        source = path.read_text("utf-8")
        for before, added in edits:
            assert source.count(before + "\n") == 1, before
            source = source.replace(before + "\n", f"{before}\n{added}\n")
        path.write_text(source, "utf-8")

    done = subprocess.run(
        [sys.executable, "-c", IN_THE_COPY, *POLICIES], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert np.subtract(found["widths"], FeatureEncoder().widths).tolist() == [1, 2, 1]
    wanted = [load_agent(name).logits(trial_info_states(104)) for name in POLICIES]
    np.testing.assert_array_equal(found["logits"], wanted)


def test_the_page_lists_every_released_feature():
    released = Path(kafa.__file__).parent / "agents" / "nets" / "released_features.json"
    names = {
        re.sub(r"belief_(left|across|right)_", "", name)
        for layouts in json.loads(released.read_bytes()).values()
        for layout in layouts.values()
        for name in layout
        if "_x_" not in name
    }
    assert names - set(re.findall(r"`(\w+)`", PAGE)) == set()
