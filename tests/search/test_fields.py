"""A search for many fields at once, with default settings."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel

from schemalint.edits import NameNull, NarrowToLabels
from schemalint.search.options import SearchOptions
from schemalint.targets.target import load_target, target_of
from tests.direct import DirectClient, search, subject_of
from tests.invoices import CURES, MENDED, Invoices
from tests.simulated import schema_in, user_text
from tests.worlds import is_proposal


@pytest.mark.slow
def test_the_fields_that_go_wrong_are_mended_and_the_others_left_alone(tmp_path):
    world = Invoices(1, insight=1)
    result = search(subject_of(world, tmp_path), list(world.rows()), DirectClient(world.answer))
    chances = world.chances(result.json_schema)
    assert result.verdict == "improved"
    assert sum(chances[field] == MENDED for field in CURES) >= 4
    assert {edit.field for edit in result.edits} <= set(CURES)
    assert all(each.effect > 0 for each in result.evidence)
    tried = [edit for row in result.leaderboard for edit in row.edits]
    assert not any(isinstance(edit, NarrowToLabels) for edit in tried)
    assert "final_answer" not in repr(tried)


@pytest.mark.slow
def test_a_label_for_no_value_is_tried_and_the_code_still_gets_none(tmp_path):
    fields = '    price: Literal["low", "high"] | None\n'
    source = f"from typing import Literal\nfrom pydantic import BaseModel\nclass Venue(BaseModel):\n{fields}"  # noqa: E501
    (tmp_path / "app.py").write_text(source)
    prices = ["low", "high", None, None]

    def answer(body):
        properties = schema_in(body)["properties"]
        if is_proposal(body):
            return dict.fromkeys(properties, "Think about it.")
        no_value = "not mentioned" if "'not mentioned'" in str(properties) else "low"
        price = prices[int(user_text(body).split()[-1]) % 4] or no_value
        return {key: price if "enum" in str(spec) else "So." for key, spec in properties.items()}

    rows = [{"text": f"Case {n}", "price": prices[n % 4]} for n in range(120)]
    result = search(load_target(f"{tmp_path / 'app.py'}:Venue"), rows, DirectClient(answer))
    assert result.edits == [NameNull("Venue", "price", "not mentioned")]
    assert {pair.best.values["price"] for pair in result.items} == {"low", "high", None}


def spreading(tmp_path, note, labelled, **options):
    """Searches with a model that writes the name for a price's null in an empty note as well."""
    (tmp_path / "app.py").write_text(
        "from typing import Literal\nfrom pydantic import BaseModel\n"
        f"class Extra(BaseModel):\n    note: {note}\n"
        "class Venue(BaseModel):\n    extras: list[Extra]\n"
        "    price: Literal['low', 'high'] | None\n"
    )
    prices, empty = ["low", "high", None, None], None if "None" in note else ""

    def answer(body):
        properties = schema_in(body)["properties"]
        if is_proposal(body):
            return dict.fromkeys(properties, "Think about it.")
        number, is_named = int(user_text(body).split()[-1]), "'not mentioned'" in str(properties)
        text = f"n{number}" if number % 3 else "Not mentioned" if is_named else empty
        own = {
            "extras": [{"note": text, "reasoning": "So."}],
            "price": prices[number % 4] or ("not mentioned" if is_named else "low"),
        }
        return {key: own.get(key, "So.") for key in properties}

    rows = [
        {"text": f"Case {n}", "price": prices[n % 4]}
        | ({"extras": [{"note": f"n{n}" if n % 3 else empty}]} if labelled else {})
        for n in range(150)
    ]
    target = load_target(f"{tmp_path / 'app.py'}:Venue")
    return search(target, rows, DirectClient(answer), SearchOptions(**options))


@pytest.mark.slow
@pytest.mark.parametrize("labelled", [True, False])
def test_a_name_for_null_is_read_wherever_the_model_takes_to_writing_it(tmp_path, labelled):
    result = spreading(tmp_path, "str | None", labelled)
    assert result.edits == [
        NameNull("Venue", "price", "not mentioned"),
        NameNull("Extra", "note", "not mentioned"),
    ]
    notes = {pair.best.values["extras"][0]["note"] for pair in result.items}
    assert None in notes and "Not mentioned" not in notes
    assert "writes it here too" in result.evidence[1].reason


@pytest.mark.slow
@pytest.mark.parametrize(("note", "frozen"), [("str", ()), ("str | None", ("Extra.note",))])
def test_a_name_for_null_is_given_up_if_it_spreads_where_no_score_shows(tmp_path, note, frozen):
    result = spreading(tmp_path, note, False, freeze=frozen)
    assert any(edit.null_name for row in result.leaderboard for edit in row.edits)
    assert not any(edit.null_name for edit in result.edits)


def parcels(tmp_path, no_note, proposal="Think about it."):
    """Searches with a model that writes `no_note(spec)` for null.

    Its reply can't be read once the sender has a reasoning field, which must not hide other gains.
    """
    (tmp_path / "app.py").write_text(
        "from typing import Literal\nfrom pydantic import BaseModel\n"
        "class Sender(BaseModel):\n    kind: Literal['shop', 'home'] | None\n"
        "class Parcel(BaseModel):\n    sender: Sender\n    code: int\n    note: str | None\n"
    )

    def answer(body):
        properties = schema_in(body)["properties"]
        if is_proposal(body):
            return dict.fromkeys(properties, proposal)
        number = int(user_text(body).split()[-1])
        own = {
            "sender": {"kind": "shop", "kind_quote": ""},
            "code": number,
            "note": f"n{number}" if number % 2 else no_note(properties.get("note", {})),
        }
        return {key: own.get(key, "So.") for key in properties}

    rows = [
        {"text": f"Case {n}", "code": n, "note": f"n{n}" if n % 2 else None}
        | {"sender": {"kind": None if n % 3 else "shop"}}
        for n in range(150)
    ]
    client, target = DirectClient(answer), load_target(f"{tmp_path / 'app.py'}:Parcel")
    return search(target, rows, client, prompt="Read the parcel's slip."), client


@pytest.mark.slow
def test_the_models_own_words_for_no_value_are_read_as_null(tmp_path):
    result, client = parcels(tmp_path, lambda spec: "Not provided.", "Read the parcel's slip.")
    assert result.edits == [NameNull("Parcel", "note", "not provided")]
    assert not any("Label: " in user_text(body) for body in client.requests)
    schemas = [schema_in(body) for body in client.requests if not is_proposal(body)]
    assert not any("slip" in json.dumps(schema) for schema in schemas)
    assert not any("null" in s["properties"]["sender"].get("description", "") for s in schemas)


@pytest.mark.slow
def test_free_text_is_told_its_name_for_no_value(tmp_path):
    def no_note(spec):
        is_told = 'Write "not mentioned" unless' in spec.get("description", "")
        return "not mentioned" if is_told else "fragile"

    result, _ = parcels(tmp_path, no_note)
    assert [edit.kind for edit in result.edits] == ["null-name", "describe"]
    assert "optional" not in {edit.kind for row in result.leaderboard for edit in row.edits}
    assert "null" not in result.edits[1].description
    assert max(map(len, result.rewrite.patch.splitlines())) <= 1 + 88
    assert all(pair.best.fields["note"] == 1 for pair in result.items)


@pytest.mark.slow
@pytest.mark.parametrize("no_value", ["N/A", "peanuts"])
def test_no_edit_reads_a_real_answer_as_null(no_value):
    class Intake(BaseModel):
        allergy: str | None

    def allergy(number):
        return "None" if number % 30 == 1 else f"drug {number}" if number % 2 else None

    def answer(body):
        properties = schema_in(body)["properties"]
        if is_proposal(body):
            return dict.fromkeys(properties, "Think about it.")
        return dict.fromkeys(properties, allergy(int(user_text(body).split()[-1])) or no_value)

    rows = [{"text": f"Case {n}", "allergy": allergy(n)} for n in range(150)]
    result = search(target_of(Intake), rows, DirectClient(answer))
    tried = [edit for row in result.leaderboard for edit in row.edits]
    assert tried and not any(isinstance(edit, NameNull) for edit in tried)


@pytest.mark.slow
def test_a_field_inside_a_list_is_credited_on_its_own_marks():
    class Line(BaseModel):
        town: str
        size: Literal["small", "large"]

    class Order(BaseModel):
        lines: list[Line]

    def answer(body):
        schema = schema_in(body)
        if is_proposal(body):
            return dict.fromkeys(schema["properties"], "")
        number = user_text(body).split()[-1]
        fields = schema["$defs"]["Line"]["properties"]
        town = f"T{number}" + ", West" * ("before a comma" not in json.dumps(fields))
        line = {key: "large" if "enum" in spec else town for key, spec in fields.items()}
        return {
            key: [line] if "$ref" in str(s) else "So." for key, s in schema["properties"].items()
        }

    rows = [{"text": f"Case {n}", "lines": [{"town": f"T{n}", "size": "large"}]} for n in range(90)]
    result = search(target_of(Order), rows, DirectClient(answer), max_calls=150)
    assert [edit.path for edit in result.edits] == ["Line.town"]
    assert result.holdout.best == 1


@pytest.mark.slow
def test_the_proposer_sees_the_part_of_a_long_input_that_holds_the_value():
    class Bill(BaseModel):
        total: int

    def answer(body):
        return {key: "" if is_proposal(body) else 1 for key in schema_in(body)["properties"]}

    texts = (f"{'filler ' * 200}Case {n}: pay {500 + n} now {'filler ' * 200}" for n in range(40))
    rows = [{"text": text, "total": 500 + n} for n, text in enumerate(texts)]
    client = DirectClient(answer)
    search(target_of(Bill), rows, client, max_calls=90)
    question = user_text(next(filter(is_proposal, client.requests)))
    assert question.count(" now ") >= 6
