"""What the commands print."""

from collections.abc import Collection
from pathlib import Path

import typer
from rich.console import Console

from schemalint.compare.result import EvalResult
from schemalint.report import eval_wording, review_terminal
from schemalint.report.eval_markdown import eval_markdown
from schemalint.report.eval_terminal import print_eval
from schemalint.report.markdown import review_markdown
from schemalint.report.optimize_terminal import closing_lines, print_result
from schemalint.report.summary import summary_json
from schemalint.report.text import printable
from schemalint.report.wording import mode_change
from schemalint.rewrite.plan import RewritePlan
from schemalint.search.result import OptimizeResult

__all__ = ["mode_change", "next_lines", "show", "show_outcome"]


def show(
    result: OptimizeResult | EvalResult,
    run_dir: Path,
    output_format: str = "full",
    *,
    quote_inputs: bool = False,
    said: Collection[str] = (),
    report_dir: Path | None = None,
) -> None:
    """Print a result, where its report is, and what to do next. `said` is not said again."""
    unsaid = [notice for notice in result.notices if notice not in said]
    fresh, full = result.model_copy(update={"notices": unsaid}), output_format == "full"
    closing = [f"Report: {(report_dir or run_dir) / 'report.html'}"]
    if isinstance(result, EvalResult):
        steps = eval_wording.next_steps(result, run_dir)
        closing += [*eval_wording.gate(result), *(f"{s.text} {s.command}" for s in steps)]
    else:
        closing += next_lines(result, run_dir)
    if output_format == "json":
        typer.echo(summary_json(result))
    elif full and isinstance(fresh, EvalResult):
        print_eval(fresh, Console())
    elif full and isinstance(fresh, OptimizeResult):
        fresh.leaderboard = [] if fresh.command == "confirm" else fresh.leaderboard
        print_result(fresh, Console())
    elif isinstance(result, EvalResult):
        typer.echo(eval_markdown(result), nl=False)
    else:
        patch = result.rewrite.patch if result.rewrite else ""
        text = review_markdown(result, None, patch, run_dir=run_dir, quote_inputs=quote_inputs)
        typer.echo(text, nl=False)
    for line in closing if full else [*unsaid, *closing]:
        typer.echo(printable(line), err=not full or isinstance(result, EvalResult))


def next_lines(result: OptimizeResult, run_dir: Path) -> list[str]:
    return closing_lines(result, run_dir)[1:]


def show_outcome(result: OptimizeResult, plan: RewritePlan | None, changed: str = "") -> None:
    """Print the diff that would be written, and what is known of its effect.

    `changed` says why the measurement no longer holds, and is printed in place of the gain.
    """
    review_terminal.print_outcome(result, plan, Console(), changed)
