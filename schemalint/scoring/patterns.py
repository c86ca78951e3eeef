"""Systematic errors: what several mistakes in one field have in common."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, TypeVar

from schemalint.data.values import is_empty
from schemalint.scoring.answers import as_amount, as_class, leaves
from schemalint.scoring.causes import Cause
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.statistics import ALPHA, sign_test
from schemalint.scoring.symptoms import Mistake

_FEWEST = 3  # mistakes that make a pattern

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Pattern:
    cause: Cause
    detail: str
    mistakes: list[Mistake]


def patterns(outcomes: Sequence[Outcome], mistakes: Mapping[Mistake, Outcome]) -> Iterator[Pattern]:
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


def _in_numbers(path: str, wrong: list[Mistake]) -> Iterator[Pattern]:
    for factor, found in _grouped(wrong, _factor):
        yield Pattern(Cause.WRONG_SCALE, f"{path} is {factor:g} times its label", found)
    gaps = {m: given - true for m in wrong for true, given in _numbers(m)}
    high, low = ([m for m in gaps if sign * gaps[m] > 0] for sign in (1, -1))
    if sign_test(len(high), len(low)) < ALPHA:
        cause, found = (Cause.TOO_HIGH, high) if len(high) > len(low) else (Cause.TOO_LOW, low)
        yield Pattern(cause, f"{path}, by about {abs(median(gaps[m] for m in found)):.3g}", found)


def _in_labels(wrong: list[Mistake], count: int) -> Iterator[Pattern]:
    for _, found in _grouped(wrong, lambda m: as_class(m.actual))[:1]:
        is_wide = len({as_class(m.expected) for m in found}) >= min(count - 1, _FEWEST)
        # Were the mistakes spread evenly, each label would get one in `count` of them.
        stands_out = sign_test(len(found), len(wrong) - len(found), 1 / count) * count < 4 * ALPHA
        if is_wide and stands_out and len(found) > len(wrong) / 2:
            yield Pattern(Cause.OVERUSED_LABEL, _quoted(found[0].actual), found)
    pairs = _grouped(wrong, lambda m: frozenset(map(as_class, (m.expected, m.actual))))
    for _, found in pairs:
        if len(found) >= 2 * len(wrong) / math.comb(count, 2):
            detail = f"{_quoted(found[0].expected)} with {_quoted(found[0].actual)}"
            yield Pattern(Cause.CONFUSED_LABELS, detail, found)


def _in_text(mistake: Mistake) -> Cause | None:
    true, given = (re.findall(r"[^\W_]+", as_class(v)) for v in (mistake.expected, mistake.actual))
    if not true or not given:
        return None
    if "".join(true) == "".join(given) and (len(true) != len(given) or true == given):
        return Cause.WRONG_FORM
    if sorted(true) == sorted(given):
        # A comma marks an order that means the same, as in "Lee, Ann".
        is_inverted = ("," in str(mistake.expected)) != ("," in str(mistake.actual))
        return Cause.WRONG_FORM if is_inverted and "".join(true).isalpha() else Cause.WRONG_ORDER
    if set(true) < set(given):
        return Cause.EXTRA_WORDS
    return Cause.PARTIAL_VALUE if set(given) < set(true) else None


def _factor(mistake: Mistake) -> float | None:
    """The answer over its label, if that is -1 or a power of ten."""
    for true, given in _numbers(mistake):
        for factor in (-1, *(10.0**power for power in range(-9, 10) if power)):
            if true and math.isclose(given, true * factor, rel_tol=1e-6):
                return factor
    return None


def _numbers(mistake: Mistake) -> list[tuple[float, float]]:
    true, given = as_amount(mistake.expected), as_amount(mistake.actual)
    return [] if true is None or given is None else [(true, given)]


def _field_labelled(mistake: Mistake, outcome: Outcome) -> str | None:
    """The other field whose label was given."""
    given = as_class(mistake.actual)
    return next(
        (path for path, label in leaves(outcome.expected) if as_class(label) == given), None
    )


def _is_single(mistake: Mistake) -> bool:
    values = mistake.expected, mistake.actual
    return not any(is_empty(value) or isinstance(value, list | dict) for value in values)


def _grouped(
    mistakes: list[Mistake], key: Callable[[Mistake], Key | None]
) -> list[tuple[Key, list[Mistake]]]:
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
