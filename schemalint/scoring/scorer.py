"""Score a validated reply against its labels, from 0 to 1."""

import difflib
import hashlib
import inspect
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from itertools import accumulate, compress
from pathlib import Path
from statistics import fmean
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rapidfuzz import fuzz, process

from schemalint.data.item import Item
from schemalint.data.tables import spread
from schemalint.data.values import (
    Assertion,
    as_number,
    canonical,
    is_empty,
    is_object,
    label_paths,
    normalize,
)
from schemalint.errors import SchemalintError
from schemalint.scoring.statistics import Array
from schemalint.targets import loading
from schemalint.targets.tools import ARGUMENTS, TOOL, UNKNOWN, arguments_in, names_in

_EXACT_IN_A_FLOAT = 2**52
_ROUNDING = 1e-9
_UNDER_A_CENT = 0.004  # A millionth of a large amount would forgive a wrong digit.
_CHOICES = "exact, normalized, fuzzy[:0.85], tolerance:0.01, tolerance:1%, ordered or FILE.py:NAME"


@dataclass(frozen=True)
class Matching:
    """The settings for a field and all that it holds."""

    exact_text: bool = False
    similarity: float = 1.0
    absolute: float = 1e-9
    relative: float | None = None  # If it is unset, only rounding is forgiven.
    ordered: bool = False
    function: Callable[[Any, Any], Any] | None = None

    def matches(self, expected: Any, actual: Any) -> bool:
        """Whether a single value is right."""
        if isinstance(expected, Assertion):
            return expected.accepts(actual)
        if isinstance(expected, str) and isinstance(actual, str):
            return expected == actual or bool(self._same_texts([expected], [actual])[0, 0])
        if isinstance(expected, bool) or isinstance(actual, bool):
            return expected is actual
        wanted, given = as_number(expected), as_number(actual)
        if wanted is None or given is None:
            return bool(expected == actual)
        try:
            return abs(wanted - given) * (1 - _ROUNDING) <= self._allowance(wanted)
        except OverflowError:
            return wanted == given

    def describe(self, label: Any) -> str:
        """How a label like this one is compared, in words."""
        if self.function is not None:
            return f"by {_name(self.function)}"
        if isinstance(label, bool) or (isinstance(label, str) and self.exact_text):
            return "exactly"
        if isinstance(label, str):
            loosely = "as text, whatever its case, spacing and punctuation"
            return (
                loosely if self.similarity == 1 else f"as text at least {self.similarity:.0%} alike"
            )
        if self.relative:
            return f"as a number, to within {100 * self.relative:g}%"
        return (
            f"as a number, to within {self.absolute:g}" if self.absolute > 1e-9 else "as a number"
        )

    def table(self, labels: Sequence[Any], answers: Sequence[Any]) -> Array | None:
        """`matches` for every pair at once. None unless all are text, or all numbers, or empty."""
        rows, columns = (
            np.array([not is_empty(v) for v in side], bool) for side in (labels, answers)
        )
        wanted, given = list(compress(labels, rows)), list(compress(answers, columns))
        table = np.outer(~rows, ~columns).astype(float)
        if all(type(value) is str for value in wanted + given):
            table[np.ix_(rows, columns)] = self._same_texts(wanted, given)
        elif all(type(v) in (int, float) and abs(v) < _EXACT_IN_A_FLOAT for v in wanted + given):
            gaps = np.abs(np.subtract.outer(wanted, given, dtype=float)) * (1 - _ROUNDING)
            table[np.ix_(rows, columns)] = gaps <= np.c_[list(map(self._allowance, wanted))]
        else:
            return None
        return table

    def _same_texts(self, wanted: list[str], given: list[str]) -> NDArray[np.bool_]:
        if not self.exact_text:
            plain = canonical if self.similarity == 1 else normalize
            wanted, given = list(map(plain, wanted)), list(map(plain, given))
        if self.exact_text or self.similarity == 1:
            return np.asarray(np.array(wanted, object)[:, None] == np.array(given, object))
        ratios = process.cdist(wanted, given, scorer=fuzz.token_sort_ratio, dtype=np.float64)
        return ratios >= 100 * self.similarity

    def _allowance(self, expected: float) -> float:
        if self.relative is not None or isinstance(expected, int):
            return max(self.absolute, (self.relative or 0.0) * abs(expected))
        return max(self.absolute, min(1e-6 * abs(expected), _UNDER_A_CENT), 1e-14 * abs(expected))


def parse_settings(spec: str) -> dict[str, Any]:
    """Read a comparison such as `fuzzy:0.9` or `ordered,exact` as `Matching` settings."""
    return {key: value for part in spec.split(",") for key, value in _parse_setting(part).items()}


def _parse_setting(spec: str) -> dict[str, Any]:
    kind, _, argument = spec.strip().lower().partition(":")
    amount = as_number(argument.removesuffix("%"))
    in_percent = argument.endswith("%")
    match kind:
        case "exact" if not argument:
            return {"exact_text": True, "absolute": 0.0, "relative": 0.0}
        case "normalized" | "normalised" if not argument:
            return {"exact_text": False, "similarity": 1.0}
        case "ordered" if not argument:
            return {"ordered": True}
        case "fuzzy" if not argument:
            return {"exact_text": False, "similarity": 0.85}
        case "fuzzy" if amount is not None and 0 < amount <= (100 if in_percent else 1):
            return {"exact_text": False, "similarity": amount / 100 if in_percent else amount}
        case "tolerance" if amount is not None and amount >= 0:
            if in_percent:
                return {"absolute": 0.0, "relative": amount / 100}
            return {"absolute": amount, "relative": 0.0}
    raise SchemalintError(f"unknown comparison {spec!r}: use {_CHOICES}")


# Called as function(expected, actual).
ScoreFunction = Callable[[Any, Any], Any]
EVERY_FIELD = "*"


@dataclass(frozen=True)
class Score:
    """`value` is the mean over top-level fields. `fields` also has nested ones, as `a.b`."""

    value: float
    fields: dict[str, float]


class Scorer:
    """Compares each labelled field as `compare` says. A `function` scores the whole reply.

    `labels_at` gives a field's closed list. One that has both "mW" and "MW" is compared exactly.
    """

    def __init__(
        self,
        compare: Mapping[str, str | ScoreFunction] | None = None,
        function: str | ScoreFunction | None = None,
        python: Path | None = None,
        labels_at: Callable[[str], Iterable[Any]] = lambda _path: (),
    ) -> None:
        self._labels_at = labels_at
        self._by_path: dict[str, dict[str, Any]] = {}
        self._function = load_function(function, python) if isinstance(function, str) else function
        self._settings = {path: _settings(spec, python) for path, spec in (compare or {}).items()}
        self._default = Matching(**self._settings.get(EVERY_FIELD, {}))

    @property
    def fingerprint(self) -> str:
        """Changes with a comparison, or with the source of a scoring function."""
        described = json.dumps([sorted(self._settings.items()), self._function], default=_source)
        return hashlib.sha256(described.encode()).hexdigest()

    def compares_prose(self, path: str) -> bool:
        """Whether the user said how the text at this dotted path is to be compared."""
        said = self._settings_for(path)
        return self._function is not None or "exact_text" in said or "function" in said

    def is_exact(self, path: str) -> bool:
        """Whether texts at this dotted path differ by their case or punctuation alone."""
        return bool(self._settings_for(path).get("exact_text"))

    def describe(self, items: Sequence[Item]) -> str:
        """A sentence that says how each labelled field is compared."""
        ways: dict[str, str] = {}

        def visit(label: Any, path: str, how: Matching, order: str) -> None:
            if isinstance(label, dict) and (how.function is None or not path):
                for name, value in label.items():
                    inner = dotted(path, name) if is_object(label) else path
                    visit(value, inner, self._comparison(inner, how), order)
            elif isinstance(label, list) and how.function is None:
                for entry in label:
                    visit(entry, path, how, ", in order" if how.ordered else ", in any order")
            elif not is_empty(label):
                ways.setdefault(path, how.describe(label) + order)

        for item in spread(items):
            visit(item.labels, "", self._default, "")
        parts = [
            f"{', '.join(path for path in ways if ways[path] == way)} {way}"
            for way in dict.fromkeys(ways.values())
        ]
        whole = f"; each item is scored by {_name(self._function)}" if self._function else ""
        return f"compared: {'; '.join(parts)}{whole}"

    def check(self, items: Iterable[Item]) -> None:
        """Refuse a comparison for a field that no item labels, before any call is paid for."""
        paths = (label_paths(item.labels) for item in items)
        require_fields("--compare", self._settings.keys() - {EVERY_FIELD}, paths)

    def score(self, item: Item, values: dict[str, Any] | None) -> Score:
        """Score a reply's values. None stands for a reply that could not be validated."""
        try:
            right = [item.labels, *item.alternatives]
            if item.wants_calls and item.labels:
                fields = self._call_scores(right, values)
            else:
                fields = self._best_scores(right, values, "", self._default)
            if self._function is not None:
                value, named = _score_by_function(self._function, item, values)
                return Score(value, fields | named)
        except SchemalintError as error:
            raise SchemalintError(f"item {item.row}: {error}") from error
        return Score(_mean([fields[name] for name in item.labels if name in fields]), fields)

    def _best_scores(
        self, right: Sequence[dict[str, Any]], values: Any, parent: str, how: Matching
    ) -> dict[str, float]:
        """Each field of the first labels, against whichever of the right ones suits it best."""
        first, *others = (dict(self._field_scores(each, values, parent, how)) for each in right)
        return {path: max([x, *(o.get(path, 0.0) for o in others)]) for path, x in first.items()}

    def _call_scores(
        self, right: Sequence[dict[str, Any]], values: dict[str, Any] | None
    ) -> dict[str, float]:
        """Arguments are marked only if the tool is right, and are right only if all of them are."""
        labels, names = right[0], names_in(values)
        is_right = values is not None and (TOOL not in labels or names == names_in(labels))
        fields = {TOOL: float(is_right)} if TOOL in labels else {}
        if not (values and is_right and names and ARGUMENTS in labels):
            return fields
        how, given = self._comparison(ARGUMENTS, self._default), arguments_in(values)
        wanted = list(zip(*map(arguments_in, right), strict=True))
        if len(wanted) != len(given):
            return fields | {ARGUMENTS: 0.0}

        def marks(choices: Sequence[dict[str, Any]], answer: dict[str, Any]) -> dict[str, float]:
            if ARGUMENTS in self._settings and how.function:
                return {ARGUMENTS: max(self.compare(c, answer, ARGUMENTS, how) for c in choices)}
            own = self._best_scores(choices, answer, ARGUMENTS, how)
            return {
                ARGUMENTS: float(UNKNOWN not in answer and all(x >= 1 for x in own.values()))
            } | own

        table = [[marks(choices, answer) for answer in given] for choices in wanted]
        worth = [
            [
                fmean(m.values()) + m[ARGUMENTS] if a == b else -3 * len(names)
                for b, m in zip(names, row, strict=True)
            ]
            for a, row in zip(names, table, strict=True)
        ]
        for row, column in best_pairs(worth) if len(names) > 1 else [(0, 0)]:
            fields |= {k: min(x, fields.get(k, x)) for k, x in table[row][column].items()}
        return fields

    def right_entries(self, path: str, expected: list[Any], actual: list[Any]) -> int:
        """How many entries of the list at `path` are wholly right, each for a label of its own."""
        how = replace(Matching(**self._settings_for(path)), function=None)  # It takes whole lists.
        if how.ordered:
            pairs = zip(expected, actual, strict=False)
            return sum(self.compare(wanted, given, path, how) >= 1 for wanted, given in pairs)
        right = self.table(expected, actual, path, how) >= 1
        return sum(bool(right[pair]) for pair in best_pairs(right))

    def table(
        self, expected: Sequence[Any], actual: Sequence[Any], path: str, how: Matching
    ) -> Array:
        """The score of every answer against every label, with a row for each label."""
        objects = all(map(is_object, expected)) and all(isinstance(a, dict) for a in actual)
        if objects and how.function is None:
            return self._table_of_objects(expected, actual, path, how)
        (labels, rows), (answers, columns) = _distinct(expected), _distinct(actual)
        if how.function is None and (table := how.table(labels, answers)) is not None:
            return table[np.ix_(rows, columns)]
        scores = [[self.compare(e, a, path, how) for a in answers] for e in labels]
        return np.reshape(scores, (len(labels), len(answers)))[np.ix_(rows, columns)]

    def _table_of_objects(
        self, expected: Sequence[Any], actual: Sequence[Any], parent: str, how: Matching
    ) -> Array:
        """As `_compare_objects` would fill it, but a field at a time."""
        total, counted = np.zeros((2, len(expected), len(actual)))
        for name in dict.fromkeys(name for label in expected for name in label):
            wanted, given = ([each.get(name) for each in side] for side in (expected, actual))
            both_empty = np.outer(list(map(is_empty, wanted)), list(map(is_empty, given)))
            counts = np.array([[name in label] for label in expected]) & (both_empty == 0)
            path = dotted(parent, name)
            rows = [row for row, label in enumerate(expected) if name in label]
            scores = self.table([wanted[r] for r in rows], given, path, self._comparison(path, how))
            total[rows] += counts[rows] * scores
            counted += counts
        return np.divide(total, counted, out=np.ones_like(total), where=counted > 0)

    def _field_scores(
        self, labels: dict[str, Any], values: Any, parent: str, inherited: Matching
    ) -> Iterator[tuple[str, float]]:
        for name, expected in labels.items():
            path = dotted(parent, name)
            how = self._comparison(path, inherited)
            answered = isinstance(values, dict)
            actual = values.get(name) if answered else None
            yield path, self.compare(expected, actual, path, how) if answered else 0.0
            if is_object(expected) and how.function is None:
                inner = {} if answered and actual is None else actual
                yield from self._field_scores(expected, inner, path, how)

    def _settings_for(self, path: str) -> dict[str, Any]:
        """A field has the settings of all that hold it, unless it has its own."""
        outer = [EVERY_FIELD, *accumulate(path.split("."), dotted)]
        return {key: value for p in outer for key, value in self._own_settings(p).items()}

    def _comparison(self, path: str, inherited: Matching) -> Matching:
        return replace(inherited, **own) if (own := self._own_settings(path)) else inherited

    def _own_settings(self, path: str) -> dict[str, Any]:
        if path not in self._by_path:
            texts = {label for label in self._labels_at(path) if isinstance(label, str)}
            exact = {"exact_text": True} if len({*map(canonical, texts)}) < len(texts) else {}
            self._by_path[path] = exact | self._settings.get(path, {})
        return self._by_path[path]

    def compare(self, expected: Any, actual: Any, path: str, how: Matching) -> float:
        """The score of the value at a dotted path."""
        if how.function is not None:
            return _as_score(_call(how.function, expected, actual), how.function)
        if isinstance(expected, dict) and isinstance(actual, dict):
            return self._compare_objects(expected, actual, path, how)
        if isinstance(expected, list) and isinstance(actual, list):
            return self._compare_lists(expected, actual, path, how)
        if is_empty(expected) or is_empty(actual):
            return float(is_empty(expected) and is_empty(actual))
        return float(how.matches(expected, actual))

    def _compare_objects(
        self, expected: dict[str, Any], actual: dict[str, Any], parent: str, how: Matching
    ) -> float:
        scores = []
        for name in expected if is_object(expected) else expected | actual:
            wanted, given = expected.get(name), actual.get(name)
            # Fields that are rightly empty earn nothing, or an empty object would score well.
            if not (is_empty(wanted) and is_empty(given)):
                path = dotted(parent, name)
                scores.append(self.compare(wanted, given, path, self._comparison(path, how)))
        return _mean(scores)

    def _compare_lists(
        self, expected: list[Any], actual: list[Any], path: str, how: Matching
    ) -> float:
        if not expected or not actual:
            return float(not expected and not actual)
        if how.ordered:
            pairs = zip(expected, actual, strict=False)
            total = sum(self.compare(wanted, given, path, how) for wanted, given in pairs)
        else:
            table = self.table(expected, actual, path, how)
            total = sum(float(table[pair]) for pair in best_pairs(table))
        return total / max(len(expected), len(actual))


def require_fields(flag: str, wanted: Set[str], labelled: Iterable[Iterable[str]]) -> None:
    """`labelled` gives each item's fields, and is read only until all the `wanted` are seen."""
    seen: set[str] = set()
    for paths in labelled:
        seen.update(paths)
        if wanted <= seen:
            return
    if wanted:
        raise unknown_field(flag, min(wanted - seen), seen)


def unknown_field(flag: str, path: str, labelled: Iterable[str]) -> SchemalintError:
    near = difflib.get_close_matches(path, names := sorted(labelled)) or names[:8]
    prose = "" if flag == "--compare" else "; prose is scored only with --compare FIELD=HOW"
    return SchemalintError(
        f"{flag}: {path!r} is not a labelled field (try {', '.join(near)}){prose}"
    )


def _distinct(values: Sequence[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    """The values without repeats, and where each value is among them."""
    keys = [(type(value), getattr(value, "kind", None), repr(value)) for value in values]
    distinct = dict(zip(keys, values, strict=True))
    places = {key: place for place, key in enumerate(distinct)}
    return list(distinct.values()), np.array([places[key] for key in keys], dtype=np.intp)


def best_pairs(scores: ArrayLike) -> list[tuple[int, int]]:
    """Pair rows with columns, each at most once, for the highest total."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(scores, maximize=True)
    return list(zip(rows.tolist(), columns.tolist(), strict=True))


def load_function(spec: str, python: Path | None = None) -> ScoreFunction:
    """The function in `FILE:NAME`. Only the statements that it needs are run."""
    function = loading.load_function(spec, python)
    try:
        inspect.signature(function).bind(None, None)
    except (TypeError, ValueError) as error:
        raise SchemalintError(f"{spec} must take two arguments: expected, actual") from error
    return function


def _settings(spec: str | ScoreFunction, python: Path | None) -> dict[str, Any]:
    if callable(spec):
        return {"function": spec}
    return {"function": load_function(spec, python)} if ".py:" in spec else parse_settings(spec)


def _score_by_function(
    function: ScoreFunction, item: Item, values: dict[str, Any] | None
) -> tuple[float, dict[str, float]]:
    """The item's score, and those of any fields that the function names."""
    result = 0.0 if values is None else _call(function, {**item.columns, **item.labels}, values)
    if isinstance(result, Mapping) and result:
        fields = {str(name): _as_score(score, function) for name, score in result.items()}
        return fmean(fields.values()), fields
    return _as_score(result, function), {}


def _call(function: ScoreFunction, expected: Any, actual: Any) -> Any:
    try:
        with redirect_stdout(sys.stderr):
            return function(expected, actual)
    except Exception as error:
        raise SchemalintError(f"{_name(function)} raised {loading.describe(error)}") from error


def _as_score(result: Any, function: ScoreFunction) -> float:
    if not isinstance(result, SupportsFloat) or not 0 <= float(result) <= 1:
        raise SchemalintError(
            f"{_name(function)} returned {result!r:.60}, not a bool or a number from 0 to 1"
        )
    return float(result)


def _name(function: ScoreFunction) -> str:
    return f"the scoring function {getattr(function, '__name__', type(function).__name__)}"


def _source(function: ScoreFunction) -> str:
    try:
        return getattr(function, "source", None) or inspect.getsource(function)
    except (OSError, TypeError):
        return _name(function)


def dotted(parent: str, name: str) -> str:
    return f"{parent}.{name}" if parent else name


def _mean(scores: list[float]) -> float:
    return fmean(scores) if scores else 1.0
