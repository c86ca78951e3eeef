import numpy as np
import pytest
from scipy import stats

from schemalint.scoring.statistics import interval, paired, smallest_confirmable_gain


def from_counts(fixed, broken, n):
    ties = [0] * (n - fixed - broken)
    return paired([0] * fixed + [1] * broken + ties, [1] * fixed + [0] * broken + ties)


def from_differences(differences):
    return paired(np.maximum(-differences, 0), np.maximum(differences, 0))


def test_binary_scores_get_the_exact_mcnemar_test():
    result = from_counts(9, 1, 40)
    assert (result.gain, result.fixed, result.broken) == (0.2, 9, 1)
    assert result.p_value == pytest.approx(22 / 1024)
    assert 0 < result.low < 0.2 < result.high


def test_swapping_sides_mirrors_the_result():
    one, other = from_counts(12, 3, 50), from_counts(3, 12, 50)
    assert (one.low, one.high, one.p_value) == pytest.approx(
        (-other.high, -other.low, other.p_value)
    )


@pytest.mark.parametrize("scores", [[], [1], [0] * 30, [0.4] * 30, [0.1 + 0.2] * 5])
def test_ties_are_no_evidence(scores):
    result = paired(scores, [round(score, 6) for score in scores])
    assert (result.p_value, result.fixed, result.broken) == (1, 0, 0)
    assert result.low < 0 < result.high


def test_a_constant_partial_gain_is_confirmed():
    result = paired([0.25] * 30, [0.75] * 30)
    assert result.p_value < 0.001
    assert 0 < result.low < result.gain == 0.5 < result.high


def test_partial_scores_give_one_result_in_any_order():
    differences = np.random.default_rng(0).uniform(-0.4, 0.6, 60)
    assert from_differences(differences).p_value == from_differences(differences).p_value
    assert from_differences(differences[::-1]).p_value == pytest.approx(
        from_differences(differences).p_value
    )


def test_unequal_lengths_are_refused():
    with pytest.raises(ValueError, match="2 scores with 1"):
        paired([0, 1], [1])


@pytest.mark.parametrize("n", [10, 20])
def test_binary_intervals_cover_the_gain_and_agree_with_the_test(n):
    counts = [(fixed, broken) for fixed in range(n + 1) for broken in range(n + 1 - fixed)]
    results = [from_counts(fixed, broken, n) for fixed, broken in counts]
    assert all((r.low > 0 or r.high < 0) == (r.p_value < 0.05) for r in results)
    for up, down in [(0.02, 0), (0.15, 0), (0.3, 0.02), (0.65, 0.01), (0.4, 0.4), (0.97, 0)]:
        chances = stats.multinomial.pmf(
            [(*pair, n - sum(pair)) for pair in counts], n, [up, down, 1 - up - down]
        )
        assert chances[[r.low <= up - down <= r.high for r in results]].sum() >= 0.93


def test_a_gain_in_one_field_of_twenty_is_confirmed():
    before = [0.95] * 12 + [1.0] * 28
    result = paired(before, [1.0] * 10 + before[10:])
    assert result.p_value == pytest.approx(2 / 1024)
    assert 0 < result.low < 0.0125 < result.high < 0.025
    unchanged = paired(before, before)
    assert -0.005 < unchanged.low < 0 < unchanged.high < 0.005


def test_one_more_large_gain_does_not_undo_many_small_ones():
    assert from_differences(np.array([0.05] * 10 + [1] + [0] * 29)).is_better


def test_small_gains_that_a_large_loss_offsets_are_not_claimed():
    assert not from_differences(np.array([0.05] * 29 + [-0.95])).is_better


def test_copies_add_no_evidence():
    before, after = [0] * 5 + [1] * 25, [1] * 29 + [0]
    groups = list(range(30)) * 10
    once, copied = paired(before, after), paired(before * 10, after * 10, groups=groups)
    assert (copied.low, copied.high, copied.p_value) == pytest.approx(
        (once.low, once.high, once.p_value)
    )
    assert interval(before * 10, groups) == pytest.approx(interval(before))


def test_intervals_of_one_score():
    assert interval([1] * 8 + [0] * 2) == pytest.approx((0.490, 0.943), abs=0.001)
    assert interval([0] * 10)[0] == 0
    assert interval([]) == (0, 1)
    low, high = interval([0.5] * 50)
    assert 0.4 < low < 0.5 < high < 0.6


def test_the_smallest_confirmable_gain_is_the_first_that_passes():
    assert smallest_confirmable_gain(5) is None
    assert smallest_confirmable_gain(50) == 0.12
    assert from_counts(6, 0, 50).p_value < 0.05 < from_counts(5, 0, 50).p_value
