import json
import resource
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from schemalint.errors import SchemalintError
from schemalint.llm.endpoint import RequestRejected
from schemalint.runs.dispatcher import request_key
from schemalint.runs.ledger import Claim, Limits, Spending
from schemalint.runs.run_file import RunFile
from schemalint.runs.store import Store
from tests.postgres import PASSWORD
from tests.runner.scripted import COST, IDENTITY, WORST, ScriptedClient, ask, texts


def test_a_decision_is_made_once_and_keeps_its_key_order(store):
    assert store.decision("plan") is None
    assert store.decide("plan", lambda: {"b": (1, 2), "a": None}) == {"b": [1, 2], "a": None}
    assert list(store.decide("plan", lambda: 1 / 0)) == ["b", "a"]


def test_workers_that_start_and_decide_together_agree(tmp_path, storage):
    computed = []

    def work(number):
        def compute():
            computed.append(number)
            time.sleep(0.05)
            return number

        with Store.open(tmp_path, storage, IDENTITY) as store:
            return store.decide("winner", compute)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == computed * 4


def test_a_changed_identity_is_refused_by_name_and_nothing_is_lost(tmp_path, storage):
    with Store.open(tmp_path, storage, IDENTITY) as store:
        ask(ScriptedClient(), store, range(3))
    with pytest.raises(SchemalintError, match=r"\(changed: data\)"):
        Store.open(tmp_path, storage, IDENTITY | {"data": "other rows"})
    with Store.open(tmp_path, storage, IDENTITY) as store:
        assert ask(ScriptedClient(), store, range(3), max_calls=3) == texts(range(3))


def test_a_run_that_was_never_answered_gives_up_its_directory(tmp_path):
    with Store.open(tmp_path, None, IDENTITY | {"model": "typo"}) as store:
        store.decide("plan", lambda: "old")
    with Store.open(tmp_path, None, IDENTITY) as store:
        assert store.decision("plan") is None


def test_leaving_out_storage_does_not_start_afresh(tmp_path, postgres_url):
    Store.open(tmp_path, postgres_url, IDENTITY).close()
    with pytest.raises(SchemalintError, match="changed: --storage"):
        Store.open(tmp_path, None, IDENTITY)


def test_runs_in_one_database_are_told_apart_by_identity(tmp_path, postgres_url):
    with (
        Store.open(tmp_path / "a", postgres_url, IDENTITY) as first,
        Store.open(tmp_path / "b", postgres_url, IDENTITY) as same,
        Store.open(tmp_path / "c", postgres_url, IDENTITY | {"data": "other"}) as other,
    ):
        ask(ScriptedClient(), first, range(3))
        assert (same.calls, other.calls) == (3, 0)
    assert not any(PASSWORD in path.read_text() for path in tmp_path.glob("*/*"))


def test_a_claim_lasts_as_long_as_its_worker_and_the_debit_for_good(tmp_path, storage):
    debit = Spending(1, WORST)
    with Store.open(tmp_path, storage, IDENTITY) as survivor:
        with Store.open(tmp_path, storage, IDENTITY) as doomed:
            assert doomed.ledger.claim("request", debit, Limits()) is Claim.GRANTED
            assert survivor.ledger.claimed() == {"request"}
            assert survivor.ledger.claim("request", debit, Limits()) is Claim.TAKEN
            assert survivor.ledger.claim("next", debit, Limits(max_cost=WORST)) is Claim.WAIT
        while survivor.ledger.claimed():
            time.sleep(0.01)
        assert (survivor.calls, survivor.cost) == (1, WORST)
        assert survivor.ledger.claim("request", debit, Limits(None, WORST)) is Claim.OUT_OF_MONEY


def start_worker(out, storage, name):
    command = [
        sys.executable,
        "-m",
        "tests.runner.scripted",
        out,
        storage or "",
        "150",
        "154",
        name,
    ]
    root = Path(__file__).parents[2]
    return subprocess.Popen(
        command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


@pytest.mark.slow
def test_three_workers_with_one_killed_reach_one_verdict_within_one_budget(tmp_path, storage):
    outs = [tmp_path / name if storage else tmp_path for name in "abc"]
    workers = [start_worker(out, storage, name) for out, name in zip(outs, "abc", strict=True)]
    for worker in workers:
        assert worker.stdout.readline() == "ready\n"
    for worker in workers:
        print(file=worker.stdin, flush=True)
    victim, *survivors = workers
    lost = [victim.stdout.readline().strip() for _ in range(7)]
    victim.kill()
    lost += victim.stdout.read().split()
    victim.communicate()
    first, second = (worker.communicate(timeout=60)[0].splitlines() for worker in survivors)

    assert first[-1] == second[-1]
    assert json.loads(first[-1])["replies"] == texts(range(150))
    assert min(len(first), len(second)) > 20
    sent = Counter(lost + first[:-1] + second[:-1])
    repeated = {request for request, count in sent.items() if count > 1}
    assert len(repeated) <= 4
    assert repeated <= set(lost)
    with Store.open(outs[1], storage, IDENTITY) as store:
        assert sent.total() <= store.calls <= 154
        assert store.cost == pytest.approx(150 * COST + (store.calls - 150) * WORST)


def test_a_lost_session_is_an_error_and_the_run_resumes(tmp_path, postgres_url):
    def cut_off(number, _):
        if number == 3:
            with psycopg.connect(postgres_url) as admin:
                admin.execute(
                    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                    "WHERE datname = current_database() AND pid <> pg_backend_pid()"
                )

    client = ScriptedClient(cut_off)
    with (
        Store.open(tmp_path, postgres_url, IDENTITY) as store,
        pytest.raises(SchemalintError, match="the same command resumes"),
    ):
        ask(client, store, range(5), concurrency=1)
    with Store.open(tmp_path, postgres_url, IDENTITY) as store:
        assert ask(client, store, range(5), concurrency=1) == texts(range(5))
    assert client.sent == [0, 1, 2, 2, 3, 4]


def test_a_full_disk_is_an_error_and_the_run_resumes(tmp_path):
    client = ScriptedClient()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Store.open(tmp_path, None, IDENTITY) as store:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
        try:
            with pytest.raises(SchemalintError, match=r"store.sqlite: disk .* resumes"):
                ask(client, store, range(100))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert 4 < len(client.sent) < 100
    with Store.open(tmp_path, None, IDENTITY) as store:
        assert ask(client, store, range(100)) == texts(range(100))
        assert len(client.sent) <= store.calls <= 104


@pytest.mark.parametrize(
    "spoil",
    [
        lambda url: url.replace("tester", "stranger"),
        lambda url: url + "_missing",
        lambda url: url.replace("postgresql", "mysql"),
        lambda url: url.replace("://", ":"),
        lambda url: url.replace("tester:", "tester:unescaped@"),
    ],
)
def test_a_bad_url_is_refused_without_showing_the_password(postgres_url, spoil):
    with pytest.raises(SchemalintError) as refusal:
        Store.open(None, spoil(postgres_url), IDENTITY)
    assert PASSWORD not in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("name", ["store.sqlite", "run.json"])
def test_a_foreign_file_is_refused_and_left_alone(tmp_path, name):
    (tmp_path / name).write_text("someone else's notes " * 20)
    with pytest.raises(SchemalintError, match=name):
        Store.open(tmp_path, None, IDENTITY)
    assert (tmp_path / name).read_text() == "someone else's notes " * 20


def test_a_newer_format_is_refused(tmp_path):
    Store.open(tmp_path, None, IDENTITY).close()
    with closing(sqlite3.connect(tmp_path / "store.sqlite")) as database, database:
        database.execute("UPDATE schemalint_format SET version = 3")
    with pytest.raises(SchemalintError, match="has format 3"):
        Store.open(tmp_path, None, IDENTITY)


def test_a_file_is_no_run_directory(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(SchemalintError, match="as the run directory"):
        Store.open(tmp_path / "out", None, IDENTITY)


def test_a_second_run_is_refused_while_the_first_has_yet_to_be_answered(tmp_path, storage):
    with Store.open(tmp_path, storage, IDENTITY) as first:
        Store.open(tmp_path, storage, IDENTITY | {"seed": "1"}, preview=True).close()
        with pytest.raises(SchemalintError, match="another run is using"):
            Store.open(tmp_path, storage, IDENTITY | {"seed": "1"})
        assert RunFile.read(tmp_path).run_id == first.run_id


@pytest.mark.parametrize("empty", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_an_emptied_store_does_not_start_again(tmp_path, empty):
    with Store.open(tmp_path, None, IDENTITY) as store:
        ask(ScriptedClient(), store, range(3))
    empty(tmp_path / "store.sqlite")
    for preview in (True, False, False):
        with pytest.raises(SchemalintError, match="caps can't be kept"):
            Store.open(tmp_path, None, IDENTITY, preview=preview)
    (tmp_path / "run.json").unlink()
    Store.open(tmp_path, None, IDENTITY).close()


def test_an_account_error_that_the_first_release_stored_is_asked_again(tmp_path):
    client = ScriptedClient()
    with Store.open(tmp_path, None, IDENTITY) as store:
        for n, said in enumerate(["You have reached your specified API usage limits.", "Too deep"]):
            stored = json.dumps({"rejected": f"a model rejected the request: {said}"})
            store.ledger.settle(request_key(client, {"n": n}), Spending(), stored)
        store.ledger.database.rows("UPDATE schemalint_format SET version = 1")
    with Store.open(tmp_path, None, IDENTITY) as store:
        assert ask(client, store, [0]) == ["0"]
        with pytest.raises(RequestRejected, match="Too deep"):
            ask(client, store, [1])
    assert client.sent == [0]


@pytest.mark.parametrize(("out", "shown"), [("runs/one", "app.py"), (".", ".gitignore app.py")])
def test_git_sees_nothing_of_a_run(tmp_path, program, out, shown):
    git = [program("git"), "-C", tmp_path]
    subprocess.run([*git, "init", "-q"], check=True)
    (tmp_path / "app.py").touch()
    with Store.open(tmp_path / out, None, IDENTITY) as store:
        ask(ScriptedClient(), store, range(3))
        (tmp_path / out / "report.html").touch()
        seen = subprocess.check_output([*git, "ls-files", "-o", "--exclude-standard"], text=True)
    assert seen.split() == shown.split()
