"""Names what an edit needs from Pydantic or `typing`, and keeps the file's imports tidy."""

import ast
import re
import sys
from collections.abc import Iterator

import libcst as cst

from schemalint.edits import EditRefused
from schemalint.rewrite.bindings import Import
from schemalint.rewrite.layout import Brackets, Style, code, walk
from schemalint.rewrite.pieces import Pieces, span_of

_LIBRARIES = ("pydantic", "typing", "typing_extensions")


class Imports:
    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self._index = pieces.index
        self._top_level = [node for node in self._index.statements if isinstance(node, Import)]
        # For each library, the names to import, each with the line of its first use.
        self._wanted: dict[str, dict[str, int]] = {"typing": {}, "pydantic": {}}

    def local_name(self, name: str, library: str, user: ast.stmt) -> str | None:
        """How a class or a function can already refer to a name from a library."""
        for node, alias in self._visible_from(user):
            if isinstance(node, ast.ImportFrom) and library in (node.module or ""):
                local = alias.asname or name
                if alias.name in (name, "*") and not self._is_rebound(local, node):
                    return local
        return None

    def original_name(self, local: str) -> str:
        aliases = (alias for node in self._top_level for alias in node.names)
        return next((alias.name for alias in aliases if alias.asname == local), local)

    def finish(self, body: str) -> None:
        """Add the imports that edits asked for, and drop those that they left unused in `body`."""
        for library, wanted in self._wanted.items():
            if names := [name for name in wanted if name == library or _count(name, body)]:
                self._add(library, names, min(wanted.values()))
        for node in self._top_level:
            if isinstance(node, ast.ImportFrom) and node.module in _LIBRARIES:
                names = [alias.asname or alias.name for alias in node.names if alias.name != "*"]
                unused = {n for n in names if _count(n, body) == 1 < _count(n, self._index.source)}
                if unused:
                    self._pieces.replace(node, _tidied(self._pieces.source(node), unused))

    def name(self, name: str, library: str, user: ast.stmt) -> str:
        """An expression for a name from `pydantic` or `typing`, which is imported if need be."""
        if local := self.local_name(name, library, user):
            return local
        line = self._index.top_of(user).lineno
        is_free = name not in self._index.names
        for node, alias in self._visible_from(user):
            is_module = isinstance(node, ast.Import) and alias.name == library
            if is_module and not (is_free and self._from(library, line)):
                return f"{alias.asname or alias.name}.{name}"
        if not is_free and library in self._index.names:
            raise EditRefused(
                f"the names {name} and {library} both mean something else in the file"
            )
        wanted = name if is_free else library
        self._wanted[library][wanted] = min(line, self._wanted[library].get(wanted, line))
        return name if is_free else f"{library}.{name}"

    def has_package(self, *prefixes: str) -> bool:
        return any(_package(node).startswith(prefixes) for node in self._top_level)

    def _visible_from(self, user: ast.stmt) -> Iterator[tuple[Import, ast.alias]]:
        top = self._index.top_of(user)
        blocks = [node for node in self._index.statements if isinstance(node, ast.Try)]
        inner = [node for block in [*blocks, top] for node in getattr(block, "body", [])]
        for node in [*self._top_level, *inner]:
            if isinstance(node, Import) and node.lineno < user.lineno:
                yield from ((node, alias) for alias in node.names)

    def _is_rebound(self, name: str, node: Import) -> bool:
        last = self._index.names.get(name, node)
        return last.lineno > node.lineno and "pydantic" not in (getattr(last, "module", "") or "")

    def _from(self, library: str, before: int) -> ast.ImportFrom | None:
        for node in self._top_level:
            if isinstance(node, ast.ImportFrom) and node.lineno < before:
                has_base = any(alias.name == "BaseModel" for alias in node.names)
                is_v1 = has_base and bool(re.search(rf"{library}[._]v1$", node.module or ""))
                if (is_v1 or node.module == library) and node.names[0].name != "*":
                    return node
        return None

    def _add(self, library: str, names: list[str], first_use: int) -> None:
        """Add to the library's own import, or else below the last one that sorts ahead of it."""
        from libcst.codemod import CodemodContext  # This takes as long to import as LibCST.
        from libcst.codemod.visitors import AddImportsVisitor, ImportItem

        own = self._from(library, first_use)
        earlier = [node for node in self._top_level if node.lineno < first_use]
        place = (1 if library in sys.stdlib_module_names else 2), library not in names, library
        ahead = own or next((node for node in earlier[::-1] if _place(node) <= place), None)
        module = own.module if own and own.module else library
        items = [ImportItem(library) if n == library else ImportItem(module, n) for n in names]
        source = self._pieces.source(own) if own else ""
        visitor = AddImportsVisitor(CodemodContext(), items)
        text = visitor.transform_module(cst.parse_module(source)).code
        if own:
            self._pieces.replace(own, _tidied(text, set()))
        elif ahead:
            gap = "\n" * (_place(ahead)[0] != place[0])
            self._pieces.insert(ahead.end_lineno or 0, f"{gap}{text.strip()}\n")
        else:
            users = (node for node in self._index.statements if node.lineno == first_use)
            first = earlier[0] if earlier else next(users)
            gap = "\n" * (not earlier or _place(earlier[0])[0] != place[0])
            self._pieces.insert(span_of(first)[0], f"{text.strip()}\n{gap}")


def _tidied(source: str, unused: set[str]) -> str:
    """A `from` import with its names in isort's order, and without the unused ones."""
    module = cst.parse_module(source)
    node = next(each for each in walk(module) if isinstance(each, cst.ImportFrom))
    written = code(node.with_changes(semicolon=cst.MaybeSentinel.DEFAULT))
    if isinstance(node.names, cst.ImportStar) or ";" in source.partition("#")[0]:
        return source
    head, inside = re.split(r"(?<=\simport)\b", written, maxsplit=1)
    aliases = re.findall(r"\w+(?:\s+as\s+\w+)?", re.sub("#.*", "", inside))
    names = Brackets("(", inside.strip().removeprefix("(").removesuffix(")"), ")", aliases)
    kept = [item for item in names.items if item.text.split()[-1] not in unused]
    names.items = sorted(kept, key=lambda item: _rank(item.text))
    line = f"{head} {names.joined()[1:-1]}"
    if "\n" in inside or not Style().fits(line):
        line = f"{head} {names.split('', Style())}"
    return source.replace(written, line) if kept else ""


def _place(node: Import) -> tuple[int, bool, str]:
    """Where isort puts an import: its section, then plain imports first, and then by name."""
    package = _package(node)
    sections = [package == "__future__", package in sys.stdlib_module_names, package != ".", True]
    return sections.index(True), isinstance(node, ast.ImportFrom), package


def _package(node: Import) -> str:
    if isinstance(node, ast.Import):
        return node.names[0].name.partition(".")[0]
    return "." if node.level else (node.module or "").partition(".")[0]


def _rank(alias: str) -> tuple[bool, bool, str]:
    """isort's order: constants, classes, then functions."""
    name = alias.split()[0]
    return not name.isupper(), not name[0].isupper(), name.lower()


def _count(name: str, text: str) -> int:
    return len(re.findall(rf"{name}\b(?<![\w.]{name})", text))
