"""`schemalint eval`: a grid of schemas, modes, models, prompts and shots on the same items."""

import json
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from schemalint.cli import run_options as shared
from schemalint.cli.run_options import option
from schemalint.compare.options import GRID, Grid
from schemalint.errors import SchemalintError
from schemalint.runs.options import RunOptions

if TYPE_CHECKING:
    from schemalint.compare.plan import GridPlan
    from schemalint.compare.preview import Preview
    from schemalint.compare.result import EvalResult
    from schemalint.report.progress import RunProgress


class Format(StrEnum):
    FULL = "full"
    JSON = "json"
    MARKDOWN = "markdown"


@shared.with_flags(Grid, RunOptions)
def evaluate(
    spec: shared.Spec,
    data: shared.Data,
    against: Annotated[
        list[str] | None, option("--against", "TARGET", GRID, "Another schema.")
    ] = None,
    dry_run: shared.DryRun = False,
    output_format: Annotated[Format, typer.Option(help="What to print.")] = Format.FULL,
    quote_inputs: shared.QuoteInputs = False,
    yes: shared.Yes = False,
    **flags: Any,
) -> None:
    """Compare schemas, modes, models, prompts and shots on the same items, or gate a change."""
    from schemalint.compare.plan import open_grid
    from schemalint.compare.preview import preview_grid
    from schemalint.report.output import show
    from schemalint.report.progress import RunProgress
    from schemalint.report.run_dir import write_run
    from schemalint.runs.task import find_target
    from schemalint.targets.target import load_target

    options, grid = shared.read(RunOptions, flags | {"shots": None}), shared.read(Grid, flags)
    targets = [find_target(spec, data, options), *map(load_target, against or ())]
    progress = RunProgress()
    default_out = partial(shared.default_out, "eval", targets[0].name, root=flags["root"])
    with open_grid(targets, data, options, grid, progress.notify, default_out) as plan:
        preview = preview_grid(plan, exact=dry_run or not yes)
        if dry_run:
            _print_preview(plan, preview, output_format)
            return
        if not plan.task.dataset.items:
            _tell(
                "No row has a label, so no answer is marked. --label FIELD=COLUMN names a column."
            )
        calls = min(preview.calls, options.max_calls or preview.calls)
        shared.confirm_spending(calls, preview.cost, yes=yes)
        result = _run(plan, preview, progress)
    assert plan.task.options.out is not None
    write_run(out := plan.task.options.out, result)
    show(result, out, output_format, quote_inputs=quote_inputs, said=progress.said)
    if result.gate is not None and not result.gate.passed:
        raise typer.Exit(1)


def _run(plan: "GridPlan", preview: "Preview", progress: "RunProgress") -> "EvalResult":
    import asyncio

    from schemalint.compare.grid import run_grid

    with progress:
        if preview.stored and plan.task.caller.kind != "call":
            progress.notify(f"Resuming: {preview.stored:,} replies are already stored.")
        try:
            return asyncio.run(run_grid(plan, progress.up_to(plan.task.options.max_calls)))
        except (KeyboardInterrupt, SchemalintError) as error:
            message = str(error) or "interrupted; the same command resumes"
            if plan.grid.fresh and "resume" in message:
                message += ". Leave out --fresh to resume, since it starts again"
            raise SchemalintError(message) from None


def _print_preview(plan: "GridPlan", preview: "Preview", output_format: Format) -> None:
    from schemalint.report.figures import dollars
    from schemalint.scoring.statistics import smallest_confirmable_gain

    _tell(*plan.notices, *dict.fromkeys(preview.unsupported))
    cells, items = len(plan.cells) - len(preview.unsupported), len(plan.items)
    gain = smallest_confirmable_gain(items)
    if output_format is Format.JSON:
        sizes = {"dry_run": True, "cells": cells, "n": items, "smallest_gain": gain}
        typer.echo(json.dumps(sizes | vars(preview), indent=2))
        return
    if preview.first_request is not None:
        typer.echo(f"First request:\n{json.dumps(preview.first_request, indent=2)}\n")
    cost = "unknown; --price gives it"
    if preview.cost is not None:
        cost = f"about {dollars(preview.cost)}, at most {dollars(preview.worst_cost)}"
    difference = "none" if gain is None else f"{gain * 100:.1f} points"
    typer.echo(
        f"Cells: {cells}\nItems in each: {items:,}\n"
        f"Calls: {preview.calls:,} before retries and re-asks ({preview.stored:,} stored)\n"
        f"Cost: {cost}\nSmallest difference that these items can confirm: {difference}\n"
        "Nothing was sent."
    )


def _tell(*lines: str) -> None:
    from schemalint.report.text import printable

    for line in lines:
        typer.echo(printable(line), err=True)
