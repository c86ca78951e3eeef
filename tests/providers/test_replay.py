"""Logged requests, sent again to a simulated provider."""

import asyncio
import json
import socket

import pytest

from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import EndpointDown, FatalProviderError, TransientError
from schemalint.llm.records import Price
from schemalint.llm.replay import ReplayClient
from tests.providers.exchanges import SAMPLES, TEXT
from tests.providers.wire import Response, failure, serving

KEY = "a-made-up-secret-0123456789"
CHAT = SAMPLES["openai-chat"]


def replay(sample, **options):
    client = ReplayClient([(sample.body, sample.url)], **options)
    return asyncio.run(client.send(client.request(sample.body, sample.url)))


@pytest.mark.parametrize(
    ("name", "variable", "header", "path"),
    [
        ("openai-chat", "OPENAI_API_KEY", "Authorization", "/chat/completions"),
        ("openai-responses", "OPENAI_API_KEY", "Authorization", "/responses"),
        ("anthropic-messages", "ANTHROPIC_API_KEY", "x-api-key", "/v1/messages"),
        (
            "gemini",
            "GOOGLE_API_KEY",
            "x-goog-api-key",
            "/v1beta/models/gemini-2.5-flash:generateContent",
        ),
        ("bedrock-converse", "AWS_BEARER_TOKEN_BEDROCK", "Authorization", "v1%3A0/converse"),
        ("bedrock-invoke", "AWS_BEARER_TOKEN_BEDROCK", "Authorization", "v1%3A0/invoke"),
    ],
)
def test_a_body_is_sent_as_it_was_logged(name, variable, header, path, monkeypatch):
    monkeypatch.setenv(variable, KEY)
    sample = SAMPLES[name]
    with serving(Response(sample.frame(sample.streamed_text))) as server:
        reply = replay(sample, api_base=server.address)
    assert json.dumps(server.bodies) == json.dumps([sample.body])
    assert server.paths[0].endswith(path)
    assert server.headers[0][header].endswith(KEY)
    client = ReplayClient([(sample.body, sample.url)], api_base=server.address)
    assert reply.text == TEXT
    assert 0 < reply.cost < client.worst_cost(client.request(sample.body, sample.url))


@pytest.mark.parametrize(
    ("model", "sent", "variable"),
    [
        ("gpt-4o", "gpt-4o", "OPENAI_API_KEY"),
        ("openai/gpt-4o", "gpt-4o", "OPENAI_API_KEY"),
        ("acme/tiny", "acme/tiny", "OPENAI_API_KEY"),
        ("groq/openai/gpt-oss-20b", "openai/gpt-oss-20b", "GROQ_API_KEY"),
    ],
)
def test_another_model_replaces_the_logged_one(model, sent, variable, monkeypatch):
    monkeypatch.setenv(variable, KEY)
    with serving(Response(CHAT.text)) as server:
        reply = replay(CHAT, model=model, api_base=server.address, price=Price(1, 100))
    assert json.dumps(server.bodies) == json.dumps([{**CHAT.body, "model": sent}])
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert reply.cost == 100 + 20 * 100


def test_the_sdks_own_variable_gives_the_address(monkeypatch):
    with serving(Response(CHAT.text)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.address}/v1/")
        replay(CHAT)
    assert server.paths == ["/v1/chat/completions"]
    assert "Authorization" not in server.headers[0]


def test_a_log_of_several_models_has_the_dearest_price_or_none():
    def price(*models):
        return ReplayClient(({**CHAT.body, "model": model}, "") for model in models).price

    assert price("gpt-4o-mini", "gpt-4o") == price("gpt-4o") != price("gpt-4o-mini")
    assert price("gpt-4o", "simulated") is None


@pytest.mark.parametrize(
    ("body", "model", "message"),
    [
        (CHAT.body, None, "set OPENAI_API_KEY"),
        (CHAT.body, "groq/openai/gpt-oss-20b", "set GROQ_API_KEY"),
        (CHAT.body, "anthropic/claude-sonnet-4-5", "give --api-base"),
        (SAMPLES["gemini"].body, "local", "embedded"),
        (SAMPLES["gemini"].body, None, "give --model"),
        ({"question": "2 + 2?"}, None, "no request to a model"),
    ],
)
def test_what_cannot_be_replayed_is_refused_before_any_call(body, model, message):
    with pytest.raises(SchemalintError, match=message):
        ReplayClient([(body, "")], model=model).prepare()


@pytest.mark.slow
def test_errors_are_read_as_for_any_other_call(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving(failure(401, f"Bad key {KEY}"), Response(CHAT.text, drip=0.2)) as server:
        with pytest.raises(FatalProviderError, match=r"Bad key \[redacted\]"):
            replay(CHAT, api_base=server.address)
        with pytest.raises(TransientError, match="timed out"):
            replay(CHAT, api_base=server.address, timeout=0.5)
    with socket.socket() as unheard, pytest.raises(EndpointDown):
        unheard.bind(("127.0.0.1", 0))
        replay(CHAT, api_base=f"http://127.0.0.1:{unheard.getsockname()[1]}")
