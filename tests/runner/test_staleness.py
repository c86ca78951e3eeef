"""A verdict is not printed again, confirmed or applied once the user's requests have changed."""

import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from typer.testing import CliRunner

from schemalint.cli.app import app
from schemalint.llm.records import Price
from tests.calls.conftest import Service
from tests.calls.provider import SCHEMA, Provider
from tests.direct import DirectClient
from tests.release1 import shop
from tests.runner.grids import Model

pytestmark = pytest.mark.slow

TWO_STEPS = """
MODEL, PREFIX = "gpt-4o-mini", "Solve: "

def solve(text):
    reply = Reply.model_validate_json(ask(PREFIX + text, model=MODEL))
    ask(open("prompt.txt").read() + text, schema=None)
    return reply
"""
TASK = """
[tool.schemalint.tasks.route]
schema = "shop/tickets.py:Ticket"
data = "tickets.csv"
model = "simulated"
prompt-file = "prompt.txt"
candidates = "candidates.toml"
proposer = "none"
out = "run"
yes = true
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


def test_the_folder_of_a_confirm_report_names_its_run(service):
    Path("run/confirm").mkdir()
    assert "the rewrite that was measured" in command("apply", "run/confirm", "--yes")


def test_a_second_steps_prompt_ends_the_verdict_for_every_command(service, provider):
    Path("prompt.txt").write_text("Translate: ")
    service.run("optimize", *SEARCH, status=2)
    assert "changed" in service.said
    assert "has changed" in command("confirm", "run", "--yes", status=2)
    assert json.loads(command("review", "run", "--output-format", "json"))["status"] == "stale"
    assert "has changed" in command("review", "run", "--output-format", "markdown")
    assert "has changed" in command("apply", "run", "--yes", status=2)
    assert Path("schemas.py").read_text() == SCHEMA
    assert provider.requests == []


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('MODEL, PREFIX = "gpt-4o-mini"', 'MODEL, PREFIX = "gpt-4o"', "it asks gpt-4o,"),
        ("Solve: ", "Guess: ", "differs in `messages`"),
        ('"Authorization"', '"X-Route": "cheap", "Authorization"', "other routing headers"),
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


@pytest.mark.parametrize("answer", ["n", "y"])
def test_at_a_terminal_apply_asks_about_a_changed_call(service, answer):
    Path("prompt.txt").write_text("Translate: ")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    apply = [sys.executable, "-m", "schemalint", "apply", "run"]
    done = subprocess.run(apply, stdin=terminal, capture_output=True, text=True, check=True)
    os.close(keyboard)
    os.close(terminal)
    assert "all the same?" in done.stdout
    assert (Path("schemas.py").read_text() != SCHEMA) == (answer == "y")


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


@pytest.fixture
def shop_project(tmp_path, monkeypatch):
    """A project that is measured through a built prompt, on a model in this process."""
    monkeypatch.chdir(shop.write_project(tmp_path / "shop"))
    Path("prompt.txt").write_text("Route it.")
    with Path("pyproject.toml").open("a") as settings:
        settings.write(TASK)
    model = PricedModel(shop.answer)
    monkeypatch.setattr("schemalint.runs.task.client_for", lambda *_: nullcontext(model))
    return model


class PricedModel(Model):
    """Each call costs a cent, which is more than a run expects before it has made any."""

    price = Price(1e-6, 1e-6)

    def __init__(self, answer):
        DirectClient.__init__(self, answer)

    def worst_cost(self, request):
        return 0.01

    async def send(self, request):
        return (await super().send(request)).model_copy(update={"cost": 0.01})


def test_an_edited_task_or_prompt_file_ends_the_verdict(shop_project):
    command("optimize", "route", "--max-calls", "120", "--max-cost", "5")
    for file, old, new, said in [
        ("prompt.txt", "Route", "Sort", "you have edited prompt.txt"),
        ("pyproject.toml", "simulated", "larger", "`model` in the task route"),
    ]:
        edit(file, old, new)
        assert said in command("apply", "run", "--yes", status=2)
        assert said in command("confirm", "run", "--yes", status=2)
        edit(file, new, old)
    edit("pyproject.toml", "yes = true", "yes = true\nconcurrency = 2")
    assert "has changed" not in command("apply", "run", "--yes")


@pytest.mark.parametrize(("cap", "status"), [("0.005", 2), ("0.9", 0)])
def test_a_search_that_a_cap_ends_goes_on_under_a_higher_one(shop_project, cap, status):
    model, search = shop_project, ("optimize", "route", "--output-format", "json")
    model.answer = lambda request: {"team": "billing", "customer": {"orders": 0}}
    for _ in range(2):
        said = command("optimize", "route", "--max-cost", cap, status=status)
        assert "Keep your schema" not in said
        assert f"--max-cost {cap} ended the search" in said
        assert "higher --max-cost" in said
    model.answer, before = shop.answer, len(model.requests)
    for higher in "4", "40":  # The second finds a run that is finished.
        command(*search, "--max-cost", higher, "--max-calls", "400")
        result = json.loads(Path("run/result.json").read_text())
        assert result["stopped_by"] is None
        assert before + 100 < len(model.requests) == result["calls"] <= 400
    assert len(set(map(json.dumps, model.requests))) == len(model.requests)


def test_a_run_in_a_shared_database_is_checked_too(provider, postgres_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("prompt.txt").write_text("Summarize: ")
    (service := Service(tmp_path)).write(provider, TWO_STEPS)
    assert service.run("optimize", *SEARCH, "--storage", postgres_url)["edits"]
    edit("service.py", "def solve", "# A comment.\ndef solve")
    Path("prompt.txt").write_text("Translate: ")
    assert "one of its steps" in command("apply", "run", "--yes", status=2)


def small_search(provider, folder, monkeypatch, code):
    monkeypatch.chdir(folder)
    (service := Service(folder)).write(provider, code)
    assert service.run("optimize", "--max-calls", 90, "--proposer", "none")["edits"]
    provider.requests.clear()


def test_a_new_day_in_the_prompt_is_no_change(provider, tmp_path, monkeypatch):
    code = """
    from datetime import date, timedelta
    def solve(text):
        day = date.today() - timedelta(int(os.environ.get("DAYS_AGO", 0)))
        told = f"Today is {day:%A, %B %d, %Y} ({day}). Offers end on 2001-02-03. {text}"
        return Reply.model_validate_json(ask(told))
    """
    with monkeypatch.context() as earlier:
        earlier.setenv("DAYS_AGO", "40")
        small_search(provider, tmp_path, monkeypatch, code)
    edit("service.py", "2001", "2002")
    assert "differs in `messages`" in command("apply", "run", "--yes", status=2)
    edit("service.py", "2002", "2001")
    assert "the rewrite that was measured" in command("apply", "run", "--yes")
    assert provider.requests == []


@pytest.mark.parametrize("if_down", ["raise", "notes = ''"])
def test_a_function_that_retrieves_first_is_judged_by_its_files_and_settings(
    provider, tmp_path, monkeypatch, if_down
):
    code = f"""
    import sqlite3
    log = sqlite3.connect("log.db", isolation_level=None)
    log.execute("create table if not exists asked(text)")
    def solve(text):
        log.execute("insert into asked values (?)", [text])
        try:
            notes = urllib.request.urlopen(os.environ["URL"] + "/search", b"{{}}").read()
        except OSError:
            {if_down}
        return Reply.model_validate_json(ask(f"{{notes}} {{text}}", model=os.getenv("ENGINE", "a")))
    """
    small_search(provider, tmp_path, monkeypatch, code)
    settings = Path(".env").read_text()
    Path(".env").write_text(settings + "ENGINE=b\n")
    assert "has another ENGINE" in command("apply", "run", "--yes", status=2)
    Path(".env").write_text(settings + "UNUSED=1\n")
    assert "the rewrite that was measured" in command("apply", "run", "--yes")
    assert provider.requests == []
