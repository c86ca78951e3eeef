"""`schemalint eval`: a grid of schemas, modes, models, prompts and shots on the same items."""

import json
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import typer

from schemalint.cli import run_options as shared
from schemalint.errors import SchemalintError

if TYPE_CHECKING:
    from schemalint.compare.grid import GridPreview
    from schemalint.compare.plan import GridPlan
    from schemalint.compare.result import EvalResult

_NOT_FRESH = " Leave out --fresh to resume, since it starts again."


@shared.with_flags("eval")
def evaluate(**typed: Any) -> None:
    """Compare schemas, modes, models, prompts and shots on the same items, or gate a change."""
    given = shared.read_invocation("eval", typed)
    approval = shared.Approval(yes=given.dialogue.yes, max_cost=given.options.max_cost)
    approval.run(partial(_evaluate, given, approval), _NOT_FRESH * given.own.fresh)


def _evaluate(given: shared.Invocation, approval: shared.Approval) -> None:
    from schemalint.compare.grid import preview_grid
    from schemalint.compare.plan import open_grid
    from schemalint.report.output import show
    from schemalint.report.run_dir import write_run
    from schemalint.runs.task import find_target
    from schemalint.targets.target import target_of

    options, grid, asked, progress = given.options, given.own, given.dialogue, approval.progress
    grid = replace(grid, fresh=False) if approval.is_repeat else grid
    targets = [find_target(given.spec, given.data, options)]
    targets += [target_of(each, python=options.python) for each in grid.against]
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
        cost = preview.cost and preview.cost * calls / preview.calls
        approval.ask(calls, cost, preview.reask_cost)
        result = _run(plan, preview, approval)
    assert plan.task.options.out is not None
    write_run(out := plan.task.options.out, result)
    show(result, out, asked.output_format, quote_inputs=asked.quote_inputs, said=progress.said)
    if result.gate is not None and not result.gate.passed:
        raise typer.Exit(1)


def _run(plan: "GridPlan", preview: "GridPreview", approval: shared.Approval) -> "EvalResult":
    import asyncio

    from schemalint.compare.grid import run_grid

    with (progress := approval.progress):
        if preview.stored and plan.task.caller.kind != "call":
            progress.notify(f"Resuming: {preview.stored:,} replies are already stored.")
        elif preview.stored:
            progress.notify("Resuming: stored replies are free, so it may need far fewer calls.")
        try:
            watch = progress.up_to(plan.task.options.max_calls)
            return asyncio.run(run_grid(plan, watch, approval.bill))
        except (KeyboardInterrupt, SchemalintError) as error:
            message = str(error) or "interrupted; the same command resumes"
            if plan.grid.fresh and "resume" in message:
                message += f".{_NOT_FRESH}"
            raise SchemalintError(message) from None


def _print_preview(plan: "GridPlan", preview: "GridPreview", as_json: bool) -> None:
    from schemalint.compare.comparison import count_groups
    from schemalint.llm.records import dollars
    from schemalint.scoring.statistics import smallest_confirmable_gain

    _tell(*plan.notices, *dict.fromkeys(preview.unsupported))
    cells, items = len(plan.cells) - len(preview.unsupported), len(plan.items)
    gain = smallest_confirmable_gain(count_groups([item.group for item in plan.items]) or items)
    if as_json:
        sizes = {"dry_run": True, "cells": cells, "n": items, "smallest_gain": gain}
        typer.echo(json.dumps(sizes | {"estimated_cost": preview.cost} | vars(preview), indent=2))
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
