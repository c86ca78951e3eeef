"""The value that `FILE:NAME` names, and where it came from."""

import ast
import dataclasses
import inspect
import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsFloat, TypeVar

from schemalint.rewrite.bindings import Import, names_in_types, names_read_on_validation
from schemalint.targets.interpreter import Resident, home_of, plain, run_in
from schemalint.targets.loading.modules import Loader, LoadError, ProjectImports, describe, shown
from schemalint.targets.loading.outline import Step

if TYPE_CHECKING:
    from typing import Self

    from schemalint.targets.models import Reader

T = TypeVar("T")
KINDS = "a Pydantic 2 model (a subclass of BaseModel), a dataclass, a TypedDict or a dict"


@dataclasses.dataclass(frozen=True)
class Definition:
    """Where a `class` statement is."""

    path: Path
    qualified_name: str
    line: int


class NoPydantic(LoadError):
    """The interpreter lacks Pydantic 2, which makes the schema of a dataclass or a TypedDict."""


class Loaded(Resident):
    """A module-level value of any type. A subclass checks and builds one kind in `_complete`."""

    def __init__(self, loader: Loader, path: Path, name: str) -> None:
        self.loader = loader
        self.path = path
        self.name = name
        with loader.active():
            self.value = self._look_up()
            self._complete()

    @classmethod
    def load(cls, path: Path, name: str, python: Path | None = None) -> "Self":
        """Run what the value and its validators need, and nothing else, in that interpreter."""
        place = _located(path)
        try:
            loaded: Self = run_in(python, _load, cls, *place, name)
            loaded.prepare_validators()
        except LoadError as error:
            raise type(error)(f"can't load {name}: {error}") from error
        return loaded

    def revised(self, sources: Mapping[Path, str]) -> "Self":
        """The same name, loaded afresh as if some files held other text."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The first load has given them.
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

    @property
    def code(self) -> list[str]:
        """The same statements, as their own version of Python prints them."""
        return [ast.unparse(node) for node in self.statements]

    @property
    def assignment(self) -> tuple[Path, set[int]]:
        """The file that assigns the name, and the lines of its statements that have run."""
        steps = self.loader.steps_run()
        assigning = (
            module.path
            for module, step in steps
            if isinstance(step.node, ast.Assign | ast.AnnAssign) and self.name in step.binds
        )
        path = next(assigning, self.path)
        return path, {step.node.lineno for module, step in steps if module.path == path}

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
    """A dict or a list is loaded too, and has no `reader`: it may be a JSON Schema."""

    reader: "Reader | None" = None
    json_schema: dict[str, Any]

    @property
    def document(self) -> Any:
        """A dict or a list as JSON data."""
        try:
            return json.loads(json.dumps(self.value, allow_nan=False))
        except (TypeError, ValueError, RecursionError) as error:
            raise LoadError(f"{self.path.name}:{self.name} is not JSON data: {error}") from None

    def definition_of(self, name: str | None = None) -> Definition | None:
        """Where the class is, or one within it."""
        assert self.reader is not None
        return self.definition(self.reader.classes[name] if name else self.model)

    def _complete(self) -> None:
        self.model: Any = self.value
        if isinstance(self.model, dict | list | tuple):
            return
        wrong_kind = f"{shown(self.path)}: {self.name} is not {KINDS}"
        try:
            from schemalint.targets.models import Reader, is_readable
        except ImportError:
            is_record = dataclasses.is_dataclass(self.model) or hasattr(self.model, "__total__")
            raise (NoPydantic if is_record else LoadError)(wrong_kind) from None
        if not is_readable(self.model):
            raise LoadError(wrong_kind)
        self.reader = self.resolved(lambda: Reader.built(self.model))
        self.json_schema = self.resolved(self.reader.json_schema)


def load_class(path: Path, name: str, python: Path | None = None) -> LoadedClass:
    """Where the project has no Pydantic, a dataclass or a TypedDict is read with ours."""
    with suppress(NoPydantic):
        return LoadedClass.load(path, name, python)
    return LoadedClass.load(path, name)


def _load(kind: type[Loaded], path: Path, root: Path, name: str) -> Any:
    return kind(Loader(ProjectImports(path, root)), path, name)


class LoadedFunction(Resident):
    """What the body of a function needs is run when it is first called."""

    def __init__(self, path: Path, root: Path, name: str) -> None:
        module = Loader(ProjectImports(path, root)).module(path)
        self.function: Any = getattr(module.public, name, None)
        if not callable(self.function):
            nodes = [step.node for step in module.outline.steps]
            known = ", ".join(node.name for node in nodes if isinstance(node, ast.FunctionDef))
            raise LoadError(f"{shown(path)} has no function {name!r} (it has: {known or 'none'})")

    def attributes(self) -> dict[str, object]:
        """What a function that stands in for it must have."""
        name = getattr(self.function, "__name__", type(self.function).__name__)
        found: dict[str, object] = {"__name__": name}
        with suppress(OSError, TypeError, ValueError):
            parameters = [
                p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else None)
                for p in inspect.signature(self.function).parameters.values()
            ]
            found["__signature__"] = inspect.Signature(parameters)
            found["source"] = inspect.getsource(self.function)
        return found

    def call(self, *arguments: Any) -> Any:
        return _scores(self.function(*arguments))


def _scores(result: Any) -> Any:
    """A number may be of a library's own kind, such as NumPy's."""
    if isinstance(result, Mapping):
        return {str(name): _scores(each) for name, each in result.items()}
    is_foreign = isinstance(result, SupportsFloat) and type(result) not in (bool, int)
    return float(result) if is_foreign else plain(result)


def load_function(spec: str, python: Path | None = None) -> Callable[..., Any]:
    """The function in `FILE:NAME`, or one that calls it in another interpreter."""
    file, name = split_spec(spec, "FILE:FUNCTION")
    loaded = run_in(python, LoadedFunction, *_located(file), name)
    if home_of(loaded) is None:
        function: Callable[..., Any] = loaded.function
        return function
    stand_in = partial(loaded.call)
    vars(stand_in).update(loaded.attributes())
    return stand_in


def split_spec(spec: str, form: str = "FILE:CLASS, such as schema.py:Answer") -> tuple[Path, str]:
    file, _, name = spec.rpartition(":")
    if not file or not all(part.isidentifier() for part in name.split(".")):
        raise LoadError(f"expected {form}, but got {spec!r}")
    return Path(file.removesuffix(":")).expanduser(), name


def _located(path: Path) -> tuple[Path, Path]:
    """The file, and the root of its project."""
    from schemalint.discovery.files import project_root  # The project's interpreter lacks it.

    if not path.is_file():
        files = [str(file) for file in path.parent.glob("*.py")]
        dotted = Path(*str(path).split(".")).with_suffix(".py") if path.name else path
        files += [str(dotted)] if dotted.is_file() else []
        raise LoadError(f"{path}: no such file{_suggestion(str(path), files)}")
    return path.resolve(), project_root(path.resolve()).resolve()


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
