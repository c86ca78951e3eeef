"""The search space: turns a choice for each parameter into edits."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from optuna.distributions import BaseDistribution, CategoricalDistribution

from schemalint.data.item import Item
from schemalint.edits import Edit, EditRefused, Effect, Rename
from schemalint.llm.records import Mode
from schemalint.schema.wire import WireSchema
from schemalint.search.labelled import LabelledObject
from schemalint.search.parameters import ITS_REASONING, Option, parameter_name, parameters_of

# The index of the chosen option, for each parameter that is changed. Empty for the original.
Choices = dict[str, int]
MODE, KEY_ORDER = "mode", "key-order"
UNCHANGED = "unchanged"
MOST_EXAMPLES = 150  # search items, from the end, that edits are derived from
_NAME_LABELS = ("meanings", "examples")  # These families' descriptions call labels by name.
_ASPECTS = {Effect.WIRE_NAME: "name", Effect.TEXT: "description", Effect.LABEL_ORDER: "labels"}


@dataclass(frozen=True)
class Configuration:
    """The choices that have an effect, and what they come to."""

    choices: Choices = field(hash=False)
    edits: tuple[Edit, ...]
    parameter_of: tuple[str, ...]  # for each edit
    mode: Mode | None

    @property
    def size(self) -> int:
        """How many changes it makes."""
        return max(len(self.choices), len(self.edits))

    def is_part_of(self, other: "Configuration") -> bool:
        if self.choices.items() <= other.choices.items():
            return True
        return set(self.edits) < set(other.edits) and self.mode in (None, other.mode)

    def without(self, parameter: str) -> Choices:
        return {name: index for name, index in self.choices.items() if name != parameter}


@dataclass(frozen=True)
class Restrictions:
    """Fields, as (class, attribute), that no edit may touch, or that must keep their names."""

    frozen: Collection[tuple[str, str]] = ()
    named: Collection[tuple[str, str]] = ()
    unremovable: Collection[tuple[str, str]] = ()
    may_quote: bool = False  # A description may hold text from an input.

    def allow(self, edit: Edit) -> bool:
        place = edit.model, edit.field
        if Effect.REMOVED_FIELD in edit.effects and place in (*self.named, *self.unremovable):
            return False
        renames = Effect.WIRE_NAME in edit.effects
        return place not in self.frozen and not (renames and place in self.named)


def _text(edit: Edit) -> str | None:
    return getattr(edit, "description", None)


class Space:
    """Options are only ever appended, since stored rounds refer to them by index."""

    def __init__(
        self,
        schema: WireSchema,
        objects: Sequence[LabelledObject],
        items: Sequence[Item],
        example: Item | None,
        restrictions: Restrictions,
        modes: Sequence[Mode] = (),
    ) -> None:
        self.objects = {each.name: each for each in objects}
        self.restrictions = restrictions
        self._edited: dict[tuple[Edit, ...], WireSchema] = {(): schema}
        self.parameters: dict[str, list[Option]] = {
            name: [option for option in options if all(map(restrictions.allow, option.edits))]
            for owner in self.objects.values()
            for name, options in parameters_of(owner, example, items[-MOST_EXAMPLES:])
        }
        reason = "The best mode differs by model and task."
        self.parameters[MODE] = [Option("mode", reason, mode=m, label=m.value) for m in modes]
        reason = "This provider sorts keys, so reasoning needs a name that sorts first."
        self.parameters[KEY_ORDER] = [Option("key-order", reason, label="reasoning sorts first")]

    def changes(self) -> Iterator[tuple[str, int]]:
        """Every option that the search may choose freely."""
        for name, options in self.parameters.items():
            if name != KEY_ORDER:
                yield from ((name, index) for index in range(len(options)))

    def has(self, parameter: str, family: str) -> bool:
        return any(option.family == family for option in self.parameters.get(parameter, ()))

    def option_of(self, config: Configuration) -> list[Option]:
        """For each of its edits."""
        return [self.parameters[name][config.choices[name]] for name in config.parameter_of]

    def quoting(self, config: Configuration) -> list[bool]:
        """Whether each edit quotes an input. One that adds a field may hold another's text."""
        options = (self.parameters[name][index] for name, index in config.choices.items())
        texts = {_text(edit) for option in options if option.quotes for edit in option.edits}
        return [_text(edit) in texts - {None} for edit in config.edits]

    def summary(self, config: Configuration) -> str:
        root = self._edited[()].root.name
        parts = [o.say(e, root) for o, e in zip(self.option_of(config), config.edits, strict=True)]
        return "; ".join([*parts, *([f"{config.mode} mode"] if config.mode else [])]) or "original"

    def simpler(self, config: Configuration) -> Iterator[Choices]:
        """Each way to make one change fewer. Part of an option may be an option too."""
        for name, index in config.without(KEY_ORDER).items():
            yield config.without(name)
            edits = self.parameters[name][index].edits
            for place, option in enumerate(self.parameters[name] if len(edits) > 1 else ()):
                if len(option.edits) < len(edits) and (not place or {*option.edits} < {*edits}):
                    yield config.choices | {name: place}

    def distributions(self) -> dict[str, BaseDistribution]:
        return {
            name: CategoricalDistribution(self._labels(name))
            for name, options in self.parameters.items()
            if options
        }

    def to_params(self, choices: Choices) -> dict[str, str]:
        """The choices as a trial shows them."""
        chosen = {name: self._labels(name)[index + 1] for name, index in choices.items()}
        return dict.fromkeys(filter(self.parameters.get, self.parameters), UNCHANGED) | chosen

    def from_params(self, params: Mapping[str, str]) -> Choices:
        changed = (name for name in params if params[name] != UNCHANGED)
        return {name: self._labels(name).index(params[name]) - 1 for name in changed}

    def _labels(self, parameter: str) -> list[str]:
        labels = [UNCHANGED]
        for label in (option.summary for option in self.parameters[parameter]):
            labels.append(f"{label} ({len(labels)})" if label in labels else label)
        return labels

    def adopt(
        self,
        edits: Sequence[Edit],
        reason: str,
        family: str = "suggested",
        title: str = "",
        quotes: bool = False,
    ) -> Choices:
        """Make options of edits from the linter, the user or the data, so they can combine."""
        groups: defaultdict[str, list[Edit]] = defaultdict(list)
        for edit in dict.fromkeys(filter(self.restrictions.allow, edits)):
            groups[self._parameter_for(edit, edits)].append(edit)
        choices = {}
        for name, group in groups.items():
            options = self.parameters.setdefault(name, [])
            if not any(option.edits == tuple(group) for option in options):
                options.append(Option(family, reason, tuple(group), title=title, quotes=quotes))
            choices[name] = [option.edits for option in options].index(tuple(group))
        return choices

    def _parameter_for(self, edit: Edit, together: Sequence[Edit]) -> str:
        owner = self.objects.get(edit.model)
        comes_or_goes = {Effect.NEW_FIELD, Effect.REMOVED_FIELD}
        structural = {each.field for each in together if each.effects & comes_or_goes}
        if owner and owner.reasoning:
            structural.add(owner.reasoning.name)
        if edit.field in structural or Effect.ORDER in edit.effects:
            return parameter_name(edit.model, None, "reasoning")
        aspects = (aspect for effect, aspect in _ASPECTS.items() if effect in edit.effects)
        return parameter_name(edit.model, edit.field, next(aspects, edit.kind))

    def edited(self, edits: tuple[Edit, ...]) -> WireSchema:
        """The schema after those of the edits that apply. The target refuses the others."""
        if edits not in self._edited:
            schema = self.edited(edits[:-1])
            with suppress(EditRefused):
                schema = schema.edited(edits[-1:])
            self._edited[edits] = schema
        return self._edited[edits]

    def consistent(self, choices: Choices) -> Choices:
        """Without new names for labels that a derived description calls by their old ones."""
        options = {name: self.parameters[name][index] for name, index in choices.items()}
        described = {e.path for o in options.values() if o.family in _NAME_LABELS for e in o.edits}
        return {
            name: choices[name]
            for name, option in options.items()
            if not any(Effect.WIRE_LABEL in e.effects and e.path in described for e in option.edits)
        }

    def configure(self, choices: Choices) -> Configuration:
        config = Configuration({}, (), (), None)
        for name in filter(choices.__contains__, self.parameters):
            option, before = self.parameters[name][choices[name]], config
            for edit in self._sorting_first(config) if name == KEY_ORDER else option.edits:
                config = self._with(config, name, edit)
            if config != before or option.mode:
                chosen = {**config.choices, name: choices[name]}
                config = replace(config, choices=chosen, mode=option.mode or config.mode)
        return config

    def _with(self, config: Configuration, parameter: str, edit: Edit) -> Configuration:
        edits = config.edits
        if edit.field == ITS_REASONING:
            found = self.objects[edit.model].reasoning_in(self.edited(edits))
            if found is None or (Effect.FEWER_VALUES in edit.effects and found.kind != "text"):
                return config
            edit = replace(edit, field=found.name)
        if not self.restrictions.allow(edit):
            return config
        for place, earlier in enumerate(edits):
            if earlier.path == edit.path and (merged := edit.merged_with(earlier)):
                return replace(config, edits=(*edits[:place], merged, *edits[place + 1 :]))
        if parameter.endswith(":reasoning") and (owner := self.objects.get(edit.model)):
            # Reasoning that was to lead the original order leads the new order too.
            orders = owner.fields, owner.fields_in(self.edited(edits))
            was, now = (next((f.name for f in o if f.name != edit.field), None) for o in orders)
            edit = edit.anchored(was, now)
        return replace(config, edits=(*edits, edit), parameter_of=(*config.parameter_of, parameter))

    def _sorting_first(self, config: Configuration) -> Iterator[Edit]:
        """New names for leading reasoning that a provider which sorts keys would move back."""
        schema = self.edited(config.edits)
        for owner in self.objects.values():
            found = owner.reasoning_in(schema)
            if found and owner.reasons_first(schema, False) > owner.reasons_first(schema, True):
                earliest = min(each.wire_name for each in owner.fields_in(schema))
                names = (prefix + found.wire_name for prefix in ("a_", "A0_"))
                if name := next((name for name in names if name < earliest), None):
                    yield Rename(owner.name, found.name, name)
