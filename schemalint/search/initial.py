"""Builds the space for a target, and the candidates that every search starts with."""

from collections.abc import Iterator
from dataclasses import dataclass

from schemalint.callers.built_prompt import spelled_out
from schemalint.callers.own_function.answers import carries
from schemalint.data import templates
from schemalint.data.item import Item
from schemalint.data.split import Split
from schemalint.edits import EditRefused, Effect
from schemalint.errors import SchemalintError
from schemalint.rules.profiles import refuses_reasoning_field
from schemalint.runs.task import Task
from schemalint.search.against import edits_towards
from schemalint.search.asked import text_of
from schemalint.search.labelled import labelled_objects
from schemalint.search.options import SearchOptions, frozen_fields
from schemalint.search.parameters import Option, Parameter, whole_options
from schemalint.search.planner import NewTrial
from schemalint.search.posterior import Choices
from schemalint.search.savings import savings
from schemalint.search.space import Restrictions, Space
from schemalint.search.tools import CHOICE, shorter_lists
from schemalint.targets.target import Target, target_of
from schemalint.targets.tools import ARGUMENTS, ToolsTarget


@dataclass(frozen=True)
class Start:
    space: Space
    queue: list[NewTrial]
    example: Item | None  # the item that a stock description may quote
    notices: list[str]


def start(task: Task, split: Split, search: SearchOptions) -> Start:
    target, run = task.target, task.options
    objects = labelled_objects(target.schema, split.search)
    in_prompt = spelled_out(run.prompt or "") | spelled_out(run.template or "")
    named = [(o.name, f.name) for o in objects for f in o.fields if f.wire_name in in_prompt]
    frozen, has_tools = frozen_fields(target.schema, search.freeze), isinstance(target, ToolsTarget)
    if has_tools:  # An edit to `arguments` reaches every tool, and `tool` stands for their texts.
        named = [place for place in named if place[0] != target.name]
        frozen |= {(name, "") for name in target.schema.objects if CHOICE in frozen}
        frozen |= {(ARGUMENTS, field) for _, field in frozen}
    restrictions = Restrictions(
        frozen=frozen,
        objection_to=target.objection_to,
        named=named,
        unremovable=[(target.name, name) for name in templates.names(run.prompt or "")],
        may_quote=search.examples,
        hides_thinking=refuses_reasoning_field(task.caller.client.model),
    )
    modes = [mode for mode in dict.fromkeys(search.try_modes) if mode != task.caller.mode]
    example = _quotable(task, split.example) if search.examples else None
    space = Space(target.schema, objects, restrictions)
    for owner in () if search.saves_tokens else objects:
        for parameter, option in whole_options(owner, example, space.offers, every=False):
            space.add(parameter, option)
    first = list(_users(target, space, search))
    if search.saves_tokens:
        first += [(each, "saving") for each in (shorter_lists if has_tools else savings)(space)]
    else:
        first += _obvious(target, space)
    for mode in modes:
        option = Option(
            "mode", "The best mode differs by model and task.", mode=mode, label=mode.value
        )
        first.append((space.add(Parameter(target.name, "", "mode"), option), "mode"))
    notices = [
        f"The prompt names `{field}`, so the search keeps that name. "
        f"To let it change, write {{{field}}} in the system prompt."
        for model, field in named
        if model == target.name
    ]
    for other in (target_of(each, python=run.python) for each in search.against):
        edits, differing = edits_towards(target, other)
        if not edits:
            raise SchemalintError(
                f"--against {other.name}: no edit turns {target.name} into it. "
                "To compare the two as they are, use `schemalint eval --against`"
            )
        like = Option("suggested", f"From {other.name}, which you wrote.")
        first.insert(0, (space.adopt(edits, like), "user"))
        if differing:
            notices.append(
                f"Edits can't make {', '.join(differing)} just as in {other.name}, so the search "
                "tries the rest. `schemalint eval --against` measures it as it is."
            )
    queue: dict[object, NewTrial] = {}
    for choices, origin in (each for each in first if each[0]):
        queue.setdefault(frozenset(choices.items()), NewTrial(choices=choices, origin=origin))
    return Start(space, list(queue.values()), example, notices)


def _quotable(task: Task, item: Item) -> Item | None:
    """The user's function may mask a part of the row, which then must not be quoted."""
    if task.caller.kind != "call":
        return item
    request = task.caller.request(task.target.variant(), item)
    is_whole = carries(request, task.target.variant()) and item.input in text_of(request)
    return item if is_whole else None


def _obvious(target: Target, space: Space) -> Iterator[tuple[Choices, str]]:
    """One reasoning field, first; none at all; and the linter's fixes together."""
    reasoning = str(Parameter(target.name, "", "reasoning"))
    for place, (label, option) in enumerate(space.options.get(reasoning, {}).items()):
        if place == 0 or all(Effect.REMOVED_FIELD in edit.effects for edit in option.edits):
            yield {reasoning: label}, "obvious"
    findings = [f for f in target.findings() if f.edits] if target.path else []
    options = (Option("suggested", f"{f.rule}: {f.message}", tuple(f.edits)) for f in findings)
    fixes = [space.adopt(each.edits, each) for each in options if space.offers(each)]
    yield {name: label for fix in fixes for name, label in fix.items()}, "lint"


def _users(target: Target, space: Space, search: SearchOptions) -> Iterator[tuple[Choices, str]]:
    for number, edits in enumerate(search.candidates, 1):
        for edit in edits:
            if not (space.restrictions.allow(edit) or target.objection_to(edit)):
                raise SchemalintError(
                    f"candidate {number} can't {edit.summary()}: "
                    "that field is frozen, or the prompt names it"
                )
        try:
            target.variant(edits)
        except EditRefused as refusal:
            raise SchemalintError(f"candidate {number}: {refusal}") from None
        yield space.adopt(edits, Option("suggested", "One of your own candidates.")), "user"
