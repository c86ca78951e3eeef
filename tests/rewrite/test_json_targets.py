"""A JSON Schema file and a dict as targets: what is measured is what is written."""

import json
import random
import runpy
from pathlib import Path

import pytest

from schemalint.edits import (
    AddField,
    BoundLength,
    Describe,
    DescribeClass,
    EditRefused,
    MakeNullable,
    Move,
    RemoveField,
    Rename,
    RenameLabels,
    SetLabels,
)
from schemalint.errors import SchemalintError
from schemalint.targets.applying import MeasuredClass, final_plan
from schemalint.targets.target import load_target, target_of

LINE = {
    "type": "object",
    "description": "One line.",
    "properties": {"sku": {"type": "string"}, "count": {"type": "integer"}},
    "required": ["sku", "count"],
    "additionalProperties": False,
}
ORDER = {
    "type": "object",
    "properties": {
        "kind": {"type": "string", "enum": ["new", "return"]},
        "note": {"type": ["string", "null"], "description": "Ünïcode / text"},
        "lines": {"type": "array", "items": LINE},
    },
    "required": ["kind", "note", "lines"],
    "additionalProperties": False,
}
EDITS = [
    AddField("Order", "reasoning", "kind", description='Think "first". ' * 9, max_length=200),
    Rename("Order", "kind", "category"),
    Move("Order", "lines", "kind"),
    Describe("Order", "note", "First line.\nSecond line, with é and \\."),
    SetLabels("Order", "kind", ("return", "new", "other")),
    BoundLength("Order", "lines", None, 5),
    BoundLength("Order", "note", None, 50),
    Rename("Lines", "count", "quantity"),
    MakeNullable("Lines", "sku"),
    Move("Lines", "count", "sku"),
    DescribeClass("Lines", "A line of the order."),
]
DICT = """\
raise SystemExit("top-level code never runs")

FIELDS = {
    # What it is.
    "kind": {"type": "string", "enum": ["new", "return"]},  # closed
    "note": {
        "type": "string",
        "description": (
            "In two "
            "parts."
        ),
    },
}
TOOL = {
    "name": "Order",
    "input_schema": {"type": "object", "properties": FIELDS, "required": list(FIELDS)},
}


def kind_of(reply):
    return reply["kind"]
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pyproject.toml").touch()


def written(spec, text, edits):
    Path(spec.partition(":")[0]).write_bytes(text.encode())
    target = load_target(spec)
    return target, target.changes(edits)[0][1].text


@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize("suffix", [".json", ".py"])
@pytest.mark.parametrize("seed", range(4))
def test_the_file_gives_exactly_the_schema_that_was_measured(indent, suffix, seed):
    draw = random.Random(seed)
    edits = draw.sample(EDITS, draw.randint(3, len(EDITS)))
    text = json.dumps({"name": "Order", "strict": True, "schema": ORDER}, indent=indent)
    spec = "order.json"
    if suffix == ".py":
        spec, text = "order.py:FORMAT", f"FORMAT = {text}\n"
        text = text.replace("true", "True").replace("false", "False")
    target, new = written(spec, text.replace("\n", "\r\n") if seed % 2 else text, edits)
    Path(f"new{suffix}").write_bytes(new.encode())
    value = json.loads(new) if suffix == ".json" else runpy.run_path("new.py")["FORMAT"]
    assert json.dumps(value["schema"]) == json.dumps(target.variant(edits).json_schema)
    assert "$defs" not in new and "title" not in new
    assert not seed % 2 or new.count("\n") == new.count("\r\n")


def test_a_rename_changes_two_lines_and_replies_are_read_under_the_old_name():
    text, edits = json.dumps(ORDER | {"title": "Order"}, indent=2), [EDITS[7]]
    target, new = written("order.json", text, edits)
    assert new == text.replace('"count"', '"quantity"')
    reply = {"kind": "new", "lines": [{"sku": "a", "quantity": 2}]}
    assert target.variant(edits).validate(reply) == {
        "kind": "new",
        "note": None,
        "lines": [{"sku": "a", "count": 2}],
    }


def test_comments_go_with_their_field_and_constants_are_followed():
    edits = [Move("Order", "note", "kind"), Describe("Order", "note", "Short.")]
    _, new = written("tools.py:TOOL", DICT, edits)
    assert new.splitlines()[2:10] == [
        "FIELDS = {",
        '    "note": {',
        '        "type": "string",',
        '        "description": "Short.",',
        "    },",
        "    # What it is.",
        '    "kind": {"type": "string", "enum": ["new", "return"]},  # closed',
        "}",
    ]
    assert "list(FIELDS)" in new


def test_a_constant_that_other_code_reads_is_not_edited():
    with pytest.raises(EditRefused, match="shared with other code"):
        written("tools.py:TOOL", f"{DICT}\nOTHER = dict(FIELDS)\n", [RemoveField("Order", "note")])


def test_a_key_that_code_reads_keeps_its_name_and_apply_knows_when_it_is_done():
    with pytest.raises(EditRefused, match=r"tools\.py:21 "):
        written("tools.py:TOOL", DICT, [EDITS[1]])
    edits = [Rename("Order", "note", "remark")]
    target, new = written("tools.py:TOOL", DICT, edits)
    plan = final_plan(target, edits)
    assert not plan.keeps_names
    MeasuredClass(Path("run"), plan).rewrite(plan.edits).write()
    assert Path("tools.py").read_text() == new
    assert MeasuredClass(Path("run"), plan).has(plan)


def test_a_label_is_never_renamed_since_nothing_would_map_it_back():
    edit = RenameLabels("Order", "kind", ("new", "return"), ("purchase", "refund"))
    with pytest.raises(EditRefused, match="map a label"):
        target_of(ORDER | {"title": "Order"}).variant([edit])


def test_old_definitions_keep_their_keyword_and_a_described_label_list_is_written_in_place():
    kind, line = {"$ref": "#/definitions/Kind"}, {"$ref": "#/definitions/Line"}
    definitions = {"Kind": {"enum": ["a", "b"]}, "Line": LINE}
    schema = {"properties": {"kind": kind, "line": line}, "definitions": definitions}
    edits = [Describe("response", "kind", "Text."), Rename("Line", "sku", "code")]
    sent = target_of(schema).variant(edits).json_schema
    assert sent["properties"] == {
        "kind": {"enum": ["a", "b"], "description": "Text."},
        "line": line,
    }
    assert sent["definitions"]["Line"]["required"] == ["code", "count"]


def test_an_object_written_in_place_keeps_its_title_and_goes_by_it():
    schema = {"properties": {"line": LINE | {"title": "Order line"}}}
    sent = target_of(schema).variant([RemoveField("OrderLine", "sku")]).json_schema
    assert sent["properties"]["line"]["title"] == "Order line"
    assert sent["properties"]["line"]["required"] == ["count"]


def test_an_edit_that_breaks_a_reference_is_refused():
    schema = {"properties": {"a": {"type": "string"}, "b": {"$ref": "#/properties/a"}}}
    with pytest.raises(EditRefused, match="no longer refer"):
        target_of(schema).variant([Rename("response", "a", "c")])


def test_geminis_spelling_is_kept():
    fields = {"kind": {"type": "STRING", "nullable": True}}
    text = json.dumps({"type": "OBJECT", "properties": fields})
    _, new = written("Order.json", text, [AddField("Order", "why", "kind")])
    assert json.loads(new)["properties"] == {"why": {"type": "STRING"}, **fields}
    assert json.loads(new)["propertyOrdering"] == ["why", "kind"]


def test_one_of_several_tools_is_chosen_by_name():
    tools = [{"function": {"name": name, "parameters": LINE}} for name in ("a", "b")]
    _, new = written("tools.json:b", json.dumps(tools), [RemoveField("b", "sku")])
    assert list(load_target("tools.json").variant().shapes.tools) == ["a", "b"]
    assert [len(tool["function"]["parameters"]["required"]) for tool in json.loads(new)] == [2, 1]


@pytest.mark.parametrize(
    "text, cause",
    [
        ('{"properties": {"a": 1},}', "as JSON"),
        ('{"name": "x"}', "holds no JSON Schema"),
        ('{"properties": {"a": {"type": "str"}}}', "at properties.a.type"),
        ('{"properties": {"a": {"$ref": "other.json"}}}', "leads nowhere"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    with pytest.raises(SchemalintError, match=cause):
        written("bad.json", text, [])
