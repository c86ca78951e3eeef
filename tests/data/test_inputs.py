import base64
import json
from typing import Literal

import pyarrow
import pytest
from pyarrow import parquet
from pydantic import BaseModel

from schemalint.data import attachments
from schemalint.data.dataset import Parameters
from schemalint.data.exports import logged_requests, request_body
from schemalint.data.formats import read_table
from schemalint.errors import SchemalintError
from tests.data.reading import load_dataset


class Mood(BaseModel):
    mood: Literal["glad", "sad"]


def turn(role, content):
    return {"role": role, "content": content}


def only(rows, **options):
    [item] = load_dataset(rows, Mood, **options).items
    return item


def noticed(dataset, text):
    return any(text in notice for notice in dataset.notices)


NESTED = {
    "post": {"Title": "Rain", "lines": ["It pours.", "Again."]},
    "votes": '[{"mood": "sad", "by": "Al"}, {"mood": "glad", "by": "Bo"}]',
}


def test_paths_reach_into_objects_and_lists():
    options = {"labels": {"mood": "votes.0.mood"}, "slice_column": "votes.-1.by"}
    item = only([NESTED], template="{post.title}: {post.lines.1}", **options)
    assert (item.input, item.labels, item.slice) == ("Rain: Again.", {"mood": "sad"}, "Bo")
    assert only([NESTED], inputs=["post.lines.0"], **options).input == "It pours."
    with pytest.raises(SchemalintError, match=r"no column 'post\.lines\.2'"):
        only([NESTED], inputs=["post.lines.2"], **options)


def test_a_label_is_cut_out_of_an_input_that_holds_it():
    item = only([NESTED], inputs=["votes"], labels={"mood": "votes.0.mood"})
    assert json.loads(item.input) == [{"by": "Al"}, {"mood": "glad", "by": "Bo"}]


def test_a_cell_is_raw_and_never_a_label():
    item = only([{"text": " Hi there ", "n": 2.0, "meta": {"tags": ["a"], "mood": "sad"}}])
    assert [item.cell(name) for name in ("text", "N", "meta.tags.0")] == [" Hi there ", 2.0, "a"]
    assert (item.cell("meta"), item.text("n")) == ({"tags": ["a"]}, "2")
    assert (dict(item.columns) | item.labels)["text"] == "Hi there"
    with pytest.raises(SchemalintError, match="is a label"):
        item.cell("meta.mood")


SHOTS = [turn("system", "Say glad or sad."), turn("user", "Sun!"), turn("assistant", "glad")]
ASKED = [*SHOTS, turn("user", "Rain.")]


@pytest.mark.parametrize("reply", ['{"mood": "glad"}', "sad", "They seem unhappy."])
def test_turns_are_sent_as_turns_but_for_the_last_reply(reply):
    item = only([{"messages": [*ASKED, turn("assistant", reply)], "mood": "sad"}])
    assert item.turns() == item.cell("messages") == ASKED
    assert item.input == "system: Say glad or sad.\nuser: Sun!\nassistant: glad\nuser: Rain."


@pytest.mark.parametrize(
    "options",
    [
        {"template": "Read: {messages}"},
        {"inputs": ["messages", "text"]},
        {"inputs": ["text"], "extra_columns": ["messages"]},
        {"parameters": Parameters(["messages"])},
        {"inputs": ["messages"], "labels": {"mood": "messages.1.content"}},
    ],
)
def test_the_answer_is_not_sent_by_another_way(options):
    messages = [turn("user", "Rain."), turn("assistant", '{"mood": "sad"}')]
    item = only([{"messages": messages, "text": "Hi", "mood": "sad"}], **options)
    assert "Rain." in item.input
    assert "sad" not in f"{item.input} {item.turns()} {item.cell('messages')}"


def test_a_transcript_can_be_judged_whole():
    messages = [turn("user", "Rain."), turn("assistant", "Take a coat.")]
    rows = [{"messages": messages, "mood": "sad"}]
    assert noticed(load_dataset(rows, Mood), "--template '{messages:text}'")
    assert only(rows, template="{messages:text}").input == json.dumps(messages)
    assert only(rows, parameters=Parameters(["chat"])).cell("messages") == messages


def test_anthropic_turns_with_tools_take_the_shape_of_openai():
    use = {"type": "tool_use", "id": "a", "name": "sky", "input": {"at": 9}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "grey"}
    messages = [turn("user", "Hi"), turn("assistant", [use]), turn("user", [result])]
    call = {"id": "a", "type": "function", "function": {"name": "sky", "arguments": '{"at": 9}'}}
    assert only([{"system": "Be brief.", "messages": messages, "mood": "sad"}]).turns() == [
        turn("system", "Be brief."),
        turn("user", "Hi"),
        turn("assistant", None) | {"tool_calls": [call]},
        turn("tool", "grey") | {"tool_call_id": "a"},
    ]


def test_a_broken_conversation_names_its_row():
    rows = [{"messages": turns, "mood": "sad"} for turns in (ASKED, ASKED, [turn("cook", "Hi")])]
    with pytest.raises(SchemalintError, match="row 3, column 'messages': expected turns"):
        load_dataset(rows, Mood)


@pytest.mark.parametrize(
    ("texts", "warning"),
    [
        (["Glad", "sad", "glad", "sad"], "the same in most rows"),
        (["plus", "minus", "plus", "minus"], "goes with one label"),
        (["Sun (glad)", "Rain (sad)", "Cake (glad)", "Tax (sad)"], "names its own label"),
        (["north", "north", "north", "north"], "like a category"),
        (["Sun. Glad or sad?", "Rain. Glad or sad?", "Cake. Glad or sad?", "Tax: sad?"], None),
        (["I am glad", "Rain again", "Cake for all", "Tax is due"], None),
    ],
)
def test_an_input_that_gives_the_label_away_is_reported(texts, warning):
    rows = [
        {"x": text, "mood": mood} for text, mood in zip(texts, ["glad", "sad"] * 2, strict=True)
    ]
    chosen, *warnings = load_dataset(rows, Mood).notices
    warnings = [
        notice for notice in warnings if "duplicate" not in notice and "copies" not in notice
    ]
    assert chosen == "the data: the input is the column 'x'"
    assert [warning in notice for notice in warnings] == ([True] if warning else [])


def test_a_text_that_fields_are_extracted_from_may_name_its_labels():
    class Entry(Mood):
        day: int
        topic: str

    moods = zip(["Sun", "Rain", "Cake", "Tax"], ["glad", "sad"] * 2, strict=True)
    rows = [
        {"x": f"Day {day}: {topic} ({mood})", "mood": mood, "day": day, "topic": topic}
        for day, (topic, mood) in enumerate(moods)
    ]
    assert not any("give away" in notice for notice in load_dataset(rows, Entry).notices)


PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)
PDF = b"%PDF-1.4\n"
PNG_URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
IMAGE = {"type": "image_url", "image_url": {"url": PNG_URL}}


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Saves a row in a folder with a picture, away from the working directory."""
    (tmp_path / "set" / "sad").mkdir(parents=True)
    (tmp_path / "set" / "sad" / "a b.png").write_bytes(PNG)
    (tmp_path / "copy.jpg").write_bytes(PNG)
    (tmp_path / "bill.pdf").write_bytes(PDF)
    monkeypatch.chdir(tmp_path)

    def save(**row):
        path = tmp_path / "set" / "rows.json"
        path.write_text(json.dumps([row | {"mood": "sad"}]))
        return path

    return save


@pytest.mark.parametrize(
    "cell",
    [
        "sad/a b.png",
        "sad\\a b.png",
        "file://copy.jpg",
        ["copy.jpg"],
        PNG_URL,
        {"bytes": None, "path": "copy.jpg"},
        [{"type": "input_image", "image_url": PNG_URL}],
        [{"inlineData": {"mimeType": "image/png", "data": PNG_URL.split(",")[1]}}],
        [turn("user", [{"type": "image", "image": "copy.jpg"}])],
    ],
)
def test_an_image_is_known_by_its_content(saved, cell):
    dataset = load_dataset(saved(scan=cell, kind="A"), Mood)
    assert dataset.items[0].turns() == [turn("user", [IMAGE])]
    assert dataset.fingerprint == load_dataset(saved(scan="copy.jpg"), Mood).fingerprint


def test_an_image_inside_a_parquet_file(tmp_path):
    columns = {"image": [{"bytes": PNG, "path": None}], "mood": ["sad"]}
    parquet.write_table(pyarrow.table(columns), tmp_path / "rows.parquet")
    assert only(tmp_path / "rows.parquet").turns() == [turn("user", [IMAGE])]


def test_files_go_with_text(saved):
    path = saved(photo="copy.jpg", question="How is she?", bill="bill.pdf")
    assert only(path).turns() == [turn("user", [IMAGE, text("How is she?")])]
    pdf = f"data:application/pdf;base64,{base64.b64encode(PDF).decode()}"
    assert only(path, template="See {bill} and {photo:text}").turns()[0]["content"] == [
        text("See"),
        {"type": "file", "file": {"filename": "document.pdf", "file_data": pdf}},
        text("and copy.jpg"),
    ]


def test_a_file_name_beside_a_text_is_not_sent(saved):
    assert only(saved(image="gone.png", text="It rains.")).messages is None


def test_a_url_is_passed_on():
    url = "https://images.invalid/a?size=2"
    item = only([{"image_url": url, "mood": "sad"}])
    assert item.turns()[0]["content"] == [{"type": "image_url", "image_url": {"url": url}}]
    assert only([{"page": url, "mood": "sad"}]).messages is None


def test_bytes_are_read_for_the_request_and_must_not_have_changed(saved, tmp_path):
    before = only(saved(scan="copy.jpg"))
    (tmp_path / "copy.jpg").write_bytes(PNG + b"x")
    assert only(saved(scan="copy.jpg")).input != before.input
    with pytest.raises(SchemalintError, match=r"copy\.jpg has changed"):
        before.turns()


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "is not a file in"), (b"words", "is not a PNG"), (PNG * 9, "is over")],
)
def test_a_bad_file_is_refused_with_its_row(saved, tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(attachments, "MAX_FILE_BYTES", 100)
    if content:
        (tmp_path / "x.png").write_bytes(content)
    with pytest.raises(SchemalintError, match=rf"row 1, column 'scan': 'x\.png' {message}"):
        load_dataset(saved(scan="x.png"), Mood)


FIRMS = [
    {"text": "It rains.", "firm": "Acme", "n": 1, "mood": "sad"},
    {"text": "It rains.", "firm": "Brolly", "n": 2, "mood": "glad"},
]


def test_an_extra_column_makes_inputs_distinct_and_is_not_in_the_message():
    dataset = load_dataset(FIRMS, Mood, extra_columns=["Firm"])
    assert [item.text("Firm") for item in dataset.items] == ["Acme", "Brolly"]
    assert len({item.input for item in dataset.items}) == 2
    assert dataset.items[0].turns() == [turn("user", "It rains.")]
    renamed = [FIRMS[0] | {"firm": "Apex"}, FIRMS[1]]
    assert load_dataset(renamed, Mood, extra_columns=["Firm"]).fingerprint != dataset.fingerprint


def test_an_extra_column_must_exist_and_be_no_label():
    for name, message in [("frim", "no column 'frim'"), ("mood", "a label is never sent")]:
        with pytest.raises(SchemalintError, match=message):
            load_dataset(FIRMS, Mood, extra_columns=[name])
    dataset = load_dataset(FIRMS, Mood, optional_columns=["frim", "mood", "firm"])
    assert dataset.extra_columns == ["firm"]


@pytest.mark.parametrize(
    ("required", "optional", "options", "arguments"),
    [
        (["review"], ["client", "mood"], {}, {"review": "It rains."}),
        (["review"], ["firm"], {}, {"review": "It rains.", "firm": "Acme"}),
        (["firm"], [], {}, {"firm": "Acme"}),
        (["text"], [], {"inputs": ["n"]}, {"text": 1}),
        ([], ["review"], {}, {"review": "It rains."}),
        (["n", "text"], [], {}, {"n": 1, "text": "It rains."}),
        (["n", "review"], [], {"inputs": ["text"]}, {"n": 1, "review": "It rains."}),
        (["review"], [], {"template": "{firm}: {text}"}, {"review": "Acme: It rains."}),
    ],
)
def test_parameters_are_filled_from_columns(required, optional, options, arguments):
    dataset = load_dataset(FIRMS, Mood, parameters=Parameters(required, optional), **options)
    item = dataset.items[0]
    assert {name: item.cell(column) for name, column in dataset.arguments.items()} == arguments
    assert all(str(value) in item.input for value in arguments.values())


@pytest.mark.parametrize(
    ("required", "message"),
    [
        (["text", "shop"], "'shop' does not exist"),
        (["text", "mood"], "is a label"),
        ([], "no param"),
    ],
)
def test_a_parameter_that_cannot_be_filled_is_refused(required, message):
    with pytest.raises(SchemalintError, match=message):
        load_dataset(FIRMS, Mood, parameters=Parameters(required))


def test_parameters_are_found_inside_an_export():
    rows = [{"inputs": {"scan": "far/away.png", "n": 2}, "outputs": {"mood": "sad"}}]
    dataset = load_dataset(rows, Mood, parameters=Parameters(["scan", "n"]))
    assert list(map(dataset.items[0].cell, dataset.arguments.values())) == ["far/away.png", 2]


BODY = {"model": "m", "messages": [turn("user", "Rain."), turn("assistant", "{")], "a": 1}


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ({"request": json.dumps(BODY)}, "request"),
        ({"custom_id": "1", "method": "POST", "body": BODY}, "body"),
        ({"Request": {"url": "/v1", "body": BODY}}, "Request.body"),
    ],
)
def test_logged_requests_are_read_before_the_schema(row, column):
    table = read_table([{"mood": "glad"}, row | {"mood": "sad"}])
    title, bodies = logged_requests(table)
    assert (title, json.dumps(bodies)) == (column, json.dumps([None, BODY]))
    item = only(table.select([1]), request_column=column)
    assert (request_body(item.cell(column)), item.labels) == (BODY, {"mood": "sad"})
    assert table.rows == [1, 2]


def test_requests_are_distinct_by_their_settings_and_not_by_who_asked():
    bodies = [BODY, BODY | {"user": "al"}, BODY | {"temperature": 1}]
    rows = [{"body": body, "mood": "sad"} for body in bodies]
    first, same, other = (i.input for i in load_dataset(rows, Mood, request_column="body").items)
    assert first == same != other


def test_a_log_without_requests_is_refused():
    with pytest.raises(SchemalintError, match="no column of requests"):
        logged_requests(read_table([{"body": "Dear Sir"}]))
    with pytest.raises(SchemalintError, match=r"row 2, column 'body'.*not a JSON object"):
        logged_requests(read_table([{"body": BODY}, {"body": '{"cut'}]))


def test_turns_of_other_speakers_are_text_unless_they_end_in_a_reply():
    said = [turn("customer", "Rain."), turn("agent", "Sorry.")]
    assert only([{"chat": said, "plan": "Gold", "mood": "sad"}]).input == json.dumps(said)
    with pytest.raises(SchemalintError, match="expected turns"):
        only([{"chat": [*said, turn("assistant", "sad")], "mood": "sad"}])
