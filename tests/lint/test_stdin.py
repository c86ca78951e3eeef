"""`check -` lints standard input as a file of the project."""

import json

import pytest
from typer.testing import CliRunner

from schemalint.cli.app import app
from tests.lint.project import ANSWER_FIRST

FIXED = ANSWER_FIRST.replace("answer: int\n    reasoning: str", "reasoning: str\n    answer: int")
SENDER = "from pkg.models import Solution\nllm.with_structured_output(Solution)\n"


def piped(text, *args, name="pkg/models.py"):
    command = ["check", "-", *(["--stdin-filename", name] if name else []), *args]
    return CliRunner().invoke(app, command, input=text, catch_exceptions=False)


def findings(text, *args, **name):
    return json.loads(piped(text, "--output-format", "json", *args, **name).stdout)


@pytest.mark.parametrize("saved", [None, FIXED], ids=["new", "saved"])
def test_it_has_the_findings_that_the_saved_file_would_have(project, saved):
    project.write("app.py", SENDER)
    if saved:
        project.write("pkg/models.py", saved)
    found, shown = findings(ANSWER_FIRST), piped(ANSWER_FIRST)
    assert [f["path"] for f in found] == ["pkg/models.py"] and "presumed" not in found[0]["message"]
    assert (shown.exit_code, "5 |     answer: int" in shown.stdout) == (1, True)
    assert project.check() == []
    project.write("pkg/models.py", ANSWER_FIRST)
    assert project.check("pkg/models.py") == found


def test_the_settings_of_the_file_apply(project):
    project.write("pkg/pyproject.toml", "[tool.schemalint]\nignore = ['SCL001']")
    project.configure("exclude = ['old']")
    assert findings(ANSWER_FIRST) == []
    assert len(findings(ANSWER_FIRST, name="old/a.py")) == 1
    left = piped(ANSWER_FIRST, "--force-exclude", "--fix", name="old/a.py")
    assert (left.exit_code, left.stdout) == (0, ANSWER_FIRST)


def test_it_needs_no_name(project):
    assert [f["path"] for f in findings(ANSWER_FIRST, name=None)] == ["-"]
    assert piped("").exit_code == 0


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_fix_prints_the_source_and_writes_nothing(project, newline, encoding):
    path = project.write("pkg/models.py", ANSWER_FIRST + "# on disk\n")
    given, fixed = (text.replace("\n", newline).encode(encoding) for text in (ANSWER_FIRST, FIXED))
    done = piped(given, "--fix")
    assert (done.exit_code, done.stdout_bytes) == (0, fixed)
    assert piped(fixed, "--fix").stdout_bytes == fixed
    assert path.read_text() == ANSWER_FIRST + "# on disk\n"


def test_an_unsafe_fix_is_withheld_and_reported_beside_the_source(project):
    project.write("app.py", SENDER + "a, b = Solution(**reply).model_dump().values()\n")
    done = piped(ANSWER_FIRST, "--fix")
    assert (done.exit_code, done.stdout) == (1, ANSWER_FIRST)
    assert "fix withheld: app.py:3" in done.stderr
    assert piped(ANSWER_FIRST, "--fix", "--unsafe-fixes").stdout == FIXED


def test_diff_prints_a_patch(project):
    done = piped(ANSWER_FIRST, "--diff")
    assert done.exit_code == 1 and done.stdout.startswith("--- a/pkg/models.py\n")
    assert not (project.root / "pkg").exists()


def test_json_logs_and_notebooks_are_known_by_their_names(project):
    schema = {"properties": {"answer": {"type": "integer"}, "reasoning": {"type": "string"}}}
    assert "SCL001" in [f["code"] for f in findings(json.dumps(schema), name="reply.json")]
    request = {
        "model": "gpt-4o",
        "messages": [],
        "response_format": {"json_schema": {"schema": schema}},
    }
    logged = findings(f"{json.dumps(request)}\n" * 2, name="log.jsonl")
    assert ("SCL001", 2) in [(f["code"], f["count"]) for f in logged]
    cells = [{"cell_type": "code", "source": source} for source in ("x = 1", ANSWER_FIRST)]
    (found,) = findings(json.dumps({"cells": cells}), name="study.ipynb")
    assert (found["cell"], found["line"]) == (2, 5)


@pytest.mark.parametrize(
    ("text", "more", "cause"),
    [
        (b"# \xff", [], "standard input can't be read"),
        ("", ["app.py"], "checked alone"),
        ("{}", ["--stdin-filename", "app.ts"], "app.ts was not checked"),
    ],
)
def test_bad_input_is_refused(project, text, more, cause):
    done = piped(text, "--fix", *more)
    assert (done.exit_code, done.stdout) == (2, "") and cause in done.stderr
