"""Signs of why replies are wrong: in one reply, and in what several mistakes have in common."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import median
from typing import Any, TypeVar

from schemalint.data.values import as_number, is_empty, normalize
from schemalint.llm.records import Failure
from schemalint.scoring.outcome import Outcome, as_amount, as_class, leaves
from schemalint.scoring.scorer import Matching, Scorer, best_pairs, dotted
from schemalint.scoring.statistics import ALPHA, sign_test
from schemalint.targets.shapes import Shape, Shapes, choices

_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")
_MARKER = re.compile(r"(?:option |choice )?[(#]?(\d{1,3}|[a-z])[).]?")
_UNFINISHED = re.compile(r"([:,=+*/(-]|\.\.\.|\b(is|are|the|and|of|to|so|then))$")
_same = Matching().matches


class Cause(StrEnum):
    """Why a reply is wrong. One that is not valid has the cause of its `Failure`."""

    POSITION = "position"
    ANSWER_IN_REASONING = "answer-in-reasoning"
    KEY_ORDER = "key-order"
    REASONING_CUT_OFF = "reasoning-cut-off"
    INVENTED_VALUE = "invented-value"
    COPIED_EXAMPLE = "copied-example"
    MISSED_VALUE = "missed-value"
    CONFUSED_LABELS = "confused-labels"
    WRONG_SCALE = "wrong-scale"
    MISPLACED_VALUE = "misplaced-value"
    WRONG_FORM = "wrong-form"
    WRONG_TOOL = "wrong-tool"
    NO_CALL = "no-call"
    NEEDLESS_CALL = "needless-call"
    OTHER = "other"
    REFUSAL = "refusal"
    EMPTY = "empty"
    CUT_OFF = "cut-off"
    INVALID_JSON = "invalid-json"
    OFF_SCHEMA = "off-schema"
    VALIDATOR = "validator"
    EXCEPTION = "exception"


@dataclass(frozen=True)
class Thought:
    """The text of a reasoning field. It is unfinished if empty, at its bound or in mid-sentence."""

    path: str
    text: str
    is_unfinished: bool


@dataclass(frozen=True, eq=False)
class WrongValue:
    """A wrong value, with the reasoning and the lists of options around it."""

    path: str
    expected: Any
    actual: Any
    thoughts: list[Thought]
    lists: list[list[Any]]
    choices: list[Any]  # the field's labels, if it has a closed list
    description: str = ""  # the field's


class ReplyInspector:
    """Walks replies to one schema. Paths are made of attribute names."""

    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self._thought_fields: dict[str, list[str]] = {}  # by the path of their object

    def mistakes(self, outcome: Outcome) -> list[WrongValue]:
        values = outcome.values or self._shapes.by_attribute(outcome.parsed, self._shapes.root)
        if outcome.failure not in (None, Failure.OFF_SCHEMA) or not isinstance(values, dict):
            return []
        marked = {name: x for name, x in outcome.expected.items() if name in outcome.fields}
        found = self._mistakes(
            marked if self._shapes.tools else outcome.expected,
            values,
            self._shapes.root,
            "",
            [],
            [],
        )
        # The run's own scores know of tolerances and scoring functions.
        return [mistake for mistake in found if not _passed(mistake.path, outcome.fields)]

    def _mistakes(
        self,
        expected: Any,
        actual: Any,
        shape: Shape,
        path: str,
        thoughts: list[Thought],
        lists: list[list[Any]],
    ) -> Iterator[WrongValue]:
        if expected == actual:
            return
        if isinstance(expected, dict) and isinstance(actual, dict) and expected:
            fields = self._shapes.properties(shape)
            thoughts = [*thoughts, *self._thoughts(actual, fields, path)]
            lists = lists + [value for value in actual.values() if isinstance(value, list)]
            for name, label in expected.items():
                inner = fields.get(name, {})
                yield from self._mistakes(
                    label, actual.get(name), inner, dotted(path, name), thoughts, lists
                )
        elif isinstance(expected, list) and isinstance(actual, list) and expected and actual:
            inner = {"description": shape.get("description", ""), **self._shapes.entries(shape)}
            for label, entry in _aligned(expected, actual):
                yield from self._mistakes(label, entry, inner, path, thoughts, lists)
        elif expected != actual or type(expected) is not type(actual):
            closed = [c for option in self._shapes.options(shape) if (c := choices(option))]
            offered = [labels for labels in closed if actual not in labels]
            allowed = [label for labels in closed for label in labels]
            how = Matching(exact_text=expected in allowed and actual in allowed)
            if Scorer().compare(expected, actual, "", how) < 1:
                allowed = allowed or ([True, False] if isinstance(actual, bool) else [])
                lists, described = lists + offered, shape.get("description", "")
                yield WrongValue(path, expected, actual, thoughts, lists, allowed, described)

    def _thoughts(self, values: dict[str, Any], fields: Shape, path: str) -> Iterator[Thought]:
        if path not in self._thought_fields:
            names = [n for n, shape in fields.items() if self._shapes.holds_thought(n, shape)]
            self._thought_fields[path] = names
        for name in self._thought_fields[path]:
            if name in values and name in fields:
                text, options = _text_of(values[name]), self._shapes.options(fields[name])
                is_full = any(len(text) >= option.get("maxLength", math.inf) for option in options)
                is_cut = is_empty(text) or bool(_UNFINISHED.search(text.rstrip()))
                yield Thought(dotted(path, name), text, is_full or is_cut)


def late_keys(
    shapes: Shapes, value: Any, shape: Shape, path: str = ""
) -> Iterator[tuple[str, bool]]:
    """Each key that arrived later than the schema puts it, and whether reasoning was late there."""
    for entry in value if isinstance(value, list) else ():
        yield from late_keys(shapes, entry, shapes.entries(shape), path)
    objects = [option.get("properties", {}) for option in shapes.options(shape)]
    for fields in [f for f in objects if isinstance(value, dict) and value.keys() <= f.keys()][:1]:
        arrived, planned = list(value), [name for name in fields if name in value]
        late = [name for place, name in enumerate(planned) if arrived.index(name) > place]
        is_reasoning = any(shapes.holds_thought(name, fields[name]) for name in late)
        yield from ((dotted(path, name), is_reasoning) for name in late)
        for name in planned:
            if isinstance(value[name], list | dict):
                yield from late_keys(shapes, value[name], fields[name], dotted(path, name))


def gave_position(mistake: WrongValue, question: str) -> bool:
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


def answer_was_in_reasoning(mistake: WrongValue, question: str) -> bool:
    """Whether the reasoning reached the label, as opposed to quoting it from the input."""
    text = " ".join(thought.text for thought in mistake.thoughts)
    if (number := as_number(mistake.expected)) is not None:
        reached, quoted = (
            [_same(number, found.replace(",", "")) for found in _NUMBER.findall(each)]
            for each in (text, question)
        )
        return any(reached[-1:] if any(quoted) else reached)
    if not isinstance(mistake.expected, str) or is_empty(mistake.expected):
        return False
    return _last_mention(mistake.expected, text) > _last_mention(str(mistake.actual), text)


def is_copied(value: Any, description: str, question: str) -> bool:
    """Whether a text is in the field's description, as an example is, and not in the input."""
    is_text = isinstance(value, str) and not is_empty(value)
    return is_text and _last_mention(value, description) >= 0 > _last_mention(value, question)


def _holds(option: Any, expected: Any) -> bool:
    parts = option.values() if isinstance(option, dict) else [option]
    return any(_same(expected, part) for part in parts)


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


def _passed(path: str, scores: dict[str, float]) -> bool:
    return any(score >= 1 for field, score in scores.items() if f"{path}.".startswith(f"{field}."))


_FEWEST = 3  # mistakes that make a pattern

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Pattern:
    cause: Cause
    detail: str
    mistakes: list[WrongValue]


def patterns(
    outcomes: Sequence[Outcome], mistakes: Mapping[WrongValue, Outcome]
) -> Iterator[Pattern]:
    """For each field, the more specific ones come first."""
    seen = defaultdict(list)
    for outcome in outcomes:
        for path, label in leaves(outcome.expected):
            seen[path].append(as_class(label))
    for path, wrong in _grouped(list(filter(_is_single, mistakes)), lambda m: m.path):
        labels = set(map(as_class, wrong[0].choices))
        if not labels and 2 * len(set(seen[path])) <= len(seen[path]):
            labels = set(seen[path])  # free text that recurs as labels do
        if not labels:
            for other, found in _grouped(wrong, lambda m: _field_labelled(m, mistakes[m])):
                yield Pattern(Cause.MISPLACED_VALUE, f"{path} gets the value of {other}", found)
        if all(as_amount(m.expected) is not None for m in wrong):
            yield from _in_numbers(path, wrong)
            continue
        yield from _in_labels([m for m in wrong if as_class(m.actual) in labels], len(labels))
        for cause, found in _grouped([m for m in wrong if not m.choices], _in_text):
            example = f"{_quoted(found[0].actual)} for {_quoted(found[0].expected)}"
            yield Pattern(cause, example, found)


def _in_numbers(path: str, wrong: list[WrongValue]) -> Iterator[Pattern]:
    amounts = {m: (as_amount(m.expected), as_amount(m.actual)) for m in wrong}
    pairs = {m: (x, y) for m, (x, y) in amounts.items() if x is not None and y is not None}
    for factor, found in _grouped(list(pairs), lambda m: _factor(*pairs[m])):
        yield Pattern(Cause.WRONG_SCALE, f"{path} is {factor:g} times its label", found)
    gaps = {m: given - true for m, (true, given) in pairs.items()}
    high, low = ([m for m in gaps if sign * gaps[m] > 0] for sign in (1, -1))
    if sign_test(len(high), len(low)) < ALPHA:
        side, found = ("high", high) if len(high) > len(low) else ("low", low)
        gap = abs(median(gaps[m] for m in found))
        yield Pattern(Cause.WRONG_SCALE, f"{path} is too {side} by about {gap:.3g}", found)


def _in_labels(wrong: list[WrongValue], count: int) -> Iterator[Pattern]:
    for _, found in _grouped(wrong, lambda m: as_class(m.actual))[:1]:
        is_wide = len({as_class(m.expected) for m in found}) >= min(count - 1, _FEWEST)
        # Were the mistakes spread evenly, each label would get one in `count` of them.
        stands_out = sign_test(len(found), len(wrong) - len(found), 1 / count) * count < 4 * ALPHA
        if is_wide and stands_out and len(found) > len(wrong) / 2:
            yield Pattern(Cause.CONFUSED_LABELS, f"too often {_quoted(found[0].actual)}", found)
    pairs = _grouped(wrong, lambda m: frozenset(map(as_class, (m.expected, m.actual))))
    for _, found in pairs:
        if len(found) >= 2 * len(wrong) / math.comb(count, 2):
            detail = f"{_quoted(found[0].expected)} with {_quoted(found[0].actual)}"
            yield Pattern(Cause.CONFUSED_LABELS, detail, found)


def _in_text(mistake: WrongValue) -> Cause | None:
    true, given = (re.findall(r"[^\W_]+", as_class(v)) for v in (mistake.expected, mistake.actual))
    if not true or not given:
        return None
    if "".join(true) == "".join(given) and (len(true) != len(given) or true == given):
        return Cause.WRONG_FORM
    if sorted(true) == sorted(given):
        # A comma marks an order that means the same, as in "Lee, Ann".
        is_inverted = ("," in str(mistake.expected)) != ("," in str(mistake.actual))
        return (
            Cause.WRONG_FORM if is_inverted and "".join(true).isalpha() else Cause.MISPLACED_VALUE
        )
    # One date's numbers may be among another's, as with 2024-01-01 and 2024-01-05.
    is_part = len(true) != len(given) and (set(true) < set(given) or set(given) < set(true))
    return Cause.WRONG_FORM if is_part else None


def _factor(true: float, given: float) -> float | None:
    """The answer over its label, if that is -1 or a power of ten."""
    factors = (-1, *(10.0**power for power in range(-9, 10) if power)) if true else ()
    return next((f for f in factors if math.isclose(given, true * f, rel_tol=1e-6)), None)


def _field_labelled(mistake: WrongValue, outcome: Outcome) -> str | None:
    """The other field whose label was given."""
    given = as_class(mistake.actual)
    return next(
        (path for path, label in leaves(outcome.expected) if as_class(label) == given), None
    )


def _is_single(mistake: WrongValue) -> bool:
    values = mistake.expected, mistake.actual
    return not any(is_empty(value) or isinstance(value, list | dict) for value in values)


def _grouped(
    mistakes: list[WrongValue], key: Callable[[WrongValue], Key | None]
) -> list[tuple[Key, list[WrongValue]]]:
    """The groups that are large enough to be a pattern, the largest first."""
    groups = defaultdict(list)
    for mistake in mistakes:
        if (found := key(mistake)) is not None:
            groups[found].append(mistake)
    large = [group for group in groups.items() if len(group[1]) >= _FEWEST]
    return sorted(large, key=lambda group: -len(group[1]))


def _quoted(value: Any) -> str:
    text = " ".join(str(value).split())
    return f'"{text[:40]}..."' if len(text) > 43 else f'"{text}"'
