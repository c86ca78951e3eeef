import csv
import json
from typing import Literal

import pyarrow
import pytest
from pyarrow import parquet
from pydantic import BaseModel, create_model

from schemalint.errors import SchemalintError
from tests.data.reading import load_dataset


class Ticket(BaseModel):
    team: Literal["billing", "shipping"]


class FreeTicket(BaseModel):
    team: str


class OpenTicket(BaseModel):
    team: Literal["billing", "shipping"] | None


CASES = [("I paid twice for one order.", "billing"), ("My parcel never came.", "shipping")]


def user(text):
    return {"role": "user", "content": text}


def said(team):
    return {"role": "assistant", "content": json.dumps({"team": team})}


def completion(team):
    return {"choices": [{"index": 0, "message": said(team)}]}


def annotation(team, name="team", **more):
    value = {"choices": [team]}
    return {
        "result": [{"from_name": name, "to_name": "t", "type": "choices", "value": value}]
    } | more


def other(team):
    return "billing" if team == "shipping" else "shipping"


def rows_of(shape):
    return [shape(*case) for case in CASES]


def asked(dataset):
    return [(item.turns(), item.labels) for item in dataset.items]


PLAIN = [([user(text)], {"team": team}) for text, team in CASES]
EXPORTS = {
    "langsmith": lambda x, y: {"inputs": {"body": x}, "outputs": {"team": y}, "metadata": {}},
    "langsmith with a bare answer": lambda x, y: {"inputs": {"q": x}, "outputs": {"output": y}},
    "langsmith csv": lambda x, y: {"input_body": x, "output_team": y},
    "langsmith chat": lambda x, y: {
        "inputs": {"input": [{"type": "human", "data": {"content": x}}]},
        "outputs": {"output": {"type": "ai", "data": said(y)}},
    },
    "langsmith experiment": lambda x, y: {
        "inputs": {"body": x},
        "outputs": {"team": other(y)},
        "reference_outputs": {"team": y},
    },
    "langfuse": lambda x, y: {
        "id": "cm1",
        "status": "ACTIVE",
        "input": {"body": x},
        "expectedOutput": {"team": y},
        "metadata": {"team": other(y)},
    },
    "langfuse with a bare answer": lambda x, y: {"input": x, "expected_output": y, "output": "no"},
    "label studio": lambda x, y: {
        "id": 4,
        "data": {"body": x, "team": other(y), "ref": "A1"},
        "annotations": [annotation(other(y), was_cancelled=True), annotation(y)],
        "predictions": [annotation(other(y))],
    },
    "label studio with a stock name": lambda x, y: {
        "data": {"text": x},
        "annotations": [annotation(y, "choice")],
    },
    "promptfoo csv": lambda x, y: {"body": x, "__expected": f"equals:{y}", "__description": x * 2},
    "promptfoo json": lambda x, y: {
        "description": "A case to check",
        "vars": {"body": x},
        "assert": [{"type": "is-json"}, {"type": "icontains", "value": y}],
    },
    "fine-tuning": lambda x, y: {"messages": [user(x), said(y)]},
    "fine-tuning in a fence": lambda x, y: {
        "messages": [user(x), {"role": "assistant", "content": f'```json\n{{"team": "{y}"}}\n```'}]
    },
    "fine-tuning with a tool": lambda x, y: {
        "messages": [
            user(x),
            {
                "role": "assistant",
                "tool_calls": [{"function": {"name": "Ticket", "arguments": said(y)["content"]}}],
            },
        ],
        "tools": [{"type": "function", "function": {"name": "Ticket"}}],
    },
    "preferences": lambda x, y: {
        "input": {"messages": [user(x)]},
        "preferred_output": [said(y)],
        "non_preferred_output": [said(other(y))],
    },
    "reinforcement": lambda x, y: {"messages": [user(x)], "team": y, "plan": "Gold"},
    "prompt and completion": lambda x, y: {"prompt": x, "completion": f" {y}"},
    "trl": lambda x, y: {"prompt": [user(x)], "completion": [said(y)]},
    "sharegpt": lambda x, y: {
        "conversations": [{"from": "human", "value": x}, {"from": "gpt", "value": y}]
    },
    "gemini tuning": lambda x, y: {
        "contents": [
            {"role": "user", "parts": [{"text": x}]},
            {"role": "model", "parts": [{"text": y}]},
        ]
    },
    "evals": lambda x, y: {"input": [user(x)], "ideal": [y]},
    "evals api": lambda x, y: {"item": {"body": x, "team": y}, "sample": {"team": other(y)}},
    "batch": lambda x, y: {
        "custom_id": "a",
        "method": "POST",
        "url": "/v1/chat/completions",
        "body": {"model": "m", "messages": [user(x)]},
        "team": y,
    },
    "one object": lambda x, y: {"id": 1, "example": {"body": x, "team": y}},
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_needs_no_flag(name):
    dataset = load_dataset(rows_of(EXPORTS[name]), Ticket)
    assert asked(dataset) == PLAIN
    assert any("the input is the column" in notice for notice in dataset.notices)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_the_same_as_csv_with_json_in_its_cells(tmp_path, name):
    rows = rows_of(EXPORTS[name])
    cells = [[c if isinstance(c, str) else json.dumps(c) for c in row.values()] for row in rows]
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *cells])
    assert asked(load_dataset(tmp_path / "rows.csv", Ticket)) == PLAIN


@pytest.mark.parametrize("name", EXPORTS)
def test_a_file_of_one_row_is_that_row(tmp_path, name):
    (tmp_path / "row.jsonl").write_text(json.dumps(rows_of(EXPORTS[name])[0]))
    assert asked(load_dataset(tmp_path / "row.jsonl", Ticket)) == PLAIN[:1]


LOGS = {
    "output": lambda x, y: {"traceId": "t1", "input": {"body": x}, "output": {"team": y}},
    "outputs": lambda x, y: {
        "run_type": "llm",
        "inputs": {
            "messages": [[{"lc": 1, "id": ["langchain", "HumanMessage"], "kwargs": {"content": x}}]]
        },
        "outputs": {
            "generations": [[{"message": {"lc": 1, "id": ["AIMessage"], "kwargs": said(y)}}]]
        },
    },
    "response": lambda x, y: {
        "request": {"model": "m", "input": x},
        "response": {"status_code": 200, "body": completion(y)},
    },
    "prediction": lambda x, y: {"text": x, "prediction": {"team": y}},
    "messages": lambda x, y: {"model": "m", "messages": [user(x), said(y)]},
    "reply": lambda x, y: {
        "text": x,
        "reply": {"role": "assistant", "content": [{"type": "tool_use", "input": {"team": y}}]},
    },
}


@pytest.mark.parametrize("column", LOGS)
def test_a_logged_reply_is_a_label_only_on_request(column):
    rows = rows_of(LOGS[column])
    with pytest.raises(SchemalintError, match=rf"no label column.*--label '\*={column}'"):
        load_dataset(rows, Ticket)
    assert asked(load_dataset(rows, Ticket, labels={"*": column})) == PLAIN
    assert asked(load_dataset(rows, Ticket, labels={"team": column})) == PLAIN


def test_inputs_with_several_keys_are_sent_whole():
    rows = [{"inputs": {"subject": "Hi", "body": "Pay me."}, "outputs": {"team": "billing"}}]
    assert load_dataset(rows, Ticket).items[0].input == '{"subject": "Hi", "body": "Pay me."}'


@pytest.mark.parametrize(
    ("name", "unlabelled", "labels"),
    [
        ("langsmith", {"outputs": None}, {}),
        ("langfuse", {"status": "ARCHIVED"}, {}),
        ("label studio", {"annotations": []}, {}),
        ("label studio with a stock name", {"annotations": []}, {"team": "choice"}),
        ("fine-tuning", {"messages": [user("Hello there.")]}, {}),
        ("fine-tuning", {"messages": [user("Hello."), said("billing") | {"weight": 0}]}, {}),
        ("fine-tuning", {"messages": [said("billing")]}, {}),
    ],
)
def test_a_row_that_nobody_labelled_is_skipped_and_not_taken_for_null(name, unlabelled, labels):
    rows = rows_of(EXPORTS[name])
    dataset = load_dataset([*rows, rows[0] | unlabelled], OpenTicket, labels=labels)
    assert asked(dataset) == PLAIN
    assert any("skipped row 3" in notice for notice in dataset.notices)


def test_among_annotators_the_ground_truth_wins_and_then_the_majority():
    billing, shipping = annotation("billing"), annotation("shipping")
    votes = [
        [billing, billing, shipping],
        [billing, billing, shipping | {"ground_truth": True}],
        [billing, shipping],
    ]
    rows = [{"data": {"text": f"Case {n}"}, "annotations": v} for n, v in enumerate(votes)]
    dataset = load_dataset(rows, Ticket)
    assert [item.labels["team"] for item in dataset.items] == ["billing", "shipping", "shipping"]
    assert "rows 1, 3 disagree" in dataset.notices[0]


def test_each_kind_of_label_studio_control():
    class Span(BaseModel):
        text: str
        label: str

    class Notes(BaseModel):
        summary: str
        stars: int
        topics: list[str]
        kind: str
        people: list[str]
        places: list[Span]

    span = {"start": 0, "end": 2, "labels": ["X"]}
    controls = [
        ("summary", "textarea", {"text": ["Late, again"]}),
        ("stars", "rating", {"rating": 2}),
        ("topics", "choices", {"choices": ["delay, long"]}),
        ("kind", "taxonomy", {"taxonomy": [["Post", "Parcel"]]}),
        ("people", "labels", span | {"text": "Al"}),
        ("people", "labels", span | {"text": "Bo"}),
        ("places", "labels", span | {"text": "Oslo"}),
    ]
    result = [{"from_name": n, "to_name": "text", "type": t, "value": v} for n, t, v in controls]
    data = {"text": "Al and Bo wait in Oslo.", "title": "Two people who wait"}
    [item] = load_dataset([{"data": data, "annotations": [{"result": result}]}], Notes).items
    assert item.input == data["text"]
    assert item.labels == {
        "summary": "Late, again",
        "stars": 2,
        "topics": ["delay, long"],
        "kind": "Parcel",
        "people": ["Al", "Bo"],
        "places": [{"text": "Oslo", "label": "X"}],
    }


def expecting(cell):
    return load_dataset([{"body": "I paid twice.", "__expected": cell}], FreeTicket)


@pytest.mark.parametrize(
    ("cell", "right", "wrong"),
    [
        ("contains:Bill", "The Billing team", "billing"),
        ("icontains: Bill", "the billing team", "shipping"),
        ("starts-with:Bill", "Billing", "To Billing"),
    ],
)
def test_an_assertion_sets_the_comparison(cell, right, wrong):
    label = expecting(cell).items[0].labels["team"]
    assert (label, label.accepts(right), label.accepts(wrong)) == ("Bill", True, False)
    assert expecting(cell).fingerprint != expecting("Bill").fingerprint


@pytest.mark.parametrize("cell", ["cost", "note: urgent", "https://example.com"])
def test_a_value_that_is_no_assertion_stays_whole(cell):
    assert expecting(cell).items[0].labels == {"team": cell}


@pytest.mark.parametrize(
    "cell", ["llm-rubric:is kind", "similar(0.8):pay", "not-contains:a", "is-json", "regex:a+"]
)
def test_other_assertions_are_refused_by_name(cell):
    name = cell.split(":")[0].split("(")[0]
    with pytest.raises(SchemalintError, match=f"row 1, column '__expected': .*'{name}'"):
        expecting(cell)


def numbered(numbers):
    return [{"text": f"Case {index}", "team": number} for index, number in enumerate(numbers)]


def test_class_numbers_take_their_names():
    names = {"Team": ["Billing", "shipping"]}
    dataset = load_dataset(numbered([1, "0", 1.0, -1, "billing"]), Ticket, label_names=names)
    teams = [item.labels["team"] for item in dataset.items]
    assert teams == ["shipping", "billing", "shipping", "billing"]
    tags = create_model("Tags", team=(list[str], ...))
    dataset = load_dataset(numbered([[1, 0], "0; 1"]), tags, label_names={"team": ["a", "b"]})
    assert [item.labels["team"] for item in dataset.items] == [["b", "a"], ["a", "b"]]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({}, "row 1.*--label-names"),
        ({"team": ["billing"]}, "row 2.*names for 0 to 0"),
        ({"team": ["billing", "shiping"]}, "row 2.*'shiping'.*did you mean 'shipping'"),
        ({"teem": ["billing", "shipping"]}, "no such field"),
    ],
)
def test_class_numbers_without_the_right_names_are_refused(names, message):
    with pytest.raises(SchemalintError, match=message):
        load_dataset(numbered([0, 1]), Ticket, label_names=names)


CLASS_LABEL = {"names": ["billing", "shipping"], "_type": "ClassLabel"}


@pytest.mark.parametrize(
    ("annotation", "feature", "cells", "labels"),
    [
        (Literal["shipping", "billing"], CLASS_LABEL, [1, 0, -1], ["shipping", "billing"]),
        (int, CLASS_LABEL, [1, 0], [1, 0]),
        (list[str], {"feature": CLASS_LABEL, "_type": "List"}, [[1], []], [["shipping"], []]),
    ],
)
def test_a_parquet_file_names_its_own_classes(tmp_path, annotation, feature, cells, labels):
    table = pyarrow.table({"text": [f"Case {cell}" for cell in cells], "label": cells})
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    parquet.write_table(table.replace_schema_metadata(metadata), tmp_path / "train.parquet")
    model = create_model("Reply", team=(annotation, ...))
    items = load_dataset(tmp_path / "train.parquet", model).items
    assert [item.labels["team"] for item in items] == labels


def test_a_page_from_the_hugging_face_viewer(tmp_path):
    page = {
        "features": [{"feature_idx": 1, "name": "label", "type": CLASS_LABEL}],
        "rows": [{"row_idx": n, "row": {"text": x, "label": n}} for n, (x, _) in enumerate(CASES)],
    }
    (tmp_path / "rows.json").write_text(json.dumps(page))
    assert asked(load_dataset(tmp_path / "rows.json", Ticket)) == PLAIN


def test_a_row_that_the_viewer_cut_short_is_left_out(tmp_path):
    rows = [{"row": {"text": x, "label": n}} for n, (x, _) in enumerate(CASES)]
    rows[1]["truncated_cells"] = ["text"]
    page = {"features": [{"name": "label", "type": CLASS_LABEL}], "rows": rows}
    (tmp_path / "rows.json").write_text(json.dumps(page))
    dataset = load_dataset(tmp_path / "rows.json", Ticket)
    assert asked(dataset) == PLAIN[:1]
    assert "skipped row 2, with 'text' cut short by the viewer" in dataset.notices[0]


@pytest.mark.parametrize("is_step", [False, True])
def test_a_request_to_geminis_interactions(is_step):
    def request(text):
        parts = [{"type": "text", "text": text}]
        return {
            "model": "m",
            "input": [{"type": "user_input", "content": parts}] if is_step else parts,
        }

    rows = [{"request": request(text), "team": team} for text, team in CASES]
    assert [item.input for item in load_dataset(rows, Ticket).items] == [x for x, _ in CASES]


def test_names_inside_an_export_match_however_they_are_spelt():
    chats = [{"messages": [user(x) | {"role": "User "}, said(y)]} for x, y in CASES]
    tasks = [
        {"data": {"text": x}, "annotations": [annotation(y, name)]}
        for (x, y), name in zip(CASES, ["Team", "team"], strict=True)
    ]
    tests = [{"body": x, "Expected": f"contains:{y}"} for x, y in CASES]
    assert [asked(load_dataset(rows, Ticket)) for rows in (chats, tasks, tests)] == [PLAIN] * 3


def test_a_stray_key_among_the_inputs_is_not_sent():
    rows = rows_of(EXPORTS["langsmith"])
    rows[0]["inputs"]["notes"] = "Checked on Monday"
    dataset = load_dataset(rows, Ticket)
    assert asked(dataset) == PLAIN
    assert "not sent: 'inputs.notes'" in dataset.notices[1]
