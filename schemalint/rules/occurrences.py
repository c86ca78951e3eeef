"""Finds the constructs in a literal JSON Schema, or in the one that Pydantic makes of a class.

An object inside a literal is a schema of its own.
"""

import re
from collections.abc import Iterator

from schemalint.rules.constructs import Occurrence, constraint_constructs, label_constructs
from schemalint.rules.graph import Graph
from schemalint.schema.model import DYNAMIC, Field, JsonNode, Schema, Type
from schemalint.schema.vocabulary import stems

_KIND_CONSTRUCTS = {"dict": "dict", "any": "untyped", "set": "uniqueItems"}
_KEYWORD_CONSTRUCTS = {
    **{key: key for key in ("oneOf", "allOf", "not", "if", "prefixItems", "contains", "const")},
    **{key: key for key in ("patternProperties", "propertyNames", "examples")},
    "dependentRequired": "dependent",
    "dependentSchemas": "dependent",
    "minProperties": "property-count",
    "maxProperties": "property-count",
}
# Each keyword's name in Pydantic, and the kind of type that it bounds.
CONSTRAINTS = {
    "minimum": ("ge", None),
    "maximum": ("le", None),
    "exclusiveMinimum": ("gt", None),
    "exclusiveMaximum": ("lt", None),
    "multipleOf": ("multiple_of", None),
    "pattern": ("pattern", "str"),
    "minLength": ("min_length", "str"),
    "maxLength": ("max_length", "str"),
    "minItems": ("min_length", "list"),
    "maxItems": ("max_length", "list"),
}
BRANCHES = ("anyOf", "oneOf", "allOf", "prefixItems")
_TYPING_KEYWORDS = {"type", "$ref", "enum", "const", "properties", *BRANCHES}
_PLAIN_KEYWORDS = {"type", "title", "description", "properties", "required", "items", "format"}
_PLAIN_KEYWORDS |= {"additionalProperties", "enum", "anyOf", "$ref", "then", "else"}
_DEFINITION = re.compile(r"#(?:/(?:\$defs|definitions)/[^/]+)?")


def class_uses(schema: Schema, graph: Graph) -> Iterator[Occurrence]:
    if schema.root is not None:
        yield from _type_uses(schema.root, None, graph)
    else:
        extra = schema.config.get("extra")
        if extra in (None, "ignore", "allow", "forbid") and (schema.complete or extra):
            yield Occurrence(
                {"allow": "extra-allowed", "forbid": "closed"}.get(extra or "", "unclosed")
            )
    for field in schema.fields:
        yield from _field_uses(field, schema)
        yield from _type_uses(field.type, field, graph)
        yield from _parameter_uses(field, schema) if schema.kind == "function" else ()


def _parameter_uses(field: Field, function: Schema) -> Iterator[Occurrence]:
    """What a function says of a parameter outside its docstring, which an SDK may not read."""
    told = f"{field.docstring or ''} {function.docstring or ''}".lower()
    labels = (label for node in field.type.walk() for label in node.labels if label is not None)
    if not all(str(label).lower() in told for label in labels):
        yield Occurrence("unlisted-labels", field)
    if field.description is not None and field.docstring is None:
        yield Occurrence(
            "field-text" if "description" in field.keywords else "annotated-text", field
        )
    if any(node.kind == "schema" for node in field.type.walk()):
        yield Occurrence("nested-object", field)


def _field_uses(field: Field, schema: Schema) -> Iterator[Occurrence]:
    for name, detail in constraint_constructs(field.type.core.kind, field.constraints):
        yield Occurrence(name, field, detail=detail)
    if not field.required:
        yield Occurrence("optional", field)
    has_default = field.default is not None and not field.default.factory
    if field.default is not None and has_default:
        yield Occurrence("null-default" if field.default.value is None else "default", field)
    if "examples" in field.keywords:
        yield Occurrence("examples", field)
    extra = field.keywords.get("json_schema_extra")
    keywords = [*(extra if isinstance(extra, dict) else ()), *{"deprecated"} & set(field.keywords)]
    yield from (Occurrence("keyword", field, detail=str(keyword)) for keyword in keywords)
    if field.type.kind in ("schema", "enum"):
        is_described = field.description is not None
        if is_described or has_default:
            yield Occurrence("ref-siblings", field)
        if is_described and not _repeats_name(field):
            yield Occurrence("described-reference", field)
        if is_described and field.type.schema == schema.place:
            yield Occurrence("described-self-reference", field)


def _repeats_name(field: Field) -> bool:
    """Whether the description is the field's name and a few more words."""
    name = set(stems(field.wire_name))
    said = set(stems(field.description or "")) - {"a", "an", "the", "of", "for", "on", "and"}
    return bool(said & name) and len(said - name) <= 3


def _type_uses(type_: Type, field: Field | None, graph: Graph) -> Iterator[Occurrence]:
    for name, detail in constraint_constructs(type_.core.kind, type_.constraints):
        yield Occurrence(name, field, detail=detail)
    if type_.format is not None:
        yield Occurrence("format", field, detail=type_.format)
        yield Occurrence("any-format", field, detail=type_.format)
    if type_.name in ("SecretStr", "SecretBytes"):
        yield Occurrence("keyword", field, detail="writeOnly")
    yield from (
        Occurrence(name, field, detail=detail) for name, detail in label_constructs(type_.labels)
    )
    yield from (Occurrence(name, field) for name in _form_constructs(type_, graph))
    if type_.kind != "dict":  # whatever it holds, the mapping is the fault
        for arg in type_.args:
            yield from _type_uses(arg, field, graph)


def _form_constructs(type_: Type, graph: Graph) -> Iterator[str]:
    if type_.kind in _KIND_CONSTRUCTS:
        yield _KIND_CONSTRUCTS[type_.kind]
    if type_.kind == "tuple" and type_.args:
        yield from ("prefixItems", "tuple-without-items")
    if type_.name == "Decimal":
        yield "decimal"
    if type_.kind in ("list", "set", "tuple") and not type_.args:
        yield "untyped-items"
    if type_.kind in ("schema", "enum"):
        yield "reference"
    if type_.discriminator is not None:
        yield "oneOf" if _has_string_tags(type_, graph) else "oneOf-other-tags"
    elif type_.core.kind == "union":
        yield "union"


def _has_string_tags(union: Type, graph: Graph) -> bool:
    return all(
        isinstance(label, str)
        for member in graph.nested(union)
        for field in member.fields
        if field.name == union.discriminator
        for label in field.type.labels
    )


def subschemas(schema: Schema, graph: Graph) -> Iterator[tuple[JsonNode, Field | None]]:
    """A schema's literal and those inside it, short of nested objects, each with its field."""
    if schema.json is None:
        return
    fields = {field.wire_name: field for field in schema.fields}
    pending: list[tuple[JsonNode, Field | None]] = [(schema.json, None)]
    for node, field in pending:
        yield node, field
        inner = [(child, field) for child in children(node, "$defs", "definitions")]
        if node is schema.json and "properties" in node.members:
            members = node.members["properties"].members
            inner += [(member, fields.get(name)) for name, member in members.items()]
        pending += (pair for pair in inner if not _is_nested(pair[0], graph))


def _is_nested(node: JsonNode, graph: Graph) -> bool:
    return "properties" in node.members and node.place in graph.by_place


def children(node: JsonNode, *tables: str) -> list[JsonNode]:
    """The schemas of a node's branches and items, and those in some of its tables."""
    members = node.members
    inner = [item for key in BRANCHES if key in members for item in members[key].items]
    inner += [each for key in tables if key in members for each in members[key].members.values()]
    if "items" in members:
        inner += members["items"].items or [members["items"]]
    return inner


def types_of(node: JsonNode) -> list[str]:
    value = node.members["type"].value if "type" in node.members else []
    names = value if isinstance(value, list) else [value]
    return [name.lower() for name in names if isinstance(name, str)]


def required_names(node: JsonNode) -> set[str] | None:
    """The names under `required`, or None if source does not spell them all out."""
    required = node.members.get("required")
    if required is None:
        return None if node.partial else set()
    if required.partial or not isinstance(required.value, list) or DYNAMIC in required.value:
        return None
    return {name for name in required.value if isinstance(name, str)}


def json_uses(schema: Schema, graph: Graph) -> Iterator[Occurrence]:
    for node, field in subschemas(schema, graph):
        if not isinstance(node.value, dict):
            continue
        for key, member in node.members.items():
            for name, detail in _keyword_constructs(key, member, node):
                yield Occurrence(name, field, member.place, detail)
        if not node.partial:
            yield from (Occurrence(name, field, node.place) for name in _shape_constructs(node))
        if node is schema.json:
            yield from _root_uses(node)
            yield from _object_uses(node, schema) if "properties" in node.members else ()
    yield from (
        Occurrence("nested-object", f) for f in schema.fields if f.type.core.kind == "schema"
    )


def _root_uses(node: JsonNode) -> Iterator[Occurrence]:
    members, is_object = node.members, "properties" in node.members or types_of(node) == ["object"]
    for key, member in members.items():
        if key in ("anyOf", "oneOf", "allOf", "not", "enum") and is_object:
            yield Occurrence("root-combinator", None, member.place, key, at="root")
        elif key not in ("type", "properties", "required"):
            yield Occurrence("root-keyword", None, member.place, key, at="root")
    if node.partial:
        return
    if members.keys().isdisjoint(("title", "name")):
        yield Occurrence("untitled", at="root")
    if is_object and "type" not in members:
        yield Occurrence("untyped-root", at="root")
        yield Occurrence("untyped-object", at="nested")
    if len(types_of(node)) > 1 and is_object:
        yield Occurrence("union-root", place=members["type"].place, at="root")


def _object_uses(node: JsonNode, schema: Schema) -> Iterator[Occurrence]:
    extra = node.members.get("additionalProperties")
    if extra is None:
        if not node.partial:
            yield Occurrence("unclosed")
    elif extra.value is False:
        yield Occurrence("closed", place=extra.place)
    elif extra.value is not DYNAMIC:
        yield Occurrence("extra-allowed", place=extra.place)
    if schema.complete and not schema.fields:
        yield Occurrence("empty-object", at="nested")
    if required_names(node) is not None:
        yield from (Occurrence("optional", f, f.place) for f in schema.fields if not f.required)


def _keyword_constructs(key: str, member: JsonNode, node: JsonNode) -> Iterator[tuple[str, str]]:
    value, types = member.value, types_of(node)
    if key in _KEYWORD_CONSTRUCTS:
        yield _KEYWORD_CONSTRUCTS[key], key
        yield from label_constructs((value,)) if key == "const" else ()
    elif key in CONSTRAINTS:
        name, kind = CONSTRAINTS[key]
        kind = kind or ("float" if "number" in types else "int")
        yield from constraint_constructs(kind, {name: value})
    elif key == "type":
        yield from _type_constructs(value, node)
    elif key == "format" and isinstance(value, str) and "string" in types:
        yield from (("format", value), ("any-format", value))
    elif key == "uniqueItems" and value is True:
        yield key, ""
    elif key == "default":
        yield "null-default" if value is None else "default", ""
    elif key == "enum" and isinstance(value, list):
        yield from label_constructs(tuple(value))
    elif key == "anyOf":
        yield "anyOf-beside-type" if {"type", "properties"} & set(node.members) else "union", ""
    elif key == "items" and isinstance(value, list):
        yield "items-list", ""
    elif key == "$ref":
        yield "reference", ""
        if isinstance(value, str) and not _DEFINITION.fullmatch(value):
            yield "inner-reference" if value.startswith("#") else "external-reference", ""
    elif key not in _PLAIN_KEYWORDS:
        yield "keyword", key


def _type_constructs(value: object, node: JsonNode) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        yield "type-list", ""
        if "enum" in node.members:
            yield "enum-type-list", ""
    for name in value if isinstance(value, list) else [value]:
        if name == "null":
            yield "null-type", ""
        elif isinstance(name, str) and name != name.lower():
            yield "capital-type", name


def _shape_constructs(node: JsonNode) -> Iterator[str]:
    keys, types = set(node.members), types_of(node)
    if not keys & _TYPING_KEYWORDS:
        yield "untyped"
    if "enum" in keys and "type" not in keys:
        yield "untyped-enum"
    if "array" in types and not keys & {"items", "prefixItems"}:
        yield from ("no-items", "untyped-items")
    if "prefixItems" in keys and "items" not in keys:
        yield "tuple-without-items"
    if "object" in types and not keys & {"properties", *BRANCHES}:
        extra = node.members.get("additionalProperties")
        yield "empty-object" if extra is not None and extra.value is False else "dict"
    if "$ref" in keys and any(not key.startswith("$") for key in keys):
        yield "ref-siblings"
