"""What really went over HTTP in a litellm call, since litellm's errors leave much of it out."""

import asyncio
import json
import re
from collections.abc import Iterator
from typing import Any

from schemalint.llm.attachments import has_attachments
from schemalint.llm.endpoint import FatalProviderError
from schemalint.llm.provider_errors import excerpt, read_error, timed_out, unreachable
from schemalint.llm.records import Reply, Request
from schemalint.llm.wire_formats import format_of
from schemalint.llm.wire_formats.apis import OpenAIChat

_LITELLM_PREFIX = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception|Timeout)(?::| -)\s*)+")
# By name, since litellm reaches its providers through three HTTP libraries.
_CONNECT_ERRORS = {"ConnectError", "ConnectTimeout", "ClientConnectorError"}
_STATUS_ERRORS = {"HTTPStatusError", "APIStatusError"}
# For litellm to get a request ready. On a few routes it never says that it has.
_START_SECONDS = 5.0


class Exchange:
    """One call. `observe` is litellm's `logger_fn`, and `deadline` bounds the whole reply."""

    def __init__(self, where: str, timeout: float) -> None:
        self.deadline = asyncio.timeout(timeout + _START_SECONDS)
        self._where = where
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._sent: Any = None  # the body, once litellm has written it
        self._received = ""
        self.ended = False

    def observe(self, details: dict[str, Any]) -> None:
        if self._sent is None:
            sent = details.get("additional_args", {}).get("complete_input_dict") or {}
            self._sent = json.loads(sent) if isinstance(sent, str) and sent[0] == "{" else sent
            self._loop.call_soon_threadsafe(self._start_clock)
        received = details.get("original_response")
        if isinstance(received, str) and received.lstrip().startswith("{"):
            self._received = received

    def _start_clock(self) -> None:
        """Only now, so that litellm's slow first imports do not count against the provider."""
        if not self.ended and not self.deadline.expired():
            self.deadline.reschedule(self._loop.time() + self._timeout)

    def reply_from(self, response: Any, request: Request) -> Reply:
        if has_attachments(request) and format_of(self._sent) and not has_attachments(self._sent):
            raise FatalProviderError(f"litellm leaves images and files out for {self._where}")
        answer = OpenAIChat().answer({}, [response.model_dump(warnings=False)])
        reply = answer.reply(request["max_tokens"])
        if reply.finish == "empty" and re.match(r'\s*\{\s*"error":\s*[{"]', self._received):
            return read_error(200, {}, self._received, self._where)
        return reply

    def reply_behind(self, error: Exception) -> Reply:
        """Some of litellm's errors are the model's answer. The rest are raised as ours."""
        if self.deadline.expired():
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
            return read_error(status, {}, detail(error), self._where)
        except FatalProviderError as fatal:
            fatal.sent = status == 200 or bool(self._sent)
            raise


def detail(error: Exception) -> str:
    """What a litellm error says, without its prefixes."""
    return _LITELLM_PREFIX.sub("", excerpt(str(error).partition("Traceback (most recent")[0]))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
