"""Run directories for `apply` and `review`, with real plans and made-up measurements."""

from pathlib import Path

from typer.testing import CliRunner

from schemalint.cli.app import app
from schemalint.report.run_dir import PATCH, RESULT
from schemalint.targets.applying import final_plan
from schemalint.targets.target import load_target
from tests.report.samples import ADD, RENAME, improved

SCRIPT = """\
from pydantic import BaseModel


class Answer(BaseModel):
    # what the café owes
    final_choice: int
    unit: str


print(Answer(final_choice=3, unit="kg").final_choice)
"""
REWRITTEN = SCRIPT.replace("import BaseModel", "import AliasChoices, BaseModel, Field").replace(
    "    # what the café owes\n    final_choice: int",
    "    reasoning: str\n    # what the café owes\n"
    '    final_choice: int = Field(validation_alias=AliasChoices("answer", "final_choice"))',
)
REWRITTEN = REWRITTEN.replace("Answer(final", 'Answer(reasoning="...", final')


def make_run(edits=(ADD, RENAME), spec="solve.py:Answer", out="run", **changes):
    plan = final_plan(load_target(spec), edits)
    result = improved(10).model_copy(update={"edits": list(edits), "rewrite": plan, **changes})
    Path(out).mkdir()
    Path(out, RESULT).write_text(result.model_dump_json(), encoding="utf-8")
    Path(out, PATCH).write_bytes(plan.patch.encode())
    return Path(out).resolve()


def schemalint(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
