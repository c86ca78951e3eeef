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
from schemalint.llm.embedded.grammars import calls_made, without_call
from schemalint.llm.embedded.model_files import is_local
from schemalint.llm.embedded.server import LocalModel
from schemalint.llm.endpoint import (
    CutOff,
    FatalProviderError,
    Input,
    RequestRejected,
    Shot,
    TransientError,
    UnsupportedMode,
)
from schemalint.llm.places import place_of, routing
from schemalint.llm.pricing import has_attachments, likely_thought, tariff_from, thinking_budget
from schemalint.llm.provider_errors import (
    excerpt,
    is_about_length,
    read_error,
    refused_setting,
    timed_out,
    unreachable,
)
from schemalint.llm.providers import (
    COMPATIBLE_PREFIX,
    EMBEDDED,
    OPENAI,
    may_loop_at_zero,
    provider_for,
)
from schemalint.llm.records import Mode, Price, Reply, Request
from schemalint.llm.secrets import redact
from schemalint.llm.wire_formats import format_of
from schemalint.llm.wire_formats.apis import OpenAIChat
from schemalint.schema.json_tree import without
from schemalint.schema.paths import first

LOCAL_MAX_TOKENS = 300
HOSTED_MAX_TOKENS = 2048
THINKING_MAX_TOKENS = 8192  # a model's hidden thinking counts against the same limit
LONG_THINKING_MAX_TOKENS = 32_768

_LIMITED = "limited"  # marks a request whose limit a cap has set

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


class _Hosted:
    """A model that someone else serves."""

    def __init__(self, model: str, api_base: str | None, access: Request, timeout: float) -> None:
        prefix, self.name = _split(model, api_base)
        self.provider = provider_for(f"{prefix}/{self.name}")
        self.prefix = self.provider.prefix or prefix
        self.model = f"{self.prefix}/{self.name}"
        self.where = f"{model} at {redact(api_base)}" if api_base else model
        self._api_base, self._access, self._timeout = api_base, access, timeout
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

    def mapped(self, **arguments: Any) -> Request:
        """What litellm makes of these arguments for this provider."""
        return dict(
            _litellm().get_optional_params(
                model=self.name,
                custom_llm_provider=self.prefix,
                **deepcopy(self._allowing_effort(arguments)),
            )
        )

    def _allowing_effort(self, arguments: Request) -> Request:
        """litellm refuses an effort for a model that it does not list. Its server may not."""
        is_openai_style = self.provider.repair is OPENAI.repair
        if "reasoning_effort" in arguments and is_openai_style and not self.facts:
            return {**arguments, "allowed_openai_params": ["reasoning_effort"]}
        return arguments

    def objection_to(self, mode: Mode | None = None, **arguments: Any) -> str | None:
        """Why litellm would not pass these arguments on, if it would not."""
        if mode and self.facts.get(self.provider.flags.get(mode, "")) is False:
            return f"litellm lists {self.model} as lacking it"
        try:
            mapped = self.mapped(**arguments)
        except _litellm().UnsupportedParamsError as error:
            return re.split(r"\.\s", _detail(error))[0]
        if "temperature" in arguments and first(mapped, "thinking.type") in ("enabled", "adaptive"):
            return f"{self.model} takes no temperature while it thinks"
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
        key = _NO_KEY if self._missing_keys else None
        where = {"api_base": self._api_base, "api_key": key, "timeout": self._timeout}
        yield {**self._allowing_effort(request), **where, **self._access}


class _Embedded(LocalModel):
    """The embedded model, with all that a client asks of a hosted one."""

    provider, address, place = EMBEDDED, "", place_of("")

    def __init__(self, model: str, notify: Callable[[str], None]) -> None:
        super().__init__(model, notify, divided=True)
        self.model = self.name = self.where = model
        self.facts: dict[str, Any] = {"max_output_tokens": LOCAL_MAX_TOKENS}

    def mapped(self, **arguments: Any) -> Request:
        return arguments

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
            f"unknown model {model}: name its provider, as in openai/gpt-6-luna, or use local"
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
        self._raised = 0  # the limit that thinking has turned out to need, if the user set none
        self._ceiling = max_tokens or _within(server.facts, LONG_THINKING_MAX_TOKENS)
        self._settings: dict[str | None, Request] = {}  # by effort
        self._objections: dict[tuple[Mode, str | None, bool], str | None] = {}
        self._refused: set[str] = set()  # settings that the provider turned out not to take
        self._unsaid: str | None = None  # why it runs at its own temperature

    def place(self, request: Request) -> str:
        return self._server.place

    def worst_cost(self, request: Request) -> float | None:
        return self._tariff.worst_cost(request, self._limit(request)) if self._tariff else None

    def limited(self, request: Request, tokens: int) -> Request | None:
        if tokens >= self._limit(request):
            return None
        if effort := request.get("reasoning_effort"):
            budget = thinking_budget(self._server.mapped(reasoning_effort=effort))
            if budget and budget >= tokens:
                return None
        return {**request, "max_tokens": tokens, _LIMITED: True}

    def _limit(self, request: Request) -> int:
        return int(max(request["max_tokens"], 0 if _LIMITED in request else self._raised))

    def prepare(self) -> None:
        self._server.start()
        if self._unsaid:
            self._notify(self._unsaid)
            self._unsaid = ""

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
        server = self._server
        arguments = server.provider.arguments(json_schema, name, mode, prompt, input, shots)
        if effort not in self._settings:
            self._settings[effort] = self._settings_for(effort)
        settings = self._settings[effort]
        if (way := (mode, effort, "tool_choice" in arguments)) not in self._objections:
            lack = server.provider.lacks_while_thinking.get(mode)
            if not (lack and "tool_choice" in arguments and likely_thought(self.model, settings)):
                lack = server.objection_to(mode, **_asking_for(effort), **arguments)
            self._objections[way] = lack
        if objection := self._objections[way]:
            raise UnsupportedMode(f"mode {mode} is unsupported: {objection}")
        if effort and "output_config" in arguments:  # Ours would replace the one with the effort.
            own = server.mapped(reasoning_effort=effort).get("output_config", {})
            arguments["output_config"] |= own
        return {**settings, **arguments}

    def _settings_for(self, effort: str | None) -> Request:
        server, thinking = self._server, _asking_for(effort)
        if objection := effort and server.objection_to(**thinking):
            raise UnsupportedMode(f"--reasoning-effort {effort} is unsupported: {objection}")
        matters = effort and (effort != "none" or likely_thought(server.model, {}))
        if matters and server.mapped(**thinking) == server.mapped():
            raise UnsupportedMode(f"litellm drops --reasoning-effort on the way to {server.model}")
        limit = THINKING_MAX_TOKENS if server.facts.get("supports_reasoning") else HOSTED_MAX_TOKENS
        if effort not in (None, "none"):
            is_long = effort in ("high", "xhigh", "max")
            limit = LONG_THINKING_MAX_TOKENS if is_long else THINKING_MAX_TOKENS
        limit = self._max_tokens or _within(server.facts, limit)
        sampling: Request = {"temperature": self._temperature or 0.0}
        if server.objection_to(**sampling, **thinking):
            self._without_temperature()
            sampling = {}
        elif self._temperature is None and may_loop_at_zero(server.name):
            self._without_temperature("may loop at temperature 0, by its maker's account")
            sampling = {}
        return {"model": server.model, "max_tokens": limit, **sampling, **thinking}

    async def send(self, request: Request) -> Reply:
        self.prepare()
        where, limit = self._server.where, self._limit(request)
        accepted = without({**request, "max_tokens": limit}, _LIMITED, *self._refused)
        if "max_tokens" in self._refused:
            accepted["max_completion_tokens"] = limit
        async with self._server.routed(accepted) as arguments:
            started = time.perf_counter()
            try:
                reply = await _Exchange(where, arguments["timeout"]).run(arguments, limit)
            except RequestRejected as rejection:
                if setting := refused_setting(rejection, arguments):
                    self._do_without(setting)
                elif limit > request["max_tokens"] and is_about_length(rejection):
                    setting, self._raised, self._ceiling = f"a limit of {limit:,} tokens", 0, 0
                else:
                    raise
                raise TransientError(f"{where} does not take {setting}", 0.0) from None
            reply.seconds = time.perf_counter() - started
        reply.calls = reply.calls or calls_made(reply.text, request)
        reply.text = without_call(reply.text, request)
        if self._tariff:
            reply.cost = self._tariff.bill(reply, request, limit)
        if limit < self._ceiling and _LIMITED not in request and _was_thinking(reply, limit):
            self._raise_limit(min(4 * limit, self._ceiling))
            raise CutOff(f"{where} was still thinking after {limit:,} tokens", reply)
        return reply

    def _raise_limit(self, tokens: int) -> None:
        if tokens > self._raised:
            self._raised = tokens
            self._notify(
                f"{self._server.where} was cut off as it thought, so it is asked again, with up "
                f"to {tokens:,} tokens a reply. --max-tokens sets a limit that stays."
            )

    def _do_without(self, setting: str) -> None:
        """Leave a setting out of later requests, and say so if it changes the answers."""
        self._refused.add(setting)
        if setting == "temperature":
            self._without_temperature()
            self.prepare()

    def _without_temperature(self, why: str = "") -> None:
        """It is said once, and only when something is to be sent."""
        if self._unsaid is None:
            why = why or f"does not take temperature {self._temperature or 0:g}"
            self._unsaid = f"{self._server.where} {why}, so it runs at its own default"


def _asking_for(effort: str | None) -> Request:
    return {"reasoning_effort": effort} if effort else {}


def _within(facts: dict[str, Any], tokens: int) -> int:
    return min(tokens, facts.get("max_output_tokens") or tokens)


def _was_thinking(reply: Reply, limit: int) -> bool:
    """Whether thinking used up the limit. Where no tag opens it, it shows only as prose."""
    has_begun = reply.text.lstrip().startswith(("{", "[", "```"))
    is_full = reply.output_tokens > 0 and reply.ran_into(limit)
    return is_full and (reply.reasoning_tokens > 0 or not has_begun)


@contextmanager
def open_client(
    model: str,
    *,
    api_base: str | None = None,
    access: Request | None = None,
    price: Price | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    timeout: float = 120.0,
    notify: Callable[[str], None] = lambda notice: None,
) -> Iterator[ModelClient]:
    """Nothing is fetched, started or sent until `prepare` or the first `send`.

    `access` holds litellm's arguments for a key and headers, in place of the environment's.
    """
    check_address(api_base, model)
    server: _Hosted | _Embedded
    if is_local(model):
        server, price = _Embedded(model, notify), price or Price(0.0, 0.0)
    else:
        server = _Hosted(model, api_base, access or {}, timeout)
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
