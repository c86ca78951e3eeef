"""The project's code runs in the project's interpreter, which has none of our libraries."""

import ast
import importlib.util
import json
import sys
import venv
from pathlib import Path

import pytest
from pydantic import ValidationError
from typer.testing import CliRunner

import schemalint
from schemalint import edits as e
from schemalint.cli.app import app
from schemalint.errors import SchemalintError
from schemalint.targets.equivalence import differences
from schemalint.targets.interpreter import find_python
from schemalint.targets.target import load_target
from tests.calls.provider import ROWS, Provider

PYDANTIC = [
    "pydantic",
    "pydantic_core",
    "annotated_types",
    "typing_extensions",
    "typing_inspection",
]
SCHEMA = """\
from pydantic import field_validator
from theirs import Base


class Reply(Base):
    answer: int

    @field_validator("answer")
    @classmethod
    def is_positive(cls, answer):
        print("checking")
        assert answer > 0, "too low"
        return answer
"""


@pytest.fixture(autouse=True)
def nothing_active(monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV"):
        monkeypatch.delenv(name, raising=False)


def environment(folder, libraries=()):
    """It has links to some of our libraries, and one that only it has."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    for name in libraries:
        origin = Path(importlib.util.find_spec(name).origin)
        origin = origin.parent if origin.name == "__init__.py" else origin
        (packages / origin.name).symlink_to(origin)
    (packages / "theirs.py").write_text("from pydantic import BaseModel as Base\nHALF = 0.5\n")
    return folder.resolve() / "bin/python"


def test_the_active_environment_comes_before_the_nearest(tmp_path, monkeypatch):
    (tmp_path / "repository/.git").mkdir(parents=True)
    (tmp_path / "repository/service/app").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "repository")
    spec = "service/app/schemas.py:Reply"
    environment(tmp_path / ".venv")  # This is outside the repository.
    assert find_python(None, spec) == Path(sys.executable)
    for folder in ("repository/.venv", "repository/service/venv"):
        python = environment(tmp_path / folder)
        assert find_python(None, spec) == python
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / ".venv"))
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "base")
    assert find_python(spec) == python
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / ".venv"))
    assert find_python(spec) == tmp_path.resolve() / ".venv/bin/python"


@pytest.mark.slow
def test_every_command_finds_the_interpreter_that_the_run_was_given(service):
    environment(service.folder / "elsewhere", PYDANTIC)
    code = "def solve(text):\n    assert not __import__('importlib.util').util.find_spec('typer')\n"
    code += "    return Reply.model_validate_json(ask(text))\n"
    (service.folder / "better.py").write_text(
        SCHEMA.replace("    answer:", "    why: str\n    answer:")
    )
    unlabelled = [{"text": row["text"]} for row in ROWS[40:46]]
    with Provider() as provider:
        service.write(provider, code, schema=SCHEMA, rows=[*ROWS[:24], *unlabelled])
        service.run("eval", status=2)
        assert "No module named 'theirs'" in service.said and "give --python" in service.said
        service.run("eval", "--python", "elsewhere", "--against", "better.py:Reply")
        assert "Importing service.py with elsewhere" in service.said
        new = "".join(json.dumps(row) + "\n" for row in ROWS[24:40])
        (service.folder / "new.jsonl").write_text(new)
        paid = ["label run --export sheet.csv", "confirm run new.jsonl"]
        for command in (*paid, "apply run"):
            done = CliRunner().invoke(app, [*command.split(), "--yes"], catch_exceptions=False)
            assert done.exit_code == 0, done.output
    assert "why: str" in (service.folder / "schemas.py").read_text()
    assert not list(service.folder.rglob("__pycache__"))


@pytest.mark.slow
def test_a_project_without_pydantic_has_a_dataclass_a_scorer_and_typed_cells(service):
    environment(service.folder / ".venv")
    next(service.folder.glob(".venv/lib/*/site-packages/theirs.py")).write_text("HALF = 0.5")
    schema = "from dataclasses import dataclass\n@dataclass\nclass Reply:\n    answer: int\n"
    code = """
        from theirs import HALF
        def solve(case: int):
            return Reply(**json.loads(ask(f"Case {case + 0}", None)))
        def half(expected, actual):
            return HALF * (expected["answer"] == actual["answer"])
    """
    with Provider(fault=lambda n, body: '{"answer": 7}') as provider:
        rows = [{"case": str(n), "answer": 7} for n in range(4)]
        service.write(provider, code, schema=schema, rows=rows)
        cell = service.cell("--scorer", "service.py:half")
    assert (cell["field_accuracy"], cell["accuracy"]) == (1, 0)  # The scorer gives half marks.


@pytest.mark.slow
def test_a_class_there_is_validated_edited_and_compared_as_one_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    python = environment(tmp_path / "env", PYDANTIC)
    made = "Made = __import__('pydantic').create_model('Made', __base__=Reply, why=(str, ...))\n"
    Path("a.py").write_text(f"{SCHEMA}{made}TOOL = Reply.model_json_schema()\n")
    Path("b.py").write_text(SCHEMA.replace("> 0", "> 1"))
    target, other, made = (
        load_target(spec, python=python) for spec in ("a.py:Reply", "b.py:Reply", "a.py:Made")
    )
    renamed = target.variant([e.Rename("Reply", "answer", "total")])
    assert renamed.validate({"total": 2}) == {"answer": 2}
    with pytest.raises(ValidationError, match="too low"):
        renamed.validate({"total": 0})
    assert "Reply.is_positive" in differences(target, [], other)
    moved = made.variant([e.Move("Made", "why", "answer")])
    assert list(moved.validate({"answer": 1, "why": ""})) == ["why", "answer"]
    assert load_target("a.py:TOOL", python=python).schema.root.names == ["answer"]

    Path("c.py").write_text(SCHEMA.replace('print("checking")', "__import__('os')._exit(1)"))
    with pytest.raises(SchemalintError, match="your code has crashed"):
        load_target("c.py:Reply", python=python).variant().validate({"answer": 1})
    assert load_target("a.py:Reply", python=python).fingerprint == target.fingerprint


@pytest.mark.parametrize(
    ("script", "message"),
    [(None, "is no interpreter"), ("#!/bin/sh\necho no such version", "no such version")],
)
def test_an_interpreter_that_cant_be_used_is_named(tmp_path, script, message):
    (tmp_path / "a.py").write_text(SCHEMA)
    if script:
        (tmp_path / "python").write_text(script)
        (tmp_path / "python").chmod(0o700)
    with pytest.raises(SchemalintError, match=message):
        load_target(f"{tmp_path}/a.py:Reply", python=tmp_path / "python")


def test_what_runs_there_is_python_3_10_and_imports_none_of_our_libraries():
    root = Path(schemalint.__file__).parent.parent
    names = ["targets.start", "targets.live", "targets.cores", "targets.tool_source_values"]
    names = [f"schemalint.{name}" for name in (*names, "callers.own_function.worker")]
    libraries = set()
    for name in names:
        stem = root.joinpath(*name.split("."))
        if (file := stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")).is_file():
            found = [name.rpartition(".")[0] or name]
            for node in ast.parse(file.read_bytes(), feature_version=(3, 10)).body:
                if isinstance(node, ast.ImportFrom):
                    found += [node.module, *(f"{node.module}.{each.name}" for each in node.names)]
                elif isinstance(node, ast.Import):
                    found += [each.name for each in node.names]
            names += [n for n in found if n.startswith("schemalint") and n not in names]
            libraries.update(found)
    assert not libraries & {"typing.Self", "tomllib", "enum.StrEnum", "contextlib.chdir"}
    tops = {name.partition(".")[0] for name in libraries} - sys.stdlib_module_names
    assert tops <= {"schemalint", *PYDANTIC}
