"""Keys in a request's body stay out of sight, and a replay does not act on the user's accounts."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from schemalint.cli.app import app
from tests.calls.conftest import ASK
from tests.calls.provider import ROWS, Provider
from tests.calls.test_replay import log, provider, replay  # noqa: F401

SECRET = "hunter2-9f8e7d6c"
MCP = {"type": "mcp", "server_label": "crm", "server_url": "https://crm.invalid/mcp"}
WITH_KEYS = {
    "data_sources": [{"parameters": {"authentication": {"type": "api_key", "key": SECRET}}}],
    "api_key": SECRET,
    "aws_secret_access_key": SECRET,
    "extra_headers": {"X-Tenant": SECRET},
    "fallbacks": [{"apiKey": SECRET, "api_base": f"https://me:{SECRET}@a.invalid/?k={SECRET}"}],
    "tools": [
        MCP | {"require_approval": "always", "authorization": SECRET},
        MCP | {"require_approval": "always", "server_url": f"https://crm.invalid/{SECRET}/mcp"},
    ],
}


def log_with(extra, kind="chat", count=10):
    column = "body" if kind == "responses" else "request"
    return [row | {column: row[column] | extra} for row in log(kind, count)]


def leaks(*said):
    saved = [path for path in Path("run").rglob("*") if path.is_file()]
    assert saved
    in_files = [path.name for path in saved if SECRET.encode() in path.read_bytes()]
    return in_files + [text for text in map(str, said) if SECRET in text]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["eval", "optimize"])
def test_keys_in_a_logged_body_are_sent_but_never_shown(provider, command):  # noqa: F811
    rows, flags = log_with(WITH_KEYS, count=40), ["--max-calls", "90"]
    preview = replay(provider, command, rows=rows, flags=[*flags, "--dry-run"])
    assert preview["first_request"]["body"]["api_key"] == "[redacted]"
    assert (
        preview["first_request"]["body"]["response_format"] == rows[0]["request"]["response_format"]
    )
    assert not leaks(preview, replay(provider, command, flags=flags))
    assert provider.requests[0]["data_sources"] == WITH_KEYS["data_sources"]


@pytest.mark.slow
def test_keys_that_a_function_sends_are_not_shown_even_if_an_error_repeats_them(service):
    def fault(_, body):
        return (400, f"bad request: {json.dumps(body)}") if '"Case 7"' in json.dumps(body) else None

    with Provider(fault=fault) as simulated:
        header = ASK.replace('body = {"model"', f'body = {{"api_key": "{SECRET}", "model"')
        service.write(simulated, header=header, rows=ROWS[:10])
        preview = CliRunner().invoke(app, service.arguments("eval", "--dry-run")).output
        assert "[redacted]" in preview
        assert not leaks(preview, service.run("eval"), service.said)


@pytest.mark.slow
def test_a_replay_stores_nothing_with_the_provider(provider):  # noqa: F811
    extra = {"store": True, "metadata": {"user": "7"}, "background": True, "top_p": 0.5}
    rows = log_with(extra, "responses")
    assert "Replayed without store, metadata, background" in json.dumps(
        replay(provider, "eval", rows=rows)
    )
    assert len(provider.requests) == 10
    for body in provider.requests:
        assert {key: body[key] for key in extra if key in body} == {"store": False, "top_p": 0.5}


@pytest.mark.parametrize(
    ("kind", "extra", "name"),
    [
        ("responses", {"conversation": "conv_1"}, "`conversation`"),
        ("responses", {"conversation": {"id": "conv_1"}}, "`conversation`"),
        ("responses", {"tools": [MCP | {"require_approval": "never"}]}, "`mcp` tool 'crm'"),
        ("responses", {"tools": [MCP | {"require_approval": {"never": {}}}]}, "`mcp` tool"),
        ("responses", {"tools": [MCP]}, "`mcp` tool"),
        ("responses", {"tools": [{"type": "code_interpreter", "container": "c_1"}]}, "`container`"),
        ("responses", {"tools": [{"type": "openapi"}]}, "`openapi`"),
        ("anthropic", {"mcp_servers": [{"name": "crm"}]}, "`mcp_servers`"),
        ("chat", {"thread_id": "t_1"}, "`thread_id`"),
    ],
)
def test_a_request_that_would_act_is_refused_by_name(provider, kind, extra, name):  # noqa: F811
    rows = [*log(kind, 9), log_with(extra, kind)[9]]
    assert name in " ".join(replay(provider, "eval", rows=rows, status=2).split())
    assert not provider.requests


@pytest.mark.parametrize(
    ("text", "accuracy"),
    [
        ('It may be {"answer": 1}. No.</think>\n{"answer": 100}', 1),
        ('{"answer": 1}? No.\n</think>```json\n{"answer": 100}\n```', 1),
        ('[THINK]{"answer": 1}[/THINK]{"answer": 100}', 1),
        ('<think>It may be {"answer": 100}, or', 0),
        ('Maybe {"answer": 100}.</think>', 0),
        ('{"note": "</think>{\\"answer\\": 1}", "answer": 100}', 1),
    ],
)
@pytest.mark.slow
def test_a_draft_inside_thinking_is_never_the_answer(provider, text, accuracy):  # noqa: F811
    provider.fault = lambda *_: text
    assert replay(provider, "eval", rows=log("tool", 1))["results"][0]["accuracy"] == accuracy
