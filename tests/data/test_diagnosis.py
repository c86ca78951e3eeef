import json
from collections import Counter
from functools import cache
from typing import Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from schemalint.callers.caller import Answer
from schemalint.callers.replies import read_reply
from schemalint.data.item import Item
from schemalint.edits import AddField, Rename
from schemalint.llm.records import Mode, Reply
from schemalint.runs.measure import outcome_of
from schemalint.scoring.confusion import labels_to_check
from schemalint.scoring.diagnosis import Cause, cause_of, diagnose
from schemalint.scoring.scorer import Scorer
from schemalint.targets.target import target_of


class Worked(BaseModel):
    reasoning: str = Field(max_length=40)
    answer: int

    @field_validator("answer")
    @classmethod
    def not_negative(cls, answer):
        if answer < 0:
            raise ValueError("negative")
        return answer


class Choice(BaseModel):
    potential_final_choices: list[int]
    final_choice: int


class Topic(BaseModel):
    reasoning: str
    topic: Literal["card_lost", "refund"]


class Goods(BaseModel):
    name: str
    price: float | None


class Order(BaseModel):
    lines: list[Goods]


LABELS = {
    Worked: {"answer": 14},
    Choice: {"final_choice": 14},
    Topic: {"topic": "card_lost"},
    Order: {"lines": [{"name": "tea", "price": None}, {"name": "jam", "price": 2}]},
}


@cache
def variant_of(model):
    return target_of(model).variant()


def answered(model, reply, *, edits=(), labels=None, question="Add 6 and 8.", scorer=None):
    variant = target_of(model).variant(edits) if edits else variant_of(model)
    if not isinstance(reply, Reply):
        reply = Reply(text=reply if isinstance(reply, str) else json.dumps(reply))
    reading = read_reply(reply, Mode.PROMPT, variant)
    item = Item(question, labels or LABELS[model])
    return outcome_of(item, Answer({}, reply, reading), scorer or Scorer()), variant


def order(tea, jam):
    return {"lines": [{"name": "jam", "price": jam}, {"name": "tea", "price": tea}]}


def choice(final):
    return {"potential_final_choices": [12, 14, 16], "final_choice": final}


def worked(reasoning, answer):
    return {"reasoning": reasoning, "answer": answer}


@pytest.mark.parametrize(
    ("model", "reply", "cause", "fields"),
    [
        (Choice, choice(1), "position", ["final_choice"]),
        (Choice, choice(2), "position", ["final_choice"]),
        (Topic, {"reasoning": "Gone.", "topic": 0}, "position", ["topic"]),
        (Worked, worked("6 + 8 = 14.", 8), "answer-in-reasoning", ["answer"]),
        (
            Topic,
            {"reasoning": "Not a refund: card lost.", "topic": "refund"},
            "answer-in-reasoning",
            ["topic"],
        ),
        (Worked, {"answer": 8, "reasoning": "6 + 8 = 14."}, "key-order", ["reasoning"]),
        (
            Worked,
            worked("Let us add the two numbers, six and eigh", 8),
            "reasoning-cut-off",
            ["reasoning"],
        ),
        (Worked, worked("Here are the steps:", 8), "reasoning-cut-off", ["reasoning"]),
        (Worked, worked("", 8), "reasoning-cut-off", ["reasoning"]),
        (
            Worked,
            Reply(text='{"reasoning": "First we', finish="length"),
            "reasoning-cut-off",
            ["reasoning"],
        ),
        (Order, Reply(text='{"lines": [{"name": "t', finish="length"), "cut-off", ["lines"]),
        (Worked, worked("Sum.", "fourteen"), "off-schema", ["answer"]),
        (Order, order(None, "two"), "off-schema", ["lines.price"]),
        (Order, order(3, 2), "invented-value", ["lines.price"]),
        (Order, order(None, None), "missed-value", ["lines.price"]),
        (Worked, Reply(text="No.", finish="refusal"), "refusal", []),
        (Worked, "I'm sorry, but I can't help with that.", "refusal", []),
        (Worked, Reply(text="", finish="empty"), "empty", []),
        (Worked, "It is fourteen.", "invalid-json", []),
        (Worked, {"reasoning": "Sum."}, "off-schema", []),
        (Topic, {"reasoning": "Gone.", "topic": "lost"}, "off-schema", ["topic"]),
        (Worked, worked("Sum.", -1), "validator", []),
        # Near misses of the causes above.
        (Choice, choice(12), "other", ["final_choice"]),
        (Choice, choice(3), "other", ["final_choice"]),
        (Worked, worked("6 + 8 = 140, not 1.14.", 140), "other", ["answer"]),
        (Topic, {"reasoning": "No card lost: a refund.", "topic": "refund"}, "other", ["topic"]),
        (Order, order(None, 5), "other", ["lines.price"]),
    ],
)
def test_a_planted_fault_gets_its_cause(model, reply, cause, fields):
    outcome, variant = answered(model, reply)
    [found] = diagnose([outcome], variant)
    assert (found.cause, found.count, found.fields) == (cause, 1, fields)
    assert cause_of(outcome, variant) == found.examples[0].cause == cause
    assert found.remedy


@pytest.mark.parametrize(
    ("model", "reply"),
    [(Worked, worked("6 + 8 = 14.", 14)), (Choice, choice(14)), (Order, order(None, 2))],
)
def test_a_right_answer_has_no_cause(model, reply):
    outcome, variant = answered(model, reply)
    assert (cause_of(outcome, variant), diagnose([outcome], variant)) == (None, [])


def test_a_number_quoted_from_the_input_was_not_reached():
    case = answered(Worked, worked("28 - 14 = 12.", 12), question="Take 14 from 28.")
    assert cause_of(*case) is Cause.OTHER


def test_the_letter_of_an_option_in_the_input_is_a_position():
    case = answered(
        Goods, {"name": "(B)", "price": None}, labels={"name": "jam"}, question="(A) tea\n(B) jam"
    )
    assert cause_of(*case) is Cause.POSITION


def test_added_and_renamed_fields_are_followed():
    edits = [AddField("Goods", "summary", "name"), Rename("Goods", "price", "cost")]
    reply = {"summary": "It costs 14.", "name": "tea", "cost": 1}
    outcome, variant = answered(Goods.model_json_schema(), reply, edits=edits, labels={"price": 14})
    [found] = diagnose([outcome], variant)
    assert (found.cause, found.fields) == ("answer-in-reasoning", ["price"])


def test_a_field_within_its_tolerance_is_not_blamed():
    outcome, variant = answered(
        Goods,
        {"name": "oil", "price": 2.1},
        labels={"name": "jam", "price": 2},
        scorer=Scorer({"price": "tolerance:0.5"}),
    )
    assert diagnose([outcome], variant)[0].fields == ["name"]


@pytest.mark.slow
def test_causes_are_counted_with_the_commonest_first_and_other_last():
    replies = [choice(12), choice(16)] * 3 + [choice(1)] * 5 + ["?"] + [choice(14)] * 2
    outcomes, variants = zip(*(answered(Choice, reply) for reply in replies), strict=True)
    found = [(d.cause, d.count, len(d.examples)) for d in diagnose(outcomes, variants[0])]
    assert found == [("position", 5, 3), ("invalid-json", 1, 1), ("other", 6, 3)]


class Form(BaseModel):
    intent: Literal["a", "b", "c", "d", "e"] | None = None
    urgent: bool | None = None
    stars: float | None = None
    sender: str | None = None
    payee: str | None = None


def diagnosed(field, labels, answers, **others):
    pairs = zip(labels, answers, strict=True)
    cases = [answered(Form, {field: a, **others}, labels={field: e, **others}) for e, a in pairs]
    outcomes, variant = [outcome for outcome, _ in cases], cases[0][1]
    found = diagnose(outcomes, variant)
    assert Counter(filter(None, (each.cause for each in outcomes))) == {
        d.cause: d.count for d in found
    }
    return found


NAMES = ["Ann Lee", "Bo Chen", "Cy Roy"]


@pytest.mark.parametrize(
    "field, labels, answers, cause, count, detail",
    [
        ("intent", "aabbcde", "bbabdde", "confused-labels", 3, '"a" with "b"'),
        ("intent", "abcdabce", "eeeeeebe", "confused-labels", 6, '"e"'),
        ("urgent", [False] * 7, [True] * 7, "confused-labels", 7, '"True"'),
        (
            "stars",
            [1, 2, 3, 1, 2, 3, 4],
            [2, 3, 5, 2, 3, 4, 4],
            "wrong-scale",
            6,
            "high by about 1",
        ),
        ("stars", [3, 4, 5, 3, 4, 5], [1, 2, 3, 1, 2, 3], "wrong-scale", 6, "low by about 2"),
        ("stars", [0.5, 0.25, 0.07], [50, 25, 7], "wrong-scale", 3, "100 times its label"),
        ("sender", NAMES, ["Lee, Ann", "Bo-Chen", "CyRoy"], "wrong-form", 3, '"Ann Lee"'),
        ("sender", NAMES, [f"from {name}" for name in NAMES], "wrong-form", 3, '"Ann Lee"'),
        ("sender", NAMES, ["Ann", "Bo", "Roy"], "wrong-form", 3, '"Ann" for "Ann Lee"'),
        ("sender", NAMES, ["Acme"] * 3, "misplaced-value", 3, "sender gets the value of payee"),
    ],
)
def test_a_systematic_error_is_named(field, labels, answers, cause, count, detail):
    found = diagnosed(field, labels, answers, payee="Acme")[0]
    assert (found.cause, found.count, found.fields) == (cause, count, [field])
    assert found.title.endswith(detail)


@pytest.mark.parametrize(
    "field, labels, answers",
    [
        ("intent", "abcdeabcde", "bcdeacdeab"),
        ("urgent", [True, False] * 5, [False, True] * 5),
        ("sender", ["2024-01-05"] * 3, ["2024-01-01"] * 3),
        ("stars", [3] * 8, [2, 4] * 4),
        ("sender", NAMES, ["Di", "Ed", "Ann"]),
    ],
)
def test_scattered_mistakes_are_no_pattern(field, labels, answers):
    assert [found.cause for found in diagnosed(field, labels, answers)] == ["other"]


def test_a_remedy_leaves_out_what_the_schema_does():
    def advice(*case, **settings):
        outcome, variant = answered(*case, **settings)
        return diagnose([outcome], variant)[0].remedy

    assert "reasoning" in advice(Choice, choice(12))
    assert "reasoning" not in advice(Worked, worked("Sum.", 140))
    assert "null" not in advice(Order, order(3, 2))
    assert "null" in advice(Goods, {"name": "tea", "price": 1}, labels={"name": None})


def test_a_label_that_every_schema_contradicts_alike_is_one_to_check():
    def side(*answers):
        outcomes = (answered(Choice, choice(answer))[0] for answer in answers)
        return [each.model_copy(update={"row": row}) for row, each in enumerate(outcomes)]

    [found] = labels_to_check([side(14, 12, 12, 16), side(14, 14, 16, 16)])
    assert (found.row, found.field, found.label, found.answer) == (3, "final_choice", 14, 16)
    assert labels_to_check([side(12)]) == labels_to_check([side(*[12] * 5)] * 2) == []
