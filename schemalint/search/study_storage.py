"""Saves the study where `optuna-dashboard` can read it. The search never depends on that copy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path

import sqlalchemy as sa
from optuna.storages import RDBStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from schemalint.runs.store import Store
from schemalint.runs.task import Notify
from schemalint.search.posterior import UNCHANGED
from schemalint.search.study import quietly

MOST_PARAMETERS = 16  # Optuna takes a few milliseconds to store each parameter of each trial


class StudyStorage:
    """Optuna, SQLAlchemy and Alembic raise errors of many kinds for a damaged database."""

    def __init__(self, store: Store, notify: Notify) -> None:
        self._store, self._url, self._notify = store, store.study_url or "", notify
        self._opened: RDBStorage | None = None

    def is_whole(self) -> bool:
        """Whether a finished study can be read back. A run in memory has none to lose."""
        if not self._url:
            return True
        with self._store.ledger.deciding("study"), suppress(Exception), self._open() as storage:
            study = storage.get_study_id_from_name(self._store.run_id)
            trials = storage.get_all_trials(study)
            return bool(storage.get_study_user_attrs(study)["trials"] == len(trials))
        return False

    def save(self, trials: Sequence[FrozenTrial], winner: int | None = None) -> None:
        """Write what is new. A copy that is damaged, or that tells another story, is replaced."""
        if not self._url:
            return
        trials = [_changes_only(t) if len(t.params) > MOST_PARAMETERS else t for t in trials]
        with self._store.ledger.deciding("study"):
            with suppress(Exception):
                self._write(trials, winner)
                return
            try:
                self._delete()
                self._write(trials, winner)
            except Exception as error:  # its text may hold a password
                self._notify(f"Could not save the Optuna study ({type(error).__name__}).")

    @contextmanager
    def _open(self) -> Iterator[RDBStorage]:
        storage = self._opened = self._opened or RDBStorage(self._url)
        try:
            with quietly():
                yield storage
        finally:
            storage.remove_session()
            storage.engine.dispose()

    def _delete(self) -> None:
        if (url := sa.make_url(self._url)).get_backend_name() == "sqlite":
            self._opened = None
            for suffix in ("", "-journal"):
                Path(f"{url.database}{suffix}").unlink(missing_ok=True)
            return
        with self._open() as storage, suppress(KeyError):
            storage.delete_study(storage.get_study_id_from_name(self._store.run_id))

    def _write(self, trials: Sequence[FrozenTrial], winner: int | None) -> None:
        with self._open() as storage:
            try:
                study = storage.get_study_id_from_name(self._store.run_id)
            except KeyError:
                study = storage.create_new_study([StudyDirection.MAXIMIZE], self._store.run_id)
            saved = storage.get_all_trials(study, deepcopy=False)
            for old, new in zip(saved, trials[: len(saved)], strict=True):
                _advance(storage, study, old, new)
            for trial in trials[len(saved) :]:
                storage.create_new_trial(study, trial)
            if winner is not None:
                storage.set_study_user_attr(study, "winner", winner)
                storage.set_study_user_attr(study, "trials", len(trials))


def _changes_only(trial: FrozenTrial) -> FrozenTrial:
    short = copy(trial)
    short.params = {name: value for name, value in trial.params.items() if value != UNCHANGED}
    short.distributions = {name: trial.distributions[name] for name in short.params}
    return short


def _advance(storage: RDBStorage, study: int, old: FrozenTrial, new: FrozenTrial) -> None:
    """Raises unless `new` goes on from `old`. Optuna itself refuses to change a finished trial."""
    is_same = (old.params, old.distributions) == (new.params, new.distributions)
    if not (is_same and old.intermediate_values.items() <= new.intermediate_values.items()):
        raise ValueError(f"trial {new.number} is not the one that was saved")
    if (old.state, old.intermediate_values) == (new.state, new.intermediate_values):
        return
    trial = storage.get_trial_id_from_study_id_trial_number(study, old.number)
    for step, value in new.intermediate_values.items() - old.intermediate_values.items():
        storage.set_trial_intermediate_value(trial, step, value)
    for key, value in new.user_attrs.items():
        if old.user_attrs.get(key) != value:
            storage.set_trial_user_attr(trial, key, value)
    if new.state != old.state:
        storage.set_trial_state_values(trial, new.state, new.values)
