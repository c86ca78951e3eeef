"""The Python API. Its keywords are the fields of the options, and bad input raises
`SchemalintError`.
"""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from schemalint.callers.caller import wait_for
from schemalint.compare.options import Grid
from schemalint.config import load_config
from schemalint.finding import Finding
from schemalint.logs import check_log
from schemalint.report.findings import in_cell
from schemalint.rules.linter import Linter, lint_paths
from schemalint.runs.flags import fill, refuse_unknown
from schemalint.runs.options import RunOptions
from schemalint.targets.target import Schema, target_of

if TYPE_CHECKING:
    from schemalint.compare.contest import Settings
    from schemalint.compare.result import EvalResult, OptimizeResult

Data = str | PathLike[str] | Iterable[Mapping[str, Any]]


def lint(target: type[BaseModel] | str | PathLike[str]) -> list[Finding]:
    """The findings on a class, taken as sent to an LLM, or in a file, a folder or a log."""
    if isinstance(target, type):
        return target_of(target).findings()
    path = Path(target)
    config = load_config(path)
    if path.is_file() and (log := check_log(path, Linter(config))):
        return log[1]
    return list(map(in_cell, lint_paths([path], config)))


def optimize(schema: Schema | None, data: Data, **options: Any) -> "OptimizeResult":
    """Search for a better schema, and confirm it on held-out rows. It asks nothing first."""
    from schemalint.search.job import open_job
    from schemalint.search.optimizer import run_search
    from schemalint.search.options import SearchOptions

    search = fill(SearchOptions, options, candidates=options.pop("candidates", None) or ())
    run = fill(RunOptions, options)
    refuse_unknown(options, RunOptions, SearchOptions)
    with open_job(schema, _readable_twice(data), run, search) as job:
        result = wait_for(run_search(job))
    _save(result, run.out)
    return result


def evaluate(schema: Schema | None, data: Data, **options: Any) -> "EvalResult":
    """Score each schema, mode, model, prompt and number of shots on the same rows."""
    from schemalint.compare.grid import run_grid
    from schemalint.compare.plan import open_grid
    from schemalint.runs.task import find_target

    grid, run = fill(Grid, options), fill(RunOptions, options)
    refuse_unknown(options, Grid, RunOptions)
    data = _readable_twice(data)
    targets = [find_target(schema, data, run)]
    targets += [target_of(each, python=run.python) for each in grid.against]
    with open_grid(targets, data, run, grid) as plan:
        result = wait_for(run_grid(plan))
    _save(result, run.out)
    return result


def label(
    run_dir: str | PathLike[str],
    *,
    export: str | PathLike[str] | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Rows on which a run's two schemas differ. Fill them in, and pass them to `confirm`."""
    from schemalint.confirming import export_rows

    path = None if export is None else Path(export)
    return export_rows(Path(run_dir), path, _settings(options))


def confirm(
    run_dir: str | PathLike[str], data: Data | None = None, **options: Any
) -> "OptimizeResult":
    """A verdict from new labels: the rows of `label`, or labelled rows that the run never used."""
    from schemalint.confirming import confirm_run

    return confirm_run(Path(run_dir), data, _settings(options))[0]


def _settings(options: dict[str, Any]) -> "Settings":
    from schemalint.compare.contest import Settings

    own = {name: options.pop(name) for name in ("limit", "cell", "schemas") if name in options}
    rows = options.pop("rows", None)
    if isinstance(rows, str | PathLike):
        rows = Path(rows).absolute()
    given = {name: value for name, value in options.items() if value is not None}
    return Settings(**own, rows=_readable_twice(rows), options=given, wait_for=wait_for)


def _readable_twice(data: Data) -> Data:
    return list(data) if isinstance(data, Iterator) else data


def _save(result: "OptimizeResult | EvalResult", out: Path | None) -> None:
    from schemalint.report.run_dir import write_run

    if out is not None:
        write_run(out, result)
