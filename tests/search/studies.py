"""Reads a run's Optuna study, as `optuna-dashboard` would."""

import optuna
import pytest


def study_file(run_dir):
    [path] = run_dir.glob("study-*.sqlite")
    return path


def saved_study(run_dir):
    return optuna.load_study(study_name=None, storage=f"sqlite:///{study_file(run_dir)}")


def assert_shows(study, result):
    """Each row of the result's leaderboard is what its trials say, and no trial is open."""
    trials = study.trials
    assert all(trial.state.is_finished() for trial in trials)
    assert all(trial.distributions == trials[0].distributions for trial in trials)
    rows = {row["number"]: row for row in result["leaderboard"]}
    assert {t.user_attrs["candidate"] for t in trials if t.intermediate_values} <= set(rows)
    for number, row in rows.items():
        own = [trial for trial in trials if trial.user_attrs["candidate"] == number]
        assert {trial.user_attrs["edits"] for trial in own} <= {row["summary"]}
        assert any(t.state.name == "FAIL" for t in own) == (row["status"] == "rejected")
        scores = {item: score for t in own for item, score in t.intermediate_values.items()}
        assert len(scores) == row["n"]
        assert sum(scores.values()) == pytest.approx(row["accuracy"] * row["n"])
    assert rows[study.user_attrs["winner"]]["status"] == "winner"
