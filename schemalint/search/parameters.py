"""The stock options. Each parameter is one thing about a schema, with the ways to change it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from textwrap import shorten
from typing import Any, NamedTuple

from pydantic.alias_generators import to_camel

from schemalint.data.item import Item
from schemalint.edits import (
    AddField,
    BoundLength,
    Describe,
    Edit,
    Effect,
    MakeRequired,
    Move,
    RemoveField,
    Rename,
    SetLabels,
    extended,
)
from schemalint.llm.records import Mode
from schemalint.schema.vocabulary import is_answer_name, words
from schemalint.schema.wire import WireField
from schemalint.search.catalog import Template, catalog
from schemalint.search.forms import copied_share
from schemalint.search.labelled import LabelledObject

MAX_EXAMPLE_LENGTH = 600
MOST_REORDERED = 12  # labels; a new order for more is a long diff with no likely gain
MOST_MOVED = 6  # In a class of more fields, no one place is likely to matter.
Labels = Sequence[tuple[str, Any]]  # a field's label on each search item, after the input


class Parameter(NamedTuple):
    model: str
    field: str  # It is empty for a parameter of the whole class.
    aspect: str

    def __str__(self) -> str:
        return (
            f"{self.model}.{self.field}:{self.aspect}"
            if self.field
            else f"{self.model}:{self.aspect}"
        )


@dataclass(frozen=True)
class Option:
    family: str  # a key of priors.toml
    reason: str
    edits: tuple[Edit, ...] = ()
    mode: Mode | None = None
    label: str = ""  # for a trial, where the edits' summaries would not tell options apart
    title: str = ""  # what its description holds, to be shown in the place of its text
    origin: str = ""  # It is "data" or "proposer" for an option that was derived.
    quotes: bool = False  # Its description holds text from an input.
    tools: tuple[str, ...] = ()  # It is meant to mend the choice on these tools' requests.

    @cached_property
    def summary(self) -> str:
        return shorten(self.label, 70, placeholder="...") or "; ".join(map(self.say, self.edits))

    def say(self, edit: Edit, root: str | None = None) -> str:
        """One of its edits, less the name of the class, or only less that of the `root`."""
        text = f"describe {edit.path} with {self.title}" if self.title else edit.summary()
        return text.replace(f" {root or edit.model}.", " ", 1)


def whole_options(
    model: LabelledObject, example: Item | None, offers: Callable[[Option], bool], *, every: bool
) -> Iterator[tuple[Parameter, Option]]:
    """The options for a class as a whole. Unless `every`, only reasoning first, and none at all."""
    plain, *others = filter(offers, _reasoning(model))
    first = () if _is_removal(plain) else plain.edits
    others = [*others, *_guided(model, first, example)] if every else [*filter(_is_removal, others)]
    for option in (plain, *others):
        yield Parameter(model.name, "", "reasoning"), option
    for option in _orders(model) if every and len(model.fields) <= MOST_MOVED else ():
        yield Parameter(model.name, "", "order"), option


def _is_removal(option: Option) -> bool:
    return all(Effect.REMOVED_FIELD in edit.effects for edit in option.edits)


def field_options(
    model: LabelledObject,
    field: WireField,
    example: Item | None,
    items: Sequence[Item],
    *,
    every: bool,
) -> Iterator[tuple[Parameter, Option]]:
    """For a field that goes wrong. Unless `every`, only new names for one that may mislead."""
    labels = [
        (item.input, row[field.name])
        for item in items
        for row in model.rows(item.labels)
        if field.name in row
    ]
    options = {}
    if every or _may_mislead(field):
        options["name"] = _names(model, field)
    if every:
        options |= {
            "description": _descriptions(model, field, example, labels),
            "labels": _label_orders(model, field),
            "support": _support(model, field),
        }
    for aspect, each in options.items():
        yield from ((Parameter(model.name, field.name, aspect), option) for option in each)


def _may_mislead(field: WireField) -> bool:
    """Whether its name can be read as asking for a position."""
    return not catalog().plainer.keys().isdisjoint(words(field.wire_name))


def _orders(model: LabelledObject) -> Iterator[Option]:
    reason = "A field can draw only on the fields that are generated before it."
    names = [field.name for field in model.fields if field is not model.reasoning]
    for name in names[:-1]:
        yield Option("order", reason, (Move(model.name, name, None),))
    for name in names[1:] if len(names) > 2 else ():
        yield Option("order", reason, (Move(model.name, name, names[0]),))


def _reasoning(model: LabelledObject) -> Iterator[Option]:
    """The first option is always the obvious fix: one reasoning field, first."""
    kinds = {field.kind for field in model.scored}
    templates = [t for t in catalog().template if t.suits is None or kinds & set(t.suits)]
    taken = {name for field in model.fields for name in (field.name, field.wire_name)}
    fresh = [template for template in templates if template.name not in taken]
    current = model.reasoning
    first = next((field.name for field in model.fields if field is not current), None)
    if current is None:
        reason = "A field ahead of the answer gives the model room to work it out."
        for template in fresh:
            yield Option("reasoning", reason, (_added(model, template, first),))
        return

    lead: tuple[Edit, ...] = ()
    if model.fields[0] is not current:
        lead += (Move(model.name, current.name, first),)
    if not current.required:
        lead += (MakeRequired(model.name, current.name),)
    if lead:
        yield Option("reasoning", "Reasoning helps only if it is written before the answer.", lead)
    removal = RemoveField(model.name, current.name)
    yield Option("reasoning", "Reasoning costs tokens, and on some tasks it misleads.", (removal,))
    reason = "The name of a reasoning field decides what the model writes in it."
    for template in fresh:
        if template.type == "str" and current.kind == "text":
            rename = Rename(model.name, current.name, template.name)
            yield Option("reasoning", reason, (*lead, rename))
        else:
            yield Option("reasoning", reason, (removal, _added(model, template, first)))


def _added(model: LabelledObject, like: Template, before: str | None) -> AddField:
    bounds = like.min_length, like.max_length
    return AddField(model.name, like.name, before, like.type, None, *bounds)


def _guided(
    model: LabelledObject, plain: tuple[Edit, ...], example: Item | None
) -> Iterator[Option]:
    """Reasoning that comes first by the `plain` edits, with bounds or with a description."""
    current = model.reasoning
    name = current.name if current else plain[0].field

    def guided(option: Option) -> Option:
        [edit] = option.edits
        merged = None if current else edit.merged_with(plain[0])
        return replace(option, edits=(merged,) if merged else (*plain, edit))

    reason = "Bounds keep reasoning from stopping early or running on."
    bounds = [(bound.min_length, bound.max_length) for bound in catalog().bound]
    if current and current.bounded:
        bounds.insert(0, (None, None))
    for low, high in bounds if not current or current.kind == "text" else ():
        yield guided(Option("bounds", reason, (BoundLength(model.name, name, low, high),)))
    for text in catalog().descriptions["reasoning"]:
        edit = Describe(model.name, name, text)
        yield guided(
            Option("description", "A description says how to reason.", (edit,), label=text)
        )
    if model.is_root and example and example.reasoning:
        yield from map(guided, _worked_example(model, name, None, example, example.reasoning))


def _descriptions(
    model: LabelledObject, field: WireField, example: Item | None, labels: Labels
) -> Iterator[Option]:
    # The sentence for a text asks for the input's own words.
    suits = field.kind != "text" or copied_share(labels) >= 0.5
    for pattern in catalog().descriptions[field.kind] if suits else ():
        text = pattern.format(name=" ".join(words(field.wire_name)))
        edit = Describe(model.name, field.name, extended(field.description, text))
        reason = "A description says what belongs in the field."
        yield Option("description", reason, (edit,), label=text)
    if model.is_root and example and field.name in example.labels:
        label = example.labels[field.name]
        yield from _worked_example(model, field.name, field.description, example, label)


def _worked_example(
    model: LabelledObject, field: str, description: str | None, example: Item, value: Any
) -> Iterator[Option]:
    shown_input, shown = (json.dumps(part, ensure_ascii=False) for part in (example.input, value))
    text = f"For example, {shown_input} gives {shown}."
    if len(text) <= MAX_EXAMPLE_LENGTH:
        edit = Describe(model.name, field, extended(description, text))
        reason = "A worked example from the search items shows the form."
        yield Option("example", reason, (edit,), title="a worked example", quotes=True)


def _names(model: LabelledObject, field: WireField) -> Iterator[Option]:
    own = words(field.wire_name)
    names = ["_".join(catalog().plainer.get(word, word) for word in own)]
    scored = field.name in model.labelled
    central = scored and (len(model.scored) == 1 or is_answer_name(field.wire_name))
    if central:
        names += catalog().vocabulary.get(field.kind, [])
    if scored:
        names += _from_own_words(model, field)
    if field.wire_name != field.wire_name.lower() and "_" not in field.wire_name:
        names = [to_camel(name) for name in names]
    taken = {name for other in model.fields for name in (other.name, other.wire_name)}
    reason = "The model reads a field's name as an instruction."
    for name in dict.fromkeys(names):
        if name and name not in taken and words(name) != own:
            edit = Rename(model.name, field.name, name)
            yield Option("name" if central else "minor-name", reason, (edit,))


def _from_own_words(model: LabelledObject, field: WireField) -> Iterator[str]:
    own = words(field.wire_name)
    for pattern in catalog().patterns[field.kind]:
        if not set(words(pattern.format(name=""))) & set(own):
            yield pattern.format(name="_".join(own))
    yield from own[-1:]
    if not model.is_root and not set(words(model.name)) & set(own):
        yield "_".join([*words(model.name)[-1:], *own])


def _label_orders(model: LabelledObject, field: WireField) -> Iterator[Option]:
    labels = field.labels
    if len(labels) > MOST_REORDERED or not all(isinstance(label, str) for label in labels):
        return  # Numbers are a scale.
    middle = len(labels) // 2
    orders = (labels[::-1], labels[middle:] + labels[:middle], tuple(sorted(labels, key=str)))
    for order in dict.fromkeys(orders):
        if order != labels:
            edit = SetLabels(model.name, field.name, order)
            reason = "Models favour a label for its place in the list."
            yield Option("labels", reason, (edit,))


def quote_ahead(model: str, field: str) -> AddField:
    return AddField(model, f"{field}_quote", field, max_length=200)


def _support(model: LabelledObject, field: WireField) -> Iterator[Option]:
    """Fields that help with one answer, or leave room for doubt about it."""
    if field.kind in ("list", "object"):
        return
    quote = quote_ahead(model.name, field.name)
    yield Option("doubt", "Quoting the input first ties the value to it.", (quote,))
    if len(model.scored) > 1:
        thought = AddField(model.name, f"{field.name}_reasoning", field.name)
        yield Option("field-reasoning", "Room to think about this one field.", (thought,))
    elif model.is_root:
        confidence = AddField(model.name, "confidence", None, "float")
        yield Option("doubt", "A confidence field gives doubt a place to go.", (confidence,))
