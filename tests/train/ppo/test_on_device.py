"""`tables_on_device` against the trainer's usual way: on the CPU, and on a GPU if there is one."""

import numpy as np
import pytest
import torch

from kafa.agents.loading import load_agent
from kafa.agents.policy.card_choice import cards_at
from kafa.agents.policy.policy_file import load_policy
from kafa.agents.policy.pretrained import pretrained_path
from kafa.agents.search.win_chances import chances_of, draw_totals
from kafa.configs.errors import BadInput
from kafa.envs.engine.cardsets import count
from kafa.envs.engine.table import HAND_OVER, PASSING
from kafa.envs.rules import Rules
from kafa.envs.running.agent_moves import ask_agent
from kafa.envs.running.play_out import apply_cards, play_out
from kafa.train import train
from kafa.train.on_device.chances import chances_on
from kafa.train.on_device.facts import Seen
from kafa.train.on_device.launching import to_device, to_host
from kafa.train.on_device.rollout import play_hands
from kafa.train.ppo.actor_critic import seeded_torch
from kafa.train.ppo.guessing import guess_error
from kafa.train.ppo.learner import Learner
from kafa.train.ppo.new_episodes import new_episodes
from kafa.train.ppo.rewards import hand_rewards
from kafa.train.recipe import Recipe

MIXED = {"episode": "match-hand", "other_rules": {"omnibus": 0.3, "spot": 0.3}}
OPPONENTS = ["duck", "shooter", "heuristic"]


@pytest.fixture(scope="module", params=["cpu", *["cuda"] * torch.cuda.is_available()])
def device(request):
    return torch.device(request.param)


def shipped_model(device, edition="pretrained"):
    policy = load_policy(pretrained_path("maca-kizi", edition))
    learner = Learner(Recipe(network=policy.network.shape), device)
    learner.start_from(policy)
    return learner.model


def self_play(model, size, key=1):
    tables = new_episodes(Recipe(**MIXED), size, 5)
    with seeded_torch(key, model.device):
        return play_hands(model, [], np.zeros((size, 4), np.int64), tables, key)


@pytest.mark.parametrize("edition", ["pretrained", "pretrained-v1"])
def test_the_model_judges_as_it_does_from_the_host(device, edition):
    model = shipped_model(device, edition)
    (decisions, _), positions = self_play(model, 24)
    tables, rows = to_host(positions.tables), np.arange(len(decisions.slots))
    with torch.no_grad():
        logits, values = model(tables, rows)
        torch.testing.assert_close(
            positions.judge(model, rows), (logits, values), atol=2e-3, rtol=1e-4
        )
    assert decisions.values == pytest.approx(values.cpu().numpy(), abs=2e-3)
    chosen = logits.log_softmax(1).cpu().numpy()[rows, decisions.slots]
    assert decisions.log_probabilities == pytest.approx(chosen, abs=2e-3)
    for field in ("turn", "phase"):
        assert (decisions.tables[field] == tables[field]).all()
    if model.reader is not None:
        rows = rows[tables["phase"] != PASSING]
        errors = positions.guess_error(model.reader, rows), guess_error(model.reader, tables, rows)
        torch.testing.assert_close(*errors)


def test_the_policy_is_told_nothing_of_the_other_hands(device):
    model = shipped_model(device)
    tables = to_host(self_play(model, 8)[1].tables)
    swapped, rows = tables.copy(), np.arange(len(tables))
    left, across = (tables["turn"] + 1) % 4, (tables["turn"] + 2) % 4
    swapped["hands"][rows, left] = tables["hands"][rows, across]
    swapped["hands"][rows, across] = tables["hands"][rows, left]
    inputs = [Seen(to_device(each, device)).inputs(model.reader) for each in (tables, swapped)]
    assert all(map(torch.equal, *inputs))


def test_the_hands_are_those_that_the_host_plays_with_the_same_choices(device):
    tables = new_episodes(Recipe(**MIXED), 64, 7)
    seating = np.random.default_rng(0).integers(1 + len(OPPONENTS), size=(len(tables), 4))
    (decisions, hands), _ = play_hands(shipped_model(device), OPPONENTS, seating, tables, 3)
    slots = [list(decisions.slots[decisions.hands == row]) for row in range(len(tables))]
    agents = [None, *map(load_agent, OPPONENTS)]
    for player, rows, _ in play_out(tables, seating, range(len(agents)), only_choices=True):
        if player:
            cards = ask_agent(agents[player], tables, rows, rows)
        else:
            cards = cards_at(tables[rows], np.array([slots[row].pop(0) for row in rows]))
        apply_cards(tables, rows, cards)
    assert not any(slots)
    assert (hands["phase"] == HAND_OVER).all()
    assert (hands == tables).all()


def test_cards_are_drawn_by_their_probabilities_and_by_the_seed(device):
    model = shipped_model(device)
    (decisions, _), positions = self_play(model, 200)
    with torch.no_grad():
        best, slots = positions.judge(model, np.arange(len(decisions.slots)))[0].softmax(1).max(1)
    assert np.mean(decisions.slots == slots.cpu().numpy()) == pytest.approx(
        best.mean().item(), abs=0.015
    )
    first, again, other = (self_play(model, 4, key)[0].finished_hands for key in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_the_random_opponent_plays_every_legal_card_alike(device):
    dealt = new_episodes(Recipe(), 8, 2)
    tables = np.repeat(dealt[dealt["phase"] == PASSING][:1], 650)
    seating = np.tile([1, 1, 1, 0], (len(tables), 1))
    hands = play_hands(shipped_model(device), ["random"], seating, tables, 3)[0].finished_hands
    assert all(count(cards) == 3 for cards in hands["passed"][:, 0])
    times = (hands["passed"][:, :1] >> np.arange(52) & 1).sum(0)
    assert times[times > 0] == pytest.approx([150] * 13, abs=40)


@pytest.mark.parametrize("rules", ["maca-kizi", "spot", "omnibus"])
def test_win_chances_are_the_hosts(device, rules):
    rules = Rules.load(rules)
    totals = draw_totals(60, rules, np.random.default_rng(0))
    totals[:3] = [[rules.match_points, 4, 4, 9], [7, 7, 7, 20], [-30, 0, 5, 5]]
    assert chances_on(device, totals, rules) == pytest.approx(chances_of(totals, rules))


def test_rewards_are_the_hosts(device):
    hands = self_play(shipped_model(device), 24)[0].finished_hands
    expected = hand_rewards(hands, "win", "match-hand")
    assert hand_rewards(hands, "win", "match-hand", device) == pytest.approx(expected, abs=1e-5)


def test_a_run_learns(device, tmp_path):
    settings = {"tables": 128, "minibatch": 512, "yardstick": "random", "validation_deals": 200}
    settings |= {"tables_on_device": True, "opponents": {"random": 0.2}, "snapshots": 1}
    result = train(out=tmp_path, updates=12, workers=1, device=device.type, **settings)
    assert result.margin > 3


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"episode": "match"}, "use episode 'match-hand'"),
        ({"opponents": ["past"]}, "Choose from: heuristic, shooter, duck, random"),
        ({"network": torch.nn.Linear(532, 52)}, "only the networks v1 and v2"),
    ],
)
def test_what_it_cannot_play_is_refused(settings, cause):
    with pytest.raises(BadInput, match=cause):
        Recipe.load(tables_on_device=True, **settings)
