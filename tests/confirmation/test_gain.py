import numpy as np
import pytest
from scipy import stats

from schemalint.compare.comparison import Marks, compare_disagreements, level, more_labels


def estimate(fixed, broken, differing=300, asked=3000, look=1, neither=0):
    before = [0.0] * (fixed + neither) + [1.0] * broken
    after = [1.0] * fixed + [0.0] * (neither + broken)
    sides = ([Marks(metric=(None, score), fields={}) for score in side] for side in (before, after))
    return compare_disagreements(*sides, differing, asked, level(look))


def test_all_looks_together_have_a_five_percent_chance_of_a_false_gain():
    assert 0.0499 < sum(level(look) / 2 for look in range(1, 1000)) <= 0.05


@pytest.mark.parametrize(("look", "power"), [(1, 0.94), (2, 0.90)])
def test_fifty_labels_confirm_three_fixes_to_one_break(look, power):
    least = next(k for k in range(30, 51) if estimate(k, 50 - k, look=look).low > 0)
    assert stats.binom.sf(least - 1, 50, 0.75) > power
    assert stats.binom.sf(least - 1, 50, 0.5) <= level(look) / 2


def test_the_gain_is_the_share_that_differ_times_their_mean_difference():
    assert estimate(30, 10, neither=10).gain == pytest.approx(0.1 * 20 / 50)


def test_an_unsure_share_widens_the_interval_and_leaves_the_verdict():
    sure, unsure = estimate(12, 1, 3000, 30000), estimate(12, 1, 13, 130)
    assert 0 < unsure.low < sure.low < sure.high < unsure.high
    assert unsure.p_value == sure.p_value


def test_schemas_that_never_differ_have_a_gain_near_nothing():
    found = estimate(0, 0, differing=0, asked=1000)
    assert found.gain == 0 and -0.004 < found.low < 0 < found.high < 0.004


@pytest.mark.slow
def test_the_interval_covers_the_true_gain():
    rng = np.random.default_rng(0)
    draws = zip(rng.binomial(500, 0.1, 400), rng.binomial(30, 0.75, 400), strict=True)
    found = [estimate(fixed, 30 - fixed, differing, 500) for differing, fixed in draws]
    assert np.mean([each.low <= 0.05 <= each.high for each in found]) >= 0.93


def test_the_labels_that_are_asked_for_would_settle_the_same_lead():
    more = more_labels([1.0] * 19 + [-1.0] * 11, level(2))
    total = 30 + more
    assert estimate(round(total * 19 / 30), round(total * 11 / 30), look=2).verdict() == "better"
    assert total < 200
    assert more_labels([1.0, -1.0] * 25, level(2)) is None
    assert more_labels([1.0, -1.0], level(2)) == 48
