"""Where a request goes: its address, and the headers that may route it.

A stored reply belongs to a request and its place. Every header counts unless it is known not to
choose the model, since a needless miss costs a call and a false hit gives a false verdict.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, urlsplit


def _words(pattern: str) -> re.Pattern[str]:
    """A pattern for whole words of a name such as `X-Api-Key` or `OPENAI_API_KEY`."""
    return re.compile(rf"(?<![a-z0-9])(?:{pattern.replace('-', '[-_]?')})(?![a-z0-9])", re.I)


_CREDENTIAL = _words(
    "(api-)?key|token|secret|passw(or)?d|auth(orization|entication)?|cookie|credentials?"
    "|sig(nature)?|jwt|hmac"
)
# Some gateways choose the provider by a header that is only named like a key.
_ROUTING_KEY = _words("(virtual|rout(e|ing)|shard|partition|model|config|deployment)-key")
_INCIDENTAL = _words(
    # These name one request, or the trace that it is in.
    "(req(uest)?|run|call|invocation|transaction|parent|session|operation|message)-(uu)?id"
    "|trace(-id|parent|state)?|span(-id)?|correlation(-id)?|idempotency|nonce|baggage|b3|datadog"
    "|newrelic|sentry|langsmith|sw8|date|time(stamp)?|request-(start|context)"
    # These count the attempts, or describe the client and its connection.
    "|retry|retries|attempts?|timeout|deadline|stainless|sdk|user-agent|api-client"
    "|(client|lib(rary)?|litellm)-version|^(accept.*|content-.*|connection|keep-alive|expect)$"
    "|content-sha256|transfer-encoding"
)


def is_credential(name: str) -> bool:
    """Whether a header, a query parameter or an environment variable is named like a secret."""
    return bool(_CREDENTIAL.search(name)) and not _ROUTING_KEY.search(name)


def origin_of(url: str) -> str:
    """The scheme, host and port, which some HTTP libraries spell out and others leave implied."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{host.removesuffix(usual_port)}" if host else ""


def routing(url: str, headers: Iterable[tuple[str, str]] = ()) -> dict[str, str]:
    """A digest of each query parameter and header that may decide which model answers."""
    parts, values = urlsplit(url), dict[str, list[str]]()
    query = [(f"?{name}", value) for name, value in parse_qsl(parts.query)]
    for name, value in [*query, *headers]:
        is_implied = name.lower() == "host" and origin_of(url) == f"{parts.scheme}://{value}"
        if not (is_implied or is_credential(name) or _INCIDENTAL.search(name)):
            values.setdefault(name.lower(), []).append(value)
    return {name: _digest(each) for name, each in sorted(values.items())}


def lasting(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The headers that another request to the same place needs too: its keys and its routing."""
    own = re.compile("host$|x-amz-", re.I)  # Amazon signs each request.
    return {
        name: value
        for name, value in headers
        if not (own.match(name) or _INCIDENTAL.search(name) or value.startswith("AWS4-"))
    }


def place_of(url: str, route: dict[str, str] | None = None) -> str:
    """A digest of an address and its `routing`. No secret goes into it."""
    path = urlsplit(url).path.rstrip("/")
    return _digest([origin_of(url), path, routing(url) if route is None else route])


def _digest(value: object) -> str:
    """A worker imports this module, and so can do without `schemalint.stored`."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
