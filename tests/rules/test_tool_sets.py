"""The rules on tools, in each framework, and against what the real libraries do."""

import asyncio
import json
from textwrap import indent

import pytest

# How each framework is set up, how it marks a tool, and how it is given `first` and `second`.
FRAMEWORKS = {
    "langchain": (
        "from langchain.agents import create_agent\nfrom langchain_core.tools import tool",
        "@tool",
        "create_agent('openai:gpt-4o', tools=[first, second])",
    ),
    "agents": (
        "from agents import Agent, function_tool",
        "@function_tool",
        "Agent(name='Clerk', tools=[first, second])",
    ),
    "pydantic_ai": ("from pydantic_ai import Agent\nagent = Agent()", "@agent.tool_plain", ""),
    "fastmcp": ("from fastmcp import FastMCP\nserver = FastMCP()", "@server.tool", ""),
    "mcp": ("from mcp.server.mcpserver import MCPServer\nserver = MCPServer()", "@server.tool", ""),
}
NAMING = {"langchain": "{!r}", "agents": "name_override={!r}"}
TYPING = "from typing import Annotated, Literal\nfrom pydantic import BaseModel, Field\n"
TEXT = {"type": "string"}
every_framework = pytest.mark.parametrize("framework", FRAMEWORKS)


def function(name, parameters="city: str", docstring=None):
    docstring = f'"""Do the {name} thing."""' if docstring is None else docstring
    return f"def {name}({parameters}):\n{indent(docstring, '    ')}\n    return str(locals())\n"


def agent(framework, second=None, arguments=""):
    setup, decorator, use = FRAMEWORKS[framework]
    tools = f"{decorator}()\n{function('first')}"
    tools += f"{decorator}({arguments})\n{second or function('second')}"
    return f"{TYPING}{setup}\n{tools}{use}\n"


def found(project, source, *flags):
    project.write("app.py", source)
    return [(finding["rule"], finding["field"]) for finding in project.check(*flags)]


@every_framework
def test_sound_tools_are_clean(project, framework):
    assert found(project, agent(framework)) == []


@every_framework
@pytest.mark.parametrize(
    ("second", "rule", "field"),
    [
        (function("second", docstring="'Do the first thing'"), "same-tool-description", None),
        (function("second", docstring="pass"), "undescribed-tool", None),
        (function("second", docstring="f'Do {1} thing.'"), "undescribed-tool", None),
        (function("second", docstring="'Do {} thing.'.format(1)"), "undescribed-tool", None),
        (function("second", "x: str"), "vague-parameter", "x"),
        (function("second", "data: dict"), "vague-parameter", "data"),
        (function("second", "timeout: int | None"), "unstated-unit", "timeout"),
        (function("second", "tweet_id: int"), "identifier-as-number", "tweet_id"),
        (
            function("second", docstring='"""Do more.\n\nArgs:\n    town: The place.\n"""'),
            "stale-parameter",
            None,
        ),
    ],
)
def test_each_fault_is_found_in_each_framework(project, framework, second, rule, field):
    assert found(project, agent(framework, second), "--ignore", "SCL301") == [(rule, field)]


@every_framework
def test_a_name_may_be_used_once(project, framework):
    named = NAMING.get(framework, "name={!r}").format("first")
    assert found(project, agent(framework, arguments=named)) == [("duplicate-name", None)]


@every_framework
def test_a_description_may_be_given_to_the_decorator(project, framework):
    keyword = "description_override" if framework == "agents" else "description"
    second = function("second", docstring="pass")
    assert found(project, agent(framework, second, f"{keyword}=f'Do {{1}} thing.'")) == []


def test_names_clash_across_the_files_of_one_server_and_not_across_servers(project):
    project.write("shop.py", "from fastmcp import FastMCP\nshop = FastMCP()\nadmin = FastMCP()")
    for file, server in ("a", "shop"), ("b", "admin"), ("c", "shop"):
        tool = function("search", docstring=f"'Search in {file}.'")
        project.write(f"{file}.py", f"from shop import {server}\n@{server}.tool\n{tool}")
    assert [(f["path"], f["rule"]) for f in project.check()] == [("c.py", "duplicate-name")]


def test_alternatives_may_share_a_name(project):
    tool = indent(f"@server.tool\n{function('search')}", "    ")
    assert found(project, f"{FRAMEWORKS['fastmcp'][0]}\nif many:\n{tool}else:\n{tool}") == []
    lists = [json.dumps([chat_tool("search", f"Search {n}.")]) for n in range(2)]
    calls = (f"tools = {each}\nclient.chat.completions.create(tools=tools)\n" for each in lists)
    assert found(project, "".join(calls)) == []


def test_a_list_that_grows_by_a_choice_may_get_either(project):
    one, other = (json.dumps(chat_tool("search", f"Search {n}.")) for n in range(2))
    choice = f"tools = []\nif many:\n    tools.append({one})\nelse:\n    tools.append({other})\n"
    assert found(project, f"{choice}client.chat.completions.create(tools=tools)") == []


def test_tool_classes_go_by_their_attributes(project):
    classes = (
        f"class {name}(BaseTool):\n    name: str = '{name}'\n    description: str = 'Look up.'\n"
        "    def _run(self, city: str): ...\n"
        for name in ("Hotels", "Trains")
    )
    source = "from crewai.tools import BaseTool\n" + "".join(classes)
    assert found(project, source) == [("same-tool-description", None)]


def chat_tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties}
    described = {"description": description} if description else {}
    return {"type": "function", "function": {"name": name, **described, "parameters": parameters}}


FAULTY = [
    chat_tool("cancel", "Undo an order.", order=TEXT),
    chat_tool("refund", "Undo an order.", order=TEXT),
    chat_tool("cancel", "Stop a delivery.", order=TEXT),
    chat_tool("status", None),
    chat_tool("update", "Change an order.", data={"type": "object"}, x=TEXT),
]
FAULTS = ["same-tool-description", "duplicate-name", "undescribed-tool", *["vague-parameter"] * 2]


def respelled(key):
    functions = (dict(tool["function"]) for tool in FAULTY)
    return [{key: each.pop("parameters"), **each} for each in functions]


@pytest.mark.parametrize(
    "document",
    [FAULTY, respelled("input_schema"), {"result": {"tools": respelled("inputSchema")}}],
    ids=["openai", "anthropic", "mcp"],
)
def test_a_list_of_tools_in_a_file(project, document):
    project.write("tools.json", json.dumps(document, indent=1))
    assert project.rules("tools.json") == FAULTS


@pytest.mark.parametrize(
    ("key", "taker"), [(None, "OpenAI"), ("input_schema", "Anthropic"), ("inputSchema", "MCP")]
)
def test_the_form_of_a_list_shows_who_takes_it(project, key, taker):
    tool = chat_tool("look.up", "Find an order.", order=TEXT)
    if key:
        tool = {key: tool["function"].pop("parameters"), **tool["function"]}
    project.write("tools.json", json.dumps([tool]))
    [finding] = project.check("tools.json")
    assert (finding["rule"], taker in finding["message"]) == ("invalid-name", True)


def test_a_list_of_tools_in_source(project):
    call = "openai.OpenAI().chat.completions.create(model='gpt-4o', tools=TOOLS)"
    project.write("app.py", f"import openai\nTOOLS = {json.dumps(FAULTY, indent=1)}\n{call}")
    assert project.rules() == FAULTS


def test_a_lone_schema_needs_no_description(project):
    project.write("tools.json", json.dumps([chat_tool("record", None, city=TEXT)]))
    assert project.rules("tools.json") == []


@pytest.mark.parametrize(
    ("parameters", "docstring"),
    [
        ("x: float, y: float", "Move the pointer."),
        ("a: int, b: int", "Add up."),
        ("q: str, k: int", "Search."),
        ("x: float", "Give the square root of x."),
        ("headers: dict, counts: dict[str, int]", "Send it."),
        ("data: dict", "Save it.\n\nArgs:\n    data: Has the keys name and email."),
        ("timeout_ms: int, delay_in_seconds: int", "Wait."),
        ("duration: int", "Book a room for some minutes."),
        ("distance: float, unit: str", "Walk."),
        ("interval: str, weight: float", "Plot it."),
        ("timeout: int", "Wait.\n\nArgs:\n    timeout: 超时秒数"),
        ("order_id: int, phone_count: int, zip_code: str", "Find it."),
        ("city: str, **more", "Find it.\n\nArgs:\n    country: Where it lies."),
        ("city: str, ctx: Context", "Find it.\n\nArgs:\n    ctx: The session.\n    Note: slow."),
    ],
)
def test_what_is_clear_enough(project, parameters, docstring):
    second = function("second", parameters, f'"""{docstring}\n"""')
    assert found(project, agent("fastmcp", second)) == []


def test_a_possessive_is_no_unit(project):
    second = function("second", 'wait: int = Field(description="The guest\'s wait.")')
    assert found(project, agent("fastmcp", second)) == [("unstated-unit", "wait")]


def offered(framework, source):
    """The description and parameters that a library makes of `second`, and a way to call it."""
    pytest.importorskip(framework)
    names = {"__name__": "app"}
    exec(compile(source.replace("create_agent(", "dict(_="), "app.py", "exec"), names)
    tool = names["second"]
    if framework == "langchain":
        return tool.description, tool.tool_call_schema.model_json_schema(), tool.invoke
    if framework == "agents":
        return tool.description, tool.params_json_schema, str
    if framework == "pydantic_ai":
        tool = names["agent"].toolsets[0].tools["second"]
        return tool.description, tool.function_schema.json_schema, str
    tool = asyncio.run(names["server"].list_tools())[1]
    return tool.description, tool.input_schema if framework == "mcp" else tool.parameters, str


@pytest.mark.slow
@every_framework
def test_the_libraries_lose_what_we_say_they_do(project, framework):
    def is_lost(source, name, text):
        try:
            description, schema, call = offered(framework, source)
            shown = name in schema["properties"] and text in f"{description} {schema}"
            return not (shown and "Paris" in call({name: "Paris"}))
        except Exception:
            return True

    names = ["config", "args", "kwargs", "callbacks", "run_manager", "_city", "model_config"]
    cases = [(function("second", f"{name}: str"), name, "thing") for name in [*names, "ctx"]]
    cases += [
        (function("second", docstring="f'Do {1} thing.'"), "city", "thing"),
        (function("second", "city: Annotated[str, 'A capital.']"), "city", "capital"),
        (function("second", "city: Literal['Paris', 'Rome']"), "city", "Rome"),
    ]
    for second, name, text in cases:
        source = agent(framework, second)
        assert bool(found(project, source, "--ignore", "SCL503")) == is_lost(source, name, text), (
            second
        )


@pytest.mark.parametrize(
    ("parameter", "entry", "text", "is_lost"),
    [
        ("level: Literal['low', 'high']", "level: How fast.", "high", True),
        ("level: Literal['low', 'high']", "level: Either low or high.", "high", False),
        ("level: Annotated[int, 'How fast.']", "", "fast", True),
        ("level: int = Field(description='How fast.')", "", "fast", True),
        ("level: int", "level: How fast.", "fast", False),
    ],
)
def test_what_the_ollama_package_drops(project, parameter, entry, text, is_lost):
    source = TYPING + function("fan", parameter, f'"""Set the fan.\n\nArgs:\n    {entry}\n"""')
    ours = found(project, f"import ollama\n{source}ollama.chat(tools=[fan])")
    assert ours == [("dropped-from-tool", "level")] * is_lost
    names = {}
    exec(source, names)
    tool = pytest.importorskip("ollama._utils").convert_function_to_tool(names["fan"])
    assert (text not in tool.model_dump_json()) == is_lost


def test_langchain_may_be_asked_for_its_own_config(project):
    second = function("second", "city: str, config: RunnableConfig, _cache: bool = True")
    assert found(project, agent("langchain", second)) == []
