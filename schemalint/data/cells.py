"""Read single values as people type them. A column's other cells settle what one leaves open."""

import ast
import datetime as dt
import difflib
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

from schemalint.data.tables import is_blank, listed
from schemalint.data.values import Assertion, as_number, normalize
from schemalint.schema.vocabulary import fold

# Raises ValueError, whose text completes the sentence "<the cell> ...".
CellReader = Callable[[Any], Any]

_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0"], False
)
# The locales whose numbers are read, by their decimal mark. India groups digits in its own way.
_LOCALES = {".": ("en_US", "en_IN"), ",": ("de_DE",)}
_GROUPING = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}\b)|^\+|(?<=\d)\.$")
_POINT_THOUSAND = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_CURRENCY = re.compile(r"^([-+]?)[$€£¥₹] ?| ?[$€£¥₹]$")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d{2})\b")
_ADJACENT_STRINGS = re.compile(r"""[^\s,:\[{]['"]\s+['"]""")
_TEMPORAL: dict[str, TypeAdapter[Any]] = {
    "date": TypeAdapter(dt.date),
    "date-time": TypeAdapter(dt.datetime),
    "time": TypeAdapter(dt.time),
    "duration": TypeAdapter(dt.timedelta),
}
TEMPORAL_FORMATS = frozenset(_TEMPORAL)


def as_text(cell: Any) -> str:
    """The same text for a value, whichever kind of file held it."""
    if isinstance(cell, str):
        text = cell.replace("\r\n", "\n").strip()
        if text.isascii():
            return text
        whole = text.encode(errors="replace").decode()  # JSON can hold half a character
        return unicodedata.normalize("NFC", whole).replace("\xa0", " ")
    if is_blank(cell):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, bool | list | tuple | dict):
        return as_text(json.dumps(cell, ensure_ascii=False, default=str))
    if isinstance(cell, dt.datetime) and cell.time() == dt.time():
        return str(cell.date())
    return as_text(cell.decode(errors="replace")) if isinstance(cell, bytes) else str(cell)


def read_string(cell: Any) -> str:
    if isinstance(cell, list | tuple | dict):
        raise ValueError("is not text")
    return cell if isinstance(cell, Assertion) else as_text(cell)


def read_boolean(cell: Any) -> bool:
    truth = _TRUTH.get(normalize(as_text(cell)))
    if truth is None:
        raise ValueError("is not true or false")
    return truth


def read_structure(cell: Any) -> Any:
    """A list or an object, which text may hold as JSON or as Python prints it."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    try:
        try:
            return json.loads(text, strict=False)
        except ValueError:
            if _ADJACENT_STRINGS.search(text):  # Python would join ['a' 'b'] into one string
                raise
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError("is not valid JSON") from error


def as_structure(cell: Any) -> Any:
    """The list or object that a cell holds, also as text. Any other cell comes back as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return read_structure(cell)
    return cell


def as_object(cell: Any) -> Mapping[Any, Any] | None:
    value = as_structure(cell)
    return value if isinstance(value, Mapping) else None


def class_reader(read: CellReader, names: Sequence[str]) -> CellReader:
    """Read a class's number, counted from 0, as its name."""

    def read_class(cell: Any) -> Any:
        number = as_number(cell)
        if number is None:
            return read(cell)
        if number not in range(len(names)):
            raise ValueError(f"has no name: there are names for 0 to {len(names) - 1}")
        name = names[int(number)]
        try:
            return read(name)
        except ValueError as error:
            raise ValueError(f"is named {name!r}, which {error}") from error

    return read_class


def choice_reader(choices: list[Any], names: Mapping[str, Any]) -> CellReader:
    """Match one of a closed list, or an enum member's name, as loosely as stays unambiguous."""
    spellings: list[Callable[[str], str]] = [str, normalize, _fold_choice]
    pairs = [(as_text(choice), choice) for choice in choices if choice is not None]

    def read(cell: Any) -> Any:
        text = as_text(cell)
        for options in (pairs, names.items()):
            for spell in spellings:
                spelled = spell(text)
                found = [choice for option, choice in options if spell(option) == spelled]
                if len(found) == 1:
                    return found[0]
        if (number := _to_number(text, ".")) is not None and number in choices:
            return choices[choices.index(number)]
        if isinstance(cell, bool):  # as a spreadsheet or YAML may store "yes"
            found = [choice for option, choice in pairs if _TRUTH.get(normalize(option)) is cell]
            if len(found) == 1:
                return found[0]
        near = difflib.get_close_matches(text, [option for option, _ in pairs], n=1)
        hint = f": did you mean {near[0]!r}?" if near else ""
        if text.isdecimal() and all(as_number(option) is None for option, _ in pairs):
            hint = ": name the numbers, in order from 0, with --label-names FIELD=A,B,..."
        raise ValueError(f"is not one of {listed(choices)}{hint}")

    return read


def _fold_choice(text: str) -> str:
    """Ignore spaces, hyphens and underscores between words, but not the sign in `A+` or `-1`."""
    return fold(text) if re.fullmatch(r"[^\W\d][\w -]*\w", text) else normalize(text)


def number_reader(column: Iterable[Any], *, whole: bool) -> CellReader:
    """Read numbers with the decimal mark that the column uses: a point, unless it shows a comma."""
    texts = {
        _tidy_number(cell) for cell in column if isinstance(cell, str) and not cell.isdecimal()
    }
    marks = {_decimal_mark(text, whole) for text in texts if "," in text or "." in text}
    mark = "," if "," in marks and "." not in marks else "."

    def read(cell: Any) -> float:
        number = cell
        if isinstance(cell, str):
            if cell.isdecimal() and len(cell) < 16:
                return int(cell) if whole else float(cell)
            text = _tidy_number(cell)
            if whole and marks == {None} and _POINT_THOUSAND.fullmatch(text):
                raise ValueError("is ambiguous: write it without the point")
            number = Decimal(text) if text.isdecimal() else _to_number(text, mark)
        if isinstance(number, bool) or not isinstance(number, int | float | Decimal):
            raise ValueError("is not a whole number" if whole else "is not a number")
        if not math.isfinite(Decimal(number)):
            raise ValueError("is not a finite number")
        if whole and number != int(number):
            raise ValueError("is not a whole number")
        return int(number) if whole else float(number)

    return read


def _tidy_number(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip()
    return _GROUPING.sub("", _CURRENCY.sub(r"\1", text.replace("\u2212", "-")))


def _decimal_mark(text: str, whole: bool) -> str | None:
    """The decimal mark that this cell proves, if only one reading of it is possible."""
    readings = {mark: _to_number(text, mark) for mark in _LOCALES}
    possible = [
        mark
        for mark, number in readings.items()
        if number is not None and (not whole or number == int(number))
    ]
    return possible[0] if len(possible) == 1 else None


def _to_number(text: str, mark: str) -> Decimal | None:
    from babel.numbers import parse_decimal  # The linter reads logs without it.

    for locale in _LOCALES[mark]:
        with suppress(ValueError, ArithmeticError):
            number = parse_decimal(text, locale, strict=True)
            return number if number.is_finite() else None
    return None


def temporal_reader(column: Iterable[Any], kind: str) -> CellReader:
    """Read dates and times as Pydantic writes them, in the day order that the column shows."""
    adapter = _TEMPORAL[kind]
    matches = [_NUMERIC_DATE.match(cell.strip()) for cell in column if isinstance(cell, str)]
    day_first = any(m[2] == "." or int(m[1]) > 12 for m in matches if m)
    month_first = any(int(m[3]) > 12 for m in matches if m)

    def read(cell: Any) -> Any:
        value = cell.strip() if isinstance(cell, str) else cell
        match = _NUMERIC_DATE.match(value) if isinstance(value, str) else None
        if match and day_first == month_first and int(match[1]) != int(match[3]):
            raise ValueError("may have the day or the month first: write it as YYYY-MM-DD")
        try:
            if kind != "duration" and isinstance(value, str | int | float):
                value = _parse_moment(str(value), kind, day_first=bool(match) and day_first)
            return adapter.dump_python(adapter.validate_python(value), mode="json")
        except (ValueError, OverflowError) as error:
            raise ValueError(f"is not a {kind}: write it in ISO 8601 form") from error

    return read


def _parse_moment(text: str, kind: str, *, day_first: bool) -> dt.datetime | dt.time:
    from dateutil import parser as dates  # The linter reads logs without it.

    # The parser fills gaps from a default, so two defaults show whether anything was left out.
    first, second = (
        dates.parse(text, default=default, dayfirst=day_first)
        for default in (dt.datetime(2000, 1, 1), dt.datetime(2004, 3, 3, int(kind == "time")))
    )
    if first.time() != second.time() or (kind != "time" and first != second):
        raise ValueError(text)
    return first.timetz() if kind == "time" else first
