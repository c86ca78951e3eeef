from types import SimpleNamespace

import pytest

from schemalint.llm.places import place_of, routing
from schemalint.llm.same_model import is_same_model

URL = "https://gateway.example/v1/chat/completions"


def place(url=URL, **headers):
    return place_of(url, routing(url, [(n.replace("_", "-"), v) for n, v in headers.items()]))


@pytest.mark.parametrize(
    "name",
    [
        *("Authorization", "x-api-key", "api-key", "x-goog-api-key", "x-portkey-api-key", "Cookie"),
        *("Helicone-Auth", "Ocp-Apim-Subscription-Key", "X-Amz-Security-Token", "X-Amz-Date"),
        *("X-Request-ID", "x-ms-client-request-id", "amz-sdk-invocation-id", "Idempotency-Key"),
        *("traceparent", "X-B3-SpanId", "X-Amzn-Trace-Id", "sentry-trace", "X-Correlation-ID"),
        *("x-stainless-retry-count", "X-Stainless-Package-Version", "User-Agent", "Content-Length"),
        *("x-goog-api-client", "Accept-Encoding", "X-SDK-Version"),
    ],
)
def test_a_header_that_does_not_route_is_no_part_of_the_place(name):
    assert place(**{name: "one"}) == place(**{name: "two"}) == place()


@pytest.mark.parametrize(
    "name",
    [
        *("x-portkey-provider", "x-portkey-config", "x-portkey-virtual-key", "Helicone-Target-Url"),
        *("X-Route", "X-Routing-Key", "x-tenant-id", "anthropic-beta", "OpenAI-Project", "Host"),
        *("azureml-model-deployment", "x-model-version"),
    ],
)
def test_any_other_header_is(name):
    assert place(**{name: "one"}) != place(**{name: "two"})


def test_an_address_counts_but_for_its_secrets_and_spelling():
    spelled = "https://me:secret@Gateway.example:443/v1/chat/completions/?key=secret"
    assert place(spelled) == place(Host="gateway.example") == place()
    others = [URL.replace("gateway", "other"), URL.replace(".example", ".example:8443")]
    assert len({place(url) for url in [URL, f"{URL}?api-version=2", *others]}) == 4


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (("gpt-4o-mini", "https://api.openai.com"), ("gpt-4o-mini", ""), True),
        (("openai/gpt-4o-mini", "https://gateway.example"), ("gpt-4o-mini-2024-07-18", ""), True),
        (("gpt-4o-mini", ""), ("gpt-4o", ""), False),
        (("ours", "http://localhost:8000"), ("ours", "http://127.0.0.1:8000/v1"), True),
        (("ours", "http://localhost:8000"), ("ours", "http://localhost:8001"), False),
    ],
)
def test_a_model_is_known_under_other_spellings(one, other, is_same):
    endpoints = (SimpleNamespace(addresses=dict([pair])) for pair in (one, other))
    assert is_same_model(*endpoints) is is_same
