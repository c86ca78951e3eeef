"""Tells what several unrelated items share from what belongs to one of them.

An edit ends up in source code, which many more people read than the data.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from spellchecker import SpellChecker

from schemalint.data.item import Item

SEVERAL = 3  # unrelated items
QUOTED_WORDS = 4  # So many words in a row are a quotation, however ordinary each is.
_EVERYDAY = 20_000  # The dictionary counts a few thousand words more often than this.
_CJK = "\u3040-\u9fff"  # Each Chinese or Japanese character counts as a word.
_WORD = re.compile(rf"[{_CJK}]|[^\W_{_CJK}]+")
_DATE = re.compile(r"\b(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})\b")
_ADDRESS = re.compile(r"@|\w[./_]\w")  # an e-mail or web address, a handle or a file's name
_IDENTIFIERS = {
    "e-mail addresses": re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"),
    "web addresses": re.compile(r"\b(?:https?://|www\.)\S+"),
    "street addresses": re.compile(
        r"\b\d+\w?,? (?:[^\W\d]+ ){1,3}(?:street|st|road|rd|avenue|ave|lane|drive|boulevard|blvd)\b"
        r"|\b\w+(?:stra(?:ss|ß)e|str\.|straat|gatan|weg|vej) \d+|\b\d+,? (?:rue|calle|rua) \w+"
        r"|(?-i:\b\d+\w?,? (?:[A-Z][a-z]+|\d+[a-z]{2}) [A-Z][a-z]+)"  # 5 Elm Close
        r"|(?-i:\b(?:Via|Calle|Rua|Avenida|Box) (?:\w+ ){0,3}\d+|\b[A-Z]{1,2}\d\w? \d[A-Z]{2}\b)",
        re.I,
    ),
    "phone or account numbers": re.compile(r"\d(?:[ ()./-]{0,2}\d){6,}|\d{5,}|[A-Z]{2}-?\d{4,}"),
}
# An account may have any form, so an item's text of this many digits is private, unless a year.
_MOST_DIGITS = 3
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def texts_in(value: Any) -> Iterator[str]:
    """The texts and numbers in JSON data."""
    if isinstance(value, dict | list):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from texts_in(entry)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _is_number(text: str) -> bool:
    return sum(map(str.isdigit, _YEAR.sub("", text))) > _MOST_DIGITS


def identifiers(text: str) -> dict[str, str]:
    """Each address, phone number and account number in a text, with its kind."""
    found, text = dict[str, str](), _DATE.sub(" ", text)
    for kind, pattern in _IDENTIFIERS.items():
        found |= dict.fromkeys(pattern.findall(text), kind)
        text = pattern.sub(" ", text)
    return found


class Privacy:
    """It knows the items that edits are derived from, by their places among the search items."""

    def __init__(self, items: Mapping[int, Item], asked: Mapping[int, str], schema: Any) -> None:
        self._items = items
        self._public = _phrase(words_of(json.dumps(schema, ensure_ascii=False)))
        self._texts: dict[int, str] = {}
        self._wholes: dict[int, set[str]] = {}
        self._identifiers: dict[int, Collection[str]] = {}
        self._holders: defaultdict[str, set[int]] = defaultdict(set)
        self._capitalised: set[str] = set()
        self._lower_case: set[str] = set()
        copied: defaultdict[str, list[bool]] = defaultdict(list)
        for index, item in items.items():
            inputs = dict.fromkeys([item.input, asked.get(index, "")])
            parts = [*inputs, *texts_in(item.labels)]
            phrases = [_phrase(words_of(part)) for part in parts]
            self._texts[index] = "|".join(phrases)
            for label in filter(_capitalised, texts_in(item.labels)):
                copied[label].append(_phrase(words_of(label)) in "|".join(phrases[: len(inputs)]))
            self._wholes[index] = {phrase for phrase in phrases if len(phrase.strip()) > 2}
            self._identifiers[index] = identifiers("\n".join(parts))
            for word in self._texts[index].split():
                self._holders[word].add(index)
            for text in inputs:
                self._capitalised.update(_capitalised(text))
                # An address spells a name in lower case, which does not make it a common word.
                prose = " ".join(part for part in text.split() if not _ADDRESS.search(part))
                self._lower_case.update(filter(str.islower, _WORD.findall(prose)))
        # A label such as "Mark Brown" is a name if each of its inputs has it, in whatever case.
        names = (_WORD.findall(label) for label, is_copied in copied.items() if all(is_copied))
        pairs = [p for words in names for p in _runs(words, 2) if all(w[0].isupper() for w in p)]
        self._named = {_phrase(pair).casefold() for pair in pairs}
        self._in_names = {word.casefold() for pair in pairs for word in pair}
        # One that most items hold, such as the company's own address, relates nobody.
        counts = Counter(each for found in self._identifiers.values() for each in found)
        self._everyones = {each for each, count in counts.items() if count > len(items) / 2}

    def are_unrelated(self, indices: Iterable[int]) -> bool:
        """Whether several of these items have no group, address or number in common."""
        count, seen = 0, set[object]()
        for index in sorted(indices):
            ties = {(self._items[index].group or index,), *self._identifiers[index]}
            count += seen.isdisjoint(ties - self._everyones)
            seen |= ties
            if count == SEVERAL:
                return True
        return False

    def may_list(self, value: Any, holders: Iterable[int]) -> bool:
        """Whether an edit may name a label's value, or a word, that these items hold."""
        text = str(value)
        has_name = any(self._is_full_name(pair) for pair in _runs(words_of(text), 2))
        is_private = has_name or identifiers(text) or _is_number(text)
        return self.are_unrelated(holders) and not is_private

    def is_name(self, word: str) -> bool:
        """Whether it is a part of a name in a label, or the inputs always give it a capital."""
        is_named = word in self._in_names and not _is_everyday(word)
        return is_named or (word in self._capitalised and word not in self._lower_case)

    def quoted_by(self, text: str) -> set[int]:
        """The items whose own names, numbers, values or phrases the text repeats."""
        words, found = words_of(text), set[int]()
        names = _capitalised(text) - self._lower_case
        rare = {word for word in words if not self.are_unrelated(self._holders.get(word, ()))}
        suspects = [[word] for word in rare if word in names or not self._is_ordinary(word)]
        # The dictionary has many names, so two of its less common words together are suspect too.
        odd = {word for word in rare if not _is_everyday(word)}
        suspects += [pair for pair in _runs(words, 2) if odd.issuperset(pair) or _is_cjk(pair)]
        suspects += _runs(words, QUOTED_WORDS)
        own = _phrase(words)
        wholes = {whole for each in self._wholes.values() for whole in each if whole in own}
        for phrase in {*map(_phrase, suspects), *wholes}:
            if phrase not in self._public and not self.are_unrelated(holders := self._with(phrase)):
                found |= holders
        private = [*filter(self._is_full_name, _runs(words, 2))]
        in_names = self._in_names.intersection(words)
        private += [[word] for word in in_names if word in _capitalised(text)]
        private += [[word] for word in in_names if word not in _dictionary()]
        private += [words_of(part) for part in text.split() if _is_number(part)]
        for phrase in map(_phrase, private):
            found |= set() if phrase in self._public else self._with(phrase)
        return found

    def _with(self, phrase: str) -> set[int]:
        holders = set.intersection(*(self._holders.get(word, set()) for word in phrase.split()))
        return {index for index in holders if phrase in self._texts[index]}

    def _is_ordinary(self, word: str) -> bool:
        return len(word) < 3 or (word in _dictionary() and not self.is_name(word))

    def _is_full_name(self, pair: list[str]) -> bool:
        """A person or a place stays private, however many items name it."""
        phrase = _phrase(pair)
        is_unusual = all(word not in self._lower_case and word.isalpha() for word in pair)
        is_name = (is_unusual and self.is_name(pair[1])) or phrase in self._named
        return is_name and phrase not in self._public and bool(self._with(phrase))


@cache
def _dictionary() -> Mapping[str, int]:
    """English words, with how often each is used."""
    return SpellChecker().word_frequency.dictionary


def _is_everyday(word: str) -> bool:
    return _dictionary().get(word, 0) >= _EVERYDAY


def _capitalised(text: str) -> set[str]:
    """The words that start with a capital letter, and do not start a sentence."""
    sentences = (_WORD.findall(sentence)[1:] for sentence in re.split(r"[.!?]\s", text))
    return {word.casefold() for words in sentences for word in words if word[0].isupper()}


def _runs(words: list[str], length: int) -> list[list[str]]:
    return [words[at : at + length] for at in range(len(words) - length + 1)]


def _phrase(words: Iterable[str]) -> str:
    """With a space at each end, so that one phrase is found in another by whole words."""
    return f" {' '.join(words)} "


def _is_cjk(words: list[str]) -> bool:
    return re.fullmatch(f"[{_CJK}]+", "".join(words)) is not None
