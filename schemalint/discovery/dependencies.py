"""What a result depends on, so that a change to the source spoils only the results that saw it.

A result depends on facts, such as the text of one function or the list of the files with a word.
A fact is known by a hash of its name. If two collide, a result is worked out again needlessly.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast
from zlib import crc32

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

# These facts are about a part of a file: its text, its line, and which methods it has.
TEXT, LINE, METHODS = range(3)
# These are about a word in a file: whether the file has it, where it stands, and where it is bound
# at the top level or in a class.
PRESENCE, USES, GLOBAL, MEMBER = range(3, 7)
# These are about a file: all of its text, and whether it is broken.
CONTENT, FAULT = range(7, 9)
# These are about the project: the files with a word, the words with a piece, the modules with a
# name, and the list of its files of one kind.
FILES, WORDS, MODULES, LISTING = range(9, 13)
COUNT = 13  # This, plus a number, is whether at most that many files have a word.


def fact(kind: int, name: str = "", file: int = 0) -> int:
    """`file` is the `file_number` of the file that the fact is about."""
    return crc32(name.encode(errors="replace"), file + kind)


def file_number(file: str) -> int:
    return crc32(file.encode(errors="replace"))


class Dependencies:
    """It collects the facts that the computation in progress has used."""

    def __init__(self) -> None:
        self.facts: set[int] = set()
        self.broken: dict[int, str] = {}  # These are the `FAULT` facts, with their files.

    def memo(self, function: F) -> F:
        """As `functools.cache`, but whoever gets a stored result takes on its facts too."""
        known: dict[tuple[Any, ...], tuple[Any, tuple[int, ...]]] = {}

        def call(*arguments: Any) -> Any:
            if (entry := known.get(arguments)) is not None:
                self.facts.update(entry[1])
                return entry[0]
            outer = self.facts
            self.facts = set()
            facts = self.facts
            try:
                result = function(*arguments)
            finally:
                outer |= facts
                self.facts = outer
            known[arguments] = result, tuple(facts)
            return result

        return cast(F, call)

    def apart(self, function: Callable[..., T], *arguments: Any) -> tuple[T, set[int]]:
        """Return a function's result and its facts, which the caller does not take on."""
        outer, self.facts = self.facts, set()
        try:
            return function(*arguments), self.facts
        finally:
            self.facts = outer
