"""What differs between SQLite and PostgreSQL: connecting, locking and telling who is alive.

A worker holds a lock for as long as it lives. The operating system or the database server frees
that lock when the worker dies, so there are no heartbeats and no clocks to agree on.
"""

import secrets
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock, Timeout

from schemalint.errors import SchemalintError
from schemalint.stored import digest

STORE_FILE = "store.sqlite"
# The server drops a machine that has been silent for about ten seconds, which frees its locks.
_SERVER_SETTINGS = {
    "tcp_keepalives_idle": "4",
    "tcp_keepalives_interval": "2",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "10000",
    "idle_in_transaction_session_timeout": "30000",
    "default_transaction_isolation": "read committed",
}
# A worker gives up on a silent server, too. The URL can override these.
_CLIENT_SETTINGS = {"connect_timeout": "10", "keepalives_idle": "10", "tcp_user_timeout": "30000"}
_ADVICE = {
    "open": "Mend or restore it to resume, or start a new run with another --out",
    "use": "Stored replies are kept: mend that, and the same command resumes",
}


class Database(ABC):
    """One worker's connection. Statements mark their parameters with `?`."""

    study_url: str | None = None  # for Optuna; may hold a password
    _begin, _marker = "BEGIN", "?"
    _connection: Any

    def __init__(self, name: str, error: type[Exception]) -> None:
        self.name = name  # for messages, so it never holds a password
        self.worker = secrets.randbits(63)
        self._error, self._opened = error, ExitStack()

    def rows(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        with self._explained("use"):
            cursor = self._connection.execute(statement.replace("?", self._marker), values)
            return list(cursor.fetchall()) if cursor.description else []

    def value(self, statement: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        return next((row[0] for row in self.rows(statement, *values)), None)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.rows(self._begin)
        try:
            yield
            self.rows("COMMIT")
        except BaseException:
            with suppress(SchemalintError):  # The database may have ended it already.
                self.rows("ROLLBACK")
            raise

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except (self._error, OSError) as error:
            if action == "open":
                self.close()
            cause = str(error).strip().splitlines()[0]
            raise SchemalintError(
                f"cannot {action} the store {self.name}: {cause}. {_ADVICE[action]}"
            ) from None

    @abstractmethod
    def is_alive(self, worker: int) -> bool:
        """Call it inside a transaction."""

    @abstractmethod
    def lock(self, name: str) -> AbstractContextManager[object]:
        """Other workers wait at the lock of this name."""

    def close(self) -> None:
        self._opened.close()


class SqliteDatabase(Database):
    """With no path it is in memory, and has one worker."""

    _begin = "BEGIN IMMEDIATE"

    def __init__(self, path: Path | None = None) -> None:
        super().__init__(str(path or "in memory"), sqlite3.Error)
        self._locks = path and path.absolute().with_suffix(".locks")
        with self._explained("open"):
            if self._locks:
                self._locks.mkdir(exist_ok=True)
                life = self._life_lock(self.worker)
                self._opened.callback(Path(life.lock_file).unlink, missing_ok=True)
                self._opened.enter_context(life)
            self._connection = connection = sqlite3.connect(
                path or ":memory:", timeout=60, isolation_level=None, check_same_thread=False
            )
            self._opened.callback(connection.close)
            with self.lock("journal"):  # SQLite does not wait for its own lock to change this.
                connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")  # safe from kill -9 with no fsync

    def _life_lock(self, worker: int) -> FileLock:
        return FileLock(f"{self._locks}/worker-{worker:x}", blocking=False, thread_local=False)

    def is_alive(self, worker: int) -> bool:
        try:
            with self._life_lock(worker):
                return False
        except Timeout:
            return True

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with ExitStack() as held:
            with self._explained("use"):
                file = self._locks and self._locks / f"{_lock_number(name):x}"
                held.enter_context(FileLock(file) if file else nullcontext())
            yield


class PostgresDatabase(Database):
    _marker = "%s"

    def __init__(self, text: str) -> None:
        url = _postgres_url(text)
        try:
            import psycopg
        except ImportError:
            raise SchemalintError(
                "--storage needs the driver psycopg: install schemalint with its `postgres` extra"
            ) from None
        shown = sa.URL.create("postgresql", host=url.host, port=url.port, database=url.database)
        super().__init__(shown.render_as_string(), psycopg.Error)
        self.study_url = url.set(drivername="postgresql+psycopg").render_as_string(False)
        parts = url.translate_connect_args(username="user", database="dbname")
        settings: dict[str, Any] = {**_CLIENT_SETTINGS, **parts, **url.query}
        with self._explained("open"):
            self._connection = connection = psycopg.connect(autocommit=True, **settings)
            self._opened.callback(connection.close)
            for setting in _SERVER_SETTINGS.items():
                connection.execute("SELECT set_config(%s, %s, false)", setting)
            connection.execute("SELECT pg_advisory_lock_shared(%s::bigint)", [self.worker])

    def is_alive(self, worker: int) -> bool:
        return not self.value("SELECT pg_try_advisory_xact_lock(?::bigint)", worker)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        self.rows("SELECT pg_advisory_lock(?::bigint)", _lock_number(name))
        try:
            yield
        finally:
            with suppress(SchemalintError):  # A session that is lost takes its locks with it.
                self.rows("SELECT pg_advisory_unlock(?::bigint)", _lock_number(name))


def _postgres_url(text: str) -> sa.URL:
    # The text is never echoed: in a malformed URL, any part may be the password.
    refusal = SchemalintError(
        "--storage takes postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with special characters in the password percent-encoded"
    )
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise refusal from None
    is_postgres = url.get_backend_name() in {"postgresql", "postgres"}
    if not is_postgres or "@" in f"{url.host}{url.database}":
        raise refusal
    return url


def _lock_number(name: str) -> int:
    return int(digest(name)[:14], 16)
