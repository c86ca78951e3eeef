"""A schema written by hand gives a patch only if the patch holds all that was measured."""

import json
from pathlib import Path
from textwrap import dedent, indent

import pytest

from schemalint.search.against import edits_towards, exact_edits
from schemalint.targets.target import load_target
from tests.rewrite.runs import schemalint

HEAD = """\
import os
from dataclasses import dataclass
from enum import Enum
from typing import *
from pydantic import *
"""
TEAM = 'team: Literal["billing", "returns"]\n'
BOTH = f"reasoning: str\n{TEAM}"
CHECK = "@field_validator('team')\n@classmethod\ndef check(cls, v):\n    return {}\n"
PART = "class Part(BaseModel):\n    name: str\n"


def model(body, name="Ticket", base="BaseModel", above=""):
    return f"{HEAD}{dedent(above)}\nclass {name}({base}):\n{indent(body, '    ')}"


def better(body=BOTH, **parts):
    return model(body, "Better", **parts)


def pair(project, ours, theirs):
    project.write({"app.py": ours, "better.py": theirs})
    return load_target("app.py:Ticket"), load_target("better.py:Better")


PLAIN = model(TEAM)
DIFFERENT = {
    "field validator": (PLAIN, better(BOTH + CHECK.format("v"))),
    "model validator": (
        PLAIN,
        better(BOTH + "@model_validator(mode='after')\ndef f(self):\n    return self\n"),
    ),
    "annotated validator": (
        PLAIN,
        better(f"reasoning: Annotated[str, AfterValidator(str.strip)]\n{TEAM}"),
    ),
    "dropped validator": (model(TEAM + CHECK.format("v")), better()),
    "changed validator": (model(TEAM + CHECK.format("v")), better(BOTH + CHECK.format("v[:3]"))),
    "constant of a validator": (
        model(TEAM + CHECK.format("TO.get(v, v)"), above="TO = {}"),
        better(BOTH + CHECK.format("TO.get(v, v)"), above="TO = {'returns': 'billing'}"),
    ),
    "helper of a validator": (
        model(TEAM + CHECK.format("tidy(v)"), above="def tidy(v): return v"),
        better(BOTH + CHECK.format("tidy(v)"), above="def tidy(v): return 'billing'"),
    ),
    "post init": (PLAIN, better(BOTH + "def model_post_init(self, _): ...\n")),
    "init": (PLAIN, better(BOTH + "def __init__(self, **data):\n    super().__init__(**data)\n")),
    "default": (PLAIN, better(f"{TEAM}reasoning: str = ''\n")),
    "default factory": (
        model(f"{TEAM}tags: list[str] = Field(default_factory=list)\n"),
        better(f"{BOTH}tags: list[str] = Field(default_factory=lambda: ['new'])\n"),
    ),
    "method": (PLAIN, better(BOTH + "def queue(self):\n    return self.team\n")),
    "changed property": (
        model(TEAM + "@property\ndef queue(self):\n    return 1\n"),
        better(BOTH + "@property\ndef queue(self):\n    return 2\n"),
    ),
    "class variable": (
        model(TEAM + "LIMIT: ClassVar[int] = 1\n"),
        better(BOTH + "LIMIT: ClassVar[int] = 2\n"),
    ),
    "serializer": (
        PLAIN,
        better(BOTH + "@field_serializer('team')\ndef up(self, v):\n    return v.upper()\n"),
    ),
    "excluded field": (PLAIN, better(f"reasoning: str = Field(exclude=True)\n{TEAM}")),
    "config": (PLAIN, better(BOTH + "model_config = ConfigDict(str_to_lower=True)\n")),
    "strict type": (model(f"{TEAM}n: int\n"), better(f"{BOTH}n: StrictInt\n")),
    "second alias": (
        PLAIN,
        better(BOTH[:-1] + " = Field(validation_alias=AliasChoices('team', 'dept'))\n"),
    ),
    "base class": (
        PLAIN,
        better(base="Base", above="class Base(BaseModel, str_strip_whitespace=True): ..."),
    ),
    "nested validator": (
        model(f"{TEAM}part: Part\n", above=PART),
        better(
            f"{BOTH}part: Part\n",
            above=PART + indent(CHECK.format("v.title()").replace("team", "name"), "    "),
        ),
    ),
    "enum that takes other spellings": (
        model("team: Team\n", above="class Team(Enum):\n    A = 'a'\n    B = 'b'"),
        better(
            "reasoning: str\nteam: Team\n",
            above="class Team(Enum):\n    A = 'a'\n    B = 'b'\n"
            "    @classmethod\n    def _missing_(cls, value):\n        return cls.A",
        ),
    ),
    "computed description": (
        PLAIN,
        better(BOTH[:-1] + " = Field(description=f'At {os.name}.')\n"),
    ),
    "computed docstring": (PLAIN, better("__doc__ = f'At {os.name}.'\n" + BOTH)),
    "computed labels": (
        model("team: str\n"),
        better("team: Literal[tuple(TEAMS)]\n", above="TEAMS = [os.name, 'other']"),
    ),
    "dataclass": (
        model(TEAM, base="", above="@dataclass"),
        better(BOTH + "def __post_init__(self): ...\n", base="", above="@dataclass"),
    ),
    "use that would break": (model(BOTH) + "def why(t):\n    return t.reasoning\n", better(TEAM)),
}
SAME = {
    "plain": (PLAIN, better()),
    "copied validator": (
        model(TEAM + CHECK.format("tidy(v)"), above="def tidy(v): return v.lower()"),
        better(BOTH + CHECK.format("tidy(v)"), above="def tidy(v): return v.lower()"),
    ),
    "inherited validator": (
        model(TEAM + CHECK.format("v")),
        better("reasoning: str\n", base="Ticket", above="from app import Ticket"),
    ),
    "method that only the target has": (model(TEAM + "def queue(self): ...\n"), better()),
    "renamed field": (PLAIN, better(BOTH.replace("team", "owner"))),
    "aliased field": (PLAIN, better(BOTH[:-1] + " = Field(validation_alias='owner')\n")),
    "named description": (
        PLAIN,
        better(BOTH[:-1] + " = Field(description=HELP)\n", above="HELP = 'Who owns it.'"),
    ),
    "description that both compute": (
        model(TEAM[:-1] + " = Field(description=f'At {os.name}.')\n"),
        better(BOTH[:-1] + " = Field(description=f'At {os.name}. Who owns it.')\n"),
    ),
    "nested and recursive": (
        model(f"{TEAM}part: Part\n", above=PART + "    parts: list['Part']"),
        better(f"{BOTH}part: Part\n", above=PART + "    parts: list['Part']"),
    ),
    "enum": (
        model("team: Team\n", above="class Team(str, Enum):\n    A = 'a'\n    B = 'b'"),
        better("team: Team\n", above="class Team(str, Enum):\n    B = 'b'\n    A = 'a'"),
    ),
    "dataclass": (model(TEAM, base="", above="@dataclass"), better(base="", above="@dataclass")),
    "typed dict": (model(TEAM, base="TypedDict"), better(base="TypedDict")),
}


@pytest.mark.parametrize("case", DIFFERENT)
def test_what_edits_cannot_express_gives_no_patch_and_is_named(project, case):
    target, other = pair(project, *DIFFERENT[case])
    edits, reason = exact_edits(target, other)
    assert edits == [] and reason.startswith("There is no patch")
    assert edits_towards(target, other)[1]


@pytest.mark.parametrize("case", SAME)
def test_what_edits_can_express_gives_a_patch(project, case):
    edits, reason = exact_edits(*pair(project, *SAME[case]))
    assert (bool(edits), reason) == (True, "")


@pytest.mark.parametrize("theirs, is_exact", [(TEAM, True), (TEAM + CHECK.format("v"), False)])
def test_a_json_schema_takes_no_code_from_a_class(project, theirs, is_exact):
    _, other = pair(project, PLAIN, better(theirs + "reasoning: str\n"))
    project.write({"t.json": json.dumps(load_target("app.py:Ticket").schema.json_schema)})
    assert bool(exact_edits(load_target("t.json"), other)[0]) == is_exact


def test_a_tools_own_description_is_no_edit(project):
    fields = {"team": {"type": "string"}}
    for name, text, more in (("a", "Route.", {}), ("b", "Think.", {"why": {"type": "string"}})):
        schema = {"properties": fields | more, "required": [*fields, *more]}
        tool = {"name": "route", "description": text, "parameters": schema}
        project.write({f"{name}.json": json.dumps(tool)})
    assert "settings" in exact_edits(load_target("a.json"), load_target("b.json"))[1]


FLIP = CHECK.format("{'billing': 'returns', 'returns': 'billing'}[v]")


@pytest.mark.slow
@pytest.mark.parametrize("validator", ["", FLIP], ids=["field", "field and validator"])
def test_eval_confirm_and_apply_write_all_or_nothing(served, validator):
    served.write({"app.py": PLAIN, "better.py": better(BOTH + validator)})
    served.is_right = lambda schema: "reasoning" in schema["properties"] and not validator
    served.measure("eval", "app.py:Ticket", "--against", "better.py:Better")
    result = served.json("confirm", "run", served.rows("new.jsonl", range(100, 220)))
    assert result["verdict"] == "improved"
    done = schemalint("apply", "run", "--yes")
    assert ("reasoning" in Path("app.py").read_text()) == (not validator)
    assert bool(result["rewrite"]) == (not validator)
    assert ("There is no patch" in " ".join(done.output.split())) == bool(validator)


@pytest.mark.slow
def test_optimize_measures_only_what_it_can_write_and_says_so(served):
    served.write({"app.py": PLAIN, "better.py": better(BOTH + FLIP)})
    flags = "--against", "better.py:Better", "--proposer", "none", "--max-calls", 90
    result = served.measure("optimize", "app.py:Ticket", *flags)
    assert result["verdict"] == "keep"
    assert any("the validation of team" in notice for notice in result["notices"])
