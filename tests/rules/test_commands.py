"""The "measure it" hint."""

import re

import pytest

from tests.lint.project import ANSWER_FIRST

CLIENT = "from openai import OpenAI\n"
PARSE = "OpenAI().responses.parse(model='gpt-4o', input=text, text_format={}).output_parsed"
SHAPE = "{'type': 'object', 'properties': {'answer': {'type': 'integer'}, 'reasoning': {'type': 'string'}}}"  # noqa: E501
FORMAT = "OpenAI().chat.completions.create(response_format={{'json_schema': {{'schema': {}}}}})"


def hints(project, *paths):
    return re.findall("measure it: schemalint optimize (.*)", project.run("check", *paths).stdout)


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("llm.with_structured_output(Solution)", "app.py:Solution DATA --model MODEL"),
        ("", "app.py:Solution DATA"),
        (
            PARSE.format("Solution").replace("OpenAI()", "OpenAI(base_url=gateway)"),
            "app.py:Solution DATA --model MODEL",
        ),
        (
            "from pydantic_ai import Agent\nAgent('openai-chat:gpt-4o', output_type=Solution)",
            "app.py:Solution DATA --model openai/gpt-4o",
        ),
        (PARSE.format("Solution"), "app.py:Solution DATA --model openai/gpt-4o"),
        (
            f"def solve(text):\n    return {PARSE.format('Solution')}",
            "app.py:Solution DATA --call app.py:solve",
        ),
        (
            f"class Tutor:\n    def solve(self, text):\n        return {PARSE.format('Solution')}",
            "app.py:Solution DATA --model openai/gpt-4o",
        ),
        (
            f"class Sheet(BaseModel):\n    parts: list[Solution]\n{PARSE.format('Sheet')}",
            "app.py:Sheet DATA --model openai/gpt-4o",
        ),
    ],
)
def test_the_hint_suits_the_call(project, rest, expected):
    project.write("app.py", f"{CLIENT}{ANSWER_FIRST}{rest}\n")
    assert hints(project) == [expected]


def test_a_task_that_has_the_schema_is_named(project):
    project.write("shop/app.py", ANSWER_FIRST)
    project.configure(
        '[tool.schemalint.tasks.sums]\nschema = "./shop/app.py:Solution"\ndata = "d.csv"'
    )
    assert hints(project) == ["sums"]


def test_dicts_and_files_are_targets(project):
    project.write("app.py", f"{CLIENT}SHAPE = {SHAPE}\n{FORMAT.format('SHAPE')}\n")
    project.write("my shape.json", SHAPE.replace("'", '"'))
    assert hints(project, "app.py", "my shape.json") == [
        "app.py:SHAPE DATA --model MODEL",
        "'my shape.json' DATA",
    ]


def test_a_tool_in_a_list_is_named(project):
    tools = f"TOOLS = [{{'type': 'function', 'function': {{'name': 'f', 'parameters': {SHAPE}}}}}]"
    project.write("app.py", f"{CLIENT}{tools}\nOpenAI().chat.completions.create(tools=TOOLS)\n")
    assert hints(project) == ["app.py:TOOLS:f DATA --model MODEL"]


def test_what_is_no_target_gets_no_hint(project):
    local = "".join(f"    {line}\n" for line in ANSWER_FIRST.splitlines())
    project.write("local.py", f"{CLIENT}def solve(text):\n{local}    {PARSE.format('Solution')}\n")
    project.write("inline.py", f"{CLIENT}{FORMAT.format(SHAPE)}\n")
    assert len(project.check("--select", "SCL001")) == 2
    assert hints(project) == []
