"""Labels and replies, through `evaluate` on logged requests and a simulated provider."""

import json

import pytest

import schemalint
from schemalint.errors import SchemalintError
from schemalint.scoring.confusion import confusions
from tests.simulated import Completion, SimulatedProvider, user_text

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
PLACE = {"type": "object", "properties": {"city": TEXT, "street": TEXT}}


def tool(name, required=(), **fields):
    parameters = {"type": "object", "properties": fields, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


TOOLS = [
    tool("weather", city=TEXT, days=WHOLE | {"default": 1}),
    tool("book", ["city"], city=TEXT, rooms=WHOLE, tags={"type": "array", "items": TEXT}),
    tool("send", to=PLACE),
    {"type": "function", "function": {"name": "time"}},
]
ROME, OSLO = {"city": "Rome"}, {"city": "Oslo"}


def evaluate(labels, replies, /, **options):
    def body(number):
        return {
            "model": "m",
            "messages": [{"role": "user", "content": f"{number}"}],
            "tools": TOOLS,
        }

    rows = [{"request": body(number), **label} for number, label in enumerate(labels)]
    with SimulatedProvider(lambda body: replies[int(user_text(body))]) as provider:
        result = schemalint.evaluate(
            None, rows, replay=True, tools=True, api_base=provider.url, price=(1, 1), **options
        )
    return result.results[0]


def wants(name, arguments):
    return {"tool": name, "arguments": arguments}


CASES = {
    "right": (wants("weather", ROME), [("weather", ROME)], 1, None),
    "null is absent": (wants("weather", ROME), [("weather", ROME | {"days": None})], 1, None),
    "a default is absent": (wants("weather", ROME), [("weather", ROME | {"days": 1})], 1, None),
    "a labelled default": (wants("weather", {"days": 1}), [("weather", {})], 1, None),
    "invented": (wants("weather", {}), [("weather", ROME)], 0.5, "invented-value"),
    "missed": (wants("weather", ROME), [("weather", {})], 0.5, "missed-value"),
    "no such parameter": (wants("weather", {}), [("weather", {"town": "x"})], 0.5, "off-schema"),
    "wrong type": (wants("weather", {"days": 3}), [("weather", {"days": "3"})], 0.5, "off-schema"),
    "broken JSON": (wants("weather", {}), [("weather", '{"ci')], 0.5, "invalid-json"),
    "wrong tool": (wants("weather", ROME), [("book", ROME)], 0, "wrong-tool"),
    "no such tool": (wants("weather", ROME), [("forecast", ROME)], 0, "wrong-tool"),
    "no call": (wants("weather", ROME), [], 0, "no-call"),
    "none is wanted": (wants("", None), [], 1, None),
    "none, at length": (wants(None, {}), Completion("Well, ", "length", calls=[]), 1, None),
    "needless": (wants("", {}), [("time", "")], 0, "needless-call"),
    "no parameters": (wants("time", {}), [("time", "")], 1, None),
    "any order": (
        wants(["weather", "book"], [ROME, OSLO]),
        [("book", OSLO), ("weather", ROME)],
        1,
        None,
    ),
    "swapped": (
        wants("weather, book", [ROME, OSLO]),
        [("book", ROME), ("weather", OSLO)],
        0.5,
        "other",
    ),
    "one tool twice": (
        wants("weather", [ROME, OSLO]),
        [("weather", OSLO), ("weather", ROME)],
        1,
        None,
    ),
    "one call short": (wants("weather", [ROME, OSLO]), [("weather", OSLO)], 0, "wrong-tool"),
    "several values": (
        wants("book", {"city": ["Rome", "Roma"], "rooms": [1, 2, None]}),
        [("book", {"city": "Roma"})],
        1,
        None,
    ),
    "none of several": (wants("book", {"city": ["Rome", "Roma"]}), [("book", OSLO)], 0.5, "other"),
    "a list is a value": (
        wants("book", ROME | {"tags": ["a", "b"]}),
        [("book", ROME | {"tags": ["a"]})],
        0.5,
        "missed-value",
    ),
    "several lists": (
        wants("book", ROME | {"tags": [["a", "b"], ["c"]]}),
        [("book", ROME | {"tags": ["c"]})],
        1,
        None,
    ),
    "invented inside": (
        wants("send", {"to": ROME}),
        [("send", {"to": ROME | {"street": "x"}})],
        0.5,
        "invented-value",
    ),
    "as a sheet has it": (wants("Weather", '{"days": "3"}'), [("weather", {"days": 3})], 1, None),
    "arguments left blank": (wants("book", ""), [("book", ROME | {"rooms": 2})], 1, None),
}


@pytest.mark.slow
def test_each_kind_of_label_and_reply():
    labels, replies, *_ = zip(*CASES.values(), strict=True)
    outcomes = evaluate(labels, replies).outcomes
    found = {name: (o.score, o.cause) for name, o in zip(CASES, outcomes, strict=True)}
    assert found == {name: case[2:] for name, case in CASES.items()}


@pytest.mark.slow
def test_the_choice_and_the_arguments_are_reported_apart():
    replies = [[("weather", ROME)], [("weather", OSLO)], [("time", {})], []]
    cell = evaluate([wants("weather", ROME)] * 4, replies)
    assert (cell.accuracy, cell.fields["tool"], cell.fields["arguments"]) == (0.25, 0.5, 0.5)
    matrix = next(each for each in confusions(cell.outcomes) if each.field == "tool")
    assert matrix.mistakes() == [("weather", "(empty)", 1), ("weather", "time", 1)]


@pytest.mark.slow
def test_prose_in_an_argument_is_not_scored_and_a_long_list_of_calls_is():
    names, note = (
        ["book", "send", "time", "weather"],
        {"city": "any town that is warm enough for a swim"},
    )
    label = wants(names, [ROME, {"to": note}, {}, {}])
    right = [("book", ROME), ("send", {"to": OSLO}), ("time", {}), ("weather", {})]
    assert [o.score for o in evaluate([label] * 2, [right, right[1:]]).outcomes] == [1, 0]


def called(name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": "1", "type": "function", "function": function}


LABELS = {
    "only the tool": ({"tool": "weather"}, {}),
    "in an object": ({"expected": wants("weather", ROME)}, {}),
    "in other columns": ({"a": "weather", "b": ROME}, {"labels": {"tool": "a", "arguments": "b"}}),
    "a column each": ({"tool": "weather", "arguments.city": "Rome"}, {}),
    "whole calls": ({"tool_calls": [{"name": "weather", "arguments": ROME}]}, {}),
    "a response": (
        {
            "response": {
                "choices": [
                    {"message": {"role": "assistant", "tool_calls": [called("weather", ROME)]}}
                ]
            }
        },
        {"labels": {"*": "response"}},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", LABELS)
def test_labels_in_other_forms(form):
    label, options = LABELS[form]
    cell = evaluate([label] * 2, [[("weather", ROME)], [("weather", OSLO)]], **options)
    assert [o.score for o in cell.outcomes] == [1, 1 if form == "only the tool" else 0.5]


@pytest.mark.slow
def test_the_call_in_a_conversation_is_the_label_and_is_not_sent():
    def conversation(text, *rest):
        return {"messages": [{"role": "user", "content": text}, *rest]}

    step = {"role": "assistant", "tool_calls": [called("weather", ROME)]}
    result = {"role": "tool", "tool_call_id": "1", "content": "Sunny"}
    said = {"role": "assistant", "content": "It is sunny."}
    rows = [conversation("a", step), conversation("b", step, result, said), conversation("c", said)]
    with SimulatedProvider(lambda body: [("weather", ROME)]) as provider:
        found = schemalint.evaluate(TOOLS, rows, model="openai/simulated", api_base=provider.url)
    assert [o.score for o in found.results[0].outcomes] == [1, 1, 0]
    assert [len(body["messages"]) for body in provider.requests] == [1, 1, 1]
    assert not any("tool_choice" in body for body in provider.requests)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (wants("wether", {}), "is none of the tools .try 'weather'"),
        (wants("weather", "Rome"), "is not a JSON object"),
        (wants("weather", {"days": "many"}), "the label for arguments.days"),
        (wants(["weather", "book"], ROME), "an object for each of 2 calls"),
        ({"arguments": ROME}, "pass --label tool=COLUMN"),
    ],
)
def test_a_bad_label_is_refused(label, message):
    with pytest.raises(SchemalintError, match=message):
        evaluate([label], [])


@pytest.mark.slow
def test_a_call_to_another_tool_is_no_empty_reply():
    request = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": TOOLS}
    with SimulatedProvider(lambda body: [("book", ROME)]) as provider:
        result = schemalint.evaluate(
            None,
            [{"request": request, **ROME}],
            replay=True,
            replay_schema="weather",
            api_base=provider.url,
        )
    assert "called another tool, book" in result.results[0].outcomes[0].error
