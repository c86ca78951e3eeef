"""Gives a JSON text or a Python dict another value. What stays the same keeps its text."""

import ast
import json
import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import libcst as cst

from schemalint.edits import EditRefused
from schemalint.rewrite.bindings import bound_names, read_names
from schemalint.rewrite.files import split_lines
from schemalint.rewrite.layout import Brackets, Element, Style
from schemalint.rewrite.pieces import FileIndex, index_of

_GAP = re.compile(r"(?P<comma>\s*,)?(?P<comment>[ \t]*#[^\r\n]*)?(?P<lead>.*)", re.S)
_COMPUTED = "that part of the schema is computed"
_CLOSING = re.compile(r"(?:\s|#.*)*\)")


def rewrite_json(text: str, old: Any, new: Any) -> str:
    """JSON's syntax is nearly a part of Python's, whose parser says where each value is."""
    enclosed = f"(\n{text}\n)"
    with warnings.catch_warnings(action="ignore"):  # about escapes that only JSON has
        node = ast.parse(enclosed, mode="eval").body
    return _Writer(enclosed, {}, None).written(node, old, new)[2:-2]


def rewrite_python(text: str, name: str, own_lines: Collection[int], old: Any, new: Any) -> str:
    """`own_lines` start the statements that compute the value. Only their constants may change."""
    index = FileIndex(text)
    others = [each for each in index.statements if each.lineno not in own_lines]
    shared = {read for each in others for read in read_names(each)} - {name}
    constants = {
        bound: each.value
        for each in index.statements
        if isinstance(each, ast.Assign | ast.AnnAssign) and each.value
        for bound in bound_names(each) - shared
    }
    writer = _Writer(text, constants, Style(index.quote))
    return writer.written(constants[name], old, new) if name in constants else text


def rewrite_entries(text: str, holder: Any, old: dict[Any, Any], new: dict[Any, Any]) -> str:
    """Change the entries of a dict, the arguments of a call or the value of an assignment.

    An argument goes by its keyword or its position. A decorator's bare name becomes a call.
    """
    writer = _Writer(text, {}, Style(index_of(text).quote))
    written = writer.with_entries(holder, old, new)
    if not writer.is_complete:
        raise EditRefused(_COMPUTED)
    return written


class Anew(str):
    """A text that takes the place of any expression. Other text is added to a computed one."""


class Spans:
    """Where the nodes of a text's syntax tree are."""

    def __init__(self, text: str) -> None:
        self._text, self._lines = text, split_lines(text)
        self.starts = [0, *accumulate(map(len, self._lines))]

    def of(self, node: Any) -> tuple[int, int]:
        def offset(line: int, column: int) -> int:
            return self.starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())

        return offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)

    def head(self, offset: int) -> str:
        """The line up to an offset."""
        return self._text[self._text.rfind("\n", 0, offset) + 1 : offset]

    def tail(self, offset: int) -> str:
        return self._text[offset:].partition("\n")[0]

    def margin(self, offset: int) -> str:
        return self.head(offset).removesuffix(self.head(offset).lstrip())


@dataclass
class _Entry:
    text: str
    lead: str = ""  # the space and the lines of comment above it
    comment: str = ""  # on its last line


class _Writer:
    """A value that is computed is left as it is, so the caller must check the result."""

    is_complete = True  # No value that was to change has been left.

    def __init__(self, text: str, constants: Mapping[str, ast.expr], style: Style | None) -> None:
        self._text, self._constants, self._style = text, constants, style
        self._spans = Spans(text)
        self._span, self._margin = self._spans.of, self._spans.margin
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indents = re.findall(r"^[ \t]+(?=\S)", text, re.M)
        self._unit = indents[0] if indents else "    "
        self._splices: dict[tuple[int, int], str] = {}

    def written(self, node: ast.expr, old: Any, new: Any) -> str:
        self._splices[self._span(node)] = self._value(node, old, new)
        text = self._text
        for (start, end), part in sorted(self._splices.items(), reverse=True):
            text = text[:start] + part + text[end:]
        return text

    def with_entries(self, holder: Any, old: dict[Any, Any], new: dict[Any, Any]) -> str:
        start, end = self._span(holder)
        if isinstance(holder, ast.Assign | ast.AnnAssign):
            left = holder.targets[-1] if isinstance(holder, ast.Assign) else holder.annotation
            start = self._text.index("=", self._span(left)[1])
            head = self._spans.head(start) + "= "
            text = "= " + self._value(holder.value, old[0], new[0], (self._margin(start), head))
        elif not isinstance(holder, ast.Dict):
            text = self._call(holder, old, new)
        elif all(holder.keys) and len(holder.keys) == len(old):
            text = self._object(holder, old, new)
        else:
            raise EditRefused(_COMPUTED)
        return self._text[:start] + text + self._text[end:]

    def _call(self, node: Any, old: dict[Any, Any], new: dict[Any, Any]) -> str:
        start, end = self._span(node)
        source = self._text[start:end] + ("" if isinstance(node, ast.Call) else "()")
        call = cst.ensure_type(cst.parse_expression(f"({source})"), cst.Call)
        if any(each.star for each in call.args):
            raise EditRefused(_COMPUTED)
        keywords = {each.arg: each.value for each in getattr(node, "keywords", ())}
        values = dict(enumerate(getattr(node, "args", ()))) | keywords
        listed, margin = Brackets.of(call), self._margin(start) + self._unit
        items = dict(zip(values, listed.items, strict=True))
        for key, value in new.items():
            head = f"{key}=" if isinstance(key, str) else ""
            if key not in old:
                items[key] = Element(head + self._fresh(value, margin, len(margin + head)))
            elif old[key] != value:
                place = margin, margin + head
                items[key].text = head + self._value(values[key], old[key], value, place)
        keys = sorted(new, key=lambda key: isinstance(key, str))  # Positions come first.
        listed.items = [items[key] for key in keys]
        head, tail = self._spans.head(start), self._spans.tail(end)
        text = listed.between(head, tail, self._style or Style())
        return text.removeprefix(head).removesuffix(tail)

    def _value(self, node: Any, old: Any, new: Any, place: tuple[str, str] | None = None) -> str:
        """`place` has the margin and the start of the line on which the value will stand."""
        start, end = self._span(node)
        margin, head = place or (self._margin(start), self._spans.head(start))
        if json.dumps(old) == json.dumps(new):
            return self._text[start:end]
        if isinstance(new, Anew):
            return self._fresh(new, margin, len(head))
        if isinstance(node, ast.Name) and node.id in self._constants:
            constant = self._constants[node.id]
            self._splices[self._span(constant)] = self._value(constant, old, new)
            return self._text[start:end]
        if isinstance(node, ast.Dict) and isinstance(new, dict) and old:
            if all(node.keys) and len(node.keys) == len(old):
                return self._object(node, old, new)
        elif isinstance(node, ast.List) and isinstance(new, list) and old:
            if len(node.elts) == len(old):
                return self._list(node, old, new)
        elif isinstance(node, ast.Constant | ast.Dict | ast.List | ast.UnaryOp) or not self._style:
            self._refuse_computed([node])
            return self._fresh(new, margin, len(head))
        elif isinstance(old, str) and isinstance(new, str):
            added = self._style.added_to(self._text[start:end], old, new, margin)
            return re.sub(r"\r?\n", self._newline, added)
        self.is_complete = False
        return self._text[start:end]

    def _object(self, node: Any, old: dict[str, Any], new: dict[str, Any]) -> str:
        spans = [self._member_span(*pair) for pair in zip(node.keys, node.values, strict=True)]
        entries, gap = self._entries(node, spans), self._margin(spans[0][0])
        places = {key: at for at, key in enumerate(old)}
        gone = [key for key in old if key not in new]
        colon = self._text[self._span(node.keys[0])[1] : self._span(node.values[0])[0]]
        is_split = node.keys[0].lineno > node.lineno
        column = gap if is_split else gap + self._unit  # A long entry gets a line of its own.
        chosen = []
        for key, value in new.items():
            was = key if key in old else next((k for k in gone if _is_renamed(old[k], value)), None)
            if was is None:
                head = self._fresh(key) + (":" if colon == ":" else ": ")
                chosen.append(_Entry(head + self._fresh(value, gap, len(column + head))))
                continue
            at, gone = places[was], [each for each in gone if each != was]
            (start, after), (before, end) = self._span(node.keys[at]), self._span(node.values[at])
            head = self._text[start:after] if was == key else self._fresh(key)
            place = (gap, f"{column}{head}: ") if isinstance(value, str) else None
            text = self._value(node.values[at], old[was], value, place)
            if isinstance(value, str) and value != old[was]:  # it brings its own parentheses
                entries[at].text = f"{head}: {text}"
            else:
                tail = self._text[end : spans[at][1]]
                entries[at].text = head + self._text[after:before] + text + tail
            chosen.append(entries[at])
        if any(entry not in entries for entry in chosen):
            self._refuse_computed([node.values[places[key]] for key in gone])
        return self._joined(node, spans, chosen)

    def _refuse_computed(self, replaced: list[ast.expr]) -> None:
        """Writing a value anew would freeze whatever was computed in it."""
        computed = ast.Name | ast.Call | ast.JoinedStr | ast.Attribute | ast.BinOp
        parts = (part for each in replaced for part in ast.walk(each))
        if self._style and any(isinstance(part, computed) for part in parts):
            raise EditRefused("a part that would be written anew is computed")

    def _list(self, node: ast.List, old: list[Any], new: list[Any]) -> str:
        spans = [self._span(each) for each in node.elts]
        entries, gap = self._entries(node, spans), self._margin(spans[0][0])
        same = {json.dumps(value): entry for value, entry in zip(old, entries, strict=True)}
        chosen = []
        for at, value in enumerate(new):
            if entry := same.get(json.dumps(value)):
                chosen.append(entry)
            elif at < len(old) and old[at] not in new:
                entries[at].text = self._value(node.elts[at], old[at], value)
                chosen.append(entries[at])
            else:
                chosen.append(_Entry(self._fresh(value, gap, len(gap))))
        if any(entry not in entries for entry in chosen):
            pairs = zip(node.elts, entries, strict=True)
            self._refuse_computed([part for part, entry in pairs if entry not in chosen])
        return self._joined(node, spans, chosen)

    def _entries(self, node: ast.expr, spans: list[tuple[int, int]]) -> list[_Entry]:
        gaps = self._gaps(node, spans)
        return [
            _Entry(self._text[start:end], gaps[at]["lead"], gaps[at + 1]["comment"] or "")
            for at, (start, end) in enumerate(spans)
        ]

    def _gaps(self, node: ast.expr, spans: list[tuple[int, int]]) -> list[Any]:
        start, end = self._span(node)
        edges = [start + 1, *(edge for span in spans for edge in span), end - 1]
        pairs = zip(edges[::2], edges[1::2], strict=True)
        return [_GAP.match(self._text[left:right]) for left, right in pairs]

    def _joined(self, node: ast.expr, spans: list[tuple[int, int]], entries: list[_Entry]) -> str:
        start, end = self._span(node)
        first, *inner, last = self._gaps(node, spans)
        is_split = "\n" in first["lead"]
        new_line = self._newline + self._margin(spans[0][0])
        usual = new_line if is_split else inner[0]["lead"] if inner else " "
        parts = []
        for at, entry in enumerate(entries):
            lead = entry.lead if is_split and entry.lead else usual if at else first["lead"]
            lead = usual if "#" in lead and not entry.lead else lead
            comma = "," if at < len(entries) - 1 or last["comma"] else ""
            parts.append(lead + entry.text + comma + entry.comment)
        inside: str = (first["comment"] or "") + "".join(parts) + last["lead"]
        if self._style and not is_split and "#" not in inside:
            margin = self._margin(start)
            line = self._spans.head(start) + inside + "},"
            if "\n" in inside or not self._style.fits(line):
                texts = [each.text.replace("\n", f"\n{self._unit}") for each in entries]
                inside = self._split(texts, margin)
        return self._text[start] + inside + self._text[end - 1]

    def _fresh(self, value: Any, margin: str = "", column: int = 0) -> str:
        """On one line if it fits after `column`."""
        style, inner = self._style, margin + self._unit
        if isinstance(value, dict | list):
            heads = [f"{self._fresh(k)}: " if isinstance(value, dict) else "" for k in value]
            values = value.values() if isinstance(value, dict) else value
            pairs = zip(heads, values, strict=True)
            texts = [head + self._fresh(each, inner, len(inner + head)) for head, each in pairs]
            inside = ", ".join(texts)
            is_flat = not style and self._text.strip("()\r\n").count("\n") == 0
            if not is_flat and ("\n" in inside or not Style().fits(f"{' ' * column}[{inside}],")):
                inside = self._split(texts, margin)
            return f"{{{inside}}}" if isinstance(value, dict) else f"[{inside}]"
        if style is None:
            return json.dumps(value, ensure_ascii=False)
        text = style.literal(value)
        if isinstance(value, str) and column and not style.fits(f"{' ' * column}{text},"):
            text = style.paragraph(value, margin)
            is_bare = " " in value and "\n" not in text
            text = f"(\n{inner}{text}\n{margin})" if is_bare else text
            return text.replace("\n", self._newline)
        return text

    def _split(self, texts: list[str], margin: str) -> str:
        lead = self._newline + margin + self._unit
        end = ("," if self._style else "") + self._newline + margin
        return ",".join(lead + text for text in texts) + end

    def _member_span(self, key: ast.expr, value: ast.expr) -> tuple[int, int]:
        """With any parentheses around the value."""
        (start, after), (before, end) = self._span(key), self._span(value)
        for _ in range(re.sub("#.*", "", self._text[after:before]).count("(")):
            end = closing.end() if (closing := _CLOSING.match(self._text, end)) else end
        return start, end


def _is_renamed(old: Any, new: Any) -> bool:
    """Whether two fields' schemas may be one field's. A wrong guess only costs layout."""
    return isinstance(old, dict) and isinstance(new, dict) and old.get("type") == new.get("type")
