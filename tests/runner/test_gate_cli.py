"""A service that falls from 100% to 0% never gets past the gate."""

import json
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.calls.conftest import ASK, service  # noqa: F401
from tests.calls.provider import ROWS, Provider
from tests.confirmation.service import run
from tests.runner.grids import Model, cases

GATE = ["--baseline", "baseline.json"]
SCHEMAS = """from pydantic import BaseModel

class Ticket(BaseModel):
    team: str
    urgent: bool

class Summed(Ticket):
    summary: str

class Easier(BaseModel):
    urgent: bool
"""
TOPICS = ["my card was charged twice", "the parcel never came", "these shoes pinch badly"]


def right(_, number):
    return 100 + number


def has_fallen(project):
    project.run("eval", *GATE, status=1)
    [check] = json.loads(Path("run/result.json").read_text())["gate"]["checks"]
    return (check["baseline"], check["current"], check["failed"]) == (1, 0, True)


@pytest.mark.slow
def test_another_server_with_the_same_model_name_is_asked_again(service):  # noqa: F811
    with Provider(right) as good, Provider(lambda *_: -1) as bad:
        service.write(good, rows=ROWS[:8])
        service.run("eval", *GATE, "--write-baseline")
        service.write(bad, rows=ROWS[:8])
        assert has_fallen(service)


@pytest.mark.slow
def test_an_edited_routing_header_is_asked_again(service):  # noqa: F811
    def routed(_, number):
        return 100 + number if provider.headers[-1]["X-Portkey-Config"] == "large" else -1

    def header(route):
        return ASK.replace('key = {"', f'key = {{"x-portkey-config": "{route}", "')

    with Provider(routed) as provider:
        service.write(provider, header=header("large"), rows=ROWS[:8])
        service.run("eval", *GATE, "--write-baseline")
        service.write(provider, header=header("small"), rows=ROWS[:8])
        assert has_fallen(service)


@pytest.mark.slow
def test_a_prompt_file_of_a_model_that_cannot_be_seen_is_read_again(service):  # noqa: F811
    code = "def solve(text):\n    return int(open('prompt.txt').read()) + int(text[5:])\n"
    with Provider() as provider:
        service.write(provider, code, rows=ROWS[:8])
    Path("prompt.txt").write_text("100")
    service.run("eval", *GATE, "--write-baseline")
    Path("prompt.txt").write_text("200")
    assert has_fallen(service)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("app.py").write_text(SCHEMAS)
    model = Model()
    monkeypatch.setattr("schemalint.runs.task.client_for", lambda *_: nullcontext(model))
    monkeypatch.setattr("schemalint.report.html.render_html", lambda *_, **__: "")
    return model


def evaluate(rows, *flags, schema="Ticket", status=0):
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = ["--model", "simulated", "--yes", "--fresh", "--output-format", "json", *flags]
    done = run("eval", f"app.py:{schema}", "rows.jsonl", *flags, status=status)
    return " ".join(done.stderr.split()) if status == 2 else json.loads(done.stdout)


def near_copies(count):
    """Three messages, each with many reference numbers."""
    return [
        row | {"text": f"Hello there, {TOPICS[n % 3]}. Ref # {n}"}
        for n, row in zip(range(0, 2 * count, 2), cases(range(0, 2 * count, 2)), strict=True)
    ]


@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        (cases(range(4)), []),
        (cases(range(4)) * 10, []),
        (cases(range(60)), ["--limit", 4]),
        (cases(range(5)), ["--guard", "team"]),
        (near_copies(60), []),
        ([row | {"by": row["team"]} for row in cases(range(60))], ["--group", "by"]),
    ],
)
def test_too_few_unrelated_items_are_refused_unpaid(model, rows, flags):
    assert "could never fail" in evaluate(rows, *GATE, "--write-baseline", *flags, status=2)
    assert not model.requests and not Path("baseline.json").exists()


def test_the_fewest_items_that_are_accepted_do_fail(model):
    evaluate(cases(range(5)), *GATE, "--write-baseline")
    model.wrong = lambda *_: True
    assert not evaluate(cases(range(5)), *GATE, status=1)["gate"]["passed"]


@pytest.mark.parametrize("right_on", [0, 4])
@pytest.mark.slow
def test_a_baseline_with_next_to_nothing_right_does_not_replace_a_good_one(model, right_on):
    evaluate(cases(range(20)), *GATE, "--write-baseline")
    good = Path("baseline.json").read_text()
    model.wrong = lambda number, field: field == "team" and number >= right_on
    said = evaluate(cases(range(20)), *GATE, "--write-baseline", status=2)
    assert "could never fail" in said and ("No answer had team right" in said) == (right_on == 0)
    assert Path("baseline.json").read_text() == good


def test_a_stored_baseline_or_guard_that_could_never_fail_is_refused_unpaid(model):
    model.wrong = lambda _, field: field == "team"
    flags = [*GATE, "--metric", "score"]
    evaluate(cases(range(20)), *flags, "--write-baseline")
    model.requests.clear()
    said = evaluate(cases(range(20)), *flags, "--guard", "team", status=2)
    assert "could never fail: in cell 1, the guarded field team is 0%" in said
    Path("baseline.json").write_text(Path("baseline.json").read_text().replace("0.5]", "0.0]"))
    assert "could never fail" in evaluate(cases(range(20)), *flags, status=2)
    assert not model.requests


def test_a_baseline_that_was_scored_in_another_way_is_refused(model):
    evaluate(cases(range(20)), *GATE, "--write-baseline")
    said = evaluate(cases(range(20)), *GATE, "--compare", "team=fuzzy:0.1", status=2)
    assert "other --compare or --scorer settings" in said


@pytest.mark.parametrize("flags", [[0], [0, "--metric", "score"], [-1, "--metric", "kappa:team"]])
def test_a_bar_that_anything_would_clear_is_refused_unpaid(model, flags):
    assert "could never fail" in evaluate(cases(range(20)), "--fail-under", *flags, status=2)
    assert not model.requests


@pytest.mark.slow
def test_prose_is_left_out_so_that_the_other_fields_can_fail(model):
    summary = "The customer writes to say that something went wrong with order {}, and wants help."
    rows = [row | {"summary": summary.format(n)} for n, row in enumerate(cases(range(20)))]
    written = evaluate(rows, *GATE, "--write-baseline", schema="Summed")
    assert written["results"][0]["accuracy"] == 1
    assert any("summary" in notice for notice in written["notices"])
    model.wrong = lambda *_: True
    assert not evaluate(rows, *GATE, schema="Summed", status=1)["gate"]["passed"]

    stored = json.loads(Path("baseline.json").read_text())
    for marks in stored["cells"][0]["items"].values():  # as an earlier release scored them
        marks["metric"], marks["fields"]["summary"] = [None, 0.0], 0.0
    Path("baseline.json").write_text(json.dumps(stored))
    [check] = evaluate(rows, *GATE, schema="Summed", status=1)["gate"]["checks"]
    assert (check["baseline"], check["current"]) == (1, 0)


@pytest.mark.slow
def test_a_fall_on_one_customers_rows_counts_once(model):
    rows = [row | {"by": f"c{n // 10}"} for n, row in enumerate(cases(range(100)))]
    evaluate(rows, *GATE, "--write-baseline", "--input", "text")
    model.wrong = lambda number, _: number < 10
    alone = evaluate(rows, *GATE, "--input", "text", status=1)["results"][0]
    grouped = evaluate(rows, *GATE, "--input", "text", "--group", "by")["results"][0]
    assert (alone["groups"], grouped["groups"]) == (None, 10)
    assert grouped["intervals"]["accuracy"][0] < alone["intervals"]["accuracy"][0] - 0.1


@pytest.mark.slow
def test_a_gain_on_near_copies_of_one_message_is_no_lead(model):
    Path("new.py").write_text(SCHEMAS.replace("team", "queue"))
    model.wrong = lambda number, field: field == "team" and number % 3 == 0
    result = evaluate(near_copies(60), "--against", "new.py:Ticket")
    lead = result["results"][1]["comparison"]
    assert (lead["fixed"], lead["p_value"], result["ranking"]["tied"]) == (20, 1, [0])


@pytest.mark.slow
def test_a_schema_gains_nothing_by_leaving_out_a_hard_field(model):
    model.wrong = lambda _, field: field == "team"
    result = evaluate(cases(range(20)), "--against", "app.py:Easier")
    assert result["results"][1]["comparison"]["gain"] == 0 and result["ranking"]["tied"] == [1]
