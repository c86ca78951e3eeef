"""What the second release stored opens, resumes without paying twice, and applies."""

import json
import shutil
from pathlib import Path

import pytest

from tests.release1 import shop
from tests.release1.commands import run
from tests.release1.second import COMMANDS, GATE, LATER
from tests.release1.test_stored import assert_paid_once, printed_by
from tests.simulated import SimulatedProvider

pytestmark = pytest.mark.slow


def figures(result):
    if "results" in result:
        return [(cell["n"], cell["accuracy"]) for cell in result["results"]]
    gain = [round(result["holdout"][key], 9) for key in ("n", "gain", "fixed", "broken")]
    return result["verdict"], result["edits"], result["looks"], gain


@pytest.mark.parametrize("name", ["built", "call", "call-default", "replay", "call-grid"])
def test_a_finished_run_gives_its_result_for_nothing(name, second_stored, provider):
    before, folders = second_stored["runs"][name], set(Path(".schemalint").iterdir())
    for _ in range(2):  # as it was stored, and once it has been migrated
        result = printed_by(COMMANDS[name])
        assert figures(result) == figures(before["later"] or before["printed"])
        assert result["calls"] == (before["later"] or before["printed"])["calls"]
    assert provider.requests == []
    assert set(Path(".schemalint").iterdir()) == folders


@pytest.mark.parametrize("name", ["built", "call", "replay"])
def test_apply_writes_what_the_release_would(name, second_stored, provider):
    assert printed_by(f"review {name} --output-format json")["status"] == "measured"
    run(f"apply {name} --yes")
    assert shop.sources(Path.cwd()) == second_stored["applied"][name]
    assert provider.requests == []


def test_labels_samples_and_looks_are_kept(second_stored, provider):
    before = second_stored["runs"]["labelled"]["later"]
    for command in "confirm labelled --output-format json", LATER["labelled"]:
        result = printed_by(command)
        assert (figures(result), result["calls"]) == (figures(before), before["calls"])
    assert provider.requests == []


def test_a_second_test_goes_on_from_its_rows(second_stored, provider):
    before = second_stored["runs"]["call"]
    result = printed_by(LATER["call"])
    assert (result["holdout"]["n"], result["looks"]) == (20, before["later"]["looks"] + 1)
    assert result["calls"] == before["later"]["calls"] + len(provider.requests)
    assert_paid_once(provider, before)


def test_an_unfinished_search_keeps_its_replies_spending_and_held_out_items(
    second_stored, provider
):
    before = second_stored["runs"]["stopped"]
    result = printed_by(COMMANDS["stopped"])
    assert_paid_once(provider, before)
    assert before["sent"] + len(provider.requests) <= result["calls"] <= 150
    assert result["verdict"] == "improved"
    items = json.loads(Path("stopped/result.json").read_text())["items"]
    cases = [int(item["best"]["input"].split()[1].rstrip(":")) for item in items]
    # It held out 45 items, and the fixture has the first of them, which that release checked.
    checked = second_stored["held_out"]
    assert cases[: len(checked)] == checked[: len(cases)]
    assert len(cases) <= 45


def test_old_replies_answer_for_their_own_server_alone(second_stored, provider, monkeypatch):
    command = COMMANDS["gate"].replace(" --baseline gate.json", "")
    with SimulatedProvider(lambda body: {}) as other:
        run(f"{command} --api-base {other.url}")
        assert len(other.requests) == 30
        assert figures(printed_by(command)) == figures(second_stored["runs"]["gate"]["printed"])
        assert provider.requests == []
        monkeypatch.setenv("OPENAI_BASE_URL", other.url + "/other")
        run(command)
        assert len(other.requests) == 60


def test_a_gates_baseline_still_gates(second_stored, provider):
    assert "could never fail" in run(COMMANDS["gate"], status=2).stderr  # It had 1 right in 30.
    command = f"{GATE} {shutil.copy(shop.HERE / 'gate.json', 'kept.json')}"
    run(command)
    provider.answer = lambda body: {}
    run(f"{command} --fresh", status=1)


def test_a_baseline_of_findings_still_hides_them(second_stored):
    run("check", status=1)
    run("check --baseline baseline.json")
