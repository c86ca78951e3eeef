"""A run directory that is used again says what a new one would, and loses no label."""

import json
import shutil
from pathlib import Path

import pytest

from tests.confirmation.service import (
    SOURCE,
    as_json,
    evaluate,
    filled,
    label_by_sheet,
    number_in,
    read_sheet,
    run,
    truth,
    write_rows,
    write_sheet,
)
from tests.simulated import SimulatedProvider, schema_in

pytestmark = pytest.mark.usefixtures("service")
FUNCTION = """

def triage(text):
    import json, urllib.request

    messages = [{{"role": "system", "content": {prompt!r}}}, {{"role": "user", "content": text}}]
    schema = {{"name": "Ticket", "schema": Ticket.model_json_schema()}}
    body = {{"model": "student", "messages": messages}}
    body["response_format"] = {{"type": "json_schema", "json_schema": schema}}
    with urllib.request.urlopen("{url}/chat/completions", json.dumps(body).encode()) as got:
        return Ticket.model_validate_json(json.load(got)["choices"][0]["message"]["content"])
"""


def by_prompt(request, _model=None):
    """The description fixes the even cases. Once told to be brief, it breaks two in three."""
    schema, number = schema_in(request), number_in(request["messages"][-1]["content"])
    is_described = "Who owns it." in json.dumps(schema)
    if "Be brief" in json.dumps(request["messages"]):
        is_right = not is_described or number % 3 == 0
    else:
        is_right = is_described or number % 2 == 1
    return dict.fromkeys(schema["properties"], truth(number + (not is_right)))


def label_and_confirm(name, *flags):
    result = as_json("confirm", "run", label_by_sheet(*flags, name=name))
    return {key: result[key] for key in ("verdict", "holdout", "looks", "edits")}


def ids(name):
    return {row["id"] for row in read_sheet(name)}


@pytest.mark.slow
def test_after_a_new_prompt_the_verdict_is_that_of_a_new_directory(service):
    service.answer = by_prompt
    logs = write_rows("logs.jsonl", range(120))
    evaluate(logs, "--prompt", "Route it.")
    assert label_and_confirm("first.csv")["verdict"] == "improved"
    evaluate(logs, "--prompt", "Be brief.")
    run("apply", "run", "--yes", status=2)
    assert "run `schemalint label`" in run("confirm", "run", "first.csv", status=2).stderr
    again = label_and_confirm("second.csv")
    shutil.move("run", "old")
    evaluate(logs, "--prompt", "Be brief.")
    assert again == label_and_confirm("third.csv") and again["holdout"]["high"] < 0
    assert ids("second.csv") == ids("third.csv") - ids("first.csv") != ids("third.csv")


@pytest.mark.slow
def test_so_it_is_after_an_edit_of_the_prompt_in_the_users_function():
    def measure(prompt, sheet):
        source = SOURCE.replace("owner:", "team:") + FUNCTION.format(prompt=prompt, url=served.url)
        Path("app.py").write_text(source)
        flags = ["--against", "app.py:ByHand", "--call", "app.py:triage", "--limit", 8]
        as_json(
            "eval", "app.py:Ticket", write_rows("logs.jsonl", range(30)), *flags, "--out", "run"
        )
        return label_and_confirm(sheet)

    with SimulatedProvider(by_prompt) as served:
        assert measure("Route it.", "first.csv")["verdict"] == "improved"
        again = measure("Be brief.", "second.csv")
    assert (again["verdict"], again["looks"], again["edits"]) == ("keep", 1, [])
    assert again["holdout"]["gain"] == pytest.approx(-20 / 30)
    assert len(ids("second.csv")) == 10 and ids("second.csv").isdisjoint(ids("first.csv"))
    assert not Path("run/confirm/rewrite.patch").exists()


@pytest.mark.slow
def test_a_model_that_drifted_is_asked_again_about_the_rows_that_label_added(service):
    evaluate(logs := write_rows("logs.jsonl", range(60)), "--limit", 5)
    assert label_and_confirm("first.csv")["verdict"] == "improved"
    service.fixed, service.broken = 0.0, 0.6
    evaluate(logs, "--limit", 5, "--fresh")
    assert label_and_confirm("second.csv")["holdout"]["fixed"] == 0


@pytest.mark.slow
def test_labels_outlast_a_change_of_template():
    evaluate(logs := write_rows("logs.jsonl", range(60)))
    first = label_and_confirm("first.csv")
    evaluate(logs, "--template", "Sort this: {text}")
    assert as_json("confirm", "run")["holdout"] == first["holdout"]


@pytest.mark.slow
def test_an_eval_of_more_rows_keeps_the_verdict_and_the_count_of_looks():
    evaluate(logs := write_rows("logs.jsonl", range(100)), "--limit", 50)
    label_and_confirm("first.csv", "--limit", 20)
    evaluate(logs)
    assert Path("run/confirm/rewrite.patch").exists()
    assert label_and_confirm("second.csv", "--limit", 5)["looks"] == 2


def by_customer(name, numbers, labelled=False):
    rows = [{"text": f"Case {n}", "by": f"customer {n // 10}"} for n in numbers]
    Path(name).write_text("\n".join(map(json.dumps, filled(rows) if labelled else rows)))
    return name


@pytest.mark.slow
def test_label_draws_one_row_of_each_group():
    evaluate(by_customer("logs.jsonl", range(200)), "--group", "by", "--limit", 30)
    result = label_and_confirm("sheet.csv")
    customers = [number_in(row["text"]) // 10 for row in read_sheet()]
    assert result["holdout"]["n"] == 20 and len(set(customers)) == len(customers) > 0


@pytest.mark.slow
def test_a_second_test_leaves_out_groups_that_the_run_used_and_counts_the_rest_once():
    evaluate(by_customer("rows.jsonl", range(5), labelled=True), "--group", "by")
    result = as_json("confirm", "run", by_customer("new.jsonl", range(5, 50), labelled=True))
    holdout = result["holdout"]
    assert (result["verdict"], holdout["n"], holdout["groups"]) == ("keep", 40, 4)
    assert holdout["fixed"] > 10


@pytest.mark.slow
def test_a_second_test_leaves_out_near_copies_of_the_runs_rows():
    topics = ["my card was charged twice", "the parcel never came", "these shoes pinch badly"]

    def messages(name, numbers):
        rows = filled([{"text": f"Hello there, {topics[n % 3]}. Ref # {n}"} for n in numbers])
        return write_sheet(rows, name)

    evaluate(messages("rows.csv", range(12)))
    assert (
        "rows like them"
        in run("confirm", "run", messages("new.csv", range(12, 60)), status=2).stderr
    )


@pytest.mark.slow
def test_a_second_request_for_each_row_is_a_cost_in_the_verdict():
    again = "\n\ndef twice(text):\n    if Ticket.model_fields['team'].description:\n        triage('Again: ' + text)\n    return triage(text)\n"  # noqa: E501
    with SimulatedProvider(by_prompt) as served:
        source = SOURCE.replace("owner:", "team:") + FUNCTION.format(prompt="Hi", url=served.url)
        Path("app.py").write_text(source + again)
        rows = write_rows("rows.jsonl", range(4), labelled=4)
        flags = ["--against", "app.py:ByHand", "--call", "app.py:twice", "--out", "run"]
        cells = as_json("eval", "app.py:Ticket", rows, *flags)["results"]
        new = write_rows("new.jsonl", range(4, 20), labelled=16)
        result = as_json("confirm", "run", new, "--max-calls", 24)
    assert [cell["requests"] for cell in cells] == [1, 2]
    assert (result["baseline_call"]["requests"], result["best_call"]["requests"]) == (1, 2)
    assert (result["holdout"]["n"], result["calls"]) == (8, 24)
