"""One source file. A scan cuts it at its definitions, and a part is parsed when it is needed."""

import ast
import marshal
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from hashlib import sha256
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from schemalint.discovery.syntax import FUNCTIONS, parse
from schemalint.schema.model import Place, Problem

_GAP = r"(?:[\s\\)]|#[^\n]*+)*+"  # This matches all that may stand after a name and mean nothing.
_SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Module)
_WORD_BYTES = frozenset(b for b in range(128) if chr(b).isalnum() or chr(b) == "_")
_SPACED = bytes(byte if byte in _WORD_BYTES or byte > 127 else 32 for byte in range(256))
_SPELLINGS = {ast.Name: "id", ast.Attribute: "attr", ast.keyword: "arg", ast.arg: "arg"}
_SPELLINGS |= dict.fromkeys((*FUNCTIONS, ast.ClassDef), "name")
_KEYWORDS = {ast.Return: "return", ast.Yield: "yield", ast.YieldFrom: "yield", ast.Global: "global"}

# A colon is plain unless a quoted key comes before it or a bullet after it, as in a JSON shape.
_COLON = r"""(?<!["']):(?!\s*+(?:(?<=\n)|\\n)(?:\\n|[\s"',f])*+[-*1\xe2])"""
_STRINGS = (
    r'"""(?:[^"\\{0}]++|\\.|"(?!""){1})*+"""|"(?!"")(?:[^"\\\n{0}]++|\\.{1})*+"|'
    r"'''(?:[^'\\{0}]++|\\.|'(?!''){1})*+'''|'(?!'')(?:[^'\\\n{0}]++|\\.{1})*+'"
)
_STRING = re.compile(_STRINGS.format("", "").encode(), re.DOTALL)
_DEFINITION = re.compile(rb"[ \t]*+(?:@|(?:async[\s\\]+)?(def|class)[\s\\]+([\w\x80-\xff]+))")
_FROM = re.compile(rb"from[\s\\]++(\w++)(?:[\s\\]*+\.[\s\\]*+\w++)*+[\s\\]++import\b")
_IMPORT = re.compile(rb"import(?<![\w.] import)[\s\\]++([\w., ]++)")
_CLASS = re.compile(
    rb"class[\s\\]+([\w\x80-\xff]+)[\s\\]*+(?:\[.*?\])?(\((?:[^:#]++|#.*+){0,9}+|:)"
)
_FUNCTION = re.compile(rb"def[\s\\]+([\w\x80-\xff]+)")
_DECORATOR = re.compile(rb"@[\w.\s\\(]*?(\w+)(?!\w|[\s\\]*\.)")
_CLASS_HEAD = re.compile(rb"""class[^:"'#]*+:(?:[ \t]*+(?:#[^\n]*+)?\n)++([ \t]++)""")


# A test of the text around a word. It is given the file, and where the word starts and ends.
Where = Callable[["Module", int, int], object]


class Part(NamedTuple):
    """Whole lines that parse alone: a definition, and the plain statements that follow it."""

    start: int  # This, `rest` and `fields` are offsets in the file.
    line: int
    rest: int  # Plain statements at the margin start here, or it is -1 if there are none.
    name: str = ""
    is_class: bool = False
    head: int = -1  # A method has the number of the part with its `class` line.
    fields: int = -1  # After a method, plain statements of the class start here.


class FileOutline(NamedTuple):
    parts: list[tuple[Any, ...]]  # Each holds the fields of a `Part`.
    shapes: list[int]  # The strings at these offsets may spell out a JSON shape.


class Site:
    """A syntax node that knows its ancestors. A node has only one site."""

    __slots__ = ("module", "node", "parent", "scope")

    def __init__(self, module: "Module", node: Any, parent: "Site | None" = None) -> None:
        self.module = module
        self.node = node
        self.parent: Site = parent or self
        outer = self.parent.node
        is_body = isinstance(outer, _SCOPES) and isinstance(node, ast.stmt | ast.Module)
        is_body = is_body or (isinstance(outer, ast.Lambda) and node is outer.body)
        # A name at this site is looked up in this function, class or module.
        self.scope: Site = self.parent if is_body else self.parent.scope

    def child(self, node: ast.AST) -> "Site":
        known = self.module.known_sites
        return known.get(node) or known.setdefault(node, Site(self.module, node, self))

    def ancestors(self) -> Iterator["Site"]:
        site = self
        while site.parent is not site:
            site = site.parent
            yield site

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, ast.ClassDef)

    @property
    def is_function(self) -> bool:
        return isinstance(self.node, FUNCTIONS)

    @property
    def is_call(self) -> bool:
        return isinstance(self.node, ast.Call)

    @property
    def is_callee(self) -> bool:
        return getattr(self.parent.node, "func", None) is self.node

    @property
    def place(self) -> Place:
        self.module.is_cited = True
        before = self.module.line(self.node.lineno)[: self.node.col_offset]
        return Place(self.module.path, self.node.lineno, len(before.decode(errors="replace")) + 1)

    @property
    def body(self) -> list["Site"]:
        """These are all statements of a class. `node.body` may stop before the first method."""
        return [*map(self.child, self.node.body), *self.module.members(self)]

    @property
    def arguments(self) -> list["Site"]:
        return list(map(self.child, getattr(self.node, "args", ())))

    def keywords(self) -> list[tuple[str | None, "Site"]]:
        """Return the keyword arguments of a call or a class, with None for the name of `**`."""
        return [(k.arg, self.child(k).child(k.value)) for k in getattr(self.node, "keywords", ())]

    def keyword(self, name: str) -> "Site | None":
        for keyword in getattr(self.node, "keywords", ()):
            if keyword.arg == name:
                return self.child(keyword).child(keyword.value)
        return None


class Module:
    """`text` is UTF-8 with `\\n` line endings. Without an outline, the file is one part."""

    def __init__(self, path: str, text: bytes, outline: FileOutline | None = None) -> None:
        self.file = path
        self.text = text
        self.problem: Problem | None = None
        self.known_sites: dict[ast.AST, Site] = {}
        self.top = Site(self, ast.Module([], []))
        self._outline = outline
        self.is_cited = False  # A result may hold one of its line numbers.
        self._sought: set[str] = set()  # These words were sought in more than one function.
        self._looked_up: set[str] = set()  # Only the bindings of these were sought.
        self._locals: dict[Site, dict[str, list[Site]]] = {}
        self._is_checked = False
        self._parsed: dict[int, list[Site]] = {}
        self._found: dict[tuple[object, ...], list[Site]] = {}

    @cached_property
    def path(self) -> Path:
        return Path(self.file)

    def has(self, word: str) -> bool:
        self._sought.add(word)
        return any(True for _ in self._offsets(word))

    def line(self, number: int) -> bytes:
        return self._lines[number - 1]

    def sites(
        self, word: str, within: Site | None = None, where: Where | None = None
    ) -> list[Site]:
        """Return the nodes that spell a word, and the strings that hold it.

        `where` spares parsing, and some nodes that fail it may come back.
        """
        key = word, within, where
        if key not in self._found:
            if within is None or within is self.top or within.is_class:
                self._sought.add(word)
            found = self._spelling(word, self._offsets(word, within, where), within)
            if within and within.is_class:
                found = [site for site in found if within in site.ancestors()]
            self._found[key] = found
        return self._found[key]

    def declarations(self, scope: Site, word: str) -> list[Site]:
        """Return the nodes that bind a name directly in a scope, or its `return` or `yield`s."""
        if scope is self.top or scope.is_class:
            self._looked_up.add(word)
            found = self._spelling(word, self._binding_offsets(scope, word), scope)
        elif word == "yield":
            found = self.sites(word, scope)
        else:
            if scope not in self._locals:
                self._locals[scope] = self._bound_in(scope)
            found = self._locals[scope].get(word, [])
        return [site for site in found if site.scope is scope]

    def in_classes(self, word: str, where: Where | None = None) -> list[Site]:
        """As `sites`, less those in functions that define no class."""

        def may_be_in_class(offset: int) -> bool:
            part = self._parts[self._part_at(offset)]
            is_field = 0 <= part.fields <= offset or 0 <= part.rest <= offset
            return is_field or part.is_class or self.part_has(offset, ("class ", "class\t"))

        self._sought.add(word)
        offsets = self._offsets(word, None, where)
        return self._spelling(word, filter(may_be_in_class, offsets), None)

    def class_sites(self) -> list[Site]:
        self._sought.add("class")
        offsets = self._offsets("class")
        return [site for site in self._covering(offsets, None) if site.is_class]

    def class_names(self) -> list[str]:
        """Return at least the names of its classes."""
        return [name for name, _ in self._class_lines]

    def heirs(self, base: str) -> list[str]:
        """Return at least the names of the classes that name a base."""
        return [name for name, bases in self._class_lines if base.encode() in bases]

    def calls(self) -> list[Site]:
        self.check_syntax()  # Any change to the file then matters.
        offsets = (each.start() for each in _pattern(r"\(").finditer(self.text))
        return [site for site in self._covering(offsets, None) if site.is_call]

    def star_imports(self) -> list[Site]:
        self._looked_up.add("import")
        offsets = (each.end() - 1 for each in _pattern(r"import[\s\\]*\*").finditer(self.text))
        aliases = (s for s in self._covering(offsets, None) if isinstance(s.node, ast.alias))
        return [alias for alias in aliases if alias.node.name == "*"]

    def shaped_strings(self) -> list[Site]:
        """Return at least the strings that spell out a JSON shape, less docstrings."""
        near = self._covering((self._outline or outline_of(self.text)).shapes, None)
        return [
            site
            for site in near
            if isinstance(getattr(site.node, "value", None), str) and ":" in site.node.value
            if not isinstance(site.parent.node, ast.Expr)
        ]

    def members(self, owner: Site) -> list[Site]:
        """Return the statements of a class that stand in parts of their own."""
        self._sought.add("def")
        numbers = self._member_parts(owner)
        return [site for n in numbers for site in self._parse(n) if site.parent is owner]

    def part_has(self, offset: int, texts: Iterable[str]) -> bool:
        """Say whether the part at an offset has one of some texts."""
        number = self._part_at(offset)
        start, stop = self._starts[number : number + 2]
        return any(self.text.find(text.encode(), start, stop) >= 0 for text in texts)

    def rest_of_call(self, offset: int) -> bytes | None:
        """Return the text up to the closing parenthesis, or None if it is nested too deeply."""
        found = _arguments().match(self.text, offset)
        return found[0] if found else None

    def check_syntax(self) -> None:
        if not self._is_checked and len(self._parsed) < len(self._parts):
            tree = parse(self.text, self.path)
            self.problem = tree if isinstance(tree, Problem) else self.problem
        self._is_checked = True

    def seen(self) -> bytes:
        """Return a record of what has been looked at, for `looks_as`."""
        keys = self._part_keys(self.is_cited or bool(self.problem))
        read = [keys[number] for number in sorted(self._parsed)]
        is_whole = self._is_checked or len(read) == len(keys)
        return marshal.dumps((keys, read, is_whole, self._sought, self._looked_up))

    def looks_as(self, seen: bytes) -> bool:
        """Say whether a changed file still has all that was seen, and nothing new to see."""
        old, read, is_whole, sought, looked_up = marshal.loads(seen)
        keys = self._part_keys(old[0][0] > 0)
        if is_whole or [key for key in keys if key in read] != read:
            return False
        shaped = set(map(self._part_at, self._outline.shapes if self._outline else ()))
        for number, part in enumerate(self._parts):
            if keys[number] not in old:
                stop = self._starts[number + 1]
                plain = min((at for at in (part.rest, part.fields) if at >= 0), default=stop)
                every = set(map(bytes.decode, words_in(self.text[part.start : stop])))
                bound = {part.name, *map(bytes.decode, words_in(self.text[plain:stop]))}
                if number in shaped or every & sought or bound & looked_up:
                    return False
        return True

    def _part_keys(self, with_lines: bool) -> list[tuple[int, str, bytes]]:
        """A part is known by its text and its class, and by its line if that matters."""
        texts = (self.text[start:stop].rstrip() for start, stop in pairwise(self._starts))
        owners = (self._parts[part.head].name if part.head >= 0 else "" for part in self._parts)
        return [
            (part.line * with_lines, owner, sha256(text).digest()[:8])
            for part, owner, text in zip(self._parts, owners, texts, strict=True)
        ]

    @cached_property
    def _parts(self) -> list[Part]:
        return list(map(Part._make, self._outline.parts)) if self._outline else [Part(0, 1, 0)]

    @cached_property
    def _starts(self) -> list[int]:
        return [*(part.start for part in self._parts), len(self.text)]

    @cached_property
    def _lines(self) -> list[bytes]:
        return self.text.splitlines(keepends=True)

    @cached_property
    def _class_lines(self) -> list[tuple[str, set[bytes]]]:
        self._sought.add("class")
        return [(name.decode(), words_in(bases)) for name, bases in _CLASS.findall(self.text)]

    def _offsets(
        self, word: str, within: Site | None = None, where: Where | None = None
    ) -> Iterator[int]:
        offsets = self._find(spelling := word.encode(errors="replace"), *self._span(within))
        return (at for at in offsets if where(self, at, at + len(spelling))) if where else offsets

    def _find(self, word: bytes, end: int, stop: int) -> Iterator[int]:
        text = self.text
        while word and (at := text.find(word, end, stop)) >= 0:
            end = at + len(word)
            if _WORD_BYTES.isdisjoint(text[at - 1 : at] + text[end : end + 1]):
                yield at

    def _part_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset) - 1

    def _part_of(self, site: Site) -> int:
        return bisect_right(self._parts, site.node.lineno, key=itemgetter(1)) - 1

    def _member_parts(self, owner: Site) -> range:
        head = stop = self._part_of(owner)
        if self._parsed[head][:1] == [owner]:
            while stop + 1 < len(self._parts) and self._parts[stop + 1].head == head:
                stop += 1
        return range(head + 1, stop + 1)

    def _span(self, scope: Site | None) -> tuple[int, int]:
        """Return the offsets of the parts that hold a scope."""
        if scope is None or scope is self.top:
            return 0, len(self.text)
        first = self._part_of(scope)
        stop = self._member_parts(scope).stop if scope.is_class else first + 1
        return self._starts[first], self._starts[stop]

    def _binding_offsets(self, scope: Site, word: str) -> Iterator[int]:
        """A definition binds only its own name in the scope around it."""
        if scope is self.top:
            spans = [*self._plain_spans, *self._definitions.get((word, -1), ())]
        else:
            head, members = self._part_of(scope), self._member_parts(scope)
            spans = [(self._starts[head], self._starts[head + 1])]
            spans += [(self._parts[n].fields, self._starts[n + 1]) for n in members]
            spans += self._definitions.get((word, head), ()) if members else ()
        spelling = word.encode(errors="replace")
        for start, stop in sorted(spans):
            if start >= 0 and self.text.find(spelling, start, stop) >= 0:
                yield from self._find(spelling, start, stop)

    @cached_property
    def _plain_spans(self) -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = []
        for part, stop in zip(self._parts, self._starts[1:], strict=True):
            if part.rest >= 0:
                spans.append(
                    (spans.pop()[0] if spans and spans[-1][1] == part.rest else part.rest, stop)
                )
        return spans

    @cached_property
    def _definitions(self) -> dict[tuple[str, int], list[tuple[int, int]]]:
        found = defaultdict(list)
        for part, stop in zip(self._parts, self._starts[1:], strict=True):
            found[part.name, part.head].append((part.start, stop))
        return found

    def _bound_in(self, function: Site) -> dict[str, list[Site]]:
        """List a function's targets, definitions, imports and `return`s, by their word."""
        pending = (
            [*map(function.child, reversed(function.node.body))] if function.is_function else []
        )
        start, stop = self._span(function)
        inner = (each.start() for each in _pattern(r"for\b|:=").finditer(self.text, start, stop))
        for site in self._covering(inner, function):
            if type(site.node) in (ast.comprehension, ast.NamedExpr):
                pending.insert(0, site.child(site.node.target))
        found = defaultdict(list)
        while pending:
            site = pending.pop()
            node = site.node
            kind: Any = type(node)
            if kind is ast.alias:
                found[node.asname or node.name.partition(".")[0]].append(site)
            elif kind in _SPELLINGS or kind is ast.Return:
                found[getattr(node, _SPELLINGS.get(kind, ""), "return")].append(site)
            else:
                for field in _binding_fields(kind):
                    value = getattr(node, field)
                    pending += map(
                        site.child,
                        reversed(value) if type(value) is list else [value] * bool(value),
                    )
        return found

    def _spelling(self, word: str, offsets: Iterable[int], within: Site | None) -> list[Site]:
        found = []
        for site in self._covering(offsets, within):
            node, kind = site.node, type(site.node)
            if kind in _SPELLINGS:
                spells = getattr(node, _SPELLINGS[kind]) == word
            elif kind is ast.Constant:
                spells = isinstance(node.value, str) and word in node.value
            elif kind is ast.alias:
                spells = word == node.asname or word in node.name.split(".")
            else:
                spells = _KEYWORDS.get(kind) == word
            if spells:
                found.append(site)
        return found

    def _covering(self, offsets: Iterable[int], within: Site | None) -> Iterator[Site]:
        """Yield the nodes on the lines of these offsets, in the order of the source."""
        lines: dict[int, list[int]] = {}
        stop = -1
        for offset in offsets:
            if offset >= stop:
                number = self._part_at(offset)
                (at, line), stop = self._parts[number][:2], self._starts[number + 1]
            at, line = offset, line + self.text.count(b"\n", at, offset)
            lines.setdefault(number, []).append(line)
        is_local = within and within is not self.top and not within.is_class
        for number, wanted in lines.items():
            yield from _descend([within] if within and is_local else self._parse(number), wanted)

    def _parse(self, number: int) -> list[Site]:
        if number not in self._parsed:
            part = self._parts[number]
            # Blank lines put the code on its own lines, and a block allows a method's indentation.
            lead = b"if 1:" * (part.head >= 0) + b"\n" * (part.line - 1)
            stop = self._starts[number + 1]
            code = lead + self.text[part.start : stop]
            if part.is_class and (indent := _pattern(r"[ \t]+").match(self.text, stop)):
                code += indent[0] + b"pass" if part.head < 0 else b""
            tree = parse(code, self.path)
            nodes: list[Any] = [] if isinstance(tree, Problem) else tree.body
            if isinstance(tree, Problem) and not (self.problem and self.problem.place < tree.place):
                self.problem = tree
            members = []
            if part.head >= 0 and nodes:
                owners = self._parse(part.head)[:1]
                members = [owner.child(node) for owner in owners for node in nodes[0].body]
                nodes = nodes[1:]
            self._parsed[number] = members + list(map(self.top.child, nodes))
        return self._parsed[number]


@cache
def followed_by(pattern: str, beside: tuple[str, ...] = ()) -> Where:
    """The pattern must match at the next token. The part must have one of the texts `beside`."""
    follows = _pattern(f"{_GAP}(?:{pattern})").match
    return lambda m, at, end: follows(m.text, end) and (not beside or m.part_has(at, beside))


@cache
def handed_on(beside: tuple[str, ...] = (), is_attribute: bool = False) -> Where:
    """The word may be a function that is called or passed. `beside` is as in `followed_by`."""
    follows = _pattern(r"[ \t]*+(?:[(\[\],)#;\\\n]|\Z|(?:if|or|else)\b)").match

    def test(module: Module, at: int, end: int) -> object:
        fits = is_dotted(module, at) if is_attribute else not is_defined(module, at)
        return fits and follows(module.text, end) and (not beside or module.part_has(at, beside))

    return test


def is_defined(module: Module, at: int, _: int = 0) -> bool:
    return _before(module, at).endswith((b"def", b"class"))


def is_dotted(module: Module, at: int, _: int = 0) -> bool:
    return _before(module, at).endswith((b".", b"#"))


def is_assigned(module: Module, at: int, end: int) -> object:
    return followed_by(r":|,[\w., ]*= |[+|]?=(?!=)")(module, at, end)


def _before(module: Module, at: int) -> bytes:
    """Return the end of the code before an offset, or `#` if that may be a comment."""
    text = module.text[max(at - 100, 0) : at]
    code = text.rstrip(b" \t\n\\")
    return b"#" if b"\n" in text[len(code) :] and b"#" in code.rpartition(b"\n")[2] else code


def words_in(text: bytes) -> set[bytes]:
    return set(text.translate(_SPACED).split())


def marks_in(text: bytes) -> set[bytes]:
    """Return the words that have a role, as `def:NAME`, `base:NAME`, `import:NAME` and `@NAME`."""
    classes = _CLASS.findall(text)
    roles = {
        b"def:": [*_FUNCTION.findall(text), *(name for name, _ in classes)],
        b"base:": words_in(b" ".join(bases for _, bases in classes)),
        b"import:": [*_FROM.findall(text), *words_in(b" ".join(_IMPORT.findall(text)))],
        b"@": _DECORATOR.findall(text),
    }
    return {role + word for role, found in roles.items() for word in found}


def outline_of(text: bytes) -> FileOutline:
    """Find the top-level definitions and the methods, without parsing."""
    parts: list[list[Any]] = [[0, 1, 0, "", False, -1, -1]]
    shapes = []
    at, head, indent, is_decorated = 0, -1, b"", False
    is_line_start = True
    while at < len(text):
        if not is_line_start:
            at = _skipper(indent)(text, at).end()
            if is_line_start := text.startswith(b"\n", at):
                at += 1
            elif string := _STRING.match(text, at):
                shapes += [at] * _may_be_a_shape(text, string)
                at = string.end()
            else:
                at += 1
            continue
        is_line_start, last = False, parts[-1]
        if not text.startswith((b" ", b"\t"), at):
            head, indent = -1, b""
        found = _DEFINITION.match(text, at)
        if text.startswith((b"from ", b"import "), at) and at > last[0]:
            parts.append([at, last[1] + text.count(b"\n", last[0], at), at, "", False, -1, -1])
        elif not found:
            slot = Part._fields.index("rest" if head < 0 else "fields")
            last[slot] = at if last[slot] < 0 and not is_decorated else last[slot]
        if not found or (at == 0 and text[:1].isspace()):
            continue
        if not is_decorated:
            line = last[1] + text.count(b"\n", last[0], at)
            parts.append(last := [at, line, -1, "", False, head, -1])
        is_decorated = not found[1]
        if found[1]:
            last[3:5] = found[2].decode(), found[1] == b"class"
        if head < 0 and (body := _CLASS_HEAD.match(text, at)):
            head, indent = len(parts) - 1, body[1]
    return FileOutline(list(map(tuple, parts)), shapes)


@cache
def _skipper(indent: bytes) -> Any:
    """Skip to a string with a shape, or to a line that starts at the margin or at `indent`."""
    strings = _STRINGS.format(":", f"|{_COLON}").encode()
    line = rb"\n(?!(?:%b)?[^\s#)\]}])" % indent
    return re.compile(rb"""(?s)(?:[^"'#\\\n]++|%b|%b|#[^\n]*+|\\.)*+""" % (line, strings)).match


def _may_be_a_shape(text: bytes, string: re.Match[bytes]) -> bool:
    before = text[max(string.start() - 400, 0) : string.start()]
    if re.search(rb"""[^"'\s]:[ \t]*\n\s*r?\Z""", before[-80:]):
        return False  # It is a docstring.
    around = before + string[0]
    if b"{" in around and _pattern(r"""[\w\x80-\xff]\\?["']:""").search(string[0]):
        return True
    return (
        _pattern(r"(?i)json.{0,300}?(?:field|key|propert|\xe5\xad\x97)").search(
            around.replace(b"\n", b" ")
        )
        is not None
    )


@cache
def _pattern(text: str) -> re.Pattern[bytes]:
    return re.compile(text.encode())


@cache
def _arguments() -> re.Pattern[bytes]:
    plain = inner = rf"""[^()"'#]++|{_STRINGS.format("", "")}|#[^\n]*+"""
    for _ in range(3):
        inner = rf"{plain}|\((?:{inner})*+\)"
    return _pattern(rf"(?s)(?:{inner})*+\)")


@cache
def _child_fields(kind: type[ast.AST]) -> list[str]:
    plain = ("ctx", "op", "ops", "kind", "type_comment", "id", "attr", "arg", "module", "level")
    fields = () if kind in (ast.Constant, ast.alias) else kind._fields
    return [field for field in reversed(fields) if field not in plain]


@cache
def _binding_fields(kind: type[ast.AST]) -> list[str]:
    """Return the fields that hold statements, targets or imported names, last first."""
    blocks = ("body", "orelse", "finalbody", "handlers", "cases", "items", "optional_vars")
    names = (
        "targets",
        "target",
        "elts",
        *["names"] * issubclass(kind, ast.Import | ast.ImportFrom),
    )
    return [field for field in reversed(kind._fields) if field in (*blocks, *names)]


def _descend(roots: list[Site], lines: list[int]) -> Iterator[Site]:
    """Yield the nodes that span one of the lines. All of an f-string's count, as in Python 3.11."""
    first = lines[0]
    pending = [(root, False) for root in reversed(roots) if _spans(root.node, lines)]
    while pending:
        site, is_whole = pending.pop()
        yield site
        node = site.node
        is_whole = is_whole or type(node) is ast.JoinedStr
        for field in _child_fields(node.__class__):
            value = getattr(node, field)
            for inner in reversed(value) if type(value) is list else (value,):
                end = getattr(inner, "end_lineno", None)
                if end is None or is_whole:
                    if isinstance(inner, ast.AST):
                        pending.append((site.child(inner), is_whole))
                elif end >= first and _spans(inner, lines):
                    pending.append((site.child(inner), False))


def _spans(node: Any, lines: list[int]) -> bool:
    decorators = getattr(node, "decorator_list", None)
    at = bisect_left(lines, decorators[0].lineno if decorators else node.lineno)
    return at < len(lines) and bool(lines[at] <= node.end_lineno)
