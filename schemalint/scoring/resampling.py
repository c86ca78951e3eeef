"""Tests and 95% intervals for figures that are not means over items, such as F1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from schemalint.scoring.estimators import Array, Estimator, Weighted
from schemalint.scoring.statistics import ALPHA, Groups, group_codes, t_test

Observation = tuple[Any, Any]  # an item's label and its answer, as JSON data

_RESAMPLES = 999
_MOST_GROUPS = 500  # past this many groups, several are left out at a time
_BATCH_CELLS = 2_000_000


def estimate(estimator: Estimator, sample: Sequence[Observation]) -> float:
    return float(_prepared(estimator, sample)(np.ones((1, len(sample))))[0])


def jackknife_interval(
    estimator: Estimator, sample: Sequence[Observation], groups: Groups
) -> tuple[float, float]:
    low, high, _ = _jackknife(_prepared(estimator, sample), groups, len(sample), ALPHA)
    return low, high


def jackknife_gain(
    estimator: Estimator,
    baseline: Sequence[Observation],
    other: Sequence[Observation],
    groups: Groups,
    alpha: float,
) -> tuple[float, float, float]:
    """The bounds on the gain, and the p-value of none. An item leaves with both its answers."""
    before, after = _prepared(estimator, baseline), _prepared(estimator, other)
    return _jackknife(lambda w: after(w) - before(w), groups, len(baseline), alpha)


def permutation_test(
    estimator: Estimator,
    baseline: Sequence[Observation],
    other: Sequence[Observation],
    groups: Groups,
) -> float:
    """The p-value from swapping the two answers of whole groups at random."""
    from scipy import stats

    figure, n = _prepared(estimator, [*baseline, *other]), len(baseline)
    codes = group_codes(groups, n)

    def gain(swapped: Array, axis: int) -> Array:
        swapped = swapped[..., codes]
        weights = np.atleast_2d(np.concatenate([swapped, 1 - swapped], axis=-1))
        return (figure(weights) - figure(1 - weights)).round(9).reshape(swapped.shape[:-1])

    rng = np.random.default_rng(0)
    result = stats.monte_carlo_test(
        np.zeros(codes.max() + 1),
        lambda size: rng.integers(2, size=size).astype(float),
        gain,
        vectorized=True,
        n_resamples=_RESAMPLES,
        batch=_BATCH_CELLS // n + 1,
    )
    return float(result.pvalue)


def _prepared(estimator: Estimator, sample: Sequence[Observation]) -> Weighted:
    return estimator([label for label, _ in sample], [answer for _, answer in sample])


def _jackknife(
    figure: Weighted, groups: Groups, n: int, alpha: float
) -> tuple[float, float, float]:
    """A t-test on pseudo-values. The bootstrap understates the error where labels are rare."""
    codes = group_codes(groups, n)
    count = min(codes.max() + 1, _MOST_GROUPS)
    parts = np.random.default_rng(0).permutation(codes.max() + 1)[codes] % count
    batches = np.array_split(np.arange(count), min(count * n // _BATCH_CELLS + 1, count))
    without = np.concatenate([figure((parts != rows[:, None]).astype(float)) for rows in batches])
    value = float(figure(np.ones((1, n)))[0])
    if np.ptp(without) < 1e-12:  # as when every item has the same label
        return value - 1, value + 1, 1.0
    return t_test(value + (count - 1) * (without.mean() - without), alpha)
