"""The Python API. Bad input raises `SchemalintError`."""

import asyncio
from collections.abc import Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack

from pydantic import BaseModel

from schemalint.compare.options import Grid
from schemalint.config import load_config
from schemalint.edits import Edit
from schemalint.finding import Finding
from schemalint.report.findings_cells import in_cell
from schemalint.rules.linter import lint_paths
from schemalint.runs.flags import build
from schemalint.runs.options import Options, RunOptions, parse_modes
from schemalint.targets.target import Schema, target_of

if TYPE_CHECKING:
    from schemalint.compare.result import EvalResult
    from schemalint.confirmation.settings import Settings
    from schemalint.search.result import OptimizeResult

T = TypeVar("T")
Data = str | PathLike[str] | Iterable[Mapping[str, Any]]


class OptimizeOptions(Options, total=False):
    shots: int
    freeze: Sequence[str]
    candidates: Sequence[Sequence[Edit]]
    against: Sequence[Schema]
    try_modes: Sequence[str]
    proposer: str | None
    proposer_api_base: str
    proposer_price: tuple[float, float]
    examples: bool
    no_examples: bool
    holdout: int
    objective: Literal["accuracy", "cost"]
    margin: float
    replaces: str
    replaces_api_base: str
    replaces_price: tuple[float, float]
    teacher: str
    teacher_api_base: str
    teacher_price: tuple[float, float]


class ConfirmOptions(Options, total=False):
    """`schemas` and `rows` are the run's own, if it was given them in memory."""

    limit: int
    cell: int
    schemas: Sequence[Schema]
    rows: Data


def lint(target: type[BaseModel] | str | PathLike[str]) -> list[Finding]:
    """The findings on a class, taken as sent to an LLM, or in a file or folder."""
    if isinstance(target, type):
        return target_of(target).findings()
    path = Path(target)
    return list(map(in_cell, lint_paths([path], load_config(path))))


def optimize(
    schema: Schema | None, data: Data, **options: Unpack[OptimizeOptions]
) -> "OptimizeResult":
    """Search for a better schema, and confirm it on held-out rows. It asks nothing first."""
    from schemalint.data.dataset import KeepUnlabelled
    from schemalint.runs.task import find_target, open_task
    from schemalint.search.job import Job
    from schemalint.search.optimizer import run_search
    from schemalint.search.options import SearchOptions

    if options.pop("no_examples", False):
        options["examples"] = False
    own = {each.name for each in fields(SearchOptions)}
    run = build(RunOptions, {name: value for name, value in options.items() if name not in own})
    search = build(SearchOptions, {name: value for name, value in options.items() if name in own})
    data = _readable_twice(data)
    keep: KeepUnlabelled = "blank" if search.teacher else False
    with open_task(find_target(schema, data, run), data, run, unlabelled=keep) as task:
        result = _wait_for(run_search(Job(task, search)))
    _save(result, run.out)
    return result


def evaluate(
    schema: Schema | None,
    data: Data,
    *,
    against: Sequence[Schema] = (),
    modes: Sequence[str] = (),
    shots: Sequence[int] = (0,),
    limit: int | None = None,
    unlabelled: bool = False,
    fail_under: float | None = None,
    baseline: str | PathLike[str] | None = None,
    write_baseline: bool = False,
    fresh: bool = False,
    **options: Unpack[Options],
) -> "EvalResult":
    """Score each schema, in each mode and with each number of shots, on the same rows."""
    from schemalint.compare.grid import run_grid
    from schemalint.compare.plan import open_grid
    from schemalint.runs.task import find_target

    run = build(RunOptions, options)
    grid = Grid(
        modes=parse_modes(modes),
        shots=shots,
        limit=limit,
        unlabelled=unlabelled,
        fail_under=fail_under,
        baseline=None if baseline is None else Path(baseline),
        write_baseline=write_baseline,
        fresh=fresh,
    )
    data = _readable_twice(data)
    targets = [find_target(schema, data, run), *map(target_of, against)]
    with open_grid(targets, data, run, grid) as plan:
        result = _wait_for(run_grid(plan))
    _save(result, run.out)
    return result


def label(
    run_dir: str | PathLike[str],
    *,
    export: str | PathLike[str] | None = None,
    **options: Unpack[ConfirmOptions],
) -> list[dict[str, Any]]:
    """Rows on which a run's two schemas differ. Fill them in, and pass them to `confirm`."""
    from schemalint.confirmation.sheet import export_rows

    path = None if export is None else Path(export)
    return export_rows(Path(run_dir), path, _settings(dict(options)))


def confirm(
    run_dir: str | PathLike[str], data: Data | None = None, **options: Unpack[ConfirmOptions]
) -> "OptimizeResult":
    """A verdict from new labels: the rows of `label`, or labelled rows that the run never used."""
    from schemalint.confirmation.confirming import confirm_run

    return confirm_run(Path(run_dir), data, _settings(dict(options)))[0]


def _settings(options: dict[str, Any]) -> "Settings":
    from schemalint.confirmation.settings import Settings

    own = {name: options.pop(name) for name in ("limit", "cell", "schemas") if name in options}
    rows = options.pop("rows", None)
    if isinstance(rows, str | PathLike):
        rows = Path(rows).absolute()
    given = {name: value for name, value in options.items() if value is not None}
    return Settings(**own, rows=_readable_twice(rows), options=given, wait_for=_wait_for)


def _readable_twice(data: Data) -> Data:
    return list(data) if isinstance(data, Iterator) else data


def _save(result: "OptimizeResult | EvalResult", out: Path | None) -> None:
    from schemalint.report.run_dir import write_run

    if out is not None:
        write_run(out, result)


def _wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run on a loop in another thread, since this one may have its own, as in a notebook."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(run)
        try:
            return outcome.result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)  # or it would go on spending
            raise
