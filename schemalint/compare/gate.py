"""Whether an `eval` passes: a bar for each cell, and no significant fall from a baseline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path
from statistics import fmean

from schemalint.callers.caller import Answer
from schemalint.callers.replies import Reading
from schemalint.compare.baseline import (
    REWRITE,
    Baseline,
    Scores,
    StoredCell,
    check_writable,
    item_id,
    settings_of,
)
from schemalint.compare.plan import GridPlan
from schemalint.compare.result import Cell, GateCheck, GateResult
from schemalint.errors import SchemalintError
from schemalint.llm.records import Failure, Reply
from schemalint.runs.measure import outcome_of
from schemalint.scoring.metrics import ACCURACY, Metric
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.resampling import Observation
from schemalint.scoring.statistics import paired

# The one-sided chance of a false alarm, which the cells share. In all it is at most 5%.
METRIC_ALONE = 0.04
METRIC_BESIDE_GUARDS, GUARDS = 0.03, 0.02
_NO_ANSWER = Answer({}, Reply(text="", finish="empty"), Reading(failure=Failure.EMPTY))


class Gate:
    """Making one checks the baseline against the plan, before any call is paid for.

    Each bar and each test must be one that a service with no usable answer would fail.
    """

    def __init__(self, plan: GridPlan) -> None:
        self._plan, self._path, self._bar = plan, plan.grid.baseline, plan.grid.fail_under
        self._guards = list(dict.fromkeys(plan.task.options.guard))
        self._stored: list[StoredCell] = []  # for each cell
        self.notices: list[str] = []
        labelled = [item for item in plan.items if item.labels]
        if not labelled and (self._path or self._bar is not None):
            raise SchemalintError(
                "a gate needs labels: name their column with --label FIELD=COLUMN"
            )
        is_gated = self._path or self._bar is not None
        self._dead = [outcome_of(i, _NO_ANSWER, plan.task.scorer) for i in labelled if is_gated]
        self._check_bar()
        inputs = plan.task.dataset.inputs
        self._ids = {item.row: item_id(item, inputs) for item in labelled} if self._path else {}
        if self._path:
            self._check_size()
        if self._path and plan.grid.write_baseline:
            check_writable(self._path)
        elif self._path:
            self._load(self._path)
        elif self._guards and len(plan.cells) == 1:
            self.notices.append("--guard has nothing to compare with: add --baseline or --against")

    def _check_bar(self) -> None:
        if self._bar is None:
            return
        if (info := self._plan.metric.info).lower_is_better:
            raise SchemalintError(
                f"--fail-under suits no {info.title}, where lower is better: gate with --baseline"
            )
        if not (0 if info.is_rate else -1) <= self._bar <= 1:
            scale = "rate from 0" if info.is_rate else "value from -1"
            raise SchemalintError(f"--fail-under takes a {scale} to 1, not {self._bar:g}")
        if self._bar <= self._plan.metric.value(self._dead):
            raise SchemalintError(
                f"--fail-under {self._bar:g} could never fail, not even if every answer were "
                "wrong: raise it"
            )

    def _check_size(self) -> None:
        """Refuse items that are too few to show a fall from all right to all wrong."""
        have, risk = len(self._scores(self._dead)), self._risk(None)
        needed = next(n for n in count(1) if paired([1] * n, [0] * n, alpha=2 * risk).is_worse)
        if have < needed:
            raise SchemalintError(
                f"a gate on {have} distinct labelled items could never fail, not even on a fall "
                f"from 100% to 0%: it needs at least {needed}. Add rows, or use --fail-under alone"
            )

    def _check_can_fail(self, position: int, stored: Mapping[str, Scores], remedy: str) -> None:
        for check in self._checks(position, stored, self._scores(self._dead)):
            if check.failed:
                continue
            title = check.field or self._plan.metric.info.title
            is_rate = check.field or self._plan.metric.info.is_rate
            level = f"{check.baseline:.0%}" if is_rate else f"{check.baseline:.3g}"
            if check.field is not None:
                remedy = f"Add rows that label {check.field}, or leave out its --guard"
            elif zero := [f for f, rate in _field_means(stored).items() if not rate]:
                remedy = f"No answer had {', '.join(zero)} right: see --compare. {remedy}"
            raise SchemalintError(
                f"a gate on this baseline could never fail: cell {position + 1} is at {level} "
                f"({title}) on {check.n:,} items, so even a service with no right answer would "
                f"not be significantly worse. {remedy}"
            )

    def _risk(self, guard: str | None) -> float:
        if guard is not None:
            return GUARDS / len(self._plan.cells) / len(self._guards)
        return (METRIC_BESIDE_GUARDS if self._guards else METRIC_ALONE) / len(self._plan.cells)

    def _load(self, path: Path) -> None:
        baseline, plan = Baseline.read(path), self._plan
        if baseline.metric != plan.metric.info.name:
            raise SchemalintError(
                f"{path} is for another metric: give --metric {baseline.metric}, or {REWRITE}"
            )
        if baseline.scorer != plan.task.scorer.fingerprint:
            raise SchemalintError(
                f"{path} was written with other --compare or --scorer settings, so its scores "
                f"can't be compared with these: undo that change, or {REWRITE}"
            )
        self._stored = _matched([cell.blank for cell in plan.cells], baseline.cells, path)
        ids = set(self._ids.values())
        for position, stored in enumerate(self._stored):
            common = ids & stored.items.keys()
            if not common or 2 * len(common) < min(len(ids), len(stored.items)):
                raise SchemalintError(
                    f"{path} has only {len(common):,} of these {len(ids):,} items: give the data, "
                    f"--limit and --seed that it was written with, or {REWRITE}"
                )
            for name in self._guards:
                if not any(name in stored.items[each].fields for each in common):
                    raise SchemalintError(f"{path} has no scores for --guard {name}: {REWRITE}")
            try:
                plan.metric.value([scores.metric for scores in stored.items.values()])
            except (TypeError, ValueError, LookupError):
                raise SchemalintError(f"{path} is damaged: restore it, or {REWRITE}") from None
            self._check_can_fail(position, stored.items, f"Add rows, and {REWRITE}")
        if new := len(ids - common):
            self.notices.append(f"items that {path} lacks, and the gate leaves out: {new:,}")

    def judge(
        self, cells: Sequence[Cell], outcomes: Mapping[int, Sequence[Outcome]]
    ) -> GateResult | None:
        """`outcomes` are by cell, after any recovery, and under the first schema's names."""
        if self._path is None and self._bar is None:
            return None
        result = GateResult(fail_under=self._bar, baseline=str(self._path or "") or None)
        scores = {position: self._scores(each) for position, each in outcomes.items()}
        if self._path and self._plan.grid.write_baseline:
            for position, each in scores.items():
                remedy = "It was not written: add rows, or judge by --metric score"
                self._check_can_fail(position, each, remedy)
            stored = [
                StoredCell(settings=settings_of(cells[p]), items=s) for p, s in scores.items()
            ]
            metric, scorer = self._plan.metric.info.name, self._plan.task.scorer.fingerprint
            Baseline(metric=metric, scorer=scorer, cells=stored).write(self._path)
            result.written = True
        if self._stored:
            for position, each in scores.items():
                result.checks += self._checks(position, self._stored[position].items, each)
        if self._stored or self._bar is not None:
            result.not_run = [position for position in range(len(cells)) if position not in scores]
        if self._bar is not None:
            levels = {p: (cells[p].recovered or cells[p]).metric or 0.0 for p in scores}
            result.below_bar = [p for p, level in levels.items() if round(level, 12) < self._bar]
        worse = any(check.failed for check in result.checks)
        result.passed = not (worse or result.not_run or result.below_bar)
        return result

    def _scores(self, outcomes: Sequence[Outcome]) -> dict[str, Scores]:
        """Copies of a row share one reply, so they count once."""
        observe = self._plan.metric.observe
        scores = {
            self._ids[outcome.row]: Scores(metric=observe(outcome), fields=outcome.fields)
            for outcome in outcomes
            if outcome.row in self._ids
        }
        return dict(sorted(scores.items()))

    def _checks(
        self, position: int, stored: Mapping[str, Scores], scores: Mapping[str, Scores]
    ) -> Iterator[GateCheck]:
        pairs = [(stored[each], now) for each, now in scores.items() if each in stored]
        seen = [(old.metric, new.metric) for old, new in pairs if old.metric and new.metric]
        yield _check(position, None, self._plan.metric, seen, self._risk(None))
        for name in self._guards:
            # A scoring function's own fields are missing from a failed reply, which scores 0.
            seen = [
                ((None, old.fields.get(name, 0.0)), (None, new.fields.get(name, 0.0)))
                for old, new in pairs
                if name in old.fields or name in new.fields
            ]
            yield _check(position, name, ACCURACY, seen, self._risk(name))


def _field_means(stored: Mapping[str, Scores]) -> dict[str, float]:
    marks = [scores.fields for scores in stored.values()]
    names = dict.fromkeys(name for fields in marks for name in fields)
    return {name: fmean(fields[name] for fields in marks if name in fields) for name in names}


def _check(
    cell: int,
    field: str | None,
    metric: Metric,
    pairs: Sequence[tuple[Observation, Observation]],
    risk: float,
) -> GateCheck:
    before, after = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    paired = metric.compare(before, after, alpha=2 * risk)
    return GateCheck(
        cell=cell,
        field=field,
        n=len(pairs),
        baseline=metric.value(before),
        current=metric.value(after),
        confidence=1 - 2 * risk,
        failed=paired.is_worse,
        **asdict(paired),
    )


def _matched(cells: Sequence[Cell], stored: Sequence[StoredCell], path: Path) -> list[StoredCell]:
    """The stored cell with the same settings, or else the only one, or the one in its place."""
    matched = []
    for position, cell in enumerate(cells):
        same = [each for each in stored if each.settings == settings_of(cell)]
        if not same and len(stored) not in (1, len(cells)):
            raise SchemalintError(
                f"none of the {len(stored)} cells in {path} is like cell {position + 1}: "
                f"give the options that it was written with, or {REWRITE}"
            )
        matched.append(same[0] if same else stored[min(position, len(stored) - 1)])
    return matched
