"""Which files have a word. It is a few long byte strings, so that it loads at once."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import accumulate, filterfalse, repeat

# These are the files, the sorted words, the numbers of each word's files, and the offsets of both.
Tables = tuple[list[str], bytes, bytes, bytes, bytes]


def build_tables(files: list[str], words: Iterable[bytes]) -> Tables:
    """`words` has the distinct words of each file, between spaces."""
    found: dict[bytes, bytearray] = defaultdict(bytearray)
    for number, each in enumerate(words):
        # This adds the file to the list of each of its words, with no loop in Python.
        lists = map(found.__getitem__, each.split())
        deque(map(bytearray.extend, lists, repeat(_code(number))), 0)
    names = sorted(found)
    numbers = list(map(found.__getitem__, names))
    name_starts = array("I", accumulate(map((1).__add__, map(len, names)), initial=0))
    starts = array("I", accumulate(map(len, numbers), initial=0))
    return files, b"\n".join([*names, b""]), b"".join(numbers), bytes(name_starts), bytes(starts)


def _code(number: int) -> bytes:
    """A number is stored as a UTF-8 character, which a search can't find across two others."""
    return chr(number).encode(errors="surrogatepass")


class Index:
    """`recent` has the words of the files that have changed since the tables were built."""

    def __init__(self, tables: Tables, recent: Mapping[str, frozenset[str]]) -> None:
        self._files, self._names, self._numbers, name_starts, starts = tables
        self._name_starts = memoryview(name_starts).cast("I")
        self._starts = memoryview(starts).cast("I")
        self.recent = dict(recent)
        self._recent_words = set().union(*recent.values())  # Some may have gone since.
        self._listed = cache(self._files_in_tables)
        self._holding = cache(self._words_in_tables)

    def update(self, words: Mapping[str, frozenset[str]]) -> None:
        self.recent |= words
        self._recent_words.update(*words.values())

    def words_of(self, file: str) -> frozenset[str]:
        if file in self.recent or file not in self._files:
            return self.recent.get(file, frozenset())
        rows = _rows_with(self._numbers, self._starts, _code(self._files.index(file)))
        return frozenset(self._name(row).decode() for row in rows)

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
        rows = _rows_with(self._lower_names, self._name_starts, piece.encode())
        return [self._name(row).decode() for row in rows]

    def _files_in_tables(self, word: str) -> list[str]:
        name, rows = word.encode(errors="replace"), range(len(self._starts) - 1)
        row = bisect_left(rows, name, key=self._name)
        if row not in rows or self._name(row) != name:
            return []
        numbers = self._numbers[self._starts[row] : self._starts[row + 1]]
        return list(map(self._files.__getitem__, map(ord, numbers.decode(errors="surrogatepass"))))

    def _name(self, row: int) -> bytes:
        return self._names[self._name_starts[row] : self._name_starts[row + 1] - 1]

    @cached_property
    def _lower_names(self) -> bytes:
        return self._names.lower()


def _rows_with(table: bytes, starts: memoryview, text: bytes) -> Iterator[int]:
    row = -1
    while (at := table.find(text, starts[row + 1])) >= 0:
        row = bisect_right(starts, at) - 1
        yield row
