import os
import stat
import subprocess

import pytest

from schemalint.rewrite import fixing
from tests.lint.project import ANSWER_FIRST
from tests.rules.schemas import module

FIXED = ANSWER_FIRST.replace("answer: int\n    reasoning: str", "reasoning: str\n    answer: int")


def test_comments_move_with_their_field(project):
    source = ANSWER_FIRST.replace(
        "    reasoning: str", "    # Logged.\n    reasoning: str  # short"
    )
    path = project.write("app.py", source)
    assert project.run("--fix").exit_code == 0
    assert path.read_text().endswith(
        "    # Logged.\n    reasoning: str  # short\n    answer: int\n"
    )


SAVED_AS = pytest.mark.parametrize(
    ("header", "encoding", "newline"),
    [("# é\n", "utf-8-sig", "\r\n"), ("# coding: latin-1\n# é\n", "latin-1", "\n")],
)


@SAVED_AS
def test_encoding_line_endings_and_mode_survive(project, header, encoding, newline):
    path = project.root / "app.py"
    path.write_text(header + ANSWER_FIRST, encoding, newline=newline)
    path.chmod(0o751)
    assert project.check("--fix") == []
    assert path.read_bytes() == (header + FIXED).replace("\n", newline).encode(encoding)
    assert stat.S_IMODE(path.stat().st_mode) == 0o751


@SAVED_AS
def test_the_diff_writes_nothing_and_applies(project, program, header, encoding, newline):
    path = project.root / "app.py"
    path.write_text(header + ANSWER_FIRST, encoding, newline=newline)
    result = project.run("--diff")
    assert (result.exit_code, path.read_text(encoding)) == (1, header + ANSWER_FIRST)
    subprocess.run([program("git"), "apply"], input=result.stdout_bytes, check=True)
    assert path.read_text(encoding) == header + FIXED


@pytest.mark.slow
def test_several_fixes_in_several_classes_and_then_no_more(project):
    sent = ANSWER_FIRST.replace("BaseModel):", "BaseModel):  # schemalint: sent")
    path = project.write("app.py", module("choices: list[int]; final_choice: int") + sent)
    assert len(project.check()) == 3
    assert project.check("--fix") == []
    once = path.read_text()
    assert "Fixed 0 findings" in project.run("--fix").stderr
    assert path.read_text() == once


ORDER_CHECK = (
    "score: int; reason: str; @field_validator('reason'); def check(cls, v, info):; "
    "    return v if info.data['score'] else ''"
)


@pytest.mark.parametrize(
    ("fields", "other_file", "reason"),
    [
        ("answer: int", "Reply(answer=0)", "use.py:2 constructs `Reply` without `reasoning`"),
        ("reasoning: str; passed: bool = True", "Reply(reasoning='')", "without `passed`"),
        (ORDER_CHECK, "", "check"),
        (
            "reasoning: str; choice: int",
            "def f(r: Reply, xs): return xs[r.choice]",
            "as a position",
        ),
        ("'Put it in `choice` please.'; reasoning: str; choice: int", "", "names `choice`"),
        (
            "phone: str = Field(description='The number, if any.')",
            "def f(r: Reply): return r.phone.strip()",
            "may not expect None",
        ),
    ],
)
def test_a_fix_that_would_break_the_project_is_withheld(project, fields, other_file, reason):
    path = project.write("app.py", module(fields))
    project.write("use.py", f"from app import Reply\n{other_file}\n")
    [finding] = project.check("app.py", "--fix")
    assert reason in finding["fix_withheld"]
    assert reason in project.run("--diff").stderr
    assert path.read_text() == module(fields)


def test_an_ignored_finding_is_not_fixed(project):
    source = ANSWER_FIRST.replace("int", "int  # schemalint: ignore[SCL001]")
    path = project.write("app.py", source)
    assert project.run("--fix").exit_code == 0
    assert path.read_text() == source


def test_a_dataclass_built_by_position_is_not_reordered(project):
    source = module("score: int; reason: str").replace(
        "class Reply(BaseModel)", "@dataclass\nclass Reply"
    )
    project.write("app.py", f"from dataclasses import dataclass\n{source}Reply(1, 'fine')\n")
    [finding] = project.check("--fix")
    assert "no Pydantic model" in finding["fix_withheld"]


def test_the_diff_has_every_pass(project, program):
    source = module("score: int; reason: str = ''", "anthropic")
    path = project.write("app.py", source)
    patch = project.run("--diff")
    assert "Fixed 2 findings" in project.run("--fix").stderr
    fixed = path.read_text()
    path.write_text(source)
    subprocess.run([program("git"), "apply"], input=patch.stdout_bytes, check=True)
    assert path.read_text() == fixed


def test_unsafe_fixes_show_in_the_diff(project):
    project.write("app.py", module("answer: int") + "Reply(answer=1)\n")
    assert project.run("--diff").stdout == ""
    assert "+    reasoning: str" in project.run("--diff", "--unsafe-fixes").stdout


@pytest.mark.parametrize("moment", [(os, "fsync"), (os, "replace"), (fixing, "read_source")])
def test_a_save_while_fixing_is_never_lost(project, monkeypatch, moment):
    path, other = project.write("app.py", ANSWER_FIRST), project.write("b.py", ANSWER_FIRST)
    real, saves = getattr(*moment), [f"# saved\n{ANSWER_FIRST}"]

    def after_a_save(*arguments):
        if saves:
            path.write_text(saves.pop())
        return real(*arguments)

    monkeypatch.setattr(*moment, after_a_save)
    left = [finding["fix_withheld"] for finding in project.check("--fix")]
    assert path.read_text() == f"# saved\n{ANSWER_FIRST if left else FIXED}"
    assert left == ["app.py has just changed, and was left as it is"] * (moment[0] is os)
    assert other.read_text() == FIXED
    assert sorted(each.name for each in project.root.iterdir()) == ["app.py", "b.py"]


def test_a_baseline_saved_meanwhile_is_kept(project, monkeypatch):
    project.write("app.py", ANSWER_FIRST)
    monkeypatch.setattr(os, "fsync", lambda _: project.write("known.json", "mine"))
    assert project.run("--baseline", "known.json", "--write-baseline").exit_code == 2
    assert (project.root / "known.json").read_text() == "mine"
