"""The figures behind `--metric`, regressions and `--guard`."""

import json
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel
from scipy import stats

import schemalint
from schemalint.data.item import Item
from schemalint.errors import SchemalintError
from schemalint.llm.records import Reply
from schemalint.scoring.confusion import confusions, predictions
from schemalint.scoring.metrics import metric_for
from schemalint.scoring.outcome import Outcome
from schemalint.scoring.regressions import broken_guards, check_guards, regressions
from schemalint.scoring.scorer import Scorer
from schemalint.scoring.statistics import items_to_rule_out, paired
from tests.simulated import SimulatedProvider

FAILS = object()


def outcome(labels, values, scorer=None):
    score = (scorer or Scorer()).score(Item("", labels), values)
    return Outcome(
        row=0,
        input="",
        expected=labels,
        request={},
        reply=Reply(text="", finish="stop", cost=0.0),
        values=values,
        valid_json=values is not None,
        schema_valid=values is not None,
        score=score.value,
        fields=score.fields,
    )


def answered(labels, answers, scorer=None):
    pairs = zip(labels, answers, strict=True)
    return [outcome({"x": e}, None if a is FAILS else {"x": a}, scorer) for e, a in pairs]


def metric(spec, labels, scorer=None):
    return metric_for(spec, [Item("", {"x": label}) for label in labels], scorer)


@pytest.mark.parametrize(
    "spec, labels, answers, value",
    [
        ("accuracy", "aaabbc", "aabbbb", 4 / 6),
        ("macro-f1", "aaabbc", "aabbbb", (4 / 5 + 4 / 6 + 0) / 3),
        ("macro-f1", "aabb", "AAbz", (1 + 2 / 3) / 2),
        ("kappa", "aaabbc", "aabbbb", (4 / 6 - 14 / 36) / (1 - 14 / 36)),
        ("precision:b", "aaabbc", "aabbbb", 2 / 4),
        ("precision:c", "aaabbc", "aabbbb", 0),
        ("recall:x=a", "aaabbc", "aabbbb", 2 / 3),
        ("f1=a", "aaabbc", "aabbbb", 4 / 5),
        ("recall", [True, True, False], [True, False, False], 1 / 2),
        ("recall:a", [["a", "b"], ["a"], []], [["A"], [], ["a"]], 1 / 2),
        ("mae", [1, 3, 5, None], [2, 3, 3.5, 4], 2.5 / 3),
        ("weighted-kappa", [1, 2, 3, 3], [1, 3, 3, 2], 1 - 2 / 5.5),
        ("list-f1", [["a", "b"], ["c"], []], [["b", "b", "z"], ["c"], []], 2 * 2 / (3 + 4)),
        ("spearman", [1, 2, 3], [2, 2, 2], 0),
    ],
)
def test_the_value(spec, labels, answers, value):
    measure, outcomes = metric(spec, labels), answered(labels, answers)
    assert measure.value(outcomes) == pytest.approx(value)
    low, high = measure.interval(outcomes)
    assert low <= measure.value(outcomes) <= high and low < high
    assert all(0 <= measure.item_score(each) <= 1 for each in outcomes)
    assert metric(measure.info.name, labels).info == measure.info


def test_spearman_agrees_with_scipy_on_ties():
    labels, answers = np.random.default_rng(0).integers(1, 6, (2, 40)).tolist()
    value = metric("spearman", labels).value(answered(labels, answers))
    assert value == pytest.approx(stats.spearmanr(labels, answers).statistic)


CASES = [
    *((spec, ["a", "b", "c"]) for spec in ["accuracy", "accuracy:x", "macro-f1", "kappa"]),
    *((spec, ["a", "b", "c"]) for spec in ["precision:a", "recall:a", "f1:a"]),
    *((spec, [1, 3, 5]) for spec in ["mae", "spearman", "weighted-kappa"]),
    ("list-f1", [["a"], ["b", "c"], ["d"]]),
]


@pytest.mark.parametrize("spec, kinds", CASES)
def test_failed_replies_count_against_and_a_gain_is_always_an_improvement(spec, kinds):
    labels = kinds * 20
    measure = metric(spec, labels)
    perfect, failing = answered(labels, labels), answered(labels, labels[:21] + [FAILS] * 39)
    test = measure.compare(failing, perfect)
    assert test.is_better and test.p_value < 0.05 and test.broken == 0 < test.fixed
    sign = -1 if measure.info.lower_is_better else 1
    assert test.gain == pytest.approx(sign * (measure.value(perfect) - measure.value(failing)))
    assert measure.compare(perfect, failing).high < 0
    same = measure.compare(failing, failing)
    assert same.low < same.gain == 0 < same.high
    stored = json.loads(json.dumps([measure.observe(each) for each in failing]))
    assert measure.compare(stored, perfect) == test


def test_comparisons_decide_which_entries_are_right():
    labels, answers = [[1.0, 2.0, 3.0]], [[1.01, 2.5]]
    scorer = Scorer({"x": "tolerance:0.1"})
    assert metric("list-f1", labels, scorer).value(answered(labels, answers, scorer)) == 2 / 5


ITEMS = [
    Item("", {"mood": "Glad", "stars": 5, "tags": ["a"], "who": {"role": "a:b"}}),
    Item("", {"mood": "sad", "stars": 1, "tags": [], "who": {"role": "c"}}),
]


@pytest.mark.parametrize(
    "spec, name",
    [
        (None, "accuracy"),
        ("scorer", "accuracy"),
        ("Macro_F1:mood", "macro-f1:mood"),
        ("mae", "mae:stars"),
        ("recall:glad", "recall:mood=Glad"),
        ("recall:mood:sad", "recall:mood=sad"),
        ("precision:who.role=a:b", "precision:who.role=a:b"),
        ("f1", "list-f1:tags"),
    ],
)
def test_spellings(spec, name):
    assert metric_for(spec, ITEMS).info.name == name


@pytest.mark.parametrize(
    "spec, message",
    [
        ("auc", "use one of accuracy, macro-f1"),
        ("kappa", "as in --metric kappa:mood"),
        ("kappa:mod", "try mood"),
        ("mae:mood", "needs numbers, which mood does not hold"),
        ("recall:mood", "--metric recall:mood=LABEL, with one such as Glad, sad"),
        ("recall:mood=glod", "no item has the label 'glod'"),
        ("kappa:mood=sad", "not about one label"),
    ],
)
def test_refusals(spec, message):
    with pytest.raises(SchemalintError, match=message):
        metric_for(spec, ITEMS)


def test_free_text_is_not_taken_for_classes_and_a_name_may_have_a_dot():
    labels = [{"note": f"Note {n}", "v1.team": "ab"[n % 2]} for n in range(4)]
    measure = metric_for("macro-f1", [Item("", each) for each in labels])
    assert measure.info.field == "v1.team"
    assert measure.value([outcome(each, each) for each in labels]) == 1


def two_fields(a_right, b_right, n=40):
    return [
        outcome({"a": 1, "b": 1}, {"a": int(i < a_right), "b": int(i < b_right)}) for i in range(n)
    ]


def test_a_loss_behind_a_gain_is_named_and_breaks_its_guard():
    before, after = two_fields(10, 38), two_fields(35, 29)
    [fall] = regressions(before, after)
    assert (fall.field, fall.baseline, fall.best, fall.significant) == ("b", 0.95, 0.725, True)
    assert broken_guards(["a", "b"], before, after, final=False) == [fall]


def test_a_slight_fall_is_named_but_breaks_no_guard():
    before = two_fields(10, 38)
    assert [fall.significant for fall in regressions(before, two_fields(35, 37))] == [False]
    assert broken_guards(["b"], before, two_fields(35, 37), final=True) == []
    assert broken_guards(["b"], before, two_fields(35, 35), final=False) == []
    assert broken_guards(["b"], before, two_fields(35, 35), final=True)


def test_a_guard_must_name_a_scored_field():
    check_guards(["who.role", "tags"], ITEMS)
    with pytest.raises(SchemalintError, match=r"--guard: 'star' .* \(try stars"):
        check_guards(["star"], ITEMS)


@pytest.mark.parametrize("margin", [0.02, 0.05, 0.1])
def test_no_worse_needs_enough_items(margin):
    n = items_to_rule_out(margin)
    assert paired([1] * n, [1] * n).low > -margin
    assert paired([1] * (n // 2), [1] * (n // 2)).low <= -margin


def test_confusion_counts_keep_failed_replies():
    [found] = confusions(answered(["A", "A", "A", "b", "b"], ["b", "b", "a", "b", FAILS]))
    assert found.mistakes() == [("A", "b", 2), ("b", "(no usable reply)", 1)]
    assert found.labels == ["A", "b", "(no usable reply)"]
    assert confusions(answered(["Ann", "Bo", "Cy"], ["Anne", "Bo", "Cy"])) == []


def test_predicted_against_true():
    [found] = predictions(answered([1, 2, 3], [2, 4, FAILS]))
    assert [point[:2] for point in found.points] == [(1, 2), (2, 4)]


class Reading(BaseModel):
    unit: Literal["mW", "MW"]


class Meter(BaseModel):
    unit: Literal["mW", "MW"]
    earlier: list[Reading] | None
    site: str


def meter_answered_in_megawatts(**options):
    def meter(unit, site):
        return {"unit": unit, "earlier": [{"unit": unit}], "site": site}

    rows = [{"text": f"Meter {n}", **meter(["mW", "MW"][n % 2], "North")} for n in range(4)]
    with SimulatedProvider(lambda _body: meter("MW", "north")) as provider:
        settings = {"model": "openai/m", "api_base": provider.url, "price": (1, 1), **options}
        return schemalint.evaluate(Meter, rows, **settings).results[0]


def test_labels_that_differ_only_in_case_do_not_pass_for_each_other():
    result = meter_answered_in_megawatts()
    right = {"unit": 1, "earlier": 1, "site": 1}
    assert [o.fields for o in result.outcomes] == [right | {"unit": 0, "earlier": 0}, right] * 2
    assert confusions(result.outcomes)[0].mistakes() == [("mW", "MW", 2)]
    assert meter_answered_in_megawatts(compare={"unit": "normalized"}).outcomes[0].fields["unit"]


@pytest.mark.parametrize(
    ("metric", "value"), [("macro-f1:unit", 1 / 3), ("recall:unit=mW", 0), ("recall:unit=MW", 1)]
)
def test_such_labels_are_two_classes(metric, value):
    assert meter_answered_in_megawatts(metric=metric).metric == pytest.approx(value)
