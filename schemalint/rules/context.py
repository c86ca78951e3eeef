"""What a rule is given, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property

from schemalint.edits import Edit
from schemalint.finding import Severity
from schemalint.rules.constructs import Occurrence
from schemalint.rules.graph import Graph
from schemalint.rules.occurrences import class_uses, json_uses
from schemalint.rules.profiles import Route, reasoning_refusal, routes, thinks
from schemalint.schema.model import Call, Field, Place, Schema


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
        return self.schema.sent and all(map(thinks, self.schema.calls))

    @cached_property
    def reasoning_name(self) -> str:
        """What a new field for reasoning is called. Claude may refuse one called `reasoning`."""
        return "explanation" if any(map(reasoning_refusal, self.calls)) else "reasoning"

    @cached_property
    def prompts(self) -> set[str]:
        return {call.prompt for call in self.calls if call.prompt}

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
