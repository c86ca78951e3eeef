"""Find the rows that are not independent: near copies, and those that `--group` joins.

Rows are near copies if they differ in little, and what differs does not decide the label.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, filterfalse, pairwise
from typing import Any, NamedTuple

from schemalint.data.item import Item

# An input shows a file by its hash or its name. Rows with different files are never copies.
_EXTENSION = r"\.(?:png|jpe?g|gif|webp|pdf|tiff?|txt|wav|mp3)\b"
_FILE = re.compile(rf"\[(?:image|pdf|bytes) \S+\]|(?<!\S)\S+{_EXTENSION}")
_NAME = r"\s[A-Z][^\W\dA-Z]+\b"
_END = r"(?=\s*(?:[,.(<\n]|$))"
_SIGNED = re.compile(
    r"\b(?i:(dear|hi|hello|thanks|thank you|regards|sincerely|cheers|i am|i'm|this is|name is))"
    rf"[,!.]?(?:\s*{_NAME}){{1,3}}{_END}"
)
_CODE = re.compile(
    r"(#|\b(?i:ref|reference|id|code|booking|order|ticket|case|pnr)\W{1,3})[A-Z]{5,}\b"
)
# These are much quicker to look for, and rule out most texts.
_HAS_EXTENSION = re.compile(_EXTENSION).search
_HAS_NAME = re.compile(_NAME + _END).search
_HAS_CAPITALS = re.compile("[A-Z][A-Z]{4}").search
_TOKEN = re.compile(r"[\u3040-\u9fff\uac00-\ud7af#<>=+*%]|\w+(?:[-./:@+]+\w+)*")
_IS_IDENTIFIER = re.compile(r"\d|@|://").search
_AMOUNT = re.compile(r"\d{1,4}(?:[.:/]\d+)?[^\W\d]{0,3}|\d+\.\d\d?").fullmatch
# A number that follows one of these words is an identifier, however short it is.
_NUMBERED = {"#", "ref", "reference", "id", "no", "nr", "number", "ticket", "case", "order"}

_MOST_NEW_WORDS = 6  # that a row may have and its near copy lack
_BOILERPLATE_SHARE = 0.15
_LEADERS_FOR_A_WORD = 8  # This bounds the work for each row, whatever the size of the file.


class _Text(NamedTuple):
    """An input, and its words without identifiers: references, dates, addresses and signatures."""

    text: str
    words: tuple[str, ...]
    files: tuple[str, ...]

    @property
    def amounts(self) -> tuple[str, ...]:
        pairs = pairwise(["", *_TOKEN.findall(self.text)])
        return tuple(token for before, token in pairs if _AMOUNT(token) and before not in _NUMBERED)


def input_digest(item: Item) -> str:
    """The same for inputs that differ only in letter case or spacing."""
    return _digest(item.input)


def _digest(text: str) -> str:
    return hashlib.sha256(" ".join(text.casefold().split()).encode(errors="replace")).hexdigest()


def grouped(items: Sequence[Item]) -> list[Item]:
    """Copies of the items, each with its `family` and its `group`."""
    inputs, labels = [item.input for item in items], [item.labels for item in items]
    found = zip(items, *find_groups(inputs, labels, [item.owner for item in items]), strict=True)
    return [replace(item, family=family, group=group) for item, family, group in found]


def find_groups(
    inputs: Sequence[str], labels: Sequence[dict[str, Any]], owners: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The family and the group of each row. The order of the rows has no part in either."""
    digests = list(map(_digest, inputs))
    copies = _near_copies(list(map(_read, inputs)), labels)
    family_of = _components([digests[row] for row in rows] for rows in copies)
    families = list(map(family_of.get, digests, digests))
    return families, _with_owners(owners, families) if any(owners) else families


def _with_owners(names: Sequence[str], families: list[str]) -> list[str]:
    """Give the rows of each owner one group.

    Owners are joined only through one whose rows are mostly copies of the others'. Otherwise a
    stock phrase such as "thank you" would join every customer to every other.
    """
    owners = [
        hashlib.sha256(f"owner {name}".encode()).hexdigest() if name else family
        for name, family in zip(names, families, strict=True)
    ]
    spread = Counter(family for family, _ in set(zip(families, owners, strict=True)))
    links = []
    for rows in _by(owners.__getitem__, range(len(owners))):
        shared = [families[row] for row in rows if spread[families[row]] > 1]
        if 2 * len(shared) > len(rows):
            links.append([owners[rows[0]], *shared])
    group_of = _components(links)
    return [group_of.get(owner, owner) for owner in owners]


def _near_copies(texts: list[_Text], labels: Sequence[dict[str, Any]]) -> Iterator[list[int]]:
    """Lists of the indexes of rows that belong together. The lists may overlap."""
    wordings = _by(lambda row: (texts[row].words, texts[row].files), range(len(texts)))
    distinctive = _distinctive_words([(texts[rows[0]].words, len(rows)) for rows in wordings])
    candidates = []
    for rows, words in zip(wordings, distinctive, strict=True):
        # If these words are all boilerplate, the numbers may be all that there is to go by.
        is_short = not words and len(texts[rows[0]].words) < 5
        if not is_short and len(rows) < 0.9 * len(texts):
            candidates.append((rows, words))

    def agree(rows: list[int]) -> bool:
        given = [labels[row] for row in rows if labels[row]]
        return len(given) > 1 and all(each == given[0] for each in given)

    for rows, _ in candidates:
        if len(rows) > 1 and agree(rows):
            yield rows
        elif len(rows) > 1:
            for same in _by(lambda row: texts[row].amounts, rows):
                if len(same) > 1 and _share_a_label([labels[row] for row in same if labels[row]]):
                    yield same
    candidates.sort(key=lambda pair: texts[pair[0][0]].words)
    for cluster in _clusters([words for _, words in candidates]):
        members = (row for each in cluster for row in candidates[each][0])
        for rows in _by(lambda row: texts[row].files, members):
            if agree(rows):
                yield rows
            else:
                parts = _by(lambda row: repr(labels[row]), rows)
                for part in _known_by_their_words(parts, texts):
                    yield from _by(lambda row: texts[row].amounts, part)


def _known_by_their_words(parts: list[list[int]], texts: list[_Text]) -> list[list[int]]:
    """Each part has one label. If two have the same words in common, the others decide it."""
    common = [
        frozenset.intersection(*(frozenset(texts[row].words) for row in part)) for part in parts
    ]
    counts = Counter(common)
    return [part for part, words in zip(parts, common, strict=True) if counts[words] == 1]


def _read(text: str) -> _Text:
    if not text[1:].islower():
        text = _CODE.sub(r"\1", text) if _HAS_CAPITALS(text) else text
        text = _SIGNED.sub(r"\1", text) if _HAS_NAME(text) else text
    text = text.casefold()
    files = _FILE.findall(text) if "[" in text or _HAS_EXTENSION(text) else ()
    return _Text(text, tuple(chain.from_iterable(map(_words, text.split()))), tuple(files))


@lru_cache(maxsize=1 << 16)
def _words(chunk: str) -> tuple[str, ...]:
    return tuple(filterfalse(_IS_IDENTIFIER, _TOKEN.findall(chunk)))


def _share_a_label(labelled: list[dict[str, Any]]) -> bool:
    """Whether some field has one label in most of the labelled rows, or there are none."""
    counts = Counter((name, json.dumps(row[name])) for row in labelled for name in row)
    return not labelled or max(counts.values()) > 0.6 * len(labelled)


def _distinctive_words(wordings: list[tuple[tuple[str, ...], int]]) -> list[tuple[int, ...]]:
    """The words of each text that are not boilerplate, as their ranks from the rarest.

    A text comes with the number of rows that have it.
    """
    counts = Counter(chain.from_iterable([*set(text)] * rows for text, rows in wordings))
    total = sum(rows for _, rows in wordings)
    most = min(total / 2, max(20, _BOILERPLATE_SHARE * total))
    rare = sorted((count, word) for word, count in counts.items() if count <= most)
    rank = {word: rank for rank, (_, word) in enumerate(rare, 1)}.get
    return [tuple(sorted({*filter(None, map(rank, text))})) for text, _ in wordings]


def _clusters(texts: list[tuple[int, ...]]) -> list[list[int]]:
    """The indexes of texts that are much like one leader, so that no chain joins unlike ones.

    Two such texts must share one of their rarest words, so only those words are looked up.
    """
    leaders: defaultdict[int, deque[int]] = defaultdict(lambda: deque(maxlen=_LEADERS_FOR_A_WORD))
    clusters: defaultdict[int, list[int]] = defaultdict(list)
    for index, words in enumerate(texts):
        postings = [leaders[word] for word in words[: min(len(words) // 3, _MOST_NEW_WORDS) + 2]]
        found, own = list(chain.from_iterable(postings)), set(words)
        if len(set(found)) < len(found):  # Those that share the most of these words come first.
            found = sorted(counts := Counter(found), key=counts.__getitem__, reverse=True)
        for leader in found[:3]:
            shared = len(own.intersection(other := texts[leader]))
            if shared >= 3 and max(len(own), len(other)) - shared <= min(
                shared // 2, _MOST_NEW_WORDS
            ):
                clusters[leader].append(index)
                break
        else:
            for posting in postings:
                posting.append(index)
    return [[leader, *members] for leader, members in clusters.items()]


def _by(key: Callable[[int], Hashable], rows: Iterable[int]) -> list[list[int]]:
    parts = defaultdict(list)
    for row in rows:
        parts[key(row)].append(row)
    return list(parts.values())


def _components(links: Iterable[list[str]]) -> dict[str, str]:
    """For each name in the lists, the least name that they connect it to."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while (parent := parents.setdefault(name, name)) != name:
            parents[name] = name = parents[parent]
        return name

    for names in links:
        roots = set(map(root, names))
        parents.update(dict.fromkeys(roots, min(roots)))
    return {name: root(name) for name in parents}
