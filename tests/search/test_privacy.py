"""What a search may put into source code, and what it may show to other models."""

import json
import random
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from schemalint.cli.app import app
from schemalint.data.item import Item
from schemalint.search.privacy import Privacy
from tests.simulated import MODEL, SimulatedProvider, schema_in, user_text
from tests.worlds import is_proposal

TOPICS = {"north": "refund invoice", "south": "parcel courier", "west": "password login"}
FIRST = ["Maria", "Tunde", "Priya", "John", "Agnieszka", "Rose", "Wei", "Omar", "Ingrid", "Mark"]
LAST = ["Garcia", "Okafor", "Nair", "Smith", "Kowal", "Baker", "Zhou", "Haddad", "Berg", "Hill"]
FILLERS = "apple river window garden silver morning yellow bottle candle forest pencil tiger"
SCHEMA = """
from typing import Literal
from pydantic import BaseModel

class Ticket(BaseModel):
    team: Literal["north", "south", "west"]
    account: str
"""
SERVICE = """
import json, re, urllib.request
from app import Ticket

def ask(text, **more):
    body = {{"model": "simulated", "messages": [{{"role": "user", "content": text}}], **more}}
    request = urllib.request.Request("{url}/chat/completions", json.dumps(body).encode())
    request.add_header("Authorization", "Bearer simulated")
    with urllib.request.urlopen(request) as got:
        return json.load(got)["choices"][0]["message"]["content"]

def route(text):
    masked = re.sub(r"\\S+@\\S+", "EMAIL", text)
    {first_step}
    form = {{"type": "json_schema", "json_schema": {{"name": "Ticket", "schema": Ticket.model_json_schema()}}}}
    ticket = Ticket.model_validate_json(ask(f"Route this: {{masked}} Thanks.", response_format=form))
    return {{"team": ticket.team, "account": re.search(r"\\S+@\\S+", text)[0][:-1] + ticket.account[:1]}}
"""  # noqa: E501
PERSONAL = re.compile("|".join([*FIRST, *LAST, "@", r"555.?\d", r"DE\d\d"]))


def tickets(count=120):
    draw = random.Random(0)
    for number in range(count):
        team, first, last = list(TOPICS)[number % 3], draw.choice(FIRST), draw.choice(LAST)
        words = " ".join(draw.sample(FILLERS.split(), 6))
        text = f"{TOPICS[team]} {words}, from {first} {last} {first}{number}@mail.example 555 01{number:03}"  # noqa: E501
        yield {"text": text, "team": team, "account": f"DE89 3704 0044 0532 01{number % 4}0 00"}


def answer(body):
    """It routes rightly once it sees whole examples. As a proposer, it copies what it is shown."""
    properties, text = schema_in(body)["properties"], user_text(body)
    if is_proposal(body):
        shown = re.findall("^- (.*)", text, re.MULTILINE)[0]
        name = re.search(r"from (\w+ \w+)", shown)[1]
        about = f"Such mail is routine, like that of {name}." if len(text) % 2 else shown[:250]
        return {key: name.replace(" ", "_") if key == "name" else about for key in properties}
    team = next(team for team, words in TOPICS.items() if words in text)
    has_examples = "->" in json.dumps(properties) or "such as" in json.dumps(properties)
    labels = {name: field["enum"] for name, field in properties.items() if "enum" in field}
    filler = {"integer": 1, "number": 1, "array": ["a"]}
    reply = {name: filler.get(field.get("type"), "unknown") for name, field in properties.items()}
    return reply | {
        n: team if has_examples and team in each else each[0] for n, each in labels.items()
    }


def run(*arguments, status=0):
    done = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return " ".join(done.output.split())


@pytest.fixture
def provider(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "simulated")
    Path("pyproject.toml").touch()
    Path("app.py").write_text(SCHEMA)
    with SimulatedProvider(answer) as provider:
        yield provider


def optimize(rows, *flags, status=0):
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    named = ["app.py:Ticket", "rows.jsonl", "--out", "run", "--yes", "--max-calls", "200"]
    return run("optimize", *named, *flags, status=status)


@pytest.mark.slow
def test_by_default_no_edit_holds_anything_personal(provider):
    said = optimize(tickets(), "--model", MODEL, "--api-base", provider.url)
    schemas = json.dumps([schema_in(body) for body in provider.requests])
    assert "Such mail is routine" in schemas
    assert "often has the words refund, invoice" in schemas
    assert not PERSONAL.findall(schemas)
    assert "--examples" in said
    run("apply", "run", "--yes")
    assert not PERSONAL.findall(Path("app.py").read_text())


@pytest.mark.slow
def test_with_examples_both_commands_say_what_is_quoted(provider):
    searched = optimize(tickets(), "--model", MODEL, "--api-base", provider.url, "--examples")
    applied = run("apply", "run", "--yes")
    addresses = len(set(re.findall(r"\w+@mail.example", Path("app.py").read_text())))
    for said in (searched, applied):
        assert "quotes your inputs, in the description of Ticket.team" in said
        assert f"e-mail addresses: {addresses}." in said


@pytest.mark.slow
@pytest.mark.parametrize("first_step", ["", 'ask(masked, response_format={"json_schema": STEP})'])
@pytest.mark.parametrize("teacher", [[], ["--teacher", "openai/stronger"]])
def test_what_a_function_masks_reaches_no_model(provider, first_step, teacher):
    step = 'STEP = {"name": "Step", "schema": {"properties": {}}}\n'
    Path("service.py").write_text(SERVICE.format(url=provider.url, first_step=first_step) + step)
    rows = [row | {"account": re.search(r"\S+@\S+", row["text"])[0]} for row in tickets()]
    if teacher:
        rows = [*rows[:20], *({"text": row["text"]} for row in rows[20:])]
        teacher = [*teacher, "--teacher-api-base", provider.url]
    optimize(rows, "--call", "service.py:route", "--examples", *teacher)
    others = [
        b for b in provider.requests if b["model"] == "stronger" or (not teacher and is_proposal(b))
    ]
    assert others
    assert all("EMAIL" in json.dumps(body) for body in others)
    assert "mail.example" not in json.dumps(provider.requests)


@pytest.mark.slow
def test_under_call_the_teacher_may_not_be_the_measured_model(provider):
    Path("service.py").write_text(SERVICE.format(url=provider.url, first_step=""))
    teacher = ["--teacher", MODEL, "--teacher-api-base", provider.url]
    rows = [{"text": row["text"]} for row in tickets()]
    said = optimize(rows, "--call", "service.py:route", *teacher, status=2)
    assert "is the model being measured" in said
    assert not provider.requests


INPUTS = [
    "My card has not arrived, and the status says sent. Regards,\nMark",
    "where is my card? im maria garcia",
    "The card for wojciechowski is late, order 48213",
    "card please, to 12 Baker Street",
    "我的卡还没到 我是王小明",
    *(f"Card {n} is missing, says Ingrid Berg" for n in ("one", "two", "three")),
]


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        ("The customer asks about the status of a card that is late.", set()),
        ("Questions from Mark.", {0}),
        ("For people such as maria garcia.", {1}),
        ("As for wojciechowski.", {2}),
        ("Like order 48213.", {2}),
        ("They say that it has not arrived, and wait.", {0}),
        ("Deliveries to Baker Street.", {3}),
        ("例如王小明", {4}),
        ("What Ingrid Berg writes.", {5, 6, 7}),
        ("About chemotherapy.", {1}),
    ],
)
def test_which_items_a_text_quotes(text, quoted):
    items = {
        n: Item(each, {"topic": "chemotherapy" if n == 1 else "card"})
        for n, each in enumerate(INPUTS)
    }
    assert Privacy(items, {}, {}).quoted_by(text) == quoted
