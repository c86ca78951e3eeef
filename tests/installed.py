"""Uses an installed `schemalint` on a project whose own environment has nothing of ours.

python -m tests.installed SCHEMALINT PYTHON REQUIREMENT...
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.calls.provider import ROWS, Provider

SCHEMAS = """\
import openai
from pydantic import Field, field_validator


class Reply(openai.BaseModel):
    answer: int = Field(description="The case's number, plus 100.")

    @field_validator("answer")
    @classmethod
    def is_positive(cls, answer):
        assert answer > 0
        return answer
"""
SERVICE = """\
from importlib.util import find_spec

from openai import OpenAI

from app.schemas import Reply

assert not any(map(find_spec, ["litellm", "optuna", "typer", "jsonpointer"]))
client = OpenAI()


def solve(text):
    messages = [{"role": "user", "content": text}]
    parse = client.chat.completions.parse
    reply = parse(model="gpt-4o-mini", messages=messages, response_format=Reply)
    return reply.choices[0].message.parsed
"""


def check(schemalint, python, *requirements):
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        project, own = Path(folder), Path(folder, ".venv", "bin", "python")
        hidden = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
        settings = {name: value for name, value in os.environ.items() if name not in hidden}
        settings |= {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "simulated"}

        def run(*command):
            options = {"cwd": project, "env": settings, "stdout": subprocess.PIPE, "text": True}
            return subprocess.run(command, check=True, **options).stdout

        def state():
            return {path: path.lstat().st_mtime_ns for path in project.glob(".venv/**/*")}

        def asked_by_the_project():
            run(own, "-c", "from app.service import solve; solve('Case 1')")
            return provider.requests.pop()

        run("uv", "venv", "--quiet", "--python", python)
        run("uv", "pip", "install", "--quiet", *requirements)
        (project / "app").mkdir()
        (project / "app/schemas.py").write_text(SCHEMAS)
        (project / "app/service.py").write_text(SERVICE)
        (project / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
        original, before = asked_by_the_project(), state()

        named = ["app/schemas.py:Reply", "rows.jsonl", "--yes", "--output-format", "json"]
        own_call = ["--call", "app/service.py:solve", "--max-calls", "160", "--out", "run"]
        found = json.loads(run(schemalint, "optimize", *named, *own_call, "--proposer", "none"))
        assert found["verdict"] == "improved", found
        measured = [json.dumps(body["response_format"]) for body in provider.requests]
        run(schemalint, "apply", "run", "--yes")
        built = ["--model", "openai/gpt-4o-mini", "--api-base", f"{provider.url}/v1"]
        after = json.loads(run(schemalint, "eval", *named, *built, "--limit", "5"))
        assert after["results"][0]["accuracy"] == 1, after
        assert state() == before, "the project's environment was written to"

        applied = asked_by_the_project()
        assert applied != original and json.dumps(applied["response_format"]) in measured
        versions = "import openai, pydantic, sys; print(sys.version.split()[0], "
        versions += "'with openai', openai.__version__, 'and Pydantic', pydantic.VERSION)"
        print("Searched and applied on Python", run(own, "-c", versions), end="")


if __name__ == "__main__":
    check(*sys.argv[1:])
