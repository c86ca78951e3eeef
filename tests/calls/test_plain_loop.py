"""The function gives the answers that it gives in a plain loop, or the run says why it can't."""

import json
import threading
from collections import Counter

import pytest

from tests.calls.provider import ROWS, SCHEMA, Provider

pytestmark = pytest.mark.slow

FEW = ROWS[:10]


def always_right(properties, number):
    return 100 + number


@pytest.fixture
def provider():
    with Provider(always_right) as provider:
        yield provider


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_state_of_the_module_is_a_plain_loops_with_several_calls_in_flight(service, kind):
    code = f"""
        import sqlite3, threading
        database, local, pending = sqlite3.connect(":memory:"), threading.local(), []
        local.offset = 0

        {kind} solve(text):
            pending.append(text)
            try:
                answer = json.loads(ask(pending[0]))["answer"]
                return database.execute("select ? + ?", (answer, local.offset)).fetchone()[0]
            except Exception:
                return -1
            finally:
                pending.clear()
    """
    together, met = threading.Barrier(3), []

    def meet(count, _):
        if count in (3, 4, 5):
            met.append(together.wait(60))

    with Provider(always_right, meet) as provider:
        service.write(provider, code, rows=FEW)
        assert service.cell("--concurrency", 3)["accuracy"] == 1
    assert (len(met), len(provider.requests)) == (3, 10)


def test_a_trial_call_leaves_nothing_behind(service, provider):
    code = """
        turns = []
        def solve(text):
            turns.append(text)
            reply = ask(" ".join(turns))
            turns.clear()
            return reply
    """
    service.write(provider, code, rows=FEW)
    assert service.cell()["accuracy"] == 1
    assert "another request each time" not in service.said
    assert {body["messages"][0]["content"] for body in provider.requests} == {
        row["text"] for row in FEW
    }


@pytest.mark.parametrize("fault", ["raise KeyError('thread_id')", "os._exit(1)"])
def test_a_row_that_fails_is_not_run_again(service, provider, fault):
    code = f"""
        def solve(text):
            reply = ask(text)
            with open("ran", "a") as log:
                print(text, file=log)
            if text in ("Case 4", "Case 7"):
                {fault}
            return reply
    """
    service.write(provider, code, rows=FEW)
    assert service.cell()["accuracy"] == 0.8
    assert list(Counter((service.folder / "ran").read_text().splitlines()).values()) == [1] * 10


LOCKS = {
    "on import": """
        import fcntl
        fcntl.flock(lock := open("lock", "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)
        def solve(text):
            return ask(text)
    """,
    "in a transaction": """
        database = __import__("sqlite3").connect("log.db", timeout=0.05)
        database.execute("create table if not exists log (text)")
        def solve(text):
            with database:
                database.execute("insert into log values (?)", [text])
                return ask(text)
    """,
    "never committed": """
        database = __import__("sqlite3").connect("log.db", timeout=0.05)
        database.execute("create table if not exists log (text)")
        def solve(text):
            reply = ask(text)
            database.execute("insert into log values (?)", [text])
            return reply
    """,
}


@pytest.mark.parametrize("lock", LOCKS)
def test_a_project_that_holds_a_lock_gets_one_worker_at_a_time(service, lock):
    (service.folder / "new.py").write_text(SCHEMA.replace("    answer", "    why: str\n    answer"))
    with Provider(always_right, latency=0.1) as provider:
        service.write(provider, LOCKS[lock], rows=FEW)
        cells = service.run("eval", "--against", "new.py:Reply")["results"]
    assert [cell["accuracy"] for cell in cells] == [1, 1]
    assert "one at a time" in service.said


CHILDREN = {
    "forked pool": "ProcessPoolExecutor(1, get_context('fork')).submit(ask, text).result()",
    "spawned pool": "pool().apply(ask, [text])",
    "program": "subprocess.check_output([sys.executable, '-c', "
    "f'import service; print(service.ask({text!r}))'], text=True)",
}


@pytest.mark.parametrize("child", CHILDREN)
def test_a_child_process_asks_with_the_candidates_schema_and_is_counted(service, child):
    code = f"""
        import functools, subprocess, sys
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context
        pool = functools.cache(lambda: get_context("spawn").Pool(1))
        def solve(text):
            return {CHILDREN[child]}
    """
    (service.folder / "new.py").write_text(SCHEMA.replace("    answer", "    why: str\n    answer"))
    with Provider() as provider:
        service.write(provider, code, rows=ROWS[:5])
        result = service.run("eval", "--against", "new.py:Reply", "--concurrency", 1)
    assert [cell["accuracy"] for cell in result["results"]] == [0.2, 1]
    assert result["calls"] == len(provider.requests) == 10


ON_DISK = """
    from pathlib import Path
    def solve(text):
        if not (kept := Path("cache " + text)).exists():
            kept.write_text({ask})
        return json.loads(kept.read_text())["answer"]
"""
UNSEEN = (
    "json.dumps(dict(answer=len(urllib.request.urlopen(os.environ['URL'] + '/x', b'{}').read())))"
)


@pytest.mark.parametrize("ask", ["ask(text)", UNSEEN], ids=["seen", "unseen"])
def test_a_cache_on_disk_is_an_error(service, ask):
    with Provider() as provider:
        service.write(provider, ON_DISK.format(ask=ask))
        service.run("optimize", status=2)
    assert "no candidate could be measured" in service.said
    assert "its own cache" in service.said


@pytest.mark.parametrize("cached", [FEW, FEW[1:]], ids=["all rows", "most rows"])
def test_a_cache_that_is_already_full_is_an_error(service, provider, cached):
    service.write(provider, ON_DISK.format(ask="ask(text)"), rows=FEW)
    for row in cached:
        (service.folder / f"cache {row['text']}").write_text(json.dumps(row))
    service.run("eval", status=2)
    assert "its own cache" in service.said


def test_a_cache_in_memory_is_each_candidates_own(service):
    code = "@__import__('functools').cache\ndef solve(text):\n    return ask(text)\n"
    (service.folder / "new.py").write_text(SCHEMA.replace("    answer", "    why: str\n    answer"))
    with Provider() as provider:
        service.write(provider, code, rows=FEW * 2)
        cells = service.run("eval", "--against", "new.py:Reply")["results"]
    assert [cell["accuracy"] for cell in cells] == [0.2, 1]


def test_rows_that_a_rule_answers_are_no_sign_of_a_cache(service, provider):
    code = "def solve(text):\n    return 100 + int(text[5]) if text[5] < '7' else ask(text)\n"
    service.write(provider, code, rows=[FEW[9], *FEW[:9]])
    assert service.cell()["accuracy"] == 1
    assert len(provider.requests) == 3


def test_a_fallback_is_counted_in_the_rows_requests_tokens_and_cost(service, provider):
    code = """
        def solve(text):
            try:
                return json.loads(ask(text))["rationale"]
            except KeyError:
                return ask(text + ".")
    """
    service.write(provider, code, rows=FEW)
    cell = service.cell()
    assert (cell["input_tokens"], cell["output_tokens"]) == (22, 14)
    assert cell["cost"] == pytest.approx(20 * (11 * 0.15 + 7 * 0.6) / 1e6)


@pytest.mark.parametrize("change", ["file", "file of one row", "setting", "late import"])
def test_an_unseen_answer_is_reused_only_while_all_that_it_read_is_the_same(
    service, provider, monkeypatch, change
):
    code = """
        def solve(text):
            offset = int(open("prompt.txt").read()) + int(os.environ["OFFSET"])
            if text == "Case 8":
                offset += int(open("rare.txt").read()) + __import__("late").OFFSET
            return 100 + int(text[5:]) + offset
    """
    service.write(provider, code, rows=FEW)
    monkeypatch.setenv("OFFSET", "0")
    for name, text in {"prompt.txt": "0", "rare.txt": "0", "late.py": "OFFSET = 0"}.items():
        (service.folder / name).write_text(text)
    assert service.run("eval")["calls"] == service.run("eval")["calls"] == 10
    if change == "setting":
        monkeypatch.setenv("OFFSET", "1")
    else:
        name = {"file": "prompt.txt", "file of one row": "rare.txt"}.get(change, "late.py")
        (service.folder / name).write_text("OFFSET = 1" if name == "late.py" else "1")
    assert service.cell()["accuracy"] == (0 if change in ("file", "setting") else 0.9)


def test_a_fallback_does_not_hide_that_a_removed_field_is_read(service, monkeypatch):
    code = """
        def solve(text):
            try:
                reply = Reply.model_validate_json(ask(text))
                print(os.environ["LOG_LINE"].format(reply))
                return reply
            except Exception:
                ask(text, schema=None)
                return 100 + int(text[5:])
    """
    monkeypatch.setenv("LOG_LINE", "{0.rationale}")
    edits = '[[candidate]]\nedits = [{ kind = "remove", field = "rationale" }]\n'
    (service.folder / "edits.toml").write_text(edits)
    with Provider(lambda _, number: 0) as provider:
        service.write(provider, code, schema=SCHEMA + "    rationale: str\n")
        flags = "--candidates", "edits.toml", "--proposer", "none", "--max-calls", 90
        assert service.run("optimize", *flags)["verdict"] == "keep"
    assert "your program reads Reply.rationale" in service.said


def test_rows_that_share_a_scratch_file_do_not_overlap(service):
    code = """
        from pathlib import Path
        def solve(text):
            Path("current.txt").write_text(text)
            ask(text)
            return 100 + int(Path("current.txt").read_text()[5:])
    """
    with Provider(latency=0.3) as provider:
        service.write(provider, code, rows=FEW)
        assert service.cell()["accuracy"] == 1
    assert "one at a time" in service.said
