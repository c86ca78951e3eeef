import random
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from schemalint.llm.records import Mode
from schemalint.report.markdown import prose, render_markdown
from schemalint.report.output import document_of
from schemalint.report.text import printable, shorten
from tests.report import samples, tickets

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def inline_tokens(markdown):
    return [child for token in PARSER.parse(markdown) for child in token.children or []]


def structure(markdown):
    return [token.type for token in PARSER.parse(markdown)]


def markdown(result, accepted=None, quote_inputs=False):
    if accepted is not None:
        result.rewrite.edits = accepted
    return render_markdown(document_of(result, Path("run")), quote_inputs)


def test_the_whole_rewrite_claims_its_gain():
    text = markdown(samples.improved())
    assert "**+50.0 points of field score**\n\n**95% interval +29.0 to +66.0, p < 0.001**" in text
    assert f"```diff\n{samples.PATCH}```" in text
    assert "| `unit` | 100.0% | 100.0% |" in text
    assert "The model has nowhere to think. Worth +33.0 points" in text
    assert "`check.py:12`" in text
    assert "### Items broken" in text
    assert "unmeasured" not in text


def test_a_subset_is_unmeasured():
    text = markdown(samples.improved(), [samples.ADD])
    assert text.startswith("## Rewritten in part: `Answer`\n\n**This rewrite is unmeasured")
    assert "**Rejected:** **rename" in text
    assert "Confirmed" not in text


def test_accepting_nothing_is_no_improvement():
    assert markdown(samples.improved(), []).startswith("## No edit accepted")


def test_a_new_mode_without_its_edits_is_unmeasured():
    result = samples.improved().model_copy(update={"new_mode": Mode.TOOL})
    text = markdown(result, [])
    assert "unmeasured" in text
    assert "from json-schema to tool" in text


def test_a_pull_request_quotes_no_input_unless_asked():
    result = tickets.improved()
    result.evidence[0].quotes_input = True
    result.notices = ["The provider rejected: Dear Ann"]
    private = ["example.com", "Canal", "Dear Ann", "a charge is wrong", result.evidence[0].reason]
    quiet, quoting = (markdown(result, quote_inputs=asked) for asked in (False, True))
    assert [text for text in private if text in quiet] == []
    assert [text for text in private if text not in quoting] == []
    assert "7 items: " in quiet and "--quote-inputs" in quiet


def test_a_challenger_that_quotes_inputs_is_withheld_too():
    result = tickets.kept()
    result.challenger_row.quotes_input = True
    for schema in (result.challenger_json_schema, {}):
        result.challenger_json_schema = schema
        assert "a charge is wrong" not in markdown(result)
        assert "a charge is wrong" in markdown(result, quote_inputs=True)


@pytest.mark.slow
def test_a_grid_names_no_slice_and_quotes_no_error_unless_asked():
    result = tickets.grid()
    result.results.append(samples.grid().results[1])
    private = ["chat", "mail", "takes no pattern"]
    assert [text for text in [*private, "Canal"] if text in markdown(result)] == []
    assert [text for text in private if text not in markdown(result, quote_inputs=True)] == []


def test_outside_text_changes_no_structure_of_a_grid():
    spoiled, clean = (samples.hostile(samples.grid(), text) for text in (samples.HOSTILE, "x"))
    text = markdown(spoiled, quote_inputs=True)
    assert structure(text) == structure(markdown(clean, quote_inputs=True))
    assert_only_text(text)


def test_outside_text_changes_no_structure():
    spoiled, harmless = (samples.hostile(samples.improved(), x) for x in (samples.HOSTILE, "x"))
    patch = spoiled.rewrite.patch = samples.PATCH + "```\n" + samples.HOSTILE + "\n"
    text, clean = (markdown(each, quote_inputs=True) for each in (spoiled, harmless))
    assert structure(text) == structure(clean)
    assert [t.content for t in PARSER.parse(text) if t.type == "fence"] == [printable(patch)]
    assert_only_text(text)


def assert_only_text(text):
    tokens = inline_tokens(text)
    assert {token.type for token in tokens} == {
        "text",
        "code_inline",
        "strong_open",
        "strong_close",
    }
    outside_code = "".join(token.content for token in tokens if token.type == "text")
    assert not any(part in outside_code for part in ["@", "#1", ":smile:", "`", "<img"])


def test_any_prose_renders_as_itself():
    generator = random.Random(0)
    pieces = [*"`*_[]()<>!#@|\\~&:;.\"'-+1a$ ", " ", "\n", "amp;", "http://a.example"]
    for _ in range(1000):
        text = "a" * generator.randint(0, 1) + "".join(generator.choices(pieces, k=8))
        line = prose(text)
        assert structure(line) == ["paragraph_open", "inline", "paragraph_close"]
        assert "".join(token.content for token in inline_tokens(line)) == shorten(text)
