"""The objects of a schema that the labels reach, and a mark for each field that is scored."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from schemalint.data.cells import as_text
from schemalint.data.item import Item
from schemalint.data.values import is_empty, normalize
from schemalint.schema.wire import WireField, WireSchema
from schemalint.scoring.outcome import Outcome
from schemalint.targets.tools import ARGUMENTS, TOOL, arguments_in, names_in

NO_TOOL = "(none)"
# One wrong argument costs a call half of its score, unless another is wrong already.
ARGUMENT_WEIGHT = 0.4


@dataclass(frozen=True)
class LabelledObject:
    name: str
    fields: tuple[WireField, ...]
    labelled: Collection[str]
    path: tuple[str, ...]  # the fields that lead to it from the root

    @property
    def under(self) -> str | None:
        """The field of the root that holds it."""
        return self.path[0] if self.path else None

    def rows(self, values: dict[str, Any]) -> list[dict[str, Any]]:
        """Its instances in an item's labels, or in an answer."""
        rows = [values]
        for name in self.path:
            rows = list(_objects([row.get(name) for row in rows]))
        return rows

    def path_of(self, field: WireField) -> str:
        return ".".join([*self.path, field.name])

    def values(self, field: WireField, values: dict[str, Any] | None) -> list[Any]:
        """What an item's labels, or an answer, hold in one of its fields."""
        return [entry for row in self.rows(values or {}) for entry in entries(row.get(field.name))]

    @property
    def is_root(self) -> bool:
        return self.under is None

    def context(self, field: WireField, row: dict[str, Any]) -> str:
        """The rest of a nested object, which a label applies to. Empty if that is the input."""
        others = (value for name, value in row.items() if name != field.name and not self.is_root)
        return ", ".join(value for value in others if isinstance(value, str))

    @property
    def scored(self) -> list[WireField]:
        return [field for field in self.fields if field.name in self.labelled]

    @property
    def reasoning(self) -> WireField | None:
        return next(filter(self._is_reasoning, self.fields), None)

    def fields_in(self, edited: WireSchema) -> tuple[WireField, ...]:
        """It has none if an edit removed the field that held it."""
        return edited[self.name].fields if self.name in edited.objects else ()

    def reasoning_in(self, edited: WireSchema) -> WireField | None:
        return next(filter(self._is_reasoning, self.fields_in(edited)), None)

    def reasons_first(self, edited: WireSchema, keys_sorted: bool) -> bool:
        """Whether some reasoning is generated ahead of every scored field."""
        fields = self.fields_in(edited)
        for field in sorted(fields, key=lambda f: f.wire_name) if keys_sorted else fields:
            if field.name in self.labelled or (field.required and self._is_reasoning(field)):
                return field.name not in self.labelled
        return False

    def _is_reasoning(self, field: WireField) -> bool:
        """A new name does not change what a field is for."""
        original = field if field.added else next(f for f in self.fields if f.name == field.name)
        return original.is_reasoning and field.name not in self.labelled


@dataclass(frozen=True)
class LabelledChoice(LabelledObject):
    """The root of a set of tools. Each tool has a mark of its own, on the items that want it."""

    weights: Mapping[str, float]

    def rows(self, values: dict[str, Any]) -> list[dict[str, Any]]:
        return [{TOOL: names_in(values)}] if TOOL in values else []


class LabelledArguments(LabelledObject):
    def context(self, field: WireField, row: dict[str, Any]) -> str:
        return ""


def choice_mark(tool: str) -> str:
    return f"{TOOL}.{tool}"


def marks_of_calls(labels: dict[str, Any]) -> dict[str, float]:
    """The marks that an item with these labels gets, each with its part in the item's score."""
    tools = names_in(labels) or [NO_TOOL]
    parts = {choice_mark(tool): 1 / len(set(tools)) for tool in tools}
    return parts | {f"{ARGUMENTS}.{k}": ARGUMENT_WEIGHT for x in arguments_in(labels) for k in x}


def share_of_items(marks: Collection[str], weights: Mapping[str, float]) -> float:
    """About so many of the items have one of these marks."""
    parts = (weights[m] / (ARGUMENT_WEIGHT if m.startswith(ARGUMENTS) else 1) for m in marks)
    return min(sum(parts), 1.0)


def labelled_objects(schema: WireSchema, items: Sequence[Item]) -> list[LabelledObject]:
    """The root first."""
    found: dict[str, LabelledObject] = {}

    def visit(name: str, labels: list[dict[str, Any]], path: tuple[str, ...]) -> None:
        fields = schema[name].fields
        found[name] = LabelledObject(name, fields, {key for row in labels for key in row}, path)
        for field in fields:
            inner = list(_objects([row.get(field.name) for row in labels]))
            for nested in field.objects:
                if inner and nested not in found and schema[nested].editable:
                    visit(nested, inner, (*path, field.name))

    visit(schema.root.name, [item.labels for item in items], ())
    if items[0].wants_calls:
        parts = [marks_of_calls(item.labels) for item in items if item.labels]
        names = dict.fromkeys(name for each in parts for name in each)
        weights = {name: fmean(each.get(name, 0) for each in parts) for name in names}
        root = schema.root
        found[root.name] = LabelledChoice(root.name, root.fields, {TOOL}, (), weights)
        if ARGUMENTS in found:
            found[ARGUMENTS] = LabelledArguments(**vars(found[ARGUMENTS]))
    return list(found.values())


def field_weights(objects: Collection[LabelledObject]) -> dict[str, float]:
    """Each innermost field's part in the score, by its path. A top-level field has 1 to share."""
    weights = {"": 0.0}
    for owner in objects:
        if isinstance(owner, LabelledChoice):
            return dict(owner.weights)
        whole = weights.pop(".".join(owner.path), 0.0) / len(owner.scored) if owner.scored else 0
        weights |= {owner.path_of(field): 1.0 if owner.is_root else whole for field in owner.scored}
    return weights


def field_marks(objects: Collection[LabelledObject], outcome: Outcome) -> dict[str, float]:
    """By path. The scorer has none inside a list, so there it is the share of values that match."""
    marks = dict(outcome.fields)
    for owner in objects:
        if isinstance(owner, LabelledChoice):
            names = marks_of_calls(outcome.expected)
            return {name: marks[TOOL] for name in names if name.startswith(choice_mark(""))} | marks
        for field in owner.scored if owner.under in outcome.expected else ():
            wanted, given = (owner.values(field, s) for s in (outcome.expected, outcome.values))
            if owner.path_of(field) not in marks and (longest := max(len(wanted), len(given))):
                share = (len(wanted) - len(unmatched(wanted, given))) / longest
                marks[owner.path_of(field)] = max(share, marks[owner.path[0]] // 1)
    return marks


def free_texts(
    schema: WireSchema, replies: Any, name: str = ""
) -> Iterator[tuple[tuple[str, str], str]]:
    """Each text that reaches the user's code as it was written, with its class and attribute."""
    owner = schema[name] if name else schema.root
    for row, field in ((row, field) for row in _objects(replies) for field in owner.fields):
        value = row.get(field.wire_name)
        if not (field.label_lists or field.renamed_labels or field.is_reasoning):
            yield from (((owner.name, field.name), x) for x in entries(value) if isinstance(x, str))
        for nested in field.objects:
            yield from free_texts(schema, value, nested)


def unmatched(values: list[Any], others: list[Any]) -> list[Any]:
    spare, left = Counter(normalize(as_text(other)) for other in others), []
    for value in values:
        spare[key := normalize(as_text(value))] -= 1
        left += [value] if spare[key] < 0 else []
    return left


def entries(value: Any) -> list[Any]:
    return [each for each in (value if isinstance(value, list) else [value]) if not is_empty(each)]


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    elif isinstance(value, list):
        for entry in value:
            yield from _objects(entry)
