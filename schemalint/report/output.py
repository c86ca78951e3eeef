"""What the commands print."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer
from rich.console import Console

from schemalint.compare.result import EvalResult, OptimizeResult
from schemalint.edits import Edit
from schemalint.report import sections
from schemalint.report.document import (
    Block,
    Bullets,
    Document,
    Listing,
    Medium,
    NextStep,
    Paragraph,
    Section,
    Span,
)
from schemalint.report.grid import gate_lines, grid_document
from schemalint.report.markdown import render_markdown
from schemalint.report.terminal import print_blocks, print_document
from schemalint.report.text import printable
from schemalint.report.verdict import how_measured, mode_change, next_steps, verdict_document
from schemalint.rewrite.plan import RewritePlan


def document_of(result: OptimizeResult | EvalResult, run_dir: Path) -> Document:
    if isinstance(result, EvalResult):
        return grid_document(result, run_dir)
    return verdict_document(result, run_dir)


def show(
    result: OptimizeResult | EvalResult,
    run_dir: Path,
    output_format: str = "full",
    *,
    quote_inputs: bool = False,
    said: Collection[str] = (),
    report_dir: Path | None = None,
) -> None:
    """Print a result, where its report is, and what to do next.

    `said` holds the notices that the terminal has shown already.
    """
    unsaid = [notice for notice in dict.fromkeys(result.notices) if notice not in said]
    is_full = output_format == "full"
    shown = result.model_copy(update={"notices": unsaid}) if is_full else result
    document = document_of(shown, run_dir)
    if is_full:
        print_document(document, Console())
    elif output_format == "json":
        typer.echo(summary_json(result))
    else:
        typer.echo(render_markdown(document, quote_inputs), nl=False)
    for line in (
        *([] if is_full else unsaid),
        f"Report: {(report_dir or run_dir) / 'report.html'}",
        *(gate_lines(result) if isinstance(result, EvalResult) else []),
        *_step_lines(document.steps),
    ):
        typer.echo(printable(line), err=not is_full or isinstance(result, EvalResult))


def summary_json(result: OptimizeResult | EvalResult) -> str:
    """The result without its items. It is ASCII, so no control character reaches a terminal."""
    examples = {"__all__": {"examples"}}
    bulky: Any = {"items": True, "used_inputs": True}
    bulky |= {"baseline_diagnosis": examples, "best_diagnosis": examples}
    of_a_cell = {"outcomes": True, "json_schema": True, "diagnosis": examples}
    bulky["results"] = {"__all__": {**of_a_cell, "difference": {"rows"}}}
    return json.dumps(result.model_dump(mode="json", exclude=bulky), indent=2)


def next_lines(result: OptimizeResult, run_dir: Path) -> list[str]:
    return _step_lines(next_steps(result, run_dir))


def _step_lines(steps: Sequence[NextStep]) -> list[str]:
    return [
        f"{'Then' if place else 'Next'}: {step.text} {step.command}".rstrip()
        for place, step in enumerate(steps)
    ]


def show_overview(result: OptimizeResult, run_dir: Path, changed: str = "") -> None:
    """Print the verdict with examples of what changed, ahead of a review of the edits."""
    document = verdict_document(result, run_dir, changed)
    wanted = [each for each in document.sections if each.id in ("challenger", "examples", "notes")]
    shown = [replace(each, media=Medium.TERMINAL) for each in wanted]
    print_document(replace(document, sections=shown), Console())


def show_field(
    result: OptimizeResult, edits: Sequence[Edit], title: str, rejected: Collection[Edit] = ()
) -> None:
    """Print the edits to one field, and what became of that field on the held-out items."""
    before, after = result.holdout.baseline_fields, result.holdout.best_fields
    rates = [
        Paragraph(f"With the whole rewrite, {name} went from {old:.1%} to {after[name]:.1%}.")
        for name, old in before.items()
        if name in after and name in sections.fields_of(edits[0], result)
    ]
    lines = [sections.edit_line(result, edit, edit not in rejected) for edit in edits]
    print_blocks([Section("", title, [Bullets(lines), *rates])], Console())


def show_rewrite(plan: RewritePlan) -> None:
    """Print the diff, and every place that it affects."""
    print_blocks([Listing(plan.patch), sections.places(plan, most=None)], Console())


def show_outcome(result: OptimizeResult, plan: RewritePlan | None, changed: str = "") -> None:
    """Print the diff that would be written, and what is known of its effect.

    `changed` says why the measurement no longer holds, and is printed in place of the gain.
    """
    chosen = result.model_copy(update={"rewrite": plan})
    holds = not changed and sections.accepted(chosen) == result.edits
    schemas = result.original_json_schema, result.json_schema
    blocks: list[Block] = [
        Listing(plan.patch if plan else sections.schema_diff(*schemas)),
        sections.places(plan, most=None),
        Paragraph(Span(changed or how_measured(chosen), "good" if holds else "warn")),
        Paragraph(sections.quoting(chosen), is_warning=True),
        Paragraph(mode_change(result), is_warning=True),
    ]
    print_blocks(blocks, Console())
