import json
from pathlib import Path

import pytest

from tests.rewrite.runs import schemalint
from tests.simulated import MODEL, SimulatedProvider, schema_in, user_text

TEAMS = ["billing", "returns"]


class Project:
    """A project in the working directory, and a simulated model that routes its tickets."""

    def __init__(self):
        self.is_right = lambda schema: False  # On a third of the tickets it is right anyway.
        self.schemas = []

    def write(self, files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")

    def files(self):
        paths = (path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "run")
        return {str(path): path.read_bytes() for path in paths if path.suffix != ".pyc"}

    def answer(self, body):
        schema, number = schema_in(body), int(user_text(body).split()[-1])
        self.schemas.append(schema)
        team = TEAMS[(number + (number % 3 > 0 and not self.is_right(schema))) % 2]
        fields = schema["properties"].items()
        return {name: team if "enum" in node else "Because it says so." for name, node in fields}

    def rows(self, name, numbers):
        words = "apple river stone cloud tiger piano lemon chair brush wheel grape".split()  # noqa: SIM905
        texts = {
            n: " ".join(words[n // 11**k % 11] + str(n * k) for k in range(4)) for n in numbers
        }
        rows = ({"text": f"{text} {n}", "team": TEAMS[n % 2]} for n, text in texts.items())
        self.write({name: "".join(json.dumps(row) + "\n" for row in rows)})
        return name

    def measure(self, command, target, *flags):
        flags += ("--model", MODEL, "--api-base", self.url, "--out", "run")
        return self.json(command, target, self.rows("rows.jsonl", range(90)), *flags)

    def json(self, *arguments):
        done = schemalint(*arguments, "--yes", "--output-format", "json")
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pyproject.toml").touch()
    return Project()


@pytest.fixture
def served(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    with SimulatedProvider(project.answer) as provider:
        project.url = provider.url
        yield project
