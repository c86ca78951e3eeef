"""Writes a document as `report.html`: one file that needs no network."""

import base64
import hashlib
import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from schemalint import __version__
from schemalint.compare.result import EvalResult, OptimizeResult
from schemalint.llm.records import Request
from schemalint.report import plots
from schemalint.report.document import Document, Medium, spans, visible
from schemalint.report.items import differences, expected_text, got_text
from schemalint.report.output import document_of
from schemalint.report.sections import cause_title
from schemalint.report.text import diff_lines, printable, shorten
from schemalint.scoring.confusion import Confusion, Predictions, confusions, predictions
from schemalint.scoring.outcome import FAILED, Outcome, as_amount, at

_LIMITS = [20_000, 5_000, 2_000, 1_000, 400]  # characters of one text
_ALL_TEXTS = 12_000_000
_MOST_DIFFERENCES = 8
_NAME_LENGTH = 80
_MOST_CLASSES = 12
_LARGEST_SCORE = 100  # larger numbers that take many values are amounts, which say little in bands
_OTHERS = "(other labels)"
_NO_NUMBER = "(no number)"


def render_html(result: OptimizeResult | EvalResult, run_dir: Path = Path("RUN_DIR")) -> str:
    document, script = document_of(result, run_dir), _asset("items.js")
    environment = Environment(
        loader=PackageLoader("schemalint.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters.update(
        kind=lambda block: type(block).__name__,
        spans=lambda line: spans(line, Medium.PAGE),
        visible=lambda blocks: visible(blocks, Medium.PAGE),
        diff_lines=diff_lines,
    )
    return environment.get_template("page.html").render(
        document=document,
        data=_page_data(document),
        plots=plots,
        version=__version__,
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return files("schemalint.report").joinpath("templates", name).read_text(encoding="utf-8")


@dataclass(frozen=True)
class Matrix:
    field: str
    kind: Literal["labels", "scores"]
    classes: list[str]
    places: dict[int, tuple[int, int]]  # by an outcome's `id`: its true class and the one given
    notes: list[str]  # one for each side, if any


def _page_data(document: Document) -> dict[str, Any]:
    """What the page's script reads: the items with each side's reply, and their matrices."""
    texts, sides, words = _Texts(), document.sides, document.words
    grids = matrices([side.outcomes for side in sides]) if document.with_matrices else []
    fields = list(dict.fromkeys(name for s in sides for each in s.outcomes for name in each.fields))
    items: dict[int, dict[str, Any]] = {}
    for place, side in enumerate(sides):
        for outcome in side.outcomes:
            if outcome.row not in items:
                items[outcome.row] = {
                    "number": outcome.row,
                    "slice": outcome.slice and printable(outcome.slice),
                    "input": texts.add(outcome.input),
                    "labels": texts.add(expected_text(outcome)) if outcome.expected else None,
                    "replies": [None] * len(sides),
                }
            reply = items[outcome.row]["replies"][place] = _reply(outcome, fields, grids, texts)
            if outcome.row in side.differing:
                reply["differs"] = True
    first = [n for n, grid in enumerate(grids) if grid.field == document.start.get("matrix")]
    return {
        "start": {**document.start, "matrix": str(min(first, default=0))},
        "words": asdict(words),
        "wholeItems": document.command == "eval",
        "sides": [shorten(side.name) for side in sides],
        "causes": [
            {d.cause: shorten(cause_title(d, words), _NAME_LENGTH) for d in side.diagnosis}
            for side in sides
        ],
        "fields": [shorten(name) for name in fields],
        "matrices": [
            {
                "field": shorten(grid.field),
                "kind": grid.kind,
                "classes": [shorten(name, _NAME_LENGTH) for name in grid.classes],
                "notes": grid.notes,
            }
            for grid in grids
        ],
        "items": [items[number] for number in sorted(items)],
        "texts": texts.cut(),
    }


def _reply(
    outcome: Outcome, fields: list[str], grids: list[Matrix], texts: "_Texts"
) -> dict[str, Any]:
    reply = outcome.reply
    wrong = [
        [shorten(each.field), *([*map(printable, side)] for side in (each.got, each.expected))]
        for each in differences(outcome)
    ]
    optional = {
        "merit": outcome.merit,
        "failure": outcome.failure,
        "cause": outcome.cause,
        "error": outcome.error and texts.add(outcome.error),
        "wrong": wrong[:_MOST_DIFFERENCES] or None,
        "moreWrong": len(wrong[_MOST_DIFFERENCES:]) or None,
    }
    return {
        "score": _short(outcome.score),
        "fields": [_short(outcome.fields.get(name)) for name in fields],
        "places": [grid.places.get(id(outcome)) for grid in grids],
        "got": texts.add(got_text(outcome)),
        "text": texts.add(reply.text),
        "request": texts.add_request(outcome.request),
        "usage": [reply.input_tokens, reply.output_tokens, round(reply.seconds, 2), reply.finish],
        **{key: value for key, value in optional.items() if value is not None},
    }


def _short(score: float | None) -> float | None:
    return int(score) if score in (0, 1) else score


class _Texts:
    """Each distinct text once, so that a prompt or a schema is not repeated for every item."""

    def __init__(self) -> None:
        self._positions: dict[str, int] = {}
        self._parts: dict[tuple[str, str], int] = {}

    def add(self, text: str) -> int:
        return self._positions.setdefault(text, len(self._positions))

    def add_request(self, request: Request) -> list[int]:
        """Pieces that join into its JSON: JavaScript would reorder keys and round numbers."""
        pieces = []
        for place, (name, value) in enumerate(request.items()):
            opening = f"{',' if place else '{'}\n  {json.dumps(name, ensure_ascii=False)}: "
            if isinstance(value, list) and value:  # messages, of which most are shared
                for turn, entry in enumerate(value):
                    pieces.append(
                        self._part((opening + "[" if not turn else ",") + "\n    ", entry)
                    )
                pieces.append(self.add("\n  ]"))
            else:
                pieces.append(self._part(opening, value))
        return [*pieces, self.add("\n}" if request else "{}")]

    def _part(self, opening: str, value: Any) -> int:
        key = opening, json.dumps(value)  # much quicker than indenting it
        if key not in self._parts:
            margin = "\n    " if opening.endswith("    ") else "\n  "
            text = json.dumps(value, indent=2, ensure_ascii=False).replace("\n", margin)
            self._parts[key] = self.add(opening + text)
        return self._parts[key]

    def cut(self) -> list[str]:
        """The texts, with the longest cut so that the page stays small enough to open."""
        lengths = list(map(len, self._positions))
        fitting = (n for n in _LIMITS if sum(min(length, n) for length in lengths) <= _ALL_TEXTS)
        limit = next(fitting, _LIMITS[-1])
        return [printable(_cut(text, limit)) for text in self._positions]


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit + 100:
        return text
    mark = f"[… {len(text) - limit:,} characters cut; result.json has them all …]"
    return f"{text[: limit * 3 // 4]}\n{mark}\n{text[-limit // 4 :]}"


def matrices(sides: Sequence[Sequence[Outcome]]) -> list[Matrix]:
    """A matrix for each field that holds labels or scores. A side is one schema's outcomes."""
    pooled = [outcome for side in sides for outcome in side]
    # Pooling repeats each label, so whether a field's labels recur is asked of each side.
    classed = {each.field for side in sides for each in confusions(side)}
    found = {each.field: _of_labels(each) for each in confusions(pooled) if each.field in classed}
    for each in predictions(pooled):
        labels = {true for true, _, _ in each.points}
        if len(labels) > 1 and (each.field in classed or max(map(abs, labels)) <= _LARGEST_SCORE):
            found[each.field] = _of_scores(each, sides)
    return [matrix for matrix in found.values() if len(matrix.classes) > 1]


def _of_labels(confusion: Confusion) -> Matrix:
    """Of many labels, those that are confused most get a row, and the rest share one."""
    classes = sorted(confusion.labels, key=lambda label: label == FAILED)
    if len(classes) > _MOST_CLASSES + 1:
        confused = [label for mistake in confusion.mistakes() for label in mistake[:2]]
        kept = list(dict.fromkeys(confused + classes))[:_MOST_CLASSES]
        classes = [*sorted(kept, key=classes.index), _OTHERS, "(another of them)"]
    position = {label: number for number, label in enumerate(classes)}
    places: dict[int, tuple[int, int]] = {}
    for (true, given), outcomes in confusion.cells.items():
        row, column = (position.get(label, len(classes) - 2) for label in (true, given))
        if row == column and true != given:  # a mistake must not fall on the diagonal
            column += 1
        places |= dict.fromkeys(map(id, outcomes), (row, column))
    return Matrix(confusion.field, "labels", classes, places, [])


def _of_scores(scores: Predictions, sides: Sequence[Sequence[Outcome]]) -> Matrix:
    values = sorted({number for true, given, _ in scores.points for number in (true, given)})
    if len(values) <= _MOST_CLASSES:
        classes, edges = [f"{value:,.10g}" for value in values], values[1:]
    else:
        labels = [true for true, _, _ in scores.points]
        classes, edges = _bands(min(labels), max(labels))
    given = {id(outcome): (answer, answer - true) for true, answer, outcome in scores.points}
    places, notes = {}, []
    for side in sides:
        for outcome in side:
            if (true := as_amount(at(outcome.expected, scores.field))) is not None:
                answer = given.get(id(outcome))
                column = bisect_right(edges, answer[0]) if answer else len(classes)
                places[id(outcome)] = bisect_right(edges, true), column
        notes.append(_bias([given[id(each)][1] for each in side if id(each) in given]))
    return Matrix(scores.field, "scores", [*classes, _NO_NUMBER], places, notes)


def _bands(lowest: float, highest: float) -> tuple[list[str], list[float]]:
    """Round bands over the labels, each with its lower end. The outer two are open."""
    ticks = MaxNLocator(_MOST_CLASSES - 2, steps=[1, 2, 5, 10]).tick_values(lowest, highest)
    edges = [float(f"{tick:.12g}") for tick in ticks[1:-1]] or [highest]
    inner = [f"{low:,g} to <{high:,g}" for low, high in pairwise(edges)]
    return [f"<{edges[0]:,g}", *inner, f"≥{edges[-1]:,g}"], edges


def _bias(errors: list[float]) -> str:
    if not errors:
        return ""
    high, low = sum(error > 0 for error in errors), sum(error < 0 for error in errors)
    return f"{high:,} too high and {low:,} too low; the mean error is {fmean(errors):+z,.2f}."
