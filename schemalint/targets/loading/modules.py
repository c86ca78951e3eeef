"""Modules that run a statement only once something needs it."""

import __future__

import ast
import builtins
import io
import linecache
import sys
import traceback
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import decode_source
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

from schemalint.errors import SchemalintError
from schemalint.rewrite.bindings import names_in_types
from schemalint.targets.interpreter import missing_module_advice
from schemalint.targets.loading.outline import Outline, Step


class LoadError(SchemalintError):
    """The user's code could not be read, or failed when it ran."""


class ProjectImports:
    """Tells a project's own modules from installed ones, without importing either."""

    def __init__(self, path: Path, root: Path) -> None:
        self._home = _import_root(path)
        folders = [folder for folder in path.parents if folder.is_relative_to(root)]
        on_path = [Path(entry).resolve() for entry in sys.path if not _is_library_folder(entry)]
        self._others = [path.parent, *folders, *(folder / "src" for folder in folders)]
        self._others += [folder for folder in on_path if folder.is_relative_to(root)]

    def add_folders(self, folders: Iterable[str]) -> None:
        """Also look where a script has pointed `sys.path`."""
        added = [Path(folder).resolve() for folder in folders]
        if not set(added) <= set(self._others):
            self._others[:0] = added

    def find(self, name: str) -> Path | None:
        """The file or folder of a top-level module, if it is the project's."""
        if name in sys.stdlib_module_names:
            return None
        beside = _module_at(self._home / name)
        if beside and beside.is_file():
            return beside
        if _is_installed(name):
            return None
        found = filter(None, (_module_at(folder / name) for folder in self._others))
        return min(found, key=Path.is_dir, default=None)


class Loader:
    """One private copy of a project's modules."""

    def __init__(
        self,
        imports: ProjectImports,
        outlines: Mapping[Path, Outline] = {},
        unsaved: Mapping[Path, str] = {},
    ) -> None:
        self.imports = imports
        self.modules: dict[Path, PartialModule] = {}
        self._outlines = {path: known for path, known in outlines.items() if path not in unsaved}
        self._unsaved = unsaved
        self._undo: ExitStack | None = None

    def revised(self, sources: Mapping[Path, str]) -> "Loader":
        """A fresh copy, in which some files have other text."""
        return Loader(self.imports, self._outlines, {**self._unsaved, **sources})

    def module(self, path: Path) -> "PartialModule":
        if path not in self.modules:
            if path not in self._outlines:
                self._outlines[path] = _read_outline(path, self._unsaved.get(path))
            module = self.modules[path] = PartialModule(self, path, self._outlines[path])
            self._lend(sys.modules, module.name, module.public)
        return self.modules[path]

    @property
    def busy(self) -> bool:
        return any(module.running for module in self.modules.values())

    @contextmanager
    def active(self) -> Iterator[None]:
        """Put the modules and their text where Pydantic looks for annotations and docstrings."""
        if self._undo:
            yield
            return
        with ExitStack() as self._undo, redirect_stdout(sys.stderr):
            self._undo.callback(setattr, self, "_undo", None)
            self._undo.callback(_forget_cached_types)
            _forget_cached_types()
            for module in self.modules.values():
                self._lend(sys.modules, module.name, module.public)
            for path, text in self._unsaved.items():
                lines = io.StringIO(text, newline=None).readlines()
                self._lend(linecache.cache, str(path), (len(text), None, lines, str(path)))
            yield

    def steps_run(self) -> list[tuple["PartialModule", Step]]:
        modules = self.modules.values()
        return [(m, m.outline.steps[position]) for m in modules for position in sorted(m.done)]

    def _lend(self, table: dict[str, Any], key: str, value: object) -> None:
        if self._undo:
            if key in table:
                self._undo.callback(table.update, {key: table[key]})
            self._undo.callback(table.pop, key, None)
            table[key] = value


class PartialModule:
    """A step's needs are found from its syntax. Any other name is provided on first use."""

    def __init__(self, loader: Loader, path: Path, outline: Outline) -> None:
        self.path = path
        self.outline = outline
        self.name = _module_name(path)
        self.public = ModuleType(self.name)
        self.done: set[int] = set()
        self.running: list[int] = []
        self._referred_to: set[str] = set()
        self._loader = loader
        self._folder = path if path.is_dir() else path.parent
        self._is_package = path.is_dir() or path.name == "__init__.py"
        self._globals = vars(self.public)
        self._globals.update(
            __file__=str(path),
            __getattr__=self._attribute,
            __builtins__=_Builtins(self._global, self._import),
        )

    def provide(self, name: str) -> bool:
        """Run the steps that define a name, and say whether it now exists."""
        if name not in self._globals:
            steps = self.outline.steps
            classes = [at + 1 for at in self.done if isinstance(steps[at].node, ast.ClassDef)]
            script_start = max(classes, default=len(steps))
            self._run(self.outline.final_value(name, script_start, hoisted=not self._loader.busy))
            self._define_classes_referred_to(self.running[-1] if self.running else len(steps))
        return name in self._globals or self._take_from_star_import(name)

    def _global(self, name: str) -> Any:
        if self.running:
            self._run(self.outline.value_before(name, self.running[-1], hoisted=False))
            self._take_from_star_import(name)
        else:
            self.provide(name)
        return self._globals[name] if name in self._globals else vars(builtins)[name]

    def _attribute(self, name: str) -> Any:
        if not name.startswith("__") or self.outline.binding(name):
            if self.provide(name):
                return self._globals[name]
            if self._is_package and (path := _module_at(self._folder / name)):
                return self._loader.module(path).public
        raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

    def _take_from_star_import(self, name: str) -> bool:
        if name in self._globals or name in vars(builtins) or self.outline.binding(name):
            return name in self._globals
        for step in reversed(self.outline.binding("*")):
            position = self.outline.steps.index(step)
            if isinstance(step.node, ast.ImportFrom) and position not in self.running:
                with self._attempt(position):
                    source = self._import(step.node.module or "", None, None, "*", step.node.level)
                    if hasattr(source, name):
                        self._globals[name] = getattr(source, name)
                        return True
        return False

    def _run(self, wanted: Sequence[int]) -> None:
        flags = __future__.annotations.compiler_flag * self.outline.postponed_annotations
        for position in self.outline.with_needs(wanted, self.done):
            if position not in self.done:
                self.done.add(position)
                node = self.outline.steps[position].node
                with self._attempt(position):
                    if sys.version_info >= (3, 14):
                        self._prepare_annotations(node, position)
                    code = compile(ast.Module([node], []), self.path, "exec", flags, True)
                    exec(code, self._globals)

    def _prepare_annotations(self, node: ast.stmt, position: int) -> None:
        """From Python 3.14, a forward reference is looked up without asking `_Builtins`."""
        self._referred_to |= names_in_types(node)
        self._define_classes_referred_to(position)
        for field in node.body if isinstance(node, ast.ClassDef) else ():
            if isinstance(field, ast.AnnAssign):
                for name in sorted(names_in_types(field.annotation, in_type=True)):
                    self._run(self.outline.value_before(name, position, hoisted=False))

    def _define_classes_referred_to(self, end: int) -> None:
        for name in sorted(self._referred_to - self._globals.keys()):
            if any(isinstance(step.node, ast.ClassDef) for step in self.outline.binding(name)):
                self._run(self.outline.value_before(name, end, hoisted=False))

    @contextmanager
    def _attempt(self, position: int) -> Iterator[None]:
        self.running.append(position)
        try:
            with self._loader.active():
                yield
        except LoadError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self.path)]
            line = lines[-1] if lines else self.outline.steps[position].node.lineno
            problem = f"{shown(self.path)}:{line}: {describe(error)}"
            if isinstance(error, ModuleNotFoundError):
                problem += f". {missing_module_advice(sys.executable)}"
            raise LoadError(problem) from error
        finally:
            self.running.pop()

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        parts = name.split(".") if name else []
        if level:
            package = [self._folder, *self._folder.parents][level - 1]
            top = _module_at(package)
        elif top := self._find_in_project(parts[0]):
            package = top.parent if top.name == "__init__.py" else top.with_suffix("")
            parts = parts[1:]
        elif name == "typing" and sys.version_info < (3, 12):
            return _typing()
        else:
            return builtins.__import__(name, None, None, fromlist)
        path = _module_at(package.joinpath(*parts))
        if top is None or path is None:
            raise ModuleNotFoundError(f"No module named {'.' * level + name!r}")
        return self._loader.module(path if fromlist else top).public

    def _find_in_project(self, name: str) -> Path | None:
        imports = self._loader.imports
        if name not in sys.stdlib_module_names and not _is_installed(name):
            original = list(sys.path)
            try:
                self._run(self.outline.path_extensions)
                imports.add_folders(entry for entry in sys.path if entry not in original)
            finally:
                sys.path[:] = original
        return imports.find(name)


class _Builtins(dict[str, Any]):
    """Python looks here for a global that does not exist, which is the cue to define it."""

    def __init__(self, find: Callable[[str], Any], importer: Callable[..., ModuleType]) -> None:
        special = {name: value for name, value in vars(builtins).items() if name.startswith("__")}
        super().__init__(special, __import__=importer)
        self._find = find

    def __missing__(self, name: str) -> Any:
        return self._find(name)


@cache
def _typing() -> ModuleType:
    """Before Python 3.12, Pydantic can only describe the TypedDict of typing_extensions."""
    vars(module := ModuleType("typing")).update(vars(typing))
    with suppress(ImportError):
        from typing_extensions import TypedDict, is_typeddict

        vars(module).update(TypedDict=TypedDict, is_typeddict=is_typeddict)
    return module


def shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def describe(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")


def _read_outline(path: Path, unsaved: str | None) -> Outline:
    if path.is_dir():
        return Outline([])
    try:
        text = decode_source(path.read_bytes()) if unsaved is None else unsaved
        return Outline(ast.parse(text, path).body)
    except SyntaxError as error:
        raise LoadError(f"{shown(path)}:{error.lineno or 1}: SyntaxError: {error.msg}") from error
    except (OSError, ValueError, RecursionError) as error:
        raise LoadError(f"{shown(path)}: {describe(error)}") from error


def _module_at(stem: Path) -> Path | None:
    """A package's `__init__.py`, a module's file or a namespace package's folder."""
    for file in (stem / "__init__.py", stem.parent / f"{stem.name}.py"):
        if file.is_file():
            return file
    return stem if stem.is_dir() else None


def _module_name(path: Path) -> str:
    """The name that a file is imported by, altered if it would hide a library."""
    parts = path.relative_to(_import_root(path)).with_suffix("").parts
    hides = parts[0] in sys.stdlib_module_names or _is_installed(parts[0])
    return "_" * hides + ".".join(parts).removesuffix(".__init__")


def _import_root(path: Path) -> Path:
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
    return (packages[-1] if packages else path).parent


def _is_installed(name: str) -> bool:
    return PathFinder.find_spec(name, list(filter(_is_library_folder, sys.path))) is not None


def _is_library_folder(entry: str) -> bool:
    return str(entry).endswith(("site-packages", "dist-packages"))


def _forget_cached_types() -> None:
    """`typing` answers `Optional[Literal[2, 1]]` with an earlier `Optional[Literal[1, 2]]`."""
    for clear_cache in vars(typing)["_cleanups"]:
        clear_cache()
