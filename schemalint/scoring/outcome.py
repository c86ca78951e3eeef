"""Scored replies, as results store them."""

from typing import Any

from pydantic import BaseModel, ConfigDict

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
