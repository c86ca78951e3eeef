"""Single fields that got worse, and the test behind `--guard`."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Protocol

from schemalint.data.item import Item
from schemalint.scoring.outcome import Regression
from schemalint.scoring.scorer import Scorer, require_fields
from schemalint.scoring.statistics import ALPHA, paired
from schemalint.targets.tools import ARGUMENTS

# A guard errs on the side of the field: this two-sided p-value is 10% one-sided.
_GUARD_P_VALUE = 0.2
_GUARD_MARGIN = 0.05


class Marked(Protocol):
    """An outcome, or what a baseline keeps of one."""

    @property
    def fields(self) -> Mapping[str, float]: ...

    @property
    def group(self) -> str: ...


def regressions(baseline: Sequence[Marked], best: Sequence[Marked]) -> list[Regression]:
    """Every field whose mean score fell on the same items, the largest fall first."""
    names = dict.fromkeys(name for outcome in baseline for name in outcome.fields)
    found = [fall for name in names if (fall := _regression(name, baseline, best))]
    return sorted(found, key=lambda fall: fall.change or 0.0)


def broken_guards(
    guards: Iterable[str], baseline: Sequence[Marked], other: Sequence[Marked], *, final: bool
) -> list[Regression]:
    """The guarded fields that fell by more than chance easily explains.

    In the `final` check, a fall of over five points is enough, whatever its p-value.
    """
    falls = filter(None, (_regression(name, baseline, other) for name in guards))
    return [
        fall
        for fall in falls
        if (fall.p_value or 0.0) < _GUARD_P_VALUE
        or (final and round(fall.change or 0.0, 9) < -_GUARD_MARGIN)
    ]


def check_guards(guards: Sequence[str], items: Iterable[Item]) -> None:
    """Refuse a guard on a field that has no score, before any call is paid for."""
    require_fields("--guard", set(guards), (Scorer().score(i, i.labels).fields for i in items))


def paired_marks(
    name: str, baseline: Sequence[Marked], other: Sequence[Marked]
) -> list[tuple[float, float, str]]:
    """One field's two marks and the group, for each item on which they can be compared.

    A scoring function's own fields are missing from a failed reply, which scores 0 in them.
    Arguments are missing from a call to the wrong tool, which says nothing about them.
    """
    counts = all if name.partition(".")[0] == ARGUMENTS else any
    return [
        (before.fields.get(name, 0.0), after.fields.get(name, 0.0), after.group)
        for before, after in zip(baseline, other, strict=True)
        if counts([name in before.fields, name in after.fields])
    ]


def _regression(
    name: str, baseline: Sequence[Marked], other: Sequence[Marked]
) -> Regression | None:
    pairs = paired_marks(name, baseline, other)
    before, after = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    if not pairs or round(fmean(before) - fmean(after), 9) <= 0:
        return None
    p_value = paired(before, after, groups=[pair[2] for pair in pairs]).p_value
    return Regression(
        field=name,
        baseline=fmean(before),
        best=fmean(after),
        change=fmean(after) - fmean(before),
        p_value=p_value,
        significant=p_value < ALPHA,
    )
