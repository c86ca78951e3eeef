"""Where a run keeps its replies, its budget and the decisions that its workers agree on.

A run has one database: `store.sqlite` in its directory, the one of `--storage`, or one in memory.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from schemalint.errors import SchemalintError
from schemalint.runs import migrate, run_file
from schemalint.runs.databases import STORE_FILE, Database, PostgresDatabase, SqliteDatabase
from schemalint.runs.ledger import Ledger, Spending, prepare
from schemalint.runs.run_file import RUN_FILE, Facts, Reuse, RunFile

LATER = "confirm"  # the accounts of `label` and `confirm`, and the folder of their files
UNKNOWN_SOURCE: Facts = dict.fromkeys(["address", "code", "servers"])


class Store:
    """Open it with one of its class methods, in a `with` statement."""

    ledger: Ledger

    def __init__(self) -> None:
        self.study_url: str | None = None  # for Optuna; may hold a password
        self.reused = 0  # replies that were taken from earlier runs
        self.scope = ""  # goes before the name of each decision
        self._borrowed: dict[str, Ledger] = {}  # by key, who has a reply that this run may use
        self._before: list[Ledger] = []  # of the runs that this one follows or borrows from
        self._keeps_borrowed = False
        self._opened = ExitStack()

    @classmethod
    def open(
        cls,
        run_dir: Path | None,
        url: str | None,
        identity: Mapping[str, str],
        reuse: Reuse | None = None,
        *,
        source: Facts = UNKNOWN_SOURCE,
        preview: bool = False,
    ) -> Self:
        """Start or resume the run with this identity. `source` is what `Task.source` gives.

        A preview is refused where the run would be, but it starts nothing.
        """
        store, run = cls(), RunFile.new(identity, is_shared=url is not None)
        try:
            with ExitStack() as on_failure:
                on_failure.enter_context(store)
                store._open(run_dir, url, run, reuse, reuse.source if reuse else source, preview)
                on_failure.pop_all()
        except OSError as error:
            raise SchemalintError(
                f"cannot use {run_dir} as the run directory: {error.strerror}. Choose another --out"
            ) from None
        return store

    @classmethod
    def of_finished(cls, run_dir: Path, *, later: bool = False) -> Self:
        """The replies of a directory's run, to read, or with `later` those of its later tests."""
        store, run = cls(), RunFile.read(run_dir)
        with ExitStack() as on_failure:
            on_failure.enter_context(store)
            database = store._connect(SqliteDatabase(run_dir / STORE_FILE))
            if later:
                with database.lock(LATER):
                    migrate.later_tests(run_dir / LATER, database, LATER)
            run_ids = [LATER] if later or run is None else run.run_ids
            store.ledger = Ledger(database, run_ids[0])
            if later:
                store.ledger.start()
                store.ledger.claimed()
                store._before += [Ledger(database, run.run_id)] if run else []
            store._borrow(database, run_ids, unplaced=True)
            on_failure.pop_all()
        return store

    def _open(
        self,
        run_dir: Path | None,
        url: str | None,
        run: RunFile,
        reuse: Reuse | None,
        source: Facts,
        preview: bool,
    ) -> None:
        shared = None if url is None else self._connect(PostgresDatabase(url))
        with ExitStack() as entering:
            if run_dir is not None and not preview:
                entering.enter_context(run_file.entering(run_dir))
                run_file.hide_from_git(run_dir)
            earlier = None if run_dir is None else RunFile.read(run_dir)
            if reuse is not None:
                run = reuse.successor(earlier, run)
            elif earlier is not None and not run.differences(earlier):
                run = earlier.model_copy(update={"identity": run.identity})
            on_disk = run_dir is not None and (earlier is not None or not preview)
            path = run_dir / STORE_FILE if run_dir and on_disk else None
            database = shared or self._connect(SqliteDatabase(path))
            if run_dir is not None and earlier is not None:
                _check_takeover(run_dir, earlier, run, database, reuse)
                self._before.append(Ledger(database, earlier.run_id))
            self.ledger = Ledger(database, run.run_id)
            if not preview:
                self._start(run_dir, run, reuse.work if reuse else "", source)
            elif not self.ledger.is_started():
                self.ledger = Ledger(self._connect(SqliteDatabase()), run.run_id)
                self.ledger.start()
        self.ledger.claimed()  # This frees what dead workers held.
        self._keeps_borrowed = True
        self._borrow(database, run.run_ids, unplaced=run.may_place(source))
        for folder, other in reuse.beside(run) if reuse else ():
            with suppress(SchemalintError, OSError):  # Another run's damage is no reason to stop.
                self._borrow_from(folder, other, shared, source, preview)

    def _connect(self, database: Database) -> Database:
        prepare(self._opened.enter_context(closing(database)))
        return database

    def _start(self, run_dir: Path | None, run: RunFile, work: str, source: Facts) -> None:
        self.study_url = self.ledger.database.study_url
        if run_dir is None:
            self.ledger.start()
            return
        self._opened.enter_context(run_file.in_use(run_dir, run.run_id + work))
        self.ledger.start()
        run.address = source["address"]
        _write(run, run_dir, source)
        if run.storage == "sqlite":
            study = run_dir.absolute() / f"study-{run.run_id[:8]}.sqlite"
            self.study_url = sa.URL.create("sqlite", database=str(study)).render_as_string()
        elif source["code"]:
            self._opened.callback(self._copy_to, run_dir)

    def _copy_to(self, run_dir: Path) -> None:
        """`apply` runs the user's function on the replies, and is not given `--storage`."""
        with suppress(SchemalintError), closing(SqliteDatabase(run_dir / STORE_FILE)) as local:
            prepare(local)
            self.ledger.copy_answers(Ledger(local, self.run_id))

    def _borrow_from(
        self, folder: Path, other: RunFile, shared: Database | None, source: Facts, preview: bool
    ) -> None:
        if shared or (folder / STORE_FILE).is_file():
            database = shared or self._connect(SqliteDatabase(folder / STORE_FILE))
            self._borrow(database, other.run_ids, unplaced=other.may_place(source))
            if other.may_place(source) and not preview:
                other.address = source["address"]
                _write(other, folder, source)

    def _borrow(self, database: Database, run_ids: list[str], *, unplaced: bool) -> None:
        """Of several replies to a request, the one that is borrowed first is used."""
        for ledger in (Ledger(database, run_id) for run_id in run_ids):
            is_own = (ledger.database, ledger.run_id) == (self.ledger.database, self.run_id)
            self._before.append(ledger)
            for key in ledger.answered() if unplaced or not is_own else ():
                if not is_own if "@" in key else unplaced:
                    self._borrowed.setdefault(key, ledger)

    @property
    def run_id(self) -> str:
        return self.ledger.run_id

    @property
    def is_empty(self) -> bool:
        return not (self.calls or self._borrowed or self.ledger.has_answers())

    def has_answer(self, key: str) -> bool:
        return (self.ledger.answer(key) or self._borrowed_answer(key)) is not None

    def answer(self, key: str) -> dict[str, Any] | None:
        """The stored reply or rejection. An earlier run's reply becomes this run's, for nothing."""
        text = self.ledger.answer(key)
        if text is None and (borrowed := self._borrowed_answer(key)):
            text, is_own = borrowed
            if self._keeps_borrowed:
                self.ledger.settle(key, Spending(), text)
                self.reused += not is_own
        return None if text is None else dict(json.loads(text))

    def _borrowed_answer(self, key: str) -> tuple[str, bool] | None:
        """Its text, and whether it is this run's own. Another run's rejection is asked again."""
        for each in (key, key.partition("@")[0]):
            if (ledger := self._borrowed.get(each)) and (text := ledger.answer(each)):
                is_own = (ledger.database, ledger.run_id) == (self.ledger.database, self.run_id)
                if is_own or not text.startswith('{"rejected"'):
                    return text, is_own
        return None

    @property
    def calls(self) -> int:
        """The requests that all workers have sent, on this and earlier attempts."""
        return self.ledger.spent().calls

    @property
    def cost(self) -> float | None:
        """Their cost in dollars, with lost calls at their worst. None if a price was unknown."""
        spent = self.ledger.spent()
        return None if spent.unpriced_calls > 0 else max(0.0, round(spent.cost, 12))

    def decide(self, name: str, compute: Callable[[], Any]) -> Any:
        """The JSON value that the first worker to get here computed."""
        key = self.scope + name
        if self.ledger.decision(key) is None:
            with self.ledger.deciding(key):
                if self.ledger.decision(key) is None:
                    self.ledger.record(key, json.dumps(compute()))
        return self.decision(name)

    def decision(self, name: str) -> Any:
        """What was decided under this name, or None."""
        text = self.ledger.decision(self.scope + name)
        return None if text is None else json.loads(text)

    def recall(self, name: str) -> Any:
        """What the ledger last recorded under this name, in this run or else in one before it."""
        texts = (ledger.decision(name) for ledger in (self.ledger, *self._before))
        return json.loads(next(filter(None, texts), "null"))

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _write(run: RunFile, run_dir: Path, source: Facts) -> None:
    """Replies that name no place belong, from now on, to the first source that fits them."""
    if run.may_place(source) and None not in source.values():
        run.unplaced = dict(source)
    run.write(run_dir)


def _check_takeover(
    run_dir: Path, earlier: RunFile, run: RunFile, database: Database, reuse: Reuse | None
) -> None:
    """Raises unless the run may have the directory that `earlier` is tied to."""
    follows = reuse is not None and earlier.is_like(run)
    if earlier.storage == run.storage:
        ledgers = [Ledger(database, run_id) for run_id in earlier.run_ids]
        if not ledgers[0].is_started() and not (reuse and reuse.fresh and follows):
            lost = run_dir / STORE_FILE if run.storage == "sqlite" else "the --storage database"
            raise SchemalintError(
                f"the replies and spending of the run in {run_dir} are gone from {lost}, so its "
                "caps can't be kept. Restore the store to resume. To pay for a new run, "
                f"delete {run_dir / RUN_FILE} or choose a new --out"
            )
        # A run that was never answered, as after a typo in the model's name, has nothing to lose.
        if follows or earlier.run_id == run.run_id or not any(map(Ledger.has_answers, ledgers)):
            return
    raise SchemalintError(
        f"{run_dir} holds another run (changed: {', '.join(run.differences(earlier))}). "
        "Undo that to resume it, or choose a new --out"
    )
