"""Which prompts the embedded server is asked to read ahead of a request."""

import asyncio

from schemalint.callers.recovery import reask_request
from schemalint.callers.replies import Reading
from schemalint.llm import prompts
from schemalint.llm.embedded.prefix_cache import PrefixCache
from schemalint.llm.records import Failure, Mode, Reply

SHOTS = [("1 + 1?", {"answer": 2})]


def ask(question, system="Add."):
    return {"messages": prompts.messages(Mode.PROMPT, [system], SHOTS, question)}


def again(request):
    unusable = Reading(None, None, False, False, Failure.INVALID_JSON, "no JSON")
    return reask_request(request, Reply(text="Four."), unusable)


def prefixes_read(requests, monkeypatch):
    read = []

    async def post(_cache, _url, body):
        if "messages" in body:
            read.append([message["content"] for message in body["messages"]])

    async def run(cache):
        for request in requests:
            async with cache.slot_for(request, 10):
                pass

    monkeypatch.setattr(PrefixCache, "_post", post)
    cache = PrefixCache(slots=2, key="", context=4096)
    asyncio.run(run(cache))
    cache.close()
    return read


def test_items_and_their_reasks_share_one_prefix(monkeypatch):
    first, second = ask("2 + 2?"), ask("3 + 3?")
    requests = [first, second, again(first), again(again(second))]
    assert prefixes_read(requests, monkeypatch) == [["Add.", "1 + 1?", '{"answer": 2}', ""]]


def test_each_system_prompt_is_read_once(monkeypatch):
    requests = [ask("2 + 2?", system) for system in ("Add.", "Sum.", "Total.") * 2]
    assert [prefix[0] for prefix in prefixes_read(requests, monkeypatch)] == [
        "Add.",
        "Sum.",
        "Total.",
    ]
