"""What a person reads after running the commands, with default settings, on a simulated model."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from schemalint.cli.app import app
from tests.calls.conftest import Service
from tests.calls.provider import Provider
from tests.simulated import SimulatedProvider

pytestmark = pytest.mark.slow

FIELDS = [f"amount_{number}" for number in range(8)]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command on invoices of which the model gets seven fields right, and one wrong."""
    monkeypatch.chdir(tmp_path)
    fields = "".join(f"    {name}: int\n" for name in FIELDS)
    Path("app.py").write_text(f"from pydantic import BaseModel\nclass Bill(BaseModel):\n{fields}")
    labels = dict.fromkeys(FIELDS, 1) | {FIELDS[0]: 2}
    rows = [{"text": f"Invoice {chr(0x4E00 + 9 * n) * 20}", **labels} for n in range(400)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with SimulatedProvider(lambda body: json.dumps(dict.fromkeys(FIELDS, 1))) as provider:
        model = "--model", "openai/simulated", "--api-base", provider.url

        def command(name, *flags):
            words = [name, "app.py:Bill", "rows.jsonl", *model, "--out", name, "--yes", *flags]
            done = CliRunner().invoke(app, words, catch_exceptions=False)
            assert done.exit_code == 0, done.output
            return " ".join(done.output.split()), Path(name, "report.html").read_text("utf-8")

        yield command


def test_eval_tells_wholly_right_from_field_score(run):
    screen, page = run("eval", "--limit", "10")
    assert "0.0% wholly right" in screen and "#1 Bill 10 0.0% 87.5%" in screen
    assert "accuracy" not in (screen + page).lower()


def test_optimize_reports_field_score_and_each_notice_once(run):
    screen, page = run("optimize", "--max-calls", "90")
    assert "Field score 87.5%" in screen
    assert "accuracy" not in (screen + page).lower()
    notices = json.loads(Path("optimize/result.json").read_text("utf-8"))["notices"]
    assert notices and all(screen.count(notice) == 1 for notice in notices)
    # A forecast belongs before the run, and not beside what came of it.
    assert screen.count("can check about") == 1 and "can check about" not in page


def test_review_says_that_the_call_has_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "def solve(text):\n    return Reply.model_validate_json(ask('Solve: ' + text))"
    with Provider() as provider:
        (service := Service(tmp_path)).write(provider, code)
        service.run("optimize", "--max-calls", 100, "--proposer", "none")
        source = Path("service.py")
        source.write_text(source.read_text().replace("Solve: ", "Guess: "))
        full, markdown, data = (
            CliRunner().invoke(app, ["review", "run", "--output-format", name]).stdout
            for name in ("full", "markdown", "json")
        )
    for text in (full, markdown):
        assert "Out of date" in text and "has changed" in text
        assert "rewrite that was measured" not in text
    assert json.loads(data)["status"] == "stale"
