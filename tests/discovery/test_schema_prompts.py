"""Which words go to the model along with a schema, and shapes in template files."""

import pytest

from tests.lint.project import Project

WORDS = "Sort the ticket."
HEAD = f"""
from pathlib import Path
import openai, crewai, pydantic_ai
from langchain_core.prompts import ChatPromptTemplate
from pydantic import BaseModel
class Other(BaseModel):
    note: str
client = openai.OpenAI()
WORDS = "{WORDS}"
WRONG = "Wrong words here."
def ask(schema, messages):
    return client.responses.parse(input=messages, text_format=schema)
"""
FILES = {
    "prompts/sort.j2": "{# Wrong words here. #}{% include 'part.j2' %}",
    "prompts/part.j2": WORDS,
    "prompts/plain.txt": f"\ufeff{WORDS}\r\n".encode(),
    "prompts/wrong.txt": "Wrong words here.",
    "config/tasks.yaml": f"sort:\n  description: >\n    {WORDS}\nother:\n  description: Wrong one",
}
USES = [
    "ask(Ticket, WORDS)\nask(Other, WRONG)",
    "first = ask(Other, WRONG)\nask(Ticket, f'{WORDS} {first}')",
    "first = ask(Ticket, WORDS)\nask(Other, f'{WRONG} {first}')",
    "m = [{'role': 'user', 'content': 'Hi there'}]\nm.append({'content': WORDS})\nask(Ticket, m)",
    "p = WRONG\nask(Other, p)\np = WORDS\nask(Ticket, p)",
    "if x:\n    s = Ticket\n    p = WORDS\nelse:\n    s = Other\n    p = WRONG\nask(s, p)",
    "TABLE = {'a': WORDS, 'b': WRONG}\nask(Ticket, TABLE['a'].format(x=1))",
    "def build(text):\n    return 'Read this. ' + text\nask(Ticket, build(WORDS))\nbuild(WRONG)",
    "def sort(prompt):\n    return ask(Ticket, prompt)\nsort(WORDS)",
    "m = llm.with_structured_output(Ticket)\ndef node():\n    return m.invoke([('system', WORDS)])",
    "t = ChatPromptTemplate.from_template(WORDS)\nchain = t | llm.with_structured_output(Ticket)",
    "a = pydantic_ai.Agent(m, output_type=Ticket)\n@a.instructions\ndef f():\n    return WORDS",
    "a = pydantic_ai.Agent(m, output_type=Ticket)\na.run_sync(WORDS)",
    "class A:\n    P = WORDS\n    def f(self):\n        return ask(Ticket, self.P)",
    "ask(Ticket, (Path(__file__).parent / 'prompts' / 'plain.txt').read_text())",
    "with open('prompts/plain.txt') as f:\n    text = f.read()\nask(Ticket, text)",
    "ask(Ticket, env.get_template('sort.j2').render(x=1))",
    "ask(Ticket, manager.render('sort', x=1))",
    "def get(name):\n    return open(f'prompts/{name}.txt').read()\nask(Ticket, get('plain'))",
    "crewai.Task(config=self.tasks_config['sort'], output_pydantic=Ticket)",
]


@pytest.mark.parametrize("code", USES)
def test_a_schema_has_its_own_prompt_and_no_other(project, code):
    schema = project.write(FILES).using_ticket(HEAD + code).schemas()["Ticket"]
    prompts = " ".join(call.prompt for call in schema.calls)
    assert WORDS in prompts
    assert "Wrong" not in prompts


TEMPLATE = """\
{# A judge. #}
Mark the essay {{ essay | trim }}.
{% if strict %}Be strict.{% endif %} Reply with JSON only:
{
  "id": {{ essay_id }},
  "score": <1-5>,
  {% if verbose %}"reasoning": "why"{% endif %}
}
"""


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = Project(tmp_path)
    app.write("app.py", "import jinja2\n")
    return app


@pytest.mark.parametrize("name", ["templates/judge.j2", "prompts/judge.txt", "judge_prompt.md"])
def test_a_shape_in_a_template_is_linted_where_it_stands(app, name):
    path = app.write(name, TEMPLATE)
    for raw in (TEMPLATE, "\ufeff" + TEMPLATE.replace("\n", "\r\n")):
        path.write_bytes(raw.encode())
        [found] = app.check()
        assert (found["path"], found["line"], found["column"]) == (name, 6, 4)
        assert (found["rule"], found["edits"]) == ("answer-before-reasoning", [])
    app.write(name, TEMPLATE.replace("<1-5>,", "<1-5>, {# schemalint: ignore[SCL001] #}"))
    assert app.check() == []


@pytest.mark.parametrize("name", ["README.md", "docs/prompts/judge.md", "notes.txt"])
def test_a_page_that_shows_a_prompt_is_no_template(app, name):
    app.write(name, TEMPLATE)
    assert app.check() == []
