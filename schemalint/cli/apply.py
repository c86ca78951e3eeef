"""`schemalint apply`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from schemalint.cli.run_options import Yes
from schemalint.errors import SchemalintError

if TYPE_CHECKING:
    from schemalint.compare.result import OptimizeResult
    from schemalint.rewrite.plan import RewritePlan

RunDir = Annotated[
    Path, typer.Argument(metavar="RUN_DIR", help="The directory of an optimize run.")
]


Python = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="The interpreter that runs your code. By default the run's."),
]
Force = Annotated[
    bool, typer.Option("--force", help="Write it even if your call has changed since the run.")
]


def apply(run_dir: RunDir, yes: Yes = False, force: Force = False, python: Python = None) -> None:
    """Write a run's rewrite into the source, or the part of it that a review accepted."""
    from schemalint.report import output
    from schemalint.report.run_dir import read_run
    from schemalint.report.verdict import mode_change

    run_dir = directory_of(run_dir) if run_dir.exists() else run_dir
    result = read_run(run_dir)
    if result.verdict == "keep":
        why = f"the run's verdict was to keep {result.schema_name} as it is"
        why = f"{result.stopped_by} ended the search early" if result.stopped_by else why
        say("\n".join([f"Nothing to apply: {why}.", *output.next_lines(result, run_dir)]))
    elif not result.edits:
        say(f"Nothing to apply in the source. {mode_change(result) or ''}")
        for notice in result.notices:
            say(notice)
    elif result.rewrite is None:
        raise SchemalintError(
            f"{result.schema_name} has no source to rewrite. Its new JSON Schema is in "
            f"{run_dir / 'schema.json'}, and `schemalint review` shows what changed"
        )
    else:
        _write(result, result.rewrite, run_dir, yes, force, python)


def directory_of(run: Path) -> Path:
    """A run may be named by its `result.json`, or by the folder of its `confirm` report."""
    from schemalint.runs.run_file import RUN_FILE

    folder = run if run.is_dir() else run.parent
    is_inner = folder.name == "confirm" and not (folder / RUN_FILE).exists()
    return folder.parent if is_inner and (folder.parent / RUN_FILE).exists() else folder


def say(text: str, *, err: bool = False) -> None:
    from schemalint.report.text import printable

    typer.echo(printable(text), err=err)


def _write(
    result: "OptimizeResult",
    confirmed: "RewritePlan",
    run_dir: Path,
    yes: bool,
    force: bool,
    python: Path | None,
) -> None:
    from schemalint.finding import relative
    from schemalint.reopening import change_since, python_of
    from schemalint.report.output import show_outcome
    from schemalint.rewrite.plan import chosen_plan
    from schemalint.search.suggestions import what_is_quoted
    from schemalint.targets.applying import MeasuredClass

    chosen = chosen_plan(run_dir, confirmed)
    if not chosen.edits:
        say("Nothing to apply: the review rejected every edit.")
        return
    kind = "rewrite" if chosen.edits == confirmed.edits else "unmeasured rewrite"
    target = MeasuredClass(run_dir, confirmed, python_of(run_dir, python))
    if target.has(chosen):
        say(f"Already applied: {target.name} has the {kind}.")
        return
    target.check_unchanged()
    rewrite = target.rewrite(chosen.edits)
    if result.measured == "call":
        say("Running your function on the stored replies, to check the verdict.", err=True)
    changed = change_since(run_dir, result, python)
    show_outcome(result, rewrite.plan, changed)
    if quoted := what_is_quoted([each for each in result.evidence if each.edit in chosen.edits]):
        say(quoted)
    files = ", ".join(relative(old.path) for old, _ in rewrite.changes)
    is_told = force or (yes and not changed)
    if changed and not is_told and (yes or not sys.stdin.isatty()):
        raise SchemalintError(
            "nothing was written, since the verdict may no longer hold: measure again with a "
            f"new --out, or add --force to write this to {files} all the same"
        )
    if not is_told and not sys.stdin.isatty():
        raise SchemalintError(f"nothing was written: add --yes to write this to {files}")
    if is_told or confirm(
        f"Write this to {files}{' all the same' * bool(changed)}?", default=False
    ):
        rewrite.write()
        say(f"Wrote the {kind} to {files}.")
    else:
        say("Nothing was written.")


def confirm(question: str, *, default: bool) -> bool:
    from schemalint.report.text import printable

    try:
        return typer.confirm(printable(question), default=default)
    except typer.Abort:
        typer.echo()
        raise SchemalintError("stopped: nothing was changed") from None
