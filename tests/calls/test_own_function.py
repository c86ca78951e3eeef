import asyncio
import json
import signal
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

import schemalint
from schemalint.cli.app import app
from schemalint.llm.records import Mode
from schemalint.runs.options import RunOptions
from schemalint.runs.task import open_task
from schemalint.targets.target import load_target
from tests.calls.conftest import ASK, KEY
from tests.calls.provider import ROWS, SCHEMA, Provider

pytestmark = pytest.mark.slow

FEW = ROWS[:10]
TWO_CALLS = """
    def solve(text):
        ask("Restate " + text, None)
        return Reply.model_validate_json(ask(text))
"""


def always_right(properties, number):
    return 100 + number


@pytest.fixture
def provider():
    with Provider(always_right) as provider:
        yield provider


def test_eval_runs_the_function_with_its_env_file_and_resumes_for_free(service, provider):
    service.write(provider, rows=FEW)
    result = service.run("eval")
    assert "side effects included" in service.said
    assert (result["results"][0]["accuracy"], result["results"][0]["model"]) == (1, "gpt-4o-mini")
    assert result["cost"] == pytest.approx(10 * (11 * 0.15 + 7 * 0.6) / 1e6)
    assert {headers["Authorization"] for headers in provider.headers} == {f"Bearer {KEY}"}
    assert service.run("eval")["calls"] == len(provider.requests) == 10


def test_a_dry_run_shows_the_request_and_sends_nothing(service, provider):
    service.write(provider, rows=FEW)
    preview = service.run("eval", "--dry-run")
    assert preview["calls"] == 10
    assert preview["first_request"]["body"]["max_tokens"] == 100
    assert not provider.requests
    assert not (service.folder / "run").exists()


def test_a_search_changes_no_file_and_is_charged_for_each_call(service):
    with Provider() as provider:
        service.write(provider, TWO_CALLS)
        result = service.run("optimize", "--max-calls", 200)
    assert (result["verdict"], result["measured"]) == ("improved", "call")
    assert result["calls"] == len(provider.requests) <= 200
    assert any("response_format" not in body for body in provider.requests)
    assert (service.folder / "schemas.py").read_text() == SCHEMA
    assert not (service.folder / "__pycache__").exists()


def test_a_cap_holds_though_the_function_retries_on_every_error(service, provider):
    code = """
        def solve(text):
            while True:
                try:
                    return Reply.model_validate_json(ask(text))
                except Exception:
                    pass
    """
    service.write(provider, code, rows=FEW)
    service.run("eval", "--max-calls", 4, status=2)
    assert len(provider.requests) == 4
    assert service.cell()["accuracy"] == 1
    assert len(provider.requests) == 10


def test_an_outage_is_retried_by_the_run(service):
    with Provider(always_right, lambda n, _: (503, "busy") if n in (2, 3) else None) as provider:
        service.write(provider, rows=FEW)
        result = service.run("eval")
    assert (result["results"][0]["accuracy"], result["calls"]) == (1, 12)


def test_asking_the_same_again_gets_a_new_reply(service):
    code = """
        def solve(text):
            while (reply := ask(text)) == "Hm":
                pass
            return reply
    """
    with Provider(always_right, lambda n, _: "Hm" if n < 3 else None) as provider:
        service.write(provider, code, rows=FEW)
        assert service.cell()["accuracy"] == 1
    assert len(provider.requests) == 12


def test_an_exception_from_the_reply_is_a_wrong_answer_under_its_cause(service):
    faults = {"Case 5": "Sorry", "Case 6": '{"answer": "many"}', "Case 7": '{"answer": -1}'}
    schema = SCHEMA + "\n    def model_post_init(self, _):\n        assert self.answer > 0\n"
    with Provider(always_right, lambda _, b: faults.get(b["messages"][0]["content"])) as provider:
        service.write(provider, schema=schema, rows=FEW)
        cell = service.cell()
    assert cell["accuracy"] == 0.7
    assert cell["failures"] == {"invalid-json": 1, "off-schema": 1, "validator": 1}


@pytest.mark.parametrize(
    ("body", "calls", "shown"),
    [
        ("return {}['missing']", 0, "KeyError: 'missing'"),
        ("return ask(text).parsed", 3, "has no attribute 'parsed'"),
    ],
)
def test_an_error_on_every_row_is_shown_at_once(service, provider, body, calls, shown):
    service.write(provider, f"def solve(text):\n    {body}\n")
    service.run("optimize", status=2)
    assert shown in service.said
    assert 'service.py", line' in service.said
    assert len(provider.requests) == calls


@pytest.mark.parametrize("fault", ["os._exit(3)", "__import__('time').sleep(999)"])
def test_a_worker_that_crashes_or_hangs_fails_only_the_guilty_row(service, provider, fault):
    code = f"""
        def solve(text):
            if text == "Case 4":
                {fault}
            return Reply.model_validate_json(ask(text))
    """
    service.write(provider, code, rows=FEW)
    cell = service.cell("--timeout", 2)
    assert (cell["accuracy"], cell["failures"]) == (0.9, {"exception": 1})


def test_a_function_that_needs_its_own_thread_gets_it(service, provider):
    code = """
        database = __import__("sqlite3").connect(":memory:")
        def solve(text):
            reply = ask(text)
            database.execute("select 1")
            return reply
    """
    service.write(provider, code, rows=FEW)
    assert service.cell()["accuracy"] == 1
    assert len(provider.requests) == 10


def test_parameters_come_from_columns_and_other_traffic_passes(service, provider):
    code = """
        def solve(number: int, company, tone="dry"):
            urllib.request.urlopen(os.environ["URL"] + "/search", b'{"query": "a"}').close()
            return json.loads(ask(f"{company}, {tone}: Case {number + 1}"))["answer"]
    """
    rows = [{"number": str(n), "company": "Acme", "answer": 101 + n} for n in range(5)]
    service.write(provider, code, rows=rows)
    result = service.run("eval")
    assert (result["results"][0]["accuracy"], result["calls"]) == (1, 5)
    assert provider.requests[0]["messages"][0]["content"] == "Acme, dry: Case 1"


def test_unseen_traffic_counts_one_call_a_row_and_refuses_a_cost_cap(service, provider):
    service.write(provider, "def solve(text):\n    return 100 + int(text[5:])\n", rows=FEW)
    service.run("eval", "--max-cost", 1, status=2)
    assert "--max-cost can't be kept" in service.said
    result = service.run("eval")
    assert "Each row counts as one call" in service.said
    assert (result["results"][0]["accuracy"], result["calls"], result["cost"]) == (1, 10, None)


def test_another_class_stands_in_for_the_target(service):
    (service.folder / "new.py").write_text(SCHEMA.replace("    answer", "    why: str\n    answer"))
    with Provider() as provider:
        service.write(provider, rows=FEW)
        cells = service.run("eval", "--against", "new.py:Reply")["results"]
    assert [cell["accuracy"] for cell in cells] == [0.2, 1]


def test_a_model_call_on_import_is_never_sent(service, provider):
    service.write(provider, "ask('Case 1')\ndef solve(text): ...\n")
    service.run("eval", status=2)
    assert "outside the function" in service.said
    assert not provider.requests


@pytest.mark.parametrize("flag", [["--prompt", "Hi"], ["--temperature", 1], ["--shots", 1]])
def test_options_of_a_built_prompt_are_refused(service, provider, flag):
    service.write(provider)
    for command in "eval", "optimize":
        service.run(command, *flag, status=2)
        assert f"{flag[0]} can't go with --call" in service.said


def test_the_api_takes_a_function_in_a_package(service, provider, monkeypatch):
    service.write(provider)
    package = service.folder / "own_service"
    package.mkdir()
    (package / "models.py").write_text(SCHEMA)
    code = "async def solve(text):\n    return Reply.model_validate_json(ask(text))\n"
    (package / "main.py").write_text(ASK.replace("from schemas", "from .models") + code)
    monkeypatch.syspath_prepend(service.folder)
    from own_service.main import Reply, solve

    assert schemalint.evaluate(Reply, FEW, call=solve).results[0].accuracy == 1


def test_after_a_kill_only_calls_in_flight_repeat(service):
    with Provider(latency=0.02) as provider:
        service.write(provider)
        flags = ["--max-calls", 150, "--concurrency", 4]
        command = [sys.executable, "-m", "schemalint", *service.arguments("optimize", *flags)]
        with subprocess.Popen(command) as first:
            while len(provider.requests) < 40 and first.poll() is None:
                time.sleep(0.01)
            first.send_signal(signal.SIGKILL)
        result = service.run("optimize", *flags)
    sent = list(map(json.dumps, provider.requests))
    assert result["verdict"] == "improved"
    assert len(sent) - len(set(sent)) <= 4
    assert len(sent) <= result["calls"] <= 150


def test_the_functions_model_takes_other_questions_at_its_address_with_its_key(service, provider):
    service.write(provider, rows=FEW)
    options = RunOptions(call="service.py:solve")
    with (
        open_task(load_target("schemas.py:Reply"), "rows.jsonl", options) as task,
        task.caller.open_model() as client,
    ):
        reply = asyncio.run(client.send(client.build({}, "Other", Mode.PLAIN, None, "Case 1")))
    assert (reply.text, provider.requests[0]["model"]) == ("Hm.", "gpt-4o-mini")
    assert f"Bearer {KEY}" in provider.headers[0].values()


OBJECT = '{"type": "object", "properties": {"answer": {"type": "integer"}}, "required": ["answer"]}'


@pytest.mark.parametrize(
    "spec, text, schema",
    [
        ("reply.json", OBJECT, 'json.load(open("reply.json"))'),
        ("reply.py:REPLY", f"REPLY = {OBJECT}\n", '__import__("reply").REPLY'),
        (
            "reply.py:Reply",
            "import dataclasses\n\n\n@dataclasses.dataclass\nclass Reply:\n    answer: int\n\n\n"
            "SHOT = Reply(answer=1)\n",
            '__import__("pydantic").TypeAdapter(__import__("reply").Reply).json_schema()',
        ),
    ],
    ids=["file", "dict", "dataclass with a shot"],
)
def test_other_targets_are_searched_through_the_call_and_applied(service, spec, text, schema):
    code = f"""
        class Sent:
            model_json_schema = lambda: {schema}

        def solve(text):
            return json.loads(ask(text, Sent))["answer"]
    """
    (service.folder / spec.partition(":")[0]).write_text(text)
    with Provider() as provider:
        service.write(provider, code)
        service.spec = spec
        assert service.run("optimize", "--max-calls", 160)["verdict"] == "improved"
        measured = list(provider.requests)
        assert CliRunner().invoke(app, ["apply", "run", "--yes"]).exit_code == 0
        program = "import dotenv, service; dotenv.load_dotenv('.env'); service.solve('Case 1')"
        subprocess.run([sys.executable, "-c", program], check=True)
    formats = [json.dumps(body.get("response_format")) for body in provider.requests]
    assert formats[-1] in formats[1 : len(measured)] and formats[-1] != formats[0]


def test_a_client_may_be_shared_by_the_event_loops_of_several_threads(service):
    code = """
        import asyncio, httpx, threading
        client, local = httpx.AsyncClient(), threading.local()
        async def post(text):
            described = {"name": "Reply", "schema": Reply.model_json_schema()}
            body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}]}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
            got = await client.post(os.environ["URL"] + "/v1/chat/completions", json=body)
            return got.json()["choices"][0]["message"]["content"]
        def solve(text):
            local.loop = getattr(local, "loop", None) or asyncio.new_event_loop()
            return Reply.model_validate_json(local.loop.run_until_complete(post(text)))
    """
    with Provider() as provider:
        service.write(provider, code)
        result = service.run("eval", "--limit", 30)
    assert (result["calls"], result["results"][0]["schema_valid"]) == (30, 1)


ROUTED = """
import json, os, uuid
from schemas import Reply
URL = os.environ["URL"] + "/v1/chat/completions"
ROUTE = {"X-Upstream": os.environ["UPSTREAM"], "Authorization": os.environ["ROTATED"]}
def body(text):
    described = {"name": "Reply", "schema": Reply.model_json_schema()}
    asked = {"response_format": {"type": "json_schema", "json_schema": described}}
    return {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}], **asked}
def read(reply):
    return reply["choices"][0]["message"]["content"]
"""
ROUTERS = {
    "an event hook of httpx": """
        import httpx
        route = lambda request: request.headers.update({**ROUTE, "X-Ours": str(uuid.uuid4())})
        client = httpx.Client(event_hooks={"request": [route]})
        def solve(text):
            return read(client.post(URL, json=body(text)).json())
    """,
    "a session of aiohttp": """
        import aiohttp
        async def solve(text):
            async with aiohttp.ClientSession(headers=ROUTE) as session:
                return read(await (await session.post(URL, json=body(text))).json())
    """,
    "a pool of urllib3": """
        import urllib3
        pool = urllib3.PoolManager(headers=ROUTE)
        def solve(text):
            return read(pool.request("POST", URL, body=json.dumps(body(text))).json())
    """,
}


@pytest.mark.parametrize("router", ROUTERS)
def test_a_reply_is_kept_for_its_route_and_not_its_key(service, provider, monkeypatch, router):
    service.write(provider, ROUTERS[router], header=ROUTED, rows=ROWS[:3])
    for upstream, key, sent in [("a", "one", 3), ("a", "two", 3), ("b", "two", 6)]:
        monkeypatch.setenv("UPSTREAM", upstream)
        monkeypatch.setenv("ROTATED", key)
        assert service.cell()["accuracy"] == 1
        assert len(provider.requests) == sent
