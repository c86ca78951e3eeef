import random

import pytest

from schemalint.data.groups import grouped
from schemalint.data.item import Item
from schemalint.data.split import draw, shuffled

DICE = random.Random(0)
WORDS = ["".join(DICE.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(2000)]
MESSAGES = [" ".join(DICE.sample(WORDS, 9)) for _ in range(300)]
FOOTERS = [" ".join(DICE.sample(WORDS, 80)) for _ in range(3)]
ROWS = [(n, MESSAGES[n % 30], {"team": n % 30 % 4}) for n in range(300)]

CASES = {
    "a reference": (30, [(f"{text} Ref #{n}", labels) for n, text, labels in ROWS]),
    "a code of letters": (30, [(f"{t[:6]} booking {WORDS[n].upper()}", x) for n, t, x in ROWS]),
    "a labelled reference": (30, [(f"{t} Ref #{n}", x | {"ref": n}) for n, t, x in ROWS]),
    "a wrong label": (30, [(f"{t} #{n}", x if n > 30 else {"team": 9}) for n, t, x in ROWS]),
    "a time": (30, [(f"2024-03-01T10:{n % 60:02}:{n // 60:02} {t}", x) for n, t, x in ROWS]),
    "two more words": (30, [(f"{WORDS[n]} {t} {WORDS[-n]}", x) for n, t, x in ROWS]),
    "a footer and a reference": (30, [(f"{t} {FOOTERS[0]} #{n}", x) for n, t, x in ROWS]),
    "only a footer": (300, [(f"{MESSAGES[n]} {FOOTERS[n % 3]}", x) for n, _, x in ROWS]),
    "numbers that decide": (300, [(f"{t} {n} + 7", {"sum": n + 7}) for n, t, _ in ROWS]),
    "numbers that decide a class": (300, [(f"{t} {n}", {"big": n > 150}) for n, t, _ in ROWS]),
    "a word that decides": (300, [(f"{t} {WORDS[n]}", {"big": n > 150}) for n, t, _ in ROWS]),
    "only a number": (300, [(f"Case {n}", {"team": n % 4}) for n, _, _ in ROWS]),
    "other images": (300, [(f"[image {n:016x}]\n{t}", x) for n, t, x in ROWS]),
}


def groups_of(items):
    return {item.input: item.group for item in grouped(items)}


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_near_copies_are_found_in_any_order(case, labelled):
    count, rows = CASES[case]
    count = 30 if case == "a word that decides" and not labelled else count  # Only labels show it.
    items = [Item(text, labels if labelled else {}) for text, labels in rows]
    assert len(set(groups_of(items).values())) == count
    assert groups_of(items) == groups_of(items[::-1])


def test_a_stock_phrase_does_not_join_all_customers_but_is_used_once():
    texts = ["thank you" if n < 60 else MESSAGES[n] for n in range(300)]
    items = grouped([Item(t, {"a": 1}, n, owner=f"c{n % 60}") for n, t in enumerate(texts)])
    assert len({item.group for item in items}) == 60
    chosen = shuffled(items, seed=0)
    assert len(chosen) == len({i.owner for i in chosen}) == len({i.input for i in chosen}) == 60


def test_near_copies_of_a_shot_are_not_scored():
    items = grouped([Item(text, labels) for text, labels in CASES["a reference"][1]])
    scored, shots = draw(items, examples=3, limit=None, seed=0)
    assert len(scored) == 270
    assert {item.group for item in scored}.isdisjoint(item.group for item in shots)
