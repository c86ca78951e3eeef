"""Read a literal JSON Schema as a schema, and each object inside it as a nested one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from schemalint.discovery.annotations import UNKNOWN, union_of
from schemalint.discovery.catalog import words
from schemalint.discovery.json_nodes import read_json  # noqa: F401
from schemalint.discovery.values import as_option
from schemalint.schema.model import (
    DYNAMIC,
    Call,
    Default,
    Field,
    JsonNode,
    Place,
    Schema,
    Type,
    TypeKind,
)

_KINDS: dict[str, TypeKind] = {"string": "str", "integer": "int", "number": "float"}
_KINDS |= {"boolean": "bool", "null": "none", "array": "list", "object": "dict"}
_CONSTRAINTS = {
    "exclusiveMinimum": "gt",
    "minimum": "ge",
    "exclusiveMaximum": "lt",
    "maximum": "le",
    "multipleOf": "multiple_of",
    "minLength": "min_length",
    "minItems": "min_length",
    "maxLength": "max_length",
    "maxItems": "max_length",
    "pattern": "pattern",
}
_MAX_REFERENCES = 4  # to anything but an object, in a row


class JsonSchemaReader:
    def __init__(self, root: JsonNode) -> None:
        self._root = root
        self._pending: list[tuple[JsonNode, str]] = []

    def read(self, name: str) -> list[Schema]:
        """The root first."""
        schemas: dict[Place, Schema] = {}
        self._pending.append((self._root, name))
        for node, label in self._pending:
            if node.place not in schemas:
                schemas[node.place] = self._schema(node, _text(node, "title") or label)
        return list(schemas.values())

    def _schema(self, node: JsonNode, name: str) -> Schema:
        properties = node.members.get("properties")
        required = node.members.get("required")
        is_known = not node.partial and (
            not required or (isinstance(required.value, list) and not required.partial)
        )
        fields = [
            self._field(key, member, name, not is_known or bool(required and key in required.value))
            for key, member in (properties.members if properties else {}).items()
        ]
        closed = _value(node, "additionalProperties")
        extra = (
            {} if closed in (None, DYNAMIC) else {"extra": "forbid" if closed is False else "allow"}
        )
        is_spelled_out = not properties or isinstance(properties.value, dict)
        return Schema(
            name=name,
            kind="json",
            place=node.place,
            end_line=_end_line(node),
            fields=tuple(fields),
            docstring=_text(node, "description"),
            config=extra,
            complete=is_spelled_out and not (node.partial or (properties and properties.partial)),
            root=None if properties else self._type(node, name, 0),
            json=node,
        )

    def _field(self, name: str, node: JsonNode, owner: str, required: bool) -> Field:
        field_type = self._type(node, name, 0)
        default = node.members.get("default")
        is_described = "description" in node.members or node.value is DYNAMIC
        return Field(
            name=name,
            wire_name=name,
            type=field_type,
            place=node.place,
            end_line=_end_line(node),
            owner=owner,
            required=required,
            default=Default(repr(default.value), default.value) if default else None,
            description=(_text(node, "description") or "") if is_described else None,
            constraints={**field_type.core.constraints, **field_type.constraints},
            keywords=node.value if isinstance(node.value, dict) else {},
        )

    def _type(self, node: JsonNode, name: str, references: int) -> Type:
        members = node.members
        if not isinstance(node.value, dict):
            return Type("any") if node.value is True else UNKNOWN
        if pointer := _text(node, "$ref"):
            target = self._follow(pointer) if references < _MAX_REFERENCES else None
            name = pointer.rpartition("/")[2]
            return self._type(target, name, references + 1) if target else UNKNOWN
        for keyword in ("anyOf", "oneOf", "allOf"):
            if keyword in members and members[keyword].items and "properties" not in members:
                found = union_of([self._type(i, name, references) for i in members[keyword].items])
                return replace(found, discriminator="") if keyword == "oneOf" else found
        stated = _value(node, "type") or ("object" if "properties" in members else None)
        kinds = list(stated) if isinstance(stated, list) else [stated]
        kinds += ["null"] if _value(node, "nullable") is True else []
        return union_of([self._typed(node, kind, name, references) for kind in kinds] or [UNKNOWN])

    def _typed(self, node: JsonNode, stated: Any, name: str, references: int) -> Type:
        members = node.members
        kind = _KINDS.get(stated.lower(), "unknown") if isinstance(stated, str) else "unknown"
        if kind == "none":
            return Type("none")
        if "enum" in members or "const" in members:
            labels = [members["const"].value] if "const" in members else members["enum"].value
            is_plain = isinstance(labels, list) and all(
                isinstance(label, str | int | float | None) for label in labels
            )
            return Type("literal", labels=tuple(labels) if is_plain else ())
        if kind == "dict" and "properties" in members:
            self._pending.append((node, name))
            return Type("schema", name=name, schema=node.place)
        inner = [members[key] for key in ("items", "additionalProperties") if key in members]
        inner = [each for each in inner if each.value is not False][:1]
        if kind == "list" and "prefixItems" in members:
            kind, inner = "tuple", list(members["prefixItems"].items)
        elif kind == "list" and _value(node, "uniqueItems") is True:
            kind = "set"
        return Type(
            "any" if stated is None and not node.partial else kind,
            args=tuple(self._type(each, name, references) for each in inner),
            format=_text(node, "format"),
            constraints={new: members[k].value for k, new in _CONSTRAINTS.items() if k in members},
        )

    def _follow(self, pointer: str) -> JsonNode | None:
        node: JsonNode | None = self._root if pointer.startswith("#") else None
        for part in pointer.split("/")[1:]:
            node = node and node.members.get(part.replace("~1", "/").replace("~0", "~"))
        return node


def schemas_in_document(node: JsonNode, call: Call) -> Iterator[tuple[JsonNode, Call]]:
    """A .json file holds a schema, or tools or a response format that wrap one."""
    for item in node.items:
        yield from schemas_in_document(item, call)
    members = node.members
    if not members.keys().isdisjoint(("properties", "items", "anyOf", "oneOf", "$ref")):
        yield node, call
        return
    strict, name = members.get("strict"), members.get("name")
    for key, member in members.items():
        if key in ("schema", "json", *words("tool-schema-keys")) and key != "json_schema":
            inner = replace(call, channel="response" if key == "schema" else "tool")
            if strict and isinstance(strict.value, bool):
                inner = replace(inner, strict=strict.value, misplaced_strict=None)
            stated = [(k, members[k].value) for k in ("strict", "description") if k in members]
            inner = replace(inner, options=tuple((k, as_option(value)) for k, value in stated))
            if name and isinstance(name.value, str):
                inner = replace(inner, name=name.value, name_place=name.place)
            yield from schemas_in_document(member, inner)
        elif key in words("wrapper-keys"):
            misplaced = strict.place if strict and strict.value is True else None
            yield from schemas_in_document(member, replace(call, misplaced_strict=misplaced))


def _value(node: JsonNode, key: str) -> Any:
    return node.members[key].value if key in node.members else None


def _text(node: JsonNode, key: str) -> str | None:
    value = _value(node, key)
    return value if isinstance(value, str) else None


def _end_line(node: JsonNode) -> int:
    children = (*node.members.values(), *node.items)
    own = (_end_line(child) for child in children if child.place.path == node.place.path)
    return max(node.place.line, *own, 0)
