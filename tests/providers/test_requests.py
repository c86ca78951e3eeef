"""What each mode puts on the wire, for each provider."""

import asyncio
import json
import re
from enum import StrEnum
from typing import Annotated, Any, Literal

import pytest
from openai.lib._parsing import type_to_response_format_param
from pydantic import BaseModel, Field, RootModel

from schemalint.llm import providers
from schemalint.llm.endpoint import TransientError, UnsupportedMode
from schemalint.llm.providers import Provider
from schemalint.llm.records import Mode
from schemalint.llm.wire_formats import format_of
from tests.providers.wire import (
    ANSWER,
    MODELS,
    Solution,
    Step,
    ask,
    completion,
    failure,
    request_for,
    served,
)

ORDER = ["why", "steps", "answer", "note"]
UNSUPPORTED = {
    "openai": [Mode.REGEX],
    "anthropic": [Mode.JSON_MODE, Mode.REGEX],
    "gemini": [Mode.STRICT_TOOL, Mode.REGEX],
    "ollama": [Mode.TOOL, Mode.STRICT_TOOL, Mode.REGEX],
    "vllm": [Mode.STRICT_TOOL],
}
CONSTRAINTS = re.compile(
    r'"(response_format|output_config|output_format|tools|format|structured_outputs'
    r'|response_mime_type|response_json_schema|response_schema)":'
)


def sent(vendor, mode, model=Solution, shots=()):
    tool = mode in (Mode.TOOL, Mode.STRICT_TOOL)
    with served(vendor, completion(vendor, tool=tool)) as (client, server):
        reply = ask(client, mode, model, shots)
    assert list(json.loads(reply.text).items()) == list(json.loads(ANSWER).items())
    assert (reply.finish, reply.input_tokens, reply.output_tokens) == ("stop", 11, 7)
    (body,) = server.bodies
    return body


def constraints(body):
    return set(CONSTRAINTS.findall(json.dumps(body)))


def system_text(body):
    if "system_instruction" in body:
        return body["system_instruction"]["parts"][0]["text"]
    return body["system"][0]["text"] if "system" in body else body["messages"][0]["content"]


def assert_in_order(schema):
    assert list(schema["properties"]) == ORDER
    step = schema["properties"]["steps"]["items"]
    step = schema["$defs"]["Step"] if "$ref" in step else step
    assert list(step["properties"]) == ["work", "result"]


class Mood(StrEnum):
    UP = "up"
    DOWN = "down"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    properties: list[str] | None = None


class Awkward(BaseModel):
    mood: Mood = Field(description="How it went")
    last: Step = Field(description="The last step")
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    default: int = 0


class Counts(BaseModel):
    counts: dict[str, int]


class Tree(BaseModel):
    label: str
    children: list["Tree"]


@pytest.mark.parametrize("vendor", ["openai", "vllm"])
@pytest.mark.parametrize("model", [Solution, Awkward, Counts, Tree])
def test_json_schema_is_what_the_openai_sdk_sends(vendor, model):
    body = sent(vendor, Mode.JSON_SCHEMA, model)
    assert json.dumps(body["response_format"]) == json.dumps(type_to_response_format_param(model))
    assert system_text(body) == "Solve."


def test_json_schema_on_anthropic():
    body = sent("anthropic", Mode.JSON_SCHEMA)
    schema = body["output_config"]["format"]["schema"]
    assert_in_order(schema)
    assert schema["properties"]["why"] == {
        "type": "string",
        "title": "Why",
        "description": "{maxLength: 80}",
    }
    assert schema["required"] == ORDER[:3]
    assert schema["additionalProperties"] is False


def test_a_dict_does_not_turn_anthropics_json_schema_into_a_tool():
    body = sent("anthropic", Mode.JSON_SCHEMA, Counts)
    assert constraints(body) == {"output_config", "format"}
    closed = body["output_config"]["format"]["schema"]["properties"]["counts"]
    assert (closed["properties"], closed["additionalProperties"]) == ({}, False)


def test_json_schema_on_gemini():
    config = sent("gemini", Mode.JSON_SCHEMA)["generationConfig"]
    assert config["response_mime_type"] == "application/json"
    assert_in_order(config["response_json_schema"])


def test_json_schema_on_ollama():
    body = sent("ollama", Mode.JSON_SCHEMA)
    assert json.dumps(body["format"]) == json.dumps(Solution.model_json_schema())


@pytest.mark.parametrize(
    ("vendor", "mode"), [("openai", Mode.TOOL), ("openai", Mode.STRICT_TOOL), ("vllm", Mode.TOOL)]
)
def test_openai_style_tools(vendor, mode):
    body = sent(vendor, mode)
    function = body["tools"][0]["function"]
    strict = mode is Mode.STRICT_TOOL
    assert body["tool_choice"] == {"type": "function", "function": {"name": "Solution"}}
    assert function.get("strict", False) is strict
    assert function["parameters"]["required"] == (ORDER if strict else ORDER[:3])
    assert_in_order(function["parameters"])


@pytest.mark.parametrize("mode", [Mode.TOOL, Mode.STRICT_TOOL])
def test_anthropic_tools(mode):
    body = sent("anthropic", mode)
    (tool,) = body["tools"]
    assert body["tool_choice"] == {"type": "tool", "name": "Solution"}
    assert tool.get("strict", False) is (mode is Mode.STRICT_TOOL)
    assert tool["description"] == "A worked solution."
    assert_in_order(tool["input_schema"])


def test_gemini_tools_state_their_order():
    body = sent("gemini", Mode.TOOL)
    parameters = body["tools"][0]["function_declarations"][0]["parameters"]
    assert body["toolConfig"]["functionCallingConfig"]["mode"] == "ANY"
    assert_in_order(parameters)
    assert parameters["propertyOrdering"] == ORDER
    assert parameters["properties"]["steps"]["items"]["propertyOrdering"] == ["work", "result"]


@pytest.mark.parametrize(
    ("vendor", "switch"),
    [
        ("openai", '"response_format": {"type": "json_object"}'),
        ("vllm", '"response_format": {"type": "json_object"}'),
        ("gemini", '"response_mime_type": "application/json"'),
        ("ollama", '"format": "json"'),
    ],
)
def test_json_mode(vendor, switch):
    body = sent(vendor, Mode.JSON_MODE)
    assert switch in json.dumps(body)
    assert len(constraints(body)) == 1
    assert_in_order(json.loads(system_text(body).splitlines()[-1]))


def test_regex_on_vllm():
    pattern = sent("vllm", Mode.REGEX)["structured_outputs"]["regex"]
    reply = 'why: {}\nsteps: [{{"work": "2 + 2", "result": 4}}]\nanswer: 4\nnote: null'
    assert re.fullmatch(pattern, reply.format("x" * 80))
    assert not re.fullmatch(pattern, reply.format("x" * 81))


@pytest.mark.parametrize("vendor", MODELS)
def test_unconstrained_modes_only_ask(vendor):
    prompt, plain, text = (sent(vendor, mode) for mode in (Mode.PROMPT, Mode.PLAIN, Mode.TEXT))
    assert constraints(prompt) == constraints(plain) == constraints(text) == set()
    assert_in_order(json.loads(system_text(prompt).splitlines()[-1]))
    assert system_text(plain).endswith("keys: why, steps, answer, note.")
    assert re.findall(r"^- (\w+)", system_text(text), re.M) == ORDER


@pytest.mark.parametrize(
    ("model", "mode"),
    [
        *((vendor, mode) for vendor, modes in UNSUPPORTED.items() for mode in modes),
        ("anthropic/claude-opus-5-5", Mode.TOOL),
        ("groq/llama-3.1-8b-instant", Mode.JSON_SCHEMA),
        ("gemini/gemini-1.5-flash", Mode.JSON_SCHEMA),
    ],
)
def test_a_missing_mode_is_never_swapped(model, mode):
    with served(model) as (client, _), pytest.raises(UnsupportedMode, match=mode):
        request_for(client, mode)


class Loose(BaseModel):
    anything: Any


@pytest.mark.parametrize(
    ("vendor", "mode", "model"),
    [
        ("openai", Mode.TOOL, RootModel[list[int]]),
        ("openai", Mode.TEXT, RootModel[list[int]]),
        ("anthropic", Mode.JSON_SCHEMA, Loose),
        ("vllm", Mode.REGEX, Tree),
        ("vllm", Mode.REGEX, Counts),
    ],
)
def test_a_schema_that_a_mode_cannot_express(vendor, mode, model):
    with served(vendor) as (client, _), pytest.raises(UnsupportedMode):
        request_for(client, mode, model)


@pytest.mark.parametrize(
    ("mode", "shown"),
    [(Mode.JSON_SCHEMA, '{"why": "é", "answer": 2}'), (Mode.TEXT, "why: é\nanswer: 2")],
)
def test_shots_come_between_the_prompt_and_the_input(mode, shown):
    body = sent("openai", mode, shots=[("1 + 1?", {"why": "é", "answer": 2})])
    turns = [(message["role"], message["content"]) for message in body["messages"][1:]]
    assert turns == [("user", "1 + 1?"), ("assistant", shown), ("user", "2 + 2?")]


@pytest.mark.parametrize("vendor", MODELS)
@pytest.mark.slow
def test_sending_changes_neither_the_request_nor_the_schema(vendor):
    schema = Solution.model_json_schema()
    with served(vendor, completion(vendor)) as (client, server):
        for mode in set(Mode) - set(UNSUPPORTED[vendor]):
            request = client.build(schema, "Page[int]", mode, None, "2 + 2?")
            before = json.dumps(request)
            asyncio.run(client.send(request))
            assert json.dumps(request) == before
            assert "127.0.0.1" not in before
    assert json.dumps(schema) == json.dumps(Solution.model_json_schema())
    assert "Page[" not in json.dumps(server.bodies)
    assert server.lookups == []


def test_one_entry_adds_a_provider(monkeypatch):
    entry = Provider(
        lacks={Mode.TOOL: "it has no tools"},
        repair=lambda schema: {**schema, "title": "Repaired"},
        asks={Mode.JSON_SCHEMA: lambda mode, schema, name: {"extra_body": {"shape": schema}}},
    )
    monkeypatch.setattr(providers, "PROVIDERS", {"openai/acme-*": entry, **providers.PROVIDERS})
    assert sent("openai/acme-1", Mode.JSON_SCHEMA)["shape"]["title"] == "Repaired"
    with served("openai/acme-1") as (client, _), pytest.raises(UnsupportedMode, match="no tools"):
        request_for(client, Mode.TOOL)


CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
CLAUDES = [
    f"bedrock/{CLAUDE}",
    f"bedrock/invoke/{CLAUDE}",
    "vertex_ai/claude-sonnet-4-5",
    "azure_ai/claude-sonnet-4-5",
]


@pytest.mark.parametrize("model", CLAUDES)
@pytest.mark.parametrize("mode", [Mode.JSON_SCHEMA, Mode.STRICT_TOOL])
def test_claude_gets_anthropics_repair_on_every_cloud(model, mode, simulated_clouds):
    with served(model, failure(503)) as (client, server), pytest.raises(TransientError):
        ask(client, mode)
    (body,) = server.bodies
    (slot,) = format_of(body).schemas(body)
    is_tool = mode is Mode.STRICT_TOOL
    assert (slot.kind, slot.strict) == ("tool" if is_tool else "response", is_tool)
    assert list(slot.schema["properties"]) == ORDER
    assert slot.schema["required"] == ORDER[:3]
    assert slot.schema["properties"]["why"]["description"] == "{maxLength: 80}"


@pytest.mark.parametrize(
    ("model", "mode"),
    [
        *((model, Mode.JSON_MODE) for model in CLAUDES),
        ("bedrock/amazon.nova-pro-v1:0", Mode.JSON_MODE),
        ("bedrock/amazon.nova-pro-v1:0", Mode.STRICT_TOOL),
        ("bedrock/us.anthropic.claude-opus-4-7", Mode.STRICT_TOOL),
    ],
)
def test_a_mode_that_would_not_reach_a_cloud_is_unsupported(model, mode, simulated_clouds):
    with served(model) as (client, _), pytest.raises(UnsupportedMode, match=mode):
        request_for(client, mode)
