"""Edits that come from the data, by counting and by the proposer."""

import json
import re
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from schemalint.edits import (
    BoundLength,
    Describe,
    MakeNullable,
    NarrowToLabels,
    RenameLabels,
    SetLabels,
)
from schemalint.llm.endpoint import FatalProviderError
from schemalint.search.forms import conventions, form_of
from schemalint.search.options import SearchOptions
from schemalint.search.suggestions import with_lines
from schemalint.targets.target import target_of
from tests.direct import DirectClient, quick_subject_of, search, subject_of
from tests.simulated import schema_in, user_text
from tests.worlds import CODES, WORLDS, is_proposal, jargon

ALONE = SearchOptions(proposer="none", examples=True)
QUOTING = SearchOptions(examples=True)


def cases_in(text):
    return set(re.findall(r"Case \d+", text))


def tried(result):
    return list(dict.fromkeys(edit for row in result.leaderboard for edit in row.edits))


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """A run in which the proposer's meanings are what helps."""
    world, folder = jargon(0, levels=(0.4, 0.5, 0.9)), tmp_path_factory.mktemp("labelled")
    client = DirectClient(world.answer)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder))
        return search(
            subject_of(world, folder), world.rows(), client, QUOTING, max_calls=500
        ), client


@pytest.mark.slow
def test_the_measured_model_writes_what_each_label_means(labelled):
    result, client = labelled
    [edit] = result.edits
    assert all(f"{code}: The sense of {code}." in edit.description.splitlines() for code in CODES)
    assert "queue_a: The sense of queue_a." in result.rewrite.patch
    assert not result.evidence[0].quotes_input
    questions = [user_text(request) for request in client.requests if is_proposal(request)]
    assert len(questions) <= 0.08 * 500
    assert all(len(cases_in(question)) == 6 for question in questions[:8])


@pytest.mark.slow
def test_no_held_out_item_reaches_the_proposer_or_an_edit(labelled):
    result, client = labelled
    held_out = {pair.best.input for pair in result.items}
    asked = cases_in(json.dumps(list(filter(is_proposal, client.requests))))
    quoted = cases_in(json.dumps([schema_in(request) for request in client.requests]))
    assert len(held_out) >= 20
    assert min(len(asked), len(quoted)) >= 24
    assert not held_out & (asked | quoted)


@pytest.mark.slow
def test_an_item_that_an_edit_quotes_is_marked_and_never_scored(labelled):
    result, client = labelled
    quoted = cases_in(json.dumps([schema_in(request) for request in client.requests]))
    assert not quoted & set(map(user_text, client.requests))
    for row in result.leaderboard:
        assert row.quotes_input == bool(cases_in(repr(row.edits)))
        assert not cases_in(row.summary)


@pytest.mark.slow
def test_examples_are_tried_by_label_and_as_labelled_inputs(labelled):
    result, _ = labelled
    texts = [edit.description for edit in tried(result) if type(edit) is Describe]
    by_label, by_input = (next(t for t in texts if mark in t) for mark in ("such as", " -> "))
    pairs = re.findall(r"^Case (\d+) -> (.*)$", by_input, re.MULTILINE)
    assert sorted(label for _, label in pairs) == sorted(CODES * 5)
    assert all(CODES[int(number) % 8] == label for number, label in pairs)
    assert len(cases_in(by_label)) == 24
    assert cases_in(by_label) < cases_in(by_input)


@pytest.mark.slow
def test_no_description_names_a_label_that_is_sent_under_another_name(labelled):
    result, _ = labelled
    renaming = [r.edits for r in result.leaderboard if RenameLabels in map(type, r.edits)]
    texts = [edit.description for edits in renaming for edit in edits if type(edit) is Describe]
    assert renaming
    assert not any("queue_a" in text and "queue_b" in text for text in texts)


@pytest.mark.slow
def test_held_out_labels_shape_nothing(tmp_path):
    world = jargon(0)
    target, first, second = (
        quick_subject_of(world, tmp_path),
        *(DirectClient(world.answer) for _ in "12"),
    )
    held_out = {
        pair.best.input for pair in search(target, world.rows(), first, max_calls=120).items
    }
    rows = [row | {"queue": CODES[0]} if row["text"] in held_out else row for row in world.rows()]
    search(target, rows, second, max_calls=120)
    assert first.requests == second.requests


@pytest.mark.slow
def test_the_original_answers_until_it_shows_mistakes_to_learn_from(tmp_path):
    world, lucky = jargon(0), 16  # calls

    def answer(body):
        if is_proposal(body) or len(client.requests) > lucky:
            return world.answer(body)
        return world.reply(schema_in(body), int(user_text(body).split()[-1]), True)

    client = DirectClient(answer)
    search(quick_subject_of(world, tmp_path), world.rows(), client, max_calls=300)
    assert "The sense of queue_a." in json.dumps([schema_in(each) for each in client.requests])
    assert list(map(is_proposal, client.requests)).index(True) > lucky


@pytest.mark.parametrize("examples", [False, True])
@pytest.mark.slow
def test_a_proposer_that_repeats_an_input_is_marked_or_not_used(examples, tmp_path):
    world = jargon(0)
    world.propose = lambda question, _: {"meaning": f"Like {min(cases_in(question))}."}
    client, options = DirectClient(world.answer), SearchOptions(examples=examples)
    result = search(quick_subject_of(world, tmp_path), world.rows(), client, options, max_calls=150)
    quoting = [row for row in result.leaderboard if "Like Case" in repr(row.edits)]
    assert bool(quoting) == examples
    assert all(row.quotes_input for row in quoting)
    assert bool(cases_in(json.dumps([schema_in(r) for r in client.requests]))) == examples


@pytest.mark.slow
def test_the_proposer_refines_a_meaning_that_fails_with_the_counts_of_mistakes(tmp_path):
    world = jargon(0, levels=(0, 0, 1))

    def propose(question, _):
        label = re.search("^Label: (.*)", question, re.MULTILINE)
        knows = label and (label[1] != "queue_a" or "queue_a was taken for queue_b" in question)
        return {"meaning": f"The sense of {label[1]}."} if knows else {}

    world.propose = propose
    client = DirectClient(world.answer)
    result = search(quick_subject_of(world, tmp_path), world.rows(), client, max_calls=700)
    assert world.accuracy(result.json_schema) == 1


@pytest.mark.parametrize("fault", ["error", "prose"])
@pytest.mark.slow
def test_the_search_says_that_the_proposer_failed_and_goes_on(fault, tmp_path):
    world = jargon(0, levels=(0.1, 1, 1))

    def answer(body):
        if is_proposal(body) and fault == "error":
            raise FatalProviderError("no credit is left")
        return "Sorry." if is_proposal(body) else world.answer(body)

    client = DirectClient(answer)
    result = search(quick_subject_of(world, tmp_path), world.rows(), client, QUOTING, max_calls=150)
    [notice] = [notice for notice in result.notices if "proposer" in notice]
    assert ("no credit is left" if fault == "error" else "could be used") in notice
    assert sum(map(is_proposal, client.requests)) == (1 if fault == "error" else 3)
    assert result.verdict == "improved"
    assert [found.quotes_input for found in result.evidence] == [True]


@pytest.mark.slow
def test_counting_says_when_a_field_stays_empty(tmp_path):
    world = WORLDS["invented-values"](0)
    client = DirectClient(world.answer)
    result = search(quick_subject_of(world, tmp_path), world.rows(), client, ALONE, max_calls=200)
    assert not any(map(is_proposal, client.requests))
    [edit] = result.edits
    assert edit.description.startswith("Leave it null unless the input states it")


@pytest.mark.slow
def test_counting_finds_labels_and_forms_and_skips_what_makes_no_sense():
    class Letter(BaseModel):
        mood: str
        sent: str
        tags: list[str]
        desk: Literal[tuple(f"desk_{n}" for n in range(40))]

    rows = [
        {
            "text": f"Case {n}",
            "mood": ["calm", "cross"][n % 2],
            "sent": f"{1900 + n}-01-02",
            "tags": [f"tag {n}", "post"],
            "desk": f"desk_{n % 40}",
        }
        for n in range(240)
    ]
    reply = {"mood": "quite calm", "sent": "2 Jan", "tags": list("abcde"), "desk": "desk_0"}
    result = search(target_of(Letter), rows, DirectClient(lambda _: reply), ALONE, max_calls=500)
    counted = tried(result)
    assert NarrowToLabels("Letter", "mood", ("calm", "cross")) in counted
    assert Describe("Letter", "sent", "Write it as YYYY-MM-DD.") in counted
    texts = [
        edit.description for edit in counted if edit.field == "desk" and type(edit) is Describe
    ]
    desks = next(text for text in texts if not text.startswith("Examples:")).splitlines()
    assert 2 <= len(desks) <= 12
    assert desks[0].startswith("desk_0: such as")
    everything = [edit for row in result.leaderboard for edit in row.edits]
    assert not any(isinstance(edit, SetLabels | MakeNullable | BoundLength) for edit in everything)
    assert "exact words" not in repr(everything)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("description", "prompt", "labels"),
    [
        ("How urgent it is: low, high or null.", "Triage it.", [("low", "high")]),
        ("How urgent it is.", "Triage it.", [("high", "low")]),
        ("One of low, high or critical.", "Triage it.", [("low", "high", "critical")]),
        ('How urgent it is. Use "critical" for an outage.', "Triage it.", []),
        (None, "Say whether its urgency is low, high or critical.", []),
    ],
)
def test_narrowing_never_shuts_out_a_value_that_the_user_names(description, prompt, labels):
    class Alert(BaseModel):
        urgency: str = Field(description=description)

    rows = [{"text": f"Case {n}", "urgency": ["low", "high"][n % 2]} for n in range(120)]
    client = DirectClient(lambda body: dict.fromkeys(schema_in(body)["properties"], "Quite low"))
    result = search(target_of(Alert), rows, client, ALONE, prompt=prompt, max_calls=200)
    assert [each.labels for each in tried(result) if type(each) is NarrowToLabels] == labels


@pytest.mark.parametrize(
    ("values", "sentence"),
    [
        (["09:30", "14:00", "23:15", "07:45"], "HH:MM"),
        (["12.00", "3.50", "1200.10", "8.99"], "two decimals"),
        (["AB-1234", "XY-0001", "QQ-7777", "AZ-4321"], "AA-9999"),
        (["EUR", "USD", "GBP", "JPY"], "3 capital letters"),
        (["red", "dark green", "blue", "pale pink"], "Copy it from the input"),
        ([0.1, 0.25, 0.5, 1], "from 0 to 1"),
        ([3, 14, 15, 92], None),
        (["Tea", "coffee", "A glass of milk", "SODA"], None),
        (["09:30"] * 9, None),
    ],
)
def test_the_form_that_labels_share(values, sentence):
    found = form_of([("Red, dark green, blue or pale pink?", value) for value in values])
    assert sentence in found if sentence else found is None


def test_a_new_line_takes_the_place_of_the_old_one_and_the_users_words_stay():
    text = with_lines("The team.\nbilling: money", {"billing": "invoices", "sales": "quotes"})
    assert text == "The team.\nbilling: invoices\nsales: quotes"


@pytest.mark.parametrize(
    ("mistakes", "sentence"),
    [
        ([("", "Vancouver, BC", "Vancouver"), ("", "Reno, NV", "Reno")], "before a comma"),
        ([("on 3/4/25", "2025-03-04", "2025-04-03")] * 2, "the day before the month"),
        ([("on 4/3/25", "2025-03-04", "2025-04-03")] * 2, "the month before the day"),
        ([("", 12.5, 1250), ("", 3, 300)], "in hundredths"),
        ([("", "near Lyon", "Lyon"), ("", "near Graz", "Graz")], "Leave out words such as 'near'."),
        ([("", "Mill", "The Mill"), ("", "Oak", "The Oak")], "Keep words such as 'the'."),
        ([("", "5", "5 mg"), ("", "2.5", "2.5 mg")], 'Write "12 mg", and not "12".'),
        ([("", "$40", "40 USD"), ("", "$7", "7 USD")], 'Write "12 USD", and not "$12".'),
        ([("", "5", "6 mg"), ("", "2", "3 mg")], None),
        ([("", "Vancouver, BC", "Vancouver"), ("", "Reno", "Lyon")], None),
    ],
)
def test_a_mistake_that_recurs_becomes_a_convention(mistakes, sentence):
    found = " ".join(conventions(mistakes, lambda _: True))
    assert sentence in found if sentence else not found


@pytest.mark.slow
def test_made_up_examples_are_tried_by_default_and_a_copied_one_is_not(tmp_path):
    world = jargon(0)
    plain = world.propose

    def propose(question, dice):
        label = re.search("^Label: queue_(.)", question, re.MULTILINE)
        copied = re.search(r"Case \d+", question)[0]
        example = f"Please see to my {label[1] * 2}." if label and label[1] != "a" else copied
        return plain(question, dice) | {"example": example}

    world.propose = propose
    result = search(quick_subject_of(world, tmp_path), world.rows(), DirectClient(world.answer))
    texts = "\n".join(edit.description for edit in tried(result) if type(edit) is Describe)
    assert 'queue_b: The sense of queue_b. Example: "Please see to my bb."' in texts
    assert not cases_in(texts)


@pytest.mark.slow
def test_an_example_that_is_copied_into_answers_is_named_as_the_cause_and_warned_of():
    class Order(BaseModel):
        town: str = Field(description="The town, such as Springfield")

    def answer(request):
        text, schema = user_text(request), json.dumps(schema_in(request))
        is_right = "only the form" in schema or int(text.split()[-1]) % 2
        town = text.split()[1] if is_right else "Springfield"
        return dict.fromkeys(schema_in(request)["properties"], town)

    rows = [{"text": f"To Town{n} case {n}", "town": f"Town{n}"} for n in range(200)]
    result = search(target_of(Order), rows, DirectClient(answer), SearchOptions(proposer="none"))
    assert [each.cause for each in result.baseline_diagnosis] == ["copied-example"]
    assert (result.verdict, result.holdout.best) == ("improved", 1)
