"""Errors, odd replies and money, against simulated providers."""

import os
import socket
import subprocess
import sys
import time
import traceback
from email.utils import formatdate
from pathlib import Path

import pytest
from pydantic import create_model

from schemalint.errors import SchemalintError
from schemalint.llm.client import open_client
from schemalint.llm.endpoint import (
    EndpointDown,
    FatalProviderError,
    RequestRejected,
    TransientError,
)
from schemalint.llm.records import Mode, Price
from tests.providers.wire import MODELS, Response, ask, completion, failure, request_for, served

every_vendor = pytest.mark.parametrize("vendor", MODELS)
KEY = "a-made-up-secret-0123456789"


def error_from(model, response, **options):
    with (
        served(model, response, **options) as (client, server),
        pytest.raises(SchemalintError) as raised,
    ):
        ask(client)
    assert len(server.bodies) == 1
    assert "\n" not in str(raised.value)
    return raised.value


def reply_from(model, response, mode=Mode.JSON_SCHEMA, **options):
    with served(model, response, **options) as (client, _):
        return ask(client, mode)


@every_vendor
@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (400, RequestRejected),
        (401, FatalProviderError),
        (404, FatalProviderError),
        (429, TransientError),
        (500, TransientError),
        (503, TransientError),
    ],
)
def test_a_status_costs_one_request_and_prints_nothing(vendor, status, kind, capfd):
    error = error_from(vendor, failure(status))
    assert type(error) is kind
    assert "simulated fault" in str(error)
    assert not getattr(error, "may_be_billed", False)
    assert capfd.readouterr() == ("", "")


@every_vendor
def test_retry_after(vendor):
    assert error_from(vendor, failure(429, **{"Retry-After": "7"})).retry_after == 7


def test_retry_after_as_a_date_or_nonsense():
    def wait(value):
        return error_from("openai", failure(503, **{"Retry-After": value})).retry_after

    assert 500 < wait(formatdate(time.time() + 600, usegmt=True)) <= 600
    assert [wait("soon"), wait("nan"), wait("-3")] == [None, None, 0]


@every_vendor
@pytest.mark.parametrize("response", [Response("<html>busy</html>"), Response({}, delay=1.5)])
@pytest.mark.slow
def test_a_lost_reply_is_transient_and_may_be_billed(vendor, response):
    error = error_from(vendor, response, timeout=0.7 if response.delay else 30)
    assert (type(error), error.may_be_billed) == (TransientError, True)


def test_an_empty_account_stops_the_run():
    body = {"error": {"message": "You exceeded your quota", "code": "insufficient_quota"}}
    assert isinstance(error_from("openai", Response(body, 429)), FatalProviderError)


@every_vendor
def test_an_endpoint_that_is_down_is_named(vendor):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with (
            open_client(MODELS[vendor], api_base=address) as client,
            pytest.raises(EndpointDown, match=address),
        ):
            ask(client)


@pytest.mark.parametrize("vendor", ["openai", "anthropic", "gemini"])
@pytest.mark.parametrize("blank", [False, True])
def test_a_missing_key_is_named(vendor, blank, monkeypatch):
    variable = f"{vendor.upper()}_API_KEY"
    if blank:
        monkeypatch.setenv(variable, "")
    with open_client(MODELS[vendor]) as client, pytest.raises(FatalProviderError, match=variable):
        client.prepare()


@pytest.mark.parametrize("vendor", ["openai", "anthropic", "gemini"])
def test_a_key_is_sent_but_never_repeated(vendor, monkeypatch):
    monkeypatch.setenv(f"{vendor.upper()}_API_KEY", KEY)
    echo = failure(401, f"Incorrect key {KEY}, or sk-proj-****6789")
    with served(vendor, echo) as (client, server), pytest.raises(FatalProviderError) as raised:
        ask(client)
    assert KEY in str(server.headers[0])
    assert "6789" not in "".join(traceback.format_exception(raised.value, limit=0))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("no-such-model", {}, "name its provider"),
        ("openai/x", {"api_base": "localhost:8000"}, "http"),
        ("openai/x", {"api_base": "http://127.0.0.1:port/v1"}, "http"),
        ("local", {"api_base": "http://127.0.0.1/v1"}, "--model"),
        ("local/missing.gguf", {}, "no such model file"),
        ("local/smol", {}, "OWNER/REPO"),
    ],
)
def test_bad_names(model, options, message):
    with pytest.raises(SchemalintError, match=message), open_client(model, **options):
        pass


def test_a_bare_name_at_an_address_is_openai_style():
    with served("acme/tiny", completion("openai")) as (client, server):
        ask(client)
    assert server.bodies[0]["model"] == "acme/tiny"


@pytest.mark.parametrize(
    ("model", "vendor"), [("openai/o3", "openai"), ("anthropic/claude-opus-5-5", "anthropic")]
)
def test_a_model_known_to_reject_temperature_gets_none(model, vendor):
    with served(model, completion(vendor)) as (client, server):
        ask(client)
    assert "temperature" not in server.bodies[0]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("temperature", "Unsupported value: 'temperature' does not support 0 with this model."),
        ("temperature", "`temperature` is deprecated for this model."),
        ("temperature", "no temperature here"),
        ("max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
    ],
)
def test_a_rejected_setting_is_learned(setting, message):
    with served("openai/new", failure(400, message), completion("openai")) as (client, server):
        before = request_for(client)
        with pytest.raises(TransientError):
            ask(client)
        assert ask(client).finish == "stop"
        assert request_for(client) == before
    assert [setting in body for body in server.bodies] == [True, False]
    assert server.bodies[1].keys() & {"max_tokens", "max_completion_tokens"}


def test_a_field_called_temperature_is_not_the_setting():
    complaint = failure(400, "Invalid schema: 'temperature' has an unsupported format")
    with served("openai", complaint) as (client, _), pytest.raises(RequestRejected):
        ask(client, model=create_model("Weather", temperature=float))


@pytest.mark.parametrize(
    ("vendor", "text", "reason", "finish"),
    [
        ("openai", '{"why', "length", "length"),
        ("anthropic", '{"why', "max_tokens", "length"),
        ("gemini", '{"why', "MAX_TOKENS", "length"),
        ("ollama", '{"why', "length", "length"),
        ("openai", "", "content_filter", "refusal"),
        ("anthropic", "", "refusal", "refusal"),
        ("gemini", "", "SAFETY", "refusal"),
        ("gemini", "", "MALFORMED_FUNCTION_CALL", "empty"),
        ("vllm", "", "stop", "empty"),
    ],
)
def test_how_a_reply_ended(vendor, text, reason, finish):
    reply = reply_from(vendor, completion(vendor, text, finish=reason))
    assert (reply.text, reply.finish) == (text, finish)


def test_a_gemini_call_that_hit_the_limit_is_cut_off():
    cut = completion("gemini", "{}", finish="MAX_TOKENS", tool=True)
    assert reply_from("gemini", cut, Mode.TOOL, max_tokens=7).finish == "length"


def test_an_openai_refusal_keeps_its_words():
    response = completion("openai", None)
    response.body["choices"][0]["message"]["refusal"] = "I can't."
    reply = reply_from("openai", response)
    assert (reply.text, reply.finish) == ("I can't.", "refusal")


def test_empty_choices_are_still_paid_for():
    response = completion("openai")
    response.body["choices"] = []
    reply = reply_from("openai", response, price=Price(1, 100))
    assert (reply.finish, reply.cost) == ("empty", 711)


@pytest.mark.parametrize("model", ["openai/new", "anthropic/claude-new", "ollama/llama3", "vllm"])
def test_an_unknown_price_is_not_zero(model):
    with served(model) as (client, _):
        assert client.price is client.worst_cost(request_for(client)) is None


def test_a_listed_price_and_the_users_own():
    assert reply_from("openai", completion("openai")).cost == pytest.approx(11 * 15e-8 + 7 * 6e-7)
    assert reply_from("openai", completion("openai"), price=Price(1, 100)).cost == 711


def test_long_inputs_pay_the_higher_tier():
    reply = reply_from("gemini/gemini-2.5-pro", completion("gemini", tokens=(300_000, 10)))
    assert reply.cost == pytest.approx(300_000 * 2.5e-6 + 10 * 1.5e-5)


def test_missing_usage_costs_the_most_that_it_could():
    response = completion("openai")
    del response.body["usage"]
    with served("openai", response) as (client, _):
        assert ask(client).cost == client.worst_cost(request_for(client)) > 0


def test_worst_cost_covers_a_token_a_byte_and_the_longest_reply():
    with served("openai", price=Price(1, 100), max_tokens=50) as (client, _):
        request = client.build({"type": "object"}, "Empty", Mode.PLAIN, None, "龘" * 5000)
        assert client.worst_cost(request) > 15_000 + 50 * 100


@pytest.mark.slow
def test_a_whole_process_stays_quiet_and_ignores_dotenv(tmp_path):
    (tmp_path / ".env").write_text(f"OPENAI_API_KEY={KEY}\n")
    script = (
        "from tests.providers.wire import *\n"
        "for vendor in MODELS:\n"
        "    with served(vendor, completion(vendor)) as (client, server):\n"
        "        ask(client)\n"
        f"    assert {KEY!r} not in str(server.headers[0])\n"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
