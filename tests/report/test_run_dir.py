import csv
import json

import pytest

from schemalint.errors import SchemalintError
from schemalint.report.output import summary_json
from schemalint.report.run_dir import items_csv, read_run, write_run
from tests.report import samples

FILES = {"result.json", "schema.json", "report.html", "items.csv"}


def names(directory):
    return {path.name for path in directory.iterdir()}


@pytest.mark.slow
def test_a_run_reads_back_as_it_was_written(tmp_path):
    result = samples.hostile(samples.improved(), samples.HOSTILE + "日本語")
    result.rewrite.patch = samples.PATCH.replace("\n", "\r\n")
    write_run(tmp_path / "run", result)
    assert names(tmp_path / "run") == FILES | {"rewrite.patch"}
    assert (tmp_path / "run/rewrite.patch").read_bytes() == result.rewrite.patch.encode()
    read = read_run(tmp_path / "run")
    assert read == result == read_run(tmp_path / "run/result.json")
    assert list(read.json_schema["properties"]) == ["reasoning", "answer", "unit"]
    schema = json.loads((tmp_path / "run/schema.json").read_bytes())
    assert json.dumps(schema) == json.dumps(result.json_schema)


@pytest.mark.slow
def test_half_an_emoji_in_a_reply_loses_nothing(tmp_path):
    result = samples.improved()
    result.items[0].best = samples.outcome(1, True, text="cut \ud83d")
    result.items[0].best.parsed = {"answer": "\ud83d", "cut \ud83d": float("nan")}
    write_run(tmp_path, result)
    read = read_run(tmp_path).items[0].best
    assert read.reply.text == "cut \ud83d"
    assert read.parsed == {"answer": "\ud83d", "cut \ud83d": None}


@pytest.mark.slow
def test_keep_removes_an_earlier_patch(tmp_path):
    (tmp_path / "rewrite.patch").write_text(samples.PATCH)
    write_run(tmp_path, samples.kept())
    assert names(tmp_path) == FILES


def test_a_write_that_fails_midway_leaves_the_earlier_result(tmp_path):
    resource = pytest.importorskip("resource")
    (tmp_path / "result.json").write_text("earlier")
    result, limits = samples.improved(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(SchemalintError, match="File too large"):
            write_run(tmp_path, result)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert names(tmp_path) == {"result.json"}
    assert (tmp_path / "result.json").read_text() == "earlier"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no result.json"),
        (b"", "is damaged"),
        (b'{"format_version": 1, "verd', "is damaged"),
        (b"\x80\x81", "is damaged"),
        (b'{"format_version": 1, "verdict": "maybe"}', r"is damaged \(verdict"),
        (b"[1]", "not a result that schemalint wrote"),
        (b'{"format_version": 2}', "format 2.*upgrade"),
        (samples.grid().model_dump_json().encode(), "holds an eval run"),
    ],
    ids=["absent", "empty", "cut", "binary", "wrong", "foreign", "newer", "eval"],
)
def test_an_unreadable_run_is_named_in_one_line(tmp_path, content, message):
    if content is not None:
        (tmp_path / "result.json").write_bytes(content)
    with pytest.raises(SchemalintError, match=message) as raised:
        read_run(tmp_path)
    assert str(tmp_path) in str(raised.value)
    assert "\n" not in str(raised.value)


def test_an_eval_run_gives_the_verdict_that_confirm_added(tmp_path):
    (tmp_path / "confirm").mkdir()
    (tmp_path / "result.json").write_text(samples.grid().model_dump_json())
    (tmp_path / "confirm/result.json").write_text(samples.improved().model_dump_json())
    assert read_run(tmp_path) == samples.improved()


@pytest.mark.parametrize("name", ["absent", "file"])
def test_a_run_must_be_a_directory(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(SchemalintError, match="is not a run directory"):
        read_run(tmp_path / name)


@pytest.mark.slow
def test_items_csv_has_a_row_for_each_reply(tmp_path):
    write_run(tmp_path, samples.improved())
    with (tmp_path / "items.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 100
    assert [(r["variant"], r["correct"], r["change"]) for r in rows if r["item"] == "2"] == [
        ("Original", "False", "fixed"),
        ("Rewrite", "True", "fixed"),
    ]
    assert json.loads(rows[3]["got"]) == {"final_choice": 8, "unit": "pencils"}
    assert rows[3]["cost"] == ""


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " \n=1", "\uff1d1"])
def test_a_formula_stays_text(text):
    outcome = samples.unusable(1, text).model_copy(update={"input": text, "slice": text})
    [row] = csv.DictReader(items_csv([(text, outcome, None)]).splitlines(keepends=True))
    assert {row[column] for column in ["variant", "slice", "input", "reply"]} == {"'" + text}


def test_json_for_stdout_has_the_verdict_and_no_items():
    text = summary_json(samples.hostile(samples.improved()))
    data = json.loads(text)
    assert (data["verdict"], data["calls"], data["cost"]) == ("improved", 292, None)
    assert [edit["kind"] for edit in data["edits"]] == ["add", "rename"]
    assert data["holdout"].keys() >= {"n", "baseline", "best", "gain", "low", "high"}
    assert "pencils" not in text
    assert text.isascii()


def test_json_for_stdout_has_each_cell_and_no_items():
    text = summary_json(samples.grid())
    cell = json.loads(text)["results"][2]
    assert (cell["schema"], cell["mode"], cell["schema_valid"]) == ("Answer", "plain", 0.4)
    assert "pencils" not in text
