"""The files of one project, each with a summary that says whether it is worth opening."""

import marshal
import os
import signal
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from functools import cache, cached_property
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from schemalint.discovery.cache import Cache, digest_of
from schemalint.discovery.files import load_source, load_template
from schemalint.discovery.module import (
    FileOutline,
    Module,
    Site,
    Where,
    marks_in,
    outline_of,
    words_in,
)
from schemalint.discovery.syntax import parse
from schemalint.schema.model import Place, Problem

T = TypeVar("T")
SHORT_FILE = 2000  # A file of fewer bytes is parsed whole.
MOST_COUNTED = 200
FILES_WORTH_FORKING = 300
_MOST_WORKERS = 4
_adopted: Callable[[str], Any]  # A worker runs this.
_SECOND = 10**9
_FEW_PARTS = 1
# A short file, or one of so few definitions, with one of these words must parse.
_SCHEMA_SIGNS = frozenset(
    b"BaseModel TypedDict dataclass create_model response_format response_model response_schema "
    b"output_type with_structured_output".split()
)


class Summary(NamedTuple):
    """What a scan of a file's bytes finds. It depends on nothing but the content."""

    stamp: str  # While this is the same and not empty, so is the content.
    digest: str
    words: str  # These are the file's distinct words, between spaces.
    parts: bytes  # These are marshalled, since most runs need those of few files.
    shapes: list[int]
    problem: Problem | None


class Project:
    """`overrides` stand in for the text of files. `fork` allows worker processes."""

    def __init__(
        self,
        root: Path,
        files: Iterable[str],
        overrides: Mapping[str, str] | None = None,
        cached: Cache | None = None,
        fork: bool = False,
        templates: Iterable[str] = (),
    ) -> None:
        self.root = root
        self.templates = list(templates)
        self._fork = fork
        self.files = sorted(set(files))
        self._overrides = overrides or {}
        self._cache = cached or Cache()
        self._stored = self._cache.of(root)
        self._modules: dict[str, Module] = {}
        self._asked: set[str] = set()
        self._counted: dict[str, set[str]] = {}  # A new use of these matters only in some files.
        self._pieces: set[str] = set()
        self._texts: dict[str, str] = {}
        self.importers = cache(self._importers)
        self._is_torn = False  # A file was saved while the run was reading.

    def module(self, file: str) -> Module:
        if file not in self._modules:
            summary = vars(self).get("summaries", {}).get(file)
            known = summary and self._cache.modules.get((file, summary.digest))
            self._modules[file] = known or self._open(file, summary)
        return self._modules[file]

    def _open(self, file: str, summary: Summary | None) -> Module:
        text, problem = self._read(file)
        digest = _digest(text, problem)
        if summary and summary.digest == digest:
            outline = FileOutline(marshal.loads(summary.parts), summary.shapes)
        else:
            outline, self._is_torn = _outline(text), self._is_torn or summary is not None
        module = self._cache.modules[file, digest] = Module(file, text, outline)
        module.problem = problem
        return module

    def template(self, file: str) -> str:
        given = file in self._overrides
        self._texts[file] = self._read(file)[0].decode() if given else load_template(file)
        return self._texts[file]

    def files_with(self, word: str) -> list[str]:
        self._asked.add(word)
        return self._index.get(word, [])

    def files_with_shapes(self) -> list[str]:
        return [file for file, summary in self.summaries.items() if summary.shapes]

    def files_among(self, word: str, among: Set[str]) -> list[str]:
        self._counted[word] = self._counted.get(word, set()) | among
        return [file for file in self._index.get(word, ()) if file in among]

    def spread(self, word: str) -> int:
        """Count the files with a word, up to just past `MOST_COUNTED`."""
        if len(self._index.get(word, ())) <= MOST_COUNTED:
            return len(self.files_with(word))
        self._counted.setdefault(word, set())
        return MOST_COUNTED + 1

    def sites(self, word: str, where: Where | None = None) -> list[Site]:
        """As `Module.sites`, in every file."""
        modules = map(self.module, self.files_with(word))
        return [site for module in modules for site in module.sites(word, where=where)]

    def words_with(self, pieces: Iterable[str]) -> list[str]:
        """Return the project's words that hold one of these pieces, in any case."""
        found, text = set(), self._vocabulary
        lower = self._lower_vocabulary
        for piece in map(str.lower, pieces):
            self._pieces.add(piece)
            end = 0
            while (at := lower.find(piece.encode(), end)) >= 0:
                end = lower.find(b"\n", at)
                found.add(text[lower.rfind(b"\n", 0, at) + 1 : end].decode())
        return sorted(found)

    def _importers(self, library: str) -> set[str]:
        """Return the files that import from a library, whose dotted name may end in `*`."""
        top, _, inner = f"import:{library}".partition(".")
        found = self.words_with([top.partition("*")[0]]) if "*" in top else [top]
        files = {file for word in found for file in self.files_with(word)}
        return files.intersection(self.files_with(inner.partition(".")[0])) if inner else files

    def problems(self) -> list[Problem]:
        """Return a fault for each file in which one has come to light."""
        every: list[tuple[str, Summary | Module]] = [
            *self.summaries.items(),
            *self._modules.items(),
        ]
        return list({file: each.problem for file, each in every if each.problem}.values())

    def remembered(self, settings: str, analyse: Callable[[], T]) -> T:
        """Run the analysis, unless the last one saw nothing that has changed since."""
        old, last = self._stored.get("summaries", {}), self._stored.get("analysis")
        if old != self.summaries:
            self._stored["summaries"] = {f: tuple(each) for f, each in self.summaries.items()}
        if last and last[0] == settings and self._looks_as(old, *last[2:]):
            return cast(T, last[1])
        self._modules.clear()
        result = analyse()
        seen = {file: module.seen() for file, module in self._modules.items()}
        entry = settings, result, seen, self._asked, self._counted, self._pieces, self._texts
        self._stored["analysis"] = None if self._is_torn else entry
        return result

    def _looks_as(
        self,
        old: dict[str, Any],
        seen: dict[str, bytes],
        asked: set[str],
        counted: dict[str, set[str]],
        pieces: set[str],
        texts: dict[str, str],
    ) -> bool:
        """Say whether an analysis that looked at these things would find them the same."""
        if old.keys() != self.summaries.keys():
            return False
        if any(self.template(file) != text for file, text in texts.items()):
            return False
        for file, now in self.summaries.items():
            if now.digest == (before := Summary._make(old[file])).digest:
                continue
            has, had = set(now.words.split()), set(before.words.split())
            differing = has ^ had
            if any(word in had or file in counted[word] for word in differing & counted.keys()):
                return False
            is_sought = differing & asked or any(map(" ".join(differing).lower().count, pieces))
            if is_sought or now.problem != before.problem or bool(now.shapes) > bool(before.shapes):
                return False
            if file in seen and not self.module(file).looks_as(seen[file]):
                return False
        return not self._is_torn

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """A file whose stamp is the same as last time is not read."""
        known, found = self._stored.get("summaries", {}), {}
        for file in self.files:
            if (
                file in known
                and file not in self._overrides
                and known[file][0] == _stamp(file) != ""
            ):
                found[file] = Summary._make(known[file])
        missing = [file for file in self.files if file not in found]
        found |= dict(zip(missing, _mapped(self._summary, missing, self._fork), strict=True))
        return {file: found[file] for file in self.files}

    def _summary(self, file: str) -> Summary:
        stamp = "" if file in self._overrides else _stamp(file)
        text, problem = self._read(file)
        digest = _digest(text, problem)
        if (old := self._stored.get("summaries", {}).get(file)) and old[1] == digest:
            return Summary(stamp, *old[1:])
        words = words_in(text) | marks_in(text)
        outline = _outline(text)
        if sum(bool(part[3]) for part in outline.parts) <= _FEW_PARTS and words & _SCHEMA_SIGNS:
            tree = parse(text, Path(file))
            problem = tree if isinstance(tree, Problem) else None
        listed, parts = b" ".join(words).decode(), marshal.dumps(outline.parts)
        return Summary(stamp, digest, listed, parts, outline.shapes, problem)

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = defaultdict(list)
        for file, summary in self.summaries.items():
            # This appends the file to the list of each of its words, with no loop in Python.
            deque(map(list.append, map(files.__getitem__, summary.words.split()), repeat(file)), 0)
        return files

    @cached_property
    def _vocabulary(self) -> bytes:
        return "\n".join([*self._index, ""]).encode()

    @cached_property
    def _lower_vocabulary(self) -> bytes:
        return self._vocabulary.lower()

    def _read(self, file: str) -> tuple[bytes, Problem | None]:
        if file in self._overrides:
            text = self._overrides[file].replace("\r\n", "\n").replace("\r", "\n")
            return text.removeprefix("\ufeff").encode(), None
        try:
            return load_source(file), None
        except (OSError, SyntaxError, ValueError, LookupError) as error:
            reason = getattr(error, "strerror", None) or error
            return b"", Problem(Place(Path(file), 1), f"can't be read: {reason}")


def _mapped(function: Callable[[str], T], files: list[str], fork: bool) -> list[T]:
    """Share many files among forked processes, which inherit the function."""
    can_fork = fork and sys.platform == "linux" and threading.active_count() == 1
    workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS) if can_fork else 1
    if workers > 1 and len(files) > FILES_WORTH_FORKING:
        from multiprocessing import get_context

        with suppress(OSError), get_context("fork").Pool(workers, _adopt, (function,)) as pool:
            return pool.map(_run_adopted, files, chunksize=50)
    return list(map(function, files))


def _adopt(function: Callable[[str], Any]) -> None:
    global _adopted
    _adopted = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears it too, and ends its workers.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _run_adopted(file: str) -> Any:
    return _adopted(file)


def _outline(text: bytes) -> FileOutline:
    outline = outline_of(text)
    return outline._replace(parts=outline.parts[:1]) if len(text) < SHORT_FILE else outline


def _digest(text: bytes, problem: Problem | None) -> str:
    return digest_of(text or repr(problem).encode())


def _stamp(file: str) -> str:
    """It is empty for a file so new that it could change again within one tick of its clock."""
    try:
        status = os.stat(file)  # noqa: PTH116 (thousands of paths)
    except OSError:
        return ""
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    tick = _SECOND // 20 if changed % _SECOND else 2 * _SECOND
    if changed > time.time_ns() - tick:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
