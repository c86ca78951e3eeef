"""Scored replies as results store them, and how to read one field's label and answer from one."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

from schemalint.data.values import as_number, canonical, is_empty, is_object
from schemalint.llm.records import Failure, Reply
from schemalint.llm.secrets import ShownRequest


class Outcome(BaseModel):
    """One item's reply, checked and scored."""

    row: int
    input: str
    expected: dict[str, Any]
    slice: str | None = None
    request: ShownRequest
    group: str = ""  # `Item.group`
    requests: int = 1  # how many model requests were made for the row
    reply: Reply
    parsed: Any = None  # the reply's JSON: wire names, in the order of arrival
    values: dict[str, Any] | None = None  # once validated: attribute names
    valid_json: bool
    schema_valid: bool
    failure: Failure | None = None
    error: str | None = None
    score: float  # 0 to 1, with partial credit
    fields: dict[str, float]  # a score for each labelled field
    merit: float | None = None  # `Metric.item_score`, where that is not `score`
    cause: str | None = None  # the diagnosis of a wrong answer

    @property
    def correct(self) -> bool:
        return self.score >= 1


class Diagnosis(BaseModel):
    """The wrong answers that share a cause."""

    cause: str
    title: str
    remedy: str
    count: int
    fields: list[str] = []
    examples: list[Outcome] = []


class LabelToCheck(BaseModel):
    """A label against which every schema gave the same answer, so it may be the one at fault."""

    row: int
    field: str
    label: Any
    answer: Any


class MetricInfo(BaseModel):
    """What a result keeps of its metric. The defaults describe accuracy."""

    model_config = ConfigDict(frozen=True)

    name: str = "accuracy"  # as `--metric` takes it, with the field and the label spelt out
    title: str = "accuracy"
    field: str | None = None
    label: str | None = None
    is_rate: bool = True  # shown as a percentage, and its gain in points
    is_mean: bool = True  # over items, so one with two equal answers adds nothing to a gain
    lower_is_better: bool = False  # a positive gain is then a fall


class Regression(BaseModel):
    """A field whose mean score fell. Unless the fall is `significant`, chance may explain it."""

    field: str
    baseline: float | None
    best: float | None
    change: float | None = None  # `best` less `baseline`, which may be known when they are not
    p_value: float | None = 1.0
    significant: bool = False
    guarded: bool = False


EMPTY = "(empty)"
FAILED = "(no usable reply)"
ABSENT = object()

_LARGEST = 1e100  # keeps sums of squares finite


def leaves(labels: Mapping[str, Any], parent: str = "") -> Iterator[tuple[str, Any]]:
    """Each label with its dotted path. Objects are entered, and lists are not."""
    for name, label in labels.items():
        if is_object(label):
            yield from leaves(label, f"{parent}{name}.")
        else:
            yield parent + name, label


def at(data: Any, path: str, default: Any = None) -> Any:
    """The value at a dotted path. A key of a JSON Schema may itself have a dot."""
    if not isinstance(data, dict):
        return default
    top, _, rest = path.partition(".")
    return data[path] if path in data else at(data.get(top), rest, default)


def as_class(value: Any, *, exact: bool = False) -> str:
    """A value as the name of a class, the same for all that the comparison equates."""
    if is_empty(value):
        return EMPTY
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if exact and isinstance(value, str) else canonical(str(value))


def classes_of(outcome: Outcome, path: str, *, exact: bool = False) -> tuple[str, str]:
    """The true class and the one given. An answer that was scored right is the true one."""
    true, given = (as_class(at(x, path), exact=exact) for x in (outcome.expected, outcome.values))
    if outcome.values is None:
        return true, FAILED
    return true, true if outcome.fields.get(path, 0) >= 1 else given


def as_amount(value: Any) -> float | None:
    number = as_number(value)
    if number is None or (isinstance(number, float) and math.isnan(number)):
        return None
    return float(min(max(number, -_LARGEST), _LARGEST))
