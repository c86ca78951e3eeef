"""Opens a run's store and dispatcher."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

from schemalint.llm.endpoint import Endpoint
from schemalint.llm.records import Reply
from schemalint.runs.bill import Bill
from schemalint.runs.dispatcher import Dispatcher, require_price
from schemalint.runs.ledger import Limits
from schemalint.runs.options import RunOptions
from schemalint.runs.run_file import Facts
from schemalint.runs.store import UNKNOWN_SOURCE, Store

# Told the calls made, the cost so far and a line of status.
OnProgress = Callable[[int, float | None, str], None]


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
    bill: Bill | None = None,
) -> AsyncIterator[Dispatcher]:
    """A dispatcher on the run's store. On the way out, replies in flight are stored."""
    require_price(client, options.max_cost)
    limits = Limits(options.max_calls, options.max_cost)
    with Store.open(options.out, options.storage, identity, source=source) as store:
        if client.price is not None:
            store.ledger.price_unpriced(client.price.input, client.price.output)
        dispatcher = Dispatcher(client, store, limits, options.concurrency, on_reply, bill)
        async with dispatcher:
            yield dispatcher
