"""Which shapes in a string ask an LLM for a reply, and their fields."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import replace

from schemalint.discovery.json_nodes import literal_name
from schemalint.discovery.json_schemas import JsonSchemaReader
from schemalint.discovery.module import Module
from schemalint.discovery.shapes import Entry, Shape, shapes_in
from schemalint.discovery.texts import Text, whole_string
from schemalint.schema.model import Field, JsonNode, Place, Schema, Type

_ASKING = (
    r"respon[ds]\w*|repl(?:y|ies)|answers?|outputs?|returns?|provide|produce|generate|write|give"
)
_ASKING_CJK = "输出|返回|生成|回答|回复|出力|출력"
_CUE = re.compile(
    rf"(?ia)\b(?:{_ASKING}|json|format\w*|schema|structure\w*|shape|form|results?|tool_call)\b"
    rf"|{_ASKING_CJK}|格式|形式"
)
_REQUEST = re.compile(
    rf"(?isa)(?:\b(?:{_ASKING}|format your)\b|{_ASKING_CJK}).{{0,160}}\bjson\b"
    rf"|\bjson(?: response| output|.{{0,20}}(?:{_ASKING_CJK}))"
)
_FORMAT = re.compile(r"(?i)json|format|schema|structure")
_GIVEN = re.compile(r"(?i)\b(?:inputs?|receives?|given|data|context|payload|observation)\b")
_SHAPE_NAME = re.compile(r"(?i)shape|format|schema|template|structure|prompt|instruction")
_PLACEHOLDER = re.compile(r"""\.\.\.|<[^<>]+>|\||"(?:str|string|number|boolean|)\"""")
_COMPUTED = re.compile(r"""["']?(?:\{[\w. ]*\}|%s)["']?""")
_SHORTEST_REQUEST = 80  # characters
_NEAR = 300  # characters before a shape that say what it is
_KINDS = [
    ("bool", r"\W*(?:true|false|bool)"),
    ("float", r"\W*(?:(?:a )?(?:float|number|decimal)\b|-?\d+\.\d+\W*(?:$|to|\d))"),
    ("int", r"\W*(?:(?:an )?int(?:eger)?\b|-?\d+\W*(?:$|to\b|\d+\W*$))|a (?:rating|score)\b"),
    ("list", r"\[|[<(]?(?:an? )?(?:list|array)\b"),
    ("dict", r"\{\{?\s*(?:\.\.\.|\})"),
    ("str", r"""["']|\W*str(?:ing)?\b|\S+\s+\S"""),
]
_OR = re.compile(r"\s*(?:\||/|,?\s+or\s+|,)\s*")
_LABEL = re.compile(r"[\w-]+(?: [\w-]+){0,2}")
_TYPE_NAMES = {
    "str",
    "string",
    "null",
    "none",
    "int",
    "integer",
    "float",
    "number",
    "true",
    "false",
}


def texts_with_shapes(module: Module) -> list[Text]:
    return list(map(Text, dict.fromkeys(map(whole_string, module.shaped_strings()))))


def asks_for_json(text: Text) -> bool:
    """Prose that can only be meant for a model."""
    return _REQUEST.search(text.value) is not None and len(text.value) > _SHORTEST_REQUEST


def reply_shapes(text: Text) -> list[Shape]:
    """Less the data that a prompt shows, and shapes that add no key to an earlier one."""
    found: dict[frozenset[str], Shape] = {}
    start = 0
    for shape in sorted(shapes_in(text.value), key=lambda shape: shape.start):
        if _is_asked_for(text, shape, text.value[max(start, shape.start - _NEAR) : shape.start]):
            keys = frozenset(entry.key for each in shape.walk() for entry in each.entries)
            if not any(keys <= earlier for earlier in found):
                found[keys] = shape
        start = shape.end
    return list(found.values())


def _is_asked_for(text: Text, shape: Shape, before: str) -> bool:
    own = text.value[shape.start : shape.end]
    if shape.is_list or all(_COMPUTED.fullmatch(entry.value) for entry in shape.entries):
        return shape.is_list
    if before.rstrip().endswith(("=", "(", "':", '":')):  # it is a piece of code or of other JSON
        return False
    is_outline = bool(_PLACEHOLDER.search(own)) or _loaded(own) is None
    if (
        len(text.value.replace(own, "").strip("`[], .\n").removeprefix("json")) < 4
    ):  # it stands alone
        is_filled = any(_COMPUTED.fullmatch(entry.value) for entry in shape.entries)
        return not is_filled and (
            is_outline or bool(_SHAPE_NAME.search(literal_name(text.site, "")))
        )
    lead = before.rstrip("`[ \n\t").removesuffix("```json").rstrip().rpartition("\n")[2]
    if _GIVEN.search(lead) and not re.search(rf"(?i)\b(?:{_ASKING})\b", lead):
        return False
    above = text.value[: shape.start]
    if is_outline or "example" not in above.lower() or _FORMAT.search(above):
        return bool(_CUE.search(before))
    # A worked example is the only shape there is, unless the file declares the same fields.
    is_reply = re.fullmatch(rf"(?i)\W*(?:\w+ )?(?:{_ASKING})\W*", lead)
    return bool(is_reply) and not all(_is_declared(text, entry.key) for entry in shape.entries)


def _is_declared(text: Text, key: str) -> bool:
    names = (site.node for site in text.site.module.sites(key) if isinstance(site.node, ast.Name))
    return any(isinstance(name.ctx, ast.Store) for name in names)


def _loaded(shape: str) -> object:
    try:
        return json.loads(_undoubled(shape))
    except (ValueError, RecursionError):
        return None


def _undoubled(shape: str) -> str:
    return shape.replace("{{", "{").replace("}}", "}") if shape.startswith("{{") else shape


def read_shape(text: Text, shape: Shape, name: str) -> Iterator[Schema]:
    """The outermost first."""
    keys = {entry.key: entry for entry in shape.entries}
    if "properties" in keys and keys["properties"].inner and "type" in keys:
        found = JsonSchemaReader(_node(text, shape, place_of(text, shape))).read(name)
        yield from (replace(schema, kind="prompt", json=None) for schema in found)
        return
    fields = tuple(_field(text, entry, name) for entry in keys.values())
    yield Schema(name, "prompt", place_of(text, shape), fields[-1].end_line, fields)
    for entry in keys.values():
        yield from read_shape(text, entry.inner, entry.key) if entry.inner else ()


def place_of(text: Text, shape: Shape) -> Place:
    """Of its opening brace, or else of its first key."""
    first = shape.entries[0]
    key = text.offset(first.key_at, first.key)
    brace = -1 if shape.is_list else text.source.rfind("{", 0, key)
    return text.place_of(key if brace < 0 else brace)


def _node(text: Text, shape: Shape, place: Place) -> JsonNode:
    members = {}
    for entry in shape.entries:
        at = text.place(entry.key_at, entry.key)
        is_object = entry.inner and not entry.value.startswith("[")
        plain = JsonNode(at, _loaded(entry.value))
        members[entry.key] = _node(text, entry.inner, at) if entry.inner and is_object else plain
    return JsonNode(place, {key: member.value for key, member in members.items()}, members)


def _field(text: Text, entry: Entry, owner: str) -> Field:
    place = text.place(entry.key_at, entry.key)
    said = "" if entry.inner else " ".join(entry.value.strip("\"'<> ").split())
    description = " ".join(filter(None, [said, entry.note.strip(" \t/#")]))
    return Field(
        name=entry.key,
        wire_name=entry.key,
        type=_type(text, entry),
        place=place,
        end_line=place.line,
        owner=owner,
        description=description or None,
    )


def _type(text: Text, entry: Entry) -> Type:
    if entry.inner:
        inner = Type("schema", name=entry.key, schema=place_of(text, entry.inner))
        return Type("list", (inner,)) if entry.value.startswith("[") else inner
    if labels := _labels(entry.value):
        return Type("literal", labels=labels)
    kind = next((kind for kind, sign in _KINDS if re.match(sign, entry.value, re.I)), "unknown")
    is_text = re.match(r"""\[\s*["'<]""", entry.value)
    return Type(kind, (Type("str"),) if is_text else ())  # type: ignore[arg-type]


def _labels(value: str) -> tuple[str, ...]:
    """`"a" or "b"`, `"a|b"` and `<a/b>`."""
    listed = value.partition(" (")[0]
    options = [option.strip("\"'<> ") for option in _OR.split(listed)]
    is_choice = re.search(r"\||/|\bor\b", listed) and not listed.startswith(("[", "{"))
    labels = tuple(option for option in options if option.lower() not in _TYPE_NAMES)
    is_marked = "|" in listed or listed.count('"') > 2 or " " not in "".join(labels)
    fits = len(labels) > 1 and all(map(_LABEL.fullmatch, labels))
    return labels if is_choice and is_marked and fits else ()
