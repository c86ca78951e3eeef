"""Choose by seed which items are searched on, held out, scored or shown as examples."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from statistics import mode

from schemalint.data.groups import input_digest
from schemalint.data.item import Item
from schemalint.errors import SchemalintError
from schemalint.targets.tools import TOOL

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
        return sha256(f"{seed}:{digest}".encode()).digest()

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
    search = _by_turns(search) if example.wants_calls else search
    return Split(search, example, list(items[:held_out]))


def _by_turns(items: Sequence[Item]) -> list[Item]:
    """Any stretch of them has each tool in its due share, so that a short look misses none."""
    by_tool = defaultdict(list)
    for item in items:
        by_tool[item.labels.get(TOOL, "")].append(item)
    places = {x.row: (n + 0.5) / len(own) for own in by_tool.values() for n, x in enumerate(own)}
    return sorted(items, key=lambda item: places[item.row])


def draw(
    items: Sequence[Item],
    *,
    examples: int,
    limit: int | None,
    seed: int,
    by_columns: Sequence[str] | None = None,
) -> tuple[list[Item], list[Item]]:
    """The items to score, in the file's order, and the examples. No group is among both.

    They come from the two ends of one shuffle, so a larger limit keeps the items of a smaller one.
    With `by_columns`, the shuffle goes by those cells and not by the positions of the rows.
    """
    if by_columns is None:
        shuffled = random.Random(seed).sample(items, len(items))
    else:
        shuffled = _by_content(items, by_columns, seed)
    shown: dict[str, Item] = {}
    reasoned_last = sorted(shuffled, key=lambda item: item.reasoning is not None)
    for item in reversed(reasoned_last):
        if len(shown) == examples:
            break
        if item.labels:
            shown.setdefault(item.family or item.input, item)
    owners = {item.owner for item in shown.values() if item.owner}
    scored = [i for i in shuffled if (i.family or i.input) not in shown and i.owner not in owners]
    scored = scored[:limit]
    if not scored:
        raise SchemalintError(f"--shots {examples} leaves none of the {len(items)} items to score")
    if len(shown) < examples:
        raise SchemalintError(f"--shots {examples} needs as many labelled rows: ask for fewer")
    return sorted(scored, key=lambda item: item.row), list(shown.values())


def _by_content(items: Sequence[Item], columns: Sequence[str], seed: int) -> list[Item]:
    """A shuffle in which adding, removing or moving a row leaves the others in their order."""
    copies: Counter[bytes] = Counter()

    def place(item: Item) -> bytes:
        content = "\n".join(sorted(map(item.text, columns))).encode(errors="replace")
        copies[key := sha256(content).digest()] += 1
        return sha256(b"%d %d %b" % (seed, copies[key], key)).digest()

    return sorted(items, key=place)
