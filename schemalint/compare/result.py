"""What `eval` measured: the content of `result.json`. Rates run from 0 to 1."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from schemalint.callers.caller import CallerKind
from schemalint.llm.records import Mode
from schemalint.scoring.outcome import Diagnosis, MetricInfo, Outcome, Regression

Interval = tuple[float, float]  # at 95%


class Rates(BaseModel):
    """Validity is over all `n` items, and the rest over those `labelled`. Of none, it is None."""

    n: int = 0
    valid_json: float | None = None
    schema_valid: float | None = None
    field_accuracy: float | None = None  # the mean over labelled fields
    accuracy: float | None = None  # every labelled field is right
    score: float | None = None  # the mean item score, with partial credit
    fields: dict[str, float] = {}
    intervals: dict[str, Interval] = {}  # under the names of the five rates, and "metric"
    labelled: int = 0
    metric: float | None = None  # what cells are compared and gated by: by default, `accuracy`


class RecoveryStep(BaseModel):
    """What one step did for the replies that were still unusable when it ran."""

    step: str  # "repair", "coerce", "re-ask 1", "re-ask 2", ...
    tried: int
    rescued: int  # now usable
    correct: int  # now usable, and right
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0


class Comparison(BaseModel):
    """A cell's gain in the metric over another, paired by item. A positive one is better."""

    against: int  # that cell's position in `results`, from 0
    gain: float
    low: float
    high: float
    p_value: float
    fixed: int
    broken: int


class Difference(BaseModel):
    """How often a cell's answer is not that of the first cell that ran. It needs no labels."""

    against: int
    fields: list[str]  # those compared, by the first schema's names
    count: int
    rows: list[int] = []  # the numbers of those items
    rate: float
    low: float
    high: float


class Cell(Rates):
    """One combination of schema, model, mode, prompt and shots. Rates are before recovery."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    schema_name: str = Field(alias="schema")
    model: str
    mode: Mode
    prompt: str | None = None
    prompt_number: int = 1  # among the prompts given, from 1
    shots: int = 0
    shot_reasoning: bool = False
    status: Literal["ok", "unsupported", "rejected"] = "ok"
    reason: str | None = None  # why the cell did not run
    slices: dict[str, Rates] = {}
    failures: dict[str, int] = {}  # unusable replies, by `Failure`
    recovery: list[RecoveryStep] = []
    recovered: Rates | None = None  # after recovery, if any was asked for
    input_tokens: float = 0.0  # the mean for a call
    output_tokens: float = 0.0
    seconds: float = 0.0
    requests: float = 1.0  # the mean for an item
    cost: float | None = None  # of the first replies together; None if the price is unknown
    comparison: Comparison | None = None  # with the first cell that ran, like the last three
    diagnosis: list[Diagnosis] = []
    json_schema: dict[str, Any] = {}
    outcomes: list[Outcome] = []
    names: dict[str, str] = {}  # this schema's field for each that the first is judged on
    difference: Difference | None = None
    regressions: list[Regression] = []
    broken_guards: list[str] = []

    @property
    def final_accuracy(self) -> float | None:
        return (self.recovered or self).accuracy


class Spread(BaseModel):
    """How far accuracy moves across the prompts, all else being equal."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    schema_name: str = Field(alias="schema")
    model: str
    mode: Mode
    shots: int
    shot_reasoning: bool
    prompts: int
    lowest: float
    highest: float
    mean: float


class Ranking(BaseModel):
    """Cells go by their position in `results`. One that breaks a guard is left out."""

    best: int
    lead: Comparison  # against the runner-up
    tied: list[int]  # the others that are not significantly worse than the best


class GateCheck(BaseModel):
    """The metric, or a guarded field, against the baseline on the `n` items that both have."""

    cell: int
    field: str | None
    n: int
    baseline: float
    current: float
    gain: float
    low: float
    high: float
    confidence: float  # of that interval. The check fails if all of it is below zero
    p_value: float
    fixed: int
    broken: int
    failed: bool


class GateResult(BaseModel):
    passed: bool = True
    fail_under: float | None = None
    below_bar: list[int] = []  # cells
    not_run: list[int] = []
    baseline: str | None = None  # its path
    written: bool = False  # the baseline was written, and not compared with
    checks: list[GateCheck] = []


class EvalResult(BaseModel):
    format_version: int = 1
    command: Literal["eval"] = "eval"
    seed: int
    measured: CallerKind = "prompt"
    calls: int  # all that the run has sent, retries and earlier attempts included
    cost: float | None
    reused: int = 0  # replies that this attempt took from earlier runs, for nothing
    slice_column: str | None = None
    metric: MetricInfo = MetricInfo()
    results: list[Cell]
    spreads: list[Spread] = []
    ranking: Ranking | None = None
    gate: GateResult | None = None
    notices: list[str] = []

    def summary(self) -> dict[str, Any]:
        """The result as JSON data, without the items."""
        bulky: Any = {
            "outcomes": True,
            "json_schema": True,
            "diagnosis": {"__all__": {"examples"}},
            "difference": {"rows"},
        }
        return self.model_dump(mode="json", exclude={"results": {"__all__": bulky}})
