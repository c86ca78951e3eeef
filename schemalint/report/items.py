"""A run's items: what became of each, and where an answer departs from its label."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Any

from schemalint.compare.result import ItemPair
from schemalint.data.values import normalize
from schemalint.scoring.outcome import Outcome
from schemalint.targets.tools import ARGUMENTS, TOOL

# Texts that both sides share, at the even places, and texts that differ, at the odd ones.
Excerpt = list[str]

_WORD = re.compile(r"\w{1,16}\s*|.\s*", re.DOTALL)
_CONTEXT = 24  # characters on each side of a difference
_LONGEST_CHANGE = 160
_MOST_CHANGES = 6
_MOST_WORDS = 400  # from the first difference; matching words takes quadratic time


def change_in(pair: ItemPair) -> str | None:
    gain = round(pair.gain, 9)
    return "fixed" if gain > 0 else "broken" if gain < 0 else None


def expected_text(outcome: Outcome) -> str:
    return _labelled_values(outcome.expected, outcome)


def got_text(outcome: Outcome) -> str:
    """The reply's values for the labelled fields; nothing, if the reply was unusable."""
    return "" if outcome.values is None else _labelled_values(outcome.values, outcome)


def _labelled_values(values: dict[str, Any], outcome: Outcome) -> str:
    labelled = {name: values[name] for name in outcome.expected if name in values}
    return _json(labelled or values)


@dataclass(frozen=True)
class WrongField:
    field: str  # a dotted path
    got: Excerpt
    expected: Excerpt


def differences(outcome: Outcome) -> list[WrongField]:
    """One for each wrong field of a usable reply."""
    if outcome.correct or outcome.values is None:
        return []
    return list(_within(outcome.values, outcome.expected, "", outcome.fields))


def _within(
    got: dict[str, Any], expected: dict[str, Any], parent: str, scores: dict[str, float]
) -> Iterator[WrongField]:
    for name, label in expected.items():
        path, answer = parent + name, got.get(name)
        is_moot = path == ARGUMENTS and TOOL in scores and path not in scores  # The tool is wrong.
        if is_moot or scores.get(path, 0) >= 1 or answer == label:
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
