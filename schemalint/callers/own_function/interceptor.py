"""Keeps each model request in its worker until the run says what to do with it."""

import asyncio
import json
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from itertools import count
from typing import Any

from schemalint.callers.own_function.messages import Intercepted, Response, Resume
from schemalint.callers.own_function.project import raised
from schemalint.llm.places import routing
from schemalint.llm.wire_formats import format_of

CALL: ContextVar[int | None] = ContextVar("call", default=None)  # the one that this code serves
_SENDING: ContextVar[bool] = ContextVar("sending", default=False)  # hooks beneath let it pass


class Abandoned(BaseException):
    """Ends a call of the function. It is no `Exception`, so that no framework tries again."""


class Interceptor:
    def __init__(self, tell: Callable[[int, object], None]) -> None:
        self.calls: set[int] = set()  # those that are running
        self.loop: asyncio.AbstractEventLoop | None = None  # the one that all async calls share
        self._tell = tell
        self._numbers = count()
        self._waiting: dict[int, tuple[Future[Response], Callable[[int], object]]] = {}

    def model_body(self, method: str, url: str, content: object) -> dict[str, Any] | None:
        """The body of a request to a model, or None for any other traffic."""
        if _SENDING.get() or method.upper() != "POST" or not isinstance(content, str | bytes):
            return None
        try:
            body = json.loads(content)
        except ValueError:
            return None
        return body if format_of(body, url) else None

    def relay(
        self, url: str, headers: Any, body: dict[str, Any], send: Callable[[], Response]
    ) -> Response:
        def attempt(channel: int) -> None:
            _SENDING.set(True)
            try:
                self._tell(channel, send())
            except Exception as error:
                self._tell(channel, raised(error))

        def start(channel: int) -> None:  # in a thread of its own, which a timeout leaves behind
            threading.Thread(target=attempt, args=[channel], daemon=True).start()

        return self._intercept(url, headers, body, start).result()

    async def relay_async(
        self,
        url: str,
        headers: Any,
        body: dict[str, Any],
        send: Callable[[], Coroutine[Any, Any, Response]],
    ) -> Response:
        loop = asyncio.get_running_loop()

        async def attempt(channel: int) -> None:
            _SENDING.set(True)
            try:
                self._tell(channel, await send())
            except (Exception, asyncio.CancelledError) as error:
                self._tell(channel, raised(error))

        def start(channel: int) -> object:
            return asyncio.run_coroutine_threadsafe(attempt(channel), loop)

        return await asyncio.wrap_future(self._intercept(url, headers, body, start))

    def send(self, number: int, channel: int) -> None:
        try:
            self._waiting[number][1](channel)
        except (KeyError, RuntimeError):  # its call is over, and perhaps its event loop
            self._tell(channel, None)

    def resume(self, order: Resume) -> None:
        future, _ = self._waiting.pop(order.number)
        with suppress(InvalidStateError):  # the function gave up waiting
            if order.response is None:
                future.set_exception(Abandoned())
            else:
                future.set_result(order.response)

    def _intercept(
        self, url: str, headers: Any, body: dict[str, Any], start: Callable[[int], object]
    ) -> Future[Response]:
        # A long-lived thread may serve any call. Whichever is charged, the run pays once.
        call = CALL.get() if CALL.get() in self.calls else min(self.calls, default=None)
        if call is None:
            raise RuntimeError(
                "a model is called outside the function, as on import: "
                'put that under `if __name__ == "__main__":`'
            )
        number = next(self._numbers)
        route = routing(url, ((str(k), str(v)) for k, v in dict(headers or ()).items()))
        future: Future[Response] = Future()
        self._waiting[number] = future, start
        self._tell(call, Intercepted(number, url, body, route, _key_in(headers)))
        return future


def _key_in(headers: Any) -> str | None:
    for name, value in dict(headers or ()).items():
        text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
        if str(name).lower().endswith("api-key") or text.startswith("Bearer "):
            return text.removeprefix("Bearer ")
    return None


def follow_into_threads() -> None:
    """Let work that a call hands to a thread still count as that call's."""
    thread: Any = threading.Thread
    pool: Any = ThreadPoolExecutor
    start, submit = thread.start, pool.submit

    def within_call(work: Callable[..., Any]) -> Callable[..., Any]:
        call, sending = CALL.get(), _SENDING.get()

        def run(*arguments: Any, **keywords: Any) -> Any:
            CALL.set(call)
            _SENDING.set(sending)
            return work(*arguments, **keywords)

        return run

    def start_within(self: Any) -> None:
        self.run = within_call(self.run)
        start(self)

    thread.start = start_within
    pool.submit = lambda self, work, /, *a, **k: submit(self, within_call(work), *a, **k)
