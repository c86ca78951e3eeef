"""What `eval` and `optimize` are given, for each way of naming a task."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import schemalint
from schemalint.cli.app import app
from schemalint.cli.command import load_command
from schemalint.cli.run_options import read_invocation
from schemalint.errors import SchemalintError
from schemalint.llm.records import Price

TASK = """
[tool.schemalint.tasks.triage]
schema = "app/schemas.py:Ticket"
data = "data/tickets.csv"
model = "openai/small"
prompt-file = "prompt.txt"
template = "see a.py:b"
price = [0.15, 0.6]
label = { team = "queue" }
label-names = { team = ["billing", "sales"] }
compare = { total = "scoring.py:near", note = "fuzzy:0.8" }
yes = true
limit = 50
freeze = ["team"]
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "app").mkdir()
    (tmp_path / "prompt.txt").write_text("Route it.\n")
    (tmp_path / "pyproject.toml").write_text(TASK)
    monkeypatch.chdir(tmp_path)


def parsed(line, more=""):
    if more:
        Path("pyproject.toml").write_text(TASK + more)
    name, *args = shlex.split(line)
    return read_invocation(name, load_command(name).make_context(name, args).params)


def test_each_command_takes_its_own_settings_with_paths_from_the_file(monkeypatch):
    monkeypatch.chdir("app")
    search, grid = parsed("optimize triage"), parsed("eval triage")
    assert (search.spec, search.data) == ("../app/schemas.py:Ticket", Path("../data/tickets.csv"))
    options = search.options
    assert (options.model, options.prompt) == ("openai/small", "Route it.")
    assert (options.template, options.price) == ("see a.py:b", Price(0.15e-6, 0.6e-6))
    assert options.labels == {"team": "queue"}
    assert options.label_names == {"team": ["billing", "sales"]}
    assert options.compare == {"total": "../scoring.py:near", "note": "fuzzy:0.8"}
    assert (search.own.freeze, search.dialogue.yes) == (["team"], True)
    assert (grid.own.limit, grid.own.prompts, grid.root) == (50, ["Route it."], Path(".."))


def test_flags_win():
    given = parsed("eval --model other triage more.csv --prompt Hello --limit 5")
    assert (given.own.models, given.own.prompts, given.own.limit) == (["other"], ["Hello"], 5)
    assert given.data == Path("more.csv")


def test_a_table_for_one_command_wins_over_the_task():
    grid = parsed(
        "eval triage", "[tool.schemalint.tasks.triage.eval]\nmodel = ['a', 'b']\nprompt = 'Hi'"
    )
    assert (grid.own.models, grid.own.prompts) == (["a", "b"], ["Hi"])
    assert parsed("optimize triage").options.model == "openai/small"


@pytest.mark.parametrize(
    ("flag", "setting", "quotes"),
    [
        ("", "", False),
        ("--examples", "", True),
        ("", "examples = true", True),
        ("", "no-examples = true", False),
        ("", "no-examples = false", False),
        ("--no-examples", "examples = true", False),
        ("--examples", "no-examples = true", True),
    ],
)
def test_inputs_are_quoted_only_when_asked(flag, setting, quotes):
    assert parsed(f"optimize triage {flag}", setting).own.examples is quotes


def test_a_schema_and_data_need_no_readable_settings():
    grid = parsed("eval a.py:A rows.csv", "not toml")
    assert (grid.spec, grid.data, grid.root) == ("a.py:A", Path("rows.csv"), Path())


def test_help_leads_with_ten_flags():
    shown = CliRunner().invoke(app, ["optimize", "--help"]).output
    first = shown.partition("─ Options")[2].partition("╰")[0]
    flags = "call replay model prompt label max-cost max-calls out dry-run yes help"
    assert re.findall(r"^│ --([\w-]+)", first, re.MULTILINE) == flags.split()


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"max_call": 5}, "did you mean `max_calls`"),
        ({"seed": "first"}, "--seed takes N, not 'first'"),
        ({"replay": "no"}, "true or false"),
        ({"price": 3}, "--price takes the dollars"),
    ],
)
def test_keywords_are_checked_as_flags_are(keywords, complaint):
    for function in schemalint.optimize, schemalint.evaluate:
        with pytest.raises(SchemalintError, match=complaint):
            function("a.py:A", [], **keywords)


@pytest.mark.parametrize(
    ("line", "more", "complaint"),
    [
        ("eval triag", "", "did you mean `triage`"),
        ("eval other", "", r"one of the tasks \(triage\)"),
        ("optimize", "", r"one of the tasks \(triage\)"),
        ("eval a.py:A", "", "a schema and then the data"),
        ("eval triage", "api_base = 'x'", "task `triage`: .* did you mean `api-base`"),
        ("eval triage", "try-modes = 'x'", "did you mean `try-mode`"),
        ("eval triage", "eval.freeze = 'x'", "unknown setting `freeze`"),
        ("eval triage", "repair = 'yes'", "true or false"),
        ("eval triage", "seed = true", "task `triage`: --seed takes N"),
        ("eval triage", "write-baseline = true", "would never compare"),
        ("optimize triage", "mode = ['tool', 'prompt']", "optimize takes one `mode`"),
        ("eval bare", "[tool.schemalint.tasks.bare]\nschema = 'a.py:A'", "add `data ="),
        ("eval bare", "[tool.schemalint.tasks.bare]\ndata = 'a.csv'", "add `schema ="),
        ("eval bare", "[tool.schemalint.tasks]\nbare = 'a.csv'", "a table of tables"),
    ],
)
def test_a_refusal_says_what_to_do(line, more, complaint):
    with pytest.raises(SchemalintError, match=complaint):
        parsed(line, more)
