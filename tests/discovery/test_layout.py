"""What is found never depends on how the code is laid out."""

import ast
import gc
import os
import random
from pathlib import Path

import pytest

import schemalint
from schemalint.discovery import project as projects
from schemalint.discovery.module import Module, outline_of
from tests.discovery.conftest import MODEL
from tests.discovery.layouts import laid_out

SEND = "llm.with_structured_output"
USES = {
    "f-string": 'prompt = f"""Reply in JSON\nthat fits {$.model_json_schema()}"""',
    "last entry": f"SHAPES = {{KIND: $}}\n{SEND}(SHAPES[kind])",
    "isinstance": f"isinstance(x, str) and {SEND}($)",
    "inside isinstance": f"isinstance({SEND}($), str)",
    "route": f'@app.get("/", response_model=Base, also=[{SEND}($)])\ndef page():\n    pass',
    "assert": f"assert {SEND}($)",
    "raise": f"raise Failed({SEND}($))",
    "cast": f"{SEND}(cast(type, $))",
    "lambda": f"run(lambda: {SEND}($))",
    "default": f"def ask(text: str, shape: type = $) -> str:\n    return {SEND}(shape)",
    "global": f"it = None\ndef pick():\n    global it\n    it = $\ndef go():\n    {SEND}(it)",
    "long list": f"for each in [${', 0' * 101}]:\n    {SEND}(each)",
    "method": f"""class Asker(Base):
    limit = 3
    def __init__(self):
        self.form = $
    class Inner:
        def ask(self):
            return None
    @retry(tries=limit)
    async def ask(self):
        return {SEND}(getattr(self, "form"))
    after = 4""",
}
IMPORTS = [
    ("from shop.models import {0}", "{0}"),
    ("from .models import {0} as Other{0}", "Other{0}"),
    ("from shop.models import *", "{0}"),
    ("import shop.models", "shop.models.{0}"),
    ("import shop.models as m", "m.{0}"),
    ("from . import models", "models.{0}"),
]
CLASS = """class {0}(BaseModel):
    verdict: bool
    def check(self):
        return self.verdict
    reasoning: str = Field(description="Why")
"""
OTHERS = """@dataclass
class Record:
    label: str
    explanation: str
@dataclass
class Unsent:
    verdict: bool
    reasoning: str
def keep(x: Unsent) -> Unsent:
    return cast(Unsent, x) if isinstance(x, Unsent) else Unsent(True, "")
TOOL = {"properties": {"answer": {"type": "string"}, "reasoning": {"type": "string"}}}
client.chat(response_format=Record)
client.chat(response_format={"json_schema": {"name": "tool", "schema": TOOL}})
"""
NAMES = [f"Reply{number}" for number in range(len(USES))]


def findings(project, rng, lay_out):
    models = "from pydantic import BaseModel, Field\nfrom dataclasses import dataclass\n"
    models += "".join(map(CLASS.format, [*NAMES, "Presumed"])) + OTHERS
    app = ""
    for name, use in zip(NAMES, USES.values(), strict=True):
        statement, written = (each.format(name) for each in rng.choice(IMPORTS))
        app += f"{statement}\n{use.replace('$', written)}\n"
    project.write({"shop/__init__.py": "", "shop/models.py": lay_out(models, rng)})
    project.write({"shop/app.py": lay_out(app, rng)})
    checked = rng.choice([project.root, project.root / "shop/models.py"])
    return sorted((f.schema, f.code, f.field, f.message) for f in schemalint.lint(checked))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_findings_do_not_depend_on_layout(project, seed, monkeypatch):
    plain = findings(project, random.Random(0), lambda source, _: source)
    sent = {schema for schema, _, _, message in plain if "presumed" not in message}
    assert sent == {*NAMES, "Record", "tool"}
    assert {schema for schema, *_ in plain} - sent == {"Presumed"}
    monkeypatch.setattr(projects, "SHORT_FILE", 10**6 * (seed % 4 == 0))
    assert findings(project, random.Random(seed), laid_out) == plain


@pytest.mark.parametrize(
    "code",
    [
        'prompt = f"""Reply in JSON\nthat fits {Ticket.model_json_schema()}"""',
        f"SHAPES = {{\n    KIND: Ticket\n}}\n{SEND}(SHAPES[kind])",
        f"reply = None if isinstance(text, bytes) else {SEND}(Ticket)",
        f"assert {SEND}(Ticket)",
        f"import sys\nassert sys.platform == 'other'\n{SEND}(Ticket)",
        f"if TYPE_CHECKING: pass\nelse: {SEND}(Ticket)",
        f"größe = {'n' * 200} = Ticket\nclient.chat(response_format={'n' * 200})\nprint(größe)",
    ],
    ids=["f-string", "last entry", "isinstance", "assert", "platform", "unchecked", "long name"],
)
def test_a_call_is_not_hidden_by_its_line(project, code):
    assert project.using_ticket(code).sent() == {"Ticket"}


@pytest.mark.parametrize("name", ["dataclasses", "enum"])
@pytest.mark.slow
def test_the_parts_of_real_code_add_up_to_its_whole_tree(name):
    def names(statements):
        nodes = (node for statement in statements for node in ast.walk(statement))
        return {(n.id, n.lineno, n.col_offset) for n in nodes if isinstance(n, ast.Name)}

    text = Path(__import__(name).__file__).read_bytes()
    outline, whole = outline_of(text), names(ast.parse(text).body)
    module = Module(name, text, outline)
    found = (site.node for word in {word for word, *_ in whole} for site in module.sites(word))
    assert names(node for node in found if isinstance(node, ast.Name)) == whole
    assert len(outline) > 20 and module.is_sound()


def test_a_schema_and_a_call_inside_a_long_f_string_are_found(project):
    schema = "{'properties': {'answer': {'type': 'string'}}}"
    project.using_ticket(
        f'prompt = (\n"Hi"\nf"""\n\nReply as\n{{json.dumps(\n{schema})}}\n{{\n{SEND}(Ticket)}}""")'
    )
    assert project.sent() == {"Ticket", "prompt"}


def test_the_library_leaves_its_host_alone(project, monkeypatch):
    monkeypatch.setattr(projects, "FILES_WORTH_FORKING", 0)
    for name in ("disable", "freeze", "collect", "set_threshold"):
        monkeypatch.delattr(gc, name)
    monkeypatch.delattr(os, "fork")
    project.write({"app.py": f"{MODEL}    answer: int\n    reasoning: str\n{SEND}(Ticket)"})
    assert schemalint.lint(project.root)
