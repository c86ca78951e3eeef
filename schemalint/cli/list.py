"""`schemalint list`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from schemalint.cli import lint_options as shared
from schemalint.cli.lint_options import ListFormat
from schemalint.discovery import discover
from schemalint.discovery.notebooks import locate, where
from schemalint.finding import relative
from schemalint.report.findings import counted
from schemalint.report.text import printable
from schemalint.schema.model import Schema, Unresolved


def list_schemas(
    paths: shared.Paths = None,
    output_format: Annotated[ListFormat, typer.Option(help="How to print them.")] = ListFormat.TEXT,
    exclude: shared.Exclude = None,
    force_exclude: shared.ForceExclude = False,
    config_file: shared.ConfigFile = None,
    isolated: shared.Isolated = False,
    no_cache: shared.NoCache = False,
) -> None:
    """List the schemas found, and the calls that send them."""
    targets = paths or [Path()]
    config = shared.settings(targets, config_file, isolated, exclude, force_exclude)
    with shared.caching(no_cache) as cache:
        found = discover(targets, config, fork=True, cache=cache)
    shared.warn_of_other_kinds(targets)
    if output_format == ListFormat.JSON:
        shared.echo_json(
            [_row(schema) for schema in found.schemas] + [*map(_unresolved_row, found.unresolved)]
        )
    else:
        shared.echo_lines(printable(line) for schema in found.schemas for line in _lines(schema))
        shared.echo_lines(printable(_unresolved_line(each)) for each in found.unresolved)
    for problem in found.problems:
        place = where(problem.place.path, problem.place.line)
        typer.echo(printable(f"{place}: {problem.message}"), err=True)
    more = f", and {len(found.unresolved)} that can't be resolved" if found.unresolved else ""
    typer.echo(f"Found {counted(len(found.schemas), 'schema')}{more}.", err=True)


def _calls(schema: Schema) -> Iterable[tuple[Path, int, str, str | None]]:
    return dict.fromkeys((c.place.path, c.place.line, c.via, c.provider) for c in schema.calls)


def _place(path: Path, line: int) -> dict[str, Any]:
    cell, line = locate(path, line)
    return {"path": relative(path), **({"cell": cell} if cell else {}), "line": line}


def _row(schema: Schema) -> dict[str, Any]:
    return {
        "name": schema.name,
        **_place(schema.path, schema.line),
        "kind": schema.kind,
        "sent_at": [
            {**_place(path, line), "via": via, "provider": provider}
            for path, line, via, provider in _calls(schema)
        ],
    }


def _unresolved_row(argument: Unresolved) -> dict[str, Any]:
    call = argument.call
    sent = {**_place(call.place.path, call.place.line), "via": call.via, "provider": call.provider}
    place = _place(argument.place.path, argument.place.line)
    return {"name": argument.source, **place, "kind": "unresolved", "sent_at": [sent]}


def _unresolved_line(argument: Unresolved) -> str:
    place, via = where(argument.place.path, argument.place.line), argument.call.via
    return f"{place}: unresolved: no schema was found for `{argument.source}` in {via}"


def _lines(schema: Schema) -> Iterator[str]:
    yield f"{where(schema.path, schema.line)}: {schema.name}"
    for path, line, via, provider in _calls(schema):
        yield f"    sent{f' to {provider}' if provider else ''} at {where(path, line)}, {via}"
    if not schema.sent:
        yield "    presumed: no call was found"
