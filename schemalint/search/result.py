"""What `optimize` or `confirm` found: the content of `result.json`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel

from schemalint.callers.caller import CallerKind
from schemalint.edits import Edit
from schemalint.llm.records import Mode
from schemalint.rewrite.plan import RewritePlan
from schemalint.scoring.outcome import Diagnosis, MetricInfo, Outcome


class Disagreements(BaseModel):
    """The labels behind a gain that was estimated from the items on which two schemas differ."""

    differing: int  # of the held-out items
    labelled: int  # of those that differ


class Holdout(BaseModel):
    """The comparison that decides the verdict, in the units of the result's metric."""

    n: int
    baseline: float | None  # None where only disagreements were labelled
    best: float | None
    gain: float
    low: float
    high: float
    confidence: float = 0.95  # of `low` and `high`; higher at each later look
    p_value: float
    fixed: int
    broken: int
    baseline_fields: dict[str, float] = {}
    best_fields: dict[str, float] = {}
    disagreements: Disagreements | None = None


class Regression(BaseModel):
    """A field that got worse. Its rates are None where only disagreements were labelled."""

    field: str
    baseline: float | None
    best: float | None
    change: float | None = None
    p_value: float | None = None
    guarded: bool = False


class CallFigures(BaseModel):
    """What one held-out item took, on average."""

    input_tokens: float
    output_tokens: float
    seconds: float
    cost: float | None  # dollars
    requests: float = 1.0  # to the model


def call_figures(outcomes: Sequence[Outcome]) -> CallFigures:
    replies = [outcome.reply for outcome in outcomes]
    costs = [reply.cost for reply in replies if reply.cost is not None]
    return CallFigures(
        input_tokens=fmean(reply.input_tokens for reply in replies),
        output_tokens=fmean(reply.output_tokens for reply in replies),
        seconds=fmean(reply.seconds for reply in replies),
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
    """The leader's search accuracy after a number of calls."""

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


class OptimizeResult(BaseModel):
    format_version: int = 1
    command: Literal["optimize", "confirm"] = "optimize"
    verdict: Literal["improved", "keep"]
    schema_name: str
    model: str
    mode: Mode
    measured: CallerKind = "prompt"
    seed: int
    calls: int
    cost: float | None
    edits: list[Edit]  # empty on "keep"
    metric: MetricInfo = MetricInfo()
    objective: Literal["accuracy", "cost"] = "accuracy"
    margin: float | None = None  # the loss that the objective "cost" accepts
    holdout: Holdout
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
    json_schema: dict[str, Any] = {}  # as measured, for the schema that is recommended
    original_json_schema: dict[str, Any] = {}
    challenger_json_schema: dict[str, Any] = {}  # the one that was checked, whatever the verdict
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


def confirmed_result(run_dir: Path | None) -> OptimizeResult | None:
    """The verdict that `confirm` put in the place of a sealed run's own, if it did."""
    with suppress(OSError, ValueError):
        if run_dir is not None:
            data = json.loads((run_dir / "result.json").read_bytes())
            result = OptimizeResult.model_validate(data)
            return result if result.command == "confirm" else None
    return None
