"""Which effort a search for a cheaper call runs at, and which it is checked against."""

import re
from pathlib import Path

import pytest
import yaml

import schemalint
from schemalint.runs.options import RunOptions
from schemalint.search.options import SearchOptions, with_efforts


@pytest.mark.parametrize(
    ("given", "replaces", "searched", "replaced"),
    [
        ("high", None, "low", "high"),
        ("none", "medium", "none", "medium"),
        (None, "high", "low", "high"),
        (None, "low", "none", "low"),
        ("low", None, "low", None),
        ("high", "high", "high", None),
        (None, None, None, None),
    ],
)
def test_the_present_effort_is_the_one_to_beat(given, replaces, searched, replaced):
    search = SearchOptions(objective="cost", replaces_effort=replaces)
    run, search = with_efforts(RunOptions(reasoning_effort=given), search, print)
    assert (run.reasoning_effort, search.replaces_effort) == (searched, replaced)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"reasoning_effort": "lots"}, "takes none, minimal"),
        ({"reasoning_effort": "low", "replay": True}, "sent as it was logged"),
        ({"replaces_effort": "high"}, "add --objective cost"),
    ],
)
def test_an_effort_that_cannot_be_used_is_refused(options, complaint):
    with pytest.raises(schemalint.SchemalintError, match=complaint):
        schemalint.optimize({"type": "object"}, [], **options)


def test_the_documented_job_keeps_its_replies_when_the_gate_fails():
    page = (Path(__file__).parents[2] / "docs" / "gate.md").read_text()
    *_, gate, save = yaml.safe_load(re.search("```yaml(.*?)```", page, re.S)[1])["jobs"]["gate"][
        "steps"
    ]
    assert (gate["name"], save["if"]) == ("Gate", "always()")
    assert save["uses"].startswith("actions/cache/save@")
