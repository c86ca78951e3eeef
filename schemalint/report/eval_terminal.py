"""What `eval` measured, for the terminal."""

import textwrap
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from schemalint.compare.result import Cell, EvalResult, Rates
from schemalint.report import eval_wording, figures, wording
from schemalint.report.terminal import (
    causes,
    hanging,
    numbered_table,
    print_notices,
    print_section,
)
from schemalint.report.text import one_line, plain

# A cell after its number and its label.
Row = tuple[str, Text, Cell]
Axes = Mapping[str, figures.Scale]


def print_eval(result: EvalResult, console: Console) -> None:
    labelled = wording.labelled_cells(result.results)
    rows = [(str(number), one_line(label), cell) for number, label, cell in labelled]
    ran = [row for row in rows if row[2].status == "ok"]
    axes, how = eval_wording.axes(result), eval_wording.scale(result)
    findings = [*eval_wording.ranking(result), *eval_wording.regressions(result)]
    sections = [
        ("Results", _grid(ran, axes), wording.shared_settings(result.results)),
        ("Not run", _not_run(rows), ""),
        ("Paired comparison", _comparisons(ran, how), f"{how.title}, on the same items"),
        ("Best cell", _sentences(findings), ""),
        ("Different answers", _sentences(eval_wording.differences(result)), ""),
        ("Fields", _fields(ran), ""),
        ("Slices", _slices(ran, axes), f"by {result.slice_column}"),
        ("Recovery", _recovery(ran), "the rates above are before it"),
        ("Spread across prompts", _spreads(result), "wholly right"),
        ("Usage", _usage(ran), "tokens and latency are means for a call"),
    ]
    for title, table, aside in sections:
        if table.row_count:
            print_section(console, title, table, aside)
    for number, label, cell in ran:
        if cell.diagnosis:
            body = causes(cell.diagnosis)
            print_section(console, f"Wrong answers in #{number}", body, label.plain)
    print_notices(console, result.notices)
    console.print()
    spending = figures.spending(result.calls, result.cost)
    if result.reused:
        spending += f", and {result.reused:,} replies from earlier runs"
    console.print(Text(f"{spending}. Ranges are 95% intervals.", style="dim"))


def _sentences(lines: Sequence[str]) -> Table:
    return hanging(("-", one_line(line)) for line in lines)


def _rate(rates: Rates, axis: str, how: figures.Scale) -> Text:
    rate: float | None = getattr(rates, axis)
    if rate is None:
        return Text("-")
    text = Text.assemble((how.level(rate), "bold" if axis in ("accuracy", "metric") else ""))
    if axis in rates.intervals:
        low, high = rates.intervals[axis]
        bounds = f"{low * 100:.0f}-{high:.0%}" if how.is_rate else f"{low:z.2f} to {high:z.2f}"
        text.append(f"\n{bounds}", style="dim")
    return text


def _axes(rates: Rates, axes: Axes) -> list[Text]:
    count = Text(f"{rates.n:,}")
    if 0 < rates.labelled < rates.n:
        count.append(f"\n{rates.labelled:,} labelled", style="dim")
    return [count, *(_rate(rates, axis, how) for axis, how in axes.items())]


def _axis_table(label: str, axes: Axes) -> Table:
    table = numbered_table(label, "n")
    for how in axes.values():
        heading = plain(textwrap.fill(how.heading, 9, break_long_words=False))
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _grid(rows: Sequence[Row], axes: Axes) -> Table:
    table = _axis_table("Cell", axes)
    for number, label, cell in rows:
        table.add_row(number, label, *_axes(cell, axes))
    return table


def _not_run(rows: Sequence[Row]) -> Table:
    return hanging(
        (number, one_line(f"{label.plain} ({cell.status}): {cell.reason or ''}"))
        for number, label, cell in rows
        if cell.status != "ok"
    )


def _comparisons(rows: Sequence[Row], how: figures.Scale) -> Table:
    change = "Points" if how.is_rate else "Change"
    table = numbered_table("Cell", "Against", change, "Interval", "p", "Fixed", "Broken")
    for number, label, cell in rows:
        if (paired := cell.comparison) is None:
            continue
        colour = "green" if paired.low > 0 else "red" if paired.high < 0 else ""
        table.add_row(
            number,
            label,
            f"#{paired.against + 1}",
            Text(how.change(paired.gain), style=colour),
            how.change_range(paired.low, paired.high),
            "<0.001" if paired.p_value < 0.001 else f"{paired.p_value:.3f}",
            f"{paired.fixed:,}",
            f"{paired.broken:,}",
        )
    return table


def _fields(rows: Sequence[Row]) -> Table:
    """Each field's rate, where there is more than one to tell apart."""
    table = numbered_table("Cell")
    table.add_column("Right", overflow="fold")
    for number, label, cell in rows:
        rates = list(cell.fields.items()) if len(cell.fields) > 1 else []
        if wording.has_own_score(cell):
            rates.append(("mean score", cell.score or 0))
        if rates:
            listed = ", ".join(f"{name} {figures.percent(rate)}" for name, rate in rates)
            table.add_row(number, label, one_line(listed))
    return table


def _slices(rows: Sequence[Row], axes: Axes) -> Table:
    table = _axis_table("Cell: slice", axes)
    for number, label, cell in rows:
        for name, rates in cell.slices.items():
            table.add_row(number, one_line(f"{label.plain}: {name}"), *_axes(rates, axes))
    return table


def _recovery(rows: Sequence[Row]) -> Table:
    table = numbered_table("Cell: step", "Tried", "Rescued", "Right", "Calls", "Tokens", "Cost")
    for number, label, cell in rows:
        for step in cell.recovery:
            counts = (step.tried, step.rescued, step.correct, step.calls, step.tokens)
            name = one_line(f"{label.plain}: {step.step}")
            table.add_row(number, name, *(f"{n:,}" for n in counts), figures.dollars(step.cost))
        if cell.recovered is not None and cell.recovered.accuracy is not None:
            after = figures.percent(cell.recovered.accuracy)
            table.add_row(number, Text(f"wholly right afterwards {after}", style="bold"))
    return table


def _spreads(result: EvalResult) -> Table:
    table = numbered_table("Mode", "Prompts", "Lowest", "Mean", "Highest", "Spread")
    table.columns[0].header = ""
    for spread in result.spreads:
        table.add_row(
            "",
            one_line(wording.spread_label(spread, result.results)),
            str(spread.prompts),
            *map(figures.percent, (spread.lowest, spread.mean, spread.highest)),
            f"{(spread.highest - spread.lowest) * 100:.1f} points",
        )
    return table


def _usage(rows: Sequence[Row]) -> Table:
    table = numbered_table("Cell", "Tokens in", "Tokens out", "Latency", "Cost")
    for number, label, cell in rows:
        tokens = (f"{cell.input_tokens:,.0f}", f"{cell.output_tokens:,.0f}")
        table.add_row(
            number, label, *tokens, figures.seconds(cell.seconds), figures.dollars(cell.cost)
        )
    return table
