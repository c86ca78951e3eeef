"""Under `--call`, a label that is sent under another name reaches the user's code as before."""

import asyncio

import pytest

from schemalint.edits import Describe, DescribeClass, EditRefused, RenameLabels
from schemalint.runs.measure import Setup, run_item
from schemalint.runs.options import RunOptions
from schemalint.runs.session import open_dispatcher
from schemalint.runs.task import open_task
from schemalint.targets.target import load_target
from tests.calls.provider import Provider
from tests.rewrite.test_measured_is_written import imported

SCHEMA = """\
from enum import Enum

from pydantic import BaseModel


class Team(Enum):
    T1 = "t1"
    T2 = "t2"


class Reply(BaseModel):
    team: Team
"""
EDITS = [
    DescribeClass("Reply", "Route a ticket.\nBe quick."),
    RenameLabels("Reply", "team", ("t1", "t2"), ("billing", "t2")),
    Describe("Reply", "team", "billing: Money.\nt2: The rest."),
]


@pytest.mark.slow
def test_code_that_would_see_the_new_name_rules_the_edit_out(service):
    with Provider() as provider:
        code = "def solve(text):\n    return json.loads(ask(text))['team']\n"
        service.write(provider, code, schema=SCHEMA)
    with pytest.raises(EditRefused, match="reads `team` from the raw reply"):
        load_target(service.spec).variant(EDITS)


@pytest.mark.slow
def test_the_function_is_scored_on_what_it_sees(service, monkeypatch):
    answer = "Reply.model_validate_json(ask(text)).team.name.lower()"
    options = RunOptions(call="service.py:solve", out=service.folder / "run")

    async def measure(task):
        async with open_dispatcher(task.caller.client, options, {}) as dispatcher:
            setup = Setup(task.target.variant(EDITS), task.caller)
            return await run_item(dispatcher, setup, task.dataset.items[0], task.scorer)

    with Provider(fault=lambda count, body: '{"team": "billing"}') as provider:
        rows = [{"text": f"Case {n}", "team": "t1"} for n in range(3)]
        service.write(
            provider, f"def solve(text):\n    return {answer}\n", schema=SCHEMA, rows=rows
        )
        with open_task(load_target(service.spec), "rows.jsonl", options) as task:
            assert asyncio.run(measure(task)).correct
            [(_, written)] = task.target.changes(EDITS)
    sent = provider.requests[-1]["response_format"]["json_schema"]["schema"]
    assert sent == imported(written.text, monkeypatch).model_json_schema()
    assert sent["properties"]["team"]["enum"] == ["billing", "t2"]
