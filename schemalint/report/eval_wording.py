"""The sentences about an `eval` that the terminal, Markdown and HTML reports share."""

import shlex
from pathlib import Path

from schemalint.compare.result import EvalResult, GateCheck
from schemalint.report import figures, wording
from schemalint.report.next_steps import Step


def scale(result: EvalResult) -> figures.Scale:
    names = {"accuracy": "share wholly right", "score": "field score"}
    title = names.get(result.metric.name, result.metric.title)
    return figures.Scale(title, result.metric.is_rate, result.metric.lower_is_better)


def axes(result: EvalResult) -> dict[str, figures.Scale]:
    """The figures to show for each cell, by their keys. Without labels, only validity."""
    shown = {axis: figures.Scale(title) for axis, title in wording.AXES.items()}
    if result.metric.name != "accuracy":
        shown["metric"] = scale(result)
    return {
        axis: how
        for axis, how in shown.items()
        if any(getattr(cell, axis) is not None for cell in result.results)
    }


def ranking(result: EvalResult) -> list[str]:
    """Which cell is best, and how sure that is."""
    names = {n - 1: f"#{n} {label}" for n, label, _ in wording.labelled_cells(result.results)}
    lines = [
        f"{names[position]} is ruled out: the guarded {', '.join(cell.broken_guards)} fell."
        for position, cell in enumerate(result.results)
        if cell.broken_guards
    ]
    if (found := result.ranking) is None:
        return lines
    how, lead = scale(result), found.lead
    level = how.level(result.results[found.best].metric or 0.0)
    best = f"{names[found.best]} has the best {how.title}, {level}"
    if lead.gain == 0:
        best = f"{names[found.best]} shares the best {how.title}, {level}"
    first = (
        f"{best}: {how.change(lead.gain)}{how.unit} against {names[lead.against]} "
        f"(95% interval {how.change_range(lead.low, lead.high)}, {figures.p_value(lead.p_value)})."
    )
    tied = ", ".join(f"#{position + 1}" for position in found.tied)
    second = f"These items can't tell it from {tied}." if tied else "Its lead is beyond chance."
    return [first, second, *lines]


def differences(result: EvalResult) -> list[str]:
    return [
        f"#{number} {label} and #{found.against + 1} answer differently on {found.count:,} of "
        f"{figures.count(cell.n, 'item')} ({figures.percent(found.rate)}, "
        f"95% interval {figures.percent_range(found.low, found.high)})."
        for number, label, cell in wording.labelled_cells(result.results)
        if (found := cell.difference) is not None
    ]


def regressions(result: EvalResult) -> list[str]:
    """The fields that are significantly worse than in the first cell."""
    return [
        f"In #{number} {label}, {fall.field} fell from {figures.percent(fall.baseline)} to "
        f"{figures.percent(fall.best)} ({figures.p_value(fall.p_value)})."
        for number, label, cell in wording.labelled_cells(result.results)
        for fall in cell.regressions
        if fall.significant and len(cell.fields) > 1
    ]


def next_steps(result: EvalResult, run_dir: Path) -> list[Step]:
    if any(c.difference and c.difference.count and c.labelled < c.n for c in result.results):
        command = f"schemalint label {shlex.quote(str(run_dir))}"
        return [Step("To learn which is right, label the items on which they differ:", command)]
    return []


def gate(result: EvalResult) -> list[str]:
    """The verdict, and then its reasons."""
    if (found := result.gate) is None:
        return []
    how, bar = scale(result), f"--fail-under {found.fail_under or 0:g}"
    lines = [f"Wrote the baseline {found.baseline}: commit it."] if found.written else []
    if found.written and found.fail_under is None:
        return lines
    lines.insert(0, "The gate passed." if found.passed else "The gate failed.")
    for position, cell in enumerate(result.results):
        if position in found.not_run:
            rule = "the gate" if found.fail_under is None else bar
            lines.append(f"Cell {position + 1} is {cell.status}, so it fails {rule}.")
        elif found.fail_under is not None:
            level = (cell.recovered or cell).metric or 0.0
            side = "below" if position in found.below_bar else "which meets"
            lines.append(f"Cell {position + 1} has {how.title} {level:.4g}, {side} {bar}.")
    lines += [_check(check, how) for check in found.checks]
    if any(check.failed for check in found.checks):
        lines.append("If that is intended, run again with --write-baseline and commit the file.")
    return lines


def _check(check: GateCheck, how: figures.Scale) -> str:
    if check.field is not None:
        how = figures.Scale(f"the guarded field {check.field}")
    verdict = "significantly worse" if check.failed else "not significantly worse"
    return (
        f"In cell {check.cell + 1}, {how.title} is {how.level(check.current)} against the "
        f"baseline's {how.level(check.baseline)} on {figures.count(check.n, 'item')}, which is "
        f"{verdict} ({how.change(check.gain)}{how.unit}, {check.confidence * 100:.3g}% interval "
        f"{how.change_range(check.low, check.high)})."
    )
