import json
import re

import pytest

from schemalint.rules.constructs import CONSTRUCTS
from schemalint.rules.profiles import all_inferences, all_routes
from schemalint.rules.registry import find_rule
from tests.rules.schemas import module

REFUSALS = ("--select", "SCL30,SCL310,SCL311")
SDKS = ("openai", "anthropic", "gemini")
FORBID, ALLOW = (
    f"model_config = ConfigDict(extra='{mode}'); a: str" for mode in ("forbid", "allow")
)


@pytest.mark.parametrize(
    ("fields", "refused_by"),
    [
        ("a: str; b: str | None = None; c: list[Step]; d: datetime", ""),
        ("a: dict[str, int] | None", "openai anthropic gemini"),
        (ALLOW, "openai gemini"),
        (FORBID, "gemini"),
        ("a: Any", "openai anthropic"),
        ("a: list", "openai anthropic"),
        ("a: int = Field(ge=0, le=9); b: str = Field(pattern='^a$', max_length=9)", ""),
        ("a: list[Annotated[int, Field(lt=9)]]", "gemini"),
        ("a: int = Field(multiple_of=5)", "gemini"),
        ("a: int = Field(examples=[1])", "gemini"),
        ("a: set[str]", "openai gemini"),
        ("a: tuple[int, str]", "openai anthropic gemini instructor"),
        ("a: tuple[int, ...]", ""),
        ("a: HttpUrl", "openai"),
        ("a: Literal[1, 2]", "gemini"),
        ("a: Step = Field(description='The step.')", "gemini"),
        ("a: Step | None = Field(description='The step.')", ""),
        ("a: list['Reply']", "anthropic gemini"),
    ],
)
def test_what_an_sdk_repairs_is_not_flagged(project, fields, refused_by):
    for sdk in (*SDKS, "instructor"):
        project.write(f"with_{sdk}.py", module(fields, sdk))
    flagged = {finding["path"][5:-3] for finding in project.check(*REFUSALS)}
    assert flagged == set(refused_by.split())


@pytest.mark.parametrize(
    ("call", "fields", "rule"),
    [
        ("fine-tuned", "a: int = Field(ge=0)", "unsupported-constraint"),
        ("legacy", "a: int = 1", "unsupported-constraint"),
        ("legacy", "a: int | str", "unsupported-union"),
        ("gemini-raw", "a: Optional['Reply']", "unsupported-reference"),
        ("ollama-tool", "a: Step", "unsupported-reference"),
        ("anthropic", "; ".join(f"a{n}: str = ''" for n in range(25)), "schema-too-large"),
        ("openai", f"a: Literal{[f'v{n}' for n in range(1001)]}", "schema-too-large"),
    ],
    ids=lambda value: value[:30],
)
def test_other_routes(project, call, fields, rule):
    project.write("app.py", module(fields, call))
    assert project.rules(*REFUSALS) == [rule]


@pytest.mark.parametrize(("levels", "expected"), [(10, []), (11, ["schema-too-large"])])
def test_depth(project, levels, expected):
    chain = "".join(f"class L{n + 1}(BaseModel):\n    inner: L{n}\n" for n in range(1, levels - 1))
    classes = f"L1 = Step\n{chain}class Reply"
    project.write(
        "app.py", module(f"inner: L{levels - 1}", "openai").replace("class Reply", classes)
    )
    assert project.rules(*REFUSALS) == expected


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "on_openai", "on_anthropic"),
    [
        (closed(a=TEXT, b={"type": "array", "items": closed(c=TEXT)}), [], []),
        (
            closed(a={"type": "object", "properties": {"b": TEXT}, "required": ["b"]}),
            ["SCL301"],
            ["SCL301"],
        ),
        (closed(a={"type": "object"}), ["SCL301"], ["SCL301"]),
        (closed(a=TEXT) | {"required": []}, ["SCL303"], []),
        (closed(a={"oneOf": [TEXT, closed(b=TEXT)]}), ["SCL304"], ["SCL304"]),
        (closed(a={"allOf": [TEXT]}), ["SCL304"], []),
        (closed(a={"type": "integer", "minimum": 0}), [], ["SCL306"]),
        (closed(a=TEXT | {"format": "uri"}), ["SCL306"], []),
        (closed(a=TEXT | {"pattern": "^(?!x)"}), ["SCL306"], ["SCL306"]),
        (closed(a={"type": "array", "items": TEXT, "minItems": 1}), [], []),
        (closed(a={"type": "array", "items": TEXT, "minItems": 2}), [], ["SCL306"]),
        (closed(a={"type": "array", "items": {"$ref": "#"}}), [], ["SCL305"]),
        (
            closed(a={"$ref": "#/$defs/A", "description": "A."}) | {"$defs": {"A": closed(b=TEXT)}},
            ["SCL305"],
            [],
        ),
        ({"type": "array", "items": closed(a=TEXT)}, ["SCL308"], []),
        ({"anyOf": [closed(a=TEXT), closed(b=TEXT)]}, ["SCL308"], []),
    ],
)
def test_a_raw_schema_gets_no_repair(project, schema, on_openai, on_anthropic):
    project.write("schema.json", json.dumps(schema, indent=2))
    for target, expected in ("openai", on_openai), ("anthropic", on_anthropic):
        findings = project.check("schema.json", "--target", target, *REFUSALS)
        assert [finding["code"] for finding in findings] == expected


def test_a_generic_class_has_an_illegal_name(project):
    source = module("item: T", "openai").replace("=Reply", "=Reply[int]")
    generic = "T = TypeVar('T')\nclass Reply(BaseModel, Generic[T])"
    project.write("app.py", source.replace("class Reply(BaseModel)", generic))
    assert project.rules(*REFUSALS) == ["invalid-name"]


def test_a_target_adds_its_rules_to_any_call(project):
    project.write("app.py", module("a: dict[str, int]"))
    assert project.rules() == []
    assert project.rules("--target", "anthropic") == ["open-object"]
    assert project.rules("--target", "ollama") == []


def test_profiles_are_dated_and_name_known_constructs():
    used = set()
    for route in all_routes():
        assert re.fullmatch(r"\d{4}-\d\d", route.checked)
        assert route.sources
        used |= {*route.rejects, *route.breaks, *route.warns, *route.ignores, *route.doubts}
    assert {name for entry in all_inferences() for name in entry.mends} <= used
    assert used == set(CONSTRUCTS)
    mild = {name for name, each in CONSTRUCTS.items() if find_rule(each.rule).severity != "error"}
    assert all(mild.isdisjoint([*route.rejects, *route.breaks]) for route in all_routes())


@pytest.mark.slow
def test_a_schema_with_too_many_properties(project):
    wide = closed(**{f"a{n}": {"type": "integer"} for n in range(5001)})
    project.write("wide.json", json.dumps(wide))
    assert project.rules("wide.json", "--target", "openai").count("schema-too-large") == 1
