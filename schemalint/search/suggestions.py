"""Edits that are derived in mid-search, as plain data that every worker and resume agrees on."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from schemalint.compare.result import EditEvidence
from schemalint.edits import Edit
from schemalint.search.history import History
from schemalint.search.privacy import Privacy, identifiers

ENOUGH_TO_SCORE = 40  # search items
# A text may be cut short here, which keeps its point and drops its examples.
_CLAUSE_END = re.compile(r"(?<=[.;!?]) |,? \(?(?:such as|like|e\.g\.|for example)| \(", re.I)


class Suggestion(BaseModel):
    """One option for a field, or for a class."""

    edits: list[Edit]
    family: str  # a key of priors.toml
    origin: str
    reason: str
    title: str = ""  # what a description holds, in words that quote no input
    quotes: bool = False
    tools: list[str] = []  # It is meant to mend the choice on these tools' requests.


class Derived(BaseModel):
    """All that was found after one round."""

    suggestions: list[Suggestion] = []
    wrong: list[tuple[str, str]] = []  # the fields that go wrong, by class and attribute
    quoted: list[int] = []  # search items
    wanted_to_quote: bool = False
    proposer_calls: int = 0
    proposer_failure: str | None = None


class Quotations:
    """Hands out search items for edits to quote. An item is quoted or scored, and never both."""

    def __init__(self, history: History, privacy: Privacy) -> None:
        self._may_quote, self._privacy = history.space.restrictions.may_quote, privacy
        self.were_wanted = False
        self._scored = {index for candidate in history.candidates for index in candidate.outcomes}
        self.taken = set(history.quoted)
        items = len(history.items)
        self._most = items // 2 if items >= 2 * ENOUGH_TO_SCORE else items // 3

    def take(self, *indices: int) -> bool:
        """All of them or none."""
        if not indices:
            return True
        self.were_wanted = True
        fits = len(self.taken.union(indices)) <= self._most
        if self._may_quote and fits and self._scored.isdisjoint(indices):
            self.taken.update(indices)
            return True
        return False

    def usable_part(self, text: str) -> tuple[str, bool]:
        """The longest start of a model's text that an edit may hold, and whether that quotes."""
        ends = [len(text), *reversed([end.start() for end in _CLAUSE_END.finditer(text)])]
        for part in (text[:end] for end in ends):
            quoted, is_personal = self._privacy.quoted_by(part), bool(identifiers(part))
            if self.take(*quoted) and (self._may_quote or not is_personal):
                return part, bool(quoted) or is_personal
        return "", False


def what_is_quoted(evidence: Sequence[EditEvidence]) -> str | None:
    """What these edits would put into source code of the user's inputs, if anything."""
    edits = [each.edit for each in evidence if each.quotes_input]
    if not edits:
        return None
    text = "\n".join(getattr(edit, "description", None) or "" for edit in edits)
    counts = Counter(identifiers(text).values())
    among = "".join(f" It holds {kind}: {count}." for kind, count in counts.items())
    return (
        f"The rewrite quotes your inputs, in the description of {', '.join(e.path for e in edits)}."
        f"{among} Read it before you commit it, since all who see the source will see that text."
    )


def with_lines(description: str | None, lines: Mapping[str, str]) -> str:
    """The description with a "key: text" line for each key, in place of any that it has."""
    kept = (description or "").splitlines()
    for key, text in lines.items():
        place = next((n for n, line in enumerate(kept) if line.startswith(f"{key}: ")), len(kept))
        kept[place : place + 1] = [f"{key}: {text}"]
    return "\n".join(kept)
