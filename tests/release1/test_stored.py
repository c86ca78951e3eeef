"""What the first release stored opens, resumes without paying twice, and applies."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.release1 import shop
from tests.release1.commands import API_CALLS, CAP, COMMANDS, WITH_ADDRESS, imported, run

pytestmark = pytest.mark.slow


def assert_includes(now, before, place="result"):
    """Objects may have gained keys; all else is as it was."""
    if isinstance(before, dict):
        for key, value in before.items():
            assert key in now, f"{place} has lost {key}"
            assert_includes(now[key], value, f"{place}.{key}")
    elif isinstance(before, list):
        assert len(now) == len(before), place
        for number, pair in enumerate(zip(now, before, strict=True)):
            assert_includes(*pair, f"{place}[{number}]")
    else:
        assert now == pytest.approx(before), place


def measured(result):
    """A result's figures and edits, without its wording, timings or paths."""
    if "results" not in result:
        keys = "verdict edits new_mode holdout json_schema"
        return {key: result[key] for key in keys.split()}
    keys = "schema mode shots n valid_json schema_valid field_accuracy accuracy score slices"
    keys += " recovered cost"
    return [{key: cell[key] for key in keys.split()} for cell in result["results"]]


def printed_by(command):
    return json.loads(run(command).stdout)


def assert_paid_once(provider, before):
    asked = [*before["stored"], *map(shop.question_of, provider.requests)]
    assert len(set(asked)) == len(asked)


def test_a_baseline_hides_its_findings_and_no_others(stored):
    assert run("check", status=1).stdout.count("SCL00") == 2
    run("check --baseline baseline.json")
    judge = Path("shop/judge.py")
    judge.write_text("\n\n" + judge.read_text().replace("is_correct", "is_valid"))
    found = json.loads(run("check --baseline baseline.json --output-format json", status=1).stdout)
    assert [(each["code"], each["field"]) for each in found] == [("SCL001", "is_valid")]


@pytest.mark.parametrize("name", ["improved", "keep", "default-name", "grid", "default-grid"])
def test_a_finished_run_gives_its_result_for_nothing(name, stored, provider):
    before, folders = stored["runs"][name]["printed"], set(Path(".schemalint").iterdir())
    result = printed_by(COMMANDS[name])
    assert provider.requests == []
    if name == "default-grid":  # that release gave the scorer's value as the fields' rate
        (cell,) = before["results"]
        before = before | {"results": [cell | {"field_accuracy": 0.3}]}
    assert_includes(measured(result), measured(before))
    assert (result["calls"], result["cost"]) == (before["calls"], pytest.approx(before["cost"]))
    assert set(Path(".schemalint").iterdir()) == folders


@pytest.mark.parametrize("name", API_CALLS)
def test_the_api_finds_its_run(name, stored, provider):
    if name == "api-grid" and sys.version_info >= (3, 14):
        pytest.skip("a class with no source is known by its bytecode, which now has annotations")
    result = API_CALLS[name]().model_dump(mode="json")
    assert provider.requests == []
    assert_includes(measured(result), measured(stored["runs"][name]["printed"]))


def test_a_default_name_with_an_address_is_found(stored):
    flags = f"--api-base {stored['address']} --dry-run"
    search = printed_by(f"{WITH_ADDRESS['optimize']} {flags}")
    grid = printed_by(f"{WITH_ADDRESS['eval']} {flags}")
    assert search["calls"] == 0 < search["calls_so_far"]
    assert (grid["calls"], grid["stored"]) == (0, 3)


@pytest.mark.parametrize("name", ["interrupted", "killed"])
def test_an_unfinished_search_resumes(name, stored, provider):
    before = stored["runs"][name]
    result = printed_by(COMMANDS[name])
    assert_paid_once(provider, before)
    assert before["sent"] + len(provider.requests) <= result["calls"] <= CAP
    assert result["verdict"] == "improved"
    items = json.loads(Path(name, "result.json").read_text())["items"]
    held_out = [shop.ROWS[case]["text"] for case in stored["held_out"]]
    assert sorted(item["best"]["input"] for item in items) == sorted(held_out)
    run(f"apply {name} --yes")
    with imported("shop.tickets") as tickets:
        assert json.dumps(tickets.Ticket.model_json_schema()) == json.dumps(result["json_schema"])


def test_a_run_stopped_in_its_check_searches_again_and_keeps_those_items_held_out(stored, provider):
    before = stored["runs"]["in-check"]
    result = printed_by(COMMANDS["in-check"].replace(f"--max-calls {CAP}", "--max-calls 300"))
    assert_paid_once(provider, before)
    assert result["verdict"] == "improved"
    assert before["sent"] + len(provider.requests) == result["calls"] <= 300
    items = json.loads(Path("in-check/result.json").read_text())["items"]
    held_out = {shop.ROWS[case]["text"] for case in stored["held_out"]}
    assert held_out <= {item["best"]["input"] for item in items}


def test_a_capped_grid_stays_at_its_cap_until_that_is_raised(stored, provider):
    run(COMMANDS["capped"], status=2)
    assert provider.requests == []
    result = printed_by(COMMANDS["capped"].replace("--max-calls 20", "--max-calls 100"))
    whole = stored["runs"]["grid"]
    assert_paid_once(provider, stored["runs"]["capped"])
    assert 20 + len(provider.requests) == result["calls"] == whole["sent"]
    assert_includes(measured(result), measured(whole["printed"]))


def test_another_command_is_refused(stored, provider):
    assert "seed" in run(f"{COMMANDS['killed']} --seed 1", status=2).stderr
    assert provider.requests == []


def test_a_review_keeps_its_choice(stored):
    review, before = printed_by("review reviewed --output-format json"), stored["review"]
    assert review["status"] == "unmeasured"
    assert set(review["accepted"]) == {True, False}
    for key in "verdict", "holdout", "edits", "accepted":
        assert_includes(review[key], before[key])
    assert review["rewrite"]["patch"] == before["rewrite"]["patch"]
    assert "unmeasured" in run("review reviewed --output-format markdown").stdout.lower()


@pytest.mark.parametrize("name", ["improved", "reviewed", "api"])
def test_apply_writes_what_the_release_would(name, stored, project):
    assert "department" in run(f"review {name}").stdout
    run(f"apply {name} --yes")
    assert shop.sources(project) == stored["applied"][name]
    assert "Already applied" in run(f"apply {name} --yes").stdout


def test_a_stored_patch_is_the_same_rewrite(stored, project, program):
    subprocess.run([program("git"), "apply", "improved/rewrite.patch"], check=True)
    assert "Already applied" in run("apply improved --yes").stdout


def test_apply_writes_nothing_on_keep_or_to_a_changed_class(stored, project):
    customers = Path("shop/customers.py")
    customers.write_text(customers.read_text().replace("ORDERS = 0", "ORDERS = 1"))
    before = shop.sources(project)
    assert "Nothing to apply" in run("apply keep --yes").stdout
    assert "has changed" in run("apply improved --yes", status=2).stderr
    assert shop.sources(project) == before
