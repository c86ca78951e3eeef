"""Read a provider's error: is it the model's reply, or a reason to retry, skip or stop?

An error is known by its status, headers and body, and never by the model's name, since gateways
pass on the errors of the providers behind them.
"""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from schemalint.llm.endpoint import (
    EndpointDown,
    FatalProviderError,
    RequestRejected,
    TransientError,
)
from schemalint.llm.records import Reply, Request
from schemalint.llm.secrets import redact


class _Signs:
    """The codes that stand for one kind of error, and phrases from its messages."""

    def __init__(self, codes: str, *phrases: str) -> None:
        self.codes = re.compile("|".join(codes.split()), re.I)
        self.phrases = re.compile("|".join(phrases), re.I)


_BAD_REPLY = _Signs(
    "tool_use_failed json_validate_failed output_parse_failed malformed_(function|tool)_call",
    "'failed_generation'|failed to (call a function|(generate|validate) JSON)",
    "tool call validation failed|model did not call a tool|but model called a tool",
    "generated JSON does not match|failed to parse tool call arguments|error parsing tool call",
    "model produced invalid sequence|finished with MALFORMED_",
    "(max_tokens or model output|completion tokens) (limit was )?reached",
)
_REFUSAL = _Signs(
    r"content_filter \w*content_policy_violation ResponsibleAIPolicyViolation bio_policy"
    " misalignment_policy_violation data_inspection_failed",
    "content (management|filtering) policy|result of our safety system|violating our usage polic",
    "input was flagged|the response was blocked",
)
# What is wrong with the account or the setup, under the words that report it.
_FATAL = {
    "has no credit left": _Signs(
        r"insufficient_quota credit_balance_exhausted \w*(spend|usage)_limit_(exceeded|reached)"
        r" billing_(error|not_active|hard_limit_reached) blocked_api_access budget_exceeded",
        "credit balance is too low|insufficient (balance|credits)|credits are depleted",
        "reached your specified (workspace )?API usage limits|budget has been exceeded",
        "billing hard limit|(monthly|exceeded its) spend(ing)? (cap|limit)|blocked API access",
    ),
    "refused the API key": _Signs(
        r"API_KEY_\w+ invalid_api_key authentication_error UNAUTHENTICATED IncompleteSignature\w*"
        r" (ExpiredToken|UnrecognizedClient|InvalidSignature)Exception RequestExpired",
        "API key (expired|not valid|not found)|incorrect API key provided|invalid x-api-key",
        "security token included in the request|unable to locate credentials",
        "default credentials were not found|API key (is|are) not set",
        "_API_KEY.* environment variable",
    ),
    "is closed to this account": _Signs(
        "FAILED_PRECONDITION PERMISSION_DENIED permission_error AccessDeniedException NotAuthorized"
        " organization_restricted account_deactivated model_terms_required data_residency_mismatch"
        " unsupported_country_region_territory",
        "organization (has been (disabled|restricted)|must be verified)|requires terms acceptance",
        "user location is not supported|not available in your country|unsupported countries",
        "have access to the model|use case details have not been|operation not allowed",
    ),
    "was not found; check its name and address": _Signs(
        "model_(not_found|decommissioned|not_available) invalid_model unknown_model"
        " DeploymentNotFound OperationNotSupported ResourceNotFoundException not_found_error",
        r"invalid model|model \S+ (does not exist|not found)|not a valid model ID|model not exist",
        "model identifier is invalid|on-demand throughput|support the model that you provided",
        "has been decommissioned|reached the end of its life|unexpected model name format",
    ),
    "allows no reply that long; lower --max-tokens": _Signs(
        "max_tokens_exceeded",
        r"max_tokens: \d+ > \d+|supports at most \d+ completion tokens",
        "maximum tokens you requested exceeds the model limit",
    ),
    "has a rate limit below the size of one request": _Signs(
        "weight_exceeds_budget", "request too large for .* per min"
    ),
}
_BUSY = _Signs(
    "ThrottlingException ServiceQuotaExceededException in_flight_budget_exhausted",
    "too many (requests|tokens), please wait",
)
_STATUSES = {
    401: "refused the API key",
    402: "has no credit left",
    403: "refused the API key",
    **dict.fromkeys((404, 405, 410), "was not found; check its name and address"),
}
_REJECTED = (400, 413, 415, 422)
_PASSING = (408, 409, 424, 425, 429, 498, 499)
# An error inside a stream has no status of its own.
_INVALID = re.compile(r"invalid_\w+|validationException|context_length_exceeded|image_\w+", re.I)

_CODE_KEYS = ("code", "type", "status", "reason", "error_code", "__type", "quotaId")
_MESSAGE_KEYS = ("message", "Message", "error", "detail", "msg", "raw", "originalMessage")
_ECHO_KEYS = ("input", "failed_generation", "flagged_input", "debug")
_WAIT = re.compile(r"(?:try again|retry) (?:in|after) ((?:[\d.]+ ?(?:ms|h|m|s))+)", re.I)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_NO_TEMPERATURE = re.compile(
    r"unsupported (?:value|parameter)\W+temperature|temperature\W+(?:is deprecated|is not supp)",
    re.I,
)
_REJECTION = " rejected the request: "
_MAX_EXCERPT = 400


class _Error:
    """The parts of an error's body, and of any body that a gateway quotes inside it."""

    def __init__(self, body: str, named: str = "") -> None:
        self.fields = list(_fields({"message": body}))
        self.messages = self.values(*_MESSAGE_KEYS) or [body]
        codes = [named.partition(":")[0], *self.values(*_CODE_KEYS)]
        self.codes = [code.rpartition("#")[2] for code in codes]

    def values(self, *keys: str) -> list[str]:
        return [str(value) for key, value in self.fields if key in keys]

    def has_code(self, signs: _Signs) -> bool:
        return any(signs.codes.fullmatch(code) for code in self.codes)

    def shows(self, signs: _Signs) -> bool:
        return self.has_code(signs) or any(map(signs.phrases.search, self.messages))


def read_error(status: int, headers: Mapping[str, str], body: bytes | str, where: str) -> Reply:
    """The model's own bad reply, if that is what the error reports. Any other is raised.

    `where` names the model and its address. A status of 200 means an error inside the reply.
    """
    headers = {name.lower(): value for name, value in headers.items()}
    text = body if isinstance(body, str) else body.decode(errors="replace")
    error = _Error(text, headers.get("x-amzn-errortype", ""))
    said = excerpt(" - ".join(dict.fromkeys(error.messages))) or f"HTTP {status}"
    if error.shows(_BAD_REPLY) or any(error.values("failed_generation")):
        return _bad_reply(error)
    if error.shows(_REFUSAL):
        return Reply(text="", finish="refusal")
    if began := status < 300:
        stated = [int(code) for code in error.codes if re.fullmatch(r"[45]\d\d", code)]
        status = next(iter(stated), 400 if any(map(_INVALID.fullmatch, error.codes)) else 500)
    wait = _wait_in_headers(headers)
    wait = _wait_in_body(error) if wait is None else wait
    for trouble, signs in _FATAL.items():
        if error.has_code(signs) or (error.shows(signs) and not (status == 429 and wait)):
            raise FatalProviderError(f"{where} {trouble}: {said}")
    if any("PerDay" in quota for quota in error.values("quotaId", "quota_limit")):
        raise FatalProviderError(f"{where} has used up its quota for the day: {said}")
    if error.shows(_BUSY):
        status = 429
    if status in _REJECTED:
        raise RequestRejected(f"{where}{_REJECTION}{said}")
    if status < 500 and status not in _PASSING:
        raise FatalProviderError(f"{where} {_STATUSES.get(status, f'answered {status}')}: {said}")
    what = {408: "timed out", 429: "is rate limited"}.get(status, "failed")
    raise TransientError(f"{where} {what}: {said}", wait, may_be_billed=began)


def is_false_rejection(stored: str) -> bool:
    """Whether a stored rejection was really about the account, the load or one bad reply."""
    if _REJECTION not in stored:
        return False
    try:
        read_error(400, {}, stored.partition(_REJECTION)[2], "")
    except (RequestRejected, FatalProviderError, TransientError) as error:
        return not isinstance(error, RequestRejected)
    return True


def refused_setting(rejection: RequestRejected, arguments: Request) -> str | None:
    """The setting that a rejection complains of, if the request can do without it."""
    said = str(rejection).partition(_REJECTION)[2]
    if "temperature" in arguments and "temperature" in said.lower():
        # The complaint may instead be about a field of that name.
        others = {key: value for key, value in arguments.items() if key != "temperature"}
        if "temperature" not in str(others).lower() or _NO_TEMPERATURE.search(said):
            return "temperature"
    if "max_tokens" in arguments and re.search("use .max_completion_tokens", said, re.I):
        return "max_tokens"
    return None


def is_about_length(rejection: RequestRejected | str) -> bool:
    """Whether a rejection may be down to the limit on output tokens."""
    return bool(re.search(r"max\w*tokens|context (length|window)", str(rejection), re.I))


def timed_out(where: str, seconds: float) -> TransientError:
    return TransientError(
        f"{where} timed out after {seconds:g} seconds (--timeout)", may_be_billed=True
    )


def lost(where: str, why: str) -> TransientError:
    return TransientError(f"{where} failed: {excerpt(why)}", may_be_billed=True)


def unreachable(where: str) -> EndpointDown:
    return EndpointDown(f"can't connect to {where}: is it running, and is the address right?")


def excerpt(text: str) -> str:
    """A provider's own words, on one line and without keys."""
    text = " ".join(redact(text).encode(errors="replace").decode().split())
    return text if len(text) <= _MAX_EXCERPT else f"{text[:_MAX_EXCERPT]}..."


def _fields(data: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Every plain value under its key. What an error echoes of the request is not entered."""
    if depth > 20:
        return
    if isinstance(data, dict) and key not in _ECHO_KEYS:
        for name, value in data.items():
            yield from _fields(value, name, depth + 1)
    elif isinstance(data, list) and key not in _ECHO_KEYS:
        for value in data:
            yield from _fields(value, key, depth + 1)
    elif key in _MESSAGE_KEYS and isinstance(data, str) and (quoted := _quoted_error(data)):
        yield from _fields(quoted, "", depth + 1)
    elif data is not None:
        yield key, data


def _quoted_error(text: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        start = text.index("{")
        found: dict[str, Any] = json.JSONDecoder().raw_decode(text, start)[0]
        # After other words, only an error's own envelope is more than part of a message.
        if not text[:start].strip("[ \r\n") or isinstance(found.get("error"), dict):
            return found
    return None


def _bad_reply(error: _Error) -> Reply:
    quoted = re.findall("raw='(.*)', err=", "".join(error.messages), re.S)
    text = next(iter([*error.values("failed_generation"), *quoted]), "")
    if re.search("max(_tokens| completion tokens).* reached", " ".join([text, *error.messages])):
        return Reply(text="", finish="length")
    text = text.encode(errors="replace").decode()
    return Reply(text=text, finish="invalid" if text.strip() else "empty")


def _wait_in_headers(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 1000), ("x-ms-retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) / unit):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    return None


def _wait_in_body(error: _Error) -> float | None:
    """The longest, since Google rounds its `retryDelay` down and gives the rest in words."""
    waits = [*error.values("retryDelay"), *_WAIT.findall(" ".join(error.messages))]
    parts = [re.findall(r"(\d+(?:\.\d+)?) ?(ms|h|m|s)", wait.lower()) for wait in waits]
    return max((sum(float(n) * _SECONDS[unit] for n, unit in p) for p in parts if p), default=None)
