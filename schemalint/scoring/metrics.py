"""The figure that a run is judged by, as `--metric` names it. A positive gain is an improvement."""

import difflib
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean, median_low
from typing import Any, ClassVar, Self

import numpy as np

from schemalint.data.item import Item
from schemalint.data.values import is_empty
from schemalint.errors import SchemalintError
from schemalint.scoring import resampling, statistics
from schemalint.scoring.outcome import (
    ABSENT,
    FAILED,
    MetricInfo,
    Outcome,
    as_amount,
    as_class,
    at,
    classes_of,
    leaves,
)
from schemalint.scoring.resampling import Observation, Weighted, jackknife
from schemalint.scoring.scorer import Scorer, unknown_field
from schemalint.scoring.statistics import ALPHA, Groups, Paired, group_codes

# Outcomes, or what `Metric.observe` kept of them.
Sample = Sequence[Outcome | Observation | None]
Seen = list[Observation]

# What a metric may need of a field, and whether the field's labels give it.
_NEEDS: dict[str, Callable[[list[Any]], bool]] = {
    "labels": bool,
    "one label for each item": lambda labels: not any(isinstance(x, list | dict) for x in labels),
    "lists": lambda labels: any(isinstance(x, list) for x in labels),
    "numbers": lambda labels: {as_amount(x) is None for x in labels if not is_empty(x)} == {False},
}


@dataclass(frozen=True)
class Metric:
    """An item counts unless it has no label for the field, so never because a reply failed."""

    title: ClassVar[str]
    needs: ClassVar[str] = "labels"

    info: MetricInfo = field(default_factory=MetricInfo)
    labels: Sequence[Any] = field(default=(), repr=False)  # the field's, in the whole data
    scorer: Scorer = field(default_factory=Scorer, compare=False)
    exact: bool = False  # Labels that differ only in case are then two classes.

    def observe(self, outcome: Outcome) -> Observation | None:
        """All that the metric needs of an outcome, or None if the item does not count."""
        label = at(outcome.expected, self._path, ABSENT)
        return None if label is ABSENT else self._observe(label, outcome)

    def item_score(self, outcome: Outcome) -> float:
        """One item's part in the metric, from 0 to 1 and the higher the better, to steer by."""
        seen = self.observe(outcome)
        return 1.0 if seen is None else self._merit(*seen)

    def value(self, sample: Sample) -> float:
        seen = list(filter(None, map(self._seen, sample)))
        return self._value(seen) if seen else 0.0

    def interval(self, sample: Sample) -> tuple[float, float]:
        seen, _, groups = self._counted(sample, sample, None)
        return self._interval(seen, groups) if seen else (0.0, 1.0)

    def compare(
        self, baseline: Sample, other: Sample, alpha: float = ALPHA, groups: Groups = None
    ) -> Paired:
        """Test two answers to the same items. By default the groups are the outcomes' own."""
        before, after, codes = self._counted(baseline, other, groups)
        return self._compare(before, after, codes, alpha) if before else statistics.paired([], [])

    def renamed(self, names: Mapping[str, str]) -> Self:
        """For the outcomes of a schema that has other `names` for the top-level fields."""
        top, dot, rest = self._path.partition(".")
        path = names.get(top, top) + dot + rest
        return replace(self, info=self.info.model_copy(update={"field": path or None}))

    @property
    def _path(self) -> str:
        return self.info.field or ""

    def _seen(self, each: Outcome | Observation | None) -> Observation | None:
        return self.observe(each) if isinstance(each, Outcome) else each

    def _counted(self, one: Sample, other: Sample, groups: Groups) -> tuple[Seen, Seen, list[int]]:
        """Both sides' observations of the items that count, and the numbers of their groups."""
        if groups is None:
            groups = [each.group if isinstance(each, Outcome) else None for each in other]
        rows = zip(map(self._seen, one), map(self._seen, other), groups, strict=True)
        kept = [(before, after, group) for before, after, group in rows if before and after]
        codes = group_codes([row[2] for row in kept], len(kept)).tolist()
        return [row[0] for row in kept], [row[1] for row in kept], codes

    def _observe(self, label: Any, outcome: Outcome) -> Observation | None:
        return classes_of(outcome, self._path, exact=self.exact)

    def _class(self, value: Any) -> str:
        return as_class(value, exact=self.exact)

    def _merit(self, label: Any, answer: Any) -> float:
        return float(label == answer)

    def _merits(self, sample: Seen) -> list[float]:
        return [self._merit(*seen) for seen in sample]

    def _value(self, sample: Seen) -> float:
        return fmean(self._merits(sample))

    def _interval(self, sample: Seen, groups: list[int]) -> tuple[float, float]:
        return statistics.interval(self._merits(sample), groups)

    def _compare(self, baseline: Seen, other: Seen, groups: list[int], alpha: float) -> Paired:
        before, after = self._merits(baseline), self._merits(other)
        return statistics.paired(before, after, alpha=alpha, groups=groups)


class Accuracy(Metric):
    """The mean score of the items, which may come from the user's function, or of one field."""

    title = "accuracy"

    def observe(self, outcome: Outcome) -> Observation | None:
        score = outcome.fields.get(self._path) if self._path else outcome.score
        return None if score is None else (None, score)

    def _merit(self, label: None, answer: float) -> float:
        return answer


ACCURACY = Accuracy()


class _Resampled(Metric, ABC):
    """A figure of the whole sample.

    As for a mean, made-up items stand for the rare cases that a small sample misses.
    """

    estimator: ClassVar[resampling.Estimator]
    lowest = 0.0

    @abstractmethod
    def _made_up(self, sample: Seen) -> tuple[Seen, Seen]:
        """The made-up items with right answers, and the same with wrong ones."""

    def _figure(self, sample: Seen) -> Weighted:
        return type(self).estimator(*zip(*sample, strict=True))

    def _value(self, sample: Seen) -> float:
        return float(self._figure(sample)(np.ones((1, len(sample))))[0])

    def _interval(self, sample: Seen, groups: list[int]) -> tuple[float, float]:
        right, wrong = self._made_up(sample)
        padded, groups = _padded(sample, groups, 2 * (right + wrong))
        low, high, _ = jackknife(self._figure(padded), groups, ALPHA)
        value = self._value(sample)
        return max(min(low, value), self.lowest), min(max(high, value), 1.0)

    def _compare(self, baseline: Seen, other: Seen, groups: list[int], alpha: float) -> Paired:
        right, wrong = self._made_up(baseline)
        before, all_groups = _padded(baseline, groups, right + wrong)
        after, _ = _padded(other, groups, wrong + right)
        old, new = self._figure(before), self._figure(after)
        low, high, p_value = jackknife(lambda w: new(w) - old(w), all_groups, alpha)
        if p_value < alpha:
            p_value = max(p_value, resampling.swap_test(self._figure(baseline + other), groups))
        changes = np.subtract(self._merits(other), self._merits(baseline))
        gain = self._value(other) - self._value(baseline)
        return statistics.reconciled(gain, low, high, p_value, changes, alpha, 1 - self.lowest)


def _padded(sample: Seen, groups: list[int], added: Seen) -> tuple[Seen, list[int]]:
    """The sample and its groups, with a group of the usual size for each made-up item."""
    count = max(groups) + 1
    extra = list(enumerate(added, count)) * round(len(sample) / count)
    return sample + [seen for _, seen in extra], groups + [group for group, _ in extra]


class Kappa(_Resampled):
    title = "kappa"
    needs = "one label for each item"
    estimator: ClassVar[resampling.Estimator] = resampling.kappa
    lowest = -1.0

    def _made_up(self, sample: Seen) -> tuple[Seen, Seen]:
        counts = Counter(label for label, _ in sample)
        rarest = min(sorted(counts), key=counts.__getitem__)
        return [(rarest, rarest)], [(rarest, FAILED)]


class MacroF1(Kappa):
    title = "macro-F1"
    estimator = resampling.macro_f1
    lowest = 0.0

    @cached_property
    def _costs(self) -> dict[str, float]:
        """A mistake costs less the commoner its label is. Rarer than average counts as 1."""
        counts = Counter(map(self._class, self.labels))
        return {label: min(len(self.labels) / len(counts) / n, 1.0) for label, n in counts.items()}

    def _merit(self, label: str, answer: str) -> float:
        missed = self._costs.get(label, 1.0)
        return 1.0 if label == answer else 1 - (missed + self._costs.get(answer, missed)) / 2

    def _interval(self, sample: Seen, groups: list[int]) -> tuple[float, float]:
        """The F1 of a label with few items runs low, by about this much in simulation."""
        (low, high), value = super()._interval(sample, groups), self._value(sample)
        counts = Counter(label for label, _ in sample).values()
        return low, min(high + value * (1 - value) * fmean(0.5 / (n + 1) for n in counts), 1.0)


class _OfOneLabel(Metric):
    def _observe(self, label: Any, outcome: Outcome) -> Observation | None:
        """Whether the item has the metric's label, and the reply gives it. A failed reply errs."""
        wanted, answer = self._class(self.info.label), at(outcome.values, self._path)
        if isinstance(label, list) or isinstance(answer, list):
            true, given = (wanted in map(self._class, _entries(side)) for side in (label, answer))
        else:
            classes = classes_of(outcome, self._path, exact=self.exact)
            true, given = (name == wanted for name in classes)
        return true, not true if outcome.values is None else given


class Recall(_OfOneLabel):
    title = "recall"

    def _observe(self, label: Any, outcome: Outcome) -> Observation | None:
        seen = super()._observe(label, outcome)
        return seen if seen and seen[0] else None


class LabelF1(_OfOneLabel, _Resampled):
    title = "F1"
    estimator: ClassVar[resampling.Estimator] = resampling.f1

    def _made_up(self, sample: Seen) -> tuple[Seen, Seen]:
        return [(True, True), (False, False)], [(True, False), (False, True)]


class Precision(LabelF1):
    title = "precision"
    estimator = resampling.precision

    def _merit(self, label: bool, answer: bool) -> float:
        return 0.75 if label and not answer else float(label == answer)

    def _interval(self, sample: Seen, groups: list[int]) -> tuple[float, float]:
        given = [index for index, (_, answer) in enumerate(sample) if answer]
        return statistics.interval([float(sample[i][0]) for i in given], [groups[i] for i in given])


class ListF1(_Resampled):
    """Over the entries of all the items. A failed reply is as long as its label, and all wrong."""

    title = "F1 over entries"
    needs = "lists"
    estimator = resampling.list_f1

    def _observe(self, label: Any, outcome: Outcome) -> Observation:
        wanted, given = _entries(label), _entries(at(outcome.values, self._path))
        if outcome.values is None:
            return len(wanted), (0, max(len(wanted), 1))
        if outcome.fields.get(self._path, 0) >= 1:
            return len(wanted), (len(wanted), len(wanted))
        return len(wanted), (self.scorer.right_entries(self._path, wanted, given), len(given))

    def _merit(self, label: int, answer: Sequence[int]) -> float:
        return 2 * answer[0] / (label + answer[1]) if label + answer[1] else 1.0

    def _made_up(self, sample: Seen) -> tuple[Seen, Seen]:
        usual = max(round(fmean(length for length, _ in sample)), 1)
        return [(usual, (usual, usual))], [(usual, (0, usual))]


class _Numeric(Metric):
    """A reply with no number gets the end of the labels' range that is furthest from its label."""

    needs = "numbers"

    @cached_property
    def _ends(self) -> tuple[float, float]:
        numbers = [number for number in map(as_amount, self.labels) if number is not None]
        return min(numbers), max(numbers)

    @property
    def range(self) -> float:
        return self._ends[1] - self._ends[0]

    def _furthest(self, label: float) -> float:
        return max(self._ends, key=lambda end: abs(end - label))

    def _observe(self, label: Any, outcome: Outcome) -> Observation | None:
        true, given = as_amount(label), as_amount(at(outcome.values, self._path))
        return None if true is None else (true, self._furthest(true) if given is None else given)

    def _merit(self, label: float, answer: float) -> float:
        return max(1 - abs(label - answer) / self.range, 0.0)


class Spearman(_Numeric, _Resampled):
    title = "Spearman correlation"
    estimator: ClassVar[resampling.Estimator] = resampling.spearman
    lowest = -1.0

    def _made_up(self, sample: Seen) -> tuple[Seen, Seen]:
        label = median_low(label for label, _ in sample)
        return [(label, label)], [(label, self._furthest(label))]


class WeightedKappa(Spearman):
    title = "weighted kappa"
    estimator = resampling.weighted_kappa


class MeanAbsoluteError(_Numeric):
    """Errors become scores from 0 to 1 in units of the largest one, for the tests on scores."""

    title = "mean absolute error"

    def _value(self, sample: Seen) -> float:
        return fmean(_errors(sample))

    def _interval(self, sample: Seen, groups: list[int]) -> tuple[float, float]:
        # Errors are skewed, so the sample's largest is seldom the largest there is.
        unit = max(_errors(sample)) or self.range
        unit = max(unit, min(2 * unit, self.range))
        low, high = statistics.interval([error / unit for error in _errors(sample)], groups)
        return low * unit, high * unit

    def _compare(self, baseline: Seen, other: Seen, groups: list[int], alpha: float) -> Paired:
        unit = max(_errors(baseline + other)) or self.range
        before, after = ([1 - e / unit for e in _errors(side)] for side in (baseline, other))
        test = statistics.paired(before, after, alpha=alpha, groups=groups)
        return replace(test, gain=test.gain * unit, low=test.low * unit, high=test.high * unit)


def _errors(sample: Seen) -> list[float]:
    return [abs(label - answer) for label, answer in sample]


def _entries(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


_KINDS: dict[str, type[Metric]] = {
    "accuracy": Accuracy,
    "macro-f1": MacroF1,
    "kappa": Kappa,
    "precision": Precision,
    "recall": Recall,
    "f1": LabelF1,
    "list-f1": ListF1,
    "mae": MeanAbsoluteError,
    "spearman": Spearman,
    "weighted-kappa": WeightedKappa,
}
_SPELLINGS = {
    "f1-macro": "macro-f1",
    "cohen-kappa": "kappa",
    "mean-absolute-error": "mae",
    "qwk": "weighted-kappa",
    "score": "accuracy",
    "scorer": "accuracy",
}
_SPEC = re.compile(r"([^:=]*)(?::([^:=]*))?(?:[:=](.*))?", re.DOTALL)


def metric_for(spec: str | None, items: Iterable[Item], scorer: Scorer | None = None) -> Metric:
    """The field may be left out if only one suits, and so may the label of a yes-or-no field."""
    match = _SPEC.fullmatch(spec or "accuracy")
    assert match
    name, path, label = (part and part.strip() for part in match.groups())
    name = re.sub(r"[_ ]", "-", name.lower())
    name = _SPELLINGS.get(name, name)
    if name not in _KINDS:
        raise SchemalintError(f"unknown --metric {spec!r}: use one of {', '.join(_KINDS)}")
    if name == "accuracy" and not path and not label:
        return ACCURACY
    fields: dict[str, list[Any]] = {}
    for item in items:
        for key, value in (item.labels | dict(leaves(item.labels))).items():
            fields.setdefault(key, []).append(value)
    if issubclass(_KINDS[name], _OfOneLabel) and path and not label and path not in fields:
        path, label = None, path
    if path and path not in fields:
        raise unknown_field("--metric", path, fields)
    fields = {path: fields[path]} if path else fields
    if name == "f1" and not label and any(map(_NEEDS["lists"], fields.values())):
        name = "list-f1"
    kind = _KINDS[name]
    if label and not issubclass(kind, _OfOneLabel):
        raise SchemalintError(f"{name} is not about one label: use --metric {name}:FIELD")
    path = _field(name, path, label, fields)
    label = _label(name, path, label, fields[path]) if issubclass(kind, _OfOneLabel) else None
    info = MetricInfo(
        name=f"{name}:{path}" + (f"={label}" if label else ""),
        title=f"{kind.title} of " + (f"{path} = {label}" if label else path),
        field=path,
        label=label,
        is_rate=kind is not Kappa and kind.needs != "numbers",
        is_mean=not issubclass(kind, _Resampled),
        lower_is_better=kind is MeanAbsoluteError,
    )
    scorer = scorer or Scorer()
    metric = kind(info, fields[path], scorer, scorer.is_exact(path))
    if isinstance(metric, _Numeric) and not metric.range:
        raise SchemalintError(f"every label of {path} is the same: use another --metric")
    return metric


def _field(name: str, path: str | None, label: str | None, fields: Mapping[str, list[Any]]) -> str:
    kind = _KINDS[name]
    suited = [each for each, labels in fields.items() if _NEEDS[kind.needs](labels)]
    if not suited:
        subject = f"{path} does not hold" if path else "no labelled field holds"
        raise SchemalintError(f"{name} needs {kind.needs}, which {subject}: use another --metric")
    if issubclass(kind, _OfOneLabel):
        suited = [n for n in suited if as_class(label or True) in _classes(fields[n])] or suited
    if issubclass(kind, Kappa):  # free text and amounts are not what was meant
        suited = [n for n in suited if len(_classes(fields[n])) <= len(fields[n]) / 2] or suited
    if len(suited) > 1:
        ending = f"={label or 'LABEL'}" if issubclass(kind, _OfOneLabel) else ""
        raise SchemalintError(
            f"say which field the metric is about, as in --metric {name}:{suited[0]}{ending} "
            f"(the choices are {', '.join(suited)})"
        )
    return suited[0]


def _label(name: str, path: str, label: str | None, labels: list[Any]) -> str:
    classes, wanted = _classes(labels), as_class(label or True)
    if wanted not in classes:
        near = difflib.get_close_matches(wanted, classes) or list(classes)[:8]
        problem = f"no item has the label {label!r}" if label else f"{name} is about one label"
        raise SchemalintError(
            f"{problem}: use --metric {name}:{path}=LABEL, "
            f"with one such as {', '.join(classes[each] for each in near)}"
        )
    return label if label and any(label in _entries(each) for each in labels) else classes[wanted]


def _classes(labels: list[Any]) -> dict[str, str]:
    """Each class, those in lists too, with its spelling in the data."""
    flat = (each for label in labels for each in (label if isinstance(label, list) else [label]))
    return {as_class(label): label if isinstance(label, str) else as_class(label) for label in flat}
