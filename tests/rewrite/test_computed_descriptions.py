"""A description that is an expression is added to, or the edit is refused. It is never frozen."""

import ast

import pytest

from schemalint import edits as e
from schemalint.edits import EditRefused
from schemalint.rewrite.editor import FileEditor
from schemalint.rewrite.literals import rewrite_python

HEAD = "from typing import *\nfrom pydantic import *\nfrom textwrap import dedent\n"
EXPRESSIONS = [
    'f"The team at {tenant}."',
    '"The team " f"at {tenant}."',
    '"The team at " + tenant',
    '"The team at %s." % tenant',
    '"The team at {}.".format(tenant)',
    "tenant",
    'tenant if tenant else "None."',
    'dedent(f"""\n        The team\n        at {tenant}.\n    """)',
]
FIELDS = [
    "class S(BaseModel):\n    team: str = Field(description={})\n",
    "class S(BaseModel):\n    team: Annotated[str, Field(description={})]\n",
]
LANGCHAIN = "import langchain_core\nclass S(TypedDict):\n    team: Annotated[str, ..., {}]\n"
ADDITIONS = [" Say billing for a refund.", "\n" + "Say billing for a refund. " * 6]


def run(source, tenant):
    names = {"tenant": tenant, "__name__": "app"}
    exec(HEAD + source.replace("import langchain_core", ""), names)
    return names


def description(source, tenant="Acme"):
    model = run(source, tenant)["S"]
    if issubclass(model, dict):
        return model.__annotations__["team"].__metadata__[1]
    return model.model_fields["team"].description


def written(source, edits, described):
    editor = FileEditor(HEAD + source)
    for edit in edits:
        owner = editor.index.find_class("S")
        editor.apply(edit, owner, ["team"], plain="TypedDict" in source, described=described)
    return editor.text()


@pytest.mark.parametrize("added", ADDITIONS)
@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize("field", [*FIELDS, LANGCHAIN])
def test_an_expression_is_added_to(field, expression, added):
    source = field.format(expression)
    old = description(source)
    edits = [e.Describe("S", "team", old.rstrip() + added * times) for times in (1, 2)]
    new = written(source, edits, old)
    assert description(new) == edits[-1].description
    assert description(new, "Zeta") == edits[-1].description.replace("Acme", "Zeta")


@pytest.mark.parametrize(("text", "described"), [("Which team.", "Acme"), ("Acme. More.", None)])
@pytest.mark.parametrize("field", [*FIELDS, LANGCHAIN])
def test_an_expression_is_not_replaced(field, text, described):
    with pytest.raises(EditRefused, match="computed"):
        written(field.format("tenant"), [e.Describe("S", "team", text)], described)


def test_a_description_in_an_alias_is_not_copied():
    source = (
        "Team = Annotated[str, Field(description=tenant)]\nclass S(BaseModel):\n    team: Team\n"
    )
    with pytest.raises(EditRefused, match="written elsewhere"):
        written(source, [e.Describe("S", "team", "Acme. More.")], "Acme")


@pytest.mark.parametrize(
    "source",
    [
        "class S(BaseModel):\n    __doc__ = tenant\n    team: str\n",
        "class S(BaseModel):\n    '{}'\n    team: str\nS.__doc__ = S.__doc__.format(tenant)\n",
        "@filled_in\nclass S(BaseModel):\n    '{tenant}'\n    team: str\n",
    ],
)
def test_a_computed_docstring_is_not_replaced(source):
    with pytest.raises(EditRefused, match="computed"):
        written(source, [e.DescribeClass("S", "Acme. More.")], "Acme")


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_in_a_dict_is_added_to(expression):
    source = f'S = {{"team": {{"type": "string", "description": {expression}}}}}\n'
    old = run(source, "Acme")["S"]
    new = {"team": old["team"] | {"description": old["team"]["description"] + " More."}}
    text = rewrite_python(source, "S", {1}, old, new)
    assert run(text, "Acme")["S"] == new
    assert run(text, "Zeta")["S"] == ast.literal_eval(repr(new).replace("Acme", "Zeta"))


def test_a_computed_part_of_a_dict_is_not_written_anew():
    source = 'S = {"team": {"type": "string", "description": tenant}}\n'
    new = {"group": {"type": ["string", "null"], "description": "Acme"}}
    with pytest.raises(EditRefused, match="computed"):
        rewrite_python(source, "S", {1}, run(source, "Acme")["S"], new)
