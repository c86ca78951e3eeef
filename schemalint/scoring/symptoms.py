"""Signs, in one reply, of why it is wrong."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from schemalint.data.item import Item
from schemalint.data.values import as_number, is_empty, normalize
from schemalint.scoring.comparisons import Matching
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.scorer import Scorer, best_pairs, dotted
from schemalint.targets.shapes import Shape, Shapes, choices

_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")
_MARKER = re.compile(r"(?:option |choice )?[(#]?(\d{1,3}|[a-z])[).]?")
_UNFINISHED = re.compile(r"([:,=+*/(-]|\.\.\.|\b(is|are|the|and|of|to|so|then))$")
_same = Matching().matches


@dataclass(frozen=True)
class Thought:
    """The text of a reasoning field, and the most characters that it may have."""

    path: str
    text: str
    limit: int | None


@dataclass(frozen=True, eq=False)
class Mistake:
    """A wrong value, with the reasoning and the lists of options around it."""

    path: str
    expected: Any
    actual: Any
    thoughts: list[Thought]
    lists: list[list[Any]]
    choices: list[Any]  # the field's labels, if it has a closed list


@dataclass(frozen=True)
class Disorder:
    """An object whose keys arrived out of the schema's order."""

    paths: list[str]
    reasoning_fell_behind: bool


class ReplyInspector:
    """Walks replies to one schema. Paths are made of attribute names."""

    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes

    def mistakes(self, outcome: Outcome) -> list[Mistake]:
        values = outcome.values or self._shapes.by_attribute(outcome.parsed, self._shapes.root)
        if not isinstance(values, dict):
            return []
        found = self._mistakes(outcome.expected, values, self._shapes.root, "", [], [])
        # The run's own scores know of tolerances and scoring functions.
        return [mistake for mistake in found if not _passed(mistake.path, outcome.fields)]

    def disorders(self, outcome: Outcome) -> list[Disorder]:
        arrived = self._shapes.by_attribute(outcome.parsed, self._shapes.root)
        return list(self._disorders(arrived, self._shapes.root, ""))

    def _mistakes(
        self,
        expected: Any,
        actual: Any,
        shape: Shape,
        path: str,
        thoughts: list[Thought],
        lists: list[list[Any]],
    ) -> Iterator[Mistake]:
        if _score(expected, actual) >= 1:
            return
        if isinstance(expected, dict) and isinstance(actual, dict) and expected:
            fields = self._shapes.properties(shape)
            thoughts = thoughts + self._thoughts(actual, fields, path)
            lists = lists + [value for value in actual.values() if isinstance(value, list)]
            for name, label in expected.items():
                inner = fields.get(name, {})
                yield from self._mistakes(
                    label, actual.get(name), inner, dotted(path, name), thoughts, lists
                )
        elif isinstance(expected, list) and isinstance(actual, list) and expected and actual:
            inner = self._shapes.entries(shape)
            for label, entry in _aligned(expected, actual):
                yield from self._mistakes(label, entry, inner, path, thoughts, lists)
        else:
            closed = [c for option in self._shapes.options(shape) if (c := choices(option))]
            offered = [labels for labels in closed if actual not in labels]
            allowed = [label for labels in closed for label in labels]
            allowed = allowed or ([True, False] if isinstance(actual, bool) else [])
            yield Mistake(path, expected, actual, thoughts, lists + offered, allowed)

    def _thoughts(
        self, values: dict[str, Any], fields: dict[str, Shape], path: str
    ) -> list[Thought]:
        return [
            Thought(dotted(path, name), _text_of(values[name]), self._limit(shape))
            for name, shape in fields.items()
            if name in values and self._shapes.holds_thought(name, shape)
        ]

    def _limit(self, shape: Shape) -> int | None:
        return next((o["maxLength"] for o in self._shapes.options(shape) if "maxLength" in o), None)

    def _disorders(self, value: Any, shape: Shape, path: str) -> Iterator[Disorder]:
        if isinstance(value, list):
            for entry in value:
                yield from self._disorders(entry, self._shapes.entries(shape), path)
            return
        fitting = [
            option["properties"]
            for option in self._shapes.options(shape)
            if isinstance(value, dict) and value.keys() <= option.get("properties", {}).keys()
        ]
        if not value or not fitting:
            return
        fields, arrived = fitting[0], list(value)
        planned = [name for name in fields if name in value]
        if arrived != planned:
            late = [name for name in planned if arrived.index(name) > planned.index(name)]
            yield Disorder(
                [dotted(path, name) for name in late],
                any(self._shapes.holds_thought(name, fields[name]) for name in late),
            )
        for name in planned:
            yield from self._disorders(value[name], fields[name], dotted(path, name))


def gave_position(mistake: Mistake, question: str) -> bool:
    """Whether the value is the place, from 0, 1 or A, of the right one among some options."""
    if isinstance(mistake.actual, bool) or not isinstance(mistake.actual, int | float | str):
        return False
    marker = _MARKER.fullmatch(normalize(str(mistake.actual)).removesuffix(".0"))
    if marker is None or is_empty(mistake.expected):
        return False
    mark = marker[1]
    places = (int(mark), int(mark) - 1) if mark.isdigit() else (ord(mark) - ord("a"),)
    if any(
        _holds(options[place], mistake.expected)
        for options in mistake.lists
        for place in places
        if 0 <= place < len(options)
    ):
        return True
    option = rf"(^|\s)\(?{mark}[).:]\s+{re.escape(normalize(str(mistake.expected)))}(?!\w)"
    return bool(re.search(option, normalize(question)))


def answer_was_in_reasoning(mistake: Mistake, question: str) -> bool:
    """Whether the reasoning reached the label, as opposed to quoting it from the input."""
    text = " ".join(thought.text for thought in mistake.thoughts)
    if (number := as_number(mistake.expected)) is not None:
        reached = [_same(number, found) for found in _numbers(text)]
        quoted = any(_same(number, found) for found in _numbers(question))
        return any(reached[-1:] if quoted else reached)
    if not isinstance(mistake.expected, str) or is_empty(mistake.expected):
        return False
    return _last_mention(mistake.expected, text) > _last_mention(str(mistake.actual), text)


def is_unfinished(thought: Thought) -> bool:
    """Whether reasoning is absent, ran into its bound, or ends in the middle of a sentence."""
    if thought.limit is not None and len(thought.text) >= thought.limit:
        return True
    return is_empty(thought.text) or bool(_UNFINISHED.search(thought.text.rstrip()))


def _holds(option: Any, expected: Any) -> bool:
    parts = option.values() if isinstance(option, dict) else [option]
    return any(_same(expected, part) for part in parts)


def _numbers(text: str) -> list[str]:
    return [found.replace(",", "") for found in _NUMBER.findall(text)]


def _last_mention(value: str, text: str) -> int:
    """Where a value last occurs as whole words, or -1. One or two letters must end the text."""
    words = normalize(value).replace("_", " ")
    ending = r"\W*$" if len(words) < 3 else r"(?!\w)"
    found = re.finditer(rf"(?<!\w){re.escape(words)}{ending}", normalize(text).replace("_", " "))
    return max((match.start() for match in found), default=-1) if words else -1


def _text_of(value: Any) -> str:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return " ".join(map(_text_of, value))
    return "" if value is None else str(value)


def _aligned(expected: list[Any], actual: list[Any]) -> list[tuple[Any, Any]]:
    """Entries as the scorer pairs them. One with no partner is paired with None."""
    pairs = dict(best_pairs(Scorer().table(expected, actual, "", Matching())))
    return [
        *((label, actual[pairs[i]] if i in pairs else None) for i, label in enumerate(expected)),
        *((None, actual[i]) for i in sorted(set(range(len(actual))) - set(pairs.values()))),
    ]


def _score(expected: Any, actual: Any) -> float:
    return Scorer().score(Item("", {"value": expected}), {"value": actual}).value


def _passed(path: str, scores: dict[str, float]) -> bool:
    return any(score >= 1 for field, score in scores.items() if f"{path}.".startswith(f"{field}."))
