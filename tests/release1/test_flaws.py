"""A stored verdict that today's rules would not have given is not printed again."""

from types import SimpleNamespace

from schemalint.data.groups import grouped, input_digest
from schemalint.data.item import Item
from schemalint.runs.migrate import flaw_in

TEXTS = [
    "My card was charged twice for one order last week. Ref #1",
    "My card was charged twice for one order last week. Ref #2",
    "The parcel never reached the locker near my flat. Ref #3",
]
ITEMS = grouped([Item(text, {"team": "billing"}) for text in TEXTS])


def checked(*numbers, **more):
    return [SimpleNamespace(input=TEXTS[n], expected={"team": "billing", **more}) for n in numbers]


def test_near_copies_in_the_check_or_across_the_split_are_a_flaw():
    assert flaw_in(checked(0, 2), [], ITEMS) == ""
    assert "near copies" in flaw_in(checked(0, 1), [], ITEMS)
    assert "near copies" in flaw_in(checked(0, 2), [input_digest(ITEMS[1])], ITEMS)


def test_a_field_that_is_no_longer_scored_is_a_flaw():
    assert "prose" in flaw_in(checked(0, summary="They were charged twice."), [], ITEMS)
