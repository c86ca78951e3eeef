"""Edits to a field's structure, with source and without. The user's code sees the old values."""

import json
from pathlib import Path

import pytest
from pydantic import TypeAdapter, ValidationError

from schemalint import edits as e
from schemalint.edits import EditRefused
from schemalint.targets.target import load_target, logged_target, target_of
from tests.rewrite.runs import make_run, schemalint
from tests.rewrite.test_measured_is_written import imported

HEAD = """\
from enum import Enum
from typing import Annotated, Literal, Optional

from pydantic import BaseModel, BeforeValidator, Field


class Kind(Enum):
    A = "a"
    B = "b"


class Reply(BaseModel):
"""
NAME = e.NameNull("Reply", "x", "not stated")
OPTIONAL = e.MakeOptional("Reply", "x")
PATTERN = e.SetPattern("Reply", "x", r"^\d{4}-[A-Z]+$")
RELABEL = e.RenameLabels("Reply", "x", ("a", "b"), ("one", "b"))
REQUIRED, UNSET = e.MakeRequired("Reply", "x"), "reply.model_dump(exclude_unset=True)"
EARLY, READ = "BeforeValidator", "\ndef read(reply: Reply):\n    "
LABELS = {"a": "a", "b": "b", "not stated": None}


@pytest.fixture
def applied(project, monkeypatch):
    """Apply some edits. It gives the written class, and the variants with and without source."""

    def apply(field, *edits):
        source = f"{HEAD}    {field}\n"
        project.write({"app.py": source})
        targets = load_target("app.py:Reply"), target_of(imported(source, monkeypatch))
        variants = [target.variant(edits) for target in targets]
        assert schemalint("apply", make_run(edits, "app.py:Reply"), "--yes").exit_code == 0
        written = imported(Path("app.py").read_text(), monkeypatch)
        sent = json.dumps(written.model_json_schema())
        assert [json.dumps(each.json_schema) for each in variants] == [sent, sent]
        return written, variants

    return apply


@pytest.mark.parametrize(
    "field, values",
    [
        ('x: Literal["a", "b"] | None', LABELS),
        ('x: Literal["a", "b", None]', LABELS),
        ("x: Optional[Kind] = None", LABELS),
        ("x: Kind | None = Field(None, description='What.')", LABELS),
        ("x: Annotated[Kind | None, Field(description='What.')]", LABELS),
        ("x: bool | None", {"yes": True, "no": False, "not stated": None}),
        ("x: Literal[1, 2] | None", {"1": 1, "2": 2, "not stated": None}),
    ],
)
@pytest.mark.slow
def test_null_is_sent_as_a_label(applied, field, values):
    written, variants = applied(field, NAME)
    node = variants[0].json_schema["properties"]["x"]
    assert (node["enum"], node["type"], "anyOf" in node) == (list(values), "string", False)
    for name, value in values.items():
        assert written.model_validate({"x": name}).model_dump(mode="json") == {"x": value}
        assert written(x=value) == written(x=name)
        for variant in [*variants, load_target("app.py:Reply").variant()]:
            assert variant.validate({"x": name}) == {"x": value}
            assert variant.to_wire({"x": value}) == {"x": name}
            assert variant.shapes.is_nullable(variant.shapes.root["properties"]["x"])


@pytest.mark.slow
def test_text_that_says_nothing_is_read_as_null(applied):
    written, variants = applied("x: str | None = None", NAME)
    assert variants[0].json_schema["properties"]["x"]["type"] == "string"
    for text in ("Not stated.", "N/A", "", None, "Nancy", "none left"):
        value = text if text in ("Nancy", "none left") else None
        assert written(x=text).x == value
        assert [each.validate({"x": text}) for each in variants] == [{"x": value}] * 2
    assert variants[0].shapes.is_nullable(variants[0].shapes.root["properties"]["x"])


@pytest.mark.slow
def test_a_name_for_null_combines_with_other_edits(applied):
    before = e.MakeNullable("Reply", "x"), e.SetLabels("Reply", "x", ("b", "a"))
    after = e.Describe("Reply", "x", "What."), e.Rename("Reply", "x", "y"), OPTIONAL
    _, variants = applied('x: Literal["a", "b"]', *before, NAME, *after)
    for reply in ({"y": "not stated"}, {}):
        assert [each.validate(reply) for each in variants] == [{"x": None}] * 2


def test_a_logged_schema_gets_the_label_in_its_own_form(project):
    project.write({"app.py": f"{HEAD}    x: Literal['a', 'b'] | None\n"})
    logged = {"properties": {"x": {"type": ["string", "null"], "enum": ["a", "b", None]}}}
    variant = logged_target(logged, "Reply", load_target("app.py:Reply")).variant([NAME])
    assert variant.json_schema["properties"]["x"] == {"type": "string", "enum": list(LABELS)}
    assert variant.validate({"x": "not stated"}) == {"x": None}


@pytest.mark.parametrize(
    "field",
    ["x: int | None", "x: int | None = Field(..., gt=0)", "x: Kind | None = Field(title='T')"],
)
def test_a_nullable_field_can_be_left_out(applied, field):
    written, variants = applied(field, OPTIONAL)
    assert written().x is None and "required" not in variants[0].json_schema
    assert [each.validate({}) for each in variants] == [{"x": None}] * 2


@pytest.mark.parametrize("field", ["x: str", "x: str | None = Field(None, max_length=20)"])
@pytest.mark.slow
def test_a_text_is_held_to_a_pattern(applied, field):
    _, variants = applied(field, PATTERN)
    for variant in variants:
        assert variant.validate({"x": "2024-AB"}) == {"x": "2024-AB"}
        with pytest.raises(ValidationError):
            variant.validate({"x": "AB"})


@pytest.mark.parametrize(
    "field, edits, reason",
    [
        ("x: Kind", [NAME], "not one type or null"),
        ("x: float | None", [NAME], "not a list of labels"),
        ("x: list[Kind] | None", [NAME], "not a list of labels"),
        ("x: Kind | None", [e.NameNull("Reply", "x", "a")], "a name of its own"),
        ("x: str | None", [NAME, PATTERN], "takes no constraint"),
        ("x: int", [OPTIONAL], "required and nullable"),
        ("x: str = 'none'", [PATTERN], "does not match"),
        ("x: str", [e.SetPattern("Reply", "x", "(")], "not valid"),
        ("x: str", [e.SetPattern("Reply", "x", "(?=a)")], "does not load"),
        ("x: str\nSHOT = Reply(x='AB')", [PATTERN], "could not hold"),
        ("x: str = ''", [e.BoundLength("Reply", "x", 5, None)], "not within the bounds"),
        ("x: str | None = 'Unknown'", [NAME], "would be read as null"),
        ("x: str | None\nNO_ALLERGY = Reply(x='none')", [NAME], "could not hold"),
        (f"x: str | None{READ}return reply.x == 'unknown'", [NAME], "compares `x` with 'unknown'"),
        (f"x: str | None{READ}return reply.x.lower() in ('nil', 'none')", [NAME], "with 'none'"),
        (f"x: str | None{READ}match reply.x:\n        case 'N/A': pass", [NAME], "with 'N/A'"),
        (f"x: str{READ}return reply.x in frozenset(['TBD'])", [PATTERN], "with 'TBD'"),
        (f"x: str{READ}return reply.x == Kind('TBD')", [PATTERN], "with 'TBD'"),
        (f"x: str{READ}return 'TBD' != reply.x", [PATTERN], "with 'TBD'"),
        (f"x: str | None = None{READ}row.update({UNSET})", [REQUIRED], "are unset"),
        (f"x: Kind | None = Field(None){READ}row.update({UNSET})", [NAME], "are unset"),
        (f"x: str | None{READ}return {UNSET}['x']", [OPTIONAL], "are unset"),
        (
            f"x: list[str] = []{READ}row.update({UNSET[:-1]}, exclude_none=True))",
            [REQUIRED],
            "unset",
        ),
        (f"x: int = 1{READ}return reply.model_dump(exclude_defaults=True)", [REQUIRED], "unset"),
        ("x: int = 1\n    def given(self): return self.model_fields_set", [REQUIRED], "are unset"),
        (f"x: str{READ}Reply.model_validate_json(open('old').read())", [PATTERN], "no model was"),
        (f"x: Annotated[Kind | None, {EARLY}(lambda v: v or 'a')]", [NAME], "reads `x` as it is"),
        (f"x: Annotated[Kind, {EARLY}(str.lower)]", [RELABEL], "reads `x` as it is"),
    ],
)
def test_what_does_not_fit_is_refused(project, field, edits, reason):
    project.write({"app.py": f"{HEAD}    {field}\n"})
    with pytest.raises(EditRefused, match=reason):
        load_target("app.py:Reply").variant(edits)


@pytest.mark.parametrize(
    "field, edit",
    [
        (f"x: Literal['none', 'b'] | None = 'none'{READ}return reply.x == 'none'", NAME),
        (f"x: str | None{READ}return reply.x in (None, '', 'Nancy') or 'none' in reply.x", NAME),
        (f"x: str{READ}return reply.x > '2024' or reply.x.lower() == '2024-ab'", PATTERN),
        (f"x: Kind | None = Field(description='What.'){READ}row.update({UNSET})", NAME),
        (f"x: str | None = None{READ}row.update({UNSET[:-1]}, exclude_none=True))", REQUIRED),
    ],
)
def test_a_use_that_still_works_refuses_nothing(project, field, edit):
    project.write({"app.py": f"{HEAD}    {field}\n"})
    assert load_target("app.py:Reply").changes([edit])


def test_a_json_schema_takes_the_edits_that_need_no_mapping(project):
    schema = {"properties": {"x": {"type": ["string", "null"]}}, "required": ["x"]}
    project.write({"Reply.json": json.dumps(schema)})
    sent = load_target("Reply.json").variant([PATTERN, OPTIONAL]).json_schema
    assert sent["properties"]["x"]["pattern"] == PATTERN.pattern and "required" not in sent
    project.write({"app.py": "def read(reply):\n    return reply['x']\n"})
    for edit in (NAME, OPTIONAL):
        with pytest.raises(EditRefused):
            load_target("Reply.json").variant([edit])


def test_the_edits_can_be_stored():
    stored, edits = TypeAdapter(list[e.Edit]), [NAME, OPTIONAL, PATTERN]
    assert stored.validate_json(stored.dump_json(edits)) == edits
