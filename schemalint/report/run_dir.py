"""The files of a run directory that people read, and reading a result back."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from schemalint.atomic import write_whole
from schemalint.compare.result import RESULT, EvalResult, OptimizeResult, read_result
from schemalint.errors import SchemalintError
from schemalint.report.grid import cell_names
from schemalint.report.items import change_in, expected_text, got_text
from schemalint.report.text import inert
from schemalint.report.verdict import challenger_name
from schemalint.scoring.outcome import Outcome
from schemalint.stored import to_json

PATCH = "rewrite.patch"
REPORT = "report.html"
SCHEMA = "schema.json"
ITEMS = "items.csv"

# A side's name, its outcome, and "fixed" or "broken" on both rows of a pair that changed.
_Row = tuple[str, Outcome, str | None]
_COLUMNS = [
    *("item", "variant", "slice", "input", "expected", "got", "correct", "score", "change"),
    *("valid_json", "schema_valid", "failure", "cause", "error", "reply"),
    *("input_tokens", "output_tokens", "seconds", "cost", "reasoning_tokens"),
]


def write_run(run_dir: Path, result: OptimizeResult | EvalResult) -> None:
    """Write each file whole or not at all, the result first."""
    from schemalint.report.html import render_html  # Matplotlib is slow to import.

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
        write_whole(run_dir / ITEMS, "\ufeff" + items_csv(_rows(result)))  # for Excel
        write_whole(run_dir / REPORT, render_html(result, run_dir))
    except OSError as error:
        raise SchemalintError(
            f"cannot write the results in {run_dir}: {error.strerror}; "
            "once that is mended, the same command finishes from the stored replies"
        ) from error


def _rows(result: OptimizeResult | EvalResult) -> Iterator[_Row]:
    if isinstance(result, EvalResult):
        for name, cell in zip(cell_names(result.results), result.results, strict=True):
            yield from ((name, outcome, None) for outcome in cell.outcomes)
        return
    for pair in result.items:
        yield "Original", pair.baseline, change_in(pair)
        if challenger := challenger_name(result):
            yield challenger, pair.best, change_in(pair)


def items_csv(rows: Iterable[_Row]) -> str:
    buffer = io.StringIO()
    # Quoting all text keeps a cell whole in a spreadsheet that also splits at semicolons.
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)
    for side, each, change in rows:
        reply, marks = each.reply, [each.correct, each.score] if each.expected else [None, None]
        cells = [
            *(each.row, side, each.slice, each.input, expected_text(each), got_text(each), *marks),
            *(change, each.valid_json, each.schema_valid, each.failure, each.cause, each.error),
            *(reply.text, reply.input_tokens, reply.output_tokens, reply.seconds, reply.cost),
            reply.reasoning_tokens,
        ]
        writer.writerow(map(inert, cells))
    return buffer.getvalue()


def read_run(run_dir: Path) -> OptimizeResult:
    """The result of the `optimize` run in a directory, or in its `result.json`."""
    path = run_dir if run_dir.name == RESULT and not run_dir.is_dir() else run_dir / RESULT
    if isinstance(result := read_result(path), OptimizeResult):
        return result
    if (confirmed := path.parent / "confirm" / RESULT).is_file():
        return read_run(confirmed)
    raise SchemalintError(
        f"{path.parent} holds an eval run, which has no rewrite: open its {REPORT}, test its "
        "change with `schemalint confirm`, or give the directory of an optimize run"
    )
