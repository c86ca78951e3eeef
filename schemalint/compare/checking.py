"""A check on held-out items that stops when it knows, in a few planned looks.

The bounds are O'Brien and Fleming's: strict at first, and nearly the usual ones at the end. So all
the looks together keep the chance of a false gain, and cost little power.
"""

import math
from collections.abc import Awaitable, Callable, Sequence
from statistics import NormalDist

from schemalint.compare.comparison import Comparison
from schemalint.compare.result import ItemPair
from schemalint.compare.verdict import compare_pairs
from schemalint.data.item import Item
from schemalint.scoring.metrics import Metric
from schemalint.scoring.statistics import ALPHA

_LEAST_STEP = 20  # items from one look to the next
# By the number of looks, the last bound over the usual 1.96. They are safe at stricter levels too.
_LAST_BOUND = {1: 1.0, 2: 1.977 / 1.96, 3: 2.004 / 1.96}
_HOPELESS_Z = 0.5  # after two thirds of the items
_NORMAL = NormalDist()


async def check_in_looks(
    ask_both: Callable[[Sequence[Item]], Awaitable[list[ItemPair]]],
    items: Sequence[Item],
    metric: Metric,
    alpha: float = ALPHA,
    guards: Sequence[str] = (),
    margin: float | None = None,
) -> tuple[list[ItemPair], Comparison]:
    """The pairs that were asked for, and their comparison. `items` are in a random order.

    The interval and the p-value allow for the looks. With `guards`, a gain never ends the check
    early, since a guarded field needs all the items to show a fall.
    """
    looks = min(max(len(items) // _LEAST_STEP, 1), len(_LAST_BOUND))
    pairs: list[ItemPair] = []
    for look in range(1, looks + 1):
        start, end = (len(items) * at // looks for at in (look - 1, look))
        pairs += await ask_both(items[start:end])
        stretch = _LAST_BOUND[looks] * math.sqrt(looks / look)
        found = compare_pairs(pairs, metric, _stretched(alpha, stretch), guards)
        is_plain = not guards and found.verdict(margin) == "better"
        # An edit to a few tools bears on few of the first items, so a small loss there says little.
        is_early = look == 1 and any(item.wants_calls for item in items) and found.high > 0
        if look == looks or is_plain or (_is_hopeless(found, margin, look) and not is_early):
            break
    found.confidence, found.planned = 1 - alpha, len(items) if look < looks else None
    found.p_value = _stretched(found.p_value, 1 / stretch)
    for field in found.by_field.values():
        field.p_value = _stretched(field.p_value, 1 / stretch)
    return pairs, found


def _is_hopeless(found: Comparison, margin: float | None, look: int) -> bool:
    if look == 1 or margin is not None:
        return found.gain < -(margin or 0.0)
    return found.gain <= 0 or found.p_value > 2 * _NORMAL.cdf(-_HOPELESS_Z)


def _stretched(p_value: float, factor: float) -> float:
    """The two-sided p-value of a z that is `factor` times as large."""
    if factor == 1:
        return p_value
    return math.erfc(-_NORMAL.inv_cdf(max(p_value, 1e-300) / 2) * factor / math.sqrt(2))
