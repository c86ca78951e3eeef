"""Reads `--metric NAME[:FIELD][=LABEL]` against the labelled items."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from schemalint.data.item import Item
from schemalint.data.values import is_empty
from schemalint.errors import SchemalintError
from schemalint.scoring import estimators, metrics
from schemalint.scoring.answers import as_amount, as_class, leaves
from schemalint.scoring.metrics import ACCURACY, Metric
from schemalint.scoring.outcome import MetricInfo
from schemalint.scoring.scorer import Scorer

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


def unknown_field(flag: str, path: str, labelled: Iterable[str]) -> SchemalintError:
    near = difflib.get_close_matches(path, names := sorted(labelled)) or names[:8]
    return SchemalintError(
        f"{flag}: {path!r} is not a labelled field (try {', '.join(near)}); if it holds prose, "
        f"it is scored only with --compare {path}=HOW"
    )


def _build(name: str, info: MetricInfo, labels: _Labels, scorer: Scorer) -> Metric:
    match name:
        case "macro-f1":
            return metrics.MacroF1(info, costs=_costs(labels))
        case "kappa":
            return metrics.Agreement(info, estimator=estimators.kappa, lowest=-1.0)
        case "list-f1":
            return metrics.ListF1(info, scorer=scorer)
        case "mae":
            return metrics.MeanAbsoluteError(info, scale=_scale(info, labels))
        case "spearman" | "weighted-kappa":
            estimator = estimators.spearman if name == "spearman" else estimators.weighted_kappa
            return metrics.Correlation(info, estimator=estimator, scale=_scale(info, labels))
    plain: dict[str, Callable[[MetricInfo], Metric]] = {
        "accuracy": metrics.Accuracy,
        "precision": metrics.Precision,
        "recall": metrics.Recall,
        "f1": metrics.LabelF1,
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
