"""A file under edit, and the bodies of its classes.

Only the top-level statements that change are parsed with LibCST.
"""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import islice, takewhile
from typing import Any

import libcst as cst

from schemalint.edits import EditRefused
from schemalint.rewrite.bindings import bound_names
from schemalint.rewrite.files import split_lines
from schemalint.rewrite.layout import Heading, Style, code, regrouped, walk

Line = cst.SimpleStatementLine
NameOf = Callable[[cst.CSTNode], str | None]


def field_name(statement: cst.CSTNode) -> str | None:
    match statement:
        case Line(body=[cst.AnnAssign(target=cst.Name(value=name), annotation=annotation)]):
            is_field = not name.startswith("_") and "ClassVar" not in code(annotation.annotation)
            return name if is_field and name != "model_config" else None
    return None


class ClassBody:
    """Moves, adds and removes the statements of a class. Comments go along, and blank lines stay.

    `name_of` says which statements are members, and what each is called.
    """

    def __init__(self, node: cst.ClassDef, name_of: NameOf) -> None:
        if not isinstance(node.body, cst.IndentedBlock):
            raise EditRefused(f"{node.name.value} is written on one line")
        self.node = node
        self._name_of = name_of
        self._statements: list[Any] = list(node.body.body)
        members = [statement for statement in self._statements if name_of(statement)]
        self._usual_gap = _gap(members[1]) if len(members) > 1 else []

    @property
    def members(self) -> dict[str, Line]:
        return {name: line for line in self._statements if (name := self._name_of(line))}

    def get(self, name: str) -> Line:
        line: Line = self._statements[self._position(name)]
        return line

    def has_docstring(self, name: str) -> bool:
        return self._end_of(self._position(name)) > self._position(name) + 1

    def put(self, name: str, line: Line) -> None:
        self._statements[self._position(name)] = line

    def move(self, name: str, before: str | None) -> None:
        if name != before and (before or len(self.members) > 1):
            self._insert(self.remove(name), before)
            self._check_definitions_come_first(name)

    def remove(self, name: str) -> list[Line]:
        start = self._position(name)
        end = self._end_of(start)
        block = self._statements[start:end]
        del self._statements[start:end]
        if start < len(self._statements):
            follower = self._statements[start]
            was_first = start == 0 or next(iter(self.members.values()), None) is follower
            if was_first or (self._name_of(follower) and _gap(block[0])):
                self._statements[start] = _with_gap(follower, _gap(block[0]))
        return block

    def add(self, text: str, before: str | None) -> None:
        self._insert([cst.ensure_type(cst.parse_statement(text), Line)], before)

    def reorder(self, names: Sequence[str]) -> None:
        """`names` are all the members. Those that stand in groups keep their headings."""
        leads = {
            name: Heading(bool(_gap(line)), line.leading_lines[len(_gap(line)) :])
            for name, line in self.members.items()
        }
        opening = _gap(next(iter(self.members.values())))
        for name in names:
            self.move(name, None)
        for name, lead in regrouped(leads, names).items():
            gap = opening if name == names[0] else [cst.EmptyLine(indent=False)] * lead.gap
            self.put(name, self.get(name).with_changes(leading_lines=[*gap, *lead.comments]))

    def set_docstring(self, literal: str) -> None:
        """An empty `literal` removes it."""
        old = self._statements.pop(0) if _is_docstring(self._statements[0]) else None
        if self._statements and bool(old) != bool(literal):
            gap = [cst.EmptyLine(indent=False)] if literal else []
            self._statements[0] = _with_gap(self._statements[0], gap)
        if literal or not self._statements:
            body = [cst.Expr(cst.SimpleString(literal)) if literal else cst.Pass()]
            self._statements.insert(0, old.with_changes(body=body) if old else Line(body))

    def block(self) -> cst.BaseSuite:
        return self.node.body.with_changes(body=self._statements)

    def _insert(self, block: Sequence[Line], before: str | None) -> None:
        gap = self._usual_gap
        if before is not None:
            position = self._position(before)
            gap = _gap(self._statements[position])
            self._statements[position] = _with_gap(self._statements[position], self._usual_gap)
        elif self.members:
            position = self._end_of(self._position(list(self.members)[-1]))
        else:
            position = len(self._statements)
        self._statements[position:position] = [_with_gap(block[0], gap), *block[1:]]

    def _position(self, name: str) -> int:
        found = [at for at, line in enumerate(self._statements) if self._name_of(line) == name]
        if len(found) != 1:
            owner = self.node.name.value
            raise EditRefused(f"{name} is inherited, or not declared once on a line of {owner}")
        return found[0]

    def _end_of(self, position: int) -> int:
        following = self._statements[position + 1 : position + 2]
        return position + 1 + any(map(_is_docstring, following))

    def _check_definitions_come_first(self, name: str) -> None:
        later = self._statements[self._position(name) + 1 :]
        defined = {s.name.value for s in later if isinstance(s, cst.ClassDef | cst.FunctionDef)}
        for part in walk(self.get(name)) if defined else ():
            if isinstance(part, cst.Name) and part.value in defined:
                raise EditRefused(f"{name} can't come before {part.value}, which it uses")


def _is_docstring(statement: cst.CSTNode) -> bool:
    match statement:
        case Line(body=[cst.Expr(value=cst.SimpleString() | cst.ConcatenatedString())]):
            return True
    return False


def _gap(statement: Any) -> list[cst.EmptyLine]:
    return list(takewhile(lambda line: line.comment is None, statement.leading_lines))


def _with_gap(statement: Any, gap: Sequence[cst.EmptyLine]) -> Any:
    comments = statement.leading_lines[len(_gap(statement)) :]
    return statement.with_changes(leading_lines=[*gap, *comments])


class FileIndex:
    """What the original text holds, and where."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.lines = split_lines(source)
        self.newline = next(iter(re.findall(r"\r\n|\n|\r", source[:10_000])), "\n")
        try:
            self.statements = ast.parse(source).body
        except (SyntaxError, ValueError, RecursionError) as error:
            raise EditRefused(f"the file does not parse: {error}") from error
        self.classes = {node: top for top in self.statements for node in _classes_in(top)}

    @cached_property
    def names(self) -> dict[str, ast.stmt]:
        """The statement that last binds each module-level name."""
        return {name: top for top in self.statements for name in bound_names(top)}

    @cached_property
    def quote(self) -> str:
        openings = re.findall(r"""[=(\[] ?(["'])""", self.source)
        return "'" if openings.count("'") > openings.count('"') else '"'

    def top_of(self, node: ast.stmt) -> ast.stmt:
        """The top-level statement that holds a node."""
        return next(top for top in self.statements if node.lineno <= span_of(top)[1])

    def find_class(self, name: str, line: int | None = None) -> ast.ClassDef:
        named = [node for node in self.classes if node.name == name.rpartition(".")[2]]
        found = [node for node in named if node.lineno == line] or named
        if len(found) != 1:
            raise EditRefused(f"the file has {'several classes' if found else 'no class'} {name}")
        return found[0]


@lru_cache(maxsize=32)
def index_of(source: str) -> FileIndex:
    return FileIndex(source)


class Pieces:
    def __init__(self, source: str) -> None:
        self.index = index_of(source)
        self._bodies: dict[ast.ClassDef, ClassBody] = {}
        self._texts: dict[tuple[int, int], str] = {}  # by the span of the lines that they replace
        self._parse = cache(_parse)  # a statement must keep its nodes while it is edited

    def source(self, top: ast.stmt) -> str:
        start, end = span_of(top)
        return self._texts.get((start, end), "".join(self.index.lines[start:end]))

    def parsed(self, top: ast.stmt) -> cst.Module:
        return self._parse(self.source(top))

    def replace(self, top: ast.stmt, text: str) -> None:
        ended = text and self.source(top).endswith(("\n", "\r"))
        text = text.rstrip("\r\n") + ("\n" if ended else "")
        self._texts[span_of(top)] = re.sub(r"\r?\n", self.index.newline, text)

    def insert(self, after_line: int, text: str) -> None:
        span = after_line, after_line
        self._texts[span] = self._texts.get(span, "") + text.replace("\n", self.index.newline)

    def body(self, node: ast.ClassDef, name_of: NameOf = field_name) -> ClassBody:
        if node not in self._bodies:
            top = self.index.classes[node]
            classes = (part for part in walk(self.parsed(top)) if isinstance(part, cst.ClassDef))
            found = next(islice(classes, list(_classes_in(top)).index(node), None))
            self._bodies[node] = ClassBody(found, name_of)
        return self._bodies[node]

    def style(self, node: ast.stmt) -> Style:
        """The style of a class's body, or of another top-level statement."""
        if not isinstance(node, ast.ClassDef):
            return Style(self.index.quote)
        piece = self.parsed(self.index.classes[node])
        column = node.body[0].col_offset * len(piece.default_indent[0].expandtabs(4))
        return Style(self.index.quote, piece.default_indent, column, piece.default_newline)

    def text(self) -> str:
        texts, lines = dict(self._texts), list(self.index.lines)
        for top in {self.index.classes[node] for node in self._bodies}:
            bodies = [
                body for node, body in self._bodies.items() if self.index.classes[node] is top
            ]
            texts[span_of(top)] = self.parsed(top).visit(_BodyWriter(bodies)).code
        for (start, end), text in sorted(texts.items(), reverse=True):
            lines[start:end] = [text]
        return "".join(lines)


class _BodyWriter(cst.CSTTransformer):
    def __init__(self, bodies: list[ClassBody]) -> None:
        self._bodies = {body.node: body for body in bodies}

    def on_visit(self, node: cst.CSTNode) -> bool:
        return node not in self._bodies and not isinstance(node, cst.SimpleStatementLine)

    def leave_ClassDef(self, original_node: cst.ClassDef, updated_node: cst.ClassDef) -> Any:
        body = self._bodies.get(original_node)
        return original_node.with_changes(body=body.block().visit(self)) if body else updated_node


@lru_cache(maxsize=256)
def _parse(text: str) -> cst.Module:
    try:
        return cst.parse_module(text)
    except (cst.ParserSyntaxError, RecursionError) as error:
        raise EditRefused("the statement to edit can't be parsed on its own") from error


def span_of(node: ast.stmt) -> tuple[int, int]:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    return first - 1, node.end_lineno or first


def _classes_in(node: ast.AST) -> Iterator[ast.ClassDef]:
    if isinstance(node, ast.ClassDef):
        yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _classes_in(child)
