"""`schemalint eval`: a grid of schemas, modes, models, prompts and shots on the same items."""

import json
from functools import partial
from typing import TYPE_CHECKING, Any

import typer

from schemalint.cli import run_options as shared
from schemalint.errors import SchemalintError

if TYPE_CHECKING:
    from schemalint.compare.grid import GridPreview
    from schemalint.compare.plan import GridPlan
    from schemalint.compare.result import EvalResult
    from schemalint.report.progress import RunProgress


@shared.with_flags("eval")
def evaluate(**typed: Any) -> None:
    """Compare schemas, modes, models, prompts and shots on the same items, or gate a change."""
    given = shared.read_invocation("eval", typed)

    from schemalint.compare.grid import preview_grid
    from schemalint.compare.plan import open_grid
    from schemalint.report.output import show
    from schemalint.report.progress import RunProgress
    from schemalint.report.run_dir import write_run
    from schemalint.runs.task import find_target
    from schemalint.targets.target import target_of

    options, grid, asked, progress = given.options, given.own, given.dialogue, RunProgress()
    targets = [find_target(given.spec, given.data, options), *map(target_of, grid.against)]
    default_out = partial(shared.default_out, "eval", targets[0].name, root=given.root)
    with open_grid(targets, given.data, options, grid, progress.notify, default_out) as plan:
        preview = preview_grid(plan, exact=asked.dry_run or not asked.yes)
        if asked.dry_run:
            _print_preview(plan, preview, as_json=asked.output_format == "json")
            return
        if not plan.task.dataset.items:
            _tell(
                "No row has a label, so no answer is marked. --label FIELD=COLUMN names a column."
            )
        calls = min(preview.calls, options.max_calls or preview.calls)
        shared.confirm_spending(calls, preview.cost, yes=asked.yes)
        result = _run(plan, preview, progress)
    assert plan.task.options.out is not None
    write_run(out := plan.task.options.out, result)
    show(result, out, asked.output_format, quote_inputs=asked.quote_inputs, said=progress.said)
    if result.gate is not None and not result.gate.passed:
        raise typer.Exit(1)


def _run(plan: "GridPlan", preview: "GridPreview", progress: "RunProgress") -> "EvalResult":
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


def _print_preview(plan: "GridPlan", preview: "GridPreview", as_json: bool) -> None:
    from schemalint.compare.comparison import count_groups
    from schemalint.report.figures import dollars
    from schemalint.scoring.statistics import smallest_confirmable_gain

    _tell(*plan.notices, *dict.fromkeys(preview.unsupported))
    cells, items = len(plan.cells) - len(preview.unsupported), len(plan.items)
    gain = smallest_confirmable_gain(count_groups([item.group for item in plan.items]) or items)
    if as_json:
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
