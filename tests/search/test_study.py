import sqlite3
from contextlib import closing

import optuna
import pytest

from schemalint.edits import Describe, Rename
from schemalint.search.options import SearchOptions
from schemalint.search.study_storage import StudyStorage
from tests.direct import DirectClient, search, subject_of
from tests.search.studies import assert_shows, saved_study, study_file
from tests.worlds import WORLDS


@pytest.fixture
def run(tmp_path):
    world = WORLDS["no-reasoning"](0)
    target, client = subject_of(world, tmp_path), DirectClient(world.answer)

    def run(extra=None, **options):
        options = {"max_calls": 150, "out": tmp_path / "run"} | options
        return search(target, world.rows(), client, extra, **options).model_dump(mode="json")

    run.world, run.requests, run.folder = world, client.requests, tmp_path / "run"
    return run


@pytest.mark.slow
def test_trials_say_what_they_changed(run):
    long = "The number that the question asks for, and nothing else that it may mention, "
    mine = [[Rename("Reply", "answer", "tally")]]
    mine += [[Describe("Reply", "answer", long + end)] for end in ("ever.", "at all.")]
    result = run(SearchOptions(candidates=mine))
    study = saved_study(run.folder)
    assert_shows(study, result)
    original, *others = study.trials
    obvious = next(trial for trial in others if trial.user_attrs["origin"] == "obvious")
    assert set(original.params.values()) == {"unchanged"}
    assert obvious.params["Reply:reasoning"] == "add reasoning (str) before answer"
    renamed, one, other = (trial for trial in others if trial.user_attrs["origin"] == "user")
    assert renamed.params["Reply.answer:name"] == "rename answer to tally"
    assert one.params["Reply.answer:description"] != other.params["Reply.answer:description"]
    assert any(len(trial.intermediate_values) > 1 for trial in study.trials)


class Renamer(optuna.samplers.RandomSampler):
    def sample_independent(self, study, trial, param_name, param_distribution):
        return "rename answer to total" if param_name == "Reply.answer:name" else "unchanged"


@pytest.mark.slow
def test_what_a_sampler_of_the_users_returns_is_what_is_measured(run):
    rows = run(SearchOptions(sampler=Renamer()), out=None)["leaderboard"]
    assert [row["summary"] for row in rows if row["origin"] == "search"] == [
        "rename answer to total"
    ]


class Impatient(optuna.pruners.BasePruner):
    def prune(self, study, trial):
        return True


@pytest.mark.slow
def test_a_pruner_of_the_users_ends_trials(run):
    run(SearchOptions(pruner=Impatient()), max_calls=300)
    pruned = saved_study(run.folder).get_trials(states=[optuna.trial.TrialState.PRUNED])
    assert len(pruned) >= 8
    assert max(len(trial.intermediate_values) for trial in pruned) == 4


@pytest.mark.filterwarnings(
    "ignore::optuna.exceptions.ExperimentalWarning", "ignore:WilcoxonPruner"
)
@pytest.mark.slow
def test_optunas_own_sampler_and_pruner_find_the_gain(run):
    own = SearchOptions(
        sampler=optuna.samplers.TPESampler(seed=0), pruner=optuna.pruners.WilcoxonPruner()
    )
    assert run.world.accuracy(run(own, out=None, max_calls=300)["json_schema"]) == run.world.best


@pytest.mark.slow
def test_a_search_leaves_optunas_logging_as_it_was(run):
    optuna.logging.set_verbosity(optuna.logging.INFO)
    run(out=None, max_calls=90)
    assert optuna.logging.get_verbosity() == optuna.logging.INFO


@pytest.mark.slow
def test_a_trial_in_a_wide_space_is_saved_with_only_its_changes(run, monkeypatch):
    monkeypatch.setattr("schemalint.search.study_storage.MOST_PARAMETERS", 1)
    run(max_calls=90)
    original, obvious, *_ = saved_study(run.folder).trials
    assert (original.params, list(obvious.params)) == ({}, ["Reply:reasoning"])


def drop_a_trial(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM trials WHERE number = 3")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        drop_a_trial,
    ],
    ids=["missing", "cut short", "a trial gone"],
)
@pytest.mark.slow
def test_a_sealed_run_rebuilds_its_study_for_nothing(damage, run):
    result = run()
    damage(study_file(run.folder))
    assert run() == result
    assert len(run.requests) == result["calls"]
    assert_shows(saved_study(run.folder), result)


@pytest.mark.parametrize("saves", [1, 3])
@pytest.mark.slow
def test_a_run_that_dies_before_it_stores_a_saved_round_resumes(saves, run, monkeypatch):
    save, done = StudyStorage.save, []

    def then_die(storage, *arguments):
        save(storage, *arguments)
        done.append(True)
        if len(done) == saves:
            raise SystemExit

    monkeypatch.setattr(StudyStorage, "save", then_die)
    with pytest.raises(SystemExit):
        run()
    assert any(not trial.state.is_finished() for trial in saved_study(run.folder).trials)
    result = run(max_calls=250)  # which plans that round in another way
    assert len(run.requests) == result["calls"]
    assert_shows(saved_study(run.folder), result)


@pytest.mark.slow
def test_a_study_that_cannot_be_saved_does_not_stop_the_search(run, monkeypatch):
    def full(*_):
        raise optuna.exceptions.StorageInternalError("the disk is full")

    monkeypatch.setattr(optuna.storages.RDBStorage, "create_new_trial", full)
    assert run()["verdict"] == "improved"
