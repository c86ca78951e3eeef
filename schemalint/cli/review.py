"""`schemalint review`"""

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from schemalint.cli.apply import Python, RunDir, confirm, directory_of, say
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
    run_dir: RunDir,
    output_format: OutputFormat = "full",
    quote_inputs: QuoteInputs = False,
    python: Python = None,
) -> None:
    """Go through a run's edits with their evidence, and take or leave those of each field."""
    from schemalint.reopening import change_since, python_of
    from schemalint.report.markdown import render_markdown
    from schemalint.report.run_dir import read_run
    from schemalint.report.verdict import verdict_document

    result = read_run(run_dir)
    run_dir = directory_of(run_dir)
    python = python_of(run_dir, python)
    changed = change_since(run_dir, result, python)
    if output_format == "full":
        _in_terminal(result, run_dir, changed, python)
        return
    reviewed = result.model_copy(update={"rewrite": _chosen(result, run_dir)})
    if output_format == "json":
        typer.echo(json.dumps(_as_data(reviewed, changed), indent=2))
    else:
        document = verdict_document(reviewed, run_dir, changed)
        typer.echo(render_markdown(document, quote_inputs), nl=False)


def _chosen(result: "OptimizeResult", run_dir: Path) -> "RewritePlan | None":
    from schemalint.rewrite.plan import chosen_plan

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


def _in_terminal(result: "OptimizeResult", run_dir: Path, changed: str, python: Path) -> None:
    from schemalint.atomic import read_if_there
    from schemalint.report import output
    from schemalint.rewrite.plan import REVIEW, record_choice

    next_steps = output.next_lines(result, run_dir)
    output.show_overview(result, run_dir, changed)
    if result.verdict == "keep":
        say("\n".join(["There is no rewrite to review.", *([] if changed else next_steps)]))
        return
    try:
        target = _target(result, run_dir, python)
    except SchemalintError as obstacle:
        chosen = _chosen(result, run_dir)
        rejected = [edit for edit in result.edits if chosen and edit not in chosen.edits]
        for title, edits in _by_field(result):
            output.show_field(result, edits, title, rejected)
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


def _target(result: "OptimizeResult", run_dir: Path, python: Path) -> "MeasuredClass":
    """The class that edits can be chosen for. The error says why there is none."""
    from schemalint.targets.applying import MeasuredClass

    if result.rewrite is None:
        raise SchemalintError(f"{result.schema_name} has no source to rewrite")
    if not sys.stdin.isatty():
        raise SchemalintError("accepting or rejecting edits needs a terminal")
    target = MeasuredClass(run_dir, result.rewrite, python)
    target.check_unchanged()
    return target


def _by_field(result: "OptimizeResult") -> list[tuple[str, list["Edit"]]]:
    """The edits to each field, after a title. A class's own edits count as one more field."""
    paths = list(dict.fromkeys(edit.path for edit in result.edits))
    return [
        (f"{path} ({number} of {len(paths)})", [e for e in result.edits if e.path == path])
        for number, path in enumerate(paths, 1)
    ]


def _ask(result: "OptimizeResult", target: "MeasuredClass") -> list["Edit"]:
    from schemalint.report import output

    kept = list(result.edits)
    for title, edits in _by_field(result):
        if not (edits := [edit for edit in edits if edit in kept]):
            continue
        output.show_field(result, edits, title)
        for edit in edits:
            output.show_rewrite(target.step(kept[: kept.index(edit)], edit))
        say("")
        if not confirm(f"Accept the change to {edits[0].path}?", default=True):
            kept = _standing([edit for edit in kept if edit not in edits], target)
    return kept


def _standing(edits: list["Edit"], target: "MeasuredClass") -> list["Edit"]:
    """Those of the edits that do not need a rejected one."""
    from schemalint.edits import EditRefused
    from schemalint.targets.variant import BrokenUse

    kept: list[Edit] = []
    for edit in edits:
        try:
            target.step(kept, edit)
            kept.append(edit)
        except BrokenUse as refusal:
            say(f"Left out, since your program would break: {refusal}")
        except EditRefused:
            say(f"Left out, as it needs an edit that you rejected: {edit.summary()}")
    return kept
