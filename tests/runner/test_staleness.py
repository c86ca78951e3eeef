"""A verdict is not printed again, confirmed or applied once the user's requests have changed."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from schemalint.cli.app import app
from tests.calls.conftest import Service
from tests.calls.provider import ROWS, SCHEMA, Provider

pytestmark = pytest.mark.slow

TWO_STEPS = """
MODEL, PREFIX = "gpt-4o-mini", "Solve: "

def solve(text):
    reply = Reply.model_validate_json(ask(PREFIX + text, model=MODEL))
    ask(open("prompt.txt").read() + text, schema=None)
    return reply
"""
SEARCH = "--max-calls", 200, "--proposer", "none"


def command(*words, status=0):
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return " ".join(done.output.split())


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def measured(provider, tmp_path_factory):
    """A project whose search has confirmed a gain."""
    folder = tmp_path_factory.mktemp("measured")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        (folder / "prompt.txt").write_text("Summarize: ")
        (service := Service(folder)).write(provider, TWO_STEPS)
        assert service.run("optimize", *SEARCH)["verdict"] == "improved"
    return folder


@pytest.fixture
def service(measured, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(measured, tmp_path / "project"))
    provider.requests.clear()
    return Service(Path.cwd())


def test_an_edit_that_changes_no_request_leaves_the_verdict_standing(service, provider):
    assert service.run("optimize", *SEARCH)["verdict"] == "improved"
    edit("service.py", "def solve", "# A comment.\ndef solve")
    assert "has changed" not in command("apply", "run", "--yes")
    assert Path("schemas.py").read_text() != SCHEMA
    assert json.loads(command("review", "run", "--output-format", "json"))["status"] == "measured"
    assert provider.requests == []


def test_a_second_steps_prompt_ends_the_verdict_for_every_command(service, provider):
    Path("prompt.txt").write_text("Translate: ")
    service.run("optimize", *SEARCH, status=2)
    assert "changed" in service.said
    assert "has changed" in command("confirm", "run", "--yes", status=2)
    assert "has changed" in command("apply", "run", "--yes", status=2)
    assert Path("schemas.py").read_text() == SCHEMA
    assert provider.requests == []


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('MODEL, PREFIX = "gpt-4o-mini"', 'MODEL, PREFIX = "gpt-4o"', "it asks gpt-4o,"),
        ("Solve: ", "Guess: ", "differs in `messages`"),
        ('ask(open("prompt.txt").read() + text, schema=None)', "", "no longer makes the same"),
        ("return reply", "return Reply(answer=0)", "returns another answer"),
        ("def solve", "raise KeyError('x')\ndef solve", "Could not check"),
    ],
)
def test_apply_writes_to_a_changed_call_only_when_forced(service, provider, old, new, said):
    edit("service.py", old, new)
    shown = command("apply", "run", "--yes", status=2)
    assert said in shown
    assert "the rewrite that was measured" not in shown
    assert Path("schemas.py").read_text() == SCHEMA
    command("apply", "run", "--force")
    assert Path("schemas.py").read_text() != SCHEMA
    assert provider.requests == []


def test_an_unfinished_search_does_not_go_on_with_other_requests(service, provider, monkeypatch):
    shutil.rmtree("run")
    monkeypatch.setattr(provider, "fault", lambda count, _: count > 80 and (401, "Bad key"))
    service.run("optimize", *SEARCH, status=2)
    provider.requests.clear()
    Path("prompt.txt").write_text("Translate: ")
    service.run("optimize", *SEARCH, status=2)
    assert "changed" in service.said
    assert provider.requests == []


def test_a_request_with_a_random_id_is_judged_by_the_rest(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("prompt.txt").write_text("Solve")
    code = """
    import uuid
    def solve(text):
        return Reply.model_validate_json(ask(f"{open('prompt.txt').read()} {uuid.uuid4()} {text}"))
    """
    (service := Service(tmp_path)).write(provider, code)
    assert service.run("optimize", "--max-calls", 100, "--proposer", "none")["edits"]
    Path("prompt.txt").write_text("Guess")
    assert "has changed" in command("apply", "run", "--yes", status=2)
    Path("prompt.txt").write_text("Solve")
    assert "has changed" not in command("apply", "run", "--yes")


@pytest.mark.parametrize("cap", ["0.0001", "0.02", "0.04"])
def test_a_search_that_a_cap_ends_goes_on_under_a_higher_one(cap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def whatever_the_schema(properties, number):
        return 100 + number + number % 2

    with Provider() as provider:
        provider.answer, later = whatever_the_schema, provider.answer
        (service := Service(tmp_path)).write(provider, rows=ROWS)
        flags = "--price", "40,40", "--proposer", "none", "--output-format", "full"
        arguments = service.arguments("optimize", *flags, "--max-cost", cap)
        said = " ".join(CliRunner().invoke(app, arguments).output.split())
        assert "Keep your schema" not in said
        assert "--max-cost" in said
        provider.answer, before = later, len(provider.requests)
        result = service.run("optimize", *flags[:4], "--max-cost", 5)
        assert result["verdict"] == "improved"
        assert before + 60 < len(provider.requests) == result["calls"] <= 300
        service.run("optimize", *flags[:4], "--max-cost", 50)
        assert len(provider.requests) == result["calls"]
