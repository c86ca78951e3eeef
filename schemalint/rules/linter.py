"""Runs the rules over what discovery finds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from schemalint.config import Config
from schemalint.discovery import discover, discover_class, discover_json
from schemalint.discovery.files import is_template, read_source
from schemalint.finding import Finding, SentAt
from schemalint.rules.commands import MeasuringCommands
from schemalint.rules.context import Context, Hit
from schemalint.rules.exemptions import IgnoreComments, is_fixture
from schemalint.rules.graph import Graph
from schemalint.rules.profiles import check_target, with_target
from schemalint.rules.registry import RULES, UNREADABLE, Rule, codes
from schemalint.schema.model import Discovery, Place, Problem, Schema

PRESUMED = " (presumed to be an LLM's schema: no call was found)"


def lint_paths(paths: Sequence[Path], config: Config) -> list[Finding]:
    """Return the findings in some files and folders, sorted by place."""
    return Linter(config).lint(discover(paths, config))


def lint_class(
    path: Path, class_name: str, source: str | Mapping[Path, str] | None = None
) -> list[Finding]:
    """Return the default findings on a class and those nested in it, taken as sent to an LLM.

    They are for a search to measure, so `missing-reasoning` takes in plain classification.
    `source` stands in for the text of the file, or of several files.
    """
    given = {path: source} if isinstance(source, str) else source or {}
    texts = {file.resolve(): text for file, text in given.items()}

    def read(file: Path) -> str:
        return texts.get(file.resolve()) or read_source(file)

    config = Config(extend_select=("missing-reasoning",))
    return Linter(config).lint(discover_class(path, class_name, source), read)


def lint_json(text: str, name: str) -> list[Finding]:
    """Return the default findings on a JSON Schema that is in no file. Their path is `<name>`."""
    findings = Linter(Config()).lint(discover_json(Path("schema.json"), text), lambda _: text)
    return [replace(finding, path=Path(f"<{name}>"), edits=()) for finding in findings]


class Linter:
    """The rules that a configuration selects. Unknown rules and targets are refused at once."""

    def __init__(self, config: Config) -> None:
        if config.target is not None:
            check_target(config.target)
        self._config = config
        self._rules = _select(config)
        self._named = codes([*(config.select or ()), *config.extend_select])
        self._per_file = {
            pattern: codes(rules) for pattern, rules in config.per_file_ignores.items()
        }

    def lint(self, found: Discovery, read: Callable[[Path], str] = read_source) -> list[Finding]:
        read = cache(read)
        comments_in = cache(lambda path: IgnoreComments(read(path)))
        findings = [
            _unreadable(problem)
            for problem in found.problems
            if UNREADABLE in self._rules_for(problem.place.path)
        ]
        graph = Graph({**{schema.place: schema for schema in found.schemas}, **found.by_place})
        commands = MeasuringCommands(self._config, graph, read)
        for schema in found.schemas:
            if schema.unused or is_fixture(schema, self._config.root, read):
                continue
            for rule, hit in self._hits(schema, graph):
                command = commands.for_schema(schema) if rule.measurable else None
                finding = _finding(rule, hit, schema, command)
                if not comments_in(finding.path).cover(rule, _lines_of(finding, hit, schema)):
                    findings.append(finding)
        # Several calls can give the same finding.
        unique = {(f.path, f.line, f.column, f.code, f.message): f for f in reversed(findings)}
        return [unique[key] for key in sorted(unique)]

    def _hits(self, schema: Schema, graph: Graph) -> Iterator[tuple[Rule, Hit]]:
        context = Context(schema, with_target(schema, self._config.target), graph)
        for rule in self._rules_for(schema.path):
            if rule.applies_to(schema, context):
                is_named = rule.code in self._named
                hits = [hit for hit in rule.check(schema, context) if is_named or not hit.opt_in]
                # A base's faults come back in every subclass: one a rule is enough there.
                borrowed = [hit for hit in hits if _is_in_a_base(hit, schema)]
                own = [hit for hit in hits if not _is_in_a_base(hit, schema)]
                yield from ((rule, hit) for hit in (*own, *borrowed[:1]))

    def _rules_for(self, path: Path) -> list[Rule]:
        ignored: set[str] = set()
        for pattern, rules in self._per_file.items():
            if self._config.matches((pattern,), path):
                ignored |= rules
        return [rule for rule in self._rules if rule.code not in ignored]


def _is_in_a_base(hit: Hit, schema: Schema) -> bool:
    return hit.field is not None and hit.field.inherited and hit.field.owner != schema.name


def _select(config: Config) -> list[Rule]:
    defaults = {rule.code for rule in RULES if rule.default}
    chosen = defaults if config.select is None else codes(config.select) | {UNREADABLE.code}
    chosen = (chosen | codes(config.extend_select)) - codes(config.ignore)
    return [rule for rule in RULES if rule.code in chosen]


def _finding(rule: Rule, hit: Hit, schema: Schema, command: str | None) -> Finding:
    place = _place(hit, schema)
    call = hit.call if hit.call is not None and hit.call.via != "target" else None
    is_writable = schema.kind not in ("json", "create_model") and not is_template(str(place.path))
    return Finding(
        code=rule.code,
        rule=rule.name,
        severity=hit.severity or rule.severity,
        path=place.path,
        line=place.line,
        column=place.column,
        message=hit.message if schema.sent else hit.message + PRESUMED,
        remedy=hit.remedy,
        schema=schema.name,
        schema_line=schema.line,
        field=hit.field.name if hit.field else None,
        edits=hit.edits if is_writable else (),
        call=SentAt(call.place.path, call.place.line, call.via) if call else None,
        measurable=command is not None,
        command=command,
    )


def _place(hit: Hit, schema: Schema) -> Place:
    """Return where a hit is shown. One on an inherited field goes on the `class` line."""
    if hit.place is not None:
        return hit.place if hit.place.path == schema.path else schema.place
    if hit.field is None or hit.field.place.path != schema.path:
        return schema.place
    is_inside = schema.line <= hit.field.place.line <= schema.end_line
    return hit.field.place if is_inside or schema.kind == "json" else schema.place


def _lines_of(finding: Finding, hit: Hit, schema: Schema) -> set[int]:
    """An ignore comment counts on the lines of the finding, of its field and of its schema."""
    lines = {finding.line, schema.line}
    if hit.field is not None and hit.field.place.path == finding.path:
        lines.update(range(hit.field.place.line, hit.field.end_line + 1))
    return lines


def _unreadable(problem: Problem) -> Finding:
    place = problem.place
    return Finding(
        code=UNREADABLE.code,
        rule=UNREADABLE.name,
        severity=UNREADABLE.severity,
        path=place.path,
        line=place.line,
        column=place.column,
        message=problem.message,
        remedy="Mend the file or exclude it: it may hold or send a schema",
    )
