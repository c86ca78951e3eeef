import json

import pytest
from typer.testing import CliRunner

from schemalint.cli.app import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in an empty project, and gives its JSON or, with `status`, its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "simulated")

    def invoke(*words, status=None):
        flags = ["--output-format", "json"] if status is None else []
        done = CliRunner().invoke(app, [*map(str, words), *flags], catch_exceptions=False)
        assert done.exit_code == (status or 0), done.output
        return json.loads(done.stdout) if status is None else done.output

    return invoke
