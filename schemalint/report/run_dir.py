"""The files of a run directory that people read, and reading a result back."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from schemalint.atomic import write_whole
from schemalint.compare.result import EvalResult, OptimizeResult
from schemalint.errors import SchemalintError
from schemalint.report.items import item_rows, items_csv
from schemalint.report.text import shorten
from schemalint.stored import to_json

R = TypeVar("R", OptimizeResult, EvalResult)
RESULT = "result.json"
PATCH = "rewrite.patch"
REPORT = "report.html"
SCHEMA = "schema.json"
ITEMS = "items.csv"

_FORMAT_VERSION: int = OptimizeResult.model_fields["format_version"].default


def write_run(run_dir: Path, result: OptimizeResult | EvalResult) -> None:
    """Write each file whole or not at all, the result first."""
    from schemalint.report.html import render_html  # reading a run needs no extra

    plan = result.rewrite if isinstance(result, OptimizeResult) else None
    try:
        run_dir.mkdir(parents=True, exist_ok=True)
        write_whole(run_dir / RESULT, to_json(result, indent=1) + "\n")
        if plan is not None and plan.patch:
            write_whole(run_dir / PATCH, plan.patch)
        else:
            (run_dir / PATCH).unlink(missing_ok=True)
        if isinstance(result, OptimizeResult):
            text = json.dumps(result.json_schema, indent=2, ensure_ascii=False)
            write_whole(run_dir / SCHEMA, text + "\n")
        write_whole(run_dir / ITEMS, "\ufeff" + items_csv(item_rows(result)))  # for Excel
        write_whole(run_dir / REPORT, render_html(result, run_dir))
    except OSError as error:
        raise SchemalintError(
            f"cannot write the results in {run_dir}: {error.strerror}; "
            "once that is mended, the same command finishes from the stored replies"
        ) from error


def read_run(run_dir: Path) -> OptimizeResult:
    """The result of the `optimize` run in a directory, or in its `result.json`."""
    path = run_dir if run_dir.name == RESULT and not run_dir.is_dir() else run_dir / RESULT
    data = _read_json(path)
    version = data.get("format_version") if isinstance(data, dict) else None
    if not isinstance(version, int):
        raise SchemalintError(f"{path} is not a result that schemalint wrote")
    if version > _FORMAT_VERSION:
        raise SchemalintError(
            f"{path} is in format {version}, and this schemalint reads up to {_FORMAT_VERSION}: "
            "upgrade schemalint"
        )
    if data.get("command") == "eval":
        if (confirmed := path.parent / "confirm" / RESULT).is_file():
            return read_run(confirmed)
        raise SchemalintError(
            f"{path.parent} holds an eval run, which has no rewrite: open its {REPORT}, test its "
            "change with `schemalint confirm`, or give the directory of an optimize run"
        )
    return _validated(OptimizeResult, data, path)


def read_eval(run_dir: Path) -> EvalResult:
    return _validated(EvalResult, _read_json(run_dir / RESULT), run_dir / RESULT)


def _validated(kind: type[R], data: Any, path: Path) -> R:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError) as error:
        if not path.parent.is_dir():
            raise SchemalintError(f"{path.parent} is not a run directory") from error
        raise SchemalintError(
            f"{path.parent} has no {RESULT}: if the run was stopped, its command resumes it"
        ) from error
    except OSError as error:
        raise SchemalintError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error)) from error


def _damaged(path: Path, detail: str) -> SchemalintError:
    return SchemalintError(
        f"{path} is damaged ({shorten(detail, 160)}): the run's command writes it again"
    )
