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
from schemalint.schema import model

FOLDER_VARIABLE = "SCHEMALINT_CACHE_DIR"
_PREFIX = "lint-"
_MOST_PROJECTS = 50


class Cache:
    """With no folder, it lasts as long as the object does."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._projects: dict[Path, dict[str, Any]] = {}
        self.modules: dict[tuple[str, str], Any] = {}  # These are parsed files, and are not saved.
        self._as_read: dict[Path, dict[str, Any]] = {}

    def of(self, root: Path) -> dict[str, Any]:
        """Return a project's entries. To change one, replace it."""
        if root not in self._projects:
            self._as_read[root] = _read(self._folder / _name(root)) if self._folder else {}
            self._projects[root] = dict(self._as_read[root])
        return self._projects[root]

    def save(self) -> None:
        for root, entries in self._projects.items():
            old = self._as_read[root]
            if self._folder and any(old.get(key) is not each for key, each in entries.items()):
                with suppress(OSError, ValueError, RecursionError):
                    _write(self._folder / _name(root), pickle.dumps(entries))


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


def _read(path: Path) -> dict[str, Any]:
    with suppress(OSError, zlib.error, pickle.UnpicklingError, EOFError, TypeError, ValueError):
        return dict(_DataUnpickler(io.BytesIO(zlib.decompress(path.read_bytes()))).load())
    return {}


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        kept = sorted(path.parent.glob(f"{_PREFIX}{'?' * 24}*"), key=os.path.getmtime)
        for old in kept[:-_MOST_PROJECTS]:
            old.unlink(missing_ok=True)
    write_whole(path, zlib.compress(data, level=0))  # This adds a checksum.


def _name(root: Path) -> str:
    return _PREFIX + digest_of(_own_version() + os.fsencode(root))


@cache
def _own_version() -> bytes:
    """Return the version of Python, and the code and data that discovery runs on."""
    code = [*Path(__file__).parent.glob("*.py"), Path(model.__file__), *RULEBOOK.glob("*.toml")]
    return b"\0".join([sys.version.encode(), *(each.read_bytes() for each in sorted(code))])
