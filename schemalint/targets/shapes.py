"""The types of a schema's fields, as JSON Schema under attribute names."""

from collections.abc import Mapping
from typing import Any

from schemalint.schema import json_tree, vocabulary
from schemalint.schema.vocabulary import fold
from schemalint.schema.wire import WireSchema
from schemalint.targets.models import SENT_LABELS

Shape = dict[str, Any]
TOOLS = "x-tools"  # It has the shape of each tool's arguments, if the answer is a call to one.
_ALIAS = "x-alias"
_ADDED = "x-added"


class Shapes:
    """Looks through the references and unions of one schema."""

    def __init__(self, schema: WireSchema) -> None:
        top = self._top = json_tree.transform(schema.json_schema, dict)
        definitions = top.get("$defs", {})
        for owner in schema.objects.values():
            node = top if owner.definition is None else definitions.get(owner.definition, {})
            if sent := node.get("properties"):
                node["properties"] = {
                    each.name: sent[each.wire_name] | {_ALIAS: each.wire_name, _ADDED: each.added}
                    for each in owner.fields
                    if each.wire_name in sent
                }
        top = json_tree.without(top, "$defs")
        if schema.root.names == ["root"] and not schema.root["root"].sent:  # It is no object.
            top = {"properties": {"root": top}}
        self.root = self.options(top)[0]
        self.tools: dict[str, Shape] = top.get(TOOLS, {})

    def options(self, shape: Shape) -> list[Shape]:
        """The plain shapes that a value may take, null aside."""
        return [option for option in self._expand(shape) if option.get("type") != "null"]

    def is_nullable(self, shape: Shape) -> bool:
        return any(
            option.get("type") == "null" or None in option.get("enum", ())
            for option in self._expand(shape)
        )

    def properties(self, shape: Shape) -> dict[str, Shape]:
        """The fields of an object, or of every object in a union."""
        return {
            name: field
            for option in self.options(shape)
            for name, field in option.get("properties", {}).items()
        }

    def entries(self, shape: Shape) -> Shape:
        """The shape of what a list or a tuple holds."""
        members = [
            member
            for option in self.options(shape)
            for member in [option.get("items"), *option.get("prefixItems", ())]
            if isinstance(member, dict)
        ]
        return members[0] if len(members) == 1 else {"anyOf": members}

    def find_field(self, shape: Shape, name: str) -> str | None:
        """The field that a column or key names, by attribute or by alias."""
        fields = self.properties(shape)
        if name in fields:
            return name
        spellings = {fold(field.get(_ALIAS, key)): key for key, field in fields.items()}
        return (spellings | {fold(key): key for key in fields}).get(fold(name))

    def labels_at(self, path: str) -> list[Any]:
        """The closed lists of the field at a dotted path, or of its entries."""
        shape = self.root
        for name in path.split("."):
            shape = (self.properties(self.entries(shape)) | self.properties(shape)).get(name, {})
        options = *self.options(shape), *self.options(self.entries(shape))
        return [label for option in options for label in choices(option) or ()]

    def field_names(self) -> set[str]:
        """Every folded name by which a column could label a top-level field."""
        fields = self.properties(self.root)
        return {fold(name) for key, f in fields.items() for name in (key, f.get(_ALIAS, key))}

    def by_attribute(self, value: Any, shape: Shape) -> Any:
        """A reply's JSON under attribute names, still in the order of arrival."""
        if isinstance(value, list):
            return [self.by_attribute(entry, self.entries(shape)) for entry in value]
        fields = self.properties(shape)
        if not isinstance(value, dict) or not fields:
            return value
        names = {key: self.find_field(shape, key) for key in value}
        return {
            name: self.by_attribute(value[key], fields[name]) for key, name in names.items() if name
        }

    def to_wire(self, value: Any, shape: Shape) -> Any:
        """A value with its keys and labels named, and its keys ordered, as they are sent."""
        if isinstance(value, list):
            return [self.to_wire(entry, self.entries(shape)) for entry in value]
        if not isinstance(value, Mapping):
            options = (shape, *self.options(shape))
            sent = (pair for option in options for pair in option.get(SENT_LABELS, ()))
            return next((name for name, label in sent if label == value), value)
        objects = [option["properties"] for option in self.options(shape) if "properties" in option]
        fitting = [each for each in objects if value.keys() <= each.keys() or shape is self.root]
        if fitting:
            fields = min(fitting, key=len)
            return {
                field.get(_ALIAS, name): self.to_wire(value[name], field)
                for name, field in fields.items()
                if name in value
            }
        held = [option.get("additionalProperties") for option in self.options(shape)]
        inner = {"anyOf": [each for each in held if isinstance(each, dict)]}
        return {key: self.to_wire(entry, inner) for key, entry in value.items()}

    def is_reasoning(self, name: str, shape: Shape) -> bool:
        """Whether it is reasoning that no label could score, unlike a single object's fields."""
        return vocabulary.is_reasoning(name, text=self._holds_free_text(shape))

    def holds_thought(self, name: str, shape: Shape) -> bool:
        """Like `is_reasoning`, but by alias too, and for `steps` and the text that edits add."""
        names = name, shape.get(_ALIAS, name)
        if shape.get(_ADDED) or any(map(vocabulary.is_method_name, names)):
            return self._holds_free_text(shape)
        return any(self.is_reasoning(each, shape) for each in names)

    def _holds_free_text(self, shape: Shape) -> bool:
        """Or a list of it, or of steps that are objects."""
        entries = self.options(self.entries(shape))
        return any("properties" in entry for entry in entries) or any(
            choices(option) is None and option.get("type") == "string"
            for option in [*self.options(shape), *entries]
        )

    def _expand(self, shape: Shape) -> list[Shape]:
        if "$ref" in shape:
            sent = {SENT_LABELS: shape[SENT_LABELS]} if SENT_LABELS in shape else {}
            return self._expand((json_tree.pointed(self._top, shape["$ref"]) or {}) | sent)
        if isinstance(shape.get("type"), list):
            return [shape | {"type": kind} for kind in shape["type"]]
        members = shape.get("anyOf") or shape.get("oneOf") or shape.get("allOf")
        return [o for member in members for o in self._expand(member)] if members else [shape]


def choices(shape: Shape) -> list[Any] | None:
    """The closed list of values that a plain shape allows, if it has one."""
    return [shape["const"]] if "const" in shape else shape.get("enum")
