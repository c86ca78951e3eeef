"""`schemalint confirm`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from schemalint.cli.apply import Python, directory_of
from schemalint.cli.label import ApiBase, Cell, MaxCalls, MaxCost, RunDir, set_up
from schemalint.cli.run_options import Yes


def confirm(
    run_dir: RunDir,
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help="A filled-in sheet, or labelled rows that are new."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", help="The most new rows to test on. By default 1,000."),
    ] = None,
    cell: Cell = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    api_base: ApiBase = None,
    python: Python = None,
    output_format: Annotated[
        Literal["full", "json"], typer.Option("--output-format", help="How to print the result.")
    ] = "full",
    yes: Yes = False,
) -> None:
    """Turn new labels into a verdict, or test a run's challenger on rows that it never used."""
    from schemalint.confirming import confirm_run
    from schemalint.report.output import show

    run_dir = directory_of(run_dir) if run_dir.exists() else run_dir
    approval, settings = set_up(limit, cell, max_calls, max_cost, api_base, python, yes=yes)
    result, folder = approval.run(lambda: confirm_run(run_dir, data, settings))
    show(result, run_dir, output_format, report_dir=folder)
