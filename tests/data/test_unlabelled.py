from typing import Literal

import pytest
from pydantic import BaseModel

from schemalint.data.prose import compared_fields
from schemalint.errors import SchemalintError
from tests.data.reading import load_dataset


class Ticket(BaseModel):
    reasoning: str
    team: Literal["billing", "other"]


class Order(BaseModel):
    number: int | None


def rows(*labels, name="team"):
    return [{"text": f"Message number {n}", name: label} for n, label in enumerate(labels)]


def test_logs_with_no_label_column_are_kept_when_asked_for():
    logs = [{"text": "Where is it?"}, {"text": "Refund me."}]
    dataset = load_dataset(logs, Ticket, unlabelled=True)
    assert (dataset.items, dataset.fields) == ([], ["team"])
    assert [(i.row, i.input, i.labels) for i in dataset.unlabelled] == [
        (1, "Where is it?", {}),
        (2, "Refund me.", {}),
    ]
    with pytest.raises(SchemalintError, match=r"no label column.*--teacher MODEL"):
        load_dataset(logs, Ticket)


def test_labelled_rows_are_the_same_items_with_or_without_the_others():
    data = rows("", "billing", None, "other")
    alone, together = load_dataset(data, Ticket), load_dataset(data, Ticket, unlabelled=True)
    assert together.items == alone.items
    assert [item.text("text") for item in together.unlabelled] == [data[0]["text"], data[2]["text"]]
    assert together.notices[-1] == "the data: 2 of 4 rows have no label"
    assert not any("skipped" in notice for notice in together.notices)


def test_an_empty_cell_of_a_nullable_field_is_a_label_unless_blanks_are_to_be_labelled():
    data = rows("", "7", "null", name="number")
    assert len(load_dataset(data, Order, unlabelled=True).items) == 3
    dataset = load_dataset(data, Order, unlabelled="blank")
    assert [item.labels for item in dataset.items] == [{"number": 7}, {"number": None}]
    assert len(dataset.unlabelled) == 1


def test_an_empty_label_column_names_the_field_and_labels_nothing():
    dataset = load_dataset(rows("", "", name="number"), Order, unlabelled=True)
    assert (dataset.items, dataset.fields, len(dataset.unlabelled)) == ([], ["number"], 2)


def test_prose_is_not_compared_unless_there_is_nothing_else():
    answer = {"vendor": "Acme Tools Ltd", "summary": "They bought a saw and paid for it late."}
    assert compared_fields(["vendor", "summary"], [answer, None]) == ["vendor"]
    assert compared_fields(["summary"], [answer]) == ["summary"]


def test_unlabelled_rows_can_be_kept_only_where_there_are_no_others():
    some, none = rows("", "billing"), rows("", "")
    assert load_dataset(some, Ticket, unlabelled="if-all") == load_dataset(some, Ticket)
    assert len(load_dataset(none, Ticket, unlabelled="if-all").unlabelled) == 2
