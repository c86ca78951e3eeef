"""Where a run keeps its replies, its budget and the decisions that its workers agree on."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

from schemalint.errors import SchemalintError
from schemalint.llm.provider_errors import is_false_rejection
from schemalint.runs import directory
from schemalint.runs.databases import STORE_FILE, Database, SqliteDatabase, postgres_database
from schemalint.runs.identity import RunFile
from schemalint.runs.ledger import Ledger, MemoryLedger, Spending
from schemalint.runs.reuse import Replies, Reuse, replies_in
from schemalint.runs.sql_ledger import SqlLedger


class Store:
    def __init__(self, run_id: str) -> None:
        self.run_id = run_id  # tells apart the runs that share a database
        self.ledger: Ledger = MemoryLedger()
        self.study_url: str | None = None  # for Optuna; may hold a password
        self.reused = 0  # replies that were taken from earlier runs
        self.scope = ""  # goes before the name of each decision
        self._earlier: Replies = {}
        self._opened = ExitStack()

    @classmethod
    def open(
        cls,
        run_dir: Path | None,
        url: str | None,
        identity: Mapping[str, str],
        reuse: Reuse | None = None,
        *,
        preview: bool = False,
    ) -> Self:
        """Start or resume the run with this identity. With no directory or URL, in memory.

        A preview is refused where the run would be, but it starts nothing.
        """
        run = RunFile(storage="sqlite" if url is None else "postgresql", identity=dict(identity))
        try:
            with ExitStack() as opened, ExitStack() as entering:
                database = None if url is None else _held(opened, postgres_database(url))
                if run_dir is not None and not preview:
                    entering.enter_context(directory.entering(run_dir))
                    directory.hide_from_git(run_dir)
                earlier = None if run_dir is None else RunFile.read(run_dir)
                run = run if reuse is None else reuse.successor(earlier, run)
                store, ledger = cls(run.run_id), None
                if preview and earlier is None and not (reuse and reuse.others and url):
                    database = None
                elif database is None and run_dir is not None:
                    database = _held(opened, SqliteDatabase(run_dir / STORE_FILE))
                if database is not None:
                    ledger = opened.enter_context(closing(SqlLedger(database, run.run_id)))
                    if run_dir is not None and earlier is not None:
                        _check_takeover(run_dir, earlier, run, ledger, reuse)
                    if not preview:
                        _start(run_dir, run, ledger, reuse, opened)
                    if ledger.has_run(run.run_id):
                        store.ledger, store.study_url = ledger, database.study_url(run.run_id)
                        ledger.claimed()  # frees what dead workers held
                if reuse is not None:
                    store._earlier = reuse.replies(run, ledger, opened)
                store._opened = opened.pop_all()
                return store
        except OSError as error:
            raise SchemalintError(
                f"cannot use {run_dir} as the run directory: {error.strerror}. Choose another --out"
            ) from None

    @classmethod
    def of_finished(cls, run_dir: Path) -> Self | None:
        """The replies of a directory's run, if they are in the directory. It starts nothing."""
        run = RunFile.read(run_dir) if (run_dir / STORE_FILE).is_file() else None
        if run is None:
            return None
        store = cls(run.run_id)
        database = _held(store._opened, SqliteDatabase(run_dir / STORE_FILE))
        ledger = store._opened.enter_context(closing(SqlLedger(database, run.run_id)))
        store._earlier = replies_in(ledger, run.earlier)
        store.ledger = ledger
        return store

    @property
    def is_empty(self) -> bool:
        return not (self.calls or self._earlier or self.ledger.has_answers([self.run_id]))

    def has_answer(self, key: str) -> bool:
        return (self._own_answer(key) or self._earlier_reply(key)) is not None

    def answer(self, key: str) -> dict[str, Any] | None:
        """The stored reply or rejection. An earlier run's reply becomes this run's, for nothing."""
        if (text := self._own_answer(key)) is None and (text := self._earlier_reply(key)):
            self.ledger.settle(key, Spending(), text)
            self.reused += 1
        return None if text is None else dict(json.loads(text))

    def _own_answer(self, key: str) -> str | None:
        text = self.ledger.answer(key) or self.ledger.answer(key := key.partition("@")[0])
        if text is not None and _is_rejection(text):
            # Version 0.1 stored an error about the account as a rejection, and marked none.
            answer = json.loads(text)
            if "checked" not in answer and is_false_rejection(answer["rejected"]):
                self.ledger.forget(key, text)
                return None
        return text

    def _earlier_reply(self, key: str) -> str | None:
        if key not in self._earlier and (key := key.partition("@")[0]) not in self._earlier:
            return None
        ledger, run_id = self._earlier[key]
        text = ledger.answer(key, run_id)
        return None if text is None or _is_rejection(text) else text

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

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _is_rejection(answer: str) -> bool:
    return answer.startswith('{"rejected"')


def _held(opened: ExitStack, database: Database) -> Database:
    return opened.enter_context(closing(database))


def _check_takeover(
    run_dir: Path, earlier: RunFile, run: RunFile, ledger: SqlLedger, reuse: Reuse | None
) -> None:
    """Raises unless the run may have the directory that `earlier` is tied to."""
    follows = reuse is not None and earlier.is_like(run)
    if earlier.storage == run.storage:
        if not ledger.has_run(earlier.run_id) and not (reuse and reuse.fresh and follows):
            lost = run_dir / STORE_FILE if run.storage == "sqlite" else "the --storage database"
            raise SchemalintError(
                f"the replies and spending of the run in {run_dir} are gone from {lost}, so its "
                "caps can't be kept. Restore the store to resume. To pay for a new run, "
                f"delete {run_dir / 'run.json'} or choose a new --out"
            )
        # A run that was never answered, as after a typo in the model's name, has nothing to lose.
        if follows or earlier.run_id == run.run_id or not ledger.has_answers(earlier.run_ids):
            return
    raise SchemalintError(
        f"{run_dir} holds another run (changed: {', '.join(run.differences(earlier))}). "
        "Undo that to resume it, or choose a new --out"
    )


def _start(
    run_dir: Path | None, run: RunFile, ledger: SqlLedger, reuse: Reuse | None, opened: ExitStack
) -> None:
    if run_dir is not None:
        opened.enter_context(directory.in_use(run_dir, run.run_id + (reuse.work if reuse else "")))
    ledger.start()
    if run_dir is not None and RunFile.read(run_dir) != run:
        run.write(run_dir)
