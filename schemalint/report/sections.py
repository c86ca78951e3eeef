"""The sections that bear a verdict out: the rewrite, the mistakes, the items and the search."""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

from schemalint.compare.result import EditEvidence, ItemPair, LeaderboardRow, OptimizeResult
from schemalint.edits import Edit, Effect
from schemalint.report import figures
from schemalint.report.document import (
    EVERYWHERE,
    LOCAL,
    PRIVATE,
    PULL_REQUEST,
    Block,
    Bullets,
    Line,
    Listing,
    Medium,
    Paragraph,
    Plot,
    Point,
    Section,
    ShownSide,
    Span,
    Tabular,
    Terms,
    Widget,
)
from schemalint.report.items import change_in, differences, expected_text
from schemalint.report.text import shorten
from schemalint.rewrite.plan import RewritePlan
from schemalint.schema.json_tree import references
from schemalint.schema.tool_lists import tokens_of
from schemalint.scoring.confusion import labels_to_check
from schemalint.scoring.outcome import Diagnosis, Outcome
from schemalint.targets.tools import ARGUMENTS, TOOL

_LEADERS = 6
_ALIKE = 3  # edits that a row must save, to be shown by its differences
_PLACES = 20
_EXAMPLES = 3
_NUMBERS = 20
_EXCERPT = 120  # characters
_WITHHELD = "The diff is left out, because it quotes inputs. --quote-inputs includes it."


def the_rewrite(result: OptimizeResult) -> Section:
    plan, schemas = result.rewrite, schema_diff(result.original_json_schema, result.json_schema)
    entries = [edit_line(result, edit, edit in accepted(result)) for edit in result.edits]
    folded = {
        "The change in the JSON Schema": Listing(schemas if plan else ""),
        "The JSON Schema that was measured": Listing(_as_json(result.json_schema), "json"),
    }
    blocks = [
        Bullets(entries, [str(number) for number in range(1, len(entries) + 1)], media=LOCAL),
        Bullets(entries, media=PULL_REQUEST),
        *_diff(plan.patch if plan else schemas, bool(quoting(result))),
        _tokens_of_tools(result),
        places(plan),
        *(Section("", k, [v], is_folded=True, media=Medium.PAGE) for k, v in folded.items()),
    ]
    return Section("rewrite", "The rewrite", blocks if result.edits or schemas else [])


def _tokens_of_tools(result: OptimizeResult) -> Paragraph:
    old, new = result.original_json_schema, result.json_schema
    if not (isinstance(old, list) and isinstance(new, list)):
        return Paragraph("")
    return Paragraph(
        f"The tools add about {tokens_of(new):,} tokens to every request, "
        f"where they added {tokens_of(old):,}."
    )


def accepted(result: OptimizeResult) -> list[Edit]:
    """The edits, less those that a review rejected."""
    return result.rewrite.edits if result.rewrite else result.edits


def quoting(result: OptimizeResult) -> str:
    """Says which of the accepted edits hold text from the user's inputs, if any do."""
    paths = [x.edit.path for x in result.evidence if x.quotes_input and x.edit in accepted(result)]
    if not paths:
        return ""
    return (
        f"The rewrite quotes your inputs, in {', '.join(dict.fromkeys(paths))}. "
        "That text goes into source code, and into every request."
    )


def the_challenger(result: OptimizeResult) -> Section:
    row = result.challenger_row
    quotes = row is not None and row.quotes_input
    patch = schema_diff(result.original_json_schema, result.challenger_json_schema)
    blocks = _diff(patch, quotes)
    if row and not patch:
        blocks = [Paragraph(row.summary, media=PRIVATE if quotes else EVERYWHERE)]
    return Section("challenger", "The challenger", blocks, "tested, and not recommended")


def edit_line(result: OptimizeResult, edit: Edit, is_accepted: bool) -> list[Span]:
    """What an edit does, why it was tried, and what it was worth."""
    found = next((each for each in result.evidence if each.edit == edit), None)
    media = PRIVATE if found and found.quotes_input else EVERYWHERE
    return [
        Span("" if is_accepted else "Rejected:", "bad"),
        Span(edit.summary(), "strong", media=media),
        Span(edit.shorthand(), "strong", media=~media),
        Span("It quotes your inputs." if media == PRIVATE else "", "warn", is_tag=True),
        Span(found.reason if found else "", "note", media=media),
        Span(_worth(found), "note"),
    ]


def fields_of(edit: Edit, result: OptimizeResult) -> list[str]:
    """The scored fields that an edit is on. A nested class may be used in several places."""
    schema, found = result.original_json_schema, []
    if isinstance(schema, list):
        is_choice = not edit.field or edit.model == result.schema_name
        return [TOOL if is_choice else f"{ARGUMENTS}.{edit.field}"]
    for path in result.holdout.baseline_fields:
        *parents, name = path.split(".")
        owner, node = result.schema_name, schema
        for parent in parents:
            owner = next(references(node.get("properties", {}).get(parent)), "")
            node = schema.get("$defs", {}).get(owner, {})
        found += [path] if (owner, name) == (edit.model, edit.field) else []
    return found


def _worth(evidence: EditEvidence | None) -> str:
    if evidence is None or evidence.effect is None:
        return ""
    worth = f"{figures.points(evidence.effect)} points"
    if evidence.low is not None and evidence.high is not None:
        worth += f" ({figures.Scale().change_range(evidence.low, evidence.high)})"
    return f"Worth {worth} on {evidence.n} replies in the search."


def _diff(patch: str, quotes: bool) -> list[Block]:
    if quotes and patch:
        return [Listing(patch, media=PRIVATE), Paragraph(_WITHHELD, media=~PRIVATE)]
    return [Listing(patch)]


def _as_json(schema: object) -> str:
    return json.dumps(schema, indent=2, ensure_ascii=False) if schema else ""


def schema_diff(old: object, new: object) -> str:
    """Empty if the schemas are the same, or if one of them is not known."""
    before, after = (_as_json(schema).split("\n") for schema in (old, new))
    lines = difflib.unified_diff(before, after, "a/schema.json", "b/schema.json", lineterm="")
    return "".join(f"{line}\n" for line in lines) if old and new else ""


def places(plan: RewritePlan | None, most: int | None = _PLACES) -> Section:
    lines: list[Line] = [
        [Span(f"{at.path}:{at.line}", "strong"), at.reason, Span(shorten(at.text, 160), "code")]
        for at in (plan.usages if plan else [])
    ]
    brief = lines
    if most and lines[most:]:
        brief = [*lines[:most], Span(f"and {len(lines) - most:,} more in the report", "muted")]
    blocks = [Bullets(lines, media=Medium.PAGE), Bullets(brief, media=~Medium.PAGE)]
    return Section("places", "Places to check", blocks)


def mistakes(sides: Sequence[ShownSide], words: Terms, advised: Sequence[int]) -> Section:
    """The causes of each side's wrong answers. Only the `advised` sides get remedies."""
    blocks: list[Block] = [Widget("matrices")]
    for place, side in enumerate(sides):
        found = side.diagnosis
        counts = [Span(f"{d.count:,}", items={"cause": f"{place}:{d.cause}"}) for d in found]
        lines = [list(_cause(d, words, n, place in advised)) for n, d in enumerate(found)]
        blocks.append(Section("", side.name, [Bullets(lines, counts)], side=place))
    title = "Why it fails" if words == Terms() else "Where it departs from the teacher"
    return Section("causes", title, blocks if any(s.diagnosis for s in sides) else [], media=LOCAL)


def cause_title(diagnosis: Diagnosis, words: Terms) -> str:
    if words == Terms():
        return diagnosis.title
    title = re.sub(r"\b([Tt]he) right\b", r"\1 teacher's", diagnosis.title)
    return re.sub(r"^Wrong\b", "Different", title)


def _cause(diagnosis: Diagnosis, words: Terms, place: int, advised: bool) -> Iterator[Span]:
    yield Span(cause_title(diagnosis, words), "strong")
    if not set(diagnosis.fields) <= set(re.findall(r"[\w.]+", diagnosis.title)):
        yield Span(f"({', '.join(diagnosis.fields)})")
    if advised and place < _EXAMPLES:
        for outcome in diagnosis.examples[:1]:
            mistake = _mistake(outcome, diagnosis.fields)
            yield Span(f"Item {outcome.row}: {mistake}", "note", media=Medium.TERMINAL)
    if advised:
        yield Span(diagnosis.remedy, "note", media=LOCAL if place < _EXAMPLES else Medium.PAGE)


def _mistake(outcome: Outcome, fields: Sequence[str] = (), most: int = 1) -> str:
    """The first wrong fields of an answer, starting with any of `fields`."""
    wrong = sorted(differences(outcome), key=lambda each: each.field not in fields)[:most]
    mistakes = "; ".join(
        f"{each.field} was {_excerpt(*each.got)}, not {_excerpt(*each.expected)}" for each in wrong
    )
    return mistakes or _excerpt(outcome.error or outcome.reply.text) or "no reply"


def _excerpt(*parts: str) -> str:
    return shorten("".join(parts), _EXCERPT)


def doubtful_labels(sides: Sequence[ShownSide]) -> Section:
    found = labels_to_check([side.outcomes for side in sides]) if len(sides) > 1 else []
    rows: list[list[Line]] = [
        [
            Span(f"Item {each.row}", items={"search": f"#{each.row}"}),
            Span(each.field, "code"),
            *(_excerpt(json.dumps(x, ensure_ascii=False)) for x in (each.label, each.answer)),
        ]
        for each in found
    ]
    table = Tabular(["Item", "Field", "Label", "Answer"], rows[:_LEADERS], 4, rows[_LEADERS:])
    aside = "every schema gave the same other answer"
    return Section("labels", "Labels to check", [table], aside, media=LOCAL)


def item_table(sides: Sequence[ShownSide]) -> Section:
    blocks = [Widget("items")] if any(side.outcomes for side in sides) else []
    return Section("items", "Items", blocks, "open a row for its replies and requests")


def examples(result: OptimizeResult, words: Terms) -> Iterator[Section]:
    """The items that the rewrite broke, those that it fixed, and those that it still gets wrong."""
    pairs = sorted(result.items, key=lambda pair: pair.best.row)
    groups = {
        words.broken: [pair for pair in pairs if change_in(pair) == "broken"],
        words.fixed: [pair for pair in pairs if change_in(pair) == "fixed"],
        f"still {words.wrong}": [pair for pair in pairs if not pair.best.correct],
    }
    headings = ["Item", "Input", "Expected", "Original", "Rewrite"]
    for kind, group in groups.items():
        numbers = ", ".join(str(pair.best.row) for pair in group[:_NUMBERS])
        more = f" and {len(group) - _NUMBERS:,} more" if group[_NUMBERS:] else ""
        listed = Paragraph(f"{figures.count(len(group), 'item')}: {numbers}{more}.")
        rows = [_side_by_side(pair, words) for pair in group[:_EXAMPLES]]
        blocks: list[Block] = [listed, Tabular(headings, rows, len(headings), media=PRIVATE)]
        yield Section("examples", f"Items {kind}", blocks if group else [], media=PULL_REQUEST)


def _side_by_side(pair: ItemPair, words: Terms) -> list[Line]:
    texts = [pair.best.input, expected_text(pair.best)]
    answers = [
        Span(words.right, "good")
        if outcome.correct
        else Span(_mistake(outcome, most=_EXAMPLES), "code")
        for outcome in (pair.baseline, pair.best)
    ]
    return [str(pair.best.row), *(Span(_excerpt(x), "code") for x in texts), *answers]


def the_search(result: OptimizeResult, score: str, tone: str) -> Section:
    """`score` names the figure that the candidates are ranked by."""
    board, names = result.leaderboard, _edit_names(result.leaderboard)
    unedited = (row for row in board if not row.edits and row.mode == result.mode)
    original = min(unedited, key=lambda row: row.number, default=None)
    kept = result.verdict == "keep"

    def cells(row: LeaderboardRow) -> list[Line]:
        status: str = "challenger" if kept and row.status == "winner" else row.status
        status = status if row is not original else "kept" if kept else "replaced"
        changes = _changes(row, board[0], names)
        changes += [f"{row.mode} mode"] if row.mode != result.mode else []
        is_chosen = status in ("winner", "kept")
        name = [
            Span(f"#{row.number}", "muted"),
            Span(", ".join(changes) or row.summary, "strong" if is_chosen else ""),
            Span(status, is_tag=True, media=Medium.PAGE),
            Span(row.summary if changes else "", "note", media=Medium.PAGE),
            Span(f"rejected: {row.note or 'no reason given'}" * (status == "rejected"), "note"),
        ]
        if not row.n:
            return [name, "0", "-", "-", "-"]
        rate = Span(figures.percent(row.accuracy), rate=row.accuracy)
        return [name, f"{row.n:,}", rate, f"{row.tokens:,.0f}", figures.seconds(row.seconds)]

    first = [row for place, row in enumerate(board) if place < _LEADERS or row is original]
    rest = [row for row in board[_LEADERS:] if row is not original]
    named = {row.number: (f"#{row.number}", "warn") for row in [result.cheaper] if row}
    named |= {row.number: (f"#{row.number}", tone) for row in [result.challenger_row] if row}
    named |= {row.number: ("original", "text") for row in [original] if row}
    dots = [Point(r.tokens, r.accuracy, *named.get(r.number, ())) for r in board if r.n]
    steps = [Point(s.calls, s.accuracy, f"#{s.leader}", "accent") for s in result.progress]
    leaders = [next(same) for _, same in groupby(steps, lambda step: step.label)][::-1]
    headings = ["Schema", "Items", score.capitalize(), "Tokens", "Latency"]
    blocks: list[Block] = [
        Plot("Progress", f"The leader's {score} as calls were spent", "Calls", leaders, steps),
        tokens_plot(score, "candidate", dots),
        Tabular(headings, [*map(cells, first)], more_rows=[*map(cells, rest)]),
    ]
    if lean := result.cheaper:
        measured = f"{figures.percent(lean.accuracy)} on {figures.count(lean.n, 'search item')}"
        text = f"#{lean.number} scored {measured} with {lean.tokens:,.0f} tokens a call"
        blocks.append(Paragraph(f"A cheaper schema: {text}, unconfirmed: {lean.summary}"))
    aside = "on search items, which flatter the winner"
    media = Medium.PAGE if result.command == "confirm" else LOCAL
    return Section("candidates", "Leaderboard", blocks, aside, media=media)


def tokens_plot(score: str, dot: str, points: Sequence[Point]) -> Plot:
    caption = f"A dot for each {dot}; up and to the left is better"
    return Plot(f"{score.capitalize()} against tokens", caption, "Tokens a call", points)


def _changes(row: LeaderboardRow, first: LeaderboardRow, names: dict[Edit, str]) -> list[str]:
    """A row that has most of a long first row's edits says only how it differs."""
    added = [edit for edit in row.edits if edit not in first.edits]
    kept = {edit.shorthand() for edit in row.edits}
    dropped = [edit.shorthand() for edit in first.edits if edit.shorthand() not in kept]
    if row is first or len(row.edits) - len(added) - len(dropped) < _ALIKE:
        return [names[edit] for edit in row.edits]
    return [
        f"as #{first.number}",
        *map(names.__getitem__, added),
        *(f"without {x}" for x in dropped),
    ]


def _edit_names(board: Sequence[LeaderboardRow]) -> dict[Edit, str]:
    """Each edit's shorthand. Edits that share one add the words where they part."""
    alike: dict[str, dict[Edit, list[str]]] = defaultdict(dict)
    for edit in (edit for row in board for edit in row.edits):
        text = getattr(edit, "description", "") if Effect.TEXT in edit.effects else edit.summary()
        alike[edit.shorthand()][edit] = (text or "").split()
    names = {}
    for shorthand, group in alike.items():
        for edit, own in group.items():
            others = [other for rival, other in group.items() if rival != edit]
            shared = [sum(takewhile(bool, map(str.__eq__, own, other))) for other in others]
            start = max(max(shared, default=0) - 1, 0)
            excerpt = "…" * bool(start) + shorten(" ".join(own[start:]), 40)
            names[edit] = f'{shorthand} "{excerpt}"' if others else shorthand
    return names


def notes(notices: Sequence[str]) -> Section:
    """A notice may quote a cell of the data, or an error in which a provider repeats an input."""
    withheld = (
        f"The report has {figures.count(len(notices), 'note')}. --quote-inputs adds them here."
    )
    blocks: list[Block] = [Bullets(notices, media=PRIVATE), Paragraph(withheld, media=~PRIVATE)]
    return Section("notes", "Notes", blocks if notices else [])
