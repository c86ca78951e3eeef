"""Starts worker processes, talks to them, and ends them."""

import asyncio
import os
import re
import secrets
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from itertools import count
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import urlsplit

from schemalint.callers.own_function import messages as m
from schemalint.callers.own_function.worker import serve
from schemalint.errors import SchemalintError
from schemalint.llm.places import origin_of, routing
from schemalint.llm.wire_formats import WireFormat, format_of
from schemalint.targets.interpreter import START, Interpreter

IMPORT_SECONDS = 300.0
_SHOWN_OUTPUT = 2000
_TOOL_KEYS = {"tools", "functions", "toolConfig"}
# Python runs this as a child process starts. It runs the module that it hides, too.
_SITECUSTOMIZE = f"""\
import os, sys
sys.path.remove(os.path.dirname(__file__))
ours = sys.modules.pop(__name__)
try:
    import sitecustomize
except ImportError:
    sys.modules[__name__] = ours
if sys.version_info >= (3, 10):
    with open({str(START)!a}, "rb") as script:
        exec(script.read(), {{"__name__": "start", "__file__": script.name}})
    from {__package__}.worker import join
    join()
"""


class WorkerEnded(Exception):
    """It crashed, or was ended because it hung."""


class Link:
    """A connection to a worker, or to a process that its function started."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.is_closed = False
        self.sending: dict[int, Future[Any]] = {}  # by attempt
        self._attempts = count()
        self._lock = threading.Lock()

    def tell(self, order: object) -> None:
        with self._lock, suppress(OSError):  # whoever listens to it reports its end
            self.connection.send(order)

    def send(self, number: int, content: bytes | None) -> Future[Any]:
        """Have a request sent. The result is that of `Sent`, or `WorkerEnded`."""
        attempt, sent = next(self._attempts), Future[Any]()
        with self._lock:
            if self.is_closed:
                sent.set_result(None)
                return sent
            self.sending[attempt] = sent
        sent.add_done_callback(lambda _: self.sending.pop(attempt))
        self.tell(m.Send(number, attempt, content))
        return sent

    def settle(self, attempt: int, outcome: object) -> None:
        with suppress(KeyError, InvalidStateError):  # the run has stopped waiting
            self.sending[attempt].set_result(outcome)

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            self.connection.close()
        for attempt in list(self.sending):
            self.settle(attempt, WorkerEnded())


class OwnRequest(dict[str, Any]):
    """What is stored of a request, and where it waits. A query may hold a key, so it stays out."""

    def __init__(self, link: Link, seen: m.Intercepted, wire: WireFormat) -> None:
        model = wire.model(seen.body, seen.url) or "an unnamed model"
        super().__init__(model=model, path=urlsplit(seen.url).path, body=seen.body)
        self.link, self.number, self.wire = link, seen.number, wire
        self.url, self.headers, self.own_body = seen.url, seen.headers, seen.body
        self.address, self.route = origin_of(seen.url), routing(seen.url, seen.headers)

    @property
    def key(self) -> str | None:
        """For the proposer's calls to the same address."""
        for name, value in self.headers:
            if name.lower().endswith("api-key") or value.startswith("Bearer "):
                return value.removeprefix("Bearer ")
        return None

    @property
    def is_signed(self) -> bool:
        """Amazon's signature covers the body, which therefore can't be changed."""
        return any(value.startswith("AWS4-") for _, value in self.headers)

    @property
    def has_tools(self) -> bool:
        return _has_tools(self["body"])


def _shown(url: str) -> str:
    """The address without what may be a key or an id."""
    return origin_of(url) + re.sub(r"[^/]*\d\d[^/]*|[^/]{24,}", "*", urlsplit(url).path)


def _has_tools(body: Mapping[str, Any]) -> bool:
    return any(body.get(key) for key in _TOOL_KEYS)


class Worker:
    """It does one thing at a time, for any thread. When it ends, the listener hears so."""

    def __init__(self, pid: int, link: Link) -> None:
        self.link = link
        self.ended: WorkerEnded | None = None
        self.is_retired = False
        self.blocked: list[str] = []  # what the seal has stopped
        self.missed: list[str] = []  # see `messages.Missed`
        self.passed: dict[str, None] = {}  # where it has posted JSON that was for no model
        self.order: m.Load | None = None
        self.active_at = time.monotonic()
        self._pid = pid
        self._links = [link]
        self._hear: Callable[[Any], object] | None = None  # during a call
        self._answers: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=self._listen, args=[link], daemon=True).start()

    def ask(self, order: object) -> Any:
        """Wait for the one answer to an order that is no call."""
        if isinstance(order, m.Load):
            self.order = order
        if self.ended:
            raise self.ended
        self.link.tell(order)
        try:
            answer = self._answers.get(timeout=IMPORT_SECONDS)
        except Empty:
            answer = self.end(f"did not finish importing in {IMPORT_SECONDS:g} seconds")
        if isinstance(answer, WorkerEnded):
            raise answer
        return answer

    @contextmanager
    def calling(self, call: m.RunRow) -> Iterator["asyncio.Queue[Any]"]:
        """The call's model requests, what is blocked, and its end, on the running event loop."""
        loop, heard = asyncio.get_running_loop(), asyncio.Queue[Any]()
        self._hear = lambda said: loop.call_soon_threadsafe(heard.put_nowait, said)
        self.active_at = time.monotonic()
        try:
            if self.ended:
                heard.put_nowait(self.ended)
            self.link.tell(call)
            yield heard
        finally:
            self._hear = None

    def adopt(self, link: Link) -> None:
        """A child process gets the same files, hooks and seal."""
        self._links = [link, *(each for each in self._links if not each.is_closed)]
        link.tell(self.order)
        threading.Thread(target=self._listen, args=[link], daemon=True).start()

    def retire(self) -> None:
        """End it once the replies that it is paying for have come."""
        self.is_retired = True
        if waited := [sent for link in self._links for sent in list(link.sending.values())]:
            waited[0].add_done_callback(lambda _: self.retire())
        else:
            self.end()

    def end(self, why: str = "was ended") -> WorkerEnded:
        """Kill it, with whatever the function has started."""
        if self.ended is None:
            self.ended = WorkerEnded(why)
            with suppress(OSError):
                if sys.platform == "win32":
                    os.kill(self._pid, signal.SIGTERM)
                else:
                    os.killpg(self._pid, signal.SIGKILL)
        return self.ended

    def _listen(self, link: Link) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._take(link, link.connection.recv())
        link.close()
        if link is self.link:
            self._answers.put(ended := self.end("crashed"))
            self._pass_on(ended)

    def _take(self, link: Link, said: object) -> None:
        match said:
            case m.Intercepted() if wire := format_of(said.body, said.url):
                if not self._pass_on(OwnRequest(link, said, wire)):
                    link.tell(m.Resume(said.number, "outside a call"))
            case m.Intercepted() if self.order and self.order.first_step and _has_tools(said.body):
                self._pass_on(SchemalintError(f"--tools can't read the API at {_shown(said.url)}"))
                self.end()
            case m.Intercepted():
                self.passed[_shown(said.url)] = None
                link.tell(m.Resume(said.number, "pass"))
            case m.Sent():
                link.settle(said.attempt, said.outcome)
            case m.Blocked():
                self._block(said.action)
            case m.Missed():
                self.missed.append(said.path)
            case m.Sealed():
                assert self.order is not None and self.order.seal is not None
                with m.socket_of(link.connection) as beside:
                    [listener] = socket.recv_fds(beside, 1, 1)[1]
                held = listener, self._block, lambda: link.is_closed
                threading.Thread(target=self.order.seal.supervise, args=held, daemon=True).start()
            case m.Returned() | m.Raised() if self._pass_on(said):
                pass
            case _:
                self._answers.put(said)

    def _block(self, action: str) -> None:
        self.blocked.append(action)
        self._pass_on(m.Blocked(action))

    def _pass_on(self, said: object) -> bool:
        if (hear := self._hear) is not None:
            with suppress(RuntimeError):  # its event loop has closed
                hear(said)
                return True
        return False


class Launcher:
    """Makes workers. On Linux they are forked from one that has the libraries imported."""

    def __init__(self, python: Path, environment: Mapping[str, str]) -> None:
        if m.ADDRESS_VARIABLE in os.environ:
            raise SchemalintError(
                "the function's own file starts a run when it is imported: "
                'put that under `if __name__ == "__main__":`'
            )
        key = secrets.token_bytes()
        self._listener = Listener(backlog=64, authkey=key)
        self._python = python
        self._environment = {
            **environment,
            m.ADDRESS_VARIABLE: str(self._listener.address),
            m.KEY_VARIABLE: key.hex(),
        }
        self.startup = tempfile.TemporaryDirectory(prefix="schemalint-")
        Path(self.startup.name, "sitecustomize.py").write_text(_SITECUSTOMIZE)
        self.preload: m.Preload | None = None
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (closed by `close`)
        self._lock = threading.Lock()
        self._is_closed = False
        self._interpreters: list[Interpreter] = []
        self._workers: dict[int, Worker] = {}
        self._arrivals: SimpleQueue[Worker] = SimpleQueue()
        self._parent: Worker | None = None
        threading.Thread(target=self._accept, daemon=True).start()

    def launch(self, *, sealed: bool) -> Worker:
        """A sealed worker never starts the parent, since a library may connect on import."""
        with self._lock:
            if self.preload is not None and sys.platform == "linux" and not sealed:
                preload, self.preload, parent = self.preload, None, self._start()
                with suppress(WorkerEnded):
                    self._parent = parent if parent.ask(preload) else None
                if self._parent is None:
                    parent.end()
            if (forking := self._parent) is None or forking.ended:
                return self._start()
            forking.link.tell(m.Fork())
            return self._arrival(lambda: bool(forking.ended))

    def last_output(self) -> str:
        """The end of what the workers have printed."""
        self._output.seek(max(self._output.seek(0, os.SEEK_END) - _SHOWN_OUTPUT, 0))
        return self._output.read().decode(errors="replace").strip()

    def close(self) -> None:
        self._is_closed = True
        for worker in list(self._workers.values()):
            worker.end()
        for interpreter in self._interpreters:
            interpreter.close()
        if sys.platform != "win32":  # a thread that waits to accept does not see the socket close
            with suppress(OSError), socket.socket(socket.AF_UNIX) as waking:
                waking.connect(self._listener.address)
        self._listener.close()
        self._output.close()
        self.startup.cleanup()

    def _start(self) -> Worker:
        interpreter = Interpreter(self._python, self._environment, self._output)
        self._interpreters.append(interpreter)
        interpreter.hand_over(serve)
        return self._arrival(lambda: interpreter.process.poll() is not None)

    def _arrival(self, has_failed: Callable[[], bool]) -> Worker:
        while not has_failed():
            with suppress(Empty):
                return self._arrivals.get(timeout=0.2)
        raise SchemalintError(f"a worker process could not start: {self.last_output()}")

    def _accept(self) -> None:
        while not self._is_closed:
            with suppress(OSError, EOFError, AuthenticationError):
                link = Link(self._listener.accept())
                hello: m.Hello = link.connection.recv()
                if hello.pid != hello.worker:
                    self._workers[hello.worker].adopt(link)
                    continue
                self._workers[hello.pid] = worker = Worker(hello.pid, link)
                self._arrivals.put(worker)
