"""Says in a sentence what form a field's labels have, and how wrong answers depart from it."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import mode
from typing import Any

from schemalint.data.values import as_number
from schemalint.search.privacy import words_of

NEARLY_ALL = 0.9
LEAST_VALUES = 4  # distinct ones
REPEATED = 2  # So many mistakes of one kind show a convention.
LEAVE_NULL = "Leave it null"
_MADE_UP_NUMBER = "12"
_ONE_NUMBER = re.compile(r"(\D{0,12})(\d+(?:[.,]\d+)?)(\D{0,12})")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)\s+|\n\s*\n")
_ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
_SCALES = {
    100: "Give it in hundredths, such as cents or per cent: 1.5 becomes 150.",
    0.01: "Give it in whole units or as a fraction, and not in cents or per cent.",
    1000: "Write thousands out in full.",
    -1: "Mind its sign, which is often the opposite of the one written.",
}
_FORMS = {
    r"\d{4}-\d\d-\d\d": "Write it as YYYY-MM-DD.",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d": "Write it as YYYY-MM-DDTHH:MM:SS.",
    r"\d\d:\d\d": "Write it as HH:MM, on the 24-hour clock.",
    r"-?\d+\.\d\d": "Write only the number, with two decimals and no separators or unit.",
    r"\d+": "Write only the digits.",
    r"\+\d{7,15}": "Write it as + and digits, with the country code and no spaces.",
}


def sentences_of(text: str | None) -> list[str]:
    return [" ".join(each.split()) for each in _SENTENCE_END.split(text or "") if each.strip()]


def copied_share(pairs: Sequence[tuple[str, Any]]) -> float:
    """Of the texts among these (input, value) pairs, the share that stand in their input."""
    found = [value.casefold() in text.casefold() for text, value in pairs if isinstance(value, str)]
    return sum(found) / len(found) if found else 0.0


def form_of(pairs: Sequence[tuple[str, Any]]) -> str | None:
    """From (input, value) pairs whose values are not empty."""
    values = [value for _, value in pairs]
    if len(set(map(repr, values))) < LEAST_VALUES:
        return None
    if all(isinstance(value, float | int) and 0 <= value <= 1 for value in values):
        return "Write it as a fraction from 0 to 1."
    if not all(isinstance(value, str) for value in values):
        return None

    def holds(test: Callable[[str], object]) -> bool:
        return sum(bool(test(value)) for value in values) >= NEARLY_ALL * len(values)

    for pattern, sentence in _FORMS.items():
        if holds(re.compile(pattern).fullmatch):
            return sentence
    shape = mode(map(_shape, values))
    if "9" in shape and holds(lambda value: _shape(value) == shape):
        return f"Write it in the form {shape}, where 9 stands for a digit and A or a for a letter."
    if copied_share(pairs) >= NEARLY_ALL:
        longest = sorted(len(value.split()) for value in values)[int(NEARLY_ALL * len(values))]
        length = "one word" if longest == 1 else f"1 to {longest} words"
        return f"Copy it from the input, without the words around it. It is usually {length}."
    if shape in ("AA", "AAA") and holds(lambda value: _shape(value) == shape):
        return f"Write it as a code of {len(shape)} capital letters."
    if holds(str.islower):
        return "Write it in lower case."
    return "Write it in capitals." if holds(str.isupper) else None


def pattern_of(labels: Sequence[Any], answers: Sequence[Any]) -> str | None:
    """One of the known forms, if every label has it and a wrong answer does not."""

    def fit(pattern: str, values: Sequence[Any]) -> bool:
        return all(isinstance(value, str) and re.fullmatch(pattern, value) for value in values)

    is_enough = len(set(map(repr, labels))) >= LEAST_VALUES
    found = (each for each in _FORMS if is_enough and fit(each, labels) and not fit(each, answers))
    # Some grammars have no class for digits.
    return next((f"^{each}$".replace(r"\d", "[0-9]") for each in found), None)


def conventions(
    mistakes: Sequence[tuple[str, Any, Any]], may_name: Callable[[str], bool]
) -> list[str]:
    """A sentence for each mistake that recurs. Each has an input, a wrong answer and its label."""
    counts = Counter(sentence for mistake in mistakes for sentence in _slips(*mistake))
    counts.update(filter(None, (_around_a_number(*each[1:], may_name) for each in mistakes)))
    sentences = [sentence for sentence, count in counts.most_common() if count >= REPEATED]
    texts = [each[1:] for each in mistakes if all(isinstance(value, str) for value in each)]
    for verb, sides in ("Leave out", texts), ("Keep", [pair[::-1] for pair in texts]):
        spare = (
            word
            for longer, shorter in ([words_of(text) for text in pair] for pair in sides)
            if set(shorter) < set(longer)
            for word in dict.fromkeys(longer)
            if word not in shorter
        )
        words = [
            w for w, count in Counter(spare).most_common(3) if count >= REPEATED and may_name(w)
        ]
        if words:
            sentences.append(f"{verb} words such as {', '.join(f'{w!r}' for w in words)}.")
    return sentences


def _slips(text: str, answer: Any, label: Any) -> Iterator[str]:
    given, wanted = as_number(answer), as_number(label)
    if given and wanted:
        yield from (said for scale, said in _SCALES.items() if math.isclose(given * scale, wanted))
    elif isinstance(answer, str) and isinstance(label, str):
        if (date := _ISO_DATE.match(answer)) and label.startswith(date.expand(r"\1-\3-\2")):
            is_day_first = re.search(rf"\b0?{int(date[2])}[./-]0?{int(date[3])}\b", text)
            order = "day before the month" if is_day_first else "month before the day"
            yield f"Dates in the input have the {order}."
        for mark, part in (",", "a comma"), ("(", "an opening bracket"):
            if answer.partition(mark)[0].strip().casefold() == label.casefold():
                yield f"Give only the part before {part}."


def _around_a_number(answer: Any, label: Any, may_name: Callable[[str], bool]) -> str | None:
    """Where only a unit or a sign differs, the two forms are shown on a number that is made up."""
    given, wanted = (
        _ONE_NUMBER.fullmatch(x) if isinstance(x, str) else None for x in (answer, label)
    )
    if not (given and wanted and given[2] == wanted[2]):
        return None
    if not all(map(may_name, words_of(" ".join([*given.group(1, 3), *wanted.group(1, 3)])))):
        return None
    wrong, right = (
        json.dumps(x[1] + _MADE_UP_NUMBER + x[3], ensure_ascii=False) for x in (given, wanted)
    )
    return f"Write {right}, and not {wrong}."


def _shape(value: str) -> str:
    return "".join(
        "9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in value
    )
