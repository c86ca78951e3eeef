"""Paired tests and 95% intervals for scores between 0 and 1.

A figure is a mean over rows, but the rows of one group are a single piece of evidence for it.
SciPy takes a second to import, so each function imports it when called.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

ALPHA = 0.05
_RESAMPLES = 9999
_FINEST_STEP = 0.02
_TIE_DECIMALS = 9

Array = NDArray[np.float64]
# The group of each item. An item whose group is empty or None stands alone.
Groups = Sequence[Hashable] | None


@dataclass(frozen=True)
class Paired:
    """The mean gain over a baseline. `fixed` and `broken` count the items that rose and fell."""

    gain: float
    low: float
    high: float
    p_value: float
    fixed: int
    broken: int

    @property
    def is_better(self) -> bool:
        return self.low > 0


def paired(
    baseline: Sequence[float],
    other: Sequence[float],
    *,
    alpha: float = ALPHA,
    groups: Groups = None,
) -> Paired:
    """Compare two scores of the same items, in the same order, by a two-sided sign-flip test."""
    if len(baseline) != len(other):
        raise ValueError(f"cannot pair {len(baseline)} scores with {len(other)}")
    if not len(baseline):
        return Paired(gain=0.0, low=-1.0, high=1.0, p_value=1.0, fixed=0, broken=0)
    differences = np.subtract(other, baseline, dtype=float)
    codes = group_codes(groups, len(differences))
    totals = np.bincount(codes, differences).astype(float).round(_TIE_DECIMALS)
    # One more gain and one more loss stand for the rare cases that a small sample misses, as in
    # Bonett and Price's interval. They are as large as the largest change, or one step of a score.
    # Either may fall on the largest group.
    step = np.diff(np.unique(np.concatenate([[0, 1], baseline, other]).round(_TIE_DECIMALS))).min()
    sizes = np.bincount(codes)
    unseen = max(np.abs(totals / sizes).max(), step, _FINEST_STEP) * sizes.max() / sizes.mean()
    low, high, _ = t_test(np.append(_by_group(differences, codes), [-unseen, unseen]), alpha)
    gain = float(differences.mean())
    return reconciled(gain, low, high, _sign_flip_test(totals), differences, alpha)


def reconciled(
    gain: float,
    low: float,
    high: float,
    p_value: float,
    changes: ArrayLike,
    alpha: float,
    limit: float = 1.0,
) -> Paired:
    """Make an interval hold the gain, and hold zero exactly when the test failed."""
    if p_value >= alpha:
        low, high = min(low, 0.0), max(high, 0.0)
    elif low <= 0 <= high:  # The test rules zero out, and says no more than that.
        end = gain * (alpha - p_value)
        low, high = (end, high) if gain > 0 else (low, end)
    signs = np.sign(np.asarray(changes).round(_TIE_DECIMALS))
    low, high = max(min(low, gain), -limit), min(max(high, gain), limit)
    return Paired(gain, low, high, p_value, int((signs > 0).sum()), int((signs < 0).sum()))


def interval(scores: Sequence[float], groups: Groups = None) -> tuple[float, float]:
    """Bound a mean score: Wilson's interval for 0/1 scores, else Agresti and Coull's."""
    from scipy import stats

    if not len(scores):
        return 0.0, 1.0
    values = _by_group(np.asarray(scores, dtype=float), group_codes(groups, len(scores)))
    if ((values == 0) | (values == 1)).all():
        low, high = stats.binomtest(int(values.sum()), len(values)).proportion_ci(method="wilson")
    else:
        low, high, _ = t_test(np.append(values, [0.0, 0.0, 1.0, 1.0]))
    mean = float(np.mean(scores))
    return max(min(float(low), mean), 0.0), min(max(float(high), mean), 1.0)


def group_codes(groups: Groups, count: int) -> NDArray[np.intp]:
    """Number the groups of `count` items from 0."""
    if groups is None:
        return np.arange(count)
    codes: dict[Hashable, int] = {}
    names = (object() if group in ("", None) else group for group in groups)
    return np.array([codes.setdefault(name, len(codes)) for name in names], dtype=np.intp)


def _by_group(values: Array, codes: NDArray[np.intp]) -> Array:
    """A value for each group, such that their mean and its error are those of the rows' mean."""
    residuals = np.bincount(codes, values - values.mean())
    return np.asarray(values.mean() + residuals * len(residuals) / len(codes)).round(_TIE_DECIMALS)


def smallest_confirmable_gain(n: int) -> float | None:
    """The least gain in 0/1 scores that `n` items can confirm, which is when none is broken."""
    needed = math.ceil(math.log2(2 / ALPHA))  # the p-value of k fixed and none broken is 2 / 2**k
    return needed / n if n >= needed else None


def items_to_rule_out(margin: float, changed: float = 0.0) -> int:
    """About how many items rule out a loss of `margin`, if a share has `changed` either way."""
    z_squared = 4.0  # a little over 1.96 squared, as Student's t is
    linear = z_squared * changed
    return math.ceil((linear + math.sqrt(linear**2 + 8 * z_squared * margin**2)) / (2 * margin**2))


def sign_test(up: int, down: int, chance: float = 0.5) -> float:
    """The two-sided p-value of these counts, if each goes up by that `chance`."""
    from scipy import special

    tails = special.bdtr(up, up + down, chance), special.bdtr(down, up + down, 1 - chance)
    return min(2 * float(min(tails)), 1.0)


def _sign_flip_test(changes: Array) -> float:
    """The p-value is exact, and is McNemar's, if all the changes have one size."""
    sizes, counts = np.unique(np.abs(changes[changes != 0]), return_counts=True)
    if len(sizes) < 2:
        return sign_test(int((changes > 0).sum()), int((changes < 0).sum()))
    totals = sum(
        size * _sums_of_signs(*place) for size, place in zip(sizes, enumerate(counts), strict=True)
    )
    as_large = np.abs(totals) >= abs(changes.sum()) - 1e-7
    return (int(as_large.sum()) + 1) / (_RESAMPLES + 1)


@lru_cache(maxsize=256)
def _sums_of_signs(seed: int, count: int) -> Array:
    """For each resample, the sum of `count` random signs."""
    return 2.0 * np.random.default_rng(seed).binomial(count, 0.5, _RESAMPLES) - count


def t_test(values: Array, alpha: float = ALPHA) -> tuple[float, float, float]:
    """The bounds on the mean, and the p-value of a mean of zero."""
    from scipy import special

    mean, error, freedom = values.mean(), values.std(ddof=1) / len(values) ** 0.5, len(values) - 1
    reach = error * special.stdtrit(freedom, 1 - alpha / 2)
    p_value = 2 * special.stdtr(freedom, -abs(mean) / error)
    return float(mean - reach), float(mean + reach), float(p_value)
