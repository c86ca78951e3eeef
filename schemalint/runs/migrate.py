"""Brings what release 0.1 stored, in format 1, up to format 2. No other code reads format 1.

That release had two versions. The first wrote no `task.json`, address or list of used rows.
"""

import json
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from schemalint.data.groups import input_digest
from schemalint.data.item import Item
from schemalint.errors import SchemalintError
from schemalint.llm.provider_errors import is_false_rejection
from schemalint.llm.providers import may_loop_at_zero
from schemalint.runs.databases import STORE_FILE, Database
from schemalint.scoring.outcome import Outcome
from schemalint.stored import digest

_TASK_FILE = "task.json"


def run_file(run_dir: Path, data: dict[str, Any]) -> dict[str, Any]:
    """The content of `run.json`, with that of `task.json`. It is written when the run next is."""
    if data["format_version"] != 1:
        return data
    identity, task, address, code = dict(data["identity"]), None, data.get("address"), None
    run_id, is_unseen = digest(sorted(identity.items())), False
    with suppress(OSError, ValueError):
        task = json.loads((run_dir / _TASK_FILE).read_bytes())
        task["own_options"].pop("no_examples", None)
        if (options := task["options"]).get("call") or options.get("replay"):
            options["mode"] = None
        elif may_loop_at_zero(" ".join([options["model"], *task["own_options"].get("models", ())])):
            options["temperature"] = options.get("temperature") or 0.0  # It was the default.
        code, is_unseen = task["identity"].get("code", ""), task["identity"]["model"].endswith("()")
        if "api_base" in task["options"]:
            address = digest(task["options"]["api_base"])
    if identity["command"] == "optimize":
        del identity["search space"]  # a digest of our own priors
        identity |= {"examples": "" if identity.pop("no-examples", "") else None, "files": None}
    # Nothing shows whether a file that such a function reads was edited, and a gate must know.
    is_usable = not (is_unseen and identity["command"] == "eval")
    return {
        "run_id": run_id,
        "storage": data["storage"],
        "identity": identity,
        "address": address,
        "unplaced": {"address": address, "code": code, "servers": None} if is_usable else None,
        "task": task,
        "earlier": data.get("earlier", []),
        "draw": "content" if data.get("stable_sample") else "position",
    }


def remove_task_file(run_dir: Path, task: Mapping[str, Any] | None) -> None:
    """Only if the run file took it in, since `--out .` may hold a user's file of that name."""
    if task is not None and task.get("format_version") == 1:
        (run_dir / _TASK_FILE).unlink(missing_ok=True)


def is_named_for(
    run_dir: Path,
    api_base: str | None,
    grid_fingerprint: Callable[[Mapping[str, str], int], str] | None = None,
) -> bool:
    """Whether a default directory with no recorded address was named after this one."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        settings = json.loads((run_dir / "run.json").read_bytes())["identity"]
        if grid_fingerprint is not None:
            cells = json.loads((run_dir / "result.json").read_bytes())["results"]
            settings = grid_fingerprint(settings, max(cell["n"] for cell in cells))
        return run_dir.name.endswith(digest([settings, api_base])[:8])
    return False


def database(store: Database) -> None:
    """Replies and spending stay. Of a search, only its result or the size of its check does."""
    rejections = "SELECT run, key, value FROM schemalint_answers WHERE value LIKE ?"
    for run, key, text in store.rows(rejections, '{"rejected"%'):
        # Errors about the account were once stored as rejections, and must be asked again.
        if "checked" not in (answer := json.loads(text)) and is_false_rejection(answer["rejected"]):
            store.rows("DELETE FROM schemalint_answers WHERE run = ? AND key = ?", run, key)
    for run, calls, cost in store.rows("SELECT run, calls, cost FROM schemalint_runs"):
        rows = store.rows("SELECT key, value FROM schemalint_decisions WHERE run = ?", run)
        kept = _decisions({name: json.loads(value) for name, value in rows}, calls, cost)
        store.rows("DELETE FROM schemalint_decisions WHERE run = ?", run)
        for name, value in kept.items():
            _insert(store, "decisions", run, name, json.dumps(value))


def _decisions(old: dict[str, Any], calls: int, cost: float) -> dict[str, Any]:
    kept = {"check-id": old["check-id"]} if "check-id" in old else {}
    for result in (old.get("result"), old.get("whole-result")):
        # The first version could seal a result on a part of the held-out items.
        if result and result["holdout"]["n"] == (old.get("checked") or old.get("held-out")):
            return kept | {"search-1/result": search_result(result)}
    if sizes := old.get("check-size") or ("held-out" in old and [old["held-out"]]):
        attempt = {"before": [calls, cost], "checked": sizes[0], "held_out": sizes[-1]}
        kept["search-1/attempt"] = attempt
    return kept


def search_result(data: dict[str, Any]) -> dict[str, Any]:
    """A result, with the figures that the first version left for its reports to work out."""
    if "regressions" in data:
        return data
    with suppress(LookupError, TypeError, AttributeError):  # Its reader names the damage.
        before, after = (data["holdout"][f"{side}_fields"] for side in ("baseline", "best"))
        data["regressions"] = [
            {"field": name, "baseline": rate, "best": after.get(name, 0), "p_value": None}
            for name, rate in before.items()
            if round(after.get(name, 0) - rate, 9) < 0
        ]
        for side in ("baseline", "best") if data["items"] else ():
            replies = [pair[side]["reply"] for pair in data["items"]]
            names = ("input_tokens", "output_tokens", "seconds", "cost")
            columns = {name: [reply[name] for reply in replies] for name in names}
            data[f"{side}_call"] = {k: None if None in v else fmean(v) for k, v in columns.items()}
    return data


def later_tests(folder: Path, store: Database, run: str) -> None:
    """Move what `label` and `confirm` kept in their folder into the run's database."""
    records = [*folder.glob("sample-*.json"), *folder.glob("looks.json")]
    if not records and not (folder / STORE_FILE).is_file():
        return
    try:
        with store.transaction():
            for path in records:
                _insert(store, "decisions", run, path.stem, path.read_text(encoding="utf-8"))
            if (folder / STORE_FILE).is_file():
                with closing(sqlite3.connect(folder / STORE_FILE)) as old:
                    for table in ("runs", "answers"):
                        for _, *row in old.execute(f"SELECT * FROM schemalint_{table}"):
                            _insert(store, table, run, *row)
        for path in (*records, *folder.glob(f"{STORE_FILE}*"), folder / "run.json"):
            path.unlink(missing_ok=True)
    except (OSError, ValueError, sqlite3.Error) as error:
        raise SchemalintError(f"cannot bring {folder} up to date: {error}") from None


def _insert(store: Database, table: str, *row: object) -> None:
    marks = ", ".join("?" * len(row))
    store.rows(f"INSERT INTO schemalint_{table} VALUES ({marks}) ON CONFLICT DO NOTHING", *row)


def inputs_read(items: Sequence[Item], held_out: int, most_searched: int) -> list[str]:
    """The first version listed none. It took `items` in order, and an example from the end."""
    return [input_digest(item) for item in (*items[: held_out + 2 * most_searched], *items[-10:])]


def flaw_in(checked: Sequence[Outcome], searched: Sequence[str], items: Sequence[Item]) -> str:
    """Why a verdict of release 0.1 is unsound on these items, or "" if it is sound."""
    by_input = {item.input: item for item in items}
    known = [(each, by_input[each.input]) for each in checked if each.input in by_input]
    held_out, read = [item.family for _, item in known], set(searched)
    others = {item.family for item in items if input_digest(item) in read}
    if len(set(held_out) - others) < len(held_out):
        return "it counted near copies of a row as separate items"
    if any(item.labels and item.labels.keys() != each.expected.keys() for each, item in known):
        return "it compared prose word for word"
    return ""
