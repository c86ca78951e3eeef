"""Any stored reply to the very same request will do for `eval`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from schemalint.errors import SchemalintError
from schemalint.runs.store import Store
from tests.runner.grids import Model, Renamed, Ticket, asked, cases, evaluate
from tests.runner.scripted import IDENTITY, ScriptedClient, ask


@pytest.fixture(params=["out", "under"])
def place(request, tmp_path):
    return {request.param: tmp_path / "runs"}


def test_an_added_row_costs_one_call_of_a_new_budget(place, storage):
    model = Model()
    evaluate(model, cases(range(10)), storage=storage, max_calls=10, **place)
    asked(model)
    result = evaluate(model, cases([77, *range(10)]), storage=storage, max_calls=10, **place)
    assert asked(model) == [77]
    assert (result.calls, result.reused, result.results[0].n) == (1, 10, 11)


def test_an_added_row_leaves_the_sample_and_the_shots(place):
    model, settings = Model(), {"limit": 10, "shots": [2], **place}
    evaluate(model, cases(range(60)), **settings)
    asked(model)
    evaluate(model, cases([77, *reversed(range(60))]), **settings)
    assert asked(model) in ([], [77])


def test_replies_outlast_a_run_that_did_not_need_them(place):
    model = Model()
    evaluate(model, cases(range(10)), **place)
    evaluate(model, cases(range(2)), Renamed, labels={"queue": "team"}, seed=1, **place)
    asked(model)
    evaluate(model, cases(range(11)), Ticket, **place)
    assert asked(model) == [10]


def test_a_default_directory_takes_no_reply_from_another_address(tmp_path):
    model = Model()
    for address in ("http://127.0.0.1:1", "http://127.0.0.1:2"):
        evaluate(model, cases(range(5)), api_base=address, under=tmp_path)
        assert len(asked(model)) == 5


def test_a_damaged_store_beside_is_passed_over(tmp_path):
    model = Model()
    evaluate(model, cases(range(5)), under=tmp_path)
    next(tmp_path.glob("*/store.sqlite")).write_text("not a database " * 50)
    assert evaluate(model, cases(range(6)), under=tmp_path).calls == 6


@pytest.mark.slow
def test_fresh_asks_again_on_a_new_budget_and_its_replies_are_those_that_last(place, storage):
    settings = {"max_calls": 6, "storage": storage, **place}
    drifted = Model(lambda number, field: True)
    evaluate(Model(), cases(range(5)), **settings)
    assert evaluate(drifted, cases(range(6)), **settings).results[0].accuracy == 5 / 6
    for _ in range(2):
        result = evaluate(drifted, cases(range(5)), fresh=True, **settings)
        assert (result.calls, result.results[0].accuracy) == (5, 0)
    assert evaluate(Model(), cases(range(4)), **settings).results[0].accuracy == 0


def test_a_fresh_run_that_was_stopped_resumes_without_the_old_replies(place):
    model = Model()
    evaluate(model, cases(range(8)), **place)
    asked(model)
    with pytest.raises(SchemalintError, match="raise the cap"):
        evaluate(model, cases(range(8)), fresh=True, max_calls=3, **place)
    assert evaluate(model, cases(range(8)), **place).calls == 8
    assert asked(model) == list(range(8))


def test_an_eval_does_not_take_the_directory_of_a_search(tmp_path):
    with Store.open(tmp_path, None, IDENTITY) as store:
        ask(ScriptedClient(), store, [1])
    with pytest.raises(SchemalintError, match="changed: command"):
        evaluate(Model(), cases(range(3)), out=tmp_path, fresh=True)


def test_two_grids_on_one_directory_do_not_overwrite_each_other(tmp_path):
    def start_another(number, field):
        with ThreadPoolExecutor(1) as thread, pytest.raises(SchemalintError, match="right now"):
            thread.submit(evaluate, Model(), cases([1]), prompts=["Hi"], out=tmp_path).result()

    assert evaluate(Model(start_another), cases([1]), out=tmp_path).calls == 1
