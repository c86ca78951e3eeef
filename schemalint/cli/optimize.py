"""`schemalint optimize`"""

import json
from functools import partial
from typing import TYPE_CHECKING, Any

import typer

from schemalint.cli import run_options as run

if TYPE_CHECKING:
    from schemalint.compare.result import OptimizeResult
    from schemalint.search.job import Job, Preview


@run.with_flags("optimize")
def optimize(**typed: Any) -> None:
    """Search for a better schema on labelled data, and confirm it on held-out items."""
    given = run.read_invocation("optimize", typed)
    approval = run.Approval(yes=given.dialogue.yes, max_cost=given.options.max_cost)
    approval.run(partial(_optimize, given, approval))


def _optimize(given: run.Invocation, approval: run.Approval) -> None:
    from schemalint.report.output import show
    from schemalint.report.run_dir import write_run
    from schemalint.search.job import open_job

    options, asked, progress = given.options, given.dialogue, approval.progress
    with open_job(given.spec, given.data, options, given.own, progress.notify) as job:
        job = job.stored_in(partial(run.default_out, "optimize", job.target.name, root=given.root))
        if asked.dry_run:
            _dry_run(job, as_json=asked.output_format == "json")
            return
        result = _search(job, approval)
    assert job.run.out is not None
    write_run(out := job.run.out, result)
    show(result, out, asked.output_format, quote_inputs=asked.quote_inputs, said=progress.said)


def _dry_run(job: "Job", as_json: bool) -> None:
    from schemalint.report.text import printable

    preview = job.preview()
    if as_json:
        typer.echo(json.dumps(preview.model_dump(mode="json"), indent=2))
        return
    for line in (*preview.notices, *_outlook(job, preview), "The first request:"):
        typer.echo(printable(line))
    typer.echo(json.dumps(preview.first_request, indent=2))


def _outlook(job: "Job", preview: "Preview") -> list[str]:
    from schemalint.llm.records import dollars

    if not preview.calls:
        return [f"This run has made {preview.calls_so_far:,} calls, and will make no more."]
    cost = "an unknown price" if preview.cost is None else dollars(preview.cost)
    about = "about " if preview.cost else ""
    gain = preview.smallest_confirmable_gain
    lines = [
        f"{job.target.name} on {preview.model}: up to {preview.calls:,} calls, at {about}{cost}.",
        f"{preview.search_items:,} items to search on and up to {preview.holdout_items:,} held out"
        + (f", which can confirm a gain of {gain * 100:.0f} points at the least." if gain else "."),
    ]
    if job.search.teacher:
        lines.append(f"{job.search.teacher} labels the rows that have none, within these calls.")
    if preview.calls_so_far:
        lines.append(f"Resuming after {preview.calls_so_far:,} calls.")
    return lines


def _search(job: "Job", approval: run.Approval) -> "OptimizeResult":
    import asyncio

    from schemalint.search.optimizer import run_search

    preview, progress = job.preview(), approval.progress
    for line in (*preview.notices, *_outlook(job, preview)):
        progress.notify(line)
    approval.ask(preview.calls, preview.cost)
    if preview.calls:
        job.task.caller.client.prepare()
    with progress:
        watch = progress.up_to(job.max_calls)
        return asyncio.run(run_search(job, watch, progress.notify, approval.bill))
