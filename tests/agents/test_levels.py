"""The levels: how they err, how they do not, and what they are called."""

import numpy as np
import pytest

from calibrate_levels import queen_record
from helpers import DATA, ROOT, cards, random_views
from kafa.agents import load_agent
from kafa.agents.levels import LEVELS, as_remembered, at_level, natural_cards
from kafa.configs.errors import BadInput
from kafa.envs import Rules
from kafa.envs.cards import card_names, cards_in
from kafa.envs.engine.rng import derive_range
from kafa.envs.engine.table import TABLE
from kafa.envs.position import parse_position, read_position
from kafa.eval.arena import Duel, Format, measure_margin, player_of
from kafa.eval.tally import MOONS_CONCEDED, MOONS_SHOT

GAMES = ("maca-kizi", "spot")
OPENING = "0:2C 1:5C 2:9C 3:AC"


def view_of(seat, hand, plays="", direction="hold"):
    pairs = [[int(play[0]), play[2:]] for play in plays.split()]
    return parse_position({"seat": seat, "hand": hand, "pass_direction": direction, "plays": pairs})


def many_info_states():
    views = [view for seed in range(6) for view in random_views(seed=seed)]
    return np.concatenate([view.info_states() for view in views], dtype=TABLE)


@pytest.mark.parametrize("rules", GAMES)
def test_easy_ties_with_the_heuristic_and_medium_is_half_way_to_hard(rules):
    """If a new `pretrained` fails this, run `python -m kafa.export.calibration`."""
    rival = load_agent("heuristic")
    easy, medium, hard = (
        measure_margin(load_agent(name, rules), rival, rules, deals=1_000, seed=0).value
        for name in LEVELS
    )
    assert abs(easy) < hard / 6
    assert 1 / 3 < (medium - easy) / (hard - easy) < 2 / 3


@pytest.mark.parametrize("rules", GAMES)
def test_no_level_throws_the_queen_away(rules):
    rival = load_agent("random")  # It plays A♠ and K♠ into her far more often than good players do.
    *lower, hard = (
        queen_record(load_agent(name, rules), rival, Rules.load(rules), 1_250, 0) for name in LEVELS
    )
    assert hard.chances_to_drop > 10
    assert hard.wins > hard.needless_wins
    for level in lower:
        assert (level.wins - hard.wins) / level.hands < 0.02
        assert (level.needless_wins - hard.needless_wins) / level.hands < 0.002
        assert level.missed_drops == 0


@pytest.mark.parametrize("name", [*LEVELS, "pretrained@level=0.2"])
def test_the_manuals_queen_always_goes_under_the_king(name):
    view, agent = read_position(ROOT / "examples" / "agents" / "position.json"), load_agent(name)
    chosen = agent.act_batch(view.info_states().repeat(300), derive_range(0, 0, 300))
    assert card_names(set(chosen)) == "QS"


def test_easy_shoots_fewer_moons_and_stops_fewer():
    def moons(name):
        players = [player_of(load_agent(name)), player_of(load_agent("shooter"))]
        counts = Duel(Format(Rules(), 0), range(400), players).play().counts[:, 0].sum(0)
        return counts[MOONS_SHOT], counts[MOONS_CONCEDED]

    (easy_shot, easy_conceded), (hard_shot, hard_conceded) = moons("easy"), moons("hard")
    assert easy_shot < hard_shot / 3
    assert easy_conceded > hard_conceded


@pytest.mark.parametrize(
    ("seat", "hand", "plays", "natural"),
    [
        (0, "4C TC 3D 8D KD 4H 9H JH 2S 7S QS AS", f"{OPENING} 3:KS", "QS"),
        (0, "4C TC 3D 8D KD 4H 9H JH 2S 7S JS QS", f"{OPENING} 3:8S", "7S JS"),
        (0, "4C TC 3D 8D KD 4H 9H JH 2S 7S KS AS", f"{OPENING} 3:8S", "7S"),
        (0, "4C TC JC QC KC 4H 9H JH 2S 7S QS AS", f"{OPENING} 3:8D", "QS"),
        (0, "4C TC JC QC KC 3H 4H 5H 2S 7S TS JS", f"{OPENING} 3:8D", "KC"),
        (1, "4C TC 3D 8D KD 4H 9H JH 2S 7S QS AS", f"{OPENING} 3:9D 0:AH", "8D"),
        (1, "4C TC 3D 8D KD 4H 9H JH 2S 7S QS AS", f"{OPENING} 3:2D 0:AH", "3D"),
        (3, "4C TC 3D 8D KD 4H 9H JH 2S 7S QS AS", OPENING, "3D 4C"),
    ],
)
def test_the_cards_that_come_naturally(seat, hand, plays, natural):
    assert (
        card_names(cards_in(natural_cards(view_of(seat, hand, plays).info_states()[0]))) == natural
    )


def test_old_tricks_of_small_cards_are_forgotten_but_no_points():
    small, costly = "0:2C 1:3C 2:4C 3:5C", "3:2D 0:3D 1:4D 2:2H"
    high, last = "1:AD 2:KC 3:KD 0:QD", "1:2S 2:3S 3:4S 0:5S"
    view = view_of(0, "6C 7C 8C 9C 5D 6D 7D 8D 9D", f"{small} {costly} {high} {last}")
    (memory,) = as_remembered(view.info_states(), 12.0)
    kept = [play[2:] for play in f"{costly} {high} {last}".split()]
    assert memory["plays"][: memory["num_played"]].tolist() == cards(" ".join(kept))
    for field in ("hands", "legal", "points", "turn", "hearts_broken"):
        assert np.array_equal(memory[field], view.info_states()[0][field])


def test_with_no_fading_all_is_remembered():
    info_states = many_info_states()
    assert (as_remembered(info_states, 0.0) == info_states).all()


def test_a_level_is_the_same_however_confident_the_policy_is():
    class Timid:
        def logits(self, info_states):
            return policy.logits(info_states) / 10

    policy, info_states = load_agent("pretrained"), many_info_states()
    keys = derive_range(0, 0, len(info_states))
    usual, timid = (
        at_level(each, "easy").act_batch(info_states, keys) for each in (policy, Timid())
    )
    assert (usual == timid).mean() > 0.99
    assert (usual == policy.act_batch(info_states, keys)).mean() < 0.9


def test_probabilities_are_how_often_it_chooses_each_card():
    view = view_of(1, "3C 9C KC 4D JD 2H 7H TH AH 3S 5S 8S AS", direction="left")
    easy = load_agent("easy")
    chosen = easy.act_batch(view.info_states().repeat(2_000), derive_range(0, 0, 2_000))
    assert len(set(chosen)) > 1
    shares = np.bincount(chosen, minlength=52) / len(chosen)
    assert shares == pytest.approx(easy.probabilities(view), abs=0.04)


def test_a_level_goes_by_any_of_its_names():
    info_states = many_info_states()
    keys = derive_range(0, 0, len(info_states))

    def played(name):
        return load_agent(name).act_batch(info_states, keys).tolist()

    assert played("hard") == played("pretrained") == played("pretrained@level=1")
    assert played("Medium") == played("pretrained@MEDIUM") == played("pretrained@level = 0.5")
    assert played("medium") != played("pretrained@0.5")
    released = DATA / "export-v1" / "policy.onnx"
    easy = load_agent(f"{released}@easy", "spot")
    assert easy.sha256 == load_agent(released, "spot").sha256
    assert easy.faults.doubt > 0


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pretrained@level=1.5", "from 0 to 1"),
        ("pretrained@level=nan", "from 0 to 1"),
        ("pretrained@level", "from 0 to 1"),
        ("easy@0.5", "no setting"),
        ("heuristic@easy", "no setting"),
    ],
)
def test_a_wrong_level_is_refused(name, cause):
    with pytest.raises(BadInput, match=cause):
        load_agent(name)
