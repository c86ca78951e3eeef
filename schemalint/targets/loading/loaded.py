"""The value that `FILE:NAME` names, and where it came from."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, TypeAdapter

from schemalint.rewrite.bindings import Import, names_in_types, names_read_on_validation
from schemalint.targets.loading.modules import Loader, LoadError, ProjectImports, describe, shown
from schemalint.targets.loading.outline import Step
from schemalint.targets.models import is_model, is_record, rebuild, record_schema

T = TypeVar("T")
KINDS = "a Pydantic 2 model (a subclass of BaseModel), a dataclass, a TypedDict or a dict"


@dataclass(frozen=True)
class Definition:
    """Where a `class` statement is."""

    path: Path
    qualified_name: str
    line: int


class Loaded:
    """A module-level value of any type. A subclass checks and builds one kind in `_complete`."""

    def __init__(self, loader: Loader, path: Path, name: str) -> None:
        self.loader = loader
        self.path = path
        self.name = name
        with loader.active():
            self.value = self._look_up()
            self._complete()

    @classmethod
    def load(cls, path: Path, name: str) -> Self:
        """Run what the value and its validators need, and nothing else."""
        path = _existing(path)
        try:
            loaded = cls(Loader(ProjectImports(path)), path, name)
            loaded.prepare_validators()
        except LoadError as error:
            raise LoadError(f"can't load {name}: {error}") from error
        return loaded

    def revised(self, sources: Mapping[Path, str]) -> Self:
        """The same name, loaded afresh as if some files held other text."""
        return type(self)(self.loader.revised(sources), self.path, self.name)

    def prepare_validators(self) -> None:
        """Run what validators will need, so that a fault shows before any call is paid for."""
        seen: set[Step] = set()
        while fresh := [(m, step) for m, step in self.loader.steps_run() if step not in seen]:
            for module, step in fresh:
                seen.add(step)
                for name in sorted(names_read_on_validation(step.node)):
                    module.provide(name)

    @property
    def files(self) -> list[Path]:
        return [path for path in self.loader.modules if path.is_file()]

    @property
    def statements(self) -> list[ast.stmt]:
        """Those that have run so far, imports aside."""
        nodes = (step.node for _, step in self.loader.steps_run())
        return [node for node in nodes if not isinstance(node, Import)]

    def definition(self, cls: type) -> Definition | None:
        for module, step in reversed(self.loader.steps_run()):
            classes = dict(_classes_in([step.node])) if module.name == cls.__module__ else {}
            if node := classes.get(cls.__qualname__):
                return Definition(module.path, cls.__qualname__, node.lineno)
        return None

    def resolved(self, build: Callable[[], T]) -> T:
        """Call something that evaluates annotations, and define the names that it misses."""
        with self.loader.active():
            try:
                return build()
            except LoadError:
                raise
            except Exception as error:
                if isinstance(error, NameError) and self._provide_missing(error.name or ""):
                    return self.resolved(build)
                steps = self.loader.module(self.path).outline.binding(self.name)
                line = f":{steps[-1].node.lineno}" if steps else ""
                raise LoadError(f"{shown(self.path)}{line}: {describe(error)}") from error

    def _complete(self) -> None:
        pass

    def _provide_missing(self, name: str) -> bool:
        users = (m for m, step in self.loader.steps_run() if name in names_in_types(step.node))
        return any(name not in vars(module.public) and module.provide(name) for module in users)

    def _look_up(self) -> object:
        module, file = self.loader.module(self.path), shown(self.path)
        outer, *inner = self.name.split(".")
        steps = module.outline.binding(outer)
        if len(steps) > 1 and all(s.hoisted and isinstance(s.node, ast.ClassDef) for s in steps):
            lines = ", ".join(str(step.node.lineno) for step in steps)
            raise LoadError(f"{file} has several classes of that name, on lines {lines}")
        found: object = getattr(module.public, outer) if module.provide(outer) else None
        for part in inner:
            found = getattr(found, part, None)
        if found is None:
            classes = [name for name, _ in _classes_in(step.node for step in module.outline.steps)]
            known = f"; it has {', '.join(classes[:8])}" if classes else ""
            raise LoadError(f"{file} has no such class{_suggestion(self.name, classes) or known}")
        return found


class LoadedClass(Loaded):
    """A dict or a list is loaded too, and left as it is: it may be a JSON Schema."""

    json_schema: dict[str, Any]

    def _complete(self) -> None:
        value: Any = self.value
        self.model = value
        if is_record(value):
            self.adapter = self.resolved(lambda: _adapter(value))
            self.json_schema = self.resolved(lambda: record_schema(self.adapter, value))
        elif is_model(value) and value is not BaseModel:
            self.resolved(lambda: rebuild(value))
            self.json_schema = self.resolved(value.model_json_schema)
        elif not isinstance(value, dict | list):
            raise LoadError(f"{shown(self.path)}: {self.name} is not {KINDS}")


def load_class(path: Path, name: str) -> LoadedClass:
    return LoadedClass.load(path, name)


def load_function(spec: str) -> Callable[..., Any]:
    """The function in `FILE:NAME`. What its body needs is run when it is first called."""
    file, name = split_spec(spec, "FILE:FUNCTION")
    path = _existing(file)
    module = Loader(ProjectImports(path)).module(path)
    function: Callable[..., Any] | None = getattr(module.public, name, None)
    if not callable(function):
        nodes = [step.node for step in module.outline.steps]
        known = ", ".join(node.name for node in nodes if isinstance(node, ast.FunctionDef))
        raise LoadError(f"{file} has no function {name!r} (it has: {known or 'none'})")
    return function


def split_spec(spec: str, form: str = "FILE:CLASS, such as schema.py:Answer") -> tuple[Path, str]:
    file, _, name = spec.rpartition(":")
    if not file or not all(part.isidentifier() for part in name.split(".")):
        raise LoadError(f"expected {form}, but got {spec!r}")
    return Path(file.removesuffix(":")).expanduser(), name


def _existing(path: Path) -> Path:
    if not path.is_file():
        files = [str(file) for file in path.parent.glob("*.py")]
        dotted = Path(*str(path).split(".")).with_suffix(".py") if path.name else path
        files += [str(dotted)] if dotted.is_file() else []
        raise LoadError(f"{path}: no such file{_suggestion(str(path), files)}")
    return path.resolve()


def _classes_in(nodes: Iterable[ast.AST], prefix: str = "") -> Iterator[tuple[str, ast.ClassDef]]:
    for node in nodes:
        if isinstance(node, ast.ClassDef):
            yield prefix + node.name, node
            yield from _classes_in(node.body, f"{prefix}{node.name}.")
        elif isinstance(node, ast.If | ast.Try | ast.ExceptHandler):
            yield from _classes_in(ast.iter_child_nodes(node), prefix)


def _suggestion(wanted: str, known: Iterable[str]) -> str:
    by_folded = {name.casefold(): name for name in known}
    inner = [name for name in by_folded if name.endswith(f".{wanted.casefold()}")]
    near = inner or get_close_matches(wanted.casefold(), by_folded, n=1)
    return f"; did you mean {by_folded[near[0]]}?" if near else ""


def _adapter(_record: type, /) -> TypeAdapter[Any]:
    _made: TypeAdapter[Any] = TypeAdapter(_record)
    _made.rebuild()
    return _made
