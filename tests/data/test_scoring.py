import random

import numpy as np
import pytest

from schemalint.data.item import Item
from schemalint.data.values import Assertion, Entries
from schemalint.errors import SchemalintError
from schemalint.scoring.scorer import Matching, Score, Scorer, load_function, parse_settings

TEA, JAM, OIL = ({"name": name, "count": n} for n, name in enumerate(["tea", "jam", "oil"], 1))


def score(expected, actual, how=None):
    return Scorer({"x": how} if how else None).score(Item("", {"x": expected}), {"x": actual}).value


@pytest.mark.parametrize(
    ("expected", "actual", "value"),
    [
        ([TEA, JAM, OIL], [OIL, TEA, JAM], 1),
        ([TEA, JAM], [], 0),
        ([], [TEA], 0),
        ([], [], 1),
        ([TEA, JAM], [JAM], 0.5),
        ([TEA], [TEA, TEA], 0.5),
        ([TEA, JAM], [JAM, TEA | {"count": 9}], 0.75),
        ([TEA, JAM], [OIL], 0),
        (["a", "b"], ["b", "a"], 1),
        ([TEA], [{"reasoning": "Because.", **TEA}], 1),
        (TEA | {"note": None}, OIL | {"note": None}, 0),
        (TEA | {"note": None}, TEA | {"note": "hot"}, 2 / 3),
        (Entries(a=1), {"a": 1, "b": 2}, 0.5),
        (Entries(), {"a": 1}, 0),
        (None, "", 1),
        (None, 0, 0),
        (None, False, 0),
        (0, None, 0),
        (True, 1, 0),
        (0.3, 0.1 + 0.2, 1),
        (1 / 3, 0.3333333, 1),
        (6.02e23, 6.02 * 10**23, 1),
        (12345.67, float(np.float32(12345.67)), 1),
        (12345.67, 12345.68, 0),
        (2_500_000.0, 2_500_001.0, 0),
        ([98765.43, 1.0], [1.0, 98765.42], 0.5),
        (10**9, 10**9 + 1, 0),
        (1, 10**400, 0),
        (1.0, 10**400, 0),
        (12.5, "12.50", 1),
        ("007", "7", 0),
        ("New  York", "new york.", 1),
        ("C++", "C#", 0),
        (TEA, "tea", 0),
    ],
)
def test_default_comparison(expected, actual, value):
    assert score(expected, actual) == pytest.approx(value)


@pytest.mark.parametrize(
    ("how", "expected", "right", "wrong"),
    [
        ("exact", "Tea", "Tea", "tea"),
        ("normalised", "Tea", " TEA", "teas"),
        ("fuzzy", "Jonathan Smith", "smith jonathon", "Jane Doe"),
        ("fuzzy:0.5", "green tea", "tea", "oil"),
        ("tolerance:0.01", 1.0, 1.01, 1.02),
        ("tolerance:5%", 200, 190, 189),
        ("ordered", [1, 2], [1, 2], [2, 1]),
        ("ordered,exact", ["a"], ["a"], ["A"]),
        (lambda expected, actual: actual > expected, 1, 2, 1),
    ],
)
def test_a_field_has_its_own_comparison(how, expected, right, wrong):
    assert (score(expected, right, how), score(expected, wrong, how)) == (1, 0)


def test_a_nested_comparison_overrides_the_general_one():
    item = Item("", {"city": "Oslo", "lines": [TEA]})
    values = {"city": "oslo", "lines": [{"name": "TEA", "count": 1}]}
    scorer = Scorer({"*": "exact", "lines.name": "normalized"})
    assert scorer.score(item, values).fields == {"city": 0, "lines": 1}


def test_scores_go_through_nested_objects():
    item = Item("", {"total": 3, "line": TEA})
    result = Scorer().score(item, {"why": "...", "total": 3, "line": TEA | {"count": 2}})
    assert result.fields == {"total": 1, "line": 0.5, "line.name": 1, "line.count": 0}
    assert result.value == 0.75


def test_an_invalid_reply_is_wrong_even_where_the_label_is_empty():
    result = Scorer().score(Item("", {"note": None, "line": {"name": None}}), None)
    assert (result.value, result.fields) == (0, {"note": 0, "line": 0, "line.name": 0})


@pytest.mark.parametrize("how", ["fuzy", "fuzzy:2", "tolerance", "tolerance:-1", "exact:1"])
def test_an_unknown_comparison_is_refused(how):
    with pytest.raises(SchemalintError, match="unknown comparison"):
        Scorer({"x": how})


def test_a_comparison_must_name_a_labelled_field():
    items = [Item("", {"lines": []}), Item("", {"lines": [TEA]})]
    Scorer({"lines.name": "exact"}).check(items)
    with pytest.raises(SchemalintError, match=r"'lines\.nme'.*try lines\.name"):
        Scorer({"lines.nme": "exact"}).check(items)


def test_a_function_sees_other_columns_and_may_score_fields():
    item = Item("", {"x": 1}, columns={"unit": "kg"})
    whole = Scorer(function=lambda expected, actual: actual["x"] == expected["unit"])
    assert whole.score(item, {"x": "kg"}) == Score(1, {"x": 0})  # the field keeps its own rate
    assert whole.score(item, None).value == 0
    assert Scorer(function=lambda *_: {"a": 1, "b": 0}).score(item, {}).value == 0.5


@pytest.mark.parametrize("result", [None, 2, -0.1, float("nan"), "yes", {}])
def test_a_function_that_returns_no_score_stops_the_run(result):
    with pytest.raises(SchemalintError, match=r"item 4: .* not a bool or a number"):
        Scorer(function=lambda *_: result).score(Item("", {"x": 1}, row=4), {"x": 1})


def test_a_function_that_raises_is_never_a_zero():
    with pytest.raises(SchemalintError, match="raised KeyError: 'y'"):
        Scorer(function=lambda _, actual: actual["y"]).score(Item("", {"x": 1}), {"x": 1})


def test_a_loaded_function_is_part_of_the_fingerprint(tmp_path):
    path = tmp_path / "metric.py"
    prints = set()
    for body in ["a == b", "a != b or False"]:
        path.write_text(f"def same(a, b):\n    return {body}\nprint(1 / 0)\n")
        prints.add(Scorer(function=load_function(f"{path}:same")).fingerprint)
    assert score(1, 2, f"{path}:same") == 1
    assert len(prints | {Scorer().fingerprint, Scorer({"x": "exact"}).fingerprint}) == 4


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "no such file"),
        ("def other(a, b): ...", "it has: other"),
        ("def same(a): ...", "two arguments"),
        ("def same(a, b=1 / 0): ...", "metric.py:1: ZeroDivisionError"),
        ("def same(", "metric.py:1: SyntaxError"),
    ],
)
def test_a_function_that_cannot_be_loaded(tmp_path, source, message):
    if source:
        (tmp_path / "metric.py").write_text(source)
    with pytest.raises(SchemalintError, match=message):
        load_function(f"{tmp_path}/metric.py:same")


@pytest.mark.parametrize("how", ["normalized", "exact", "fuzzy:0.6", "tolerance:50%"])
def test_a_table_of_entries_agrees_with_scoring_each_pair(how):
    rng, scorer = random.Random(0), Scorer({"*": how})
    texts, numbers = ["Tea", "tea.", "teas", "", None], [1, 2, 1.0000001, 3.0, None]
    mixed = [
        *texts,
        *numbers,
        True,
        "1",
        10**400,
        [],
        [1, 2],
        {"a": 1},
        Assertion("ea"),
        Entries(a=1),
    ]

    def entry():
        fields = {"text": texts, "number": numbers, "any": mixed, "inner": [{"a": 1}, {"a": None}]}
        return {name: rng.choice(values) for name, values in fields.items() if rng.random() < 0.8}

    labels, answers = ([entry() for _ in range(25)] for _ in range(2))
    table = scorer.table(labels, answers, "x", Matching(**parse_settings(how)))
    pairs = [[scorer.score(Item("", {"x": e}), {"x": a}).value for a in answers] for e in labels]
    np.testing.assert_allclose(table, pairs)


@pytest.mark.parametrize(
    ("label", "answer", "same"),
    [
        ("Acme Inc.", "ACME, Inc", True),
        ("Banco S.A.", "Banco SA", True),
        ("GB29NWBK60161331926819", "GB29 NWBK 6016 1331 9268 19", True),
        ("+1 (415) 555-0132", "+14155550132", True),
        ("1.5 kg", "15 kg", False),
        ("2024-1-11", "2024-11-1", False),
        ("-123456789", "123456789", False),
        ("C++", "C", False),
        ("a.b.com", "ab.com", False),
    ],
)
def test_text_is_the_same_whatever_its_punctuation_unless_that_has_a_meaning(label, answer, same):
    for expected, actual in [(label, answer), ([label], [answer])]:
        assert Scorer().score(Item("", {"x": expected}), {"x": actual}).value == same


def test_a_scorer_says_how_each_field_is_compared():
    item = Item("", {"name": "Al", "total": 2.5, "lines": [{"count": 1}]})
    assert Scorer({"total": "tolerance:1%"}).describe([item]) == (
        "compared: name as text, whatever its case, spacing and punctuation; "
        "total as a number, to within 1%; lines.count as a number, in any order"
    )
