"""`eval` against a baseline, under a metric, and without labels."""

import json
from pathlib import Path

import pytest

from schemalint.errors import SchemalintError
from schemalint.report.output import show
from tests.runner.grids import Model, Renamed, Ticket, cases, evaluate

ROWS = cases(range(60))


def wrong_on(numbers, *fields):
    return Model(lambda number, field: number in numbers and field in fields)


@pytest.fixture
def markdown(capsys):
    def shown(result):
        show(result, Path("run"), "markdown")
        return capsys.readouterr().out

    return shown


@pytest.fixture
def baseline(tmp_path):
    """Its model gets `team` wrong on the first twenty cases."""
    path = tmp_path / "evals/baseline.json"
    evaluate(wrong_on(range(20), "team"), ROWS, baseline=path, write_baseline=True)
    return path


@pytest.mark.parametrize(("errors", "passed"), [(0, True), (20, True), (24, True), (25, False)])
@pytest.mark.slow
def test_only_a_significant_fall_fails(baseline, errors, passed):
    gate = evaluate(wrong_on(range(errors), "team"), ROWS, baseline=baseline).gate
    [check] = gate.checks
    assert (gate.passed, check.n, check.baseline) == (passed, 60, pytest.approx(40 / 60))
    assert check.gain == pytest.approx((20 - errors) / 60)


@pytest.mark.slow
def test_a_guarded_field_fails_though_accuracy_holds(baseline, markdown):
    model = wrong_on(range(20), "urgent")
    assert evaluate(model, ROWS, baseline=baseline).gate.passed
    result = evaluate(model, ROWS, baseline=baseline, guard=["team", "urgent"])
    assert [check.field for check in result.gate.checks if check.failed] == ["urgent"]
    assert sum(1 - check.confidence for check in result.gate.checks) / 2 == pytest.approx(0.05)
    assert "guarded field urgent is 66.7% against the baseline's 100.0%" in markdown(result)


def test_items_are_paired_whatever_their_order_template_and_field_names(baseline):
    rows = [*cases([99]), *reversed(ROWS), *ROWS[:5]]
    settings = {"labels": {"queue": "team"}, "template": "Sort this: {text}"}
    result = evaluate(wrong_on(range(20), "queue"), rows, Renamed, baseline=baseline, **settings)
    [check] = result.gate.checks
    assert (check.n, check.fixed, check.broken) == (60, 0, 0)
    assert "leaves out: 1" in result.notices[-1]


@pytest.mark.slow
def test_the_cells_share_the_chance_of_a_false_alarm(baseline):
    result = evaluate(wrong_on(range(40), "queue"), ROWS, Ticket, Renamed, baseline=baseline)
    assert [(check.failed, check.confidence) for check in result.gate.checks] == [
        (False, 0.96),
        (True, 0.96),
    ]


def test_the_file_holds_no_input_and_does_not_change_without_cause(baseline):
    before = baseline.read_text()
    evaluate(wrong_on(range(20), "team"), ROWS[::-1], baseline=baseline, write_baseline=True)
    assert baseline.read_text() == before
    assert "Case" not in before
    assert len(json.loads(before)["cells"][0]["items"]) == 60 < before.count("\n") < 90


@pytest.mark.slow
def test_a_metric_is_what_is_gated(tmp_path):
    settings = {"metric": "recall:team=returns", "baseline": tmp_path / "b.json"}
    evaluate(wrong_on(range(0, 60, 3), "team"), ROWS, write_baseline=True, **settings)
    result = evaluate(wrong_on(range(2, 32, 3), "team"), ROWS, fail_under=0.6, **settings)
    assert (result.results[0].accuracy, result.results[0].metric) == (50 / 60, 0.5)
    assert (result.gate.below_bar, result.gate.checks[0].failed) == ([0], True)


@pytest.mark.parametrize(
    ("metric", "passed"), [(None, False), ("accuracy", False), ("score", True)]
)
def test_the_bar_is_on_accuracy_unless_the_score_is_named(metric, passed):
    settings = {"scorer": lambda expected, actual: 0.9, "metric": metric}
    assert evaluate(Model(), ROWS[:9], fail_under=0.9, **settings).gate.passed == passed


@pytest.mark.parametrize(
    ("spoil", "settings", "complaint"),
    [
        (None, {"metric": "macro-f1:team"}, "give --metric accuracy"),
        (None, {"rows": cases(range(50, 110))}, "only 10 of these 60 items"),
        (lambda text: text[:-40], {}, "is damaged"),
        (lambda text: text.replace("[null, 1.0]", '[null, "x"]'), {}, "is damaged"),
        (lambda text: text.replace("urgent", "old"), {"guard": ["urgent"]}, "--guard urgent"),
        (lambda text: "[]", {}, "not a baseline"),
        (lambda text: "my notes", {"write_baseline": True}, "not a baseline"),
        (None, {"rows": [{"text": "Case 1"}]}, "needs labels"),
    ],
)
def test_a_baseline_that_does_not_fit_is_refused_unpaid(baseline, spoil, settings, complaint):
    baseline.write_text(text := (spoil or str)(baseline.read_text()))
    model, settings = Model(), {"rows": ROWS, **settings}
    with pytest.raises(SchemalintError, match=complaint):
        evaluate(model, baseline=baseline, **settings)
    assert (model.requests, baseline.read_text()) == ([], text)


@pytest.mark.parametrize(("errors", "tied"), [(3, [0]), (12, [])])
@pytest.mark.slow
def test_the_best_cell_is_tested_against_the_runner_up(errors, tied, markdown):
    result = evaluate(wrong_on(range(errors), "team"), ROWS, Ticket, Renamed)
    found = result.ranking
    assert (found.best, found.lead.against, found.lead.fixed, found.tied) == (1, 0, errors, tied)
    assert "Renamed has the best share wholly right, 100.0%" in markdown(result)


def test_a_cell_that_breaks_a_guard_is_not_the_best(markdown):
    model = wrong_on(range(9), "queue")
    result = evaluate(model, ROWS, Ticket, Renamed, guard=["team"])
    assert [fall.field for fall in result.results[1].regressions] == ["team"]
    assert result.ranking is None
    assert "Renamed is ruled out: the guarded team fell." in markdown(result)


def test_without_labels_it_gives_validity_and_how_often_schemas_differ(markdown):
    logs = [{"text": row["text"]} for row in ROWS]
    result = evaluate(wrong_on(range(6), "queue"), logs, Ticket, Renamed)
    first, second = result.results
    assert (first.n, first.labelled, first.schema_valid, first.accuracy) == (60, 0, 1, None)
    assert (second.difference.count, second.comparison, result.ranking) == (6, None, None)
    assert "differently on 6 of 60 items" in (text := markdown(result))
    assert "wholly right" not in text.lower() and "Case" not in text


def test_rows_without_labels_are_asked_on_request_and_never_marked():
    rows, model = (
        [*ROWS[:10], *({"text": f"Case {n}"} for n in range(10, 30))],
        wrong_on([1], "team"),
    )
    assert evaluate(model, rows).results[0].n == 10
    [cell] = evaluate(model, rows, unlabelled=True).results
    assert (cell.n, cell.labelled, cell.accuracy, cell.metric) == (30, 10, 0.9, 0.9)
