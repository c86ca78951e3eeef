"""Which files are checked, and which project each belongs to."""

import os
import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import rignore

from schemalint.config import Config
from schemalint.discovery import notebooks
from schemalint.errors import SchemalintError
from schemalint.schema.model import Place, Problem

MAX_FILE_BYTES = 5_000_000
MAX_NOTEBOOK_BYTES = 100_000_000  # with its outputs
MAX_TEMPLATE_BYTES = 200_000
MAX_PROJECT_FILES = 100_000
_WALKED = (".py", notebooks.SUFFIX)
_TEMPLATES = (".j2", ".jinja", ".jinja2", ".prompt", ".prompty", ".tmpl", ".mustache", ".hbs")
_TEXTS = (*_TEMPLATES, ".txt", ".md", ".yaml", ".yml", ".toml")  # These may hold a prompt too.
_LISTED = (*_WALKED, *_TEXTS)
_GLOBS = [f"*{suffix}" for suffix in _LISTED]
_NAMED = (*_WALKED, *_TEMPLATES, ".json", ".pyi", ".pyw", ".wsgi")
_ROOT_MARKERS = ("pyproject.toml", ".git")
_SKIPPED_FOLDERS = frozenset(
    {".git", ".ipynb_checkpoints", "__pycache__", "node_modules", "site-packages"}
)


def absolute(path: Path) -> Path:
    """Return a path without `..`, and leave links as the user wrote them."""
    return Path(os.path.normpath(path.absolute()))


def project_root(path: Path) -> Path:
    """Return the nearest pyproject.toml's or git's folder, or else the working directory."""
    path = absolute(path)
    folder = path if path.is_dir() else path.parent
    for candidate in (folder, *folder.parents):
        if any((candidate / marker).exists() for marker in _ROOT_MARKERS):
            return candidate
    working = Path.cwd()
    return working if folder.is_relative_to(working) and working.parent != working else folder


def load_source(file: str, code: str | None = None) -> bytes:
    """Return the code of a file as Python reads it, in UTF-8 and with `\\n` line endings.

    `code` stands in for what the file holds.
    """
    limit = MAX_NOTEBOOK_BYTES if file.endswith(notebooks.SUFFIX) else MAX_FILE_BYTES
    if code is None:
        with open(file, "rb", buffering=0) as stream:  # noqa: PTH123 (thousands of paths)
            _check_size(os.fstat(stream.fileno()).st_size, limit)
            raw = stream.readall()
        if limit == MAX_FILE_BYTES and _is_plain(raw):
            return raw
        code = notebooks.source_of_file(file, raw)
    elif "\r" in code:
        code = code.replace("\r\n", "\n").replace("\r", "\n")
    _check_size(len(code), MAX_FILE_BYTES)
    return code.removeprefix("\ufeff").encode(errors="replace")


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"it is over the limit of {limit // 1_000_000} MB")


def _is_plain(raw: bytes) -> bool:
    """Most files need no decoding."""
    return raw.isascii() and b"\r" not in raw and b"coding" not in raw[:500]


def is_python(file: str) -> bool:
    """Say whether a file that is checked is read as Python, as a notebook and a script are."""
    return not (is_template(file) or file.lower().endswith(".json"))


def is_template(file: str) -> bool:
    return file.endswith(_TEXTS)


def load_template(file: str) -> str:
    """Return the text of a template, or nothing if it can't be read or is too long for a prompt."""
    with suppress(OSError):
        if (path := Path(file)).is_file() and path.stat().st_size <= MAX_TEMPLATE_BYTES:
            return path.read_text("utf-8-sig", "replace")
    return ""


def read_source(path: Path) -> str:
    if path.suffix in _TEXTS and (text := load_template(str(path))):
        return text
    try:
        return load_source(str(path)).decode()
    except (OSError, SyntaxError, ValueError, LookupError) as error:
        raise SchemalintError(f"{path}: can't be read: {error}") from error


def has_known_suffix(path: Path) -> bool:
    return path.suffix.lower() in _NAMED


def is_of_another_kind(path: Path) -> bool:
    """Say whether a named file is neither Python nor JSON. A script is known by its first line."""
    if has_known_suffix(path) or not path.is_file():
        return False
    with suppress(OSError, SyntaxError, ValueError, LookupError):
        code = load_source(str(path))
        is_script = re.match(rb"#!.*(python|\buv\b)", code)
        return not (is_script or (not path.suffix and re.search(rb"(?m)^(import|from) \w", code)))
    return True


def unread_notice(path: Path) -> str:
    return (
        f"{path} was not checked: schemalint reads Python, notebooks, JSON and logs of requests. "
        "For another language, name a log of its requests, or the schema as a .json file"
    )


class Tree:
    """The Python files under the paths of one run, less those ignored or excluded."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._listed: dict[Path, list[str]] = {}
        self._roots: set[str] = set()
        self._unlisted: dict[str, str] = {}  # folders, with the reason

    def projects(
        self, paths: Sequence[Path], unsaved: Container[str] = ()
    ) -> dict[Path, list[str]]:
        """Return the files to check, by the root of their project. `unsaved` need not exist."""
        found: dict[str, dict[str, None]] = {}
        others = {path for path in paths if is_of_another_kind(path)}
        if others and others.issuperset(paths):
            raise SchemalintError(unread_notice(paths[0]))
        for given in (path for path in paths if path not in others):
            path = absolute(given)
            if str(path) not in unsaved and not os.path.exists(given):  # noqa: PTH110 (any name)
                raise SchemalintError(f"{given}: no such file or directory")
            if self._config.force_exclude and self._config.excludes(path):
                continue
            root = project_root(path)
            files = self.python_files(path) if path.is_dir() else [str(path)]
            inner = sorted(r for r in self._roots if r.startswith(f"{root}{os.sep}"))[::-1]
            for file in files:
                nearest = next((r for r in inner if file.startswith(r + os.sep)), str(root))
                found.setdefault(nearest, {})[file] = None
        return {Path(root): list(files) for root, files in found.items()}

    def covers(self, file: Path) -> bool:
        """Say whether a file is the project's own, and is neither excluded nor ignored."""
        if not _SKIPPED_FOLDERS.isdisjoint(file.parts) or self._is_skipped(file):
            return False
        if file.name.endswith(_WALKED) and file.exists():
            return str(file) in self._files(project_root(file))
        return not is_of_another_kind(file)

    def problems(self, paths: Sequence[Path]) -> Iterator[Problem]:
        """Yield the folders under these paths whose files could not be listed."""
        for folder, reason in self._unlisted.items():
            if any(Path(folder).is_relative_to(absolute(path)) for path in paths):
                yield Problem(Place(Path(folder), 1), f"can't be read: {reason}")

    def python_files(self, folder: Path) -> list[str]:
        return [file for file in self._files(folder) if file.endswith(_WALKED)]

    def templates(self, folder: Path) -> list[str]:
        return list(filter(is_template, self._files(folder)))

    def _files(self, folder: Path) -> list[str]:
        """In a hidden or an ignored folder, only the files that git tracks are listed."""
        if folder not in self._listed:
            repository = next((up for up in (folder, *folder.parents) if _has_git(up)), None)
            has_index = (
                repository
                and (repository / ".git").is_file() | (repository / ".git/index").exists()
            )
            tracked = tracked_files(folder, _GLOBS) if has_index else []
            walked = self._walk(folder, self._config.respect_gitignore and tracked is not None)
            files, left = set(), MAX_PROJECT_FILES
            for each in walked:
                files.add(each)
                if (left := left - each.endswith(_WALKED)) < 0:
                    raise SchemalintError(
                        f"{folder}: more than {MAX_PROJECT_FILES:,} Python files; "
                        "exclude some, or mark the project's root with a pyproject.toml"
                    )
            for inner in map(Path, self._roots - {str(folder)}):
                if tracked is not None and inner.is_relative_to(folder) and _has_git(inner):
                    tracked += tracked_files(inner, _GLOBS) or ()
            for file in map(Path, set(tracked or ()) - files):
                way = [up for up in (file, *file.parents) if folder in up.parents]
                if file.is_file() and not any(map(self._is_skipped, way)):
                    files.add(str(file))
            self._listed[folder] = sorted(files)
        return self._listed[folder]

    def _walk(self, top: Path, respect_gitignore: bool) -> Iterator[str]:
        def is_left_out(path: Path) -> bool:
            name = path.name
            if name in _ROOT_MARKERS:
                self._roots.add(str(path.parent))
            return self._is_skipped(path) or (name[0] == "." and not name.endswith(_WALKED))

        files = walk_folder(top, is_left_out, respect_gitignore, self._unlisted.__setitem__)
        return filter(os.path.isfile, (file for file in files if file.endswith(_LISTED)))

    def _is_skipped(self, path: Path) -> bool:
        if path.name in _SKIPPED_FOLDERS or (self._config.exclude and self._config.excludes(path)):
            return True
        signs = () if path.name.endswith(_WALKED) else ("pyvenv.cfg", "conda-meta")
        return any(os.access(f"{path}/{sign}", os.F_OK) for sign in signs)


def walk_folder(
    top: Path,
    is_left_out: Callable[[Path], bool],
    respect_gitignore: bool = True,
    unlisted: Callable[[str, str], None] = lambda folder, reason: None,
) -> Iterator[str]:
    """Yield the files and folders under a folder. `unlisted` hears of one that can't be read."""
    is_in_git = any(map(_has_git, (top, *top.parents)))
    walk = partial(
        rignore.walk,
        ignore_hidden=False,
        read_ignore_files=False,
        read_git_ignore=respect_gitignore,
        read_global_git_ignore=False,
        read_git_exclude=False,
        require_git=is_in_git,
    )
    # An ignored folder that is asked for by name is read all the same.
    obeys_parents = False
    with suppress(OSError, ValueError):
        if not _has_git(top) and (is_in_git or project_root(top) != top):
            obeys_parents = top in walk(top.parent, max_depth=1)
    walker = walk(top, read_parents_ignores=obeys_parents, should_exclude_entry=is_left_out)
    while True:
        try:
            yield from map(str, walker)
            return
        except OSError as error:  # The walker goes on after an error.
            folder, *_, reason = str(error).split(": ")
            unlisted(folder, reason.partition(" (os error")[0])
        except ValueError:
            continue  # A name that is not Unicode can't be imported.


def _has_git(folder: Path) -> bool:
    return os.access(folder / ".git", os.F_OK)


def tracked_files(folder: Path, patterns: Sequence[str] = ()) -> list[str] | None:
    """Return the files under a folder that git tracks, or None if git can't say."""
    import subprocess

    # A repository's settings may name a monitor to run, and a hook's variables another index.
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", *patterns]
    own = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    variables = {name: value for name, value in os.environ.items() if name not in own}
    try:
        names = subprocess.check_output(command, cwd=folder, env=variables, stderr=subprocess.PIPE)
    except (OSError, subprocess.SubprocessError):
        return None
    prefix = str(folder).rstrip(os.sep) + os.sep
    return [prefix + name for name in os.fsdecode(names).replace("/", os.sep).split("\0")[:-1]]
