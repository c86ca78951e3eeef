"""The level of each look at a run, and the gain that labelled disagreements show."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist, fmean, stdev

from schemalint.scoring.statistics import ALPHA, Paired, paired

USUAL_LABELS = 50
_POWER = 0.8


def level(look: int) -> float:
    """The two-sided level of a run's look, counted from 1.

    Half of each is the chance of a false gain: 2.5%, 1.25%, 0.42%, 0.21%... These add up to 5%.
    """
    return ALPHA if look == 1 else ALPHA / (look * (look - 1))


def from_disagreements(
    before: Sequence[float], after: Sequence[float], differing: int, asked: int, alpha: float
) -> Paired:
    """The gain over all items, from the scores of a random sample of those that differ.

    It is the share that differ times the sample's mean difference. The share cannot change its
    sign, so the sample's test is the test of the gain. The two errors add in quadrature.
    """
    from scipy import stats

    share, sample = differing / asked, paired(before, after, alpha=alpha)
    fewest, most = stats.binomtest(differing, asked).proportion_ci(1 - alpha, method="wilson")
    gain = share * sample.gain
    ends = [fewest * sample.gain - gain, most * sample.gain - gain]
    low = gain - math.hypot(share * (sample.gain - sample.low), min(ends))
    high = gain + math.hypot(share * (sample.high - sample.gain), max(ends))
    # Neither bound is worse than when both errors are at their worst together.
    low = max(low, min(fewest * sample.low, most * sample.low))
    high = min(high, max(fewest * sample.high, most * sample.high))
    if not before:
        low, high = -most, most
    return replace(sample, gain=gain, low=float(low), high=float(high))


def more_labels(differences: Sequence[float], alpha: float, margin: float = 0.0) -> int | None:
    """How many more would confirm the mean difference four times in five, if it is the true one.

    None if enough labels show no sign of a gain. `margin` is a loss that would be accepted.
    """
    padded = [*differences, -1.0, 1.0]  # as in the test itself
    lead, have = fmean(padded) + margin, len(differences)
    if lead <= 0:
        return USUAL_LABELS - have if have < USUAL_LABELS / 2 else None
    z = NormalDist().inv_cdf(1 - alpha / 2) + NormalDist().inv_cdf(_POWER)
    more = max((z * stdev(padded) / lead) ** 2 - have, 1)
    return 10 * math.ceil(more / 10)
