"""Sends request bodies as they are, in their own wire format: a log's, or a program's own."""

import asyncio
import json
import math
import os
import re
import ssl
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, reduce

import httpx

from schemalint.errors import SchemalintError
from schemalint.llm.client import check_address, route_of
from schemalint.llm.embedded.model_files import is_local
from schemalint.llm.embedded.server import LocalModel
from schemalint.llm.endpoint import Client, FatalProviderError
from schemalint.llm.places import place_of
from schemalint.llm.pricing import Tariff, tariff_for, tariff_from, thinking_budget
from schemalint.llm.provider_errors import excerpt, lost, timed_out, unreachable
from schemalint.llm.providers import COMPATIBLE_PREFIX
from schemalint.llm.records import Price, Reply, Request
from schemalint.llm.same_model import client_like
from schemalint.llm.secrets import redact
from schemalint.llm.wire_formats import FORMATS, Body, WireFormat, format_of
from schemalint.llm.wire_formats.apis import (
    BedrockInvoke,
    GeminiInteractions,
    OpenAIChat,
    OpenAIResponses,
)
from schemalint.schema.json_tree import without
from schemalint.schema.paths import find, plain, with_value

# These keep a response unless told not to. Other servers may not know the key.
_STORES_BY_DEFAULT = re.compile(
    r"https://([^/]+\.)?(openai\.com|azure\.com|x\.ai|googleapis\.com)(/|$)"
)

RawResponse = tuple[int, Mapping[str, str], bytes]  # a status, headers and a body


def in_foreground(body: Body) -> Body:
    """A background job gives the same answer, but by polling, where it can't be read or priced."""
    return without(body, "background") if body.get("background") else body


def with_limit(wire: WireFormat, body: Body, model: str, tokens: int) -> Body | None:
    """The body with a lower limit on its output. None if it has no higher one that can be set."""
    budget = thinking_budget(body)
    if tokens >= (wire.max_tokens(body) or math.inf) or (budget and budget >= tokens):
        return None
    if paths := [path for pattern in wire.limits for path, _ in find(body, pattern)]:
        return reduce(lambda so_far, path: with_value(so_far, path, tokens), paths, body)
    if wire.name == BedrockInvoke.name:  # Each model has its own key.
        return None
    # OpenAI's newer models refuse `max_tokens`, and some other servers know nothing else.
    is_other = wire.name == OpenAIChat.name and not re.match(r"(openai/)?(gpt-|o\d)", model)
    outer, _, key = ("max_tokens" if is_other else wire.limits[0]).rpartition(".")
    if not outer:
        return {**body, key: tokens}
    outer = next((name for name in body if plain(name) == plain(outer)), outer)
    return {**body, outer: {**(body.get(outer) or {}), key: tokens}}


async def send_raw(
    post: Callable[[], Awaitable[RawResponse]],
    wire: WireFormat,
    body: Body,
    tariff: Tariff | None,
    where: str,
    timeout: float,
    tool: str | None = None,
) -> Reply:
    """Time one exchange, and read and price its reply. Raises what `Endpoint.send` raises."""
    started = time.perf_counter()
    try:
        async with asyncio.timeout(timeout):
            response = await post()
    except TimeoutError:
        raise timed_out(where, timeout) from None
    seconds = time.perf_counter() - started
    reply = wire.read(body, *response, where=where, tool=tool)
    reply.seconds = seconds
    reply.cost = tariff.bill(reply, body, wire.max_tokens(body)) if tariff else None
    return reply


@dataclass(frozen=True)
class _Destination:
    model: str
    address: str
    key_variables: tuple[str, ...]
    tariff: Tariff | None
    needs_key: bool

    @property
    def key(self) -> str | None:
        return next(filter(None, (os.environ.get(v, "").strip() for v in self.key_variables)), None)


class ReplayClient:
    """The `Endpoint` protocol, for the bodies of a log. Nothing is sent until `send`."""

    def __init__(
        self,
        logged: Iterable[tuple[Body, str]],
        *,
        model: str | None = None,
        api_base: str | None = None,
        price: Price | None = None,
        timeout: float = 120.0,
        notify: Callable[[str], None] = lambda notice: None,
    ) -> None:
        """`logged` holds each body with its URL, or "". That is only read, and never called."""
        check_address(api_base, model)
        self._local = LocalModel(model, notify) if model and is_local(model) else None
        self._model, self._api_base, self._price, self._timeout = model, api_base, price, timeout
        self._destinations: dict[tuple[str, str], _Destination] = {}
        for body, url in logged:
            self._destination(self.request(body, url))
        self.model = model or ", ".join(sorted({d.model for d in self._destinations.values()}))

    @property
    def price(self) -> Price | None:
        """The dearest, where the log names several models."""
        prices = [d.tariff.price for d in self._destinations.values() if d.tariff]
        if not prices or len(prices) < len(self._destinations):
            return None
        return Price(max(p.input for p in prices), max(p.output for p in prices))

    @property
    def addresses(self) -> dict[str, str]:
        return {to.model: to.address for to in self._destinations.values()}

    def place(self, request: Request) -> str:
        return place_of(self._destination(request).address)

    def request(self, body: Body, url: str = "", tool: str | None = None) -> Request:
        """What `send` takes. `tool` names the tool whose arguments are the answer, if one is."""
        wire = format_of(body, url) or format_of(body)
        if wire is None:
            raise SchemalintError(f"this is no request to a model: {excerpt(json.dumps(body))}")
        if not (model := self._model or wire.model(body, url)):
            raise SchemalintError(f"a logged {wire.name} request names no model: give --model")
        return {"format": wire.name, "model": model, "tool": tool, "body": body}

    def worst_cost(self, request: Request) -> float | None:
        tariff, body = self._destination(request).tariff, request["body"]
        limit = FORMATS[request["format"]].max_tokens(body)
        return tariff.worst_cost(body, limit) if tariff else None

    def limited(self, request: Request, tokens: int) -> Request | None:
        wire, model = FORMATS[request["format"]], self._destination(request).model
        body = with_limit(wire, request["body"], model, tokens)
        return body and {**request, "body": body}

    def open_model(self) -> AbstractContextManager[Client]:
        """The first model that the requests go to."""
        (name, _), to = next(iter(self._destinations.items()))
        wire, price = FORMATS[name], to.tariff.price if to.tariff else None
        address, key = self._access(to)
        return client_like(wire, wire.url(address, to.model), to.model, key, price, self._timeout)

    def prepare(self) -> None:
        if self._local:
            self._local.start()
        for to in self._destinations.values():
            if to.needs_key and not to.key:
                names = " or ".join(to.key_variables)
                raise FatalProviderError(f"{to.model} needs an API key: set {names}")

    def close(self) -> None:
        if self._local:
            self._local.stop()

    async def send(self, request: Request) -> Reply:
        wire, to = FORMATS[request["format"]], self._destination(request)
        address, key = self._access(to)
        body = wire.for_model(in_foreground(request["body"]), to.model)
        can_store = isinstance(wire, OpenAIResponses | GeminiInteractions)
        if can_store and _STORES_BY_DEFAULT.match(address):
            body = {**body, "store": False}
        where = f"{to.model} at {redact(address)}"
        headers = {"Content-Type": "application/json", **wire.headers(key, body)}
        url = wire.url(address, to.model)

        async def post() -> RawResponse:
            try:
                async with httpx.AsyncClient(verify=self._certificates, timeout=None) as http:
                    got = await http.post(url, content=json.dumps(body), headers=headers)
            except httpx.ConnectError:
                raise unreachable(where) from None
            except httpx.HTTPError as error:
                raise lost(where, str(error) or type(error).__name__) from None
            return got.status_code, got.headers, got.content

        return await send_raw(post, wire, body, to.tariff, where, self._timeout, request["tool"])

    @cached_property
    def _certificates(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()

    def _access(self, to: _Destination) -> tuple[str, str | None]:
        self.prepare()
        return self._local.access if self._local else (to.address, to.key)

    def _destination(self, request: Request) -> _Destination:
        key = request["format"], request["model"]
        if key not in self._destinations:
            self._destinations[key] = self._locate(FORMATS[key[0]], key[1])
        return self._destinations[key]

    def _locate(self, wire: WireFormat, model: str) -> _Destination:
        """Only in --model does a prefix name a provider. In a log it is part of the name."""
        if self._local:
            if wire.name != OpenAIChat.name:
                raise SchemalintError(
                    f"the embedded model takes no {wire.name} requests: choose another --model"
                )
            return _Destination(model, "", (), tariff_from({}, self._price or Price(0, 0)), False)
        own = next(filter(None, map(os.environ.get, wire.address_variables)), None)
        usual, variables, listed_as = wire.address, wire.key_variables, model
        if self._model and model.startswith(f"{wire.prefix}/"):
            listed_as = model = model.partition("/")[2]
        elif self._model and "/" in model and (route := route_of(model)):
            prefix, model, compatible_address = route
            own, variables = None, (f"{prefix.upper()}_API_KEY",)
            usual = compatible_address if wire.prefix == COMPATIBLE_PREFIX else None
        if not (address := self._api_base or own or usual):
            raise SchemalintError(
                f"give --api-base: where does {listed_as} take requests in the {wire.name} format?"
            )
        check_address(address)
        tariff = tariff_for(listed_as, address, self._price) or tariff_for(model, address)
        needs_key = bool(variables) and not (self._api_base or own) and address.startswith("https")
        return _Destination(model, address.rstrip("/"), variables, tariff, needs_key)
