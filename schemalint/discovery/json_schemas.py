"""Read literal JSON with the place of every key, and a JSON Schema in it as a schema."""

import ast
import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from schemalint.discovery.annotations import UNKNOWN, union_of
from schemalint.discovery.catalog import words
from schemalint.discovery.module import Site
from schemalint.discovery.names import External
from schemalint.discovery.syntax import last_name, source_of
from schemalint.discovery.values import Values, as_option
from schemalint.schema.json_tree import schemas_in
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
from schemalint.schema.paths import Path as Steps
from schemalint.schema.tool_lists import ToolList, parameters_in, tools_in

SUBSCHEMA_KEYS = {"properties", "items", "prefixItems", "anyOf", "oneOf", "allOf", "$defs"}
SUBSCHEMA_KEYS |= {"definitions", "additionalProperties", "patternProperties", "any_of"}
MAX_JSON_DEPTH = 80
MAX_JSON_NODES = 100_000
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]]|[^\s,:{}\[\]"]++')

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


class PythonLiteral:
    """Reads a dict display, and the constants that it names."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._nodes_left = MAX_JSON_NODES

    def read(self, site: Site, place: Place, depth: int = 0) -> JsonNode:
        self._nodes_left -= 1
        if depth > MAX_JSON_DEPTH or self._nodes_left < 0:
            return JsonNode(place)
        site = self._values.literal(site)
        match self._values.of(site) if isinstance(site.node, ast.Name) else ():
            case [External(_, [made])] if is_object_call(made.node):
                site = made
        if isinstance(site.node, ast.Dict):
            return self._object(site, place, depth + 1)
        if is_object_call(site.node):
            return self._keywords(site, place, depth + 1)
        if isinstance(site.node, ast.Attribute) and last_name(site.node.value) == "Type":
            return JsonNode(place, site.node.attr)  # as in `types.Type.STRING`
        if isinstance(site.node, ast.List | ast.Tuple):
            children = [site.child(node) for node in site.node.elts]
            known = [child for child in children if not isinstance(child.node, ast.Starred)]
            items = tuple(self.read(child, child.place, depth + 1) for child in known)
            return _array(place, items, partial=len(known) < len(children))
        value = self._values.constant(site)
        return JsonNode(place, value, source=source_of(site.node) if value is DYNAMIC else "")

    def _object(self, site: Site, place: Place, depth: int) -> JsonNode:
        members: dict[str, JsonNode] = {}
        partial = False
        for key, value in zip(site.node.keys, site.node.values, strict=True):
            if key is None:
                more = self.read(site.child(value), place, depth)
                members |= more.members
                partial |= more.partial or not isinstance(more.value, dict)
            elif isinstance(name := self._values.constant(site.child(key)), str):
                members[name] = self.read(site.child(value), site.child(key).place, depth)
            else:
                partial = True
        return _object(place, members, partial)

    def _keywords(self, call: Site, place: Place, depth: int) -> JsonNode:
        is_plain = last_name(call.node) == "dict"
        members = {
            site.node.arg if is_plain else _camel(site.node.arg): self.read(
                site.child(site.node.value), site.place, depth
            )
            for site in map(call.child, call.node.keywords)
            if site.node.arg
        }
        return _object(place, members, len(members) < len([*call.node.args, *call.node.keywords]))


def is_object_call(node: ast.AST) -> bool:
    """`dict(type=...)`, or an SDK's class that takes a schema's keywords."""
    return isinstance(node, ast.Call) and last_name(node) in ("dict", *words("schema-classes"))


def literal_name(site: Site, default: str = "schema") -> str:
    """Return the variable or function that a dict belongs to."""
    for outer in site.ancestors():
        if target := _target(outer.node):
            return last_name(target)
        if outer.is_function:
            return str(outer.node.name)
    return default


def _target(statement: ast.AST) -> ast.AST | None:
    if isinstance(statement, ast.Assign):
        return statement.targets[0]
    if type(statement).__name__ == "TypeAlias":
        return getattr(statement, "name", None)
    return statement.target if isinstance(statement, ast.AnnAssign) else None


def is_literal_schema(site: Site) -> bool:
    """Say whether a dict reads as a JSON Schema with properties, and is no part of a larger one."""
    return any(outermost(each) is site for each in _with_properties(site))


def _with_properties(site: Site) -> Iterator[Site]:
    for key, value in entries(site):
        if key == "properties":
            yield site
        elif key in SUBSCHEMA_KEYS:
            items = map(value.child, getattr(value.node, "elts", ()))
            for inner in (value, *items, *(item for _, item in entries(value))):
                yield from _with_properties(inner)


def entries(site: Site) -> list[tuple[str | None, Site]]:
    """Return the entries of a dict or the keywords of a call. A computed key is None."""
    if not isinstance(site.node, ast.Dict):
        return site.keywords() if site.is_call else []
    keys = (getattr(key, "value", None) for key in site.node.keys)
    pairs = zip(keys, map(site.child, site.node.values), strict=True)
    return [(key if isinstance(key, str) else None, value) for key, value in pairs]


def outermost(schema: Site) -> Site:
    inner = schema
    for outer in schema.ancestors():
        if is_object_call(outer.node):
            schema = outer if getattr(inner.node, "arg", None) in SUBSCHEMA_KEYS else schema
        elif not isinstance(outer.node, ast.Dict | ast.List | ast.keyword):
            break
        if isinstance(outer.node, ast.Dict) and inner.node in outer.node.values:
            key = outer.node.keys[outer.node.values.index(inner.node)]
            if isinstance(key, ast.Constant) and key.value in SUBSCHEMA_KEYS:
                schema = outer
        inner = outer
    return schema


def _camel(keyword: str) -> str:
    first, *rest = keyword.split("_")
    return first + "".join(word.title() for word in rest)


def read_json(path: Path, text: str) -> JsonNode:
    """Raises ValueError or RecursionError if the text is not JSON, or is nested too deeply."""
    data = json.loads(text, object_pairs_hook=tuple)
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def places() -> Iterator[Place]:
        for token in _TOKEN.finditer(text):
            if token[0] not in "}]":
                line = bisect_right(line_starts, token.start())
                yield Place(path, line, token.start() - line_starts[line - 1] + 1)

    return _located(data, places(), None, 0)


def _located(data: Any, places: Iterator[Place], key: Place | None, depth: int) -> JsonNode:
    """Each key and each value starts with one token, in the order in which they were parsed."""
    if depth > MAX_JSON_DEPTH:
        raise ValueError(f"nested over {MAX_JSON_DEPTH} levels deep")
    own = next(places)
    place = key or own
    if isinstance(data, tuple):
        members = {name: _located(item, places, next(places), depth + 1) for name, item in data}
        return _object(place, members, partial=False)
    if isinstance(data, list):
        items = tuple(_located(item, places, None, depth + 1) for item in data)
        return _array(place, items, partial=False)
    return JsonNode(place, data)


def _object(place: Place, members: dict[str, JsonNode], partial: bool) -> JsonNode:
    value = {name: member.value for name, member in members.items()}
    return JsonNode(place, value, members, partial=partial)


def _array(place: Place, items: tuple[JsonNode, ...], partial: bool) -> JsonNode:
    return JsonNode(place, [item.value for item in items], items=items, partial=partial)


class JsonSchemaReader:
    def __init__(self, root: JsonNode) -> None:
        self._root = root
        self._pending: list[tuple[JsonNode, str]] = []

    def read(self, name: str) -> list[Schema]:
        """Return the root, and then the objects inside it."""
        schemas: dict[Place, Schema] = {}
        self._pending.append((self._root, name))
        for node, label in self._pending:
            if node.place not in schemas:
                schemas[node.place] = self._schema(node, _text_at(node, "title") or label)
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
        if isinstance(order := _value(node, "propertyOrdering"), list):  # Gemini writes in this.
            fields.sort(key=lambda f: order.index(f.name) if f.name in order else len(order))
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
            docstring=_text_at(node, "description"),
            config=extra,
            complete=is_spelled_out and not (node.partial or (properties and properties.partial)),
            root=None if properties else self._type(node, name, 0),
            json=node,
        )

    def _field(self, name: str, node: JsonNode, owner: str, required: bool) -> Field:
        field_type = self._type(node, name, 0)
        default = node.members.get("default")
        description = node.members.get("description")
        is_described = description is not None or node.value is DYNAMIC
        return Field(
            name=name,
            wire_name=name,
            type=field_type,
            place=node.place,
            end_line=_end_line(node),
            owner=owner,
            required=required,
            default=Default(repr(default.value), default.value) if default else None,
            description=(_text_at(node, "description") or "") if is_described else None,
            description_source=description.source if description else "",
            constraints={**field_type.core.constraints, **field_type.constraints},
            keywords=node.value if isinstance(node.value, dict) else {},
        )

    def _type(self, node: JsonNode, name: str, references: int) -> Type:
        members = node.members
        if not isinstance(node.value, dict):
            return Type("any") if node.value is True else UNKNOWN
        if pointer := _text_at(node, "$ref"):
            target = self._follow(pointer) if references < _MAX_REFERENCES else None
            name = pointer.rpartition("/")[2]
            return self._type(target, name, references + 1) if target else UNKNOWN
        for keyword in ("anyOf", "oneOf", "allOf"):
            if keyword in members and members[keyword].items and "properties" not in members:
                found = union_of([self._type(i, name, references) for i in members[keyword].items])
                return replace(found, discriminator="") if keyword == "oneOf" else found
        has_keys = "properties" in members or "patternProperties" in members
        stated = _value(node, "type") or ("object" if has_keys else None)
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
        if "patternProperties" in members:
            inner += members["patternProperties"].members.values()
        inner = [each for each in inner if each.value is not False][:1]
        if kind == "list" and "prefixItems" in members:
            kind, inner = "tuple", list(members["prefixItems"].items)
        elif kind == "list" and _value(node, "uniqueItems") is True:
            kind = "set"
        return Type(
            "any" if stated is None and not node.partial else kind,
            args=tuple(self._type(each, name, references) for each in inner),
            format=_text_at(node, "format"),
            constraints={new: members[k].value for k, new in _CONSTRAINTS.items() if k in members},
        )

    def _follow(self, pointer: str) -> JsonNode | None:
        node: JsonNode | None = self._root if pointer.startswith("#") else None
        for part in pointer.split("/")[1:]:
            node = node and node.members.get(part.replace("~1", "/").replace("~0", "~"))
        return node


def schemas_in_document(document: JsonNode, call: Call) -> Iterator[tuple[JsonNode, Call]]:
    """A .json file holds a schema, or tools or a response format that wrap one."""
    at, listed = tools_in(document.value) or ((), [])
    tools = set()
    for place, declared in ToolList(listed).declarations:
        if found := parameters_in(declared):
            tools.add(path := (*at, *place, *found[0]))
            tool = replace(call, channel="tool", toolset=call.place)
            yield schema_at(document, path, _for_form(tool, place, declared))
    for path, _, _ in schemas_in(document.value):
        if path not in tools:
            is_a_tool = not {*path[-2:]}.isdisjoint({*words("tool-schema-keys")} - {"json_schema"})
            yield schema_at(document, path, replace(call, channel="tool") if is_a_tool else call)


def _for_form(call: Call, place: Steps, declared: Mapping[str, Any]) -> Call:
    """The form in which a tool is written shows who takes it."""
    if "toolSpec" in place:
        return replace(call, provider="bedrock")
    if "inputSchema" in declared:
        return replace(call, library="mcp")
    if "input_schema" in declared:
        return replace(call, provider="anthropic")
    if "function" in place:
        return replace(call, provider="openai")
    is_flat = declared.get("type") == "function"
    return replace(call, provider="openai", client="responses.create") if is_flat else call


def schema_at(document: JsonNode, path: Steps, call: Call) -> tuple[JsonNode, Call]:
    """Return a schema, and its call with what the objects around it say of it."""
    node = document
    around: list[Mapping[str, JsonNode]] = []  # The nearest comes first.
    for step in path:
        around.insert(0, node.members)
        node = node.items[step] if isinstance(step, int) else node.members[step]
    # Bedrock puts one more object between a tool's name and its schema.
    named = [members for members in around[:2] if "name" in members]
    labels = (named or around)[0] if around else {}
    name, strict = labels.get("name"), labels.get("strict")
    if name and isinstance(name.value, str):
        call = replace(call, name=name.value, name_place=name.place)
    if strict and isinstance(strict.value, bool):
        call = replace(call, strict=strict.value)
    else:
        stray = (members["strict"] for members in around if "strict" in members)
        call = replace(
            call, misplaced_strict=next((s.place for s in stray if s.value is True), None)
        )
    stated = (
        (key, as_option(labels[key].value)) for key in ("strict", "description") if key in labels
    )
    return node, replace(call, options=(*call.options, *stated))


def _value(node: JsonNode, key: str) -> Any:
    return node.members[key].value if key in node.members else None


def _text_at(node: JsonNode, key: str) -> str | None:
    value = _value(node, key)
    return value if isinstance(value, str) else None


def _end_line(node: JsonNode) -> int:
    children = (*node.members.values(), *node.items)
    own = (_end_line(child) for child in children if child.place.path == node.place.path)
    return max(node.place.line, *own, 0)
