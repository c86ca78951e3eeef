"""The content of `result.json`, for `eval`, `optimize` and `confirm`. Rates run from 0 to 1."""

import json
import textwrap
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from schemalint.callers.caller import CallerKind
from schemalint.compare.comparison import Comparison
from schemalint.edits import Edit
from schemalint.errors import SchemalintError
from schemalint.llm.records import Mode
from schemalint.rewrite.plan import RewritePlan
from schemalint.runs import migrate
from schemalint.scoring.outcome import Diagnosis, MetricInfo, Outcome, Regression

Interval = tuple[float, float]  # at 95%

RESULT = "result.json"
Sent = dict[str, Any] | list[Any]  # It is a JSON Schema, or a list of tools.
_FORMAT_VERSION = 1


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
    groups: int | None = None  # how many unrelated groups those form, if that is fewer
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


class CellLead(BaseModel):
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
    """One combination of schema, model, mode, effort, prompt and shots, rated before recovery."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    schema_name: str = Field(alias="schema")
    model: str
    mode: Mode
    reasoning_effort: str | None = None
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
    reasoning_tokens: float = 0.0  # a part of the output
    seconds: float = 0.0
    requests: float = 1.0  # the mean for an item
    cost: float | None = None  # of the first replies together; None if the price is unknown
    comparison: CellLead | None = None  # with the first cell that ran, like the last three
    diagnosis: list[Diagnosis] = []
    json_schema: Sent = {}
    outcomes: list[Outcome] = []
    names: dict[str, str] = {}  # this schema's field for each that the first is judged on
    difference: Difference | None = None
    regressions: list[Regression] = []
    broken_guards: list[str] = []


class Spread(BaseModel):
    """How far the share of wholly right items moves across the prompts, all else being equal."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    schema_name: str = Field(alias="schema")
    model: str
    mode: Mode
    reasoning_effort: str | None = None
    shots: int
    shot_reasoning: bool
    prompts: int
    lowest: float
    highest: float
    mean: float


class Ranking(BaseModel):
    """Cells go by their position in `results`. One that breaks a guard is left out."""

    best: int
    lead: CellLead  # against the runner-up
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
    """What `eval` measured."""

    format_version: int = _FORMAT_VERSION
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


class CallFigures(BaseModel):
    """What one held-out item took, on average."""

    input_tokens: float
    output_tokens: float
    seconds: float
    cost: float | None  # dollars
    requests: float = 1.0  # to the model
    reasoning_tokens: float = 0.0  # a part of the output

    @property
    def tokens(self) -> float:
        return self.input_tokens + self.output_tokens


def call_figures(outcomes: Sequence[Outcome]) -> CallFigures:
    replies = [outcome.reply for outcome in outcomes]
    costs = [reply.cost for reply in replies if reply.cost is not None]
    return CallFigures(
        input_tokens=fmean(reply.input_tokens for reply in replies),
        output_tokens=fmean(reply.output_tokens for reply in replies),
        reasoning_tokens=fmean(reply.reasoning_tokens for reply in replies),
        seconds=fmean(reply.seconds for reply in replies),
        requests=fmean(outcome.requests for outcome in outcomes),
        cost=fmean(costs) if len(costs) == len(replies) else None,
    )


class TeacherLabels(BaseModel):
    """The model that labelled rows, and how it did on rows that have labels of their own."""

    model: str
    labelled: int
    checked: int = 0
    accuracy: float | None = None


class LeaderboardRow(BaseModel):
    """A candidate's record on the search items, which flatters the winner."""

    number: int
    summary: str
    edits: list[Edit]
    mode: Mode
    origin: str
    status: Literal["winner", "finalist", "dropped", "rejected"]
    n: int
    accuracy: float
    tokens: float  # a call, input and output together
    output_tokens: float
    seconds: float
    note: str | None = None
    quotes_input: bool = False


class Progress(BaseModel):
    """The leader's field score on the search items after a number of calls."""

    calls: int
    leader: int
    accuracy: float


class EditEvidence(BaseModel):
    """Why an edit was tried, and what leaving it out cost on `n` search items, if measured."""

    edit: Edit
    summary: str
    reason: str
    n: int = 0
    effect: float | None = None
    low: float | None = None
    high: float | None = None
    quotes_input: bool = False  # it would put text from the user's inputs into source code


class ItemPair(BaseModel):
    baseline: Outcome
    best: Outcome

    @property
    def gain(self) -> float:
        """By the result's metric, as the paired test counts it."""
        before, after = (
            o.score if o.merit is None else o.merit for o in (self.baseline, self.best)
        )
        return after - before


def paired_up(before: Sequence[Outcome], after: Sequence[Outcome]) -> list[ItemPair]:
    return [ItemPair(baseline=a, best=b) for a, b in zip(before, after, strict=True)]


def sides_of(pairs: Collection[ItemPair]) -> tuple[list[Outcome], list[Outcome]]:
    return [pair.baseline for pair in pairs], [pair.best for pair in pairs]


class OptimizeResult(BaseModel):
    """What `optimize` or `confirm` found."""

    format_version: int = _FORMAT_VERSION
    command: Literal["optimize", "confirm"] = "optimize"
    verdict: Literal["improved", "keep"]
    schema_name: str
    model: str
    mode: Mode
    reasoning_effort: str | None = None  # the original's, if it was set
    measured: CallerKind = "prompt"
    seed: int
    calls: int
    cost: float | None
    edits: list[Edit]  # empty on "keep"
    metric: MetricInfo = MetricInfo()
    objective: Literal["accuracy", "cost"] = "accuracy"
    margin: float | None = None  # the loss that the objective "cost" accepts
    holdout: Comparison
    regressions: list[Regression] = []
    labelled_by: Literal["data", "teacher"] = "data"  # "teacher": the gain is agreement with it
    teacher: TeacherLabels | None = None
    looks: int = 1  # the tests that this run has had, which share one 5% chance of a false gain
    labels_to_settle: int | None = None  # about how many more would settle an open verdict
    unused_rows: int = 0  # labelled rows that the run never used, for a second test
    stopped_by: str | None = None  # the cap that cut the search short, such as "--max-cost 0.5"
    baseline_call: CallFigures | None = None
    best_call: CallFigures | None = None
    holdout_used_before: bool = False  # by another search, which makes the verdict less sure
    challenger: int | None = None  # the number of the candidate that was checked
    new_mode: Mode | None = None  # a change that the user must make at the call
    new_model: str | None = None  # likewise
    new_reasoning_effort: str | None = None  # likewise
    json_schema: Sent = {}  # as measured, for the schema that is recommended
    original_json_schema: Sent = {}
    challenger_json_schema: Sent = {}  # the one that was checked, whatever the verdict
    rewrite: RewritePlan | None = None  # None on "keep", and for a class with no source
    evidence: list[EditEvidence] = []
    leaderboard: list[LeaderboardRow] = []
    progress: list[Progress] = []
    cheaper: LeaderboardRow | None = None
    baseline_diagnosis: list[Diagnosis] = []
    best_diagnosis: list[Diagnosis] = []
    notices: list[str] = []
    items: list[ItemPair] = []  # the held-out ones
    used_inputs: list[str] | None = None  # `input_digest` of each row that the search read

    @property
    def challenger_row(self) -> LeaderboardRow | None:
        """The candidate that was checked, whatever the verdict."""
        return next((row for row in self.leaderboard if row.number == self.challenger), None)


def read_result(path: Path) -> OptimizeResult | EvalResult:
    """The content of a `result.json`."""
    try:
        data = json.loads(path.read_bytes())
        version = data.get("format_version") if isinstance(data, dict) else None
        if not isinstance(version, int):
            raise SchemalintError(f"{path} is not a result that schemalint wrote")
        if version > _FORMAT_VERSION:
            raise SchemalintError(
                f"{path} is in format {version}, and this schemalint reads up to "
                f"{_FORMAT_VERSION}: upgrade schemalint"
            )
        if data.get("command") == "eval":
            return EvalResult.model_validate(data)
        return OptimizeResult.model_validate(migrate.search_result(data))
    except (FileNotFoundError, NotADirectoryError):
        if not path.parent.is_dir():
            raise SchemalintError(f"{path.parent} is not a run directory") from None
        raise SchemalintError(
            f"{path.parent} has no {RESULT}: if the run was stopped, its command resumes it"
        ) from None
    except OSError as error:
        raise SchemalintError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise SchemalintError(
        f"{path} is damaged ({textwrap.shorten(cause, 160)}): the run's command writes it again"
    )


def confirmed_result(run_dir: Path | None) -> OptimizeResult | None:
    """The verdict that `confirm` put in the place of a sealed run's own, if it did."""
    with suppress(SchemalintError):
        if run_dir and (result := read_result(run_dir / RESULT)).command == "confirm":
            return result
    return None
