"""The endpoint for a function's own requests, which its worker sends when the run allows."""

import asyncio
import time
from base64 import b64decode, b64encode
from contextlib import AbstractContextManager
from typing import Any
from urllib.parse import urlsplit

from schemalint.callers.caller import HttpReply
from schemalint.callers.own_function import messages as m
from schemalint.callers.own_function.workers import Worker, WorkerEnded
from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import Client, RequestLost, RequestRejected, TransientError
from schemalint.llm.exchange import timed_out, unreachable
from schemalint.llm.places import place_of
from schemalint.llm.pricing import tariff_for
from schemalint.llm.provider_errors import excerpt
from schemalint.llm.records import Price, Reply, Request
from schemalint.llm.same_model import client_like
from schemalint.llm.wire_formats import format_of

# By name, since they come from several HTTP libraries.
_CONNECT_ERRORS = {"ConnectionRefusedError", "ConnectError", "NewConnectionError", "gaierror"}


class OwnRequest(dict[str, Any]):
    """What is stored of a request, and where it waits. A query may hold a key, so it stays out."""

    def __init__(self, worker: Worker, seen: m.Intercepted) -> None:
        wire, url = format_of(seen.body, seen.url), urlsplit(seen.url)
        assert wire is not None
        model = wire.model(seen.body, seen.url) or "an unnamed model"
        super().__init__(model=model, path=url.path, body=seen.body)
        self.worker, self.number, self.wire = worker, seen.number, wire
        self.url, self.route, self.key = seen.url, seen.route, seen.key
        self.address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


class Relay:
    """It is named and priced after the function's first request. Each other pays its own price."""

    def __init__(
        self, first: OwnRequest, price: Price | None, timeout: float, needs_price: bool
    ) -> None:
        self.model: str = first["model"]
        self._given, self._timeout, self._needs_price = price, timeout, needs_price
        self._first = first
        tariff = tariff_for(self.model, first.address, price)
        self.price = tariff.price if tariff else None

    @property
    def addresses(self) -> dict[str, str]:
        return {self.model: self._first.address}

    def place(self, request: Request) -> str:
        assert isinstance(request, OwnRequest)
        return place_of(request.url, request.route)

    def open_model(self) -> AbstractContextManager[Client]:
        first = self._first
        return client_like(first.wire, first.url, self.model, first.key, self.price, self._timeout)

    def worst_cost(self, request: Request) -> float | None:
        assert isinstance(request, OwnRequest)
        if tariff := tariff_for(request["model"], request.address, self._given):
            return tariff.worst_cost(request["body"], request.wire.max_tokens(request["body"]))
        if self._needs_price:
            raise SchemalintError(
                f"--max-cost needs a price, and that of {request['model']} is unknown: "
                "give --price IN,OUT, or cap the run with --max-calls"
            )
        return None

    async def send(self, request: Request) -> Reply:
        assert isinstance(request, OwnRequest)
        body, wire, where = (
            request["body"],
            request.wire,
            f"{request['model']} at {request.address}",
        )
        started = time.perf_counter()
        got = await self._response(request, where)
        seconds = time.perf_counter() - started
        headers = {name.lower(): value for name, value in got.headers.items()}
        tariff = tariff_for(request["model"], request.address, self._given)
        try:
            reply, rejection = wire.read(body, got.status, headers, got.content, where=where), None
            reply.cost = tariff.bill(reply, body, wire.max_tokens(body)) if tariff else None
        except RequestRejected as error:  # the function gets it too, since it may have a fallback
            reply, rejection = Reply(text="", finish="empty", cost=0.0), str(error)
        reply.seconds = seconds
        return HttpReply(
            **dict(reply),
            status=got.status,
            content_type=headers.get("content-type", "application/json"),
            content=b64encode(got.content).decode(),
            rejection=rejection,
        )

    async def _response(self, request: OwnRequest, where: str) -> m.Response:
        if request.worker.ended:
            raise RequestLost(sent=False)
        with request.worker.conversation(m.Send(request.number)) as heard:
            try:
                got = await asyncio.wait_for(heard.get(), self._timeout)
            except TimeoutError:
                raise timed_out(where, self._timeout) from None
        if isinstance(got, m.Response):
            return got
        if not isinstance(got, m.Raised):
            raise RequestLost(sent=isinstance(got, WorkerEnded))
        if _CONNECT_ERRORS.intersection(got.kinds):
            raise unreachable(where)
        raise TransientError(f"{where} failed: {excerpt(got.summary)}", may_be_billed=True)

    def prepare(self) -> None:
        """The function brings its own keys."""

    def close(self) -> None:
        """The workers belong to the caller."""


def response_in(reply: Reply) -> m.Response:
    assert isinstance(reply, HttpReply)
    content = b64decode(reply.content)
    headers = {"content-type": reply.content_type, "content-length": str(len(content))}
    return m.Response(reply.status, headers, content)
