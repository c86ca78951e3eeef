"""The edits that follow from counting in the search items, with no model's help."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from scipy import special

from schemalint.data.cells import as_text
from schemalint.data.values import is_empty
from schemalint.edits import (
    Describe,
    Edit,
    Label,
    MakeNullable,
    MakeOptional,
    MakeRequired,
    NameNull,
    NarrowToLabels,
    SetPattern,
    extended,
    spelling_of,
)
from schemalint.rules import prose
from schemalint.schema.vocabulary import fold
from schemalint.scoring.symptoms import is_copied
from schemalint.search.asked import text_of
from schemalint.search.field_data import MOST_LABELS, Example, FieldData, Mistake, excerpt
from schemalint.search.forms import LEAVE_NULL, REPEATED, conventions, form_of, pattern_of
from schemalint.search.history import History
from schemalint.search.labelled import entries
from schemalint.search.parameters import MAX_EXAMPLE_LENGTH, quote_ahead
from schemalint.search.privacy import SEVERAL, identifiers, words_of
from schemalint.search.suggestions import Quotations, Suggestion, with_lines
from schemalint.targets.tools import ARGUMENTS, arguments_in, names_in

EXAMPLES, MORE_EXAMPLES = 3, 5  # of a label
MOST_QUOTED = 40  # in one description
EXCERPT = 160
TYPICAL_WORDS = TYPICAL_VALUES = 5
TYPICAL_SHARE = 0.25  # Values that fewer of the labels have would only be copied into answers.
BY_CHANCE = 0.01  # A word is typical of a label only if luck would so seldom tie the two.
OFTEN_EMPTY = 0.1
NULL_NAME = "not mentioned"
_SAYS_NOTHING = re.compile(
    r"n/?a|none|null|unknown|unspecified|"
    r"not (applicable|available|found|given|known|listed|mentioned|provided|specified|stated)"
)
_GRAMMAR = {
    *("the", "and", "for", "but", "about", "with", "from", "that", "this", "there", "any", "some"),
    *("are", "was", "has", "have", "does", "did", "can", "could", "would", "will", "you", "your"),
}

_counted = partial(Suggestion, origin="data", family="counted")
_structural = partial(_counted, family="structure")


def counted(history: History, data: FieldData, quotations: Quotations) -> Iterator[Suggestion]:
    """A few options for a field, by the kind of mistake that the model makes on it."""
    yield from _structure(history, data)
    reason = "The labels and the mistakes show what form the value has, and when it is empty."
    for text in dict.fromkeys(filter(None, [_notes(data), _notes(data, _typical_values(data))])):
        yield _counted(edits=[_described(data, text)], reason=reason)
    if not history.space.has(data.parameter, "examples"):
        yield from _label_examples(data, quotations) if data.mistakes_labels else ()
        yield from _labelled_inputs(data, quotations)
        yield from _worked_examples(history, data, quotations) if data.field.objects else ()


def _structure(history: History, data: FieldData) -> Iterator[Suggestion]:
    """A grammar forces a value of the field's type on the model, which no wording can undo."""
    field, may_constrain = data.field, _is_known_in_every_tool(history, data)
    labels = _closed_list(history, data) if may_constrain else ()
    if labels and any(value not in labels for m in data.mistakes for value in m.extra):
        reason = "The labels take only these values."
        yield _structural(edits=[NarrowToLabels(*data.place, labels)], reason=reason)
    if _invents(data) and field.kind not in ("list", "object"):
        yield from _room_for_no_value(data)
        reason = "Quoting the input first ties the value to it."
        yield _counted(edits=[quote_ahead(*data.place)], reason=reason, family="support")
    if not field.required and field.nullable and _misses(data):
        reason = "Models pass over a field that is optional, though the input has its value."
        yield _structural(edits=[MakeRequired(*data.place)], reason=reason)
    given = [value for mistake in data.mistakes for value in mistake.extra]
    if may_constrain and field.kind == "text" and (pattern := pattern_of(data.values, given)):
        reason = "Every label has this form, and some answers do not."
        yield _structural(edits=[SetPattern(*data.place, pattern)], reason=reason)


def _is_known_in_every_tool(history: History, data: FieldData) -> bool:
    """A limit on a parameter binds every tool that has one of that name, with rows or without."""
    if data.owner.name != ARGUMENTS:
        return True
    name, schema = data.field.name, history.task.target.schema
    labels = (history.items[index].labels for index in {each.index for each in data.examples})
    calls = (
        call for each in labels for call in zip(names_in(each), arguments_in(each), strict=False)
    )
    counts = Counter(tool for tool, arguments in calls if entries(arguments.get(name)))
    return all(counts[tool] >= SEVERAL for tool in history.tools if name in schema[tool].names)


def _closed_list(history: History, data: FieldData) -> tuple[str, ...]:
    """All that a free text should hold, if that is known.

    A rare value such as "critical" may be in no row, though the description or the prompt has it.
    """
    labels = tuple(label for label in data.labels if isinstance(label, str))
    if not labels or set(data.values) != set(labels) or data.field.label_lists:
        return ()
    description = data.field.description or ""
    if set(spelt := prose.choices(description, is_label=True)) >= set(labels):
        return tuple(spelt)
    request = next(iter(history.original.outcomes.values())).request
    docstring = history.task.target.schema.description_of(data.owner.name) or ""
    texts = description, docstring, text_of({"body": request.get("body", request)})
    known = {*map(fold, labels)}
    lists = ({*map(fold, each.items)} for text in texts for each in prose.listings(text))
    named = {*map(fold, prose.offers(description))}.union(*(x for x in lists if len(x & known) > 1))
    return labels if named - known <= {"null"} else ()


def _room_for_no_value(data: FieldData) -> Iterator[Suggestion]:
    field = data.field
    invented = (str(value) for m in data.mistakes if not m.missed for value in m.extra)
    said = Counter(filter(_SAYS_NOTHING.fullmatch, map(spelling_of, invented)))
    named = NameNull(*data.place, said.most_common()[0][0] if said else NULL_NAME)
    may_name = all(map(named.keeps, data.values))  # A label such as "none" may be a real answer.
    reason = "A model that starts a text to say that there is no value can't end it as null."
    if not field.nullable and field.kind != "text":
        reason = "A field that can't be null forces a guess when the input is silent."
        yield _structural(edits=[MakeNullable(*data.place)], reason=reason)
    elif field.kind in ("label", "flag"):
        yield _structural(edits=[NameNull(*data.place, NULL_NAME)], reason=reason)
    elif said and may_name:  # The model's own words for it need no explaining.
        yield _structural(edits=[named], reason=reason)
    elif field.nullable:
        if field.kind == "text" and may_name:
            edits: list[Edit] = [named, _described(data, _notes(data))]
            yield _counted(edits=edits, reason=reason, family="no-value")
        if field.required:
            reason = "A model may leave out a key that it would otherwise fill with a guess."
            yield _structural(edits=[MakeOptional(*data.place)], reason=reason)


def _described(data: FieldData, text: str) -> Describe:
    return Describe(*data.place, extended(data.field.description, text))


def _empty_share(data: FieldData) -> float:
    return sum(is_empty(example.value) for example in data.examples) / len(data.examples)


def _invents(data: FieldData) -> bool:
    return _empty_share(data) >= OFTEN_EMPTY and any(
        m.extra and not m.missed for m in data.mistakes
    )


def _misses(data: FieldData) -> bool:
    return any(m.missed and not m.extra for m in data.mistakes)


def _copies_an_example(data: FieldData, mistake: Mistake) -> bool:
    described = "" if data.labels else data.field.description or ""
    return any(is_copied(value, described, mistake.input) for value in mistake.extra)


def _notes(data: FieldData, opening: str | None = None) -> str:
    field, notes = data.field, [opening]
    if field.kind == "object" and not field.nullable:
        return ""  # It is always there, and its own fields get notes.
    if not data.labels and (wrong := [m for m in data.mistakes if m.missed and m.extra]):
        values = [(e.input, value) for e in data.examples for value in entries(e.value)]
        slips = [(m.input, m.extra[0], m.missed[0]) for m in wrong]
        notes += [*conventions(slips, partial(_is_shared, data)), form_of(values)]
    if sum(_copies_an_example(data, mistake) for mistake in data.mistakes) >= REPEATED:
        notes.append("These examples show only the form. Take the value from the input.")
    is_argument = data.owner.name == ARGUMENTS and not field.nullable
    if _invents(data) and is_argument:
        notes.append("Leave it out unless the request states it, and never guess.")
    elif _invents(data):
        is_blank = field.kind in ("list", "text") and not field.nullable
        notes.append(
            f"{'Leave it empty' if is_blank else LEAVE_NULL} unless the input states it, and never "
            f"guess. About {min(round(_empty_share(data) * 10), 9)}0% of inputs do not."
        )
    elif _misses(data) and (field.nullable or is_argument):
        notes.append("Fill it in whenever the input states or implies it.")
    if field.kind == "list" and any(len(m.extra) != len(m.missed) for m in data.mistakes):
        lengths = sorted(len(example.value or ()) for example in data.examples)
        low, high = lengths[len(lengths) // 10], lengths[len(lengths) * 9 // 10]
        notes.append(f"The usual number of entries is {low}{f' to {high}' if high > low else ''}.")
    return " ".join(filter(None, notes))


def _is_shared(data: FieldData, word: str) -> bool:
    holders = (e.index for e in data.examples if word in words_of(e.input))
    return data.privacy.may_list(word, holders) and not data.privacy.is_name(word)


def _typical_values(data: FieldData) -> str | None:
    """For free text, the commonest values that an edit may name."""
    counts = Counter(value for value in data.values if isinstance(value, str) and not data.labels)
    words = (
        value for value, _ in counts.most_common(TYPICAL_VALUES) if not re.search(r"\d", value)
    )
    common = list(filter(data.may_name, words))
    shown = ", ".join(json.dumps(value, ensure_ascii=False) for value in common)
    are_typical = sum(counts[value] for value in common) >= TYPICAL_SHARE * counts.total()
    return f"Typical values are {shown}." if len(common) > 1 and are_typical else None


def quoted_examples(data: FieldData, quotations: Quotations, most: int) -> list[tuple[Label, str]]:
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
    labels_the_input = data.owner.is_root and data.field.kind != "list"
    if labels_the_input and (shown := quoted_examples(data, quotations, MORE_EXAMPLES)):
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
    for label, text in quoted_examples(data, quotations, EXAMPLES):
        shown[label].append(json.dumps(text, ensure_ascii=False))
    lines = {
        as_text(label): f"such as {', '.join(texts)}" for label, texts in shown.items() if texts
    }
    if quotes := bool(lines):
        title = "examples of its labels"
    else:
        title, words = "words that are typical of its labels", typical_words(data)
        lines = {
            as_text(x): f"often has the words {', '.join(words[x])}" for x in shown if words[x]
        }
    if lines:
        edit = Describe(*data.place, with_lines(data.field.description, lines))
        reason = "The search items show what each label means here."
        yield _counted(edits=[edit], family="examples", reason=reason, title=title, quotes=quotes)


def typical_words(data: FieldData) -> dict[Label, list[str]]:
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
        usual = len(data.examples_of(label)) / len(data.examples)
        typical[label] = [
            word
            for word, indices in own
            if len(indices) >= max(0.6, (1 + usual) / 2) * len(everywhere[word])
            and special.bdtrc(len(indices) - 1, len(everywhere[word]), usual) < BY_CHANCE
            and word not in _GRAMMAR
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
