"""The document of `eval` and its gate. It answers "which of these is best?"."""

import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from schemalint.compare.asking import as_first, by_first_names
from schemalint.compare.result import Cell, EvalResult, GateCheck, Rates, Spread
from schemalint.llm.records import dollars
from schemalint.report import figures, sections
from schemalint.report.document import (
    PRIVATE,
    Block,
    Bullets,
    Document,
    Line,
    Medium,
    NextStep,
    Paragraph,
    Point,
    Section,
    ShownSide,
    Span,
    Style,
    Tabular,
    Terms,
    Widget,
)
from schemalint.report.figures import Scale

_RATES = {
    "accuracy": "wholly right",
    "score": "field score",
    "field_accuracy": "fields right",
    "schema_valid": "fits schema",
    "valid_json": "valid JSON",
}
_CELLS_ACROSS = 4
_WIDTH_OF_NAMES = 48  # characters; longer names of cells give way to their numbers
_LEADERS = 6


def grid_document(result: EvalResult, run_dir: Path) -> Document:
    subject = ", ".join(dict.fromkeys(cell.schema_name for cell in result.results))
    if all(cell.status != "ok" for cell in result.results):
        return Document(result.command, "No cell could be run", subject)
    grid = _GridReport(result)
    ranked, how = grid.ranked, grid.axes[grid.main]
    sides = [
        ShownSide(
            grid.names[at],
            [as_first(outcome, cell.names) for outcome in cell.outcomes],
            cell.diagnosis,
            frozenset(cell.difference.rows if cell.difference else ()),
        )
        for at, cell in grid.ran.items()
    ]
    best, title, pair = grid.ran[ranked[0]], "Evaluation", ranked[:2]
    if len(ranked) > 1 and best.accuracy is not None:
        title = "Tied for best" if result.ranking and result.ranking.tied else "Best cell"
        subject, pair = grid.names[ranked[0]], pair[::-1]
    bounds = best.intervals.get(grid.main)
    verdict, has_failed = gate_lines(result), bool(result.gate and not result.gate.passed)
    return Document(
        command=result.command,
        title=title,
        subject=subject,
        tone="warn" if has_failed else "accent",
        figure=how.level(getattr(best, grid.main) or 0),
        unit=how.title,
        interval=f"95% interval {how.level_range(*bounds)}" if bounds else "",
        lead=[
            # The terminal gets the gate's lines last, on standard error.
            Paragraph(verdict[:1], is_warning=has_failed, media=~Medium.TERMINAL),
            Bullets(verdict[1:], media=~Medium.TERMINAL),
            *grid.findings(),
        ],
        measures=grid.leaders(),
        basis=list(grid.basis()),
        steps=list(_next_steps(result, run_dir)),
        sections=[
            *grid.tables(),
            Section("compare", "Two cells, side by side", [Widget("sides")] if sides[1:] else []),
            sections.mistakes(sides, Terms(), advised=range(len(sides))),
            sections.doubtful_labels(sides),
            sections.item_table(sides),
            sections.notes(result.notices),
        ],
        footer=figures.footer(result.seed, result.calls, result.cost, result.reused),
        sides=sides,
        start=grid.pair(pair[0], pair[-1]),
    )


def cell_names(cells: Sequence[Cell]) -> list[str]:
    varying = _varying(cells)
    labels = (", ".join(_settings(cell)[name] for name in varying) for cell in cells)
    return [f"#{number} {label}" for number, label in enumerate(labels, 1)]


def _settings(cell: Cell | Spread) -> dict[str, str]:
    return {
        "schema": cell.schema_name,
        "model": cell.model,
        "mode": cell.mode,
        "effort": f"{cell.reasoning_effort or 'default'} effort",
        "prompt": f"prompt {cell.prompt_number}" if isinstance(cell, Cell) else "",
        "shots": figures.shots(cell.shots, cell.shot_reasoning),
    }


def _varying(cells: Sequence[Cell]) -> list[str]:
    """The settings that tell the cells apart, or the schema if none does."""
    each = [_settings(cell) for cell in cells]
    return [name for name in each[0] if len({own[name] for own in each}) > 1] or ["schema"]


def _scale(result: EvalResult) -> Scale:
    names = {"accuracy": "share wholly right", "score": "field score"}
    metric = result.metric
    return Scale(names.get(metric.name, metric.title), metric.is_rate, metric.lower_is_better)


def _next_steps(result: EvalResult, run_dir: Path) -> Iterator[NextStep]:
    if any(c.difference and c.difference.count and c.labelled < c.n for c in result.results):
        command = f"schemalint label {shlex.quote(str(run_dir))}"
        yield NextStep("To learn which is right, label the items on which they differ:", command)


class _GridReport:
    """Cells go by their position in `results`, from 0, and are shown with numbers from 1."""

    def __init__(self, result: EvalResult) -> None:
        self.result, self.scale, self.names = result, _scale(result), cell_names(result.results)
        self.ran = ran = {at: cell for at, cell in enumerate(result.results) if cell.status == "ok"}
        cells = self.ran.values()
        axes = {axis: Scale(title) for axis, title in _RATES.items()}
        # These two differ only under a scoring function of the user's own.
        if all(math.isclose(cell.score or 0, cell.field_accuracy or 0) for cell in cells):
            del axes["field_accuracy"]
        own = "metric" if result.metric.name not in axes else result.metric.name
        axes = {own: axes.get(own, self.scale)} | axes
        self.axes = {k: v for k, v in axes.items() if any(getattr(c, k) is not None for c in cells)}
        self.main = next(iter(self.axes))  # the figure that comes first
        self.varying = _varying(result.results)
        first = [result.ranking.best, result.ranking.lead.against] if result.ranking else []
        rest = sorted(ran, key=lambda at: (bool(ran[at].broken_guards), -(ran[at].accuracy or 0)))
        self.ranked = list(dict.fromkeys([*first, *rest]))

    def pair(self, before: int, after: int, **filters: str) -> dict[str, str]:
        """The filters that put two cells side by side on the page."""
        sides = list(self.ran)
        return {"before": str(sides.index(before)), "after": str(sides.index(after)), **filters}

    def findings(self) -> Iterator[Block]:
        """Which cell is best and how sure that is, and then what is worse."""
        names, how = self.names, self.scale
        if (found := self.result.ranking) is not None:
            lead, level = found.lead, how.level(self.ran[found.best].metric or 0.0)
            tied = ", ".join(f"#{at + 1}" for at in found.tied)
            sure = f"These items can't tell it from {tied}." if tied else "That is beyond chance."
            test = f"{how.change_range(lead.low, lead.high)}, {figures.p_value(lead.p_value)}"
            yield Paragraph(
                f"{names[found.best]} {'has' if lead.gain else 'shares'} the best {how.title}, "
                f"{level}: {how.change(lead.gain)}{how.unit} against {names[lead.against]} "
                f"(95% interval {test}). {sure}"
            )
            links = [
                Span(f"{count:,} {kind}", items=self.pair(lead.against, found.best, result=kind))
                for kind, count in (("fixed", lead.fixed), ("broken", lead.broken))
            ]
            yield Paragraph(["Against the runner-up:", *links], media=Medium.PAGE)
        yield from self._worst_slice()
        for at, cell in self.ran.items():
            if cell.accuracy is None:
                yield Paragraph(self._difference(at))
            if cell.broken_guards:
                fell = ", ".join(cell.broken_guards)
                yield Paragraph(f"{names[at]} is ruled out: the guarded {fell} fell.", True)
            falls = [
                f"{fall.field} fell from {figures.percent(fall.baseline or 0)} to "
                f"{figures.percent(fall.best or 0)} ({figures.p_value(fall.p_value or 0)})"
                for fall in cell.regressions
                if fall.significant and len(cell.fields) > 1
            ]
            yield Paragraph(falls and f"In {names[at]}, {'; '.join(falls)}.", is_warning=True)

    def _worst_slice(self) -> Iterator[Block]:
        """The slice on which the best cell does worst. Its name comes from the user's rows."""
        at, how = self.ranked[0], self.axes[self.main]
        slices = self.ran[at].slices
        levels = {k: x for k, v in slices.items() if (x := getattr(v, self.main)) is not None}
        if len(set(levels.values())) > 1:
            worst = (max if how.lower_is_better else min)(levels, key=levels.__getitem__)
            items = figures.count(slices[worst].labelled or slices[worst].n, "item")
            name = Span(worst, "code", media=PRIVATE, items={"slice": worst})
            hidden = Span("named under --quote-inputs,", media=~PRIVATE)
            figure = f"with {how.level(levels[worst])} {how.title} on {items}."
            yield Paragraph([f"The worst slice of {self.names[at]} is", name, hidden, figure])

    def _difference(self, at: int) -> Line:
        if (found := self.ran[at].difference) is None:
            return ""
        count = f"{found.count:,} of {figures.count(self.ran[at].n, 'item')}"
        bounds = Scale().level_range(found.low, found.high)
        return [
            f"{self.names[at]} and #{found.against + 1} answer differently on",
            Span(count, items=self.pair(found.against, at, result="differ")),
            f"({figures.percent(found.rate)}, 95% interval {bounds}).",
        ]

    def leaders(self) -> Tabular:
        """The first figure of the best cells, or every figure of the only one."""
        best, *others = cells = self.ranked[:_LEADERS]
        rows: list[list[Line]]
        if others:
            rows = [[self.names[at], self._level(self.ran[at], self.main)] for at in cells]
            return Tabular(["Cell", self.axes[self.main].heading], rows, media=Medium.PAGE)
        rows = [[how.heading, self._level(self.ran[best], axis)] for axis, how in self.axes.items()]
        return Tabular(["", self.names[best]], rows, media=Medium.PAGE)

    def _level(self, rates: Rates, axis: str) -> Span:
        if (value := getattr(rates, axis)) is None:
            return Span("-")
        return Span(self.axes[axis].level(value), rate=value if self.axes[axis].is_rate else None)

    def basis(self) -> Iterator[str]:
        yield f"Measured {figures.CALLERS[self.result.measured]}. Ranges are 95% intervals."
        cell = next(iter(self.ran.values()))
        unsaid = {*self.varying, "prompt", "" if cell.shots else "shots"}
        unsaid.add("" if cell.reasoning_effort else "effort")
        if shared := [text for name, text in _settings(cell).items() if name not in unsaid]:
            yield f"Settings: {', '.join(shared)}."
        labels = "They have no labels." if cell.accuracy is None else "The labels are your own."
        if 0 < cell.labelled < cell.n:
            labels = f"{cell.labelled:,} of them have your labels."
        items = figures.count(cell.n, "item") + figures.in_groups(cell.groups)
        yield f"Each cell answered the same {items}. {labels}"

    def tables(self) -> list[Section]:
        result, names, ran = self.result, self.names, self.ran
        headings = ["Items", *(how.heading for how in self.axes.values())]
        not_run: list[Line] = [
            [f"{names[at]} ({cell.status})", Span(cell.reason or "", "muted", media=PRIVATE)]
            for at, cell in enumerate(result.results)
            if at not in ran
        ]
        rates = Tabular(
            ["Cell", *headings], [[self._name(at), *self._rates(ran[at])] for at in ran]
        )
        slices = [
            [f"{names[at]}: {name}", *self._rates(each)]
            for at, cell in ran.items()
            for name, each in cell.slices.items()
        ]
        differences = [
            self._difference(at) for at, c in ran.items() if c.difference and c.accuracy is not None
        ]
        by_slice = [Tabular(["Cell: slice", *headings], slices)]
        return [
            Section("grid", "Results", [rates, Section("", "Not run", [Bullets(not_run)])]),
            Section(
                "paired",
                "Paired comparison",
                [self._paired(), Bullets(differences)],
                self.scale.title,
            ),
            Section("fields", "Fields", list(self._fields())),
            Section("slices", "Slices", by_slice, f"by {result.slice_column}", media=PRIVATE),
            Section("recovery", "Recovery", [self._recovery()], "the rates above are before it"),
            Section("spread", "Spread across prompts", [self._spreads()], "wholly right"),
            Section(
                "usage", "Usage", list(self._usage()), "tokens and latency are means for a call"
            ),
        ]

    def _name(self, at: int) -> Line:
        found = self.result.ranking
        tag = "" if not found else "best" if at == found.best else "tied" * (at in found.tied)
        tag = "ruled out" if self.ran[at].broken_guards else tag
        return [self.names[at], Span(tag, is_tag=True, media=Medium.PAGE)]

    def _rates(self, rates: Rates) -> Iterator[Line]:
        partly = 0 < rates.labelled < rates.n
        yield [f"{rates.n:,}", Span(f"{rates.labelled:,} labelled" if partly else "", "note")]
        for place, (axis, how) in enumerate(self.axes.items()):
            level = replace(self._level(rates, axis), rate=None, style="" if place else "strong")
            bounds = how.short_range(*rates.intervals[axis]) if axis in rates.intervals else ""
            yield [level, Span(bounds, "note")]

    def _paired(self) -> Tabular:
        how, rows = self.scale, list[list[Line]]()
        for at, cell in self.ran.items():
            if (lead := cell.comparison) is not None:
                style: Style = "good" if lead.low > 0 else "bad" if lead.high < 0 else ""
                against = Span(f"#{lead.against + 1}", items=self.pair(lead.against, at))
                bounds = Span(how.change_range(lead.low, lead.high), "note")
                change = [Span(how.change(lead.gain) + how.unit, style), bounds]
                counts = [figures.p_value(lead.p_value), f"{lead.fixed:,}", f"{lead.broken:,}"]
                rows.append([self.names[at], against, change, *counts])
        return Tabular(["Cell", "Against", "Change", "p-value", "Fixed", "Broken"], rows)

    def _fields(self) -> Iterator[Tabular]:
        """A row for each field, by the first schema's names, and a column for each cell."""
        columns = {at: by_first_names(cell.fields, cell.names) for at, cell in self.ran.items()}
        fields = list(dict.fromkeys(name for column in columns.values() for name in column))

        def rate(at: int, name: str) -> Line:
            level = figures.percent(columns[at][name]) if name in columns[at] else ""
            if any(fall.field == name and fall.significant for fall in self.ran[at].regressions):
                return [Span(level, "bad"), Span("worse", "bad", is_tag=True)]
            return level

        for first in range(0, len(columns) if fields[1:] else 0, _CELLS_ACROSS):
            some = list(columns)[first : first + _CELLS_ACROSS]
            rows = [[Span(name, "code"), *(rate(at, name) for at in some)] for name in fields]
            fit = sum(len(self.names[at]) for at in some) <= _WIDTH_OF_NAMES
            titles = [self.names[at] if fit else f"#{at + 1}" for at in some]
            yield Tabular(["Field", *titles], rows)

    def _recovery(self) -> Tabular:
        rows: list[list[Line]] = []
        for at, cell in self.ran.items():
            for step in cell.recovery:
                counts = (step.tried, step.rescued, step.correct, step.calls, step.tokens)
                name = f"{self.names[at]}: {step.step}"
                rows.append([name, *(f"{n:,}" for n in counts), dollars(step.cost)])
            if cell.recovered:
                level = self._level(cell.recovered, self.main).text
                after = f"{self.axes[self.main].title} afterwards {level}"
                rows.append([Span(f"{self.names[at]}: {after}", "strong"), *[""] * 6])
        return Tabular(["Cell: step", "Tried", "Rescued", "Right", "Calls", "Tokens", "Cost"], rows)

    def _spreads(self) -> Tabular:
        others = [name for name in self.varying if name not in ("mode", "prompt")]
        rows = [
            [
                ", ".join([each.mode, *(_settings(each)[name] for name in others)]),
                str(each.prompts),
                *map(figures.percent, (each.lowest, each.mean, each.highest)),
                f"{(each.highest - each.lowest) * 100:.1f} points",
            ]
            for each in self.result.spreads
        ]
        return Tabular(["Mode", "Prompts", "Lowest", "Mean", "Highest", "Spread"], rows)

    def _usage(self) -> Iterator[Block]:
        columns: dict[str, Callable[[Cell], str]] = {
            "Tokens in": lambda cell: f"{cell.input_tokens:,.0f}",
            "Tokens out": lambda cell: f"{cell.output_tokens:,.0f}",
            "Of those, reasoning": lambda cell: f"{cell.reasoning_tokens:,.0f}",
            "Latency": lambda cell: figures.seconds(cell.seconds),
            "Cost": lambda cell: dollars(cell.cost),
        }
        if not any(cell.reasoning_tokens for cell in self.ran.values()):
            del columns["Of those, reasoning"]
        if any(cell.requests != 1 for cell in self.ran.values()):
            columns["Requests a row"] = lambda cell: f"{cell.requests:.2f}"
        rows = [[self.names[at], *(f(c) for f in columns.values())] for at, c in self.ran.items()]
        yield Tabular(["Cell", *columns], rows)
        dots = [
            Point(cell.input_tokens + cell.output_tokens, cell.accuracy, f"#{at + 1}", "accent")
            for at in self.ranked
            if (cell := self.ran[at]).accuracy is not None
        ]
        yield sections.tokens_plot("wholly right", "cell", dots if dots[1:] else [])


def gate_lines(result: EvalResult) -> list[str]:
    """The gate's verdict, and then its reasons."""
    if (found := result.gate) is None:
        return []
    how, bar = _scale(result), f"--fail-under {found.fail_under or 0:g}"
    lines = [f"Wrote the baseline {found.baseline}: commit it."] if found.written else []
    if found.written and found.fail_under is None:
        return lines
    lines.insert(0, "The gate passed." if found.passed else "The gate failed.")
    for at, cell in enumerate(result.results):
        if at in found.not_run:
            rule = "the gate" if found.fail_under is None else bar
            lines.append(f"Cell {at + 1} is {cell.status}, so it fails {rule}.")
        elif found.fail_under is not None:
            level = (cell.recovered or cell).metric or 0.0
            side = "below" if at in found.below_bar else "which meets"
            lines.append(f"In cell {at + 1}, the {how.title} is {level:.4g}, {side} {bar}.")
    lines += [_check(check, how) for check in found.checks]
    if any(check.failed for check in found.checks):
        lines.append("If that is intended, run again with --write-baseline and commit the file.")
    return lines


def _check(check: GateCheck, how: Scale) -> str:
    if check.field is not None:
        how = Scale(f"guarded field {check.field}")
    verdict = "significantly worse" if check.failed else "not significantly worse"
    return (
        f"In cell {check.cell + 1}, the {how.title} is {how.level(check.current)} against the "
        f"baseline's {how.level(check.baseline)} on {figures.count(check.n, 'item')}, which is "
        f"{verdict} ({how.change(check.gain)}{how.unit}, {check.confidence * 100:.3g}% interval "
        f"{how.change_range(check.low, check.high)})."
    )
