"""The text files of a repository, searched by word, with the Python ones parsed on demand."""

import ast
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from schemalint.discovery import notebooks
from schemalint.discovery.files import tracked_files, walk_folder
from schemalint.edits import EditRefused
from schemalint.finding import relative
from schemalint.rewrite.bindings import Comprehension, Function

MAX_FILES = 200_000
MAX_TEXT_BYTES = 2_000_000  # A longer file that is not Python is taken to be data.

_PYTHON = (".py", ".pyi", ".pyw", ".wsgi", notebooks.SUFFIX)
_IMPORT = re.compile(r"(?:from [\w.]+ +import|import|%run)(?:\\\n|[^\n(#])*(?:\([^)]*\))?")
_NOT_THE_USERS = {".git", ".ipynb_checkpoints", "__pycache__", "node_modules", "site-packages"}
_NOT_THE_USERS |= {".venv"}


@dataclass(frozen=True)
class Use:
    """A place that an edit may break. If `breaks` is set, the edit is known to break it."""

    path: Path
    line: int
    text: str
    reason: str  # It reads on from the place, as in "app.py:7 reads `why`".
    breaks: bool = False
    data: ast.Call | ast.Dict | None = None  # This lists the fields, so it can be mended.

    def __str__(self) -> str:
        return f"{notebooks.where(self.path, self.line)} {self.reason}"

    @classmethod
    def at(
        cls, node: Any, reason: str, breaks: bool = False, data: ast.Call | ast.Dict | None = None
    ) -> "Use":
        file = file_of(node)
        return cls(file.path, node.lineno, file.line(node.lineno), reason, breaks, data)


class File:
    """A text file. Each node of its tree knows its parent and its file."""

    def __init__(self, path: Path, text: str, repository: "Repository | None" = None) -> None:
        self.path, self.text, self._repository = path, text, repository
        self.definition = cache(self._definition)

    @property
    def is_python(self) -> bool:
        is_script = re.match(r"#!.*(python|\buv\b)", self.text) or (
            not self.path.suffix and re.search(r"(?m)^(import|from) \w", self.text)
        )
        return self.path.suffix.lower() in _PYTHON or bool(is_script)

    @cached_property
    def nodes(self) -> list[Any]:
        """All nodes, or none if the file is not Python that can be parsed."""
        try:
            with warnings.catch_warnings(action="ignore"):
                nodes: list[Any] = [ast.parse(self.text)] if self.is_python else []
        except (SyntaxError, ValueError, RecursionError):
            return []
        for node in nodes:
            node.file = self
            for child in ast.iter_child_nodes(node):
                if child._fields:  # Operators and contexts are shared by all trees.
                    vars(child)["parent"] = node
                    nodes.append(child)
        return nodes

    @cached_property
    def _by_name(self) -> dict[str, list[Any]]:
        found = defaultdict(list)
        for node in self.nodes:
            if not isinstance(node, ast.Call | ast.Subscript):
                found[name_of(node)].append(node)
        return found

    @cached_property
    def imports(self) -> list[set[str]]:
        """The words of each import, in doctests too. A dot stands for a package with no name."""
        found = _IMPORT.findall(self.text)
        return [set(re.findall(r"\w+|\*|(?<=[ .])\.(?= )", statement)) for statement in found]

    def named(self, name: str) -> list[Any]:
        """The variables, attributes, parameters, imports and definitions that have this name."""
        return self._by_name.get(name, [])

    def line(self, number: int) -> str:
        return re.split(r"\r\n|\n|\r", self.text)[number - 1].strip()

    def search(self, pattern: str, reason: str, breaks: bool = False) -> Iterator[Use]:
        """The first line that matches, if any."""
        if found := re.search(pattern, self.text):
            number = self.text.count("\n", 0, found.start()) + 1
            yield Use(self.path, number, self.line(number)[:200], reason, breaks)

    def _definition(self, name: str, seen: tuple["File", ...] = ()) -> Any:
        """The class, function or value that a name stands for, in this file or an imported one."""
        for node in reversed(self.named(name)):
            is_bound = isinstance(node, Function) or is_store(node)
            if isinstance(node, ast.ClassDef) or (is_bound and scope_of(node) is self.nodes[0]):
                if isinstance(node, ast.ClassDef | Function):
                    return node
                if isinstance(parent(node), ast.Assign | ast.AnnAssign) and is_store(node):
                    return parent(node).value
        for alias in (*self.named(name), *self.named("*")):
            if isinstance(alias, ast.alias) and self not in seen:
                original = name if alias.name == "*" else alias.name
                source = self.imported(alias, original)
                if source and (found := source._definition(original, (*seen, self))):
                    return found
        return None

    def imported(self, alias: ast.alias, name: str = "") -> "File | None":
        """The file that an import takes `name` from, or without a name the module itself."""
        statement = parent(alias)
        parts = [getattr(statement, "module", None), None if name else alias.name]
        module = ".".join(filter(None, parts)).replace(".", "/")
        if level := getattr(statement, "level", 0):
            module = self.path.parents[level - 1].joinpath(module).as_posix().lstrip("/")
        return self._repository.module(module, self) if self._repository and module else None


class Repository:
    """The files that git tracks or would add, from its root. `texts` stand in for some of them.

    Outside git, the root is the outermost project or working directory that holds `path`.
    """

    def __init__(self, path: Path, texts: Mapping[Path, str] | None = None) -> None:
        self.root = repository_root(path)
        self._texts = {each.resolve(): text for each, text in (texts or {}).items()}
        self._with_word: dict[str, list[File]] = {}

    @cached_property
    def files(self) -> dict[Path, File]:
        paths = {*_tracked(self.root), *_not_ignored(self.root), *self._texts}
        texts = {path: self._texts.get(path) or _read(path) for path in sorted(paths)}
        return {path: File(path, text, self) for path, text in texts.items() if text}

    def revised(self, texts: Mapping[Path, str]) -> "Repository":
        """The same repository with other texts for some files. Nothing is read again."""
        other = Repository(self.root / "file")
        known = {path: file.text for path, file in self.files.items()}
        known |= {path.resolve(): text for path, text in texts.items()}
        other.files = {path: File(path, text, other) for path, text in known.items()}
        return other

    def files_with(self, word: str) -> list[File]:
        if word not in self._with_word:
            pattern = re.compile(rf"{re.escape(word)}(?<!\w.{{{len(word)}}})(?!\w)", re.S)
            holding = (file for file in self.files.values() if word in file.text)
            self._with_word[word] = [file for file in holding if pattern.search(file.text)]
        return self._with_word[word]

    def importers(self, module: File, name: str) -> list[File]:
        """The files that have a word, and may import it from a module or through other modules.

        This goes by their text alone, so that no other file is parsed.
        """
        sources, found = [module], {module}
        candidates = {*self.files_with(name), *self._star_importers}
        marks = [mark + name for mark in ".'\""]
        qualifying = {file for file in candidates if any(mark in file.text for mark in marks)}
        for file in candidates:
            is_dynamic = "importlib" in file.text or "runpy" in file.text
            if module.path.name in file.text or (is_dynamic and file in qualifying):
                sources += [file] * (file.path.stem == "__init__" and file is not module)
                found.add(file)
        for source in sources:
            path = source.path
            is_package = path.stem == "__init__"
            stem = path.parent.name if is_package else path.stem
            for file in candidates.difference(sources):
                stems = {stem, "."} if is_package and path.parent in file.path.parents else {stem}
                for words in (each for each in file.imports if each & stems):
                    if name in words or "*" in words:
                        sources += [file] * (file not in sources)
                        found.add(file)
                    elif "run" in words or file in qualifying:
                        found.add(file)
        return sorted(found, key=lambda file: (file is not module, file.path))

    @cached_property
    def _star_importers(self) -> list[File]:
        return [file for file in self.files.values() if "import *" in file.text]

    def class_at(self, path: Path, name: str, line: int | None) -> ast.ClassDef | None:
        """The class of this name that starts on the line, or else the last one in the file."""
        path = path.resolve()
        file = self.files.setdefault(path, File(path, _read(path), self))
        found = [n for n in file.named(name.rpartition(".")[2]) if isinstance(n, ast.ClassDef)]
        return max(found, key=lambda node: (node.lineno == line, node.lineno), default=None)

    def module(self, tail: str, importer: File) -> File | None:
        """Of the modules whose path ends so, the one that is nearest to the importing file."""
        endings = (f"/{tail}.py", f"/{tail}/__init__.py")
        named = self._modules.get(tail.rpartition("/")[2], ())
        return max(
            (file for file in named if file.path.as_posix().endswith(endings)),
            key=lambda file: (
                len(os.path.commonpath([file.path.parent, importer.path])),
                -len(file.path.parts),
            ),
            default=None,
        )

    @cached_property
    def _modules(self) -> dict[str, list[File]]:
        found = defaultdict(list)
        for path, file in self.files.items():
            found[path.parent.name if path.stem == "__init__" else path.stem].append(file)
        return found


def repository_root(path: Path) -> Path:
    folders, working = path.resolve().parents, Path.cwd().resolve()
    if root := next((folder for folder in folders if (folder / ".git").exists()), None):
        return root
    wide = (Path.home(), folders[-1])
    projects = [f for f in folders if (f / "pyproject.toml").exists() or f == working]
    return next((folder for folder in reversed(projects) if folder not in wide), folders[0])


def _tracked(root: Path) -> list[Path]:
    paths = map(Path, tracked_files(root) or ())
    return [path for path in paths if _NOT_THE_USERS.isdisjoint(path.relative_to(root).parts)]


def _not_ignored(root: Path) -> list[Path]:
    found = list(map(Path, islice(walk_folder(root, _is_not_the_users), MAX_FILES + 1)))
    if len(found) > MAX_FILES:
        raise EditRefused(f"{relative(root)} has more than {MAX_FILES:,} files to search")
    return found


def _is_not_the_users(path: Path) -> bool:
    return path.name in _NOT_THE_USERS or os.access(path / "pyvenv.cfg", os.F_OK)


def _read(path: Path) -> str:
    """The text of a file, the code of a notebook, or nothing if the file is binary."""
    with suppress(OSError):
        if path.is_file() and (path.suffix in _PYTHON or path.stat().st_size <= MAX_TEXT_BYTES):
            data = path.read_bytes()
            if data.startswith((b"\xff\xfe", b"\xfe\xff")):
                return data.decode("utf-16", "replace")
            with suppress(SyntaxError, ValueError, LookupError):
                if path.suffix in _PYTHON:
                    return notebooks.source_of_file(str(path), data)
            return "" if b"\0" in data else data.decode("utf-8-sig", "replace")
    return ""


def file_of(node: Any) -> File:
    file: File = node.file
    return file


def parent(node: Any) -> Any:
    return getattr(node, "parent", None)


def ancestors(node: Any) -> Iterator[Any]:
    while node := parent(node):
        yield node


def scope_of(node: Any) -> Any:
    scopes = Function | ast.Lambda | ast.ClassDef | ast.Module | Comprehension
    return next((each for each in ancestors(node) if isinstance(each, scopes)), None)


def is_store(node: Any) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def name_of(node: Any) -> str:
    """The last name in a node: `c` for `a.b.c`, `a.c(1)`, `c[int]`, `def c` or `import b as c`."""
    match node:
        case ast.Call(func=inner) | ast.Subscript(value=inner):
            return name_of(inner)
        case ast.alias():
            return node.asname or node.name
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
            return name
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return name
    return ""


def text_of(node: Any) -> str:
    """The value of a string literal, or nothing for any other node."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def definition_of(node: Any) -> Any:
    """What a name, or an attribute of an imported module, stands for in the repository."""
    file = file_of(node)
    if isinstance(node, ast.Attribute):
        aliases = [*file.named(name_of(node.value)), *file.named(ast.unparse(node.value))]
        modules = (file.imported(each) for each in aliases if isinstance(each, ast.alias))
        return next((module.definition(node.attr) for module in modules if module), None)
    if isinstance(node, ast.Subscript):
        return definition_of(node.value)
    return file.definition(node.id) if isinstance(node, ast.Name) else None
