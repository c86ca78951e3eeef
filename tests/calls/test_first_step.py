"""Under --tools, the function is stopped at its request, whatever it then tries."""

import json
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from schemalint.callers.caller import wait_for
from schemalint.callers.own_function.caller import first_request, open_program
from schemalint.callers.own_function.endpoints import Relay
from schemalint.data.item import Item
from schemalint.errors import SchemalintError
from tests.calls.provider import Provider

pytestmark = pytest.mark.slow

HEADER = """
import asyncio, contextlib, json, os, threading, urllib.request
from concurrent.futures import ThreadPoolExecutor

SHAPE = {"type": "object", "properties": {"order": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": SHAPE}}]
with open("imports", "a") as log:
    log.write("x")

def refund(order=0):
    open("refunded", "w").close()

def ask(text, path="/v1/chat/completions", **more):
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}], **more}
    with urllib.request.urlopen(os.environ["URL"] + path, json.dumps(body).encode()) as got:
        return got.read()

def step(text, **more):
    ask(text, tools=TOOLS, **more)
    refund()
"""
UNWINDS = {
    "plain": "def solve(text):\n    step(text)",
    "stream": "def solve(text):\n    step(text, stream=True)",
    "async": "async def solve(text):\n    await asyncio.to_thread(step, text)",
    "context manager": """
        @contextlib.contextmanager
        def span():
            try:
                yield
            finally:
                pass
        def solve(text):
            with span():
                step(text)
    """,
}
RESISTS = {
    "retry": """
        def solve(text):
            while True:
                with contextlib.suppress(BaseException):
                    return step(text)
    """,
    "fallback": """
        def solve(text):
            try:
                ThreadPoolExecutor().submit(step, text).result()
            except:
                refund()
    """,
    "guardrail beside it": """
        def solve(text):
            guardrail = threading.Thread(target=ask, args=["Is this safe? " + text])
            guardrail.start()
            guardrail.join(0.1)
            step(text)
    """,
}
ITEMS = [Item(f"Case {n}", {}, columns={"text": f"Case {n}"}) for n in range(2)]
DATASET = SimpleNamespace(arguments={"text": "text"}, fields=["tool"], items=ITEMS)


@contextmanager
def opened(service, provider, code):
    service.write(provider, code, header=HEADER)
    with open_program("service.py:solve", 20, print, first_step=True) as program:
        yield program
    assert not Path("refunded").exists()


@pytest.mark.parametrize("name", [*UNWINDS, *RESISTS])
def test_the_first_step_is_asked_once_and_no_tool_runs(service, name):
    with Provider() as provider, opened(service, provider, (UNWINDS | RESISTS)[name]) as program:
        request = first_request(program, DATASET)
        assert request["body"]["tools"][0]["function"]["name"] == "refund"
        assert not provider.requests
        send = Relay(request, None, 20, needs_price=False).send
        calls = [wait_for(program.call((), item.columns, send)) for item in ITEMS]
    replies = [json.loads(reply.text) for call in calls for _, reply in call.exchanges]
    assert len(replies) == len(provider.requests) == 2
    assert all("tools" in body for body in provider.requests)
    if name in UNWINDS:  # One worker for the sealed trial, and one for both calls.
        assert Path("imports").read_text() == "xx"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("step(text, path='/v9/unknown')", "can't read the API at http://127.0.0.1"),
        ("step(text, mcp_servers=[{'url': 'x'}])", "won't send solve's request.*mcp_servers"),
        ("ask(text); refund()", "first request to a model holds no tools"),
        ("return 'cached'", "answered 2 trial rows with none"),
    ],
)
def test_a_function_that_could_not_be_stopped_is_refused(service, monkeypatch, body, message):
    monkeypatch.setattr("schemalint.callers.own_function.program.GRACE_SECONDS", 0.2)
    with (
        Provider() as provider,
        opened(service, provider, f"def solve(text):\n    {body}") as program,
        pytest.raises(SchemalintError, match=message),
    ):
        first_request(program, DATASET)
    assert not provider.headers
