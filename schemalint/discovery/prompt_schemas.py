"""Read the JSON shapes that a prompt spells out, and tell those that ask for a reply.

A shape is an object such as `{"score": <1-5>, "tags": [...]}`, or a list with one key on each line.
It is seldom valid JSON.
"""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath

from schemalint.discovery.json_schemas import JsonSchemaReader, literal_name
from schemalint.discovery.module import Module, Site
from schemalint.discovery.syntax import last_name, source_of
from schemalint.schema.model import Field, JsonNode, Place, Schema, Type

MAX_SHAPE_DEPTH = 12
MAX_PROMPT_LENGTH = 200_000
_GAP = r"(?:\s++|(?://|#)[^\n]*+)*+"  # white space and comments
_QUOTED = r"""(?P<quote>["'])(?P<key>[^\W\d][^"'\n{}]{0,60})(?P=quote)"""
_KEY = re.compile(rf"(?:{_QUOTED}|(?P<bare>[A-Za-z_]\w*+))\??[ \t]*+:\s*+")
_OPENING = re.compile(rf"(\{{\{{?){_GAP}(?={_KEY.pattern})")
_AFTER_VALUE = re.compile(rf"[ \t]*+(?P<comma>,?)(?P<note>[ \t]*+(?://|#)[^\n]*+)?{_GAP}")
_ELLIPSIS = re.compile(rf"(?:\.\.\.|…),?{_GAP}")
_JINJA_TAG = re.compile(
    r"\{%.{0,300}?%\}|\{#.{0,2000}?#\}|\{\{[-#/^]? *+[A-Za-z_][\w.]*+(?! *:)[^{}\n]{0,200}\}\}",
    re.DOTALL,
)
_ITEMS = re.compile(rf"\[{_GAP}")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.){0,2000}+"|<[^<>\n]{0,300}+>|\w++|.""", re.DOTALL)
_LEAD = re.compile(
    r"(?ia)json\b[^\n]{0,200}?(?:\b(?:fields?|keys?|properties)\b|字段)[^\n]{0,80}\n(?:[ \t]*+\n)*+"
)
_LINE = re.compile(r"(?P<indent>[ \t]*+)(?P<entry>[^\n]++)\n*")
_BULLET = re.compile(
    r"(?P<indent>[ \t]*+)(?P<entry>(?:[-*•]|\d++[.)])[ \t]++"
    r"""["'`*]*+(?P<key>[A-Za-z_]\w*+(?: \w++){0,3}?)["'`*]*+[ \t]*+"""
    r"(?::|(?=\()|[-\u2013] )[ \t]*+(?P<value>[^\n]*+))\n*"
)


def whole_string(part: Site) -> Site:
    """Return the f-string, the sum or the joined list that a string is a part of."""
    for outer in part.ancestors():
        if not (isinstance(outer.node, ast.JoinedStr) or _is_sum(outer.node) or _is_joined(outer)):
            break
        part = outer
    return part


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


@dataclass
class Entry:
    key: str
    key_at: int
    start: int
    end: int = 0  # of the value
    value: str = ""
    comma: str = ""
    note: str = ""  # the comment after the comma, with the space before it
    inner: "Shape | None" = None  # the object that it is, or that it lists


@dataclass
class Shape:
    start: int
    end: int = 0
    entries: list[Entry] = field(default_factory=list)
    is_list: bool = False  # it is written as bullet points

    def walk(self) -> Iterator["Shape"]:
        yield self
        for entry in self.entries:
            yield from entry.inner.walk() if entry.inner else ()


def shapes_in(text: str) -> list[Shape]:
    found, at = [], 0
    text = text[:MAX_PROMPT_LENGTH]
    failures = 0  # each may have read to the end
    while failures < 20 and (opening := _OPENING.search(text, at)):
        shape = _object(text, opening.start(), 0)
        at, failures = shape.end if shape else opening.end(1), failures + (shape is None)
        if shape and any(e.key_at > e.start for each in shape.walk() for e in each.entries):
            found.append(shape)  # with no key in quotes, it may be CSS or a format field
    lists = (_bullets(text, lead.end()) for lead in _LEAD.finditer(text))
    return found + [shape for shape in lists if shape.entries]


def _object(text: str, start: int, depth: int) -> Shape | None:
    opening = _OPENING.match(text, start)
    if not opening or depth > MAX_SHAPE_DEPTH:
        return None
    shape, at = Shape(start), opening.end()
    while key := _KEY.match(text, at):
        name = "key" if key["key"] else "bare"
        entry = Entry(key[name], key.start(name), at)
        at = _value(text, key, entry, depth)
        if at < 0:
            return None
        shape.entries.append(entry)
    if not text.startswith("}", at):
        return None
    shape.end = at + (2 if opening[1] == "{{" and text.startswith("}}", at) else 1)
    return shape


def _value(text: str, key: re.Match[str], entry: Entry, depth: int) -> int:
    """Read up to the next key or the closing brace, and return its offset, or -1 for neither."""
    start = at = key.end()
    items = _ITEMS.match(text, at)
    entry.inner = _object(text, items.end() if items else at, depth + 1)
    at, brackets = (entry.inner.end, int(bool(items))) if entry.inner else (at, 0)
    while True:
        after = _AFTER_VALUE.match(text, at)
        assert after
        following = (_ELLIPSIS.match(text, after.end()) or after).end()
        if not brackets and at > start and _ends_value(text, after, following, key):
            entry.end, entry.value = at, text[start:at]
            entry.comma, entry.note = after["comma"], after["note"] or ""
            return following
        token = _TOKEN.match(text, max(at, after.end() if not after["note"] else at))
        if not token:
            return -1
        at = token.end()
        brackets = max(brackets + (token[0] in ("{", "[")) - (token[0] in ("}", "]")), 0)


def _ends_value(text: str, after: re.Match[str], at: int, own: re.Match[str]) -> bool:
    key, is_new_line = _KEY.match(text, at), "\n" in after[0]
    if key and key["key"]:
        return bool(after["comma"]) or is_new_line
    if key:
        return bool(after["comma"] and (is_new_line or own["bare"]))
    return text.startswith("}", at)


def _bullets(text: str, at: int) -> Shape:
    shape = Shape(at, at, is_list=True)
    first = _BULLET.match(text, at)
    while first:
        bullet = _BULLET.match(text, at)
        if bullet and bullet["indent"] == first["indent"]:
            entry = Entry(bullet["key"], bullet.start("key"), bullet.start("entry"))
            entry.value = bullet["value"]
            shape.entries.append(entry)
        elif not (bullet := _LINE.match(text, at)) or len(bullet["indent"]) <= len(first["indent"]):
            break
        # A line that is indented further belongs to the entry above it.
        at, shape.end, entry.end = bullet.end(), bullet.end("entry"), bullet.end("entry")
    return shape


class Text:
    """`value` reads as a template does: `{name}` is computed, and an f-string's braces double."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.value = ("\n" if _is_joined(site) else "").join(map(_text_of, _parts(site.node)))

    @property
    def name(self) -> str:
        return literal_name(self.site, "")

    @property
    def start(self) -> Place:
        return self.site.place

    def declares(self, key: str) -> bool:
        """Say whether its file has a field or a variable of this name."""
        nodes = (site.node for site in self.site.module.sites(key))
        return any(isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store) for n in nodes)

    @cached_property
    def source(self) -> str:
        node = self.site.node
        lines = [self.site.module.line(n) for n in range(node.lineno, node.end_lineno + 1)]
        lines[-1] = lines[-1][: node.end_col_offset]
        return b"".join(lines)[node.col_offset :].decode(errors="replace")

    def offset(self, at: int, word: str) -> int:
        """Find a word of `value` in `source`, by the count of those before it."""
        found = -1
        for _ in range(self.value.count(word, 0, at) + 1):
            found = self.source.find(word, found + len(word) if found >= 0 else 0)
        return max(found, 0)

    def place(self, at: int, word: str) -> Place:
        return self.place_of(self.offset(at, word))

    def place_of(self, offset: int) -> Place:
        start, lines = self.start, self.source[:offset].split("\n")
        column = len(lines[-1]) + (1 if lines[1:] else start.column)
        return Place(start.path, start.line + len(lines) - 1, column)


class TemplateText(Text):
    """The text of a template file. Jinja's tags are blanked, so that every offset holds."""

    def __init__(self, path: Path, source: str) -> None:
        self._path, self.source = path, source
        self.value = _JINJA_TAG.sub(_blanked, source)

    @property
    def name(self) -> str:
        return self._path.name.partition(".")[0]

    @property
    def start(self) -> Place:
        return Place(self._path, 1)

    def declares(self, key: str) -> bool:
        return False

    def offset(self, at: int, word: str) -> int:
        return at


def _blanked(tag: re.Match[str]) -> str:
    blank = re.sub(r"[^\n]", " ", tag[0])
    return f"{{{blank[2:]}}}" if tag[0].startswith("{{") else blank


def is_prompt_file(path: PurePath) -> bool:
    """Say whether a file may be one prompt, by its path from the project's root."""
    if path.suffix in (".txt", ".md"):
        names = [name.lower() for name in (*path.parts[:-1], path.stem)]
        is_named = any(re.search(r"prompts?(?:[_-]templates)?$", name) for name in names)
        return is_named and {"docs", "doc", "readme"}.isdisjoint(names) and path.parts[0][0] != "."
    return path.suffix not in (".yaml", ".yml", ".toml")


def _is_sum(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add)


def _is_joined(site: Site) -> bool:
    is_list = isinstance(site.node, ast.List | ast.Tuple)
    return (
        is_list and isinstance(site.parent.node, ast.Call) and last_name(site.parent.node) == "join"
    )


def _parts(node: ast.AST) -> Iterator[ast.AST]:
    pending = list(reversed(node.elts)) if isinstance(node, ast.List | ast.Tuple) else [node]
    while pending:
        part = pending.pop()
        if isinstance(part, ast.BinOp) and _is_sum(part):
            pending += [part.right, part.left]
        else:
            yield part


def _text_of(node: ast.AST) -> str:
    match node:
        case ast.Constant(str() as text):
            return text
        case ast.JoinedStr(parts):
            return "".join(
                _text_of(part).replace("{", "{{").replace("}", "}}")
                if isinstance(part, ast.Constant)
                else _text_of(part)
                for part in parts
            )
    return placeholder(node)


def placeholder(node: ast.AST) -> str:
    shown = source_of(node.value if isinstance(node, ast.FormattedValue) else node)
    return "{" + "".join(c if c.isalnum() or c in "_." else " " for c in shown) + "}"


def texts_with_shapes(module: Module) -> list[Text]:
    return list(map(Text, dict.fromkeys(map(whole_string, module.shaped_strings()))))


def asks_for_json(text: Text) -> bool:
    """Say whether a text asks for JSON in words that can only be meant for a model."""
    return _REQUEST.search(text.value) is not None and len(text.value) > _SHORTEST_REQUEST


def reply_shapes(text: Text) -> list[Shape]:
    """Return a prompt's shapes, less the data that it shows and those that add no new key."""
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
        return not is_filled and (is_outline or bool(_SHAPE_NAME.search(text.name)))
    lead = before.rstrip("`[ \n\t").removesuffix("```json").rstrip().rpartition("\n")[2]
    if _GIVEN.search(lead) and not re.search(rf"(?i)\b(?:{_ASKING})\b", lead):
        return False
    above = text.value[: shape.start]
    if is_outline or "example" not in above.lower() or _FORMAT.search(above):
        return bool(_CUE.search(before))
    # A worked example is the only shape there is, unless the file declares the same fields.
    is_reply = re.fullmatch(rf"(?i)\W*(?:\w+ )?(?:{_ASKING})\W*", lead)
    return bool(is_reply) and not all(text.declares(entry.key) for entry in shape.entries)


def _loaded(shape: str) -> object:
    try:
        return json.loads(_undoubled(shape))
    except (ValueError, RecursionError):
        return None


def _undoubled(shape: str) -> str:
    return shape.replace("{{", "{").replace("}}", "}") if shape.startswith("{{") else shape


def read_shape(text: Text, shape: Shape, name: str) -> Iterator[Schema]:
    """Yield the schema of a shape, and then those of the objects inside it."""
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
    """Return the place of a shape's opening brace, or else of its first key."""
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
