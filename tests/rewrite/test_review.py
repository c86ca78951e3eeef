"""`review` is driven through a real pseudo-terminal."""

import json
import os
import re
import select
import subprocess
import sys

import pytest

from schemalint import edits as e
from schemalint.targets.pydantic_class import PydanticTarget
from tests.report.samples import HOSTILE, improved
from tests.rewrite.runs import ADD, RENAME, REWRITTEN, SCRIPT, make_run, schemalint

pty = pytest.importorskip("pty")


def in_terminal(*arguments, answers):
    """Type each answer once its question is on the screen. Returns the status and the screen."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "schemalint", *map(str, arguments)]
    environment = {**os.environ, "COLUMNS": "120", "TERM": "xterm", "PYTHONUTF8": "1"}
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment
    ) as child:
        os.close(theirs)
        screen, asked = b"", 0
        try:
            while chunk := read_screen(ours):
                screen += chunk
                if len(re.findall(rb"\[y/n\]", screen.lower())) > asked:
                    os.write(ours, answers[asked].encode())
                    asked += 1
            assert asked == len(answers), screen.decode()
            return child.wait(), re.sub(r"\x1b\[[\d;]*m", "", screen.decode())
        finally:
            child.kill()
            os.close(ours)


def read_screen(terminal):
    assert select.select([terminal], [], [], 120)[0], "the command hangs"
    try:
        return os.read(terminal, 4096)
    except OSError:  # how Linux reports that the other side has closed
        return b""


@pytest.mark.slow
def test_a_partly_accepted_rewrite_loads_and_is_called_unmeasured(script):
    run = make_run()
    status, screen = in_terminal("review", run, answers=["n\n", "y\n"])
    assert status == 0
    overview, first, second, last = re.split(
        r"\(\d of 2\)|Accept the change to Answer.final", screen
    )
    assert all(text in overview for text in ("Improved", "+50", "Items fixed", "Items broken"))
    assert re.search(r"Item +Input +Expected", overview)  # its number is not the spreadsheet's row
    assert all(
        text in first for text in (improved().evidence[0].reason, "+    reasoning", "solve.py:10")
    )
    assert "AliasChoices" in second and "reasoning: str" not in second
    assert "unmeasured" in last
    assert script.read_text("utf-8") == SCRIPT

    markdown = schemalint("review", run, "--output-format", "markdown").stdout
    assert "unmeasured" in markdown and "+    reasoning" not in markdown
    data = json.loads(schemalint("review", run, "--output-format", "json").stdout)
    assert (data["status"], data["accepted"]) == ("unmeasured", [False, True])

    status, screen = in_terminal("apply", run, answers=["y\n"])
    assert status == 0 and "Wrote the unmeasured rewrite" in screen
    variant = PydanticTarget.from_spec("solve.py:Answer").variant()
    assert variant.validate({"answer": 1, "unit": "kg"}) == {"final_choice": 1, "unit": "kg"}
    assert "Already applied" in schemalint("apply", run, "--yes").stdout


@pytest.mark.slow
def test_accepting_every_edit_gives_the_measured_rewrite(script):
    run = make_run()
    _, screen = in_terminal("review", run, answers=["\n", "y\n"])
    assert "that was measured" in screen and "unmeasured" not in screen
    assert "unmeasured" not in schemalint("apply", run, "--yes").stdout
    assert script.read_text("utf-8") == REWRITTEN


@pytest.mark.slow
def test_an_edit_that_needs_a_rejected_one_is_left_out(script):
    run = make_run([ADD, e.Move("Answer", "unit", "reasoning")])
    _, screen = in_terminal("review", run, answers=["n\n"])
    assert "needs an edit that you rejected" in screen
    assert "Nothing to apply" in schemalint("apply", run, "--yes").stdout
    assert script.read_text("utf-8") == SCRIPT


@pytest.mark.slow
def test_the_edits_to_a_field_are_taken_or_left_together(script):
    unit = [e.Describe("Answer", "unit", "A unit."), e.Move("Answer", "unit", "reasoning")]
    run = make_run([unit[0], ADD, RENAME, unit[1], e.Describe("Answer", "final_choice", "A sum.")])
    _, screen = in_terminal("review", run, answers=["y\n", "y\n", "n\n"])
    assert "final_choice went from 20.0% to 70.0%" in screen
    data = json.loads(schemalint("review", run, "--output-format", "json").stdout)
    assert data["accepted"] == [True, True, False, True, False]


@pytest.mark.slow
def test_a_review_that_is_broken_off_records_nothing(script):
    run = make_run(notices=[HOSTILE])
    status, screen = in_terminal("review", run, answers=["n\n", "\x04"])
    assert status == 2 and not (run / "review.json").exists()
    assert "[/bold][red]x[/red]" in screen and "\x1b" not in screen


def test_without_a_terminal_the_review_is_shown_and_nothing_is_asked(script):
    run = make_run()
    done = schemalint("review", run)
    assert (
        done.exit_code == 0
        and "final_choice (2 of 2)" in done.stdout
        and "+    reasoning" in done.stdout
    )
    assert "needs a terminal" in done.stderr and not (run / "review.json").exists()


@pytest.mark.parametrize("output_format", ["full", "markdown", "json"])
def test_a_run_that_keeps_the_schema(script, output_format):
    run = make_run(edits=[], verdict="keep", rewrite=None)
    done = schemalint("review", run, "--output-format", output_format)
    assert done.exit_code == 0 and "keep" in done.stdout.lower()


def test_a_damaged_choice_is_not_taken_for_accepting_everything(script):
    run = make_run()
    (run / "review.json").write_text("{")
    done = schemalint("apply", run, "--yes")
    assert (done.exit_code, script.read_text("utf-8")) == (2, SCRIPT)
    assert "review.json" in done.stderr
