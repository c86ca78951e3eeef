import ast
import json
import re
import sys
from pathlib import Path
from textwrap import dedent
from typing import Literal, Optional, get_args

import pytest
from pydantic import ValidationError

from schemalint.errors import SchemalintError
from schemalint.targets.loading import Definition, Loaded, load_class, load_function, split_spec

PYDANTIC = "from pydantic import BaseModel, Field, field_validator\n"
TRAP = "open('ran', 'w').close()\n"
DEFERRED = sys.version_info >= (3, 14)  # annotations are evaluated after their class
UNDEFINED = "schema.py:2: .*name 'Nope'" if DEFERRED else "schema.py:3: NameError: name 'Nope'"


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").touch()
    yield
    assert not (tmp_path / "ran").exists(), "a statement that the class does not need was run"


def write(name, text, header=PYDANTIC):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(header + dedent(text))
    return path


def test_a_script_is_not_run():
    path = write(
        "script.py",
        """
        import os, not_installed
        from not_installed_either import Client
        os.environ["KEY"] = open("ran", "w").name
        client = Client()
        HINT = "first"
        class Answer(BaseModel):
            client: str = Field(description=HINT + os.sep)
            reply: int
            def ask(self):
                return client.ask()
            @field_validator("reply")
            @classmethod
            def check(cls, value):
                reply = value
                return reply
        HINT = client.ask()
        reply = client.ask(Answer)
        if __name__ == "__main__":
            Answer = None
        """,
    )
    properties = load_class(path, "Answer").json_schema["properties"]
    assert list(properties) == ["client", "reply"]
    assert properties["client"]["description"] == "first/"


def test_validators_get_their_helpers_wherever_they_are_defined():
    path = write(
        "script.py",
        """
        import re
        class Answer(BaseModel):
            text: str
            @field_validator("text")
            @classmethod
            def check(cls, value):
                return tidy(cls.squeeze(value))
            @staticmethod
            def squeeze(value):
                return re.sub(" +", " ", value)
        def tidy(value):
            assert value not in BANNED
            return value
        BANNED = {"a b"}
        BANNED.add("c")
        for question in ["?"]:
            BANNED.add(open("ran", "w").name)
        """,
    )
    model = load_class(path, "Answer").model
    assert model(text="x   y").text == "x y"
    for banned in ("a  b", "c"):
        with pytest.raises(ValidationError):
            model(text=banned)


def test_values_built_up_by_several_statements():
    Path("labels.txt").write_text("a b")
    path = write(
        "script.py",
        """
        import sys
        from typing import Literal
        try:
            from not_installed import EXTRA
        except ImportError:
            EXTRA = "c"
        f = open("ran", "w")
        with open("labels.txt") as f:
            LABELS = f.read().split()
        LABELS.append(EXTRA)
        if sys.version_info > (3,):
            LABELS += ["d"]
            open("ran", "w")
        else:
            LABELS = []
        def register(cls):
            LABELS.append(cls.__name__)
        @register
        class E: ...
        class Answer(BaseModel):
            label: Literal[tuple(LABELS)]
        """,
    )
    assert load_class(path, "Answer").json_schema["properties"]["label"]["enum"] == [*"abcdE"]


def test_a_call_is_run_only_if_it_sets_up_what_the_class_reads():
    text = """
    from typing import Literal
    LABELS, HINT = ["a"], "none"
    def add_labels():
        LABELS.append("b")
    def set_hint():
        global HINT
        HINT = "set"
    def connect():
        LABELS = []
        LABELS.append(open("ran", "w"))
    def main():
        LABELS.append(open("ran", "w"))
    add_labels()
    set_hint()
    connect()
    class Answer(BaseModel):
        label: Literal[tuple(LABELS)] = Field(description=HINT)
    main()
    """
    label = load_class(write("script.py", text), "Answer").json_schema["properties"]["label"]
    assert (label["enum"], label["description"]) == (["a", "b"], "set")


@pytest.mark.parametrize(
    "statement, name",
    [
        ("from .parts import Part", "Part"),
        ("from ..models.parts import Part as Piece", "Piece"),
        ("from shop.models.parts import Part", "Part"),
        ("from shop import Part", "Part"),
        ("from . import parts", "parts.Part"),
        ("import shop.models.parts", "shop.models.parts.Part"),
        ("import shop.models.parts as p", "p.Part"),
        ("from .parts import *", "Part"),
        ("from .parts import Part", "'Part'"),
        (
            "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from .parts import Part",
            "'Part'",
        ),
    ],
)
def test_project_imports_in_a_src_layout(statement, name):
    write("src/shop/__init__.py", f"{TRAP}from .models.parts import Part\nfrom .llm import client")
    write("src/shop/llm.py", TRAP)
    write("src/shop/models/__init__.py", TRAP)
    write("src/shop/models/parts.py", f"{TRAP}class Part(BaseModel):\n    size: int")
    text = f"{statement}\nclass Order(BaseModel):\n    part: {name}"
    loaded = load_class(write("src/shop/models/order.py", text), "Order")
    assert list(loaded.json_schema["$defs"]["Part"]["properties"]) == ["size"]
    assert not [module for module in sys.modules if module.startswith("shop")]


@pytest.mark.parametrize("module", ["src/shop/parts.py", "shop/parts.py", "scripts/shop/parts.py"])
def test_a_script_finds_the_projects_packages(module):
    write(module, f"{TRAP}class Part(BaseModel):\n    size: int")
    text = "from shop.parts import Part\nclass Order(BaseModel):\n    part: Part"
    assert "Part" in load_class(write("scripts/run.py", text), "Order").json_schema["$defs"]


def test_a_script_that_extends_the_import_path():
    write("lib/parts.py", f"{TRAP}class Part(BaseModel):\n    size: int")
    text = """
    import sys
    from pathlib import Path
    sys.path.insert(0, str(Path(__file__).parents[1] / "lib"))
    from parts import Part
    class Order(BaseModel):
        part: Part
    """
    before = list(sys.path)
    assert "Part" in load_class(write("scripts/run.py", text), "Order").json_schema["$defs"]
    assert sys.path == before


def test_files_that_import_each_other():
    header = f"from __future__ import annotations\nfrom typing import TYPE_CHECKING\n{PYDANTIC}"
    write("b.py", "from a import A\nclass B(BaseModel):\n    a: A | None", header)
    text = "if TYPE_CHECKING:\n    from b import B\nclass A(BaseModel):\n    b: B"
    assert list(load_class(write("a.py", text, header), "A").json_schema["$defs"]) == ["A", "B"]


@pytest.mark.parametrize("name", ["Tree", "Tree.Leaf"])
def test_forward_references_and_inner_classes(name):
    path = write(
        "json.py",
        """
        class Tree(BaseModel):
            class Leaf(BaseModel):
                colour: Later
            leaves: list[Leaf]
            branches: list[Tree]
        class Later(BaseModel):
            name: str
        """,
        f"from __future__ import annotations\n{PYDANTIC}",
    )
    assert "Later" in load_class(path, name).json_schema["$defs"]


@pytest.mark.parametrize(
    "opening", ["def main():", "if __name__ == '__main__':", "with open('ran', 'w'):"]
)
def test_a_class_within_the_scripts_body(opening):
    body = (
        f"    from typing import Literal\n    {TRAP}    class A(BaseModel):\n        x: Literal[1]"
    )
    assert load_class(write("script.py", f"{opening}\n{body}"), "A").model(x=1).x == 1


def test_what_a_needed_statement_prints_stays_off_stdout(capsys):
    load_class(write("a.py", "class A(BaseModel):\n    print('hello')\n    x: int"), "A")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "text, spec, message",
    [
        ("", "schema.py", "expected FILE:CLASS"),
        ("", "shema.py:A", "shema.py: no such file; did you mean schema.py?"),
        ("", "schema:A", "did you mean schema.py?"),
        ("", ".:A", "no such file"),
        ("class Answer(BaseModel): ...", "schema.py:answr", "did you mean Answer?"),
        ("class Answer(BaseModel): ...", "schema.py:Z", "no such class; it has Answer"),
        ("class A:\n  class B(BaseModel): ...", "schema.py:B", "did you mean A.B?"),
        ("class A: ...", "schema.py:A", "A is not a Pydantic 2 model"),
        ("class A(", "schema.py:A", "schema.py:2: SyntaxError"),
        ("\0", "schema.py:A", "null bytes"),
        ("class A(BaseModel):\n  x: Nope", "schema.py:A", UNDEFINED),
        ("class A(BaseModel):\n  x: 'Nope'", "schema.py:A", "schema.py:2: .*'Nope' is not defined"),
        (
            "import gone\nclass A(gone.B): ...",
            "schema.py:A",
            "schema.py:2: .*No module named 'gone'",
        ),
        ("from schema import A", "schema.py:A", "schema.py:2: ImportError"),
        (
            "N = exit(3)\nclass A(BaseModel):\n  x: int = N",
            "schema.py:A",
            "schema.py:2: SystemExit",
        ),
        ("class A(BaseModel):\n  x: type(lambda: 0)", "schema.py:A", "schema.py:2: Pydantic"),
        (
            "import gone\nclass A(BaseModel):\n  x: int\n"
            "  @field_validator('x')\n  def f(cls, x): return gone.f(x)",
            "schema.py:A",
            "schema.py:2: .*No module named 'gone'",
        ),
    ],
)
def test_bad_input_names_its_cause_and_place(text, spec, message):
    write("schema.py", text)
    with pytest.raises(SchemalintError, match=message.replace("?", r"\?")) as raised:
        load_class(*split_spec(spec))
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("header", ["", "from __future__ import annotations\n"])
@pytest.mark.parametrize(
    "text",
    [
        "class Order(BaseModel):\n    items: list['Item']",
        "class Order(BaseModel):\n    items: 'Item'",
        "class Order(BaseModel):\n    items: 'Optional[list[Item]]'",
        "class Order(BaseModel):\n    items: Annotated[Optional['Item'], Field(title='Client')]",
        "class Order(BaseModel):\n    items: 'Alias'\nAlias = list['Item']",
        "Items = List['Item']\nclass Order(BaseModel):\n    items: Items",
        "class Order(RootModel[list['Item']]): ...",
        "class Base(BaseModel):\n    items: 'Item'\nclass Order(Base): ...",
        "class Line(TypedDict):\n    item: 'Item'\nclass Order(BaseModel):\n    line: 'Line'",
        "Line = TypedDict('Line', {'item': 'Item'})\nclass Order(BaseModel):\n    line: Line",
        "@dataclass\nclass Line:\n    item: 'Item'\nclass Order(BaseModel):\n    line: Line",
        "Order = create_model('Order', item=('Item', ...))",
        "class Order(BaseModel):\n    kind: Literal['Client']\n    item: 'Item'",
    ],
)
def test_a_reference_to_a_later_class(header, text):
    imports = (
        "from dataclasses import dataclass\nfrom typing import Annotated, List, Literal, Optional\n"
        "from pydantic import RootModel, create_model\nfrom typing_extensions import TypedDict\n"
    )
    later = f"\nclass Item(BaseModel):\n    size: int\nclass Client:\n    {TRAP}"
    loaded = load_class(write("a.py", text + later, header + PYDANTIC + imports), "Order")
    assert list(loaded.json_schema["$defs"]["Item"]["properties"]) == ["size"]


@pytest.mark.skipif(not DEFERRED, reason="annotations are deferred from 3.14")
@pytest.mark.parametrize("annotation", ["Item", "list[Item]", "Item | None", "list[Order | Item]"])
def test_a_deferred_annotation(annotation):
    text = f"class Order(BaseModel):\n    x: {annotation}\nclass Item(BaseModel):\n    size: int"
    assert "Item" in load_class(write("a.py", f"{text}\n{TRAP}"), "Order").json_schema["$defs"]


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
@pytest.mark.parametrize("imported", [False, True])
@pytest.mark.parametrize("earlier", ["", "Item = int\n", "from decimal import Decimal as Item\n"])
def test_a_class_with_a_forward_reference_is_built_while_loading(imported, earlier):
    parts = f"{earlier}class Line(BaseModel):\n    item: 'Item' = None\n"
    parts += "" if earlier else "class Item(BaseModel): ...\n"
    write("parts.py", parts + TRAP)
    text = "from parts import Line\n" if imported else parts
    text += "class Order(BaseModel):\n    line: Line = Line()"
    assert load_class(write("a.py", text), "Order").model().line.item is None


@pytest.mark.parametrize(
    "template",
    [
        "Optional[{}]",
        "{} | None",
        "list[{}]",
        "List[{}]",
        "Sequence[{}]",
        "Tuple[{}, ...]",
        "List[T][{}]",
        "Box[{}]",
        "Annotated[{}, 'note']",
        "'Optional[list[{}]]'",
    ],
)
@pytest.mark.parametrize(
    "first, second",
    [('Literal["a", "b"]', 'Literal["b", "a"]'), ("Union[int, str]", "Union[str, int]")],
)
def test_equal_types_keep_their_own_order(template, first, second):
    header = f"from typing import *\nfrom dataclasses import dataclass\n{PYDANTIC}"
    header += "T = TypeVar('T')\n@dataclass\nclass Box(Generic[T]):\n    x: T\n"
    one, other = (f"class A(BaseModel):\n    x: {template.format(t)}" for t in (first, second))
    loaded = load_class(write("a.py", one, header), "A")
    revised = loaded.revised({loaded.path: header + other})
    words = r'"(integer|string)"' if first.startswith("Union") else r'"(a|b)"'
    before, after = (re.findall(words, json.dumps(c.json_schema)) for c in (loaded, revised))
    assert len(before) == 2
    assert after == before[::-1]


def test_the_host_and_the_loaded_file_do_not_share_label_orders():
    header = f"from typing import Literal, Optional\n{PYDANTIC}"
    path = write("a.py", "class A(BaseModel):\n    x: Optional[Literal['q', 'p']]", header)
    before = Literal["p", "q"] | None
    assert load_class(path, "A").json_schema["properties"]["x"]["anyOf"][0]["enum"] == ["q", "p"]
    for host in (before, Optional[Literal["p", "q"]]):  # noqa: UP045
        assert get_args(get_args(host)[0]) == ("p", "q")


def test_a_module_of_the_host_is_put_back(monkeypatch):
    monkeypatch.setitem(sys.modules, "a", pytest)
    load_class(write("a.py", "class A(BaseModel): ..."), "A")
    assert sys.modules["a"] is pytest


@pytest.mark.slow
def test_a_revision_has_its_own_docstrings_and_leaves_the_file_alone():
    text = "class A(BaseModel, use_attribute_docstrings=True):\n    x: int\n    'old'\n"
    loaded = load_class(write("a.py", text), "A")
    revised = loaded.revised({loaded.path: f"{PYDANTIC}\n\n{text.replace('old', 'new')}"})
    assert revised.json_schema["properties"]["x"]["description"] == "new"
    assert revised.definition(revised.model) == Definition(loaded.path, "A", 4)
    assert loaded.revised({}).json_schema == loaded.json_schema


def test_any_value_loads_with_the_files_and_statements_that_it_needs():
    parts = write("parts.py", f"{TRAP}KIND = 'object'")
    path = write("a.py", f"from parts import KIND\n{TRAP}SCHEMA = dict(type=KIND)")
    loaded = Loaded.load(path, "SCHEMA")
    assert loaded.value == {"type": "object"}
    assert loaded.files == [path.resolve(), parts.resolve()]
    assert [*map(ast.unparse, loaded.statements)] == ["SCHEMA = dict(type=KIND)", "KIND = 'object'"]


def test_a_function_loads_with_its_helpers():
    write("a.py", f"{TRAP}def score(x):\n    return x * WEIGHT\nWEIGHT = 2")
    assert load_function("a.py:score")(3) == 6
    with pytest.raises(SchemalintError, match=r"no function 'WEIGHT' \(it has: score\)"):
        load_function("a.py:WEIGHT")
