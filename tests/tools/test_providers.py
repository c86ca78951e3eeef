"""What a built prompt with tools puts on the wire, for each provider."""

import asyncio
import json

import pytest

from schemalint.llm.embedded import grammars
from schemalint.llm.providers import EMBEDDED
from schemalint.llm.records import Mode
from schemalint.schema.tool_lists import ToolList, tools_in
from tests.providers.wire import MODELS, completion, served
from tests.tool_worlds import tools


@pytest.mark.slow
@pytest.mark.parametrize("vendor", MODELS)
def test_every_tool_is_offered_and_none_is_forced(vendor):
    response = completion(vendor, '{"number": 4}', tool=True)
    if vendor == "ollama":
        call = {"function": {"name": "Solution", "arguments": {"number": 4}}}
        response.body["message"] |= {"content": "", "tool_calls": [call]}
    with served(vendor, response) as (client, server):
        reply = asyncio.run(client.send(client.build(tools(), "tools", Mode.TOOL, "Help.", "Hi")))
    [body] = server.bodies

    def outline(listed):
        plain = ToolList(listed).tools
        return [(t["name"], t["description"], list(t["parameters"]["properties"])) for t in plain]

    assert outline(tools_in(body)[1]) == outline(tools())
    assert not body.keys() & {"tool_choice", "toolConfig"}
    assert reply.calls == [("Solution", '{"number": 4}')]
    if vendor == "openai":
        assert json.dumps(body["tools"]) == json.dumps(tools())


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("None", []),
        ('{"name": "a", "arguments": {"n": 1}}', [("a", '{"n": 1}')]),
        ('<think>{x}\n</think>\n\n{"name": "a", "arguments": {}}', [("a", "{}")]),
        (
            '{"name": "a", "arguments": {}}\n{"name": "b", "arguments": {}}',
            [("a", "{}"), ("b", "{}")],
        ),
        ('{"name": "a", "argu', []),
    ],
)
def test_the_embedded_model_reads_the_tools_and_lists_its_calls(text, calls):
    request = EMBEDDED.arguments(tools(), "tools", Mode.TOOL, "Help.", "Hi")
    assert "Handle an order." in request["messages"][0]["content"]
    assert grammars.calls_made(text, request) == calls


def test_the_embedded_model_is_shown_the_only_replies_that_its_grammar_allows():
    request = EMBEDDED.arguments(tools(), "tools", Mode.TOOL, "Help.", "Hi")
    instruction = request["messages"][0]["content"].rpartition("\n")[2]
    assert 'on one line, as {"name": "function", "arguments": {"' in instruction
    assert instruction.endswith("reply with None.")
    assert '| "None"' in grammars.grammar_of(request)
    assert "{}" not in instruction
