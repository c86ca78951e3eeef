"""A description that is built from constants reads as Python would make it."""

import pytest

from tests.lint.project import Project

HEAD = '''
import inspect, textwrap
from textwrap import dedent, indent as shift
from pydantic import BaseModel, Field
TEXT = """
    The index of the chosen option,
    counted from 0.
"""
def cleandoc(text): return "Something else."
def strip(text): return "Something else."
'''
CLASS = """
class Pick(BaseModel):
    reasoning: str = Field(description="Think it through.")
    final_choice: int = Field(description={})
llm.with_structured_output(Pick)
"""
KNOWN = [
    'TEXT.strip("\\n")',
    'TEXT.lstrip("\\n ").rstrip(".\\n")',
    "TEXT.strip()",
    "dedent(TEXT)",
    'textwrap.dedent(text=TEXT).strip("\\n")',
    'inspect.cleandoc(TEXT).replace("\\n", " ")',
    'shift(TEXT, "> ")',
    '" ".join(TEXT.split())',
    'TEXT.removeprefix("\\n").upper() + "!"',
]
COMPUTED = ["TEXT.strip(edge)", 'load().strip("\\n")', "cleandoc(TEXT)", "strip(TEXT)"]
COMPUTED += ["other.dedent(TEXT)", "TEXT.strip(*edges)", "dedent(load())", '" ".join([TEXT, more])']


@pytest.mark.parametrize("expression", KNOWN + COMPUTED)
def test_a_description_is_its_value_or_is_known_to_be_computed(project, expression):
    schema = project.write({"app.py": HEAD + CLASS.format(expression)}).schemas()["Pick"]
    names = {}
    exec(HEAD, names)
    assert schema.fields[1].description == (eval(expression, names) if expression in KNOWN else "")


def test_a_stripped_description_has_the_findings_of_the_plain_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project, rules = Project(tmp_path), {}
    for expression in ("TEXT", 'TEXT.strip("\\n")', "None"):
        project.write("app.py", HEAD + CLASS.format(expression))
        rules[expression] = project.rules()
    assert rules["TEXT"] == rules['TEXT.strip("\\n")'] != rules["None"]
