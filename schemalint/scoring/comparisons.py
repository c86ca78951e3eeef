"""How one value is compared with its label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

from schemalint.data.values import Assertion, as_number, is_empty, normalize
from schemalint.errors import SchemalintError

Table = NDArray[np.float64]

_EXACT_IN_A_FLOAT = 2**52
_ROUNDING = 1e-9
_CHOICES = "exact, normalized, fuzzy[:0.85], tolerance:0.01, tolerance:1%, ordered or FILE.py:NAME"


@dataclass(frozen=True)
class Matching:
    """The settings for a field and all that it holds."""

    exact_text: bool = False
    similarity: float = 1.0
    absolute: float = 1e-9
    relative: float | None = None  # unset: whole numbers must be equal, others within a millionth
    ordered: bool = False
    function: Callable[[Any, Any], Any] | None = None

    def matches(self, expected: Any, actual: Any) -> bool:
        """Whether a single value is right."""
        if isinstance(expected, Assertion):
            return expected.accepts(actual)
        if isinstance(expected, str) and isinstance(actual, str):
            return self._same_text(expected, actual)
        if isinstance(expected, bool) or isinstance(actual, bool):
            return expected is actual
        wanted, given = as_number(expected), as_number(actual)
        if wanted is None or given is None:
            return bool(expected == actual)
        return self._same_number(wanted, given)

    def table(self, labels: Sequence[Any], answers: Sequence[Any]) -> Table | None:
        """`matches` for every pair at once. None unless all are text, or all numbers, or empty."""
        rows, columns = (
            np.array([not is_empty(v) for v in side], bool) for side in (labels, answers)
        )
        wanted, given = list(compress(labels, rows)), list(compress(answers, columns))
        table = np.outer(~rows, ~columns).astype(float)
        if all(type(value) is str for value in wanted + given):
            table[np.ix_(rows, columns)] = self._same_texts(wanted, given)
        elif all(type(v) in (int, float) and abs(v) < _EXACT_IN_A_FLOAT for v in wanted + given):
            table[np.ix_(rows, columns)] = self._same_numbers(wanted, given)
        else:
            return None
        return table

    def _same_texts(self, wanted: list[str], given: list[str]) -> NDArray[np.bool_]:
        if not self.exact_text:
            wanted, given = list(map(normalize, wanted)), list(map(normalize, given))
        if self.exact_text or self.similarity == 1:
            return np.asarray(np.array(wanted, object)[:, None] == np.array(given, object))
        ratios = process.cdist(wanted, given, scorer=fuzz.token_sort_ratio, dtype=np.float64)
        return ratios >= 100 * self.similarity

    def _same_numbers(self, wanted: list[float], given: list[float]) -> NDArray[np.bool_]:
        allowed = np.array([self._allowance(number) for number in wanted])[:, None]
        gaps = np.abs(np.subtract.outer(wanted, given, dtype=float))
        return gaps * (1 - _ROUNDING) <= allowed

    def _same_text(self, expected: str, actual: str) -> bool:
        if self.exact_text or expected == actual:
            return expected == actual
        expected, actual = normalize(expected), normalize(actual)
        if self.similarity == 1:
            return expected == actual
        return fuzz.token_sort_ratio(expected, actual) >= 100 * self.similarity

    def _same_number(self, expected: float, actual: float) -> bool:
        try:
            return abs(expected - actual) * (1 - _ROUNDING) <= self._allowance(expected)
        except OverflowError:
            return expected == actual

    def _allowance(self, expected: float) -> float:
        relative = self.relative
        if relative is None:
            relative = 0.0 if isinstance(expected, int) else 1e-6
        return max(self.absolute, relative * abs(expected))


def parse_settings(spec: str) -> dict[str, Any]:
    """Read a comparison such as `fuzzy:0.9` or `ordered,exact` as `Matching` settings."""
    settings: dict[str, Any] = {}
    for part in spec.split(","):
        settings |= _parse_setting(part)
    return settings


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
