"""Advice that fits the model of the call: whether it thinks, and what it refuses."""

import pytest

from schemalint.rules.profiles import refuses_reasoning_field, thinks_by_default

HEADER = """\
import json, os
import agents, anthropic, boto3, crewai, dspy, httpx, instructor, litellm, ollama, openai
import pydantic_ai
from google import genai
from google.genai import types
from langchain_anthropic import ChatAnthropic
from langchain_core.output_parsers import PydanticOutputParser
from langchain_core.prompts import PromptTemplate
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field, SecretStr

"""
ANSWER_FIRST = "answer: int; reason: str"
ONLY_ANSWER = "answer: int"
RESPONSES = "openai.OpenAI().responses.parse(text_format=Solution, "
CHAT = "openai.OpenAI().chat.completions.parse(response_format=Solution, "
ROUTER = (
    "openai.OpenAI(base_url='https://openrouter.ai/api/v1')"
    ".chat.completions.parse(response_format=Solution, "
)
CLAUDE = "anthropic.Anthropic().messages.parse(output_format=Solution, "
CLAUDE_TOOL = (
    "anthropic.Anthropic().messages.create("
    "tools=[{'name': 'solve', 'input_schema': Solution.model_json_schema()}], "
)
GEMINI = (
    "genai.Client().models.generate_content(model='{}', "
    "config=types.GenerateContentConfig(response_schema=Solution, {}))"
)
INTERACTIONS = (
    "genai.Client().interactions.create(model='{}', generation_config={}, response_format="
    "{{'type': 'text', 'mime_type': 'application/json', 'schema': Solution.model_json_schema()}})"
)
BEDROCK = (
    "boto3.client('bedrock-runtime').converse(modelId='us.anthropic.claude-sonnet-4-6', "
    "toolConfig={'tools': [{'toolSpec': {'name': 'solve', 'inputSchema': "
    "{'json': Solution.model_json_schema()}}}]}, "
)
OLLAMA = "ollama.chat(format=Solution.model_json_schema(), "
AGENT = "agents.Agent(name='Tutor', output_type=Solution, "
ON = "{'type': 'enabled', 'budget_tokens': budget}"

THINKS = [
    RESPONSES + "model='o3')",
    RESPONSES + "model='gpt-5-mini')",
    RESPONSES + "model='gpt-5.6-terra', reasoning={'effort': 'high'})",
    RESPONSES + "model='gpt-6.2-sol', reasoning=openai.types.Reasoning(effort='high'))",
    RESPONSES + "model=deployment, reasoning={'effort': 'low'})",
    CHAT + "model='gpt-5.4', reasoning_effort='medium')",
    CHAT + "model='gpt-5', reasoning_effort=effort)",
    "options = {'model': 'gpt-5.1', 'reasoning_effort': 'high'}\n" + CHAT + "**options)",
    ROUTER + "model='z/unheard-of', extra_body={'reasoning': {'max_tokens': 2000}})",
    CLAUDE + "model='claude-opus-5-5')",
    CLAUDE + f"model='claude-haiku-4-5', thinking={ON})",
    CLAUDE + "model='claude-sonnet-4-6', thinking={'type': 'adaptive'})",
    CLAUDE_TOOL + "model='claude-sonnet-5', tool_choice={'type': 'auto'})",
    GEMINI.format("gemini-3.1-pro-preview", ""),
    GEMINI.format("gemini-2.5-flash-lite", "thinking_config={'thinking_budget': 512}"),
    GEMINI.format("gemini-2.5-flash-lite", "thinking_config={'thinking_budget': -1}"),
    INTERACTIONS.format("gemini-3.5-flash-lite", {"thinking_level": "high"}),
    BEDROCK + f"additionalModelRequestFields={{'thinking': {ON}}})",
    OLLAMA + "model='granite3.3', think=True)",
    "litellm.completion(model='deepseek/deepseek-flash', response_format=Solution)",
    "instructor.from_provider('openai/o4-mini').create(response_model=Solution)",
    "ChatOpenAI(model='gpt-5.2', reasoning_effort='high').with_structured_output(Solution)",
    f"llm = ChatAnthropic(model='claude-haiku-4-5', thinking={ON})\n"
    "llm.with_structured_output(Solution)",
    "pydantic_ai.Agent('openai:gpt-5.4', output_type=Solution, "
    "model_settings={'openai_reasoning_effort': 'high'})",
    "pydantic_ai.Agent('openai:gpt-5.4', output_type=Solution, "
    "capabilities=[pydantic_ai.capabilities.Thinking()])",
    AGENT + "model='gpt-5.5', model_settings=agents.ModelSettings(reasoning={'effort': 'low'}))",
    "agents.Agent(name='Tutor', model='o3', output_type=agents.AgentOutputSchema(Solution))",
    "tutor = crewai.Agent(llm=crewai.LLM(model='o3'))\n"
    "crewai.Task(agent=tutor, output_pydantic=Solution)",
    "httpx.post(url, json={'model': 'o3', 'response_format': "
    "{'json_schema': {'schema': Solution.model_json_schema()}}})",
]
DOES_NOT_THINK = [
    RESPONSES + "model='gpt-4o')",
    RESPONSES + "model=os.environ['MODEL'])",
    RESPONSES + "model='our-own')",
    RESPONSES + "model='gpt-5.4-mini')",
    RESPONSES + "model='gpt-5-chat-latest')",
    RESPONSES + "model='gpt-5.6-terra', reasoning={'effort': 'none'})",
    RESPONSES + "model='gpt-5.4', reasoning={'summary': 'auto'})",
    CHAT + "model='gpt-5', reasoning_effort='minimal')",
    CHAT + "model='gpt-5.4', reasoning_effort=openai.NOT_GIVEN)",
    CHAT + "model='qwen3-8b', extra_body={'chat_template_kwargs': {'enable_thinking': False}})",
    f"{RESPONSES}model='o3')\n{RESPONSES}model='gpt-4o')",
    CLAUDE + "model='claude-haiku-4-5')",
    CLAUDE + "model='claude-sonnet-4-6', output_config={'effort': 'high'})",
    CLAUDE + "model='claude-sonnet-5', thinking={'type': 'disabled'})",
    CLAUDE + "model='claude-sonnet-5-5', thinking={'type': 'between_tools'})",
    CLAUDE_TOOL + "model='claude-sonnet-5', tool_choice={'type': 'tool', 'name': 'solve'})",
    GEMINI.format("gemini-3.5-flash-lite", ""),
    GEMINI.format("gemini-2.5-flash", "thinking_config=types.ThinkingConfig(thinking_budget=0)"),
    GEMINI.format(
        "gemini-3.5-flash", "thinking_config={'thinking_level': types.ThinkingLevel.MINIMAL}"
    ),
    INTERACTIONS.format("gemini-3.5-flash", {"thinking_level": "minimal"}),
    OLLAMA + "model='qwen3:8b', think=False)",
    "litellm.completion(model='gpt-4o', reasoning_effort='high', response_format=Solution)",
    "pydantic_ai.Agent('openai:gpt-5.5', output_type=Solution, model_settings={'thinking': False})",
    AGENT + "model='gpt-5.5')",
    "def pick(hard):\n    if hard:\n        return ChatOpenAI(model='o3')\n"
    "    return ChatOpenAI(model='gpt-4o')\npick(hard).with_structured_output(Solution)",
]
IN_A_PROMPT = [
    "litellm.completion(model={!r}, messages=[{{'role': 'user', 'content': "
    "json.dumps(Solution.model_json_schema())}}])",
    "system_prompt = f'Reply as {{Solution.model_json_schema()}}'\n"
    "messages = [{{'role': 'system', 'content': system_prompt}}]\n"
    "litellm.completion(model={!r}, messages=messages)",
]


def program(fields, call):
    body = "".join(f"    {line}\n" for line in fields.split("; "))
    return f"{HEADER}class Solution(BaseModel):\n{body}\n\n{call}\n"


def advice(project, call):
    """The codes for a schema that answers first, and for one that only answers."""
    found = []
    for fields in ANSWER_FIRST, ONLY_ANSWER:
        project.write("app.py", program(fields, call))
        assert project.run("list").stdout.count("app.py") > 1, "the call was not found"
        found += [f["code"] for f in project.check() if f["code"] in ("SCL001", "SCL003")]
    return found


@pytest.mark.parametrize("call", [*THINKS, *(call.format("o3") for call in IN_A_PROMPT)])
def test_a_model_that_thinks_gets_no_advice_on_reasoning(project, call):
    assert advice(project, call) == []


@pytest.mark.parametrize("call", [*DOES_NOT_THINK, *(c.format("gpt-4o") for c in IN_A_PROMPT)])
def test_the_advice_stands_where_thinking_is_off_or_unknown(project, call):
    assert advice(project, call) == ["SCL001", "SCL003"]


@pytest.mark.parametrize(("model", "rules"), [("o3", []), ("gpt-4o", ["answer-before-reasoning"])])
def test_a_shape_in_a_prompt_and_a_signature_follow_their_model(project, model, rules):
    project.write(
        "shape.py",
        f"""\
        import litellm
        PROMPT = 'Reply in JSON: {{"answer": 4, "reasoning": "how you got it"}}'
        litellm.completion(model={model!r}, messages=[{{"role": "system", "content": PROMPT}}])
        """,
    )
    project.write(
        "signature.py",
        f"""\
        import dspy
        dspy.configure(lm=dspy.LM("openai/{model}"))
        dspy.Predict("question -> answer: int, reasoning")
        """,
    )
    assert project.rules() == rules * 2


@pytest.mark.parametrize(("model", "rules"), [("o3", []), ("gpt-4o", ["answer-before-reasoning"])])
def test_a_decorated_tool_follows_the_agent_that_has_it(project, model, rules):
    tool = "def rule(is_approved: bool, reasoning: str):\n    'Record the ruling.'\n"
    agent = f"agents.Agent(name='Judge', model={model!r}, tools=[rule])"
    project.write("app.py", f"import agents\n@agents.function_tool\n{tool}{agent}")
    assert project.rules() == rules


@pytest.mark.parametrize(
    "call",
    [
        CLAUDE + "model='claude-opus-5', thinking={'type': 'disabled'})",
        CLAUDE + "model=model)",
        ROUTER + "model='anthropic/claude-opus-5.5')",
        ROUTER + "model='~anthropic/claude-sonnet-latest')",
        ROUTER + "model=os.getenv('MODEL', 'anthropic/claude-fable-5'))",
        "litellm.completion(model='vertex_ai/claude-haiku-5-5@default', response_format=Solution)",
        "litellm.completion(model='databricks-opus-5', response_format=Solution)",
        "def solve(llm):\n    return llm.with_structured_output(Solution)",
        *(call.format("openrouter/anthropic/claude-opus-5.5") for call in IN_A_PROMPT),
    ],
)
def test_no_fix_adds_a_reasoning_field_for_claude(project, call):
    project.write("app.py", program(ONLY_ANSWER, call))
    patch = project.run("check", "--select", "SCL003", "--diff", "--unsafe-fixes").stdout
    assert "+    explanation: str" in patch
    assert "reasoning" not in patch


@pytest.mark.parametrize(
    ("field", "model", "is_flagged"),
    [
        ("reasoning: str", "claude-opus-5-5", True),
        ("trace: str", "claude-fable-5-1", True),
        (
            "notes: str = Field(description='Step-by-step reasoning and inner thinking')",
            "claude-sonnet-5-5",
            True,
        ),
        ("explanation: str", "claude-opus-5-5", False),
        ("stack_trace: str; trace_id: str", "claude-opus-5-5", False),
        ("reasoning: str; stack_trace: str; trace_id: str", "claude-haiku-4-5", False),
        ("reasoning: str", "claude-sonnet-5", False),
    ],
)
def test_the_refusal_is_reported_by_default_for_the_documented_models(
    project, field, model, is_flagged
):
    for call in CLAUDE + f"model='{model}')", ROUTER + f"model='anthropic/{model}')":
        project.write("app.py", program(f"{field}; answer: int", call))
        for flags in (), ("--select", "SCL007"):
            assert ("reasoning-may-be-refused" in project.rules(*flags)) == is_flagged


@pytest.mark.parametrize(
    ("model", "thinks", "refuses"),
    [
        ("azure/o3-mini", True, False),
        ("gpt-5-2025-08-07", True, False),
        ("gpt-5.1", False, False),
        ("gpt-5.2-pro", True, False),
        ("gpt-4o-mini", False, False),
        ("claude-3-5-sonnet-latest", False, False),
        ("claude-3-opus-20240229", False, False),
        ("claude-opus-4-5", False, False),
        ("claude-sonnet-5", True, False),
        ("claude-sonnet-5-20260630", True, False),
        ("claude-sonnet-5-6", True, True),
        ("bedrock/global.anthropic.claude-opus-5-v1:0", True, True),
        ("openrouter/anthropic/Claude-Haiku-5.5", True, True),
        ("claude-mythos-5-2", True, True),
        ("gemini/gemini-4-neon", True, False),
        ("gemini-2.0-flash", False, False),
        ("ollama/qwen3:8b", True, False),
        ("Qwen/Qwen3-4B-Instruct-2507", False, False),
        ("Qwen/Qwen3-4B-Thinking-2507", True, False),
        ("xai/grok-4.20-non-reasoning", False, False),
        ("", False, False),
    ],
)
def test_what_a_name_tells(model, thinks, refuses):
    assert (thinks_by_default(model), refuses_reasoning_field(model)) == (thinks, refuses)


def test_an_unanchored_pattern_blocks_no_commit_for_llama_cpp(project):
    project.write("app.py", program("code: str = Field(pattern='[A-Z]+')", OLLAMA + "model='x')"))
    assert project.check() == []
    assert project.rules("--select", "SCL306,SCL312") == ["unenforced-constraint"]


def test_google_genai_raises_on_a_secret(project):
    project.write("app.py", program("password: SecretStr", GEMINI.format("gemini-3.5-flash", "")))
    [finding] = project.check()
    assert (finding["severity"], "writeOnly" in finding["message"]) == ("error", True)


def test_the_interactions_api_takes_json_schema(project):
    schema = {
        "type": "object",
        "properties": {"tags": {"type": ["string", "null"], "maxLength": 9}},
        "additionalProperties": False,
    }
    tool = {"type": "function", "name": "tag", "description": "Tag it.", "parameters": schema}
    form = {"type": "text", "mime_type": "application/json", "schema_": schema}
    for argument in f"tools=[{tool}]", f"response_format={form}":
        call = f"genai.Client().interactions.create(model='gemini-3.5-flash', {argument})"
        project.write("app.py", HEADER + call)
        assert project.check() == []
        assert project.rules("--select", "SCL312") == ["unenforced-constraint"]
