"""The constructs that providers differ on: which rule reports each, and what to do about it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from schemalint.schema.model import Field, Place

LARGE_REPEAT = 2000


@dataclass(frozen=True)
class Construct:
    rule: str
    noun: str
    remedy: str


@dataclass(frozen=True)
class Occurrence:
    """One occurrence of a construct in a schema."""

    construct: str
    field: Field | None = None
    place: Place | None = None
    detail: str = ""  # takes the place of {} in the construct's noun
    at: Literal["root", "nested"] | None = None  # where the schema must stand for it to count


_AS_PAIRS = "Use a list of objects with a key and a value, or name the keys as fields"
_CLOSE = 'Set `extra="forbid"`, or `"additionalProperties": false`'
_PLAIN_UNION = "Use a plain union (`anyOf`), with no discriminator"
_SPELL_OUT = "Spell out the alternatives with `anyOf`, or check the condition in code"
_FLATTEN = "Use a flat list in which each item names its parent"
_IN_WORDS = "State it in the description, and check it in a validator"
_WRAP = "Wrap it in an object with one field"
_SIMPLIFY = "Simplify the pattern, or use a validator"
_NULLABLE = 'Use `anyOf`, or for Gemini one type and `"nullable": true`'
_NAMED_FIELDS = "Use an object with named fields, or a list"
_DEFINE = "Move the target under `$defs`, and refer to it there"
_NO_DEFAULT = "Remove the default"

_BY_RULE: dict[str, dict[str, tuple[str, str]]] = {
    "open-object": {
        "dict": ("a free-form mapping", _AS_PAIRS),
        "extra-allowed": ("an object that allows extra keys", _CLOSE),
        "unclosed": ("an object without `additionalProperties: false`", _CLOSE),
        "empty-object": ("an object with no properties", _AS_PAIRS),
        "patternProperties": ("`patternProperties`", _AS_PAIRS),
        "propertyNames": ("`propertyNames`", _AS_PAIRS),
    },
    "closed-object": {
        "closed": ("`additionalProperties: false`", "Remove it, or use `response_json_schema`"),
    },
    "optional-in-strict": {
        "optional": ("a property that is not required", "Make it required, and allow null"),
    },
    "unsupported-union": {
        "oneOf": ("`oneOf`", _PLAIN_UNION),
        "oneOf-other-tags": ("`oneOf` with tags that are not strings", _PLAIN_UNION),
        "union": ("a union", "Use one type"),
        "type-list": ("a list of types", _NULLABLE),
        "enum-type-list": (
            "`enum` beside a list of types",
            "Use `anyOf`, with the labels in one branch and null in another",
        ),
        "allOf": ("`allOf`", "Merge the parts into one schema"),
        "not": ("`not`", _SPELL_OUT),
        "if": ("`if`", _SPELL_OUT),
        "dependent": ("`{}`", _SPELL_OUT),
        "anyOf-beside-type": (
            "`anyOf` beside `type` or `properties`",
            "Move them into each branch",
        ),
    },
    "unsupported-reference": {
        "recursion": ("a recursive type", _FLATTEN),
        "required-recursion": ("a required recursive property", "Give it a default"),
        "described-self-reference": ("a described self-reference", "Drop the description"),
        "ref-siblings": ("`$ref` with other keywords beside it", "Move them to the definition"),
        "described-reference": (
            "a described model or enum",
            "Put the text in that class's docstring",
        ),
        "reference": ("a nested model or enum", "Use `Literal` for labels, and inline objects"),
        "nested-object": ("a nested object", "Make its properties parameters of their own"),
        "inner-reference": ("a `$ref` to something other than a definition", _DEFINE),
        "external-reference": ("a `$ref` to another document", _DEFINE),
    },
    "unsupported-constraint": {
        "bound": ("a numeric bound", _IN_WORDS),
        "float-bound": ("a bound on a float", _IN_WORDS),
        "exclusive-bound": ("an exclusive bound", "Use `ge` or `le` if allowed, or a validator"),
        "multipleOf": ("`multipleOf`", _IN_WORDS),
        "length": ("a bound on length", _IN_WORDS),
        "large-length": (f"a bound of {LARGE_REPEAT} or more", _IN_WORDS),
        "pattern": ("a pattern", _IN_WORDS),
        "lookaround": ("a pattern with the lookaround `{}`", _SIMPLIFY),
        "backreference": ("a pattern with the backreference `{}`", _SIMPLIFY),
        "complex-pattern": ("a pattern with `{}`", _SIMPLIFY),
        "foreign-pattern": ("a pattern with `{}`", "Keep to what Python's `re` can compile"),
        "unanchored-pattern": ("a pattern without `^...$`", "Anchor the pattern"),
        "shorthand-pattern": ("a pattern with `\\d` or `\\w`", "Use classes such as `[0-9]`"),
        "minItems": ("`minItems`", _IN_WORDS),
        "minItems-above-1": ("`minItems` above 1", _IN_WORDS),
        "maxItems": ("`maxItems`", _IN_WORDS),
        "contains": ("`contains`", _IN_WORDS),
        "property-count": ("`{}`", _IN_WORDS),
        "format": ("the format `{}`", "Use a plain string, and check it in a validator"),
        "any-format": ("the format `{}`", "Use a plain string, and check it in a validator"),
        "examples": ("`examples`", "Put the examples in the description"),
        "const": ("`const`", "Use an `enum` with one value"),
        "default": ("a default", _NO_DEFAULT),
        "null-default": ("a default", _NO_DEFAULT),
        "keyword": ("the keyword `{}`", "Remove it"),
        "root-keyword": ("`{}` at the root", "Remove it"),
    },
    "unsupported-type": {
        "untyped": ("a value with no type", "Give it a concrete type"),
        "untyped-items": ("a list with no item type", "Give the items a concrete type"),
        "uniqueItems": ("a set (`uniqueItems`)", "Use a list, and drop repeats in a validator"),
        "no-items": ("an array without `items`", "Give the items a concrete type"),
        "prefixItems": ("a tuple (`prefixItems`)", _NAMED_FIELDS),
        "tuple-without-items": ("a tuple (`prefixItems` without `items`)", _NAMED_FIELDS),
        "items-list": ("a list of schemas as `items`", "Give `items` one schema"),
        "untyped-object": ("`properties` without a type", 'Add `"type": "object"`'),
        "untyped-enum": ("`enum` without a type", 'Add `"type": "string"`'),
        "capital-type": ("the type `{}`", "Write it in lower case"),
        "null-type": ("the type `null`", 'Use `"nullable": true`'),
        "decimal": ("`Decimal`", "Use `float` or `str`, and convert it in code"),
        "null-label": ("null among its labels", "List the strings only, and make it nullable"),
        "empty-label": ("an empty string as a label", "Use a word such as `none`"),
        "label-character": ("a label with {}", "Use short labels, and map them to text in code"),
        "object-label": ("a list or an object as a label", "Use string labels"),
        "non-string-labels": (
            "labels that are not strings",
            "Use string labels, or a bounded number",
        ),
        "labels-differ-by-case": ("labels that differ only in case", "Spell them differently"),
    },
    "invalid-root": {
        "list-root": ("a list at the root", _WRAP),
        "scalar-root": ("a single value at the root", _WRAP),
        "union-root": ("a union at the root", _WRAP),
        "untyped-root": ("no type at the root", 'Add `"type": "object"`'),
        "root-combinator": (
            "`{}` at the root",
            "State the condition in words, and check it in code",
        ),
    },
    "invalid-name": {
        "generic-name": ("a generic class, whose name has brackets", "Send a named subclass"),
        "untitled": ("no `title`", 'Add a `"title"`, which becomes the name that is sent'),
    },
    "undescribed-tool": {
        "undescribed": ("no docstring", "Add one that tells the model when to use the tool"),
    },
    "dropped-from-tool": {
        "unlisted-labels": ("labels that only its type lists", "List them in the docstring too"),
        "annotated-text": (
            "a plain string in `Annotated` as its description",
            "Describe it under `Args:` in the docstring",
        ),
        "field-text": ("`Field(description=...)`", "Describe it under `Args:` in the docstring"),
    },
    "unsupported-model": {
        "response-format": ("structured output", "Use a newer model, or send it as a tool"),
    },
}
CONSTRUCTS = {
    name: Construct(rule, noun, remedy)
    for rule, constructs in _BY_RULE.items()
    for name, (noun, remedy) in constructs.items()
}

# Escapes and character classes are matched too, so that nothing inside them is taken for syntax.
_PATTERN_PARTS = re.compile(
    r"(?P<lookaround>\(\?<?[=!])|(?P<backreference>\\[1-9]|\(\?P=|\\k<)"
    r"|(?P<complex>\\[bB]|\{\d*,?\d{4,},?\})|(?P<foreign>\\[pP]\{|\(\?<)|\\.|\[(?:\\.|[^\]\\\[])*\]"
)
_UNICODE_CLASS = re.compile(r"(?<!\\)\\[pP]\{")


def constraint_constructs(kind: str, constraints: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The constructs, each with its detail, that constraints put on a type of some kind."""
    for key, value in constraints.items():
        if value is None:
            continue
        if key in ("ge", "le", "gt", "lt"):
            yield "bound" if key in ("ge", "le") else "exclusive-bound", ""
            if kind == "float":
                yield "float-bound", ""
        elif key == "multiple_of":
            yield "multipleOf", ""
        elif key == "pattern":
            yield from _pattern_constructs(value)
        elif key in ("min_length", "max_length"):
            yield from ((name, "") for name in _length_constructs(kind, key, value))


def _pattern_constructs(pattern: object) -> Iterator[tuple[str, str]]:
    yield "pattern", ""
    if not isinstance(pattern, str):
        return
    for match in _PATTERN_PARTS.finditer(pattern):
        if (kind := match.lastgroup) in ("lookaround", "backreference"):
            yield kind, match[0]
        elif kind is not None:
            yield f"{kind}-pattern", match[0]
        elif inside := _UNICODE_CLASS.search(match[0]):
            yield "foreign-pattern", inside[0]
    if not (pattern.startswith("^") and pattern.endswith("$")):
        yield "unanchored-pattern", ""
    if re.search(r"\\[dw]", pattern):
        yield "shorthand-pattern", ""


def _length_constructs(kind: str, key: str, value: object) -> Iterator[str]:
    size = value if isinstance(value, int) else 0
    if kind not in ("list", "set"):
        yield "length"
    elif key == "max_length":
        yield "maxItems"
    else:
        yield from ("minItems", "minItems-above-1") if size > 1 else ("minItems",)
    if size >= LARGE_REPEAT:
        yield "large-length"


def label_constructs(labels: tuple[object, ...]) -> Iterator[tuple[str, str]]:
    texts = {label for label in labels if isinstance(label, str)}
    if any(isinstance(label, int | float) for label in labels):
        yield "non-string-labels", ""
    if any(isinstance(label, list | dict) for label in labels):
        yield "object-label", ""
    if None in labels:
        yield "null-label", ""
    if "" in texts:
        yield "empty-label", ""
    for character, name in ("\n", "a line break"), ('"', "a double quote"):
        if any(character in text for text in texts):
            yield "label-character", name
    if len({text.lower() for text in texts}) < len(texts):
        yield "labels-differ-by-case", ""
