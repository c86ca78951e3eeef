"""The command of the pre-commit hook, run as a process."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

HOOKS = Path(__file__).parents[2] / ".pre-commit-hooks.yaml"
NEWER = """from fastapi import FastAPI
from pydantic import BaseModel

type Names = list[str]


class Solution[T](BaseModel):
    answer: T
    reasoning: str


def ask[T](row: dict[str, T]):
    return client.chat(f"Solve {row["text"]}", response_format=Solution)


def idle(): ...
"""


def hook(*names):
    _, *entry = re.search(r"entry: (.*)", HOOKS.read_text())[1].split()
    command = [sys.executable, "-m", "schemalint", *entry, *names]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
def test_the_hook_reads_syntax_that_is_newer_than_its_python(project):
    project.configure("exclude = ['old']")
    project.write("app.py", NEWER + "# The file is long enough to be read in parts.\n" * 50)
    project.write("old/app.py", NEWER)
    done = hook("app.py", "old/app.py")
    assert done.returncode == 1
    assert re.findall(r"(?m)^(\S+) (SCL\d+)", done.stdout) == [("app.py:8:5:", "SCL001")]
    assert "presumed" not in done.stdout
    assert done.stdout == project.run("check", "app.py").stdout
    missing = hook("gone.py")
    assert (missing.returncode, missing.stderr) == (
        2,
        "error: gone.py: no such file or directory\n",
    )
