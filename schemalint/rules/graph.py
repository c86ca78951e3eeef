"""How the schemas of a run nest in each other. Each question is answered once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from schemalint.schema.model import Field, Place, Schema, Type


class Graph:
    def __init__(self, by_place: Mapping[Place, Schema]) -> None:
        self.by_place = by_place
        self._reachable: dict[Place, list[Schema]] = {}

    def nested(self, type_: Type) -> Iterator[Schema]:
        """The schemas that a type names directly."""
        for node in type_.walk():
            if node.schema is not None and node.schema in self.by_place:
                yield self.by_place[node.schema]

    def reachable(self, schema: Schema) -> list[Schema]:
        """A schema and all that it nests, each once."""
        component = self._components[schema.place]
        if component not in self._reachable:
            places = (place for level in self._levels(schema) for place in level)
            self._reachable[component] = [self.by_place[place] for place in places]
        return self._reachable[component]

    def depth(self, schema: Schema) -> int:
        """Levels of objects. Each schema counts where it is first met, so a cycle adds none."""
        left = len(self.reachable(schema))
        for depth, level in enumerate(self._levels(schema), 1):
            if (left := left - len(level)) == 0:
                return depth
        return 0

    def leads_back(self, type_: Type, schema: Schema) -> bool:
        """Whether the type of one of a schema's fields contains that schema, at any depth."""
        own = self._components[schema.place]
        return any(self._components[inner.place] == own for inner in self.nested(type_))

    def described_as(self, path: Path, description: str) -> list[tuple[Schema, Field]]:
        """The fields of a file that have a description."""
        return self._by_description.get((path, description), [])

    def documented_alike(self, schema: Schema) -> list[Schema]:
        """The schemas of the same file that have the same docstring, with this one."""
        return self._by_docstring.get((schema.path, schema.docstring or ""), [])

    def restates(self, shape: Schema) -> bool:
        """Whether a shape in a prompt only shows the keys of a schema that is sent with it."""
        keys = [field.wire_name for field in shape.fields]
        return any(
            all(f'"{key}"' in call.prompt for key in keys)
            for schema in self._by_keys.get(frozenset(keys), ())
            for call in schema.calls
        )

    @cached_property
    def _by_description(self) -> dict[tuple[Path, str], list[tuple[Schema, Field]]]:
        found = defaultdict(list)
        for schema in self.by_place.values():
            for field in schema.fields if schema.kind not in ("prompt", "function") else ():
                if field.description and len(field.description.split()) >= 4:
                    found[field.place.path, field.description].append((schema, field))
        return found

    @cached_property
    def _by_docstring(self) -> dict[tuple[Path, str], list[Schema]]:
        found = defaultdict(list)
        for schema in self.by_place.values():
            if schema.docstring:
                found[schema.path, schema.docstring].append(schema)
        return found

    @cached_property
    def _by_keys(self) -> dict[frozenset[str], list[Schema]]:
        found = defaultdict(list)
        for schema in self.by_place.values():
            if schema.kind != "prompt":
                found[frozenset(field.wire_name for field in schema.fields)].append(schema)
        return found

    def sent_at(self, place: Place) -> list[Schema]:
        """The outermost schemas that reach the call at a place."""
        return self._by_call.get(place, [])

    def _levels(self, schema: Schema) -> Iterator[list[Place]]:
        seen, level = {schema.place}, [schema.place]
        while level:
            yield level
            level = list({p: None for above in level for p in self._edges[above] if p not in seen})
            seen.update(level)

    @cached_property
    def _by_call(self) -> dict[Place, list[Schema]]:
        found = defaultdict(list)
        for schema in sorted(self.by_place.values(), key=lambda each: each.place):
            for place in {call.place for call in schema.calls if not call.nested}:
                found[place].append(schema)
        return found

    @cached_property
    def _edges(self) -> dict[Place, list[Place]]:
        edges = {}
        for place, schema in self.by_place.items():
            types = [field.type for field in schema.fields] + ([schema.root] if schema.root else [])
            edges[place] = [inner.place for type_ in types for inner in self.nested(type_)]
        return edges

    @cached_property
    def _components(self) -> dict[Place, Place]:
        """One member of each schema's strongly connected component, by Kosaraju's method."""
        finished, seen = [], set()
        parents: dict[Place, list[Place]] = defaultdict(list)
        stack: list[tuple[Place | None, Iterator[Place]]] = [(None, iter(self.by_place))]
        while stack:
            place, children = stack[-1]
            if (child := next(children, None)) is None:
                finished.append(stack.pop()[0])
                continue
            parents[child] += [place] if place else []
            if child not in seen:
                seen.add(child)
                stack.append((child, iter(self._edges[child])))
        components: dict[Place, Place] = {}
        for first in filter(None, reversed(finished)):
            members = [first]
            for member in members:
                if member not in components:
                    components[member] = first
                    members += parents[member]
        return components
