"""What providers and frameworks demand of tools, hosts and whole requests."""

import pytest

from tests.rules.schemas import IMPORTS, module

TEXT = {"type": "string"}
CLAUDE = "model='claude-sonnet-5'"
CONVERSE = "boto3.client('bedrock-runtime').converse"
TOOL_CALLS = {
    "chat": "openai.OpenAI().chat.completions.create(tools=[{{'type': 'function', "
    "'function': {{'name': {name!r}, 'parameters': {schema}}}}}])",
    "azure": "openai.AzureOpenAI().chat.completions.create(model='prod', tools=[{{"
    "'type': 'function', 'function': {{'name': {name!r}, 'parameters': {schema}}}}}])",
    "responses": "openai.OpenAI().responses.create(tools=[{{'type': 'function', "
    "'name': {name!r}, 'strict': False, 'parameters': {schema}}}])",
    "claude": "anthropic.Anthropic().messages.create("
    "tools=[{{'name': {name!r}, 'input_schema': {schema}}}])",
    "claude-vertex": "anthropic.AnthropicVertex().messages.create("
    "tools=[{{'name': {name!r}, 'input_schema': {schema}}}])",
    "claude-bedrock": f"{CONVERSE}(modelId='us.anthropic.claude-sonnet-5', toolConfig={{{{'tools': "
    "[{{'toolSpec': {{'name': {name!r}, 'inputSchema': {{'json': {schema}}}}}}}]}})",
    "llama-bedrock": f"{CONVERSE}(modelId='meta.llama4', toolConfig={{{{'tools': "
    "[{{'toolSpec': {{'name': {name!r}, 'inputSchema': {{'json': {schema}}}}}}}]}})",
    "gemini": "genai.types.FunctionDeclaration(name={name!r}, parameters={schema})",
}
OPENAI = "chat azure responses"
CLAUDES = "claude claude-vertex claude-bedrock"


def an_object(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def tool(schema, way="chat", name="look_up"):
    return f"import boto3\n{IMPORTS}{TOOL_CALLS[way].format(schema=schema, name=name)}\n"


@pytest.mark.parametrize(
    ("schema", "name", "refused_by"),
    [
        (an_object(a=TEXT, b={"type": "array", "items": TEXT}), "look_up", ""),
        ({"type": "object", "properties": {}}, "look_up", ""),
        (an_object(a=TEXT), "look.up", f"{OPENAI} {CLAUDES} llama-bedrock"),
        (an_object(a={"type": "array"}), "f", f"{OPENAI} gemini"),
        (an_object(a={"type": "array", "items": [TEXT]}), "f", f"{CLAUDES} gemini"),
        (an_object(a=TEXT) | {"anyOf": [an_object(a=TEXT)]}, "f", f"chat azure {CLAUDES}"),
        ({"properties": {"a": TEXT}}, "f", " ".join(TOOL_CALLS)),
        (an_object(**{"a b": TEXT}), "f", f"{CLAUDES} gemini"),
        (an_object(a=an_object(**{"a b": TEXT})), "f", ""),
        (an_object(a={"type": "STRING"}), "f", f"{OPENAI} {CLAUDES}"),
        (an_object(a=TEXT | {"pattern": r"^[\p{L} ]+$"}), "f", OPENAI),
        (an_object(a=TEXT | {"pattern": r"^\\p{2}[(?=]$"}), "f", ""),
        (an_object(a=TEXT | {"enum": ["", "b"]}), "f", "gemini"),
        (an_object(a={"enum": ["a", "b"]}), "f", "gemini"),
        (an_object(a={"type": ["string", "null"]}), "f", "gemini"),
        (an_object(a=TEXT) | {"$schema": "x"}, "f", "gemini"),
    ],
)
def test_tools_that_are_not_strict(project, schema, name, refused_by):
    for way in TOOL_CALLS:
        project.write(f"{way}.py", tool(schema, way, name))
    assert {f["path"][:-3] for f in project.check("--select", "SCL30")} == set(refused_by.split())


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ({"type": "str"}, "SCL314 error"),
        ("string", "SCL314 error"),
        (TEXT | {"required": True}, "SCL314 error"),
        (TEXT | {"description": ("Two", "parts")}, "SCL314 error"),
        (TEXT | {"enum": "a, b"}, "SCL314 error"),
        (TEXT | {"pattern": "^(a$"}, "SCL314 error"),
        ({"type": "number", "exclusiveMinimum": True}, "SCL314 error"),
        ({"$ref": "#/$defs/Absent"}, "SCL314 error"),
        ({"type": "object", "properties": {"b": TEXT, "required": ["b"]}}, "SCL314 error"),
        (TEXT | {"descripton": "A."}, "SCL314 warning"),
        (TEXT | {"choices": ["a"]}, "SCL314 warning"),
        (an_object(b=TEXT) | {"required": ["c"]}, "SCL315 error"),
        (TEXT | {"enum": []}, "SCL315 error"),
        (TEXT | {"enum": [1, 2]}, "SCL315 error"),
        (TEXT | {"enum": ["a", None]}, "SCL315 error"),
        ({"type": "array", "items": TEXT, "enum": ["a"]}, "SCL315 error"),
        ({"type": "integer", "minimum": 5, "maximum": 1}, "SCL315 error"),
        ({"type": ["string", "null"], "enum": ["a"]}, "SCL315 warning"),
        (TEXT | {"maximum": 5}, "SCL315 warning"),
        (TEXT | {"enum": ["a", "b"], "default": "c"}, "SCL315 warning"),
        ({"$ref": "#"}, ""),
        (TEXT | {"pattern": r"^(?<year>\d{4})$", "nullable": True, "enum": ["a", None]}, ""),
        ({"type": "number", "enum": [1, 2.5], "minimum": 1, "maximum": 1, "x-unit": "m"}, ""),
        (an_object(required={"type": "boolean"}, type=TEXT, properties=TEXT), ""),
    ],
)
def test_a_raw_schema_that_is_invalid_or_contradicts_itself(project, node, expected):
    project.write("app.py", tool(an_object(a=node)))
    found = project.check("--select", "SCL314,SCL315")
    assert " ".join(f"{f['code']} {f['severity']}" for f in found) == expected


def test_what_source_does_not_spell_out_is_no_fault(project):
    schema = "{'type': f(), 'properties': {'a': {'enum': [*g()]}, **h()}, 'required': ['b']}"
    project.write("app.py", tool(schema))
    assert "app.py" in project.run("list").stdout
    assert project.rules() == []


GEMINI = ".models.generate_content(config={'response_schema': Reply})"
LANGCHAIN = "from langchain_openai import ChatOpenAI\nChatOpenAI(model={!r})"
WITH = ".with_structured_output(Reply"
ANTHROPIC = f"from langchain_anthropic import ChatAnthropic\nChatAnthropic({CLAUDE}){WITH}"
AGENTS = "import agents\nagents.Agent(name='a', output_type={})"
MAPPING = "a: dict[str, int]"


@pytest.mark.parametrize(
    ("fields", "call", "expected"),
    [
        (MAPPING, f"genai.Client(){GEMINI}", "SCL301"),
        (MAPPING, f"genai.Client(vertexai=True){GEMINI}", ""),
        (MAPPING, f"genai.Client(vertexai=chosen()){GEMINI}", ""),
        ("a: set[int]", f"genai.Client(vertexai=True){GEMINI}", "SCL307"),
        (MAPPING, LANGCHAIN.format("gpt-4o") + f"{WITH})", "SCL301"),
        (MAPPING, LANGCHAIN.format("gpt-3.5-turbo") + f"{WITH})", ""),
        (MAPPING, "openai.OpenAI().responses.parse(model='gpt-4', text_format=Reply)", "SCL317"),
        (MAPPING, "openai.AzureOpenAI().responses.parse(model='gpt-4', text_format=Reply)",
         "SCL301"),
        (MAPPING, "anthropic.AnthropicBedrock().messages.parse(output_format=Reply)", "SCL301"),
        (MAPPING, f"{ANTHROPIC})", ""),
        (MAPPING, f"{ANTHROPIC}, method='json_schema')", "SCL301"),
        ("a: str = Field(alias='a b')", f"{ANTHROPIC})", "SCL309"),
        (MAPPING, "instructor.from_openai(openai.OpenAI(), mode=instructor.Mode.TOOLS_STRICT)"
         ".create(response_model=Reply)", "SCL301"),
        (MAPPING, AGENTS.format("Reply"), "SCL301"),
        (MAPPING, AGENTS.format("Reply, model='litellm/mistral/large'"), "SCL301"),
        ("a: Step", "import langchain_ollama as o\no.ChatOllama().bind_tools([Reply])", ""),
        ("a: str", AGENTS.format("list[Reply]"), ""),
        ("a: str = None", AGENTS.format("Reply"), "SCL206"),
        ("a: str = None", f"{ANTHROPIC})", ""),
    ],
)  # fmt: skip
def test_hosts_and_frameworks(project, fields, call, expected):
    project.write("app.py", module(fields).rpartition("pydantic_ai.Agent")[0] + call)
    assert (
        " ".join(finding["code"] for finding in project.check("--ignore", "SCL002,SCL207"))
        == expected
    )


def test_langchain_sends_the_title_as_the_name(project):
    for title, expected in ("Bee hive", ["invalid-name"]), ("Hive", []):
        schema = an_object(queen=TEXT) | {"title": title}
        project.write("app.py", f"Reply = {schema}\n{LANGCHAIN.format('gpt-4o')}{WITH})")
        assert project.rules() == expected


def test_a_lost_description_is_only_a_warning(project):
    project.write("app.py", module("a: Step = Field(description='The step.')", "gemini"))
    assert [(f["code"], f["severity"]) for f in project.check()] == [("SCL305", "warning")]
    project.write(
        "app.py", module("first_step: Step = Field(description='The first step.')", "gemini")
    )
    assert project.check() == []


@pytest.mark.parametrize(
    ("strict", "names", "expected"),
    [
        ((True, True), "ab", ["SCL310", "SCL310"]),
        ((True, False), "ab", []),
        ((False, False), "aa", ["SCL111"]),
    ],
)
def test_claude_counts_over_the_whole_request(project, strict, names, expected):
    schema = an_object(**dict.fromkeys("abcdefghijklm", TEXT))
    schema |= {"required": [], "additionalProperties": False}
    pairs = zip(names, strict, strict=True)
    tools = [{"name": name, "strict": flag, "input_schema": schema} for name, flag in pairs]
    project.write("app.py", f"{IMPORTS}anthropic.Anthropic().messages.create(tools={tools})")
    assert [finding["code"] for finding in project.check("--ignore", "SCL318,SCL5")] == expected


def test_formats_that_share_a_helper_do_not_add_up(project):
    fields = "".join(f"    part_{name}: str = ''\n" for name in "abcdefghijklm")
    classes = "".join(f"class {name}(BaseModel):\n{fields}" for name in "AB")
    helper = "def ask(shape):\n    anthropic.Anthropic().messages.parse(output_format=shape)\n"
    project.write("app.py", f"{IMPORTS}{classes}{helper}ask(A)\nask(B)\n")
    assert project.run("list").stdout.count("output_format") == 2
    assert project.rules() == []


@pytest.mark.parametrize(
    ("tool_keys", "parameter", "expected"),
    [
        ({}, TEXT, ["implicit-strict"]),
        ({"strict": False}, TEXT, []),
        ({}, {"type": ["string", "null"]}, []),
        ({}, TEXT | {"default": "any"}, []),
    ],
)
def test_responses_tools_are_strict_unasked(project, tool_keys, parameter, expected):
    schema = an_object(a=parameter) | {"required": []}
    given = {"type": "function", "name": "f", "parameters": schema, **tool_keys}
    project.write("app.py", f"{IMPORTS}openai.OpenAI().responses.create(tools=[{given}])")
    assert project.rules("--ignore", "SCL5") == expected


def test_recursion_is_found_on_a_cycle_and_not_on_the_way_to_one(project):
    links = {"Reply": "A", "A": "B", "B": "C", "C": "B"}
    classes = "".join(f"class {a}(BaseModel):\n    to: list['{b}']\n" for a, b in links.items())
    call = "anthropic.Anthropic().messages.parse(output_format=Reply)"
    project.write("app.py", f"{IMPORTS}{classes}{call}")
    assert [finding["schema"] for finding in project.check()] == ["B", "C"]
