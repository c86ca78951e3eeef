"""Each HTTP library can send another body in place of the function's own."""

import pytest

from schemalint.callers.caller import wait_for
from schemalint.callers.own_function.caller import open_program
from schemalint.callers.own_function.endpoints import Relay
from tests.calls.provider import Provider

CODE = """
import json, os, urllib.request
URL = os.environ["URL"] + "/v1/chat/completions"
BODY = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Case 1"}]}
KEY = {"X-Api-Key": "mine"}

async def solve(library):
    if library == "urllib":
        urllib.request.urlopen(urllib.request.Request(URL, json.dumps(BODY).encode(), KEY))
    elif library == "aiohttp":
        async with __import__("aiohttp").ClientSession(headers=KEY) as session:
            await session.post(URL, json=BODY)
    elif library == "async httpx":
        await __import__("httpx").AsyncClient().post(URL, json=BODY, headers=KEY)
    else:
        __import__(library).post(URL, json=BODY, headers=KEY)
"""
LIBRARIES = ["urllib", "aiohttp", "async httpx", "httpx", "requests"]


@pytest.mark.slow
def test_a_limit_is_added_and_the_headers_stay(service):
    async def send(request):
        relay = Relay(request, None, 20, needs_price=False)
        return await relay.send(relay.limited(request, 77))

    with Provider() as provider:
        service.write(provider, CODE, header="")
        with open_program("service.py:solve", 20, print) as program:
            calls = [wait_for(program.call((), {"library": each}, send)) for each in LIBRARIES]
    assert [call.end.value for call in calls] == [None] * 5
    assert [body["max_completion_tokens"] for body in provider.requests] == [77] * 5
    keys = [{k.lower(): v for k, v in each.items()}["x-api-key"] for each in provider.headers]
    assert keys == ["mine"] * 5
