"""A description that is an expression stays one, through `optimize` and `apply`."""

import json
import runpy

import pytest

from schemalint import edits as e
from tests.rewrite.runs import make_run, schemalint

APP = """\
import os
from typing import Literal

from pydantic import BaseModel, Field

tenant = os.environ["TENANT"]


class Ticket(BaseModel):
    team: Literal["billing", "returns"] = Field(description=f"The team at {tenant}.")
"""


def schema_for(tenant, monkeypatch):
    monkeypatch.setenv("TENANT", tenant)
    return runpy.run_path("app.py")["Ticket"].model_json_schema()


@pytest.mark.slow
def test_the_search_adds_to_the_expression_and_writes_what_it_measured(served, monkeypatch):
    monkeypatch.setenv("TENANT", "Acme")
    served.write({"app.py": APP})
    served.is_right = lambda schema: any(
        len(node.get("description", "")) > 20
        for node in schema["properties"].values()
        if "enum" in node
    )
    result = served.measure("optimize", "app.py:Ticket", "--proposer", "none", "--max-calls", 250)
    assert all("The team at Acme." in json.dumps(schema) for schema in served.schemas)
    assert "describe" in [edit["kind"] for edit in result["edits"]]
    assert schemalint("apply", "run", "--yes").exit_code == 0
    measured = json.dumps(result["json_schema"])
    assert json.dumps(schema_for("Acme", monkeypatch)) == measured
    assert json.dumps(schema_for("Zeta", monkeypatch)) == measured.replace("Acme", "Zeta")


def test_it_is_applied_when_the_expression_has_another_value(project, monkeypatch):
    monkeypatch.setenv("TENANT", "Acme")
    project.write({"app.py": APP})
    run = make_run([e.Describe("Ticket", "team", "The team at Acme. Pick one.")], "app.py:Ticket")
    monkeypatch.setenv("TENANT", "Zeta")
    assert "Wrote the rewrite" in schemalint("apply", run, "--yes").stdout
    team = schema_for("Yota", monkeypatch)["properties"]["team"]
    assert team["description"] == "The team at Yota. Pick one."
    assert "Already applied" in schemalint("apply", run, "--yes").stdout


def test_a_stored_edit_that_would_replace_the_expression_is_refused(project, monkeypatch):
    monkeypatch.setenv("TENANT", "Acme")
    project.write({"app.py": APP})
    run = make_run([e.Describe("Ticket", "team", "The team at Acme. Pick one.")], "app.py:Ticket")
    stored = run / "result.json"
    stored.write_text(stored.read_text("utf-8").replace("The team at Acme. Pick", "Pick"), "utf-8")
    before = project.files()
    done = schemalint("apply", run, "--yes")
    assert (done.exit_code, project.files()) == (2, before)
    assert "computed" in done.stderr
