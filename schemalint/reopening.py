"""Opens the comparison of a finished `optimize` or `eval` from its run directory."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from schemalint.callers.built_prompt import BuiltPrompt
from schemalint.callers.caller import Caller, wait_for
from schemalint.compare.asking import Side, as_first
from schemalint.compare.comparison import Comparison
from schemalint.compare.contest import Contest, Settings, digest_of
from schemalint.compare.options import Grid
from schemalint.compare.plan import GridPlan, PlannedCell, open_grid
from schemalint.compare.record import forget_verdicts
from schemalint.compare.result import (
    RESULT,
    Cell,
    EvalResult,
    ItemPair,
    OptimizeResult,
    call_figures,
    read_result,
)
from schemalint.data.dataset import KeepUnlabelled
from schemalint.data.formats import Source
from schemalint.data.groups import input_digest
from schemalint.data.split import shuffled
from schemalint.edits import Edit
from schemalint.errors import SchemalintError
from schemalint.report.run_dir import read_run
from schemalint.rewrite.plan import chosen_plan
from schemalint.runs import migrate
from schemalint.runs.databases import STORE_FILE
from schemalint.runs.measure import Setup
from schemalint.runs.run_file import RunFile, differences
from schemalint.runs.saved_task import SavedTask, restore
from schemalint.runs.staleness import CHANGED, find_change
from schemalint.runs.store import Store
from schemalint.runs.task import Task, find_target, open_task
from schemalint.schema.json_tree import without
from schemalint.scoring.outcome import Outcome
from schemalint.search.against import exact_edits
from schemalint.search.optimizer import checked_sides
from schemalint.search.options import NO_PROPOSER, SearchOptions
from schemalint.search.other_models import OtherModels
from schemalint.targets.applying import MeasuredClass
from schemalint.targets.interpreter import executable, find_python
from schemalint.targets.target import target_of

_UNCHECKED = "Could not check that your function still makes the requests that were measured"
_OF_A_CALL = {"model", "mode", "reasoning_effort", "prompt", "shots", "shot_reasoning"}
_IN_PYTHON = "call schemalint.label or schemalint.confirm with"


@contextmanager
def reopen(run_dir: Path, settings: Settings, new_data: Source | None = None) -> Iterator[Contest]:
    """Inside, the working directory is the run's. `new_data` holds more labelled rows."""
    result = _result(run_dir)
    saved = SavedTask.read(run_dir)
    run_dir = run_dir.resolve()
    python = python_of(run_dir, settings.options.get("python"))
    options = saved.run_options({**settings.options, "out": run_dir, "python": python})
    with ExitStack() as stack:
        stack.enter_context(chdir(saved.working_directory(run_dir)))
        if edited := saved.edited_settings():
            raise SchemalintError(f"{CHANGED}: {edited}. Undo that, or run its command again")
        # Replaying sends the requests of the very log that it was opened on.
        data = new_data if options.replay and new_data else _data(saved, settings.rows, new_data)
        schema, *others = settings.schemas or saved.schemas
        if None in others or (schema is None and not (options.replay or options.tools)):
            raise SchemalintError(f"the run's schemas have no file: {_IN_PYTHON} schemas=")
        target = find_target(schema, data, options)
        if isinstance(result, EvalResult):
            grid = restore(Grid, saved.own_options)
            named = (target_of(each, python=options.python) for each in others if each is not None)
            targets = [target, *named]
            plan = stack.enter_context(open_grid(targets, data, options, grid, settings.notify))
            _check_unchanged(saved, plan.task, has_shots=any(grid.shots))
            contest = _of_grid(run_dir, result, _with_all_rows(plan, data), settings.cell)
        elif settings.cell is not None:
            raise SchemalintError("--cell is for the directory of an eval: leave it out")
        else:
            keep: KeepUnlabelled = "blank" if result.teacher else True
            opening = open_task(target, data, options, settings.notify, unlabelled=keep)
            task = stack.enter_context(opening)
            _check_unchanged(saved, task, has_shots=bool(options.shots))
            replaced = _replaced(stack, task, saved, settings)
            contest = _of_search(run_dir, result, task, replaced or task.caller)
        _check_requests(stack, contest, result, saved, settings)
        yield _with_new_rows(contest, new_data, settings) if new_data else contest


def python_of(run_dir: Path, given: Path | None = None) -> Path:
    """The interpreter in which a finished run's target is loaded."""
    if given is not None:
        return executable(given)
    with suppress(SchemalintError):
        return SavedTask.read(run_dir).interpreter(run_dir)
    return find_python(run_dir)


def change_since(run_dir: Path, result: OptimizeResult, python: Path | None = None) -> str:
    """Why a verdict no longer holds, in a sentence, or "" while it does. Nothing is sent."""
    is_applied, run_dir, python = False, run_dir.resolve(), python_of(run_dir, python)
    try:
        if result.rewrite is not None:
            measured = MeasuredClass(run_dir, result.rewrite, python)
            if not (is_applied := measured.has(result.rewrite)):
                if measured.has(chosen_plan(run_dir, result.rewrite)):
                    return ""  # A part of the rewrite was written, and is called unmeasured.
                measured.check_unchanged()
    except SchemalintError as error:
        return f"{error}."
    try:
        saved = SavedTask.read(run_dir)
    except SchemalintError as error:
        return f"{_UNCHECKED}: {error}" if result.measured == "call" else ""
    with chdir(saved.working_directory(run_dir)):
        if not is_applied and (left_out := _left_out_of_patch(saved, result, python)):
            return left_out
        try:
            change = saved.edited_settings()
            if not change and result.measured == "call":
                change = _change_in_call(run_dir, saved, result, is_applied, python)
        except SchemalintError as error:
            # The rows or the keys may not be at hand. Unedited files are then enough.
            is_unedited = saved.files and (is_applied or not saved.edited_files())
            return "" if is_unedited else f"{_UNCHECKED}: {error}"
    return change and f"{CHANGED}: {change}."


def _left_out_of_patch(saved: SavedTask, result: OptimizeResult, python: Path) -> str:
    """What the class that an `eval` measured has, and its confirmed patch would not write."""
    first, *others = saved.schemas
    for spec in others if first and result.rewrite else ():
        with suppress(SchemalintError):
            other = target_of(spec or "", python=python)
            schemas = (other.variant().json_schema, result.json_schema)
            bare = (without(each, "title") if isinstance(each, dict) else each for each in schemas)
            if len(set(map(json.dumps, bare))) == 1:
                return exact_edits(target_of(first or "", python=python), other)[1]
    return ""


def _change_in_call(
    run_dir: Path, saved: SavedTask, result: OptimizeResult, is_applied: bool, python: Path
) -> str:
    options = saved.run_options({"out": run_dir, "python": python})
    options = replace(options, agree=lambda reason: False)
    with ExitStack() as stack:
        data = _data(saved, None, None)
        target = find_target(saved.schemas[0], data, options)
        task = stack.enter_context(open_task(target, data, options, unlabelled=True))
        edited = "" if is_applied else _edited_files(saved, task)
        if "request" not in task.caller.identity:  # It shows no request unless it may connect.
            return edited
        sides = checked_sides(task, result, None)
        if is_applied:  # The program as it stands is then the challenger.
            best = [pair.best for pair in result.items if "body" in pair.best.request]
            sides = [(sides[0][0], best)]
        return wait_for(_first_change(task, sides, _stores(stack, run_dir), edited))


def _check_requests(
    stack: ExitStack,
    contest: Contest,
    result: OptimizeResult | EvalResult,
    saved: SavedTask,
    settings: Settings,
) -> None:
    """Refuse a run whose requests have changed, and forget later answers whose requests have."""
    task, run_dir = contest.task, contest.run_dir
    if "api_base" in settings.options and task.caller.kind != "call":
        return  # The user says that the run's model is now at this address.
    stores, edited = _stores(stack, run_dir), _edited_files(saved, task)
    old, new = contest.original.setup, contest.challenger.setup
    if isinstance(result, EvalResult):
        cells = (result.results[at] for at in _two_cells(result, settings.cell))
        sides = [(setup, cell.outcomes) for setup, cell in zip((old, new), cells, strict=True)]
    else:
        sides = checked_sides(task, result, old.caller)
    if change := wait_for(_first_change(task, sides, stores, edited)):
        again = "run the eval again" if contest.is_eval else "run optimize with a new --out"
        raise SchemalintError(f"{CHANGED}: {change}. Undo that, or {again}")
    pairs = [*contest.sample.differing.values(), *contest.sample.tested.values()]
    back = {own: first for first, own in contest.challenger.names.items()}
    sides = [(old, [p.baseline for p in pairs]), (new, [as_first(p.best, back) for p in pairs])]
    if wait_for(_first_change(task, sides, stores)):
        forget_verdicts(run_dir)
        del contest.__dict__["sample"]  # It is read again when it is next used.


async def _first_change(
    task: Task,
    sides: Sequence[tuple[Setup, list[Outcome]]],
    stores: Sequence[Store],
    edited_files: str = "",
) -> str:
    for setup, outcomes in sides:
        if change := await find_change(task, setup, outcomes, stores, edited_files):
            return change
    return ""


def _stores(stack: ExitStack, run_dir: Path) -> list[Store]:
    """Those of the run and of its later tests. With --storage, the run's own is elsewhere."""
    if not (run_dir / STORE_FILE).is_file():
        return []
    stores = [stack.enter_context(Store.of_finished(run_dir, later=each)) for each in (False, True)]
    return stores if stores[0].ledger.is_started() else []


def _edited_files(saved: SavedTask, task: Task) -> str:
    if saved.files or task.caller.identity.get("code") == saved.identity.get("code"):
        return saved.edited_files()
    return "you have edited the code of your project"


def _with_new_rows(contest: Contest, data: Source, settings: Settings) -> Contest:
    task = contest.task
    assert task.dataset.read_like is not None
    dataset = task.dataset if task.options.replay else task.dataset.read_like(data)
    if not dataset.items:
        raise SchemalintError("none of these rows has a label: add a column for each field")
    for notice in dataset.notices:
        settings.notify(notice)
    return replace(contest, new_items=dataset.items)


def _result(run_dir: Path) -> OptimizeResult | EvalResult:
    run = RunFile.read(run_dir) if run_dir.is_dir() else None
    if run and run.identity.get("command") == "eval" and (run_dir / RESULT).is_file():
        return read_result(run_dir / RESULT)
    return read_run(run_dir)


def _data(saved: SavedTask, rows: Source | None, stand_in: Source | None) -> Source:
    own = saved.data if saved.data is not None and saved.data.exists() else None
    for data in (rows, own, stand_in):
        if data is not None:
            return data
    if saved.data is not None:
        raise SchemalintError(f"{saved.data.absolute()}, which the run read, is gone: restore it")
    raise SchemalintError(f"the run's rows have no file: {_IN_PYTHON} rows=")


def _check_unchanged(saved: SavedTask, task: Task, *, has_shots: bool) -> None:
    """The data may gain rows or labels, unless shots were drawn from it."""
    now = task.identity("confirm")
    changed = differences(saved.identity, now)
    # Only the requests can show whether an edit of the code matters.
    free = ("code", "files", "request", *(() if has_shots else ("data",)))
    changed = [name for name in changed if name not in free]
    if changed:
        raise SchemalintError(
            f"the run was made with another {' and '.join(changed)}, so new replies would not "
            "compare with its own: undo that change, or start a new run"
        )


def _replaced(stack: ExitStack, task: Task, saved: SavedTask, settings: Settings) -> Caller | None:
    """The present model of a search for a cheaper one."""
    own = {name: value for name, value in saved.own_options.items() if name.startswith("replaces")}
    if not (own.get("replaces") or own.get("replaces_effort")):
        return None
    if "replaces_api_base" not in own:
        raise SchemalintError(
            "--replaces-api-base may hold a secret, so it was not saved: "
            "compare the two models on new rows with `schemalint eval`"
        )
    search = restore(SearchOptions, {**own, "objective": "cost", "proposer": NO_PROPOSER})
    return OtherModels.open(stack, task, search, settings.notify).replaced


def _of_search(run_dir: Path, result: OptimizeResult, task: Task, present: Caller) -> Contest:
    row = result.challenger_row
    if row is None:
        raise SchemalintError(
            "no candidate beat the original in this run, so there is nothing to test. "
            "To test a change of your own, use `schemalint eval --against FILE:CLASS`"
        )
    edits = result.edits if result.verdict == "improved" else row.edits
    if result.rewrite is not None and not (edits := chosen_plan(run_dir, result.rewrite).edits):
        raise SchemalintError("the review rejected every edit: accept one in `schemalint review`")
    caller = task.caller if row.mode == task.caller.mode else task.caller.in_mode(row.mode)
    original = Setup(task.target.variant(), present)
    is_own = result.command == "optimize"
    held_out = frozenset(map(digest_of, result.items) if is_own else ())
    by_teacher = is_own and result.labelled_by == "teacher"
    return Contest(
        run_dir=run_dir,
        task=task,
        original=Side(original),
        challenger=Side(Setup(task.target.variant(edits), caller)),
        edits=edits,
        standing=result,
        is_eval=False,
        used=held_out.union(_searched(result, task), _shots(original)),
        unlabelled_pairs=result.items if by_teacher and edits == row.edits else [],
        looks_by_the_run=0 if by_teacher else result.looks if is_own else 1,
    )


def _shots(setup: Setup) -> list[str]:
    return (
        list(map(input_digest, setup.caller.shots)) if isinstance(setup.caller, BuiltPrompt) else []
    )


def _searched(result: OptimizeResult, task: Task) -> Sequence[str]:
    if result.used_inputs is not None:
        return result.used_inputs
    most = max(row.n for row in result.leaderboard)
    return migrate.inputs_read(shuffled(task.dataset.items, result.seed), result.holdout.n, most)


def _with_all_rows(plan: GridPlan, data: Source) -> GridPlan:
    """Where some rows have labels, `eval` leaves out the others."""
    dataset = plan.task.dataset
    if dataset.unlabelled or plan.task.options.replay or dataset.read_like is None:
        return plan
    return replace(plan, task=replace(plan.task, dataset=dataset.read_like(data, unlabelled=True)))


def _of_grid(run_dir: Path, result: EvalResult, plan: GridPlan, number: int | None) -> Contest:
    first, other = (result.results[index] for index in _two_cells(result, number))
    old, new = _planned(plan, first), _planned(plan, other)
    original, challenger = Side(old.setup, old.schema.names), Side(new.setup, new.schema.names)
    edits, notices = _as_edits(plan, old, new)
    pairs = [
        ItemPair(baseline=as_first(before, original.names), best=as_first(after, challenger.names))
        for before, after in zip(first.outcomes, other.outcomes, strict=True)
    ]
    labelled = frozenset(digest_of(pair) for pair in pairs if pair.baseline.expected)
    standing = OptimizeResult(
        verdict="keep",
        schema_name=first.schema_name,
        model=first.model,
        mode=first.mode,
        measured=result.measured,
        seed=result.seed,
        calls=0,
        cost=None,
        edits=[],
        holdout=Comparison(
            n=0,
            baseline=None,
            best=None,
            gain=0,
            low=-1,
            high=1,
            p_value=1,
            fixed=0,
            broken=0,
            regressions=[],
        ),
        baseline_call=call_figures(first.outcomes),
        best_call=call_figures(other.outcomes),
    )
    return Contest(
        run_dir=run_dir,
        task=plan.task,
        original=original,
        challenger=challenger,
        edits=edits,
        notices=notices,
        standing=standing,
        is_eval=True,
        used=labelled.union(*map(_shots, (original.setup, challenger.setup))),
        unlabelled_pairs=[pair for pair in pairs if not pair.baseline.expected],
        looks_by_the_run=int(bool(labelled)),
    )


def _two_cells(result: EvalResult, number: int | None) -> tuple[int, int]:
    """The first cell that ran, and the one that is compared with it."""
    first, *others = (at for at, cell in enumerate(result.results) if cell.status == "ok")
    if not others:
        raise SchemalintError(
            "this eval measured one schema, so there is nothing to compare: "
            "run it with --against FILE:CLASS"
        )
    if number is None and len(others) == 1:
        return first, others[0]
    if number is None or number - 1 not in others:
        choices = ", ".join(str(at + 1) for at in others)
        raise SchemalintError(
            f"say which cell to compare with cell {first + 1}: --cell takes one of {choices}"
        )
    return first, number - 1


def _as_edits(plan: GridPlan, old: PlannedCell, new: PlannedCell) -> tuple[list[Edit], list[str]]:
    """The edits that make all of the other cell, if any do, and what its adopter must know."""
    is_same = _as_json(old.blank, _OF_A_CALL) == _as_json(new.blank, _OF_A_CALL)
    first, other = old.schema.target, new.schema.target
    if not is_same or first is not plan.task.target:
        return [], []
    edits, reason = exact_edits(first, other)
    if edits and other.name != first.name:
        reason = (
            f"The patch gives {first.name} the schema of {new.blank.schema_name}, but not its name."
        )
    return edits, [reason] if reason else []


def _planned(plan: GridPlan, cell: Cell) -> PlannedCell:
    settings = {"json_schema", *_OF_A_CALL}
    wanted = _as_json(cell, settings)
    with suppress(StopIteration):
        return next(c for c in plan.cells if _as_json(c.blank, settings) == wanted)
    raise SchemalintError(
        f"{cell.schema_name} has changed since the eval: undo that, or run the eval again"
    )


def _as_json(cell: Cell, names: set[str]) -> str:
    """As text, since two schemas may differ only in the order of their keys."""
    return json.dumps(cell.model_dump(include=names))
