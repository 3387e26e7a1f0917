import math

import numpy as np
import pytest
from scipy import stats

from kafa.agents import load_agent
from kafa.eval.arena import measure_margin
from kafa.eval.statistics import Estimate, Moments, Ratio, deals_to_settle

FIRST_OVER_SECOND = Ratio(0, 1)


def moments(*columns):
    return Moments(np.column_stack(np.broadcast_arrays(*columns)))


def test_a_mean_has_students_interval_over_deals():
    points = np.random.default_rng(0).integers(0, 105, 12)
    expected = stats.ttest_1samp(points / 4, 0).confidence_interval()
    found = moments(points, 4).mean(FIRST_OVER_SECOND)
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_sums_of_parts_equal_the_sums_of_the_whole():
    rows = np.random.default_rng(0).integers(1, 50, (100, 2))
    parts = Moments(rows[:37])
    parts.add(Moments(rows[37:]))
    assert parts.mean(FIRST_OVER_SECOND) == Moments(rows).mean(FIRST_OVER_SECOND)


def test_one_deal_gives_no_interval():
    assert moments([26], 4).mean(FIRST_OVER_SECOND) == Estimate(6.5, -math.inf, math.inf)


def test_deals_that_are_all_alike_give_no_certainty():
    alike = moments(np.full(100, 26), 4)
    assert alike.mean(FIRST_OVER_SECOND) == Estimate(6.5, -math.inf, math.inf)
    assert alike.mean(FIRST_OVER_SECOND, swing=10).half_width == pytest.approx(0.3)


def test_deals_that_add_nothing_to_a_ratio_add_no_freedom():
    padded = moments([9, 0, 0, 0, 30, 0, 0, 0, 14], [4, 0, 0, 0, 4, 0, 0, 0, 4])
    expected = stats.ttest_1samp(np.array([9, 30, 14]) / 4, 0).confidence_interval()
    found = padded.mean(FIRST_OVER_SECOND)
    assert (found.low, found.high) == pytest.approx(tuple(expected))


def test_an_event_never_seen_is_bounded_by_the_number_of_deals():
    rate = moments(np.zeros(100), 12).rate(FIRST_OVER_SECOND)
    assert (rate.value, rate.low) == (0, 0)
    assert rate.high == pytest.approx(1 - 0.025 ** (1 / 100))


def test_an_event_always_seen_may_still_fail():
    rate = moments(np.full(10, 4), 4).rate(FIRST_OVER_SECOND)
    assert (rate.low, rate.high) == (pytest.approx(0.025 ** (1 / 10)), 1)


@pytest.mark.parametrize("rate", [0.002, 0.02, 0.3])
@pytest.mark.parametrize("bunch", [1, 4])
def test_rate_intervals_cover_rare_events_that_bunch_within_deals(rate, bunch):
    random = np.random.default_rng(1)
    found = [
        moments(bunch * random.binomial(4 // bunch, rate, 200), 4).rate(FIRST_OVER_SECOND)
        for _ in range(300)
    ]
    assert np.mean([each.low <= rate <= each.high for each in found]) >= 0.93


def test_rate_intervals_hold_on_five_deals():
    random = np.random.default_rng(2)
    found = [
        moments(random.binomial(60, random.beta(10, 30, 5)), 60).rate(FIRST_OVER_SECOND)
        for _ in range(300)
    ]
    assert np.mean([each.low <= 0.25 <= each.high for each in found]) >= 0.93


def test_deals_to_settle_would_give_four_chances_in_five():
    # Half the standard error, so (2.8 / 0.5)² times the deals.
    assert deals_to_settle(Estimate(0.5, 0.5 - 1.96, 0.5 + 1.96), 10_000) == 320_000
    assert deals_to_settle(Estimate(3, 1, 5), 100) is None
    assert deals_to_settle(Estimate(0, 0, 0), 100) is None
    assert deals_to_settle(Estimate(1e-9, -1, 1), 100) is None


@pytest.mark.parametrize(("a", "b"), [("random", "random"), ("duck", "random")])
def test_the_margins_interval_covers_the_truth_95_times_in_100(a, b):
    agents = load_agent(a), load_agent(b)
    truth = 0 if a == b else measure_margin(*agents, deals=10_000, seed=1000).value
    margins = [measure_margin(*agents, deals=100, seed=seed) for seed in range(200)]
    assert 0.92 <= np.mean([each.low <= truth <= each.high for each in margins]) <= 0.98
