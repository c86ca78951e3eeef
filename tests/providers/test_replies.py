"""Scripted replies with known faults, on each axis, before and after recovery."""

import json
import re
from collections import Counter
from typing import Literal

import pytest
from pydantic import BaseModel, Field, RootModel, field_validator

from schemalint.callers.recovery import coerce, reask_request, repair
from schemalint.callers.replies import read_reply
from schemalint.llm import text_format
from schemalint.llm.records import Failure, Mode, Reply
from schemalint.llm.text_format import pattern_for
from tests.providers.wire import Step, variant_of


class Sum(BaseModel):
    reasoning: str
    answer: int

    @field_validator("answer")
    @classmethod
    def not_negative(cls, answer):
        if answer < 0:
            raise ValueError("must not be negative")
        return answer


class Ticket(BaseModel):
    team_name: Literal["sales", "sales ops", "c++/web"]
    urgent: bool
    price: float | None
    summary: str = Field(min_length=2, max_length=12)
    steps: list[Step] = Field(max_length=2)


SUM, TICKET = variant_of(Sum), variant_of(Ticket)
RIGHT = '{"reasoning": "2 + 2", "answer": 4}'
SCRIPT = [
    (Reply(text=RIGHT), None),
    (Reply(text=f"```json\n{RIGHT}\n```"), None),
    (Reply(text=f"Sure! Here is {{your}} answer [1]:\n{RIGHT}\nAnything else?"), None),
    (Reply(text=f'<think>{{"answer": 5}}?</think>\n{RIGHT}'), None),
    (Reply(text=f"{RIGHT} and so on and so", finish="length"), None),
    (Reply(text='{"answer": 4, "reasoning": "``` 2 + 2 ```"}'), None),
    (Reply(text='{"reasoning": "2 + 2", "answer": 5}'), None),
    (Reply(text='{"reasoning": "2 - 6", "answer": -4}'), Failure.VALIDATOR),
    (Reply(text='{"reasoning": "2 + 2", "answer": "4"}'), Failure.OFF_SCHEMA),
    (Reply(text='{"reasoning": "2 + 2", "answer": 4.5}'), Failure.OFF_SCHEMA),
    (Reply(text='{"answer": 4}'), Failure.OFF_SCHEMA),
    (Reply(text=f"[{RIGHT}]"), Failure.OFF_SCHEMA),
    (Reply(text='{"reasoning": "2 + 2", "answer": 4,}'), Failure.INVALID_JSON),
    (Reply(text="{'reasoning': '2 + 2', 'answer': '4'}"), Failure.INVALID_JSON),
    (Reply(text="4 is the answer."), Failure.INVALID_JSON),
    (Reply(text='{"reasoning": "2 + 2", "answer": 4', finish="length"), Failure.CUT_OFF),
    (Reply(text="{}", finish="length"), Failure.CUT_OFF),
    (Reply(text="", finish="length"), Failure.CUT_OFF),
    (Reply(text="I can't help.", finish="refusal"), Failure.REFUSAL),
    (Reply(text="", finish="empty"), Failure.EMPTY),
]


def read(text, variant=SUM, mode=Mode.PROMPT):
    return read_reply(Reply(text=text), mode, variant)


def rates(readings):
    counts = Counter()
    for reading in readings:
        counts["json"] += reading.valid_json
        counts["schema"] += reading.schema_valid
        counts["right"] += (reading.values or {}).get("answer") == 4
    return tuple(counts[axis] / len(readings) for axis in ("json", "schema", "right"))


def test_exact_rates_before_and_after_each_step_of_recovery():
    replies = [reply for reply, _ in SCRIPT]
    first = [read_reply(reply, Mode.PROMPT, SUM) for reply in replies]
    repaired = [repair(*pair, Mode.PROMPT, SUM) for pair in zip(first, replies, strict=True)]
    coerced = [coerce(reading, SUM) for reading in repaired]
    assert [reading.failure for reading in first] == [failure for _, failure in SCRIPT]
    assert rates(first) == (12 / 20, 8 / 20, 6 / 20)
    assert rates(repaired) == (15 / 20, 10 / 20, 8 / 20)
    assert rates(coerced) == (15 / 20, 12 / 20, 10 / 20)


def test_keys_keep_their_order_of_arrival():
    assert list(read('{"answer": 4, "reasoning": ""}').parsed) == ["answer", "reasoning"]


def test_a_whole_object_inside_a_broken_one_is_not_the_reply():
    assert not read(f'{{"result": {RIGHT}, oops').valid_json


def test_a_pattern_that_only_pydantic_understands():
    class Person(BaseModel):
        name: str = Field(pattern=r"^\p{L}+$")
        age: int

    person = variant_of(Person)
    assert coerce(read('{"name": "Zoë", "age": "3"}', person), person).failure is None
    assert read('{"name": "R2", "age": 3}', person).failure is Failure.VALIDATOR


def test_a_list_may_be_the_root():
    assert read("Here [as asked]: [1, 2]", variant_of(RootModel[list[int]])).parsed == [1, 2]


@pytest.mark.parametrize(
    "value", ["NaN", "1e999", "9" * 5000, '"\\ud800"', "[" * 99 + "]" * 99, "[" * 50_000], ids=len
)
def test_json_that_could_not_be_stored_is_invalid(value):
    reply = Reply(text=f'{{"reasoning": "", "answer": {value}}}')
    reading = read_reply(reply, Mode.PROMPT, SUM)
    assert reading.failure is Failure.INVALID_JSON
    assert coerce(repair(reading, reply, Mode.PROMPT, SUM), SUM).values is None


def test_coercion_reaches_nested_values_and_labels():
    loose = {
        "team_name": "Sales ",
        "urgent": "yes",
        "price": "1,200.5",
        "summary": 404,
        "steps": '[{"work": "1,2", "result": "3"}]',
    }
    assert coerce(read(json.dumps(loose), TICKET), TICKET).values == {
        "team_name": "sales",
        "urgent": True,
        "price": 1200.5,
        "summary": "404",
        "steps": [{"work": "1,2", "result": 3}],
    }


@pytest.mark.parametrize("answer", ['"1,2"', '"four"', "true", "null"])
def test_coercion_does_not_guess(answer):
    assert coerce(read(f'{{"reasoning": "", "answer": {answer}}}'), SUM).values is None


def test_a_reask_shows_the_reply_and_its_error():
    request = {"model": "m", "messages": [{"role": "user", "content": "2 - 6?"}]}
    reply = Reply(text='{"reasoning": "", "answer": -4}')
    _, said, told = reask_request(request, reply, read(reply.text))["messages"]
    assert said == {"role": "assistant", "content": reply.text}
    assert "answer: Value error, must not be negative" in told["content"]
    assert len(request["messages"]) == 1


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("reasoning: 2 + 2\nand so\nanswer: 4", "2 + 2\nand so", 4),
        ("**Reasoning:** sums\n\n- **Final answer**: $1,200 for 3 days", "sums", 1200),
        ("reasoning: sums\nanswer: 3 * 4 = 12", "sums", 12),
        ("Two and two.\nAnswer: 4", "Two and two.", 4),
        ("The answer is 4, as 2 + 2 shows.", "The answer is 4, as 2 + 2 shows.", 4),
        ("She has 10-6, so 4.", "She has 10-6, so 4.", 4),
        (RIGHT, "2 + 2", 4),
    ],
)
def test_free_text(text, reasoning, answer):
    assert read(text, mode=Mode.TEXT).values == {"reasoning": reasoning, "answer": answer}


class Stepped(BaseModel):
    steps: list[str]
    answer: int


class Tagged(BaseModel):
    tags: list[Literal["late", "lost"]]
    counts: list[int] | None


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ('steps: ["Add.", "So 4."]\nanswer: 4', ["Add.", "So 4."]),
        ("Steps:\n1. Add.\n\n2) So 4.\nAnswer: 4", ["Add.", "So 4."]),
        ("- steps:\n  - Add.\n  * -2 + 6\n- answer: 4", ["Add.", "-2 + 6"]),
        ("Add 2 and 2.\nSo 4.", ["Add 2 and 2.", "So 4."]),
        ("steps: none\nanswer: 4", []),
    ],
)
def test_free_text_may_write_out_a_list_of_steps(text, steps):
    assert read(text, variant_of(Stepped), Mode.TEXT).values == {"steps": steps, "answer": 4}


def test_a_text_answer_is_found_after_unlabelled_steps():
    class Located(BaseModel):
        steps: list[str]
        answer: str

    reading = read("Think.\nThe answer is Rome.", variant_of(Located), Mode.TEXT)
    assert reading.values == {"steps": ["Think.", "The answer is Rome."], "answer": "Rome"}


def test_free_text_may_write_out_lists_of_labels_and_numbers():
    text = "tags: Late, lost\ncounts:\n1. 30\n2. 40"
    expected = {"tags": ["late", "lost"], "counts": [30, 40]}
    assert read(text, variant_of(Tagged), Mode.TEXT).values == expected


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (Stepped, 'steps: ["Add.", "So\nanswer: 4'),
        (Stepped, "answer: 4"),
        (Tagged, "tags: late, broken\ncounts: [1]"),
    ],
)
def test_a_list_that_is_broken_or_absent_is_not_made_up(model, text):
    assert read(text, variant_of(model), Mode.TEXT).failure is Failure.OFF_SCHEMA


def test_free_text_that_gives_no_answer():
    assert read("reasoning: hmm\nanswer: many", mode=Mode.TEXT).failure is Failure.OFF_SCHEMA
    assert read("Hmm.", mode=Mode.TEXT).failure is Failure.OFF_SCHEMA
    cut = Reply(text="First, 2 + 2", finish="length")
    assert read_reply(cut, Mode.TEXT, SUM).failure is Failure.CUT_OFF


@pytest.mark.parametrize("team", ["sales", "sales ops", "c++/web"])
@pytest.mark.parametrize(
    ("price", "steps"), [(None, []), (-2.5, [{"work": 'say "hi"', "result": 1}] * 2)]
)
def test_the_text_layout_matches_its_pattern_and_reads_back(team, price, steps):
    values = {"team_name": team, "urgent": False, "price": price, "summary": "a: b", "steps": steps}
    text = text_format.render(values)
    assert re.fullmatch(pattern_for(TICKET.json_schema), text)
    assert re.fullmatch(pattern_for(TICKET.json_schema), text + "\n")
    assert read(text, TICKET, Mode.REGEX).values == values


@pytest.mark.parametrize(
    "change",
    [
        {"team_name": "cc/web"},
        {"urgent": "maybe"},
        {"summary": "a"},
        {"summary": "a" * 13},
        {"steps": [{"work": "", "result": 1}] * 3},
    ],
)
def test_the_pattern_enforces_labels_and_bounds(change):
    values = {"team_name": "sales", "urgent": True, "price": 1, "summary": "ok", "steps": []}
    assert not re.fullmatch(pattern_for(TICKET.json_schema), text_format.render(values | change))
