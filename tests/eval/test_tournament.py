import json

import numpy as np
import pytest
from scipy import stats

from kafa.configs.errors import BadInput
from kafa.eval import evaluate, run_tournament, to_json
from kafa.eval.arena import SEATINGS

FIELD = ["random", "heuristic", "duck"]


def test_a_tournaments_pairs_are_evaluations_and_its_scores_their_means():
    tournament = run_tournament(FIELD, deals=400, seed=4)
    assert [each.agent.name for each in tournament.ranking] == ["heuristic", "duck", "random"]
    alone = evaluate("heuristic", "duck", deals=400, seed=4, seating="2v2").margin
    assert tournament.head_to_head("heuristic", "duck") == alone
    assert tournament.head_to_head("duck", "heuristic") == -alone
    for standing in tournament.ranking:
        name = standing.agent.name
        margins = [tournament.head_to_head(name, other).value for other in FIELD if other != name]
        assert standing.margin.value == pytest.approx(np.mean(margins))


def test_ranking_intervals_are_taken_over_deals(tmp_path):
    def margins(name, other):
        evaluate(name, other, deals=200, seating="2v2", record=tmp_path / "hands.jsonl")
        lines = (tmp_path / "hands.jsonl").read_text().splitlines()
        scores = np.reshape([json.loads(line)["scores"] for line in lines], (200, 6, 4))
        return (scores * (2 * SEATINGS["2v2"] - 1)).mean(axis=(1, 2)) * 2

    field = ["heuristic", "duck", "shooter"]
    first, second, _ = run_tournament(field, deals=200).ranking
    ahead, behind = (
        np.mean([margins(name, other) for other in field if other != name], axis=0)
        for name in (first.agent.name, second.agent.name)
    )
    for found, by_deal in [(first.margin, ahead), (first.lead_over_next, ahead - behind)]:
        expected = stats.ttest_1samp(by_deal, 0).confidence_interval()
        assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_under_1v3_each_pair_meets_both_ways_round():
    tournament = run_tournament(FIELD, deals=50, seating="1v3")
    assert len(tournament.pairs) == 6
    assert tournament.head_to_head("duck", "random") == evaluate("duck", "random", deals=50).margin


def test_a_tournament_of_matches_ranks_by_wins():
    ranking = run_tournament(FIELD, matches=30).ranking
    wins = [standing.agent.win_rate.value for standing in ranking]
    assert wins == sorted(wins, reverse=True)
    assert np.mean(wins) == pytest.approx(0.25)
    assert ranking[0].lead_over_next.value == pytest.approx(wins[0] - wins[1])


@pytest.mark.parametrize(
    ("agents", "message"), [(["duck"], "2 to 24 agents"), (["duck", "duck"], "named twice")]
)
def test_a_bad_field_is_refused(agents, message):
    with pytest.raises(BadInput, match=message):
        run_tournament(agents)


def test_ranks_that_the_deals_cannot_tell_apart_are_tied():
    field = ["heuristic", "r1=random", "r2=random", "r3=random", "duck"]
    ranking = to_json(run_tournament(field, deals=300))["ranking"]
    assert [(each["rank"], each["tied"]) for each in ranking] == [(1, False), (2, False)] + [
        (3, True)
    ] * 3
