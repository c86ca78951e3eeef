"""Pairs of files written after public bug reports, which `cases/sources.tsv` lists."""

from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"
RULE_OF_CASE = {
    "ambiguous-choice-name": "ambiguous-name",
    "array-no-items-openai-tool": "unsupported-type",
    "attribute-docstring-dropped": "description-dropped",
    "bare-answer-first": "answer-before-reasoning",
    "bare-final-choice": "ambiguous-name",
    "bare-only-answer": "missing-reasoning",
    "choices-only-in-description": "choices-in-description",
    "config-argument-langchain": "reserved-parameter",
    "core-evidence-text-after-score": "answer-before-reasoning",
    "core-reason-only-on-refusal": "answer-before-reasoning",
    "default-verdict-fails-open": "default-verdict",
    "defaulted-list-skipped": "optional-list",
    "dict-anthropic-empty": "open-object",
    "dict-openai-strict": "open-object",
    "discriminated-union-oneof": "unsupported-union",
    "docstring-about-the-code": "docstring-about-code",
    "docstring-notes-leak": "developer-notes",
    "dspy-signature-order": "answer-before-reasoning",
    "duplicate-tool-name": "duplicate-name",
    "duration-no-unit": "unstated-unit",
    "enum-no-fallback": "labels-without-fallback",
    "enum-type-list-anthropic": "unsupported-union",
    "exclusive-bound-gemini": "unsupported-constraint",
    "field-positional-description": "description-as-default",
    "fstring-docstring-tool": "undescribed-tool",
    "gemini-legacy-key-sort": "keys-reordered",
    "generated-id-exposed": "generated-field-exposed",
    "hidden-validator": "hidden-constraint",
    "json-shape-in-prompt": "answer-before-reasoning",
    "list-caps-gemini": "schema-too-large",
    "lookaround-pattern-openai": "unsupported-constraint",
    "mcp-input-schema": "answer-before-reasoning",
    "newline-label-openai": "unsupported-type",
    "none-default-not-nullable": "null-default-not-nullable",
    "nullable-enum-omits-null": "contradictory-schema",
    "ollama-descriptions-unseen": "schema-not-shown",
    "ollama-function-literal-dropped": "dropped-from-tool",
    "recursive-gemini": "unsupported-reference",
    "required-no-unknown": "absent-but-required",
    "responses-tool-implicit-strict": "implicit-strict",
    "root-anyof-anthropic-tool": "invalid-root",
    "schema-text-made-by-validator": "description-as-default",
    "score-no-scale": "score-without-scale",
    "strict-flag-misplaced": "misplaced-strict",
    "strict-missing-required": "optional-in-strict",
    "tool-function-signature": "answer-before-reasoning",
    "type-list-gemini": "unsupported-union",
    "unannotated-attribute": "unannotated-field",
    "untitled-schema-langchain": "invalid-name",
}


@pytest.mark.parametrize("case", sorted(path.parent.name for path in CASES.glob("*/bad.py")))
def test_the_fault_is_flagged_and_its_remedy_is_clean(case, project):
    rule = RULE_OF_CASE.get(case, case)
    bad = (CASES / case / "bad.py").read_text()
    marked = [n for n, line in enumerate(bad.splitlines(), 1) if "# <- here" in line]
    project.write("app.py", bad.replace("  # <- here", ""))
    assert [finding["line"] for finding in project.check("--select", rule)] == marked

    project.write("app.py", (CASES / case / "good.py").read_text())
    assert project.check("--extend-select", rule) == []
