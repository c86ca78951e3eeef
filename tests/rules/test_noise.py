"""Where the default rules stay quiet, and where a fix is held back."""

import pytest

from schemalint.rules import prose, wording
from schemalint.rules.linter import lint_class
from tests.lint.project import ANSWER_FIRST
from tests.rules.schemas import IMPORTS, module


@pytest.mark.parametrize(
    ("name", "fields", "by_default"),
    [
        ("Reply", "sentiment: Literal['positive', 'negative']", False),
        ("RouteDecision", "route: Literal['billing', 'sales']", False),
        ("Classification", "topic: Literal['sport', 'news']; confidence: float", False),
        ("ClassifyQuestion", "verdict: Literal['yes', 'no']", False),
        ("Reply", "is_spam: bool", False),
        ("RequestCheck", "is_booking: bool; confidence_score: float", False),
        ("Reply", "next_step: Literal['ask', 'search', 'irrelevant']", False),
        ("Reply", "is_correct: bool", True),
        ("Reply", "score: int", True),
        ("Reply", "answer: int", True),
        ("Reply", "label: Literal['supported', 'contradicted']", True),
    ],
)
def test_plain_classification_is_opt_in(project, name, fields, by_default):
    path = project.write("app.py", module(fields, name=name))
    assert project.rules() == ["missing-reasoning"] * by_default
    for flags in ("--select", "SCL003"), ("--extend-select", "missing-reasoning"):
        assert project.rules(*flags) == ["missing-reasoning"]
    assert [finding.code for finding in lint_class(path, name)] == ["SCL003"]


def test_a_model_that_thinks_needs_no_reasoning_field(project):
    project.write("app.py", module("score: int", "fine-tuned").replace("ft:gpt-4o:acme::1", "o3"))
    assert (project.rules(), project.rules("--select", "SCL003")) == ([], ["missing-reasoning"])


@pytest.mark.parametrize(
    ("reason", "is_flagged"),
    [
        ("reason: str = Field(description='If rejected, tell the user why.')", False),
        ("reason: str | None = Field(description='Only set when the check fails.')", False),
        ("rejection_reason: str", False),
        ("feedback: str | None", False),
        ("feedback: str = Field(description='What is wrong. None if it is good.')", False),
        ("feedback: str", True),
        ("reason: str = Field(description='Why it is allowed or not.')", True),
        ("reason: str = Field(description='Weigh the rules. If it fails, say which.')", True),
        ("writeup: str = Field(description='Walk through the evidence.')", True),
        ("writeup: str = Field(description='A headline for the report.')", False),
    ],
)
def test_a_description_decides_what_is_reasoning(project, reason, is_flagged):
    project.write("app.py", module(f"is_allowed: bool; {reason}"))
    assert project.rules("--select", "SCL001") == ["answer-before-reasoning"] * is_flagged


def test_a_null_default_on_every_field_is_a_habit(project):
    project.write("app.py", module("query: str = Field(None, description='A search.')", "openai"))
    assert (project.rules(), len(project.rules("--select", "SCL206"))) == ([], 1)


@pytest.mark.parametrize(
    ("module_name", "outputs", "expected"),
    [
        ("Predict", "score: int", ["missing-reasoning"]),
        ("ChainOfThought", "score: int", []),
        ("Predict", "score: int, rationale", ["answer-before-reasoning"]),
        ("ChainOfThought", "score: int, rationale", []),
    ],
)
def test_a_dspy_module_may_bring_its_own_reasoning(project, module_name, outputs, expected):
    project.write("app.py", f"import dspy\ndspy.{module_name}('essay -> {outputs}')\n")
    assert project.rules() == expected


@pytest.mark.parametrize(
    ("decorator", "body", "expected"),
    [
        ("tool", '"""Mark the work."""', []),
        ("tool(description='Mark the work.')", "...", []),
        ("tool", "...", ["undescribed-tool"]),
    ],
)
def test_a_tool_function_needs_only_a_description(project, decorator, body, expected):
    function = f"def judge(pupil: int, answer: int, is_valid: bool = True):\n    {body}\n"
    project.write("app.py", f"from langchain_core.tools import tool\n@{decorator}\n{function}")
    assert project.rules() == expected


def test_fixtures_are_quiet_unless_the_application_sends_them(project):
    project.write("tests/shapes.py", ANSWER_FIRST)
    project.write("test_app.py", f"{ANSWER_FIRST}def test_it(): ...\n")
    project.write("ab_test.py", ANSWER_FIRST)
    assert [finding["path"] for finding in project.check()] == ["ab_test.py"]
    call = "openai.OpenAI().responses.parse(text_format=Solution)"
    project.write("app.py", f"import openai\nfrom tests.shapes import Solution\n{call}")
    assert [finding["path"] for finding in project.check()] == ["ab_test.py", "tests/shapes.py"]


@pytest.mark.parametrize(
    ("prompt", "is_fixed"),
    [
        ("Solve it.", True),
        ('Reply as {"reasoning": "...", "answer": 1}', True),
        ("Give your reasoning, then the answer.", True),
        ('Reply as {"answer": 1, "reasoning": "..."}', False),
        ("Give:\n1. Answer: a number\n2. Reasoning: a sentence", False),
        ("State the answer first, then explain it.", False),
    ],
)
def test_a_fix_never_contradicts_the_prompt(project, prompt, is_fixed):
    call = f"openai.OpenAI().responses.parse(input={prompt!r}, text_format=Solution)"
    project.write("app.py", f"import openai\n{ANSWER_FIRST}{call}\n")
    [finding] = project.check()
    assert bool(finding["edits"]) == is_fixed == ("prompt" not in finding["remedy"])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("status: Literal['open', 'shut']; reason: str", []),
        ("rating: int; comment: str", []),
        ("a: int; q: str", []),
        ("is_valid: bool = True", []),
        ("status: Literal['open', 'shut']; reasoning: str", ["answer-before-reasoning"]),
        ("is_approved: bool; reason: str", ["answer-before-reasoning"]),
    ],
)
def test_the_parameters_of_a_tool_are_not_an_answer(project, fields, expected):
    body = "".join(f"    {line}\n" for line in fields.split("; "))
    project.write("app.py", f"{IMPORTS}class Update(BaseModel):\n{body}llm.bind_tools([Update])\n")
    assert project.rules() == expected


@pytest.mark.parametrize(
    ("description", "is_label", "expected"),
    [
        ("One of: low, medium, high", False, ["low", "medium", "high"]),
        ("Relevant to the question, 'yes' or 'no'", False, ["yes", "no"]),
        ("The tone (formal, casual or angry)", True, ["formal", "casual", "angry"]),
        ("buy | sell | hold", False, ["buy", "sell", "hold"]),
        ("Contact: phone or email", False, []),
        ("The unit, e.g. 'kg' or 'lb'", True, []),
        ("One of the documents that was given", True, []),
        ("A date: 'YYYY-MM-DD' or 'unknown'", False, []),
    ],
)
def test_choices_in_a_description(description, is_label, expected):
    assert prose.choices(description, is_label=is_label) == expected


@pytest.mark.parametrize(
    ("docstring", "is_about_code"),
    [
        ("A plan. Kept for backwards compatibility.", True),
        ("Parsed by ``export_rota``.", True),
        ("A list, because OpenAI rejects mappings.", True),
        ("A record that replaces the old address.", False),
        ("The steps used by the cook.", False),
    ],
)
def test_docstrings_about_the_code(docstring, is_about_code):
    assert bool(wording.about_the_code(docstring)) == is_about_code


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ('{"path": "...", "action": "...", "value": "...", "reason": "..."}', []),
        ('{"action": "...", "reason": "..."}', ["answer-before-reasoning"]),
        (
            '{"path": "...", "is_valid": true, "value": "...", "reason": "..."}',
            ["answer-before-reasoning"],
        ),
    ],
)
def test_the_tag_of_a_record_in_a_prompt_is_not_its_answer(project, shape, expected):
    project.write("app.py", f"PROMPT = '''Review the text. Reply with JSON only:\n{shape}'''\n")
    assert project.rules() == expected
