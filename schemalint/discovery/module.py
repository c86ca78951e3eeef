"""One source file. A scan cuts it at its definitions, and a part is parsed when it is needed."""

import ast
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from schemalint.discovery import dependencies as facts
from schemalint.discovery.dependencies import Dependencies, fact, file_number
from schemalint.discovery.syntax import FUNCTIONS, parse
from schemalint.schema.model import Place, Problem

_GAP = r"(?:[\s\\)]|#[^\n]*+)*+"  # This matches all that may stand after a name and mean nothing.
_SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Module)
_WORD_BYTES = frozenset(b for b in range(128) if chr(b).isalnum() or chr(b) == "_")
_LETTERS = frozenset(bytes([byte]) for byte in _WORD_BYTES)
_SPACED = bytes(byte if byte in _WORD_BYTES or byte > 127 else 32 for byte in range(256))
_SPELLINGS = {ast.Name: "id", ast.Attribute: "attr", ast.keyword: "arg", ast.arg: "arg"}
_SPELLINGS |= dict.fromkeys((*FUNCTIONS, ast.ClassDef), "name")
_KEYWORDS = {ast.Return: "return", ast.Yield: "yield", ast.YieldFrom: "yield", ast.Global: "global"}
_WORDED = frozenset({*_SPELLINGS, *_KEYWORDS, ast.Constant, ast.alias})
_DECORATED = frozenset({*FUNCTIONS, ast.ClassDef})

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
_STAR = re.compile(rb"import[\s\\]*\*")
_SOUND: set[int] = set()  # These are the keys of parts that are known to parse.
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
    shapes: tuple[int, ...] = ()  # The strings at these offsets may spell out a JSON shape.
    key: int = 0  # This hash of its text and its class stays the same while other parts change.


# These are some lines of a part: its key, and their distances from its first line.
Spot = tuple[int, tuple[int, ...]]
# This is a site as plain data: its file, its line as a spot, and the type and extent of its node.
Anchor = tuple[str, Spot, tuple[str, int, int, int]]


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
        self.module.cite(self)
        before = self.module.line(self.node.lineno)[: self.node.col_offset]
        return Place(self.module.path, self.node.lineno, len(before.decode(errors="replace")) + 1)

    @property
    def anchor(self) -> Anchor:
        return self.module.anchor(self)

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
    """`text` is UTF-8 with `\\n` line endings. Without `parts`, the file is one part.

    Each question tells `used` which facts its answer depends on.
    """

    def __init__(
        self,
        path: str,
        text: bytes,
        parts: list[tuple[Any, ...]] | None = None,
        used: Dependencies | None = None,
        unreadable: Problem | None = None,
    ) -> None:
        self.file = path
        self.text = text
        self.known_sites: dict[ast.AST, Site] = {}
        self.top = Site(self, ast.Module([], []))
        self._outline = outline_of(text, is_whole=True) if parts is None else parts
        self._unreadable = unreadable
        self._number = file_number(path)
        self._used = used or Dependencies()
        self._sites = self._used.memo(self._find_sites)
        self.declarations = self._used.memo(self._declarations)
        self._locals: dict[Site, dict[str, list[Site]]] = {}
        self._parsed: dict[int, list[Site]] = {}
        self._broken: set[int] = set()
        self._everywhere: dict[bytes, list[int]] = {}

    @cached_property
    def path(self) -> Path:
        return Path(self.file)

    def has(self, word: str) -> bool:
        self._note(facts.PRESENCE, word)
        return bool(self._offsets(word))

    def line(self, number: int) -> bytes:
        return self._lines[number - 1]

    def cite(self, site: Site) -> None:
        """A result is about to hold the line number of a site."""
        self._note_part(facts.LINE, self._part_of(site))

    def problem(self) -> Problem | None:
        self._note(facts.CONTENT)
        tree = self._unreadable or parse(self.text, self.path)
        return tree if isinstance(tree, Problem) else None

    def sites(
        self, word: str, within: Site | None = None, where: Where | None = None
    ) -> list[Site]:
        """Return the nodes that spell a word, and the strings that hold it.

        `where` spares parsing, and some nodes that fail it may come back.
        """
        return self._sites(word, within, where)

    def spots(self, word: str, where: Where | None = None) -> list[Spot]:
        """Return the lines that `sites` would look at, without parsing them."""
        self._note(facts.USES, word)
        return self._spots(self._offsets(word, None, where))

    def shape_spots(self) -> list[Spot]:
        """Return at least the lines of the strings that spell out a JSON shape."""
        self._note(facts.USES, "{")
        return self._spots(at for part in self._parts for at in part.shapes)

    def every_spot(self, text: str) -> list[Spot]:
        """Return the lines with a text that is no word. Any change to the file then matters."""
        self._note(facts.CONTENT)
        return self._spots(each.start() for each in _pattern(re.escape(text)).finditer(self.text))

    def statements(self) -> list[Site]:
        self._note(facts.CONTENT)
        numbers = (n for n, part in enumerate(self._parts) if part.head < 0 or part.rest >= 0)
        return [site for n in numbers for site in self._parse(n) if site.parent is self.top]

    def is_sound(self) -> bool:
        """Say whether the file parses. A part that has parsed before is not parsed again."""
        self._note(facts.CONTENT)
        for number, part in enumerate(self._parts):
            if part.key not in _SOUND:
                self._parse(number)
        if self._broken:
            self._parse(min(self._broken))  # This notes the fault.
        return not self._broken

    def sites_at(self, spot: Spot, word: str = "") -> list[Site]:
        """Return the nodes on the lines of a spot, or those of them that spell a word."""
        number = self._numbers[spot[0]]
        lines = [self._parts[number].line + line for line in spot[1]]
        return _descend(self._parse(number), lines, word)

    def anchor(self, site: Site) -> Anchor:
        part = self._parts[self._part_of(site)]
        return self.file, (part.key, (site.node.lineno - part.line,)), _extent(site.node)

    def site_at(self, anchor: Anchor) -> Site:
        placed = (site for site in self.sites_at(anchor[1]) if hasattr(site.node, "lineno"))
        return next(site for site in placed if self.anchor(site) == anchor)

    def in_classes(self, word: str, where: Where) -> list[Site]:
        """As `sites`, less those in functions that define no class."""
        return self.sites(word, None, in_class(where))

    def may_be_in_class(self, offset: int) -> bool:
        part = self._parts[self._part_at(offset)]
        is_field = 0 <= part.fields <= offset or 0 <= part.rest <= offset
        return is_field or part.is_class or self.part_has(offset, ("class ", "class\t"))

    def class_names(self) -> list[str]:
        """Return at least the names of its classes."""
        self._note(facts.CONTENT)
        return [name for name, _, _ in self._class_lines]

    def heirs(self, base: str) -> list[str]:
        """Return at least the names of the classes that name a base."""
        self._note(facts.USES, base)
        found = [(name, part) for name, bases, part in self._class_lines if base.encode() in bases]
        for _, number in found:
            self._note_part(facts.TEXT, number)
        return [name for name, _ in found]

    def star_imports(self) -> list[Site]:
        self._note(facts.GLOBAL, "*")
        offsets = (each.end() - 1 for each in _STAR.finditer(self.text))
        aliases = (s for s in self._covering(offsets, None) if isinstance(s.node, ast.alias))
        return [alias for alias in aliases if alias.node.name == "*"]

    def shaped_strings(self, spots: Iterable[Spot] | None = None) -> list[Site]:
        """Return at least the strings that spell out a JSON shape, less docstrings."""
        return [
            site
            for spot in spots or self.shape_spots()
            for site in self.sites_at(spot)
            if isinstance(getattr(site.node, "value", None), str) and ":" in site.node.value
            if not isinstance(site.parent.node, ast.Expr)
        ]

    def members(self, owner: Site) -> list[Site]:
        """Return the statements of a class that stand in parts of their own."""
        self._note_part(facts.METHODS, self._part_of(owner))
        numbers = self._member_parts(owner)
        for number in numbers[-1:]:  # The class ends there.
            self._note_part(facts.LINE, number)
        return [site for n in numbers for site in self._parse(n) if site.parent is owner]

    def part_has(self, offset: int, texts: Iterable[str]) -> bool:
        """Say whether the part at an offset has one of some texts."""
        number = self._part_at(offset)
        part = self.text[self._starts[number] : self._starts[number + 1]]
        return any(map(part.__contains__, map(str.encode, texts)))

    def rest_of_call(self, offset: int) -> bytes | None:
        """Return the text up to the closing parenthesis, or None if it is nested too deeply."""
        found = _arguments().match(self.text, offset)
        return found[0] if found else None

    def changes_since(self, old: list[Part]) -> Iterator[int]:
        """Yield the facts that have changed since the file had these parts."""
        own = self._number
        yield fact(facts.CONTENT, "", own)
        before = {part.key: part.line for part in old}
        kept = {part.key: part.line for part in self._parts if part.key in before}
        if list(kept) != [key for key in before if key in kept]:
            kept = {}  # The order of definitions decides which one a name means.
        for key, line in before.items():
            if key not in kept:
                yield key ^ own ^ facts.TEXT
            if kept.get(key) != line:
                yield key ^ own ^ facts.LINE
        for part, stop in zip(self._parts, self._starts[1:], strict=True):
            if part.key in kept:
                continue
            text = self.text[part.start : stop]
            used = words_in(text) | ({b"{"} if part.shapes else set())
            bound = {facts.GLOBAL: {b"*"} if _STAR.search(text) else set(), facts.MEMBER: set()}
            bound[facts.GLOBAL if part.head < 0 else facts.MEMBER].add(part.name.encode())
            for kind, start in (facts.GLOBAL, part.rest), (facts.MEMBER, part.fields):
                bound[kind] |= words_in(self.text[start:stop] if start >= 0 else b"")
            for kind, words in (facts.USES, used), *bound.items():
                yield from (fact(kind, word.decode(), own) for word in words)
            if part.head >= 0:
                yield self._parts[part.head].key ^ own ^ facts.METHODS

    def _note(self, kind: int, word: str = "") -> None:
        self._used.facts.add(fact(kind, word, self._number))

    def _note_part(self, kind: int, number: int) -> None:
        self._used.facts.add(self._parts[number].key ^ self._number ^ kind)

    def _find_sites(self, word: str, within: Site | None, where: Where | None) -> list[Site]:
        if within is None or within is self.top or within.is_class:
            self._note(facts.USES, word)
        found = self._covering(self._offsets(word, within, where), within, word)
        if within and within.is_class:
            return [site for site in found if within in site.ancestors()]
        return found

    def _declarations(self, scope: Site, word: str) -> list[Site]:
        """Return the nodes that bind a name directly in a scope, or its `return` or `yield`s."""
        if scope is self.top or scope.is_class:
            self._note(facts.GLOBAL if scope is self.top else facts.MEMBER, word)
            found = self._covering(self._binding_offsets(scope, word), scope, word)
        elif word == "yield":
            found = self.sites(word, scope)
        else:
            if scope not in self._locals:
                self._locals[scope] = self._bound_in(scope)
            found = self._locals[scope].get(word, [])
        return [site for site in found if site.scope is scope]

    @cached_property
    def _parts(self) -> list[Part]:
        return list(map(partial(tuple.__new__, Part), self._outline))

    @cached_property
    def _starts(self) -> list[int]:
        return [*map(itemgetter(0), self._outline), len(self.text)]

    @cached_property
    def _numbers(self) -> dict[int, int]:
        return {part.key: number for number, part in enumerate(self._parts)}

    @cached_property
    def _lines(self) -> list[bytes]:
        return self.text.splitlines(keepends=True)

    @cached_property
    def _class_lines(self) -> list[tuple[str, set[bytes], int]]:
        found = _CLASS.finditer(self.text)
        return [(m[1].decode(), words_in(m[2]), self._part_at(m.start())) for m in found]

    def _offsets(
        self, word: str, within: Site | None = None, where: Where | None = None
    ) -> list[int]:
        spelling = word.encode(errors="replace")
        if within and within is not self.top:
            offsets = self._find(spelling, *self._span(within))
        elif spelling in self._everywhere:
            offsets = self._everywhere[spelling]
        else:
            offsets = self._everywhere[spelling] = self._find(spelling, 0, len(self.text))
        return [at for at in offsets if where(self, at, at + len(spelling))] if where else offsets

    def _find(self, word: bytes, end: int, stop: int) -> list[int]:
        text, found = self.text, []
        while word and (at := text.find(word, end, stop)) >= 0:
            end = at + len(word)
            if text[end : end + 1] not in _LETTERS and text[at - 1 : at] not in _LETTERS:
                found.append(at)
        return found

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

    def _span(self, scope: Site) -> tuple[int, int]:
        """Return the offsets of the parts that hold a function or a class."""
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
                found = self._find(spelling, start, stop)
                yield from (at for at in found if _may_be_bound(self, at, at + len(spelling)))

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
        inner = [*self._find(b"for", start, stop)]
        inner += (each.start() for each in _pattern(":=").finditer(self.text, start, stop))
        for site in self._covering(sorted(inner), function):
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

    def _lines_by_part(self, offsets: Iterable[int]) -> dict[int, list[int]]:
        lines: dict[int, list[int]] = {}
        stop = -1
        for offset in offsets:
            if offset >= stop:
                number = self._part_at(offset)
                (at, line), stop = self._parts[number][:2], self._starts[number + 1]
            at, line = offset, line + self.text.count(b"\n", at, offset)
            lines.setdefault(number, []).append(line)
        return lines

    def _spots(self, offsets: Iterable[int]) -> list[Spot]:
        found = []
        for number, lines in self._lines_by_part(offsets).items():
            self._note_part(facts.TEXT, number)
            part = self._parts[number]
            found.append((part.key, tuple(line - part.line for line in dict.fromkeys(lines))))
        return found

    def _covering(self, offsets: Iterable[int], within: Site | None, word: str = "") -> list[Site]:
        """As `_descend`, for the lines of these offsets."""
        is_local = within and within is not self.top and not within.is_class
        found: list[Site] = []
        for number, lines in self._lines_by_part(offsets).items():
            found += _descend([within] if within and is_local else self._parse(number), lines, word)
        return found

    def _parse(self, number: int) -> list[Site]:
        part = self._parts[number]
        owners = self._parse(part.head)[:1] if part.head >= 0 else []
        if number not in self._parsed:
            # Blank lines put the code on its own lines, and a block allows a method's indentation.
            lead = b"if 1:" * (part.head >= 0) + b"\n" * (part.line - 1)
            stop = self._starts[number + 1]
            code = lead + self.text[part.start : stop]
            if part.is_class and (indent := _pattern(r"[ \t]+").match(self.text, stop)):
                code += indent[0] + b"pass" if part.head < 0 else b""
            tree = parse(code, self.path)
            nodes: list[Any] = [] if isinstance(tree, Problem) else tree.body
            if isinstance(tree, Problem):
                self._broken.add(number)
            elif not code.endswith(b"pass"):  # A class may parse only because a method follows.
                _SOUND.add(part.key)
            members = []
            if part.head >= 0 and nodes:
                members = [owner.child(node) for owner in owners for node in nodes[0].body]
                nodes = nodes[1:]
            self._parsed[number] = members + list(map(self.top.child, nodes))
        self._note_part(facts.TEXT, number)
        if number in self._broken:
            self._note(facts.FAULT)
            self._used.broken[fact(facts.FAULT, "", self._number)] = self.file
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


@cache
def in_class(where: Where) -> Where:
    """The word passes a test, and is not in a function that defines no class."""
    return lambda module, at, end: where(module, at, end) and module.may_be_in_class(at)


def is_defined(module: Module, at: int, _: int = 0) -> bool:
    return _before(module, at).endswith((b"def", b"class"))


def is_dotted(module: Module, at: int, _: int = 0) -> bool:
    return _before(module, at).endswith((b".", b"#"))


def is_assigned(module: Module, at: int, end: int) -> object:
    return followed_by(r":|,[\w., ]*= |[+|]?=(?!=)")(module, at, end)


def _may_be_bound(module: Module, at: int, end: int) -> bool:
    if module.text.startswith((b"(", b"["), end):
        return _before(module, at).endswith((b"def", b"class", b"type"))
    return module.text[at - 1 : at] not in (b".", b'"', b"'")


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


def outline_of(text: bytes, is_whole: bool = False) -> list[tuple[Any, ...]]:
    """Cut a file at its top-level definitions and its methods, unless it `is_whole`.

    Each tuple holds the fields of a `Part`.
    """
    parts: list[list[Any]] = [[0, 1, 0, "", False, -1, -1, ()]]
    at, head, indent, is_decorated = 0, -1, b"", False
    is_line_start = True
    while at < len(text):
        if not is_line_start:
            at = _skipper(indent)(text, at).end()
            if is_line_start := text.startswith(b"\n", at):
                at += 1
            elif string := _STRING.match(text, at):
                parts[-1][7] += (at,) * _may_be_a_shape(text, string)
                at = string.end()
            else:
                at += 1
            continue
        is_line_start, last = False, parts[-1]
        if not text.startswith((b" ", b"\t"), at):
            head, indent = -1, b""
        found = _DEFINITION.match(text, at)
        if text.startswith((b"from ", b"import "), at) and at > last[0]:
            parts.append([at, last[1] + text.count(b"\n", last[0], at), at, "", False, -1, -1, ()])
        elif not found:
            slot = Part._fields.index("rest" if head < 0 else "fields")
            last[slot] = at if last[slot] < 0 and not is_decorated else last[slot]
        if not found or (at == 0 and text[:1].isspace()):
            continue
        if not is_decorated:
            line = last[1] + text.count(b"\n", last[0], at)
            parts.append(last := [at, line, -1, "", False, head, -1, ()])
        is_decorated = not found[1]
        if found[1]:
            last[3:5] = found[2].decode(), found[1] == b"class"
        if head < 0 and (body := _CLASS_HEAD.match(text, at)):
            head, indent = len(parts) - 1, body[1]
    if is_whole:
        parts = [[0, 1, 0, "", False, -1, -1, tuple(at for part in parts for at in part[7])]]
    return _with_keys(text, parts)


def _with_keys(text: bytes, parts: list[list[Any]]) -> list[tuple[Any, ...]]:
    """Blank lines at the end of a part do not count. Twins get the next free key."""
    found: list[tuple[Any, ...]] = []
    taken = set()
    for part, stop in zip(parts, [*(part[0] for part in parts[1:]), len(text)], strict=True):
        owner = found[part[5]][8] if part[5] >= 0 else 0
        key = crc32(text[part[0] : stop].rstrip(), owner + len(part[7]))
        while key in taken:
            key = crc32(b"twin", key)
        taken.add(key)
        found.append((*part, key))
    return found


@cache
def _skipper(indent: bytes) -> Any:
    """Skip to a string with a shape, or to a line that starts at the margin or at `indent`."""
    strings = _STRINGS.format(":", f"|{_COLON}").encode()
    line = rb"\n(?!(?:%b)?[^\s#)\]}])" % indent
    code = rb"""[^"'#\\\n]*+"""
    return re.compile(rb"(?s)%b(?:(?:%b|%b|#[^\n]*+|\\.)%b)*+" % (code, line, strings, code)).match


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


def _extent(node: Any) -> tuple[str, int, int, int]:
    """Two nodes that start on one line differ in this."""
    is_statement = isinstance(node, ast.stmt)  # The end of a class may be in another part.
    lines, end = (0, 0) if is_statement else (node.end_lineno - node.lineno, node.end_col_offset)
    return type(node).__name__, node.col_offset, lines, end


def _descend(roots: list[Site], lines: list[int], word: str = "") -> list[Site]:
    """Return the nodes that span one of the lines, or those of them that spell a word.

    They are in the order of the source. All of an f-string's nodes count, as in Python 3.11.
    """
    first, last, found = lines[0], lines[-1], []
    # Each entry has a node, its parent's entry, its site once that is made, and if it is in an
    # f-string. Few of the nodes ever need a site.
    pending: list[list[Any]] = [[root.node, None, root, False] for root in reversed(roots)]
    pending = [entry for entry in pending if _spans(entry[0], lines)]
    while pending:
        entry = pending.pop()
        node = entry[0]
        kind: Any = type(node)
        if not word or (kind in _WORDED and _spells(node, word)):
            found.append(_site_of(entry))
        is_whole = entry[3] or kind is ast.JoinedStr
        for field in _child_fields(kind):
            value = getattr(node, field)
            for inner in reversed(value) if type(value) is list else (value,):
                end = getattr(inner, "end_lineno", None)
                if end is None or is_whole:
                    if isinstance(inner, ast.AST):
                        pending.append([inner, entry, None, is_whole])
                elif end >= first and (
                    (inner.lineno <= last and (inner.lineno <= first or _spans(inner, lines)))
                    or (type(inner) in _DECORATED and _spans(inner, lines))
                ):
                    pending.append([inner, entry, None, False])
    return found


def _site_of(entry: list[Any]) -> Site:
    way = []
    while entry[2] is None:
        way.append(entry)
        entry = entry[1]
    site: Site = entry[2]
    for entry in reversed(way):
        site = entry[2] = site.child(entry[0])
    return site


def _spells(node: Any, word: str) -> bool:
    kind = type(node)
    if kind in _SPELLINGS:
        return bool(getattr(node, _SPELLINGS[kind]) == word)
    if kind is ast.Constant:
        return isinstance(node.value, str) and word in node.value
    if kind is ast.alias:
        return word == node.asname or word in node.name.split(".")
    return _KEYWORDS[kind] == word


def _spans(node: Any, lines: list[int]) -> bool:
    is_decorated = type(node) in _DECORATED and node.decorator_list
    at = bisect_left(lines, node.decorator_list[0].lineno if is_decorated else node.lineno)
    return at < len(lines) and bool(lines[at] <= node.end_lineno)
