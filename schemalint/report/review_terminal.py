"""What `review` and `apply` show in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console, Group
from rich.table import Column, Table
from rich.text import Text

from schemalint.edits import Edit, summarize
from schemalint.report import figures, wording
from schemalint.report.items import change_in, expected_text, got_text
from schemalint.report.optimize_terminal import verdict_panel
from schemalint.report.schema_diff import schema_diff
from schemalint.report.terminal import print_notices, print_section
from schemalint.report.text import diff, one_line
from schemalint.rewrite.plan import AffectedPlace, RewritePlan
from schemalint.scoring.outcome import Outcome
from schemalint.search.result import ItemPair, OptimizeResult

_EXAMPLES = 3
_CELL_LENGTH = 160
_QUOTES_INPUT = (
    "This edit puts text from your inputs into source code, and into every request. "
    "Reject it if that text is private."
)


def print_overview(result: OptimizeResult, console: Console) -> None:
    console.print(verdict_panel(result))
    if result.verdict == "improved":
        for kind in ("fixed", "broken"):
            pairs = [pair for pair in result.items if change_in(pair) == kind]
            if pairs:
                aside = f"{len(pairs[:_EXAMPLES])} of {len(pairs):,}"
                print_section(console, f"Items {kind}", _side_by_side(pairs[:_EXAMPLES]), aside)
    print_notices(console, result.notices)


def print_edit(result: OptimizeResult, number: int, console: Console) -> None:
    """Edits count from 1."""
    edit = result.edits[number - 1]
    evidence = next((each for each in result.evidence if each.edit == edit), None)
    effect = evidence and wording.effect(evidence)
    worth = f"Worth {effect}." if effect else "Measured together with the others, not alone."
    if len(result.edits) == 1:
        worth = f"Worth the whole gain. {wording.measured_gain(result)}."
    lines = [one_line(evidence.reason)] if evidence and evidence.reason else []
    lines.append(one_line(worth, style="dim"))
    if evidence and evidence.quotes_input:
        lines.append(Text(_QUOTES_INPUT, style="bold yellow"))
    title = f"Edit {number} of {len(result.edits)}: {summarize(edit)}"
    print_section(console, title, Group(*lines))


def print_rewrite(plan: RewritePlan, console: Console) -> None:
    """The diff, and every place that it affects."""
    if plan.patch:
        console.print()
        console.print(diff(plan.patch), soft_wrap=True)
    if plan.usages:
        print_section(console, "Places to check", Group(*map(_place, plan.usages)))


def print_outcome(
    result: OptimizeResult, plan: RewritePlan | None, console: Console, changed: str = ""
) -> None:
    """The diff that would be written, and what is known of its effect."""
    if plan is not None:
        print_rewrite(plan, console)
    elif patch := schema_diff(result):
        console.print()
        console.print(diff(patch), soft_wrap=True)
    console.print()
    accepted = plan.edits if plan else result.edits
    style = "green" if accepted == result.edits and not changed else "yellow"
    console.print(one_line(changed or _how_measured(result, accepted), style=style))
    if change := wording.mode_change(result):
        console.print(Text(change, style="yellow"))


def _how_measured(result: OptimizeResult, accepted: Sequence[Edit]) -> str:
    if list(accepted) == result.edits:
        return f"This is the rewrite that was measured. {wording.measured_gain(result)}."
    if not accepted:
        return "No edit is accepted."
    edits = figures.count(len(result.edits), "edit")
    return (
        f"This rewrite is unmeasured: it takes {len(accepted)} of {edits}, "
        "and the gain was measured only for all together."
    )


def _place(place: AffectedPlace) -> Text:
    where = one_line(f"{place.path}:{place.line}", style="cyan")
    source = one_line(place.text, _CELL_LENGTH, "dim")
    return Text.assemble(where, " ", one_line(place.reason), "\n  ", source)


def _side_by_side(pairs: Sequence[ItemPair]) -> Table:
    headings = ("Input", "Expected", "Original", "Rewrite")
    table = Table(
        Column("Item", justify="right", no_wrap=True),
        *(Column(heading, overflow="fold") for heading in headings),
        box=box.HORIZONTALS,
        show_edge=False,
        show_lines=True,
        pad_edge=False,
        header_style="dim",
        border_style="dim",
    )
    for pair in pairs:
        before = pair.baseline
        texts = [one_line(text, _CELL_LENGTH) for text in (before.input, expected_text(before))]
        table.add_row(str(before.row), *texts, _answer(before), _answer(pair.best))
    return table


def _answer(outcome: Outcome) -> Text:
    text = got_text(outcome) or f"{outcome.failure or 'unusable'}: {outcome.reply.text}"
    return one_line(text, _CELL_LENGTH, "green" if outcome.correct else "red")
