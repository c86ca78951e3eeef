"""What `optimize` found, for the terminal."""

from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from schemalint.edits import summarize
from schemalint.report import figures, wording
from schemalint.report.decision import Decision, decide
from schemalint.report.next_steps import next_steps
from schemalint.report.run_dir import REPORT
from schemalint.report.schema_diff import change_as_diff
from schemalint.report.terminal import (
    causes,
    hanging,
    numbered_table,
    print_notices,
    print_section,
)
from schemalint.report.text import diff, one_line, printable
from schemalint.rewrite.plan import RewritePlan
from schemalint.search.result import LeaderboardRow, OptimizeResult

_LEADERS = 5
_PLACES = 8
_SUMMARY_LENGTH = 110
_COLOURS = {"good": "green", "warn": "yellow", "accent": "blue"}


def print_result(result: OptimizeResult, console: Console, run_dir: Path | None = None) -> None:
    """The detail comes first, so that the verdict and the next step stay on the screen."""
    if result.leaderboard:
        print_section(console, "Leaderboard", _leaderboard(result), wording.SEARCH_CAVEAT)
    if result.cheaper is not None:
        print_section(console, "A cheaper schema", one_line(wording.cheaper(result.cheaper)))
    _print_causes(result, console)
    if result.edits:
        print_section(console, "Edits", _edits(result))
    if patch := change_as_diff(result):
        console.print()
        console.print(diff(patch), soft_wrap=True)
    if result.rewrite is not None and result.rewrite.usages:
        print_section(console, "Places to check", _places(result.rewrite))
    print_notices(console, result.notices)
    console.print()
    console.print(verdict_panel(result))
    console.print(
        one_line(f"This run made {figures.spending(result.calls, result.cost)}.", style="dim")
    )
    for line in closing_lines(result, run_dir) if run_dir else ():
        console.print(Text(line), soft_wrap=True)


def closing_lines(result: OptimizeResult, run_dir: Path) -> list[str]:
    """Where the report is, and what to do next."""
    steps = [f"{step.text} {step.command}".rstrip() for step in next_steps(result, run_dir)]
    lines = [f"Report: {run_dir / REPORT}", f"Next: {steps[0]}"]
    return [printable(line) for line in (*lines, *(f"Then: {step}" for step in steps[1:]))]


def verdict_panel(result: OptimizeResult) -> Panel:
    decision = decide(result)
    colour = _COLOURS[decision.tone]
    lines: list[RenderableType] = []
    if result.objective == "cost" and decision.figure:
        lines.append(Text(f"{decision.figure} {decision.unit}", style=f"bold {colour}"))
    if decision.gain:
        lines.append(one_line(f"{decision.gain} ({decision.interval})", style=f"bold {colour}"))
    lines.append(one_line(decision.finding))
    lines += [one_line(warning, style="bold yellow") for warning in decision.warnings]
    if decision.quality:
        lines += ["", _before_and_after(decision), ""]
    lines += [one_line(fact, style="dim") for fact in decision.basis]
    title = one_line(f"{decision.title}: {result.schema_name}", style=f"bold {colour}")
    return Panel(Group(*lines), title=title, title_align="left", border_style=colour, expand=False)


def _before_and_after(decision: Decision) -> Table:
    compared = len(decision.sides) > 1
    headings = [*decision.sides, "Change", ""] if compared else decision.sides
    table = Table(
        Column(overflow="fold"),
        *(Column(heading, justify="right", no_wrap=True) for heading in headings),
        box=None,
        pad_edge=False,
        header_style="dim",
    )
    for row in (*decision.quality, *decision.usage):
        name = Text("  " if row.is_field else "") + one_line(row.name)
        after = [row.after, row.change, "worse" if row.worse else ""] if compared else []
        table.add_row(name, row.before, *after, style="red" if row.worse and compared else "")
    return table


def _leaderboard(result: OptimizeResult) -> RenderableType:
    shown, hidden = wording.leaders(result, _LEADERS)
    table = numbered_table("Schema", "n", "Field score", "Tokens", "Latency")
    for row in shown:
        table.add_row(
            str(row.number),
            _candidate(row, result),
            *_measures(row),
            style="bold" if wording.status(row, result) in ("winner", "kept") else "",
        )
    if hidden:
        table.add_row("", Text(f"and {len(hidden):,} more", style="dim"))
    return table


def _candidate(row: LeaderboardRow, result: OptimizeResult) -> Text:
    changes = [edit.shorthand() for edit in row.edits]
    if row.mode != result.mode:
        changes.append(f"{row.mode} mode")
    name = one_line(", ".join(changes) or row.summary, _SUMMARY_LENGTH)
    if row.status != "rejected":
        return name
    reason = one_line(f"rejected: {row.note or 'no reason given'}", _SUMMARY_LENGTH, "dim")
    return Text("\n").join([name, reason])


def _measures(row: LeaderboardRow) -> list[str]:
    if row.n == 0:
        return ["0", "-", "-", "-"]
    return [
        f"{row.n:,}",
        figures.percent(row.accuracy),
        f"{row.tokens:,.0f}",
        figures.seconds(row.seconds),
    ]


def _edits(result: OptimizeResult) -> Table:
    effects = {evidence.edit: wording.effect(evidence) for evidence in result.evidence}
    rows: list[tuple[str, RenderableType]] = []
    for number, edit in enumerate(result.edits, 1):
        rows.append((f"{number}.", one_line(summarize(edit))))
        if effect := effects.get(edit):
            rows.append(("", Text(f"worth {effect}", style="dim")))
    return hanging(rows)


def _places(plan: RewritePlan) -> Group:
    places: list[RenderableType] = []
    for place in plan.usages[:_PLACES]:
        parts = [
            one_line(f"{place.path}:{place.line}", style="cyan"),
            one_line(place.text, _SUMMARY_LENGTH),
            one_line(place.reason, style="dim"),
        ]
        places.append(Text("  ").join(parts))
    if hidden := len(plan.usages[_PLACES:]):
        places.append(Text(f"and {hidden:,} more in the report", style="dim"))
    return Group(*places)


def _print_causes(result: OptimizeResult, console: Console) -> None:
    """Only the schema that the user will have gets advice."""
    improved, aside = result.verdict == "improved", "held-out items"
    if result.baseline_diagnosis:
        body = causes(result.baseline_diagnosis, explained=0 if improved else 2)
        print_section(console, "Why the original was wrong", body, aside)
    if improved and result.best_diagnosis:
        body = causes(result.best_diagnosis, explained=2)
        print_section(console, "What is still wrong", body, aside)
