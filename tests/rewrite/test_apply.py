import os
import shutil
import subprocess
from pathlib import Path

import pytest

from schemalint import edits as e
from schemalint.errors import SchemalintError
from schemalint.report.run_dir import read_run
from schemalint.rules.linter import lint_class
from schemalint.targets.applying import MeasuredClass
from tests.rewrite.runs import ADD, RENAME, REWRITTEN, SCRIPT, make_run, schemalint

SAVED_AS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "no final newline": lambda text: text.partition("\n\n\nprint")[0].encode(),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
}


def text_of(path):
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.slow
def test_apply_keeps_the_files_form(script, form):
    script.write_bytes(SAVED_AS[form](SCRIPT))
    script.chmod(0o750)
    done = schemalint("apply", make_run(), "--yes")
    assert (done.exit_code, script.read_bytes()) == (0, SAVED_AS[form](REWRITTEN))
    assert script.stat().st_mode & 0o777 == 0o750
    assert sorted(path.name for path in script.parent.iterdir()) == ["run", "solve.py"]


@pytest.mark.parametrize("tool", [("git", "apply"), ("patch", "--binary", "-p1", "-i")])
@pytest.mark.parametrize("form", ["plain", "crlf", "bom", "no final newline"])
def test_the_patch_is_what_apply_writes(script, form, tool, program):
    path = script.with_name("my script.py")
    path.write_bytes(SAVED_AS[form](SCRIPT))
    run = make_run(spec="my script.py:Answer")
    subprocess.run([program(tool[0]), *tool[1:], run / "rewrite.patch"], check=True)
    assert path.read_bytes() == SAVED_AS[form](REWRITTEN)


@pytest.mark.slow
def test_the_diff_and_affected_places_are_shown_and_nothing_is_written_unasked(script):
    done = schemalint("apply", make_run())
    assert "+    reasoning: str" in done.stdout
    assert "solve.py:10 mended: now passes reasoning" in " ".join(done.stdout.split())
    assert (done.exit_code, text_of(script)) == (2, SCRIPT)
    assert "--yes" in done.stderr


@pytest.mark.slow
def test_a_second_apply_says_so(script):
    run = make_run()
    schemalint("apply", run, "--yes")
    done = schemalint("apply", run, "--yes")
    assert (done.exit_code, text_of(script)) == (0, REWRITTEN)
    assert "Already applied" in done.stdout


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("unit: str", "unit: str = 'kg'", "has changed since the run"),
        ("class Answer", "class Reply", "no such class"),
        ("unit: str", "unit: (", "SyntaxError"),
    ],
)
def test_a_changed_class_is_refused(script, old, new, message):
    run = make_run()
    script.write_text(SCRIPT.replace(old, new), encoding="utf-8")
    done = schemalint("apply", run, "--yes")
    assert (done.exit_code, text_of(script)) == (2, SCRIPT.replace(old, new))
    assert message in done.stderr


@pytest.mark.slow
def test_changes_elsewhere_in_the_file_are_kept(script):
    run = make_run()
    script.write_text(f"import os\n\n{SCRIPT}print(os.name)\n", encoding="utf-8")
    assert schemalint("apply", run, "--yes").exit_code == 0
    assert text_of(script) == f"import os\n\n{REWRITTEN}print(os.name)\n"


@pytest.mark.slow
def test_a_class_whose_schema_differs_on_every_load(script):
    stamped = "    unit: str\n    asked: datetime = datetime.now()\n"
    before, after = (
        "from datetime import datetime\n" + text.replace("    unit: str\n", stamped)
        for text in (SCRIPT, REWRITTEN)
    )
    script.write_text(before, encoding="utf-8")
    assert schemalint("apply", make_run(), "--yes").exit_code == 0
    assert text_of(script) == after


@pytest.mark.slow
def test_a_file_saved_while_the_question_is_open_is_not_overwritten(script):
    run = make_run()
    rewrite = MeasuredClass(run, read_run(run).rewrite).rewrite([ADD, RENAME])
    script.write_text("saved = True\n")
    with pytest.raises(SchemalintError, match="just changed"):
        rewrite.write()
    assert text_of(script) == "saved = True\n"


@pytest.mark.parametrize("out", ["run", "../run"])
@pytest.mark.slow
def test_apply_from_another_directory(script, tmp_path, monkeypatch, out):
    run = make_run(out=out)
    lookalike = tmp_path / "elsewhere" / "solve.py"
    lookalike.parent.mkdir()
    shutil.copy(script, lookalike)
    monkeypatch.chdir(lookalike.parent)
    assert schemalint("apply", run, "--yes").exit_code == 0
    assert (text_of(script), text_of(lookalike)) == (REWRITTEN, SCRIPT)


@pytest.mark.slow
def test_a_copy_of_the_project_gets_its_own_rewrite(script, tmp_path):
    make_run()
    copy = shutil.copytree(script.parent, tmp_path / "copy")
    assert schemalint("apply", copy / "run", "--yes").exit_code == 0
    assert (text_of(script), text_of(copy / "solve.py")) == (SCRIPT, REWRITTEN)


def test_a_missing_file_is_named(script):
    run = make_run()
    script.unlink()
    done = schemalint("apply", run, "--yes")
    assert (
        done.exit_code == 2 and "solve.py, which the run measured, no longer exists" in done.stderr
    )


def test_a_run_that_keeps_the_schema_has_nothing_to_apply(script):
    done = schemalint("apply", make_run(edits=[], verdict="keep", rewrite=None), "--yes")
    assert (done.exit_code, text_of(script)) == (0, SCRIPT)
    assert "Nothing to apply" in done.stdout


@pytest.mark.slow
def test_a_rewrite_against_a_rule_is_left_ready_to_commit(script):
    script.write_text(SCRIPT.replace("    unit: str", "    unit: str\n    reasoning: str"), "utf-8")
    assert schemalint("apply", make_run([RENAME]), "--yes").exit_code == 0
    assert text_of(script).count("# schemalint: ignore[") == 1
    assert lint_class(script, "Answer") == []


@pytest.fixture
def two_files(script):
    parts = script.with_name("parts.py")
    parts.write_text(
        "from pydantic import BaseModel\n\n\n"
        "class Check(BaseModel):\n    reasoning: str\n    verdict: bool\n"
    )
    script.write_text(
        "from parts import Check\nfrom pydantic import BaseModel\n\n\n"
        "class Answer(BaseModel):\n    title: str\n    checks: list[Check]\n"
    )
    return (
        script,
        parts,
        make_run([e.Move("Check", "reasoning", None), e.Move("Answer", "title", None)]),
    )


def test_a_rewrite_across_files(two_files):
    script, parts, run = two_files
    assert schemalint("apply", run, "--yes").exit_code == 0
    assert text_of(script).endswith("    checks: list[Check]\n    title: str\n")
    assert text_of(parts).count("# schemalint: ignore[answer-before-reasoning]") == 1
    assert lint_class(script, "Answer") == []


def test_a_full_disk_changes_no_file(two_files, monkeypatch):
    *_, run = two_files
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    room = [None]

    def fsync(_):
        if not room:
            raise OSError(28, "No space left on device")
        room.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    done = schemalint("apply", run, "--yes")
    assert done.exit_code == 2 and "No space left" in done.stderr
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


SHAPE = SCRIPT.partition("print(")[0]


@pytest.mark.parametrize(
    "edit, before, after",
    [
        (
            ADD,
            'X = [\n    Answer(\n        final_choice=1,\n        unit="m",\n    )\n]',
            'X = [\n    Answer(\n        reasoning="...",\n        final_choice=1,\n'
            '        unit="m",\n    )\n]',
        ),
        (
            ADD,
            "X = Answer.model_validate({'final_choice': 1, 'unit': 'm'})",
            "X = Answer.model_validate({'reasoning': '...', 'final_choice': 1, 'unit': 'm'})",
        ),
    ],
)
def test_constants_in_other_files_are_mended(script, edit, before, after):
    script.write_text(SHAPE, encoding="utf-8")
    shots = script.with_name("shots.py")
    shots.write_text(f"from solve import Answer\n{before}\n")
    run = make_run([edit])
    assert "+++ b/shots.py" in text_of(run / "rewrite.patch")
    assert schemalint("apply", run, "--yes").exit_code == 0
    assert text_of(shots) == f"from solve import Answer\n{after}\n"
