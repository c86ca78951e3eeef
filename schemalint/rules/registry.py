"""Every rule, and how users name them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal

from schemalint.config import suggestion
from schemalint.errors import SchemalintError
from schemalint.finding import Severity
from schemalint.rules import (
    agreement,
    descriptions,
    doubt,
    names,
    providers,
    reasoning,
    tools,
    validity,
)
from schemalint.rules.context import Context, Hit
from schemalint.schema.model import Schema

Check = Callable[[Schema, Context], Iterable[Hit]]


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    check: Check
    default: bool = True
    severity: Severity = "warning"
    # "any" takes in presumed schemas; "provider" does so only when there is a target.
    scope: Literal["any", "sent", "provider"] = "sent"
    fixable: bool = False
    measurable: bool = False  # `optimize` searches the remedy

    def applies_to(self, schema: Schema, context: Context) -> bool:
        if schema.kind == "prompt":
            return self.code in _FOR_SHAPES and not context.graph.restates(schema)
        has_target = self.scope == "provider" and bool(context.calls)
        return schema.sent or self.scope == "any" or has_target

    def page(self) -> str:
        return files("schemalint.rulebook").joinpath(f"{self.name}.md").read_text(encoding="utf-8")

    def summary(self) -> str:
        """The paragraph under the page's title."""
        return " ".join(self.page().split("\n\n")[1].split())


def _core(code: str, name: str, check: Check) -> Rule:
    return Rule(code, name, check, scope="any", fixable=True, measurable=True)


def _refusal(code: str, name: str, check: Check | None = None, *, fixable: bool = False) -> Rule:
    check = check or providers.refused_by(name)
    return Rule(code, name, check, severity="error", scope="provider", fixable=fixable)


UNREADABLE = Rule("SCL900", "unreadable-file", lambda schema, context: (), severity="error")

# fmt: off
RULES = (
    _core("SCL001", "answer-before-reasoning", reasoning.answer_before_reasoning),
    _core("SCL002", "ambiguous-name", names.ambiguous_name),
    _core("SCL003", "missing-reasoning", reasoning.missing_reasoning),
    Rule("SCL004", "optional-reasoning", reasoning.optional_reasoning,
         scope="provider", fixable=True, measurable=True),
    Rule("SCL005", "reasoning-too-short", reasoning.reasoning_too_short,
         default=False, fixable=True, measurable=True),
    Rule("SCL006", "keys-reordered", reasoning.keys_reordered, scope="provider", measurable=True),
    Rule("SCL007", "reasoning-may-be-refused", providers.reasoning_may_be_refused,
         scope="provider", fixable=True, measurable=True),
    Rule("SCL008", "depends-on-later-field", reasoning.depends_on_later_field,
         fixable=True, measurable=True),

    Rule("SCL101", "score-without-scale", names.score_without_scale),
    Rule("SCL102", "description-dropped", descriptions.description_dropped, fixable=True),
    Rule("SCL103", "description-as-default", descriptions.description_as_default, fixable=True),
    Rule("SCL104", "comment-not-sent", descriptions.comment_not_sent, default=False, fixable=True),
    Rule("SCL105", "schema-not-shown", descriptions.schema_not_shown,
         default=False, scope="provider"),
    Rule("SCL106", "developer-notes", descriptions.developer_notes),
    Rule("SCL107", "hidden-constraint", descriptions.hidden_constraint),
    Rule("SCL108", "unannotated-field", descriptions.unannotated_field, severity="error"),
    Rule("SCL109", "generated-field-exposed", descriptions.generated_field_exposed),
    Rule("SCL110", "unnamed-labels", names.unnamed_labels, default=False),
    Rule("SCL111", "duplicate-name", names.duplicate_name, severity="error"),
    Rule("SCL112", "unexplained-validator", descriptions.unexplained_validator, default=False),
    Rule("SCL113", "choices-in-description", agreement.choices_in_description),
    Rule("SCL114", "docstring-about-code", descriptions.docstring_about_code),
    Rule("SCL115", "label-notes-dropped", descriptions.label_notes_dropped),

    Rule("SCL201", "absent-but-required", doubt.absent_but_required, fixable=True),
    Rule("SCL202", "required-fact", doubt.required_fact, default=False, fixable=True),
    Rule("SCL203", "labels-without-fallback", doubt.labels_without_fallback,
         default=False, fixable=True),
    Rule("SCL204", "default-verdict", doubt.default_verdict, fixable=True),
    Rule("SCL205", "optional-list", doubt.optional_list, default=False, fixable=True),
    Rule("SCL206", "null-default-not-nullable", doubt.null_default_not_nullable,
         scope="provider", fixable=True),
    Rule("SCL207", "empty-reply-passes", doubt.empty_reply_passes, fixable=True),

    _refusal("SCL301", "open-object"),
    _refusal("SCL302", "closed-object"),
    _refusal("SCL303", "optional-in-strict", fixable=True),
    _refusal("SCL304", "unsupported-union"),
    _refusal("SCL305", "unsupported-reference"),
    _refusal("SCL306", "unsupported-constraint", fixable=True),
    _refusal("SCL307", "unsupported-type"),
    _refusal("SCL308", "invalid-root"),
    _refusal("SCL309", "invalid-name", providers.invalid_name),
    _refusal("SCL310", "schema-too-large", providers.schema_too_large),
    _refusal("SCL311", "misplaced-strict", providers.misplaced_strict),
    Rule("SCL312", "unenforced-constraint", providers.unenforced_constraint,
         default=False, scope="provider"),
    Rule("SCL313", "doubtful-construct", providers.doubtful_construct,
         default=False, scope="provider", fixable=True),
    Rule("SCL314", "invalid-schema", validity.invalid_schema, severity="error"),
    Rule("SCL315", "contradictory-schema", validity.contradictory_schema, severity="error"),
    Rule("SCL316", "implicit-strict", providers.implicit_strict),
    _refusal("SCL317", "unsupported-model"),
    _refusal("SCL318", "undescribed-tool", tools.undescribed_tool),

    Rule("SCL401", "steps-without-field", agreement.steps_without_field, measurable=True),
    Rule("SCL402", "label-not-in-type", agreement.label_not_in_type),
    Rule("SCL403", "field-not-in-schema", agreement.field_not_in_schema),
    Rule("SCL404", "pasted-description", agreement.pasted_description),
    Rule("SCL405", "limit-in-prose", agreement.limit_in_prose),
    Rule("SCL406", "text-contradicts-schema", agreement.text_contradicts_schema),
    Rule("SCL407", "unread-parameter", agreement.unread_parameter),
    Rule("SCL408", "handler-needs-more", agreement.handler_needs_more),

    Rule("SCL501", "same-tool-description", tools.same_tool_description),
    Rule("SCL502", "stale-parameter", tools.stale_parameter),
    Rule("SCL503", "vague-parameter", tools.vague_parameter),
    Rule("SCL504", "reserved-parameter", tools.reserved_parameter, severity="error"),
    Rule("SCL505", "dropped-from-tool", providers.refused_by("dropped-from-tool")),
    Rule("SCL506", "unstated-unit", tools.unstated_unit),
    Rule("SCL507", "identifier-as-number", tools.identifier_as_number),
    Rule("SCL508", "tool-not-offered", tools.tool_not_offered),

    UNREADABLE,
)
# fmt: on

# A shape in a prompt has names and an order, and no types or defaults that anything enforces.
_FOR_SHAPES = {"SCL001", "SCL002", "SCL003", "SCL008", "SCL101", "SCL111"}
_FOR_SHAPES |= {"SCL401", "SCL402", "SCL403", "SCL404"}


def find_rule(name: str) -> Rule:
    """The rule with a code or a name."""
    for rule in RULES:
        if name.lower() in (rule.code.lower(), rule.name):
            return rule
    known = [label for rule in RULES for label in (rule.code, rule.name)]
    hint = suggestion(name, known) or "; `schemalint rule` lists them"
    raise SchemalintError(f"unknown rule `{name}`{hint}")


def codes(selectors: Iterable[str]) -> set[str]:
    """The codes that some selectors stand for: codes, names, prefixes of codes, or `ALL`."""
    found = set()
    for selector in selectors:
        prefix = "SCL" if selector.upper() == "ALL" else selector.upper()
        family = {r.code for r in RULES if prefix.startswith("SCL") and r.code.startswith(prefix)}
        found |= family or {find_rule(selector).code}
    return found
