"""The built-in parameters. Each is one thing about a schema, with the options for changing it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from textwrap import shorten
from typing import Any

from pydantic.alias_generators import to_camel

from schemalint.data.item import Item
from schemalint.data.values import is_empty
from schemalint.edits import (
    AddField,
    BoundLength,
    Describe,
    Edit,
    MakeNullable,
    MakeRequired,
    Move,
    RemoveField,
    Rename,
    SetLabels,
)
from schemalint.llm.records import Mode
from schemalint.schema.vocabulary import is_answer_name, words
from schemalint.schema.wire import WireField
from schemalint.search.catalog import Template, catalog
from schemalint.search.forms import copied_share
from schemalint.search.labelled import LabelledObject

# Stands in an edit for whichever reasoning field the candidate ends up with.
ITS_REASONING = "<reasoning>"
MAX_EXAMPLE_LENGTH = 600
MOST_REORDERED = 12  # labels; a new order for more is a long diff with no likely gain
Labels = Sequence[tuple[str, Any]]  # a field's label on each search item, after the input


@dataclass(frozen=True)
class Option:
    family: str  # a key of priors.toml
    reason: str
    edits: tuple[Edit, ...] = ()
    mode: Mode | None = None
    label: str = ""  # for a trial, where the edits' summaries would not tell options apart
    title: str = ""  # what its description holds, to be shown in the place of its text
    quotes: bool = False  # Its description holds text from an input.

    @cached_property
    def summary(self) -> str:
        return shorten(self.label, 70, placeholder="...") or "; ".join(map(self.say, self.edits))

    def say(self, edit: Edit, root: str | None = None) -> str:
        """One of its edits, less the name of the class, or only less that of the `root`."""
        text = f"describe {edit.path} with {self.title}" if self.title else edit.summary()
        return text.replace(f" {root or edit.model}.", " ", 1)


def parameter_name(model: str, field: str | None, aspect: str) -> str:
    return f"{model}.{field}:{aspect}" if field else f"{model}:{aspect}"


def parameters_of(
    model: LabelledObject, example: Item | None, items: Sequence[Item]
) -> Iterator[tuple[str, Iterator[Option]]]:
    """In the order in which their edits apply. A description may quote the `example`."""
    name = partial(parameter_name, model.name)
    yield name(None, "order"), _orders(model)
    yield name(None, "reasoning"), _reasoning(model)
    yield name(None, "bounds"), _bounds(model)
    yield name(None, "guidance"), _guidance(model, example)
    for field in model.fields:
        if field is not model.reasoning:
            yield name(field.name, "name"), _names(model, field)
        if field.name in model.labelled:
            labels = [
                (i.input, row[field.name])
                for i in items
                for row in model.rows(i.labels)
                if field.name in row
            ]
            yield name(field.name, "description"), _descriptions(model, field, example, labels)
            yield name(field.name, "labels"), _label_orders(model, field)
            yield name(field.name, "support"), _support(model, field, labels)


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


def _bounds(model: LabelledObject) -> Iterator[Option]:
    reason = "Bounds keep reasoning from stopping early or running on."
    bounds = [(bound.min_length, bound.max_length) for bound in catalog().bound]
    if model.reasoning and model.reasoning.bounded:
        bounds.insert(0, (None, None))
    for low, high in bounds:
        yield Option("bounds", reason, (BoundLength(model.name, ITS_REASONING, low, high),))


def _guidance(model: LabelledObject, example: Item | None) -> Iterator[Option]:
    for text in catalog().descriptions["reasoning"]:
        edit = Describe(model.name, ITS_REASONING, text)
        yield Option("description", "A description says how to reason.", (edit,), label=text)
    if model.is_root and example and example.reasoning:
        yield from _worked_example(model, ITS_REASONING, None, example, example.reasoning)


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


def extended(description: str | None, addition: str) -> str:
    """The user's own words stay: they may hold what no label shows."""
    own = (description or "").rstrip()
    return f"{own}{'' if own.endswith(tuple('.!?:')) else '.'} {addition}" if own else addition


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


def _support(model: LabelledObject, field: WireField, labels: Labels) -> Iterator[Option]:
    """Fields and types that help with one answer, or leave room for doubt about it."""
    if field.kind in ("list", "object"):
        return
    if not field.nullable and any(is_empty(label) for _, label in labels):
        reason = "A field that can't be null forces a guess when the input is silent."
        yield Option("doubt", reason, (MakeNullable(model.name, field.name),))
    quote = AddField(model.name, f"{field.name}_quote", field.name, max_length=200)
    yield Option("doubt", "Quoting the input first ties the value to it.", (quote,))
    if len(model.scored) > 1:
        thought = AddField(model.name, f"{field.name}_reasoning", field.name)
        yield Option("field-reasoning", "Room to think about this one field.", (thought,))
    elif model.is_root:
        confidence = AddField(model.name, "confidence", None, "float")
        yield Option("doubt", "A confidence field gives doubt a place to go.", (confidence,))
