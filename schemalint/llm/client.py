"""Every model, hosted or embedded, behind one client. The only module that imports litellm."""

import asyncio
import json
import logging
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from copy import deepcopy
from functools import cache, cached_property
from typing import Any

from pydantic import AnyHttpUrl

from schemalint.errors import SchemalintError
from schemalint.llm.embedded.grammars import without_call
from schemalint.llm.embedded.model_files import is_local
from schemalint.llm.embedded.server import LocalModel
from schemalint.llm.endpoint import (
    FatalProviderError,
    Input,
    RequestRejected,
    Shot,
    TransientError,
    UnsupportedMode,
)
from schemalint.llm.places import place_of, routing
from schemalint.llm.pricing import has_attachments, tariff_from
from schemalint.llm.provider_errors import (
    excerpt,
    read_error,
    refused_setting,
    timed_out,
    unreachable,
)
from schemalint.llm.providers import COMPATIBLE_PREFIX, EMBEDDED, provider_for
from schemalint.llm.records import Mode, Price, Reply, Request
from schemalint.llm.secrets import redact
from schemalint.llm.wire_formats import format_of
from schemalint.llm.wire_formats.apis import OpenAIChat
from schemalint.schema.json_tree import without

LOCAL_MAX_TOKENS = 300
HOSTED_MAX_TOKENS = 2048
THINKING_MAX_TOKENS = 8192  # a model's hidden thinking counts against the same limit

_STRICT = "'strict': True"
_JSON_MODE = re.compile("json_object|application/json|'format': 'json'")
# With no address given, litellm finds one in these variables, after the provider's prefix.
_ADDRESS_SUFFIXES = ("_BASE_URL", "_API_BASE")
_PLACE_VARIABLES = {
    "azure": "AZURE_API_VERSION|AZURE_OPENAI_ENDPOINT",
    "bedrock": "AWS_(DEFAULT_)?REGION(_NAME)?|AWS_PROFILE|AWS_BEDROCK_RUNTIME_ENDPOINT",
    "vertex_ai": "VERTEX(AI)?_(PROJECT|LOCATION|API_BASE)",
}
_NO_KEY = "no-key"  # SDKs insist on a key even when the server wants none

_LITELLM_PREFIX = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception|Timeout)(?::| -)\s*)+")
# By name, since litellm reaches its providers through three HTTP libraries.
_CONNECT_ERRORS = {"ConnectError", "ConnectTimeout", "ClientConnectorError"}
_STATUS_ERRORS = {"HTTPStatusError", "APIStatusError"}
# For litellm to get a request ready. On a few routes it never says that it has.
_START_SECONDS = 5.0


@cache
def _litellm() -> Any:
    """Import litellm, which takes seconds, without its downloads, banners and `.env` loading."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    import litellm

    litellm.suppress_debug_info = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)  # its errors can quote a key
    return litellm


class _Server:
    facts: dict[str, Any]

    def max_tokens(self, effort: str | None) -> int:
        """The most tokens of a reply, where the user names no limit."""
        wanted = THINKING_MAX_TOKENS if self.facts.get("supports_reasoning") else HOSTED_MAX_TOKENS
        return min(wanted, self.facts.get("max_output_tokens") or wanted)


class _Hosted(_Server):
    """A model that someone else serves."""

    def __init__(self, model: str, api_base: str | None, key: str | None, timeout: float) -> None:
        prefix, self.name = _split(model, api_base)
        self.provider = provider_for(f"{prefix}/{self.name}")
        self.prefix = self.provider.prefix or prefix
        self.model = f"{self.prefix}/{self.name}"
        self.where = f"{model} at {redact(api_base)}" if api_base else model
        self._api_base, self._key, self._timeout = api_base, key, timeout
        named = (self.prefix.removesuffix("_chat").upper() + end for end in _ADDRESS_SUFFIXES)
        self.address = api_base or next(filter(None, map(os.environ.get, named)), "")
        chosen = _PLACE_VARIABLES.get(self.prefix, "")
        settings = [pair for pair in os.environ.items() if re.fullmatch(chosen, pair[0])]
        self.place = place_of(self.address, routing(self.address, settings))
        table = _litellm().model_cost
        self.facts: dict[str, Any] = table.get(self.model) or {}
        if table.get(self.name, {}).get("litellm_provider", "").startswith(self.prefix):
            self.facts = self.facts or table[self.name]
        if self.provider.looked_up:  # which would be a request outside any count
            table.setdefault(self.model, {"litellm_provider": self.prefix, "mode": "chat"})

    def objection_to(self, mode: Mode | None = None, **arguments: Any) -> str | None:
        """Why litellm would not pass these arguments on, if it would not."""
        if mode and self.facts.get(self.provider.flags.get(mode, "")) is False:
            return f"litellm lists {self.model} as lacking it"
        try:
            mapped = _litellm().get_optional_params(
                model=self.name, custom_llm_provider=self.prefix, **deepcopy(arguments)
            )
        except _litellm().UnsupportedParamsError as error:
            return re.split(r"\.\s", _detail(error))[0]
        asked = arguments.get("response_format", {}).get("type")
        if asked == "json_object" and not _JSON_MODE.search(str(mapped)):
            return f"litellm would leave JSON mode out of a request to {self.model}"
        if asked and "tools" in mapped:
            return f"litellm would send {self.model} a tool call instead"
        if "response_schema" in mapped and not self.facts.get("supports_response_schema"):
            return f"litellm would put the schema into the prompt of {self.model} instead"
        if _STRICT in str(arguments.get("tools")) and _STRICT not in str(mapped):
            return f"litellm drops `strict` on the way to {self.model}"
        return None

    @cached_property
    def _missing_keys(self) -> list[str]:
        if not self.provider.needs_key:
            return []
        usual = f"{self.prefix.upper()}_API_KEY"
        if os.environ.get(usual) == "":  # as CI leaves a secret that is not set
            return [usual]
        missing = _litellm().validate_environment(self.model)["missing_keys"]
        return [name for name in missing if name.endswith("_KEY")]

    def start(self) -> None:
        if self._missing_keys and not self._api_base:
            names = " or ".join(self._missing_keys)
            raise FatalProviderError(f"{self.where} needs an API key: set {names}")

    def stop(self) -> None:
        pass

    @asynccontextmanager
    async def routed(self, request: Request) -> AsyncIterator[Request]:
        key = self._key or (_NO_KEY if self._missing_keys else None)
        yield {**request, "api_base": self._api_base, "api_key": key, "timeout": self._timeout}


class _Embedded(LocalModel, _Server):
    """The embedded model, with all that a client asks of a hosted one."""

    provider, address, place = EMBEDDED, "", place_of("")

    def __init__(self, model: str, notify: Callable[[str], None]) -> None:
        super().__init__(model, notify)
        self.model = self.name = self.where = model
        self.facts: dict[str, Any] = {"max_output_tokens": LOCAL_MAX_TOKENS}

    def objection_to(self, mode: Mode | None = None, **arguments: Any) -> str | None:
        return None


def check_address(address: str | None, model: str | None = None) -> None:
    if not address:
        return
    if model and is_local(model):
        raise SchemalintError("--api-base needs --model NAME: the model that the server runs")
    try:
        AnyHttpUrl(address)
    except ValueError:
        raise SchemalintError(f"--api-base {redact(address)} is not an http(s) address") from None


def _split(model: str, api_base: str | None) -> tuple[str, str]:
    """litellm's prefix for a model, and its name."""
    prefix, _, name = model.partition("/")
    if name and prefix in _litellm().provider_list:
        return prefix, name
    if api_base:
        return COMPATIBLE_PREFIX, model
    try:
        name, prefix, *_ = _litellm().get_llm_provider(model)
    except _litellm().BadRequestError:
        raise SchemalintError(
            f"unknown model {model}: name its provider, as in openai/gpt-4o-mini, or use local"
        ) from None
    return prefix, name


def route_of(model: str) -> tuple[str, str, str | None] | None:
    """A model's prefix and name, if litellm knows the prefix, and its OpenAI-style address."""
    prefix, _, name = model.partition("/")
    if prefix not in _litellm().provider_list:
        return None
    is_compatible = prefix in _litellm().openai_compatible_providers
    return prefix, name, _litellm().get_llm_provider(model)[3] if is_compatible else None


class ModelClient:
    """The `Client` protocol, through litellm."""

    def __init__(
        self,
        model: str,
        server: _Hosted | _Embedded,
        price: Price | None,
        max_tokens: int | None,
        temperature: float | None,
        notify: Callable[[str], None],
    ) -> None:
        self.model, self.addresses = model, {server.name: server.address}
        self._server, self._temperature, self._notify = server, temperature, notify
        self._tariff = tariff_from(server.facts, price)
        self.price = self._tariff.price if self._tariff else None
        self._max_tokens = max_tokens
        self._settings: Request = {}
        if temperature is not None and not server.objection_to(temperature=temperature):
            self._settings["temperature"] = temperature
        self._objections: dict[Mode, str | None] = {}
        self._refused: set[str] = set()  # settings that the provider turned out not to take

    def place(self, request: Request) -> str:
        return self._server.place

    def worst_cost(self, request: Request) -> float | None:
        return self._tariff.worst_cost(request, request["max_tokens"]) if self._tariff else None

    def prepare(self) -> None:
        self._server.start()
        if self._temperature is not None and "temperature" not in self._settings:
            self._do_without("temperature")

    def close(self) -> None:
        self._server.stop()

    def build(
        self,
        json_schema: dict[str, Any],
        name: str,
        mode: Mode,
        prompt: str | None,
        input: Input,
        shots: Sequence[Shot] = (),
        effort: str | None = None,
    ) -> Request:
        arguments = self._server.provider.arguments(json_schema, name, mode, prompt, input, shots)
        if mode not in self._objections:
            self._objections[mode] = self._server.objection_to(mode, **arguments)
        if objection := self._objections[mode]:
            raise UnsupportedMode(f"mode {mode} is unsupported: {objection}")
        settings = {**self._settings, "reasoning_effort": effort} if effort else self._settings
        limit = self._max_tokens or self._server.max_tokens(effort)
        return {"model": self._server.model, "max_tokens": limit, **settings, **arguments}

    async def send(self, request: Request) -> Reply:
        self.prepare()
        where, limit = self._server.where, request["max_tokens"]
        accepted = without(request, *self._refused)
        if "max_tokens" in self._refused:
            accepted["max_completion_tokens"] = limit
        async with self._server.routed(accepted) as arguments:
            started = time.perf_counter()
            try:
                reply = await _Exchange(where, arguments["timeout"]).run(arguments, limit)
            except RequestRejected as rejection:
                if not (setting := refused_setting(rejection, arguments)):
                    raise
                self._do_without(setting)
                raise TransientError(f"{where} does not take {setting}", 0.0) from None
            reply.seconds = time.perf_counter() - started
        reply.text = without_call(reply.text, request)
        if self._tariff:
            reply.cost = self._tariff.bill(reply, request, limit)
        return reply

    def _do_without(self, setting: str) -> None:
        """Leave a setting out of later requests, and say so once if it changes the answers."""
        if setting == "temperature" and setting not in self._refused:
            self._notify(
                f"{self._server.where} does not take temperature {self._temperature:g}, "
                "so it runs at its own default"
            )
        self._refused.add(setting)


@contextmanager
def open_client(
    model: str,
    *,
    api_base: str | None = None,
    api_key: str | None = None,
    price: Price | None = None,
    max_tokens: int | None = None,
    temperature: float | None = 0.0,
    timeout: float = 120.0,
    notify: Callable[[str], None] = lambda notice: None,
) -> Iterator[ModelClient]:
    """Nothing is fetched, started or sent until `prepare` or the first `send`."""
    check_address(api_base, model)
    server: _Hosted | _Embedded
    if is_local(model):
        server, price = _Embedded(model, notify), price or Price(0.0, 0.0)
    else:
        server = _Hosted(model, api_base, api_key, timeout)
    with closing(ModelClient(model, server, price, max_tokens, temperature, notify)) as client:
        yield client


class _Exchange:
    """One litellm call. It watches what went over HTTP, since litellm's errors leave much out."""

    def __init__(self, where: str, timeout: float) -> None:
        self._where, self._timeout = where, timeout
        self._complete = _litellm().acompletion  # The import is over before the clock starts.
        self._deadline = asyncio.timeout(timeout + _START_SECONDS)  # for the whole reply
        self._loop = asyncio.get_running_loop()
        self._sent: Any = None  # the body, once litellm has written it
        self._received = ""
        self._ended = False

    async def run(self, arguments: Request, max_tokens: int) -> Reply:
        try:
            async with self._deadline:
                response = await self._complete(
                    **deepcopy(arguments), num_retries=0, max_retries=0, logger_fn=self._observe
                )
        except Exception as error:  # litellm's errors share no base class
            failure = error
        else:
            return self._reply_from(response, arguments, max_tokens)
        finally:
            self._ended = True
        return self._reply_behind(failure)  # out here, no traceback quotes litellm's error

    def _observe(self, details: dict[str, Any]) -> None:
        if self._sent is None:
            sent = details.get("additional_args", {}).get("complete_input_dict") or {}
            self._sent = json.loads(sent) if isinstance(sent, str) and sent[0] == "{" else sent
            self._loop.call_soon_threadsafe(self._start_clock)
        received = details.get("original_response")
        if isinstance(received, str) and received.lstrip().startswith("{"):
            self._received = received

    def _start_clock(self) -> None:
        """Only now, so that litellm's slow first imports do not count against the provider."""
        if not self._ended and not self._deadline.expired():
            self._deadline.reschedule(self._loop.time() + self._timeout)

    def _reply_from(self, response: Any, request: Request, max_tokens: int) -> Reply:
        if has_attachments(request) and format_of(self._sent) and not has_attachments(self._sent):
            raise FatalProviderError(f"litellm leaves images and files out for {self._where}")
        answer = OpenAIChat().answer({}, [response.model_dump(warnings=False)])
        reply = answer.reply(max_tokens)
        if reply.finish == "empty" and re.match(r'\s*\{\s*"error":\s*[{"]', self._received):
            return read_error(200, {}, self._received, self._where)
        return reply

    def _reply_behind(self, error: Exception) -> Reply:
        """Some of litellm's errors are the model's answer. The rest are raised as ours."""
        if self._deadline.expired():
            raise timed_out(self._where, self._timeout)
        for cause in _causes(error):
            kinds = {kind.__name__ for kind in type(cause).__mro__}
            if kinds & _CONNECT_ERRORS:
                raise unreachable(self._where)
            if kinds & _STATUS_ERRORS and not type(cause).__module__.startswith("litellm.exc"):
                response = cause.response  # type: ignore[attr-defined]
                return read_error(
                    response.status_code, response.headers, response.text, self._where
                )
        if self._received and (wire := format_of(self._sent)):
            return wire.read(self._sent, 200, {}, self._received.encode(), where=self._where)
        # litellm gives a status of its own to a request that it won't send, and to a lost reply.
        status = getattr(error, "status_code", None)
        status = status if status in (400, 401) else 200
        try:
            return read_error(status, {}, _detail(error), self._where)
        except FatalProviderError as fatal:
            fatal.sent = status == 200 or bool(self._sent)
            raise


def _detail(error: Exception) -> str:
    """What a litellm error says, without its prefixes."""
    return _LITELLM_PREFIX.sub("", excerpt(str(error).partition("Traceback (most recent")[0]))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
