"""Writes files so that a reader sees the old content or the new, whenever the writer is stopped."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from schemalint.errors import SchemalintError
from schemalint.finding import relative


class FileChanged(SchemalintError):
    """Someone saved a file after it was read."""


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file of our own, whatever it held. Text is UTF-8. Raises `OSError`."""
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    with ExitStack() as cleanup:
        _staged(path, data, cleanup).replace(path)


def replace_files(changes: Mapping[Path, tuple[bytes | None, bytes]]) -> None:
    """Replace the old bytes of each of the user's files with new ones: in all, or in none.

    Raises `FileChanged` if a file no longer holds its old bytes, which are None for a new file.
    """
    with ExitStack() as cleanup, ExitStack() as undo:
        staged = {}
        try:
            for path, (_, new) in changes.items():
                if path.exists() and not os.access(path, os.W_OK):
                    raise SchemalintError(f"can't write {path}: it is read-only")
                staged[path] = _staged(path.resolve(), new, cleanup, durable=True)
            for path, (old, _) in changes.items():
                # A second name for the old file shows a save that lands in it at the last moment.
                target, kept = path.resolve(), _beside(path.resolve(), cleanup)
                with suppress(OSError):
                    kept.hardlink_to(target)
                _check_unchanged(target, old, target)
                staged[path].replace(target)
                if kept.exists():
                    undo.callback(kept.replace, target)
                    _check_unchanged(kept, old, path)
        except OSError as error:
            raise SchemalintError(f"can't write {path}: {error.strerror}") from error
        undo.pop_all()


def read_if_there(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SchemalintError(f"can't read {path}: {error.strerror}") from error


def _staged(target: Path, data: bytes, cleanup: ExitStack, *, durable: bool = False) -> Path:
    """A new file beside the target, with the data and with the target's mode."""
    draft = _beside(target, cleanup)
    with draft.open("xb") as stream:
        with suppress(FileNotFoundError):
            draft.chmod(target.stat().st_mode & 0o7777)
        stream.write(data)
        if durable:
            stream.flush()
            os.fsync(stream.fileno())
    return draft


def _beside(target: Path, cleanup: ExitStack) -> Path:
    temporary = target.with_name(f".{target.name}.{os.urandom(8).hex()}")
    cleanup.callback(temporary.unlink, missing_ok=True)
    return temporary


def _check_unchanged(path: Path, old: bytes | None, name: Path) -> None:
    if read_if_there(path) != old:
        raise FileChanged(f"{relative(name)} has just changed, and was left as it is")
