"""From a provider's error to the verdict of a search."""

import json
import random
import time

import pytest

from schemalint.errors import SchemalintError
from schemalint.runs.dispatcher import FAILURES_OF_AN_OUTAGE
from schemalint.runs.retries import ATTEMPTS
from schemalint.runs.store import Store
from tests.direct import search, subject_of
from tests.runner import failing
from tests.runner.failing import FailingClient, error
from tests.runner.scripted import IDENTITY, ask
from tests.worlds import WORLDS, thought

CAP = 200
IN_FLIGHT = 8
# The failures before the one that shows an outage may be retried. After it, one request is.
MOST_RETRIES = (FAILURES_OF_AN_OUTAGE - 1) + (ATTEMPTS - 1)


def text_of(request):
    return request["messages"][-1]["content"]


def properties_of(request):
    return request["response_format"]["json_schema"]["schema"]["properties"]


@pytest.fixture
def run(tmp_path):
    world = WORLDS["no-reasoning"](0)
    target = subject_of(world, tmp_path)

    def run(fault=lambda _: None, out="run", cap=CAP):
        run.client = FailingClient(world.answer, fault)
        return search(target, world.rows(), run.client, max_calls=cap, out=tmp_path / out)

    return run


@pytest.mark.slow
@pytest.mark.parametrize("response", [failing.BAD_REPLY, failing.BAD_JSON, failing.REJECTED])
def test_an_item_that_only_the_rewrite_fails_on_stays_in_the_check(run, response):
    clean = run(out="clean")
    held_out = [pair.best.input for pair in clean.items]
    doomed = set(random.Random(0).sample(held_out, len(held_out) // 2))

    def fault(request):
        return text_of(request) in doomed and thought(properties_of(request)) and response

    result = run(fault)
    assert result.holdout.n == clean.holdout.n
    assert {pair.best.input for pair in result.items if pair.best.failure} == doomed
    assert result.holdout.best <= 1 - len(doomed) / len(held_out)


@pytest.mark.slow
@pytest.mark.parametrize("response", [failing.SPEND_LIMIT, failing.OUTAGE])
@pytest.mark.parametrize("in_check", [False, True])
def test_a_run_that_was_cut_off_finishes_its_check(run, response, in_check):
    clean = run(out="clean")
    answered = clean.calls - 10 if in_check else 20
    with pytest.raises(SchemalintError):
        run(lambda _: len(run.client.requests) >= answered and response)
    paid, failed = run.client.requests, run.client.failed
    assert failed <= IN_FLIGHT + MOST_RETRIES * (response is failing.OUTAGE)

    result = run(cap=CAP + failed)  # A failed request counts against the cap.
    paid = [json.dumps(request) for request in paid + run.client.requests]
    assert len(set(paid)) == len(paid) == result.calls - failed
    assert not any(pair.baseline.failure or pair.best.failure for pair in result.items)
    assert result.holdout.n == len(result.items)
    assert (result.holdout.planned or result.holdout.n) > 30
    assert not in_check or result.holdout == clean.holdout


@pytest.mark.parametrize(
    "response",
    [
        error(429, "Quota exceeded", details=[{"retryDelay": "0.2s"}]),
        error(429, "Slow down", {"retry-after-ms": "200"}),
    ],
)
def test_a_wait_that_the_provider_asks_for_is_kept(response):
    times = []

    def fault(_):
        times.append(time.monotonic())
        return len(times) == 1 and response

    ask(FailingClient(lambda request: request["n"], fault), Store.open(None, None, IDENTITY), [1])
    assert times[1] - times[0] >= 0.2
