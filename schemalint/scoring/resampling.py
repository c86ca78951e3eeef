"""Figures that are not means over items, such as F1, with their tests and 95% intervals.

An estimator takes the items as two columns, the labels and the answers. It returns a function
from weights, with a row for each resample and a column for each item, to a figure for each row.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from schemalint.scoring.statistics import Array, t_test

Observation = tuple[Any, Any]  # an item's label and its answer, as JSON data
Weighted = Callable[[Array], Array]
Estimator = Callable[[Sequence[Any], Sequence[Any]], Weighted]

_RESAMPLES = 999
_MOST_GROUPS = 500  # past this many groups, several are left out at a time
_BATCH_CELLS = 2_000_000


def macro_f1(labels: Sequence[Any], answers: Sequence[Any]) -> Weighted:
    """The mean is over the labels that some item has, so two schemas share its terms."""
    tally = _tally(labels, answers)

    def figure(weights: Array) -> Array:
        right, true, given = tally(weights)
        return _ratio(_ratio(2 * right, true + given).sum(-1), (true > 0).sum(-1))

    return figure


def kappa(labels: Sequence[Any], answers: Sequence[Any]) -> Weighted:
    tally = _tally(labels, answers)

    def figure(weights: Array) -> Array:
        right, true, given = tally(weights)
        n = weights.sum(-1)
        by_chance = (true * given).sum(-1)
        return _ratio(n * right.sum(-1) - by_chance, n * n - by_chance)

    return figure


def precision(labels: Sequence[bool], answers: Sequence[bool]) -> Weighted:
    right, given = np.logical_and(labels, answers), np.array(answers)
    return lambda weights: _ratio(weights @ right, weights @ given)


def f1(labels: Sequence[bool], answers: Sequence[bool]) -> Weighted:
    right, both = np.logical_and(labels, answers), np.add(labels, answers, dtype=float)
    return lambda weights: _ratio(2 * (weights @ right), weights @ both)


def list_f1(lengths: Sequence[int], answers: Sequence[Sequence[int]]) -> Weighted:
    """An answer is two counts: its right entries, and all its entries."""
    right, given = np.array(answers, dtype=float).T
    both = given + lengths
    return lambda weights: _ratio(2 * (weights @ right), weights @ both, otherwise=1.0)


def weighted_kappa(labels: Sequence[float], answers: Sequence[float]) -> Weighted:
    """With quadratic weights, kappa follows from the first two moments."""
    x, y = np.array([labels, answers], dtype=float) - np.mean(labels)

    def figure(weights: Array) -> Array:
        n = weights.sum(-1)
        means = (weights @ x) * (weights @ y) / n
        return _ratio(2 * (weights @ (x * y) - means), weights @ (x * x + y * y) - 2 * means)

    return figure


def spearman(labels: Sequence[float], answers: Sequence[float]) -> Weighted:
    """Where either side is constant there is no agreement to find, and the figure is 0."""
    rankers = _ranker(labels), _ranker(answers)

    def figure(weights: Array) -> Array:
        x, y = (rank(weights) for rank in rankers)
        xy, xx, yy = (np.einsum("ij,ij,ij->i", weights, a, b) for a, b in [(x, y), (x, x), (y, y)])
        return _ratio(xy, np.sqrt(xx * yy))

    return figure


def _tally(labels: Sequence[Any], answers: Sequence[Any]) -> Callable[[Array], list[Array]]:
    """For each label: how often it is rightly given, is true, and is given."""
    codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    true = np.array([codes[label] for label in labels])
    given = np.array([codes.get(answer, len(codes)) for answer in answers])
    right = np.where(true == given, true, len(codes))
    counters = [_counter(column, len(codes) + 1) for column in (right, true, given)]
    return lambda weights: [count(weights)[:, :-1] for count in counters]


def _ranker(values: Sequence[float]) -> Weighted:
    """Each item's rank less the mean rank. Ties share theirs."""
    distinct, codes = np.unique(np.array(values, dtype=float), return_inverse=True)
    count = _counter(codes, len(distinct))

    def rank(weights: Array) -> Array:
        counts = count(weights)
        ranks: Array = counts.cumsum(-1) - (counts + counts.sum(-1, keepdims=True)) / 2
        return ranks[:, codes]

    return rank


def _counter(codes: NDArray[np.intp], size: int) -> Weighted:
    from scipy.sparse import csc_array

    members = csc_array((np.ones(len(codes)), codes, range(len(codes) + 1)), (size, len(codes)))
    return lambda weights: np.asarray(members @ weights.T).T


def _ratio(top: Array, bottom: Array, otherwise: float = 0.0) -> Array:
    ratios = np.full(top.shape, otherwise)
    np.divide(top, bottom, out=ratios, where=bottom != 0)
    return ratios


def swap_test(figure: Weighted, groups: list[int]) -> float:
    """The p-value from swapping whole groups' answers. `figure` has one side, then the other."""
    from scipy import stats

    def gain(swapped: Array, axis: int) -> Array:
        swapped = swapped[..., groups]
        weights = np.atleast_2d(np.concatenate([swapped, 1 - swapped], axis=-1))
        return (figure(weights) - figure(1 - weights)).round(9).reshape(swapped.shape[:-1])

    rng = np.random.default_rng(0)
    result = stats.monte_carlo_test(
        np.zeros(max(groups) + 1),
        lambda size: rng.integers(2, size=size).astype(float),
        gain,
        vectorized=True,
        n_resamples=_RESAMPLES,
        batch=_BATCH_CELLS // len(groups) + 1,
    )
    return float(result.pvalue)


def jackknife(figure: Weighted, groups: list[int], alpha: float) -> tuple[float, float, float]:
    """A t-test on pseudo-values. The bootstrap understates the error where labels are rare."""
    n, count = len(groups), min(max(groups) + 1, _MOST_GROUPS)
    parts = np.random.default_rng(0).permutation(max(groups) + 1)[groups] % count
    batches = np.array_split(np.arange(count), min(count * n // _BATCH_CELLS + 1, count))
    without = np.concatenate([figure((parts != rows[:, None]).astype(float)) for rows in batches])
    value = float(figure(np.ones((1, n)))[0])
    if np.ptp(without) < 1e-12:  # as when every item has the same label
        return value - 1, value + 1, 1.0
    return t_test(value + (count - 1) * (without.mean() - without), alpha)
