"""Turns any JSON Schema into one that edits apply to, where each object has a name."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from schemalint.edits import EditRefused
from schemalint.errors import SchemalintError
from schemalint.schema.json_tree import Node, pointed, reached, resolve, transform, without
from schemalint.schema.wire import WireField, WireObject, WireSchema

_ABOUT_THE_FIELD = ("description", "default")
_DEFS = "#/$defs/"


class JsonObjects:
    """`schema` is the form that is edited, and `sent` turns it back into the original's form."""

    def __init__(self, original: Node, name: str) -> None:
        self.original = original
        is_old = "definitions" in original and "$defs" not in original
        self._container = "definitions" if is_old else "$defs"
        top = _with_container(original, self._container, "$defs")
        self._inline: dict[str, list[str]] = {}  # Each object written in place has its keywords.
        self._definitions: dict[str, Node] = dict(top.get("$defs", {}))
        self._taken = {name, *self._definitions}
        for key, node in list(self._definitions.items()):
            self._definitions[key] = self._hoisted(node, key, is_named=True)
        top = self._hoisted(top, name, is_named=True)
        self.schema = wire_schema(
            top | ({"$defs": self._definitions} if self._definitions else {}), name
        )
        fields = [each.node for owner in self.schema.objects.values() for each in owner.fields]
        self._has_titles = any("title" in node for node in fields)
        self._references = [node for node in fields if "$ref" in node]

    def sent(self, edited: WireSchema) -> Node:
        if edited.json_schema is self.schema.json_schema:
            return self.original
        definitions = edited.json_schema.get("$defs", {})

        def restore(node: Node) -> Node:
            for name, field in node.get("properties", {}).items():
                is_object = not isinstance(field, dict) or "properties" in field
                if not (self._has_titles or is_object):  # An edit added this title.
                    node["properties"][name] = without(field, "title")
            key = node.get("$ref", "").removeprefix(_DEFS)
            if key in self._inline:
                merged = transform(definitions[key], restore) | without(node, "$ref")
                return {k: merged[k] for k in (*self._inline[key], *merged) if k in merged}
            # Strict modes, and drafts up to 7, take no keyword beside a reference.
            gained = key in definitions and len(node) > 1 and node not in self._references
            if gained and "properties" not in definitions[key]:
                return resolve(node, edited.json_schema)
            return node

        top = transform(edited.json_schema, restore)
        kept = without(top.get("$defs", {}), *self._inline)
        top = top | {"$defs": kept} if kept or self._container in self.original else top
        if not kept and self._container not in self.original:
            top = without(top, "$defs")
        top = _with_container(top, "$defs", self._container)
        if lost := next(_broken_references(top), None):
            raise EditRefused(f"{lost} would no longer refer to anything")
        return top

    def _hoisted(self, node: Any, name: str, *, is_named: bool = False) -> Node:
        if isinstance(node, bool):
            return {} if node else {"not": {}}
        copy: Node = dict(node)
        for keyword, value in node.items():
            if keyword == "properties":
                copy[keyword] = {key: self._hoisted(each, key) for key, each in value.items()}
            elif keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
                copy[keyword] = [self._hoisted(each, name) for each in value]
            elif keyword in ("items", "additionalProperties") and isinstance(value, dict):
                copy[keyword] = self._hoisted(value, name)
        if is_named or "properties" not in node:
            return copy
        key = class_name(node.get("title") or name)
        while key in self._taken:
            key += "_"
        self._taken.add(key)
        self._inline[key] = list(node)
        self._definitions[key] = without(copy, *_ABOUT_THE_FIELD)
        return {"$ref": _DEFS + key} | {k: node[k] for k in _ABOUT_THE_FIELD if k in node}


def class_name(words: str) -> str:
    return "".join(w[0].upper() + w[1:] for w in re.findall(r"[^\W_]+", words)) or "Object"


def named_like(schema: WireSchema, like: WireSchema) -> WireSchema:
    """The schema under the class and attribute names of another form of it."""
    pairs = {schema.root.name: like.root}
    owners = []
    for name in (pending := [schema.root.name]):
        owner, model = schema[name], pairs[name]
        known = {each.wire_name: each for each in model.fields}
        if known.keys() != set(owner.names):  # The other form has no aliases.
            known = dict(zip(owner.names, model.fields, strict=False))
        for field in owner.fields:
            held = known[field.name].objects if field.name in known else ()
            for inner, other in zip(field.objects, held, strict=False):
                if inner not in pairs:
                    pairs[inner] = like[other]
                    pending.append(inner)
        owners.append((owner, known, model))
    objects: dict[str, WireObject] = {}
    for owner, known, model in owners:
        fields = tuple(
            replace(
                field,
                name=known.get(field.name, field).name,
                objects=tuple(pairs[each].name for each in field.objects if each in pairs),
            )
            for field in owner.fields
        )
        # A class that is written out in two places would be edited in only one.
        is_single = sum(each is model for each in pairs.values()) == 1
        objects[model.name] = replace(
            owner, name=model.name, fields=fields, editable=is_single, new_key=model.new_key
        )
    return WireSchema(schema.json_schema, objects)


def wire_schema(top: Node, name: str) -> WireSchema:
    definitions = top.get("$defs", {})
    root = top.get("$ref", "").removeprefix(_DEFS) or None
    used = [key for key in reached(top, definitions) if "properties" in definitions.get(key, ())]
    root = root if root in used else None
    names = {root: name} | {key: key + "_" * (key == name) for key in used if key != root}
    others = without(definitions, *used)

    def field(key: str, node: Node, required: bool = True) -> WireField:
        held = tuple(names[each] for each in reached(node, others) if each in names)
        return WireField(key, (key,), node, required, objects=held, definitions=definitions)

    objects = {}
    for key, title in names.items():
        node = top if key is None else definitions[key]
        required = node.get("required", ())
        fields = [field(k, each, k in required) for k, each in node.get("properties", {}).items()]
        whole = [replace(field("root", without(node, "$defs")), sent=False)]
        objects[title] = WireObject(title, tuple(fields or whole), key, editable=bool(fields))
    return WireSchema(top, objects)


def _with_container(schema: Node, old: str, new: str) -> Node:
    """Move the definitions, and the references to them, under another keyword."""
    text = json.dumps({new if key == old else key: value for key, value in schema.items()})
    moved: Node = json.loads(text.replace(f'"$ref": "#/{old}/', f'"$ref": "#/{new}/'))
    return moved


def _broken_references(schema: Node) -> Iterator[str]:
    for quoted in re.findall(r'"\$ref": ("(?:[^"\\]|\\.)*")', json.dumps(schema)):
        if pointed(schema, json.loads(quoted)) is None:
            yield f"the $ref {quoted}"


def check_schema(schema: Node, name: str) -> None:
    from jsonschema import Draft202012Validator, SchemaError  # The linter does without it.
    from jsonschema.validators import validator_for

    try:
        # Patterns are in the provider's dialect, which may not be Python's.
        draft: Any = validator_for(schema, Draft202012Validator)
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        place = ".".join(map(str, error.absolute_path)) or "the top"
        raise SchemalintError(
            f"{name} is no valid JSON Schema: at {place}, {error.message:.200}"
        ) from None
    if lost := next(_broken_references(schema), None):
        raise SchemalintError(f"in {name}, {lost} leads nowhere: write its schema in its place")
