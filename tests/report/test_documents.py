"""What the terminal, the pull request and the page must all say alike."""

import html
import io
import re
from pathlib import Path

import pytest
from rich.console import Console

from schemalint.compare.result import call_figures
from schemalint.edits import Rename
from schemalint.report import plots
from schemalint.report.html import render_html
from schemalint.report.items import change_in
from schemalint.report.markdown import render_markdown
from schemalint.report.output import document_of, next_lines, show_outcome
from schemalint.report.run_dir import read_run
from schemalint.report.terminal import print_document
from schemalint.report.verdict import verdict_document
from schemalint.scoring.outcome import Regression
from tests.report import samples, tickets

RUN = Path("my runs/a")


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    for name in ("draw_interval", "draw_plot"):
        monkeypatch.setattr(plots, name, lambda *_: "")


def outputs(result):
    """The words of each output, without its markup."""
    console = Console(file=io.StringIO(), width=300)
    document = document_of(result, RUN)
    print_document(document, console)
    for step in document.steps:
        console.print(step.text, step.command, markup=False)
    page = render_html(result, RUN).partition("<main>")[2].partition("</main>")[0]
    texts = [
        console.file.getvalue().replace("│", " "),
        re.sub(r"[`*]", "", render_markdown(document, True)).replace("|", " "),
        html.unescape(re.sub("<[^>]*>", " ", page)),
    ]
    return [" ".join(text.split()) for text in texts]


SAYS = {
    "improved": [
        "95% interval +5.1 to +25.9",
        "Confirmed on 60 held-out items: 37 fixed, 7 broken.",
        "The rewrite made a field worse: urgency, from 88.3% to 70.0%.",
        "88.3% 70.0% -18.3 points",
        "Tokens in, a call 310 374 +21%",
        "Cost of 1,000 calls $0.7875 $0.9106 +16%",
        "Measured through your own function",
        "The labels are your own.",
        "A new name is only on the wire",
        "schemalint apply 'my runs/a'",
    ],
    "grid": [
        "Tied for best",
        "These items can't tell it from #",
        "In #2 json-schema, urgency fell from 88.3% to 70.0%",
    ],
    "unlabelled": ["#2 json-schema and #1 answer differently on", "schemalint label 'my runs/a'"],
    "kept": [
        "Keep your schema",
        '- "urgency": { + "priority": {',
        "on the 550 labelled rows",
        "schemalint confirm 'my runs/a'",
    ],
    "taught": [
        "Agreement with the teacher 65.9% 81.8%",
        "model-labelled, by the teacher large-model. It scored 92.0% on the 25 rows",
        "schemalint label 'my runs/a'",
    ],
    "replayed": [
        "by replaying your logged requests",
        '- "urgency": { + "priority": {',
        "your code must read the new name",
        f"Send the schema in {RUN / 'schema.json'}",
    ],
    "confirmed": [
        "97.5% interval +2.0 to +8.0",
        "on 3,000 held-out items. The two schemas differ on 300, of which 60 were labelled",
        "Field score +5.0 points",
        "urgency, by 2.1 points, which may be chance",
    ],
    "by_error": [
        "Mean absolute error of urgency 0.900 0.550 -0.350",
        "95% interval -0.600 to -0.100",
        "lower is better",
    ],
    "cheaper": [
        "-75% in cost",
        "A loss of more than 3.0 points was ruled out",
        "Set the model at your call to small.",
    ],
}


@pytest.mark.parametrize("name", SAYS)
@pytest.mark.slow
def test_every_output_says_the_same(name):
    for text in outputs(getattr(tickets, name)()):
        assert [phrase for phrase in SAYS[name] if phrase not in text] == []


def test_an_old_result_with_no_regressions_or_call_figures_still_shows_both(tmp_path):
    result = samples.improved()
    result.holdout.best_fields["unit"] = 0.73
    later = {"regressions", "baseline_call", "best_call"}
    (tmp_path / "result.json").write_text(result.model_dump_json(exclude=later))
    for text in outputs(read_run(tmp_path)):
        assert "The rewrite made a field worse: unit, from 100.0% to 73.0%." in text
        assert "Tokens in, a call 90 90" in text


@pytest.mark.parametrize("name", SAYS)
@pytest.mark.slow
def test_no_figure_is_called_accuracy(name):
    for text in outputs(getattr(tickets, name)()):
        assert "accuracy" not in text.lower()


@pytest.mark.slow
def test_a_grid_gives_its_two_figures_two_names():
    result = tickets.grid()
    cell = result.results[0]
    for text in outputs(result):
        assert re.search("Wholly right Field score|Wholly Field .* right score", text)
        assert re.search(rf"#1 plain 60 {cell.accuracy:.1%} (\S+ )?{cell.score:.1%}", text)


@pytest.mark.slow
def test_against_a_teacher_nothing_is_right_or_wrong():
    result = tickets.taught()
    result.best_diagnosis[-1].title = "The right value, with extra words"
    for text in outputs(result):
        text = text.replace("a charge is wrong", "").replace("sent the wrong", "")
        assert (
            re.findall(r"(?i)\b(?:right|wrong|fixed|broken|worse|fails|field score)\b", text) == []
        )


@pytest.mark.slow
def test_a_grid_names_its_worst_slice():
    result = tickets.grid()
    slices = result.results[result.ranking.best].slices
    name, worst = min(slices.items(), key=lambda each: each[1].accuracy)
    for text in outputs(result):
        assert f"is {name} with {worst.accuracy:.1%} wholly right on 30 items" in text


def test_a_pull_request_lists_what_the_rewrite_still_gets_wrong():
    result = samples.improved(20)
    assert "Items still wrong 6 items: 8, 9, 10, 18, 19, 20." in outputs(result)[1]


@pytest.mark.parametrize("challenged", [True, False])
def test_a_cap_that_ended_the_search_is_no_reason_to_keep_the_schema(challenged):
    result = samples.kept(challenged)
    result.stopped_by = "--max-cost 0.05"
    for text in outputs(result):
        assert "Keep your schema" not in text
        assert "--max-cost 0.05 ended the search early." in text
        assert "Run the same command with a higher --max-cost" in text


def test_a_field_is_shown_with_the_edits_to_it():
    result = samples.improved()
    place = {"$ref": "#/$defs/Place"}
    result.original_json_schema = {"properties": {"to": {"anyOf": [place]}, "sender": {}}}
    fields = dict.fromkeys(["unit", "to.unit", "sender.unit"], 0.5)
    result.holdout.baseline_fields = result.holdout.best_fields = fields
    result.edits = result.rewrite.edits = [Rename("Place", "unit", "flat")]
    rows = [line for line in render_markdown(document_of(result, RUN)).splitlines() if "|" in line]
    assert [row.split(" | ")[0] for row in rows if "unit" in row] == [
        "| `unit`",
        "| `to.unit` (`unit→flat`)",
        "| `sender.unit`",
    ]


@pytest.mark.slow
def test_each_field_that_moved_has_its_interval():
    result = tickets.improved()
    result.holdout.planned = 90
    for text in outputs(result):
        for own in result.holdout.by_field.values():
            assert f"{own.low * 100:+.1f} to {own.high * 100:+.1f}" in text
        assert "plain after 60 of 90 planned items" in text
    assert len(result.holdout.by_field) == 4


def test_a_label_that_every_schema_contradicts_is_listed_but_not_in_a_pull_request():
    terminal, pull_request, page = outputs(samples.improved(10))
    assert "Item 8 final_choice 44 1" in terminal and "Item 8 final_choice 44 1" in page
    assert "Labels to check" not in pull_request


def test_near_copies_are_counted_as_groups():
    result = samples.improved()
    result.holdout.groups = 12
    for text in outputs(result):
        assert "on 50 held-out items in 12 groups" in text


@pytest.mark.slow
def test_more_requests_for_a_row_are_a_cost_that_the_verdict_shows():
    result = samples.improved()
    assert not any("equests a row" in text for text in outputs(result))
    result.best_call = call_figures([pair.best for pair in result.items])
    result.best_call.requests = 2
    for text in outputs(result):
        assert "The rewrite makes 2.00 requests a row, where the original makes 1.00." in text
        assert "Requests a row 1.00 2.00 +100%" in text


@pytest.mark.slow
def test_an_edit_that_quotes_inputs_is_named_wherever_it_is_offered(capsys):
    result = tickets.improved()
    result.evidence[0].quotes_input = True
    show_outcome(result, result.rewrite)
    for text in (*outputs(result), capsys.readouterr().out):
        assert "The rewrite quotes your inputs, in Ticket.team." in text


def test_a_verdict_on_a_call_that_has_changed_claims_no_gain(capsys):
    result, changed = samples.improved(), "The call has changed."
    text = render_markdown(verdict_document(result, RUN, changed))
    assert text.startswith("## Out of date: `Answer`\n\n**The call has changed.**")
    assert not any(claim in text for claim in ("Confirmed", "interval", "schemalint apply"))
    show_outcome(result, result.rewrite, changed)
    assert changed in (out := capsys.readouterr().out) and "that was measured" not in out


def test_an_item_is_fixed_or_broken_by_the_metric():
    pair = samples.improved().items[1]
    assert change_in(pair) == "fixed"
    pair.baseline.merit, pair.best.merit = 0.75, 0.5
    assert change_in(pair) == "broken"


GUARDED = [Regression(field="unit", baseline=1, best=0.8, guarded=True)]


@pytest.mark.parametrize(
    ("changes", "holdout", "step"),
    [
        ({}, {}, "schemalint confirm run NEW_DATA"),
        (
            {"unused_rows": 9},
            {},
            "9 labelled rows that this run never used: schemalint confirm run",
        ),
        ({"labelled_by": "teacher"}, {}, "schemalint label run"),
        ({"regressions": GUARDED}, {}, "--freeze unit"),
        ({}, {"gain": -0.1}, "--proposer"),
        ({"challenger": None}, {"baseline": 0.98}, "--objective cost"),
        ({"objective": "cost", "margin": 0.02}, {"gain": -0.1}, "--margin"),
        ({"objective": "cost", "margin": 0.2}, {"gain": 0.01}, "--replaces"),
        ({"objective": "cost", "margin": 0.02}, {"gain": -0.01}, "schemalint confirm run"),
        (
            {"command": "confirm", "labels_to_settle": 30},
            {"disagreements": tickets.Disagreements(differing=90, labelled=20)},
            "schemalint label run --limit 30",
        ),
    ],
)
def test_every_keep_has_a_next_step(changes, holdout, step):
    result = samples.kept()
    result = result.model_copy(
        update={**changes, "holdout": result.holdout.model_copy(update=holdout)}
    )
    assert step in next_lines(result, Path("run"))[0]
