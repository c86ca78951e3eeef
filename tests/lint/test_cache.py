"""Findings never depend on the cache."""

import json
import os
import pickle
import re
import zlib
from pathlib import Path
from random import Random

import pytest

from schemalint import discovery
from schemalint.config import Config
from schemalint.discovery import cache, finder
from schemalint.discovery import project as projects
from tests.lint.project import ANSWER_FIRST

SEND = "llm.with_structured_output"
NAMES = ["Reply", "Score", "Other"]
MODULES = ["a", "b", "c", "pkg", "pkg.a", "pkg.d"]
FILES = ["a.py", "b.py", "c.py", "pkg.py", "pkg/__init__.py", "pkg/a.py", "pkg/d.py", "sub/b.py"]
# X and Y stand for classes, and M for a module.
STATEMENTS = [
    "class X(BaseModel):\n    score: int\n    reason: str",
    "class X(BaseModel):\n    answer: int = Field(description=TEXT)\n    inner: 'Y'",
    "class X(Y):\n    verdict: bool = True",
    "@dataclass\nclass X:\n    label: str\n    explanation: str",
    "X = create_model('X', answer=(int, ...), why=(Y, ...))",
    "from M import X",
    "from M import X, Y, ask, SHAPE, TEXT, Asker",
    "from M import X as Y",
    "from M import *",
    "from M import *",
    "from . import X",
    f"import M\n{SEND}(M.X)",
    f"{SEND}(X)",
    f"{SEND}(SHAPE)",
    "SHAPE = X",
    "SHAPE = {'type': 'object', 'properties': {'answer': {'type': 'string', 'title': TEXT}}}",
    "TEXT = 'Think first.'",
    "TEXT = 1j",
    f"def ask(shape):\n    return {SEND}(shape)",
    "def ask(shape):\n    return None",
    "ask(X)",
    "class Asker:\n    def __init__(self, form):\n        self.form = form",
    f"def run(asker):\n    {SEND}(asker.form)",
    "Asker(X)",
    "X(score=1, reason='')",
    "class Asker(X):\n    def go(self):\n        return self.form\n    later: int",
    "import openai\nopenai.OpenAI().responses.parse(text_format=X, input=TEXT)",
    "from pydantic_ai import Agent\nAgent(tools=[ask])",
    "options = {'response_format': X}\nclient.chat(**options)",
    "llm.bind_tools(X.__subclasses__())",
    "# moves the lines\n",
]


@pytest.fixture(autouse=True)
def folder(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(path))
    return path


@pytest.fixture
def analysed(monkeypatch):
    """One entry for each time that the project had to be analysed."""
    runs, real = [], finder.Finder.find
    monkeypatch.setattr(finder.Finder, "find", lambda self: runs.append(1) or real(self))
    return runs


def statement(random):
    choices = {"X": random.choice(NAMES), "Y": random.choice(NAMES), "M": random.choice(MODULES)}
    return re.sub(r"\b[XYM]\b", lambda found: choices[found[0]], random.choice(STATEMENTS))


def change(files, random):
    name, other = random.choice([*files]), random.choice(FILES)
    statements = files[name]
    match random.choice(["add"] * 4 + ["drop"] * 3 + ["rename", "delete", "new", "new", "break"]):
        case "add":
            statements.insert(random.randrange(len(statements) + 1), statement(random))
        case "drop" if statements:
            del statements[random.randrange(len(statements))]
        case "rename":
            files[other] = files.pop(name)
        case "delete" if len(files) > 3:
            del files[name]
        case "break":
            statements.append("def broken(:")
        case _:
            files[other] = [statement(random) for _ in range(4)]


def save(project, files):
    for name in FILES:
        path = project.root / name
        text = "\n".join(["from pydantic import BaseModel", *files.get(name, ()), ""])
        if name not in files:
            path.unlink(missing_ok=True)
        elif not path.exists() or path.read_text() != text:
            project.write(name, text)


@pytest.mark.slow
def test_a_warm_cache_gives_the_same_after_any_change(project, folder, analysed, monkeypatch):
    runs = [changed_at_random(project, folder, seed, analysed, monkeypatch) for seed in range(4)]
    assert sum(len(seen) for seen, _ in runs) > 8
    assert any(kept for _, kept in runs)


def changed_at_random(project, folder, seed, analysed, monkeypatch):
    random, seen, kept = Random(seed), set(), 0
    monkeypatch.setattr(projects, "SHORT_FILE", 1000 * (seed == 0))
    files = {name: [statement(random) for _ in range(5)] for name in random.sample(FILES, 6)}
    for _ in range(20):
        save(project, files)
        paths = [Path(random.choice([".", ".", ".", *files][: random.choice([3, 99])]))]
        cold = discovery.discover(paths, Config())
        analysed.clear()
        stored = cache.Cache(folder)
        assert discovery.discover(paths, Config(), cache=stored) == cold, files
        stored.save()
        seen.add(repr(cold.schemas))
        kept += not analysed
        if random.random() < 0.3:
            files[random.choice([*files])].append("def idle():\n    return 1")
        else:
            change(files, random)
    return seen, kept


def test_only_a_change_that_may_matter_is_analysed(project, analysed):
    path = project.write("app.py", ANSWER_FIRST)
    project.write("other.py", "def ask(): ...")
    first = project.check()
    analysed.clear()
    assert (project.check(), analysed) == (first, [])
    path.write_text(f"\n{ANSWER_FIRST}")
    assert project.check()[0]["line"] == first[0]["line"] + 1
    analysed.clear()
    project.write("other.py", "def ask(): return 1")
    assert (len(project.check()), analysed) == (1, [])


def test_an_edit_repeats_only_the_steps_that_saw_it(project, monkeypatch):
    for name in "ab":
        project.write(
            f"{name}.py", f"{ANSWER_FIRST}{SEND}({name.upper()})".replace("Solution", name.upper())
        )
    assert len(project.check()) == 2
    opened, real = [], projects.Project._open
    monkeypatch.setattr(
        projects.Project, "_open", lambda p, file: opened.append(file) or real(p, file)
    )
    path = project.write(
        "b.py", f"{ANSWER_FIRST}{SEND}(B)".replace("Solution", "B").replace("answer: int", "pass")
    )
    assert [finding["schema"] for finding in project.check()] == ["A"]
    assert opened == [str(path)]


def test_a_template_that_changes_comes_or_goes_is_seen(project):
    def shape(*keys):
        return "Reply in JSON with this shape: {" + ", ".join(f'"{k}": "..."' for k in keys) + "}"

    project.write("app.py", "import openai")
    assert project.rules() == []
    path = project.write("prompts/judge.j2", shape("verdict", "reasoning"))
    assert project.rules() == ["answer-before-reasoning"]
    path.write_text(shape("reasoning", "verdict"))
    assert project.rules() == []
    path.write_text(shape("verdict", "reasoning"))
    assert project.rules() == ["answer-before-reasoning"]
    path.unlink()
    assert project.rules() == []


def test_a_method_added_to_a_base_in_another_file_is_seen(project, monkeypatch):
    monkeypatch.setattr(projects, "SHORT_FILE", 0)
    base = (
        "from pydantic import BaseModel\ndef idle(): ...\nclass Base(BaseModel):\n    answer: int\n"
    )
    project.write("base.py", base)
    project.write("app.py", f"from base import Base\nclass A(Base):\n    x: str\n{SEND}(A)")
    assert "answer-before-reasoning" not in project.rules()
    project.write("base.py", f"{base}    def show(self): ...\n    reasoning: str\n")
    assert "answer-before-reasoning" in project.rules()


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(project, monkeypatch):
    path = project.write("app.py", ANSWER_FIRST)
    monkeypatch.setattr(projects.time, "time_ns", lambda: 2**63)
    before = path.stat()
    assert project.check()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text(ANSWER_FIRST.replace("BaseModel):", "Unrelated):"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.check() == []


def test_other_settings_and_other_code_use_no_old_answer(project, analysed, monkeypatch):
    project.write("app.py", "from pydantic import BaseModel\nclass A(BaseModel):\n    x: int")
    assert "0 schemas" in project.run().stderr
    project.configure("schemas = ['A']")
    assert "1 schema" in project.run().stderr
    analysed.clear()
    monkeypatch.setattr(cache, "_own_version", lambda: b"next")
    project.run()
    assert analysed


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"Solution", b"Solutiom"),
        lambda data: zlib.compress(b"[1, 2, 3]"),
        lambda data: zlib.compress(pickle.dumps({"analysis": os.getpid})),
    ],
)
def test_a_damaged_cache_does_no_harm(project, folder, damage):
    project.write("app.py", ANSWER_FIRST)
    findings = project.check()
    assert len(list(folder.iterdir())) == 1
    for file in folder.iterdir():
        file.write_bytes(damage(file.read_bytes()))
    assert project.check() == findings


def test_a_cache_that_cannot_be_written_is_done_without(project, monkeypatch):
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(project.write("app.py", ANSWER_FIRST) / "x"))
    assert project.rules() == ["answer-before-reasoning"]


def test_no_cache_neither_reads_nor_writes(project, folder, analysed):
    project.write("app.py", ANSWER_FIRST)
    project.run("--no-cache")
    assert not list(folder.iterdir())
    project.run()
    analysed.clear()
    project.run("--no-cache")
    assert analysed


def test_a_file_saved_during_a_run_leaves_no_wrong_answer(project, monkeypatch):
    project.write("app.py", ANSWER_FIRST)
    other = project.write("other.py", "from app import Solution\nprint(Solution)\n")
    monkeypatch.setattr(projects.time, "time_ns", lambda: 2**63)
    presumed = json.dumps(project.check())
    project.write("app.py", ANSWER_FIRST + "# changed\n")
    real = finder.Finder.find
    with monkeypatch.context() as patch:
        sending = f"from app import Solution\n{SEND}(Solution)\n"
        patch.setattr(
            finder.Finder, "find", lambda *a, **k: other.write_text(sending) and real(*a, **k)
        )
        project.check()
    other.write_text("from app import Solution\nprint(Solution)\n")
    assert json.dumps(project.check()) == presumed


def test_a_schema_saved_during_a_run_is_read_as_it_was_saved(project, monkeypatch):
    path = project.write("app.py", ANSWER_FIRST + f"{SEND}(Solution)\n")
    project.write("other.py", "from app import Solution\n")
    assert project.rules() == ["answer-before-reasoning"]
    project.write("other.py", "from app import Solution\nprint(Solution)\n")
    real, saved = finder.Finder.find, f"\n{ANSWER_FIRST}\n{SEND}(Solution)\n"
    monkeypatch.setattr(finder.Finder, "find", lambda own: path.write_text(saved) and real(own))
    assert [finding["line"] for finding in project.check()] == [6]
