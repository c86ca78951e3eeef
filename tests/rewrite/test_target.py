import json
from enum import Enum
from pathlib import Path
from textwrap import dedent

import pytest
from pydantic import BaseModel, ValidationError, create_model, field_validator

from schemalint import edits as e
from schemalint.edits import EditRefused
from schemalint.errors import SchemalintError
from schemalint.targets.applying import final_plan
from schemalint.targets.target import load_target, target_of

HEADER = "from enum import *\nfrom typing import *\nfrom pydantic import *\n"
GUARDED = """
def at_most_limit(value, info):
    return min(value, info.data["limit"])

class Base(BaseModel):
    inherited: str

class A(Base):
    low: int
    high: int
    limit: int
    capped: Annotated[int, AfterValidator(at_most_limit)]
    raw: str = Field(alias="RAW")
    shown: str
    free: Literal["x", "y"]

    @field_validator("high")
    @classmethod
    def above_low(cls, value, info):
        assert value > info.data["low"]
        return value

    @model_validator(mode="before")
    @classmethod
    def tidy(cls, data):
        return {**data, "RAW": data["RAW"].strip()}

    def show(self):
        return self.shown
"""


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def in_file(text, file="schema.py"):
    Path(file).write_text(HEADER + dedent(text))
    return load_target(f"{file}:A")


def without_source(text):
    namespace = {"__name__": "notebook"}
    exec(HEADER + dedent(text), namespace)
    namespace["A"].model_rebuild(_types_namespace=namespace)
    return target_of(namespace["A"])


@pytest.mark.parametrize(
    "edit, reason",
    [
        (e.Move("A", "high", "low"), "above_low depends on it"),
        (e.Move("A", "low", None), "above_low depends on it"),
        (e.Move("A", "limit", None), "depends on it"),
        (e.RemoveField("A", "low"), "above_low depends on it"),
        (e.RemoveField("A", "high"), "above_low depends on it"),
        (e.RemoveField("A", "shown"), "show depends on it"),
        (e.MakeNullable("A", "high"), "above_low depends on it"),
        (e.Rename("A", "raw", "text"), "tidy depends on it"),
        (e.Rename("A", "free", "RAW"), "taken by A.raw"),
        (e.Rename("A", "free", "raw"), "taken by A.raw"),
        (e.AddField("A", "RAW", None), "taken by A.raw"),
        (e.AddField("A", "low", None), "exists already"),
        (e.AddField("A", "show", None), "method|JSON Schema"),
        (e.Move("A", "inherited", None), "inherited"),
        (e.AddField("A", "why", "inherited"), "inherited"),
        (e.Describe("A", "inherited", "x"), "inherited"),
        (e.Move("A", "missing", None), "no field missing"),
        (e.SetLabels("A", "free", ("x",)), "can't be dropped"),
        (e.SetLabels("A", "free", ("x", "y", 3)), "others' type"),
    ],
)
def test_unsafe_edits_are_refused_with_and_without_source(edit, reason):
    with pytest.raises(EditRefused, match=reason):
        in_file(GUARDED).variant([edit])
    if "depends" in reason:
        with pytest.raises(EditRefused, match="may depend on it"):
            without_source(GUARDED).variant([edit])


@pytest.mark.parametrize("make", [in_file, without_source])
def test_safe_edits_keep_the_validators(make):
    edits = [
        e.Move("A", "free", "high"),
        e.AddField("A", "why", "low"),
    ]
    # Without source, nothing shows which keys `tidy` reads.
    low = "least" if make is in_file else "low"
    edits += [e.Rename("A", "low", low)] if make is in_file else []
    variant = make(GUARDED).variant(edits)
    same = {"inherited": "", "why": "", "free": "x", "high": 2, "limit": 5, "shown": ""}
    reply = {**same, low: 1, "capped": 9, "RAW": " r "}
    assert variant.validate(reply) == {**same, "low": 1, "capped": 5, "raw": "r"}
    assert variant.wire_name("A", "low") == low
    for bad in ({**reply, low: 3}, {**reply, low: "?"}, same, None):
        with pytest.raises(ValidationError):
            variant.validate(bad)


@pytest.mark.parametrize("make", [in_file, without_source])
def test_recursive_and_inner_models(make):
    text = """
    class A(BaseModel):
        class Leaf(BaseModel):
            size: int
        leaves: dict[str, Leaf]
        branches: list["A"]
    """
    edits = [e.Rename("Leaf", "size", "n"), e.Move("A", "branches", "leaves")]
    variant = make(text).variant(edits)
    values = {"leaves": {}, "branches": [{"leaves": {"size": {"size": 1}}, "branches": []}]}
    reply = variant.to_wire(values)
    assert json.dumps(reply) == (
        '{"branches": [{"branches": [], "leaves": {"size": {"n": 1}}}], "leaves": {}}'
    )
    assert variant.validate(reply) == values


def test_values_are_json_data_with_no_field_left_out():
    text = """
    import dataclasses, datetime
    @dataclasses.dataclass
    class Span:
        start: datetime.date
    class Kind(Enum):
        ONE = "one"
    class A(BaseModel):
        model_config = ConfigDict(strict=True, serialize_by_alias=True)
        hidden: Kind = Field(exclude=True, serialization_alias="other")
        spans: tuple[Span, ...]
        tags: RootModel[list[str]]
    """
    reply = {"hidden": "one", "spans": [{"start": "2020-01-02"}], "tags": ["a"]}
    assert in_file(text).variant().validate(reply) == reply


def test_edits_reach_models_and_labels_in_other_files():
    Path("labels.py").write_text(
        HEADER + 'Size = Literal["s", "l"]\nclass Kind(StrEnum):\n    x = auto()\n    y = auto()\n'
    )
    Path("parts.py").write_text(HEADER + "class Part(BaseModel):\n    name: str\n")
    target = in_file(
        """
        import parts
        from labels import Kind as Sort, Size
        class A(BaseModel):
            part: parts.Part
            kind: Sort
            size: Size | None
        """
    )
    edits = [
        e.AddField("Part", "quote", "name"),
        e.SetLabels("A", "kind", ("y", "x", "not sure")),
        e.SetLabels("A", "size", ("l", "s")),
    ]
    written = {new.path.name: new.text.removeprefix(HEADER) for _, new in target.changes(edits)}
    assert written == {
        "parts.py": "class Part(BaseModel):\n    quote: str\n    name: str\n",
        "labels.py": 'Size = Literal["l", "s"]\nclass Kind(StrEnum):\n'
        '    y = auto()\n    x = auto()\n    not_sure = "not sure"\n',
    }


def test_an_edit_with_a_side_effect_on_the_schema_is_refused():
    text = 'Size = Literal["s", "l"]\nclass A(BaseModel):\n    a: Size\n    b: Size'
    with pytest.raises(EditRefused, match="would not have the edited JSON Schema"):
        in_file(text).variant([e.SetLabels("A", "a", ("l", "s"))])


def test_removing_a_field_drops_the_models_that_only_it_used():
    text = "class B(BaseModel):\n    x: int\nclass A(BaseModel):\n    steps: list[B]\n    y: int"
    assert "$defs" not in in_file(text).variant([e.RemoveField("A", "steps")]).json_schema


def test_a_definition_inside_a_string_does_not_confuse_reloading():
    text = 'PROMPT = """Like:\n\nclass A:\n\ndef f"""\n\nclass A(BaseModel):\n    a: str = PROMPT'
    schema = in_file(text).variant([e.AddField("A", "why", "a")]).json_schema
    assert schema["properties"]["a"]["default"] == "Like:\n\nclass A:\n\ndef f"


@pytest.mark.slow
def test_attribute_docstrings_stay_with_their_fields():
    text = """
    class A(BaseModel, use_attribute_docstrings=True):
        a: int
        "About a."
        b: int
        "About b."
    """
    variant = in_file(text).variant([e.Move("A", "b", "a"), e.AddField("A", "why", "a")])
    descriptions = [each.get("description") for each in variant.json_schema["properties"].values()]
    assert descriptions == ["About b.", None, "About a."]


def test_a_model_that_defers_its_build():
    text = """
    class Base(BaseModel, defer_build=True):
        def method(self): ...
    class A(Base):
        a: int
    """
    assert in_file(text).variant([e.Rename("A", "a", "b")]).validate({"b": 1}) == {"a": 1}


def test_the_fingerprint_follows_the_class_and_its_validators_only():
    fingerprint = in_file(GUARDED).fingerprint
    unrelated = f"import os\nX = 1  # note\n{GUARDED}\nprint(A, X)\n".replace('"low"', "'low'")
    assert in_file(unrelated, "renamed.py").fingerprint == fingerprint
    for old, new in [("value >", "value >="), ("min(", "max("), ("shown: str", "shown: int")]:
        assert in_file(GUARDED.replace(old, new)).fingerprint != fingerprint
    assert without_source(GUARDED).fingerprint == without_source(unrelated).fingerprint
    assert (
        without_source(GUARDED).fingerprint
        != without_source(GUARDED.replace("min(", "max(")).fingerprint
    )


def test_classes_with_no_statement_get_variants_but_no_plan():
    edits = [e.AddField("A", "why", "x")]
    for target in (
        target_of(create_model("A", x=int)),
        in_file('A = create_model("A", x=int)'),
    ):
        assert list(target.variant(edits).json_schema["properties"]) == ["why", "x"]
        assert list(target.model.model_fields) == ["x"]
        assert final_plan(target, edits) is None


class Mood(Enum):
    GOOD = "good"
    BAD = "bad"


SEEN = []


class Review(BaseModel):
    mood: Mood

    @field_validator("mood")
    @classmethod
    def record(cls, value):
        SEEN.append(value)
        return value


@pytest.mark.slow
def test_an_imported_class_is_validated_in_memory_and_rewritten_in_its_file():
    target, edits = (
        target_of(Review),
        [e.SetLabels("Review", "mood", ("bad", "good", "ok"))],
    )
    for label in ("bad", "ok"):
        assert target.variant(edits).validate({"mood": label}) == {"mood": label}
    assert SEEN == [Mood.BAD, "ok"]
    ((_, new),) = target.changes(edits)
    assert '    BAD = "bad"\n    GOOD = "good"\n    OK = "ok"\n' in new.text


def test_only_models_are_targets():
    with pytest.raises(SchemalintError, match="not a Pydantic 2 model"):
        target_of(dict)
