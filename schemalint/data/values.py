"""What labels and answers are, whichever way they are spelled."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any, Self

_PLAIN_NUMBER = re.compile(r"[-+]?\d{1,300}(\.\d+)?([eE][-+]?\d{1,2})?")
_GAPS = re.compile(r"[ ()]|(?<=[\w)])-")
_PUNCTUATION = re.compile(r"[,.;:](?= |$)|(?<=\b[^\W\d])\.(?=(?:[^\W\d]\.)*[^\W\d]\.?(?:[ ,]|$))")


class Entries(dict[str, Any]):
    """The label of a free mapping. Unlike in an object, a key that it lacks is a wrong key."""


class Assertion(str):
    """A text label that an answer need only contain or start with, as promptfoo's may be."""

    kind: str

    def __new__(cls, text: str, kind: str = "contains") -> Self:
        label = super().__new__(cls, text)
        label.kind = kind
        return label

    def accepts(self, answer: Any) -> bool:
        if not isinstance(answer, str):
            return False
        text = unicodedata.normalize("NFC", answer)
        if self.kind == "starts-with":
            return text.startswith(self)
        return self.lower() in text.lower() if self.kind == "icontains" else self in text


def is_object(label: Any) -> bool:
    return isinstance(label, dict) and not isinstance(label, Entries)


def label_paths(label: Any, parent: str = "") -> Iterator[str]:
    """The dotted path of every key in a label, through its objects and lists."""
    if isinstance(label, list):
        for entry in label:
            yield from label_paths(entry, parent)
    elif isinstance(label, dict):
        for name, value in label.items():
            yield parent + name
            if isinstance(value, (list, dict)):
                yield from label_paths(value, f"{parent}{name}.")


def normalize(text: str) -> str:
    """Drop differences of case, spacing, Unicode form, outer quotes and a final full stop."""
    spaced = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return spaced.rstrip(".").strip("\"'\u201c\u201d\u2018\u2019").rstrip(". ") or spaced


def canonical(text: str) -> str:
    """Like `normalize`, and also drop the punctuation after words and the gaps in a long code.

    "Acme Inc." then equals "ACME, Inc", and an IBAN or a phone number equals itself with spaces.
    """
    text = normalize(text)
    code = _GAPS.sub("", text)
    if code.isascii() and code.removeprefix("+").isalnum() and _is_mostly_digits(code):
        return code
    return " ".join(_PUNCTUATION.sub("", text.replace("\u2019", "'")).split()) or text


def _is_mostly_digits(code: str) -> bool:
    """Nine digits are more than a date has, in which 1-11 and 11-1 differ."""
    return sum(map(str.isdigit, code)) >= max(9, len(code) / 2)


def as_number(value: Any) -> float | None:
    """A number, or text that is plainly one, as a `Decimal` is in JSON."""
    if isinstance(value, str) and (match := _PLAIN_NUMBER.fullmatch(value.strip())):
        return float(value) if match[1] or match[2] else int(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def is_empty(value: Any) -> bool:
    """Whether a value says nothing: null, blank, an empty list or an object of such values."""
    if isinstance(value, dict):
        return all(map(is_empty, value.values()))
    return value is None or value == [] or (isinstance(value, str) and not value.strip())
