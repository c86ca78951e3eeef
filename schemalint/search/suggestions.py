"""Edits that are derived in mid-search, as plain data that every worker and resume agrees on."""

import re
from collections.abc import Mapping

from pydantic import BaseModel

from schemalint.edits import Edit
from schemalint.search.history import History

ENOUGH_TO_SCORE = 40  # search items
QUOTED_WORDS = 8  # in a row, for a text to count as quoting a longer input


class Suggestion(BaseModel):
    """One candidate's edits."""

    edits: list[Edit]
    family: str  # a key of derived.toml
    origin: str
    reason: str
    title: str = ""  # what a description holds, in words that quote no input
    quotes: bool = False


class Derived(BaseModel):
    """All that was found after one round."""

    suggestions: list[Suggestion] = []
    quoted: list[int] = []  # search items
    proposer_calls: int = 0
    proposer_failure: str | None = None


class Quotations:
    """Hands out search items for edits to quote. An item is quoted or scored, and never both."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._scored = {index for candidate in history.candidates for index in candidate.outcomes}
        self.taken = set(history.quoted)
        items = len(history.items)
        self._most = items // 2 if items >= 2 * ENOUGH_TO_SCORE else items // 3

    def take(self, *indices: int) -> bool:
        """All of them or none."""
        if not indices:
            return True
        fits = len(self.taken.union(indices)) <= self._most
        if self._history.space.restrictions.may_quote and fits and self._scored.isdisjoint(indices):
            self.taken.update(indices)
            return True
        return False

    def found_in(self, text: str) -> list[int]:
        """The items that a text repeats, among those that its writer may have seen."""
        words, items = _words(text), self._history.items
        runs = {
            " ".join(words[at : at + QUOTED_WORDS]) for at in range(len(words) - QUOTED_WORDS + 1)
        }

        def is_quoted(index: int) -> bool:
            own = " ".join(_words(items[index].input))
            is_whole = " " in own and f" {own} " in f" {' '.join(words)} "
            return is_whole or any(run in own for run in runs)

        return list(filter(is_quoted, sorted({*self._history.examples, *self._scored})))


def with_lines(description: str | None, lines: Mapping[str, str]) -> str:
    """The description with a "key: text" line for each key, in place of any that it has."""
    kept = (description or "").splitlines()
    for key, text in lines.items():
        place = next((n for n, line in enumerate(kept) if line.startswith(f"{key}: ")), len(kept))
        kept[place : place + 1] = [f"{key}: {text}"]
    return "\n".join(kept)


def _words(text: str) -> list[str]:
    """Each Chinese or Japanese character counts as a word."""
    return re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold())
