"""The figure that a run is judged by, as `--metric` names it. A positive gain is an improvement."""

import difflib
import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median_low
from typing import Any, Self

from schemalint.data.item import Item
from schemalint.data.values import is_empty
from schemalint.errors import SchemalintError
from schemalint.scoring import resampling, statistics
from schemalint.scoring.outcome import (
    ABSENT,
    FAILED,
    MetricInfo,
    Outcome,
    answer_of,
    as_amount,
    as_class,
    at,
    classes_of,
    leaves,
)
from schemalint.scoring.resampling import Observation
from schemalint.scoring.scorer import Scorer, unknown_field
from schemalint.scoring.statistics import ALPHA, Groups, Paired, group_codes

# Outcomes, or what `Metric.observe` kept of them.
Sample = Sequence[Outcome | Observation | None]

_UNKNOWN = Paired(gain=0.0, low=-1.0, high=1.0, p_value=1.0, fixed=0, broken=0)


@dataclass(frozen=True)
class Metric(ABC):
    """An item counts unless it has no label for the field, so never because a reply failed."""

    info: MetricInfo = field(default_factory=MetricInfo)

    @abstractmethod
    def observe(self, outcome: Outcome) -> Observation | None:
        """All that the metric needs of an outcome, or None if the item does not count."""

    @abstractmethod
    def _merit(self, label: Any, answer: Any) -> float: ...

    def item_score(self, outcome: Outcome) -> float:
        """One item's part in the metric, from 0 to 1 and the higher the better, to steer by."""
        seen = self.observe(outcome)
        return 1.0 if seen is None else self._merit(*seen)

    def value(self, sample: Sample) -> float:
        return self._value(seen) if (seen := self._observed(sample)) else 0.0

    def interval(self, sample: Sample, groups: Groups = None) -> tuple[float, float]:
        """`groups` has one for each item of the sample. By default they are the outcomes' own."""
        seen, _, codes = self._counted(sample, sample, groups)
        return self._interval(seen, codes) if seen else (0.0, 1.0)

    def compare(
        self, baseline: Sample, other: Sample, alpha: float = ALPHA, groups: Groups = None
    ) -> Paired:
        """Two answers to the same items, in the same order. The test is two-sided."""
        before, after, codes = self._counted(baseline, other, groups)
        return self._compare(before, after, codes, alpha) if before else _UNKNOWN

    def _counted(
        self, baseline: Sample, other: Sample, groups: Groups
    ) -> tuple[list[Observation], list[Observation], list[int]]:
        """Both sides' observations of the items that count, and the numbers of their groups."""
        if groups is None:
            groups = [each.group if isinstance(each, Outcome) else None for each in other]
        rows = zip(map(self._seen, baseline), map(self._seen, other), groups, strict=True)
        kept = [(before, after, group) for before, after, group in rows if before and after]
        codes = group_codes([row[2] for row in kept], len(kept)).tolist()
        return [row[0] for row in kept], [row[1] for row in kept], codes

    def renamed(self, names: Mapping[str, str]) -> Self:
        """For the outcomes of a schema that has other `names` for the top-level fields."""
        top, dot, rest = self._path.partition(".")
        path = names.get(top, top) + dot + rest
        return replace(self, info=self.info.model_copy(update={"field": path or None}))

    def _value(self, sample: list[Observation]) -> float:
        return fmean(self._merits(sample))

    def _interval(self, sample: list[Observation], groups: list[int]) -> tuple[float, float]:
        return statistics.interval(self._merits(sample), groups)

    def _compare(
        self, baseline: list[Observation], other: list[Observation], groups: list[int], alpha: float
    ) -> Paired:
        return statistics.paired(
            self._merits(baseline), self._merits(other), alpha=alpha, groups=groups
        )

    def _merits(self, sample: list[Observation]) -> list[float]:
        return [self._merit(*seen) for seen in sample]

    def _seen(self, each: Outcome | Observation | None) -> Observation | None:
        return self.observe(each) if isinstance(each, Outcome) else each

    def _observed(self, sample: Sample) -> list[Observation]:
        return [seen for seen in map(self._seen, sample) if seen]

    @property
    def _path(self) -> str:
        return self.info.field or ""

    def _label(self, outcome: Outcome) -> Any:
        return at(outcome.expected, self._path, ABSENT)


@dataclass(frozen=True)
class Accuracy(Metric):
    """The mean score of the items, which may come from the user's function, or of one field."""

    def observe(self, outcome: Outcome) -> Observation | None:
        if not self._path:
            return None, outcome.score
        return (None, outcome.fields[self._path]) if self._path in outcome.fields else None

    def _merit(self, label: None, answer: float) -> float:
        return answer


ACCURACY = Accuracy()


@dataclass(frozen=True, kw_only=True)
class _Resampled(Metric):
    """A figure of the whole sample.

    As for a mean, made-up items stand for the rare cases that a small sample misses.
    """

    estimator: resampling.Estimator
    lowest: float = 0.0

    @abstractmethod
    def _extremes(self, sample: list[Observation]) -> list[tuple[Observation, Observation]]:
        """The made-up items, each with a right answer and with a wrong one."""

    def _value(self, sample: list[Observation]) -> float:
        return resampling.estimate(self.estimator, sample)

    def _interval(self, sample: list[Observation], groups: list[int]) -> tuple[float, float]:
        added = [seen for pair in self._extremes(sample) for seen in pair]
        low, high = resampling.jackknife_interval(
            self.estimator, *_padded(sample, groups, 2 * added)
        )
        value = self._value(sample)
        return max(min(low, value), self.lowest), min(max(high, value), 1.0)

    def _compare(
        self, baseline: list[Observation], other: list[Observation], groups: list[int], alpha: float
    ) -> Paired:
        extremes = self._extremes(baseline)
        right, wrong = [pair[0] for pair in extremes], [pair[1] for pair in extremes]
        before, all_groups = _padded(baseline, groups, right + wrong)
        after, _ = _padded(other, groups, wrong + right)
        low, high, p_value = resampling.jackknife_gain(
            self.estimator, before, after, all_groups, alpha
        )
        if p_value < alpha:
            swapping = resampling.permutation_test(self.estimator, baseline, other, groups)
            p_value = max(p_value, swapping)
        changes = [b - a for a, b in zip(self._merits(baseline), self._merits(other), strict=True)]
        gain = self._value(other) - self._value(baseline)
        return statistics.reconciled(
            gain, low, high, p_value, changes, alpha, limit=1 - self.lowest
        )


@dataclass(frozen=True, kw_only=True)
class Agreement(_Resampled):
    """Macro-F1 or kappa. `costs` says what a mistake on each label weighs when steering."""

    costs: Mapping[str, float] = field(default_factory=dict)

    def observe(self, outcome: Outcome) -> Observation | None:
        return None if self._label(outcome) is ABSENT else classes_of(outcome, self._path)

    def _merit(self, label: str, answer: str) -> float:
        missed = self.costs.get(label, 1.0)
        return 1.0 if label == answer else 1 - (missed + self.costs.get(answer, missed)) / 2

    def _extremes(self, sample: list[Observation]) -> list[tuple[Observation, Observation]]:
        counts = Counter(label for label, _ in sample)
        rarest = min(sorted(counts), key=counts.__getitem__)
        return [((rarest, rarest), (rarest, FAILED))]


@dataclass(frozen=True, kw_only=True)
class MacroF1(Agreement):
    estimator: resampling.Estimator = resampling.macro_f1

    def _interval(self, sample: list[Observation], groups: list[int]) -> tuple[float, float]:
        """The F1 of a label with few items runs low, by about this much in simulation."""
        (low, high), value = super()._interval(sample, groups), self._value(sample)
        counts = Counter(label for label, _ in sample).values()
        return low, min(high + value * (1 - value) * fmean(0.5 / (n + 1) for n in counts), 1.0)


def _is_and_says(metric: Metric, outcome: Outcome) -> Observation | None:
    """Whether the item has the metric's label, and the reply gives it. A failed reply errs."""
    path, wanted = metric.info.field or "", as_class(metric.info.label)
    if (label := at(outcome.expected, path, ABSENT)) is ABSENT:
        return None
    answer = answer_of(outcome, path)
    if isinstance(label, list) or isinstance(answer, list):
        true, given = (wanted in map(as_class, _entries(side)) for side in (label, answer))
    else:
        true, given = (name == wanted for name in classes_of(outcome, path))
    return true, not true if outcome.values is None else given


@dataclass(frozen=True)
class Recall(Metric):
    def observe(self, outcome: Outcome) -> Observation | None:
        seen = _is_and_says(self, outcome)
        return seen if seen and seen[0] else None

    def _merit(self, label: bool, answer: bool) -> float:
        return float(answer)


@dataclass(frozen=True, kw_only=True)
class LabelF1(_Resampled):
    estimator: resampling.Estimator = resampling.f1

    def observe(self, outcome: Outcome) -> Observation | None:
        return _is_and_says(self, outcome)

    def _merit(self, label: bool, answer: bool) -> float:
        return float(label == answer)

    def _extremes(self, sample: list[Observation]) -> list[tuple[Observation, Observation]]:
        return [((True, True), (True, False)), ((False, False), (False, True))]


@dataclass(frozen=True, kw_only=True)
class Precision(LabelF1):
    estimator: resampling.Estimator = resampling.precision

    def _merit(self, label: bool, answer: bool) -> float:
        return 0.75 if label and not answer else float(label == answer)

    def _interval(self, sample: list[Observation], groups: list[int]) -> tuple[float, float]:
        given = [index for index, (_, answer) in enumerate(sample) if answer]
        return statistics.interval([float(sample[i][0]) for i in given], [groups[i] for i in given])


@dataclass(frozen=True, kw_only=True)
class ListF1(_Resampled):
    """Over the entries of all the items. A failed reply is as long as its label, and all wrong."""

    estimator: resampling.Estimator = resampling.list_f1
    scorer: Scorer = field(default_factory=Scorer)

    def observe(self, outcome: Outcome) -> Observation | None:
        if (label := self._label(outcome)) is ABSENT:
            return None
        wanted, given = _entries(label), _entries(answer_of(outcome, self._path))
        if outcome.values is None:
            return len(wanted), (0, max(len(wanted), 1))
        if outcome.fields.get(self._path, 0) >= 1:
            return len(wanted), (len(wanted), len(wanted))
        return len(wanted), (self.scorer.right_entries(self._path, wanted, given), len(given))

    def _merit(self, label: int, answer: Sequence[int]) -> float:
        return 2 * answer[0] / (label + answer[1]) if label + answer[1] else 1.0

    def _extremes(self, sample: list[Observation]) -> list[tuple[Observation, Observation]]:
        usual = max(round(fmean(length for length, _ in sample)), 1)
        return [((usual, (usual, usual)), (usual, (0, usual)))]


@dataclass(frozen=True, kw_only=True)
class _Numeric(Metric):
    """A reply with no number gets the end of the labels' `scale` that is furthest from its own."""

    scale: tuple[float, float]

    def observe(self, outcome: Outcome) -> Observation | None:
        if (label := as_amount(self._label(outcome))) is None:
            return None
        answer = as_amount(answer_of(outcome, self._path))
        return label, self._furthest(label) if answer is None else answer

    def _merit(self, label: float, answer: float) -> float:
        return max(1 - abs(label - answer) / (self.scale[1] - self.scale[0]), 0.0)

    def _furthest(self, label: float) -> float:
        return max(self.scale, key=lambda end: abs(end - label))


@dataclass(frozen=True, kw_only=True)
class Correlation(_Numeric, _Resampled):
    lowest: float = -1.0

    def _extremes(self, sample: list[Observation]) -> list[tuple[Observation, Observation]]:
        label = median_low(label for label, _ in sample)
        return [((label, label), (label, self._furthest(label)))]


@dataclass(frozen=True, kw_only=True)
class MeanAbsoluteError(_Numeric):
    """Errors become scores from 0 to 1 in units of the largest one, for the tests on scores."""

    def _value(self, sample: list[Observation]) -> float:
        return fmean(abs(label - answer) for label, answer in sample)

    def _interval(self, sample: list[Observation], groups: list[int]) -> tuple[float, float]:
        # Errors are skewed, so the sample's largest is seldom the largest there is.
        unit = self._unit(sample)
        unit = max(unit, min(2 * unit, self.scale[1] - self.scale[0]))
        low, high = statistics.interval(
            [abs(label - answer) / unit for label, answer in sample], groups
        )
        return low * unit, high * unit

    def _compare(
        self, baseline: list[Observation], other: list[Observation], groups: list[int], alpha: float
    ) -> Paired:
        unit = self._unit(baseline + other)
        test = statistics.paired(
            *([1 - abs(label - answer) / unit for label, answer in s] for s in (baseline, other)),
            alpha=alpha,
            groups=groups,
        )
        return replace(test, gain=test.gain * unit, low=test.low * unit, high=test.high * unit)

    def _unit(self, sample: list[Observation]) -> float:
        return max(abs(label - answer) for label, answer in sample) or self.scale[1] - self.scale[0]


def _padded(
    sample: list[Observation], groups: list[int], added: list[Observation]
) -> tuple[list[Observation], list[int]]:
    """The sample and its groups, with a group of the usual size for each made-up item."""
    count = max(groups) + 1
    extra = list(enumerate(added, count)) * round(len(sample) / count)
    return sample + [seen for _, seen in extra], groups + [group for group, _ in extra]


def _entries(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


_Labels = list[Any]  # of one field


def _are_classes(labels: _Labels) -> bool:
    return not any(isinstance(label, list | dict) for label in labels)


def _are_numbers(labels: _Labels) -> bool:
    given = [label for label in labels if not is_empty(label)]
    return bool(given) and all(as_amount(label) is not None for label in given)


def _are_lists(labels: _Labels) -> bool:
    return any(isinstance(label, list) for label in labels)


@dataclass(frozen=True)
class _Kind:
    title: str
    needs: str
    suits: Callable[[_Labels], bool] = bool
    of_a_label: bool = False


_KINDS = {
    "accuracy": _Kind("accuracy", "labels"),
    "macro-f1": _Kind("macro-F1", "one label for each item", _are_classes),
    "kappa": _Kind("kappa", "one label for each item", _are_classes),
    "precision": _Kind("precision", "labels", of_a_label=True),
    "recall": _Kind("recall", "labels", of_a_label=True),
    "f1": _Kind("F1", "labels", of_a_label=True),
    "list-f1": _Kind("F1 over entries", "lists", _are_lists),
    "mae": _Kind("mean absolute error", "numbers", _are_numbers),
    "spearman": _Kind("Spearman correlation", "numbers", _are_numbers),
    "weighted-kappa": _Kind("weighted kappa", "numbers", _are_numbers),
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
    fields = _labels_by_field(items)
    if _KINDS[name].of_a_label and path and not label and path not in fields:
        path, label = None, path
    if name == "f1" and not label and _are_lists(fields.get(path) or _all(fields.values())):
        name = "list-f1"
    if label and not _KINDS[name].of_a_label:
        raise SchemalintError(f"{name} is not about one label: use --metric {name}:FIELD")
    path = _field(name, path, label, fields)
    label = _label(name, path, label, fields[path]) if _KINDS[name].of_a_label else None
    info = MetricInfo(
        name=f"{name}:{path}" + (f"={label}" if label else ""),
        title=f"{_KINDS[name].title} of " + (f"{path} = {label}" if label else path),
        field=path,
        label=label,
        is_rate=name not in ("kappa", "weighted-kappa", "spearman", "mae"),
        is_mean=name in ("accuracy", "recall", "mae"),
        lower_is_better=name == "mae",
    )
    return _build(name, info, fields[path], scorer or Scorer())


def _build(name: str, info: MetricInfo, labels: _Labels, scorer: Scorer) -> Metric:
    match name:
        case "macro-f1":
            return MacroF1(info, costs=_costs(labels))
        case "kappa":
            return Agreement(info, estimator=resampling.kappa, lowest=-1.0)
        case "list-f1":
            return ListF1(info, scorer=scorer)
        case "mae":
            return MeanAbsoluteError(info, scale=_scale(info, labels))
        case "spearman" | "weighted-kappa":
            estimator = resampling.spearman if name == "spearman" else resampling.weighted_kappa
            return Correlation(info, estimator=estimator, scale=_scale(info, labels))
    plain: dict[str, Callable[[MetricInfo], Metric]] = {
        "accuracy": Accuracy,
        "precision": Precision,
        "recall": Recall,
        "f1": LabelF1,
    }
    return plain[name](info)


def _labels_by_field(items: Iterable[Item]) -> dict[str, _Labels]:
    fields = defaultdict(list)
    for item in items:
        for path, label in (item.labels | dict(leaves(item.labels))).items():
            fields[path].append(label)
    return dict(fields)


def _field(name: str, path: str | None, label: str | None, fields: Mapping[str, _Labels]) -> str:
    kind = _KINDS[name]
    if path and path not in fields:
        raise unknown_field("--metric", path, fields)
    suited = [each for each in ([path] if path else fields) if kind.suits(fields[each])]
    if not suited:
        subject = f"{path} does not hold" if path else "no labelled field holds"
        raise SchemalintError(f"{name} needs {kind.needs}, which {subject}: use another --metric")
    if kind.of_a_label and len(suited) > 1:
        wanted = as_class(label or True)
        suited = [each for each in suited if wanted in _classes(fields[each])] or suited
    if kind.suits is _are_classes:  # free text and amounts are not what was meant
        suited = [n for n in suited if len(_classes(fields[n])) <= len(fields[n]) / 2] or suited
    if len(suited) > 1:
        ending = f"={label or 'LABEL'}" if kind.of_a_label else ""
        raise SchemalintError(
            f"say which field the metric is about, as in --metric {name}:{suited[0]}{ending} "
            f"(the choices are {', '.join(suited)})"
        )
    return suited[0]


def _label(name: str, path: str, label: str | None, labels: _Labels) -> str:
    classes = _classes(labels)
    wanted = as_class(label or True)
    if wanted not in classes:
        near = difflib.get_close_matches(wanted, classes) or list(classes)[:8]
        problem = f"no item has the label {label!r}" if label else f"{name} is about one label"
        raise SchemalintError(
            f"{problem}: use --metric {name}:{path}=LABEL, "
            f"with one such as {', '.join(classes[each] for each in near)}"
        )
    return classes[wanted]


def _classes(labels: _Labels) -> dict[str, str]:
    """Each class, those in lists too, with its spelling in the data."""
    flat = _all(label if isinstance(label, list) else [label] for label in labels)
    return {as_class(label): label if isinstance(label, str) else as_class(label) for label in flat}


def _all(lists: Iterable[_Labels]) -> _Labels:
    return [each for labels in lists for each in labels]


def _costs(labels: _Labels) -> dict[str, float]:
    """A mistake costs macro-F1 less the commoner its label is. Rarer than average counts as 1."""
    counts = Counter(map(as_class, labels))
    return {label: min(len(labels) / len(counts) / count, 1.0) for label, count in counts.items()}


def _scale(info: MetricInfo, labels: _Labels) -> tuple[float, float]:
    numbers = {number for label in labels if (number := as_amount(label)) is not None}
    if len(numbers) < 2:
        raise SchemalintError(f"every label of {info.field} is the same: use another --metric")
    return min(numbers), max(numbers)
