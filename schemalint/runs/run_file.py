"""`run.json`, which ties a directory to one run, the locks that keep it so, and its successors."""

import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from schemalint.errors import SchemalintError
from schemalint.runs import migrate
from schemalint.stored import digest, write_json

RUN_FILE = "run.json"
_IN_USE = ".in-use"
_OUR_FILES = [
    *("run.json", "result.json", "review.json", "schema.json", "rewrite.patch", "confirm"),
    *("report.html", "items.csv", "store.sqlite*", "store.locks", "study-*.sqlite*", f"{_IN_USE}*"),
]
# A value that was not recorded is None, and fits any other. One that is absent counts as "".
Facts = Mapping[str, str | None]
FRESH = "fresh"  # in the identity of a run, and of those after it, that may use no older reply
MOST_RUNS = 20


def differences(one: Facts, other: Facts) -> list[str]:
    pairs = ((name, one.get(name, ""), other.get(name, "")) for name in {**one, **other})
    return [name for name, a, b in pairs if a != b and None not in (a, b)]


class RunFile(BaseModel):
    format_version: Literal[2] = 2
    run_id: str  # its rows in the database
    storage: Literal["sqlite", "postgresql"]
    identity: dict[str, str | None]  # what makes a run the same run
    address: str | None = None  # a digest of --api-base
    # What is known of the source of any stored replies that do not name their place.
    unplaced: dict[str, str | None] | None = None
    task: dict[str, Any] | None = None  # a `SavedTask`
    # Only an `eval` sets these.
    earlier: list[str] = []  # the directory's runs whose replies it may use, newest first
    draw: Literal["content", "position"] = "content"  # what its sample goes by

    @staticmethod
    def new(identity: Mapping[str, str], *, is_shared: bool) -> "RunFile":
        """Workers that share a database come to the same run by its identity alone."""
        return RunFile(
            run_id=digest(sorted((name, value) for name, value in identity.items() if value)),
            storage="postgresql" if is_shared else "sqlite",
            identity=dict(identity),
        )

    @property
    def run_ids(self) -> list[str]:
        return [self.run_id, *self.earlier]

    def is_like(self, other: "RunFile") -> bool:
        """Whether both are of one command, and have one kind of store."""
        return not {"command", "--storage"} & {*self.differences(other)}

    def differences(self, other: "RunFile") -> list[str]:
        found = differences(*({**r.identity, "--storage": r.storage} for r in (self, other)))
        return ["command"] if "command" in found else found

    def may_place(self, source: Facts) -> bool:
        """Whether its replies that name no place may have come from this source."""
        return self.unplaced is not None and not differences(self.unplaced, source)

    @staticmethod
    def read(run_dir: Path) -> "RunFile | None":
        path = run_dir / RUN_FILE
        try:
            return RunFile.model_validate(migrate.run_file(run_dir, json.loads(path.read_bytes())))
        except FileNotFoundError:
            return None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise SchemalintError(
                f"{path} is not a run file that this version can read: choose another --out"
            ) from None

    def write(self, run_dir: Path) -> None:
        write_json(run_dir / RUN_FILE, self)
        migrate.remove_task_file(run_dir, self.task)


def runs_beside(out: Path) -> list[tuple[Path, RunFile]]:
    """The other default directories of the same command and schema, newest first."""
    found, stem = [], out.name.rpartition("-")[0]
    for file in out.parent.glob(f"*/{RUN_FILE}"):
        if file.parent != out and file.parent.name.rpartition("-")[0] == stem:
            with suppress(SchemalintError, OSError):
                if run := RunFile.read(file.parent):
                    found.append((file.stat().st_mtime_ns, file.parent, run))
    return [(path, run) for _, path, run in sorted(found, key=lambda each: each[:2], reverse=True)]


def entering(run_dir: Path) -> AbstractContextManager[object]:
    """Processes take turns to find out whose directory it is."""
    run_dir.mkdir(parents=True, exist_ok=True)
    return FileLock(run_dir / _IN_USE)


def hide_from_git(run_dir: Path) -> None:
    """In a folder that holds other things too, as with `--out .`, only the run's files."""
    if not (ignore := run_dir / ".gitignore").exists():
        is_ours = all(any(map(path.match, _OUR_FILES)) for path in run_dir.iterdir())
        patterns = ["*"] if is_ours else [f"/{name}" for name in _OUR_FILES]
        reason = "# Written by schemalint: a run holds your inputs and the model's replies."
        ignore.write_text("\n".join([reason, *patterns, ""]), encoding="utf-8")


@contextmanager
def in_use(run_dir: Path, work: str) -> Iterator[None]:
    """Hold the directory for this work, beside others that do the same. Start it in `entering`."""
    for mark in run_dir.glob(f"{_IN_USE}-*"):
        try:
            with FileLock(mark, blocking=False):
                pass
            mark.unlink(missing_ok=True)  # its process was killed
        except Timeout:
            if not mark.name.startswith(f"{_IN_USE}-{work}-"):
                raise SchemalintError(
                    f"another run is using {run_dir} right now: "
                    "wait for it to end, or choose a new --out"
                ) from None
    mark = run_dir / f"{_IN_USE}-{work}-{secrets.token_hex(4)}"
    try:
        with FileLock(mark, thread_local=False):
            yield
    finally:
        mark.unlink(missing_ok=True)


@dataclass(frozen=True)
class Reuse:
    """How an `eval` takes over from earlier ones: it gets their replies, and its own budget."""

    work: str  # tells apart commands that share an identity, but would write different results
    source: Facts
    draw: Literal["content", "position"] = "content"
    fresh: bool = False
    others: Mapping[Path, RunFile] = field(default_factory=dict)  # at that address, newest first

    def successor(self, earlier: RunFile | None, new: RunFile) -> RunFile:
        """`new`, as it goes on from the run that its directory holds."""
        follows = earlier if earlier and earlier.is_like(new) and not self.fresh else None
        mark = secrets.token_hex(8) if self.fresh else follows and follows.identity.get(FRESH)
        identity = {name: value for name, value in {**new.identity, FRESH: mark}.items() if value}
        run = RunFile.new(identity, is_shared=new.storage != "sqlite")
        run.draw, run.task = self.draw, earlier.task if earlier else None
        if follows:
            run.earlier = [each for each in follows.run_ids if each != run.run_id][:MOST_RUNS]
            run.unplaced = follows.unplaced
        return run

    def beside(self, run: RunFile) -> list[tuple[Path, RunFile]]:
        """The runs in other directories whose replies `run` may use."""
        others = {} if FRESH in run.identity else self.others
        return [pair for pair in others.items() if pair[1].is_like(run)][:MOST_RUNS]
