"""Opens a run's store and dispatcher, and guesses what its calls will cost."""

import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

from schemalint.llm.endpoint import Endpoint
from schemalint.llm.records import Reply, Request
from schemalint.runs.dispatcher import Dispatcher, require_price
from schemalint.runs.ledger import Limits
from schemalint.runs.options import RunOptions
from schemalint.runs.run_file import Facts
from schemalint.runs.store import UNKNOWN_SOURCE, Store

# Told the calls made, the cost so far and a line of status.
OnProgress = Callable[[int, float | None, str], None]

CHARACTERS_PER_TOKEN = 4
TYPICAL_OUTPUT_TOKENS = 150


def store_so_far(options: RunOptions, identity: Mapping[str, str]) -> Store:
    """The run's store if it has begun, or else an empty one, so that a preview writes nothing."""
    return Store.open(options.out, options.storage, identity, preview=True)


@asynccontextmanager
async def open_dispatcher(
    client: Endpoint,
    options: RunOptions,
    identity: Mapping[str, str],
    on_reply: Callable[[Reply], None] | None = None,
    source: Facts = UNKNOWN_SOURCE,
) -> AsyncIterator[Dispatcher]:
    """A dispatcher on the run's store. On the way out, replies in flight are stored."""
    require_price(client, options.max_cost)
    limits = Limits(options.max_calls, options.max_cost)
    with Store.open(options.out, options.storage, identity, source=source) as store:
        if client.price is not None:
            store.ledger.price_unpriced(client.price.input, client.price.output)
        async with Dispatcher(client, store, limits, options.concurrency, on_reply) as dispatcher:
            yield dispatcher


def likely_cost(client: Endpoint, request: Request) -> float | None:
    """A rough guess at one call's cost, for previews. Caps use `Endpoint.worst_cost`."""
    worst = client.worst_cost(request)
    if client.price is None or worst is None:
        return None
    input_tokens = len(json.dumps(request, ensure_ascii=False)) / CHARACTERS_PER_TOKEN
    guess = input_tokens * client.price.input + TYPICAL_OUTPUT_TOKENS * client.price.output
    return min(guess, worst)
