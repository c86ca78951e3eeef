"""A schema as it is measured: the exact JSON Schema, and the fields of each object in it.

Nothing here is changed in place. An edited schema shares with its original what is the same.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from schemalint.edits import Edit, EditRefused, Effect, Label, closed_values
from schemalint.schema import json_tree, vocabulary
from schemalint.schema.json_tree import Node

Kind = Literal["number", "label", "flag", "text", "list", "object"]

_KINDS: dict[Any, Kind] = {
    "integer": "number",
    "number": "number",
    "boolean": "flag",
    "array": "list",
    "object": "object",
}


@dataclass(frozen=True)
class WireField:
    name: str  # This is the attribute, which no edit changes.
    keys: tuple[str, ...]  # A reply may use any of these. The schema has the first.
    node: Node = field(default_factory=dict)  # This is its JSON Schema.
    required: bool = True
    sent: bool = True  # A class may hide a field from the JSON Schema.
    added: bool = False  # An edit has added it.
    titled: bool = False  # A title that was given does not follow the field's name.
    objects: tuple[str, ...] = ()  # It holds these named objects.
    definitions: Node = field(default_factory=dict, compare=False, repr=False)
    # Each name that is sent in place of a value leads to that value.
    renamed_labels: Mapping[str, Label | None] = field(default_factory=dict)

    @property
    def wire_name(self) -> str:
        return self.keys[0]

    @property
    def description(self) -> str | None:
        return self.node.get("description")

    @cached_property
    def value(self) -> Node:
        """The JSON Schema of its value, null aside. Of a union, that of the first member."""
        return next((each for each in self._options(self.node) if each.get("type") != "null"), {})

    @property
    def kind(self) -> Kind:
        return "label" if self.labels else _KINDS.get(self.value.get("type"), "text")

    @property
    def labels(self) -> tuple[Label, ...]:
        return tuple(each for each in json_tree.choices(self.value) if isinstance(each, Label))

    @property
    def closed_values(self) -> tuple[Label, ...]:
        return closed_values(self.value)

    @property
    def label_lists(self) -> list[list[Any]]:
        """Every closed list of values in it, those of a list's entries too."""
        resolved = (json_tree.resolve(part, self._root) for part in json_tree.parts(self.node))
        return list(filter(None, map(json_tree.choices, resolved)))

    @property
    def nullable(self) -> bool:
        options = self._options(self.node)
        return any(each.get("type") == "null" or None in each.get("enum", ()) for each in options)

    @property
    def bounded(self) -> bool:
        return "maxLength" in self.value or "maxItems" in self.value

    @cached_property
    def is_reasoning(self) -> bool:
        """Whether it is there to think in, as all text that an edit adds is."""
        entry = self._options(self.value["items"])[0] if "items" in self.value else self.value
        text = entry.get("type") == "string" and not {"enum", "const", "format"} & set(entry)
        return (self.added and text) or any(
            vocabulary.is_reasoning(name, text=text, objects=bool(self.objects))
            for name in (self.name, self.wire_name)
        )

    @property
    def _root(self) -> Node:
        return {"$defs": self.definitions}

    def _options(self, node: Node) -> list[Node]:
        return json_tree.alternatives(node, self._root)


@dataclass(frozen=True)
class WireObject:
    name: str
    fields: tuple[WireField, ...]  # They are in the order in which they are sent.
    definition: str | None = None  # This is its key in `$defs`. The top level has none.
    editable: bool = True
    new_key: Callable[[str], str] = field(default=str, compare=False)  # It names an added field.

    @classmethod
    def of(cls, name: str, keys: Mapping[str, Sequence[str]]) -> "WireObject":
        """An object of which only each attribute and its aliases, if any, are known."""
        return cls(name, tuple(WireField(each, tuple(keys[each] or [each])) for each in keys))

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.fields]

    def __getitem__(self, name: str) -> WireField:
        for each in self.fields:
            if each.name == name:
                return each
        raise EditRefused(f"{self.name} declares no field {name}")

    def new_field(self, name: str) -> WireField:
        return WireField(name, (self.new_key(name),), added=True)

    def with_field(self, new: WireField) -> "WireObject":
        return replace(self, fields=tuple(new if f.name == new.name else f for f in self.fields))

    def without(self, name: str) -> "WireObject":
        return replace(self, fields=tuple(each for each in self.fields if each.name != name))

    def inserted(self, new: WireField, before: str | None) -> "WireObject":
        place = len(self.fields) if before is None else self.names.index(self[before].name)
        return replace(self, fields=(*self.fields[:place], new, *self.fields[place:]))


@dataclass(frozen=True, eq=False)
class WireSchema:
    json_schema: Node
    objects: Mapping[str, WireObject]  # The root comes first.

    @property
    def root(self) -> WireObject:
        return next(iter(self.objects.values()))

    def __getitem__(self, name: str) -> WireObject:
        if name not in self.objects:
            raise EditRefused(f"the schema has no class {name}")
        return self.objects[name]

    def description_of(self, name: str) -> str | None:
        """The description of an object, which for a class is its docstring."""
        key, top = self[name].definition, self.json_schema
        node: Node = top if key is None else top["$defs"][key]
        return node.get("description")

    def description_at(self, edit: Edit) -> str:
        """The description of the field or the object that an edit is about, or "" for none."""
        owner = self[edit.model]
        if not edit.field:
            return self.description_of(edit.model) or ""
        return (owner[edit.field].description if edit.field in owner.names else None) or ""

    def edited(self, edits: Iterable[Edit]) -> "WireSchema":
        """The schema after the edits, in their order. Raises `EditRefused`."""
        schema = self
        for edit in edits:
            schema = schema._edited(edit)
        return schema

    def effects(self, edit: Edit) -> frozenset[Effect]:
        """`edit.effects`, less those that it does not have on this schema."""
        return edit.effects_on(self[edit.model])

    def _edited(self, edit: Edit) -> "WireSchema":
        before = self[edit.model]
        owner = edit.arrange(before)
        if not owner.editable:
            raise EditRefused(f"{edit.model} has no fields of its own that can be edited")
        if edit.field in before.names and not before[edit.field].sent:
            raise EditRefused(f"{edit.model}.{edit.field} is not in the JSON Schema")
        old: Node = self.json_schema.get("$defs", {})
        definitions = dict(old)
        if edit.field not in owner.names:
            return self._with(owner, definitions, edit)._without_unused(self)
        node = json_tree.transform(owner[edit.field].node, dict)
        referred = [*json_tree.references(node)]
        edit.change(node, definitions)
        owner = owner.with_field(replace(owner[edit.field], node=node))
        is_shared = definitions != old  # Several fields may share the labels of an Enum.
        schema = self._with(owner, definitions, edit)
        schema = schema._rebound() if is_shared else schema
        return schema._without_unused(self) if referred != [*json_tree.references(node)] else schema

    def _with(self, owner: WireObject, definitions: Node, edit: Edit) -> "WireSchema":
        top = dict(self.json_schema)
        node = top
        if owner.definition is not None:
            node = definitions[owner.definition] = dict(definitions[owner.definition])
        sent = [each for each in owner.fields if each.sent]
        json_tree.update(
            node,
            properties={each.wire_name: each.node for each in sent},
            required=[each.wire_name for each in sent if each.required] or None,
        )
        edit.change_owner(node)
        if definitions:
            top["$defs"] = definitions
        return WireSchema(top, {**self.objects, owner.name: owner})

    def _rebound(self) -> "WireSchema":
        shared = self.json_schema["$defs"]
        objects = {
            name: replace(each, fields=tuple(replace(f, definitions=shared) for f in each.fields))
            for name, each in self.objects.items()
        }
        return WireSchema(self.json_schema, objects)

    def _without_unused(self, earlier: "WireSchema") -> "WireSchema":
        top, definitions = dict(self.json_schema), self.json_schema.get("$defs", {})
        unused = set(json_tree.reached(earlier.json_schema, earlier.json_schema.get("$defs", {})))
        unused -= set(json_tree.reached(top, definitions))
        json_tree.update(top, **{"$defs": json_tree.without(definitions, *unused) or None})
        kept = {name: each for name, each in self.objects.items() if each.definition not in unused}
        return WireSchema(top, kept)
