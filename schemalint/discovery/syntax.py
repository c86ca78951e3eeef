"""Parse Python with `ast`, whichever version of Python it was written for."""

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from schemalint.schema.model import Place, Problem

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# Code without one of these uses nothing that Python 3.12, 3.13 or 3.14 added.
_NEWER_SIGN = r"""\b(?:(?:def|class)\s+\w+\s*\[|type\s+\w|except\b|(?i:r?[ft]r?)["'])"""


def parse(source: bytes, path: Path = Path()) -> ast.Module | Problem:
    """Syntax that is newer than the running Python is read as its nearest older form."""
    text = source.decode()
    tree = _parse(text, path)
    if isinstance(tree, Problem) and (older := _in_older_syntax(text)):
        return _parse(older, path)
    return tree


def last_name(node: ast.AST) -> str:
    """Return `c` for `c`, `a.b.c`, `c[T]` and `c(...)`."""
    while isinstance(node, ast.Subscript | ast.Call):
        node = node.value if isinstance(node, ast.Subscript) else node.func
    return getattr(node, "id", None) or getattr(node, "attr", "")


def written(node: ast.AST) -> str:
    """Return the dotted name that an expression ends in."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([last_name(node), *reversed(parts)])


def source_of(node: ast.AST) -> str:
    try:
        return ast.unparse(node)
    except (RecursionError, ValueError):
        return "..."


def _parse(text: str, path: Path) -> ast.Module | Problem:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        place = Place(path, max(error.lineno or 1, 1), max(error.offset or 1, 1))
        return Problem(place, f"syntax error: {error.msg}")
    except ValueError as error:
        return Problem(Place(path, 1), f"syntax error: {error}")
    except (RecursionError, MemoryError):
        return Problem(Place(path, 1), "nested too deeply for Python to parse")


def _in_older_syntax(text: str) -> str | None:
    """Rewrite valid code for Python 3.11, with every other token left in its place.

    LibCST knows the grammar of every release, so it decides what is valid.
    """
    # LibCST's parser has no limit on nesting, and would overflow the stack.
    if not re.search(_NEWER_SIGN, text) or re.search(
        r"(?:[(\[{][^()\[\]{}]*+){100}|[^\n]{20000}", text
    ):
        return None
    import libcst
    from libcst.metadata import MetadataWrapper, PositionProvider

    try:
        spans = MetadataWrapper(libcst.parse_module(text), True).resolve(PositionProvider)
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, RecursionError):
        return None
    starts = [0, 0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    offsets = {
        node: tuple(starts[at.line] + at.column for at in (span.start, span.end))
        for node, span in spans.items()
    }
    letters = list(text)
    # An inner node comes first, so that the change to an outer one has the last word.
    for node in sorted(offsets, key=lambda node: offsets[node][1] - offsets[node][0]):
        for start, end, new in _older_form(node, offsets, text):
            rest = re.sub(r"[^\n]", " ", text[start + len(new) : end])
            letters[start:end] = [*new, *("\\\n" if c == "\n" else c for c in rest)]
    return "".join(letters)


def _older_form(node: Any, offsets: dict[Any, Any], text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the spans of a node to overwrite, each with the text that its blank starts with."""
    start, end = offsets[node]
    match type(node).__name__:
        case "TypeParameters":
            yield offsets[node.lbracket][0], offsets[node.rbracket][1], ""
        case "TypeAlias":
            yield start, offsets[node.name][1], node.name.value
        case "TemplatedString":
            yield start, start + len(node.start), node.start.lower().replace("t", "f")
        case "FormattedStringExpression" | "TemplatedStringExpression":
            if re.search(r"""["'\\#\n]""", text[start:end]):
                yield start, end, "{_}" if "\n" not in text[start : start + 3] else ""
        case "ExceptHandler" | "ExceptStarHandler" if getattr(node.type, "lpar", True) == ():
            yield offsets[node.type][0], offsets[node.type][1], "_"
