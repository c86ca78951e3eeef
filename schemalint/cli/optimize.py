"""`schemalint optimize`"""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from schemalint.cli import run_options as run
from schemalint.runs.options import RunOptions
from schemalint.search.options import NO_PROPOSER, SEARCH, SearchOptions, read_candidates

if TYPE_CHECKING:
    from schemalint.report.progress import RunProgress
    from schemalint.search.job import Job, Preview
    from schemalint.search.result import OptimizeResult

Candidates = Annotated[
    Path | None, run.option("--candidates", "FILE", SEARCH, "Your own candidates, in TOML.")
]


@run.with_flags(RunOptions, SearchOptions, without=("slice_column",))
def optimize(
    spec: run.Spec,
    data: run.Data,
    candidates: Candidates = None,
    dry_run: run.DryRun = False,
    yes: run.Yes = False,
    output_format: Annotated[
        Literal["full", "json", "markdown"],
        typer.Option("--output-format", help="markdown is the text of a pull request."),
    ] = "full",
    quote_inputs: run.QuoteInputs = False,
    **flags: Any,
) -> None:
    """Search for a better schema on labelled data, and confirm it on held-out items."""
    from schemalint.report.output import show
    from schemalint.report.progress import RunProgress
    from schemalint.report.run_dir import write_run
    from schemalint.runs.task import find_target, open_task
    from schemalint.search.job import Job

    options, search = run.read(RunOptions, flags), run.read(SearchOptions, flags)
    target = find_target(spec, data, options)
    if candidates:
        search = replace(search, candidates=read_candidates(candidates, target.name))
    progress = RunProgress()
    with open_task(
        target, data, options, progress.notify, unlabelled="blank" if search.teacher else False
    ) as task:
        settings = [Job(task, search).identity, options.api_base]
        out = options.out or run.default_out("optimize", target.name, settings, flags["root"])
        job = Job(task.stored_in(out), search)
        if dry_run:
            _dry_run(job, as_json=output_format == "json")
            return
        result = _search(job, progress, yes)
    write_run(out, result)
    show(result, out, output_format, quote_inputs=quote_inputs, said=progress.said)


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
    from schemalint.report.figures import dollars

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


def _search(job: "Job", progress: "RunProgress", yes: bool) -> "OptimizeResult":
    import asyncio

    from schemalint.search.optimizer import run_search

    preview = job.preview()
    for line in (*preview.notices, *_outlook(job, preview)):
        progress.notify(line)
    # A proposer may be a paid model, though the one measured is free.
    paid_proposer = job.search.proposer not in (None, NO_PROPOSER, preview.model)
    cost = None if paid_proposer and not preview.cost else preview.cost
    run.confirm_spending(preview.calls, cost, yes=yes)
    if preview.calls:
        job.task.caller.client.prepare()
    with progress:
        return asyncio.run(run_search(job, progress.up_to(job.max_calls), progress.notify))
