"""Remembers, for this user, which items earlier searches were checked on. It keeps only hashes."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing

from platformdirs import user_state_path

from schemalint.data.groups import input_digest
from schemalint.data.item import Item


def record_check(run: str, items: Sequence[Item]) -> int | None:
    """How many of the items other runs were checked on. None if there is nowhere to keep count."""
    digests = [(input_digest(item), run) for item in items]
    earlier = "SELECT EXISTS (SELECT 1 FROM checks WHERE item = ? AND run != ?)"
    try:
        path = user_state_path("schemalint", ensure_exists=True) / "held-out-v1.sqlite"
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS checks (item, run, PRIMARY KEY (item, run))"
            )
            used = sum(database.execute(earlier, row).fetchone()[0] for row in digests)
            database.executemany("INSERT OR IGNORE INTO checks VALUES (?, ?)", digests)
    except (OSError, sqlite3.Error):
        return None
    return int(used)
