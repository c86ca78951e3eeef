"""Edits on a WireSchema, with no class rewritten or loaded."""

import json
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, RootModel, ValidationError
from pydantic.dataclasses import dataclass
from pydantic.json_schema import SkipJsonSchema

from schemalint import edits as e
from schemalint.edits import EditRefused, Effect
from schemalint.schema.wire import WireField, WireObject, WireSchema
from schemalint.targets.live import edited_reader
from schemalint.targets.pydantic_class import PydanticTarget, sent_objects


class Mood(Enum):
    GOOD = "good"
    BAD = "bad"


@dataclass
class Span:
    start: int = Field(alias="from")


class Step(BaseModel):
    text: str


class Reply(BaseModel):
    reasoning_steps: list[Step]
    thought: Annotated[str, Field(max_length=9)] | None = Field(None, alias="rationale")
    mood: Mood
    moods: list[Mood]
    reason: Literal["late", "lost"] = Field(description="Why.")
    price: Decimal
    paid: bool
    day: date
    span: Span
    hidden: SkipJsonSchema[int] = 0


TARGET = PydanticTarget(Reply, None)
SCHEMA = TARGET.schema


def test_fields_are_read_from_the_json_schema():
    root = SCHEMA.root
    kinds = " ".join(field.kind for field in root.fields if field.sent)
    assert kinds == "list text label list label number flag text object"
    thought = root["thought"]
    assert (thought.wire_name, thought.required) == ("rationale", False)
    assert thought.nullable and thought.bounded
    assert (root["reason"].labels, root["reason"].description) == (("late", "lost"), "Why.")
    assert [f.objects for f in root.fields if f.objects] == [("Step",), ("Span",)]


def test_reasoning_is_text_or_steps_by_either_name_and_any_text_that_is_added():
    added = [e.AddField("Reply", "notes", None), e.AddField("Reply", "odds", None, "float")]
    thinking = [field.name for field in SCHEMA.edited(added).root.fields if field.is_reasoning]
    assert thinking == ["reasoning_steps", "thought", "notes"]


def test_editing_leaves_the_original_alone_and_shared_labels_change_everywhere():
    before = json.dumps(SCHEMA.json_schema)
    edited = SCHEMA.edited(
        [
            e.SetLabels("Reply", "moods", ("bad", "good")),
            e.BoundLength("Reply", "thought", 1, None),
            e.RemoveField("Reply", "reasoning_steps"),
        ]
    )
    assert edited.root["mood"].labels == ("bad", "good")
    assert list(edited.objects) == ["Reply", "Span"]
    assert json.dumps(SCHEMA.json_schema) == before
    assert SCHEMA.root["mood"].labels == ("good", "bad")


@pytest.mark.parametrize(
    "edit, reason",
    [
        (e.Describe("Reply", "hidden", "x"), "not in the JSON Schema"),
        (e.Describe("Span", "start", "x"), "no fields of its own"),
        (e.Describe("Other", "x", "x"), "no class Other"),
        (e.RemoveField("Step", "text"), "the only field"),
        (e.BoundLength("Reply", "paid", 1, 2), "neither text nor a list"),
        (e.BoundLength("Reply", "thought", 2, 1), "no length"),
        (e.SetLabels("Reply", "day", ("a",)), "one list of labels"),
    ],
)
def test_an_edit_that_does_not_apply_is_refused(edit, reason):
    with pytest.raises(EditRefused, match=reason):
        SCHEMA.edited([edit])


def test_labels_allow_more_values_only_if_one_is_new():
    assert SCHEMA.effects(e.SetLabels("Reply", "moods", ("bad", "good"))) == {Effect.LABEL_ORDER}
    assert Effect.MORE_VALUES in SCHEMA.effects(e.SetLabels("Reply", "mood", ("good", "bad", "ok")))


def test_names_and_order_are_checked_without_types():
    owner = WireObject.of("A", {"a": [], "b": ["B"]})
    for edit in (e.AddField("A", "c", "b"), e.Rename("A", "a", "z"), e.Move("A", "a", None)):
        owner = edit.arrange(owner)
    assert [field.keys for field in owner.fields] == [("c",), ("B",), ("z", "a")]
    with pytest.raises(EditRefused, match=r"taken by A\.b"):
        e.Rename("A", "a", "B").arrange(owner)


def test_edits_to_a_new_field_merge_into_it():
    merged = e.AddField("A", "why", "x")
    for later in (e.Describe("A", "why", "D"), e.BoundLength("A", "why", 1, 2)):
        merged = later.merged_with(merged)
    assert e.Rename("A", "why", "how").merged_with(merged) == e.AddField(
        "A", "how", "x", "str", "D", 1, 2
    )
    assert e.Move("A", "why", None).merged_with(merged) is None


def test_keywords_in_an_order_of_their_own_keep_it():
    node = {"type": "string", "title": "A"}
    owner = WireObject("S", (WireField("a", ("a",), node),))
    schema = WireSchema({"type": "object", "properties": {"a": node}}, {"S": owner})
    assert json.dumps(schema.edited([e.Describe("S", "a", "D")]).json_schema) == (
        '{"type": "object", "properties": {"a": {"type": "string", "title": "A", '
        '"description": "D"}}, "required": ["a"]}'
    )


def test_values_go_on_the_wire_under_the_aliases_of_a_dataclass_and_through_a_root_model():
    assert TARGET.variant().to_wire({"span": {"start": 1}}) == {"span": {"from": 1}}
    variant = PydanticTarget(RootModel[list[Step]], None).variant([e.Rename("Step", "text", "t")])
    assert variant.to_wire({"root": [{"text": "a"}]}) == {"root": [{"t": "a"}]}


def test_a_class_in_memory_follows_a_kind_of_edit_that_it_does_not_know():
    class AtMostNine(e.MakeNullable):
        def change(self, node, definitions):
            node["maximum"] = 9

    class Score(BaseModel):
        points: int

    target = PydanticTarget(Score, None)
    edited = target.schema.edited([AtMostNine("Score", "points")])
    bounded = edited_reader(target.reader, *map(sent_objects, (target.schema, edited))).model
    assert bounded(points=9).points == 9
    with pytest.raises(ValidationError):
        bounded(points=10)
