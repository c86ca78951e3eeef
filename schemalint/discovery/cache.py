"""What is kept between runs: one file for each project. A damaged one is done without."""

import hashlib
import io
import os
import pickle
import sys
import zlib
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from schemalint.atomic import write_whole
from schemalint.discovery.catalog import RULEBOOK
from schemalint.discovery.dependencies import Dependencies
from schemalint.discovery.index import Index
from schemalint.schema import model

FOLDER_VARIABLE = "SCHEMALINT_CACHE_DIR"
_PREFIX = "lint-"
_MOST_PROJECTS = 50


class Stored:
    """The entries of one project. Each is unpickled when it is first asked for."""

    def __init__(self, pickled: dict[str, bytes]) -> None:
        self._pickled = pickled
        self._entries: dict[str, Any] = {}
        self.is_worth_saving = False
        # These are not saved: the index as it is searched, each parsed file with its digest, and
        # what their readers report to.
        self.index: Index | None = None
        self.modules: dict[str, tuple[str, Any]] = {}
        self.dependencies = Dependencies()
        # The next analysis repeats the steps that read these files, and so parses what they need.
        self.rehearsed: set[str] = set()

    def get(self, name: str) -> Any:
        if name not in self._entries and name in self._pickled:
            self._entries[name] = _DataUnpickler(io.BytesIO(self._pickled[name])).load()
        return self._entries.get(name)

    def put(self, name: str, entry: Any) -> None:
        self._entries[name] = entry
        self._pickled.pop(name, None)

    def pickled(self) -> bytes:
        new = self._entries.keys() - self._pickled.keys()
        self._pickled |= {name: pickle.dumps(self._entries[name]) for name in new}
        return pickle.dumps(self._pickled)


class Cache:
    """With no folder, it lasts as long as the object does."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._projects: dict[Path, Stored] = {}

    def of(self, root: Path) -> Stored:
        if root not in self._projects:
            self._projects[root] = Stored(_read(self._folder / _name(root)) if self._folder else {})
        return self._projects[root]

    def save(self) -> None:
        for root, stored in self._projects.items():
            if self._folder and stored.is_worth_saving:
                stored.is_worth_saving = False
                with suppress(OSError, ValueError, RecursionError):
                    _write(self._folder / _name(root), stored.pickled())


def user_cache() -> Cache:
    if folder := os.environ.get(FOLDER_VARIABLE):
        return Cache(Path(folder).absolute())
    from platformdirs import user_cache_path

    with suppress(RuntimeError):  # The user has no home.
        if (path := user_cache_path("schemalint") / "lint").is_absolute():
            return Cache(path)
    return Cache()


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


class _DataUnpickler(pickle.Unpickler):
    """It makes only plain data and the records of `schema.model`, so a cache can't run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("pathlib") and name == type(Path()).__name__:
            return Path
        found = vars(model).get(name) if module == model.__name__ else None
        if is_dataclass(found) or found is type(model.DYNAMIC):
            return found
        if module == "builtins" and name in ("complex", "Ellipsis"):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"{module}.{name}")


def _read(path: Path) -> dict[str, bytes]:
    with suppress(OSError, pickle.UnpicklingError, EOFError, TypeError, ValueError):
        data = path.read_bytes()
        if data.endswith(_checksum(memoryview(data)[:-4])):
            return dict(_DataUnpickler(io.BytesIO(data)).load())
    return {}


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.adler32(data).to_bytes(4)


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        kept = sorted(path.parent.glob(f"{_PREFIX}{'?' * 24}*"), key=os.path.getmtime)
        for old in kept[:-_MOST_PROJECTS]:
            old.unlink(missing_ok=True)
    write_whole(path, data + _checksum(data))


def _name(root: Path) -> str:
    return _PREFIX + digest_of(_own_version() + os.fsencode(root))


@cache
def _own_version() -> bytes:
    """Return the version of Python, and the code and data that discovery runs on."""
    code = [*Path(__file__).parent.glob("*.py"), Path(model.__file__), *RULEBOOK.glob("*.toml")]
    return b"\0".join([sys.version.encode(), *(each.read_bytes() for each in sorted(code))])
