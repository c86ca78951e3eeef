"""The search space: each parameter's options, and the edits that a choice of them comes to."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from schemalint.edits import Edit, EditRefused, Effect, NameNull, Rename
from schemalint.llm.records import Mode
from schemalint.rules.profiles import asks_for_thinking
from schemalint.schema.wire import WireSchema
from schemalint.search.catalog import catalog
from schemalint.search.forms import LEAVE_NULL
from schemalint.search.labelled import LabelledChoice, LabelledObject, choice_mark, share_of_items
from schemalint.search.parameters import Option, Parameter
from schemalint.search.posterior import UNCHANGED, Choices, OptionFacts, SpaceFacts, Term
from schemalint.targets.tools import ARGUMENTS

NESTED_WEIGHT = 0.5  # Reasoning inside a nested object is expected to do this much as at the top.
LEAST_SHARE = 0.4  # An edit to the whole schema is expected to do less for each of many fields.
TOOLS_SHARE = 1.7  # An edit to a tool bears on few requests, and may do much for those.
LEAST_ITEMS_SHARE = 0.2  # An edit that bears on fewer items needs as much evidence.
_ASPECTS = {Effect.WIRE_NAME: "name", Effect.TEXT: "description", Effect.LABEL_ORDER: "labels"}
_APPLIED_FIRST = ("order", "reasoning")


@dataclass(frozen=True)
class Configuration:
    """The choices that have an effect, and what they come to."""

    choices: Choices = field(hash=False)
    edits: tuple[Edit, ...]
    parameter_of: tuple[str, ...]  # for each edit
    mode: Mode | None

    def without(self, parameter: str) -> Choices:
        return {name: label for name, label in self.choices.items() if name != parameter}


@dataclass(frozen=True)
class Restrictions:
    """Fields, as (class, attribute), that no edit may touch, or that must keep their names."""

    frozen: Collection[tuple[str, str]] = ()
    named: Collection[tuple[str, str]] = ()
    unremovable: Collection[tuple[str, str]] = ()
    may_quote: bool = False  # A description may hold text from an input.
    hides_thinking: bool = False  # The model may refuse a field that asks for its thinking.
    objection_to: Callable[[Edit], str | None] = lambda edit: None  # This is the target's.

    def allow(self, edit: Edit) -> bool:
        place = edit.model, edit.field
        if Effect.REMOVED_FIELD in edit.effects and place in (*self.named, *self.unremovable):
            return False
        renames = Effect.WIRE_NAME in edit.effects
        is_fixed = place in self.frozen or (renames and place in self.named)
        return not is_fixed and not self.objection_to(edit)


class Space:
    """It grows as the search learns which fields go wrong, and how."""

    def __init__(
        self, schema: WireSchema, objects: Sequence[LabelledObject], restrictions: Restrictions
    ) -> None:
        self.objects = {each.name: each for each in objects}
        self.restrictions = restrictions
        self.keys_sorted = False  # The provider generates keys in alphabetical order.
        # A model that is shown a name for null writes it in other fields too. These read it there.
        self.spread: list[NameNull] = []
        self.options: dict[str, dict[str, Option]] = {}  # by parameter and label
        self._parameters: dict[str, Parameter] = {}
        self._edited: dict[tuple[Edit, ...], WireSchema] = {(): schema}

    def offers(self, option: Option) -> bool:
        """Whether the search may try an option that the user did not ask for."""
        asks = (
            asks_for_thinking(edit.new_key or "", getattr(edit, "description", None))
            for edit in option.edits
        )
        return not (self.restrictions.hides_thinking and any(asks))

    def add(self, parameter: Parameter, option: Option) -> Choices:
        """The choice that picks this option. It is empty if the option is not allowed."""
        is_offered = option.family == "suggested" or self.offers(option)
        if not (is_offered and all(map(self.restrictions.allow, option.edits))):
            return {}
        self._parameters[name := str(parameter)] = parameter
        options = self.options.setdefault(name, {})
        for label, known in options.items():
            if (known.edits, known.mode) == (option.edits, option.mode):
                return {name: label}
        is_taken = option.summary in (UNCHANGED, *options)
        options[label := f"{option.summary} ({len(options)})" if is_taken else option.summary] = (
            option
        )
        return {name: label}

    def adopt(self, edits: Sequence[Edit], like: Option) -> Choices:
        """Make options of edits from the linter, the user or the data, so that they can combine."""
        groups: defaultdict[Parameter, list[Edit]] = defaultdict(list)
        for edit in dict.fromkeys(filter(self.restrictions.allow, edits)):
            own = self._parameter_for(edit, edits, like.family)
            groups[Parameter(like.tools[0], "", "description") if like.tools else own].append(edit)
        added = (self.add(at, replace(like, edits=tuple(group))) for at, group in groups.items())
        return {name: label for choice in added for name, label in choice.items()}

    def _parameter_for(self, edit: Edit, together: Sequence[Edit], family: str) -> Parameter:
        owner = self.objects.get(edit.model)
        comes_or_goes = {Effect.NEW_FIELD, Effect.REMOVED_FIELD}
        structural = {each.field for each in together if each.effects & comes_or_goes}
        if owner and owner.reasoning:
            structural.add(owner.reasoning.name)
        if family == "support":
            return Parameter(edit.model, getattr(edit, "before", None) or "", "support")
        if family == "structure":
            return Parameter(edit.model, edit.field, "type")
        if edit.field in structural or Effect.ORDER in edit.effects:
            return Parameter(edit.model, "", "reasoning")
        # A derived description calls the labels by their old names, so it can't go with new ones.
        aspects = [aspect for effect, aspect in _ASPECTS.items() if effect in edit.effects]
        aspects += ["description"] * (family == "label-names")
        # Free text has no list to show a name for null in, so a description goes with that name.
        aspects += ["description"] * (family == "no-value")
        return Parameter(edit.model, edit.field, next(iter(aspects), edit.kind))

    def has(self, parameter: Parameter, family: str) -> bool:
        options = self.options.get(str(parameter), {})
        return any(option.family == family for option in options.values())

    def adds_reasoning(self, choices: Choices) -> bool:
        edited = self.edited(self.configure(choices).edits)
        return any(self._reasoning_gained(owner, edited) > 0 for owner in self.objects.values())

    def _reasoning_gained(self, owner: LabelledObject, edited: WireSchema) -> int:
        """1 if reasoning comes first only in the edited schema, and -1 if only in the original."""
        now, before = (owner.reasons_first(s, self.keys_sorted) for s in (edited, self.edited(())))
        return now - before

    def sort_keys(self) -> Iterator[Choices]:
        """Take it that the provider sorts keys, and add reasoning whose name sorts first."""
        self.keys_sorted = True
        reason = "This provider sorts keys, so reasoning needs a name that sorts first."
        for owner in self.objects.values():
            parameter = Parameter(owner.name, "", "reasoning")
            known = list(self.options.get(str(parameter), {}).values())
            for option in (Option("reasoning", reason), *known):
                schema = self.edited(option.edits)
                found = owner.reasoning_in(schema)
                if found and owner.reasons_first(schema, False) > owner.reasons_first(schema, True):
                    earliest = min(each.wire_name for each in owner.fields_in(schema))
                    names = (prefix + found.wire_name for prefix in ("a_", "A0_"))
                    if name := next((name for name in names if name < earliest), None):
                        edits = (*option.edits, Rename(owner.name, found.name, name))
                        yield self.add(parameter, Option("reasoning", reason, _merged(edits)))

    def facts(
        self, weights: Mapping[str, float], guards: Collection[str], *, model_thinks: bool
    ) -> SpaceFacts:
        """`weights` has each field that is scored apart, by its path."""
        options = {
            name: {
                label: self._facts(self._parameters[name], label, option, weights, model_thinks)
                for label, option in each.items()
            }
            for name, each in self.options.items()
        }
        return SpaceFacts(weights=dict(weights), guards=list(guards), options=options)

    def _facts(
        self,
        parameter: Parameter,
        label: str,
        option: Option,
        weights: Mapping[str, float],
        model_thinks: bool,
    ) -> OptionFacts:
        owner, start = self.objects.get(parameter.model), ""
        if owner:
            path = (*owner.path, *filter(owner.labelled.__contains__, [parameter.field]))
            start = "".join(f"{step}." for step in path)
        fields = [each for each in weights if f"{each}.".startswith(start)]
        if has_tools := isinstance(next(iter(self.objects.values())), LabelledChoice):
            fields = list(filter(self._marks_for_tools(option).__contains__, weights))
        fields = fields or list(weights)
        reach = sum(map(weights.__getitem__, fields))
        share = TOOLS_SHARE if has_tools else max(max(reach, 1) ** -0.5, LEAST_SHARE)
        # A new name for a field that is not scored is unlikely to matter, whoever suggests it.
        is_minor = owner and parameter.aspect == "name" and parameter.field not in owner.labelled
        prior = catalog().priors["minor-name" if is_minor else option.family]
        terms = [Term(f"{parameter} {label}", prior.mean, prior.own * share)]
        if prior.shared:
            terms.append(Term(f"{parameter} {option.family}", 0, prior.shared * share))
        if owner and parameter.aspect == "reasoning":
            prior = catalog().priors["thinks-twice" if model_thinks else "thinks-first"]
            share *= NESTED_WEIGHT if owner.path else 1
            sign = self._reasoning_gained(owner, self.edited(option.edits))
            first = Term(f"{owner.name} reasons", prior.mean * share, prior.shared * share, sign)
            terms += [first] if sign else []
        if not has_tools:
            return OptionFacts(fields=fields, terms=terms, edits=max(len(option.edits), 1))
        # It costs in proportion to its marks, which only some of the items have.
        items = max(share_of_items(fields, weights), LEAST_ITEMS_SHARE)
        return OptionFacts(fields=fields, terms=terms, edits=reach, share=items)

    def _marks_for_tools(self, option: Option) -> set[str]:
        marks = set(map(choice_mark, option.tools))
        for edit in option.edits:
            inside = self.objects[edit.model].path[1:] if edit.model in self.objects else ()
            name = next(iter(inside), edit.field)
            marks.add(f"{ARGUMENTS}.{name}" if name else choice_mark(edit.model))
        return marks

    def option_of(self, config: Configuration) -> list[Option]:
        """For each of its edits."""
        return [self.options[name][config.choices[name]] for name in config.parameter_of]

    def summary(self, config: Configuration) -> str:
        root = self._edited[()].root.name
        parts = [o.say(e, root) for o, e in zip(self.option_of(config), config.edits, strict=True)]
        return "; ".join([*parts, *([f"{config.mode} mode"] if config.mode else [])]) or "original"

    def simpler(self, config: Configuration) -> Iterator[Choices]:
        """Each way to make one change fewer. A part of an option may be an option too.

        The first kind of reasoning is the plain one. A name for null and its note are one change.
        """
        for name, label in config.choices.items():
            yield config.without(name)
            own = self.options[name][label]
            is_reasoning = self._parameters[name].aspect == "reasoning"
            for place, (other, option) in enumerate(self.options[name].items()):
                is_part = {*option.edits} < {*own.edits} and own.family != "no-value"
                if len(option.edits) < len(own.edits) and (is_part or (is_reasoning and not place)):
                    yield config.choices | {name: other}

    def edited(self, edits: tuple[Edit, ...]) -> WireSchema:
        """The schema after those of the edits that apply. The target refuses the others."""
        if edits not in self._edited:
            schema = self.edited(edits[:-1])
            with suppress(EditRefused):
                schema = schema.edited(edits[-1:])
            self._edited[edits] = schema
        return self._edited[edits]

    def configure(self, choices: Choices) -> Configuration:
        def turn(name: str) -> int:
            aspect = self._parameters[name].aspect
            return _APPLIED_FIRST.index(aspect) if aspect in _APPLIED_FIRST else len(_APPLIED_FIRST)

        names = sorted(filter(choices.__contains__, self.options), key=turn)
        edits: list[Edit] = []
        parameter_of, mode = [], None
        for name in names:
            option, owner = self.options[name][choices[name]], self._parameters[name].model
            is_reasoning = self._parameters[name].aspect == "reasoning" and owner in self.objects
            for edit in option.edits:
                edits.append(self._anchored(edit, tuple(edits)) if is_reasoning else edit)
                parameter_of.append(name)
            mode = option.mode or mode
        for edit in self.spread:
            causes = [at for at, each in enumerate(edits) if each.null_name == edit.name]
            if causes and not any(each.null_name and each.path == edit.path for each in edits):
                edits.append(edit)
                parameter_of.append(parameter_of[causes[0]])
        chosen = {name: choices[name] for name in names}
        return Configuration(chosen, _in_agreement(edits), tuple(parameter_of), mode)

    def _anchored(self, edit: Edit, earlier: tuple[Edit, ...]) -> Edit:
        """Reasoning that was to lead the original order leads the new order too."""
        owner = self.objects[edit.model]
        orders = owner.fields, owner.fields_in(self.edited(earlier))
        was, now = (next((f.name for f in o if f.name != edit.field), None) for o in orders)
        return edit.anchored(was, now)


def _in_agreement(edits: Sequence[Edit]) -> tuple[Edit, ...]:
    """A description must not ask for null where another edit has put a name in its place."""
    names = {edit.path: edit.null_name for edit in edits if edit.null_name}
    return tuple(
        edit.reworded(LEAVE_NULL, f'Write "{names[edit.path]}"') if edit.path in names else edit
        for edit in edits
    )


def _merged(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    """A field that is added and then renamed is added under its new name."""
    *kept, last = edits
    for place, earlier in enumerate(kept):
        if earlier.path == last.path and (merged := last.merged_with(earlier)):
            return (*kept[:place], merged, *kept[place + 1 :])
    return (*kept, last)
