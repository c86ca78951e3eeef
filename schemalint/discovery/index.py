"""Which files have a word. It is a few long byte strings, so that it loads at once."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import accumulate, chain, filterfalse, repeat

FILES_IN_A_TABLE = 1000  # Workers build the tables, and a small one is quicker to build.
# These are some files, their sorted words, the numbers of each word's files, and offsets of both.
PackedTable = tuple[list[str], bytes, bytes, bytes, bytes]


def build_table(files: list[str], words: Iterable[Collection[bytes]]) -> PackedTable:
    """`words` has the distinct words of each file."""
    found: dict[bytes, bytes] = {}
    for number, each in enumerate(words):
        # This adds the file to the list of each of its words, with no loop in Python.
        longer = map(bytes.__add__, map(found.get, each, repeat(b"")), repeat(_code(number)))
        found.update(zip(each, longer, strict=True))
    names = sorted(found)
    numbers = list(map(found.__getitem__, names))
    name_starts = array("I", accumulate(map((1).__add__, map(len, names)), initial=0))
    starts = array("I", accumulate(map(len, numbers), initial=0))
    return files, b"\n".join([*names, b""]), b"".join(numbers), bytes(name_starts), bytes(starts)


def _code(number: int) -> bytes:
    """A number is stored as a UTF-8 character, which a search can't find across two others."""
    return chr(number).encode()


class _Table:
    def __init__(self, packed: PackedTable) -> None:
        self._files, self._names, self._numbers, name_starts, starts = packed
        self._name_starts = memoryview(name_starts).cast("I")
        self._starts = memoryview(starts).cast("I")

    def files_with(self, name: bytes) -> Iterable[str]:
        rows = range(len(self._starts) - 1)
        row = bisect_left(rows, name, key=self._name)
        if row not in rows or self._name(row) != name:
            return ()
        numbers = self._numbers[self._starts[row] : self._starts[row + 1]]
        return map(self._files.__getitem__, map(ord, numbers.decode()))

    def words_of(self, file: str) -> Iterable[bytes]:
        if file not in self._files:
            return ()
        code = _code(self._files.index(file))
        return map(self._name, _rows_with(self._numbers, self._starts, code))

    def words_with(self, piece: str) -> Iterable[bytes]:
        return map(self._name, _rows_with(self._lower_names, self._name_starts, piece.encode()))

    def _name(self, row: int) -> bytes:
        return self._names[self._name_starts[row] : self._name_starts[row + 1] - 1]

    @cached_property
    def _lower_names(self) -> bytes:
        return self._names.lower()


class Index:
    """`recent` has the words of the files that have changed since the tables were built."""

    def __init__(self, tables: list[PackedTable], recent: Mapping[str, frozenset[str]]) -> None:
        self._tables = list(map(_Table, tables))
        self.recent = dict(recent)
        self._recent_words: set[str] = set().union(*recent.values())  # Some may have gone since.
        self._listed = cache(self._files_in_tables)
        self._holding = cache(self._words_in_tables)

    def update(self, words: Mapping[str, frozenset[str]]) -> None:
        self.recent |= words
        self._recent_words.update(*words.values())

    def words_of(self, file: str) -> frozenset[str]:
        if file in self.recent:
            return self.recent[file]
        return frozenset(name.decode() for table in self._tables for name in table.words_of(file))

    def words_with(self, piece: str) -> list[str]:
        """Return at least the words that hold a piece in lower case, whatever their own case."""
        recent = (word for word in self._recent_words if piece in word.lower())
        return sorted({*self._holding(piece), *recent})

    def files_with(self, word: str) -> list[str]:
        files = self._listed(word)
        if word not in self._recent_words and self.recent.keys().isdisjoint(files):
            return files
        recent = (file for file, words in self.recent.items() if word in words)
        return sorted([*filterfalse(self.recent.__contains__, files), *recent])

    def _words_in_tables(self, piece: str) -> list[str]:
        return [name.decode() for table in self._tables for name in table.words_with(piece)]

    def _files_in_tables(self, word: str) -> list[str]:
        name = word.encode(errors="replace")
        return list(chain.from_iterable(table.files_with(name) for table in self._tables))


def _rows_with(table: bytes, starts: memoryview, text: bytes) -> Iterator[int]:
    row = -1
    while (at := table.find(text, starts[row + 1])) >= 0:
        row = bisect_right(starts, at) - 1
        yield row
