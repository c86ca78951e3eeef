import asyncio
import random
import time
from collections import Counter

import pytest

from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import (
    EndpointDown,
    FatalProviderError,
    RequestRejected,
    TransientError,
)
from schemalint.runs.dispatcher import BudgetSpent, Dispatcher
from schemalint.runs.ledger import Limits
from schemalint.runs.store import Store
from tests.runner.scripted import COST, IDENTITY, PRICE, WORST, ScriptedClient, ask, texts


def failure(*, billed=False, retry_after=None):
    return TransientError("busy", retry_after, may_be_billed=billed)


@pytest.fixture
def memory():
    return Store.open(None, None, IDENTITY)


def test_a_request_is_paid_for_once(store):
    client = ScriptedClient()
    assert ask(client, store, [1, 2, 1, 1]) == texts([1, 2, 1, 1])
    assert ask(client, store, [2, 3], max_calls=3) == texts([2, 3])
    assert client.sent == [1, 2, 3]
    assert (store.calls, store.cost) == (3, pytest.approx(3 * COST))


def test_key_order_makes_another_request(memory):
    async def run():
        caller = Dispatcher(ScriptedClient(), memory, Limits(), 1)
        await caller.call({"n": 1, "schema": {"a": 1, "b": 2}})
        await caller.call({"n": 1, "schema": {"b": 2, "a": 1}})

    asyncio.run(run())
    assert memory.calls == 2


def test_one_at_a_time_keeps_the_order_through_retries(memory):
    client = ScriptedClient(lambda number, _: number == 2 and failure())
    ask(client, memory, [5, 3, 9, 1], concurrency=1)
    assert client.sent == [5, 3, 3, 9, 1]


@pytest.mark.slow
def test_the_call_cap_counts_retries_and_earlier_attempts(store):
    chance = random.Random(0)
    client = ScriptedClient(lambda *_: chance.random() < 0.15 and failure(), latency=0.005)
    for cap in (40, 40, 70):
        with pytest.raises(BudgetSpent, match=f"--max-calls {cap}"):
            ask(client, store, range(100), concurrency=16, max_calls=cap)
        assert len(client.sent) == store.calls == cap
    assert ask(client, store, range(100), concurrency=16) == texts(range(100))
    assert client.answered == 100


@pytest.mark.slow
def test_the_cost_cap_holds_with_16_in_flight_and_is_used_up(store):
    client = ScriptedClient(latency=0.01)
    for cap in (1.0, 1.0, 1.5):
        with pytest.raises(BudgetSpent, match="--max-cost"):
            ask(client, store, range(200), concurrency=16, max_cost=cap)
        assert store.cost == pytest.approx(len(client.sent) * COST)
        assert cap - WORST < store.cost <= cap
    assert client.most_in_flight == 16


def test_a_call_waits_for_what_those_in_flight_give_back(store):
    cap = 9 * COST + WORST + 0.001
    replies = ask(ScriptedClient(latency=0.005), store, range(10), concurrency=16, max_cost=cap)
    assert replies == texts(range(10))


def test_a_reserve_is_left_for_later(memory):
    client = ScriptedClient()
    with pytest.raises(BudgetSpent):
        ask(client, memory, range(10), max_calls=10, keep_calls=4)
    assert memory.calls == 6
    assert ask(client, memory, range(10), max_calls=10) == texts(range(10))


def test_joining_a_call_does_not_inherit_its_reserve(memory):
    async def run():
        caller = Dispatcher(ScriptedClient(), memory, Limits(max_calls=1), 1)
        calls = [caller.call({"n": 1}, keep_calls=1), caller.call({"n": 1})]
        return await asyncio.gather(*calls, return_exceptions=True)

    thrifty, free = asyncio.run(run())
    assert isinstance(thrifty, BudgetSpent)
    assert free.text == "1"


def test_a_timeout_is_charged_at_its_worst_and_a_server_error_is_free(store):
    faults = {1: failure(billed=True), 2: failure()}
    ask(ScriptedClient(lambda number, _: faults.get(number)), store, [1])
    assert (store.calls, store.cost) == (3, pytest.approx(WORST + COST))


def test_an_unknown_price_is_never_zero(store):
    unpriced = ScriptedClient(price=None)
    with pytest.raises(SchemalintError, match="--price"):
        ask(unpriced, store, range(3), max_cost=100)
    ask(unpriced, store, range(3))
    assert (store.calls, store.cost) == (3, None)
    store.ledger.price_unpriced(PRICE.input, PRICE.output)
    assert store.cost == pytest.approx(3 * COST)


@pytest.mark.slow
def test_a_bad_key_costs_one_call(store):
    client = ScriptedClient(lambda *_: FatalProviderError("bad key"))
    with pytest.raises(FatalProviderError):
        ask(client, store, range(50), concurrency=16)
    assert (client.sent, store.calls, store.cost) == ([0], 1, 0)


def test_a_dead_endpoint_costs_nothing(memory):
    client = ScriptedClient(lambda *_: EndpointDown("nothing listens"))
    with pytest.raises(SchemalintError, match=r"nothing listens .*3 attempts"):
        ask(client, memory, range(50), concurrency=16)
    assert (client.sent, memory.calls) == ([0, 0, 0], 0)


def test_retries_are_bounded(memory):
    client = ScriptedClient(lambda _, request: request["n"] == 1 and failure())
    with pytest.raises(SchemalintError, match="8 attempts"):
        ask(client, memory, [0, 1], concurrency=1)
    assert client.sent == [0] + [1] * 8


def test_retry_after_holds_back_every_call(memory):
    times = []

    def fault(number, _):
        times.append(time.monotonic())
        return number == 2 and failure(retry_after=0.2)

    ask(ScriptedClient(fault, latency=0.01), memory, range(6), concurrency=2)
    assert len(times) == 7
    assert min(times[3:]) - times[1] >= 0.2  # the third was already in flight


def test_a_very_long_retry_after_stops_the_run(memory):
    with pytest.raises(SchemalintError, match="wait of 3,600 seconds"):
        ask(ScriptedClient(lambda *_: failure(retry_after=3600)), memory, [1])
    assert memory.calls == 1


def test_a_rejection_is_remembered_and_stops_nothing_else(store):
    client = ScriptedClient(lambda _, request: request["n"] == 1 and RequestRejected("too deep"))

    async def run():
        async with Dispatcher(client, store, Limits(), 4) as caller:
            calls = [caller.call({"n": n}) for n in (1, 2)]
            return await asyncio.gather(*calls, return_exceptions=True)

    for _ in range(2):
        rejection, reply = asyncio.run(run())
        assert (type(rejection), str(rejection), reply.text) == (RequestRejected, "too deep", "2")
    assert client.sent == [1, 2]


def test_replies_in_flight_are_kept_when_the_run_stops_on_an_error(store):
    client = ScriptedClient(lambda number, _: number == 5 and FatalProviderError("no credit"), 0.02)
    with pytest.raises(FatalProviderError):
        ask(client, store, range(20))
    assert client.sent == [0, 1, 2, 3, 4]
    ask(client, store, range(20))
    assert client.answered == 20


def test_replies_in_flight_are_kept_on_an_interrupt(store):
    client = ScriptedClient(latency=0.02)

    async def run():
        async with Dispatcher(client, store, Limits(), 4) as caller:
            await asyncio.gather(*(caller.call({"n": n}) for n in range(20)))

    async def interrupt():
        task = asyncio.create_task(run())
        while client.in_flight < 4:
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(interrupt())
    assert client.answered == len(client.sent) == 5
    ask(client, store, range(20))
    assert sorted(client.sent) == list(range(20))


def test_during_an_outage_one_request_is_retried_for_all(memory):
    def fault(number, request):
        return number > 1 and max(Counter(client.sent).values()) < 7 and failure()

    client = ScriptedClient(fault)
    assert ask(client, memory, range(20), concurrency=8) == texts(range(20))
    # Eight are in flight, two may be retried before the outage shows, and one fails 5 more times.
    assert memory.calls <= 20 + 8 + 2 + 5
