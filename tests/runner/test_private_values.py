"""Names and numbers stay out of edits, however many rows share them and however they are typed."""

import pytest

from schemalint.data.item import Item
from schemalint.search.privacy import Privacy

WORDS = ["apple", "river", "window", "garden"]


def privacy_of(text, label):
    items = [Item(text.format(word), {"value": label}) for word in WORDS]
    items += [Item(f"Nothing but a {word}", {"value": "none"}) for word in WORDS * 2]
    return Privacy(dict(enumerate(items)), {}, {})


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("hi its mark brown, about the {}", "Mark Brown"),
        ("MARIA OKAFOR {}", "MARIA OKAFOR"),
        ("From Tom Baker, see example.com/{0}/tom.baker, about the {0}", "tom baker"),
        ("The {} is on account 4417", "4417"),
        ("The {} is on account 12-34-56", "12-34-56"),
        ("The {} is on contract K7Q2-99XZ", "K7Q2-99XZ"),
    ],
)
def test_neither_a_label_nor_a_model_brings_it_into_an_edit(text, label):
    privacy = privacy_of(text, label)
    assert not privacy.may_list(label, range(4))
    assert privacy.quoted_by(f"Usually it is {label}, or so.") == set(range(4))


def test_a_part_of_a_name_is_private_too():
    privacy = privacy_of("hi its mark okafor, about the {}", "Mark Okafor")
    assert privacy.quoted_by("Usually Mark writes these.")
    assert privacy.quoted_by("Okafor writes these.")
    assert not privacy.quoted_by("Say who writes, and mark it.")


@pytest.mark.parametrize("label", ["5 Elm Close", "Via Roma 12", "Hauptstr. 5", "SW1A 1AA"])
def test_an_address_is_not_listed(label):
    items = {n: Item(f"Send the {word}", {"to": label}) for n, word in enumerate(WORDS)}
    assert not Privacy(items, {}, {}).may_list(label, range(4))


@pytest.mark.parametrize("label", ["Credit Card", "tier-2", "404", "Q3 2024", "EUR"])
def test_a_category_may_be_listed(label):
    assert privacy_of("I paid in EUR for the {}", label).may_list(label, range(4))
