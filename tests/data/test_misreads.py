"""Files that could be read wrongly in silence, through the command line with default settings."""

import json
import random

import pytest
from typer.testing import CliRunner

from schemalint.cli.app import app
from tests.simulated import MODEL, SimulatedProvider, user_text

pytestmark = pytest.mark.slow  # The command line takes seconds to import its model libraries.

SOURCE = """
from datetime import date
from typing import Literal

from pydantic import BaseModel

class Mention(BaseModel):
    text: str
    label: Literal["RIVER", "TOWN"]

class Mentions(BaseModel):
    spans: list[Mention]

class Names(BaseModel):
    spans: list[str]

class Booking(BaseModel):
    guests: int
    room: str

class Grade(BaseModel):
    score: int

class Due(BaseModel):
    due: date

class Ticket(BaseModel):
    team: Literal["billing", "other"]
    summary: str

class Summary(BaseModel):
    summary: str

class Step(BaseModel):
    owner: str
    task: str

class Plan(BaseModel):
    actions: list[Step]
"""
TOPICS = ["card", "invoice", "parcel", "refund", "login", "coupon", "pass", "key", "router", "plan"]
TROUBLES = ["never arrived at all", "is plainly wrong again", "stopped working last night"]
MESSAGES = [f"My {topic} {trouble}." for topic in TOPICS for trouble in TROUBLES]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "simulated")
    (tmp_path / "app.py").write_text(SOURCE)

    def run(schema, data, answer=None, *flags, name="data.jsonl", command="eval", status=0):
        if data is not None:
            text = data if isinstance(data, str) else "\n".join(map(json.dumps, data))
            (tmp_path / name).write_text(text)
        reply = answer if callable(answer) else lambda _: answer

        def respond(body):
            run.body = body
            return reply(user_text(body))

        with SimulatedProvider(respond) as provider:
            model = ["--model", MODEL, "--api-base", provider.url, "--output-format", "json"]
            arguments = [command, f"app.py:{schema}", name, *model, "--yes", *flags]
            done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == status, done.output
        run.said = " ".join(done.output.split())
        if status:
            assert not provider.requests
            return run.said
        run.result = result = json.loads(done.stdout)
        return result["results"][0] if command == "eval" else result

    return run


@pytest.mark.parametrize(
    "span",
    [
        {"start": 17, "end": 23, "label": "RIVER"},
        {"id": 4, "start_offset": 17, "end_offset": 23, "label": "RIVER"},
        [17, 23, "RIVER"],
    ],
)
@pytest.mark.parametrize(("text", "accuracy"), [("Severn", 1), ("zzz", 0)])
def test_the_text_of_a_span_is_the_input_between_its_offsets(run, span, text, accuracy):
    rows = [
        {"text": " We rowed up the Severn.", "spans": [span], "answer": "accept"},
        {"text": "A rejected task.", "spans": [], "answer": "reject"},
    ]
    result = run("Mentions", rows, {"spans": [{"text": text, "label": "RIVER"}]})
    assert (result["n"], result["accuracy"]) == (1, accuracy)


def test_spans_label_a_list_of_texts_and_must_lie_in_the_input(run):
    rows = [{"text": "The Loire was low.", "spans": [{"start": 4, "end": 9}]}]
    assert run("Names", rows, {"spans": ["Loire"]})["accuracy"] == 1
    rows[0]["spans"][0]["end"] = 99
    assert "outside the input" in run("Names", rows, status=2)


def test_a_nested_field_with_no_labels_is_named_and_earns_nothing(run):
    rows = [{"text": "The Loire was low.", "spans": [{"label": "RIVER"}]}]
    result = run("Mentions", rows, {"spans": [{"text": "Loire", "label": "TOWN"}]})
    assert result["field_accuracy"] == 0
    assert "no labels for 'spans.text'" in run.said


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("The lever does nothing at all.\t0\tk3a\nIt skips.\t1\tk3b\n", ["--label", "score=0"]),
        ("Fine\tgood\nAwful\tbad\nLovely\tgood\n", []),
        ("It was a fine day out\nWe will not come here again\n", []),
    ],
)
def test_a_file_with_no_header_is_refused(run, content, flags):
    assert "has no header" in run("Grade", content, None, *flags, name="data.tsv", status=2)


def test_yaml_is_read_as_the_same_data_in_json(run):
    content = """
cases:
- name: couple
  inputs: {prompt: "Two of us, in room NO"}
  expected_output: {guests: 2, room: NO}
- name: alone
  inputs: {prompt: "Just me, in room 010"}
  expected_output: {guests: 1, room: 010}
evaluators:
- EqualsExpected
- MaxDuration: 2
"""
    answers = {"Two of us, in room NO": (2, "NO"), "Just me, in room 010": (1, "010")}

    def answer(text):
        return dict(zip(["guests", "room"], answers[text], strict=True))

    result = run("Booking", content, answer, name="cases.yaml")
    assert (result["n"], result["accuracy"]) == (2, 1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xml", "<rows>\n<row>Tea, please</row>\n</rows>"),
        ("a.toml", '[[cases]]\ntext = "Tea, please"\nscore = 1'),
        ("a.md", "| text | score |\n|---|---|\n| Tea | 1 |"),
        ("a.txt", "Tea, please\nCoffee, thanks\n"),
        ("a.csv", "PK\x03\x04\0\0text,score\nTea,1"),
    ],
)
def test_a_file_of_another_kind_is_refused(run, name, content):
    assert "Save it as .csv" in run("Grade", content, name=name, status=2)


@pytest.mark.parametrize(("last", "n"), [("sum,1", 3), ("Total,2", 3), ("TOTAL,5", 2)])
def test_a_last_row_is_a_total_only_if_it_adds_up(run, last, n):
    assert run("Grade", f"text,score\ntea,2\njam,3\n{last}\n", {"score": 1}, name="a.csv")["n"] == n


def test_a_last_row_whose_label_is_total_is_data(run):
    content = "room,text,guests\nattic,Two of us,2\nloft,Three of us,3\ntotal,Five of us,5\n"
    assert run("Booking", content, {"guests": 1, "room": "x"}, name="a.csv")["n"] == 3


@pytest.mark.parametrize(
    ("column", "cells"),
    [("answer", ["4", "Paris", "yes"]), ("guess", ["Oslo", "Rome", "Bern"]), ("options", "ABA")],
)
def test_several_possible_inputs_are_asked_about(run, column, cells):
    rows = [{"question": q, column: c, "score": 1} for q, c in zip(MESSAGES, cells, strict=False)]
    assert f"any of 'question', '{column}'" in run("Grade", rows, status=2)


def test_a_swapped_day_and_month_is_not_called_the_right_value(run):
    rows = [{"text": f"{n}/11/2024", "due": f"2024-11-0{n}"} for n in range(1, 6)]
    result = run("Due", rows, lambda text: {"due": f"2024-0{text[0]}-11"})
    assert [each["cause"] for each in result["diagnosis"]] == ["misplaced-value"]


@pytest.mark.parametrize("summary", ["Problem with {}", "The customer has trouble with their {}."])
def test_prose_is_scored_only_when_the_user_says_how(run, summary):
    rows = [
        {"text": text, "team": "billing", "summary": summary.format(text.split()[1])}
        for text in MESSAGES[:12]
    ]
    answer = {"team": "billing", "summary": "Something has gone wrong."}
    assert run("Ticket", rows, answer)["accuracy"] == 1
    assert "'summary' are prose" in run.said
    assert run("Ticket", rows, answer, "--compare", "summary=fuzzy")["accuracy"] == 0
    assert "nothing is left to score" in run("Summary", rows, status=2)


def test_prose_inside_a_list_is_left_out_too(run):
    task = "Call the customer and apologise for the {}"
    rows = [{"text": t, "actions": [{"owner": "Al", "task": task.format(t)}]} for t in MESSAGES[:4]]
    assert run("Plan", rows, {"actions": [{"owner": "Al", "task": "Ring them."}]})["accuracy"] == 1


def test_a_folder_pairs_each_document_with_its_labels(run, tmp_path):
    for number, room in enumerate(["attic", "loft"]):
        for name, text in [
            (f"doc/{number}.txt", room),
            (f"key/{number}.json", json.dumps({"guests": "2", "room": room})),
        ]:
            (tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "docs" / name).write_text(text)
    result = run("Booking", None, lambda text: {"guests": 2, "room": text}, name="docs")
    assert (result["n"], result["accuracy"]) == (2, 1)


def test_labels_are_found_under_the_one_key_of_an_object(run):
    rows = [{"text": t, "ground_truth": '{"gt_parse": {"guests": 2, "room": "a"}}'} for t in "xy"]
    assert run("Booking", rows, {"guests": 2, "room": "a"})["accuracy"] == 1


@pytest.mark.parametrize(("room", "accuracy"), [("attic", 1), ("top room", 1), ("cellar", 0)])
def test_any_value_that_bfcl_lists_is_right(run, room, accuracy):
    row = {
        "question": [[{"role": "user", "content": "Two of us, at the top."}]],
        "function": [{"name": "book", "description": "Book a room for some guests."}],
        "ground_truth": [{"book": {"guests": [2], "room": ["attic", "top room"]}}],
    }
    answer = {"guests": 2, "room": room}
    result = run("Booking", [row] * 2, answer, "--label", "*=ground_truth.0.book")
    assert result["accuracy"] == accuracy


def test_bad_labels_are_listed_together_and_left_out_if_few(run):
    rows = [{"text": f"Case {n}", "score": {3: "x", 7: "y"}.get(n, n)} for n in range(100)]
    said = run("Grade", rows[:20], status=2)
    assert "row 4, column 'score'" in said and "row 8, column 'score'" in said
    assert run("Grade", rows, {"score": 1}, "--limit", "2")["n"] == 2
    assert "skipped rows 4, 8" in run.said


def copies(form, messages=MESSAGES):
    dice = random.Random(0)
    names = ["Ann Lee", "Bo Diaz", "Cy Okafor", "Di Novak", "Ed Sato"]
    return [
        {
            "text": form.format(text=text, n=100 * copy + row, name=dice.choice(names)),
            "score": row % 2,
        }
        for copy in range(10)
        for row, text in enumerate(messages)
    ]


@pytest.mark.parametrize(
    "form", ["{text} Ref #{n}", "[{n}] {text}", "{text} Regards, {name} <user{n}@example.com>"]
)
def test_a_search_counts_near_copies_once(run, form):
    said = run("Grade", copies(form, MESSAGES[:20]), command="optimize", status=2)
    assert "has 20 distinct" in said


def test_rows_of_one_group_count_once(run):
    rows = [{"text": f"Case {n}", "score": n % 4, "customer": f"c{n % 25}"} for n in range(100)]
    said = run("Grade", rows, None, "--group", "customer", command="optimize", status=2)
    assert "has 25 distinct" in said


def test_eval_counts_near_copies_once_in_its_intervals(run):
    once = run("Grade", copies("{text}")[:30], {"score": 1})
    copied = run("Grade", copies("{text} Ref #{n}")[:90], {"score": 1})
    assert copied["intervals"]["accuracy"] == pytest.approx(once["intervals"]["accuracy"])


def test_a_gain_in_one_field_of_twenty_is_confirmed(run, tmp_path):
    names = [f"part_{letter}" for letter in "abcdefghijklmnopqrst"]
    fields = "".join(f"    {name}: int\n" for name in names)
    source = f"{SOURCE}\nclass Wide(BaseModel):\n{fields}\nclass Clear(Wide):\n    'Count twice.'\n"
    (tmp_path / "app.py").write_text(source)
    rows = [{"text": f"Case {n}", **dict.fromkeys(names, n)} for n in range(40)]

    def answer(text):
        number = int(text.split()[-1])
        wrong = 2 if "Count twice" in json.dumps(run.body) else 12
        return dict.fromkeys(names, number) | {"part_a": number + (number < wrong)}

    flags = "--against", "app.py:Clear", "--metric", "score", "--concurrency", "1"
    run("Wide", rows, answer, *flags)
    lead = run.result["results"][1]["comparison"]
    assert (lead["fixed"], lead["broken"]) == (10, 0)
    assert lead["p_value"] < 0.01 and 0 < lead["low"] < lead["high"] < 0.03
