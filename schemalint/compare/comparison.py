"""Two sides' marks on the same items, overall and by field, and the verdict from them.

The search's check, `eval`, the gate and `confirm` all decide here.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from schemalint.scoring.metrics import ACCURACY, Metric
from schemalint.scoring.outcome import Outcome, Regression
from schemalint.scoring.regressions import broken_guards, paired_marks, regressions
from schemalint.scoring.resampling import Observation
from schemalint.scoring.statistics import ALPHA

USUAL_LABELS = 50
_POWER = 0.8


class Marks(BaseModel):
    """All that a comparison needs of one answer. A baseline file holds these, and no text."""

    metric: Observation | None  # None if the metric does not count the item
    fields: dict[str, Annotated[float, Field(ge=0, le=1)]]
    group: str = Field("", exclude=True)


class Disagreements(BaseModel):
    """The labels behind a gain that was estimated from the items on which two schemas differ."""

    differing: int  # of the items that both answered
    labelled: int  # of those that differ


class FieldChange(BaseModel):
    """One field's mean score on each side, over the `n` items that label it."""

    n: int
    baseline: float
    best: float
    gain: float
    low: float
    high: float
    p_value: float
    fixed: int
    broken: int


class Comparison(BaseModel):
    """The second side (`best`) against the first, in the metric's units. A gain is for the better.

    The levels are None where only disagreements were labelled.
    """

    n: int
    groups: int | None = None  # how many unrelated groups the items form, if fewer than `n`
    planned: int | None = None  # the items that a check would have gone on to, if it stopped early
    baseline: float | None
    best: float | None
    gain: float
    low: float
    high: float
    confidence: float = 1 - ALPHA  # of `low` and `high`
    p_value: float
    fixed: int
    broken: int
    baseline_fields: dict[str, float] = {}
    best_fields: dict[str, float] = {}
    by_field: dict[str, FieldChange] = {}  # not corrected for the number of fields
    disagreements: Disagreements | None = None
    regressions: list[Regression] = Field([], exclude=True)  # results list these themselves

    def verdict(self, margin: float | None = None) -> Literal["better", "worse", "open"]:
        """With a `margin`, a side is better if the interval rules out so large a loss."""
        if any(fall.guarded for fall in self.regressions):
            return "worse"
        if margin is not None:
            return "better" if self.low > -margin else "worse" if self.high <= -margin else "open"
        return "better" if self.low > 0 else "worse" if self.high < 0 else "open"


def marks(outcomes: Sequence[Outcome], metric: Metric) -> list[Marks]:
    return [
        Marks.model_construct(metric=metric.observe(each), fields=each.fields, group=each.group)
        for each in outcomes
    ]


def compare(
    before: Sequence[Marks],
    after: Sequence[Marks],
    metric: Metric,
    alpha: float = ALPHA,
    guards: Sequence[str] = (),
) -> Comparison:
    """Both sides list the same items in the same order. Items of one group count once."""
    old, new = [each.metric for each in before], [each.metric for each in after]
    groups = [each.group for each in after]
    broken = {fall.field for fall in broken_guards(guards, before, after, final=True)}
    fallen = regressions(before, after)
    for fall in fallen:
        fall.guarded = fall.field in broken
    return Comparison(
        n=len(after),
        groups=count_groups(groups),
        baseline=metric.value(old),
        best=metric.value(new),
        confidence=1 - alpha,
        baseline_fields=field_means(before, after),
        best_fields=field_means(after, before),
        regressions=fallen,
        **vars(metric.compare(old, new, alpha, groups)),
    )


def compare_field(
    name: str, before: Sequence[Marks], after: Sequence[Marks], alpha: float = ALPHA
) -> Comparison:
    """As `compare`, with one field's score in the place of the metric."""
    pairs = paired_marks(name, before, after)
    old, new = (
        [Marks.model_construct(metric=(None, p[side]), fields={}, group=p[2]) for p in pairs]
        for side in (0, 1)
    )
    return compare(old, new, ACCURACY, alpha)


def compare_disagreements(
    before: Sequence[Marks],
    after: Sequence[Marks],
    differing: int,
    asked: int,
    alpha: float = ALPHA,
    guards: Sequence[str] = (),
) -> Comparison:
    """The gain in field score over all items, from a random sample of those that differ.

    It is the share that differ times the sample's mean difference. The share cannot change its
    sign, so the sample's test is the test of the gain. The two errors add in quadrature.
    """
    from scipy import stats

    share, sample = differing / asked, compare(before, after, ACCURACY, alpha)
    fewest, most = stats.binomtest(differing, asked).proportion_ci(1 - alpha, method="wilson")
    gain = share * sample.gain
    ends = [fewest * sample.gain - gain, most * sample.gain - gain]
    low = gain - math.hypot(share * (sample.gain - sample.low), min(ends))
    high = gain + math.hypot(share * (sample.high - sample.gain), max(ends))
    # Neither bound is worse than when both errors are at their worst together.
    low = max(low, min(fewest * sample.low, most * sample.low))
    high = min(high, max(fewest * sample.high, most * sample.high))
    # On disagreements alone a fall looks larger than it is, so only its p-value trips a guard.
    broken = {fall.field for fall in broken_guards(guards, before, after, final=False)}
    for fall in sample.regressions:
        fall.baseline = fall.best = None
        fall.change, fall.guarded = (fall.change or 0.0) * share, fall.field in broken
    return Comparison(
        n=asked,
        baseline=None,
        best=None,
        gain=gain,
        low=low if after else -most,
        high=high if after else most,
        disagreements=Disagreements(differing=differing, labelled=len(after)),
        regressions=sample.regressions,
        **sample.model_dump(include={"confidence", "p_value", "fixed", "broken"}),
    )


def count_groups(groups: Sequence[str]) -> int | None:
    """The number of groups, or None if every item stands alone."""
    count = len({group or index for index, group in enumerate(groups)})
    return count if count < len(groups) else None


def field_means(side: Sequence[Marks], other: Sequence[Marks] = ()) -> dict[str, float]:
    """Over the items on which the side can be compared with the other."""
    names = dict.fromkeys(name for each in side for name in each.fields)
    pairs = {name: paired_marks(name, side, other or side) for name in names}
    return {name: fmean(own for own, *_ in each) for name, each in pairs.items() if each}


def level(look: int) -> float:
    """The two-sided level of a run's look, counted from 1.

    Half of each is the chance of a false gain: 2.5%, 1.25%, 0.42%, 0.21%... These add up to 5%.
    """
    return ALPHA if look == 1 else ALPHA / (look * (look - 1))


def more_labels(differences: Sequence[float], alpha: float, margin: float = 0.0) -> int | None:
    """How many more would confirm the mean difference four times in five, if it is the true one.

    None if enough labels show no sign of a gain. `margin` is a loss that would be accepted.
    """
    largest = max(map(abs, differences), default=0.0) or 1.0
    padded = [*differences, -largest, largest]  # a few labels may show no spread at all
    lead, have = fmean(padded) + margin, len(differences)
    if lead <= 0:
        return USUAL_LABELS - have if have < USUAL_LABELS / 2 else None
    z = NormalDist().inv_cdf(1 - alpha / 2) + NormalDist().inv_cdf(_POWER)
    more = max((z * stdev(padded) / lead) ** 2 - have, 1)
    return 10 * math.ceil(more / 10)
