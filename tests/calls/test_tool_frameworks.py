"""With each real library: search through `--tools --call`, apply, and send what was measured."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from typer.testing import CliRunner

from schemalint.cli.app import app
from schemalint.edits import DescribeClass
from schemalint.runs.options import RunOptions
from schemalint.runs.task import find_target, open_task
from schemalint.schema.tool_lists import ToolList
from tests.calls.provider import Provider
from tests.calls.test_frameworks import IN_PRODUCTION, require

pytestmark = pytest.mark.slow

HEADER = """
import os, pathlib
URL, KEY = os.environ.get("URL"), os.environ.get("SERVICE_KEY")
def said(text):
    return [{"role": "user", "content": text}]
def act():
    pathlib.Path(__file__).with_name("acted").touch()
    return "Done."
"""
FUNCTIONS = '''
{decorator}
def refund(order: int) -> str:
    """Handle an order.

    Args:
        order: Its number.
    """
    return act()

{decorator}
def cancel(order: int) -> str:
    """Handle an order."""
    return act()
'''
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
LISTED = [
    {"name": name, "description": "Handle an order.", "input_schema": SCHEMA}
    for name in ("refund", "cancel")
]
MCP_SERVER = "from fastmcp import FastMCP\nserver = FastMCP()\n" + FUNCTIONS.format(
    decorator="@server.tool"
)
MCP_CLIENT = """
    from fastmcp import Client
    from openai import OpenAI
    openai = OpenAI(base_url=URL + "/v1", api_key=KEY)
    async def solve(text):
        async with Client(server) as client:
            tools = [
                {"name": t.name, "description": t.description, "parameters": t.input_schema}
                for t in await client.list_tools()
            ]
            tools = [{"type": "function", "function": each} for each in tools]
            openai.chat.completions.create(model="gpt-4o", messages=said(text), tools=tools)
            await client.call_tool("refund", {"order": 1})
"""
# Each has what precedes its tools, their decorator, and what follows them.
AGENTS = {
    "openai": (
        """
        from openai import OpenAI, pydantic_function_tool
        from pydantic import BaseModel
        class cancel(BaseModel):
            "Handle an order."
            order: int
        REFUND = {"name": "refund", "description": "Handle an order.", "parameters": SCHEMA}
        tools = [{"type": "function", "function": REFUND}, pydantic_function_tool(cancel)]
        client = OpenAI(base_url=URL + "/v1", api_key=KEY)
        def solve(text):
            client.chat.completions.create(model="gpt-4o", messages=said(text), tools=tools)
            act()
        """.replace("SCHEMA", repr(SCHEMA)),
        None,
        "",
    ),
    "anthropic": (
        """
        import json, anthropic
        tools = json.loads(pathlib.Path("tools.json").read_text())
        client = anthropic.Anthropic(base_url=URL, api_key=KEY)
        def solve(text):
            options = dict(model="claude-sonnet-4-5", max_tokens=99, messages=said(text))
            client.messages.create(**options, tools=tools)
            act()
        """,
        None,
        "",
    ),
    "langchain": (
        """
        from langchain.agents import create_agent
        from langchain_core.tools import tool
        from langchain_openai import ChatOpenAI
        """,
        "@tool",
        """
        model = ChatOpenAI(model="gpt-4o", base_url=URL + "/v1", api_key=KEY)
        agent = create_agent(model, [refund, cancel])
        def solve(text):
            return agent.invoke({"messages": said(text)})
        """,
    ),
    "pydantic_ai": (
        """
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider
        provider = OpenAIProvider(base_url=URL + "/v1", api_key=KEY)
        agent = Agent(OpenAIChatModel("gpt-4o", provider=provider))
        """,
        "@agent.tool_plain",
        "def solve(text):\n    return agent.run_sync(text).output",
    ),
    "agents": (
        """
        import agents, openai
        agents.set_tracing_disabled(True)
        agents.set_default_openai_client(openai.AsyncOpenAI(base_url=URL + "/v1", api_key=KEY))
        """,
        "@agents.function_tool",
        """
        agent = agents.Agent(name="Shop", model="gpt-4o", tools=[refund, cancel])
        async def solve(text):
            return (await agents.Runner.run(agent, text)).final_output
        """,
    ),
    "fastmcp": (MCP_SERVER, None, MCP_CLIENT),
}
# This asks with the standard library alone, so that a worker starts quickly.
PLAIN = f"""
import json, urllib.request
TOOLS = {ToolList(LISTED).tools}
def solve(text):
    tools = [dict(type="function", function=each) for each in list(TOOLS)]
    body = json.dumps(dict(model="gpt-4o", messages=said(text), tools=tools))
    urllib.request.urlopen(URL + "/v1/chat/completions", body.encode()).close()
    act()
"""
TOPICS = {"refund": "money", "cancel": "stop"}
WORDS = ["red", "blue", "tall", "old", "new", "cheap", "soft", "warm", "flat", "round"]
THINGS = ["lamp", "tent", "desk", "sofa", "bike", "coat", "vase", "drum"]
ROWS = [
    {"text": f"{word} {thing} {TOPICS[tool]} {n}", "tool": tool, "arguments": {"order": n}}
    for n, (word, thing) in enumerate(((w, t) for w in WORDS for t in THINGS), 100)
    for tool in [["refund", "cancel"][(n + n // 8) % 2]]
]


class ToolProvider(Provider):
    """A simulated model that takes the first tool, unless another's description has the topic."""

    def choose(self, body):
        text = json.dumps(body)
        row = next(each for each in ROWS if each["text"] in text)
        tools = ToolList(body["tools"]).tools
        fitting = [each for each in tools if TOPICS[row["tool"]] in each["description"]]
        return (fitting or tools)[0]["name"], row["arguments"]

    def respond(self, path, body):
        self.requests.append(body)
        (name, arguments), text = self.choose(body), json.dumps(body)
        is_done = any(sign in text for sign in ('"role": "tool"', "function_call_output"))
        call = {"name": name, "arguments": json.dumps(arguments)}
        reply = {"id": "1", "model": "simulated", "usage": {"input_tokens": 9, "output_tokens": 7}}
        if path.endswith("/messages"):
            use = {"type": "tool_use", "id": "1", "name": name, "input": arguments}
            reply |= {"role": "assistant", "content": [use], "stop_reason": "tool_use"}
        elif path.endswith("/responses"):
            done = {"type": "message", "id": "2", "role": "assistant", "content": []}
            made = {"type": "function_call", "id": "1", "call_id": "1", **call}
            reply |= {"status": "completed", "output": [done if is_done else made]}
            reply["usage"] |= {"total_tokens": 16}
        else:
            calls = {"tool_calls": [{"id": "1", "type": "function", "function": call}]}
            message = {"role": "assistant", **({"content": "Done."} if is_done else calls)}
            end = "stop" if is_done else "tool_calls"
            reply |= {
                "object": "chat.completion",
                "created": 1,
                "choices": [{"index": 0, "message": message, "finish_reason": end}],
                "usage": {"prompt_tokens": 9, "completion_tokens": 7, "total_tokens": 16},
            }
        return 200, "application/json", json.dumps(reply).encode()


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def search(*arguments):
    flags = ["--proposer", "none", "--max-calls", 150, "--concurrency", 1, "--out", "run", "--yes"]
    result = json.loads(run("optimize", *arguments, *flags, "--output-format", "json"))
    assert (result["verdict"], result["holdout"]["best"]) == ("improved", 1)
    return json.loads(Path("run/result.json").read_text())["items"][0]["best"]


def write_agent(service, provider, name):
    before, decorator, after = AGENTS[name]
    tools = FUNCTIONS.format(decorator=decorator) if decorator else ""
    service.write(provider, dedent(before) + tools + dedent(after), header=HEADER, rows=ROWS)
    if name == "anthropic":
        Path("tools.json").write_text(json.dumps(LISTED, indent=2))


def sent_in_production(provider, text):
    """The first request of a new process, in which the tool does run."""
    assert not Path("acted").exists()
    count = len(provider.requests)
    subprocess.run([sys.executable, "-c", IN_PRODUCTION, text], check=True)
    assert Path("acted").exists()
    return provider.requests[count]


@pytest.mark.parametrize("name", AGENTS)
def test_the_applied_patch_sends_a_request_that_was_measured(name, service):
    require(name)
    with ToolProvider() as provider:
        write_agent(service, provider, name)
        measured = search("rows.jsonl", "--tools", "--call", "service.py:solve")
        assert "Wrote the rewrite" in run("apply", "run", "--yes")
        sent = sent_in_production(provider, measured["input"])
    assert json.dumps(sent) == json.dumps(measured["request"]["body"])
    assert sent["tools"] == json.loads(Path("run/schema.json").read_text())


def test_an_edit_reaches_an_mcp_server_in_another_process(service):
    require("fastmcp")
    Path("server.py").write_text(f"{HEADER}{MCP_SERVER}server.run(show_banner=False)\n")
    options, rows = RunOptions(call="service.py:solve", tools=True), Path("rows.jsonl")
    with ToolProvider() as provider:
        client = 'server = pathlib.Path("server.py")' + dedent(MCP_CLIENT)
        service.write(provider, client, header=HEADER, rows=ROWS)
        target = find_target(None, rows, options)
        variant = target.variant([DescribeClass("cancel", "Stop an order.")])
        with open_task(target, rows, options) as task:
            request = task.caller.request(variant, task.dataset.items[0])
    assert request["body"]["tools"][1]["function"]["description"] == "Stop an order."
    assert target.path.name == "server.py"
    assert not (provider.requests or Path("acted").exists())


def test_a_verdict_holds_until_the_call_or_a_tool_changes(service):
    def status():
        return json.loads(run("review", "run", "--output-format", "json"))["status"]

    with ToolProvider() as provider:
        service.write(provider, PLAIN, header=HEADER, rows=ROWS)
        search("rows.jsonl", "--tools", "--call", "service.py:solve")
        calls, path = len(provider.requests), Path("service.py")
        text = path.read_text()
        for old, new in [
            ("gpt-4o", "gpt-5"),
            ("Handle an", "See to an"),
            ("(TOOLS)", "(TOOLS[:1])"),
        ]:
            path.write_text(text.replace(old, new))
            assert status() == "stale"
            assert CliRunner().invoke(app, ["apply", "run", "--yes"]).exit_code == 2
            assert path.read_text() == text.replace(old, new)
        path.write_text(text.replace('"Done."', '"Finished."'))
        assert "Wrote the rewrite" in run("apply", "run", "--yes")
        assert "Already applied" in run("apply", "run", "--yes")
        assert status() == "measured"
    assert len(provider.requests) == calls
    assert not Path("acted").exists()


def test_a_replayed_log_gives_a_patch_to_the_source(service, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "simulated")
    tools = [{"type": "function", "function": each} for each in ToolList(LISTED).tools]
    bodies = (
        {"model": "gpt-4o", "messages": [{"role": "user", "content": row["text"]}], "tools": tools}
        for row in ROWS
    )
    rows = [
        {"request": body, "tool": row["tool"], "arguments": row["arguments"]}
        for body, row in zip(bodies, ROWS, strict=True)
    ]
    with ToolProvider() as provider:
        service.write(provider, PLAIN, header=HEADER, rows=rows)
        search("rows.jsonl", "--tools", "--replay", "--api-base", f"{provider.url}/v1")
        measured = [json.dumps(each) for each in provider.requests]
        run("apply", "run", "--yes")
        text = provider.requests[-1]["messages"][0]["content"]
        sent = sent_in_production(provider, text)
    assert json.dumps(sent) in measured
    assert sent["tools"] == json.loads(Path("run/schema.json").read_text()) != tools


def test_the_example_goes_from_its_script_to_an_applied_patch(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "examples", tmp_path / "examples")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("OPENAI_API_KEY", "simulated")
    copy = tmp_path / ".schemalint/agent"

    class Shop(ToolProvider):
        def choose(self, body):
            rows = map(json.loads, (copy / "requests.jsonl").read_text().splitlines())
            row = next(each for each in rows if each["request"] == body["messages"][-1]["content"])
            words = set(re.findall("[a-z]{5,}", row["request"].lower())) - {"order"}
            tools = ToolList(body["tools"]).tools
            best = max(tools, key=lambda tool: sum(word in tool["description"] for word in words))
            return best["name"], row["arguments"]

    with Shop() as provider:
        flags = [
            "--model",
            "openai/gpt-4o",
            "--api-base",
            f"{provider.url}/v1",
            "--proposer",
            "none",
        ]
        subprocess.run(["sh", tmp_path / "examples/agent/run.sh", *flags], check=True)
    written = runpy.run_path(str(copy / "agent.py"))
    assert written["TOOLS"] != provider.requests[0]["tools"]
    assert written["TOOLS"] == json.loads((copy / "run/schema.json").read_text())
    assert provider.requests[0]["messages"][0]["content"].startswith(written["PROMPT"])
