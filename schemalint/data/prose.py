"""Tell which fields hold prose. Two right answers are never worded alike, so it is not scored."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import Any

from schemalint.data.cells import as_text
from schemalint.data.tables import mostly, spread
from schemalint.data.values import Assertion, Entries, normalize
from schemalint.schema.vocabulary import words
from schemalint.targets.shapes import Shape, Shapes, choices
from schemalint.targets.tools import TOOL

_PROSE_NAMES = {
    *("summary", "synopsis", "abstract", "tldr", "gist", "overview", "headline", "caption"),
    *("explanation", "justification", "rationale", "feedback", "critique", "reply", "paraphrase"),
}
# A script that has no spaces has about two characters to a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\d_]+(?:['\u2019-][^\W\d_]+)*")


def prose_fields(
    shapes: Shapes, labels: Sequence[Mapping[str, Any]], inputs: Sequence[list[Any]]
) -> list[str]:
    """The dotted paths of the free-text fields whose labels are prose. `inputs` are columns."""
    found: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for row in spread([row for row, each in enumerate(labels) if each]):
        for path, text in _free_texts(shapes, shapes.root, labels[row], ""):
            found[path].append((text, " ".join(as_text(cells[row]) for cells in inputs)))
    if shapes.tools:  # The names of several calls are one text, which is not among the choices.
        found.pop(TOOL, None)
    return [path for path, pairs in found.items() if _is_prose(path, pairs)]


def with_parents(paths: Iterable[str], labelled: Collection[str]) -> list[str]:
    """Add each object in which no other field is `labelled`, or it would always be right."""
    left_out = list(paths)
    for path in sorted(labelled, key=len, reverse=True):
        inner = [other for other in labelled if other.startswith(f"{path}.")]
        if inner and set(inner) <= set(left_out):
            left_out.append(path)
    return left_out


def without_fields(label: Any, paths: Collection[str], parent: str = "") -> Any:
    """A copy of a label that lacks the fields at these dotted paths."""
    if isinstance(label, list):
        return [without_fields(entry, paths, parent) for entry in label]
    if not isinstance(label, dict) or isinstance(label, Entries):
        return label
    return {
        name: without_fields(value, paths, f"{parent}{name}.")
        for name, value in label.items()
        if parent + name not in paths
    }


def compared_fields(
    fields: Sequence[str], answers: Iterable[Mapping[str, Any] | None]
) -> list[str]:
    """The fields on which two answers can be expected to agree. All of them, if all hold prose."""
    given = [answer for answer in answers if answer]

    def holds_prose(name: str) -> bool:
        values = [answer.get(name) for answer in given]
        entries = [v for value in values for v in (value if isinstance(value, list) else [value])]
        return _is_prose(name, [(text, "") for text in entries if text and isinstance(text, str)])

    return [name for name in fields if not holds_prose(name)] or list(fields)


def _is_prose(path: str, pairs: list[tuple[str, str]]) -> bool:
    """Each pair is a text and the input that it is about."""
    if not pairs:
        return False
    texts = [text for text, _ in pairs]
    worded = [_WORD.findall(text) for text in texts]
    if not _PROSE_NAMES.isdisjoint(words(path)[-1:]) and median(map(len, worded)) >= 3:
        return True
    # Names and addresses can be long too, but their words have capitals.
    length = median(sum(not word[0].isupper() for word in each) for each in worded)
    are_classes = 2 * len(set(texts)) <= len(texts) and not mostly(lambda t: t[-1] in ".!?", texts)
    if length < (7 if are_classes else 4):
        return False
    return not mostly(lambda pair: normalize(pair[0]) in normalize(pair[1]), pairs)  # quotations


def _free_texts(shapes: Shapes, shape: Shape, label: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(label, list):
        for entry in label:
            yield from _free_texts(shapes, shapes.entries(shape), entry, path)
    elif isinstance(label, Entries):
        yield from ((path, text) for text in label.values() if text and type(text) is str)
    elif isinstance(label, dict):
        fields = shapes.properties(shape)
        for name, value in label.items():
            inner = f"{path}.{name}" if path else name
            yield from _free_texts(shapes, fields.get(name, {}), value, inner)
    elif label and isinstance(label, str):
        is_listed = any(label in (choices(option) or ()) for option in shapes.options(shape))
        if not is_listed and not isinstance(label, Assertion):
            yield path, label
