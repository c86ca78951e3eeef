"""Whether an `eval` passes: a bar for each cell, and no significant fall from a baseline."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from schemalint.atomic import write_whole
from schemalint.callers.caller import Answer
from schemalint.callers.replies import Reading
from schemalint.compare.comparison import (
    Comparison,
    Marks,
    compare,
    compare_field,
    count_groups,
    field_means,
    marks,
)
from schemalint.compare.plan import GridPlan
from schemalint.compare.result import Cell, GateCheck, GateResult
from schemalint.data.formats import read_text
from schemalint.data.item import Item
from schemalint.errors import SchemalintError
from schemalint.llm.records import Failure, Reply
from schemalint.runs.measure import outcome_of
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.statistics import paired
from schemalint.stored import digest

# The one-sided chance of a false alarm, which the cells share. In all it is at most 5%.
METRIC_ALONE = 0.04
METRIC_BESIDE_GUARDS, GUARDS = 0.03, 0.02

_KIND = "schemalint eval baseline"
_SETTINGS = {
    *("schema_name", "model", "mode", "reasoning_effort"),
    *("prompt_number", "shots", "shot_reasoning"),
}
_REWRITE = "write it again with --write-baseline, from a version that you trust"
_NO_ANSWER = Answer({}, Reply(text="", finish="empty"), Reading(failure=Failure.EMPTY))


class StoredCell(BaseModel):
    settings: dict[str, Any]
    items: dict[str, Marks]


class Baseline(BaseModel):
    """The file that a gate compares with: each item's marks under a hash, and none of its text."""

    kind: str = _KIND
    format_version: Literal[1] = 1
    metric: str
    scorer: str  # its fingerprint
    cells: Annotated[list[StoredCell], Field(min_length=1)]

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            raise SchemalintError(f"there is no baseline {path}: add --write-baseline to make it")
        try:
            return cls.model_validate_json(text := read_text(path))
        except ValidationError as error:
            if _KIND not in text:
                raise _foreign(path) from None
            first = error.errors()[0]
            cause = " ".join([".".join(map(str, first["loc"])), first["msg"]]).strip()
            raise SchemalintError(
                f"{path} is damaged ({cause}): restore it, or {_REWRITE}"
            ) from None

    def write(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, _spread(self.model_dump(mode="json"), depth=4) + "\n")
        except OSError as error:
            raise SchemalintError(
                f"cannot write {path}: {error.strerror}. The replies are stored: mend that, "
                "and run the command again without --fresh"
            ) from None


class Gate:
    """Making one checks the gate against the plan, before any call is paid for.

    Each bar and each test must be one that a service with no usable answer would fail.
    """

    def __init__(self, plan: GridPlan) -> None:
        self._plan, self._path, self._bar = plan, plan.grid.baseline, plan.grid.fail_under
        self._metric, self._guards = plan.metric, list(dict.fromkeys(plan.task.options.guard))
        self._stored: list[StoredCell] = []  # for each cell
        self.notices: list[str] = []
        if self._guards and self._path is None and len(plan.cells) == 1:
            self.notices.append("--guard has nothing to compare with: add --baseline or --against")
        if self._path is None and self._bar is None:
            return
        if not (labelled := [item for item in plan.items if item.labels]):
            raise SchemalintError(
                "a gate needs labels: name their column with --label FIELD=COLUMN"
            )
        self._ids = {item.row: _item_id(item, plan.task.dataset.inputs) for item in labelled}
        self._dead = self._marks([outcome_of(i, _NO_ANSWER, plan.task.scorer) for i in labelled])
        if self._bar is not None:
            self._check_bar(self._bar)
        if self._path is None:
            return
        if not plan.grid.write_baseline:
            self._load(self._path)
            return
        if self._path.exists() and (text := read_text(self._path)).strip() and _KIND not in text:
            raise _foreign(self._path)
        self._check_size()

    def judge(
        self, cells: Sequence[Cell], outcomes: Mapping[int, Sequence[Outcome]]
    ) -> GateResult | None:
        """`outcomes` are by cell, after any recovery, and under the first schema's names."""
        if self._path is None and self._bar is None:
            return None
        result = GateResult(fail_under=self._bar, baseline=str(self._path or "") or None)
        now = {position: self._marks(each) for position, each in outcomes.items()}
        if self._path and self._plan.grid.write_baseline:
            for position, each in now.items():
                remedy = "It was not written. Add rows, or give partial credit with --metric score"
                self._check_can_fail(position, each, remedy)
            stored = [StoredCell(settings=_settings(cells[p]), items=now[p]) for p in now]
            metric, scorer = self._metric.info.name, self._plan.task.scorer.fingerprint
            Baseline(metric=metric, scorer=scorer, cells=stored).write(self._path)
            result.written = True
        for position in now if self._stored else ():
            result.checks += self._checks(position, self._stored[position].items, now[position])
        if self._stored or self._bar is not None:
            result.not_run = [position for position in range(len(cells)) if position not in now]
        if self._bar is not None:
            levels = {p: (cells[p].recovered or cells[p]).metric or 0.0 for p in now}
            result.below_bar = [p for p, level in levels.items() if round(level, 12) < self._bar]
        worse = any(check.failed for check in result.checks)
        result.passed = not (worse or result.not_run or result.below_bar)
        return result

    def _check_bar(self, bar: float) -> None:
        if (info := self._metric.info).lower_is_better:
            raise SchemalintError(
                f"--fail-under suits no {info.title}, where lower is better: gate with --baseline"
            )
        if not (0 if info.is_rate else -1) <= bar <= 1:
            scale = "rate from 0" if info.is_rate else "value from -1"
            raise SchemalintError(f"--fail-under takes a {scale} to 1, not {bar:g}")
        if round(bar, 12) <= self._metric.value([each.metric for each in self._dead.values()]):
            raise SchemalintError(
                f"--fail-under {bar:g} could never fail, not even if every answer were wrong: "
                "raise it"
            )

    def _check_size(self) -> None:
        """Refuse items that are too few to show a fall from all right to all wrong."""
        groups, alpha = [each.group for each in self._dead.values() if each.metric], self._alpha()
        have = count_groups(groups) or len(groups)
        needed = next(n for n in count(1) if paired([1] * n, [0] * n, alpha=alpha).high < 0)
        if have < needed:
            raise SchemalintError(
                f"a gate could never fail on so few unrelated items ({have}), not even on a fall "
                f"from 100% to 0%: it needs at least {needed}. Add rows, or use --fail-under alone"
            )

    def _check_can_fail(self, position: int, stored: Mapping[str, Marks], remedy: str) -> None:
        for check in self._checks(position, stored, self._dead):
            if check.failed:
                continue
            title, level = self._metric.info.title, f"{check.baseline:.0%}"
            if check.field is not None:
                title = f"guarded field {check.field}"
                remedy = f"Add rows on which {check.field} is right, or leave out its --guard"
            elif not self._metric.info.is_rate:
                level = f"{check.baseline:.3g}"
            elif zero := [f for f, mean in field_means(list(stored.values())).items() if not mean]:
                remedy += f". No answer had {', '.join(zero)} right: --compare can be more lenient"
            raise SchemalintError(
                f"a gate on this baseline could never fail: in cell {position + 1}, the {title} "
                f"is {level} on {check.n:,} items, so even a service with no right answer would "
                f"not be significantly worse. {remedy}"
            )

    def _load(self, path: Path) -> None:
        baseline, plan = Baseline.read(path), self._plan
        if baseline.metric != self._metric.info.name:
            raise SchemalintError(
                f"{path} is for another metric: give --metric {baseline.metric}, or {_REWRITE}"
            )
        if baseline.scorer != plan.task.scorer.fingerprint:
            raise SchemalintError(
                f"{path} was written with other --compare or --scorer settings, so its scores "
                f"can't be compared with these: undo that change, or {_REWRITE}"
            )
        self._check_size()
        self._stored = _matched([cell.blank for cell in plan.cells], baseline.cells, path)
        ids = self._dead.keys()
        for position, stored in enumerate(self._stored):
            self._leave_out_prose(stored)
            common = ids & stored.items.keys()
            if not common or 2 * len(common) < min(len(ids), len(stored.items)):
                raise SchemalintError(
                    f"{path} has only {len(common):,} of these {len(ids):,} items: give the data, "
                    f"--limit and --seed that it was written with, or {_REWRITE}"
                )
            for name in self._guards:
                if not any(name in stored.items[each].fields for each in common):
                    raise SchemalintError(f"{path} has no scores for --guard {name}: {_REWRITE}")
            try:
                self._metric.value([each.metric for each in stored.items.values()])
            except (TypeError, ValueError, LookupError):
                raise SchemalintError(f"{path} is damaged: restore it, or {_REWRITE}") from None
            self._check_can_fail(position, stored.items, f"Add rows, and {_REWRITE}")
        if new := len(ids - common):
            self.notices.append(f"items that {path} lacks, and the gate leaves out: {new:,}")

    def _leave_out_prose(self, stored: StoredCell) -> None:
        """Where the baseline scored a field that is now left out, add its marks up without it."""
        name, task = self._metric.info.name, self._plan.task
        if name not in ("accuracy", "score") or task.options.scorer is not None:
            return
        for item in self._plan.items:
            old = stored.items.get(self._ids.get(item.row, ""))
            prose = (item.whole_answer or {}).keys() - item.labels.keys()
            if old and prose & old.fields.keys():
                score = fmean(old.fields.get(field, 0.0) for field in item.labels)
                old.metric = None, score if name == "score" else float(score >= 1)

    def _alpha(self, guard: str | None = None) -> float:
        """The two-sided level of one cell's test of the metric, or of a guarded field."""
        if guard is not None:
            return 2 * GUARDS / len(self._plan.cells) / len(self._guards)
        return 2 * (METRIC_BESIDE_GUARDS if self._guards else METRIC_ALONE) / len(self._plan.cells)

    def _marks(self, outcomes: Sequence[Outcome]) -> dict[str, Marks]:
        """By item. Copies of a row share one reply and one id, so they count once."""
        known = [outcome for outcome in outcomes if outcome.row in self._ids]
        ids = [self._ids[outcome.row] for outcome in known]
        found = dict(zip(ids, marks(known, self._metric), strict=True))
        return {each: found[each] for each in sorted(found)}

    def _checks(
        self, position: int, stored: Mapping[str, Marks], now: Mapping[str, Marks]
    ) -> Iterator[GateCheck]:
        both = [each for each in now if each in stored]
        counted = [each for each in both if stored[each].metric and now[each].metric]
        before, after = ([side[each] for each in counted] for side in (stored, now))
        found: dict[str | None, Comparison] = {
            None: compare(before, after, self._metric, self._alpha())
        }
        before, after = ([side[each] for each in both] for side in (stored, now))
        found |= {
            name: compare_field(name, before, after, self._alpha(name)) for name in self._guards
        }
        for name, each in found.items():
            figures = each.model_dump()
            figures["current"] = figures["best"]
            yield GateCheck(cell=position, field=name, failed=each.verdict() == "worse", **figures)


def _matched(cells: Sequence[Cell], stored: Sequence[StoredCell], path: Path) -> list[StoredCell]:
    """The stored cell with the same settings, or else the only one, or the one in its place."""
    matched = []
    for position, cell in enumerate(cells):
        same = [each for each in stored if each.settings == _settings(cell)]
        if not same and len(stored) not in (1, len(cells)):
            raise SchemalintError(
                f"none of the {len(stored)} cells in {path} is like cell {position + 1}: "
                f"give the options that it was written with, or {_REWRITE}"
            )
        matched.append(same[0] if same else stored[min(position, len(stored) - 1)])
    return matched


def _foreign(path: Path) -> SchemalintError:
    return SchemalintError(
        f"{path} is not a baseline of `eval`: name a new file, and add --write-baseline to make it"
    )


def _settings(cell: Cell) -> dict[str, Any]:
    return cell.model_dump(mode="json", include=_SETTINGS, exclude_none=True)


def _item_id(item: Item, inputs: Sequence[str]) -> str:
    """It outlasts a change to the template, the order of the rows or the names of the fields."""
    whole = item.whole_answer or item.labels
    labels = sorted(json.dumps(label, sort_keys=True) for label in whole.values())
    return digest([sorted(map(item.text, inputs)), labels])[:16]


def _spread(value: Any, depth: int, indent: str = "") -> str:
    """JSON with a line for each item, so that a diff shows which have changed."""
    if not (depth and value and isinstance(value, dict | list)):
        return json.dumps(value)
    is_object, inner = isinstance(value, dict), indent + " "
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    lines = (
        inner + f"{json.dumps(key)}: " * is_object + _spread(each, depth - 1, inner)
        for key, each in pairs
    )
    opening, closing = "{}" if is_object else "[]"
    return f"{opening}\n" + ",\n".join(lines) + f"\n{indent}{closing}"
