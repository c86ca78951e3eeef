"""Rules on a schema that is no valid JSON Schema, or that contradicts itself."""

import difflib
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from schemalint.rules.context import Context, Hit
from schemalint.rules.occurrences import (
    BRANCHES,
    CONSTRAINTS,
    children,
    required_names,
    subschemas,
    types_of,
)
from schemalint.schema.json_tree import steps
from schemalint.schema.model import DYNAMIC, Field, JsonNode, Place, Schema

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}
_PYTHON_NAMES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_PYTHON_NAMES |= {"list": "array", "dict": "object", "none": "null"}
# What each keyword's value must be. Gemini writes counts as strings.
_SHAPES: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(("required", "enum", *BRANCHES), ((list,), "a list")),
    **dict.fromkeys(("description", "title", "pattern", "format", "$ref"), ((str,), "a string")),
    **dict.fromkeys(("properties", "$defs"), ((dict,), "a mapping")),
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), ((int, float), "a number")),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), ((int, float), "a number")),
    "additionalProperties": ((dict, bool), "a schema or a boolean"),
    "items": ((dict, bool, list), "a schema"),
    "type": ((str, list), "the name of a type"),
}
# Keywords that are read only on some types.
_APPLIES_TO = {
    **dict.fromkeys(("properties", "required"), ("object",)),
    **dict.fromkeys(("items", "minItems", "maxItems", "uniqueItems"), ("array",)),
    **dict.fromkeys(("pattern", "minLength", "maxLength"), ("string",)),
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), ("integer", "number")),
}
_KEYWORDS = (*_SHAPES, *CONSTRAINTS, "default", "uniqueItems")
_MEANT = {"min": "minimum", "max": "maximum", "desc": "description", "choices": "enum"}
_MEANT |= {"options": "enum", "values": "enum", "regex": "pattern"}
_ALSO_KNOWN = ("unevaluatedProperties", "patternProperties", "minProperties", "maxProperties")

# The place, the words that follow the subject, and the remedy.
Fault = tuple[Place, str, str]


def invalid_schema(schema: Schema, context: Context) -> Iterator[Hit]:
    for node, field in subschemas(schema, context.graph):
        yield from _hits(_malformed(node, field), field, schema)
        yield from _hits(_misspelt(node), field, schema, warning=True)
    if schema.json and not all(call.nested for call in context.calls):
        yield from _hits(_dangling_references(schema.json), None, schema)


def contradictory_schema(schema: Schema, context: Context) -> Iterator[Hit]:
    for node, field in subschemas(schema, context.graph):
        yield from _hits(_impossible(node), field, schema)
        yield from _hits(_ineffective(node), field, schema, warning=True)
    for field in schema.fields:
        bounds = {**field.type.core.constraints, **field.constraints}
        yield from _hits(_crossed_bounds(bounds, field.place), field, schema)
        yield from _hits(_default_outside_labels(field), field, schema, warning=True)


def _hits(
    faults: Iterator[Fault], field: Field | None, schema: Schema, *, warning: bool = False
) -> Iterator[Hit]:
    for place, text, remedy in faults:
        message = f"`{field.wire_name if field else schema.name}` {text}"
        yield Hit(message, remedy, field, place, severity="warning" if warning else None)


def _malformed(node: JsonNode, field: Field | None) -> Iterator[Fault]:
    is_keyword = field and field.wire_name in ("required", "additionalProperties")
    if is_keyword and isinstance(node.value, list | bool):
        yield node.place, "stands among the properties", "Move it up, beside `properties`"
    elif isinstance(node.value, str | list) or node.value is None:
        yield node.place, f"has {node.value!r:.40} in place of a schema", 'Write `{"type": ...}`'
    for key, member in node.members.items():
        kinds, noun = _SHAPES.get(key, ((), ""))
        if kinds and member.value is not DYNAMIC and type(member.value) not in kinds:
            remedy = "List the name in its object's `required`" if key == "required" else ""
            yield (
                member.place,
                f"has a value for `{key}` that is not {noun}",
                remedy or f"Make it {noun}",
            )
        elif key == "pattern" and (error := _pattern_error(member.value)):
            yield member.place, f"has a pattern that does not compile: {error}", "Mend the pattern"
    for name in types_of(node):
        if name not in _TYPES:
            remedy = f"Use {_PYTHON_NAMES.get(name) or 'one of ' + ', '.join(_TYPES)}"
            yield node.members["type"].place, f"has the unknown type `{name}`", remedy


def _pattern_error(pattern: object) -> str | None:
    """Only faults in every dialect count: Python lacks some of JavaScript's escapes."""
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern if isinstance(pattern, str) else "")
    except re.error as error:
        universal = ("missing )", "unbalanced", "unterminated character set", "nothing to repeat")
        return error.msg if error.msg.startswith(universal) and "[^]" not in str(pattern) else None
    except (RecursionError, OverflowError):
        pass
    return None


def _misspelt(node: JsonNode) -> Iterator[Fault]:
    for key, member in node.members.items():
        # Gemini also takes keywords in snake case.
        if key in _KEYWORDS or key in _ALSO_KNOWN or re.search(r"[_$-]|^(?:defs|ref)$", key):
            continue
        near = difflib.get_close_matches(key, _KEYWORDS, n=1, cutoff=0.85)
        meant = _MEANT.get(key) or next(iter(near), None)
        if meant and meant not in node.members:
            yield (
                member.place,
                f"has `{key}`, which is no keyword and does nothing",
                f"Use `{meant}`",
            )


def _dangling_references(root: JsonNode) -> Iterator[Fault]:
    nodes = [root]
    for node in nodes:
        nodes += children(node, "properties", "$defs", "definitions")
        pointer = node.members.get("$ref")
        if pointer and str(pointer.value).startswith("#/") and _is_missing(root, pointer.value):
            yield pointer.place, f"refers to `{pointer.value}`, which it lacks", "Define it there"


def _is_missing(node: JsonNode, pointer: str) -> bool:
    for part in steps(pointer):
        if node.partial or not isinstance(node.value, dict):
            return False
        if (inner := node.members.get(part)) is None:
            return True
        node = inner
    return False


def _impossible(node: JsonNode) -> Iterator[Fault]:
    members = node.members
    properties, labels = members.get("properties"), members.get("enum")
    # Properties that start out empty may be filled in by code.
    is_listed = properties and properties.members and not properties.partial
    if properties and is_listed and members.keys().isdisjoint((*BRANCHES, "$ref")):
        for name in sorted((required_names(node) or set()) - properties.members.keys()):
            place = next(item.place for item in members["required"].items if item.value == name)
            yield place, f"requires `{name}`, which is none of its properties", "Add or remove it"
    if labels is None or not isinstance(labels.value, list) or labels.partial:
        return
    if not labels.value:
        yield labels.place, "has an empty `enum`, so no value fits", "List the values"
    types = types_of(node)
    if types and set(types) <= _TYPES.keys():
        strays = [label for label in labels.value if not _fits(label, types, node)]
        if strays:
            remedy = "Move `enum` into `items`" if "array" in types else "Make the two agree"
            text = f"lists {strays[0]!r:.40}, which its type ({', '.join(types)}) rules out"
            yield labels.place, text, remedy


def _fits(label: object, types: list[str], node: JsonNode) -> bool:
    if label is DYNAMIC or (label is None and "nullable" in node.members):
        return True
    # Gemini spells the values of an integer's enum as strings.
    if isinstance(label, str) and "format" in node.members and "integer" in types:
        return True
    is_whole = isinstance(label, float) and label.is_integer()
    return any(type(label) in _TYPES[name] or (is_whole and name == "integer") for name in types)


def _ineffective(node: JsonNode) -> Iterator[Fault]:
    members, types = node.members, types_of(node)
    labels = members.get("enum")
    is_listed = labels and isinstance(labels.value, list) and not labels.partial
    if labels and is_listed and "null" in types and not {None, DYNAMIC} & _scalars(labels.value):
        text = "allows null in its type but not in its `enum`, so the model can never answer null"
        yield labels.place, text, "Add null to `enum`"
    if not types or not set(types) <= _TYPES.keys():
        return
    for key, member in members.items():
        if type(member.value) is not bool and set(types).isdisjoint(_APPLIES_TO.get(key, types)):
            text = f"has `{key}`, which does nothing on the type {types[0]}"
            yield member.place, text, f"Move it to the {_APPLIES_TO[key][-1]} that it is for"


def _scalars(values: list[Any]) -> set[object]:
    return {value for value in values if not isinstance(value, list | dict)}


def _crossed_bounds(bounds: Mapping[str, Any], place: Place) -> Iterator[Fault]:
    numbers = {key: value for key, value in bounds.items() if type(value) in (int, float)}
    pairs = [(low, high) for low in ("ge", "gt") for high in ("le", "lt")]
    for low, high in (*pairs, ("min_length", "max_length")):
        if low in numbers and high in numbers:
            is_open = low == "gt" or high == "lt"
            if numbers[low] > numbers[high] or (is_open and numbers[low] == numbers[high]):
                text = f"has bounds that no value meets ({numbers[low]} to {numbers[high]})"
                yield place, text, "Put the lower bound below the upper"


def _default_outside_labels(field: Field) -> Iterator[Fault]:
    core, default = field.type.core, field.default.value if field.default else None
    # An empty default is a common stand-in for "not given".
    is_text = (
        isinstance(default, str) and default and field.default and not field.default.positional
    )
    if is_text and core.kind == "literal" and core.labels and default not in core.labels:
        yield (
            field.place,
            f"defaults to {default!r:.40}, which is none of its labels",
            "Use a label",
        )
