"""No fix breaks a program, and harmless uses don't stand in a fix's way."""

from random import Random

import pytest

from tests.lint.programs import ASK, HEAD, REPLY, TEXT, generated, output_of

ORDER = "class S(BaseModel):\n    score: int\n    reason: str\n"
RECORD = "@dataclass\nclass S:\n    ok: bool\n    reason: str\n"
ADD = "class S(BaseModel):\n    answer: int\n"
RENAME = "class S(BaseModel):\n    reasoning: str\n    final_choice: int\n"
REQUIRE = "class S(BaseModel):\n    reasoning: str\n    passed: bool = True\n"
LABELS = (
    "class Kind(enum.Enum):\n    A = 'bug'\n    B = 'idea'\n    C = 'praise'\n"
    "class S(BaseModel):\n    reasoning: str\n    category: Kind\n"
)
s, text = REPLY.format("S"), TEXT.format("S")
BASE = """\
class Base(BaseModel):
    @field_validator("reason", check_fields=False)
    def check(cls, value, info):
        return value if info.data["score"] else ""
"""
CHAIN = "from langchain_core.output_parsers import *\nfrom langchain_openai import ChatOpenAI\n"


def write(project, schema, use, **others):
    project.write("shapes.py", f"{HEAD}import enum\n{schema}")
    project.write("send.py", f"{HEAD}from shapes import S\n{ASK.format('S')}\n")
    project.write("use.py", f"{HEAD}from shapes import *\n{use}\n")
    for name, content in others.items():
        project.write(f"{name}.py", HEAD + content)


def withheld(project, *flags):
    return [f["fix_withheld"] for f in project.check("shapes.py", "--fix", *flags) if f["edits"]]


@pytest.mark.parametrize(
    ("schema", "use", "reason"),
    [
        (
            "class S(BaseModel):\n    score: int\n    LIMIT: ClassVar[int] = 900\n"
            "    reason: str = Field(max_length=LIMIT)\n",
            "",
            "shapes.py:9 defines `LIMIT`",
        ),
        ("from base import Base\n" + ORDER.replace("BaseModel", "Base"), "", "base.py:8"),
        (RECORD, "", "no Pydantic model"),
        (ORDER.replace("BaseModel", "TypedDict"), "", "no Pydantic model"),
        (ORDER.replace("BaseModel", "BaseModel, Table"), "", "`Table`"),
        (ORDER, f"first = {text}.split(',')[0]", "by their layout"),
        (ORDER, f"import re\nfound = re.match('..score', {text})", "by their layout"),
        (ORDER, "S(answer=", "can't be parsed"),
        (ORDER, f"import pandas as pd\npd.DataFrame([{s}.model_dump()]).iloc[0, 0]", "columns"),
        (ORDER, "def f(row):\n    return tuple(row.model_dump().values()), S", "by position"),
        (ADD, "S.model_validate({'answer': 1})", "use.py:7 constructs `S` without `reasoning`"),
        (REQUIRE, f"row.update({s}.model_dump(exclude_unset=True))", "fields that are unset"),
        (ADD, "make = functools.partial(S, answer=1)", "outside an import"),
        (ADD, "class Row(BaseModel):\n    s: S\nRow(s={'answer': 1})", "without `reasoning`"),
        (ADD + "    @field_validator('*')\n    def up(cls, v): return v + 1\n", "", '"*"'),
        (ADD, f"def save(answer): ...\nsave(**{s}.model_dump())", "into `save`"),
        (ADD, "S.model_validate_json(open('cache').read())", "no model was asked for"),
        (ADD, f"S.model_validate_json(cached() or {text})", "no model was asked for"),
        (ADD, "class T(S): ...\nT(answer=1)", "outside an import"),
        (ADD, "import shapes\ngetattr(shapes, name)(answer=1)", "in its module"),
        (ADD, "importlib.import_module('shapes').S(answer=1)", "without `reasoning`"),
        (ADD, "import shapes\nshapes.__dict__['S'](answer=1)", "text that may be run"),
        (ADD, "def ask(kind):\n    return kind(answer=0)\nask(S)", "without `reasoning`"),
        (RENAME, f"json.loads({text})['final_choice']", "`final_choice` from the raw reply"),
        (RENAME, "class T(S):\n    answer: str", "`answer` is taken"),
        (RENAME, "ASK = 'Put it in final_choice.'", "names `final_choice`"),
        (RENAME, f"{CHAIN}parser = JsonOutputParser(pydantic_object=S)", "as a dict"),
        (RENAME, f"json.loads({text})[key]", "by a computed key"),
        (RENAME, "S(**row)", "no model was asked for"),
        (RENAME, "openai.OpenAI().chat.completions.stream(response_format=S)", "raw reply"),
        (RENAME, "@app.post('/')\ndef take(body: S): ...", "`@post`"),
        (RENAME, "@app.get('/', response_model=S)\ndef f(): 0", "outside an import"),
        (LABELS, "for kind in Kind: print(kind)", "the labels of `category`"),
    ],
)
def test_an_unsafe_fix_is_withheld_and_names_the_use(project, schema, use, reason):
    write(project, schema, use, base=BASE)
    before = (project.root / "shapes.py").read_text()
    flags = ["--extend-select", "SCL203"] * (schema is LABELS)
    [said] = withheld(project, *flags)
    assert reason in said
    assert (project.root / "shapes.py").read_text() == before
    assert withheld(project, "--unsafe-fixes", *flags) == []
    assert (project.root / "shapes.py").read_text() != before


@pytest.mark.parametrize(
    "schema", [ADD, *(pytest.param(s, marks=pytest.mark.slow) for s in (ORDER, RENAME, REQUIRE))]
)
@pytest.mark.parametrize(
    "use",
    [
        "def f(x: S | None) -> list['S']:\n    return [x]",
        f"def ask(): return {s}\nprint(ask().FIELD, isinstance(ask(), S), S.__name__)",
        f"print(S.model_validate_json({text}.strip()).FIELD)",
        f"print({s}.model_dump()['FIELD'])",
        "import ollama\nout = ollama.chat(format=S.model_json_schema())\n"
        "print(S.model_validate_json(out.message.content).FIELD)",
        "from pydantic_ai import Agent\nagent = Agent('m', output_type=S)\n"
        "async def f():\n    run = await agent.run('')\n    print(run.output.FIELD, run.usage())",
        f"{CHAIN}chain = prompt | ChatOpenAI().with_structured_output(S)\n"
        "print(chain.invoke({}).FIELD)",
        f"{CHAIN}parser = PydanticOutputParser(pydantic_object=S)\n"
        "from langchain_core.prompts import PromptTemplate\n"
        "prompt = PromptTemplate(partial_variables={'f': parser.get_format_instructions()})\n"
        "print((prompt | llm | parser).invoke({}).FIELD)",
        "import instructor\nclass Judge:\n    def __init__(self):\n"
        "        self.client, self.seen = instructor.from_provider('m'), []\n"
        "    def run(self):\n"
        "        self.seen.append(self.client.chat.completions.create(response_model=S))\n"
        "        return [each.FIELD for each in self.seen]\nprint(Judge().run())",
        f"class Row(BaseModel):\n    s: S\n    n: int = 0\nrow = Row(s={s})\n"
        "print(row.n, row.s.FIELD)",
        "def timed(f):\n    @functools.wraps(f)\n    def run(*a, **k):\n        return f(*a, **k)\n"
        f"    return run\n@timed\ndef ask() -> S: return {s}\nprint(ask().FIELD)",
        f"t = {text}\nif t.startswith('```'): t = t[t.find('{{') : t.rfind('}}') + 1]\n"
        "print(S.model_validate_json(t).FIELD)",
        f"n = sum(n.FIELD for n in [{s}])\nprint(n)",
        f"print({ASK.format('S')}.cost / 2 > 1, {s}.__class__.__name__)",
        "class Other(BaseModel):\n    x: int\nprint(Other(x=1).x)",
        "class S(BaseModel):\n    x: int\nprint(S(x=1).x)",
        f"def ask(kind):\n    return {REPLY.format('kind')}\nprint(ask(S).FIELD)",
    ],
)
def test_a_harmless_use_lets_the_fix_through(project, schema, use):
    write(project, schema, use.replace("FIELD", schema.split()[2].strip(":")))
    assert withheld(project) == []
    assert schema not in (project.root / "shapes.py").read_text()


@pytest.mark.parametrize(
    "use",
    [
        "client.parse.return_value.parsed = S(score=1, reason='r')",
        f"logger.info('%s', {s})\nqueue.send({s}.model_dump_json())",
        f"@retry(3)\n@traced\ndef ask() -> S:\n    return {s}\ncache[key] = ask()",
        "@app.post('/', response_model=S)\ndef route(body: S): ...",
        f"Row(**{s}.model_dump())\nprint([*TABLE.values()], sum({s}.model_dump().values()))",
        "class Other(BaseModel): ...\ncolumns = [*Other.model_fields, S]",
        f"csv.DictWriter(out, ['score', 'reason']).writerow({s}.model_dump())",
        "reply, cost = model.generate(prompt, schema=S)",
        f"print({{key: str(value) for key, value in {s}.model_dump().items()}})",
        f"for at, each in enumerate([{s}]):\n    print(at, each.score)",
    ],
)
def test_only_a_use_by_position_stands_in_the_way_of_a_reorder(project, use):
    write(project, ORDER, use)
    assert withheld(project) == []
    assert ORDER not in (project.root / "shapes.py").read_text()


def test_a_class_of_the_same_name_in_another_package_is_no_use(project):
    write(project, ADD, "")
    project.write("other/shapes.py", "class S:\n    def __init__(self, x): ...")
    project.write("other/use.py", "from shapes import S\nS(1)")
    project.write("draw.py", "from plotting import S\nS(1)")
    assert withheld(project) == []


def test_a_fix_is_withheld_at_once_if_too_many_files_use_the_class(project):
    write(project, ORDER, "")
    for number in range(100):
        project.write(f"use{number}.py", "from shapes import S")
    assert "more than 100 files" in withheld(project)[0]


def test_a_file_in_a_virtual_environment_is_no_use(project):
    write(project, RENAME, "")
    project.write("env/pyvenv.cfg", "")
    project.write("env/lib/other/config.json", '{"final_choice": 1}')
    project.write(".gitignore", "build/")
    project.write("build/old.py", "from shapes import S\nS(**row)")
    assert withheld(project) == []


@pytest.mark.parametrize("use", ["", "S(answer=1)"])
def test_check_calls_nothing_fixable_before_it_has_tried(project, use):
    write(project, ADD, use)
    assert "fixable" not in project.run("check").output
    assert bool(project.run("--diff").stdout) == (not use)


@pytest.mark.parametrize("given", ["HELP", "f'The city of {HELP} here'", "HELP + ' and more'"])
def test_a_computed_text_is_not_frozen_into_a_description(project, given):
    schema = f"HELP = 'The name of a city'\nclass S(BaseModel):\n    city: str = Field({given})\n"
    write(project, schema, "")
    project.run("--fix", "--unsafe-fixes")
    assert schema in (project.root / "shapes.py").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_generated_programs_print_the_same_after_fix(project, seed):
    random, fixed, count = Random(seed), 0, 30
    for number in range(count):
        files, folder = generated(random), project.root / str(number)
        for name, content in {".git/HEAD": "", **files}.items():
            project.write(f"{number}/{name}", content)
        before = output_of(folder)
        project.run("check", str(folder), "--fix")
        assert output_of(folder) == before, files
        fixed += any((folder / name).read_text() != content for name, content in files.items())
    assert fixed >= count / 5
