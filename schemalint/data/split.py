"""Splits the items once, by seed, into search and held-out sets."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mode

from schemalint.data.groups import input_digest as input_digest
from schemalint.data.item import Item
from schemalint.errors import SchemalintError

MIN_ITEMS = 30
MIN_CALLS = 90


@dataclass(frozen=True)
class Split:
    search: list[Item]
    example: Item  # may be shown in a description, so it is never scored
    holdout: list[Item]


def shuffled(items: Sequence[Item], seed: int) -> list[Item]:
    """Items that are independent of each other, in an order that the rows' order has no part in.

    No two are near copies or have the same owner. Counting both would overstate the evidence.
    """

    def place(digest: str) -> bytes:
        return hashlib.sha256(f"{seed}:{digest}".encode()).digest()

    copies: defaultdict[str, list[Item]] = defaultdict(list)
    for item in items:
        copies[input_digest(item)].append(item)
    usual = [(digest, _most_usual(copies[digest])) for digest in sorted(copies, key=place)]
    chosen: dict[str, Item] = {}
    owners: set[str] = set()
    for digest, item in sorted(usual, key=lambda pair: not pair[1].labels):
        family = item.family or digest
        if family not in chosen and item.owner not in owners:
            chosen[family] = item if item.group in ("", family) else replace(item, group=family)
            owners.update([item.owner] if item.owner else [])
    if len(chosen) < MIN_ITEMS:
        once = " (near copies and rows of one --group count once)" * (len(chosen) < len(copies))
        raise SchemalintError(
            f"too few items: the data has {len(chosen)} distinct labelled inputs{once}, "
            f"and a search needs at least {MIN_ITEMS}; add labelled rows, "
            "or pass --teacher MODEL to label the others"
        )
    return [chosen[family] for family in sorted(chosen, key=place)]


def _most_usual(copies: list[Item]) -> Item:
    if len(copies) == 1:
        return copies[0]
    labels = [json.dumps(item.labels) for item in copies]
    return copies[labels.index(mode(sorted(labels)))]


def split(items: Sequence[Item], held_out: int) -> Split:
    search = list(items[held_out:])
    example = min(search[-10:], key=lambda item: len(item.input))
    search.remove(example)
    return Split(search, example, list(items[:held_out]))
