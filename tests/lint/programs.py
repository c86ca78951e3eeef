"""Programs that use a schema in many ways, and a simulated SDK to run them with."""

import io
import json
import re
import runpy
import sys
from contextlib import redirect_stdout
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

from pydantic import TypeAdapter

HEAD = """\
import copy, functools, json
from dataclasses import asdict, astuple, dataclass, is_dataclass
from typing import *
import openai
from pydantic import *
"""
# Each has a finding with a fix: the class, its fields with values, and the field to read.
SCHEMAS = [
    ("class S(BaseModel):\n    score: int\n    reason: str", "score=1, reason='r'", "score"),
    ("@dataclass\nclass S:\n    score: int\n    reason: str", "score=1, reason='r'", "score"),
    ("class S(BaseModel):\n    answer: int", "answer=1", "answer"),
    ("class S(BaseModel):\n    reasoning: str\n    passed: bool = True", "reasoning='r'", "passed"),
    (
        "class S(BaseModel):\n    reasoning: str\n    final_choice: int",
        "reasoning='r', final_choice=1",
        "final_choice",
    ),
]
ASK = "openai.OpenAI().chat.completions.parse(model='m', messages=[], response_format={})"
REPLY = ASK + ".choices[0].message.parsed"
TEXT = ASK + ".choices[0].message.content"
# Each leaves an instance in `a`.
SOURCES = [
    f"a = {REPLY.format('S')}",
    f"a = {REPLY.format('S')}",
    f"def ask(kind):\n    return {REPLY.format('kind')}\na = ask(S)",
    f"def ask(**more):\n    return {REPLY.format('''more['kind']''')}\na = ask(kind=S)",
    f"KINDS = {{'s': S}}\na = {REPLY.format('''KINDS['s']''')}",
    f"a = TypeAdapter(S).validate_json({TEXT.format('S')})",
    f"a = S(**json.loads({TEXT.format('S')}))",
    f"class Many(BaseModel):\n    items: list[S]\na = {REPLY.format('Many')}.items[0]",
    f"raw = {TEXT.format('S')}\nprint(json.loads(raw)['FIELD'])\na = S(**json.loads(raw))",
    f"raw = {TEXT.format('S')}\nprint([*json.loads(raw).values()])\na = S(**json.loads(raw))",
    f"{ASK.format('S')}\na = S(GIVEN)",
    f"{ASK.format('S')}\na = functools.partial(S, GIVEN)()",
    f"{ASK.format('S')}\nAlias = S\na = TypeAdapter(Alias).validate_python(dict(GIVEN))",
    f"{ASK.format('S')}\nclass Row(BaseModel):\n    s: S\na = Row(s=dict(GIVEN)).s",
    f"def load(text):\n    return S(**json.loads(text))\nload({TEXT.format('S')})\n"
    "a = load(json.dumps(dict(GIVEN)))",
]
# Each moves the instance from `a` to `b`. N makes its names unique.
MOVES = [
    "b = a",
    "b = [a][0]",
    "b = {'k': a}['k']",
    "b, _ = a, 1",
    "_, *restN = 1, a\nb = restN[-1]",
    "b = a if a else None",
    "b = copy.deepcopy(a)",
    "b = (lambda x: x)(a)",
    "b = next(x for x in [a])",
    "b = [x for _, x in enumerate([a])][0]",
    "b = max([a], key=lambda x: x.FIELD)",
    "b = list(map(lambda x: x, [a]))[0]",
    "for keyN, b in {'k': a}.items():\n    pass",
    "def fN(x):\n    return x\nb = fN(a)",
    "def fN(*xs):\n    return xs[0]\nb = fN(a)",
    "def fN(x):\n    yield x\nb = list(fN(a))[0]",
    "def fN(g, x):\n    return g(x)\nb = fN(lambda y: y, a)",
    "def fN(out, x):\n    out.append(x)\nseenN = []\nfN(seenN, a)\nb = seenN.pop()",
    "def fN(x):\n    global keptN\n    keptN = x\nfN(a)\nb = keptN",
    "def fN(x):\n    def g():\n        return x\n    return g\nb = fN(a)()",
    "class BoxN:\n    def __init__(self, x):\n        self.x = x\n"
    "    def get(self):\n        return self.x\nb = BoxN(a).get()",
    "@dataclass\nclass BoxN:\n    x: Any\nb = BoxN(a).x",
    "groupsN = {}\ngroupsN.setdefault('k', []).append(a)\nb = groupsN['k'][0]",
    "firstN = []\nsameN = firstN\nsameN.append(a)\nb = firstN[0]",
    "b = getattr(type('T', (), {'x': a}), 'x')",
]
READS = [
    "print(a.FIELD)",
    "print(f'{a.FIELD}!')",
    "print(getattr(a, 'FIELD'), isinstance(a, S), a is None)",
    "def show(x: S):\n    print(x.FIELD)\nshow(a)",
    "match a:\n    case S(FIELD=1):\n        print('one')",
]
# Each takes the fields by position, or all of them at once.
SHOWS = [
    "print([*a.__dict__.values()])",
    "print(list(vars(a).values()))",
    "print(astuple(a) if is_dataclass(a) else [*a.model_dump().values()])",
    "print([*S.__annotations__])",
]


def generated(random):
    """The files of a program. Its entry point is main.py."""
    schema, given, field = random.choice(SCHEMAS)
    steps = [random.choice(SOURCES), *random.choices(MOVES, k=random.randrange(4))]
    steps.append(random.choice(random.choice([READS, SHOWS])))
    body = "\n".join(_renamed(step, number) for number, step in enumerate(steps))
    body = body.replace("FIELD", field).replace("GIVEN", given)
    link = random.choice([None, "from shapes import S", "from shapes import *"])
    if link is None:
        return {"main.py": f"{HEAD}{schema}\n{body}\n"}
    return {"shapes.py": f"{HEAD}{schema}\n", "main.py": f"{HEAD}{link}\n{body}\n"}


def _renamed(step, number):
    names = {"a": f"v{max(number - 1, 0)}", "b": f"v{number}"}
    step = re.sub(r"\b[ab]\b", lambda found: names[found[0]], step)
    return re.sub(r"(?<=[a-z])N\b", str(number), step)


def _answer(node, definitions):
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]]
    if node["type"] == "object":
        return {key: _answer(each, definitions) for key, each in node["properties"].items()}
    if node["type"] == "array":
        return [_answer(node["items"], definitions)]
    return {"integer": 1, "boolean": False, "string": "text"}[node["type"]]


def _parse(response_format, **_):
    adapter = TypeAdapter(response_format)
    schema = adapter.json_schema()
    text = json.dumps(_answer(schema, schema.get("$defs")))
    message = SimpleNamespace(content=text, parsed=adapter.validate_json(text))
    return SimpleNamespace(choices=[SimpleNamespace(message=message)])


def output_of(folder, main="main.py"):
    """What a script prints, when a simulated model answers with the schema's keys in order."""
    sdk = ModuleType("openai")
    chat = SimpleNamespace(completions=SimpleNamespace(parse=_parse))
    sdk.OpenAI = lambda: SimpleNamespace(chat=chat)
    real = sys.modules.get("openai")
    sys.modules["openai"] = sdk
    try:
        with (
            patch.object(sys, "path", [str(folder), *sys.path]),
            patch.object(sys, "dont_write_bytecode", True),
            redirect_stdout(io.StringIO()) as printed,
        ):
            runpy.run_path(str(folder / main), run_name="program")
    finally:
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(folder)):
                del sys.modules[name]
        del sys.modules["openai"]
        sys.modules.update({"openai": real} if real else {})
    return printed.getvalue()
