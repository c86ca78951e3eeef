import json
import shutil
from pathlib import Path
from typing import Literal

import openpyxl
import pytest
from pydantic import BaseModel, Field

import schemalint
from schemalint.edits import Rename
from schemalint.report.run_dir import read_run, write_run
from schemalint.rewrite.plan import record_choice
from schemalint.targets.applying import final_plan
from schemalint.targets.target import load_target
from tests.confirmation.service import (
    SOURCE,
    as_json,
    evaluate,
    filled,
    label_by_sheet,
    number_in,
    optimize,
    read_sheet,
    run,
    write_rows,
    write_sheet,
)

pytestmark = pytest.mark.usefixtures("service")


def stored():
    return json.loads(Path("run/result.json").read_text())


@pytest.mark.slow
def test_logs_with_no_labels_lead_to_an_applied_rewrite(service):
    taught = optimize(write_rows("logs.jsonl", range(1500)), "--teacher", "teacher")
    assert (taught["verdict"], taught["labelled_by"]) == ("improved", "teacher")
    assert taught["calls"] == service.calls() + service.calls("teacher") <= 300
    assert taught["teacher"]["labelled"] == service.calls("teacher")
    searched = {
        number_in(r["messages"][-1]["content"]) for r in service.clients["student"].requests
    }
    searched -= {number_in(pair["best"]["input"]) for pair in stored()["items"]}

    sheet = label_by_sheet()
    assert list(read_sheet()[0]) == ["id", "text", "team"] and len(read_sheet()) == 50
    assert searched.isdisjoint(number_in(row["text"]) for row in read_sheet())
    calls = service.calls()
    result = as_json("confirm", "run", sheet)
    holdout = result["holdout"]
    assert (result["verdict"], result["labelled_by"], result["looks"]) == ("improved", "data", 1)
    assert (holdout["baseline"], holdout["best"]) == (None, None)
    assert 0 < holdout["low"] < 0.36 < holdout["high"]
    assert service.calls() == calls

    assert optimize("logs.jsonl", "--teacher", "teacher")["command"] == "confirm"
    run("apply", "run", "--yes")
    assert Path("app.py").read_text().count("Who owns it.") == 2


@pytest.mark.slow
def test_a_gain_that_only_the_teacher_sees_loses_its_patch(service):
    optimize(write_rows("logs.jsonl", range(600)), "--teacher", "teacher")
    assert Path("run/rewrite.patch").exists()
    run("label", "run", "--export", "sheet.csv", "--yes")
    contrary = [
        row | {"team": ["delivery", "returns", "billing"][number_in(row["text"]) % 3]}
        for row in read_sheet()
    ]
    result = as_json("confirm", "run", write_sheet(contrary))
    assert result["verdict"] == "keep" and result["holdout"]["high"] < 0
    assert not Path("run/rewrite.patch").exists()
    run("apply", "run", "--yes")
    assert Path("app.py").read_text() == SOURCE


@pytest.mark.slow
def test_the_datas_labels_win_and_show_how_often_the_teacher_is_right(service):
    write_rows("logs.jsonl", range(600), labelled=20)
    rows = Path("logs.jsonl").read_text().replace('"billing"', '"returns"')  # 7 of the 20
    Path("logs.jsonl").write_text(rows)
    result = optimize("logs.jsonl", "--teacher", "teacher")
    assert (result["teacher"]["checked"], result["teacher"]["accuracy"]) == (20, 13 / 20)
    expected = {pair["best"]["input"]: pair["best"]["expected"] for pair in stored()["items"]}
    assert expected["Case 0"] == {"team": "returns"}


@pytest.mark.slow
def test_a_near_miss_gets_a_second_test_on_rows_that_the_run_never_used(service):
    first = optimize(write_rows("rows.jsonl", range(400), labelled=400), "--holdout", "6")
    assert first["verdict"] == "keep" and first["unused_rows"] > 100
    asked = {r["messages"][-1]["content"] for r in service.clients["student"].requests}
    result = as_json("confirm", "run")
    holdout = result["holdout"]
    assert (result["verdict"], result["looks"], holdout["confidence"]) == ("improved", 2, 0.975)
    assert holdout["n"] == first["unused_rows"] and holdout["best"] > holdout["baseline"]
    assert asked.isdisjoint(pair["best"]["input"] for pair in stored()["items"])
    calls = service.calls()
    assert as_json("confirm", "run")["looks"] == 2 and service.calls() == calls
    assert "Who owns it." in Path("run/rewrite.patch").read_text()


@pytest.mark.slow
def test_a_change_written_by_hand_is_confirmed_from_the_replies_of_its_eval(service):
    evaluate(write_rows("logs.jsonl", range(150)))
    calls = service.calls()
    result = as_json("confirm", "run", label_by_sheet("--limit", "30"))
    differing = sum(service.luck(n) < 0.44 for n in range(150))
    assert result["verdict"] == "improved" and service.calls() == calls
    assert result["holdout"]["disagreements"] == {"differing": differing, "labelled": 30}
    assert stored()["command"] == "eval"
    run("apply", "run", "--yes")
    written, by_hand = (load_target(f"app.py:{name}").variant() for name in ("Ticket", "ByHand"))
    assert written.json_schema["properties"] == by_hand.json_schema["properties"]


@pytest.mark.slow
def test_each_look_at_new_labels_is_stricter_and_the_same_labels_are_no_new_look():
    evaluate(write_rows("logs.jsonl", range(100)))
    sheet = label_by_sheet("--limit", "4")
    first = as_json("confirm", "run", sheet)
    assert (first["verdict"], first["looks"]) == ("keep", 1) and first["labels_to_settle"] > 0
    assert as_json("confirm", "run", sheet)["holdout"] == first["holdout"]
    assert "more labels would settle it" in run("confirm", "run").stdout
    second = as_json("confirm", "run", label_by_sheet("--limit", "30", name="more.csv"))
    assert (second["verdict"], second["looks"]) == ("improved", 2)
    assert second["holdout"]["disagreements"]["labelled"] == 34


@pytest.mark.slow
def test_rows_picked_from_an_earlier_test_cannot_make_a_gain(service):
    service.fixed = service.broken = 0.25
    evaluate(write_rows("rows.jsonl", range(5), labelled=5))
    first = as_json("confirm", "run", write_rows("new.jsonl", range(80), labelled=80))
    assert (first["verdict"], first["holdout"]["n"], first["looks"]) == ("keep", 75, 2)
    fixed = [n for n in range(5, 80) if service.luck(n) < 0.25]
    again = as_json("confirm", "run", write_rows("picked.jsonl", fixed, labelled=len(fixed)))
    assert again["holdout"] == first["holdout"]


@pytest.mark.slow
def test_a_sheet_without_its_ids_is_still_a_sample_of_disagreements():
    evaluate(write_rows("logs.jsonl", range(100)))
    whole = as_json("confirm", "run", label_by_sheet("--limit", "20"))
    Path("run/confirm/labels.jsonl").unlink()
    rows = [{"text": row["text"], "team": row["team"]} for row in read_sheet()]
    assert as_json("confirm", "run", write_sheet(rows))["holdout"] == whole["holdout"]


@pytest.mark.parametrize("saved_as", ["csv", "xlsx"])
@pytest.mark.slow
def test_a_sheet_is_read_after_excel_reordered_and_partly_filled(saved_as):
    evaluate(write_rows("logs.jsonl", range(100)))
    run("label", "run", "--export", "sheet.csv", "--limit", "30")
    rows = read_sheet()
    rows = sorted(filled(rows[:20]) + rows[20:], key=lambda row: row["text"])
    grid = [["Team", "Notes", "text", "ID"]]
    grid += [[row["team"].title() + " ", "é", row["text"], row["id"]] for row in rows]
    if saved_as == "csv":
        Path("back.csv").write_bytes("\r\n".join(map(";".join, [*grid, [""] * 4])).encode("cp1252"))
    else:
        book = openpyxl.Workbook()
        for cells in grid:
            book.active.append(cells)
        book.save("back.xlsx")
    result = as_json("confirm", "run", f"back.{saved_as}")
    assert result["holdout"]["disagreements"]["labelled"] == 20
    assert result["holdout"]["fixed"] + result["holdout"]["broken"] == 20
    assert "left empty, which do not count: 10" in result["notices"][0]


@pytest.mark.slow
def test_no_input_in_a_sheet_can_run_as_a_formula():
    starts = ["=cmd|' /C calc'!A0", "+1", "-2+3", "@SUM(A1)", "\t=1", '";=1+1', "a\n=1"]
    rows = [{"=text": f"{start} case {n}"} for n in range(30) for start in starts]
    Path("logs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    evaluate("logs.jsonl")
    run("label", "run", "--export", "sheet.csv")
    cells = [cell for row in read_sheet() for cell in (*row, *row.values())]
    assert sum(cell.startswith("'") for cell in cells) > 60
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


@pytest.mark.slow
def test_a_faulty_sheet_is_refused_with_its_row_and_a_filled_one_is_never_overwritten():
    evaluate(write_rows("logs.jsonl", range(60)))
    rows = read_sheet(label_by_sheet("--limit", "5"))
    assert "may hold labels" in run("label", "run", "--export", "sheet.csv", status=2).stderr
    for faulty, reason in [
        ([rows[0], rows[1] | {"team": "sales"}], "row 3"),
        ([rows[0] | {"team": "billing"}, rows[0] | {"team": "returns"}], "twice"),
        ([rows[0] | {"id": "row-0123456789ab"}], "another run"),
        ([rows[0] | {"team": ""}], "fill in the sheet"),
    ]:
        assert reason in run("confirm", "run", write_sheet(faulty), status=2).stderr
    assert not Path("run/confirm/labels.jsonl").exists()


@pytest.mark.slow
def test_label_asks_about_more_rows_within_its_own_cap(service):
    evaluate(write_rows("logs.jsonl", range(400)), "--limit", "10")
    assert "add --yes" in run("label", "run", "--export", "a.csv", status=2).stderr
    done = run("label", "run", "--export", "a.csv", "--max-calls", "40", "--yes")
    assert "cap is reached" in done.stderr and service.calls() == 20 + 40
    assert 0 < len(read_sheet("a.csv")) < 30
    run("label", "run", "--export", "b.csv", "--yes")
    assert len(read_sheet("b.csv")) == 50 and service.calls() < 350


@pytest.mark.slow
def test_a_run_is_reopened_from_elsewhere_and_after_its_project_has_moved(tmp_path, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    Path("app.py").write_text(SOURCE)
    evaluate(write_rows("logs.jsonl", range(40)))
    monkeypatch.chdir(tmp_path)
    shutil.move("project", "moved")
    run("label", "moved/run", "--export", "sheet.csv", "--limit", "3")
    assert len(read_sheet()) == 3


@pytest.mark.slow
def test_an_address_with_a_secret_is_not_stored():
    address = "http://me:hunter2@127.0.0.1:9/v1"
    evaluate(write_rows("logs.jsonl", range(40)), "--api-base", address)
    assert "--api-base" in run("label", "run", "--export", "sheet.csv", status=2).stderr
    run("label", "run", "--export", "sheet.csv", "--api-base", address)
    assert not any(b"hunter2" in p.read_bytes() for p in Path("run").rglob("*") if p.is_file())


@pytest.mark.slow
def test_each_refusal_says_what_to_do():
    evaluate(write_rows("logs.jsonl", range(40)))
    assert "run `schemalint label`" in run("confirm", "run", status=2).stderr
    assert "--export" in run("label", "run", status=2).stderr
    Path("app.py").write_text(SOURCE.replace("Who owns", "Whose is"))
    assert "run the eval again" in run("confirm", "run", status=2).stderr


@pytest.mark.slow
def test_the_edits_accepted_in_a_review_are_measured_and_become_the_rewrite():
    optimize(write_rows("rows.jsonl", range(400), labelled=400))
    whole, target = read_run(Path("run")), load_target("app.py:Ticket")
    accepted = final_plan(target, whole.edits)
    whole.edits = whole.challenger_row.edits = [*whole.edits, Rename("Ticket", "team", "owner")]
    whole.rewrite = final_plan(target, whole.edits)
    write_run(Path("run"), whole)
    record_choice(Path("run"), whole.edits, accepted, None)

    weak = as_json("confirm", "run", "--limit", "4")
    assert weak["verdict"] == "keep" and len(stored()["edits"]) == 2
    part = as_json("confirm", "run", "--limit", "80")
    assert (part["verdict"], part["looks"], len(part["edits"])) == ("improved", 3, 1)
    assert part["holdout"]["low"] < 0.36 < part["holdout"]["high"]
    assert "unmeasured" not in run("apply", "run", "--yes").stdout
    assert "alias" not in Path("app.py").read_text()


@pytest.mark.slow
def test_a_program_labels_and_confirms_a_run_that_it_made_in_memory():
    class Mine(BaseModel):
        team: Literal["billing", "delivery", "returns"]

    class Better(BaseModel):
        team: Literal["billing", "delivery", "returns"] = Field(description="Who owns it.")

    logs = [{"text": f"Case {n}"} for n in range(100)]
    schemalint.evaluate(Mine, logs, against=[Better], model="student", out="run")
    with pytest.raises(schemalint.SchemalintError, match="with rows="):
        schemalint.label("run")
    again = {"schemas": [Mine, Better], "rows": logs}
    rows = schemalint.label("run", limit=25, **again)
    result = schemalint.confirm("run", filled(rows), **again)
    assert (result.verdict, result.holdout.disagreements.labelled) == ("improved", 25)
    assert [edit.kind for edit in result.edits] == ["describe"] and result.rewrite is None


@pytest.mark.slow
def test_only_the_fields_that_differ_need_a_label_and_a_guarded_one_may_not_fall(service):
    extra = "    urgent: bool\n    note: str\n"
    Path("app.py").write_text(
        SOURCE.replace("\n\n\nclass ByHand", f"\n{extra}\n\nclass ByHand") + extra
    )
    plain = service.answer

    def answer(request, model):
        number, by_hand = number_in(request["messages"][-1]["content"]), "owns" in str(request)
        note = f"This is a long sentence that is never the same twice: {by_hand}."
        return plain(request, model) | {"urgent": by_hand and number % 10 == 0, "note": note}

    service.answer = answer
    evaluate(write_rows("logs.jsonl", range(100)), "--guard", "urgent")
    rows = read_sheet(label_by_sheet())
    assert list(rows[0]) == ["id", "text", "team", "urgent"]
    partly = as_json("confirm", "run", "sheet.csv")
    assert partly["holdout"]["disagreements"]["labelled"] == len(rows) - 10
    assert "lack a label where the schemas differ, left out: 10" in partly["notices"][0]
    result = as_json("confirm", "run", write_sheet([row | {"urgent": "no"} for row in rows]))
    assert result["verdict"] == "keep" and result["holdout"]["low"] > 0
    [fall] = result["regressions"]
    assert (fall["field"], fall["guarded"], fall["baseline"]) == ("urgent", True, None)
    assert fall["change"] == pytest.approx(-0.1, abs=0.02)
