"""The verdict, which the terminal, the pull request and the page must all give alike."""

import html
import io
import re
from pathlib import Path

import pytest
from rich.console import Console

from schemalint.report import plots
from schemalint.report.decision import decide
from schemalint.report.html import render_html
from schemalint.report.items import change_in
from schemalint.report.markdown import review_markdown
from schemalint.report.next_steps import next_steps
from schemalint.report.optimize_terminal import print_result
from schemalint.search.result import Regression
from tests.report import samples, tickets

RUN = Path("my runs/a")


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    for name in ("gain_plot", "progress_plot", "tokens_plot"):
        monkeypatch.setattr(plots, name, lambda *_: "")


def outputs(result):
    """The words of each output, without its markup."""
    console = Console(file=io.StringIO(), width=300)
    print_result(result, console, RUN)
    patch = result.rewrite.patch if result.rewrite else ""
    page = render_html(result, RUN).partition("<main>")[2].partition("</main>")[0]
    texts = [
        console.file.getvalue().replace("│", " "),
        re.sub(r"[`*]", "", review_markdown(result, None, patch, run_dir=RUN)).replace("|", " "),
        html.unescape(re.sub("<[^>]*>", " ", page)),
    ]
    return [" ".join(text.split()) for text in texts]


SAYS = {
    "improved": [
        "95% interval +5.1 to +25.9",
        "Confirmed on 60 held-out items: 37 fixed, 7 broken.",
        "The rewrite made a field worse: urgency, from 88.3% to 70.0%.",
        "urgency 88.3% 70.0% -18.3 points",
        "Tokens in, a call 310 374 +21%",
        "Cost of 1,000 calls $0.7875 $0.9106 +16%",
        "Measured through your own function",
        "The labels are your own.",
        "A rename changes only the name on the wire",
        "schemalint apply 'my runs/a'",
    ],
    "kept": ["Keep your schema", "on the 550 labelled rows", "schemalint confirm 'my runs/a'"],
    "taught": [
        "Agreement with the teacher 65.9% 81.8%",
        "model-labelled, by the teacher large-model. It was right on 92.0% of the 25 rows",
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
def test_every_output_says_the_same(name):
    for text in outputs(getattr(tickets, name)()):
        assert [phrase for phrase in SAYS[name] if phrase not in text] == []


def test_a_fall_is_named_in_a_result_that_lists_no_regressions():
    result = samples.improved()
    result.holdout.best_fields["unit"] = 0.73
    assert decide(result).warnings == [
        "The rewrite made a field worse: unit, from 100.0% to 73.0%."
    ]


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
    first = next_steps(result, Path("run"))[0]
    assert step in f"{first.text} {first.command}"


def test_a_pull_request_quotes_no_input_unless_asked():
    result = tickets.improved()
    result.evidence[0].quotes_input = True
    private = ["example.com", "Canal", "a charge is wrong", result.evidence[0].reason]
    quiet, quoting = (
        review_markdown(result, None, tickets.PATCH, quote_inputs=asked) for asked in (False, True)
    )
    assert [text for text in private if text in quiet] == []
    assert [text for text in private if text not in quoting] == []
    assert "7 items: " in quiet and "--quote-inputs" in quiet
