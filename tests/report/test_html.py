"""The page as text, and what it is built from. `test_browser.py` opens it."""

import json
import re
import tarfile
from pathlib import Path

import pytest

from schemalint.compare.comparison import Comparison
from schemalint.compare.result import EvalResult, read_result
from schemalint.report.html import matrices, render_html
from schemalint.report.items import differences
from tests.report import samples


def answered(label, answer, row=1):
    changes = {"expected": {"x": label}, "values": {"x": answer}}
    changes |= {"score": float(label == answer), "fields": {"x": float(label == answer)}}
    return samples.outcome(row, True).model_copy(update=changes)


def data_of(html):
    return json.loads(re.search('<script id="data".*?>(.*?)</script>', html)[1])


def marked(excerpt):
    return [text.strip() for text in excerpt[1::2] if text]


@pytest.mark.slow
def test_the_page_forbids_the_network_and_keeps_replies_readable():
    html = render_html(samples.grid())
    assert "content=\"default-src 'none';" in html
    assert "Sure! Here is the answer." in html


def test_results_with_little_in_them():
    nothing = Comparison(
        n=0, baseline=0, best=0, gain=0, low=0, high=0, p_value=1, fixed=0, broken=0
    )
    bare = {"holdout": nothing, "items": [], "leaderboard": [], "progress": []}
    html = render_html(samples.kept(challenged=False).model_copy(update=bare))
    assert "Keep your schema" in html
    assert "0.0%" not in html

    unsupported = samples.grid().results[1]
    html = render_html(EvalResult(seed=0, calls=0, cost=None, results=[unsupported]))
    assert "No cell could be run" in html


@pytest.mark.slow
@pytest.mark.parametrize("run", ["improved", "keep", "grid"])
def test_a_result_of_the_first_release_renders(run, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "release1/stored.tar.xz") as archive:
        content = archive.extractfile(f"{run}/result.json").read()
    (tmp_path / "result.json").write_bytes(content)
    data, html = json.loads(content), render_html(read_result(tmp_path / "result.json"))
    page = data_of(html)
    assert len(page["items"]) == (data["results"][0] if run == "grid" else data["holdout"])["n"]
    assert ("Best cell" if run == "grid" else "Cost of 1,000 calls") in html


@pytest.mark.slow
def test_long_texts_are_cut_and_marked():
    result = samples.improved(9).model_copy(update={"leaderboard": [], "progress": []})
    for outcome in (each for pair in result.items for each in (pair.baseline, pair.best)):
        outcome.input = f"start {outcome.row} " + "x" * 1_000_000 + " end"
        outcome.request["messages"][0]["content"] = outcome.input
    data = data_of(render_html(result))
    assert len(json.dumps(data)) < 9 * 50_000
    shown = data["texts"][data["items"][2]["input"]]
    assert re.fullmatch(r"start 3 x+\n\[… 980,012 characters cut; .*\]\nx+ end", shown)


def test_the_differing_part_of_a_long_text_is_in_view():
    filler = "and so on " * 5000
    [found] = differences(answered(f"{filler}12 Canal St {filler}", f"{filler}12 Mill St {filler}"))
    assert (marked(found.got), marked(found.expected)) == (["Mill"], ["Canal"])
    assert re.fullmatch(r"….{15,30}12 Mill St .{15,30}…", "".join(found.got))


def test_entries_that_two_lists_share_are_only_counted():
    lines = [{"sku": f"A{number}", "count": 1} for number in range(200)]
    answer = [{"note": "unlabelled", **line} for line in reversed(lines)]
    answer[50]["count"] = 7
    [found] = differences(answered(lines, answer))
    assert "".join(found.expected).endswith('"sku": "A149", "count": 1}]')
    assert (marked(found.got), marked(found.expected)) == (["7"], ["1"])


def test_a_nested_field_is_named():
    outcome = answered({"name": "Ann", "city": None}, {"name": "ann", "city": "Oslo"})
    outcome.fields = {"x": 0.5, "x.name": 1, "x.city": 0}
    assert [each.field for each in differences(outcome)] == ["x.city"]


def test_many_labels_keep_the_confused_ones_and_hide_no_mistake():
    outcomes = [answered(f"label {n % 77}", f"label {n % 77}") for n in range(154)]
    outcomes += [answered("label 70", "label 71") for _ in range(5)]
    outcomes += [answered(f"label {n}", f"label {n + 1}") for n in range(30)]
    [matrix] = matrices([outcomes])
    assert len(matrix.classes) == 14
    assert {"label 70", "label 71"} < set(matrix.classes)
    places = [matrix.places[id(each)] for each in outcomes]
    assert [true == given for true, given in places] == [each.correct for each in outcomes]


def test_scores_with_many_values_fall_into_bands():
    outcomes = [answered(n / 100, n / 100 + 0.25) for n in range(100)] + [answered(0.3, None)]
    [matrix] = matrices([outcomes])
    where = [[matrix.classes[at] for at in matrix.places[id(outcomes[n])]] for n in (30, 99, 100)]
    assert where == [["0.3 to <0.4", "0.5 to <0.6"], ["≥0.9"] * 2, ["0.3 to <0.4", "(no number)"]]
    assert matrix.notes == ["100 too high and 0 too low; the mean error is +0.25."]


def test_free_text_gets_no_matrix_however_many_schemas_answer():
    sides = [[answered(f"name {n}", "other", n) for n in range(40)] for _ in range(3)]
    assert matrices(sides) == []
