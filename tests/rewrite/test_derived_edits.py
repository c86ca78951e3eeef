"""Docstrings, long descriptions and edits of labels: what is written, and that it was measured."""

import json
import random
import re
import subprocess
import sys
from textwrap import dedent

import pytest
from pydantic import TypeAdapter, ValidationError

from schemalint.edits import (
    BoundLength,
    Describe,
    DescribeClass,
    Edit,
    EditRefused,
    MakeNullable,
    MakeRequired,
    NarrowToLabels,
    Rename,
    RenameLabels,
    SetLabels,
)
from schemalint.rewrite.editor import FileEditor, rewrite_source
from schemalint.targets.target import load_target, target_of
from tests.rewrite.generated import sample
from tests.rewrite.test_measured_is_written import imported

HEAD = '''\
from enum import Enum
from typing import Annotated, Literal, Optional

from pydantic import BaseModel, ConfigDict, Field

Named = Literal["a", "b"]


class Kind(str, Enum):
    """A kind."""

    A = "a"
    B = "b"


class Reply(BaseModel):
'''
RENAME = RenameLabels("Reply", "x", ("b", "a"), ("b", "first"))
NARROW = NarrowToLabels("Reply", "x", ("a", "b"))


@pytest.fixture
def measure(tmp_path, monkeypatch):
    """The source after some edits, and the variants with and without source, all of one schema."""

    def run(body, *edits, head=HEAD):
        source = head + "".join(f"    {line}\n" for line in body.split("\n"))
        path = tmp_path / "schema.py"
        path.write_text(source, encoding="utf-8")
        target = load_target(f"{path}:Reply")
        variants = [target.variant(edits), target_of(imported(source, monkeypatch)).variant(edits)]
        [(_, written)] = target.changes(edits)
        schema = imported(written.text, monkeypatch).model_json_schema()
        assert all(json.dumps(each.json_schema) == json.dumps(schema) for each in variants)
        stored = TypeAdapter(list[Edit])
        assert stored.validate_json(stored.dump_json(list(edits))) == list(edits)
        return written.text, variants

    return run


@pytest.mark.parametrize(
    "body, reply, value",
    [
        ('x: Literal["a", "b"]', "first", "a"),
        ("x: Named = 'b'", "first", "a"),
        ("x: Kind", "first", "a"),
        ("x: Kind = Field(description='What.')\ny: Kind = Kind.A", "b", "b"),
        ("x: Optional[Kind] = None", "first", "a"),
        ('x: Literal["a", "b"] | None', None, None),
        ("x: list[Kind] = Field(max_length=3)", ["b", "first"], ["b", "a"]),
        ('x: Annotated[Literal["a", "b"], Field(description="What.")]', "first", "a"),
        ("model_config = ConfigDict(use_enum_values=True)\nx: Kind", "first", "a"),
        ("model_config = ConfigDict(strict=True)\nx: Named", "first", "a"),
    ],
)
def test_a_renamed_label_is_mapped_back(measure, monkeypatch, body, reply, value):
    written, variants = measure(body, RENAME)
    for variant in variants:
        assert variant.schema.root["x"].label_lists == [["b", "first"]]
        assert variant.validate({"x": reply})["x"] == value
        assert variant.to_wire({"x": value}) == {"x": reply}
        with pytest.raises(ValidationError):
            variant.validate({"x": {"not": "hashable"}})
    model = imported(written, monkeypatch)
    assert model(x=value) == model.model_validate({"x": reply})
    assert model(x=reply).model_dump(mode="json")["x"] == value


@pytest.mark.parametrize("body", ["x: Named", "x: Kind"])
def test_data_keeps_its_labels_once_a_renaming_is_applied(measure, monkeypatch, body):
    applied = target_of(imported(measure(body, RENAME)[0], monkeypatch)).variant()
    [shape] = applied.shapes.options(applied.shapes.root["properties"]["x"])
    assert shape["enum"] == ["a", "b"]
    assert applied.to_wire({"x": "a"}) == {"x": "first"}


def test_the_points_of_a_scale_can_be_sent_as_words(measure):
    edit = RenameLabels("Reply", "x", (1, 2), ("poor", "good"))
    _, variants = measure("x: Literal[1, 2]", edit)
    assert [variant.validate({"x": "good"}) for variant in variants] == [{"x": 2}] * 2


def test_renaming_combines_with_other_edits(measure):
    _, variants = measure(
        "x: Kind",
        SetLabels("Reply", "x", ("a", "b", "other")),
        RenameLabels("Reply", "x", ("a", "b", "other"), ("first", "b", "none of these")),
        MakeNullable("Reply", "x"),
        Describe("Reply", "x", "first: one\nb: two"),
        Rename("Reply", "x", "y"),
    )
    assert [variant.validate({"y": "none of these"}) for variant in variants] == [
        {"x": "other"}
    ] * 2


@pytest.mark.parametrize(
    "body, good, bad",
    [
        ("x: str", "a", "c"),
        ("x: Optional[str] = None", None, "c"),
        ("x: list[str] | None = Field(default=['a'], max_length=2)", ["b"], ["c"]),
        ("x: Annotated[str, Field(description='What.')]", "b", "c"),
    ],
)
def test_free_text_is_narrowed(measure, body, good, bad):
    for variant in measure(body, NARROW)[1]:
        assert variant.validate({"x": good}) == {"x": good}
        with pytest.raises(ValidationError):
            variant.validate({"x": bad})


def test_a_list_is_bounded(measure):
    written, _ = measure("x: list[int]", BoundLength("Reply", "x", None, 3))
    assert written.endswith("x: list[int] = Field(max_length=3)\n")


@pytest.mark.parametrize(
    "body, edit, reason",
    [
        ("x: Named", RenameLabels("Reply", "x", ("a", "b"), ("b", "a")), "another label"),
        ("x: Named", RenameLabels("Reply", "x", ("a", "b"), ("c", "c")), "a name of its own"),
        ("x: Named", RenameLabels("Reply", "x", ("a", "z"), ("c", "z")), "not those"),
        ("x: Named | int", RENAME, "several types"),
        ("x: int", NARROW, "not free text"),
        ("x: str = Field(pattern='a+')", NARROW, "not free text"),
        ("x: str = 'z'", NARROW, "default"),
    ],
)
def test_refusals(measure, body, edit, reason):
    with pytest.raises(EditRefused, match=reason):
        measure(body, edit)


@pytest.mark.parametrize(
    "head, imports",
    [
        ("", "from typing import Literal\n\n"),
        ("import os\n\n", "import os\nfrom typing import Literal\n\n"),
        ("from typing import Any\n\n", "from typing import Any, Literal\n\n"),
        ("import typing as t\n\n", "import typing as t\n\n"),
        (
            future := "from __future__ import annotations\n\n",
            f"{future}from typing import Literal\n\n",
        ),
    ],
)
def test_typing_is_imported_where_isort_would(measure, head, imports):
    rest = "from pydantic import BaseModel\n\n\nclass Reply(BaseModel):\n"
    assert measure("x: str", NARROW, head=head + rest)[0].startswith(imports + rest)


PIECES = [*"\"'\\\n\n\t\r\0{}#é\u2028\u202e", '"""', "'''", "\\n", " ", "  ", "word ", "w" * 90]


@pytest.mark.parametrize("seed", range(15))
def test_any_text_stays_text(measure, seed):
    rng = random.Random(seed)
    text = "x" + "".join(rng.choices(PIECES, k=rng.choice([3, 30, 1500]))) + rng.choice(PIECES)
    _, variants = measure("x: int", Describe("Reply", "x", text), DescribeClass("Reply", text))
    assert variants[0].schema.root["x"].description == text
    assert variants[0].schema.description_of("Reply").split() == text.split()


def test_empty_text_removes_a_description(measure):
    body = '"""Old."""\n\n# A note.\nx: int = Field(description="Old.")'
    written, _ = measure(body, DescribeClass("Reply", ""), Describe("Reply", "x", ""))
    assert written.endswith("class Reply(BaseModel):\n    # A note.\n    x: int\n")


@pytest.mark.parametrize("count", [40, 77, 400])
def test_a_description_of_many_labels_can_be_edited_again(count):
    text = "\n".join(f"label_{n}: " + "what it means " * 7 + "here." for n in range(count))
    once = rewrite_source(HEAD + "    x: int\n", [Describe("Reply", "x", text)])
    assert max(map(len, once.splitlines())) <= 88
    assert "max_length" in rewrite_source(once, [BoundLength("Reply", "x", None, 1)])


LAID_OUT = '''\
class Reply(BaseModel):
    """Route a ticket.

    Choose the team that can act on it.
    """

    x: Annotated[
        Literal["a", "b"],
        BeforeValidator(
            lambda name: {"first": "a"}.get(str(name), name),
            json_schema_input_type=Literal["b", "first"],
        ),
    ] = Field(
        description=(
            "Which team.\\n"
            "first: A question about a bill, a refund or a charge that the customer "
            "does not know.\\n"
            "b: Anything else."
        ),
    )
    tags: list[
        Literal[
            "a rather long label",
            "another rather long label",
            "and yet a third one, longer still",
        ]
    ]
'''


@pytest.mark.slow
def test_the_layout_is_a_formatters(measure):
    lines = [
        "Which team.",
        "first: A question about a bill, a refund or a charge that the customer does not know.",
        "b: Anything else.",
    ]
    tags = ("a rather long label", "another rather long label", "and yet a third one, longer still")
    written, _ = measure(
        'x: Literal["a", "b"]\ntags: list[str]',
        DescribeClass("Reply", "Route a ticket.\n\nChoose the team that can act on it."),
        RENAME,
        Describe("Reply", "x", "\n".join(lines)),
        NarrowToLabels("Reply", "tags", tags),
    )
    assert written.endswith(LAID_OUT)
    command = [sys.executable, "-m", "ruff", "format", "--isolated", "-"]
    assert subprocess.run(command, input=written, capture_output=True, text=True).stdout == written


def enum(text):
    lines = (f'{line} = "{line}"' if line.isalpha() else line for line in text.split("/"))
    members = "".join(f"    {line}\n" if line else "\n" for line in lines)
    return f"class Kind(Enum):\n{members}\n\nclass Reply(BaseModel):\n    x: Kind\n"


@pytest.mark.parametrize(
    "before, order, after",
    [
        ("# 1/a/b//# 2/c/d", "dcba", "# 2/d/c//# 1/b/a"),
        ("# 1/a/b/# 2/c/d", "dcba", "# 2/d/c/# 1/b/a"),
        ("# 1/a/b//# 2/c/d", "acbd", "# 1/a//# 2/c//# 1/b//# 2/d"),
        ("# 1/a/# on b/b/c//d", "dbac", "d//# 1/# on b/b/a/c"),
        ("a/# on b/b/c", "cba", "c/# on b/b/a"),
        ("# on a/a/b/c", "cba", "c/b/# on a/a"),
        ("# on a/a/# on b/b/c", "cba", "c/# on b/b/# on a/a"),
        ("a//b//c", "cba", "c//b//a"),
    ],
)
def test_comments_stay_with_the_members_of_an_enum(before, order, after):
    assert rewrite_source(enum(before), [SetLabels("Reply", "x", tuple(order))]) == enum(after)


def test_comments_stay_with_the_labels_of_a_literal():
    def literal(text):
        lines = "".join(f"        {line}\n" for line in text.split("/"))
        return f"class Reply(BaseModel):\n    x: Literal[\n{lines}    ]\n"

    before = literal('# 1/"a",  # on a/"b",/# 2/"c",/"d",')
    after = literal('# 2/"d",/"c",/# 1/"b",/"a",  # on a')
    assert rewrite_source(before, [SetLabels("Reply", "x", tuple("dcba"))]) == after


@pytest.mark.parametrize(
    "header, before, edit, after",
    [
        (
            "@dataclass\nclass R:",
            "x: int = 0",
            Describe("R", "x", "D"),
            'x: Annotated[int, Field(description="D")] = 0',
        ),
        ("@dataclass\nclass R:", "x: int = 0", MakeRequired("R", "x"), "x: int"),
        (
            "@dataclass\nclass R:",
            "x: Annotated[str, 1] = field(repr=False)",
            BoundLength("R", "x", 1, 2),
            "x: Annotated[str, 1, Field(min_length=1, max_length=2)] = field(repr=False)",
        ),
        (
            "class R(TypedDict):",
            "x: NotRequired[int]",
            Describe("R", "x", "D"),
            'x: NotRequired[Annotated[int, Field(description="D")]]',
        ),
        ("class R(TypedDict):", "x: NotRequired[int]", MakeRequired("R", "x"), "x: int"),
        (
            "class R(TypedDict):",
            "x: NotRequired[int]",
            MakeNullable("R", "x"),
            "x: NotRequired[int | None]",
        ),
        ("class R(TypedDict, total=False):", "x: int", MakeRequired("R", "x"), "x: Required[int]"),
        (
            "class R(TypedDict):",
            'x: Annotated[int, 0, "C"]',
            Describe("R", "x", "D"),
            'x: Annotated[int, 0, "D"]',
        ),
        (
            "import langgraph\nclass R(TypedDict):",
            "x: int",
            Describe("R", "x", "D"),
            'x: Annotated[int, ..., "D"]',
        ),
    ],
)
def test_a_plain_class_keeps_its_settings_in_annotations(header, before, edit, after):
    editor = FileEditor(dedent(f"{header}\n    {before}\n"))
    editor.apply(edit, editor.index.find_class("R"), ["x"], plain=True)
    assert editor.text().endswith(f"\n    {after}\n")


@pytest.mark.parametrize("seed", range(20))
def test_they_are_written_into_classes_of_any_style(seed, tmp_path, monkeypatch):
    made, path = sample(random.Random(seed)), tmp_path / "schema.py"
    path.write_bytes(made.source.encode())
    target = load_target(f"{path}:Reply")
    edits = [DescribeClass(name, "One.\n\nTwo.") for name in target.schema.objects]
    for field in target.schema.root.fields:
        if field.labels:
            names = tuple(f"{field.name} {label}, at length" for label in field.labels)
            edits.append(RenameLabels("Reply", field.name, field.labels, names))
        elif field.node.keys() <= {"type", "title", "description"} and field.kind == "text":
            edits.append(NarrowToLabels("Reply", field.name, (made.values[field.name], "z" * 60)))
        edits.append(Describe("Reply", field.name, "a: One.\nb: Two."))
    variant = target.variant(edits)
    [(_, written)] = target.changes(edits)
    assert imported(written.text, monkeypatch).model_json_schema() == variant.json_schema
    assert variant.validate(variant.to_wire(made.values)) == made.values
    assert sorted(re.findall("# .*", written.text)) == sorted(re.findall("# .*", made.source))
    assert written.text.count("\r") in (0, written.text.count("\n"))
