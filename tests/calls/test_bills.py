"""What a run spends on a simulated model that thinks, against what it announced and its cap."""

import json
import re
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

from schemalint.cli.app import app
from schemalint.llm.wire_formats import format_of
from tests.calls.conftest import ASK, PLAIN
from tests.calls.provider import SCHEMA, Provider
from tests.providers.exchanges import SAMPLES

pytestmark = pytest.mark.slow

ROWS = [{"text": f"Case {n}", "answer": 100 + n} for n in range(120)]
PRICES = {"gpt-5.5": (5, 30), "gpt-6-sol": (2, 10), "unlisted": (2, 10), "deepseek-flash": (0, 0)}


class Thinker(Provider):
    """Bills hidden reasoning, and stops at a request's limit as a real provider does."""

    def __init__(self, thought=lambda body: 3000, **options):
        super().__init__(**options)
        self.thought, self.billed, self._lock = thought, 0.0, threading.Lock()

    def respond(self, path, body):
        status, kind, content = super().respond(path, body)
        reply, wire = json.loads(content), format_of(body, path)
        if status != 200 or wire is None:
            return status, kind, content
        read, thought = len(json.dumps(body)) // 4, self.thought(body)
        if (written := thought + 20) > (limit := wire.max_tokens(body) or written):
            written = thought = limit
            reply["choices"][0] |= {"finish_reason": "length", "message": {"content": ""}}
        reply["usage"] = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "completion_tokens_details": {"reasoning_tokens": thought},
        }
        for_input, for_output = PRICES[body["model"]]
        with self._lock:
            self.billed += (read * for_input + written * for_output) / 1e6
        return status, kind, json.dumps(reply).encode()


class Run:
    """One command on the project, with each of the three callers."""

    def __init__(self, service, provider, caller, model, rows=ROWS):
        header = ASK.replace('"max_tokens": 100, ', "").replace("gpt-4o-mini", model)
        service.write(provider, PLAIN, header=header, rows=rows)
        address = ["--api-base", f"{provider.url}/v1"]
        self.words = {
            "call": ["--call", "service.py:solve"],
            "prompt": ["--model", model if "/" in model else f"openai/{model}", *address],
            "replay": ["--replay", *address],
        }[caller] + ["--price", "2,10"] * (model == "unlisted")
        if caller == "replay":
            logged = ({"request": _logged(model, r["text"]), "answer": r["answer"]} for r in rows)
            Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in logged))

    def __call__(self, command, *flags, status=0, typed=None):
        named = ["schemas.py:Reply", "rows.jsonl", *self.words, "--out", "run"]
        named = ["run"] if command in ("label", "confirm") else named
        words = [command, *named, *([] if typed else ["--yes"]), *map(str, flags)]
        words += ["--output-format", "json"] * (command != "label")
        done = CliRunner().invoke(app, words, input=typed, catch_exceptions=False)
        assert done.exit_code == status, done.output
        self.said = " ".join(done.stderr.split())
        return json.loads(done.stdout[done.stdout.find("{") :]) if "{" in done.stdout else None

    @property
    def announced(self):
        return float(re.search(r"for about \$([\d.]+\d)", self.said)[1])


def _logged(model, text):
    schema = {"title": "Reply", "type": "object", "required": ["answer"]}
    schema["properties"] = {"answer": {"title": "Answer", "type": "integer"}}
    described = {"type": "json_schema", "json_schema": {"name": "Reply", "schema": schema}}
    messages = [{"role": "user", "content": text}]
    return {"model": model, "messages": messages, "response_format": described}


def right(_properties, number):
    return 100 + number


def test_a_default_search_on_a_known_thinker_ends_within_twice_its_estimate(service):
    with Thinker() as provider:
        run = Run(service, provider, "prompt", "gpt-5.5")
        estimate = run("optimize", "--dry-run", "--max-calls", 100)["estimated_cost"]
        result = run("optimize", "--max-calls", 100)
    assert estimate / 2 < provider.billed == pytest.approx(result["cost"])
    assert provider.billed <= 2 * estimate
    assert result["baseline_call"]["reasoning_tokens"] == 3000
    assert "Of those, reasoning" in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("command", "caller"), [("eval", "prompt"), ("eval", "replay"), ("optimize", "call")]
)
def test_a_surprise_stops_at_twice_the_estimate_and_resumes(service, command, caller):
    flags = ["--max-calls", 100] if command == "optimize" else ["--limit", 60]
    with Thinker(lambda body: 1500, latency=0.01) as provider:
        run = Run(service, provider, caller, "unlisted")
        estimate = run(command, *flags, "--dry-run")["estimated_cost"]
        run(command, *flags, status=2)
        assert estimate < provider.billed <= 2 * estimate
        assert "Going by its first 8 replies" in run.said
        assert "The same command resumes" in run.said
        before, result = provider.billed, run(command, *flags)
    assert provider.billed - before <= 2 * run.announced
    assert result["cost"] == pytest.approx(provider.billed)
    assert len({json.dumps(body) for body in provider.requests}) == len(provider.requests)
    assert caller == "prompt" or not any("max_tokens" in body for body in provider.requests[:9])


@pytest.mark.parametrize(("typed", "status"), [("y\ny\n", 0), ("y\nn\n", 2)])
def test_at_a_terminal_it_asks_again(service, monkeypatch, typed, status):
    monkeypatch.setattr("schemalint.cli.run_options._can_ask", lambda: True)
    with Thinker() as provider:
        run = Run(service, provider, "replay", "unlisted", ROWS[:30])
        run("eval", "--fresh", status=status, typed=typed)
    assert run.said.count("Go ahead?") == 2
    assert len(provider.requests) == 30 if status == 0 else len(provider.requests) < 5


@pytest.mark.parametrize(
    ("command", "caller", "model", "status"),
    [
        ("eval", "call", "gpt-5.5", 2),
        ("eval", "prompt", "gpt-5.5", 2),
        ("optimize", "call", "gpt-5.5", 0),
        ("optimize", "replay", "unlisted", 0),
    ],
)
def test_an_ordinary_cap_is_mostly_used_and_never_passed(service, command, caller, model, status):
    with Thinker(latency=0.01) as provider:
        run = Run(service, provider, caller, model)
        result = run(command, "--max-cost", 2, status=status)
    assert 1.4 < provider.billed <= 2
    assert "a lower limit on output tokens" in run.said
    if result is None:
        assert "raise the cap to resume" in run.said
    elif result["verdict"] == "keep":
        assert result["stopped_by"] == "--max-cost 2"
        assert "Run the same command with a higher --max-cost" in run.said


def test_a_reply_that_the_caps_limit_cuts_off_is_never_scored(service):
    def thought(body):
        return 20_000 if "Case 7" in json.dumps(body) else 100

    with Thinker(thought, answer=right) as provider:
        run = Run(service, provider, "call", "gpt-5.5", ROWS[:10])
        run("eval", "--max-cost", 0.5, status=2)
        assert provider.billed <= 0.5
        result = run("eval", "--max-cost", 2)
    assert (result["results"][0]["accuracy"], result["results"][0]["failures"]) == (1, {})
    assert result["cost"] == pytest.approx(provider.billed)


def test_a_cap_with_room_for_the_worst_leaves_the_requests_alone(service):
    with Thinker() as provider:
        Run(service, provider, "replay", "gpt-5.5", ROWS[:10])("eval", "--max-cost", 50)
    assert all(body.keys() == _logged("", "").keys() for body in provider.requests)


def test_a_server_that_refuses_the_caps_limit_gives_no_wrong_answers(service):
    def fault(_number, body):
        return "max_tokens" in body and (400, "This model's maximum context length is 4096.")

    with Thinker(fault=fault, answer=right) as provider:
        run = Run(service, provider, "replay", "unlisted", ROWS[:10])
        run("eval", "--max-cost", 1, status=2)
        assert "Set a limit in your own request" in run.said
        assert run("eval", "--max-cost", 50)["results"][0]["accuracy"] == 1


@pytest.mark.parametrize("command", ["label", "confirm"])
def test_later_tests_go_by_what_the_runs_rows_cost_and_stop_at_twice_that(service, command):
    Path("new.py").write_text(
        "from pydantic import BaseModel\nclass Reply(BaseModel):\n    why: str\n    answer: int\n"
    )
    rows = ROWS[:10] + [{"text": row["text"]} for row in ROWS[10:50]]
    with Thinker(lambda body: 500) as provider:
        run = Run(service, provider, "prompt", "gpt-5.5", rows if command == "label" else ROWS[:50])
        run("eval", "--against", "new.py:Reply", "--limit", 10)
        provider.thought, before = lambda body: 3000, provider.billed
        flags = ["--export", "sheet.csv"] * (command == "label")
        run(command, *flags, status=2)
        assert run.announced == pytest.approx(before * 4, rel=0.01)
        assert run.announced < provider.billed - before <= 2 * run.announced
        run(command, *flags)


def by_effort(body):
    return {"low": 0, "high": 3000}[body.get("reasoning_effort", "low")]


def test_eval_compares_levels_of_effort(service):
    with Thinker(by_effort) as provider:
        run = Run(service, provider, "prompt", "gpt-5.5", ROWS[:10])
        result = run("eval", "--reasoning-effort", "low", "--reasoning-effort", "high")
    cells = [(cell["reasoning_effort"], cell["reasoning_tokens"]) for cell in result["results"]]
    assert cells == [("low", 0), ("high", 3000)]
    assert "#2 high effort" in Path("run/report.html").read_text()


def test_a_better_schema_makes_up_for_low_effort(service):
    class Careful(Thinker):
        """At high effort it is always right, and at low only if it may reason in the reply."""

        def respond(self, path, body):
            if body.get("reasoning_effort") == "high":
                body = json.loads(json.dumps(body).replace("Case ", "Case 0"))
            return super().respond(path, body)

    def fault(_number, body):
        found = re.search(r"Case 0(\d+)", json.dumps(body))
        return found and json.dumps({"answer": 100 + int(found[1])})

    with Careful(by_effort, fault=fault) as provider:
        run = Run(service, provider, "prompt", "gpt-5.5")
        flags = ["--objective", "cost", "--margin", 15, "--reasoning-effort", "high"]
        result = run("optimize", *flags, "--max-calls", 140, "--proposer", "none")
        assert (result["verdict"], result["holdout"]["baseline"]) == ("improved", 1)
        assert (result["reasoning_effort"], result["new_reasoning_effort"]) == ("high", "low")
        assert result["edits"]
        assert result["best_call"]["cost"] < result["baseline_call"]["cost"] / 5
        assert "Set the reasoning effort at your call to low" in run.said
        Path("more.jsonl").write_text(json.dumps({"text": "Case 500", "answer": 600}))
        run("confirm", "more.jsonl")
    assert [body["reasoning_effort"] for body in provider.requests[-2:]] == ["high", "low"]


def test_a_model_that_litellm_does_not_list_may_think_past_our_limit(service):
    with Thinker(answer=right) as provider:
        run = Run(service, provider, "prompt", "unlisted", ROWS[:12])
        result = run("eval", "--max-cost", 5)
    assert (result["results"][0]["accuracy"], result["calls"]) == (1, 13)
    assert result["cost"] == pytest.approx(provider.billed)


def test_deepseek_works_with_no_mode_named(service):
    with Thinker(fault=lambda *_: '{"answer": 100}') as provider:
        result = Run(service, provider, "prompt", "deepseek/deepseek-flash", ROWS[:1])("eval")
    assert (result["results"][0]["mode"], result["results"][0]["accuracy"]) == ("json-mode", 1)
    assert provider.requests[0]["response_format"] == {"type": "json_object"}


def test_embeddings_are_said_to_be_uncounted_and_a_background_job_is_sent_once(service):
    code = """
        def post(path, body):
            asked = urllib.request.Request(os.environ["URL"] + path, json.dumps(body).encode())
            return json.load(urllib.request.urlopen(asked))

        def solve(text):
            post("/v1/embeddings", {"model": "text-embedding-3-small", "input": text})
            form = {"type": "json_schema", "name": "Reply", "schema": Reply.model_json_schema()}
            body = {"model": "gpt-5.5", "input": text, "text": {"format": form}, "background": True}
            return post("/v1/responses", body)["output"][0]["content"][0]["text"]
    """
    with Provider(right) as provider:
        service.write(provider, code, rows=ROWS[:4])
        assert service.cell()["accuracy"] == 1
    assert "also posts to" in service.said
    assert ["background" in body for body in provider.requests] == [False] * 4


def test_geminis_interactions_are_seen_priced_and_held_back_in_a_dry_run(service):
    class Google(Provider):
        def respond(self, path, body):
            self.requests.append(body)
            text = {"type": "text", "text": json.dumps({"answer": 100 + int(body["input"][5:])})}
            steps = [{"type": "model_output", "content": [text]}]
            reply = SAMPLES["gemini-interactions"].text | {"steps": steps}
            return 200, "application/json", json.dumps(reply).encode()

    code = """
        from google import genai
        client = genai.Client(api_key="key", http_options={"base_url": os.environ["URL"]})

        def solve(text):
            form = {"type": "text", "mime_type": "application/json"}
            form["schema"] = Reply.model_json_schema()
            asked = dict(model="gemini-3.5-flash", input=text, response_format=form)
            return Reply.model_validate_json(client.interactions.create(**asked).output_text)
    """
    with Google() as provider:
        service.write(provider, code, rows=ROWS[:3])
        assert service.run("eval", "--dry-run")["estimated_cost"] > 0
        assert not provider.requests
        cell = service.cell("--max-cost", 0.2, "--concurrency", 1)
    assert (cell["accuracy"], cell["reasoning_tokens"], len(provider.requests)) == (1, 5, 3)
    assert provider.requests[0]["generation_config"]["max_output_tokens"] > 8000


def test_an_outage_ends_though_the_bill_has_room_for_few_calls(service):
    def fault(number, _body):
        return 2 < number < 8 and (503, "Overloaded.")

    with Thinker(lambda body: 200, fault=fault, answer=right) as provider:
        result = Run(service, provider, "replay", "unlisted", ROWS[:16])("eval")
    assert result["results"][0]["accuracy"] == 1


def test_label_is_not_stopped_by_a_guess_that_the_run_has_put_right(service):
    Path("new.py").write_text(SCHEMA.replace("    answer", "    why: str\n    answer"))
    rows = ROWS[:4] + [{"text": row["text"]} for row in ROWS[4:10]]
    with Provider() as provider:
        run = Run(service, provider, "call", "gpt-6-sol", rows)
        run("eval", "--against", "new.py:Reply")
        run("label", "--export", "sheet.csv")
    assert len(provider.requests) == 20
