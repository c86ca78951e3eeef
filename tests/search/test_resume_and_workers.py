import json
import random
import signal

import optuna
import pytest

from tests.postgres import PASSWORD
from tests.search.studies import assert_shows, saved_study
from tests.simulated import Fault, SimulatedProvider
from tests.workers import result_of, start, wait_for_requests
from tests.worlds import WORLDS

pytestmark = pytest.mark.slow


def repeats(provider):
    return len(provider.answered) - len({json.dumps(body) for body in provider.answered})


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 2)])
def test_a_stopped_run_resumes_on_a_flaky_provider(stop, status, tmp_path):
    world, dice = WORLDS["answer-first"](0), random.Random(0)
    files, flags = world.write(tmp_path), ["--max-calls", 400, "--concurrency", 4]

    def flaky(_number, _body):
        return Fault(dice.choice([429, 500, 503]), retry_after=0) if dice.random() < 0.15 else None

    with SimulatedProvider(world.answer, latency=0.01, fault=flaky) as provider:
        worker = start(files, provider, tmp_path / "run", *flags)
        wait_for_requests(provider, 150, worker)
        worker.send_signal(stop)
        assert "Traceback" not in worker.communicate()[1]
        assert worker.returncode == status
        result = result_of(start(files, provider, tmp_path / "run", *flags))
    assert world.accuracy(result["json_schema"]) == world.best
    assert (result["holdout"]["planned"] or result["holdout"]["n"]) >= 50
    assert len(provider.requests) <= result["calls"] <= 400
    assert repeats(provider) <= (4 if stop == signal.SIGKILL else 0)
    assert_shows(saved_study(tmp_path / "run"), result)


def test_workers_share_one_study_budget_and_verdict(postgres_url, tmp_path):
    world = WORLDS["no-reasoning"](0)
    files = world.write(tmp_path)
    flags = ["--max-calls", 400, "--concurrency", 4, "--storage", postgres_url]
    with SimulatedProvider(world.answer, latency=0.15) as provider:
        doomed, *others = (start(files, provider, tmp_path / f"run{n}", *flags) for n in range(3))
        wait_for_requests(provider, 150, doomed)
        doomed.kill()
        doomed.communicate()
        first, second = map(result_of, others)
    assert first == second
    assert world.accuracy(first["json_schema"]) == world.best
    assert not first["holdout_used_before"]
    assert len(provider.requests) <= first["calls"] <= 400
    assert repeats(provider) <= 4
    assert provider.most_in_flight > 4

    storage = postgres_url.replace("postgresql:", "postgresql+psycopg:")
    [study] = optuna.get_all_study_summaries(storage)
    assert study.n_trials >= 10
    assert_shows(optuna.load_study(study_name=None, storage=storage), first)
    assert not any(PASSWORD.encode() in path.read_bytes() for path in tmp_path.glob("run*/*"))
