"""`label` and `confirm` on a run directory: reopens the run, and writes what comes of it."""

import csv
import io
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from schemalint.compare import sheet
from schemalint.compare.confirming import confirm
from schemalint.compare.contest import Contest, Settings
from schemalint.compare.labelling import Labelling
from schemalint.compare.result import OptimizeResult
from schemalint.data.formats import Source, read_table
from schemalint.errors import SchemalintError
from schemalint.reopening import reopen
from schemalint.report.items import inert
from schemalint.report.run_dir import write_run
from schemalint.rewrite.plan import REVIEW

_CELL_LENGTH = 32_000  # Excel spills what is over 32,767 into the next row


def export_rows(run_dir: Path, path: Path | None, settings: Settings) -> list[dict[str, Any]]:
    """`label` for a program. The rows are also written to `path`."""
    path = path and destination(path)
    with reopen(run_dir, settings) as contest:
        labelling = Labelling(contest)
        rows = sheet.blank_rows(labelling, labelling.to_label(settings))
    if path and rows:
        write_sheet(path, rows)
    return rows


def destination(path: Path) -> Path:
    """Checked before any call is paid for."""
    if path.suffix.lower() != ".csv":
        raise SchemalintError(f"--export writes CSV: name the file {path.stem}.csv")
    if not path.parent.is_dir():
        raise SchemalintError(f"--export: there is no folder {path.parent}: make it first")
    return path.absolute()


def write_sheet(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Never over another file, which may hold someone's work."""
    buffer = io.StringIO()
    # Quoting keeps a cell whole in a spreadsheet that also splits at semicolons.
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    for cells in (list(rows[0]), *(list(row.values()) for row in rows)):
        writer.writerow([str(inert(cell))[:_CELL_LENGTH] for cell in cells])
    content = buffer.getvalue().encode("utf-8-sig")
    try:
        if path.is_file() and path.read_bytes() not in (b"", content):
            raise SchemalintError(f"{path} exists, and may hold labels: give --export a new name")
        path.write_bytes(content)
    except OSError as error:
        raise SchemalintError(f"cannot write {path}: {error.strerror}") from None


def confirm_run(
    run_dir: Path, data: Source | None, settings: Settings
) -> tuple[OptimizeResult, Path]:
    """The result, and the directory that it was written to."""
    if isinstance(data, str | PathLike):
        data = Path(data).absolute()
    elif data is not None:
        data = list(data)
    table = None if data is None else read_table(data, [sheet.ID])
    filled = table if table is not None and sheet.is_sheet(table) else None
    with reopen(run_dir, settings, data if filled is None else None) as contest:
        result = confirm(contest, filled, settings)
        is_the_runs = _record(contest, result)
    return result, run_dir if is_the_runs else run_dir / contest.folder.name


def _record(contest: Contest, result: OptimizeResult) -> bool:
    """Write the result, and say whether it is now the run's own verdict."""
    standing = contest.standing
    is_part = standing.verdict == "improved" and contest.edits != standing.edits
    was_confirmed = (standing.command, standing.labelled_by) == ("optimize", "data")
    # A weaker test of other edits, or on other rows, takes nothing from what was confirmed.
    stands = (result.verdict, standing.verdict) == ("keep", "improved") and (
        is_part or (was_confirmed and result.holdout.high >= 0)
    )
    if stands:
        whole = " on the whole rewrite" if is_part else ""
        result.notices.append(f"The run's earlier verdict{whole} stands, and so does its patch.")
    if stands or contest.is_eval:
        write_run(contest.folder, result)
        return False
    # The run's own held-out rows are no longer among the items, and must stay used.
    write_run(contest.run_dir, result.model_copy(update={"used_inputs": sorted(contest.used)}))
    if is_part:
        (contest.run_dir / REVIEW).unlink(missing_ok=True)
    return True
