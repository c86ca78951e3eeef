"""Models that think: their effort, temperature and token limits, and the count of their thought."""

import asyncio
import json

import pytest

from schemalint.callers.replies import json_part
from schemalint.llm.endpoint import CutOff, TransientError, UnsupportedMode
from schemalint.llm.pricing import likely_thought
from schemalint.llm.records import Mode
from schemalint.llm.replay import ReplayClient, with_limit
from schemalint.llm.same_model import client_like
from schemalint.llm.wire_formats import FORMATS
from schemalint.schema.paths import first
from tests.providers.exchanges import SAMPLES
from tests.providers.wire import (
    ANSWER,
    Response,
    Solution,
    ask,
    completion,
    failure,
    served,
    serving,
)


def body_sent(model, vendor, effort=None, mode=Mode.JSON_SCHEMA, **options):
    with served(model, completion(vendor), **options) as (client, server):
        request = client.build(Solution.model_json_schema(), "Solution", mode, "", "?", (), effort)
        asyncio.run(client.send(request))
    return server.bodies[0]


@pytest.mark.parametrize(
    ("model", "vendor", "effort", "path", "value"),
    [
        ("openai/gpt-5.5", "openai", "low", "reasoning_effort", "low"),
        ("openai/gpt-5.5", "openai", "none", "reasoning_effort", "none"),
        ("openai/unlisted", "openai", "high", "reasoning_effort", "high"),
        ("hosted_vllm/Qwen/Qwen3-8B", "openai", "low", "reasoning_effort", "low"),
        ("anthropic/claude-opus-5-5", "anthropic", "low", "output_config.effort", "low"),
        ("anthropic/claude-opus-5-6", "anthropic", "low", "output_config.effort", "low"),
        ("anthropic/claude-haiku-4-5", "anthropic", "low", "thinking.type", "enabled"),
        ("ollama/qwen3", "ollama", "none", "think", False),
        (
            "gemini/gemini-3.5-flash",
            "gemini",
            "low",
            "generationConfig.thinkingConfig.thinkingLevel",
            "low",
        ),
    ],
)
def test_an_effort_reaches_the_provider_beside_the_schema(model, vendor, effort, path, value):
    body = body_sent(model, vendor, effort)
    assert first(body, path) == value
    assert any(wire.schemas(body) for wire in FORMATS.values())
    assert "allowed_openai_params" not in body
    if vendor == "anthropic":
        assert "temperature" not in body


def test_an_effort_is_refused_for_a_model_that_does_not_think():
    with pytest.raises(UnsupportedMode, match="--reasoning-effort low is unsupported"):
        body_sent("openai/gpt-4o-mini", "openai", "low")


@pytest.mark.parametrize(
    ("model", "vendor"),
    [("gemini/gemini-3.1-pro-preview", "gemini"), ("hosted_vllm/Qwen/Qwen3-8B", "openai")],
)
def test_temperature_0_goes_only_on_request_where_the_maker_warns_against_it(model, vendor):
    notices, paths = [], ("temperature", "generationConfig.temperature")
    assert first(body_sent(model, vendor, notify=notices.append), *paths) in (None, 1)
    assert len(notices) == 1
    assert first(body_sent(model, vendor, temperature=0.0), *paths) == 0


def test_deepseek_is_asked_only_in_ways_that_it_takes():
    model = "deepseek/deepseek-flash"
    with pytest.raises(UnsupportedMode, match="--mode json-mode"):
        body_sent(model, "openai")
    with pytest.raises(UnsupportedMode, match="--reasoning-effort none"):
        body_sent(model, "openai", mode=Mode.TOOL)
    body = body_sent(model, "openai", "none", Mode.TOOL)
    assert (body["thinking"], body["tool_choice"]["type"]) == ({"type": "disabled"}, "function")


def cut(text):
    return completion("openai", text, finish="length", tokens=(11, 2048))


@pytest.mark.parametrize("thought", ["<think>First,", "First, let me see", ""])
def test_our_own_limit_grows_when_thinking_runs_into_it(thought):
    with served("vllm", cut(thought), completion("openai")) as (client, server):
        with pytest.raises(CutOff):
            ask(client)
        assert ask(client).text == ANSWER
    assert [body["max_tokens"] for body in server.bodies] == [2048, 8192]


@pytest.mark.parametrize(("text", "limit"), [("<think>First,", 2048), ('{"why": "and and', None)])
def test_the_users_limit_stays_and_so_does_ours_for_a_long_answer(text, limit):
    with served("vllm", cut(text), max_tokens=limit) as (client, _):
        assert ask(client).finish == "length"


def test_a_server_with_a_small_window_gets_the_first_limit_again():
    too_long = failure(400, "This model's maximum context length is 4096 tokens.")
    with served("vllm", cut(""), too_long, cut("")) as (client, server):
        for _ in range(2):
            with pytest.raises(TransientError):
                ask(client)
        assert ask(client).finish == "length"
    assert [body["max_tokens"] for body in server.bodies] == [2048, 8192, 2048]


def test_a_draft_before_a_lone_closing_tag_is_not_the_answer():
    text = 'Maybe {"team": "billing"}? No, it is tech.\n</think>\n{"team": "tech"}'
    assert json_part(text, {"type": "object"}) == '{"team": "tech"}'


def adding(vendor, where, key, thought):
    body = completion(vendor, tokens=(11, 509)).body
    if isinstance(holder := first(body, where), list):
        holder.insert(0, thought)
    else:
        holder[key] = thought
    return body


CONVERSE = {
    "output": {"message": {"content": [{"reasoningContent": {"x": "Hm."}}, {"text": ANSWER}]}},
    "stopReason": "end_turn",
    "usage": {"inputTokens": 11, "outputTokens": 509},
}
COUNTED = "output_tokens_details", {"thinking_tokens": 500}
MESSAGE = "choices.*.message"


@pytest.mark.parametrize(
    ("name", "response", "tokens"),
    [
        (
            "openai-chat",
            adding("openai", MESSAGE, "reasoning_content", "Hm"),
            500,
        ),
        ("openai-chat", adding("openai", MESSAGE, "reasoning", "Hm"), 500),
        ("openai-chat", adding("openai", MESSAGE, "reasoning", None), 0),
        ("openai-chat", completion("openai", f"Hm</think>{ANSWER}", tokens=(11, 509)).body, 500),
        ("openai-chat", completion("openai", f"<think>\n</think>{ANSWER}").body, 0),
        ("anthropic-messages", adding("anthropic", "content", 0, {"type": "thinking"}), 500),
        (
            "anthropic-messages",
            adding("anthropic", "usage", *COUNTED),
            500,
        ),
        ("gemini", adding("gemini", "usageMetadata", "thoughtsTokenCount", 500), 500),
        ("gemini-interactions", SAMPLES["gemini-interactions"].text, 5),
        ("ollama-chat", adding("ollama", "message", "thinking", "Hm"), 500),
        ("bedrock-converse", CONVERSE, 500),
    ],
)
def test_every_format_gives_the_reasoning_tokens(name, response, tokens):
    reply = FORMATS[name].read({}, 200, {}, json.dumps(response).encode(), where="m")
    assert reply.reasoning_tokens == tokens


@pytest.mark.parametrize(
    ("model", "response"),
    [
        ("vllm", adding("openai", MESSAGE, "reasoning_content", "Hm")),
        ("ollama", adding("ollama", "message", "thinking", "Hm")),
        ("anthropic", adding("anthropic", "usage", *COUNTED)),
        (
            "anthropic",
            adding("anthropic", "content", 0, {"type": "thinking", "thinking": ""}),
        ),
    ],
)
def test_a_built_prompt_gives_them_too(model, response):
    with served(model, Response(response)) as (client, _):
        assert ask(client).reasoning_tokens == 500


@pytest.mark.parametrize(
    ("model", "body", "tokens"),
    [
        ("gpt-4o-mini", {}, 0),
        ("openai/gpt-5.5", {}, 2000),
        ("gpt-5.5", {"reasoning": {"effort": "high"}}, 4000),
        ("gpt-5.4", {}, 0),
        ("claude-haiku-4-5", {}, 0),
        ("claude-haiku-4-5", {"thinking": {"type": "enabled", "budget_tokens": 1500}}, 1500),
        ("claude-opus-5-5", {"output_config": {"effort": "low"}}, 600),
        ("claude-opus-5-6", {}, 2000),
        ("gemini-3.5-flash", {"generationConfig": {"thinkingConfig": {"thinkingBudget": 0}}}, 0),
        ("gemini-3.5-flash", {"generation_config": {"thinking_level": "low"}}, 600),
        ("Qwen/Qwen3-8B", {}, 2000),
        ("Qwen/Qwen3-8B", {"chat_template_kwargs": {"enable_thinking": False}}, 0),
    ],
)
def test_the_guess_goes_by_the_settings_and_then_by_the_model(model, body, tokens):
    assert likely_thought(model, body) == tokens


@pytest.mark.parametrize("name", FORMATS)
def test_a_limit_is_lowered_in_place_or_added(name):
    wire, body = FORMATS[name], SAMPLES[name].body
    assert with_limit(wire, body, "m", 50) is None
    assert json.dumps(with_limit(wire, body, "m", 17)) == json.dumps(body).replace(": 50", ": 17")
    if name != "bedrock-invoke":
        assert wire.max_tokens(with_limit(wire, {}, "m", 17)) == 17


def test_a_limit_is_spelled_as_the_server_takes_it():
    chat, thinking = FORMATS["openai-chat"], {"thinking": {"budget_tokens": 2000}}
    assert with_limit(chat, {}, "gpt-5.5", 17) == {"max_completion_tokens": 17}
    assert with_limit(chat, {}, "deepseek-flash", 17) == {"max_tokens": 17}
    assert with_limit(FORMATS["anthropic-messages"], thinking, "m", 2000) is None


def test_claudes_refusal_pays_for_its_input_alone():
    response = completion("anthropic", "", finish="refusal", tokens=(100, 0))
    details = {"type": "refusal", "category": "reasoning_extraction", "explanation": "Declined."}
    response.body["stop_details"] = details
    with served("anthropic/claude-opus-5-5", response) as (client, _):
        reply = ask(client)
    assert (reply.finish, reply.cost) == ("refusal", pytest.approx(0.0004))


def test_a_filtered_prompt_pays_for_no_output():
    filtered = Response({"error": {"code": "content_filter", "message": "Filtered."}}, 400)
    with served("openai/gpt-5.5", filtered) as (client, _):
        assert 0 < ask(client).cost < 0.02


def test_a_logged_background_job_is_replayed_as_a_plain_request():
    sample = SAMPLES["openai-responses"]
    body = sample.body | {"background": True}
    with serving(Response(sample.text)) as server:
        client = ReplayClient([(body, sample.url)], api_base=server.address)
        assert asyncio.run(client.send(client.request(body, sample.url))).finish == "stop"
    assert server.bodies == [sample.body]


@pytest.mark.parametrize(
    ("name", "path"),
    [("openai-chat", "deployments/prod/chat/completions"), ("openai-responses", "responses")],
)
@pytest.mark.parametrize("credential", [("authorization", "Bearer secret"), ("api-key", "secret")])
def test_the_proposer_signs_in_to_azure_as_the_program_does(name, path, credential):
    headers = [credential, ("x-team", "search"), ("content-length", "3")]
    with serving(completion("openai")) as server:
        url = f"{server.address}/openai/{path}?api-version=2024-10-21"
        with client_like(FORMATS[name], url, "prod", "secret", None, 5, headers) as client:
            ask(client, Mode.PROMPT)
    assert server.paths == ["/openai/deployments/prod/chat/completions?api-version=2024-10-21"]
    sent = server.headers[0]
    assert (sent[credential[0]], sent["x-team"]) == (credential[1], "search")
    assert credential[0] == "api-key" or "api-key" not in sent
