import json

import pytest
from typer.testing import CliRunner

from schemalint.cli.app import app


@pytest.fixture(autouse=True)
def empty_project(tmp_path, monkeypatch):
    """The source of logged tools is looked for in the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "simulated")


@pytest.fixture
def run():
    """Runs a command, and gives its JSON or, with `status`, its output."""

    def invoke(*words, status=None):
        flags = ["--output-format", "json"] if status is None else []
        done = CliRunner().invoke(app, [*map(str, words), *flags], catch_exceptions=False)
        assert done.exit_code == (status or 0), done.output
        return json.loads(done.stdout) if status is None else done.output

    return invoke
