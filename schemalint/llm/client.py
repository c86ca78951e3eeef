"""Every model, hosted or embedded, behind one client. The only module that imports litellm."""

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
from schemalint.llm.exchange import Exchange, detail
from schemalint.llm.places import place_of, routing
from schemalint.llm.pricing import tariff_from
from schemalint.llm.provider_errors import redact, refused_setting
from schemalint.llm.providers import COMPATIBLE_PREFIX, EMBEDDED, provider_for
from schemalint.llm.records import Mode, Price, Reply, Request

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

    def __init__(self, model: str, api_base: str | None, key: str | None, timeout: float) -> None:
        if api_base:
            check_address(api_base)
        prefix, self.name = _split(model, api_base)
        self.provider = provider_for(f"{prefix}/{self.name}")
        self.prefix = self.provider.prefix or prefix
        self.model = f"{self.prefix}/{self.name}"
        self.where = f"{model} at {redact(api_base)}" if api_base else model
        self._api_base, self._key = api_base, key
        self._timeout = timeout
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
            return re.split(r"\.\s", detail(error))[0]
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

    @asynccontextmanager
    async def routed(self, request: Request) -> AsyncIterator[Request]:
        key = self._key or (_NO_KEY if self._missing_keys else None)
        yield {**request, "api_base": self._api_base, "api_key": key, "timeout": self._timeout}


def check_address(api_base: str) -> None:
    try:
        AnyHttpUrl(api_base)
    except ValueError:
        raise SchemalintError(f"--api-base {redact(api_base)} is not an http(s) address") from None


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
        server: _Hosted | LocalModel,
        price: Price | None,
        max_tokens: int | None,
        temperature: float | None,
        notify: Callable[[str], None],
    ) -> None:
        self.model = model
        self._notify = notify
        self._server = server
        self._objections: dict[Mode, str | None] = {}
        self._refused: set[str] = set()  # settings that the provider turned out not to take
        if isinstance(server, LocalModel):
            self._provider, self._where = EMBEDDED, model
            self._objection_to: Callable[..., str | None] = lambda *mode, **arguments: None
            self._tariff = tariff_from({}, price or Price(0.0, 0.0))
            self._settings: Request = {"model": model, "max_tokens": max_tokens or LOCAL_MAX_TOKENS}
        else:
            self._provider, self._where = server.provider, server.where
            self._objection_to = server.objection_to
            self._tariff = tariff_from(server.facts, price)
            limit = max_tokens or _default_max_tokens(server.facts)
            self._settings = {"model": server.model, "max_tokens": limit}
        if temperature is not None and not self._objection_to(temperature=temperature):
            self._settings["temperature"] = temperature
        self._temperature = temperature
        self._told = False

    @property
    def price(self) -> Price | None:
        return self._tariff.price if self._tariff else None

    @property
    def addresses(self) -> dict[str, str]:
        if isinstance(self._server, LocalModel):
            return {self.model: ""}
        return {self._server.name: self._server.address}

    def place(self, request: Request) -> str:
        return place_of("") if isinstance(self._server, LocalModel) else self._server.place

    def worst_cost(self, request: Request) -> float | None:
        return self._tariff.worst_cost(request, request["max_tokens"]) if self._tariff else None

    def prepare(self) -> None:
        self._server.start()
        if self._temperature is not None and "temperature" not in self._settings:
            self._tell_of_temperature()

    def close(self) -> None:
        if isinstance(self._server, LocalModel):
            self._server.stop()

    def build(
        self,
        json_schema: dict[str, Any],
        name: str,
        mode: Mode,
        prompt: str | None,
        input: Input,
        shots: Sequence[Shot] = (),
    ) -> Request:
        arguments = self._provider.arguments(json_schema, name, mode, prompt, input, shots)
        if mode not in self._objections:
            self._objections[mode] = self._objection_to(mode, **arguments)
        if objection := self._objections[mode]:
            raise UnsupportedMode(f"mode {mode} is unsupported: {objection}")
        return {**self._settings, **arguments}

    async def send(self, request: Request) -> Reply:
        self.prepare()
        async with self._server.routed(self._adapted(request)) as arguments:
            started = time.perf_counter()
            try:
                reply = await self._exchange(arguments, request)
            except RequestRejected as rejection:
                self._learn_from(rejection, arguments)
                raise
            reply.seconds = time.perf_counter() - started
        reply.text = without_call(reply.text, request)
        if self._tariff:
            reply.cost = self._tariff.bill(reply, request, request["max_tokens"])
        return reply

    async def _exchange(self, arguments: Request, request: Request) -> Reply:
        complete, exchange = _litellm().acompletion, Exchange(self._where, arguments["timeout"])
        try:
            async with exchange.deadline:
                response = await complete(
                    **deepcopy(arguments), num_retries=0, max_retries=0, logger_fn=exchange.observe
                )
        except Exception as error:  # litellm's errors share no base class
            failure = error
        else:
            return exchange.reply_from(response, request)
        finally:
            exchange.ended = True
        return exchange.reply_behind(failure)  # out here, no traceback quotes litellm's error

    def _adapted(self, request: Request) -> Request:
        arguments = {key: value for key, value in request.items() if key not in self._refused}
        if "max_tokens" in self._refused:
            arguments["max_completion_tokens"] = request["max_tokens"]
        return arguments

    def _learn_from(self, rejection: RequestRejected, arguments: Request) -> None:
        """If the complaint is about a setting, the request is tried again without it."""
        if setting := refused_setting(rejection, arguments):
            self._refused.add(setting)
            if setting == "temperature":
                self._tell_of_temperature()
            raise TransientError(f"{self._where} does not take {setting}", 0.0) from None

    def _tell_of_temperature(self) -> None:
        if not self._told:
            self._told = True
            self._notify(
                f"{self._where} does not take temperature {self._temperature:g}, "
                "so it runs at its own default"
            )


def _default_max_tokens(facts: dict[str, Any]) -> int:
    wanted = THINKING_MAX_TOKENS if facts.get("supports_reasoning") else HOSTED_MAX_TOKENS
    return min(wanted, facts.get("max_output_tokens") or wanted)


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
    if is_local(model) and api_base:
        raise SchemalintError("--api-base needs --model NAME: the model that the server runs")
    server = (
        LocalModel(model, notify) if is_local(model) else _Hosted(model, api_base, api_key, timeout)
    )
    with closing(ModelClient(model, server, price, max_tokens, temperature, notify)) as client:
        yield client
