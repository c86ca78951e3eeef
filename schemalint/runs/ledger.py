"""A run's accounts: what it has spent, who is sending what, and what came back."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from schemalint.errors import SchemalintError
from schemalint.runs import migrate
from schemalint.runs.databases import Database

FORMAT_VERSION = 2
_KEYED = "run TEXT NOT NULL, key TEXT NOT NULL, {}, PRIMARY KEY (run, key)"
_TABLES = {
    # The cost counts calls in flight at their worst.
    "runs": "run TEXT PRIMARY KEY, calls BIGINT NOT NULL, cost DOUBLE PRECISION NOT NULL,"
    " unpriced_calls BIGINT NOT NULL, unpriced_input BIGINT NOT NULL,"
    " unpriced_output BIGINT NOT NULL",
    "claims": _KEYED.format("worker BIGINT NOT NULL, held DOUBLE PRECISION NOT NULL"),
    "answers": _KEYED.format("value TEXT NOT NULL"),
    "decisions": _KEYED.format("value TEXT NOT NULL"),
}


class Spending(NamedTuple):
    """A total, or a change to one. Calls at an unknown price are kept as token counts."""

    calls: int = 0
    cost: float = 0.0
    unpriced_calls: int = 0
    unpriced_input: int = 0
    unpriced_output: int = 0

    def plus(self, other: "Spending") -> "Spending":
        return Spending._make(a + b for a, b in zip(self, other, strict=True))


class Claim(Enum):
    GRANTED = auto()
    TAKEN = auto()  # another worker is sending the request, or has just stored its answer
    WAIT = auto()  # it may fit once the calls in flight are settled
    OUT_OF_CALLS = auto()
    OUT_OF_MONEY = auto()


@dataclass(frozen=True)
class Limits:
    max_calls: int | None = None
    max_cost: float | None = None

    def less(self, calls: int, cost: float) -> "Limits":
        return Limits(
            None if self.max_calls is None else self.max_calls - calls,
            None if self.max_cost is None else self.max_cost - cost,
        )

    def judge(self, debited: Spending, in_flight: float) -> Claim:
        """Whether a call may go, given the totals with its debit in them.

        `in_flight` is the part of the cost that other calls hold and may yet give back.
        """
        if self.max_calls is not None and debited.calls > self.max_calls:
            return Claim.OUT_OF_CALLS
        if self.max_cost is None or debited.cost <= self.max_cost:
            return Claim.GRANTED
        return Claim.WAIT if debited.cost - in_flight <= self.max_cost else Claim.OUT_OF_MONEY


class Ledger:
    """One run's rows in a database. Answers and decisions are JSON text.

    Each method is atomic across workers, since a change locks the run's own row first.
    """

    def __init__(self, database: Database, run_id: str) -> None:
        self.database, self.run_id = database, run_id
        self._rows, self._value = database.rows, database.value

    def start(self) -> None:
        """Open the run's accounts, unless it has them."""
        self._rows(
            "INSERT INTO schemalint_runs VALUES (?, 0, 0, 0, 0, 0) ON CONFLICT DO NOTHING",
            self.run_id,
        )

    def is_started(self) -> bool:
        return bool(self._value("SELECT 1 FROM schemalint_runs WHERE run = ?", self.run_id))

    def spent(self) -> Spending:
        """Every call debited, and the cost of those that are no longer in flight."""
        totals, in_flight = self._totals()
        return totals.plus(Spending(cost=-in_flight))

    def _totals(self) -> tuple[Spending, float]:
        [(*totals, in_flight)] = self._rows(
            f"SELECT {', '.join(Spending._fields)},"
            " (SELECT COALESCE(SUM(held), 0) FROM schemalint_claims c WHERE c.run = r.run)"
            " FROM schemalint_runs r WHERE run = ?",
            self.run_id,
        )
        return Spending(*totals), in_flight

    def _add(self, change: Spending) -> None:
        sums = ", ".join(f"{name} = {name} + ?" for name in Spending._fields)
        self._rows(f"UPDATE schemalint_runs SET {sums} WHERE run = ?", *change, self.run_id)

    def price_unpriced(self, input_price: float, output_price: float) -> None:
        """Turn the token counts of unpriced calls into cost."""
        self._rows(
            "UPDATE schemalint_runs SET cost = cost + unpriced_input * ? + unpriced_output * ?,"
            " unpriced_calls = 0, unpriced_input = 0, unpriced_output = 0"
            " WHERE run = ? AND unpriced_calls > 0",
            *(input_price, output_price, self.run_id),
        )

    def answered(self) -> list[str]:
        """The key of each request that has an answer."""
        rows = self._rows("SELECT key FROM schemalint_answers WHERE run = ?", self.run_id)
        return [key for (key,) in rows]

    def has_answers(self) -> bool:
        statement = "SELECT 1 FROM schemalint_answers WHERE run = ? LIMIT 1"
        return bool(self._value(statement, self.run_id))

    def answer(self, key: str) -> str | None:
        return self._get("answers", key)

    def claim(self, key: str, debit: Spending, limits: Limits) -> Claim:
        """Take the request and debit one attempt at it, or do neither."""
        me = self.database.worker
        with self.database.transaction():
            self._add(Spending())  # This takes the lock.
            holder = self._value(
                "SELECT worker FROM schemalint_claims WHERE run = ? AND key = ?", self.run_id, key
            )
            if holder not in (None, me) or self.answer(key) is not None:
                return Claim.TAKEN
            totals, in_flight = self._totals()
            if (claim := limits.judge(totals.plus(debit), in_flight)) is Claim.GRANTED:
                self._add(debit)
                self._rows(
                    "INSERT INTO schemalint_claims VALUES (?, ?, ?, ?)"
                    " ON CONFLICT (run, key) DO UPDATE SET held = excluded.held",
                    *(self.run_id, key, me, debit.cost),
                )
            return claim

    def settle(self, key: str, correction: Spending, answer: str | None = None) -> None:
        """Correct the attempt's debit. With an answer, store it and give up the claim."""
        with self.database.transaction():
            self._add(correction)
            if answer is None:
                self._on_claim("UPDATE schemalint_claims SET held = 0", key)
            else:
                self._put("answers", key, answer)
                self.release(key)

    def release(self, key: str) -> None:
        """Give up a claim. A debit that was not settled stays spent."""
        self._on_claim("DELETE FROM schemalint_claims", key)

    def _on_claim(self, action: str, key: str) -> None:
        mine = self.run_id, key, self.database.worker
        self._rows(f"{action} WHERE run = ? AND key = ? AND worker = ?", *mine)

    def claimed(self) -> set[str]:
        """The requests that live workers hold. Dead workers' claims are released."""
        with self.database.transaction():
            claims = self._rows(
                "SELECT key, worker FROM schemalint_claims WHERE run = ?", self.run_id
            )
            others = {worker for _, worker in claims} - {self.database.worker}
            dead = {worker for worker in others if not self.database.is_alive(worker)}
            for worker in dead:
                self._rows(
                    "DELETE FROM schemalint_claims WHERE run = ? AND worker = ?",
                    self.run_id,
                    worker,
                )
        return {key for key, worker in claims if worker not in dead}

    def decision(self, name: str) -> str | None:
        return self._get("decisions", name)

    def record(self, name: str, value: str) -> None:
        """Store a decision, in place of any of that name."""
        self._put("decisions", name, value, "(run, key) DO UPDATE SET value = excluded.value")

    def deciding(self, name: str) -> AbstractContextManager[object]:
        """Keep other workers from making this decision meanwhile."""
        return self.database.lock(f"{self.run_id} {name}")

    def forget(self, *, replies_too: bool) -> None:
        """Drop the run's decisions, and perhaps its replies and its accounts."""
        with self.database.transaction():
            for table in _TABLES if replies_too else ["decisions"]:
                self._rows(f"DELETE FROM schemalint_{table} WHERE run = ?", self.run_id)

    def copy_answers(self, to: "Ledger") -> None:
        rows = self._rows("SELECT key, value FROM schemalint_answers WHERE run = ?", self.run_id)
        with to.database.transaction():
            to.start()
            for key, value in rows:
                to._put("answers", key, value)

    def _get(self, table: str, key: str) -> str | None:
        statement = f"SELECT value FROM schemalint_{table} WHERE run = ? AND key = ?"
        value: str | None = self._value(statement, self.run_id, key)
        return value

    def _put(self, table: str, key: str, value: str, on_conflict: str = "DO NOTHING") -> None:
        statement = f"INSERT INTO schemalint_{table} VALUES (?, ?, ?) ON CONFLICT {on_conflict}"
        self._rows(statement, self.run_id, key, value)


def prepare(database: Database) -> None:
    """Give a new database its tables, or bring an older one up to date."""
    with database.lock("tables"), database.transaction():
        database.rows("CREATE TABLE IF NOT EXISTS schemalint_format (version INTEGER PRIMARY KEY)")
        version = database.value("SELECT version FROM schemalint_format")
        if version == FORMAT_VERSION:
            return
        if version is None:
            for name, columns in _TABLES.items():
                database.rows(f"CREATE TABLE IF NOT EXISTS schemalint_{name} ({columns})")
        elif version < FORMAT_VERSION:
            migrate.database(database)
        else:
            raise SchemalintError(
                f"the store {database.name} has format {version}, and this version of "
                f"schemalint reads up to format {FORMAT_VERSION}: upgrade schemalint"
            )
        database.rows("DELETE FROM schemalint_format")
        database.rows("INSERT INTO schemalint_format VALUES (?)", FORMAT_VERSION)
