import pytest

from schemalint.errors import SchemalintError

OPENAI = "from openai import OpenAI; "
SCHEMA = "Ticket.model_json_schema()"
# code, then library, provider, repair and strict
CALLS = [
    (OPENAI + "OpenAI().responses.parse(text_format=Ticket)", "openai openai openai True"),
    (
        OPENAI + "OpenAI(base_url=url).chat.completions.parse(response_format=Ticket)",
        "openai None openai True",
    ),
    (
        OPENAI + "OpenAI().responses.create(text={'format': {'name': 'a', 'strict': True, "
        f"'schema': {SCHEMA}}}}})",
        "openai openai none True",
    ),
    (
        OPENAI + f"OpenAI().chat.completions.create(extra_body={{'guided_json': {SCHEMA}}})",
        "vllm vllm none True",
    ),
    ("from agents import Agent; Agent(output_type=Ticket)", "openai-agents openai openai True"),
    (
        "import anthropic; anthropic.Anthropic().messages.create("
        f"tools=[{{'name': 'a', 'input_schema': {SCHEMA}}}])",
        "anthropic anthropic none False",
    ),
    (
        "from google import genai; "
        "genai.Client().models.generate_content(config={'response_schema': Ticket})",
        "google-genai gemini google-genai True",
    ),
    (
        "import google.generativeai as g; g.GenerationConfig(response_schema=Ticket)",
        "google-generativeai gemini google-generativeai True",
    ),
    (
        "import boto3; boto3.client('bedrock-runtime').converse(toolConfig={'tools': "
        f"[{{'toolSpec': {{'inputSchema': {{'json': {SCHEMA}}}}}}}]}})",
        "bedrock bedrock none False",
    ),
    (
        "import litellm; litellm.completion(model='gpt-4o', response_format=Ticket)",
        "litellm openai openai True",
    ),
    (
        "import litellm; litellm.completion(model='bedrock/claude', response_format=Ticket)",
        "litellm bedrock framework None",
    ),
    (
        "import instructor; instructor.from_provider('anthropic/x').create(response_model=Ticket)",
        "instructor anthropic framework False",
    ),
    (
        "from pydantic_ai import Agent, NativeOutput; "
        "Agent('google-gla:gemini', output_type=NativeOutput(Ticket))",
        "pydantic-ai gemini framework None",
    ),
    ("llm.with_structured_output(Ticket)", "langchain None framework None"),
    ("llm.structured_predict(Ticket, prompt)", "llama-index None framework None"),
    ("import outlines; outlines.Generator(model, Ticket)", "outlines None framework True"),
    (
        "import outlines; model = outlines.from_transformers(a, b); model('Hi', Ticket)",
        "outlines None framework True",
    ),
    (f"import ollama; ollama.Client().chat(format={SCHEMA})", "ollama ollama none True"),
    ("from crewai import Task; Task(output_pydantic=Ticket)", "crewai None framework None"),
    ("from agno.agent import Agent; Agent(output_schema=Ticket)", "agno None framework None"),
    (
        "from camel.agents import ChatAgent; ChatAgent().step(m, Ticket)",
        "camel None framework None",
    ),
    (
        "from autogen_agentchat.agents import AssistantAgent as A; A(output_content_type=Ticket)",
        "autogen None framework None",
    ),
    ("from strands import Agent; Agent().structured_output(Ticket)", "strands None framework None"),
    (
        "from google.adk.agents import LlmAgent; LlmAgent(output_schema=Ticket)",
        "google-adk None framework None",
    ),
    (
        "from haystack.components.generators.chat import OpenAIChatGenerator as G; "
        "G(generation_kwargs={'response_format': Ticket})",
        "haystack openai framework None",
    ),
    (
        "from semantic_kernel.connectors import ChatSettings\n"
        "settings = ChatSettings()\nsettings.response_format = Ticket",
        "semantic-kernel None framework None",
    ),
    (
        f"import json\nprompt = f'Fill in {{json.dumps({SCHEMA})}}'",
        "None None none False",
    ),
]


@pytest.mark.parametrize(("code", "expected"), CALLS)
def test_a_call_is_described(project, code, expected):
    (call,) = project.using_ticket(code).schemas()["Ticket"].calls
    assert f"{call.library} {call.provider} {call.repair} {call.strict}" == expected


@pytest.mark.parametrize(
    "code",
    [
        "@app.post('/chat', response_model=Ticket)\ndef chat(): ...",
        "router.add_api_route('/chat', chat, response_model=list[Ticket])",
        "api.request('GET', '/ticket', response_model=Ticket)",
        "db.fetchone('SELECT 1', model=Ticket)",
        "from langgraph.graph import StateGraph\nStateGraph(State, output_schema=Ticket)",
        "'''\nllm.with_structured_output(Ticket)\n'''\n# llm.with_structured_output(Ticket)",
        f"print(f'Reply in JSON: {{{SCHEMA}}}')",
        "def ask(Ticket):\n    llm.with_structured_output(Ticket)",
    ],
)
def test_other_uses_do_not_send(project, code):
    assert project.using_ticket(code).schemas() == {}


def test_a_schema_changed_on_the_way_is_not_taken_as_raw(project):
    project.using_ticket(f"""
        import ollama
        schema = {SCHEMA}
        schema["additionalProperties"] = False
        ollama.chat(format=schema)
    """)
    assert project.schemas()["Ticket"].calls[0].repair == "framework"


def test_a_schema_that_is_replaced_by_an_adapted_one_is_not_taken_as_raw(project):
    project.using_ticket(f"""
        import ollama
        def close(given): return {{**given, "additionalProperties": False}}
        schema = {SCHEMA}
        schema = close(schema)
        ollama.chat(format=schema)
    """)
    assert [call.repair for call in project.schemas()["Ticket"].calls] == ["framework"]


def test_users_add_calls(project):
    project.using_ticket("import acme\nacme.ask('Hi', shape=Ticket)")
    entry = {"functions": ["acme.ask"], "arguments": ["shape"], "provider": "gemini"}
    assert project.sent() == set()
    assert project.schemas(calls=(entry,))["Ticket"].calls[0].provider == "gemini"


@pytest.mark.parametrize("name", ["acme.ask", "acme.a*", "acme.*", "*"])
def test_a_call_that_users_add_may_take_its_schema_by_position(project, name):
    project.using_ticket("import acme\nacme.ask('Hi', Ticket)")
    entry = {"functions": [name], "modules": ["acme"], "position": 1}
    assert project.sent(calls=(entry,)) == {"Ticket"}


def test_a_bad_entry_is_named(project):
    with pytest.raises(SchemalintError, match=r"entry 1 .* did you mean `functions`"):
        project.discover(calls=({"function": ["ask"]},))


@pytest.mark.parametrize("name", ["Ticket", "models.Ticket", "models.py:Ticket", "models.*"])
def test_users_declare_schemas(project, name):
    assert project.using_ticket("").sent(schemas=(name,)) == {"Ticket"}
