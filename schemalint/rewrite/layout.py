"""Lays out new code. What is too long gets an item a line, which Black and Ruff leave alone."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import libcst as cst

from schemalint.edits import EditRefused, Label

LINE_LENGTH = 88

_MOST_PARTS = 100  # of a string: libcst nests them, and would run out of stack
_PRINTER = cst.Module([])
_BETWEEN_ITEMS = re.compile(r"(?:[\s,\\]|#.*)*")


@dataclass(frozen=True)
class Style:
    """`column` is where statements start. Their text is handled as if it started at 0."""

    quote: str = '"'
    unit: str = "    "
    column: int = 0
    newline: str = "\n"

    def fits(self, line: str) -> bool:
        return self.column + len(line.expandtabs(4)) <= LINE_LENGTH

    def literal(self, value: Label | None) -> str:
        if not isinstance(value, str):
            return repr(value)
        other = "'" if self.quote == '"' else '"'
        quote = other if value.count(self.quote) > value.count(other) else self.quote
        escaped = ("\\" + quote if char == quote else repr(char)[1:-1] for char in value)
        return quote + "".join(escaped) + quote

    def paragraph(self, text: str, margin: str) -> str:
        """A long string, in parts that each have a line. A line of the text starts a part."""
        parts = self._wrapped(text, margin + self.unit)
        if len(parts) == 1 or self.fits(margin + self.unit + self.literal(text)):
            return self.literal(text)
        if len(parts) > _MOST_PARTS:
            flush = (escaped(part).replace(" \n", " \\n") for part in self._wrapped(text, ""))
            ended = (part if part.endswith("\n") else f"{part}\\\n" for part in flush)
            return '"""\\\n' + "".join(ended) + '"""'
        lines = "".join(f"{margin}{self.unit}{self.literal(part)}\n" for part in parts)
        return f"(\n{lines}{margin})"

    def added_to(self, expression: str, old: str, new: str, margin: str) -> str:
        """An expression for `new` that keeps `expression`, whose value is `old`, as a part."""
        core = next((each for each in (old, old.rstrip(), old.strip()) if each and each in new), "")
        if not core:
            raise EditRefused("the description is computed, so it can be added to but not replaced")
        head, _, tail = new.partition(core)
        node = ast.parse(f"({expression})", mode="eval").body
        is_simple = isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript)
        is_text = isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "op", 0), ast.Add)
        if not is_simple and not (is_text and core == old and "\n" not in expression):
            expression = f"({expression})"
        if core != old:
            expression += ".rstrip()" if core == old.rstrip() else ".strip()"
        parts = [head and self.literal(head), expression, tail and self.literal(tail)]
        line = " + ".join(filter(None, parts))
        if self.fits(f"{margin}description={line},") and "\n" not in line:
            return line
        inner = margin + self.unit
        parts = [head and self.paragraph(head, inner), expression]
        parts.append(tail and self.paragraph(tail, inner))
        return f"(\n{inner}" + f"\n{inner}+ ".join(filter(None, parts)) + f"\n{margin})"

    def docstring(self, text: str) -> str:
        first, *others = escaped(text).split("\n")
        indent = self.unit * (self.column // len(self.unit.expandtabs(4)))
        lines = [first, *(line and indent + line for line in others), *([indent] if others else [])]
        return f'"""{self.newline.join(lines)}"""'

    def _wrapped(self, text: str, margin: str) -> list[str]:
        parts = [""]
        for word in re.findall(r"[^ \n]* *\n+|[^ \n]+ *| +", text):
            is_full = parts[-1] and not self.fits(margin + self.literal(parts[-1] + word))
            if is_full or parts[-1].endswith("\n"):
                parts.append("")
            parts[-1] += word
        return parts

    def parse(self, text: str) -> Any:
        """The one small statement in a text."""
        line = cst.parse_statement(re.sub(r"\r?\n", self.newline, f"{text}\n"))
        return cst.ensure_type(line, cst.SimpleStatementLine).body[0]


@dataclass
class Element:
    text: str
    comment: str = ""  # any that follow it, with the space before them


class Brackets:
    """The items of a call, a subscript or an import. `inside` is the text that they are in."""

    def __init__(self, opening: str, inside: str, closing: str, items: Iterable[str]) -> None:
        self._opening, self._closing = opening, closing
        self._was_split = "\n" in inside
        comment, inside = _comments_and_rest(inside)
        self._start = Element("", comment)
        self.items: list[Element] = []
        for text in items:
            comment, inside = _comments_and_rest(inside[len(text) :])
            self.items.append(Element(text, comment))

    @classmethod
    def of(cls, node: cst.Call | cst.Subscript) -> Self:
        text = code(node.with_changes(lpar=[], rpar=[]))
        if isinstance(node, cst.Call):
            start = text.index("(", len(code(node.func))) + 1
            bare = {
                "comma": cst.MaybeSentinel.DEFAULT,
                "whitespace_after_arg": cst.SimpleWhitespace(""),
            }
            items = [code(argument.with_changes(**bare)) for argument in node.args]
        else:
            start = text.index("[", len(code(node.value))) + 1
            items = [code(element.slice) for element in node.slice]
        return cls(text[:start], text[start:-1], text[-1], items)

    def reorder(self, items: list[Element]) -> None:
        """Set the items. A comment on a line of its own goes with the items below it."""
        below = []
        for item in [self._start, *self.items]:
            item.comment, *lines = item.comment.replace("\r", "").split("\n")
            below.append([line for line in lines if line.strip()])
        leads = {item.text: Heading(False, below[at]) for at, item in enumerate(self.items)}
        moved = regrouped(leads, [item.text for item in items if item.text in leads])
        above = [moved[item.text].comments if item.text in moved else [] for item in items]
        for item, comments in zip([self._start, *items], [*above, below[-1]], strict=True):
            item.comment = "\n".join([item.comment, *comments])
        self.items = items

    def joined(self) -> str:
        return self._opening + ", ".join(item.text for item in self.items) + self._closing

    def split(self, margin: str, style: Style) -> str:
        lines = "".join(f"{margin}{style.unit}{item.text},{item.comment}\n" for item in self.items)
        return f"{self._opening}{self._start.comment}\n{lines}{margin}{self._closing}"

    def fits(self, head: str, tail: str, style: Style) -> bool:
        """Whether it can be on one line, between two texts."""
        line = head.rpartition("\n")[2] + self.joined() + tail.partition("\n")[0]
        return not self.items or (style.fits(line) and not self._was_split and "\n" not in line)

    def between(self, head: str, tail: str, style: Style, *, split: bool = False) -> str:
        if self.fits(head, tail, style) and not split:
            return head + self.joined() + tail
        line = head.rpartition("\n")[2]
        return head + self.split(line.removesuffix(line.lstrip()), style) + tail


def spread(node: cst.CSTNode, style: Style, margin: str, beside: str) -> str:
    """An expression, split from the outside in until it fits on a line with the text `beside`."""
    text, inner = code(node), margin + style.unit
    if "\n" not in text and style.fits(margin + beside + text):
        return text
    match node:
        case cst.Lambda(body=cst.Call(func=cst.Attribute(value=cst.Dict() as mapping))):
            return _an_entry_a_line(mapping, style, margin).join(around(node, mapping))
        case cst.Lambda(
            body=cst.IfExp(test=cst.Comparison(left=sought, comparisons=[within])) as choice
        ) if isinstance(within.comparator, cst.Set) and isinstance(within.operator, cst.In):
            entries = _an_entry_a_line(within.comparator, style, inner)
            steps = code(choice.body), f"if {code(sought)}", f"in {entries}"
            lines = f"\n{inner}".join([*steps, f"else {code(choice.orelse)}"])
            body = f"(\n{inner}{lines}\n{margin})"
            return text if "#" in text or choice.lpar else body.join(around(node, choice))
        case cst.BinaryOperation(operator=cst.BitOr()) if "#" not in text:
            lines = f"\n{inner}| ".join(spread(each, style, inner, "| ") for each in members(node))
            return f"(\n{inner}{lines}\n{margin})"
        case cst.Subscript() | cst.Call() if parts := arguments(node):
            brackets = Brackets.of(node)
            for item, part in zip(brackets.items, parts, strict=True):
                keyword = item.text.removesuffix(code(part))
                item.text = keyword + spread(part, style, inner, f"{keyword},")
            split = brackets.split(margin, style)
            is_lone = isinstance(node, cst.Subscript) and len(parts) == 1  # a comma makes a tuple
            return re.sub(r",(\s*\])$", r"\1", split) if is_lone else split
    return text


def _an_entry_a_line(braces: cst.Dict | cst.Set, style: Style, margin: str) -> str:
    entries = Brackets("{", "", "}", [])
    bare = (each.with_changes(comma=cst.MaybeSentinel.DEFAULT) for each in braces.elements)
    entries.items = [Element(code(each)) for each in bare]
    return entries.split(margin, style)


def arguments(node: cst.Call | cst.Subscript) -> list[cst.BaseExpression]:
    if isinstance(node, cst.Call):
        return [argument.value for argument in node.args]
    return [cst.ensure_type(element.slice, cst.Index).value for element in node.slice]


def members(node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """The operands of `|`."""
    if isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.BitOr):
        return [*members(node.left), *members(node.right)]
    return [node]


def around(statement: cst.CSTNode, part: cst.BaseExpression) -> tuple[str, str]:
    """A statement's text before and after one of its parts."""
    mark = cst.SimpleString("'\0'", lpar=part.lpar, rpar=part.rpar)
    head, _, tail = code(statement.deep_replace(part, mark)).partition(mark.value)
    return head, tail


def code(node: cst.CSTNode) -> str:
    return _PRINTER.code_for_node(node)


def walk(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Stands in for `libcst.matchers`, which takes longer to import than the rest of libcst."""
    yield node
    for child in node.children:
        yield from walk(child)


def is_named(node: cst.CSTNode, *names: str) -> bool:
    """Whether a call or a subscript is of one of the names, with or without a module."""
    if isinstance(node, cst.Call | cst.Subscript):
        head = node.func if isinstance(node, cst.Call) else node.value
        return code(head).rpartition(".")[2] in names
    return False


def escaped(text: str) -> str:
    """For use between triple quotes, where line breaks stand as they are."""
    plain = "".join(char if char == "\n" else repr(char)[1:-1] for char in text)
    return re.sub(r'"(?="|\Z)', r'\\"', plain)


def _comments_and_rest(text: str) -> tuple[str, str]:
    rest = _BETWEEN_ITEMS.sub("", text, count=1)
    return re.sub(r"[,\\]|(#.*)", r"\1", text.removesuffix(rest)).rstrip(), rest


class Heading(NamedTuple):
    """What stands above a member: a blank line or none, and then lines of comment."""

    gap: bool
    comments: Sequence[Any]


def regrouped(leads: Mapping[str, Heading], order: Sequence[str]) -> dict[str, Heading]:
    """The leads for a new order. A group that is split has its heading above each part."""
    groups = _groups(leads)
    group_of = {name: group for group in groups for name in group}
    is_spaced = any(leads[group[0]].gap for group in groups[1:])
    moved = {}
    for previous, name in zip([None, *order], order, strict=False):
        group = group_of[name]
        has_heading = len(groups) > 1 and not all(leads[each].comments for each in group)
        heading = leads[group[0]].comments if has_heading else []
        own = [] if has_heading and name == group[0] else leads[name].comments
        opens = previous not in group
        moved[name] = Heading(opens and is_spaced, [*(heading if opens else []), *own])
    return moved


def _groups(leads: Mapping[str, Heading]) -> list[list[str]]:
    """Blank lines divide them. Failing that, comments do, if they stand above several members."""
    names = list(leads)
    by_gap = _split(names, [leads[name].gap for name in names])
    by_comment = _split(names, [bool(leads[name].comments) for name in names])
    are_headings = leads[names[0]].comments and all(len(group) > 1 for group in by_comment[:-1])
    return by_comment if len(by_gap) == 1 and are_headings else by_gap


def _split(names: list[str], starts: list[bool]) -> list[list[str]]:
    edges = [at for at, start in enumerate(starts) if start or at == 0]
    return [names[start:end] for start, end in zip(edges, [*edges[1:], None], strict=True)]
