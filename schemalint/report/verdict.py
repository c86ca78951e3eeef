"""The document of `optimize`, `confirm` and `review`. It answers "should I merge this?"."""

import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from schemalint.compare.result import CallFigures, OptimizeResult, sides_of
from schemalint.edits import Effect
from schemalint.llm.records import dollars
from schemalint.report import figures, sections
from schemalint.report.document import (
    Block,
    Document,
    IntervalPlot,
    Line,
    Medium,
    NextStep,
    Paragraph,
    ShownSide,
    Span,
    Tabular,
    Terms,
    Tone,
)
from schemalint.report.text import shorten
from schemalint.scoring.outcome import Regression
from schemalint.scoring.statistics import ALPHA
from schemalint.targets.tools import ARGUMENTS

_CALLS = 1000
_NEARLY_PERFECT = 0.95
_TEACHER_WORDS = Terms("agreed", "different", "closer", "further", "further", "teacher")


def verdict_document(result: OptimizeResult, run_dir: Path, changed: str = "") -> Document:
    """`result.rewrite` may hold only the edits that a review accepted.

    `changed` says why the verdict no longer holds, if it does not.
    """
    taught, improved = result.labelled_by == "teacher", result.verdict == "improved"
    words, challenger = _TEACHER_WORDS if taught else Terms(), challenger_name(result)
    caveat = changed or _unmeasured(result)
    is_doubtful = caveat or result.stopped_by or (taught and improved)
    tone: Tone = "warn" if is_doubtful else "good" if improved else "accent"
    before, after = sides_of(result.items)
    sides = [ShownSide("Original", before, result.baseline_diagnosis)]
    if challenger:
        sides.append(ShownSide(challenger, after, result.best_diagnosis))
    losses = {each.field: each for each in result.regressions} if challenger else {}
    figure, unit = ("", "") if caveat else _figure(result)
    interval = _interval(result) if figure and result.objective != "cost" else _gain(result)
    score = "field score" if result.metric.name == "accuracy" else "item score"
    return Document(
        command=result.command,
        title="Out of date" if changed else _title(result),
        subject=result.schema_name,
        tone=tone,
        figure=figure,
        unit=unit,
        interval=interval if challenger and not caveat else "",
        lead=[Paragraph(caveat, is_warning=True), *_lead(result, losses, words, bool(caveat))],
        measures=_measures(result, losses, words),
        basis=list(_basis(result)),
        steps=[NextStep("Run the search again.")] if changed else next_steps(result, run_dir),
        sections=[
            sections.the_rewrite(result) if improved else sections.the_challenger(result),
            sections.mistakes(sides, words, advised=[1 if improved else 0]),
            sections.doubtful_labels([] if taught else sides),
            sections.item_table(sides),
            *(sections.examples(result, words) if improved else ()),
            sections.the_search(result, "agreement" if taught else score, tone),
            sections.notes(result.notices),
        ],
        footer=figures.footer(result.seed, result.calls, result.cost),
        sides=sides,
        start={"before": "0", "after": str(len(sides) - 1), "matrix": next(iter(losses), "")},
        words=words,
        # The items on which two schemas differ are no sample of either one's mistakes.
        with_matrices=result.holdout.disagreements is None,
    )


def challenger_name(result: OptimizeResult) -> str:
    """Empty if no candidate was compared with the original on the held-out items."""
    if result.verdict == "improved":
        return "Rewrite"
    return "Challenger" if result.command == "confirm" or result.challenger is not None else ""


def _title(result: OptimizeResult) -> str:
    if result.verdict == "keep":
        return "No verdict yet" if result.stopped_by else "Keep your schema"
    if _unmeasured(result):
        return "Rewritten in part" if sections.accepted(result) else "No edit accepted"
    if result.objective == "cost":
        return "Cheaper"
    return "Closer to the teacher" if result.labelled_by == "teacher" else "Improved"


def _scale(result: OptimizeResult) -> figures.Scale:
    """The result's metric. Against a teacher's labels, it is a measure of agreement."""
    metric, is_default = result.metric, result.metric.name == "accuracy"
    title = "field score" if is_default else metric.title
    if result.labelled_by == "teacher":
        title = "agreement with the teacher" + ("" if is_default else f" ({title})")
    return figures.Scale(title, metric.is_rate, metric.lower_is_better)


def _figure(result: OptimizeResult) -> tuple[str, str]:
    scale, before, after = _scale(result), result.baseline_call, result.best_call
    if result.verdict == "keep":
        return "", ""
    if result.objective == "cost" and before and after:
        if before.cost and after.cost is not None:
            return figures.relative_change(before.cost, after.cost), "in cost"
        return figures.relative_change(before.tokens, after.tokens), "in tokens"
    unit = "points of" if scale.is_rate else "in"
    return scale.change(result.holdout.gain), f"{unit} {scale.title}"


def _gain(result: OptimizeResult) -> str:
    """Such as "Field score +5.0 points (95% interval +1.0 to +9.0, p = 0.012)"."""
    scale = _scale(result)
    name = scale.heading if result.verdict == "improved" else f"The challenger: {scale.title}"
    return f"{name} {scale.change(result.holdout.gain)}{scale.unit} ({_interval(result)})"


def _interval(result: OptimizeResult) -> str:
    holdout, scale = result.holdout, _scale(result)
    bounds = scale.change_range(holdout.low, holdout.high)
    text = f"{holdout.confidence * 100:.4g}% interval {bounds}"
    if result.objective != "cost":
        text += f", {figures.p_value(holdout.p_value)}"
    return text + ("; lower is better" if scale.lower_is_better else "")


def _unmeasured(result: OptimizeResult) -> str:
    """Says so if a review left some of the edits out."""
    if result.rewrite is None or result.rewrite.edits == result.edits:
        return ""
    share = f"{len(result.rewrite.edits)} of {figures.count(len(result.edits), 'edit')}"
    return f"This rewrite is unmeasured: it takes {share}, and the figures are for all together."


def how_measured(result: OptimizeResult) -> str:
    """What is known of the effect of `result.rewrite`."""
    if result.rewrite and not result.rewrite.edits:
        return "No edit is accepted."
    return _unmeasured(result) or f"This is the rewrite that was measured. {_gain(result)}."


def _lead(
    result: OptimizeResult, losses: dict[str, Regression], words: Terms, is_void: bool
) -> Iterator[Block]:
    holdout, scale, challenger = result.holdout, _scale(result), challenger_name(result)
    if not is_void:
        yield Paragraph(_finding(result, words))
    if challenger and result.items:
        counts = {"broken": holdout.broken, "fixed": holdout.fixed}
        counts["still"] = sum(not pair.best.correct for pair in result.items)
        names = {"broken": words.broken, "fixed": words.fixed, "still": f"still {words.wrong}"}
        links = [Span(f"{n:,} {names[k]}", items={"result": k}) for k, n in counts.items() if n]
        yield Paragraph(links and ["See the items:", *links], media=Medium.PAGE)
    yield from (Paragraph(text, is_warning=True) for text in _warnings(result, losses))
    if challenger and not is_void:
        factor = (100 if scale.is_rate else 1) * (-1 if scale.lower_is_better else 1)
        lines = {"no change": 0.0} | ({"margin": -factor * result.margin} if result.margin else {})
        low, gain, high = (factor * each for each in (holdout.low, holdout.gain, holdout.high))
        yield IntervalPlot(scale.change(holdout.gain), low, gain, high, lines)


def _finding(result: OptimizeResult, words: Terms) -> str:
    holdout = result.holdout
    items = figures.count(holdout.n, "held-out item") + figures.in_groups(holdout.groups)
    stop = f"{result.stopped_by} ended the search early. " if result.stopped_by else ""
    if not challenger_name(result):
        aim = "was cheaper than" if result.objective == "cost" else "beat"
        source = f" Its figures are from {items}." if holdout.n else ""
        when = "by then" if stop else "during the search"
        return f"{stop}No candidate {aim} the original {when}.{source}"
    changes = f"{holdout.fixed:,} {words.fixed}, {holdout.broken:,} {words.broken}"
    if (sample := holdout.disagreements) is None:
        return f"{stop}{_outcome(result)} on {items}: {changes}."
    return (
        f"{_outcome(result)} on {items}. The two schemas differ on {sample.differing:,}, "
        f"of which {sample.labelled:,} were labelled: {changes}."
    )


def _outcome(result: OptimizeResult) -> str:
    improved = result.verdict == "improved"
    if any(each.guarded for each in result.regressions) and not improved:
        return "A guarded field rules out the best candidate"
    if result.objective == "cost":
        scale, margin = _scale(result), result.margin or 0
        loss = f"A loss of more than {scale.change(margin).lstrip('+-')}{scale.unit}"
        if improved:
            return f"{loss} was ruled out"
        safe = result.holdout.low > -margin
        return "The best candidate saved too little" if safe else f"{loss} was not ruled out"
    if improved:
        return "Measured" if result.labelled_by == "teacher" else "Confirmed"
    return "The best candidate did worse" if result.holdout.high < 0 else "No gain was confirmed"


def _warnings(result: OptimizeResult, losses: dict[str, Regression]) -> Iterator[str]:
    who, before, after = challenger_name(result).lower(), result.baseline_call, result.best_call
    taught = result.labelled_by == "teacher"
    if losses:
        fields = "a field" if len(losses) == 1 else f"{len(losses)} fields"
        what = f"agrees less on {fields}" if taught else f"made {fields} worse"
        yield f"The {who} {what}: {'; '.join(map(_loss, losses.values()))}."
    if who and before and after and round(after.requests, 2) > round(before.requests, 2):
        yield (
            f"The {who} makes {after.requests:.2f} requests a row, "
            f"where the original makes {before.requests:.2f}."
        )
    yield sections.quoting(result)
    if taught:
        yield (
            "These figures measure agreement with the teacher, which makes mistakes too. "
            "Only your own labels can confirm a gain."
        )
    if _renames(result) and not _keeps_names(result):
        yield "A rename changes the name on the wire, so your code must read the new name."
    yield mode_change(result)
    if result.holdout_used_before:
        yield "An earlier search used these held-out items, so this check is weaker evidence."


def _loss(loss: Regression) -> str:
    text = loss.field + (" (guarded)" if loss.guarded else "")
    if loss.baseline is not None and loss.best is not None:
        text += f", from {figures.percent(loss.baseline)} to {figures.percent(loss.best)}"
    elif loss.change is not None:
        text += f", by {-loss.change * 100:.1f} points"
    return text + (", which may be chance" if (loss.p_value or 0) >= ALPHA else "")


def mode_change(result: OptimizeResult) -> str:
    """The change of mode, model or effort that the user must make at the call, if any."""
    changes = []
    if result.new_mode:
        changes.append(f"the mode at your call from {result.mode} to {result.new_mode}")
    if result.new_model:
        changes.append(f"the model at your call to {result.new_model}")
    if result.new_reasoning_effort:
        changes.append(f"the reasoning effort at your call to {result.new_reasoning_effort}")
    if not changes or result.verdict != "improved":
        return ""
    return (
        f"Change {', and '.join(changes)}. "
        "The result was measured with that change, and no edit to the schema makes it."
    )


def _measures(result: OptimizeResult, losses: dict[str, Regression], words: Terms) -> Tabular:
    """The metric, each field and what a call takes, before and after."""
    holdout, scale, challenger = result.holdout, _scale(result), challenger_name(result)
    edited = {edit: sections.fields_of(edit, result) for edit in result.edits}

    def row(name: Span, how: figures.Scale, levels: list[float], gain: float | None) -> list[Line]:
        field = name.text if name.style == "code" else ""
        worse = field in losses if field else holdout.gain < 0
        cells = [Span(how.level(x), rate=x if how.is_rate else None) for x in levels]
        change = Span("" if gain is None else how.change(gain) + how.unit, "bad" if worse else "")
        filters = {"result": "broken", "field": shorten(field)} if result.items else None
        mark = Span(words.worse if worse else "", "bad", is_tag=True, items=filters)
        edits = ", ".join(edit.shorthand() for edit in result.edits if field in edited[edit])
        own = holdout.by_field.get(field)
        bounds = how.change_range(own.low, own.high) if own and (own.gain or edits) else ""
        cells = cells or [Span(""), Span("")]
        return [[name, Span(edits, "note")], *cells, [change, mark, Span(bounds, "note")]]

    levels = [each for each in (holdout.baseline, holdout.best) if each is not None]
    rows = [row(Span(scale.heading, "strong"), scale, levels, holdout.gain)] if holdout.n else []
    fields = {k: [old, holdout.best_fields.get(k, 0)] for k, old in holdout.baseline_fields.items()}
    if not holdout.n or (result.metric.name == "accuracy" and list(fields.values()) == [levels]):
        fields = {}  # A lone field would repeat the first row.
    if isinstance(result.json_schema, list) and ARGUMENTS in fields and result.items:
        right = [fmean(each.correct for each in side) for side in sides_of(result.items)]
        rows.append(row(Span("Wholly right calls"), figures.Scale(), right, right[1] - right[0]))
        fields = {k: x for k, x in fields.items() if "." not in k or x != [1, 1]}  # There are many.
    for name, (old, new) in fields.items():
        rows.append(row(Span(name, "code"), figures.Scale(), [old, new], new - old))
    for name in (name for name in losses if name not in holdout.baseline_fields):
        rows.append(row(Span(name, "code"), figures.Scale(), [], losses[name].change))
    if result.baseline_call and result.best_call:
        rows += _usage(result.baseline_call, result.best_call)
    width = 4 if challenger else 2
    return Tabular(["", "Original", challenger, "Change"][:width], [each[:width] for each in rows])


def _usage(before: CallFigures, after: CallFigures) -> Iterator[list[Line]]:
    def row(
        name: str, spell: Callable[[Any], str], old: float | None, new: float | None
    ) -> list[Line]:
        change = "" if old is None or new is None else figures.relative_change(old, new)
        return [name, spell(old), spell(new), change]

    yield row("Tokens in, a call", "{:,.0f}".format, before.input_tokens, after.input_tokens)
    yield row("Tokens out, a call", "{:,.0f}".format, before.output_tokens, after.output_tokens)
    if any(thought := (before.reasoning_tokens, after.reasoning_tokens)):
        yield row("Of those, reasoning", "{:,.0f}".format, *thought)
    yield row("Latency", figures.seconds, before.seconds, after.seconds)
    if (before.requests, after.requests) != (1, 1):
        yield row("Requests a row", "{:.2f}".format, before.requests, after.requests)
    costs = (call.cost and call.cost * _CALLS for call in (before, after))
    yield row(f"Cost of {_CALLS:,} calls", dollars, *costs)


def _basis(result: OptimizeResult) -> Iterator[str]:
    yield f"Measured {figures.CALLERS[result.measured]}, on {result.model} in {result.mode} mode."
    if result.new_model:
        yield f"The {challenger_name(result).lower()} was answered by {result.new_model}."
    if result.new_reasoning_effort:
        yield (
            f"The original ran at {result.reasoning_effort or 'default'} effort, and the "
            f"{challenger_name(result).lower()} at {result.new_reasoning_effort}."
        )
    elif result.reasoning_effort:
        yield f"The reasoning effort was {result.reasoning_effort}."
    yield _labels(result)
    outcomes = [each for pair in result.items for each in (pair.baseline, pair.best)]
    if isinstance(result.json_schema, list) and ARGUMENTS in result.holdout.baseline_fields:
        yield "The right tool is half of an item's score. Arguments count only where it was chosen."
    elif result.metric.name != "accuracy" and result.holdout.baseline_fields:
        yield "The figure for each field is how often it matched its label."
    elif result.metric.name == "accuracy" and any(0 < each.score < 1 for each in outcomes):
        yield "An item earns partial credit for each field that matches its label."
    if len(result.holdout.by_field) > 1 and challenger_name(result):
        yield "A field's interval does not allow for the number of fields."
    if planned := result.holdout.planned:
        yield f"The answer was plain after {result.holdout.n:,} of {planned:,} planned items."
    if result.holdout.disagreements:
        yield "Only items on which the schemas differ were labelled, so the two levels are unknown."
    if result.looks > 1:
        yield f"This is test number {result.looks} of this run, and the interval allows for that."
    if _renames(result) and _keeps_names(result):
        yield "A new name is only on the wire: your code gets the names and values it does now."


def _renames(result: OptimizeResult) -> bool:
    return any(edit.effects & {Effect.WIRE_NAME, Effect.WIRE_LABEL} for edit in result.edits)


def _keeps_names(result: OptimizeResult) -> bool:
    return result.rewrite.keeps_names if result.rewrite else result.measured != "replay"


def _labels(result: OptimizeResult) -> str:
    if result.labelled_by == "data":
        return "The labels are your own."
    if (teacher := result.teacher) is None:
        return "The labels are model-labelled."
    text = f"The labels are model-labelled, by the teacher {teacher.model}."
    if teacher.accuracy is not None:
        rows = figures.count(teacher.checked, "row")
        text += f" It scored {figures.percent(teacher.accuracy)} on the {rows} that you labelled."
    return text


def next_steps(result: OptimizeResult, run_dir: Path) -> list[NextStep]:
    """At least one step, whatever the verdict."""
    where, holdout = shlex.quote(str(run_dir)), result.holdout
    improved, more = result.verdict == "improved", result.labels_to_settle
    # The challenger looks good enough, though the items were too few to be sure.
    promising = challenger_name(result) and holdout.low <= -(result.margin or 0) < holdout.gain
    guarded = [each.field for each in result.regressions if each.guarded]
    confirm = NextStep("Turn your labels into a verdict:", f"schemalint confirm {where}")
    if result.stopped_by:
        cap = result.stopped_by.split()[0]
        text = f"Run the same command with a higher {cap}. It goes on, and stored replies are free."
        return [NextStep(text)]
    if guarded and not improved:
        freeze = f"search again with --freeze {guarded[0].partition('.')[0]}"
        read = f"Read the items where {guarded[0]} broke, in the report."
        return [NextStep(f"{read} To keep edits off that field, {freeze}.")]
    if result.labelled_by == "teacher" and (promising or improved):
        text = "Label the items on which the two schemas differ:"
        return [NextStep(text, f"schemalint label {where}"), confirm]
    if improved:
        return _adopt(result, run_dir, where)
    if more and holdout.disagreements:
        text = f"About {more:,} more labels would settle it:"
        return [NextStep(text, f"schemalint label {where} --limit {more}"), confirm]
    if promising and result.unused_rows:
        rows = figures.count(result.unused_rows, "labelled row")
        text = f"Test the challenger again, on the {rows} that this run never used:"
        return [NextStep(text, confirm.command)]
    if promising:
        rows = f"about {more:,} more" if more else "more"
        text = f"The challenger may yet be better. Label {rows} rows, and test it on them:"
        return [NextStep(text, f"{confirm.command} NEW_DATA")]
    return [NextStep(_search_again(result))]


def _adopt(result: OptimizeResult, run_dir: Path, where: str) -> list[NextStep]:
    steps = []
    if result.rewrite is not None:
        steps.append(NextStep("Go through the edits:", f"schemalint review {where}"))
        steps.append(NextStep("Write them into the source:", f"schemalint apply {where}"))
    elif result.edits:
        schema = run_dir / "schema.json"
        steps.append(NextStep(f"Send the schema in {schema} in place of the present one."))
    settings = {"mode": result.new_mode, "model": result.new_model}
    settings["reasoning effort"] = result.new_reasoning_effort
    steps += [
        NextStep(f"Set the {name} at your call to {to}.") for name, to in settings.items() if to
    ]
    return steps or [NextStep("Merge the schema that you compared with the original.")]


def _search_again(result: OptimizeResult) -> str:
    if result.objective == "cost":
        return "Search again with a wider --margin, or try a cheaper --model with --replaces."
    if result.metric.name == "accuracy" and (result.holdout.baseline or 0) >= _NEARLY_PERFECT:
        return (
            "Little is left to gain. To look for a cheaper schema that is as good, "
            "run the search again with --objective cost."
        )
    return (
        "Read where the original misses its labels, in the report, and correct any label at fault. "
        "Then search again with a stronger --proposer, or test your own idea with --against."
    )
