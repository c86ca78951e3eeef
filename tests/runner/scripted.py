"""A client that answers without HTTP, and a worker process that uses it."""

import asyncio
import json
import sys
from pathlib import Path

from schemalint.llm.records import Price, Reply
from schemalint.runs.dispatcher import Dispatcher
from schemalint.runs.ledger import Limits
from schemalint.runs.store import Store

IDENTITY = {"command": "optimize", "model": "scripted", "data": "rows"}
PRICE = Price(0.001, 0.002)
COST = 0.02  # of 10 tokens in and 5 out
WORST = 0.05


class ScriptedClient:
    model = "scripted"

    def __init__(self, fault=None, latency=0.0, price=PRICE):
        self.fault = fault
        self.latency = latency
        self.price = price
        self.sent = []
        self.answered = 0
        self.in_flight = 0
        self.most_in_flight = 0

    def place(self, request):
        return "here"

    def worst_cost(self, request):
        return self.price and WORST

    def limited(self, request, tokens):
        return None

    async def send(self, request):
        self.sent.append(request["n"])
        error = self.fault and self.fault(len(self.sent), request)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        await asyncio.sleep(0 if error else self.latency)
        self.in_flight -= 1
        if error:
            raise error
        self.answered += 1
        cost = self.price and COST
        return Reply(text=str(request["n"]), input_tokens=10, output_tokens=5, cost=cost)


def ask(client, store, numbers, *, concurrency=4, keep_calls=0, **limits):
    """The texts of the replies to these requests, all asked at once."""

    async def run():
        async with Dispatcher(client, store, Limits(**limits), concurrency) as caller:
            calls = [caller.call({"n": n}, keep_calls=keep_calls) for n in numbers]
            return [reply.text for reply in await asyncio.gather(*calls)]

    return asyncio.run(run())


def texts(numbers):
    return [str(n) for n in numbers]


def work(out, url, count, max_calls, name):
    """Wait for a line, print each request as it is sent, then print the agreed verdict."""
    client = ScriptedClient(lambda _, request: print(request["n"], flush=True), latency=0.05)
    with Store.open(Path(out), url or None, IDENTITY) as store:
        print("ready", flush=True)
        input()
        replies = ask(client, store, range(int(count)), max_calls=int(max_calls))
        print(json.dumps(store.decide("verdict", lambda: {"by": name, "replies": replies})))


if __name__ == "__main__":
    work(*sys.argv[1:])
