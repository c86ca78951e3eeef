"""Each kind of provider error, read from a raw response and through litellm."""

import json
import time

import pytest

from schemalint.llm.endpoint import FatalProviderError, RequestRejected, TransientError
from schemalint.llm.provider_errors import is_false_rejection, read_error
from schemalint.llm.records import Mode
from tests.providers.wire import MODELS, Response, ask, completion, served

CLAUDE = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
GENERATED = '{"answer": "credit balance is too low"}'


def error(message, status=400, headers=None, /, **fields):
    return Response({"error": {"message": message, **fields}}, status, headers or {})


def aws(kind, message, status=400):
    return Response({"message": message}, status, {"x-amzn-ErrorType": f"{kind}:http://aws.test/"})


def gemini_quota(quota, message="You exceeded your current quota, please check your billing."):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "36s"}]
    return error(message, 429, code=429, status="RESOURCE_EXHAUSTED", details=details)


def through_gateway(response):
    raw = json.dumps(response.body)
    return error("Provider returned error", response.status, metadata={"raw": raw})


def through_proxy(response):
    return error(f"litellm.BadRequestError: X - {json.dumps(response.body)}", response.status)


def read(response):
    return read_error(response.status, response.headers, json.dumps(response.body).encode(), "m")


BAD_REPLIES = [
    error("Failed to call a function.", code="tool_use_failed", failed_generation=GENERATED),
    error("Failed to validate JSON.", code="json_validate_failed", failed_generation=GENERATED),
    error("Parsing failed.", code="output_parse_failed", failed_generation=GENERATED),
    error(f"error parsing tool call: raw='{GENERATED}', err=invalid character", 500),
]
ACCOUNT = [
    error("You have reached your specified API usage limits.", type="invalid_request_error"),
    error("Your credit balance is too low to access the Anthropic API."),
    error("Paused.", 429, details={"error_code": "enforced_spend_limit_reached"}),
    error("API key expired. Please renew the API key.", details=[{"reason": "API_KEY_INVALID"}]),
    error("User location is not supported for the API use.", status="FAILED_PRECONDITION"),
    error("Limit.", 429, code="project_spend_limit_exceeded"),
    error("Blocked.", code="blocked_api_access"),
    error("The model `old` has been decommissioned.", code="model_decommissioned"),
    error("Request too large for model `m` on tokens per minute (TPM): Limit 6000", 413),
    error("max_tokens: 8192 > 4096, which is the maximum allowed"),
    aws("ValidationException", "The provided model identifier is invalid."),
    aws(
        "ValidationException", "Invocation of model ID m with on-demand throughput isn't supported"
    ),
    gemini_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"),
    error("Account suspended.", 412),
]
ROUTES = [lambda response: response, through_gateway, through_proxy]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("response", BAD_REPLIES)
def test_a_bad_reply_is_a_reply(response, route):
    reply = read(route(response))
    assert (reply.text, reply.finish) == (GENERATED, "invalid")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("response", ACCOUNT)
def test_trouble_with_the_account_is_fatal(response, route):
    with pytest.raises(FatalProviderError):
        read(route(response))


@pytest.mark.parametrize(
    ("response", "finish"),
    [
        (
            aws("ModelErrorException", "Model produced invalid sequence as part of ToolUse.", 424),
            "empty",
        ),
        (error("x", failed_generation="max completion tokens reached before generating"), "length"),
        (error("The response was filtered.", code="content_filter"), "refusal"),
        (error("Output blocked by content filtering policy"), "refusal"),
        (error("This model requires moderation. Your input was flagged.", 403), "refusal"),
    ],
)
def test_other_errors_that_are_the_models_answer(response, finish):
    assert read(response).finish == finish


@pytest.mark.parametrize(
    "response",
    [
        error("Invalid schema: 'insufficient_quota' is missing from 'required'"),
        error("Invalid schema: {'type': 'object'} has no properties"),
        error(
            "This model's maximum context length is 8192 tokens.", code="context_length_exceeded"
        ),
        Response({"detail": [{"msg": "Too long", "input": {"message": "API key expired"}}]}, 422),
    ],
)
def test_a_rejection_is_not_mistaken_for_what_it_quotes(response):
    with pytest.raises(RequestRejected):
        read(response)


WAITS = [
    (error("Slow down", 429, {"retry-after-ms": "1500", "Retry-After": "2"}), 1.5),
    (gemini_quota("GenerateRequestsPerMinutePerProjectPerModel"), 36),
    (gemini_quota("GenerateRequestsPerMinute", "Please retry in 36.5s."), 36.5),
    (error("Rate limit reached. Please try again in 1m2.5s.", 429), 62.5),
    (error("Please try again in 250ms.", 429), 0.25),
    (error("Please retry after 6 seconds.", 429), 6),
    (error("Busy", 402, metadata={"reason": "in_flight_budget_exhausted"}), None),
    (aws("ServiceQuotaExceededException", "Too many at once"), None),
    (error("Overloaded", 529), None),
]


@pytest.mark.parametrize(("response", "seconds"), WAITS)
def test_how_long_to_wait(response, seconds):
    with pytest.raises(TransientError) as raised:
        read(response)
    assert (raised.value.retry_after, raised.value.may_be_billed) == (seconds, False)


@pytest.mark.parametrize("model", [*MODELS, "groq/openai/gpt-oss-20b", "openrouter/a/b", CLAUDE])
@pytest.mark.slow
def test_an_error_is_known_whatever_the_prefix(model, simulated_clouds):
    script = [BAD_REPLIES[0], ACCOUNT[0], ACCOUNT[3], WAITS[0][0], WAITS[1][0]]
    with served(model, *script) as (client, server):
        reply = ask(client, Mode.PROMPT)
        assert (reply.text, reply.finish) == (GENERATED, "invalid")
        for _ in range(2):
            with pytest.raises(FatalProviderError):
                ask(client, Mode.PROMPT)
        for seconds in (1.5, 36):
            with pytest.raises(TransientError) as raised:
                ask(client, Mode.PROMPT)
            assert raised.value.retry_after == seconds
    assert len(server.bodies) == len(script)


@pytest.mark.parametrize("model", ["openai", "groq/openai/gpt-oss-20b", "openrouter/a/b"])
def test_an_error_sent_with_status_200(model):
    with (
        served(model, error("Pay", 200, code=402)) as (client, _),
        pytest.raises(FatalProviderError),
    ):
        ask(client, Mode.PROMPT)


@pytest.mark.parametrize(
    ("said", "is_false"),
    [
        ("Failed to call a function. See 'failed_generation' for more details.", True),
        (
            '{"type":"error","error":{"message":"You have reached your specified API usage limits',
            True,
        ),
        (
            '{ "error": { "code": 400, "message": "API key expired. Please renew", "details": [...',
            True,
        ),
        ('{"message":"The provided model identifier is invalid."}', True),
        ("Invalid schema for response_format 'S': 'uri' is not a valid format.", False),
    ],
)
def test_a_stored_rejection_is_judged_again(said, is_false):
    assert is_false_rejection(f"m at http://127.0.0.1 rejected the request: {said}") is is_false


def test_the_embedded_models_rejection_stands():
    assert not is_false_rejection("the embedded model can't enforce this schema: invalid model")


@pytest.mark.parametrize("vendor", MODELS)
@pytest.mark.slow
def test_the_timeout_bounds_a_reply_that_trickles_in(vendor):
    response = completion(vendor)
    response.drip = 0.2
    with served(vendor, response, timeout=0.7) as (client, _):
        started = time.monotonic()
        with pytest.raises(TransientError, match="timed out") as raised:
            ask(client)
    assert raised.value.may_be_billed
    assert time.monotonic() - started < len(json.dumps(response.body)) * response.drip
