"""What a rule is given, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from schemalint.edits import Edit
from schemalint.finding import Severity
from schemalint.rules import prose
from schemalint.rules.constructs import Occurrence
from schemalint.rules.graph import Graph
from schemalint.rules.occurrences import class_uses, json_uses
from schemalint.rules.profiles import Route, always_thinks, reasoning_refusal, routes
from schemalint.schema.model import Call, Field, Place, Schema
from schemalint.schema.vocabulary import fold


class Passage(NamedTuple):
    """Words about a schema, or about one of its fields."""

    source: Literal["description", "docstring", "prompt", "comment"]
    text: str
    is_own: bool = False  # It is about the field and nothing else.

    @property
    def name(self) -> str:
        return {"description": "its description", "comment": "a comment"}.get(
            self.source, f"the {self.source}"
        )


@dataclass(frozen=True, eq=False)
class Context:
    """The surroundings of the schema being checked."""

    schema: Schema
    calls: tuple[Call, ...]  # the schema's own, and one for the target provider
    graph: Graph

    @cached_property
    def routes(self) -> list[tuple[Call, Route]]:
        """Each call with each profile that applies to it."""
        return [(call, route) for call in self.calls for route in routes(call, self.schema)]

    @cached_property
    def is_action(self) -> bool:
        """Whether the fields are the arguments of a tool, and not the model's answer."""
        calls = self.schema.calls
        return bool(calls) and all(c.channel == "tool" and "structured" not in c.via for c in calls)

    @cached_property
    def thinks_first(self) -> bool:
        """Whether it only goes to DSPy modules that put reasoning of their own ahead of it."""
        modules = {dict(call.options).get("module") for call in self.schema.calls}
        return self.schema.sent and modules.isdisjoint((None, "Predict", "TypedPredictor"))

    @cached_property
    def model_thinks(self) -> bool:
        """Whether it only goes to models that think before they reply."""
        return always_thinks(self.schema)

    @cached_property
    def reasoning_name(self) -> str:
        """What a new field for reasoning is called. Claude may refuse one called `reasoning`."""
        return "explanation" if any(map(reasoning_refusal, self.calls)) else "reasoning"

    @cached_property
    def is_reply(self) -> bool:
        """Whether the model has to fill it in: it is a response, or the only tool, and forced."""
        forced = (call for call in self.schema.calls if dict(call.options).get("forced"))
        is_forced = any(len(self.graph.sent_at(call.place)) == 1 for call in forced)
        return not self.is_action or (is_forced and self.schema.kind != "function")

    @cached_property
    def is_strict(self) -> bool:
        """Whether some call holds the model to the schema."""
        return any(c.strict for c in self.calls) or any(r.requires_all for _, r in self.routes)

    @cached_property
    def is_whole(self) -> bool:
        """Whether the fields that source shows are those that are sent."""
        return self.schema.complete and not self.schema.custom_json_schema

    @cached_property
    def is_free_text(self) -> bool:
        """Whether only a prompt asks for it, so that the model may write other text too."""
        return self.schema.sent and all(call.channel == "prompt" for call in self.schema.calls)

    @cached_property
    def prompts(self) -> list[str]:
        return list(dict.fromkeys(call.prompt for call in self.calls if call.prompt))

    @cached_property
    def surroundings(self) -> list[Passage]:
        """The texts about the whole schema. An agent's prompt is about all of its tools."""
        given = (dict(call.options).get("description") for call in self.calls if not call.nested)
        own = dict.fromkeys(t for t in (self.schema.docstring, *given) if isinstance(t, str))
        prompts = self.prompts if self.is_reply else []
        return [*(Passage("docstring", t) for t in own), *(Passage("prompt", t) for t in prompts)]

    def passages(self, field: Field) -> list[Passage]:
        """All that is written about a field, with the surest first."""
        if field.name not in self._passages:
            name, found = field.wire_name, [Passage("description", field.description or "", True)]
            for source, text, _ in self.surroundings:
                entries = prose.entries(text).get(fold(name), ())
                found += (Passage(source, each, True) for each in entries)
            for source, text, _ in self.surroundings:
                found += (Passage(source, each) for each in prose.sentences_on(name, text))
            found.append(Passage("comment", field.comment or "", True))
            self._passages[field.name] = [passage for passage in found if passage.text]
        return self._passages[field.name]

    @cached_property
    def _passages(self) -> dict[str, list[Passage]]:
        return {}

    @cached_property
    def names(self) -> set[str]:
        """The folded names of the fields that are sent along with its own."""
        return {fold(name) for f in self._family for name in (f.name, f.wire_name)}

    @cached_property
    def labels(self) -> set[str]:
        """The folded labels of those fields."""
        types = (node for field in self._family for node in field.type.walk())
        return {fold(str(label)) for node in types for label in node.labels}

    @cached_property
    def _family(self) -> list[Field]:
        above = [self.schema.place]
        for place in above:
            above += (each for each in self.graph.by_place[place].parents if each not in above)
        family = {s.place: s for p in above for s in self.graph.reachable(self.graph.by_place[p])}
        return [field for schema in family.values() for field in schema.fields]

    @cached_property
    def uses(self) -> list[Occurrence]:
        """The constructs in the schema that providers differ on."""
        schema, graph = self.schema, self.graph
        uses = list((json_uses if schema.json else class_uses)(schema, graph))
        for field in schema.fields:
            if graph.leads_back(field.type, schema):
                uses.append(Occurrence("recursion", field))
                if field.required and any(n.schema == schema.place for n in field.type.walk()):
                    uses.append(Occurrence("required-recursion", field))
        return uses


@dataclass(frozen=True)
class Hit:
    """A fault. It sits at `place`, or else on `field`, or else on the schema's first line."""

    message: str
    remedy: str
    field: Field | None = None
    place: Place | None = None
    edits: tuple[Edit, ...] = ()
    call: Call | None = None
    severity: Severity | None = None  # where it is not the rule's
    opt_in: bool = False  # reported only if the settings name the rule
