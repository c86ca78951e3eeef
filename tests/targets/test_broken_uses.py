"""An edit that is known to break a use is never tried and never written."""

import json
from pathlib import Path

import pytest

from schemalint import edits as e
from schemalint.report.run_dir import read_run
from schemalint.rewrite.plan import record_choice
from schemalint.targets.applying import MeasuredClass
from tests.rewrite.runs import make_run, schemalint

SCHEMAS = """\
from typing import Literal

from pydantic import BaseModel


class Ticket(BaseModel):
    rationale: str
    team: Literal["billing", "returns"]
    product: str
    refund: float
"""
SERVICE = """\
from openai import OpenAI

from desk.schemas import Ticket


def classify(text):
    messages = [{"role": "user", "content": text}]
    done = OpenAI().chat.completions.parse(model="m", messages=messages, response_format=Ticket)
    return done.choices[0].message.parsed
"""
FILES = {"desk/__init__.py": "", "desk/schemas.py": SCHEMAS, "desk/service.py": SERVICE}
SPEC = "desk/schemas.py:Ticket"
CALLER = "from desk.service import classify\n\n"
USER = "import json\nfrom desk.schemas import Ticket\n\n"
RAW = (
    f"{USER}def ask(client, text):\n"
    "    done = client.chat.completions.create(response_format=Ticket.model_json_schema())\n"
    "    data = json.loads(done.choices[0].message.content)\n"
)
FULL = 'rationale="r", team="billing", product="hat", refund=1.0'

REMOVE = e.RemoveField("Ticket", "rationale")
RENAME = e.Rename("Ticket", "team", "department")
RELABEL = e.RenameLabels("Ticket", "team", ("billing", "returns"), ("money", "goods"))
NEW_LABEL = e.SetLabels("Ticket", "team", ("billing", "returns", "other"))
NULL = e.MakeNullable("Ticket", "refund")
NARROW = e.NarrowToLabels("Ticket", "product", ("shoe", "sock"))
BOUND = e.BoundLength("Ticket", "rationale", 20, None)
ADD = e.AddField("Ticket", "reasoning", "rationale")
MOVE = e.Move("Ticket", "rationale", None)
DESCRIBE = e.Describe("Ticket", "team", "Who owns it.")

BROKEN = [
    (REMOVE, "jobs/audit.py", f"{CALLER}def audit(text):\n    print(classify(text).rationale)"),
    (REMOVE, "desk/log.py", "def log(ticket):\n    print(ticket.rationale)"),
    (REMOVE, "desk/log.py", "def log(ticket):\n    print(getattr(ticket, 'rationale'))"),
    (REMOVE, "desk/log.py", "def log(ticket):\n    print(ticket.model_dump()['rationale'])"),
    (REMOVE, "desk/log.py", "def log(ticket):\n    print('{t.rationale}'.format(t=ticket))"),
    (REMOVE, "desk/log.py", "SQL = 'insert into t values (:team, :rationale)'"),
    (REMOVE, "tests/test_desk.py", f"{USER}def test_it():\n    assert Ticket({FULL})"),
    (REMOVE, "tests/test_desk.py", f"{USER}T = Ticket.model_validate({{'rationale': 'r'}})"),
    (REMOVE, "templates/ticket.html", "<p>{{ ticket.rationale }}</p>"),
    (REMOVE, "web/src/ticket.ts", "const why = ticket.rationale;"),
    (REMOVE, "web/src/ticket.tsx", "const { team, rationale } = await reply.json();"),
    (REMOVE, "bin/audit", f"#!/usr/bin/env python\n{CALLER}print(classify('').rationale)"),
    (REMOVE, ".github/scripts/triage.py", f"{CALLER}print(classify('').rationale)"),
    (REMOVE, "desk/store.py", f"{CALLER}def save(rationale, **rest): ...\n"
     "def run(text):\n    save(**classify(text).model_dump())"),
    (REMOVE, "desk/api.py", f"{USER}@app.post('/', response_model=Ticket)\ndef route(): ..."),
    (RENAME, "desk/raw.py", f"{RAW}    return data['team']"),
    (RENAME, "desk/raw.py", f"{RAW}    return data.get('team', 'billing')"),
    (RENAME, "desk/raw.py", f"{RAW}    return save(**data)\n"
     "def save(rationale, team, product, refund): ..."),
    (RELABEL, "desk/raw.py", f"{RAW}    return data['team'] == 'billing'"),
    (NEW_LABEL, "desk/route.py", f"{CALLER}QUEUES = {{'billing': 1, 'returns': 2}}\n"
     "def route(text):\n    return QUEUES[classify(text).team]"),
    (NULL, "desk/pay.py", f"{CALLER}def cents(text):\n    return classify(text).refund * 100"),
    (NULL, "desk/pay.py", f"{CALLER}def pay(text):\n    due = classify(text).refund\n"
     "    return f'{due:.2f}'"),
    (NULL, "desk/pay.py", f"{CALLER}def cents(due: float):\n    return round(due * 100)\n"
     "def pay(text):\n    return cents(classify(text).refund)"),
    (NARROW, "tests/test_desk.py", f"{USER}def test_it():\n    assert Ticket({FULL})"),
    (NARROW, "desk/hats.py", f"{CALLER}def is_hat(text):\n"
     "    return classify(text).product == 'hat'"),
    (BOUND, "desk/fallback.py", f"{USER}def fallback():\n    return Ticket({FULL})"),
    (ADD, "desk/store.py", f"{CALLER}def save(rationale, team, product, refund): ...\n"
     "def run(text):\n    save(**classify(text).model_dump())"),
    (ADD, "desk/shots.py", f"{USER}SHOTS = [Ticket(**row) for row in json.load(open('s.json'))]"),
    (ADD, "desk/shots.py", f"{USER}from desk.data import ROWS\n"
     "SHOTS = [Ticket(**row) for row in ROWS]"),
    (ADD, "desk/shots.py", f"{USER}SHOT = Ticket.model_validate_json('{{\"team\": \"billing\"}}')"),
    (MOVE, "desk/rows.py", f"{CALLER}def row(text):\n"
     "    why, team, product, refund = classify(text).model_dump().values()"),
]  # fmt: skip

ORDINARY = FILES | {
    "desk/api.py": f"{CALLER}import json\n\n"
    "def handle(row):\n    ticket = classify(row['text'])\n"
    "    print(ticket.rationale, ticket.model_dump()['team'], row['team'])\n"
    "    return json.dumps(ticket.model_dump())\n",
    "desk/once.py": f"{USER}done = client.chat.completions.create(messages=[])\n"
    "print(Ticket.model_validate_json(done.choices[0].message.content).team)\n",
    "other/schemas.py": "from pydantic import BaseModel\n\n"
    "class Ticket(BaseModel):\n    seat: int\n\nFIRST = Ticket(seat=1)\n",
    "tests/test_desk.py": f"{USER}def test_it(mock):\n    mock.parsed = Ticket({FULL})\n",
    "README.md": "Each ticket gets a `team`, with a rationale.\n",
}


@pytest.mark.parametrize("edit, path, use", BROKEN)
def test_a_stored_run_is_not_applied_if_it_would_break_a_use(project, edit, path, use):
    project.write(FILES)
    run = make_run([DESCRIBE, edit], SPEC)
    project.write({path: f"{use}\n"})
    before = project.files()
    done = schemalint("apply", run, "--yes")
    assert (done.exit_code, project.files()) == (2, before)
    assert f"{path}:" in done.stderr and "nothing was written" in done.stderr


@pytest.mark.slow
def test_the_accepted_part_of_a_review_is_checked_again_when_it_is_applied(project):
    project.write(FILES)
    run = make_run([DESCRIBE, REMOVE], SPEC)
    confirmed = read_run(run).rewrite
    accepted = MeasuredClass(run, confirmed).rewrite([REMOVE]).plan
    record_choice(run, confirmed.edits, accepted, None)
    project.write({"desk/log.py": "def log(ticket):\n    print(ticket.rationale)\n"})
    assert schemalint("apply", run, "--yes").exit_code == 2
    assert Path("desk/schemas.py").read_text() == SCHEMAS


@pytest.mark.parametrize("edit", [ADD, MOVE, DESCRIBE, RENAME, RELABEL])
@pytest.mark.slow
def test_an_ordinary_service_can_be_rewritten(project, edit):
    project.write(ORDINARY)
    before = project.files()
    assert schemalint("apply", make_run([edit], SPEC), "--yes").exit_code == 0
    changed = {name for name, data in project.files().items() if data != before[name]}
    assert changed == {"desk/schemas.py", *["tests/test_desk.py"] * (edit is ADD)}


def test_a_field_that_nothing_uses_can_be_removed(project):
    notes = {"rows.jsonl": '{"rationale": "x"}\n', "README.md": "It gives a rationale.\n"}
    project.write(FILES | notes)
    assert schemalint("apply", make_run([REMOVE], SPEC), "--yes").exit_code == 0
    assert "rationale" not in Path("desk/schemas.py").read_text()


def test_a_placeholder_that_a_validator_rejects_is_not_written(project):
    check = "\n    @field_validator('*')\n    def check(cls, v):\n        assert v != '...'\n"
    text = SCHEMAS.replace("BaseModel\n", "BaseModel, field_validator\n") + check
    project.write(FILES | {"desk/schemas.py": text})
    run = make_run([ADD], SPEC)
    project.write({"desk/shots.py": f"{USER}SHOT = Ticket({FULL})\n"})
    done = schemalint("apply", run, "--yes")
    assert (done.exit_code, Path("desk/schemas.py").read_text()) == (2, text)


@pytest.mark.parametrize(
    "edit, use",
    [
        (REMOVE, "def why(reply):\n    return reply['rationale']"),
        (RENAME, "def team(reply):\n    return reply.get('team')"),
        (NULL, "def cents(reply):\n    return reply['refund'] * 100"),
        (ADD, "def route(rationale, team, refund): ...\ndef run(given):\n    route(**given)"),
    ],
)
def test_a_json_schema_keeps_what_its_readers_need(project, edit, use):
    fields = {"rationale": "string", "team": "string", "refund": "number"}
    text = json.dumps({"properties": {name: {"type": kind} for name, kind in fields.items()}})
    project.write({"Ticket.json": text})
    run = make_run([edit], "Ticket.json")
    project.write({"app.py": f"{use}\n"})
    done = schemalint("apply", run, "--yes")
    assert (done.exit_code, Path("Ticket.json").read_text()) == (2, text)
    assert "app.py:" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("is_read", [False, True])
def test_the_search_removes_a_field_only_if_nothing_reads_it(served, is_read):
    schemas = SCHEMAS.partition("    product")[0]
    reader = {"jobs/audit.py": f"{CALLER}print(classify('').rationale)\n"} if is_read else {}
    served.write(FILES | {"desk/schemas.py": schemas} | reader)
    served.is_right = lambda schema: len(schema["properties"]) == 1
    result = served.measure("optimize", SPEC, "--proposer", "none", "--max-calls", 150)
    assert any(map(served.is_right, served.schemas)) != is_read
    assert result["verdict"] == ("keep" if is_read else "improved")
    assert schemalint("apply", "run", "--yes").exit_code == 0
    assert ("rationale" in Path("desk/schemas.py").read_text()) == is_read


@pytest.mark.slow
def test_the_search_adds_reasoning_to_an_ordinary_service(served):
    schemas = SCHEMAS.partition("    product")[0].replace("    rationale: str\n", "")
    served.write(ORDINARY | {"desk/schemas.py": schemas})
    served.is_right = lambda schema: "enum" not in next(iter(schema["properties"].values()))
    result = served.measure("optimize", SPEC, "--proposer", "none", "--max-calls", 150)
    assert [edit["kind"] for edit in result["edits"]] == ["add"]
    assert schemalint("apply", "run", "--yes").exit_code == 0
