import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from schemalint.scoring.scorer import Scorer, load_function
from tests.data.reading import load_dataset

EXAMPLES = Path(__file__).parents[2] / "examples"
same_value = load_function(f"{EXAMPLES}/equations/scorer.py:same_value")


def run(script, *arguments):
    command = [sys.executable, EXAMPLES / script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def generate(tmp_path, name, seed=0):
    path = tmp_path / f"{name}{seed}.jsonl"
    assert run(f"{name}/generate.py", "--count", 200, "--seed", seed, path).returncode == 0
    return path


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.slow
def test_word_problems_are_seeded_varied_and_right(tmp_path):
    rows = rows_of(generate(tmp_path, "arithmetic"))
    assert rows == rows_of(generate(tmp_path, "arithmetic"))
    assert rows != rows_of(generate(tmp_path, "arithmetic", seed=1))
    assert len({row["question"] for row in rows}) == 200
    for row in rows:
        a, b, c = re.findall(r"\d+", row["question"])
        first, second = re.findall(r"[-+*/]", row["reasoning"])
        working = {"expression": f"({a} {first} {b}) {second} {c}"}
        assert same_value({"expression": str(row["answer"])}, working)


def test_last_letters_are_right(tmp_path):
    for row in rows_of(generate(tmp_path, "last_letter")):
        assert row["answer"] == "".join(w[-1] for w in row["question"].split(": ")[1].split())


def test_swaps_can_be_traced_back_to_the_answer(tmp_path):
    for row in rows_of(generate(tmp_path, "shuffled_objects")):
        [owner] = re.findall(r"What does (\w+)", row["question"])
        for one, other in reversed(re.findall(r"(\w+) and (\w+) swap", row["question"])):
            owner = {one: other, other: one}.get(owner, owner)
        assert f"{owner} has the {row['answer']}." in row["question"]


@pytest.mark.slow
def test_orders_load_with_every_slice_and_labels_that_the_message_states(tmp_path):
    order = runpy.run_path(str(EXAMPLES / "orders/schemas.py"))["Order"]
    dataset = load_dataset(generate(tmp_path, "orders"), order, slice_column="kind")
    assert len({item.slice for item in dataset.items}) == 5
    assert [n.rpartition(": ")[2] for n in dataset.notices] == ["the input is the column 'message'"]
    for item in dataset.items:
        assert Scorer().score(item, order(**item.labels).model_dump()).value == 1
        assert (item.labels["customer"]["city"] is None) == (item.slice == "missing-fact")
        assert all(line["product"] in item.input for line in item.labels["items"])


@pytest.mark.parametrize("expression", ["(8 + 4) / 3", " 0.1 * 40", "-(1 - 5)"])
def test_an_expression_is_scored_by_its_value(expression):
    assert same_value({"expression": "4"}, {"expression": expression})


@pytest.mark.parametrize(
    "expression", ["5", "2 ** 2", "abs(4)", "4 / 0", "4 +", "1e999", "True + 3", "4" + " + 0" * 99]
)
def test_anything_but_plain_arithmetic_is_wrong(expression):
    assert not same_value({"expression": "4"}, {"expression": expression})


def test_gsm8k_is_converted_or_refused_with_the_line(tmp_path):
    source, out = tmp_path / "test.jsonl", tmp_path / "out.jsonl"
    line = json.dumps(
        {"question": "How much?", "answer": "2 * 600 = <<2*600=1200>>1200\n#### 1,200"}
    )
    source.write_text(f"{line}\n")
    assert run("gsm8k/convert.py", source, out, "--count", 5).returncode == 0
    converted = [{"question": "How much?", "answer": 1200, "reasoning": "2 * 600 = 1200"}]
    assert rows_of(out) == converted
    source.write_text(f"{line}\n{line.replace('####', '')}\n")
    refused = run("gsm8k/convert.py", source, out)
    assert (refused.returncode, "line 2" in refused.stderr, rows_of(out)) == (2, True, converted)
