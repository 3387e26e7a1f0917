import json
from collections import Counter

import numpy as np
import pytest

from kafa.agents import load_agent
from kafa.agents.baselines import DuckAgent
from kafa.agents.heuristic.agent import HeuristicAgent
from kafa.configs.errors import BadInput
from kafa.envs import Game, Rules, hearts_v0
from kafa.envs.cards import QUEEN_OF_SPADES, cards_in
from kafa.envs.engine.bitboards import PENALTY_CARDS
from kafa.envs.engine.rng import Stream, derive, root_key
from kafa.eval import benchmark_deal, evaluate
from kafa.eval.arena import SEATINGS, measure_margin, measure_win_margin, split_deals


def test_seatings_are_the_distinct_mixed_ones():
    assert {name: len(set(map(tuple, sides))) for name, sides in SEATINGS.items()} == {
        "1v3": 4,
        "2v2": 6,
        "all": 14,
    }
    assert Counter(SEATINGS["all"].sum(axis=1).tolist()) == {3: 4, 2: 6, 1: 4}


def test_directions_cycle_and_deals_follow_from_the_seed():
    directions = [benchmark_deal(number)["pass_direction"] for number in range(5)]
    assert directions == ["left", "right", "across", "hold", "left"]
    assert benchmark_deal(3, seed=1) == benchmark_deal(3, seed=1, rules="spot")
    assert benchmark_deal(3, seed=1) != benchmark_deal(3, seed=2)


def test_deals_follow_a_house_pass_cycle():
    rules = Rules(pass_cycle=("across", "across", "hold"))
    directions = [benchmark_deal(number, rules=rules)["pass_direction"] for number in range(4)]
    assert directions == ["across", "across", "hold", "across"]
    agent = evaluate("random", "duck", rules, deals=30).agents[0]
    across, hold = (agent.penalty_by_direction[name].value for name in ("across", "hold"))
    assert list(agent.penalty_by_direction) == ["across", "hold"]
    assert agent.penalty_per_hand.value == pytest.approx((2 * across + hold) / 3)


def test_batches_cover_the_deals_and_do_not_depend_on_their_number():
    short, long = list(split_deals(1000, 4, 64)), list(split_deals(5000, 4, 64))
    assert [deal for batch in short for deal in batch] == list(range(1000))
    assert short[:-1] == long[: len(short) - 1]
    assert all(len(batch) <= max(batch.start / 8, 4) for batch in long)
    assert max(map(len, long)) == 64


@pytest.mark.parametrize(
    ("a", "b", "penalties", "moons"),
    [
        ("random", "random", (6.64, 6.64), 0.0107),
        ("duck", "duck", (6.70, 6.70), 0.0155),
        ("duck", "random", (2.05, 8.34), 0.0203),
        ("random", "duck", (13.94, 5.10), 0.0625),
    ],
)
def test_an_independent_prototypes_figures_are_reproduced(a, b, penalties, moons):
    result = evaluate(a, b, deals=10_000)
    # Three standard errors of the difference; the prototype's own was 0.02, on 200,000 hands.
    for agent, expected in zip(result.agents, penalties, strict=True):
        error = np.hypot(agent.penalty_per_hand.half_width / 1.96, 0.02)
        assert agent.penalty_per_hand.value == pytest.approx(expected, abs=3 * error)
    error = np.hypot(result.swept_hands.half_width / 1.96, np.sqrt(moons / 200_000))
    assert result.swept_hands.value == pytest.approx(moons, abs=3 * error)


@pytest.mark.parametrize("name", ["random", "heuristic"])
@pytest.mark.parametrize("seating", SEATINGS)
def test_an_agent_against_itself_shows_no_significant_margin(name, seating):
    assert not evaluate(name, name, deals=300, seating=seating).margin.is_significant


@pytest.mark.parametrize(("rules", "seating"), [("maca-kizi", "1v3"), ("spot", "2v2")])
def test_a_plain_aec_loop_gives_the_same_scores(rules, seating, tmp_path):
    agents, env, expected = [load_agent("heuristic"), load_agent("duck")], hearts_v0.env(rules), []
    for number in range(8):
        for sides in SEATINGS[seating]:
            env.reset(options=benchmark_deal(number, 5, rules))
            scores = [0] * 4
            for player in env.agent_iter():
                _, reward, is_over, _, _ = env.last()
                view = env.unwrapped.view(player)
                scores[view.seat] -= reward
                env.step(None if is_over else agents[sides[view.seat]].act(view))
            expected.append(scores)
    record = tmp_path / "hands.jsonl"
    result = evaluate(*agents, rules, deals=8, seed=5, seating=seating, record=record)
    assert [json.loads(line)["scores"] for line in record.read_text().splitlines()] == expected
    for side, agent in enumerate(result.agents):
        own = np.reshape(expected, (8, -1, 4))[:, SEATINGS[seating] == side]
        assert agent.penalty_per_hand.value == pytest.approx(own.mean())
        assert agent.score_counts == Counter(own.flatten().tolist())


def play_out(game, agents, sides):
    while not game.is_hand_over:
        game.move(agents[sides[game.turn]].act(game.view()))


@pytest.mark.parametrize(
    "rules", ["maca-kizi", "spot", Rules.load("omnibus", moon="subtract", no_tricks_points=-5)]
)
def test_the_diagnosis_equals_a_count_made_hand_by_hand(rules):
    agents, has_moon = [load_agent("shooter"), load_agent("duck")], rules != "spot"
    seen = [Counter(), Counter()]
    for number in range(24):
        for sides in SEATINGS["1v3"]:
            game = Game(rules, **benchmark_deal(number))
            play_out(game, agents, sides)
            is_moon = has_moon and game.sweeper is not None
            for seat, side in enumerate(sides):
                taken = cards_in(game.table["taken"][seat] & PENALTY_CARDS)
                seen[side].update(
                    hands=1,
                    moon_rate=is_moon and len(taken) == 14,
                    moon_conceded_rate=is_moon and not taken,
                    sweep_rate=not is_moon and len(taken) == 14,
                    near_miss_rate=11 <= len(taken) <= 13,
                    queen_rate=QUEEN_OF_SPADES in taken,
                    clean_rate=not taken and not is_moon,
                    across=game.points[seat] * (game.pass_direction == "across"),
                )
    assert seen[0]["moon_rate" if has_moon else "sweep_rate"] > 0
    for agent, counts in zip(evaluate(*agents, rules, deals=24).agents, seen, strict=True):
        hands, across = counts.pop("hands"), counts.pop("across")
        assert agent.penalty_by_direction["across"].value == pytest.approx(across / (hands / 4))
        for rate, times in counts.items():
            assert getattr(agent, rate).value == pytest.approx(times / hands), rate
        parts = sum(part.value for part in agent.penalty_by_source.values())
        assert parts == pytest.approx(agent.penalty_per_hand.value)


@pytest.mark.parametrize(
    "house",
    [{}, {"tie_break": True, "moon": "choose", "reset_totals": {13: 0}, "pass_cycle": ["right"]}],
)
def test_matches_equal_those_played_one_by_one_with_shared_wins_split(house):
    agents, rules = [load_agent("heuristic"), load_agent("duck")], Rules(match_points=20, **house)
    wins, totals, shared = [[], []], [[], []], 0
    for number in range(10):
        for sides in SEATINGS["1v3"]:
            game = Game(rules, derive(root_key(3, Stream.EVALUATION), number), is_match=True)
            play_out(game, agents, sides)
            while not game.is_over:
                game.next_hand()
                play_out(game, agents, sides)
            shared += len(game.winners) > 1
            for seat, side in enumerate(sides):
                wins[side].append((seat in game.winners) / len(game.winners))
                totals[side].append(game.totals[seat])
    assert bool(shared) != rules.tie_break
    for side, agent in enumerate(evaluate(*agents, rules, matches=10, seed=3).agents):
        assert agent.win_rate.value == pytest.approx(np.mean(wins[side]))
        assert agent.final_total.value == pytest.approx(np.mean(totals[side]))


def test_results_do_not_depend_on_batches_or_on_the_entry_point():
    margin = measure_margin(load_agent("random"), load_agent("duck"), deals=700, seed=2)
    assert evaluate("random", "duck", deals=700, seed=2).margin == margin
    assert evaluate("random", "duck", deals=700, seed=2, batch=33).margin == margin
    wins = measure_win_margin(load_agent("random"), load_agent("duck"), matches=9, seed=2)
    result = evaluate("random", "duck", matches=9, seed=2, seating="2v2")
    assert result.win_margin.value == pytest.approx(wins.value)


def test_an_agent_asked_view_by_view_scores_as_its_batched_self():
    class OneByOne:
        act = load_agent("heuristic").act

    batched = evaluate("heuristic", "random", deals=12)
    assert evaluate(OneByOne(), "random", deals=12).margin == batched.margin


def test_keys_never_repeat_and_info_states_hold_nothing_hidden():
    class Spy:
        keys = []  # noqa: RUF012

        def act_batch(self, info_states, keys):
            assert not info_states["key"].any()
            assert (np.count_nonzero(info_states["hands"], axis=1) == 1).all()
            self.keys.extend(keys.tolist())
            return load_agent("duck").act_batch(info_states, keys)

    spy = Spy()
    evaluate(spy, spy, deals=8)
    assert len(set(spy.keys)) == len(spy.keys) == 4 * (6 * 64 + 2 * 52)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"deals": 0}, "number of deals"),
        ({"deals": 2.5}, "number of deals"),
        ({"matches": -1}, "number of matches"),
        ({"deals": 5, "matches": 5}, "not both"),
        ({"seating": "2vs2"}, "Did you mean '2v2'"),
        ({"workers": 0}, "number of workers"),
        ({"seed": -1}, "A seed"),
        ({"batch": 10**6}, "A batch"),
        ({"move_timeout": 0}, "move timeout"),
        ({"move_timeout": float("nan")}, "move timeout"),
        ({"b": object()}, "an object with act"),
        ({"b": "duk"}, "Did you mean 'duck'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(BadInput, match=message):
        evaluate(**{"a": "duck", "b": "duck"} | options)


def test_a_subclass_that_replaces_act_plays_its_own_cards():
    class Disguised(HeuristicAgent):
        def act(self, view):
            return DuckAgent().act(view)

    assert measure_margin(Disguised(), DuckAgent(), deals=5, seed=0).value == 0
