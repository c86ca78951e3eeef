"""The exact text that edits give, and the edits that are refused, without running anything."""

import ast
import subprocess
import sys
from textwrap import dedent, indent

import pytest

from schemalint import edits as e
from schemalint.edits import EditRefused
from schemalint.rewrite.editor import rewrite_source, with_ignore_comments

IMPORTS = "from pydantic import *\n\n\n"


def class_with(body, bases="BaseModel"):
    return f"{IMPORTS}class A({bases}):\n{indent(dedent(body).strip(), '    ')}\n"


@pytest.mark.parametrize(
    "before, edit, after",
    [
        (
            '''
            """Doc."""

            # the verdict
            answer: int  # 0 to 9
            # the thinking
            why: str
            """Its doc."""

            def method(self): ...
            ''',
            e.Move("A", "why", "answer"),
            '''
            """Doc."""

            # the thinking
            why: str
            """Its doc."""
            # the verdict
            answer: int  # 0 to 9

            def method(self): ...
            ''',
        ),
        ("a: int\n\nb: int\n\nc: int", e.Move("A", "a", None), "b: int\n\nc: int\n\na: int"),
        ("# old\na: int\nb: int", e.RemoveField("A", "a"), "b: int"),
        (
            "a: int\n\ndef f(self): ...",
            e.AddField("A", "steps", None, "list[str]"),
            "a: int\nsteps: list[str]\n\ndef f(self): ...",
        ),
        (
            "a: int = 3  # note",
            e.Rename("A", "a", "b"),
            'a: int = Field(default=3, validation_alias=AliasChoices("b", "a"))  # note',
        ),
        (
            "a: int = Field(alias=KEY)",
            e.Rename("A", "a", "b"),
            'a: int = Field(alias=KEY, validation_alias=AliasChoices("b", KEY))',
        ),
        (
            "a: int = Field(validation_alias=AliasChoices('c', 'b'))",
            e.Rename("A", "a", "b"),
            "a: int = Field(validation_alias=AliasChoices('b', 'c'))",
        ),
        (
            "model_config = ConfigDict(alias_generator=to_camel)\nmy_key: int",
            e.Rename("A", "my_key", "b"),
            "model_config = ConfigDict(alias_generator=to_camel)\n"
            'my_key: int = Field(validation_alias=AliasChoices("b", "myKey"))',
        ),
        (
            'final_choice: int = Field(description="The number that you choose.")  # noqa: X1',
            e.Rename("A", "final_choice", "answer"),
            """
            final_choice: int = Field(  # noqa: X1
                description="The number that you choose.",
                validation_alias=AliasChoices("answer", "final_choice"),
            )
            """,
        ),
        (
            "a: Annotated[str, Field(min_length=1)]",
            e.BoundLength("A", "a", None, 9),
            "a: Annotated[str, Field(max_length=9)]",
        ),
        ("a: str = Field(max_length=9)", e.BoundLength("A", "a", None, None), "a: str"),
        (
            "a: str = Field('', max_length=9)",
            e.MakeRequired("A", "a"),
            "a: str = Field(max_length=9)",
        ),
        ("a: list = Field(default_factory=list)", e.MakeRequired("A", "a"), "a: list"),
        ('a: "B"', e.MakeNullable("A", "a"), 'a: "B | None"'),
        (
            'a: Literal[\n    "x",  # ex\n    "y"  # why\n]',
            e.SetLabels("A", "a", ("y", "other", "x")),
            'a: Literal[\n    "y",  # why\n    "other",\n    "x",  # ex\n]',
        ),
    ],
)
def test_an_edit_changes_only_what_it_must(before, edit, after):
    assert rewrite_source(class_with(before), [edit]) == class_with(after)


@pytest.mark.parametrize(
    "before, after, call",
    [
        ("from pydantic import BaseModel", "from pydantic import BaseModel, Field", "Field"),
        (
            "from pydantic import BaseModel, conint  # x",
            "from pydantic import BaseModel, Field, conint  # x",
            "Field",
        ),
        (
            "from pydantic import (\n    BaseModel,  # x\n)",
            "from pydantic import (\n    BaseModel,  # x\n    Field,\n)",
            "Field",
        ),
        ("from pydantic import Field as F", None, "F"),
        ("import pydantic as pd", None, "pd.Field"),
        ("from pydantic.v1 import BaseModel", "from pydantic.v1 import BaseModel, Field", "Field"),
        (
            "from .base import BaseModel",
            "from pydantic import Field\n\nfrom .base import BaseModel",
            "Field",
        ),
        (
            "import os\n\nfrom .b import B",
            "import os\n\nfrom pydantic import Field\n\nfrom .b import B",
            "Field",
        ),
        (
            "import libcst\nfrom typer import T",
            "import libcst\nfrom pydantic import Field\nfrom typer import T",
            "Field",
        ),
        ("from .farm import Field", "import pydantic\n\nfrom .farm import Field", "pydantic.Field"),
    ],
)
def test_imports_are_added_where_they_belong(before, after, call):
    body = "\n\n\nclass A(BaseModel):\n    a: int"
    rewritten = rewrite_source(before + body, [e.Describe("A", "a", "x")])
    assert rewritten == f'{after or before}{body} = {call}(description="x")'


def test_an_import_that_an_edit_leaves_unused_is_dropped():
    source = """\
from typing import Literal
from pydantic import BaseModel, Field, conint
class A(BaseModel):
    a: Literal[1] = Field(1)
    b: int
"""
    expected = "from pydantic import BaseModel, conint\nclass A(BaseModel):\n    b: int\n"
    assert rewrite_source(source, [e.RemoveField("A", "a")]) == expected


def test_tabs_and_windows_line_endings_are_kept():
    source = "from pydantic import Field\r\n\x0c\r\nif x:\r\n\tclass A(B):\r\n\t\ta: int\r\n"
    added = f'\t\tb: str = Field(\r\n\t\t\tdescription="{"x" * 60}",\r\n\t\t)\r\n'
    assert rewrite_source(source, [e.AddField("A", "b", None, "str", "x" * 60)]) == source + added


def test_the_line_picks_among_classes_of_one_name():
    source = "def f():\n  class A(B):\n    a: int\ndef g():\n  class A(B):\n    a: int\n"
    edits = [e.AddField("A", "b", None)]
    assert rewrite_source(source, edits, class_line=5) == source + "    b: str\n"
    with pytest.raises(EditRefused, match="several classes"):
        rewrite_source(source, edits)


@pytest.mark.parametrize(
    "text",
    ['"); import os; ("', "ends in \\", "a\nb\r\x00\ud800'\"", "word " * 5000, "x" * 500],
)
def test_a_description_stays_text(text):
    rewritten = rewrite_source(class_with("a: int"), [e.Describe("A", "a", text)])
    (keyword,) = ast.parse(rewritten).body[-1].body[0].value.keywords
    assert keyword.value.value == text


@pytest.mark.parametrize(
    "source, edit, reason",
    [
        ("class A(", e.Move("A", "a", None), "does not parse"),
        ("class A(B): a: int", e.Describe("A", "a", "x"), "one line"),
        (class_with("a: int; b: int"), e.Move("A", "b", "a"), "not declared once"),
        (class_with("a: int"), e.Move("Z", "a", None), "no class Z"),
        (class_with("a: int"), e.AddField("A", "class", None), "can't be the name"),
        (class_with("a: int = custom('x')"), e.Describe("A", "a", "x"), r"custom\(\)"),
        (class_with("a: int = Field(**rest)"), e.Describe("A", "a", "x"), "not spelt out"),
        (class_with("a: int", "TypedDict"), e.Rename("A", "a", "b"), "not a Pydantic"),
        (class_with("a: int\nb: int = 0", "NamedTuple"), e.Move("A", "b", "a"), "must come last"),
        (class_with("a: Literal[NAMES]"), e.SetLabels("A", "a", ("x",)), "not spelt out"),
        (class_with("a: Imported"), e.SetLabels("A", "a", ("x",)), "defined elsewhere"),
        (class_with("a: int\nclass B: ...\nb: B"), e.Move("A", "b", "a"), "before B"),
        (
            class_with("model_config = dict(alias_generator=shout)\na: int"),
            e.Rename("A", "a", "b"),
            "alias generator",
        ),
    ],
)
def test_what_text_cannot_express_is_refused(source, edit, reason):
    with pytest.raises(EditRefused, match=reason):
        rewrite_source(source, [edit])


@pytest.mark.parametrize(
    "before, after",
    [
        ("a: int\r\n", "a: int  # schemalint: ignore[rule]\r\n"),
        ("a: int  # note", "a: int  # note  # schemalint: ignore[rule]"),
        ("a: int  # schemalint: ignore[old] why", "a: int  # schemalint: ignore[old, rule] why"),
        ('a: str = """x\ny"""\n', 'a: str = """x\ny"""  # schemalint: ignore[rule]\n'),
        ("a" * 60 + ": int\n", "a" * 60 + ": int  # schemalint: ignore[C1]\n"),
    ],
)
def test_ignore_comments(before, after):
    assert with_ignore_comments(before, {1: {"C1": "rule"}}) == after


def test_a_rename_leaves_constructors_reads_and_dumps_as_they_were():
    source = class_with('model_config = ConfigDict(extra="forbid")\nold: int')
    namespace = {}
    exec(rewrite_source(source, [e.Rename("A", "old", "new")]), namespace)
    built = namespace["A"](old=1)
    assert built == namespace["A"].model_validate({"new": 1})
    assert (built.old, built.model_dump(), built.model_dump(by_alias=True)) == (
        1,
        *[{"old": 1}] * 2,
    )


def test_a_class_and_the_enum_inside_it_both_change():
    before = "class E(Enum):\n    X = 'x'\n    Y = 'y'\na: E\nb: int"
    after = "class E(Enum):\n    Y = 'y'\n    X = 'x'\nb: int\na: E"
    edits = [e.SetLabels("A", "a", ("y", "x")), e.Move("A", "b", "a")]
    assert rewrite_source(class_with(before), edits) == class_with(after)


def test_an_alias_takes_one_edit_after_another():
    source = 'L = Literal["x", "y"]  # labels\r\nclass A(B):\r\n    a: L'
    edits = [e.SetLabels("A", "a", ("y", "x")), e.SetLabels("A", "a", ("y", "x", "z"))]
    assert rewrite_source(source, edits) == source.replace('"x", "y"', '"y", "x", "z"')


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_comments_and_strings_inside_a_call_are_kept(newline):
    before = '''
        a: int = Field(  # first, (of all)
            # own line
            title="""x, # y
          z""",  # after, too
            default_factory=lambda a=1, b=2: (a, b)  # last
        )
        '''
    after = before.replace("(a, b)  # last", '(a, b),  # last\n            description="d",')
    before, after = (class_with(text).replace("\n", newline) for text in (before, after))
    assert rewrite_source(before, [e.Describe("A", "a", "d")]) == after


def test_ruff_leaves_split_lines_alone():
    source = """\
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator


class A(BaseModel):
    a: Annotated[str, Field(min_length=1)] = "x"  # note
    b: Literal["the first of the labels", "the second of the labels"]
    c: int = 3
"""
    edits = [
        e.Describe("A", "a", "Work through it one step at a time. " * 4),
        e.Rename("A", "a", "a_name_so_long_that_its_list_of_choices_is_split_too"),
        e.SetLabels("A", "b", ("the second of the labels", "the first of the labels", "o" * 30)),
        e.Describe("A", "c", "x" * 60),
    ]
    rewritten = rewrite_source(source, edits)
    assert max(map(len, rewritten.splitlines())) <= 88
    command = [sys.executable, "-m", "ruff", "format", "--isolated", "-"]
    assert subprocess.check_output(command, input=rewritten, text=True) == rewritten
