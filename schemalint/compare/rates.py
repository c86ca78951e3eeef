"""From outcomes to the rates that `eval` reports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from schemalint.compare.comparison import count_groups
from schemalint.compare.result import Cell, Rates, Spread
from schemalint.scoring.metrics import ACCURACY, Accuracy, Metric
from schemalint.scoring.outcome import MetricInfo, Outcome
from schemalint.scoring.resampling import Observation
from schemalint.scoring.statistics import interval

NO_SLICE = "(none)"


@dataclass(frozen=True)
class _AllRight(Accuracy):
    def observe(self, outcome: Outcome) -> Observation:
        return None, float(outcome.correct)


def grid_metric(spec: str | None, metric: Metric) -> Metric:
    """`eval` judges by the share of wholly right items, or by the field score if that is named."""
    if metric != ACCURACY:
        return metric
    if (spec or "accuracy").strip().lower() == "accuracy":
        return _AllRight(MetricInfo(title="share wholly right"))
    return Accuracy(MetricInfo(name="score", title="field score"))


def labelled(outcomes: Iterable[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.expected]


def rates(outcomes: Sequence[Outcome], metric: Metric) -> Rates:
    scored = labelled(outcomes)
    axes = {
        "valid_json": [float(outcome.valid_json) for outcome in outcomes],
        "schema_valid": [float(outcome.schema_valid) for outcome in outcomes],
        "field_accuracy": [_field_accuracy(outcome) for outcome in scored],
        "accuracy": [float(outcome.correct) for outcome in scored],
        "score": [outcome.score for outcome in scored],
    }
    groups = count_groups([outcome.group for outcome in scored])
    found = Rates(n=len(outcomes), labelled=len(scored), fields=field_rates(scored), groups=groups)
    for axis, scores in axes.items():
        if scores:
            counted = outcomes if axis in ("valid_json", "schema_valid") else scored
            setattr(found, axis, fmean(scores))
            found.intervals[axis] = interval(scores, [outcome.group for outcome in counted])
    if any(map(metric.observe, scored)):
        found.metric, found.intervals["metric"] = metric.value(scored), metric.interval(scored)
    return found


def field_rates(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """Each field's mean score over the items that label it. An unusable reply scores 0."""
    usable = [outcome for outcome in outcomes if outcome.values is not None]
    # A scoring function names fields of its own, but is only shown usable replies.
    names = dict.fromkeys(name for outcome in usable or outcomes for name in outcome.fields)
    with_labels = {name for outcome in outcomes for name in outcome.expected}
    return {
        name: fmean(
            outcome.fields.get(name, 0.0)
            for outcome in outcomes
            if name in outcome.fields or (outcome.values is None and _top(name) not in with_labels)
        )
        for name in names
    }


def slice_rates(outcomes: Sequence[Outcome], metric: Metric) -> dict[str, Rates]:
    slices = defaultdict(list)
    for outcome in outcomes:
        slices[outcome.slice or NO_SLICE].append(outcome)
    return {name: rates(members, metric) for name, members in slices.items()}


def spreads(cells: Sequence[Cell]) -> list[Spread]:
    settings = {"schema_name", "model", "mode", "reasoning_effort", "shots", "shot_reasoning"}
    groups = defaultdict(list)
    for cell in cells:
        if cell.accuracy is not None:
            groups[tuple(cell.model_dump(include=settings).items())].append(cell.accuracy)
    return [
        Spread(
            **dict(key), prompts=len(each), lowest=min(each), highest=max(each), mean=fmean(each)
        )
        for key, each in groups.items()
        if len(each) > 1
    ]


def total_cost(costs: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return total


def _field_accuracy(outcome: Outcome) -> float:
    scores = [score for name, score in outcome.fields.items() if name == _top(name)]
    return fmean(scores) if scores else outcome.score


def _top(path: str) -> str:
    return path.partition(".")[0]
