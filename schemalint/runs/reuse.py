"""How an `eval` takes over from earlier ones: it gets their replies, and a budget of its own."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from schemalint.errors import SchemalintError
from schemalint.runs.databases import STORE_FILE, SqliteDatabase
from schemalint.runs.identity import RunFile
from schemalint.runs.sql_ledger import SqlLedger

FRESH = "fresh"  # in the identity of a run, and of those after it, that may use no older reply
MOST_RUNS = 20

# For each request, the store and the run that hold a reply to it.
Replies = dict[str, tuple[SqlLedger, str]]


@dataclass(frozen=True)
class Reuse:
    work: str  # tells apart commands that share an identity, but would write different results
    address: str
    stable_sample: bool = True
    fresh: bool = False
    others: Mapping[Path, RunFile] = field(default_factory=dict)  # at that address, newest first

    def successor(self, earlier: RunFile | None, run: RunFile) -> RunFile:
        """`run`, as it goes on from the one that its directory holds."""
        identity, before = dict(run.identity), []
        if self.fresh:
            identity[FRESH] = secrets.token_hex(8)
        elif earlier is not None and earlier.is_like(run):
            identity |= {name: value for name, value in earlier.identity.items() if name == FRESH}
            before = earlier.run_ids
        run = RunFile(storage=run.storage, identity=identity)
        run.address, run.stable_sample = self.address, self.stable_sample
        run.earlier = [each for each in before if each != run.run_id][:MOST_RUNS]
        return run

    def replies(self, run: RunFile, own: SqlLedger | None, opened: ExitStack) -> Replies:
        """The newest reply to each request. Another directory's damaged store is passed over."""
        found = {} if own is None else replies_in(own, run.earlier)
        others = {} if FRESH in run.identity else self.others
        for path, other in [pair for pair in others.items() if pair[1].is_like(run)][:MOST_RUNS]:
            with suppress(SchemalintError, OSError):
                ledger = own if run.storage == "postgresql" else _ledger_in(path, opened)
                if ledger is not None:
                    found = replies_in(ledger, other.run_ids) | found
        return found


def _ledger_in(run_dir: Path, opened: ExitStack) -> SqlLedger | None:
    if not (run_dir / STORE_FILE).is_file():
        return None
    database = opened.enter_context(closing(SqliteDatabase(run_dir / STORE_FILE)))
    return opened.enter_context(closing(SqlLedger(database, "")))


def replies_in(ledger: SqlLedger, run_ids: Sequence[str]) -> Replies:
    return {key: (ledger, run) for run in reversed(run_ids) for key in ledger.answered(run)}
