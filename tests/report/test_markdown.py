import random

import pytest
from markdown_it import MarkdownIt

from schemalint.llm.records import Mode
from schemalint.report.markdown import prose, review_markdown
from schemalint.report.text import printable, shorten
from tests.report import samples

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def inline_tokens(markdown):
    return [child for token in PARSER.parse(markdown) for child in token.children or []]


def structure(markdown):
    return [token.type for token in PARSER.parse(markdown)]


@pytest.mark.parametrize("accepted", [None, [samples.ADD, samples.RENAME]])
def test_the_whole_rewrite_claims_its_gain(accepted):
    text = review_markdown(samples.improved(), accepted, samples.PATCH)
    assert "**Field score +50.0 points (95% interval +29.0 to +66.0, p < 0.001).**" in text
    assert f"```diff\n{samples.PATCH}```" in text
    assert "| `final_choice` | 20.0% | 70.0% |" in text
    assert "The model has nowhere to think. Worth +33.0 points" in text
    assert "`check.py:12`" in text
    assert "### Items broken" in text
    assert "unmeasured" not in text


def test_a_subset_is_unmeasured():
    text = review_markdown(samples.improved(), [samples.ADD], samples.PATCH)
    assert text.startswith("## Rewrite `Answer` in part (unmeasured)")
    assert "**Rejected:** rename" in text
    assert "Confirmed" not in text


def test_accepting_nothing_is_no_improvement():
    assert review_markdown(samples.improved(), [], "").startswith("## No edit to `Answer`")


def test_a_new_mode_without_its_edits_is_unmeasured():
    result = samples.improved().model_copy(update={"new_mode": Mode.TOOL})
    text = review_markdown(result, [], "")
    assert "unmeasured" in text
    assert "from json-schema to tool" in text


def test_keep_has_no_diff():
    text = review_markdown(samples.kept(), None, "")
    assert text.startswith("## Keep your schema")
    assert "```" not in text


def test_outside_text_changes_no_structure():
    patch = samples.PATCH + "```\n" + samples.HOSTILE + "\n"
    text = review_markdown(samples.hostile(samples.improved()), None, patch, quote_inputs=True)
    harmless = samples.hostile(samples.improved(), "x")
    clean = review_markdown(harmless, None, samples.PATCH, quote_inputs=True)
    assert structure(text) == structure(clean)
    assert [t.content for t in PARSER.parse(text) if t.type == "fence"] == [printable(patch)]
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
        markdown = prose(text)
        assert structure(markdown) == ["paragraph_open", "inline", "paragraph_close"]
        assert "".join(token.content for token in inline_tokens(markdown)) == shorten(text)
