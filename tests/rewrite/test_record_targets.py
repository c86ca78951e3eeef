"""A dataclass and a TypedDict as targets."""

from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import ValidationError

from schemalint.edits import AddField, BoundLength, Describe, EditRefused, Move, Rename, SetLabels
from schemalint.targets.applying import MeasuredClass, final_plan
from schemalint.targets.target import load_target, target_of

DATACLASS = '''\
from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Order:
    """An order."""

    kind: Literal["new", "return"]
    lines: list["Line"] = field(default_factory=list)

    def __post_init__(self):
        if len(self.lines) > 2:
            raise ValueError("too many")


@dataclass
class Line:
    count: int
'''
TYPED_DICT = """\
from __future__ import annotations

from typing import Literal, NotRequired, TypedDict


class Order(TypedDict):
    kind: Literal["new", "return"]
    lines: NotRequired[list[Line]]


class Line(TypedDict):
    count: int
"""
EDITS = [
    AddField("Order", "reasoning", "kind", description="Think.", max_length=90),
    Rename("Order", "kind", "category"),
    SetLabels("Order", "kind", ("return", "new")),
    BoundLength("Order", "lines", None, 5),
    Describe("Line", "count", "How many."),
    Rename("Line", "count", "quantity"),
]


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        Path("pyproject.toml").touch()
        Path("order.py").write_text(text)
        return load_target("order.py:Order")

    return load


@pytest.mark.parametrize("text", [DATACLASS, TYPED_DICT])
@pytest.mark.slow
def test_the_applied_class_has_the_measured_schema_and_its_old_attributes(load, text):
    target = load(text)
    variant = target.variant(EDITS)
    assert list(variant.json_schema["properties"]) == ["reasoning", "category", "lines"]
    reply = {"reasoning": "So.", "category": "new", "lines": [{"quantity": 2}]}
    assert variant.validate(reply) == {"reasoning": "So.", "kind": "new", "lines": [{"count": 2}]}
    plan = final_plan(target, EDITS)
    MeasuredClass(Path("run"), plan).rewrite(EDITS).write()
    assert load_target("order.py:Order").variant().json_schema == variant.json_schema
    assert MeasuredClass(Path("run"), plan).has(plan)


def test_post_init_runs_and_a_default_keeps_its_place(load):
    target = load(DATACLASS)
    with pytest.raises(ValidationError, match="too many"):
        target.variant().validate({"kind": "new", "lines": [{"count": 1}] * 3})
    with pytest.raises(EditRefused):
        target.variant([Move("Order", "lines", "kind")])


def test_a_constant_that_constructs_the_dataclass_is_mended(load):
    target = load(f'{DATACLASS}\n\nSHOT = Order(kind="new")\n')
    assert '+SHOT = Order(reasoning="...", kind="new")' in final_plan(target, EDITS[:1]).patch


def test_langchains_descriptions_are_read_and_written_in_its_way(load):
    target = load(
        "from typing import Annotated, TypedDict\n\n\n"
        'class Order(TypedDict):\n    kind: Annotated[str, ..., "What it is."]\n    count: int\n'
    )
    assert target.schema.root["kind"].description == "What it is."
    ((_, new),) = target.changes([Describe("Order", "count", "How many.")])
    assert 'count: Annotated[int, ..., "How many."]' in new.text


def test_a_dataclass_with_no_source_is_measured_without_a_patch():
    @dataclass
    class Local:
        count: int

    target, edits = target_of(Local), [Rename("Local", "count", "quantity")]
    assert target.variant(edits).validate({"quantity": 2}) == {"count": 2}
    assert final_plan(target, edits) is None
