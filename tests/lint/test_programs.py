"""Programs that a fix would break. Each is run before and after `--fix`."""

import json
import subprocess

import pytest

from tests.lint.programs import HEAD, REPLY, TEXT, output_of

ASKS = f"def ask():\n    return {REPLY.format('S')}\n"
ORDER = f"{HEAD}class S(BaseModel):\n    score: int\n    reason: str\n{ASKS}"
ADD = f"{HEAD}class S(BaseModel):\n    answer: int\n{ASKS}"
REQUIRE = f"{HEAD}class S(BaseModel):\n    reasoning: str\n    passed: bool = True\n{ASKS}"
RENAME = f"{HEAD}class S(BaseModel):\n    reasoning: str\n    final_choice: int\n{ASKS}"
BUILDS = "from shapes import S\nprint(S(answer=1).answer)\n"
IN_PACKAGE = f"import sys\nsys.path[:0] = [sys.path[0] + '/packages/core']\n{BUILDS}"
TOOL = """\
from langchain_core.tools import tool
@tool
def grade(verdict: str, reasoning: str):
    '''Record a verdict.

    >>> grade.func("pass", "fine")
    'pass'
    '''
    return verdict
"""
DOCTEST = "import doctest, {0}\nprint(doctest.testmod({0}, report=False).failed)"
SIGNATURE = """\
import dspy
from dataclasses import dataclass
class Judge(dspy.Signature):
    case = dspy.InputField()
    is_safe: bool = dspy.OutputField()
@dataclass
class Row:
    is_safe: bool
dspy.Predict(Judge)
prediction = dspy.Prediction(**dict.fromkeys(Judge.output_fields, True))  # a simulated reply
print(Row(**prediction).is_safe)
"""


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


def uses(schema, code, **others):
    files = {f"{name}.py": text for name, text in others.items()}
    return {"shapes.py": schema, "main.py": f"{HEAD}from shapes import *\n{code}\n", **files}


def elsewhere(name, text=BUILDS):
    return {"shapes.py": ADD, name: text}


def outcome(folder, main):
    try:
        return output_of(folder, main)
    except Exception as error:
        return f"raised {error!r}"


# The last file that is named here is the one that is run, unless there is a main.py.
PROGRAMS = {
    "tool by getattr": slow(
        {"tools.py": TOOL, "main.py": "import tools\nprint(getattr(tools, 'grade').func(*'ab'))"}
    ),
    "tool invoked with text": slow(
        {
            "tools.py": TOOL.replace("str, reasoning: str", "str = 'pass', reasoning: str = ''"),
            "main.py": "from tools import grade\nprint(grade.invoke('fail'))",
        }
    ),
    "tool in a doctest": slow(
        {
            "tools.py": TOOL + "__test__ = {'grade': grade.func.__doc__}\n",
            "main.py": DOCTEST.format("tools"),
        }
    ),
    "class that is a tool's arguments": slow(
        uses(
            ORDER.replace("int", "str = ''").replace("reason: str", "reason: str = ''"),
            "from langchain_core.tools import tool\n@tool(args_schema=S)\n"
            "def grade(score='', reason=''):\n    'Record it.'\n    return score\n"
            "print(next(iter(grade.args)), grade.invoke({'score': 'x'}))",
        )
    ),
    "loaded by its path": elsewhere(
        "main.py", "import runpy\nprint(runpy.run_path('shapes.py')['S'](answer=1).answer)"
    ),
    "loaded by a computed name": elsewhere(
        "main.py",
        "import importlib\nname = 'sha' + 'pes'\nmodule = importlib.import_module(name)\n"
        "print(module.S(answer=1).answer)",
    ),
    "named tuple of the fields": uses(
        ORDER, "from collections import namedtuple\nprint(namedtuple('R', S.model_fields)(1, 2))"
    ),
    "spread prediction": slow({"main.py": SIGNATURE}),
    "sibling package": {
        "packages/core/pyproject.toml": "",
        "packages/core/shapes.py": ADD,
        "packages/worker/pyproject.toml": "",
        "packages/worker/job.py": IN_PACKAGE,
    },
    "hidden folder": elsewhere(".github/scripts/smoke.py"),
    "no extension": elsewhere("bin/smoke", f"#!/usr/bin/env python\n{BUILDS}"),
    "no extension or first line": elsewhere("bin/smoke"),
    "excluded folder": {"pyproject.toml": "[tool.schemalint]\nexclude = ['old']"}
    | elsewhere("old/smoke.py"),
    "another name": uses(ADD, "from shapes import S as T\nprint(T(answer=1).answer)"),
    "through a package": uses(ADD, "import api\nprint(api.S(answer=1).answer)", api=BUILDS),
    "notebook": {
        "shapes.py": ADD,
        "study.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": BUILDS}]}),
        "main.py": "import json\nexec(json.load(open('study.ipynb'))['cells'][0]['source'])",
    },
    "doctest in a page": {
        "shapes.py": ADD,
        "guide.md": ">>> from shapes import S\n>>> S(answer=1).answer\n1\n",
        "main.py": "import doctest\nprint(doctest.testfile('guide.md', False, report=False))",
    },
    "doctest that shows the order": {
        "shapes.py": f"'''\n>>> ask()\nS(score=1, reason='text')\n'''\n{ORDER}",
        "main.py": DOCTEST.format("shapes"),
    },
    "class named in settings": {
        "shapes.py": ADD,
        "settings.yaml": "model: shapes:S",
        "main.py": "import pkgutil\nname = open('settings.yaml').read().split()[1]\n"
        "print(pkgutil.resolve_name(name)(answer=1).answer)",
    },
    "stored replies": uses(ADD, "print(S(**json.load(open('a.json'))).answer)")
    | {"a.json": '{"answer": 1}'},
    "default left out": uses(REQUIRE, "print(S(reasoning='r').passed)"),
    "spread in a file that never names the class": {
        "shapes.py": ADD,
        "main.py": "from shapes import ask\ndef save(answer): print(answer)\n"
        "save(**ask().model_dump())",
    },
    "fixed columns": uses(
        ADD, "import csv, sys\ncsv.DictWriter(sys.stdout, ['answer']).writerow(ask().model_dump())"
    ),
    "raw key": uses(RENAME, f"print(json.loads({TEXT.format('S')})['final_choice'])"),
    "raw key in a helper": uses(
        RENAME,
        f"from helper import pick\nprint(pick(json.loads({TEXT.format('S')})))",
        helper="def pick(reply):\n    return reply['final_choice']",
    ),
    "values unpacked": uses(ORDER, "score, why = ask().model_dump().values()\nprint(score)"),
    "instance unpacked": uses(ORDER, "(_, score), _ = ask()\nprint(score)"),
    "instances in a loop": uses(
        ORDER, "replies = [ask()]\nfor each in replies:\n    print([v for _, v in each])"
    ),
    "first key": uses(ORDER, "print(next(iter(dict(ask()))))"),
    "fields zipped": uses(ORDER, "print(S(**dict(zip(S.model_fields, ['1', '2']))).score)"),
    "schema's properties": uses(ORDER, "print(list(S.model_json_schema()['properties'])[0])"),
    "row stored by a helper": uses(
        ORDER,
        "import store\nstore.insert(ask().model_dump())",
        store="def insert(row):\n    print(tuple(row.values()))",
    ),
    "method of the class": uses(
        ORDER.replace(
            "def ask", "    def row(self):\n        return [v for _, v in self]\ndef ask"
        ),
        "print(ask().row())",
    ),
    "dump as a cache key": uses(
        ORDER, "import hashlib\nprint(hashlib.md5(ask().model_dump_json().encode()).hexdigest())"
    ),
    "dump compared as text": uses(
        ORDER, """print(ask().model_dump_json() == '{"score":1,"reason":"text"}')"""
    ),
    "validator of a subclass": uses(
        ORDER,
        "class T(S):\n    @field_validator('reason')\n    def check(cls, value, info):\n"
        "        return info.data['score']\nprint(T(score=1, reason='r').reason)",
    ),
}


@pytest.mark.parametrize("files", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_behaves_the_same_after_fix(project, files):
    for name, text in files.items():
        project.write(name, text)
    main = "main.py" if "main.py" in files else list(files)[-1]
    before = output_of(project.root, main)
    project.run("check", "--fix", "--extend-select", "missing-reasoning")
    assert outcome(project.root, main) == before
    project.run("check", "--fix", "--unsafe-fixes", "--extend-select", "missing-reasoning")
    assert outcome(project.root, main) != before


def test_the_repository_is_searched_from_its_root_with_the_ignored_files_that_git_tracks(
    project, program, monkeypatch
):
    path = project.write("packages/core/shapes.py", ADD)
    project.write("packages/core/pyproject.toml", "")
    project.write("generated/job.py", BUILDS)
    project.write(".gitignore", "generated/")
    for arguments in (["init", "-q"], ["add", "-f", "generated"]):
        subprocess.run([program("git"), *arguments], check=True)
    monkeypatch.chdir(path.parent)
    [finding] = project.check("--fix")
    assert "generated/job.py:2 constructs `S`" in finding["fix_withheld"]
