"""`schemalint label`"""

import shlex
import sys
from collections.abc import Coroutine
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from schemalint.cli.apply import Python, directory_of, say
from schemalint.cli.run_options import Approval, Yes
from schemalint.errors import SchemalintError

if TYPE_CHECKING:
    from schemalint.compare.contest import Settings
    from schemalint.compare.labelling import Labelling

RunDir = Annotated[
    Path,
    typer.Argument(metavar="RUN_DIR", help="The directory of an optimize or eval run."),
]
_CAP = "for all that label and confirm spend on this run."
MaxCalls = Annotated[int | None, typer.Option(metavar="N", help=f"The most requests, {_CAP}")]
MaxCost = Annotated[float | None, typer.Option(metavar="USD", help=f"The most dollars, {_CAP}")]
ApiBase = Annotated[
    str | None, typer.Option(metavar="URL", help="The model's address, if it is not the run's.")
]
Cell = Annotated[
    int | None, typer.Option(metavar="N", help="After eval: the cell to compare with the first.")
]


def label(
    run_dir: RunDir,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the rows as a sheet instead.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", help="How many rows to label. By default 50.")
    ] = None,
    cell: Cell = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    api_base: ApiBase = None,
    python: Python = None,
    yes: Yes = False,
) -> None:
    """Label, blind, a random sample of the rows on which a run's two schemas differ."""
    run_dir = directory_of(run_dir) if run_dir.exists() else run_dir
    approval, settings = set_up(limit, cell, max_calls, max_cost, api_base, python, yes=yes)
    approval.run(partial(_label, run_dir, export, settings))


def _label(run_dir: Path, export: Path | None, settings: "Settings") -> None:
    from schemalint.compare import sheet
    from schemalint.compare.labelling import Labelling
    from schemalint.confirming import destination, write_sheet
    from schemalint.reopening import reopen

    if export is None and not sys.stdin.isatty():
        raise SchemalintError("labelling needs a terminal: to get a sheet, add --export FILE.csv")
    path = export and destination(export)
    command = f"schemalint confirm {shlex.quote(str(run_dir))}" + (
        f" --cell {settings.cell}" if settings.cell else ""
    )
    with reopen(run_dir, settings) as contest:
        labelling = Labelling(contest)
        rows, sample = labelling.to_label(settings), labelling.sample
        say(f"The schemas differ on {len(sample.differing):,} of {len(sample.asked):,} rows.")
        if done := len(labelling.labelled()):
            say(f"Rows of those that have their labels already: {done:,}.")
        if not rows:
            say("No row is left to label. For more, add logged inputs to the run's data.")
        elif path:
            write_sheet(path, sheet.blank_rows(labelling, rows))
            fields, hint = ", ".join(sample.fields), sheet.empty_hint(labelling) or ""
            say(f"Wrote {len(rows):,} rows to {export}. Fill in {fields}. {hint}".rstrip())
            command += f" {shlex.quote(str(export))}"
        else:
            _in_terminal(labelling, rows)
    say(f"Next: {command}")


def _in_terminal(labelling: "Labelling", rows: list[str]) -> None:
    from rich.console import Console

    from schemalint.report.label_terminal import ask_for_labels

    try:
        ask_for_labels(labelling, rows, Console())
    except (KeyboardInterrupt, EOFError):
        typer.echo()
    labelled = labelling.labelled()
    say(f"Rows labelled so far: {len(labelled):,}. Every answer is saved.")
    if set(rows) - labelled.keys() - labelling.labels.skipped:
        say("The same command goes on. Finish first, as each confirm makes the next stricter.")


def set_up(
    limit: int | None,
    cell: int | None,
    max_calls: int | None,
    max_cost: float | None,
    api_base: str | None,
    python: Path | None,
    *,
    yes: bool,
) -> tuple[Approval, "Settings"]:
    import asyncio

    from schemalint.compare.contest import Settings

    approval = Approval(yes=yes, max_cost=max_cost)
    progress = approval.progress
    options = {"max_calls": max_calls, "max_cost": max_cost, "api_base": api_base, "python": python}

    def wait_for(work: Coroutine[Any, Any, Any]) -> Any:
        with progress:
            return asyncio.run(work)

    return approval, Settings(
        limit=limit,
        cell=cell,
        options={name: value for name, value in options.items() if value is not None},
        approve=approval.ask,
        bill=approval.bill,
        wait_for=wait_for,
        notify=progress.notify,
        watch=progress.up_to(max_calls),
    )
