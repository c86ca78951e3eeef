"""`schemalint eval` against a simulated provider, through litellm."""

import asyncio
import json
import os
import random
from pathlib import Path

import pytest
from pydantic import BaseModel
from typer.testing import CliRunner

from schemalint.cli.app import app
from schemalint.compare.grid import run_grid
from schemalint.compare.options import Grid
from schemalint.compare.plan import open_grid
from schemalint.llm.records import Mode
from schemalint.runs.options import RunOptions
from schemalint.targets.target import target_of
from tests.postgres import free_port
from tests.simulated import MODEL, Completion, Fault, SimulatedProvider, schema_in, user_text

KEY = "sk-simulated-0123456789abcdefghij"
SCHEMAS = """
from pydantic import BaseModel

class Double(BaseModel):
    answer: int
    even: bool

class Reasoned(BaseModel):
    reasoning: str
    answer: int
    even: bool

class Renamed(BaseModel):
    final_choice: int
    even: bool

class Unrelated(BaseModel):
    colour: str
    size: str
"""
ROWS = [
    {
        "question": f"Double {n}",
        "answer": 2 * n,
        "even": n % 2 == 0,
        "reasoning": f"{n} + {n}",
        "kind": "hard" if n >= 10 else "easy",
    }
    for n in range(20)
]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    Path("schemas.py").write_text(SCHEMAS)
    save(ROWS)


def save(rows):
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))


def number(body):
    asked = [m["content"] for m in body["messages"] if m["content"].startswith("Double")]
    return int(asked[-1].split()[1])


def right(body):
    n = number(body)
    known = {"reasoning": "so", "answer": 2 * n, "final_choice": 2 * n, "even": n % 2 == 0}
    names = (schema_in(body) or {}).get("properties", ["answer", "even"])
    return {name: known[name] for name in names}


def run(provider, *flags, schema="Double", status=0, yes=True):
    command = ["eval", f"schemas.py:{schema}", "rows.jsonl", "--input", "question"]
    command += ["--model", MODEL, "--api-base", provider.url, *["--yes"] * yes, *flags]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def measure(provider, *flags, **settings):
    return json.loads(run(provider, *flags, "--output-format", "json", **settings).stdout)


def axes(rates):
    return [rates[axis] for axis in ("valid_json", "schema_valid", "field_accuracy", "accuracy")]


def faulty(body):
    """Items 0 to 9 are right. Each of 10 to 19 has a fault, which a re-ask may put right."""
    n, good = number(body), right(body)
    if not user_text(body).startswith("Double"):
        return {15: good, 16: {"answer": -1, "even": True}}.get(n, "still no JSON")
    return {
        8: f"```json\n{json.dumps(good)}\n```",
        9: f"Sure! Here it is: {json.dumps(good)}",
        10: good | {"answer": -1},
        11: {"answer": -1, "even": True},
        12: good | {"answer": "24"},
        13: "{'answer': 26, 'even': false,}",
        14: Completion('{"answer": 28, "even": true', finish="length"),
        15: {"answer": 30},
        16: "It is thirty-two.",
        17: Completion(None, refusal="I can't help with that."),
        18: Completion(None, no_choices=True),
        19: "",
    }.get(n, good)


@pytest.mark.slow
def test_known_faults_give_exactly_the_expected_rate_on_each_axis():
    with SimulatedProvider(faulty) as provider:
        result = measure(provider, "--mode", "prompt", "--slice", "kind", "--price", "1,2")
    [cell] = result["results"]
    assert [cell[key] for key in ("schema", "model", "mode", "n")] == [
        "Double",
        MODEL,
        "prompt",
        20,
    ]
    assert axes(cell) == [14 / 20, 12 / 20, 10.5 / 20, 10 / 20]
    assert cell["fields"] == {"answer": 10 / 20, "even": 11 / 20}
    assert axes(cell["slices"]["easy"]) == [1, 1, 1, 1]
    assert axes(cell["slices"]["hard"]) == [0.4, 0.2, 0.05, 0]
    causes = {"off-schema": 2, "invalid-json": 2, "empty": 2, "cut-off": 1, "refusal": 1}
    assert cell["failures"] == causes
    assert cell["intervals"]["accuracy"] == pytest.approx([0.2993, 0.7007], abs=1e-4)
    assert sum(group["count"] for group in cell["diagnosis"]) == 10
    billed = (provider.input_tokens + 2 * provider.output_tokens) / 1e6
    assert result["cost"] == pytest.approx(billed) == cell["cost"]
    assert "outcomes" not in cell


@pytest.mark.slow
def test_each_recovery_step_shows_what_it_rescued_and_earlier_rates_stay():
    with SimulatedProvider(faulty) as provider:
        result = measure(provider, "--mode", "prompt", "--repair", "--coerce", "--reasks", "2")
    [cell] = result["results"]
    counts = ("step", "tried", "rescued", "correct", "calls")
    assert [tuple(step[name] for name in counts) for step in cell["recovery"]] == [
        ("repair", 8, 2, 2, 0),
        ("coerce", 6, 1, 1, 0),
        ("re-ask 1", 4, 2, 1, 4),
        ("re-ask 2", 2, 0, 0, 2),
    ]
    assert (cell["accuracy"], cell["recovered"]["accuracy"]) == (10 / 20, 14 / 20)
    assert (result["calls"], result["cost"]) == (26, None)
    assert any("'even' is a required" in user_text(body) for body in provider.requests)


@pytest.mark.slow
def test_cells_are_compared_with_the_first_under_their_own_field_names():
    def answer(body):
        hurt = "final_choice" in right(body) and number(body) < 8
        return right(body) | ({"final_choice": -1} if hurt else {})

    with SimulatedProvider(answer) as provider:
        flags = ["--against", "schemas.py:Renamed", "--against", "schemas.py:Reasoned"]
        first, renamed, reasoned = measure(provider, *flags)["results"]
    assert first["comparison"] is None
    assert renamed["fields"] == {"final_choice": 0.6, "even": 1}
    paired = renamed["comparison"]
    assert (paired["gain"], paired["broken"], paired["p_value"]) == (-0.4, 8, 2 / 2**8)
    assert (reasoned["accuracy"], reasoned["comparison"]["gain"]) == (1, 0)


@pytest.mark.slow
def test_a_comparison_follows_a_renamed_field():
    with SimulatedProvider(lambda body: right(body) | {"final_choice": 1}) as provider:
        flags = ["--against", "schemas.py:Renamed", "--label", "final_choice=answer"]
        cells = measure(provider, *flags, "--compare", "answer=tolerance:1")["results"]
    assert cells[1]["accuracy"] == 2 / 20


@pytest.mark.slow
def test_several_prompts_give_each_modes_spread():
    def answer(body):
        careless = "quick" in body["messages"][0]["content"] and "tools" in body
        return right(body) | ({"answer": 0} if careless else {})

    Path("prompt.txt").write_text("Fill in {answer}.\r\n", encoding="utf-8-sig")
    with SimulatedProvider(answer) as provider:
        flags = ["--mode", "json-schema", "--mode", "tool", "--prompt", "Be quick."]
        result = measure(provider, *flags, "--prompt-file", "prompt.txt")
    spreads = [(each["mode"], each["lowest"], each["highest"]) for each in result["spreads"]]
    assert spreads == [("json-schema", 1, 1), ("tool", 1 / 20, 1)]
    assert {body["messages"][0]["content"] for body in provider.requests} == {
        "Be quick.",
        "Fill in answer.",
    }


@pytest.mark.slow
def test_shots_come_with_or_without_reasoning_and_are_never_scored():
    save(ROWS + ROWS)
    with SimulatedProvider(right) as provider:
        flags = ["--shots", "0", "--shots", "3", "--shot-reasoning", "with"]
        cells = measure(provider, *flags, "--shot-reasoning", "without", schema="Reasoned")[
            "results"
        ]
    assert [(c["shots"], c["shot_reasoning"], c["n"]) for c in cells] == [
        (0, False, 34),
        (3, True, 34),
        (3, False, 34),
    ]
    texts = [json.dumps(body["messages"]) for body in provider.requests]
    shown = {n for n in range(20) if any(f'"{n} + {n}' in text for text in texts)}
    assert len(shown) == 3
    assert {number(body) for body in provider.requests} == set(range(20)) - shown
    assert (len(texts), sum(" + " in text for text in texts)) == (3 * 17, 17)


@pytest.mark.slow
def test_a_mode_that_cannot_run_is_reported_and_the_rest_go_on():
    def fault(_, body):
        return "tools" in body and Fault(400, "Invalid schema for function")

    with SimulatedProvider(right, fault=fault) as provider:
        flags = ["--mode", "regex", "--mode", "tool", "--mode", "json-schema"]
        cells = measure(provider, *flags, "--fail-under", "0.5", status=1)["results"]
        assert len(provider.requests) == 3 + 20
        assert "regex" in run(provider, "--mode", "regex", status=2).stderr
        assert "Invalid schema" in run(provider, "--mode", "tool", status=2).stderr
    assert [(cell["status"], cell["accuracy"]) for cell in cells] == [
        ("unsupported", None),
        ("rejected", None),
        ("ok", 1),
    ]


@pytest.mark.slow
def test_one_rejected_item_is_a_refusal_and_not_the_end_of_its_cell():
    def fault(_, body):
        return number(body) == 0 and Fault(400, "This input is too long")

    with SimulatedProvider(right, fault=fault) as provider:
        result = measure(provider)
    assert result["results"][0]["failures"] == {"refusal": 1}
    assert any("too long" in notice for notice in result["notices"])
    assert result["calls"] == 20


@pytest.mark.slow
def test_the_gate_and_the_files_of_a_run():
    with SimulatedProvider(faulty) as provider:
        assert "Results" in run(provider, "--fail-under", "0.5", "--out", "run").stdout
        assert (
            "0.5, below" in run(provider, "--fail-under", "0.51", "--out", "run", status=1).stderr
        )
        run(provider, "--fail-under", "0.51", "--out", "run", "--repair")
    assert len(provider.requests) == 20
    assert len(json.loads(Path("run/result.json").read_text())["results"][0]["outcomes"]) == 20


@pytest.mark.slow
def test_a_dry_run_sends_and_writes_nothing_and_shows_the_real_first_request():
    with SimulatedProvider(right) as provider:
        preview = measure(provider, "--dry-run", "--price", "1,2", "--out", "run", yes=False)
        assert "Cost: unknown" in run(provider, "--dry-run", yes=False).stdout
        assert not provider.requests
        assert not Path("run").exists()
        result = measure(provider, "--price", "1,2", "--out", "run")
    assert json.dumps(preview["first_request"] | {"model": "simulated"}, sort_keys=True) == (
        json.dumps(provider.requests[0], sort_keys=True)
    )
    assert preview["calls"] == result["calls"] == 20
    assert preview["worst_cost"] >= result["cost"]


@pytest.mark.slow
def test_more_cells_and_items_reuse_stored_replies():
    with SimulatedProvider(right) as provider:
        run(provider, "--out", "run", "--limit", "8")
        assert len(provider.requests) == 8
        run(provider, "--out", "run", "--mode", "tool", "--mode", "json-schema", "--slice", "kind")
        assert len(provider.requests) == 40


@pytest.mark.slow
def test_without_out_the_same_command_resumes():
    with SimulatedProvider(right) as provider:
        assert measure(provider) == measure(provider, yes=False)
    assert len(provider.requests) == 20


@pytest.mark.slow
def test_faults_cost_calls_but_never_accuracy_and_the_cap_holds_across_a_resume():
    chance = random.Random(1)

    def fault(*_):
        return chance.random() < 0.25 and Fault(chance.choice([429, 500, 503]))

    with SimulatedProvider(right, fault=fault) as provider:
        stopped = run(provider, "--out", "run", "--max-calls", "12", status=2)
        assert "--max-calls 12" in stopped.stderr
        assert len(provider.requests) == 12
        result = measure(provider, "--out", "run", "--max-calls", "40")
    assert result["results"][0]["accuracy"] == 1
    assert result["calls"] == len(provider.requests) > len(provider.answered) == 20


@pytest.mark.slow
def test_spend_never_passes_max_cost_with_16_in_flight_across_a_resume():
    save([{"question": f"Double {n}", "answer": 2 * n, "even": True} for n in range(200)])
    flags = ["--out", "run", "--price", "1,1000", "--max-tokens", "10", "--concurrency", "16"]
    with SimulatedProvider(right, latency=0.2) as provider:
        for cap in (0.25, 0.25, 0.3):
            run(provider, *flags, "--max-cost", str(cap), status=2)
            assert cap - 0.02 < provider.input_tokens / 1e6 + provider.output_tokens / 1e3 <= cap
    assert 1 < provider.most_in_flight <= 16


@pytest.mark.slow
def test_a_bad_key_stops_at_once_and_no_key_is_written_down():
    def fault(number, _):
        return {1: Fault(401, f"Bad key {KEY}"), 3: Fault(400, f"Bad input for {KEY}")}.get(number)

    with SimulatedProvider(right, fault=fault) as provider:
        output = run(provider, "--out", "run", status=2).output
        assert len(provider.requests) == 1
        output += run(provider, "--out", "run", "--output-format", "json").output
    assert "Bad input" in output
    assert KEY not in output
    files = [path for path in Path("run").rglob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in files)


@pytest.mark.slow
def test_an_endpoint_that_is_down_is_named():
    with SimulatedProvider(right) as provider:
        provider.url = f"http://127.0.0.1:{free_port()}/v1"
        assert "3 attempts" in run(provider, status=2).stderr


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "add --yes"),
        (["--max-cost", "1"], "--price"),
        (["--max-cost", "nan", "--price", "1,1"], "--max-cost"),
        (["--price", "cheap"], "--price"),
        (["--mode", "xml"], "json-schema, tool"),
        (["--label", "answer"], "FIELD=COLUMN"),
        (["--concurrency", "0"], "--concurrency"),
        (["--limit", "0"], "--limit"),
        (["--shots", "20"], "none of the 20 items"),
        (["--fail-under", "80"], "from 0 to 1"),
        (["--prompt-file", "absent.txt"], "absent.txt"),
        (["--prompt-file", os.devnull], "is empty"),
        (["--against", "schemas.py:Unrelated"], "--label FIELD=answer"),
    ],
)
def test_bad_usage_is_one_line_before_any_call(flags, complaint):
    with SimulatedProvider(right) as provider:
        [line] = run(provider, *flags, status=2, yes=False).stderr.splitlines()
    assert complaint in line
    assert not provider.requests
    assert not Path(".schemalint").exists()


@pytest.mark.slow
def test_a_grid_takes_a_class_and_rows_and_writes_nothing():
    class Double(BaseModel):
        answer: int

    with SimulatedProvider(right) as provider:
        options = RunOptions(api_base=provider.url, inputs=["question"])
        grid = Grid(models=[MODEL, "openai/other"], modes=[Mode.TOOL], limit=5)
        with open_grid([target_of(Double)], iter(ROWS), options, grid) as plan:
            result = asyncio.run(run_grid(plan))
    assert [(cell.model, cell.accuracy) for cell in result.results] == [
        (MODEL, 1),
        ("openai/other", 1),
    ]
    assert result.calls == 10
    assert not Path(".schemalint").exists()


@pytest.mark.slow
def test_progress_counts_reasks():
    class Double(BaseModel):
        answer: int
        even: bool

    shown = []
    with SimulatedProvider(faulty) as provider:
        options = RunOptions(model=MODEL, api_base=provider.url, inputs=["question"])
        grid = Grid(modes=[Mode.PROMPT], reasks=1)
        with open_grid([target_of(Double)], ROWS, options, grid) as plan:
            asyncio.run(run_grid(plan, lambda *s: shown.append(s)))
    assert shown[-1] == (27, None, "20 of 20 replies scored, 7 asked again")


@pytest.mark.slow
def test_a_task_is_gated_on_its_baseline_and_a_fresh_run_sees_a_drift(monkeypatch):
    def command(*flags, status=0):
        done = CliRunner().invoke(app, ["eval", "double", *flags], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    with SimulatedProvider(right) as provider:
        Path("pyproject.toml").write_text(
            "[tool.schemalint.tasks.double]\nschema = 'schemas.py:Double'\ndata = 'rows.jsonl'\n"
            f"input = 'question'\nmodel = '{MODEL}'\napi-base = '{provider.url}'\n"
            "baseline = 'baseline.json'\nmax-calls = 20\nyes = true\n"
        )
        assert "add --write-baseline" in command(status=2).stderr
        assert "Wrote the baseline" in command("--write-baseline").stderr
        provider.answer = lambda body: right(body) | {"answer": -1}
        Path("below").mkdir()
        monkeypatch.chdir("below")
        assert "add --fresh" in command().stdout
        summary = command("--fresh", "--output-format", "markdown", status=1).stdout
    assert "**The gate failed.**" in summary
    assert "Double 1" not in summary
    assert len(provider.requests) == 40


@pytest.mark.slow
def test_logs_with_no_labels_lead_on_to_labelling():
    save([{"question": row["question"]} for row in ROWS])
    with SimulatedProvider(lambda body: right(body) | {"final_choice": 0}) as provider:
        done = run(provider, "--against", "schemas.py:Renamed", "--out", "run")
    assert "differently on 19 of 20" in done.stdout
    assert "schemalint label run" in done.stderr
