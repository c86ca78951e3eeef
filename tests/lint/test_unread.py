"""A result is never clean because something was not read."""

import os
import subprocess

import pytest

from tests.lint.project import ANSWER_FIRST


@pytest.fixture
def git(project, program):
    def run(*arguments):
        subprocess.run([program("git"), *arguments], check=True, capture_output=True)

    run("init")
    return run


@pytest.mark.parametrize(
    "ignored", ["*", "*.py", "app/", "/app/llm", "app/*/judge.py\napp/*/new.py"]
)
def test_tracked_files_are_read_whatever_is_ignored(project, git, ignored, monkeypatch):
    project.write(".gitignore", ignored)
    tracked = [".github/triage.py", "app/llm/judge.py"]
    for name in [*tracked, "app/llm/new.py", ".github/new.py", "app/llm/gone.py"]:
        project.write(name, ANSWER_FIRST)
    git("add", "--force", *tracked, "app/llm/gone.py")
    (project.root / "app/llm/gone.py").unlink()
    assert [finding["path"] for finding in project.check()] == tracked
    assert [finding["path"] for finding in project.check("--exclude", "app")] == tracked[:1]
    monkeypatch.chdir("app")
    assert "llm/judge.py" in [finding["path"] for finding in project.check()]


def test_ignored_files_are_read_when_git_cannot_say_which_it_tracks(project, git, monkeypatch):
    project.write(".gitignore", "app/")
    git("add", "--force", str(project.write("app/judge.py", ANSWER_FIRST)))
    monkeypatch.setenv("PATH", "")
    assert len(project.check()) == 1


@pytest.mark.parametrize("ignored", ["*", "vendor/", "vendor/**"])
def test_an_ignored_folder_is_read_when_it_is_named(project, git, ignored):
    project.write(".gitignore", ignored)
    project.write("vendor/judge/app.py", ANSWER_FIRST)
    assert (len(project.check()), len(project.check("vendor/judge"))) == (0, 1)


def test_the_rules_of_outer_folders_hold_in_a_named_one(project, git):
    project.write(".gitignore", "old.py")
    project.write("app/old.py", ANSWER_FIRST)
    project.write("app/new.py", ANSWER_FIRST)
    assert [finding["path"] for finding in project.check("app")] == ["app/new.py"]


def test_a_file_of_another_kind_is_not_counted_as_checked(project):
    project.write("judge.ts", "import { z } from 'zod'\n")
    project.write("Dockerfile", "FROM python\n")
    project.write("run", f"#!/usr/bin/env python3\n{ANSWER_FIRST}")
    alone = project.run("check", "judge.ts")
    assert (alone.exit_code, "judge.ts was not checked" in alone.stderr) == (2, True)
    mixed = project.run("check", "judge.ts", "Dockerfile", "run").stderr
    assert mixed.count("was not checked") == 2
    assert "1 schema in 1 file" in mixed


def test_a_folder_that_cannot_be_listed_is_a_finding(project):
    for _ in range(20):  # The path grows longer than the system allows.
        os.mkdir("closed" * 40)  # noqa: PTH102
        os.chdir("closed" * 40)
    os.chdir(project.root)
    assert project.rules() == ["unreadable-file"]
