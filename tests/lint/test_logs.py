"""`check` on logged requests."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import schemalint
from tests.calls.provider import Provider

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
PRIVATE = "Ana Reyes, 12 Elm Road"


def an_object(**properties):
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


ANSWER_FIRST = an_object(answer=NUMBER, reasoning=TEXT)


def chat(text="Two and two?", schema=ANSWER_FIRST, system="Solve it.", **settings):
    described = {"name": "Solution", "strict": True, "schema": schema}
    return {
        "model": "gpt-4o-mini",
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": text}],
        "response_format": {"type": "json_schema", "json_schema": described},
        **settings,
    }


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def check(project, rows, *flags):
    project.write("log.jsonl", as_lines(rows))
    return [(f["code"], f["line"], f["count"]) for f in project.check("log.jsonl", *flags)]


def test_each_problem_comes_once_with_its_first_line_and_its_count(project):
    loose = ANSWER_FIRST | {"additionalProperties": True}
    rows = [chat(model="o3"), {"event": "started"}, *(chat(f"Case {n}", seed=n) for n in range(5))]
    rows += [chat(schema=loose, model="gpt-4.1"), chat(schema=loose, model="o3")]
    assert check(project, rows) == [("SCL001", 3, 6), ("SCL301", 8, 2)]
    done = project.run("check", "log.jsonl")
    assert "6 requests" in done.stdout
    assert "optimize log.jsonl --replay --replay-schema Solution" in done.stdout
    assert done.exit_code == 1


@pytest.mark.parametrize(
    "row",
    [
        chat(),
        {"request": chat(), "answer": 4},
        {"Request": json.dumps(chat())},
        {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": chat()},
        {"request": {"url": "https://api.openai.com/v1/chat/completions", "body": chat()}},
        {"custom_id": "a", "params": chat()},
        {"url": "https://[redacted]/v1/chat/completions", "body": chat()},
    ],
)
def test_a_row_holds_its_request_as_for_replay(project, row):
    assert check(project, [row] * 3) == [("SCL001", 1, 3)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", "\ufeff" + as_lines([chat()] * 2).replace("\n", "\r\n\r\n")),
        ("a.jsonl", as_lines([chat()] * 2).encode("utf-16")),
        ("a.jsonl", json.dumps(chat(), indent=2) * 2),
        ("a.jsonl", json.dumps([chat()] * 2)),
        ("a.json", json.dumps([{"request": chat()}] * 2, indent=2)),
        ("a.txt", as_lines([chat()] * 2)),
    ],
    ids=["windows", "utf-16", "indented", "list", "json", "txt"],
)
def test_a_log_as_people_save_it(project, name, content):
    (project.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert [(f["code"], f["count"]) for f in project.check(name)] == [("SCL001", 2)]


def test_a_table_and_a_single_request(project):
    with (project.root / "log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["request", "answer"], *[[json.dumps(chat()), 4]] * 2])
    project.write("one.json", json.dumps(chat(model="o3"), indent=1))
    assert [(f["path"], f["count"]) for f in project.check("log.csv", "one.json")] == [
        ("log.csv", 2)
    ]
    assert [finding.count for finding in schemalint.lint("log.csv")] == [2]


def test_a_broken_line_is_a_finding_and_hides_no_other(project):
    project.write("log.jsonl", as_lines([chat()]) + f'{{"request": "{PRIVATE}\n' * 2)
    findings = project.check("log.jsonl")
    assert [(f["code"], f["line"], f["count"]) for f in findings] == [
        ("SCL001", 1, 1),
        ("SCL900", 2, 2),
    ]
    assert PRIVATE not in project.run("check", "log.jsonl").output


def test_a_file_without_requests_is_no_clean_pass(project):
    project.write("rows.jsonl", as_lines([{"text": "Hello", "label": 1}]))
    done = project.run("check", "rows.jsonl")
    assert (done.exit_code, "was not checked" in done.stderr) == (2, True)


def requests_with(schema):
    turns = [{"role": "user", "content": "Hi"}]
    parts = [{"role": "user", "parts": [{"text": "Hi"}]}]
    gemini = "https://generativelanguage.googleapis.com/v1beta/models/{}:generateContent?key=k"
    text_format = {"structure": {"jsonSchema": {"name": "a", "schema": json.dumps(schema)}}}
    return {
        "chat": chat(schema=schema),
        "loose": chat() | {"response_format": {"json_schema": {"name": "a", "schema": schema}}},
        "compatible": chat(schema=schema, model="llama-4"),
        "responses": {
            "model": "gpt-4.1",
            "input": "Hi",
            "text": {"format": {"name": "a", "strict": True, "schema": schema}},
        },
        "anthropic": {
            "model": "claude-haiku-4-5",
            "messages": turns,
            "output_config": {"format": {"schema": schema}},
        },
        "bedrock": {
            "modelId": "anthropic.claude-haiku-4-5",
            "messages": turns,
            "outputConfig": {"textFormat": text_format},
        },
        **{
            key: {
                "url": gemini.format("gemini-3.5-flash-lite"),
                "body": {"contents": parts, "generationConfig": {key: schema}},
            }
            for key in ("responseSchema", "responseJsonSchema")
        },
        "interactions": {
            "model": "gemini-3.5-flash-lite",
            "input": "Hi",
            "response_format": {"type": "text", "schema": schema},
        },
        "ollama": {"model": "llama3.1", "messages": turns, "format": schema},
    }


@pytest.mark.slow
def test_each_request_is_held_to_its_own_provider(project):
    for way, row in requests_with(ANSWER_FIRST).items():
        assert ("SCL001", 1, 1) in check(project, [row]), way
    unique = an_object(tags={"type": "array", "items": TEXT, "uniqueItems": True})
    rows = requests_with(unique).items()
    refused = [way for way, row in rows if check(project, [row], "--select", "SCL307")]
    assert refused == ["chat", "responses", "anthropic", "bedrock", "responseSchema"]


@pytest.mark.parametrize(
    ("way", "settings"),
    [
        ("compatible", {"chat_template_kwargs": {"enable_thinking": True}}),
        ("responses", {"model": "gpt-5.4", "reasoning": {"effort": "high"}}),
        ("anthropic", {"thinking": {"type": "enabled", "budget_tokens": 2000}}),
        ("interactions", {"generation_config": {"thinking_level": "high"}}),
        ("ollama", {"think": True}),
    ],
)
def test_each_request_has_its_own_thinking(project, way, settings):
    row = requests_with(ANSWER_FIRST)[way]
    assert check(project, [row | settings, row, row | settings]) == [("SCL001", 2, 1)]


def test_the_tools_of_one_request_are_a_set(project):
    def request(*names):
        tools = [
            {"name": name, "description": "Undo it.", "input_schema": an_object(order=TEXT)}
            for name in names
        ]
        return {"model": "claude-haiku-4-5", "messages": [], "tools": tools}

    rows = [request("cancel"), request("refund"), request("cancel", "refund")]
    assert check(project, rows) == [("SCL501", 3, 1)]


def test_the_prompt_is_the_system_text_and_what_the_messages_share(project):
    def spell_the_order(rows):
        project.write("log.jsonl", as_lines(rows))
        return "in the prompt" in project.check("log.jsonl", "--select", "SCL001")[0]["remedy"]

    order = 'Reply as {"answer": 4, "reasoning": "why"}.'
    assert spell_the_order([chat(system=order)])
    assert spell_the_order([chat(f"{order} Case {n}") for n in range(2)])
    assert not spell_the_order([chat(order), chat("Case 2")])


@pytest.mark.parametrize("form", ["full", "concise", "json", "github", "sarif"])
def test_nothing_of_a_user_or_a_key_is_printed(project, form):
    key = "sk-abcdef0123456789abcdef"
    short = {"model": "a", "messages": [PRIVATE], "format": {"properties": {"answer": NUMBER}}}
    url = f"https://me:{key}@api.openai.com/v1/chat/completions?key={key}"
    asked = f"I am {PRIVATE}. First think step by step about {PRIVATE}, then answer."
    body = chat(asked, an_object(answer=NUMBER), user=PRIVATE)
    project.write("log.jsonl", as_lines([short, {"url": url, "body": body, "headers": [key]}]))
    done = project.run("check", "log.jsonl", "--select", "ALL", "--output-format", form)
    assert "SCL003" in done.stdout
    assert "Reyes" not in done.output and key not in done.output


@pytest.mark.slow
def test_requests_that_differ_in_their_particulars_are_all_counted(project):
    def varied(number):
        schema = an_object(answer=TEXT | {"enum": [f"a{number}", "b"]}, reasoning=TEXT)
        return chat(schema=schema, system=f"Today is day {number}.")

    late = chat(schema=ANSWER_FIRST | {"additionalProperties": True})
    assert check(project, [*map(varied, range(130)), late]) == [
        ("SCL001", 1, 131),
        ("SCL301", 131, 1),
    ]


def test_a_baseline_and_the_settings_apply(project):
    project.write("app.py", "")
    project.write("log.jsonl", as_lines([chat()]))
    project.run("check", ".", "log.jsonl", "--baseline", "known.json", "--write-baseline")
    assert check(project, [chat()] * 2, "--baseline", "known.json") == []
    assert check(project, [chat()], "--exclude", "log.jsonl", "--force-exclude") == []
    assert check(project, [chat()], "--fix") == [("SCL001", 1, 1)]


@pytest.mark.slow
def test_it_needs_no_extra(project):
    project.write("log.jsonl", as_lines([chat()]))
    extras = ["babel", "dateutil", "filetype", "httpx", "jsonschema", "litellm", "numpy", "yaml"]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({extras}))\n"
        "from schemalint.cli.app import main; main()"
    )
    command = [sys.executable, "-c", program, "check", "log.jsonl"]
    assert "SCL001" in subprocess.run(command, capture_output=True, text=True).stdout


@pytest.mark.slow
def test_a_log_from_typescript_gets_the_findings_of_the_same_schema_in_python(project, program):
    folder = Path(__file__).parents[1] / "calls/typescript"
    tsx = program(folder / "node_modules/.bin/tsx")  # from `npm install` in that folder
    with Provider() as provider:
        access = {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": "simulated"}
        command = [tsx, folder / "service.ts", "Case 1", "Case 2"]
        project.write(
            "log.jsonl", subprocess.check_output(command, env=os.environ | access).decode()
        )
    project.write(
        "service.py",
        """\
        from openai import OpenAI
        from pydantic import BaseModel, Field

        class Source(BaseModel):
            quote: str | None

        class reply(BaseModel):
            answer: int = Field(description="The result.")
            source: Source

        OpenAI().chat.completions.parse(model="gpt-4o-mini", response_format=reply)
        """,
    )
    for flags in (), ("--select", "ALL"):
        logged, written = (
            [(f["code"], f["message"], f["remedy"]) for f in project.check(name, *flags)]
            for name in ("log.jsonl", "service.py")
        )
        assert logged == written != []
