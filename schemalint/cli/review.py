"""`schemalint review`"""

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from schemalint.cli.apply import RunDir, confirm, directory_of, say
from schemalint.errors import SchemalintError

if TYPE_CHECKING:
    from schemalint.compare.result import OptimizeResult
    from schemalint.edits import Edit
    from schemalint.rewrite.plan import RewritePlan
    from schemalint.targets.applying import MeasuredClass

OutputFormat = Annotated[
    Literal["full", "markdown", "json"],
    typer.Option("--output-format", help="markdown and json print the review and ask nothing."),
]
QuoteInputs = Annotated[
    bool, typer.Option("--quote-inputs", help="Quote items' inputs and replies in the Markdown.")
]


def review(
    run_dir: RunDir, output_format: OutputFormat = "full", quote_inputs: QuoteInputs = False
) -> None:
    """Go through a run's edits with their evidence, and accept or reject each."""
    from schemalint.confirmation.reopening import change_since
    from schemalint.report.markdown import render_markdown
    from schemalint.report.run_dir import read_run
    from schemalint.report.verdict import verdict_document

    result = read_run(run_dir)
    run_dir = directory_of(run_dir)
    changed = change_since(run_dir, result)
    if output_format == "full":
        _in_terminal(result, run_dir, changed)
        return
    reviewed = result.model_copy(update={"rewrite": _chosen(result, run_dir)})
    if output_format == "json":
        typer.echo(json.dumps(_as_data(reviewed, changed), indent=2))
    else:
        document = verdict_document(reviewed, run_dir, changed)
        typer.echo(render_markdown(document, quote_inputs), nl=False)


def _chosen(result: "OptimizeResult", run_dir: Path) -> "RewritePlan | None":
    from schemalint.rewrite.choice import chosen_plan

    return result.rewrite and chosen_plan(run_dir, result.rewrite)


def _as_data(reviewed: "OptimizeResult", changed: str) -> dict[str, object]:
    accepted = reviewed.rewrite.edits if reviewed.rewrite else reviewed.edits
    shown = {"verdict", "schema_name", "holdout", "edits", "evidence", "new_mode", "rewrite"}
    shown |= {"labelled_by", "regressions"}
    status = "measured" if accepted == reviewed.edits else "unmeasured"
    return {
        **reviewed.model_dump(mode="json", include=shown),
        "accepted": [edit in accepted for edit in reviewed.edits],
        "status": "stale" if changed else status,
        "changed": changed or None,
    }


def _in_terminal(result: "OptimizeResult", run_dir: Path, changed: str) -> None:
    from schemalint.report import output
    from schemalint.rewrite.choice import REVIEW, record_choice
    from schemalint.rewrite.files import read_if_there

    next_steps = output.next_lines(result, run_dir)
    output.show_overview(result, run_dir, changed)
    if result.verdict == "keep":
        say("\n".join(["There is no rewrite to review.", *([] if changed else next_steps)]))
        return
    try:
        target = _target(result, run_dir)
    except SchemalintError as obstacle:
        chosen = _chosen(result, run_dir)
        for number, edit in enumerate(result.edits, 1):
            output.show_edit(result, number, accepted=chosen is None or edit in chosen.edits)
        output.show_outcome(result, chosen, changed)
        if result.edits:
            say(f"Nothing was asked: {obstacle}", err=True)
        return
    earlier = read_if_there(run_dir / REVIEW)
    plan = target.rewrite(_ask(result, target)).plan
    record_choice(run_dir, result.edits, plan, earlier)
    output.show_outcome(result, plan, changed)
    where = shlex.quote(str(run_dir))
    if changed or not plan.edits:
        return
    if result.labelled_by == "teacher":
        say("\n".join(next_steps))
    elif plan.edits != result.edits and result.challenger is not None:
        say(f"To measure it: schemalint confirm {where}")
    say(f"To write it: schemalint apply {where}")


def _target(result: "OptimizeResult", run_dir: Path) -> "MeasuredClass":
    """The class that edits can be chosen for. The error says why there is none."""
    from schemalint.targets.applying import MeasuredClass

    if result.rewrite is None:
        raise SchemalintError(f"{result.schema_name} has no source to rewrite")
    if not sys.stdin.isatty():
        raise SchemalintError("accepting or rejecting edits needs a terminal")
    target = MeasuredClass(run_dir, result.rewrite)
    target.check_unchanged()
    return target


def _ask(result: "OptimizeResult", target: "MeasuredClass") -> list["Edit"]:
    from schemalint.edits import EditRefused
    from schemalint.report import output

    accepted: list[Edit] = []
    for number, edit in enumerate(result.edits, 1):
        output.show_edit(result, number)
        try:
            output.show_rewrite(target.step(accepted, edit))
        except EditRefused as refusal:
            say(f"  Left out, as it needs an edit that you rejected: {refusal}")
            continue
        say("")
        if confirm(f"Accept edit {number}?", default=True):
            accepted.append(edit)
    return accepted
