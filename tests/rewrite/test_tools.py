"""Writing tools' texts into source. The real frameworks say what the rewritten source sends."""

import ast
import asyncio
import json
import re
import runpy
from copy import deepcopy
from textwrap import dedent

import pytest

from schemalint.edits import Describe, DescribeClass, EditRefused, NarrowToLabels, SetPattern
from schemalint.errors import SchemalintError
from schemalint.rewrite.files import write_sources
from schemalint.rewrite.plan import RewritePlan
from schemalint.schema.json_tree import update
from schemalint.schema.tool_lists import ToolList, described
from schemalint.targets.applying import MeasuredClass, final_plan
from schemalint.targets.target import load_target
from schemalint.targets.tool_source import ToolSource, load_tools
from schemalint.targets.tools import ToolsTarget
from tests.calls.test_frameworks import require

LONG = "The order's number, as on the receipt. " * 4 + "Never guess one."
TEXTS = [
    "Give money back.",
    LONG,
    'Say "yes" or \'no\', \\n C:\\new {x} %s """ é ✓ "',
    "First line.\nSecond line.\n\nAnother paragraph.",
    "Use it.\n\nArgs:\n    reason: Not a parameter.\n\nReturns:\n    Nothing.",
    "Use it.\n:param reason: no\nParameters\n----------\nreason : str\n    no\n```",
    "Returns: " + "word " * 12 + "Args: reason: more " * 8 + "end",
]
DOCSTRINGS = {
    "none": "Refund an order.",
    "google": """Refund an order.

    Args:
        order: The order's
            number.

    Returns:
        A receipt.
    """,
    "numpy": """
    Refund an order.

    Parameters
    ----------
    order : str
        The order's number.
    """,
    "sphinx": """Refund an order.

    :param order: The order's number.
    :type order: str
    """,
}
FUNCTION = '''
{decorator}
def refund(order: str, reason: str = "none", count: int = 1) -> str:
    """{docstring}"""
    return order
'''


def of_langchain(tool):
    from langchain_core.utils.function_calling import convert_to_openai_tool

    return convert_to_openai_tool(tool)


def of_mcp(names):
    tools = asyncio.run(names["server"].list_tools())
    tools = [each.to_mcp_tool() if hasattr(each, "to_mcp_tool") else each for each in tools]
    return [each.model_dump(by_alias=True, exclude_none=True) for each in tools]


def plain(tool, key):
    return {"name": tool.name, "description": tool.description, "parameters": getattr(tool, key)}


LANGCHAIN = "from langchain_core.tools import tool\n", lambda n: [of_langchain(n["refund"])]
FRAMEWORKS = {
    "langchain_core": ("@tool", *LANGCHAIN),
    "langchain_core, parsing": ("@tool(parse_docstring=True)", *LANGCHAIN),
    "pydantic_ai": (
        "@tools.tool_plain",
        "from pydantic_ai import FunctionToolset\n\ntools = FunctionToolset()\n",
        lambda n: [plain(t.tool_def, "parameters_json_schema") for t in n["tools"].tools.values()],
    ),
    "agents": (
        "@function_tool",
        "from agents import function_tool\n",
        lambda n: [plain(n["refund"], "params_json_schema")],
    ),
    "fastmcp": ("@server.tool", "from fastmcp import FastMCP\n\nserver = FastMCP()\n", of_mcp),
    "mcp": (
        "@server.tool()",
        "from mcp.server.mcpserver import MCPServer\n\nserver = MCPServer()\n",
        of_mcp,
    ),
    "anthropic": (
        "@beta_tool",
        "from anthropic import beta_tool\n",
        lambda n: [n["refund"].to_dict()],
    ),
}


class Agent:
    """A project with one file of tools, and what that file gives when it is run."""

    def __init__(self, folder, text, read=lambda names: names["TOOLS"], **others):
        self.path, self._read = folder / "agent.py", read
        (folder / "pyproject.toml").write_text("")
        for name, content in others.items():
            (folder / name.replace("_", ".")).write_text(dedent(content))
        self.path.write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
        self.tools = self.sent()
        self.source = ToolSource.find(self.tools, self.path)

    def sent(self):
        return ToolList(self._read(runpy.run_path(str(self.path)))).tools

    def edited(self, description=None, name=None, **parameters):
        first, *others = json.loads(json.dumps(self.tools))
        first = described(first, description or first.get("description"))
        for key, change in parameters.items():
            change = change if isinstance(change, dict) else {"description": change or None}
            update(first["parameters"]["properties"][key], **change)
        return [first | {"name": name or first["name"]}, *others]

    def patched(self, tools):
        """The new text of the first file that changes, which must give what the source said."""
        changes, sent = self.source.rewritten(tools)
        write_sources(changes)
        try:
            assert json.dumps(self.sent()) == json.dumps(sent), changes[0][1].text
            reopened = ToolSource(self.tools, self.source.files)
            assert reopened.fingerprint == self.source.fingerprint_after(changes)
            assert reopened.fingerprint != self.source.fingerprint
        finally:
            write_sources((new, old) for old, new in changes)
        self.result = sent[0]
        return changes[0][1].text


def framework(folder, name, function=FUNCTION, style="google"):
    require(name.partition(",")[0])
    decorator, header, read = FRAMEWORKS[name]
    text = function.format(decorator=decorator, docstring=DOCSTRINGS[style])
    return Agent(folder, f"{header}\n{text}", read)


@pytest.mark.slow
@pytest.mark.parametrize("name", FRAMEWORKS)
def test_any_text_reaches_the_request_as_the_source_says_it_will(name, tmp_path):
    for style in ["google"] if "parsing" in name else DOCSTRINGS:
        agent = framework(tmp_path, name, style=style)
        for text in TEXTS:
            agent.patched(agent.edited(text, order=text, reason=text))
            fields = agent.result["parameters"]["properties"]
            assert " ".join(text.split()) in " ".join(agent.result["description"].split())
            assert fields["order"]["description"].split() == text.split()
            assert fields["reason"]["description"].split() == text.split()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pydantic_ai", "agents", "fastmcp", "langchain_core, parsing"])
def test_texts_stay_in_the_docstring_that_they_came_from(name, tmp_path):
    agent = framework(tmp_path, name)
    longer = agent.tools[0]["description"] + "\nNot for exchanges."
    text = agent.patched(agent.edited(longer, order="Such as A-17.", reason="Why."))
    expected = FUNCTION.format(decorator=FRAMEWORKS[name][0], docstring=DOCSTRINGS["google"])
    expected = expected.replace("order.\n", "order.\n    Not for exchanges.\n", 1)
    new = "Such as A-17.\n        reason: Why."
    assert text.endswith(expected.replace("The order's\n            number.", new))


@pytest.mark.slow
def test_args_that_langchain_does_not_parse_are_left_as_they_are(tmp_path):
    agent = framework(tmp_path, "langchain_core")
    text = agent.patched(agent.edited(order="Such as A-17."))
    assert DOCSTRINGS["google"] in text
    assert '    order: Annotated[str, Field(description="Such as A-17.")],\n' in text
    text = agent.patched(agent.edited(agent.tools[0]["description"] + " Not for exchanges."))
    assert DOCSTRINGS["google"].replace("order.\n", "order. Not for exchanges.\n", 1) in text


@pytest.mark.slow
def test_a_description_that_goes_takes_its_entry_and_an_empty_section_along(tmp_path):
    for style in ("google", "numpy", "sphinx"):
        agent = framework(tmp_path, "pydantic_ai", style=style)
        assert not re.search("Args|Parameters|:param|:type", agent.patched(agent.edited(order="")))
    agent = framework(tmp_path, "langchain_core, parsing")
    with pytest.raises(EditRefused, match="no Args"):
        agent.source.rewritten(agent.edited(order=""))


ANNOTATED = """
from typing import Annotated, Literal
from pydantic import BaseModel, Field

class Place(BaseModel):
    city: str = Field(description="A city.")

{decorator}
async def refund(
    order: Annotated[str, "Its number."],  # as printed
    reason: Annotated[str, Field(description="Why.")],
    way: Literal["card", "cash"],
    place: Place,
    *,
    note: str = Field("", description="A note."),
):
    'Refund an order.'
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["langchain_core", "pydantic_ai", "agents", "fastmcp"])
def test_annotations_and_nested_classes_are_edited_in_place(name, tmp_path):
    agent = framework(tmp_path, name, ANNOTATED)
    order = {"description": LONG, "pattern": r"^A-\d+$"}
    tools = agent.edited(order=order, reason="", way={"enum": ["cash", "card"]}, note="Free text.")
    top = tools[0]["parameters"]
    place = top.get("$defs", {}).get("Place") or top["properties"]["place"]
    place["properties"]["city"]["description"] = "With no state."
    text = agent.patched(tools)
    assert 'city: str = Field(description="With no state.")' in text
    assert 'note: str = Field("", description="Free text.")' in text
    assert "# as printed" in text


BRANCHES = {
    "its function": "def refund(reason): return reason == 'fraud'",
    "a handler": "def handle(reason): return reason in ('fraud', 'theft')\nBY = {'refund': handle}",
    "a key": "def run(name, given): return name == 'refund' and given['reason'] == 'fraud'",
    "a variable": "def refund(given):\n    why = given.get('reason')\n    return why != 'fraud'",
    "a model": "def refund(given):\n    match given.reason:\n        case 'fraud': pass",
}


@pytest.mark.parametrize("place", BRANCHES)
def test_a_parameter_keeps_every_value_that_its_tool_has_a_branch_for(place, tmp_path):
    parameters = {"type": "object", "properties": {"reason": {"type": "string"}}}
    listed = [{"name": "refund", "description": "Refund an order.", "parameters": parameters}]
    test = "def test_refund(reason): assert reason != 'other'  # refund"
    agent = Agent(tmp_path, f"TOOLS = {listed}", shop_py=BRANCHES[place])
    (tmp_path / "test_shop.py").write_text(test)
    target = ToolsTarget(listed, agent.source)
    with pytest.raises(EditRefused, match="compares `reason` with 'fraud'"):
        target.variant([NarrowToLabels("arguments", "reason", ("late", "theft"))])
    edits = [NarrowToLabels("arguments", "reason", ("fraud", "late", "theft"))]
    assert '"fraud", "late"' in target.changes(edits)[0][1].text.replace("'", '"')


@pytest.mark.slow
def test_so_does_a_parameter_of_a_frameworks_tool(tmp_path):
    body = FUNCTION.replace("return order", 'return "" if reason == "fraud" else order')
    agent = framework(tmp_path, "langchain_core", body)
    with pytest.raises(EditRefused, match="compares `reason` with 'fraud'"):
        ToolsTarget(agent.tools, agent.source).variant([SetPattern("refund", "reason", "^n")])
    assert "Literal[" in agent.patched(agent.edited(reason={"enum": ["fraud", "late", "none"]}))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["langchain_core", "pydantic_ai", "agents", "fastmcp"])
def test_a_renamed_tool_keeps_its_function(name, tmp_path):
    agent = framework(tmp_path, name)
    assert "def refund(" in agent.patched(agent.edited(name="give_money_back"))
    assert agent.result["name"] == "give_money_back"
    (tmp_path / "approvals.py").write_text('ASK_FIRST = {"refund": True}\n')
    with pytest.raises(EditRefused, match=r"approvals\.py:1 names it"):
        ToolSource.find(agent.tools, agent.path).rewritten(agent.edited(name="give_money_back"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["langchain_core", "pydantic_ai", "agents"])
def test_a_parameter_is_renamed_only_where_the_framework_maps_it_back(name, tmp_path):
    agent = framework(tmp_path, name)
    text = json.dumps(agent.tools).replace('"order"', '"number"').replace('"Order"', '"Number"')
    if name == "langchain_core":
        with pytest.raises(EditRefused, match="goes by the name order"):
            agent.source.rewritten(json.loads(text))
    else:
        assert "order: Annotated[str, Field(validation_alias=" in agent.patched(json.loads(text))


@pytest.mark.slow
def test_the_docstring_of_a_class_is_its_description(tmp_path):
    require("openai")
    text = """
        from openai import pydantic_function_tool
        from pydantic import BaseModel

        class Refund(BaseModel):
            "Refund an order."
            order: str

        TOOLS = [pydantic_function_tool(Refund)]
    """
    agent = Agent(tmp_path, text)
    for each in TEXTS:
        assert "order: str = Field(" in agent.patched(agent.edited(each, order=each))


REGISTERED = """
from langchain_core.tools import BaseTool, StructuredTool, tool
from pydantic import BaseModel, Field

class Lookup(BaseModel):
    order: str = Field(description="Its number.")

class Tracker(BaseTool):
    name: str = "track"
    description: str = Field(default="Track an order.")
    args_schema: type[BaseModel] = Lookup

    def _run(self, order): ...

def _cancel(order: str): ...

@tool("refund", description="Refund an order.")
def _refund(order: str):
    "For maintainers."

def weather(order: str):
    '''Tell the weather.

    Args:
        order: A place.
    '''

cancel = StructuredTool.from_function(_cancel, name="cancel", description="Cancel an order.")
TOOLS = [_refund, cancel, Tracker(), weather]
"""


@pytest.mark.slow
def test_a_python_list_holds_tools_that_are_made_in_several_ways(tmp_path):
    require("langchain_core")
    agent = Agent(tmp_path, REGISTERED, lambda names: list(map(of_langchain, names["TOOLS"])))
    tools = [each | {"description": f"{each['name']}: {LONG}"} for each in deepcopy(agent.tools)]
    for each in tools:
        update(each["parameters"]["properties"]["order"], description=LONG)
    text = agent.patched(tools)
    assert "For maintainers." in text
    document, source = load_tools(agent.path, "TOOLS")
    assert ToolList(document).tools == agent.tools
    assert source.rewritten(tools)[0][0][1].text == text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pydantic_ai", "agents", "fastmcp", "anthropic"])
def test_a_python_list_gives_what_its_framework_sends(name, tmp_path):
    agent = framework(tmp_path, name, FUNCTION + "\nTOOLS = [refund]\n")
    _, source = load_tools(agent.path, "TOOLS")
    assert source.tools == agent.tools
    tools = agent.edited(LONG, reason=LONG)
    assert source.rewritten(tools) == agent.source.rewritten(tools)


DICTS = """
from datetime import date

ABOUT = "Refund an order."
ORDER = {"type": "string", "description": "Its number."}  # Two tools have this.

def refund(order, reason):
    "Refund an order."

TOOLS = [
    {
        "name": "refund",
        "description": ABOUT,
        "input_schema": {
            "type": "object",
            "properties": {
                "order": ORDER,
                "reason": {"type": "string"},  # optional
                "day": {"type": "string", "description": f"Today is {date.today().year}."},
            },
        },
    },
    {"name": "track", "input_schema": {"type": "object", "properties": {"order": ORDER}}},
]
"""


@pytest.mark.parametrize("text", TEXTS)
def test_a_dict_takes_any_text_exactly(text, tmp_path):
    agent = Agent(tmp_path, DICTS)
    tools = agent.edited(text, reason=text)
    tools[1] = described(tools[1], text)
    written = agent.patched(tools)
    assert agent.result == tools[0]
    assert '"description": ABOUT,' in written
    assert "# optional" in written
    assert 'def refund(order, reason):\n    "Refund an order."' in written


def test_a_shared_dict_changes_for_all_its_tools_or_for_none(tmp_path):
    agent = Agent(tmp_path, DICTS)
    tools = agent.edited(order="Such as A-17.")
    with pytest.raises(EditRefused, match="shared"):
        agent.source.rewritten(tools)
    with pytest.raises(EditRefused, match="part of another"):
        ToolSource.find(agent.tools[:1], agent.path).rewritten(tools[:1])
    tools[1]["parameters"]["properties"]["order"]["description"] = "Such as A-17."
    assert agent.patched(tools) == DICTS.replace("Its number.", "Such as A-17.")


def test_a_constant_that_other_code_reads_stays(tmp_path):
    agent = Agent(tmp_path, DICTS + "HELP = ABOUT\n")
    assert '"description": ABOUT + " Only once."' in agent.patched(
        agent.edited("Refund an order. Only once.")
    )
    assert 'ABOUT = "Refund an order."' in agent.patched(agent.edited("Pay back."))


def test_a_computed_text_is_only_added_to(tmp_path):
    agent = Agent(tmp_path, DICTS)
    old = agent.tools[0]["parameters"]["properties"]["day"]["description"]
    assert "date.today().year" in agent.patched(agent.edited(day=f"{old} Use ISO 8601."))
    with pytest.raises(EditRefused, match="computed"):
        agent.source.rewritten(agent.edited(day="A day."))


def test_the_names_in_a_dict_stay(tmp_path):
    agent = Agent(tmp_path, DICTS)
    renamed = json.loads(json.dumps(agent.tools).replace('"reason"', '"why"'))
    for tools in (agent.edited(name="pay_back"), renamed):
        with pytest.raises(EditRefused, match="your code goes by"):
            agent.source.rewritten(tools)


def test_a_home_made_tool_function_is_edited_at_its_arguments(tmp_path):
    text = """
        def tool(name, text, fields):
            return {"name": name, "description": text, "parameters": {"properties": fields}}

        def string(text):
            return {"type": "string", "description": text}

        TOOLS = [tool("refund", "Refund.", {"order": {"type": "string"}, "why": string("Why.")})]
    """
    agent = Agent(tmp_path, text)
    written = agent.patched(agent.edited(LONG, order="Its number.", why=LONG))
    assert written.startswith(dedent(text).partition("TOOLS")[0])


def test_a_file_keeps_its_mark_and_its_line_endings(tmp_path):
    agent = Agent(tmp_path, DICTS.replace("\n", "\r\n").encode("utf-8-sig"))
    [(_, new)], _ = agent.source.rewritten(agent.edited(LONG, reason=LONG))
    assert new.data.startswith(b"\xef\xbb\xbf")
    assert new.text.count("\n") == new.text.count("\r\n")
    assert LONG in [getattr(node, "value", 0) for node in ast.walk(ast.parse(new.text))]


def test_the_json_file_that_the_program_loads_is_edited(tmp_path):
    listed = json.dumps(Agent(tmp_path, DICTS).tools, indent=2)
    text = """
        import json, pathlib
        TOOLS = json.loads(pathlib.Path(__file__).with_name("tools.json").read_text())
        def refund(order, reason, day):
            "Refund an order."
    """
    agent = Agent(tmp_path, text, tools_json=listed, backup_json=listed)
    assert agent.source.files == [tmp_path / "tools.json"]
    written = agent.patched(agent.edited("Pay back."))
    assert written == listed.replace("Refund an order.", "Pay back.")
    agent.patched(agent.edited(reason=TEXTS[2]))


def test_of_two_copies_only_the_one_that_runs_is_edited(tmp_path):
    agent = Agent(tmp_path, DICTS, old_py=DICTS)
    assert agent.source is None
    assert ToolSource.find(agent.tools, agent.path, [str(agent.path)]).files == [agent.path]


def test_a_source_that_differs_from_the_request_is_not_edited(tmp_path):
    agent = Agent(tmp_path, DICTS)
    logged = agent.edited("An older text.")
    source = ToolSource.find(logged, agent.path)
    assert source.unfound == ["refund"]
    with pytest.raises(EditRefused, match="not found"):
        source.rewritten(agent.tools)
    logged = agent.edited(order="An older text.")[:1]
    with pytest.raises(EditRefused):
        ToolSource.find(logged, agent.path).rewritten(agent.edited(order="New.")[:1])


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_plan_is_applied_until_a_tool_changes(is_listed, tmp_path, monkeypatch):
    agent = Agent(tmp_path, DICTS)
    monkeypatch.chdir(tmp_path)
    target = load_target("agent.py:TOOLS") if is_listed else ToolsTarget(agent.tools, agent.source)
    edits = [DescribeClass("track", "Find a parcel."), Describe("arguments", "order", "As A-17.")]
    plan = RewritePlan.model_validate_json(final_plan(target, edits).model_dump_json())
    monkeypatch.chdir(tmp_path.parent)
    agent.path.write_text(DICTS.replace('ABOUT = "Refund an', 'ABOUT = "Refund any'))
    with pytest.raises(SchemalintError, match="has changed since the run"):
        MeasuredClass(tmp_path, plan).check_unchanged()
    agent.path.write_text("# A comment.\n" + DICTS.replace("\nTOOLS", "    return order\n\nTOOLS"))
    measured = MeasuredClass(tmp_path, plan)
    measured.check_unchanged()
    assert "Find a parcel" not in "".join(
        re.findall(r"\n\+.*", measured.step(edits[:1], edits[1]).patch)
    )
    measured.rewrite(edits).write()
    assert agent.sent() == target.variant(edits).tools
    assert MeasuredClass(tmp_path, plan).has(plan)
