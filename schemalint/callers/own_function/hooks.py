"""Hooks on the HTTP libraries that SDKs use, which hold each request until the run has seen it.

Each hook gives the interceptor a way to send the request, and turns the response that it gets
back, which may be a stored one, into the library's own kind.
"""

import asyncio
import io
import json
import sys
import threading
import urllib.error
import urllib.request
import urllib.response
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import replace
from datetime import timedelta
from email.message import Message
from functools import partial
from importlib.machinery import SourceFileLoader
from itertools import count
from typing import Any

from schemalint.callers.own_function import messages as m
from schemalint.callers.own_function.messages import Response

_SENDING: ContextVar[bool] = ContextVar("sending", default=False)  # hooks beneath let it pass
Start = Callable[[m.Send], object]


class Abandoned(BaseException):
    """Ends a call of the function. It is no `Exception`, so that no framework tries again."""


class Interceptor:
    """Its `relay` methods return None for other traffic, which the hook then sends as usual."""

    def __init__(self, tell: Callable[[object], None]) -> None:
        self.relays = True
        self.has_fetched = False  # whether the function has made a request that is no POST
        self.is_abandoned = False  # whether the present call has been told to end
        self.loop: asyncio.AbstractEventLoop | None = None  # the one that an async function has
        self._tell = tell
        self._numbers = count()
        self._waiting: dict[int, tuple[Future[Response | None], Start]] = {}

    def relay(
        self,
        method: str,
        url: str,
        headers: Any,
        content: object,
        send: Callable[[bytes | None], Response],
    ) -> Response | None:
        def attempt(order: m.Send) -> None:
            _SENDING.set(True)
            try:
                self._tell(m.Sent(order.attempt, send(order.content)))
            except Exception as error:
                self._tell(m.Sent(order.attempt, m.Raised.of(error)))

        def start(order: m.Send) -> None:  # in a thread of its own, which a timeout leaves behind
            threading.Thread(target=context.copy().run, args=[attempt, order], daemon=True).start()

        context = copy_context()
        held = self._intercept(method, url, headers, content, start)
        return held.result() if held else None

    async def relay_async(
        self,
        method: str,
        url: str,
        headers: Any,
        content: object,
        send: Callable[[bytes | None], Coroutine[Any, Any, Response]],
    ) -> Response | None:
        loop = asyncio.get_running_loop()

        async def attempt(order: m.Send) -> None:
            _SENDING.set(True)
            try:
                self._tell(m.Sent(order.attempt, await send(order.content)))
            except (Exception, asyncio.CancelledError) as error:
                self._tell(m.Sent(order.attempt, m.Raised.of(error)))

        def start(order: m.Send) -> object:
            return asyncio.run_coroutine_threadsafe(attempt(order), loop)

        held = self._intercept(method, url, headers, content, start)
        return await asyncio.wrap_future(held) if held else None

    def send(self, order: m.Send) -> None:
        try:
            self._waiting[order.number][1](order)
        except (KeyError, RuntimeError):  # its call is over, and perhaps its event loop
            self._tell(m.Sent(order.attempt, None))

    def resume(self, order: m.Resume) -> None:
        future, _ = self._waiting.pop(order.number)
        with suppress(InvalidStateError):  # the function gave up waiting
            if isinstance(order.outcome, Response):
                future.set_result(order.outcome)
            elif order.outcome == "pass":
                future.set_result(None)
            elif order.outcome == "abandon":
                self.is_abandoned = True
                future.set_exception(Abandoned())
            else:
                advice = 'put that under `if __name__ == "__main__":`'
                problem = "a model is called outside the function, as on import"
                future.set_exception(RuntimeError(f"{problem}: {advice}"))

    def _intercept(
        self, method: str, url: str, headers: Any, content: object, start: Start
    ) -> Future[Response | None] | None:
        if method.upper() != "POST":
            self.has_fetched = True
            return None
        if not self.relays or _SENDING.get() or not isinstance(content, str | bytes | bytearray):
            return None
        try:
            body = json.loads(content)
        except ValueError:
            return None
        if not isinstance(body, dict):
            return None
        pairs = [(_text(name), _text(value)) for name, value in dict(headers or ()).items()]
        number, future = next(self._numbers), Future[Response | None]()
        self._waiting[number] = future, start
        self._tell(m.Intercepted(number, url, body, pairs))
        return future


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _unsized(headers: Any) -> dict[str, str]:
    """The headers for a body of another length."""
    pairs = dict(headers or ()).items()
    return {name: value for name, value in pairs if _text(name).lower() != "content-length"}


def _response(status: int, headers: Any, content: bytes) -> Response:
    """The run may lack the libraries' own types of text."""
    return Response(int(status), {str(k): str(v) for k, v in dict(headers).items()}, content)


def install(interceptor: Interceptor) -> None:
    """Hook each library now if it is imported, and otherwise as soon as it is."""
    hooks = {
        "httpx": _httpx,
        "httpx2": _httpx,
        "urllib3": _urllib3,
        "aiohttp": _aiohttp,
        "lm15.transports": _lm15,
        "dspy._vendor.lm15.transports": _lm15,
    }
    loader: Any = SourceFileLoader
    execute = loader.exec_module

    def execute_and_hook(self: Any, module: Any) -> None:
        execute(self, module)
        if hook := hooks.pop(module.__name__, None):
            hook(module, interceptor)

    for name in hooks.keys() & sys.modules.keys():
        hooks.pop(name)(sys.modules[name], interceptor)
    loader.exec_module = execute_and_hook
    _urllib(interceptor)

    # An async transport may hand the request that it is sending to a library in a thread.
    pool: Any = ThreadPoolExecutor
    submit = pool.submit

    def submit_within(self: Any, /, *work: Any, **options: Any) -> Any:
        return submit(self, *([copy_context().run] * _SENDING.get()), *work, **options)

    pool.submit = submit_within


def _httpx(httpx: Any, interceptor: Interceptor) -> None:
    """The hook is above any transport, and below the client's auth and event hooks."""
    send, send_async = httpx.Client._send_single_request, httpx.AsyncClient._send_single_request

    def parts(request: Any) -> tuple[str, str, Any, object]:
        content = request.content if isinstance(request.stream, httpx.ByteStream) else None
        return request.method, str(request.url), request.headers, content

    def with_body(request: Any, content: bytes | None) -> Any:
        if content is None:
            return request
        headers, more = _unsized(request.headers), request.extensions
        return httpx.Request("POST", request.url, headers=headers, content=content, extensions=more)

    def native(got: Response, request: Any) -> Any:
        stream = httpx.ByteStream(got.content)
        response = httpx.Response(got.status, headers=got.headers, stream=stream, request=request)
        response.elapsed = timedelta()
        return response

    def hooked(client: Any, request: Any) -> Any:
        def for_real(changed: bytes | None) -> Response:
            sent = with_body(request, changed)
            (response := send(client, sent)).read()
            if response.has_redirect_location and client.follow_redirects:
                response = client.send(client._build_redirect_request(sent, response))
            return _response(response.status_code, response.headers, response.content)

        got = interceptor.relay(*parts(request), for_real)
        return native(got, request) if got else send(client, request)

    async def hooked_async(client: Any, request: Any) -> Any:
        async def for_real(changed: bytes | None) -> Response:
            sent = with_body(request, changed)
            if asyncio.get_running_loop() is not interceptor.loop:
                # The function may start a loop for each call, and a kept connection would fail.
                sent.headers["Connection"] = "close"
            await (response := await send_async(client, sent)).aread()
            if response.has_redirect_location and client.follow_redirects:
                response = await client.send(client._build_redirect_request(sent, response))
            return _response(response.status_code, response.headers, response.content)

        got = await interceptor.relay_async(*parts(request), for_real)
        return native(got, request) if got else await send_async(client, request)

    httpx.Client._send_single_request = hooked
    httpx.AsyncClient._send_single_request = hooked_async


def _urllib3(urllib3: Any, interceptor: Interceptor) -> None:
    """Both requests and boto3 send through it."""
    urlopen = urllib3.HTTPConnectionPool.urlopen

    def hooked(
        pool: Any,
        method: str,
        url: str,
        body: Any = None,
        headers: Any = None,
        *more: Any,
        **options: Any,
    ) -> Any:
        def for_real(changed: bytes | None) -> Response:
            once = {"retries": False, "preload_content": True, "decode_content": True}
            sent = (changed, _unsized(headers or pool.headers)) if changed else (body, headers)
            response = urlopen(pool, method, url, *sent, *more, **options | once)
            return _response(response.status, response.headers, response.data)

        address = f"{pool.scheme}://{pool.host}:{pool.port}{url}" if url.startswith("/") else url
        if not (got := interceptor.relay(method, address, headers or pool.headers, body, for_real)):
            return urlopen(pool, method, url, body, headers, *more, **options)
        preload = options.get("preload_content", True)
        content = io.BytesIO(got.content)
        return urllib3.HTTPResponse(content, got.headers, got.status, preload_content=preload)

    urllib3.HTTPConnectionPool.urlopen = hooked


def _aiohttp(aiohttp: Any, interceptor: Interceptor) -> None:
    request = aiohttp.ClientSession._request  # what all its verbs call; there is no public hook

    async def hooked(session: Any, method: str, url: Any, **options: Any) -> Any:
        async def for_real(changed: bytes | None) -> Response:
            sent = options | {"raise_for_status": False}
            if changed:
                content = aiohttp.BytesPayload(changed, content_type="application/json")
                sent |= {"json": None, "data": content, "headers": _unsized(sent.get("headers"))}
            async with await request(session, method, url, **sent) as response:
                return _response(response.status, response.headers, await response.read())

        given = options.get("json")
        content = options.get("data") if given is None else json.dumps(given, default=str)
        address = str(session._build_url(url).update_query(options.get("params") or {}))
        headers = {**session.headers, **dict(options.get("headers") or ())}
        if not (got := await interceptor.relay_async(method, address, headers, content, for_real)):
            return await request(session, method, url, **options)

        # Only a connection can make one of its responses, so this one is served on loopback.
        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            await reader.readuntil(b"\r\n\r\n")
            head = [f"HTTP/1.0 {got.status} -", *(f"{k}: {v}" for k, v in got.headers.items())]
            writer.write("\r\n".join([*head, "", ""]).encode() + got.content)
            writer.close()

        server = await asyncio.start_server(serve, "127.0.0.1")
        try:
            local = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            checked = options.get("raise_for_status")
            return await request(session, "GET", local, raise_for_status=checked)
        finally:
            server.close()

    aiohttp.ClientSession._request = hooked


def _lm15(lm15: Any, interceptor: Interceptor) -> None:
    """DSPy brings this HTTP client along."""
    stream, stream_async = lm15.StdlibTransport.stream, lm15.StdlibAsyncTransport.stream

    def head(got: Response) -> dict[str, Any]:
        headers = list(got.headers.items())
        return {"status": got.status, "reason": "", "headers": headers, "http_version": "HTTP/1.1"}

    def parts(request: Any) -> tuple[str, str, Any, object]:
        return request.method, request.url, request.headers, request.body

    def with_body(request: Any, content: bytes | None) -> Any:
        headers = list(_unsized(request.headers).items())
        return replace(request, body=content, headers=headers) if content else request

    def hooked(transport: Any, request: Any) -> Any:
        def for_real(changed: bytes | None) -> Response:
            with stream(transport, with_body(request, changed)) as response:
                return _response(response.status, response.headers, response.read())

        if not (got := interceptor.relay(*parts(request), for_real)):
            return stream(transport, request)
        return lm15.TransportResponse(**head(got), chunks=iter([got.content]), release=bool)

    @asynccontextmanager
    async def hooked_async(transport: Any, request: Any) -> AsyncIterator[Any]:
        async def for_real(changed: bytes | None) -> Response:
            async with stream_async(transport, with_body(request, changed)) as response:
                return _response(response.status, response.headers, await response.read())

        async def chunks(content: bytes) -> AsyncIterator[bytes]:
            yield content

        if got := await interceptor.relay_async(*parts(request), for_real):
            release = partial(asyncio.sleep, 0)
            yield lm15.AsyncTransportResponse(
                **head(got), chunks=chunks(got.content), release=release
            )
        else:
            async with stream_async(transport, request) as response:
                yield response

    lm15.StdlibTransport.stream, lm15.StdlibAsyncTransport.stream = hooked, hooked_async


def _urllib(interceptor: Interceptor) -> None:
    director: Any = urllib.request.OpenerDirector
    open_url = director.open

    def hooked(opener: Any, fullurl: Any, data: Any = None, *more: Any, **options: Any) -> Any:
        def send(changed: bytes | None = None) -> Any:
            given = changed and urllib.request.Request(url, changed, _unsized(sent), method="POST")
            return open_url(opener, given or fullurl, changed or data, *more, **options)

        def for_real(changed: bytes | None) -> Response:
            try:
                response = send(changed)
            except urllib.error.HTTPError as error:
                response = error
            with response:
                return _response(response.status, response.headers, response.read())

        url, content = getattr(fullurl, "full_url", fullurl), data or getattr(fullurl, "data", None)
        sent = [*opener.addheaders, *getattr(fullurl, "header_items", list)()]
        if not (
            got := interceptor.relay("POST" if content else "GET", url, sent, content, for_real)
        ):
            return send()
        headers = Message()
        for name, value in got.headers.items():
            headers[name] = value
        if got.status >= 400:
            raise urllib.error.HTTPError(url, got.status, "", headers, io.BytesIO(got.content))
        return urllib.response.addinfourl(io.BytesIO(got.content), headers, url, got.status)

    director.open = hooked
