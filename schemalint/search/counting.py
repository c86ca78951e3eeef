"""The edits that follow from counting in the search items, with no model's help."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from schemalint.data.cells import as_text
from schemalint.data.values import is_empty
from schemalint.edits import BoundLength, Describe, Edit, Label, MakeNullable, NarrowToLabels
from schemalint.search.field_data import MOST_FIELDS, MOST_LABELS, Example, FieldData, excerpt
from schemalint.search.forms import form_of
from schemalint.search.history import History
from schemalint.search.parameters import MAX_EXAMPLE_LENGTH, extended
from schemalint.search.privacy import identifiers
from schemalint.search.suggestions import Quotations, Suggestion, with_lines

EXAMPLES, MORE_EXAMPLES = 3, 5  # of a label
MOST_QUOTED = 40  # in one description
EXCERPT = 160
TYPICAL_WORDS = 5
OFTEN_EMPTY = 0.1

_counted = partial(Suggestion, origin="data", family="counted")


def counted(
    history: History, fields: Sequence[FieldData], quotations: Quotations
) -> Iterator[Suggestion]:
    """A suggestion covers every field that it suits. Each edit is then judged by itself."""
    if edits := [edit for data in fields for edit in _narrowed(data)]:
        yield _counted(edits=edits, reason="The labels take only these values.")
    if edits := [edit for data in fields for edit in _notes(data)]:
        reason = "The labels show what form the value has, and when it stays empty."
        yield _counted(edits=edits, reason=reason)
    if edits := [edit for data in fields for edit in _bound(data)]:
        yield _counted(
            edits=edits, reason="Replies list too much, and no label is longer than this."
        )
    for data in [data for data in fields if data.labels or data.field.objects][:MOST_FIELDS]:
        if not history.space.has(data.parameter, "examples"):
            yield from _label_examples(data, quotations) if data.labels else ()
            yield from _labelled_inputs(data, quotations)
            yield from _worked_examples(history, data, quotations) if data.field.objects else ()


def _narrowed(data: FieldData) -> Iterator[Edit]:
    labels = tuple(label for label in data.labels if isinstance(label, str))
    strays = [value for m in data.mistakes for value in m.extra if value not in labels]
    if labels and strays and set(data.values) == set(labels) and not data.field.label_lists:
        yield NarrowToLabels(*data.place, labels)


def _notes(data: FieldData) -> Iterator[Edit]:
    field, notes = data.field, []
    if not data.labels and any(m.missed and m.extra for m in data.mistakes):
        entries = (e.value if field.kind == "list" else [e.value] for e in data.examples)
        rows = zip(data.examples, entries, strict=True)
        notes.append(
            form_of([(e.input, v) for e, row in rows for v in row or () if not is_empty(v)])
        )
    empty = [example.value for example in data.examples if is_empty(example.value)]
    share = len(empty) / len(data.examples)
    if share >= OFTEN_EMPTY and any(m.extra and not m.missed for m in data.mistakes):
        needs_null = field.kind not in ("list", "text") and not field.nullable
        blank = "null" if field.nullable or needs_null else "empty"
        notes.append(
            f"Leave it {blank} unless the input states it, and never guess. "
            f"It is {blank} for about {min(round(share * 10), 9)} inputs in 10."
        )
        yield from [MakeNullable(*data.place)] if needs_null else ()
    elif any(m.missed and not m.extra for m in data.mistakes) and field.nullable:
        notes.append("Fill it in whenever the input states or implies it.")
    if field.kind == "list" and any(len(m.extra) != len(m.missed) for m in data.mistakes):
        lengths = sorted(len(example.value or ()) for example in data.examples)
        low, high = lengths[len(lengths) // 10], lengths[len(lengths) * 9 // 10]
        notes.append(f"The usual number of entries is {low}{f' to {high}' if high > low else ''}.")
    if text := " ".join(filter(None, notes)):
        yield Describe(*data.place, extended(field.description, text))


def _bound(data: FieldData) -> Iterator[Edit]:
    """A reply that was cut off has no values, so it shows as one that missed everything."""
    if data.field.kind != "list" or all(
        m.extra and len(m.extra) <= len(m.missed) for m in data.mistakes
    ):
        return
    longest = max(len(example.value or ()) for example in data.examples)
    if 0 < longest < data.field.value.get("maxItems", longest + 1):
        yield BoundLength(*data.place, data.field.value.get("minItems"), longest)


def _quoted(data: FieldData, quotations: Quotations, most: int) -> list[tuple[Label, str]]:
    """One example for each label, then a second and so on, while items can be spared."""
    shown: list[tuple[Label, str]] = []
    for label in (data.labels_to_describe[:MOST_LABELS] * most)[:MOST_QUOTED]:
        spare = sorted(
            data.examples_of(label),
            key=lambda e: (e.index not in quotations.taken, len(e.context) > EXCERPT),
        )
        for example in spare:
            pair = label, excerpt(example.context, EXCERPT)
            if pair not in shown and quotations.take(example.index):
                shown.append(pair)
                break
    return shown


def _labelled_inputs(data: FieldData, quotations: Quotations) -> Iterator[Suggestion]:
    """Each input ahead of its label. Which layout a model follows best depends on the task."""
    is_whole_answer = data.owner.is_root and data.field.kind != "list"
    if is_whole_answer and (shown := _quoted(data, quotations, MORE_EXAMPLES)):
        lines = (f"{text} -> {as_text(label)}" for label, text in shown)
        text = "\n".join([extended(data.field.description, "Examples:"), *lines])
        yield _counted(
            edits=[Describe(*data.place, text)],
            family="examples",
            reason="The search items show which inputs get which label.",
            title="labelled inputs",
            quotes=True,
        )


def _label_examples(data: FieldData, quotations: Quotations) -> Iterator[Suggestion]:
    """A line for each label."""
    labels = data.labels_to_describe[:MOST_LABELS]
    shown: dict[Label, list[str]] = {label: [] for label in data.labels if label in labels}
    for label, text in _quoted(data, quotations, EXAMPLES):
        shown[label].append(json.dumps(text, ensure_ascii=False))
    lines = {
        as_text(label): f"such as {', '.join(texts)}" for label, texts in shown.items() if texts
    }
    if quotes := bool(lines):
        title = "examples of its labels"
    else:
        title, words = "words that are typical of its labels", _typical_words(data)
        lines = {
            as_text(x): f"often has the words {', '.join(words[x])}" for x in shown if words[x]
        }
    if lines:
        edit = Describe(*data.place, with_lines(data.field.description, lines))
        reason = "The search items show what each label means here."
        yield _counted(edits=[edit], family="examples", reason=reason, title=title, quotes=quotes)


def _typical_words(data: FieldData) -> dict[Label, list[str]]:
    """Those that several unrelated items of a label share, and few others have."""

    def holders(examples: Sequence[Example]) -> dict[str, set[int]]:
        found = defaultdict(set)
        for example in examples:
            text = example.context
            for identifier in identifiers(text):
                text = text.replace(identifier, " ")
            for word in re.findall(r"[^\W\d]{3,}", text.casefold()):
                found[word].add(example.index)
        return found

    everywhere, privacy = holders(data.examples), data.privacy
    typical = {}
    for label in data.labels:
        own = sorted(holders(data.examples_of(label)).items(), key=lambda pair: -len(pair[1]))
        typical[label] = [
            word
            for word, indices in own
            if len(indices) >= 0.6 * len(everywhere[word])
            and privacy.are_unrelated(indices)
            and not privacy.is_name(word)
        ][:TYPICAL_WORDS]
    return typical


def _worked_examples(
    history: History, data: FieldData, quotations: Quotations
) -> Iterator[Suggestion]:
    """For a field that holds objects, whole answers show what makes one entry."""
    lines: list[str] = []
    original = history.original.setup.variant
    for example in data.examples if data.owner.is_root else ():
        answer = original.to_wire({data.field.name: example.value})[data.field.wire_name]
        line = " gives ".join(json.dumps(x, ensure_ascii=False) for x in (example.input, answer))
        is_useful = len(line) <= MAX_EXAMPLE_LENGTH and not is_empty(example.value)
        if len(lines) < 2 * EXAMPLES and is_useful and quotations.take(example.index):
            lines.append(line)
    if lines:
        text = "\n".join([extended(data.field.description, "For example:"), *lines])
        yield _counted(
            edits=[Describe(*data.place, text)],
            family="examples",
            reason="Worked examples from the search items show what makes an entry.",
            title="worked examples",
            quotes=True,
        )
