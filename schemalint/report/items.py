"""A run's items: what became of each, where an answer departs from its label, and all as CSV."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Any

from schemalint.compare.result import Cell, EvalResult, ItemPair, OptimizeResult
from schemalint.data.values import normalize
from schemalint.report import figures
from schemalint.report.text import printable
from schemalint.scoring.outcome import Outcome

# Texts that both sides share, at the even places, and texts that differ, at the odd ones.
Excerpt = list[str]

_WORD = re.compile(r"\w{1,16}\s*|.\s*", re.DOTALL)
_CONTEXT = 24  # characters on each side of a difference
_LONGEST_CHANGE = 160
_MOST_CHANGES = 6
_MOST_WORDS = 400  # from the first difference; matching words takes quadratic time
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_COLUMNS = [
    *("item", "variant", "slice", "input", "expected", "got", "correct", "score", "change"),
    *("valid_json", "schema_valid", "failure", "cause", "error", "reply"),
    *("input_tokens", "output_tokens", "seconds", "cost"),
]
_SETTINGS: dict[str, Callable[[Cell], str]] = {
    "schema": lambda cell: cell.schema_name,
    "model": lambda cell: cell.model,
    "mode": lambda cell: cell.mode,
    "prompt": lambda cell: f"prompt {cell.prompt_number}",
    "shots": lambda cell: figures.shots(cell.shots, cell.shot_reasoning),
}


def varying_settings(cells: Sequence[Cell]) -> list[str]:
    """The settings that tell the cells apart, or the schema if none does."""
    varying = [name for name, read in _SETTINGS.items() if len(set(map(read, cells))) > 1]
    return varying or ["schema"]


def cell_names(cells: Sequence[Cell]) -> list[str]:
    varying = varying_settings(cells)
    labels = (", ".join(_SETTINGS[name](cell) for name in varying) for cell in cells)
    return [f"#{number} {label}" for number, label in enumerate(labels, 1)]


def challenger_name(result: OptimizeResult) -> str:
    """Empty if no candidate was compared with the original on the held-out items."""
    if result.verdict == "improved":
        return "Rewrite"
    return "Challenger" if result.command == "confirm" or result.challenger is not None else ""


@dataclass(frozen=True)
class ItemRow:
    variant: str
    outcome: Outcome
    change: str | None = None  # "fixed" or "broken", on both rows of a pair


def item_rows(result: OptimizeResult | EvalResult) -> list[ItemRow]:
    if isinstance(result, EvalResult):
        return [
            ItemRow(name, outcome)
            for name, cell in zip(cell_names(result.results), result.results, strict=True)
            for outcome in cell.outcomes
        ]
    rows = []
    for pair in result.items:
        rows.append(ItemRow("Original", pair.baseline, change_in(pair)))
        if challenger := challenger_name(result):
            rows.append(ItemRow(challenger, pair.best, change_in(pair)))
    return rows


def change_in(pair: ItemPair) -> str | None:
    """By the result's metric, as the paired test counts it."""
    before, after = (o.score if o.merit is None else o.merit for o in (pair.baseline, pair.best))
    if round(after - before, 9) == 0:
        return None
    return "fixed" if after > before else "broken"


def expected_text(outcome: Outcome) -> str:
    return _labelled_values(outcome.expected, outcome)


def got_text(outcome: Outcome) -> str:
    """The reply's values for the labelled fields; nothing, if the reply was unusable."""
    return "" if outcome.values is None else _labelled_values(outcome.values, outcome)


def _labelled_values(values: dict[str, Any], outcome: Outcome) -> str:
    labelled = {name: values[name] for name in outcome.expected if name in values}
    return json.dumps(labelled or values, ensure_ascii=False)


def items_csv(rows: list[ItemRow]) -> str:
    buffer = io.StringIO()
    # Quoting all text keeps a cell whole in a spreadsheet that also splits at semicolons.
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)
    writer.writerows([inert(cell) for cell in _csv_cells(row)] for row in rows)
    return buffer.getvalue()


def _csv_cells(row: ItemRow) -> list[object]:
    outcome, reply = row.outcome, row.outcome.reply
    marks = [outcome.correct, outcome.score] if outcome.expected else [None, None]
    return [
        *(outcome.row, row.variant, outcome.slice, outcome.input),
        *(expected_text(outcome), got_text(outcome), *marks, row.change),
        *(outcome.valid_json, outcome.schema_valid, outcome.failure, outcome.cause, outcome.error),
        *(reply.text, reply.input_tokens, reply.output_tokens, reply.seconds, reply.cost),
    ]


def inert(cell: object) -> object:
    """Put an apostrophe ahead of text that a spreadsheet would take for a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text


@dataclass(frozen=True)
class WrongField:
    field: str  # a dotted path
    got: Excerpt
    expected: Excerpt


def differences(outcome: Outcome) -> list[WrongField]:
    """One for each wrong field of a usable reply."""
    if outcome.correct or outcome.values is None:
        return []
    return list(_within(outcome.values or {}, outcome.expected, "", outcome.fields))


def _within(
    got: dict[str, Any], expected: dict[str, Any], parent: str, scores: dict[str, float]
) -> Iterator[WrongField]:
    for name, label in expected.items():
        path, answer = parent + name, got.get(name)
        if scores.get(path, 0) >= 1 or answer == label:
            continue
        inner = []
        if isinstance(label, dict) and isinstance(answer, dict):
            inner = list(_within(answer, label, f"{path}.", scores))
        yield from inner or [WrongField(path, *_excerpts(*_texts(answer, label)))]


def _texts(got: Any, expected: Any) -> tuple[str, str]:
    """Both as JSON. Entries that two lists share are only counted."""
    if isinstance(got, list) and isinstance(expected, list):
        keys = dict.fromkeys(key for each in expected if isinstance(each, dict) for key in each)
        got = [
            {key: each[key] for key in keys if key in each} if keys and type(each) is dict else each
            for each in got
        ]
        extra, missing = _unmatched(got, expected), _unmatched(expected, got)
        shared = len(got) - len(extra)
        if shared and (extra or missing) and len(_json(got) + _json(expected)) > _LONGEST_CHANGE:
            same = f"…{shared:,} matching…"
            return f"[{', '.join([same, *extra])}]", f"[{', '.join([same, *missing])}]"
    return _json(got), _json(expected)


def _json(value: Any, sort_keys: bool = False) -> str:
    return json.dumps(value, ensure_ascii=False, default=str, sort_keys=sort_keys)


def _unmatched(entries: list[Any], others: list[Any]) -> list[str]:
    available = Counter(normalize(_json(each, sort_keys=True)) for each in others)
    left = []
    for entry in entries:
        available[key := normalize(_json(entry, sort_keys=True))] -= 1
        if available[key] < 0:
            left.append(_json(entry))
    return left


def _excerpts(got: str, expected: str) -> tuple[Excerpt, Excerpt]:
    ours, theirs = _WORD.findall(got), _WORD.findall(expected)
    start = sum(takewhile(bool, map(str.__eq__, ours, theirs)))
    rests = [words[start : start + _MOST_WORDS] for words in (ours, theirs)]
    excerpts = [["".join(ours[:start])] for _ in rests]
    for kind, *bounds in SequenceMatcher(None, rests[0], rests[1], False).get_opcodes():
        for excerpt, words, low, high in zip(
            excerpts, rests, bounds[::2], bounds[1::2], strict=True
        ):
            text = "".join(words[low:high])
            if kind == "equal":
                excerpt[-1] += text
            else:
                excerpt += [text, ""]
    longer = [len(words) > start + _MOST_WORDS for words in (ours, theirs)]
    return _trimmed(excerpts[0], longer[0]), _trimmed(excerpts[1], longer[1])


def _trimmed(excerpt: Excerpt, goes_on: bool) -> Excerpt:
    kept = excerpt[: 2 * _MOST_CHANGES + 1]
    for place, text in enumerate(kept):
        head = _LONGEST_CHANGE if place % 2 else _CONTEXT * (place > 0)
        tail = 0 if place % 2 else _CONTEXT * (place < len(kept) - 1)
        if len(text) > head + tail + 10:
            kept[place] = f"{text[:head]}…{text[len(text) - tail :]}"
    if (goes_on or len(kept) < len(excerpt)) and not kept[-1].endswith("…"):
        kept[-1] += "…"
    return kept
