"""Find the rows that are not independent: near copies, and those that `--group` joins.

Rows are near copies if they differ in little, and what differs does not decide the label.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from schemalint.data.item import Item

# An input shows a file by its hash or its name. Rows with different files are never copies.
_FILE = re.compile(
    r"\[(?:image|pdf|bytes) \S+\]|(?<!\S)\S+\.(?:png|jpe?g|gif|webp|pdf|tiff?|txt|wav|mp3)\b"
)
_SIGNED = re.compile(
    r"\b(?i:(dear|hi|hello|thanks|thank you|regards|sincerely|cheers|i am|i'm|this is|name is))"
    r"[,!.]?(?:\s+[A-Z][^\W\dA-Z]+\b){1,3}(?=\s*(?:[,.(<\n]|$))"
)
_TOKEN = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]|#|[<>=+*%]|\w+(?:[-./:@+]+\w+)*")
_HAS_DIGIT = re.compile(r"\d").search
_AMOUNT = re.compile(r"\d{1,4}(?:[.:/]\d+)?[^\W\d]{0,3}|\d+\.\d\d?").fullmatch
# A number that follows one of these words is an identifier, however short it is.
_NUMBERED = {"#", "ref", "reference", "id", "no", "nr", "number", "ticket", "case", "order"}

_MOST_NEW_WORDS = 6  # that a row may have and its near copy lack
_BOILERPLATE_SHARE = 0.15
_LEADERS_FOR_A_WORD = 8  # This bounds the work for each row, whatever the size of the file.


@dataclass(frozen=True, slots=True)
class _Text:
    """An input without its identifiers: references, dates, addresses and signatures."""

    words: str
    amounts: str
    files: str


def input_digest(item: Item) -> str:
    """The same for inputs that differ only in letter case or spacing."""
    text = " ".join(item.input.casefold().split())
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def grouped(items: Sequence[Item]) -> list[Item]:
    """The items, each with its `family` and its `group`. Their order has no part in either."""
    digests = list(map(input_digest, items))
    copies = ([digests[index] for index in members] for members in _near_copies(items))
    family_of = _components(copies)
    families = [family_of.get(digest, digest) for digest in digests]
    groups = _with_owners(items, families)
    return [
        replace(item, family=family, group=group)
        for item, family, group in zip(items, families, groups, strict=True)
    ]


def _with_owners(items: Sequence[Item], families: list[str]) -> list[str]:
    """Give the rows of each owner one group.

    Owners are joined only through one whose rows are mostly copies of the others'. Otherwise a
    stock phrase such as "thank you" would join every customer to every other.
    """
    if not any(item.owner for item in items):
        return families
    owners = [
        hashlib.sha256(f"owner {item.owner}".encode()).hexdigest() if item.owner else family
        for item, family in zip(items, families, strict=True)
    ]
    spread = Counter(family for family, _ in set(zip(families, owners, strict=True)))
    links = []
    for rows in _by(owners.__getitem__, range(len(items))):
        shared = [families[row] for row in rows if spread[families[row]] > 1]
        if 2 * len(shared) > len(rows):
            links.append([owners[rows[0]], *shared])
    group_of = _components(links)
    return [group_of.get(owner, owner) for owner in owners]


def _near_copies(items: Sequence[Item]) -> Iterator[list[int]]:
    """Lists of the indexes of items that belong together. The lists may overlap."""
    texts = [_read(item.input) for item in items]
    wordings = _by(lambda row: (texts[row].words, texts[row].files), range(len(items)))
    distinctive = _distinctive_words([(texts[rows[0]].words, len(rows)) for rows in wordings])
    candidates = []
    for rows, words in zip(wordings, distinctive, strict=True):
        # If these words are all boilerplate, the numbers may be all that there is to go by.
        is_short = not words and len(texts[rows[0]].words.split()) < 5
        if not is_short and len(rows) < 0.9 * len(items):
            candidates.append((rows, words))

    def agree(rows: list[int]) -> bool:
        labels = [items[row].labels for row in rows if items[row].labels]
        return len(labels) > 1 and all(each == labels[0] for each in labels)

    for rows, _ in candidates:
        if len(rows) > 1 and agree(rows):
            yield rows
        elif len(rows) > 1:
            for same in _by(lambda row: texts[row].amounts, rows):
                if len(same) > 1 and _share_a_label([items[row] for row in same]):
                    yield same
    candidates.sort(key=lambda pair: texts[pair[0][0]].words)
    for cluster in _clusters([words for _, words in candidates]):
        for rows in _by(
            lambda row: texts[row].files, (r for c in cluster for r in candidates[c][0])
        ):
            if agree(rows):
                yield rows
            else:
                parts = _by(lambda row: repr(items[row].labels), rows)
                for part in _known_by_their_words(parts, texts):
                    yield from _by(lambda row: texts[row].amounts, part)


def _known_by_their_words(parts: list[list[int]], texts: list[_Text]) -> list[list[int]]:
    """Each part has one label. If two have the same words in common, the others decide it."""
    common = [
        frozenset.intersection(*(frozenset(texts[row].words.split()) for row in part))
        for part in parts
    ]
    counts = Counter(common)
    return [part for part, words in zip(parts, common, strict=True) if counts[words] == 1]


def _read(text: str) -> _Text:
    text = _SIGNED.sub(r"\1", text).casefold()
    words, amounts, previous = [], [], ""
    for token in _TOKEN.findall(text):
        if token.isalpha() or not (_HAS_DIGIT(token) or "@" in token or "://" in token):
            words.append(token)
        elif previous not in _NUMBERED and _AMOUNT(token):
            amounts.append(token)
        previous = token
    return _Text(" ".join(words), " ".join(amounts), " ".join(_FILE.findall(text)))


def _share_a_label(items: list[Item]) -> bool:
    """Whether some field has one label in most items. An item with no labels agrees with any."""
    labelled = [item.labels for item in items if item.labels]
    counts = Counter((name, json.dumps(row[name])) for row in labelled for name in row)
    return not labelled or max(counts.values()) > 0.6 * len(labelled)


def _distinctive_words(wordings: list[tuple[str, int]]) -> list[list[str]]:
    """The words of each text that are not boilerplate, the rarest first.

    A text comes with the number of rows that have it.
    """
    counts: Counter[str] = Counter()
    for text, rows in wordings:
        counts.update(list(set(text.split())) * rows)
    total = sum(rows for _, rows in wordings)
    most = min(total / 2, max(20, _BOILERPLATE_SHARE * total))
    rare = sorted((count, word) for word, count in counts.items() if count <= most)
    ranks = {word: rank for rank, (_, word) in enumerate(rare)}
    return [sorted(ranks.keys() & text.split(), key=ranks.__getitem__) for text, _ in wordings]


def _clusters(texts: list[list[str]]) -> list[list[int]]:
    """The indexes of texts that are much like one leader, so that no chain joins unlike ones.

    Two such texts must share one of their rarest words, so only those words are looked up.
    """
    leaders: defaultdict[str, list[int]] = defaultdict(list)
    clusters: defaultdict[int, list[int]] = defaultdict(list)
    for index, words in enumerate(texts):
        allowed = min(len(words) // 3, _MOST_NEW_WORDS)
        postings = [leaders[word] for word in words[: allowed + 2]]
        own = set(words)
        for leader, _ in Counter(chain.from_iterable(postings)).most_common(3):
            shared = len(own.intersection(texts[leader]))
            new = max(len(words), len(texts[leader])) - shared
            if shared >= 3 and new <= min(shared // 2, _MOST_NEW_WORDS):
                clusters[leader].append(index)
                break
        else:
            for posting in postings:
                posting.append(index)
                del posting[:-_LEADERS_FOR_A_WORD]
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
