import hashlib
import json

import pytest
from pydantic import BaseModel, Field, RootModel

from schemalint.errors import SchemalintError
from tests.data.reading import load_dataset


class Solution(BaseModel):
    reasoning: str
    answer: int = Field(alias="finalResult")


class Address(BaseModel):
    city: str
    floor: int | None


class Contact(BaseModel):
    name: str
    age: int
    address: Address | None


def rows(**columns):
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


QUESTIONS = ["Add 1 and 1.", "Add 2 and 2."]
SUMS = rows(story=QUESTIONS, answer=[2, 4])


@pytest.mark.parametrize(
    "extra",
    [
        {"id": ["sum one", "sum two"]},
        {"Question ID": ["a", "b"]},
        {"rationale": ["One and one.", "Two and two."]},
        {"level": ["easy", "hard"], "weight": [0.5, 1], "seen": ["2024-01-01", "2024-01-02"]},
        {"notes": ["Checked by hand.", "Needs a look."]},
        {"blank": ["", None]},
        {"meta": [{"a": "b c"}, {"a": "d e"}]},
    ],
)
def test_the_input_is_the_remaining_text_column(extra):
    dataset = load_dataset(rows(**extra, story=QUESTIONS, answer=[2, 4]), Solution)
    assert [item.input for item in dataset.items] == QUESTIONS


def test_a_reasoning_column_is_kept_for_shots_and_is_no_label():
    dataset = load_dataset([SUMS[0] | {"reasoning": "1 + 1 = 2"}], Solution)
    assert (dataset.fields, dataset.items[0].labels) == (["answer"], {"answer": 2})
    assert dataset.items[0].reasoning == "1 + 1 = 2"


def test_a_reasoning_field_can_be_labelled_on_request():
    dataset = load_dataset([SUMS[0] | {"why": "Sum."}], Solution, labels={"reasoning": "why"})
    assert dataset.items[0].labels == {"reasoning": "Sum.", "answer": 2}


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"Final Result": [2, 4]}, {}),
        ({"Gold": [2, 4]}, {"labels": {"answer": "gold"}}),
        ({"gold": [2, 4], "answer": ["Two it is.", "Four it is."]}, {"labels": {"answer": "gold"}}),
        ({"expected": [{"answer": 2}, '{"answer": 4}']}, {}),
        ({"gold": [{"sum": 2}, {"sum": 4}]}, {"labels": {"answer": "gold.sum"}}),
    ],
)
def test_other_places_for_a_label(columns, options):
    dataset = load_dataset(rows(story=QUESTIONS, **columns), Solution, **options)
    assert dataset.fingerprint == load_dataset(SUMS, Solution).fingerprint


def test_dotted_columns_label_nested_fields():
    columns = {"text": QUESTIONS, "Address.City": ["Oslo", ""], "address.floor": ["2", ""]}
    dataset = load_dataset(rows(**columns), Contact)
    assert [item.labels for item in dataset.items] == [
        {"address": {"city": "Oslo", "floor": 2}},
        {"address": None},
    ]


def test_a_root_model_is_labelled_as_its_one_field():
    data = rows(text=QUESTIONS[:1], found=['[{"city": "Oslo"}]'])
    dataset = load_dataset(data, RootModel[list[Address]], labels={"root": "found"})
    assert dataset.items[0].labels == {"root": [{"city": "Oslo"}]}


def test_several_inputs_and_templates():
    data = rows(Context=["Tea is {hot}."], question=["Is it?"], answer=[1], group=["easy"])
    listed = load_dataset(data, Solution, inputs=["context", "question"], slice_column="Group")
    assert listed.items[0].input == "context: Tea is {hot}.\nquestion: Is it?"
    assert listed.items[0].slice == "easy"
    filled = load_dataset(data, Solution, template='{context} {{x}} {"a": 1} {question}')
    assert filled.items[0].input == 'Tea is {hot}. {x} {"a": 1} Is it?'


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (rows(story=QUESTIONS, gold=[2, 4]), {}, "no label column.*'gold'.*--label answer=COLUMN"),
        (rows(id=["a", "b"], answer=[2, 4]), {}, "no input column"),
        (rows(a=QUESTIONS, b=QUESTIONS, answer=[2, 4]), {}, "any of 'a', 'b'"),
        (rows(story=QUESTIONS, answer=["", None]), {}, "every row has no label"),
        (SUMS, {"inputs": ["stroy"]}, "did you mean 'story'"),
        (SUMS, {"slice_column": "group"}, "no column 'group'"),
        (SUMS, {"labels": {"anser": "answer"}}, "no such field.*'answer'"),
        (SUMS, {"template": "Solve it."}, "names no column"),
        (SUMS, {"template": "{story}", "inputs": ["answer"]}, "does not use"),
        (["story"], {}, "row 1: expected an object"),
    ],
)
def test_bad_input_says_what_to_do(data, options, message):
    with pytest.raises(SchemalintError, match=message):
        load_dataset(data, Solution, **options)


def test_among_several_fields_none_is_guessed_to_be_the_label():
    with pytest.raises(SchemalintError, match="--label FIELD=COLUMN"):
        load_dataset(rows(story=QUESTIONS, gold=[2, 4]), Contact)


def test_rows_without_an_input_or_a_label_are_skipped_aloud():
    dataset = load_dataset(rows(story=["", *QUESTIONS], answer=[1, "", 4]), Solution)
    assert [(item.row, item.labels) for item in dataset.items] == [(1, {"answer": 4})]
    assert "row 1, with no input" in dataset.notices[1]
    assert "row 2, with no label" in dataset.notices[2]


def test_an_empty_label_is_kept_and_an_absent_one_is_not_scored():
    data = [{"text": "Al is here.", "name": "Al", "age": None}, {"text": "Bo too.", "name": "Bo"}]
    dataset = load_dataset(data, Contact)
    assert [item.labels for item in dataset.items] == [{"name": "Al", "age": None}, {"name": "Bo"}]
    assert "age is labelled as empty in row 1" in dataset.notices[1]


def test_conflicting_duplicates_are_reported():
    dataset = load_dataset([*SUMS, SUMS[0], SUMS[1] | {"answer": 5}], Solution)
    assert len(dataset.items) == 4
    assert dataset.notices == [
        "the data: the input is the column 'story'",
        "the data: near copies count once, so its 4 rows count as 2",
        "the data: duplicate inputs have conflicting labels in rows 2, 4",
    ]


def test_the_fingerprint_follows_the_content():
    changed = [SUMS, SUMS[::-1], [SUMS[0], SUMS[1] | {"answer": 5}], SUMS[:1]]
    assert len({load_dataset(data, Solution).fingerprint for data in changed}) == 4


@pytest.mark.slow
def test_the_fingerprint_of_many_rows_is_the_hash_of_one_list():
    data = [{"story": f"Add {n} and 0.", "answer": n} for n in range(2500)]
    content = json.dumps([[row["story"], {"answer": row["answer"]}, None, None] for row in data])
    assert load_dataset(data, Solution).fingerprint == hashlib.sha256(content.encode()).hexdigest()
