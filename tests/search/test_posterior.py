"""What a few mended items prove depends on how often the model's answers change by luck."""

import random

from schemalint.search.posterior import Posterior, Record, Term

FIELDS, ITEMS = ["a", "b", "c"], 24
MENDS_A = {"a": "on"}


def posterior(luck):
    """A quarter of the items are hard in each field. One option mends half of those in `a`."""
    dice, names = random.Random(0), ["a", "b1", "b2", "b3"]
    options = {
        name: {"on": {"fields": [name[0]], "terms": [Term(name, 0, 1)], "edits": 1}}
        for name in names
    }

    def mark(choices, field, item):
        item = dice.randrange(ITEMS) if dice.random() < luck else item
        return float(item % 4 > 0 or (field == "a" and "a" in choices and item % 8 == 0))

    schemas = [{}, MENDS_A, {"b1": "on"}, MENDS_A | {"b2": "on"}, MENDS_A | {"b3": "on"}]
    records = [
        Record(each, {str(i): {f: mark(each, f, i) for f in FIELDS} for i in range(ITEMS)})
        for each in schemas
    ]
    space = {"weights": dict.fromkeys(FIELDS, 1.0), "guards": [], "options": options}
    return Posterior(space, records)


def test_three_items_that_a_steady_model_always_mends_are_evidence():
    steady = posterior(luck=0)
    assert steady.lead(MENDS_A, {}).z > 2
    assert abs(steady.lead({"b1": "on"}, {}).z) < 0.3


def test_a_steady_model_needs_a_smaller_check():
    steady, lucky = (posterior(luck).spread_of_pairs(MENDS_A, {}) for luck in (0, 1))
    assert steady < lucky / 2
