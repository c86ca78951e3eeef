"""Finds the project's Python interpreter, and runs functions of ours in it.

Nothing is installed there, and it may be Python 3.10. So this module, and each that it runs, may
import only the standard library, each other, and the Pydantic that the project may have.
"""

import ast
import atexit
import dataclasses
import enum
import inspect
import io
import os
import pickle
import re
import shutil
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar, cast

from schemalint.errors import SchemalintError

P = ParamSpec("P")
T = TypeVar("T")
START = Path(__file__).with_name("start.py")
_ENVIRONMENTS = (".venv", "venv", "env", ".env")
_READY = b"schemalint is ready\n"
_PROTOCOL = 5  # Every supported version of Python reads it.


def executable(python: Path | None) -> Path:
    """The interpreter that a path, a name or an environment's folder stands for. None is ours."""
    if python is None:
        return Path(sys.executable)
    python = Path(python).expanduser()
    python = python.absolute() if python.exists() else python  # Any other is looked for on PATH.
    if found := _python_in(python) if python.is_dir() else _program(python):
        return found
    raise SchemalintError(f"--python: {python} is no interpreter, and no folder that has one")


def find_python(*specs: object) -> Path:
    """That of the active virtual environment, or of the one nearest to the first `FILE:NAME`."""
    spec = next(filter(None, specs), ".")
    near = Path(re.sub(r"(\.py|\.json):.*", r"\1", str(spec))).expanduser()
    active = [os.environ.get("VIRTUAL_ENV")]
    if os.environ.get("CONDA_DEFAULT_ENV") != "base":  # Conda activates that in every shell.
        active.append(os.environ.get("CONDA_PREFIX"))
    nearby = [folder / name for folder in _project_folders(near) for name in _ENVIRONMENTS]
    pythons = map(_python_in, [*map(Path, filter(None, active)), *nearby])
    return next(filter(None, pythons), executable(None))


def _project_folders(near: Path) -> list[Path]:
    """From a file up to the top of its project, and then the working directory."""
    folders = [(near := near.resolve()), *near.parents]
    top = 1
    for at, folder in enumerate(folders):
        if (folder / ".git").exists():
            return [*folders[: at + 1], Path.cwd()]
        if folder == Path.cwd() or (folder / "pyproject.toml").is_file():
            top = at
    return [*folders[: top + 1], Path.cwd()]


def _python_in(folder: Path) -> Path | None:
    places = (folder / name for name in ("bin/python", "Scripts/python.exe", "python.exe"))
    return next(filter(None, (_program(place.absolute()) for place in places)), None)


def _program(path: Path) -> Path | None:
    """A link is not followed, since its place tells Python which environment it is in."""
    found = shutil.which(path)
    return Path(found).parent.resolve() / Path(found).name if found else None


def is_ours(python: Path | None) -> bool:
    theirs, ours = executable(python), executable(None)
    return theirs.parent.samefile(ours.parent) and theirs.samefile(ours)


def missing_module_advice(python: Path | str) -> str:
    return f"It was looked for by {python}. If your project has another Python, give --python"


class Resident:
    """An object that stays in the interpreter that made it. Any other gets a `Proxy` of it."""


class Proxy:
    """Reads a resident's public attributes, and calls its methods."""

    def __init__(self, interpreter: "Interpreter", number: int, kind: type) -> None:
        self._interpreter, self._number, self._kind = interpreter, number, kind

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if inspect.isfunction(method := inspect.getattr_static(self._kind, name, None)):
            return partial(self._interpreter.run, method, self)
        return self._interpreter.run(getattr, self, name)


def home_of(resident: object) -> "Interpreter | None":
    return resident._interpreter if isinstance(resident, Proxy) else None


def at_home(function: Callable[P, T]) -> Callable[P, T]:
    """Have a function run in the interpreter that holds its first argument."""

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        home = home_of(arguments[0])
        return home.run(call, *arguments, **keywords) if home else function(*arguments, **keywords)

    return call


class Interpreter:
    """A process of some Python. It ends when its standard input is closed."""

    def __init__(
        self, python: Path, environment: Mapping[str, str], output: IO[bytes] | None = None
    ) -> None:
        """What the project prints goes to `output`, or else to standard error."""
        self.python, self.environment = python, dict(environment)
        self._lock = threading.Lock()
        self._proxies: dict[int, Proxy] = {}
        settings = {
            "PYTHONHASHSEED": "0",  # or a set would have another order in each process
            "PYTHONFAULTHANDLER": "1",
            "PYTHONUNBUFFERED": "1",
            **environment,
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        if not is_ours(python):  # The project finds its own programs, as when it is activated.
            settings["PATH"] = os.pathsep.join([str(python.parent), *os.get_exec_path(settings)])
        try:
            self.process = subprocess.Popen(
                [python, START],
                env=settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                start_new_session=True,  # Ctrl-C is for the run, which still wants its replies.
            )
        except OSError as error:
            raise SchemalintError(f"can't start {python}: {error.strerror}") from None
        self._orders = cast(IO[bytes], self.process.stdin)
        self._answers = cast(IO[bytes], self.process.stdout)
        said = b""
        while not said.endswith(_READY):
            if not (line := self._answers.readline()):
                self.close()
                why = said.decode(errors="replace").strip()[-200:] or "it ended at once"
                raise SchemalintError(f"can't use {python}: {why}. --python names another")
            said += line

    def hand_over(self, function: Callable[[], object]) -> None:
        """Have it run one function, and then end."""
        self._send(function)

    def run(self, function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        """Call a function there, in our working directory. What it raises is raised here."""
        order = _packed((Path.cwd(), function, arguments, keywords), self._number_of)
        with self._lock:
            try:
                self._send(order)
                answer = pickle.load(self._answers)
            except (EOFError, OSError, ValueError):
                self.close()
                raise SchemalintError(f"your code has crashed {self.python}") from None
            except KeyboardInterrupt:  # Its answer would be taken for that of the next call.
                self.close()
                raise
            outcome = _Unpickler(answer, self._proxy_of).load()
        if isinstance(outcome, _Thrown):
            raise outcome.exception()
        return cast(T, outcome)

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:  # This closes its pipes, and waits.
            pass

    def _send(self, order: object) -> None:
        pickle.dump(order, self._orders, _PROTOCOL)
        self._orders.flush()

    def _number_of(self, value: object) -> int | None:
        return value._number if isinstance(value, Proxy) else None

    def _proxy_of(self, reference: tuple[int, type]) -> Proxy:
        return self._proxies.setdefault(reference[0], Proxy(self, *reference))


_running: dict[Path, Interpreter] = {}


def run_in(python: Path | None, function: Callable[..., T], *arguments: object) -> T:
    """Call a function in an interpreter, which is kept for later calls. Ours needs no process."""
    if is_ours(python := executable(python)):
        return function(*arguments)
    if python not in _running or _running[python].process.poll() is not None:
        _running[python] = Interpreter(python, os.environ)
        atexit.register(_running[python].close)
    interpreter = _running[python]
    if changed := dict(os.environ.items() - interpreter.environment.items()):
        interpreter.run(_set_variables, changed)
        interpreter.environment |= changed
    return interpreter.run(function, *arguments)


def _set_variables(variables: Mapping[str, str]) -> None:
    os.environ.update(variables)


def serve() -> None:
    """Answer an `Interpreter` on the standard streams, which the project then can't disturb."""
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    residents: dict[int, Resident] = {}

    def keep(value: object) -> tuple[int, type] | None:
        if not isinstance(value, Resident):
            return None
        residents[id(value)] = value
        return id(value), type(value)

    answers.write(_READY)
    with suppress(EOFError, ConnectionError):  # The run has ended.
        while True:
            answers.flush()
            if callable(order := pickle.load(orders)):
                order()
                return
            try:
                call = _Unpickler(order, residents.__getitem__).load()
                folder, function, arguments, keywords = call
                os.chdir(folder)
                answer = _packed(function(*arguments, **keywords), keep)
            except Exception as error:
                answer = _packed(_Thrown.of(error), keep)
            pickle.dump(answer, answers, _PROTOCOL)


@dataclasses.dataclass(frozen=True)
class _Thrown:
    """An exception on its way. One that is not ours arrives under its name alone."""

    kind: type[Exception] | str
    message: str
    trace: str

    @staticmethod
    def of(error: Exception) -> "_Thrown":
        is_known = isinstance(error, SchemalintError) or type(error) is AttributeError
        kind = type(error) if is_known else type(error).__name__
        return _Thrown(kind, str(error), "".join(traceback.format_exception(error)))

    def exception(self) -> Exception:
        kind = type(self.kind, (Exception,), {}) if isinstance(self.kind, str) else self.kind
        error: Exception = kind(self.message)
        error.add_note(self.trace)
        return error


class _Pickler(pickle.Pickler):
    """Writes what another version of Python can read, with none of our libraries or theirs."""

    def __init__(self, file: IO[bytes], reference_to: Callable[[object], object]) -> None:
        self._reference_to = reference_to
        super().__init__(file, _PROTOCOL)

    def persistent_id(self, value: object) -> object:
        return self._reference_to(value)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):
            return _path, (str(value),)
        if isinstance(value, ast.stmt):
            return _statement, (ast.unparse(value),)
        for kind in (dict, list, str):
            if isinstance(value, kind) and type(value) is not kind:
                return kind, (str.__str__(value) if isinstance(value, str) else kind(value),)
        owner = value if isinstance(value, type) or inspect.isroutine(value) else type(value)
        if str(owner.__module__).partition(".")[0] not in ("schemalint", *sys.stdlib_module_names):
            raise SchemalintError(f"{value!r:.80} is not plain data")
        return NotImplemented


def _path(text: str) -> Path:
    return Path(text)


def _statement(text: str) -> ast.stmt:
    with suppress(SyntaxError):  # The project's Python may be newer than ours.
        return ast.parse(text).body[0]
    return ast.Pass()


def _packed(value: object, reference_to: Callable[[object], object]) -> bytes:
    _Pickler(packed := io.BytesIO(), reference_to).dump(value)
    return packed.getvalue()


class _Unpickler(pickle.Unpickler):
    def __init__(self, packed: bytes, look_up: Callable[[Any], object]) -> None:
        self._look_up = look_up
        super().__init__(io.BytesIO(packed))

    def persistent_load(self, reference: Any) -> object:
        return self._look_up(reference)


def plain(value: Any) -> Any:
    """A value of the project's as JSON data, under attribute names.

    This is not `model_dump`, which obeys `exclude`, serializers and aliases.
    """
    if type(value) in (str, int, float, bool, type(None)):
        return value
    kinds = {kind.__name__ for kind in type(value).__mro__ if "pydantic" in kind.__module__}
    if "RootModel" in kinds:
        return plain(value.root)
    if "BaseModel" in kinds:
        return {name: plain(inner) for name, inner in value}
    if dataclasses.is_dataclass(value):
        return {each.name: plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if callable(getattr(value, "items", None)):  # a mapping, or DSPy's prediction
        return {str(plain(key)): plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(inner) for inner in value]
    if core := sys.modules.get("pydantic_core"):
        return core.to_jsonable_python(value, fallback=str)
    if isinstance(value, enum.Enum):
        return plain(value.value)
    return getattr(value, "isoformat", value.__str__)()
