import io
import re
from pathlib import Path

import pytest
from rich.console import Console

from schemalint.compare.result import EvalResult
from schemalint.edits import Describe
from schemalint.llm.records import Mode
from schemalint.report import figures
from schemalint.report.output import document_of, show
from schemalint.report.progress import RunProgress
from schemalint.report.terminal import print_document
from schemalint.report.text import diff_lines, printable
from tests.report import samples


def screen(width=80, terminal=False):
    return Console(
        file=io.StringIO(),
        width=width,
        force_terminal=terminal,
        force_interactive=terminal,
        _environ={"TERM": "xterm"},
    )


def printed(result, **options):
    console = screen(**options)
    print_document(document_of(result, Path("run")), console)
    return console.file.getvalue()


def words(result):
    return " ".join(printed(result).replace("│", "").split())


def test_an_improvement_shows_its_evidence():
    text = words(samples.improved())
    for expected in [
        "Leaderboard (on search items",
        "#4 +reasoning, final_choice→answer 48 75.0% 182 1.2 s",
        "#0 original 24 16.7% 106 0.71 s",
        "Improved: Answer",
        "+50.0 points of field score 95% interval +29.0 to +66.0, p < 0.001",
        "Confirmed on 50 held-out items: 30 fixed, 5 broken.",
        "Worth +33.0 points (+10.0 to +52.0) on 24 replies in the search",
        "+ reasoning: str",
        "check.py:12 constructs it Answer(final_choice=3)",
        "#2 scored 62.5% on 48 search items with 171 tokens a call, unconfirmed",
        "40 A position given in place of a value",
        "Item 8: final_choice was 1, not 44",
        "292 calls, cost unknown",
    ]:
        assert expected in text


def test_keeping_the_schema_claims_no_gain():
    text = words(samples.kept())
    assert "Keep your schema" in text
    assert "+4.0 points (95% interval -9.0 to +17.0, p = 0.750)" in text
    assert "No gain was confirmed" in text
    assert "Improved" not in text
    assert "interval" not in words(samples.kept(challenged=False))


def test_a_new_mode_and_reused_items_are_called_out():
    result = samples.improved()
    result.new_mode = Mode.TOOL
    result.holdout_used_before = True
    assert "Change the mode at your call from json-schema to tool" in words(result)
    assert "An earlier search used these held-out items" in words(result)


def test_an_example_shows_the_field_that_its_cause_is_about():
    result = samples.improved()
    [diagnosis] = result.best_diagnosis
    diagnosis.fields = ["customer.city"]
    diagnosis.examples[0].expected["customer"] = {"name": "Ann", "city": None}
    diagnosis.examples[0].values["customer"] = {"name": "Ann", "city": "Oslo"}
    assert 'Item 8: customer.city was "Oslo", not null' in words(result)


def test_partial_credit_is_declared():
    result = samples.improved()
    assert "partial" not in words(result)
    result.items[0].best.score = 0.5
    assert "partial credit" in words(result)


def test_a_rejected_candidate_shows_its_reason_and_no_rate():
    result = samples.improved()
    rejected = samples.standing(9, [samples.RENAME], 0, 0, n=0, status="rejected")
    result.leaderboard = [rejected.model_copy(update={"note": "too deep"})]
    assert "final_choice→answer 0 - - - rejected: too deep" in words(result)


def test_a_row_that_is_like_a_long_first_one_shows_only_the_difference():
    result = samples.improved()
    edits = [Describe("Answer", name, "Brief.") for name in "abcde"]
    lists = {4: edits, 3: [*edits[1:], samples.RENAME], 2: edits[:2]}
    result.leaderboard = [samples.standing(n, each, 0.5, 100) for n, each in lists.items()]
    text = " ".join(printed(result, width=200).split())
    assert "#4 describe a, describe b, describe c, describe d, describe e 48" in text
    assert "#3 as #4, final_choice→answer, without describe a 48" in text
    assert "#2 describe a, describe b 48" in text


def test_eval_keeps_the_axes_apart():
    text = words(samples.grid())
    for expected in [
        "#3 plain 40 25.0% 32.5% 40.0% 90.0% 15-35%",
        "#2 regex (unsupported) This backend takes no pattern.",
        "#3 plain #1 -45.0 points p < 0.001 1 19 -60.0 to -27.0",
        "final_choice 70.0% 25.0% unit 97.5% 40.0%",
        "plain: hard 10 12.5% 16.2% 20.0% 45.0%",
        "plain: re-ask 1 9 5 2 9 0 unknown",
        "afterwards 45.0%",
        "plain 3 15.0% 25.0% 35.0% 20.0 points",
        "#3 plain 30 A position",
    ]:
        assert expected in text


def test_eval_shows_a_score_of_the_users_own_beside_the_fields():
    result = samples.grid()
    assert "#1 json-schema 40 70.0% 85.0% 97.5%" in words(result)
    result.results[0].score = 0.91
    assert "40 70.0% 91.0% 85.0% 97.5%" in words(result)


def test_candidates_that_describe_one_field_can_be_told_apart():
    result, shared = samples.improved(), "The team that should answer this ticket. " * 3
    endings = ["", "billing: a charge.", "billing: a refund.", "For example: I was charged twice."]
    result.leaderboard = [
        samples.standing(number, [Describe("Ticket", "team", shared + ending)], 0.5, 100)
        for number, ending in enumerate(endings, 1)
    ]
    names = re.findall(r'describe team "(.*)"', printed(result, width=120))
    assert len(set(names)) == len(endings)
    assert names[1:3] == ["…a charge.", "…a refund."]


def test_each_of_many_fields_has_a_line_of_its_own():
    result = samples.grid()
    for cell in result.results[::2]:
        cell.fields = {f"field_{number}": number / 20 for number in range(20)}
    lines = [line.split() for line in printed(result).splitlines() if "field_" in line]
    assert lines == [[f"field_{n}", f"{n / 20:.1%}", f"{n / 20:.1%}"] for n in range(20)]


@pytest.mark.parametrize("output_format", ["full", "json", "markdown"])
@pytest.mark.parametrize("make", [samples.improved, samples.grid])
def test_a_notice_is_printed_once(capsys, make, output_format):
    result, progress = make(), RunProgress()
    result.notices = ["Said early.", "Said late.", "Said late."]
    progress.notify("Said early.")
    progress.notify("Said early.")
    show(result, Path("run"), output_format, said=progress.said)
    out, err = capsys.readouterr()
    for_people = err if output_format == "json" else out + err
    assert (for_people.count("Said early."), for_people.count("Said late.")) == (1, 1)


@pytest.mark.parametrize("make", [samples.improved, samples.kept, samples.grid])
def test_no_figure_is_cut_at_80_columns(make):
    result = make()
    if isinstance(result, EvalResult):
        result.results[0].model = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
    assert "…" not in printed(result)


@pytest.mark.parametrize("make", [samples.improved, samples.kept, samples.grid])
def test_outside_text_stays_text(make):
    coloured = printed(samples.hostile(make()), width=400, terminal=True)
    text = re.sub(r"\x1b\[[\d;]*m", "", coloured)
    assert r"[/bold][red]x[/red] :smile: \x1b]0;title\x07\x1b[2J\x9b1m\u202e" in text
    assert not set(text) & set("\x1b\x07\x9b\u202e😄")


def test_printable_leaves_ordinary_text_alone():
    assert printable("naïve 日本語 👩‍💻\tx\r\ny") == "naïve 日本語 👩‍💻\tx\ny"
    assert printable("a\rb\x00\ud83d") == r"a\rb\x00\ud83d"


def test_every_file_of_a_diff_has_its_header():
    kinds = [kind for kind, _ in diff_lines(samples.PATCH * 2)]
    assert kinds == ["file", "file", "hunk", "same", "removed", "added", "added", "same"] * 2


@pytest.mark.parametrize(
    ("cost", "text"),
    [(None, "unknown"), (0, "$0.00"), (1e-6, "<$0.0001"), (0.0123, "$0.0123"), (1234, "$1,234.00")],
)
def test_only_a_free_run_costs_nothing(cost, text):
    assert figures.dollars(cost) == text


def test_a_log_gets_the_first_and_last_progress_only():
    console = screen()
    with RunProgress(console) as progress:
        for calls in range(1, 301):
            progress.update(calls, 300, calls / 100, "racing [red]")
    assert console.file.getvalue().splitlines() == [
        "1/300 calls  $0.0100  racing [red]",
        "300/300 calls  $3.00  racing [red]",
    ]


def test_a_terminal_gets_a_bar_and_its_cursor_back():
    console = screen(terminal=True)
    with pytest.raises(KeyboardInterrupt), RunProgress(console) as progress:
        progress.update(7, 300, None, "[/bold] {x} \x1b[2J")
        raise KeyboardInterrupt
    output = console.file.getvalue()
    assert r"7/300 calls  [/bold] {x} \x1b[2J" in output
    assert output.rindex("\x1b[?25h") > output.rindex("\x1b[?25l")
