"""`schemalint list` shows what it can't resolve, and any valid Python is read."""

import json

import pytest

from tests.lint.project import ANSWER_FIRST, Project

CLIENT = "import json, openai, vendor\nclient = openai.OpenAI()\n"
CREATE = "client.chat.completions.create(messages=[], {})\n"
TOOL = "{'function': {'name': 'a', 'parameters': {'properties': {'x': {'type': 'string'}}}}}"
NEWER = [
    "type Pair[T] = tuple[T, T]",
    "def first[\n    T: (int, str),\n](items: list[T]) -> T: ...",
    "class Box[T = int]: ...",
    'text = f"{row["name"]} and {"\\n".join(rows)}"',
    'text = f"{\n    row\n}"',
    'text = t"Hello {name}"',
    "try: pass\nexcept KeyError, ValueError: pass",
]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


def listed(project, code):
    project.write("app.py", code)
    rows = json.loads(project.run("list", "--output-format", "json").stdout)
    return [(row["name"], row["kind"]) for row in rows]


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("tools", "json.load(open('tools.json'))"),
        ("tools", "vendor.TOOLS"),
        ("response_format", "getattr(vendor, name)"),
        ("response_format", "settings['format']"),
    ],
)
def test_an_argument_of_unknown_origin_is_shown(project, keyword, value):
    code = f"{CLIENT}def ask(settings): " + CREATE.format(f"{keyword}={value}")
    assert listed(project, code) == [(value, "unresolved")]
    shown = project.run("list")
    assert f"app.py:3: unresolved: no schema was found for `{value}`" in shown.stdout
    assert "1 that can't be resolved" in shown.stderr
    assert project.check() == []


def test_a_tool_that_is_found_hides_no_other(project):
    code = CLIENT + CREATE.format(f"tools=[{TOOL}, *vendor.load()]")
    assert listed(project, code) == [("a", "json"), ("*vendor.load()", "unresolved")]


@pytest.mark.parametrize(
    "given",
    [
        "tools=[{'type': 'file_search', 'stores': [vendor.ID]}]",
        "tools=None",
        "tools=[]",
        "tools=openai.omit",
        "response_format={'type': 'text'}",
    ],
)
def test_an_argument_that_holds_no_schema_is_not_shown(project, given):
    assert listed(project, CLIENT + CREATE.format(given)) == []


@pytest.mark.parametrize("code", NEWER)
def test_newer_syntax_is_read_like_any_other(project, code):
    project.write("app.py", f"{code}\n{ANSWER_FIRST}llm.with_structured_output(Solution)\n")
    (finding,) = project.check()
    assert (finding["rule"], finding["line"]) == ("answer-before-reasoning", code.count("\n") + 6)


def test_a_class_in_newer_syntax_has_its_types(project):
    code = ANSWER_FIRST.replace("Solution", "Solution[T]").replace("int", "Number")
    project.write("app.py", f"type Number = int\n{code}llm.with_structured_output(Solution)\n")
    assert project.rules() == ["answer-before-reasoning"]


def test_a_fault_beside_newer_syntax_is_still_a_finding(project):
    project.write("app.py", f"{NEWER[0]}\n{ANSWER_FIRST}def broken(:\n")
    assert project.rules() == ["unreadable-file"]
