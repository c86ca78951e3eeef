"""The worker process. It imports the project with one candidate laid over it, and calls the
function as a plain loop would: on the main thread, one row after another.

It runs in the project's interpreter, as do the modules that it imports.
"""

import ast
import asyncio
import builtins
import gc
import inspect
import io
import json
import linecache
import os
import signal
import site
import socket
import subprocess
import sys
import sysconfig
import textwrap
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial, wraps
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from multiprocessing.connection import Client, Connection
from operator import attrgetter
from pathlib import Path
from queue import SimpleQueue
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from schemalint.callers.own_function import hooks, seal
from schemalint.callers.own_function import messages as m
from schemalint.errors import SchemalintError
from schemalint.rewrite.bindings import Function
from schemalint.targets.interpreter import plain

_INSTALLED = (
    *(sysconfig.get_path(kind) for kind in ("stdlib", "platstdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    m.OUR_CODE,
)
_NATIVE_DATABASE_DRIVERS = {"psycopg", "psycopg2", "MySQLdb", "pyodbc", "oracledb", "duckdb"}


class Line:
    """This process's line to the run. A process that the function starts opens its own."""

    def __init__(self) -> None:
        self.interceptor = hooks.Interceptor(self.tell)
        self.calls: SimpleQueue[m.RunRow] = SimpleQueue()
        self.reads = Reads()
        self._address, self._key = os.environ[m.ADDRESS_VARIABLE], os.environ[m.KEY_VARIABLE]
        self._worker = int(os.environ.get(m.WORKER_VARIABLE, os.getpid()))
        self._telling = threading.RLock()
        self.connection: Connection | None = None

    def open(self) -> Any:
        """Connect, and return the run's first order."""
        self.connection = Client(self._address, authkey=bytes.fromhex(self._key))
        self.connection.send(m.Hello(os.getpid(), self._worker))
        return self.connection.recv()

    def prepare(self, order: m.Load, *, is_sealed: bool) -> None:
        """Have this process see the candidate's files, and hand its requests to the run."""
        self.interceptor.relays = order.relays
        hooks.install(self.interceptor)
        _lay_over(order.overlay)
        _reach_children(order.startup)
        _report_misses(cache(lambda path: self.tell(m.Missed(path))))
        if order.seal and not is_sealed:
            order.seal.close_in_python(lambda action: self.tell(m.Blocked(action)))
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._forget)
        self._listen()

    def tell(self, message: object) -> None:
        with self._telling:
            if self.connection is None:
                self.open()
                self._listen()
            assert self.connection is not None
            self.connection.send(message)

    def _forget(self) -> None:
        if self.connection is not None:
            self.connection.close()
        self.connection, self._telling = None, threading.RLock()

    def _listen(self) -> None:
        threading.Thread(target=self._obey, args=[self.connection], daemon=True).start()

    def _obey(self, connection: Connection) -> None:
        try:
            while True:
                match order := connection.recv():
                    case m.RunRow():
                        self.calls.put(order)
                    case m.Send():
                        self.interceptor.send(order)
                    case m.Resume():
                        self.interceptor.resume(order)
                    case m.TakeSurvey():
                        self.tell(self.reads.survey(self.interceptor.has_fetched))
        finally:
            os._exit(0)  # the run has ended, whatever the function is doing


def serve() -> None:
    line = Line()
    order = line.open()
    assert line.connection is not None
    if isinstance(order, m.Preload):
        _fork_on_request(line.connection, order)
        return serve()
    listener = order.seal and order.seal.close_in_kernel()  # before there is a second thread
    if listener is not None:
        line.tell(m.Sealed())
        with m.socket_of(line.connection) as beside:
            socket.send_fds(beside, [b"."], [listener])
        os.close(listener)
    line.prepare(order, is_sealed=listener is not None)
    sys.addaudithook(line.reads.audit)
    os.environ[m.WORKER_VARIABLE] = str(os.getpid())
    os.environ.update(_joining(os.environ, order.startup))
    # One loop serves every call, since an async client is bound to the loop that first uses it.
    loop = line.interceptor.loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    try:
        function = RowRunner(_load_function(order), order.name, loop)
    except BaseException as error:
        return line.tell(m.Raised.of(error))
    line.tell(function.parameters())
    if order.first_step:
        _forbid_fallbacks(line.interceptor)
    next_call = line.calls.get
    while True:
        # Tasks that a call left behind go on meanwhile, such as the sending of a request.
        is_busy = asyncio.all_tasks(loop)
        call = loop.run_until_complete(asyncio.to_thread(next_call)) if is_busy else next_call()
        end = function(call.arguments)
        line.interceptor.is_abandoned = False
        line.tell(end)


def join() -> None:
    """Run at the start of each Python process that the function starts."""
    line = Line()
    line.prepare(line.open(), is_sealed=False)


def _joining(environment: Mapping[str, str], startup: str) -> dict[str, str]:
    """The variables that make a Python process with this environment join the run."""
    paths = dict.fromkeys([startup, *environment.get("PYTHONPATH", "").split(os.pathsep)])
    names = m.ADDRESS_VARIABLE, m.KEY_VARIABLE, m.WORKER_VARIABLE, "PYTHONDONTWRITEBYTECODE"
    ours = {name: os.environ[name] for name in names if name in os.environ}
    return ours | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def _reach_children(startup: str) -> None:
    """A child may be given an environment of its own, as an MCP server is."""
    process: Any = subprocess.Popen
    start = process.__init__

    @wraps(start)
    def start_joined(self: Any, *arguments: Any, **options: Any) -> None:
        if (given := options.get("env")) is not None:
            options["env"] = {**given, **_joining(given, startup)}
        start(self, *arguments, **options)

    process.__init__ = start_joined


def _fork_on_request(connection: Connection, order: m.Preload) -> None:
    """Import the libraries once, so that a worker imports only the project. Each fork returns."""
    os.environ.update(order.environment)
    for name in order.libraries:
        with suppress(BaseException):
            import_module(name)
    connection.send(threading.active_count() == 1)  # a fork would lose other threads
    gc.freeze()  # so that forks go on sharing the memory
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while connection.recv() and os.fork():
        pass
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    connection.close()
    os.setsid()


def _forbid_fallbacks(interceptor: hooks.Interceptor) -> None:
    """End the process if an abandoned call starts a function of the project's.

    A bare `except` may fall back on a tool. A call that only unwinds leaves the worker fit for use.
    """

    def on_call(frame: FrameType, event: str, argument: object) -> None:
        if interceptor.is_abandoned:
            code = frame.f_code
            is_new = frame.f_lineno == code.co_firstlineno  # A generator goes on where it was.
            is_own = not code.co_filename.startswith((*_INSTALLED, "<"))
            if is_new and is_own and code.co_name not in ("__exit__", "__aexit__"):
                os._exit(0)

    threading.settrace(on_call)
    sys.settrace(on_call)


class Reads:
    """What the project reads, which is all that we know of a function whose requests are unseen."""

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._made: set[str] = set()
        self._overwritten: set[str] = set()  # files that were there before this process wrote them
        self._addresses: set[Any] = set()  # of the connections that were made
        self._ran_a_program = self._opened_sqlite = False

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.listdir", "os.scandir", "sqlite3.connect"):
            if not isinstance(arguments[0], str | bytes | os.PathLike):
                return
            path = os.fsdecode(arguments[0])
            flags = arguments[2] if event == "open" else 0
            if event == "sqlite3.connect":
                path = path.removeprefix("file:").partition("?")[0]
                self._opened_sqlite |= path not in ("", ":memory:")
                self._read.add(os.path.abspath(f"{path}-wal"))  # noqa: PTH100
            if flags & os.O_TRUNC and Path(path).is_file():
                self._overwritten |= {os.path.abspath(path)} - self._made  # noqa: PTH100
            if flags & (os.O_TRUNC | os.O_EXCL):
                self._made.add(os.path.abspath(path))  # noqa: PTH100
            elif not flags & os.O_WRONLY and not _is_importing():
                self._read.add(os.path.abspath(path))  # noqa: PTH100
        elif event == "socket.connect" and isinstance(arguments[1], tuple):
            self._addresses.add(arguments[1][:2])
        elif event == "os.fork" or (event in seal.STARTS_A_PROGRAM and not seal.asks_platform()):
            self._ran_a_program = True

    def survey(self, has_fetched: bool) -> m.Survey:
        found = m.Survey(environment=dict(os.environ))
        found.environment.pop(m.WORKER_VARIABLE, None)
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and file.startswith(_INSTALLED):
                found.libraries.append(name)
            elif isinstance(file, str) and file.endswith(".py") and Path(file).is_file():
                found.project_files.append(os.path.realpath(file))
        system = (*_INSTALLED, "/proc/", "/sys/", "/dev/")
        found.files_read = sorted(p for p in self._read - self._made if not p.startswith(system))
        # One connection is the model's. Any other brings in something that we can't check later.
        found.reads_elsewhere = bool(
            has_fetched
            or self._ran_a_program
            or len(self._addresses) > ("grpc" not in sys.modules)
            or _NATIVE_DATABASE_DRIVERS & sys.modules.keys()
        )
        found.shares_a_file = not self._overwritten.isdisjoint(self._read)
        if self._opened_sqlite:
            kind = sys.modules["_sqlite3"].Connection
            for each in gc.get_objects():
                if issubclass(type(each), kind):
                    with suppress(Exception):  # it is closed
                        found.holds_lock |= each.in_transaction
        return found


def _is_importing() -> bool:
    """Whether the audited event is the import system's search for a module or its metadata."""
    return "importlib" in sys._getframe(2).f_globals.get("__name__", "")


def _load_function(order: m.Load) -> Callable[..., Any]:
    sys.argv = [order.path]
    folders = [str(Path.cwd()), str(Path.cwd() / "src"), *order.search_path, *sys.path]
    sys.path[:] = dict.fromkeys(folders)
    function: Callable[..., Any] = attrgetter(order.name)(import_file(order.path))
    return function


def import_file(path: str | Path) -> ModuleType:
    """Import a file under the name by which the rest of the project imports it."""
    path = Path(path)
    root = path.parent
    statements = ast.parse(path.read_bytes()).body
    depth = max((s.level for s in statements if isinstance(s, ast.ImportFrom)), default=0)
    while (root / "__init__.py").is_file() or depth > 0:
        root, depth = root.parent, depth - 1
    if str(root) not in sys.path[:1]:
        sys.path.insert(0, str(root))
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if getattr(sys.modules.get(name), "__file__", None) in (None, str(path)):
        return import_module(name)
    spec = spec_from_file_location(f"_{name}", path)  # a library has its name, as with `email.py`
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _lay_over(overlay: Mapping[str, str]) -> None:
    loader: Any = SourceFileLoader
    get_code, open_file = loader.get_code, io.open
    names = {Path(path).name for path in overlay}

    def text_of(path: object) -> str | None:
        if isinstance(path, str | Path) and Path(path).name in names:
            return overlay.get(os.path.realpath(path))
        return None

    def patched_code(self: Any, name: str) -> Any:
        if (text := text_of(self.path)) is None:
            return get_code(self, name)
        # With no time to check, `inspect` keeps these lines.
        linecache.cache[self.path] = len(text), None, text.splitlines(True), self.path
        return compile(text, self.path, "exec", dont_inherit=True)

    def patched_open(file: Any, mode: str = "r", *more: Any, **options: Any) -> Any:
        if not set(mode) <= set("rbt") or (text := text_of(file)) is None:
            return open_file(file, mode, *more, **options)
        return io.BytesIO(text.encode()) if "b" in mode else io.StringIO(text, newline=None)

    def script_finder(path: str) -> Any:
        """Python reads a script from disk, unless a hook claims it as one does a zip file."""
        if text_of(path) is None:
            raise ImportError(path)
        sys.path.insert(0, str(Path(path).resolve().parent))
        specs = {"__main__": spec_from_file_location("__main__", path)}
        return SimpleNamespace(find_spec=lambda name, target=None: specs.get(name))

    loader.get_code = patched_code
    sys.path_hooks.insert(0, script_finder)
    sys.dont_write_bytecode = True
    if any(not name.endswith(".py") for name in names):  # such as a JSON Schema file
        builtins.open = io.open = patched_open


@cache
def _pydantic() -> Any:
    """The project's Pydantic, or None if it has no version 2."""
    with suppress(ImportError):
        module = import_module("pydantic")
        return module if hasattr(module, "TypeAdapter") else None
    return None


def _report_misses(report: Callable[[str], None]) -> None:
    """The function may catch the error from a field that is gone, so that nothing else shows it."""
    if (pydantic := _pydantic()) is None:
        return
    model = pydantic.BaseModel
    look_up = model.__getattr__

    def reporting(self: Any, name: str) -> Any:
        try:
            return look_up(self, name)
        except AttributeError:
            for kind in () if name.startswith("_") else type(self).__mro__[:-2]:
                report(f"{kind.__name__}.{name}")
            raise

    model.__getattr__ = reporting


class RowRunner:
    """Calls the user's function with a row's cells, and reads what it returns as JSON data."""

    def __init__(
        self, function: Callable[..., Any], name: str, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._function, self._name, self._loop = function, name, loop
        self._results = _results_of(function)
        # A factory's parameters match no columns, so this can't wait for a call.
        if self._results == {"function"}:
            raise self._factory_error()
        self._parameters = {
            name: parameter
            for name, parameter in inspect.signature(function).parameters.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }

    def parameters(self) -> m.Imported:
        required = [name for name, p in self._parameters.items() if p.default is p.empty]
        optional = [name for name in self._parameters if name not in required]
        return m.Imported(required, optional, returns_nothing=not self._results)

    def __call__(self, cells: Mapping[str, Any]) -> m.Returned | m.Raised:
        tasks = asyncio.all_tasks(self._loop)
        try:
            _show_dspy_traffic()
            result = self._start(cells)
            if inspect.isawaitable(result) or inspect.isasyncgen(result):
                result = self._loop.run_until_complete(_awaited(result))
            if inspect.isroutine(result) or isinstance(result, partial):
                raise self._factory_error()
            return m.Returned(plain(result))
        except BaseException as error:
            for task in asyncio.all_tasks(self._loop) - tasks:
                if isinstance(error, hooks.Abandoned):  # or its request would be the next row's
                    task.cancel()
            return m.Raised.of(error)

    def _factory_error(self) -> SchemalintError:
        return SchemalintError(
            f"{self._name} returns a function, so it is a factory. Give --call the function that "
            f"it makes: write `answer = {self._name}(...)` at the top level of a file, and name "
            "FILE:answer"
        )

    def _start(self, cells: Mapping[str, Any]) -> Any:
        keywords = {name: self._typed(name, cell) for name, cell in cells.items()}
        by_position = (n for n, p in self._parameters.items() if p.kind is p.POSITIONAL_ONLY)
        positional = [keywords.pop(name) for name in by_position if name in keywords]
        return _last_part(self._function(*positional, **keywords))

    def _typed(self, name: str, cell: Any) -> Any:
        """A sheet's cells are text, and the annotation says what they stand for."""
        for read in self._readers.get(name, ()):
            with suppress(ValueError, TypeError):
                return read(cell)
        return cell

    @cached_property
    def _readers(self) -> dict[str, list[Callable[[Any], Any]]]:
        readers: dict[str, list[Callable[[Any], Any]]] = {}
        hints = {}
        with suppress(NameError, TypeError):
            hints = get_type_hints(self._function)
        for name in hints.keys() & self._parameters.keys():
            if (pydantic := _pydantic()) is None:
                readers[name] = [partial(_as_builtin, hints[name])]
                continue
            with suppress(pydantic.PydanticUserError, NameError):
                config = {"coerce_numbers_to_str": True} if hints[name] is str else None
                adapter = pydantic.TypeAdapter(hints[name], config=config)
                readers[name] = [adapter.validate_python, adapter.validate_json]
        return readers


def _as_builtin(hint: Any, cell: Any) -> Any:
    """With no Pydantic, a cell can still be read as a text, a number, a flag, a list or a dict."""
    kinds = {get_origin(each) or each for each in (hint, *get_args(hint))}
    if hint is str and isinstance(cell, int | float):
        return str(cell)
    value = json.loads(cell.lower() if bool in kinds and isinstance(cell, str) else cell)
    is_number = type(value) is int and float in kinds
    is_wanted = isinstance(value, list | dict) or str not in kinds
    return value if is_wanted and (type(value) in kinds or is_number) else cell


def _results_of(function: Callable[..., Any]) -> set[str]:
    """What its own statements return: "function", "value", both or neither."""
    try:
        source = textwrap.dedent(inspect.getsource(function))
        [definition] = ast.parse(source).body
    except (OSError, TypeError, SyntaxError, ValueError):
        return {"value"}
    if not isinstance(definition, Function) or hasattr(function, "__wrapped__"):
        return {"value"}
    nodes = list(_own_nodes(definition))
    inner = {node.name for node in nodes if isinstance(node, Function)}
    ends = [n.value for n in nodes if isinstance(n, ast.Return | ast.Yield | ast.YieldFrom)]
    return {
        "function" if isinstance(end, ast.Lambda) or ast.unparse(end) in inner else "value"
        for end in ends
        if end is not None and ast.unparse(end) != "None"
    }


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(scope):
        yield node
        if not isinstance(node, Function | ast.Lambda):
            yield from _own_nodes(node)


async def _awaited(result: Any) -> Any:
    if inspect.isawaitable(result):
        result = await result
    if inspect.isasyncgen(result):
        return _last_part(part for part in [part async for part in result])
    return _last_part(result)


def _last_part(result: Any) -> Any:
    """A stream's partial objects each hold the ones before, and its texts add up."""
    if not inspect.isgenerator(result):
        return result
    parts: list[Any] = list(result)
    if parts and all(isinstance(part, str) for part in parts):
        return "".join(parts)
    return parts[-1] if parts else None


def _show_dspy_traffic() -> None:
    """DSPy answers from a cache of its own by default, where no request can be seen."""
    dspy: Any = sys.modules.get("dspy")
    if getattr(getattr(dspy, "cache", None), "enable_memory_cache", False):
        dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
