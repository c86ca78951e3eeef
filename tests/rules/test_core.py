import pytest

from schemalint.edits import AddField, Move, Rename
from schemalint.rules.linter import lint_class
from schemalint.schema.vocabulary import is_answer_name, is_reasoning_name, words
from tests.lint.project import ANSWER_FIRST
from tests.rules.schemas import module


def flagged(project, rule, fields, name="Reply"):
    project.write("app.py", module(fields, name=name))
    return [finding["field"] for finding in project.check("--select", rule)]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("finalAnswer: str; chainOfThought: str", ["finalAnswer"]),
        ("SCORE: bool; REASONING: str", ["SCORE"]),
        ("a: int = Field(alias='answer'); b: str = Field(alias='rationale')", ["a"]),
        ("id: str; status: Literal['pass', 'fail']; reason: str", ["status"]),
        ("question: str; answer: int; steps: list[Step]", ["answer"]),
        ("passing: bool; feedback: str", ["passing"]),
        ("price: float; reasoning: str", ["price"]),
        ("index: int; reason: str", ["index"]),
        ("hours: float; calculation: str", ["hours"]),
        ("total_amount: float; reason: str", []),
        ("line: int; explanation: str", []),
        ("name: str; age: int; explanation: str", []),
        ("urgent: bool; notes: str = Field(description='Explain why.')", ["urgent"]),
        (
            "tone_score: int; tone_reason: str; fit_score: int; fit_reason: str",
            ["tone_score", "fit_score"],
        ),
        ("tone_reason: str; tone_score: int; fit_score: int; fit_reason: str", ["fit_score"]),
        ("tone_reason: str; tone_score: int; fit_reason: str; fit_score: int", []),
        ("reasoning: str; verdict: bool; failure_reason: str | None", []),
        ("item_index: int; reason: str; accepted: bool", []),
        ("language: Literal['en', 'de']; reasoning: str; answer: int", []),
        ("musings: str; verdict: bool; reason: str", []),
        ("extracted_final_answer: str; reasoning: str; correct: bool", []),
        ("is_active: bool; cancellation_reason: str", []),
        ("is_new: bool; reason: str = Field(description='Reason for the visit.')", []),
        ("verdict: bool; reason: Literal['late', 'lost']", []),
        ("title: str; servings: int; steps: list[str]", []),
        ("kind: Literal['search']; reasoning: str; query: str", []),
    ],
)
def test_answer_before_reasoning(project, fields, expected):
    assert flagged(project, "SCL001", fields) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("finalChoice: int", ["finalChoice"]),
        ("options: list[str]; selected: int", ["selected"]),
        ("routes: list[str]; best_route: int", ["best_route"]),
        ("candidates: list[int]; pick: int = Field(description='The best of them.')", ["pick"]),
        ("answer: int = Field(alias='choice')", ["answer"]),
        ("data: str; field2: int", ["data", "field2"]),
        ("reasoning: str; x: int", ["x"]),
        ("options: list[str]; choice_index: int", []),
        ("options: list[str]; choice: int = Field(description='Position, from 0.')", []),
        ("choice: int = Field(alias='answer')", []),
        ("choice: Literal['a', 'b']", []),
        ("x: int; y: int", []),
        ("choices: list[int]; max_choices: int", []),
        ("field: str; operator: str; value: str", []),
        ("data: list[Step]", []),
    ],
)
def test_ambiguous_name(project, fields, expected):
    assert flagged(project, "SCL002", fields) == expected


@pytest.mark.parametrize(
    ("name", "fields", "is_flagged"),
    [
        ("Reply", "is_correct: bool", True),
        ("Reply", "question: str; answer: Literal['A', 'B']", True),
        ("Reply", "document_number: int; relevance: int", True),
        ("GradeDocuments", "binary_score: str", True),
        ("Reply", "owed: float = Field(description='Calculate the tax owed.')", True),
        ("Reply", "verdict: bool; confidence: float", True),
        ("Search", "keyword: str; max_results: int", False),
        ("Reply", "jottings: str; answer: int", False),
        ("Reply", "steps: list[Step]; answer: int", False),
        ("Reply", "answer: int; reasoning: str", False),
        ("Reply", "answer: str; sources: list[str]", False),
        ("Invoice", "vendor: str; total: float", False),
        ("Person", "name: str; age: int; is_student: bool", False),
        ("Citation", "document: str; page: int; chunk_id: str; relevance: float", False),
        ("Reply", "rating: int = Field(description='The stars printed on the card.')", False),
    ],
)
def test_missing_reasoning(project, name, fields, is_flagged):
    assert flagged(project, "SCL003", fields, name) == [None] * is_flagged


def test_reasoning_in_the_parent_serves_a_nested_verdict(project):
    child = "class Mark(BaseModel):\n    score: int\n\n\nclass Reply"
    for fields, expected in (
        ("analysis: str; marks: list[Mark]", []),
        ("marks: list[Mark]", ["Mark"]),
    ):
        project.write("app.py", module(fields).replace("class Reply", child))
        assert [finding["schema"] for finding in project.check()] == expected


def test_a_fault_in_inherited_fields_sits_on_the_class_that_is_sent(project):
    project.write(
        "base.py", "from pydantic import BaseModel\nclass Base(BaseModel):\n    score: int"
    )
    source = "from base import Base\n" + module("reason: str").replace(
        "Reply(BaseModel)", "Reply(Base)"
    )
    project.write("app.py", source)
    [finding] = project.check("app.py")
    assert (finding["path"], finding["line"]) == ("app.py", finding["schema_line"])


def test_a_presumed_schema_says_so_and_gets_only_the_core_rules(project):
    project.write("app.py", ANSWER_FIRST + "    confidence: float\n")
    [finding] = project.check("--select", "ALL")
    assert "presumed" in finding["message"]


@pytest.mark.parametrize(
    ("fields", "edits"),
    [
        ("answer: int; reasoning: str", [Move("Reply", "reasoning", "answer")]),
        (
            "choice: int",
            [AddField("Reply", "reasoning", "choice"), Rename("Reply", "choice", "answer")],
        ),
    ],
)
def test_lint_class_proposes_edits_for_the_source_it_is_given(project, fields, edits):
    path = project.write("app.py", module("name: str"))
    findings = lint_class(path, "Reply", module(fields))
    assert [edit for finding in findings for edit in finding.edits] == edits


def test_names():
    assert words("finalHTTPAnswer_2") == ["final", "http", "answer", "2"]
    assert all(map(is_reasoning_name, ["chainOfThought", "reason_for_score", "reasoning_steps"]))
    assert not any(map(is_reasoning_name, ["feedback", "reason_code", "cancellation_reason"]))
    assert all(map(is_answer_name, ["final_answer", "is_valid", "intent"]))
    assert not any(map(is_answer_name, ["answer_explanation", "name"]))
