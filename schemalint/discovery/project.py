"""The files of one project: a summary of each, and the results that a change has left standing."""

import marshal
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from schemalint.discovery import dependencies as facts
from schemalint.discovery.cache import Cache, digest_of
from schemalint.discovery.dependencies import fact, file_number
from schemalint.discovery.files import load_source, load_template
from schemalint.discovery.index import FILES_IN_A_TABLE, Index, PackedTable, build_table
from schemalint.discovery.module import (
    Anchor,
    Module,
    Part,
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
FILES_WORTH_FORKING = 300
MOST_CHANGED = 200  # Once more files have changed, the project is read afresh.
HAS_SHAPE = "shape:"  # The index lists under this the files that may spell out a JSON shape.
_WORTH_SAVING = 30  # It is quicker to read so many files again than to write the cache.
_MOST_WORKERS = 4
_adopted: Callable[[list[str]], Any]  # A worker runs this.
_SECOND = 10**9
_FEW_PARTS = 1
# A short file, or one of so few definitions, with one of these words must parse.
_SCHEMA_SIGNS = frozenset(
    b"BaseModel TypedDict dataclass create_model response_format response_model response_schema "
    b"output_type with_structured_output".split()
)

# This is the digest of a file, its marshalled parts, and why it can't be read.
Summary = tuple[str, bytes, Problem | None]
# This is a result, the facts that it used, and the broken files that it met.
Remembered = tuple[Any, tuple[int, ...], tuple[str, ...]]


class Analysis(NamedTuple):
    """The last result for a whole project."""

    settings: str
    result: Any
    facts: set[int]  # These are at least the facts that any step used.
    pieces: set[str]
    templates: dict[str, str]  # These were read, and had these digests.
    listing: list[str]  # These templates were there.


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
        self.files = sorted(set(files))
        self._templates = list(templates)
        self._overrides = overrides or {}
        self._fork = fork
        self._stored = (cached or Cache()).of(root)
        self._used = self._stored.dependencies
        self.memo = self._used.memo
        self.importers = self.memo(self._importers)
        self._importing = cache(lambda library: self._used.apart(self.importers, library)[0])
        self._files_with = cache(lambda word: self._index.files_with(word))
        self._modules: dict[str, Module] = {}
        self._summaries: dict[str, Summary] = {}
        self._changes: set[int] = set()  # These facts have changed since the last analysis.
        self._changed_words: set[str] = set()
        self._is_torn = False  # A file was saved while the run was reading.
        self._earlier: dict[Any, Remembered] = {}
        self._results: dict[Any, Remembered] = {}
        self._facts: set[int] = set()
        self._pieces: set[str] = set()
        self._digests: dict[str, str] = {}

    def note(self, kind: int, name: str = "") -> None:
        """The computation in progress depends on a fact about the project."""
        self._used.facts.add(fact(kind, name))

    def module(self, file: str) -> Module:
        if file not in self._modules:
            digest, module = self._stored.modules.get(file, ("", None))
            is_current = module and file in self._summaries and self._summaries[file][0] == digest
            self._modules[file] = module if is_current else self._open(file)
        return self._modules[file]

    def _open(self, file: str) -> Module:
        text, problem = self._read(file)
        digest, summary = _digest(text, problem), self._summaries.get(file)
        if summary and summary[0] == digest:
            parts = marshal.loads(summary[1])
        else:
            parts, self._is_torn = _outline(text), self._is_torn or summary is not None
        module = Module(file, text, parts, self._used, problem)
        self._stored.modules[file] = digest, module
        return module

    def site_at(self, anchor: Anchor) -> Site:
        return self.module(anchor[0]).site_at(anchor)

    @property
    def templates(self) -> list[str]:
        """These files are not Python, and may hold a prompt."""
        self.note(facts.LISTING, "templates")
        return self._templates

    def template(self, file: str) -> str:
        self.note(facts.CONTENT, file)
        text = self._read(file)[0].decode() if file in self._overrides else load_template(file)
        digest = digest_of(text.encode())
        self._is_torn |= self._digests.setdefault(file, digest) != digest
        return text

    def every_file(self) -> list[str]:
        self.note(facts.LISTING, "python")
        return self.files

    def files_with(self, word: str) -> list[str]:
        self.note(facts.FILES, word)
        return self._files_with(word)

    def files_among(self, word: str, among: Set[str]) -> list[str]:
        self._used.facts.update(fact(facts.PRESENCE, word, file_number(file)) for file in among)
        return [file for file in self._files_with(word) if file in among]

    def is_rare(self, word: str, most: int) -> bool:
        """Say whether at most so many files have a word."""
        self.note(facts.COUNT + most, word)
        return len(self._files_with(word)) <= most

    def sites(self, word: str, where: Where | None = None) -> list[Site]:
        """As `Module.sites`, in every file."""
        modules = map(self.module, self.files_with(word))
        return [site for module in modules for site in module.sites(word, where=where)]

    def words_with(self, piece: str) -> list[str]:
        """Return at least the project's words that hold a piece, in any case."""
        self._pieces.add(piece := piece.lower())
        self.note(facts.WORDS, piece)
        return self._index.words_with(piece)

    def imports(self, file: str, library: str) -> bool:
        """As `importers`, for one file. The answer stands whatever other files import."""
        number, inner = file_number(file), [*library.split("."), ""][1]
        self._used.facts.update(fact(facts.PRESENCE, word, number) for word in ("import:", inner))
        return file in self._importing(library)

    def _importers(self, library: str) -> set[str]:
        """Return the files that import from a library, whose dotted name may end in `*`."""
        top, _, inner = f"import:{library}".partition(".")
        found = self.words_with(top.partition("*")[0]) if "*" in top else [top]
        files = {file for word in found for file in self.files_with(word)}
        return files.intersection(self.files_with(inner.partition(".")[0])) if inner else files

    def problems(self) -> list[Problem]:
        """Return a fault for each file in which one has come to light."""
        self.note(facts.FAULT)
        found = {file: each[2] for file, each in self._summaries.items() if each[2]}
        broken = {file for _, _, files in self._results.values() for file in files} - found.keys()
        return [*found.values(), *filter(None, (self.module(file).problem() for file in broken))]

    def analysed(self, settings: str, analyse: Callable[[], T]) -> T:
        """Run an analysis, unless the last one used no fact that has changed since."""
        self._index  # noqa: B018 (It finds the changes.)
        entry = self._stored.get("analysis")
        self._stored.put("analysis", None)  # It must not outlive the changes that spoil it.
        if entry and (last := Analysis(*entry)).settings == settings:
            self._changes.update(self._other_changes(last))
            if self._changes.isdisjoint(last.facts) and not self._is_torn:
                self._stored.put("analysis", entry)
                return cast(T, last.result)
            self._earlier = self._stored.get("steps") or {}
            self._facts, self._pieces = last.facts, last.pieces
        self._stored.is_worth_saving = True
        try:
            result, used = self._used.apart(analyse)
        except KeyError:  # An earlier step may point into a part that has just been saved away.
            if not self._is_torn:
                raise
            self._earlier, self._results = {}, {}
            result, used = self._used.apart(analyse)
        if not self._is_torn:
            self._facts |= used
            entry = settings, result, self._facts, self._pieces, self._digests, self._templates
            self._stored.put("steps", self._results)
            self._stored.put("analysis", entry)
        return result

    def step(self, function: Callable[..., T], *arguments: Any) -> T:
        """Run one step of an analysis, unless it used no fact that has changed since it last ran.

        Its arguments and its result are plain data, and it runs no other step.
        """
        key = function.__name__, arguments
        entry = self._earlier.get(key)
        if entry is None or not self._changes.isdisjoint(entry[1]):
            entry = self._results.get(key) or self._run(function, arguments)
        self._results[key] = entry
        result: T = entry[0]
        return result

    def _run(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Remembered:
        result, used = self._used.apart(function, *arguments)
        self._facts |= used
        broken = self._used.broken
        return result, tuple(used), tuple(broken[each] for each in broken.keys() & used)

    def assume(self, premise: object) -> None:
        """The steps that follow take a value for granted, so none stands if it has changed."""
        if self._earlier.get("premise", [None])[0] != premise:
            self._earlier = {}
        self._results["premise"] = premise, (), ()

    def _other_changes(self, last: Analysis) -> Iterator[int]:
        words = " ".join(self._changed_words).lower()
        yield from (fact(facts.WORDS, piece) for piece in last.pieces if piece in words)
        for file in self._stored.rehearsed.intersection(self._summaries):
            yield from Module(file, b"", []).changes_since(_parts(self._summaries[file]))
            yield from self.module(file).changes_since([])
        self._stored.rehearsed.clear()
        if last.listing != self._templates:
            yield fact(facts.LISTING, "templates")
        for file, digest in last.templates.items():
            self._used.apart(self.template, file)
            if self._digests[file] != digest:
                yield fact(facts.CONTENT, file)

    @cached_property
    def _index(self) -> Index:
        """Bring the summaries up to date. A file whose stamp is as it was is not read."""
        stored = self._stored
        stamps = {file: None if file in self._overrides else _stamp(file) for file in self.files}
        last: tuple[Any, dict[str, Summary], Any] = stored.get("files") or ({}, {}, {})
        old_stamps, old, recent = last
        stale = [f for f, stamp in stamps.items() if stamp is None or stamp != old_stamps.get(f)]
        changed = [f for f in stale if f not in old or old[f][0] != _digest(*self._read(f))]
        gone = old.keys() - stamps.keys()
        tables = stored.get("index")
        if tables and len({*recent, *changed, *gone}) <= MOST_CHANGED:
            scanned = dict(zip(changed, map(self._scan, changed), strict=True))
            self._summaries = old | {file: summary for file, (summary, _) in scanned.items()}
            for file in gone:
                del self._summaries[file]
            words = {
                file: frozenset(map(bytes.decode, each)) for file, (_, each) in scanned.items()
            }
            words |= dict.fromkeys(gone, frozenset())
            index = stored.index or Index(tables, recent)
            self._changes = set(self._differences(old, index, words))
            index.update(words)
            stored.is_worth_saving |= len(stale) > _WORTH_SAVING
        else:
            index = Index(tables := self._scan_all(), {})
            stored.put("analysis", None)
            stored.put("index", tables)
            stored.is_worth_saving = True
        stored.put("files", (stamps, self._summaries, index.recent))
        stored.index = index
        return index

    def _differences(
        self, old: dict[str, Summary], before: Index, words: dict[str, frozenset[str]]
    ) -> Iterator[int]:
        """Yield the facts that have changed, now that some files have these words."""
        gains: dict[str, int] = {}
        for file, has in words.items():
            number, differing = file_number(file), has ^ before.words_of(file)
            for word in differing:
                gains[word] = gains.get(word, 0) + (1 if word in has else -1)
                yield fact(facts.FILES, word)
                yield fact(facts.PRESENCE, word, number)
                if word.startswith("import:"):
                    yield fact(facts.PRESENCE, "import:", number)
            module = self.module(file) if file in self._summaries else Module(file, b"", [])
            if any(each[file][2] for each in (old, self._summaries) if file in each):
                yield fact(facts.FAULT)
            yield from module.changes_since(_parts(old[file]) if file in old else [])
        self._changed_words = set(gains)
        for word, gain in gains.items():
            low, high = sorted((count := len(before.files_with(word)), count + gain))
            yield from (fact(facts.COUNT + most, word) for most in range(low, high))
        if moved := old.keys() ^ self._summaries.keys():
            yield fact(facts.LISTING, "python")
            for path in moved | (_folders(old) ^ _folders(self.files)):
                yield fact(facts.MODULES, Path(path).name.removesuffix(".py"))

    def _scan_all(self) -> list[PackedTable]:
        workers = _workers() if self._fork and len(self.files) > FILES_WORTH_FORKING else 1
        shares = workers * math.ceil(len(self.files) / workers / FILES_IN_A_TABLE)
        ends = [len(self.files) * number // shares for number in range(1, shares + 1)]
        scanned = _mapped(
            self._scan_some, [self.files[a:b] for a, b in pairwise([0, *ends])], workers
        )
        self._summaries = {file: each for found, _ in scanned for file, each in found.items()}
        return [table for _, table in scanned]

    def _scan_some(self, files: list[str]) -> tuple[dict[str, Summary], PackedTable]:
        summaries = {}

        def words_of(file: str) -> set[bytes]:
            summaries[file], words = self._scan(file)
            return words

        return summaries, build_table(files, map(words_of, files))

    def _scan(self, file: str) -> tuple[Summary, set[bytes]]:
        """Return a file's summary and its distinct words. They depend only on its content."""
        text, problem = self._read(file)
        digest, words, parts = _digest(text, problem), words_in(text), _outline(text)
        if sum(bool(part[3]) for part in parts) <= _FEW_PARTS and words & _SCHEMA_SIGNS:
            tree = parse(text, Path(file))
            problem = tree if isinstance(tree, Problem) else None
        words.update(marks_in(text), [HAS_SHAPE.encode()] * any(part[7] for part in parts))
        return (digest, marshal.dumps(parts), problem), words

    def _read(self, file: str) -> tuple[bytes, Problem | None]:
        try:
            return load_source(file, self._overrides.get(file)), None
        except (OSError, SyntaxError, ValueError, LookupError) as error:
            reason = getattr(error, "strerror", None) or error
            return b"", Problem(Place(Path(file), 1), f"can't be read: {reason}")


def _parts(summary: Summary) -> list[Part]:
    return list(map(Part._make, marshal.loads(summary[1])))


def _folders(files: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in files:
        while (path := path.rpartition(os.sep)[0]) and path not in found:
            found.add(path)
    return found


def _workers() -> int:
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    return min(len(os.sched_getaffinity(0)), _MOST_WORKERS) if can_fork else 1


def _mapped(function: Callable[[list[str]], T], shares: list[list[str]], workers: int) -> list[T]:
    """Hand shares of files to forked processes, which inherit the function."""
    if workers > 1:
        from multiprocessing import get_context

        with suppress(OSError), get_context("fork").Pool(workers, _adopt, (function,)) as pool:
            return pool.map(_run_adopted, shares, chunksize=1)
    return list(map(function, shares))


def _adopt(function: Callable[[list[str]], Any]) -> None:
    global _adopted
    _adopted = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears it too, and ends its workers.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _run_adopted(files: list[str]) -> Any:
    return _adopted(files)


def _outline(text: bytes) -> list[tuple[Any, ...]]:
    return outline_of(text, is_whole=len(text) < SHORT_FILE)


def _digest(text: bytes, problem: Problem | None) -> str:
    return digest_of(text or repr(problem).encode())


def _stamp(file: str) -> int | None:
    """It is None for a file so new that it could change again within one tick of its clock."""
    try:
        status = os.stat(file)  # noqa: PTH116 (thousands of paths)
    except OSError:
        return None
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    tick = _SECOND // 20 if changed % _SECOND else 2 * _SECOND
    if changed > time.time_ns() - tick:
        return None
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
