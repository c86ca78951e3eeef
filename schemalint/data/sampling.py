"""Which items are scored, and which are shown to the model as worked examples."""

import random
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

from schemalint.data.item import Item
from schemalint.errors import SchemalintError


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
