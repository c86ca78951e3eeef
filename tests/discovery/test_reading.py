import json
import runpy

import pytest

from schemalint.discovery import discover_class

CLASSES = '''
from enum import Enum
from typing import Annotated, ClassVar, Literal, Optional
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, field_validator
from pydantic.alias_generators import to_camel
from pydantic.json_schema import SkipJsonSchema

Share = Annotated[float, Field(ge=0, le=1, description="A share.")]

class Tone(str, Enum):
    CALM = "calm"
    ANGRY = "angry"

class Base(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, use_attribute_docstrings=True)
    main_tone: Tone
    size: int

class Thought(BaseModel):
    inner_voice: str = Field(validation_alias=AliasChoices("thinking", "inner_voice"))

class Review(Base, Thought):
    limit: ClassVar[int] = 3
    _cache: int = 0
    key: SkipJsonSchema[int] = 0
    share: Share
    size: Optional[Literal[1, 2]] = None
    """How large."""

    @field_validator("share")
    @classmethod
    def check(cls, value, info):
        assert info.data["size"] > 7 and value in {1, 2} and 0 < value
        return value
'''


@pytest.mark.slow
def test_a_class_reads_as_pydantic_builds_it(project):
    path = project.write({"app.py": CLASSES}).root / "app.py"
    (schema,) = discover_class(path, "Review").schemas
    real = runpy.run_path(str(path))["Review"].model_json_schema()
    assert [(f.wire_name, f.description) for f in schema.fields] == [
        (name, field.get("description")) for name, field in real["properties"].items()
    ]
    assert [f.wire_name for f in schema.fields if f.required] == real["required"]
    fields = {field.name: field for field in schema.fields}
    assert fields["main_tone"].type.labels == ("calm", "angry")
    assert fields["share"].constraints == {"ge": 0, "le": 1}
    assert fields["size"].inherited and fields["size"].type.nullable
    assert [(v.fields, v.reads, v.allowed, v.bounds) for v in schema.validators] == [
        (("share",), ("size",), (1, 2), (0,))
    ]


def test_other_kinds(project):
    source = """
        from dataclasses import dataclass
        from typing import Required, TypedDict
        from pydantic import RootModel, create_model

        @dataclass
        class Point:
            x: int
            y: int = 0

        class Box(TypedDict, total=False):
            corner: Required[Point]
            name: str

        class Boxes(RootModel[list[Box]]): ...

        llm.with_structured_output(create_model("Shelf", boxes=(Boxes, ...)))
    """
    found = project.write({"app.py": source}).schemas()
    assert {name: (s.kind, [f.required for f in s.fields]) for name, s in found.items()} == {
        "Point": ("dataclass", [True, False]),
        "Box": ("typeddict", [True, False]),
        "Boxes": ("pydantic", []),
        "Shelf": ("create_model", [True]),
    }


def test_a_literal_schema_keeps_its_lines(project):
    source = """\
        import openai
        PART = {"type": "object", "properties": {"size": {"type": "integer", "minimum": 1}}}
        FORMAT = {"strict": True, "json_schema": {"name": "order", "schema": {
            "properties": {"part": PART},
        }}}
        openai.chat.completions.create(response_format=FORMAT)
    """
    found = project.write({"app.py": source}).schemas()
    assert found["order"].calls[0].misplaced_strict.line == 3
    assert found["order"].fields[0].place.line == 4
    assert found["part"].fields[0].constraints == {"ge": 1}


def test_a_json_file_is_read_when_named(project):
    schema = {"properties": {"self": {"$ref": "#"}, "a": {"enum": ["x"]}}, "required": ["a"]}
    tool = {"function": {"name": "pick", "strict": True, "parameters": schema}}
    project.write({"tool.JSON": json.dumps(tool, indent=1).encode("utf-8-sig")})
    assert project.schemas() == {}
    found = project.schemas("tool.JSON")["pick"]
    assert [(f.name, f.place.line, f.required) for f in found.fields] == [
        ("self", 7, False),
        ("a", 10, True),
    ]
    assert found.calls[0].strict
